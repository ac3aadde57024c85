"""Learns what each test reaches, what it gives, and which tests can only be run together."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from chainjig.core.errors import ChainjigError, place
from chainjig.mutate.differences import Expected
from chainjig.mutate.mutants import ANY_LINE
from chainjig.mutate.stage import Place, Result, Stage, Unmutated

_DESELECT = "Mend that, or leave the test out with --deselect."


class NoScoreError(ChainjigError):
    """The tests cannot give a score that is true."""


class Duration(NamedTuple):
    """How long a test takes, in seconds."""

    cpu: float
    wall: float


class Outcome(NamedTuple):
    """How one run of a test went."""

    #: The first line of its error, if it failed.
    failure: str | None
    is_overdue: bool
    duration: Duration
    results: list[Result]


class Suite(Protocol):
    """The selected tests, by their node ids, as the test runner can run them again."""

    #: All of them, in their order.
    tests: list[str]

    def run(self, test: str, following: str | None, usual: Duration | None) -> Outcome:
        """Run a test, and end it if it takes far longer than is `usual`.

        The fixtures that the `following` test shares with it are kept.
        """

    def tear_down(self) -> None:
        """End the fixtures that were kept for a test which is not run after all."""

    def companions(self, test: str) -> Collection[str]:
        """Give the tests that share a fixture with it which has run a contract."""

    def neighbours(self, test: str) -> Collection[str]:
        """Give the tests of its file."""

    def is_search(self, test: str) -> bool:
        """Tell whether it draws its own inputs, as fuzz tests do."""


@dataclass(eq=False)
class Group:
    """Tests that are run together or not at all, as one may check what another has left.

    Nearly every test is a group of its own.
    """

    tests: list[str]
    is_search: bool
    reached: dict[str, set[Place]] = field(default_factory=dict)
    durations: dict[str, Duration] = field(default_factory=dict)
    expected: dict[str, Expected] = field(default_factory=dict)
    #: Its tests that any change breaks. They still run, for what they leave, and kill nothing.
    brittle: set[str] = field(default_factory=set)
    #: What all its other tests reach.
    places: set[Place] = field(default_factory=set)
    has_followed_logs: bool = False
    #: The seconds on the clock at which it was traced, and last run with no mutant.
    traced_at: int = 0
    checked_at: int = 0

    def is_rough(self, path: str) -> bool:
        """Tell whether it runs a file, and it is not yet known which lines."""
        lines = (line for file, line in self.places if file == path)
        return not self.has_followed_logs and set(lines) == {ANY_LINE}

    def may_follow_clock(self) -> bool:
        """Tell whether a result may have moved with the clock, unseen by its runs so far."""
        now = int(time.time())
        if self.checked_at <= self.traced_at:
            return True
        # What counts in seconds has shown itself by now. Minutes and days have yet to.
        return now // 10 > self.checked_at // 10


class Survey:
    """The groups of the tests that run contracts, in the order of their tests."""

    def __init__(self, suite: Suite, stage: Stage, tests: Collection[str]) -> None:
        self._suite, self._stage, self._wanted = suite, stage, tests
        self._positions = {test: position for position, test in enumerate(suite.tests)}
        self._group_of: dict[str, Group] = {}
        self.groups: list[Group] = []

    def trace(self) -> Iterator[str]:
        """Run each test from a clean start, and note what it reaches. Give each when it is done."""
        for test in self._suite.tests:
            if test in self._wanted:
                if test not in self._group_of:
                    self._add(test)
                yield test
        groups = {group for group in self._group_of.values() if any(group.reached.values())}
        self.groups = sorted(groups, key=lambda group: self._positions[group.tests[0]])

    def _add(self, test: str) -> None:
        tests = {test}
        # A test that fails alone, or finds a contract that it did not deploy, may rest on the
        # earlier tests of its file, or on any.
        wider = [self._suite.neighbours(test), self._wanted]
        while True:
            group, failure = self._traced(sorted(tests, key=self._positions.__getitem__))
            whole = self._with_companions(tests)
            while (failure or self._stage.stale) and whole == tests and wider:
                whole = self._with_companions(tests.union(wider.pop(0)))
            if whole == tests:
                break
            tests = whole
        if failure:
            raise _unrepeatable(*failure)
        self._group_of |= dict.fromkeys(tests, group)

    def _with_companions(self, tests: set[str]) -> set[str]:
        whole = tests.union(*map(self._suite.companions, tests))
        return whole.union(*(self._group_of[test].tests for test in whole & self._group_of.keys()))

    def _traced(self, tests: list[str]) -> tuple[Group, tuple[str, str] | None]:
        group = Group(tests, any(map(self._suite.is_search, tests)))
        return group, self._trace(group, follows_logs=not group.is_search)

    def finish_searches(self, path: str) -> bool:
        """Learn the lines of a file that the searches reach, if that is not known yet.

        Following Tolk's log takes many times as long as the search, so it waits for a mutant
        that the plain tests have missed. Tell whether this has run any test.
        """
        rough = [group for group in self.groups if group.is_rough(path)]
        for group in rough:
            if failure := self._trace(group, follows_logs=True):
                raise _unrepeatable(*failure)
            group.places.update(*(group.reached[t] for t in group.tests if t not in group.brittle))
        return bool(rough)

    def _trace(self, group: Group, *, follows_logs: bool) -> tuple[str, str] | None:
        """Fill in what a group reaches and gives. If a test fails, give it with the reason."""
        self._stage.begin(Unmutated.TRACED, follows_logs=follows_logs)
        group.has_followed_logs = follows_logs
        group.durations.clear()
        for test, outcome in self.run([group]):
            if outcome.failure:
                self._suite.tear_down()
                return test, outcome.failure
            languages = self._stage.languages
            group.reached[test] = set().union(*(language.take_reached() for language in languages))
            group.durations[test] = outcome.duration
            if not self._suite.is_search(test):
                group.expected.setdefault(test, Expected(outcome.results))
        group.traced_at = int(time.time())
        return None

    def find_brittle(self, files: Collection[str]) -> None:
        """Make a harmless change, note the tests that it breaks, and see that all ran it."""
        self._stage.begin(Unmutated.HARMLESS)
        for group in self.groups:
            group.checked_at = int(time.time())
        for test, outcome in self.run(self.groups):
            self.refuse_stale(test, files)
            group = self._group_of[test]
            if outcome.failure:
                group.brittle.add(test)
                continue
            group.places |= group.reached[test]
            if test in group.expected:
                group.expected[test].learn(outcome.results)
        for group in self.groups:
            if group.brittle:
                self.check(group, Unmutated.ORIGINAL)

    def check(self, group: Group, variant: Unmutated = Unmutated.HARMLESS) -> None:
        """See that a group still passes with no mutant, and learn which of its results vary."""
        self._stage.begin(variant)
        group.checked_at = int(time.time())
        for test, outcome in self.run([group]):
            if variant is Unmutated.HARMLESS and test in group.brittle:
                continue
            if outcome.failure:
                raise _unrepeatable(test, outcome.failure)
            if test in group.expected:
                group.expected[test].learn(outcome.results)

    def refuse_stale(self, test: str, files: Collection[str]) -> None:
        """Raise NoScoreError if a test has just run code that no mutant could replace."""
        for path in sorted(self._stage.stale.intersection(files)):
            raise NoScoreError(
                f"{test} runs a build of {place(path)} that was made earlier, and that no mutant "
                "can replace. Compile and deploy it in a fixture, and not at import, in a cached "
                "function or from a built file. Or leave the test out with --deselect."
            )

    def run(
        self, groups: Sequence[Group], following: Group | None = None
    ) -> Iterator[tuple[str, Outcome]]:
        """Run the groups' tests in the present trial, and give each with its outcome."""
        queue = [(test, group.durations.get(test)) for group in groups for test in group.tests]
        last = following.tests[0] if following else None
        for position, (test, usual) in enumerate(queue, 1):
            after = queue[position][0] if position < len(queue) else last
            yield test, self._suite.run(test, after, usual)


def _unrepeatable(test: str, failure: str) -> NoScoreError:
    return NoScoreError(
        f"{test} passed, and failed when it was run again with no mutant:\n  {failure}\n"
        f"It may be flaky, or keep state outside its fixtures. {_DESELECT}"
    )
