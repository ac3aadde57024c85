// The trap springs only on a message in which no field is empty.
contract Trap { storage: Storage, incomingMessages: Ask }
struct Storage { sprung: bool = false }
enum Color { Red, Blue }
struct Pair { x: any_address, y: varuint16 }
struct (0x12345678) Ask {
    a: int8?
    b: Cell<(bool, address?)>
    c: map<uint8, coins>
    d: Color
    e: int16 | Pair
    f: bits12
    g: Cell<(cell, string, array<uint4>)>
    rest: RemainingBitsAndRefs
}

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) { return; }
    val ask = Ask.fromSlice(in.body);
    val (flag, who) = ask.b.load();
    val (raw, text, items) = ask.g.load();
    if (ask.a == null) { return; }
    if (!flag) { return; }
    if (who == null) { return; }
    if (ask.c.isEmpty()) { return; }
    if (ask.d != Color.Blue) { return; }
    if (ask.e is int16) { return; }
    if ((ask.f as slice).preloadUint(12) == 0) { return; }
    if (raw.beginParse().isEmpty()) { return; }
    if (text.beginParse().isEmpty()) { return; }
    if (items.size() == 0) { return; }
    if (ask.rest.isEmpty()) { return; }
    contract.setData(Storage { sprung: true }.toCell());
}
