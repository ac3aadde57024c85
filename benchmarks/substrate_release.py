"""A large subnet and `explore`, against the released commit.

The subnet needs CHAINJIG_TEST_RUNTIMES.
"""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from harness import HERE, Scratch, both_sides, in_turns, report

RUNTIMES = os.environ.get("CHAINJIG_TEST_RUNTIMES")
ROUNDS = 3


def subnet(runtime):
    with both_sides("substrate_work") as (ours, released):
        for side in ours, released:
            side.example(runtime)
        seconds = statistics.median(ours.example(runtime) for _ in range(ROUNDS))
        yield report("the first subnet example", f"{seconds:.2f} s", "under 1 s", seconds < 1)
        # With the owner, these are 256 neurons.
        size = runtime, 8, 247, 20
        pairs = [(ours.subnet(*size), released.subnet(*size)) for _ in range(ROUNDS)]
    for index, name in enumerate(("create", "20 epochs")):
        new, old = (statistics.median(pair[side][index] for pair in pairs) for side in (0, 1))
        figure = f"{new:.2f} s against the release's {old:.1f}, {old / new:.1f} times as fast"
        name = f"a subnet of 256 neurons: {name}"
        yield report(name, figure, "3 times", old / new >= 3, headline=True)


def explore(folder):
    def rate(*, released):
        scratch = Scratch(folder, released=released)
        scratch.pytest(sys.executable, "substrate_work.py", "--runtime=sample", "--fuzz-seed=1")
        return float((folder / "rate").read_text())

    shutil.copy(HERE / "substrate_work.py", folder)
    new, old, ratio = in_turns(lambda: rate(released=False), lambda: rate(released=True), ROUNDS)
    figure = f"{new:,.0f} against the release's {old:,.0f}, {ratio:.1f} times as many"
    yield report(
        "`explore` steps a second: Substrate", figure, "2 times", ratio >= 2, headline=True
    )


if __name__ == "__main__":
    results = list(subnet(str(Path(RUNTIMES, "aura-dev.json")))) if RUNTIMES else []
    with tempfile.TemporaryDirectory() as folder:
        results += explore(Path(folder))
    sys.exit(not all(results))
