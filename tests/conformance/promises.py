"""What every chain fixture promises. These tests run in order, in a project of their own."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings, strategies

present = {}
runs = []


@pytest.fixture(autouse=True)
def _note_the_chain(chain):
    present["chain"] = chain


def with_five():
    chain = present["chain"]
    runs.append("with_five")
    counter = chain.deploy()
    chain.add(counter, 5)
    return {"counter": counter, "notes": []}


def with_seven():
    chain = present["chain"]
    runs.append("with_seven")
    counter = chain.load_fixture(with_five)["counter"]
    chain.add(counter, 2)
    return counter


@pytest.mark.parametrize("turn", range(2))
def test_no_test_sees_anothers_state(chain, turn):
    counter = chain.deploy()
    assert chain.read(counter) == 0
    chain.add(counter, 3)
    assert chain.read(counter) == 3


def test_a_snapshot_can_be_used_again_and_again(chain):
    chain.add(counter := chain.deploy(), 1)
    snapshot = chain.snapshot()
    for amount in (2, 3):
        chain.add(counter, amount)
        assert chain.read(counter) == 1 + amount
        chain.revert(snapshot)
        assert chain.read(counter) == 1


def test_snapshots_can_be_used_in_any_order(chain):
    counter, snapshots = chain.deploy(), []
    for _ in range(3):
        snapshots.append(chain.snapshot())
        chain.add(counter, 1)
    chain.revert(snapshots[0])
    chain.add(counter, 9)
    for index in (2, 0, 1, 2):
        chain.revert(snapshots[index])
        assert chain.read(counter) == index


@pytest.mark.parametrize("turn", range(3))
def test_a_set_up_runs_once_and_nothing_leaks_through_it(chain, turn):
    loaded = chain.load_fixture(with_five)
    assert (chain.read(loaded["counter"]), loaded["notes"], runs) == (5, [], ["with_five"])
    chain.add(loaded["counter"], 1)
    loaded["notes"].append(turn)
    assert chain.read(loaded["counter"]) == 6


def test_loading_it_again_goes_back(chain):
    chain.add(chain.load_fixture(with_five)["counter"], 1)
    assert chain.read(chain.load_fixture(with_five)["counter"]) == 5


@pytest.mark.parametrize("turn", range(2))
def test_a_set_up_can_build_on_another(chain, turn):
    counter = chain.load_fixture(with_seven)
    assert (chain.read(counter), runs) == (7, ["with_five", "with_seven"])
    chain.add(counter, 1)


def test_a_test_that_loads_nothing_meets_no_set_up(chain):
    assert chain.read(chain.deploy()) == 0


@pytest.fixture
def counter(chain):
    chain.add(counter := chain.deploy(), 1)
    return counter


# The chain is asked for by name here, which hides it from Hypothesis's check.
@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(amount=strategies.integers(1, 9))
def test_each_example_starts_where_the_fixtures_ended(chain, counter, amount):
    chain.add(counter, amount)
    assert chain.read(counter) == 1 + amount


def test_threads_lose_nothing(chain, counter):
    def work(number):
        chain.add(counter, 1)
        return chain.read(counter)

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(work, range(24)))
    assert (min(seen) >= 2, chain.read(counter)) == (True, 25)


def test_with_a_notice(chain):
    chain.take_on_trust(chain.deploy())


def test_that_fails(chain):
    chain.add(chain.deploy(), 7)
    pytest.fail("on purpose")


def test_that_fails_with_no_call():
    pytest.fail("on purpose")
