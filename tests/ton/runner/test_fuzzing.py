import json
import re

import pytest

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.core.run import current_run

SEEDS = range(3)


def inputs_of(failure):
    return dict(re.findall(r"^  (\w+) = (.*)$", failure.partition("Failing inputs:")[2], re.M))


@pytest.fixture
def smallest(results, tmp_path):
    """The shrunk inputs for each pair of parameters and a condition that fails the test."""

    def run(cases, version="1.4", top="", **options):
        tests = "\n".join(
            f"get fun testFuzz_{n}({parameters}) {{ Assert.isFalse({condition}); }}"
            for n, (parameters, condition) in enumerate(cases)
        )
        found = results(f"{top}\n{tests}", version, **options).values()
        return [one.failure and ", ".join(inputs_of(one.failure).values()) for one in found]

    return run


def test_the_basic_types_stay_in_range_and_reach_their_ends(smallest, version):
    cases = {
        ("x: int8", "x < -128 || x > 127"): None,
        ("x: int8", "x == -128"): "-128",
        ("x: uint231", "x < 0 || x >> 231 != 0"): None,
        ("x: uint231", "x >> 230 == 1"): str(2**230),
        ("x: int", "x < 0 && x >> 255 == -2"): str(-(2**255) - 1),
        ("x: int1, y: uint1", "x < 0 && y > 0"): "-1, 1",
        ("x: coins", "x >> 120 != 0"): None,
        ("x: coins", "x >> 119 != 0"): str(2**119),
        ("x: bool", "x"): "true",
        ("x: bool", "(x as int) != 0 && (x as int) != -1"): None,
    }
    assert smallest(cases, version) == list(cases.values())


def test_addresses_are_of_the_kinds_that_the_type_allows(smallest, version):
    every = "any_address" if version >= "1.2" else "address"
    top = """fun tag<T>(a: T): int asm "2 PLDU";
        fun parses<T>(a: T): bool asm "LDMSGADDR NIP SEMPTY";"""
    zero = "0:" + "0" * 64
    cases = {
        (f"a: {every}", "tag(a) == 0"): "addr_none",
        (f"a: {every}", "tag(a) == 1"): "addr_extern x{}",
        (f"a: {every}", "tag(a) == 2"): zero,
        (f"a: {every}", "!parses(a)"): None,
        ("a: address", "tag(a) == 2 && a.getWorkchain() == -1"): "-1" + zero[1:],
    }
    if version >= "1.2":
        cases["a: address", "tag(a) != 2"] = None
        cases["a: address?", "a == null"] = "null"
        cases["a: address?", "a != null"] = zero
    assert smallest(cases, version, top) == list(cases.values())


TYPES = """
    type Amount = uint32
    type Maybe<T> = T?
    enum Color { Red, Green = -7, Blue = 300 }
    struct Point { x: int8, y: Amount? }
    struct (0x0012) Box<T> { item: T, color: Color }
    struct One { only: int8? }
    struct Empty {}
    struct (0b101) Whole {
        a: int7, b: coins, c: bool, d: address, e: address?, f: Point?, g: cell?, h: Cell<Point>,
        i: bits5, j: varint16, k: Box<uint3>, l: (bool, uint2)
    }
    struct Destination { to: any_address }
"""


