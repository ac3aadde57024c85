import "shared"

contract Minter {
    storage: MinterStorage
    incomingMessages: Mint
}

struct MinterStorage {
    admin: address
    walletCode: cell
    supply: coins = 0
}

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) {
        return;
    }
    val mint = Mint.fromSlice(in.body);
    var storage = MinterStorage.fromCell(contract.getData());
    assert (in.senderAddress == storage.admin) throw Errors.NotAdmin;
    assert (in.valueCoins >= TRANSFER_COST) throw Errors.TooLittleTon;
    storage.supply += mint.amount;
    contract.setData(storage.toCell());

    createMessage({
        bounce: BounceMode.Only256BitsOfBody,
        dest: walletOf(mint.to, contract.getAddress(), storage.walletCode),
        value: 0,
        body: Credit { amount: mint.amount, from: null, changeTo: in.senderAddress },
    }).send(SEND_MODE_CARRY_ALL_REMAINING_MESSAGE_VALUE);
    createExternalLogMessage({
        dest: createAddressNone(),
        body: Minted { to: mint.to, amount: mint.amount },
    }).send(SEND_MODE_REGULAR);
}

// The wallet refused the tokens, so they do not exist.
fun onBouncedMessage(in: InMessageBounced) {
    var storage = MinterStorage.fromCell(contract.getData());
    storage.supply -= bouncedAmount(in.bouncedBody);
    contract.setData(storage.toCell());
}

get fun supply(): coins {
    return MinterStorage.fromCell(contract.getData()).supply;
}

get fun walletAddress(owner: address): address {
    val storage = MinterStorage.fromCell(contract.getData());
    return walletOf(owner, contract.getAddress(), storage.walletCode).calculateAddress();
}
