"""What the benchmarks share: scratch folders, the released commit, timing in turns and reports."""

import atexit
import contextlib
import functools
import importlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
#: The commit that a figure with no peer is compared with.
RELEASE = "1f4ebb4"
#: What that commit needs and this one does not install.
_RELEASE_ALSO_NEEDS = "coincurve"
#: The variable that names a folder for what the benchmarks of one run install and report.
SHARED = "CHAINJIG_BENCH_FOLDER"
#: The variable that asks for the measurements that take many minutes.
LONG = "CHAINJIG_BENCH_LONG"


class Scratch:
    """A folder to run commands in. With `released`, they import chainjig from that commit."""

    def __init__(self, folder, *, released=False):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.write("pytest.ini", "[pytest]\n")
        self.env = environment(released=released)
        #: The folder that holds the package `chainjig`.
        self.source = _released_source() if released else HERE.parent / "src"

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
        """Give the seconds that a whole pytest process takes."""
        start = time.perf_counter()
        self.run(python, "-m", "pytest", "-q", "-p", "no:xdist", "-p", "no:cacheprovider", *args)
        return time.perf_counter() - start

    def compare(self, run, baseline, rounds):
        """Give the median seconds of two pytest commands, and their ratio."""
        first, second = (functools.partial(self.pytest, *command) for command in (run, baseline))
        # The first round only warms the caches.
        in_turns(first, second, 1)
        return in_turns(first, second, rounds)


def in_turns(first, second, rounds):
    """Call two functions in turns. Give the median of each one's results, and of their ratios."""
    return medians([(first(), second()) for _ in range(rounds)])


def medians(pairs):
    """Give the median of the first figures, of the second ones, and of their ratios."""
    rows = [(first, second, first / second) for first, second in pairs]
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def cpu_seconds(action, times=1):
    """Give the CPU time that one call takes, as the mean of some."""
    start = time.process_time()
    for _ in range(times):
        action()
    return (time.process_time() - start) / times


def is_long_run():
    """Whether `make bench` was given --long."""
    return bool(os.environ.get(LONG))


@functools.cache
def shared_folder():
    """Give a folder that lasts for the whole of `make bench`, or else for this process."""
    if SHARED not in os.environ:
        os.environ[SHARED] = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, os.environ[SHARED], ignore_errors=True)
    return Path(os.environ[SHARED])


def environment(*, released=False):
    """Give the variables for a process that imports this chainjig, or the released one."""
    # Bytecode is cached, as it is for users.
    variables = os.environ | {"PYTHONPYCACHEPREFIX": str(shared_folder() / "bytecode")}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    if released:
        variables["PYTHONPATH"] = str(_released_source())
    return variables


def _released_source():
    """Take the released commit out of the git history, once for each run."""
    folder = shared_folder() / RELEASE
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=shared_folder()) as draft:
            archive, tree = Path(draft, "source.zip"), Path(draft, "tree")
            if subprocess.call(["git", "archive", "-o", archive, RELEASE], cwd=HERE.parent):
                sys.exit(f"The benchmarks need the commit {RELEASE}. Run `git fetch --unshallow`.")
            shutil.unpack_archive(archive, tree)
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            install += ["--constraint", tree / "constraints.txt", "--target", tree / "src"]
            subprocess.run([*install, _RELEASE_ALSO_NEEDS], check=True)
            tree.rename(folder)
    return folder / "src"


class Side:
    """A process that has imported a module of this folder, and calls its functions on request.

    `side.name(1, 2)` gives what the module's `name(1, 2)` returns. Both cross as JSON.
    """

    def __init__(self, module, *, released=False):
        self._process = subprocess.Popen(
            [sys.executable, __file__, module],
            env=environment(released=released),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __getattr__(self, name):
        def call(*arguments):
            print(json.dumps([name, arguments]), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline() or sys.exit(f"{name} failed."))

        return call

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.communicate()


@contextlib.contextmanager
def both_sides(module):
    """Give a `Side` with this chainjig and one with the released commit."""
    with Side(module) as ours, Side(module, released=True) as released:
        yield ours, released


def _serve(name):
    answers, sys.stdout = sys.stdout, sys.stderr
    module = importlib.import_module(name)
    for line in sys.stdin:
        function, arguments = json.loads(line)
        print(json.dumps(getattr(module, function)(*arguments)), file=answers, flush=True)


def report(name, figure, target="", met=True, *, headline=False):
    """Print a figure, and keep it for docs/performance.md. A headline is in its first table too."""
    aim = f" (target: {target})" if target else ""
    print(f"{'ok    ' if met else 'MISSED'} {name}: {figure}{aim}", flush=True)
    row = {"name": name, "figure": figure, "target": target, "met": bool(met)}
    _keep("figures", row | {"headline": headline, "benchmark": Path(sys.argv[0]).stem})
    return met


def plot(label, times_as_fast):
    """Give the chart a bar."""
    _keep("speedups", [label, times_as_fast])


def _keep(name, entry):
    with (shared_folder() / name).open("a") as log:
        print(json.dumps(entry), file=log)


if __name__ == "__main__":
    _serve(sys.argv[1])
