"""Where the chains note what calls cost and which lines ran. Both are off unless a run asks."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple


class Cost(NamedTuple):
    """What one call cost, or how large one contract's code is."""

    chain: str
    #: The name of what was called, such as `Counter.Increase`.
    operation: str
    amounts: dict[str, int]
    #: The source that alone decides it, as for a code size. Any other cost belongs to a test.
    file: str | None = None


#: A cost, or a function that gives it when the test or set-up has ended and named its contracts.
Note = Cost | Callable[[], Cost | None]


class Meter:
    """The costs of the test or set-up in progress."""

    def __init__(self) -> None:
        #: Whether the run wants costs at all.
        self.asked = False
        #: Whether calls count just now. A chain looks at this before it does any other work.
        self.on = False
        self._in_setup = False
        self._notes: list[Note] = []

    def note(self, *notes: Note) -> None:
        """Add costs, unless the meter is off or Hypothesis chose the call's inputs."""
        if self.on and (self._in_setup or not _is_drawn_at_random()):
            self._notes += notes

    def start(self, *, on: bool) -> None:
        """Drop the costs so far, and switch the meter on or off."""
        self.on, self._notes = on, []

    def stop(self) -> Sequence[Cost]:
        """Switch the meter off, and give the costs since it was started."""
        notes, self._notes, self.on = self._notes, [], False
        costs = (note if isinstance(note, Cost) else note() for note in notes)
        return [cost for cost in costs if cost]

    @contextmanager
    def keeping(self) -> Iterator[list[Cost]]:
        """Measure a set-up that tests share. The list gets its costs, to `note` for each test.

        A test thus costs the same whether it ran the set-up or found it done.
        """
        outer = self.on, self._in_setup, self._notes
        self.on, self._in_setup, self._notes = self.asked, True, []
        kept: list[Cost] = []
        try:
            yield kept
            kept += self.stop()
        finally:
            self.on, self._in_setup, self._notes = outer


def _is_drawn_at_random() -> bool:
    hypothesis = sys.modules.get("hypothesis")
    return hypothesis is not None and bool(hypothesis.currently_in_test_context())


def outcome_name(operation: str, succeeded: bool) -> str:
    """Give an operation's name in the costs, where its failed calls have their own.

    A refusal is cheap, and must not hide among the calls that did the work.
    """
    return operation if succeeded else f"{operation} (failed)"


#: A jump between two lines, as coverage.py has them. A negative number is no line, and a line that
#: ran has a jump to itself.
Arc = tuple[int, int]


class Coverage:
    """What ran of code that coverage.py cannot trace, until it is added to coverage.py's data."""

    def __init__(self) -> None:
        #: Whether coverage is being measured. A chain looks at this before any other work.
        self.on = False
        #: The jumps in each file since they were last taken. A file that never ran has none.
        self.arcs: dict[str, set[Arc]] = {}
        #: Files that ran and could not be measured, each with the reason.
        self.unmeasured: dict[str, str] = {}

    def take(self) -> dict[str, set[Arc]]:
        """Give the jumps in each file since the last call."""
        taken, self.arcs = self.arcs, {}
        return taken
