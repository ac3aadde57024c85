"""What the benchmarks share: timing whole pytest processes in a scratch folder."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

#: The variable that names a file for the chart's figures.
SPEEDUPS = "CHAINJIG_BENCH_SPEEDUPS"


class Scratch:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.write("pytest.ini", "[pytest]\n")
        # Bytecode is cached, as it is for users.
        self.env = os.environ | {"PYTHONPYCACHEPREFIX": str(self.folder / "bytecode")}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        return done.stdout

    def pytest(self, python, *args):
        start = time.perf_counter()
        self.run(python, "-m", "pytest", "-q", "-p", "no:xdist", "-p", "no:cacheprovider", *args)
        return time.perf_counter() - start

    def compare(self, run, baseline, rounds):
        """Median seconds of each, and the median ratio of neighbouring runs."""
        pairs = [(self.pytest(*run), self.pytest(*baseline)) for _ in range(rounds + 1)]
        # The first round only warms the caches.
        rows = [(first, second, first / second) for first, second in pairs[1:]]
        return [statistics.median(column) for column in zip(*rows, strict=True)]


def report(name, figure, target, met):
    print(f"{'ok    ' if met else 'MISSED'} {name}: {figure} (target: {target})", flush=True)
    return met


def plot(label, times_as_fast):
    with Path(os.environ.get(SPEEDUPS, os.devnull)).open("a") as log:
        print(json.dumps([label, times_as_fast]), file=log)
