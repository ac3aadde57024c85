"""A fuzz test's coverage follows only the inputs that went a new way, and loses nothing by it."""

import pytest

from chainjig.core.run import current_run
from chainjig.core.settings import FuzzSettings, Settings
from chainjig.ton.runner import driver
from chainjig.ton.runner.execute import run_test
from chainjig.ton.runner.file import TolkFile
from chainjig.ton.toolchain import Toolchain

TESTS = """
import "@chainjig/testing"

@noinline
fun weight(bits: int): int {
    var total = 0;
    while (bits != 0) {
        if (bits % 2 == 1) {
            total += 3;
        } else if (bits % 50 == 14) {
            total += 5;
        }
        bits >>= 1;
    }
    return total;
}

fun spin(n: int): void asm "REPEAT:<{ }>";

// @gasLimit 50000
get fun testFuzz_loop(x: uint16) {
    if (weight(x) == 44) {
        return;
    }
    Assert.greaterThanOrEqual(weight(x >> 8), 0);
}

get fun testFuzz_equal_gas(x: uint16) {
    var y = x;
    if (x % 97 == 50) {
        y += 2;
    } else {
        y += 3;
    }
    Assert.notEqual(y, x);
}

get fun testFuzz_throws(x: uint16) {
    try {
        assert (x % 61 != 30) throw 70;
    } catch {
        x = 0;
    }
    test.expectExitCode(71);
    assert (x % 89 != 40) throw 71;
    throw 71;
}

get fun testFuzz_array(items: array<uint8>) {
    if (items.size() == 3) {
        Assert.greaterThanOrEqual(items.get(2), 0);
    }
}

// A call's gas ends in every few of these, which then start again in the next call.
// @runs 60
get fun testFuzz_cut(x: uint8) {
    var y = 0;
    match (x % 4) {
        0 => { y = 5; }
        1 => { y = 6; }
        2 => { y = 7; }
        else => { y = 8; }
    }
    spin(600);
    Assert.notEqual(y, 0);
}
"""


@pytest.mark.parametrize("name", ["loop", "equal_gas", "throws", "array", "cut"])
def test_the_lines_and_branches_are_those_of_every_input(name, project, tmp_path, monkeypatch):
    coverage, verdicts, is_new = current_run().coverage, [], driver.Paths.is_new
    monkeypatch.setattr(coverage, "on", True)
    monkeypatch.setattr(coverage, "arcs", {})
    if name == "cut":
        monkeypatch.setattr(driver, "_GAS_FOR_A_CALL", 0)
        monkeypatch.setattr(driver, "_DRIVERS_OWN_GAS", 5_000)
    toolchain = Toolchain.of(Settings(tmp_path, fuzz=FuzzSettings(runs=400)))
    file = TolkFile(project("paths_test.tolk", TESTS), toolchain)
    (test,) = (test for test in file.tests if test.name == f"testFuzz_{name}")

    def arcs(judge):
        monkeypatch.setattr(driver.Paths, "is_new", judge)
        assert run_test(file, test, FuzzSettings(seed=1)).failure is None
        return coverage.take()[file.path.as_posix()]

    of_the_new = arcs(lambda *run: verdicts.append(is_new(*run)) or verdicts[-1])
    assert of_the_new == arcs(lambda *run: True) != set()
    assert 1 < sum(verdicts) < len(verdicts) / 4
    toolchain.emulator.close()
