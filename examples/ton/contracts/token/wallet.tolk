import "shared"

contract Wallet {
    storage: WalletStorage
    incomingMessages: Request
}

type Request = Transfer | SetOpen | Credit

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) {
        return;
    }
    var storage = WalletStorage.fromCell(contract.getData());
    val request = Request.fromSlice(in.body);
    match (request) {
        Transfer => {
            assert (in.senderAddress == storage.owner) throw Errors.NotOwner;
            assert (request.amount <= storage.balance) throw Errors.TooFewTokens;
            assert (in.valueCoins >= TRANSFER_COST) throw Errors.TooLittleTon;
            storage.balance -= request.amount;
            createMessage({
                bounce: BounceMode.Only256BitsOfBody,
                dest: walletOf(request.to, storage.minter, contract.getCode()),
                value: 0,
                body: Credit { amount: request.amount, from: storage.owner, changeTo: storage.owner },
            }).send(SEND_MODE_CARRY_ALL_REMAINING_MESSAGE_VALUE);
        }
        SetOpen => {
            assert (in.senderAddress == storage.owner) throw Errors.NotOwner;
            storage.open = request.open;
        }
        Credit => {
            val source = request.from == null
                ? storage.minter
                : walletOf(request.from, storage.minter, contract.getCode()).calculateAddress();
            assert (in.senderAddress == source) throw Errors.NotFamily;
            assert (storage.open) throw Errors.WalletClosed;
            storage.balance += request.amount;
            reserveToncoinsOnBalance(WALLET_RESERVE, RESERVE_MODE_AT_MOST);
            createMessage({
                bounce: BounceMode.NoBounce,
                dest: request.changeTo,
                value: 0,
                body: Change {},
            }).send(SEND_MODE_CARRY_ALL_BALANCE | SEND_MODE_IGNORE_ERRORS);
        }
    }
    contract.setData(storage.toCell());
}

// The other wallet refused the tokens, so they are ours again.
fun onBouncedMessage(in: InMessageBounced) {
    var storage = WalletStorage.fromCell(contract.getData());
    storage.balance += bouncedAmount(in.bouncedBody);
    contract.setData(storage.toCell());
}

get fun balance(): coins {
    return WalletStorage.fromCell(contract.getData()).balance;
}
