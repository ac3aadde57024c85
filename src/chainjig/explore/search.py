"""Goes on from the sequences that reached something new, and varies them."""

import gc
import itertools
import time
from collections import deque
from collections.abc import Callable, Sequence

from chainjig.explore.adapter import DELIVER, Effect
from chainjig.explore.cascades import Cascades
from chainjig.explore.corpus import Corpus
from chainjig.explore.memory import Memory, Pool
from chainjig.explore.solver import Solver
from chainjig.explore.steps import Step
from chainjig.explore.values import Rarely, could_draw
from chainjig.explore.walk import Position, Walker
from chainjig.fuzz.generators import Generator, V
from chainjig.report.campaigns import Counts, Summary

_MOST_MODELS, _MOST_RETRIES, _MOST_BETWEEN = 24, 6, 8
#: The solver's share of the calls while there is something new to look at, and after that.
_SOLVERS_SHARE, _IDLE_SOLVERS_SHARE = 0.3, 0.06
_SECONDS_BETWEEN_UPDATES = 0.1


class _Spent(Exception):
    """The budget has run out."""


class Search:
    """The choice of which steps to take next, in sequences of at most `longest` steps."""

    def __init__(self, walker: Walker, memory: Memory, longest: int) -> None:
        self._walker, self._memory, self._longest = walker, memory, longest
        self._kinds, self._start = walker.kinds, walker.start
        self._start.seen = Pool().plus(walker.chain.stored)
        methods = self._kinds.methods
        self._names = [
            name for name, method in methods.items() for _ in range(1 if method.minor else 2)
        ]
        self._major = [name for name, method in methods.items() if not method.minor]
        self.summary = Summary(
            {name: Counts(minor=method.minor) for name, method in methods.items()}
        )
        self._conditions = {
            name: method.is_possible for name, method in methods.items() if method.is_possible
        }
        self._always = [name for name in self._names if name not in self._conditions]
        self._corpus = Corpus(self._start, memory.source.texts)
        self._solver = Solver(walker, memory, self._take, self._corpus)
        self._cascades = Cascades(self._kinds, memory, self._take, self._steps_between)
        #: Each method's steps that got further than any before, and its latest to succeed.
        self._models: dict[str, list[Step]] = {name: [] for name in methods}
        self._latest: dict[str, Step] = {}
        self._fields = {name: list(method.fields) for name, method in methods.items()}
        self._generators = {name: record.fields for name, record in self._kinds.records.items()}
        self._alike = {name: _alike(kinds) for name, kinds in self._generators.items()}
        #: Steps that reached new code, whose comparisons have not been looked at.
        self._fresh: deque[tuple[Position, Step]] = deque(maxlen=64)
        #: New states, each with a method that has not been tried there.
        self._untried: deque[tuple[Position, str]] = deque(maxlen=256)
        self._equalled: deque[tuple[Position, Step]] = deque(maxlen=64)
        self._is_guided = True
        self._calls = self._solving_calls = self._last_news = 0

    def run(
        self,
        calls: float,
        seconds: float,
        update: Callable[[float, str], None],
        *,
        guided: bool = True,
        hints: Sequence[Step] = (),
    ) -> None:
        """Take steps until the calls or the seconds are spent, or raise Broken.

        Unless it is `guided`, every sequence is new and random. `hints` are steps to start from.
        """
        self._budget, self._update, self._is_guided = (calls, seconds), update, guided
        self._began = self._next_look = time.monotonic()
        for step in hints:
            self._models[step[0]].append(step)
        # At the usual threshold, the collector takes an eighth of a fast campaign's time.
        thresholds = gc.get_threshold()
        gc.set_threshold(thresholds[0] and max(thresholds[0], 10_000), *thresholds[1:])
        try:
            while True:
                if guided:
                    self._vary(self._corpus.pick(self._memory))
                else:
                    self._extend(self._start, self._longest)
        except _Spent:
            pass
        finally:
            gc.set_threshold(*thresholds)
            self.summary.calls, self.summary.seconds = self._calls, time.monotonic() - self._began

    def _vary(self, at: Position) -> None:
        memory = self._memory
        roll = memory.random()
        share = _SOLVERS_SHARE if self._fresh or self._untried else _IDLE_SOLVERS_SHARE
        looking = self._solver.looks * self._walker.chain.cost_of_comparisons
        if self._solving_calls + looking < share * self._calls:
            self._solve(at)
        elif self._cascades.is_due(self._calls):
            self._cascades.vary(self._longest)
        elif self._equalled and memory.random() < 0.25:
            self._take(*self._equalled.pop())
        elif at.depth and (roll > 0.7 or at.depth >= self._longest):
            self._mutate(at)
        else:
            # Most bugs are a step or two away, but some need a long walk through the known.
            is_long = roll < (0.06 if self._calls > 2 * self._last_news + 300 else 0.01)
            self._extend(at, self._longest if is_long else memory.pick((1, 1, 1, 2, 2, 3, 4, 8)))

    def _solve(self, at: Position) -> None:
        before = self._calls
        if self._fresh:
            at, step = self._next_fresh()
            self._solver.solve(at, step)
            # What stopped it may be no comparison of numbers, such as a check of its sender.
            name, inputs = step
            for index, kind in list(enumerate(self._generators[name]))[:_MOST_RETRIES]:
                self._turn_to(at, name)
                if (other := kind.draw(self._memory)) != inputs[index]:
                    self._take(at, (name, (*inputs[:index], other, *inputs[index + 1 :])))
        else:
            at, method = self._untried.pop() if self._untried else (at, None)
            self._solver.solve(
                at if at.depth < self._longest else self._start, self._draw(at, method)
            )
        self._solving_calls += self._calls - before

    def _next_fresh(self) -> tuple[Position, Step]:
        """Take the newest. Where few can be solved, methods that never succeeded come first."""
        for entry in reversed(self._fresh) if self._walker.chain.cost_of_comparisons else ():
            if entry[1][0] not in self._latest:
                self._fresh.remove(entry)
                return entry
        return self._fresh.pop()

    def _steps_between(self, at: Position) -> list[Step]:
        """Give steps that may upset a paused cascade: other calls, and other orders of delivery."""
        names = self._memory.sample(self._major, min(len(self._major), _MOST_BETWEEN))
        steps = [self._latest.get(name) or self._draw(at, name) for name in names]
        if DELIVER in self._fields:
            record, orders = self._kinds.records[DELIVER], [(1, True), (2, True)]
            steps += [(DELIVER, order) for order in orders if could_draw(record, order)]
        return steps

    def _extend(self, at: Position, count: int) -> None:
        for _ in range(min(count, self._longest - at.depth)):
            here = self._take(at, self._draw(at))
            # What lies past a setback has been looked at from the shorter way there.
            if not (self._corpus.is_setback(at, here) and self._memory.random() < 0.7):
                at = here

    def _mutate(self, end: Position) -> None:
        memory, line = self._memory, end.line()
        index = end.depth - 1 - int(memory.random() ** 2 * end.depth)
        at, steps = line[index], [position.step for position in line[index + 1 :]]
        roll = memory.random()
        if roll < 0.35:
            steps[0] = self._changed(at, steps[0])
        elif roll < 0.55:
            steps.insert(0, self._draw(at))
        elif roll < 0.62:
            del steps[0]
        elif roll < 0.7:
            steps.append(steps.pop(0))
        elif roll < 0.85:
            # The last few again: twice is a double spend, and many times fill a counter.
            at, steps = end, steps[:3] * memory.pick((1, 1, 1, 2, 4, 12))
        else:
            at, steps = end, list(self._corpus.pick(memory).steps()[-memory.pick((1, 2, 4, 8)) :])
        for step in steps:
            if at.depth < self._longest:
                at = self._take(at, step)
        self._extend(at, memory.pick((0, 1, 2)))

    def _draw(self, at: Position, name: str | None = None) -> Step:
        """Draw a step. A named method is new to this state, so it borrows more earlier values."""
        memory = self._memory
        borrows = self._is_guided and memory.random() < (0.8 if name else 0.35)
        name, roll = name or self._pick_method(at), memory.random()
        if roll < 0.45 and self._is_guided and (models := self._models[name]):
            model: Step = (
                self._latest.get(name, models[-1]) if roll < 0.15 else memory.recent(models)
            )
            step = model if memory.random() < 0.25 else self._changed(at, model)
        else:
            self._turn_to(at, name)
            step = name, self._kinds.records[name].draw(memory)
        return self._borrowing(at, step) if borrows and at.depth else step

    def _pick_method(self, at: Position) -> str:
        name = self._memory.pick(self._names)
        if name in self._conditions and not self._conditions[name](at.state):
            return self._memory.pick(self._always or self._names)
        return name

    def _borrowing(self, at: Position, step: Step) -> Step:
        """Give a step some values that earlier ones had for the same parameters, such as ids."""
        name, inputs = step[0], list(step[1])
        for index, field in enumerate(self._fields[name]):
            earlier = at if self._memory.random() < 0.7 else self._start
            while earlier.parent is not None and field not in self._fields[earlier.step[0]]:
                earlier = earlier.parent
            if earlier.parent is not None:
                value = earlier.step[1][self._fields[earlier.step[0]].index(field)]
                if could_draw(self._generators[name][index], value):
                    inputs[index] = value
        return name, tuple(inputs)

    def _changed(self, at: Position, step: Step) -> Step:
        memory, (name, inputs) = self._memory, step
        record = self._kinds.records[name]
        self._turn_to(at, name)
        if not inputs:
            return step
        for _ in range(2 if memory.random() < 0.3 else 1):
            inputs = self._with_new_part(record, inputs)
        return name, inputs

    def _twins(self, step: Step) -> list[Step]:
        """Give the step with two parameters made equal, as code forgets that `to` may be `from`."""
        name, inputs = step
        return [
            (name, (*inputs[:target], inputs[source], *inputs[target + 1 :]))
            for source, target in self._alike[name]
            if inputs[source] != inputs[target]
            and could_draw(self._generators[name][target], inputs[source])
        ]

    def _with_new_part(self, kind: Generator[V], value: V) -> V:
        memory, parts = self._memory, kind.parts(value)
        index = int(memory.random() * len(parts))
        inner, part = parts[index]
        if type(inner) is Rarely:
            if part == inner.usual and memory.random() < 0.75:
                return self._with_new_part(kind, value)
            switched = inner.unusual(memory) if part == inner.usual else inner.usual
            return kind.with_part(value, index, switched)
        goes_deeper = inner.parts(part) and memory.random() < 0.75
        new = self._with_new_part(inner, part) if goes_deeper else inner.draw(memory)
        return kind.with_part(value, index, new)

    def _turn_to(self, at: Position, name: str) -> None:
        self._memory.seen, self._memory.now = at.seen or _seen(at), at.now
        self._memory.turn_to(name)

    def _take(self, at: Position, step: Step) -> Position:
        self._count_call()
        name = step[0]
        counts = self.summary.methods[name]
        counts.calls += 1
        here, effect = self._walker.take(at, step)
        counts.note(effect.revert, effect.later, effect.crashes, ignored=effect.ignored)
        if not self._is_guided:
            return here
        if effect.revert is None:
            self._latest[name] = step
        is_new_code, is_new_state = self._corpus.consider(name, here, effect)
        if is_new_code or is_new_state:
            self._last_news, models = self._calls, self._models[name]
            models.append(step)
            del models[:-_MOST_MODELS]
        if self._cascades.is_varying:
            # These are variants of one step, and would crowd all others out of the queues.
            return here
        if effect.course:
            self._cascades.note(at, step, effect, is_new=is_new_code)
        if is_new_code:
            self._fresh.append((at, step))
        if is_new_state:
            self._untried += ((here, untried) for untried in self._major)
            self._equalled += ((at, twin) for twin in self._twins(step))
        return here

    def _count_call(self) -> None:
        calls, seconds = self._budget
        if self._calls >= calls:
            raise _Spent
        if (now := time.monotonic()) >= self._next_look:
            spent = now - self._began
            if spent >= seconds and self._calls:
                raise _Spent
            self._next_look = now + min(_SECONDS_BETWEEN_UPDATES, seconds - spent)
            self._update(max(self._calls / calls, spent / seconds), f"{self._calls:,} calls")
        self._calls += 1


def _alike(kinds: Sequence[Generator]) -> list[tuple[int, int]]:
    """Give the index pairs of the parameters that have one type."""
    types = [(type(kind), getattr(kind, "high", None)) for kind in kinds]
    return [(a, b) for a, b in itertools.permutations(range(len(kinds)), 2) if types[a] == types[b]]


def _seen(at: Position) -> Pool:
    """Give the values met on the way to a position. This is lazy, as many never need them."""
    waiting = []
    while at.seen is None and at.parent is not None:
        waiting.append(at)
        at = at.parent
    pool = at.seen or Pool()
    for position in reversed(waiting):
        pool = position.seen = pool.plus(_values(position.step, position.effect))
    return pool


def _values(step: Step, effect: Effect) -> list[object]:
    found = [*step[1]]
    for part in found:
        if type(part) is tuple:
            found += part
    return [*found, *[value for _, value in effect.written], *effect.seen]
