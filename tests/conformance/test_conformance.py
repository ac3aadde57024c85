"""Holds every chain fixture to the same promises, through whole runs of pytest."""

import runpy
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CHAINS = runpy.run_path(str(HERE / "chains.py"))["CHAINS"]
COUNTER = """
    class Counter(gl.Contract):
        count: u32

        def __init__(self):
            pass

        @gl.public.write
        def add(self, amount: int):
            self.count += amount

        @gl.public.view
        def current(self) -> int:
            return self.count

        @gl.public.write
        def look(self):
            def fetch():
                try:
                    return gl.nondet.web.render("https://down.example/")
                except gl.nondet.NondetException:
                    return "down"

            gl.eq_principle.strict_eq(fetch)
"""


@pytest.fixture(params=CHAINS)
def chain(request, own_cache, pytester, source, monkeypatch):
    if request.param == "gl_client" and not find_spec("genlayer_py"):
        pytest.skip("needs genlayer-py")
    monkeypatch.setenv("CHAIN", request.param)
    shutil.copy(HERE / "chains.py", "conftest.py")
    shutil.copy(HERE / "promises.py", "test_it.py")
    pytester.makepyfile(**{"contracts/counter": source(COUNTER)})
    shutil.copy(HERE.parents[1] / "examples/ton/contracts/counter.tolk", "contracts")
    pytester.makepyprojecttoml('[tool.chainjig.substrate]\nruntime = "sample"\nmetadata = "sample"')
    return CHAINS[request.param]


def part_of(result, start, end):
    return result.stdout.str().partition(start)[2].partition(end)[0]


def test_it_keeps_every_promise(chain, pytester):
    result = pytester.runpytest_subprocess("--tb=short")

    result.assert_outcomes(passed=14, failed=2)
    failure = part_of(result, " test_that_fails ", " test_that_fails_with_no_call ")
    assert chain.call in failure.partition(f" {chain.section} ")[2]
    assert chain.section not in part_of(result, " test_that_fails_with_no_call ", "= chainjig =")
    notices = part_of(result, "= chainjig =", "= short test summary").splitlines()[1:-1]
    assert [chain.notice in notices[0], *notices[1:]] == [
        True,
        "       in test_it.py::test_with_a_notice",
    ]


def test_a_worker_sends_its_calls_and_a_strict_notice_fails(chain, pytester):
    options = "-n1", "--strict-notices", "--chain-trace", "-k", "with_a_notice or again_and_again"
    result = pytester.runpytest_subprocess(*options)

    result.assert_outcomes(passed=1, failed=1)
    assert chain.notice in part_of(result, " test_with_a_notice ", "calls of")
    calls = part_of(result, "calls of test_it.py::test_a_snapshot_can_be_used", "= chainjig =")
    assert chain.call.removesuffix("7)") in calls