def test_the_types_of_the_abi_reach_the_test_and_shrink(smallest):
    ten = f"0:{10:064x}"
    cases = {
        ("x: Amount", "x > 1000"): "1001",
        ("x: Maybe<int8>, y: int8", "x == null && y > 3"): "null, 4",
        ("c: Color", "c == Color.Green"): "Color.Green",
        ("c: Color", "c != Color.Red && c != Color.Green && c != Color.Blue"): None,
        ("p: Point", "p.x < -3 && p.y != null"): "Point { x: -4, y: 0 }",
        ("p: Point?, n: uint8", "p is Point && p.y == null && n > 1"): "Point { x: 0, y: null }, 2",
        ("p: Point?, n: uint8", "p == null && n > 1"): "null, 2",
        ("o: One?", "o != null && o.only == null"): "One { only: null }",
        ("e: Empty?", "e is Empty"): "Empty {}",
        (
            "b: Box<bool>",
            "b.item && b.color == Color.Blue",
        ): "Box { item: true, color: Color.Blue }",
        ("t: (bool, uint4)", "t.0 && t.1 > 8"): "(true, 9)",
        ("b: bits10", "(b as slice).remainingBitsCount() != 10"): None,
        ("b: bytes1", "(b as slice).preloadUint(8) > 16"): "x{11}",
        ("c: cell", "c.depth() == 2"): "x{} -> [x{} -> [x{}]]",
        ("c: cell", "c.beginParse().remainingBitsCount() > 4"): "x{04_}",
        ("a: address, b: address", "a == b && a.getWorkchainAndHash().1 > 9"): f"{ten}, {ten}",
        ("c: Cell<Point>", "c.load().x > 5"): "Point { x: 6, y: null }.toCell()",
    }
    assert smallest(cases, top=TYPES, runs=300) == list(cases.values())


@pytest.mark.parametrize("content", ["Whole", "Destination"])
def test_a_typed_cell_is_what_the_compiler_would_write(result, content):
    test = f"""// @gasLimit 50000
        get fun testFuzz_a(c: Cell<{content}>) {{
            Assert.equal(c.load().toCell().hash(), c.hash());
        }}"""
    found = result(TYPES + test, runs=1000)
    assert (found.failure, found.tally.passed) == (None, 1000)


@pytest.mark.parametrize(
    ("version", "parameter", "words"),
    [
        ("1.4", "a: array<continuation>", "no generator for `continuation`"),
        ("1.4", "m: map<uint256, bits800>", "do not fit in a cell"),
        ("1.4", "e: Endless", "every Endless contains another"),
        ("1.4", "c: Cell<Custom>", "a serializer of its own"),
        ("1.4", "c: Cell<(bits1000, uint32)>", "do not fit in a cell"),
        ("1.3", "n: Node", "Tolk 1.4 adds the rest"),
    ],
)
def test_an_unsupported_type_fails_and_says_why(result, version, parameter, words):
    source = f"""get fun testFuzz_a({parameter}) {{}}
        struct Node {{ next: Cell<Node>? }}
        struct Endless {{ next: Cell<Endless> }}
        type Custom = uint8
        fun Custom.packToBuilder(self, mutate b: builder) {{ b.storeUint(self, 9); }}"""
    with pytest.raises(UnsupportedError, match=f"a_test.tolk:2: Cannot fuzz `.*{re.escape(words)}"):
        result(source, version)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_hundred_runs_find_what_chance_alone_would_not(project, smallest, seed):
    owner = "0:" + "d7" * 32
    project("lib.tolk", "const MAGIC = 0xDEADBEEF1234")
    cases = {
        ("x: uint64", "x == MAGIC"): str(0xDEADBEEF1234),
        ("x: coins", 'x == ton("0.05")'): "50000000",
        (
            "a: address",
            f'a.getWorkchainAndHash().1 == address("{owner}").getWorkchainAndHash().1',
        ): owner,
        ("x: int64, y: int64", "x < 0 && x * y >> 63 == 1 && y == -1"): f"{-(2**63)}, -1",
        ("x: uint256, y: uint256", "x == y && x > 9"): "10, 10",
    }
    assert smallest(cases, top='import "lib"', seed=seed) == list(cases.values())


def test_wide_integers_have_random_low_bits(result):
    body = "test.assume(x >> 200 != 0 && (~x & 0xff0) != 0); Assert.equal(x % 4096, 0);"
    assert result(f"get fun testFuzz_a(x: uint256) {{ {body} }}").failure.startswith("Assert.eq")


def test_shrinking_keeps_to_the_same_failure(result):
    body = """
        test.assume(x > 100);
        if (x > 1000) { Assert.lessThan(x, 0, "large"); }
        Assert.lessThan(x, 0, "small");
    """
    failure = result(f"get fun testFuzz_a(x: uint64) {{ {body} }}").failure
    assert failure.startswith("Assert.lessThan failed: large\n")
    assert inputs_of(failure) == {"x": "1001"}
    assert "actual:   1001" in failure


