import shutil
from pathlib import Path

import pytest

CONTRACTS = Path(__file__).parents[2] / "examples/ton/contracts"
TESTS = """
import pytest

RUNS = []

def setup(ton):
    RUNS.append(1)
    alice = ton.treasury("alice")
    return alice, ton.deploy("contracts/counter.tolk", {"owner": alice})

@pytest.mark.parametrize("by", [1, 2, 3])
def test_counts(ton, by):
    alice, counter = ton.load_fixture(setup)
    alice.send(counter, counter.messages.Increase(by=by))
    assert (counter.get.current(), len(RUNS)) == (by, 1)
    ton.now += 5
    ton.max_transactions = 1

def test_starts_clean(ton):
    assert (ton.logical_time, ton.max_transactions, ton.history()) == (0, 2000, "")

def test_fails(ton):
    _, counter = ton.load_fixture(setup)
    ton.treasury("bob").send(counter, counter.messages.Reset())
"""


@pytest.fixture
def run(own_cache, pytester):
    """The project is a folder down, so its paths do not start at the working folder."""
    shutil.copytree(CONTRACTS, pytester.path / "app/contracts")
    pytester.makepyfile(**{"app/tests/test_it": TESTS})
    return pytester.runpytest_subprocess


def test_a_failure_shows_its_line_and_every_call_and_none_of_our_frames(run):
    result = run()
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(
        [
            "E * Counter failed: exit code 401 (ERR_NOT_OWNER)",
            "E * app/contracts/counter.tolk:31: assert (in.senderAddress == storage.owner) *",
            "*- TON calls -*",
            "load the fixture setup",
            "bob -> Counter: Reset(), 0.1 TON  [[]FAILED: exit code 401 (ERR_NOT_OWNER), gas *",
            "  Counter -> bob: bounced Reset(), 0.099* TON  [[]ok, gas 309, fees 0.000*",
        ]
    )
    result.stdout.no_fnmatch_line("*chainjig/ton/sandbox*")
    result.stdout.no_fnmatch_line("*Increase(by=1)*")


def test_chain_trace_shows_passing_tests_also_from_workers(run):
    result = run("--chain-trace", "-n1", "-k", "counts")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(
        [
            "*calls of *test_counts?2?*",
            "alice -> Counter: Increase(by=2), 0.1 TON  [[]ok, gas *",
            "Counter.get.current()  = 2",
        ]
    )


def test_contracts_are_found_when_an_editor_starts_pytest_in_the_tests_folder(run, monkeypatch):
    monkeypatch.chdir("app/tests")
    run().assert_outcomes(passed=4, failed=1)
