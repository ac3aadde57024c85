"""Each kind of type in the ABI, against what the compiler's code packs and puts on the stack."""

import random

import pytest

from chainjig.ton import Address, Cell, ExternalAddress, Variant, begin_cell

HOME = Address("0:" + "ab" * 32)
MASTER = Address("-1:" + "0c" * 32)
EMPTY = Cell.empty()
BYTE = begin_cell().store_uint(7, 8).end_cell()
NESTED = begin_cell().store_uint(5, 3).store_ref(BYTE).end_cell()
DECLARATIONS = f"""
import "@stdlib/lisp-lists"
const HOME = address("0:{"ab" * 32}")
const MASTER = address("-1:{"0c" * 32}")
enum Color {{ Red, Green, Blue }}
enum Wide: int16 {{ Low = -300, High = 300 }}
enum Price: coins {{ Free = 0, Dear = 1000000 }}
struct Empty {{}}
struct One {{ x: int8 }}
struct Point {{ x: int8, y: uint16 }}
struct Loose {{ x: int8? }}
struct (0x01) A {{ a: uint8 }}
struct (0b101) B {{ b: address, c: coins }}
struct (0xFFFFFFFFFF) Long {{}}
struct Node {{ value: uint8, next: Cell<Node>? }}
struct Box<T> {{ item: T }}
struct Shadow {{ items: uint8, values: uint8, from: uint8 }}
type Either<L, R> = L | R
type Id = uint32
type Owner = address
fun byte(): cell {{ return beginCell().storeUint(7, 8).endCell(); }}
fun nested(): cell {{ return beginCell().storeUint(5, 3).storeRef(byte()).endCell(); }}
fun bits(value: int, size: int): slice {{ return beginCell().storeUint(value, size).toSlice(); }}
fun mapOf<K, V>(first: K, a: V, second: K, b: V): map<K, V> {{
    var made = createEmptyMap<K, V>();
    made.set(first, a);
    made.set(second, b);
    return made;
}}
fun upTo<T>(count: int): array<T> {{
    var made = [] as array<T>;
    while (made.size() < count) {{ made.push(made.size() as T); }}
    return made;
}}
"""
POINT, TOLK_POINT = {"x": -1, "y": 2}, "Point { x: -1, y: 2 }"
#: A type, a value of it in Tolk, and the same in Python.
STORED = [
    ("uint1", "1", 1),
    ("int8", "-128", -128),
    ("uint256", "(1 << 255) - 1 + (1 << 255)", 2**256 - 1),
    ("int257", "-1 << 256", -(2**256)),
    ("int64", "-1 << 63", -(2**63)),
    ("coins", "0", 0),
    ("coins", "(1 << 120) - 1", 2**120 - 1),
    ("varint16", "-128", -128),
    ("varint16", "128", 128),
    ("varint32", "-1 << 247", -(2**247)),
    ("varuint32", "1 << 247", 2**247),
    ("bool", "true", True),
    ("bool", "false", False),
    ("address", "MASTER", MASTER),
    ("address?", "HOME", HOME),
    ("address?", "null", None),
    ("Owner?", "null", None),
    ("any_address", "HOME as any_address", HOME),
    ("any_address", "createAddressNone()", None),
    ("any_address", "bits((1 << 9 | 5) << 5 | 3, 16) as any_address", ExternalAddress(3, 5)),
    ("bits16", "bits(0x00ff, 16) as bits16", b"\x00\xff"),
    ("bytes2", "bits(0x00ff, 16) as bytes2", b"\x00\xff"),
    ("bits3", "bits(5, 3) as bits3", begin_cell().store_uint(5, 3).end_cell()),
    ("cell", "nested()", NESTED),
    ("cell?", "byte()", BYTE),
    ("cell?", "null", None),
    ("string", '""', ""),
    ("string", '"héllo"', "héllo"),
    ("string", f'"{"x" * 300}"', "x" * 300),
    ("string?", "null", None),
    ("RemainingBitsAndRefs", "nested().beginParse()", NESTED),
    ("Id", "7", 7),
    ("Color", "Color.Blue", "Blue"),
    ("Wide", "Wide.Low", -300),
    ("Price", "Price.Dear", "Price.Dear"),
    ("Color?", "null", None),
    ("int8?", "0", 0),
    ("bool?", "false", False),
    ("Empty", "Empty {}", {}),
    ("Empty?", "Empty {}", {}),
    ("Empty?", "null", None),
    ("One?", "One { x: 1 }", {"x": 1}),
    ("One?", "null", None),
    ("Loose?", "Loose { x: null }", {"x": None}),
    ("Loose?", "null", None),
    ("Point?", TOLK_POINT, POINT),
    ("Point?", "null", None),
    ("A?", "A { a: 1 }", {"a": 1}),
    ("Long", "Long {}", {}),
    ("Box<Point?>", f"{{ item: {TOLK_POINT} }}", {"item": POINT}),
    ("Box<Box<bool>>", "{ item: { item: true } }", {"item": {"item": True}}),
    (
        "Shadow",
        "{ items: 1, values: 2, from: 3 }",
        {"items": 1, "values": 2, "from": 3},
    ),
    ("Cell<Point>", f"{TOLK_POINT}.toCell()", POINT),
    ("Cell<Point>?", "null", None),
    ("Cell<address>", "HOME.toCell()", HOME),
    ("Cell<RemainingBitsAndRefs>", "nested() as Cell<RemainingBitsAndRefs>", NESTED),
    ("Cell<cell>", "byte().toCell()", begin_cell().store_ref(BYTE).end_cell()),
    ("Cell<int8?>?", "(null as int8?).toCell()", begin_cell().store_bit(0).end_cell()),
    (
        "Node",
        "Node { value: 1, next: Node { value: 2, next: null }.toCell() }",
        {"value": 1, "next": {"value": 2, "next": None}},
    ),
    ("(int8, bool, Point)", f"(1, true, {TOLK_POINT})", (1, True, POINT)),
    ("(int8, bool)?", "null", None),
    ("()", "()", ()),
    ("[int8, Point, Empty]", f"[1, {TOLK_POINT}, Empty {{}}]", [1, POINT, {}]),
    ("[int8]?", "[1]", [1]),
    ("A | B", "A { a: 9 }", {"a": 9}),
    ("A | B", "B { b: HOME, c: 3 }", {"b": HOME, "c": 3}),
    ("One | Point", TOLK_POINT, POINT),
    ("int8 | bool", "true", True),
    ("int8 | int16", "5 as int16", Variant("int16", 5)),
    ("int8 | int16 | coins", "5 as coins", Variant("coins", 5)),
    ("int8 | Point | address | null", "null", None),
    ("int8 | Point | address | null", "HOME", HOME),
    ("int8 | Point | address | null", TOLK_POINT, POINT),
    ("Empty | Point", "Empty {}", {}),
    ("Color | uint8", "Color.Green", "Green"),
    ("Color | uint8", "1 as uint8", 1),
    ("string | address", '"text"', "text"),
    ("Point | Cell<Point>", f"{TOLK_POINT}.toCell()", Variant("Cell<Point>", POINT)),
    ("cell | int8", "byte()", BYTE),
    ("Either<int8, Point>", "3 as int8", 3),
    ("int8 | void", "3 as int8", 3),
    ("int8 | void", "nothing()", None),
    ("A | B | void", "nothing()", None),
    ("A | B | void", "A { a: 1 }", {"a": 1}),
    ("map<int8, bool>", "createEmptyMap()", {}),
    ("map<int8, bool>?", "createEmptyMap<int8, bool>()", {}),
    ("map<int8, bool>?", "null", None),
    ("map<int8, coins>", "mapOf<int8, coins>(-3, 1, 4, 2)", {-3: 1, 4: 2}),
    ("map<address, cell>", "mapOf(HOME, byte(), MASTER, nested())", {HOME: BYTE, MASTER: NESTED}),
    ("map<bool, ()>", "mapOf(true, (), false, ())", {True: (), False: ()}),
    ("map<Color, string>", 'mapOf(Color.Red, "r", Color.Blue, "b")', {0: "r", 2: "b"}),
    (
        "map<uint8, slice>",
        "mapOf<uint8, slice>(1, bits(7, 8), 2, createEmptySlice())",
        {1: BYTE, 2: EMPTY},
    ),
    (
        "map<(uint8, bool), A | B>",
        "mapOf<(uint8, bool), A | B>((1, true), A { a: 1 }, (1, false), A { a: 2 })",
        {(1, True): {"a": 1}, (1, False): {"a": 2}},
    ),
    (
        "map<bits8, map<int8, int8>>",
        "mapOf(bits(1, 8) as bits8, mapOf<int8, int8>(1, 2, 3, 4), bits(2, 8) as bits8, [])",
        {b"\1": {1: 2, 3: 4}, b"\2": {}},
    ),
    ("array<int8>", "[]", []),
    ("array<uint8>", "upTo<uint8>(255)", list(range(255))),
    ("array<uint256>", "upTo<uint256>(7)", list(range(7))),
    ("array<coins>", "upTo<coins>(20)", list(range(20))),
    ("array<cell>", "[byte(), byte(), nested(), byte()]", [BYTE, BYTE, NESTED, BYTE]),
    ("array<Point?>", f"[{TOLK_POINT}, null]", [POINT, None]),
    ("array<array<bool>>", "[[true], [], [false, true]]", [[True], [], [False, True]]),
    ("array<A | B>", f"[{'A { a: 1 }, ' * 5}]", [{"a": 1}] * 5),
    ("array<address?>", "[HOME, null, null, MASTER]", [HOME, None, None, MASTER]),
    ("lisp_list<int8>", "[]", []),
    ("lisp_list<int8>", "[1, 2, 3]", [1, 2, 3]),
    ("lisp_list<Point>", f"[{TOLK_POINT}, {{ x: 0, y: 0 }}]", [POINT, {"x": 0, "y": 0}]),
    ("lisp_list<int8>?", "[] as lisp_list<int8>", []),
]
ONLY_ON_THE_STACK = [
    ("int", "-1 << 256", -(2**256)),
    ("slice", "nested().beginParse()", NESTED),
    ("builder", "beginCell().storeUint(7, 8)", BYTE),
    ("(int, (slice, int))", "(1, (bits(7, 8), 2))", (1, (BYTE, 2))),
    ("tuple", "[1, null, [2, 3] as unknown, byte()]", [1, None, [2, 3], BYTE]),
    ("unknown", "5 as unknown", 5),
    ("int | slice", "5", 5),
]


