"""Measures Tolk tests against their targets. Exits with 1 if one is missed. Needs Node and npm."""

import argparse
import functools
import shutil
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from harness import HERE, Scratch, in_turns, is_long_run, plot, report

from chainjig.core.settings import Settings
from chainjig.ton.runner.file import TolkFile
from chainjig.ton.toolchain import Toolchain

RUNS, NODE_RUNS = 100_000, 600
LOOP_GAS = 100_000_000
FUZZ_TESTS = f"""
import "@chainjig/testing"

fun div(x: int, y: int): int asm "DIV";

get fun testFuzz_div(x: int8, y: uint16) {{
    if (y == 0) {{
        test.expectExitCode(4);
    }}
    Assert.equal(x / y, div(x, y));
}}

get fun testFuzz_wide(amount: uint256, to: address) {{
    var body = beginCell().storeUint(amount, 256).storeAddress(to).endCell().beginParse();
    Assert.equal(body.loadUint(256), amount);
    Assert.equalAddress(body.loadAddress(), to);
}}

// An empty loop writes a line of log for every few gas.
// @gasLimit {LOOP_GAS}
get fun testFuzz_loop(x: uint8) {{
    test.expectExitCode(-14);
    spin();
}}

fun spin(): void asm "AGAIN:<{{ }}>";
"""
SMALL_FILE = 'import "@chainjig/testing"\nget fun test_sum() { Assert.equal(2 + 2, 4); }\n'
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "pytest", *sys.argv[1:]], check=True, stdout=sys.stderr)
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e6)
"""


class Project(Scratch):
    def __init__(self, folder):
        super().__init__(folder)
        self.write("fuzz_test.tolk", FUZZ_TESTS)
        self.write("small_test.tolk", SMALL_FILE)
        self.write("test_empty.py", "def test_empty():\n    pass\n")
        toolchain = Toolchain.of(Settings(self.folder))
        self.code = TolkFile(self.folder / "fuzz_test.tolk", toolchain).compiled.code
        sandbox = toolchain.emulator.package
        packages = f"{sandbox.name}@{sandbox.version}", "@ton/core", "@ton/crypto"
        # Out of the way, so that our side uses its cache as a project with no node_modules does.
        self.run("npm", "install", "--ignore-scripts", "--prefix", "node", *packages)
        shutil.copy(Path(__file__).with_name("node_get_method.js"), self.folder / "node")
        self.pytest(sys.executable, "small_test.tolk")

    def write_suite(self):
        """Write twenty copies of the example's Tolk tests, each with code of its own."""
        example = HERE.parent / "examples/ton"
        for name in "suite", "contracts":
            (self.folder / name).mkdir()
        shutil.copy(example / "contracts/vesting.tolk", self.folder / "contracts")
        text = (example / "tests/vesting_test.tolk").read_text()
        for number in range(20):
            self.write(f"suite/copy{number}_test.tolk", text.replace("0:11", f"0:{number:02}"))

    def our_rate(self, test):
        """By pytest's time for the test, which covers starting the TVM and making the inputs."""
        options = f"--fuzz-runs={RUNS}", "--junitxml=report.xml"
        self.pytest(sys.executable, f"fuzz_test.tolk::{test}", *options)
        case = ElementTree.parse(self.folder / "report.xml").find(".//testcase")
        return int(case.find(".//property[@name='runs']").get("value")) / float(case.get("time"))

    def node_rate(self, test):
        return float(self.run("node", "node/node_get_method.js", self.code, test, str(NODE_RUNS)))

    def megabytes(self, test, runs):
        arguments = f"fuzz_test.tolk::{test}", f"--fuzz-runs={runs}"
        return float(self.run(sys.executable, "-c", PEAK_MEMORY, *arguments))


def measure(project, rounds):
    for name, target in ("div", 200), ("wide", 120):
        test = f"testFuzz_{name}"
        sides = (functools.partial(rate, test) for rate in (project.our_rate, project.node_rate))
        ours, node, ratio = in_turns(*sides, rounds)
        figure = f"{ours:,.0f} a second, {ratio:.0f} times jest-tolk's call's {node:,.0f}"
        plot(f"Tolk fuzzing ({name}), against jest-tolk's call", ratio)
        label = f"Tolk fuzz runs, {name}"
        yield report(label, figure, f"{target} times", ratio >= target, headline=True)
    python = sys.executable
    project.write_suite()
    suite = python, "suite", "--fuzz-seed=1"
    with_coverage = *suite, "--cov=contracts", "--cov-branch"
    measured, plain, ratio = project.compare(with_coverage, suite, min(rounds, 3))
    figure = f"{measured:.1f} s, {ratio:.2f} times the {plain:.1f} s without"
    yield report("a Tolk suite with `--cov`", figure, "1.5 times", ratio <= 1.5, headline=True)
    tolk, empty, ratio = project.compare(
        (python, "small_test.tolk"), (python, "test_empty.py"), 3 * rounds
    )
    figure = f"{tolk:.3f} s, {ratio:.2f} times one empty Python test ({empty:.3f} s)"
    yield report("one small Tolk file", figure, "at most 2 times", ratio <= 2)
    for name, test, runs in (
        ("a million runs", "testFuzz_div", 1_000_000),
        (f"3 runs that loop for {LOOP_GAS:,} gas", "testFuzz_loop", 3),
    ):
        peak = project.megabytes(test, runs)
        yield report(name, f"{peak:.0f} MB at the peak", "under 500 MB", peak < 500)


def cold_start(folder, rounds):
    """Run the TON scaffold with an empty cache. npm's own cache has the packages by now."""
    ours, same = Scratch(Path(folder, "ours")), Scratch(Path(folder, "same"))
    released = Scratch(Path(folder, "released"), released=True)
    for side, owner in (ours, ours), (same, released), (released, released):
        shutil.copytree(owner.source.parent / "examples/ton", side.folder, dirs_exist_ok=True)
        # This leaves the bytecode cached, as an installation does.
        side.pytest(sys.executable, "--collect-only", "tests/test_counter.py")

    def first_run(side):
        with tempfile.TemporaryDirectory() as cache:
            side.env["CHAINJIG_CACHE"] = cache
            return side.pytest(sys.executable, "--fuzz-seed=1")

    for side, label in (
        (ours, "the first run of the TON scaffold, with an empty cache"),
        (same, "the same with the release's smaller scaffold on both sides"),
    ):
        runs = (functools.partial(first_run, each) for each in (side, released))
        new, old, ratio = in_turns(*runs, rounds)
        figure = f"{new:.1f} s, {ratio:.2f} of the release's {old:.1f} s"
        yield report(label, figure, "no longer", ratio <= 1, headline=side is ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="campaigns on each side")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = list(measure(Project(Path(folder, "project")), options.rounds))
        met += cold_start(folder, 3 if is_long_run() else 2)
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
