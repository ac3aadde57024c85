// Pays out a sum evenly over time, to one owner.

const ERR_NOT_OWNER = 401
const ERR_NOTHING_DUE = 402

struct Vesting {
    owner: address
    total: coins
    paid: coins
    start: uint32
    duration: uint32
}

fun Vesting.vestedAt(self, time: int): int {
    if (time >= self.start + self.duration) {
        return self.total;
    }
    return time <= self.start ? 0 // pragma: no mutate (boundary): at the start, both give 0
        : mulDivFloor(self.total, time - self.start, self.duration);
}

fun Vesting.claim(mutate self, sender: address): int {
    assert (sender == self.owner) throw ERR_NOT_OWNER;
    val due = self.vestedAt(blockchain.now()) - self.paid;
    assert (due > 0) throw ERR_NOTHING_DUE;
    self.paid += due;
    return due;
}

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) {
        return; // a top-up
    }
    var vesting = Vesting.fromCell(contract.getData());
    val due = vesting.claim(in.senderAddress);
    contract.setData(vesting.toCell());
    createMessage({ bounce: false, dest: vesting.owner, value: due }).send(SEND_MODE_REGULAR);
}