def source():
    parts = [DECLARATIONS, "fun nothing(): void {}", "fun onInternalMessage(in: InMessage) {}"]
    for at, (kind, literal, _) in enumerate(STORED + ONLY_ON_THE_STACK):
        parts.append(f"get fun literal{at}(): {kind} {{ return {literal}; }}")
        parts.append(
            f"get fun echo{at}(a: int, v: {kind}, b: int): (int, {kind}, int) "
            "{ return (b, v, a); }"
        )
    for at, (kind, literal, _) in enumerate(STORED):
        parts.append(f"struct Holder{at} {{ lead: uint3, v: {kind} }}")
        parts.append(
            f"get fun pack{at}(holder: Holder{at}): (cell, cell) {{ val own: {kind} = {literal};"
            f"return (holder.toCell(), Holder{at} {{ lead: 5, v: own }}.toCell()); }}"
        )
    return "\n".join(parts)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("types") / "types.tolk"
    path.write_text(source())
    return path


@pytest.fixture
def everything(ton, path):
    return ton.set_account(HOME, code=path)


def cases(rows):
    return [pytest.param(at, row[2], id=f"{at} {row[0]}") for at, row in enumerate(rows)]


@pytest.mark.parametrize(("at", "value"), cases(STORED + ONLY_ON_THE_STACK))
def test_on_the_stack(everything, at, value):
    literal = everything.get[f"literal{at}"].run()
    assert literal.value == value
    assert isinstance(literal.value, bool) == isinstance(value, bool)
    assert everything.get[f"echo{at}"](1, value, 2) == (2, value, 1)
    assert everything.get[f"echo{at}"](1, literal.value, 2) == (2, value, 1)


