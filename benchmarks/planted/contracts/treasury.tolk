contract Treasury {
    storage: Storage
    incomingMessages: Request
}

struct (0x72ea0001) Pause { paused: bool }
struct (0x72ea0002) SetFee { fee: uint16 }
struct (0x72ea0003) Nominate { nominee: address }
struct (0x72ea0004) Accept {}
struct (0x72ea0005) Donate { queryId: uint64 }
type Request = Pause | SetFee | Nominate | Accept | Donate

struct Storage {
    owner: address
    nominee: address
    fee: uint16 = 0
    paused: bool = false
}

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) {
        return;
    }
    var storage = Storage.fromCell(contract.getData());
    val isOwner = in.senderAddress == storage.owner;
    val request = Request.fromSlice(in.body);
    match (request) {
        Pause => {
            assert (isOwner) throw 401;
            storage.paused = request.paused;
        }
        SetFee => {
            assert (isOwner) throw 401;
            storage.fee = request.fee;
        }
        Nominate => {
            storage.nominee = request.nominee;
        }
        Accept => {
            assert (in.senderAddress == storage.nominee) throw 402;
            storage.owner = storage.nominee;
        }
        Donate => {
            assert (!storage.paused) throw 403;
        }
    }
    contract.setData(storage.toCell());
}
