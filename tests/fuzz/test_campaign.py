import itertools
import math

import pytest

from chainjig.core.settings import FuzzSettings
from chainjig.fuzz.campaign import Finding, Outcome, Plan, inputs, run_campaign, shrink
from chainjig.fuzz.generators import Integers, Randomness, Record

WORD = Integers(64, signed=True)
NOTHING = FuzzSettings()


def failing_when(condition):
    return lambda values: ("failed" if condition(value) else Outcome.PASSED for value in values)


@pytest.mark.parametrize("count", [2, 3, 7])
def test_the_default_runs_meet_every_pair_of_edges(count):
    generator = Record({str(index): WORD for index in range(count)})
    rows = list(itertools.islice(inputs(generator, Randomness(0, range(1000))), 100))
    for first, second in itertools.combinations(range(count), 2):
        met = {(row[first], row[second]) for row in rows}
        assert met >= set(itertools.product(WORD.edges(), repeat=2))


def test_a_seed_decides_the_inputs():
    first, again, other = (
        list(itertools.islice(inputs(WORD, Randomness(n)), 50)) for n in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("options", "own", "settings", "budget"),
    [
        (NOTHING, None, NOTHING, (100, math.inf)),
        (NOTHING, None, FuzzSettings(5, 2.0), (5, 2.0)),
        (NOTHING, 7, FuzzSettings(5, 2.0), (7, math.inf)),
        (FuzzSettings(9), 7, FuzzSettings(5), (9, math.inf)),
        (FuzzSettings(time=3.0), 7, FuzzSettings(5), (math.inf, 3.0)),
    ],
)
def test_the_nearest_budget_decides(options, own, settings, budget):
    plan = Plan.choose(options, own, settings)
    assert (plan.runs, plan.seconds) == budget


def test_a_seed_of_zero_is_a_seed():
    assert Plan.choose(FuzzSettings(seed=0), None, FuzzSettings(seed=4)).seed == 0
    assert Plan.choose(NOTHING, None, FuzzSettings(seed=4)).seed == 4


def test_nothing_runs_after_the_first_failure():
    seen = []
    check = failing_when(lambda value: seen.append(value) or len(seen) == 300)
    tally = run_campaign("t", WORD, check, Plan(1, runs=10_000))
    assert (tally.passed, len(seen), tally.finding) == (299, 300, Finding(seen[-1], "failed"))


@pytest.mark.parametrize(
    ("condition", "start", "smallest"),
    [
        (lambda x: x > 123_456_789, 2**63 - 1, 123_456_790),
        (lambda x: x < -1000, -(2**63), -1001),
        (lambda x: abs(x) > 50, -(2**40), 51),
        (lambda x: x % 256 == 0x5A, 0x123456785A, 0x5A),
        (lambda x: x % 1000 == 617, 987_654_321_617, 617),
    ],
)
def test_an_integer_shrinks_to_the_smallest_that_fails(condition, start, smallest):
    assert shrink(WORD, failing_when(condition), Finding(start, "failed")) == smallest