@pytest.mark.parametrize(("at", "value"), cases(STORED))
def test_in_a_cell(everything, at, value):
    kind = everything.types[f"Holder{at}"]
    holder = kind(lead=5, v=value)
    from_our_stack, from_its_literal = everything.get[f"pack{at}"](holder)
    assert holder.to_cell() == from_our_stack == from_its_literal
    assert kind.from_cell(from_its_literal) == holder == {"lead": 5, "v": value}


@pytest.mark.parametrize("kind", ["uint1", "int7", "uint8", "int32", "uint256", "int257"])
def test_a_map_has_the_very_cells_that_the_tvm_makes(contract, kind):
    maps = contract(f"""
        struct Holder {{ held: map<{kind}, uint8> }}
        get fun build(keys: array<{kind}>): (Holder, cell) {{
            var holder = Holder {{ held: [] }};
            while (keys.size() > 0) {{ holder.held.set(keys.pop(), 1); }}
            return (holder, holder.toCell());
        }}""")
    bits, signed, draw = int(kind.lstrip("uint")), kind[0] == "i", random.Random(1)
    for count in (1, 1, 1, 2, 2, 3, 5, 40):
        # Long runs of equal bits have a label of their own.
        keys = [draw.getrandbits(draw.randint(1, bits)) for _ in range(count)]
        keys = [(~key % 2**bits if draw.random() < 0.5 else key) for key in keys]
        keys = [key - (signed << bits - 1) for key in keys]
        holder, cell = maps.get.build(keys)
        assert list(holder.held) == sorted(set(keys))
        assert maps.types.Holder(held=dict.fromkeys(keys, 1)).to_cell() == cell


