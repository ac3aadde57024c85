import struct
import sys

import pytest
from genlayer import Address

from chainjig.core.errors import UnsupportedError

ROW = """
    import dataclasses, datetime, typing
    @allow_storage
    @dataclasses.dataclass(order=True)
    class Row:
        n: u8
        tags: DynArray[str]
"""
ROWS = "row: Row; rows: DynArray[Row]; by_name: TreeMap[str, Row]"


def test_fields_start_zeroed_whatever_their_default(contract):
    c = contract(
        "return [self.n, self.big, self.flag, self.text, self.raw, self.who, str(self.x), "
        "self.when.isoformat(), self.row, self.fixed]",
        "n: i8 = 5; big: bigint; flag: bool; text: str; raw: bytes; who: Address; x: float; "
        "when: datetime.datetime; row: Row; fixed: Array[u8, typing.Literal[2]]",
        ROW,
    )
    scalars = [0, 0, False, "", b"", Address(bytes(20)), "0.0", "1970-01-01T00:00:00"]
    assert c.run() == [*scalars, {"n": 0, "tags": []}, [0, 0]]


@pytest.mark.parametrize("bits", [8, 24, 256])
def test_integers_are_checked_when_stored(contract, bits):
    half = 2 ** (bits - 1)
    for name, least, greatest in ((f"u{bits}", 0, 2 * half - 1), (f"i{bits}", -half, half - 1)):
        c = contract(f"self.n = {name}(arg)\nreturn self.n", f"n: {name}")
        assert [c.run(least), c.run(greatest)] == [least, greatest]
        for outside in (least - 1, greatest + 1):
            with pytest.raises(OverflowError, match=f"{outside} is out of range for {name}"):
                c.run(outside)


@pytest.mark.parametrize(
    ("annotation", "value", "error"),
    [
        ("u8", "1.0", AttributeError),
        ("u8", "u8('1')", AttributeError),
        ("str", "1", AttributeError),
        ("str", "'\\ud800'", UnicodeEncodeError),
        ("bytes", "'text'", TypeError),
        ("float", "'1'", struct.error),
        ("Address", "'0x' + '11' * 20", AttributeError),
        ("Address", "bytes(20)", AttributeError),
        ("datetime.datetime", "datetime.datetime(1969, 1, 1)", OverflowError),
        ("Row", "{'n': 1, 'tags': []}", AssertionError),
        ("Row", "Row(256, [])", OverflowError),
        ("TreeMap[str, u8]", "{}", AssertionError),
        ("DynArray[u8]", "[1, -1]", OverflowError),
        ("DynArray[u8]", "DynArray()", TypeError),
        ("DynArray[u8]", "gl.storage.inmem_allocate(DynArray[u8])", TypeError),
        ("DynArray[u8]", "gl.storage.copy_to_memory(self.field)", KeyError),
        ("Array[u8, typing.Literal[2]]", "[1]", AssertionError),
    ],
)
def test_a_wrong_value_raises_what_the_chain_raises(contract, annotation, value, error):
    with pytest.raises(error):
        contract(f"self.field = {value}", f"field: {annotation}", ROW).run()


@pytest.mark.parametrize(
    ("annotation", "value", "stored"),
    [
        ("bool", "'no'", "True"),
        ("u8", "True", "1"),
        ("float", "3", "3.0"),
        ("bytes", "bytearray(b'a')", "b'a'"),
        ("bigint", "-(2**300) + 2**300 - 1", "-1"),
        ("DynArray[u8]", "(1, 2)", "[1,2]"),
    ],
)
def test_a_value_is_converted_as_on_the_chain(contract, annotation, value, stored):
    assert contract(f"self.f = {value}\nreturn repr(self.f)", f"f: {annotation}").run() == stored


def test_a_datetime_keeps_its_offset(contract):
    c = contract(
        "self.when = datetime.datetime.fromisoformat(arg)\nreturn self.when.isoformat()",
        "when: datetime.datetime",
        ROW,
    )
    for text in ("2030-01-02T03:04:05.000006+05:30", "2030-01-02T03:04:05"):
        assert c.run(text) == text


def test_storing_a_record_copies_it_and_reading_gives_a_live_view(contract):
    c = contract(
        """
        mine = Row(1, ["a"])
        self.row = mine
        mine.tags.append("not stored")
        self.by_name["k"] = self.row
        self.by_name["k"].n = 2
        view = self.row
        self.row.tags.append("b")
        return [view, self.by_name["k"]]
        """,
        ROWS,
        ROW,
    )
    assert c.run() == [{"n": 1, "tags": ["a", "b"]}, {"n": 2, "tags": ["a"]}]


def test_a_view_follows_its_position_so_a_swap_loses_a_record(contract):
    c = contract(
        """
        self.rows = [Row(1, []), Row(2, [])]
        self.rows[0], self.rows[1] = self.rows[1], self.rows[0]
        return [row.n for row in self.rows]
        """,
        ROWS,
        ROW,
    )
    assert c.run() == [2, 2]


