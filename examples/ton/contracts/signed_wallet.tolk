// A wallet in the style of v5: an order is an action list, and its signature comes last.
import "@stdlib/gas-payments"

contract SignedWallet {
    storage: Storage
    incomingExternal: Order
}

struct Storage {
    publicKey: uint256
    seqno: uint32 = 0
}

struct (0x7369676e) Order {
    validUntil: uint32
    seqno: uint32
    actions: cell
    signature: RemainingBitsAndRefs
}

const ERR_WRONG_SEQNO = 133
const ERR_WRONG_SIGNATURE = 135
const ERR_EXPIRED = 136

fun setActions(actions: cell): void asm "c5 POP"

fun onInternalMessage(in: InMessage) {}

fun onExternalMessage(body: slice) {
    val order = Order.fromSlice(body);
    var storage = Storage.fromCell(contract.getData());
    val hash = body.removeLastBits(512).hash();
    assert (isSignatureValid(hash, order.signature, storage.publicKey)) throw ERR_WRONG_SIGNATURE;
    assert (order.seqno == storage.seqno) throw ERR_WRONG_SEQNO;
    assert (order.validUntil > blockchain.now()) throw ERR_EXPIRED;
    acceptExternalMessage();
    storage.seqno += 1;
    contract.setData(storage.toCell());
    setActions(order.actions);
}
