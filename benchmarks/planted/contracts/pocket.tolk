// One of a pair that pass points to each other.

contract Pocket {
    storage: Storage
    incomingMessages: Request
}

struct (0xb0c00001) Pair { peer: address }
struct (0xb0c00002) Give { amount: uint32 }
struct (0xb0c00003) Receive { amount: uint32 }
struct (0xb0c00004) Lock { locked: bool }
type Request = Pair | Give | Receive | Lock

struct Storage {
    owner: address
    points: uint32
    peer: address? = null
    locked: bool = false
}

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) {
        return;
    }
    var storage = Storage.fromCell(contract.getData());
    val isOwner = in.senderAddress == storage.owner;
    val request = Request.fromSlice(in.body);
    match (request) {
        Pair => {
            assert (isOwner && storage.peer == null) throw 401;
            storage.peer = request.peer;
        }
        Give => {
            assert (isOwner) throw 401;
            assert (request.amount <= storage.points) throw 402;
            assert (in.valueCoins >= ton("0.05")) throw 403;
            storage.points -= request.amount;
            createMessage({
                bounce: BounceMode.Only256BitsOfBody,
                dest: storage.peer!,
                value: 0,
                body: Receive { amount: request.amount },
            }).send(SEND_MODE_CARRY_ALL_REMAINING_MESSAGE_VALUE);
        }
        Receive => {
            assert (in.senderAddress == storage.peer!) throw 404;
            assert (!storage.locked) throw 405;
            storage.points += request.amount;
        }
        Lock => {
            assert (isOwner) throw 401;
            storage.locked = request.locked;
        }
    }
    contract.setData(storage.toCell());
}

fun onBouncedMessage(in: InMessageBounced) {
    var storage = Storage.fromCell(contract.getData());
    in.bouncedBody.skipBouncedPrefix();
    val lost = Receive.fromSlice(in.bouncedBody);
    contract.setData(storage.toCell());
}