def test_a_struct_may_be_a_key(contract):
    maps = contract("""
        struct Key { a: uint8, b: [bool, bool] }
        get fun at(held: map<Key, int8>): (int, map<Key, int8>) {
            return (held.mustGet({ a: 1, b: [true, false] }), held);
        }""")
    held = {maps.types.Key(a=1, b=[True, False]): -4, maps.types.Key(a=1, b=[True, True]): 2}
    assert maps.get.at(held) == (-4, held)


def test_defaults_are_the_compilers(contract):
    defaults = contract(f"""{DECLARATIONS}
        @overflow1023_policy("suppress")
        struct All {{
            a: uint8 = 3 + 4, b: coins = ton("0.5"), c: bool = true, d: address = HOME
            e: address? = null, f: Color = Color.Blue, g: Point = {{ x: 1, y: 2 }}
            h: (int8, bool) = (1, false), i: array<int8> = [1, 2], j: map<int8, int8> = []
            k: string = "text", l: int8 | int16 = 5 as int16, m: A | B = A {{ a: 2 }}
            n: bits8 = "07".hexToSlice() as bits8, o: Point? = {{ x: 3, y: 4 }}
            p: Box<int8> = {{ item: 1 }}, q: [int8, int8] = [1, 2], r: int8 = true as int
            s: Color | int8 = Color.Green, t: void
        }}
        get fun all(): (All, cell) {{ return (All {{}}, All {{}}.toCell()); }}
        get fun given(a: int, b: Point = {{ x: 1, y: 2 }}, c: Color = Color.Green) {{
            return (a, b, c);
        }}""")
    value, cell = defaults.get.all()
    assert (defaults.types.All(), defaults.types.All().to_cell()) == (value, cell)
    assert defaults.get.given(7) == (7, {"x": 1, "y": 2}, "Green")
    assert defaults.get.given(c="Red", a=1) == (1, {"x": 1, "y": 2}, "Red")


def test_a_long_list_needs_no_recursion(contract):
    lists = contract("""import "@stdlib/lisp-lists"
        get fun echo(items: lisp_list<int>) { return items; }""")
    assert lists.get.echo(list(range(400))) == list(range(400))
