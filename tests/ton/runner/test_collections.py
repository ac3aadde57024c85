"""Fuzz tests of strings, maps, unions and arrays."""

import pytest

TYPES = """
import "@stdlib/lisp-lists"
import "@stdlib/strings"
struct Point { x: int8, y: bool }
struct (0b01) Pay { to: address, amount: coins, note: Cell<Point>? }
struct (0b10) Halt {}
struct Node { next: Cell<Node>? }
struct Tree { twigs: array<Tree> }
enum Colour { Red, Blue }
type Order = Pay | Halt
"""


@pytest.mark.parametrize(
    ("parameter", "condition", "least"),
    [
        ("x: string", 'x.equalTo("open sesame")', '"open sesame"'),
        ("x: string", "x.calculateLength() > 130", f'"{"a" * 131}"'),
        ("x: slice", "x.remainingBitsCount() > 3", "x{0}"),
        ("x: builder", "x.bitsCount() > 3", "x{0}"),
        ("x: map<uint8, int8>", "x.exists(7) && x.mustGet(7) < 0", "{7: -1}"),
        ("x: map<Point, bool>", "!x.isEmpty()", "{Point { x: 0, y: false }: false}"),
        ("x: int8 | int257 | bool", "x is int257 && x < -5", "-6 as int257"),
        ("x: Order?", "x is Halt", "Halt {}"),
        ("x: array<int>", "x.size() > 1 && x.get(1) > 9", "[0, 10]"),
        ("x: array<(bool, Colour)>", "x.size() > 0 && x.get(0).0", "[(true, Colour.Red)]"),
        ("x: lisp_list<uint8>", "!x.isEmpty() && x.getHead() > 3", "[4]"),
        ("x: [uint8, string?]", "x.1 != null", '[0, ""]'),
        ("x: Node", "x.next != null", "Node { next: Node { next: null }.toCell() }"),
        ("x: Tree", "x.twigs.size() > 0", "Tree { twigs: [Tree { twigs: [] }] }"),
    ],
)
def test_it_is_drawn_shrunk_and_saved(result, parameter, condition, least):
    source = f"""{TYPES}// @gasLimit 500000
        get fun testFuzz_a({parameter}) {{ if ({condition}) {{ throw 77; }} }}"""
    assert f"  x = {least}\n" in result(source, runs=3000).failure
    assert "Replayed from" in result(source, runs=1).failure


@pytest.mark.parametrize(
    "kind",
    [
        "array<Order>",
        "array<array<address?>>",
        "array<int257>",
        "map<address, map<bits8, Order>>",
        "(string | cell | bits8 | any_address | Cell<Point> | Colour)",
        "(array<string> | map<bool, Cell<Order>> | null)",
    ],
)
def test_the_stack_holds_what_the_compiler_can_store_and_load(result, kind):
    test = f"""// @gasLimit 900000
        get fun testFuzz_a(before: int8, x: {kind}, stored: Cell<{kind}>) {{
            val cell = x.toCell();
            Assert.equal(cell.load().toCell().hash(), cell.hash());
            Assert.equal(stored.load().toCell().hash(), stored.hash());
            Assert.lessThan(before, 128);
        }}"""
    found = result(TYPES + test, runs=100)
    assert (found.failure, found.tally.passed) == (None, 100)
