// The other files here are this one as Tact 1.6.7 builds it. The .pkg has only the keys that we read.
struct Pair { left: Int as uint8; right: Int as int16; }
struct Wide { a: Int; b: Int; c: Int; d: Int; note: Cell; }
struct Summary { count: Int; title: String; pair: Pair; }

message(0x5e1f0001) Put {
    small: Int as uint7;
    amount: Int as coins;
    maybe: Int? as varint32;
    flag: Bool;
    to: Address;
    nobody: Address?;
    title: String;
    boxed: Slice;
    extra: Cell?;
    pair: Pair;
    spare: Pair?;
    wide: Wide;
    hash: Slice as bytes32;
    numbers: map<Int as uint8, Int as coins>;
    pairs: map<Address, Pair>;
    cells: map<Int, Cell>;
    rest: Slice as remaining;
}
message(0x5e1f0002) Seen { small: Int as uint8; last: Int; title: String; }

contract Shelf {
    owner: Address;
    count: Int as uint32 = 0;
    title: String = "";
    pair: Pair;

    init(owner: Address) {
        self.owner = owner;
        self.pair = Pair { left: 1, right: -1 };
    }

    receive() {}

    receive(put: Put) {
        require(sender() == self.owner, "Only the owner may put");
        self.count += 1;
        self.title = put.title;
        self.pair = put.pair;
        emit(Seen { small: put.small, last: put.wide.d, title: put.title }.toCell());
        emit(put.toCell());
    }

    get fun summary(more: Int): Summary {
        return Summary { count: self.count + more, title: self.title, pair: self.pair };
    }
    get fun echo(text: String): String { return text; }
    get fun swapped(pair: Pair): Pair? { return Pair { left: pair.right, right: pair.left }; }
}