def test_a_campaign_stops_at_its_first_failure_and_names_its_seed(result):
    found = result("get fun testFuzz_a(x: uint8) { throw 50; }", runs=10**9, seed=77)
    assert found.tally.passed == 0
    assert "Found on run 1 with --fuzz-seed 77" in found.failure


def test_rejected_inputs_do_not_count_as_runs(result):
    found = result("/** @runs 300 */ get fun testFuzz_a(x: uint8) { test.assume(x % 2 == 0); }")
    assert (found.failure, found.tally.passed) == (None, 300)
    assert found.tally.rejected > 100


@pytest.mark.parametrize("condition", ["false", "x == 37"])
@pytest.mark.parametrize("budget", [{}, {"time": 60.0}])
def test_a_campaign_that_rejects_nearly_everything_fails(result, condition, budget):
    found = result(f"get fun testFuzz_a(x: uint64) {{ test.assume({condition}); }}", **budget)
    assert re.match(r"test.assume rejected [\d,]+ of [\d,]+ inputs", found.failure)


def test_a_failure_is_saved_and_replayed_first(result, tmp_path):
    source = "get fun testFuzz_a(x: uint32, to: address) { Assert.notEqual(x % 1000, 617); }"
    first = result(source, runs=100_000).failure
    saved = tmp_path / ".chainjig/failures/a_test.tolk/testFuzz_a.json"
    assert json.loads(saved.read_text())["failures"][0]["inputs"]["x"] % 1000 == 617
    again = result(source, runs=1, seed=2).failure
    assert "Replayed from .chainjig/failures/a_test.tolk/testFuzz_a.json" in again
    assert inputs_of(again) == inputs_of(first)

    mended = result(source.replace("617", "1000"))
    assert (mended.failure, current_run().take_notices(), saved.exists()) == (None, {}, True)
    changed = result("get fun testFuzz_a(y: bool) {}")
    assert changed.failure is None
    assert "no longer fits" in next(iter(current_run().take_notices()))


def test_a_failure_that_cannot_be_saved_is_still_reported(project, result):
    project(".chainjig", "a file")
    failure = result("get fun testFuzz_a(x: uint8) { Assert.lessThan(x, 9); }").failure
    assert inputs_of(failure) == {"x": "9"}
    assert "could not be saved" in failure


@pytest.mark.parametrize("seed", SEEDS)
def test_ordinary_assumptions_get_their_runs_among_many_constants(results, seed):
    constants = "".join(f"const C{number} = {number * 1000};" for number in range(300))
    conditions = ["a < b && b < c", "a > 0 && b > 0 && c > 0", "a > 0 && b > a", "a % 16 == 7"]
    tests = "".join(
        f"get fun testFuzz_{n}(a: int, b: int, c: int) {{ test.assume({condition}); }}"
        for n, condition in enumerate(conditions)
    )
    found = results(constants + tests, seed=seed).values()
    assert [(one.failure, one.tally.passed) for one in found] == [(None, 100)] * 4


def test_unnamed_parameters_each_get_a_value(result):
    failure = result("get fun testFuzz_a(_: bool, x: uint8, _: bool) { throw 100 + x; }").failure
    assert inputs_of(failure) == {"_": "false", "x": "0", "_3": "false"}


def test_the_limit_on_prints_is_for_each_run(result):
    test = "get fun testFuzz_a(x: uint8) { repeat (40) { debug.print(test.getC7()); } }"
    found = result(test, runs=900)
    assert (found.failure, found.tally.passed) == (None, 900)


def test_a_fuzz_test_with_nothing_to_vary_fails(result):
    with pytest.raises(InputError, match=r"a_test.tolk:2: testFuzz_a has no parameters"):
        result("get fun testFuzz_a() { Assert.notEqual(random.range(10), 3); }")