def test_a_reused_position_shows_what_was_left_there(contract):
    c = contract(
        """
        self.rows.append(Row(7, []))
        self.rows.pop()
        self.by_name["old"] = Row(8, [])
        del self.by_name["old"]
        fresh = self.by_name.get_or_insert_default
        return [self.rows.append_new_get().n, fresh("new").n, fresh("newer").n]
        """,
        ROWS,
        ROW,
    )
    assert c.run() == [7, 8, 0]


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("self.index['b']", KeyError),
        ("self.index.get(1)", TypeError),
        ("'0x' in self.owners", AssertionError),
        ("self.items.pop(0)", TypeError),
        ("self.items.insert(1, 1)", IndexError),
        ("self.items + [1]", TypeError),
    ],
)
def test_container_misuse_in_v02(contract, expression, error):
    c = contract(
        f"self.index['a'] = self.owners[self.address] = 1\nself.items.append(1)\n{expression}",
        "index: TreeMap[str, u8]; owners: TreeMap[Address, u8]; items: DynArray[u8]",
    )
    with pytest.raises(error):
        c.run()


def test_container_quirks_in_v02(contract):
    c = contract(
        """
        self.items = [1, 2]
        return [self.index.get(1), self.items == [1, 2], self.items.pop(), self.items[:] == [1]]
        """,
        "index: TreeMap[str, u8]; items: DynArray[u8]",
    )
    assert c.run() == [None, False, None, True]


def test_a_bare_tree_map_fits_only_the_first_declared_type(contract):
    c = contract("setattr(self, arg, TreeMap())", "a: TreeMap[str, u8]; b: TreeMap[str, str]")
    c.run("a")
    with pytest.raises(AssertionError, match=r"inmem_allocate\(TreeMap\[str, str\]\)"):
        c.run("b")


def test_nested_maps_and_record_keys(contract):
    c = contract(
        """
        inner = gl.storage.inmem_allocate(TreeMap[Key, str])
        inner[Key(2)] = "two"
        self.outer["a"] = inner
        inner[Key(3)] = "not stored"
        self.outer["a"].compute_if_absent(Key(1), lambda: "one")
        return list(self.outer["a"].items())
        """,
        "outer: TreeMap[str, TreeMap[Key, str]]",
        "import dataclasses\n@allow_storage\n@dataclasses.dataclass(order=True)\nclass Key: n: u8",
    )
    assert c.run() == [[{"n": 1}, "one"], [{"n": 2}, "two"]]


def test_changing_keys_while_iterating_is_refused(contract):
    c = contract(
        "self.m.update({1: 1, 2: 2})\nfor key in self.m: self.m[key + arg] = 5\n"
        "return dict(self.m)[2]",
        "m: TreeMap[u8, u8]",
    )
    assert c.run(0) == 5
    with pytest.raises(UnsupportedError, match=r"list\(the_map\)"):
        c.run(10)


def test_a_frozen_record_is_explained(contract):
    top = (
        "import dataclasses\n@allow_storage\n@dataclasses.dataclass(frozen=True)\nclass Row: n: u8"
    )
    with pytest.raises(AttributeError, match="remove frozen=True"):
        contract("self.row = Row(1)", "row: Row", top).run()


@pytest.mark.skipif(sys.version_info < (3, 12), reason="class Box[T] is syntax of Python 3.12")
def test_generic_records(contract):
    c = contract(
        """
        self.text = gl.storage.inmem_allocate(Box[str], "a", 1)
        self.number.item = 2
        return [self.text, self.number, arg and Box("a", 1)]
        """,
        "text: Box[str]; number: Box[u8]",
        "import dataclasses\n@allow_storage\n@dataclasses.dataclass\nclass Box[T]: item: T; n: u8",
    )
    assert c.run() == [{"item": "a", "n": 1}, {"item": 2, "n": 0}, None]
    with pytest.raises(TypeError, match="inmem_allocate"):
        c.run(True)


def test_postponed_annotations_and_mixins(project, direct_deploy):
    text = """\
# { "Depends": "py-genlayer:test" }
from __future__ import annotations
import dataclasses, typing
from genlayer import *

@allow_storage
@dataclasses.dataclass
class Row:
    n: u8

class Owned:
    owner: Address

class C(Owned, gl.Contract):
    LIMIT: typing.ClassVar[int] = 3
    rows: DynArray[Row]

    def __init__(self):
        self.owner = self.address
        self.rows.append(Row(self.LIMIT))
"""
    c = direct_deploy(project("c.py", text))
    assert (c.owner, c.rows[0].n) == (c.address, 3)


def test_record_keys_outlive_an_execution_of_the_module(contract):
    c = contract(
        "self.m[Key(arg)] = next(ids)\nreturn [[key.n, isinstance(key, Key)] for key in self.m]",
        "m: TreeMap[Key, u8]",
        "import dataclasses\nids = iter(range(9))\n"
        "@allow_storage\n@dataclasses.dataclass(order=True)\nclass Key: n: u8",
    )
    assert [c.run(n) for n in (2, 1, 2)][-1] == [[1, True], [2, True]]


def test_a_view_of_itself_does_not_disturb_a_contracts_loop(contract):
    c = contract(
        """
        self.m.update({n: n for n in range(1200, 0, -1)})
        me = gl.get_contract_at(self.address).view()
        return [key + (key % 300 == 1 and me.size()) for key in self.m]
        """,
        "m: TreeMap[u16, u16]; @gl.public.view; def size(self): return len(self.m)",
    )
    assert c.run() == list(range(1, 1201))
