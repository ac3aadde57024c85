"""Measures GenLayer direct mode against its targets. Exits with 1 if one is missed.

Whole pytest processes are timed in turns, so that both sides of a ratio see the same machine.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from harness import Scratch, report

HERE = Path(__file__).parent
TESTS = 200
MEMORY_TESTS = 10_000

EMPTY_TEST = "def test_{number}():\n    pass\n"
CONTRACT_TEST = """
def test_{number}(direct_deploy):
    store = direct_deploy("contracts/store.py", 0)
    store.set({number})
    assert store.get() == {number}
"""
MEMORY_TEST = f"""
import gc, os, pytest, sys

@pytest.mark.parametrize("number", range({MEMORY_TESTS}))
def test_memory(number, {{fixture}}):
    {{body}}
    if number in ({MEMORY_TESTS // 10}, {MEMORY_TESTS - 1}):
        gc.collect()
        with open("blocks.txt", "a") as file:
            print(sys.getallocatedblocks(), file=file)
"""
# pytest keeps a little for each fixture that a test uses, so the baseline has as many.
PLAIN_FIXTURES = """
@pytest.fixture
def inner(request):
    yield

@pytest.fixture
def outer(inner):
    pass
"""


class Project(Scratch):
    """A scratch folder, as genlayer-test deletes ./artifacts wherever it runs."""

    def __init__(self, folder):
        super().__init__(folder)
        shutil.copytree(HERE / "contracts", self.folder / "contracts")
        self.write("test_one.py", EMPTY_TEST.format(number=0))
        for name, template in (("empty", EMPTY_TEST), ("contract", CONTRACT_TEST)):
            self.write(f"test_{name}.py", "".join(template.format(number=n) for n in range(TESTS)))

    def calls(self, python, calls, large, repeats):
        script = HERE / "genlayer_calls.py"
        return json.loads(self.run(python, str(script), str(calls), str(large), str(repeats)))

    def blocks_kept_per_test(self, fixture, body, *options):
        self.write(
            "test_memory.py", MEMORY_TEST.format(fixture=fixture, body=body) + PLAIN_FIXTURES
        )
        self.write("blocks.txt", "")
        self.pytest(sys.executable, "test_memory.py", *options)
        early, late = map(int, (self.folder / "blocks.txt").read_text().split())
        return (late - early) / (MEMORY_TESTS * 0.9)


def measure(project, rounds):
    python, plugin_off = sys.executable, ("-p", "no:chainjig")
    contracts, empty, ratio = project.compare(
        (python, "test_contract.py"), (python, "test_empty.py", *plugin_off), rounds
    )
    yield report(
        f"{TESTS} GenLayer tests that deploy, write and read",
        f"{contracts:.3f} s, {ratio:.2f} times {TESTS} empty tests ({empty:.3f} s)",
        "1.5 times",
        ratio <= 1.5,
        headline=True,
    )
    # This difference is small beside the noise of a single run.
    on, off, ratio = project.compare(
        (python, "test_one.py"), (python, "test_one.py", *plugin_off), 3 * rounds
    )
    yield report(
        "the plugin in an empty run",
        f"{ratio - 1:+.1%} ({on:.3f} s against {off:.3f} s)",
        "at most 10%",
        ratio <= 1.1,
    )
    calls = project.calls(python, 20_000, 100_000, 2_000)
    for name, key, target in (
        ("calls that write one integer", "writes", 30_000),
        ("calls that insert into a `TreeMap`", "inserts", 25_000),
    ):
        yield report(name, f"{calls[key]:,.0f} a second", f"{target:,}", calls[key] >= target)
    small, large = calls["snapshot_small"], calls["snapshot_large"]
    yield report(
        "snapshot, insert and revert",
        f"{large:.1f} µs at 100,000 entries, {large / small:.2f} times {small:.1f} µs at 100",
        "at most 2 times",
        large <= 2 * small,
    )
    baseline = project.blocks_kept_per_test("outer", "pass", *plugin_off)
    ours = project.blocks_kept_per_test(
        "direct_deploy", 'direct_deploy("contracts/store.py", 0).fill(0, 100)'
    )
    yield report(
        f"memory blocks kept per test, over {MEMORY_TESTS:,} tests",
        f"{ours:.1f}, where pytest alone keeps {baseline:.1f}",
        "at most 5 more than pytest",
        ours <= baseline + 5,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="timed runs of each pytest command")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        met = list(measure(project, options.rounds))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
