"""Measures Tolk tests against their targets. Exits with 1 if one is missed. Needs Node and npm."""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from harness import Scratch, plot, report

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
    for test, target in (("testFuzz_div", 70), ("testFuzz_wide", 30)):
        pairs = [(project.our_rate(test), project.node_rate(test)) for _ in range(rounds)]
        rows = [(ours, node, ours / node) for ours, node in pairs]
        ours, node, ratio = map(statistics.median, zip(*rows, strict=True))
        figure = f"{ours:,.0f} runs a second, {ratio:.0f} times Node's {node:,.0f}"
        plot(f"Tolk fuzzing ({test.removeprefix('testFuzz_')}), against jest-tolk's call", ratio)
        yield report(test, figure, f"{target} times", ratio >= target)
    python = sys.executable
    tolk, empty, ratio = project.compare(
        (python, "small_test.tolk"), (python, "test_empty.py"), 6 * rounds + 1
    )
    figure = f"{tolk:.3f} s, {ratio:.2f} times one empty Python test ({empty:.3f} s)"
    yield report("one small Tolk file", figure, "at most 2 times", ratio <= 2)
    for name, test, runs in (
        ("a million runs", "testFuzz_div", 1_000_000),
        (f"3 runs that loop for {LOOP_GAS:,} gas", "testFuzz_loop", 3),
    ):
        peak = project.megabytes(test, runs)
        yield report(name, f"{peak:.0f} MB at the peak", "under 500 MB", peak < 500)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="campaigns on each side")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = list(measure(Project(folder), options.rounds))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
