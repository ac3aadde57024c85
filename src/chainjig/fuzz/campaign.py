"""A campaign: inputs in batches until one fails or the budget is spent, and then shrinking."""

import enum
import itertools
import math
import random
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from chainjig.core.progress import progress_bar
from chainjig.core.run import current_run
from chainjig.core.settings import FuzzSettings
from chainjig.fuzz.generators import Generator, Randomness, V

DEFAULT_RUNS = 100
_FIRST_BATCH, _LARGEST_BATCH = 128, 2000
#: This is well past the planned inputs, which an ordinary assumption rejects far more often.
_TRIES_BEFORE_GIVING_UP = 5000
_ENOUGH_VARIETY = 10
_SECONDS_BETWEEN_UPDATES = 0.1
_SECONDS_TO_SHRINK = 10.0


class Outcome(enum.Enum):
    """What came of an input that did not fail: it passed, or an assumption rejected it."""

    PASSED = enum.auto()
    REJECTED = enum.auto()


#: A function that gives each input's `Outcome`, or a value that is equal for the same failure.
#: It should work lazily: nothing after a failure is asked for.
Check = Callable[[Sequence[Any]], Iterable[Hashable]]


@dataclass(frozen=True)
class Plan:
    """A campaign's seed and budget."""

    seed: int
    #: The number of inputs that must pass. The campaign ends at whichever limit comes first.
    runs: float = math.inf
    seconds: float = math.inf

    @classmethod
    def choose(
        cls,
        options: FuzzSettings,
        own_runs: int | None,
        settings: FuzzSettings,
        default_runs: int = DEFAULT_RUNS,
    ) -> "Plan":
        """Make a test's plan. The command line beats its own number, which beats the settings."""
        sources = options, FuzzSettings(own_runs), settings, FuzzSettings(default_runs)
        budget = next(source for source in sources if source.runs or source.time)
        # Every mutant meets the same inputs, so that a score can be had again.
        drawn = 0 if current_run().trial else random.SystemRandom().getrandbits(32)
        seeds = options.seed, settings.seed, drawn
        seed = next(seed for seed in seeds if seed is not None)
        return cls(seed, budget.runs or math.inf, budget.time or math.inf)

    def shard(self, index: int, count: int) -> "Plan":
        """Give one of `count` parts that run side by side, with all the time and its own seed."""
        runs = self.runs if math.isinf(self.runs) else math.ceil(self.runs / count)
        return Plan(self.seed + index, runs, self.seconds)


@dataclass(frozen=True)
class Finding:
    """An input that failed, with the value that tells its failure from others."""

    value: Any
    failure: Hashable


@dataclass
class Tally:
    """How many inputs of a campaign passed or were rejected, and the one that failed, if any."""

    passed: int = 0
    rejected: int = 0
    finding: Finding | None = None
    #: The first few different inputs that passed.
    variety: set[object] = field(default_factory=set)

    @property
    def starved(self) -> bool:
        """Whether so much was rejected that a pass would say little.

        `x == 42` lets through several in a hundred, as 42 is a constant, but they are all one.
        """
        repetitive = len(self.variety) < min(_ENOUGH_VARIETY, self.passed / 2)
        return self.rejected > (9 if repetitive else 99) * self.passed or not self.passed


def inputs(generator: Generator, rng: Randomness) -> Iterator[object]:
    """Give inputs without end.

    Edges and constants share the first inputs with chance, so a short campaign has all three.
    """
    edges, constants = generator.edges(), _with_constants(generator, rng)
    while planned := [*itertools.islice(edges, 2), *itertools.islice(constants, 1)]:
        yield from planned
        yield generator.draw(rng)
    while True:
        yield generator.draw(rng)


def _with_constants(generator: Generator, rng: Randomness) -> Iterator[object]:
    for offset, constant in itertools.product((0, 1, -1), rng.constants):
        rng.insisted = constant + offset
        value = generator.draw(rng)
        rng.insisted = None
        yield value


def run_campaign(
    label: str, generator: Generator, check: Check, plan: Plan, constants: Sequence[int] = ()
) -> Tally:
    """Check inputs until one fails, the plan is spent, or nearly all have been rejected.

    `label` is for the progress bar, and `constants` are the numbers found in the code under test.
    """
    supply = inputs(generator, Randomness(plan.seed, constants))
    tally, size, started = Tally(), _FIRST_BATCH, time.monotonic()
    next_look = started
    with progress_bar(label) as update:
        while tally.passed < plan.runs:
            tries_for_a_run = 1 + tally.rejected / (tally.passed + 1)
            wanted = min(size, (plan.runs - tally.passed) * tries_for_a_run)
            batch = list(itertools.islice(supply, int(wanted)))
            for value, outcome in zip(batch, check(batch), strict=True):
                if outcome is Outcome.PASSED:
                    tally.passed += 1
                    if len(tally.variety) < _ENOUGH_VARIETY:
                        tally.variety.add(value)
                    if tally.passed == plan.runs:
                        return tally
                elif outcome is Outcome.REJECTED:
                    tally.rejected += 1
                else:
                    tally.finding = Finding(value, outcome)
                    return tally
                if (now := time.monotonic()) >= next_look:
                    next_look = now + _SECONDS_BETWEEN_UPDATES
                    share = max(tally.passed / plan.runs, (now - started) / plan.seconds)
                    if now - started >= plan.seconds:
                        return tally
                    update(share, f"{tally.passed:,} runs")
            if tally.passed + tally.rejected >= _TRIES_BEFORE_GIVING_UP and tally.starved:
                break
            size = min(2 * size, _LARGEST_BATCH)
    return tally


def shrink(generator: Generator[V], check: Check, finding: Finding) -> V:
    """Make a failing input simpler while it fails in the same way."""
    deadline = time.monotonic() + _SECONDS_TO_SHRINK
    best: V = finding.value
    if current_run().trial:
        return best
    tried = set()
    candidates = generator.simpler(best)
    while batch := list(
        itertools.islice((value for value in candidates if value not in tried), _FIRST_BATCH)
    ):
        for value, outcome in zip(batch, check(batch), strict=True):
            tried.add(value)
            same = outcome == finding.failure
            if same:
                best, candidates = value, generator.simpler(value)
            if time.monotonic() > deadline:
                return best
            if same:
                break
    return best
