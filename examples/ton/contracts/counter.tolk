// A counter that anyone may raise, and only its owner may reset.

contract Counter {
    storage: Storage
    incomingMessages: Request
}

const ERR_NOT_OWNER = 401

struct Storage {
    owner: address
    count: uint32 = 0
}

struct (0x6a1c0001) Increase { by: uint32 }
struct (0x6a1c0002) Reset {}

type Request = Increase | Reset

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) {
        return;
    }
    var storage = Storage.fromCell(contract.getData());
    val request = Request.fromSlice(in.body);
    match (request) {
        Increase => {
            storage.count += request.by;
        }
        Reset => {
            assert (in.senderAddress == storage.owner) throw ERR_NOT_OWNER;
            storage.count = 0;
        }
    }
    contract.setData(storage.toCell());
}

get fun current(): int {
    return Storage.fromCell(contract.getData()).count;
}
