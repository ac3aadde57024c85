"""Changes a sequence's arguments so that a comparison in its last step goes another way."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from chainjig.explore.corpus import Corpus
from chainjig.explore.memory import Memory
from chainjig.explore.steps import Step
from chainjig.explore.values import (
    Blobs,
    Numbers,
    Path,
    Texts,
    could_draw,
    midpoint,
    nodes,
    replaced,
)
from chainjig.explore.walk import Position, Walker
from chainjig.fuzz.generators import Generator

T = TypeVar("T")

_STEPS_BACK, _MOST_SWAPS, _MOST_PROBED, _MOST_SITES = 6, 6, 3, 3
_MOST_GUESSES, _MOST_HALVINGS = 5, 48
_LONGEST_TEXT = 2000

#: The two sides of each comparison, by its place.
Sides = dict[Hashable, tuple[Any, Any]]


class _Argument(NamedTuple):
    step: int
    path: Path
    kind: Generator
    value: Any

    def takes(self, value: object) -> bool:
        return could_draw(self.kind, value)


class Solver:
    """The part of a search that looks for arguments which turn a comparison."""

    def __init__(
        self,
        walker: Walker,
        memory: Memory,
        take: Callable[[Position, Step], Position],
        corpus: Corpus,
    ) -> None:
        self._chain, self._records = walker.chain, walker.kinds.records
        self._memory, self._take, self._corpus = memory, take, corpus
        #: Each place, with -1, 0 or 1 for how its sides have been seen to compare.
        self._outcomes: set[tuple[Hashable, int]] = set()
        self._attempts: Counter[Hashable] = Counter()
        #: How often it has asked for comparisons.
        self.looks = 0
        self._line: list[Position] = []
        self._steps: list[Step] = []

    def solve(self, at: Position, step: Step) -> None:
        """Take a step, and then again with arguments that may turn its comparisons."""
        self._line = at.line()[-_STEPS_BACK:]
        self._steps = [*(position.step for position in self._line[1:]), step]
        sides = self._observe(self._take(at, step))
        self._memory.learn(step[0], (side for pair in sides.values() for side in pair))
        arguments = [
            _Argument(index, *node)
            for index, (name, inputs) in enumerate(self._steps)
            for node in nodes(self._records[name], inputs)
            if isinstance(node[1], Numbers | Texts | Blobs)
        ]
        swaps = list(dict.fromkeys(self._swaps(arguments, sides)))
        for argument, value in self._some(swaps, _MOST_SWAPS):
            self._try(argument, value)
            if type(value) is int:
                self._pass(argument, value, sides)
        # The last comparisons are those that stopped the step.
        open_sites = [site for site in sides if self._is_due(site, _gap(sides, site))]
        del open_sites[:-_MOST_SITES]
        self._attempts.update(open_sites)
        numbers = [(argument, None) for argument in arguments if isinstance(argument.kind, Numbers)]
        for argument, _ in self._some(numbers, _MOST_PROBED) if open_sites else ():
            self._probe(argument, {site: _gap(sides, site) for site in open_sites})

    def _pass(self, argument: _Argument, bound: int, before: Sides) -> None:
        """Try values past a bound, as only there does an inequality turn.

        If an equality is lost there, win it back.
        """
        way = 1 if bound > argument.value else -1
        for value in (bound + way, bound + way * abs(bound)):
            after = self._try(argument, value)
            lost = {site: _gap(after, site) for site in after if _gap(before, site) == 0}
            if not (lost := {site: gap for site, gap in lost.items() if gap}):
                return
            self._probe(argument._replace(value=value), lost)

    def _is_due(self, site: Hashable, gap: int | None) -> bool:
        """Tell whether to work on a comparison, which happens ever more seldom.

        One that is solved may still need it, along with other conditions.
        """
        if gap is None or (self._is_solved(site) and (not gap or self._memory.random() > 0.2)):
            return False
        return self._memory.random() * self._attempts[site] < 1

    def _is_solved(self, site: Hashable) -> bool:
        return all((site, sign) in self._outcomes for sign in (-1, 0, 1))

    def _some(self, options: list[tuple[_Argument, T]], most: int) -> list[tuple[_Argument, T]]:
        """Choose up to `most` options of the last step, and then up to two of earlier steps."""
        self._memory.shuffle(options)
        last = len(self._steps) - 1
        own = [option for option in options if option[0].step == last]
        return own[:most] + [option for option in options if option[0].step != last][:2]

    def _swaps(
        self, arguments: list[_Argument], sides: Sides
    ) -> Iterator[tuple[_Argument, object]]:
        """Give each argument that matches one side of a comparison, with a value for the other."""
        for pair in sides.values():
            for mine, other in (pair, pair[::-1]) if pair[0] != pair[1] else ():
                # Flags are everywhere, so an argument equals one by chance.
                for argument in arguments if not {mine, other} <= {-1, 0, 1} else ():
                    for value in _stand_ins(argument.value, mine, other):
                        if argument.takes(value):
                            yield argument, value

    def _probe(self, argument: _Argument, gaps: Mapping[Hashable, int | None]) -> None:
        """See how each gap moves with the argument, and follow that line to where it closes."""
        start = argument.value
        # The long stride gets past a division, which hides a short one.
        for stride in (1, abs(start) + 1_000_003):
            nearby = start + stride if argument.takes(start + stride) else start - stride
            sides = self._try(argument, nearby)
            moved = [site for site, gap in gaps.items() if _gap(sides, site) not in (None, gap)]
            for site in moved:
                self._follow(argument, site, (start, gaps[site]), (nearby, _gap(sides, site)))
                left, right = sides[site]
                if (site, 0) not in self._outcomes:
                    self._try(argument, nearby ^ left ^ right)
            if moved:
                return

    def _follow(
        self, argument: _Argument, site: Hashable, old: tuple[int, Any], new: tuple[int, Any]
    ) -> None:
        #: The nearest values so far on each side of the answer, by whether their gaps are above 0.
        ends = {old[1] > 0: old[0]}
        for turn in range(_MOST_HALVINGS):
            if not new[1]:
                break
            ends[new[1] > 0] = new[0]
            if len(ends) == 2 and turn:
                # The gap is no straight line, or the first guess would have closed it.
                guess = midpoint(*sorted(ends.values()))
            elif turn < _MOST_GUESSES and new[1] != old[1]:
                guess = new[0] - new[1] * (new[0] - old[0]) // (new[1] - old[1])
            else:
                break
            if guess in ends.values():
                break
            old, new = new, (guess, _gap(self._try(argument, guess), site))
            if turn == 0 and new[1] and abs(new[1] * (new[0] - old[0])) <= abs(old[1] - new[1]):
                # It is within one step, so no whole number closes it.
                break
        if not self._is_solved(site):
            for step in (1, -1):
                self._try(argument, new[0] + step)

    def _try(self, argument: _Argument, value: object) -> Sides:
        if not argument.takes(value):
            return {}
        name, inputs = self._steps[argument.step]
        changed = name, replaced(self._records[name], inputs, argument.path, value)
        at = self._line[argument.step]
        for step in (changed, *self._steps[argument.step + 1 :]):
            at = self._take(at, step)
        return self._observe(at)

    def _observe(self, position: Position) -> Sides:
        self.looks += 1
        sides: Sides = {}
        rounds: Counter[Hashable] = Counter()
        for place, left, right in self._chain.comparisons():
            # Each of a loop's first rounds is a comparison of its own.
            site = place, min(rounds[place], 7)
            rounds[place] += 1
            sides[site] = left, right
            if type(left) is type(right) is int:
                outcome = site, _sign(left - right)
                if outcome not in self._outcomes:
                    self._outcomes.add(outcome)
                    self._corpus.keep(outcome, position)
        return sides


def _sign(number: int) -> int:
    if number > 0:
        return 1
    return -1 if number < 0 else 0


def _gap(sides: Sides, site: Hashable) -> int | None:
    left, right = sides.get(site, (None, None))
    return left - right if type(left) is type(right) is int else None


def _stand_ins(value: Any, mine: Any, other: Any) -> Iterator[object]:
    if type(value) is type(mine) and value == mine:
        yield other
    elif type(value) in (str, bytes) and type(mine) is type(other) is int:
        if len(value) == mine and 0 <= other <= _LONGEST_TEXT:
            filler = "a" if isinstance(value, str) else b"a"
            yield from (value.ljust(size, filler)[:size] for size in (other, other + 1))
        if value == str(mine):
            yield str(other)
        elif isinstance(value, bytes) and 0 <= mine < 256 and 0 <= other < 256 and mine in value:
            at = value.rindex(mine)
            yield value[:at] + bytes([other]) + value[at + 1 :]
    elif type(value) is type(mine) is type(other) and type(value) in (str, bytes):
        if value.strip().lower() == mine.lower():
            yield other
        elif mine and mine in value:
            before, _, after = value.rpartition(mine)
            yield before + other + after
        # Adding to it keeps what an earlier check has accepted.
        if value.startswith(mine):
            yield other + value
        if value.endswith(mine):
            yield value + other
