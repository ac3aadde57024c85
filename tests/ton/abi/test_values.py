import copy
import re

import pytest

from chainjig.core.errors import InputError
from chainjig.ton import Address, Cell, Variant, begin_cell

HOME = Address("0:" + "ab" * 32)
SOURCE = """
contract Shapes {
    forceAbiExport: (Order, Custom, Tail, Described, Wide, Box<int8>, Box<bool>, Choice, Forward,
        Link)
}
enum Color { Red, Green, Blue }
struct Line { price: coins, color: Color }
struct (0x0a) Order {
    id: uint8
    from: address
    urgent: bool = false
    lines: map<uint8, Cell<Line>> = []
    pair: (int8, bits8)? = null
    sizes: array<uint8> = []
    note: cell? = null
}
struct Wide { a: bits1000, b: coins }
struct Link { next: Cell<Link>? }
struct Box<T> { item: T }
struct Choice { number: int8 | int16 }
type Nine = uint8
fun Nine.packToBuilder(self, mutate b: builder) { b.storeUint(self, 9); }
fun Nine.unpackFromSlice(mutate s: slice): Nine { return s.loadUint(9); }
struct Custom { nine: Nine, after: uint8 }
struct Tail { before: uint8, nine: Nine }
struct Described { @abi.clientType(uint9) nine: Nine, after: uint8 }
struct (0b0) Inline { value: RemainingBitsAndRefs }
struct (0b1) InRef { value: cell }
struct Forward { @abi.clientType(Inline | InRef) payload: RemainingBitsAndRefs }
get fun packed(custom: Custom): (cell, Custom) { return (custom.toCell(), custom); }
get fun line(line: Line) { return line; }
get fun liar(): (int, address) { return (1, createEmptySlice() as address); }
get fun early(): (int, int) { throw 0; }
get fun callback(): () -> int { return fun() { return 1; }; }
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("values") / "shapes.tolk"
    path.write_text(SOURCE + "fun onInternalMessage(in: InMessage) {}")
    return path


@pytest.fixture
def shapes(ton, path):
    return ton.set_account(HOME, code=path)


def bits(number, size):
    return begin_cell().store_uint(number, size).end_cell()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"id": 256}, "Order.id: 256 is out of range for uint8, which is 0 to 255."),
        ({"id": -1}, "Order.id: -1 is out of range"),
        ({"id": 10**5000}, "Order.id: <an int of 16,610 bits> is out of range"),
        ({"id": True}, "Order.id: expected a whole number (uint8), not True."),
        ({"id": None}, "Order.id: expected a whole number (uint8), not None."),
        ({"urgent": 1}, "Order.urgent: expected True or False, not 1."),
        ({"urgnet": True}, "Order has no field 'urgnet' (did you mean 'urgent'?)"),
        ({"from": None}, "Order.from: expected an account or an address, not None."),
        ({"from": "0:abc"}, "Order.from: expected an account or an address, not '0:abc'."),
        ({"from": HOME.to_str()[:-1] + "A"}, "Order.from: expected an account or an address"),
        ({"from": "300:" + "00" * 32}, "Order.from: expected an account or an address"),
        ({"from_": HOME}, "has no field 'from_'"),
        ({"lines": {300: {}}}, "Order.lines: its key 300 is wrong: 300 is out of range"),
        ({"lines": {1: {"color": 0}}}, "Order.lines[1].price: it is missing, and has no default."),
        ({"lines": {1: {"price": 0.5, "color": 0}}}, 'write to_nano("0.05")'),
        ({"lines": {1: {"price": 2**120, "color": 0}}}, "coins, which is 0 to 2**120 - 1."),
        ({"lines": {1: {"price": 1, "color": 3}}}, "[1].color: expected a member of Color (Red,"),
        ({"lines": {1: {"price": 1, "color": "red"}}}, "[1].color: expected a member of Color"),
        ({"lines": [1]}, "Order.lines: expected a dict"),
        ({"pair": (1,)}, "Order.pair: (int8, bits8) has 2 items, not 1."),
        ({"pair": (1, b"ab")}, "Order.pair[1]: expected 1 bytes, or a cell of 8 bits"),
        ({"sizes": [0] * 256}, "Order.sizes: an array has at most 255 items, not 256."),
        ({"sizes": "12"}, "Order.sizes: expected a list or a tuple"),
        ({"note": b"x"}, "Order.note: expected a cell, not b'x'."),
    ],
)
def test_a_wrong_value_names_its_field(shapes, fields, words):
    with pytest.raises(InputError, match=re.escape(words)):
        shapes.types.Order({"id": 1, "from": HOME} | fields)


def test_what_overflows_a_cell_is_refused(shapes):
    assert len(shapes.types.Wide(a=bytes(125), b=1).to_cell().bits) == 1012
    with pytest.raises(InputError, match="Wide: it takes 1,028 bits and 0 references"):
        shapes.types.Wide(a=bytes(125), b=2**20).to_cell()


def test_an_ambiguous_value_of_a_union_is_never_guessed(shapes):
    with pytest.raises(InputError, match=r"Choice.number: 5 could be int8 or int16. .*Variant"):
        shapes.types.Choice(number=5)
    with pytest.raises(InputError, match=r"'int32' is none of int8 \| int16"):
        shapes.types.Choice(number=Variant("int32", 5))
    assert shapes.types.Choice(number=500).number == Variant("int16", 500)


def test_a_struct_is_a_dict_with_attributes_that_cannot_change(ton, shapes):
    alice = ton.treasury("alice")
    order = shapes.types.Order(id=1, from_=alice, lines={2: {"price": 3, "color": "Blue"}})
    assert (order.id, order["id"], order.from_, order.from_) == (1, 1, alice, alice.address)
    color = order.lines[2].color
    assert (color, color, color.name) == (2, "Blue", "Blue")
    assert color is shapes.types.Color.Blue
    assert color != "Red"
    assert repr(order.lines) == "{2: Line(price=3, color=Color.Blue)}"
    assert shapes.types.Order(order | {"id": 2}).id == 2
    assert copy.copy(order) == copy.deepcopy(order) == dict(order)
    with pytest.raises(AttributeError, match=r"Order has no field 'line'. Did you mean 'lines'"):
        _ = order.line
    for change in (lambda: setattr(order, "id", 2), lambda: order.update(id=2)):
        with pytest.raises(TypeError, match="cannot be changed"):
            change()


def test_merging_into_a_struct_assigns_a_copy(ton, project):
    source = """
        struct Storage { owner: uint8, balance: coins }
        contract Box { storage: Storage }
        fun onInternalMessage(in: InMessage) {}
    """
    box = ton.deploy(project("box.tolk", source), {"owner": 1, "balance": 2})
    before = changed = box.storage
    changed |= {"owner": 3}
    assert (before.owner, changed["owner"]) == (1, 3)
    box.storage |= {"balance": 5}
    assert box.storage == {"owner": 1, "balance": 5}
    with pytest.raises(InputError, match="no field 'balanse'"):
        box.storage |= {"balanse": 6}


def test_structs_of_different_kinds_differ(shapes):
    assert shapes.types.Inline(value=Cell.empty()) != shapes.types.InRef(value=Cell.empty())
    with pytest.raises(InputError, match=r"line.line: expected a Line, .* not Choice"):
        shapes.get.line(shapes.types.Choice(number=500))


def test_a_generic_struct_is_named_with_its_arguments(shapes):
    assert shapes.types["Box<bool>"](item=True).to_cell() == bits(1, 1)
    with pytest.raises(AttributeError, match="It has Box<int8>, Box<bool>"):
        _ = shapes.types.Box


def test_raw_cells_stand_for_typed_values(shapes):
    line = shapes.types.Line(price=3, color="Blue")
    order = shapes.types.Order(id=1, from_=HOME, lines={2: line})
    table = order.to_cell().refs[0]
    for lines in ({2: line.to_cell()}, table):
        assert shapes.types.Order(id=1, from_=HOME.to_cell(), lines=lines) == order
    assert shapes.get.line(line.to_cell()) == line
    junk = shapes.types.Order(id=1, from_=HOME, lines={2: bits(1, 1)})
    assert shapes.types.Order.from_cell(junk.to_cell()).lines == {2: bits(1, 1)}


def test_a_type_with_its_own_serializer_is_raw_in_a_cell_and_typed_on_the_stack(shapes):
    cell, value = shapes.get.packed({"nine": 200, "after": 1})
    assert value == {"nine": 200, "after": 1}
    assert shapes.types.Custom(nine=bits(200, 9), after=1).to_cell() == cell
    with pytest.raises(InputError, match=r"Custom.nine: Nine has a serializer of its own. Give a"):
        value.to_cell()
    with pytest.raises(InputError, match=r"Custom.nine: .* cannot tell where it ends"):
        shapes.types.Custom.from_cell(cell)
    assert shapes.types.Tail.from_cell(bits(1 << 9 | 200, 17)).nine == bits(200, 9)


def test_a_client_type_describes_a_field(shapes):
    cell, _ = shapes.get.packed({"nine": 200, "after": 1})
    assert shapes.types.Described(nine=200, after=1).to_cell() == cell
    assert shapes.types.Described.from_cell(cell) == {"nine": 200, "after": 1}
    forward = shapes.types.Forward(payload=shapes.types.InRef(value=cell))
    assert forward.to_cell() == forward.payload == begin_cell().store_maybe_ref(cell).end_cell()


def test_a_cell_that_does_not_fit_names_the_field(shapes):
    for cell, words in (
        (bits(0x0B, 8), "does not start with the prefix of Order, 0xa"),
        (bits(0x0A01, 16), "Order.from: it needs 3 bits, and the cell has 0 left"),
        (bits(3, 6), "Line.color: Color has no member with the value 3"),
        (bits(0, 7), "Line: 1 bits and 0 references follow the Line"),
    ):
        with pytest.raises(InputError, match=words):
            (shapes.types.Line if len(cell.bits) < 8 else shapes.types.Order).from_cell(cell)


def test_a_result_that_belies_the_abi_is_an_error_and_can_be_had_raw(shapes):
    with pytest.raises(InputError, match=r"The result of liar\[1\]: it needs 3 bits"):
        shapes.get.liar()
    assert shapes.get.liar.run().stack[0] == 1
    with pytest.raises(InputError, match="takes 2 stack entries, and there are 1"):
        shapes.get.early()
    assert isinstance(shapes.get.callback(), Cell)


def test_wrong_arguments_are_named(shapes):
    line = {"price": 1, "color": 0}
    for call, words in (
        (lambda: shapes.get.line(), "line.line: it is missing"),
        (lambda: shapes.get.line(line, 2), r"line\(line: Line\) was given 2 arguments"),
        (lambda: shapes.get.line(line, line=line), "was given line twice"),
        (lambda: shapes.get.line(line | {"price": -1}), "line.line.price: -1 is out of range"),
        (lambda: shapes.get.line == 1, "is a get-method, not its result"),
        (lambda: bool(shapes.get.line), "is a get-method, not its result"),
    ):
        with pytest.raises(InputError, match=words):
            call()
    with pytest.raises(AttributeError, match=r"no get-method 'lien'. Did you mean 'line'"):
        shapes.get.lien()


def test_a_container_that_was_changed_is_checked_again(ton, shapes):
    order = shapes.types.Order(id=1, from_=HOME)
    order.sizes.append(256)
    with pytest.raises(InputError, match=r"Order.sizes\[0\]: 256 is out of range"):
        ton.treasury("alice").send(shapes, order)


def test_a_struct_may_nest_as_deep_as_cells_do(shapes):
    link = None
    for _ in range(1000):
        link = {"next": link}
    cell = shapes.types.Link(link).to_cell()
    assert shapes.types.Link.from_cell(cell).to_cell() == cell
    assert cell.get_depth() == 999
    loop = {}
    loop["next"] = loop
    for _ in range(100):
        link = {"next": link}
    for value in (loop, link):
        with pytest.raises(InputError, match="too deeply"):
            shapes.types.Link(value).to_cell()


@pytest.mark.parametrize("unnamed", [(0,), (5,), (5, 1)])
def test_fields_with_no_names_say_how_to_name_them(shapes, unnamed):
    with pytest.raises(InputError, match=re.escape("Line(price=..., color=...)")):
        shapes.types.Line(*unnamed)
