"""Measures `--mutate` against cosmic-ray and a process for each mutant. Exits with 1 on a miss.

Times are the CPU time of whole processes, so ours include the ordinary run and the survey.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE, Scratch, in_turns, is_long_run, plot, report

COSMIC_RAY = "cosmic-ray==8.9.0"
PYTEST = sys.executable, "-m", "pytest", "-q", "-p", "no:xdist", "-p", "no:cacheprovider"
ROUNDS, SAMPLE, MEMORY_MUTANTS = 3, 6, 5000

#: It runs under cosmic-ray's interpreter, judges a sample, and prints the CPU seconds for each.
COSMIC_RAY_RUN = """
import os, random, shlex, sys
from pathlib import Path
from cosmic_ray.commands import execute, init
from cosmic_ray.config import ConfigDict
from cosmic_ray.work_db import use_db

file, count, *command = sys.argv[1:]
settings = {"timeout": 60.0, "test-command": shlex.join(command), "distributor": {"name": "local"}}
with use_db("all.sqlite") as found, use_db("sample.sqlite") as sample:
    init([Path(file)], found, {})
    sample.clear()
    sample.add_work_items(random.sample(found.work_items, int(count)))
    start = sum(os.times()[:4])
    execute(sample, ConfigDict(settings))
    assert {result.test_outcome.value for _, result in sample.results} <= {"killed", "survived"}
    print((sum(os.times()[:4]) - start) / sample.num_results)
"""
#: It notes the memory in use when a test ends, now and then.
MEMORY_CONFTEST = """
import gc, itertools, subprocess, os, pytest
from chainjig.core.run import current_run

def pytest_runtest_teardown(runs=itertools.count()):
    if current_run().trial and next(runs) % 100 == 0:
        gc.collect()
        size = subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())], text=True)
        with open("memory.txt", "a") as file:
            print(size.strip(), file=file)
"""
HEADER = (HERE / "market/contracts/market.py").read_text().partition("\n")[0]
SUMS = {
    "GenLayer": (
        "sums_{number}.py",
        """{header}
from genlayer import *
class Sums(gl.Contract):
    def __init__(self): pass
    @gl.public.view
    def total(self, n: int) -> int: return {terms}
""",
        "def test_{number}(direct_deploy):\n"
        "    assert direct_deploy('sums_{number}.py').total(1) == {total}\n",
    ),
    "Tolk": (
        "sums_{number}.tolk",
        "fun onInternalMessage(in: InMessage) {{}}\nget fun total(n: int) {{ return {terms}; }}\n",
        "def test_{number}(ton):\n"
        "    assert ton.deploy('sums_{number}.tolk').get.total(1) == {total}\n",
    ),
}


def cpu_of(action):
    """Give the CPU seconds of the processes that an action runs."""
    start = sum(os.times()[2:4])
    action()
    return sum(os.times()[2:4]) - start


class Project(Scratch):
    def mutants(self, *tests):
        self.run(*PYTEST, "--mutate", "--chain-report", "report.json", *tests)
        return json.loads((self.folder / "report.json").read_text())["mutants"]

    def seconds_each(self, count, *tests):
        return cpu_of(lambda: self.run(*PYTEST, "--mutate", *tests)) / count

    def judge_in_a_process(self, mutant, *tests):
        """Edit the file, as a tool would that starts pytest for each mutant."""
        path = self.folder / mutant["file"]
        text = path.read_text()
        lines, first = text.split("\n"), mutant["line"] - 1
        lines[first : first + mutant["before"].count("\n") + 1] = [mutant["after"]]
        path.write_text("\n".join(lines))
        command = [*PYTEST, "-x", "--tb=no", *tests]
        done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True)
        path.write_text(text)
        if bool(done.returncode) != (mutant["status"] in ("killed", "invalid")):
            sys.exit(f"A process gives another verdict on {mutant}")


def compared(language, baseline, theirs, ours, target):
    slow, quick, ratio = in_turns(theirs, ours, ROUNDS)
    plot(f"{language} mutants, against {baseline}", ratio)
    figure = f"{1 / quick:.0f}, or {ratio:.0f} times the {1 / slow:.1f} of {baseline}"
    return report(
        f"{language} mutants a second", figure, f"at least {target} times", ratio >= target
    )


def genlayer(folder):
    project = Project(shutil.copytree(HERE / "market", folder / "genlayer"))
    peer = folder / "cosmic-ray"
    project.run(sys.executable, "-m", "venv", peer)
    python = peer / "bin/python"
    project.run(python, "-m", "pip", "install", "--quiet", COSMIC_RAY)
    count = len(project.mutants())

    def theirs():
        arguments = "contracts/market.py", str(SAMPLE), *PYTEST, "-x", "--tb=no"
        return float(project.run(python, "-c", COSMIC_RAY_RUN, *arguments))

    return compared("GenLayer", "cosmic-ray", theirs, lambda: project.seconds_each(count), 20)


def tolk(folder):
    project = Project(shutil.copytree(HERE.parent / "examples/ton", folder / "tolk"))
    tests = "tests/test_token.py"
    mutants = project.mutants(tests)
    # Each mutant is taken once, or the second process would find its build in the cache. The
    # comment keeps it from finding that of an earlier run.
    sample = iter(random.sample(mutants, ROUNDS * SAMPLE))
    comment = f" // {random.getrandbits(64)}"

    def judge():
        mutant = next(sample)
        project.judge_in_a_process(mutant | {"after": mutant["after"] + comment}, tests)

    def theirs():
        return sum(cpu_of(judge) for _ in range(SAMPLE)) / SAMPLE

    def ours():
        return project.seconds_each(len(mutants), tests)

    return compared("Tolk", "a process for each", theirs, ours, 8)


def memory(folder, language):
    """Mutate contracts that each add up 51 numbers, and so have 50 mutants."""
    project, (name, contract, test) = Project(folder / f"memory-{language}"), SUMS[language]
    project.write("conftest.py", MEMORY_CONFTEST)
    tests = []
    for number in range(MEMORY_MUTANTS // 50):
        terms = " + ".join(["n", *(str(number + step + 1) for step in range(50))])
        project.write(name.format(number=number), contract.format(header=HEADER, terms=terms))
        tests.append(test.format(number=number, total=1 + sum(range(number + 1, number + 51))))
    project.write("test_sums.py", "".join(tests))
    count = len(project.mutants())
    sizes = [int(size) / 1024 for size in (project.folder / "memory.txt").read_text().split()]
    early, late = sizes[len(sizes) // 5], sizes[-1]
    return report(
        f"Memory after a fifth of {count:,} {language} mutants, and after all",
        f"{early:.0f} MB and {late:.0f} MB",
        "at most 10 MB more",
        late - early <= 10 and count >= MEMORY_MUTANTS,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        met = [genlayer(Path(name)), tolk(Path(name)), memory(Path(name), "GenLayer")]
        if is_long_run():
            met.append(memory(Path(name), "Tolk"))
    sys.exit(not all(met))
