"""The assembler and the TVM know code by its hash, and two sources can give the same."""

import pytest
from pytoniq_core import Cell

from chainjig.core.run import current_run
from chainjig.ton.coverage.outline import Outline

MAIN = "fun onInternalMessage(in: InMessage) {}"
LONG = "x = (x * 1000003 + 12345678901234567890123456789) % 999999937; " * 6


@pytest.fixture
def lines_of(ton, project, monkeypatch):
    """The lines that go(x, y) runs. The source has one line for each of `parts`."""
    monkeypatch.setattr(current_run().coverage, "on", True)

    def lines_of(*parts, name="a.tolk"):
        path = project(name, "\n".join([*parts, MAIN]))
        contract = ton.deploy(path, Cell.empty(), workchain=-(name != "a.tolk"))

        def run(x, y):
            current_run().coverage.take()
            contract.get.go(x, y)
            return {line for line, _ in current_run().coverage.take().get(str(path), ())}

        return run

    return lines_of


@pytest.mark.parametrize("body", ["x += 1;", LONG], ids=["copied into the parent", "in cells"])
def test_equal_blocks_in_two_places(lines_of, body):
    go = lines_of(
        "get fun go(x: int, y: int) { if (y == 1) {",
        body,
        "} else { if (y == 2) {",
        body,
        "} } return x + y; }",
    )

    assert [go(5, y) for y in (1, 2, 3)] == [{1, 2, 5}, {1, 3, 4, 5}, {1, 3, 5}]


def test_hundreds_of_equal_blocks(lines_of):
    ifs = (line for number in range(300) for line in (f"if (y == {number}) {{", "x += 1; }"))
    go = lines_of("get fun go(x: int, y: int) {", *ifs, "return x; }")

    assert go(5, 123) == {*range(2, 603, 2), 249}


def test_an_if_and_its_else_with_equal_code(lines_of):
    go = lines_of(
        "get fun go(x: int, y: int) { if (y > 0) {", "x += 1; } else {", "x += 1; } return x; }"
    )

    assert [go(5, y) for y in (1, 0)] == [{1, 2, 3}, {1, 3}]


def test_neither_counts_where_nothing_tells_them_apart(lines_of):
    go = lines_of(
        "get fun go(x: int, y: int) { if (y > 0) {", LONG, "} else {", LONG, "} return x; }"
    )

    assert 4 not in go(5, 1)
    assert 2 not in go(5, 0)


@pytest.mark.parametrize("how", ["@noinline", "@inline_ref", "@inline"])
def test_equal_functions(lines_of, how):
    body = "(x: int) { if (x > 9) { return 2; } return x * 3; }"
    go = lines_of(
        f"{how} fun one{body}",
        f"{how} fun two{body}",
        f"{how} fun three{body}",
        "get fun go(x: int, y: int) { return y == 1 ? one(x) : y == 2 ? two(x) : three(x); }",
    )

    assert [go(5, y) for y in (1, 2, 3)] == [{1, 4}, {2, 4}, {3, 4}]


def test_equal_contracts_in_two_files(lines_of):
    source = "get fun go(x: int, y: int) { return x + y; }"
    first = lines_of(source)
    assert first(1, 2) == {1}

    assert lines_of("// A copy.", source, name="b.tolk")(1, 2) == {2}


@pytest.mark.parametrize(
    "text", ["fun", "fun f() { if (", "fun f() { match (x) { A =>", "fun f() { do } }", "}{ fun a{"]
)
def test_a_half_written_file_has_an_outline(text):
    assert Outline(text).statements <= {1}
