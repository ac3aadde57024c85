// One message does as much work as it is told to.

contract Sums {
    storage: Storage
    incomingMessages: Fill
}

struct Storage {
    squares: map<uint16, uint64>
}

struct (0x51050001) Fill { count: uint16 }

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) {
        return;
    }
    val request = Fill.fromSlice(in.body);
    var squares = createEmptyMap<uint16, uint64>();
    var (key, sum) = (0, 0);
    while (key < request.count) {
        sum += key * key;
        if (key % 10 == 0) {
            squares.set(key, sum);
        }
        key += 1;
    }
    contract.setData(Storage { squares }.toCell());
}
