"""Varies a step that sets off more messages: how much it pays, and what happens in between."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable

from chainjig.explore.adapter import PAUSE, VALUE, Effect
from chainjig.explore.memory import Memory
from chainjig.explore.steps import Step, StepKinds
from chainjig.explore.values import Numbers, could_draw, midpoint
from chainjig.explore.walk import Position

#: The share of the calls that varying may take, by what is left to do with new cascades.
_PAUSING_SHARE, _STARVING_SHARE, _IDLE_SHARE = 0.5, 0.35, 0.15
_MOST_PAUSES, _MOST_PROBES = 6, 120
#: No transaction costs less than this, so no way for a cascade to end has a narrower range.
_LEAST_FEE = 4000
_Start = tuple[Position, Step, Effect]


class Cascades:
    """The part of a search that pauses cascades of messages, and starves them of value."""

    def __init__(
        self,
        kinds: StepKinds,
        memory: Memory,
        take: Callable[[Position, Step], Position],
        steps_between: Callable[[Position], Iterable[Step]],
    ) -> None:
        """Take steps with `take`. `steps_between` gives those to try during a pause."""
        self._kinds, self._memory, self._take_step, self._steps_between = (
            kinds,
            memory,
            take,
            steps_between,
        )
        #: The latest cascade, and the longest new ones that have yet to be paused and to be starved
        #: of value, by the method and the ending of its first transaction.
        self._latest: dict[Hashable, _Start] = {}
        self._to_pause: dict[Hashable, _Start] = {}
        self._to_starve: dict[Hashable, _Start] = {}
        self._calls = 0
        self.is_varying = False

    def note(self, at: Position, step: Step, effect: Effect, *, is_new: bool) -> None:
        """Remember a step that was taken, if it sent a message on."""
        if len(effect.course) < 2:
            return
        kind = step[0], effect.course[0]
        self._latest[kind] = at, step, effect
        for waiting in (self._to_pause, self._to_starve) if is_new else ():
            if kind not in waiting or len(effect.course) > len(waiting[kind][2].course):
                waiting[kind] = at, step, effect

    def is_due(self, calls: int) -> bool:
        """Tell whether a cascade waits, and varying has had less than its share of `calls`."""
        if self._to_pause and self._calls < _PAUSING_SHARE * calls:
            return True
        share = _STARVING_SHARE if self._to_starve else _IDLE_SHARE
        return bool(self._latest) and self._calls < share * calls

    def vary(self, longest: int) -> None:
        """Vary one cascade, in sequences of at most `longest` steps."""
        if waiting := self._to_pause or self._to_starve:
            pauses = waiting is self._to_pause
            # The cascades whose steps went furthest have the most ways to go wrong.
            at, step, effect = waiting.pop(max(waiting, key=lambda kind: waiting[kind][2].pauses))
        else:
            pauses = self._memory.random() < 0.7
            at, step, effect = self._memory.pick(list(self._latest.values()))
        # It counts even if the user's `arguments` leave nothing to vary, or it would stay due.
        self._calls += 1
        self.is_varying = True
        if not pauses:
            self._find_edges(at, step, effect.course)
        elif at.depth + 2 <= longest:
            self._overlap(at, step, min(effect.pauses, _MOST_PAUSES))
        self.is_varying = False

    def _overlap(self, at: Position, step: Step, pauses: int) -> None:
        """Pause it at each hop. There, start it a second time, and try the other methods."""
        for pause in range(1, pauses + 1):
            if (paused := self._with(step, PAUSE, pause)) is None:
                continue
            here = self._take(at, paused)
            for between in (step, paused, *self._steps_between(here)):
                self._take(here, between)

    def _find_edges(self, at: Position, step: Step, course: Hashable) -> None:
        """Bisect its value between any two that end differently, and so meet each ending."""
        name, inputs = step
        names = list(self._kinds.methods[name].fields)
        if VALUE not in names:
            return
        kind = self._kinds.records[name].fields[names.index(VALUE)]
        paid = inputs[names.index(VALUE)]
        if not isinstance(kind, Numbers) or not isinstance(paid, int):
            return

        def course_of(value: int) -> Hashable:
            here = self._take(at, self._with(step, VALUE, value) or step)
            return () if here is at else here.effect.course

        courses = {paid: course, kind.low: course_of(kind.low)}
        ranges = deque([(kind.low, paid)])
        while ranges and len(courses) < _MOST_PROBES:
            low, high = ranges.popleft()
            # A check of the value may be wrong by very little, so its edge is found exactly.
            narrowest = _LEAST_FEE if courses[low] else 1
            if courses[low] != courses[high] and high - low > narrowest:
                middle = midpoint(low, high)
                courses[middle] = course_of(middle)
                ranges += [(middle, high), (low, middle)]

    def _with(self, step: Step, field: str, value: int) -> Step | None:
        """Give the step with one field changed, or None if the user's `arguments` forbid that."""
        name, inputs = step
        record = self._kinds.records[name]
        index = list(self._kinds.methods[name].fields).index(field)
        if not could_draw(record.fields[index], value):
            return None
        return name, record.with_part(inputs, index, value)

    def _take(self, at: Position, step: Step) -> Position:
        self._calls += 1
        return self._take_step(at, step)
