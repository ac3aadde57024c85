"""Measures genlayer-test beside chainjig, in an environment and a folder of its own.

It needs CHAINJIG_BENCH_GENVM, the path of a clone of GenVM, for the SDK that genlayer-test runs.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from genlayer_direct import TESTS, Project
from harness import in_turns, plot, report, shared_folder

RELEASE, SDK = "genlayer-test==0.29.2", "v0.1.8"
SDK_SOURCE = "runners/genlayer-py-std/src"


def install(genvm):
    """Give its interpreter, and a home whose cache has the SDK, so that it downloads nothing."""
    folder = shared_folder() / "genlayer-test"
    python, cache = folder / "bin/python", folder / "home/.cache/gltest-direct"
    if not python.exists():
        venv.create(folder, with_pip=True)
        packages = RELEASE, "cloudpickle", "numpy"
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    archive = folder / "sdk.zip"
    subprocess.run(["git", "archive", "-o", archive, f"{SDK}:{SDK_SOURCE}"], cwd=genvm, check=True)
    shutil.unpack_archive(archive, cache / "extracted" / SDK / "py-genlayer/test")
    (cache / f"genvm-universal-{SDK}.tar.xz").touch()
    return python, folder / "home"


def measure(ours, theirs, python):
    def suite(project, python):
        return lambda: project.pytest(python, "test_contract.py")

    sides = suite(theirs, python), suite(ours, sys.executable)
    in_turns(*sides, 1)
    slow, fast, ratio = in_turns(*sides, 3)
    plot(f"{TESTS} GenLayer tests, against genlayer-test", ratio)
    figure = f"{fast:.2f} s, {ratio:.1f} times as fast as its {slow:.1f} s"
    report(f"{TESTS} tests that deploy, write and read", figure)
    # These sizes are what it can do in a few seconds. Larger ones would favour chainjig.
    sizes = 1_000, 10_000, 10
    we, they = ours.calls(sys.executable, *sizes), theirs.calls(python, *sizes)
    for name, key, unit in (
        ("calls that write one integer", "writes", "a second"),
        ("calls that insert into a `TreeMap`", "inserts", "a second"),
        ("a snapshot, an insert and the revert, at 100 entries", "snapshot_small", "µs"),
        ("the same at 10,000 entries", "snapshot_large", "µs"),
    ):
        report(name, f"{we[key]:,.0f} {unit}, against its {they[key]:,.0f}")


def main():
    if not (genvm := os.environ.get("CHAINJIG_BENCH_GENVM")):
        print("Skipped. Set CHAINJIG_BENCH_GENVM to the path of a clone of GenVM.")
        return
    python, home = install(genvm)
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Project(Path(folder, "ours")), Project(Path(folder, "theirs"))
        theirs.env["HOME"] = str(home)
        measure(ours, theirs, python)


if __name__ == "__main__":
    main()
