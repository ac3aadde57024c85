"""Makes a failing sequence shorter and its values simpler, while it fails in the same way."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, cast

from chainjig.explore.adapter import Name
from chainjig.explore.memory import Memory
from chainjig.explore.search import Search
from chainjig.explore.steps import Step, Steps
from chainjig.explore.values import Numbers, Path, could_draw, midpoint, nodes, replaced
from chainjig.explore.walk import Broken, Position, Walker
from chainjig.fuzz.generators import Generator

_SECONDS = 20.0
#: Above this, the passes that try pairs of steps wait for the others to do their work.
_SHORT = 12
_MOST_ROUNDS = 4
_Node = tuple[Path, Generator, Any]


class _OutOfTime(Exception):
    pass


class Reducer:
    """The shrinking of one failure, within a time limit."""

    def __init__(
        self, walker: Walker, memory: Memory, found: Broken, update: Callable[[float, str], None]
    ) -> None:
        self._walker, self._kinds, self._memory = walker, walker.kinds, memory
        self._best, self._update = found, update
        self._deadline = time.monotonic() + _SECONDS
        self._tried: set[Steps] = {found.steps}
        #: Where a step leads from a position, as candidates share their first steps.
        self._known: dict[tuple[Position, Step], Position] = {}

    def reduce(self) -> Broken:
        """Give the shortest and simplest sequence found that fails in the same way."""
        with contextlib.suppress(_OutOfTime):
            length = 0
            while len(self._steps) != length:
                self._drop()
                if isinstance(self._best.error, self._walker.chain.timeouts):
                    # The least value that times out now would not in the next run.
                    break
                self._simplify()
                length = len(self._steps)
                if not self._trade() and not self._search():
                    self._polish()
        return self._best

    @property
    def _steps(self) -> Steps:
        return self._best.steps

    def _seconds_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise _OutOfTime
        self._update(1 - left / _SECONDS, f"shrinking, {len(self._steps)} steps")
        return left

    def _fails(self, steps: Steps) -> bool:
        """Tell whether untried steps fail in the same way, and if so keep them as the best."""
        if steps in self._tried:
            return False
        self._tried.add(steps)
        self._seconds_left()
        at = self._walker.start
        try:
            for step in steps:
                if (at, step) not in self._known:
                    self._known[at, step] = self._walker.take(at, step)[0]
                at = self._known[at, step]
        except Broken as broken:
            if broken.kind == self._best.kind:
                self._best = broken
                self._tried.add(broken.steps)
                return True
        return False

    def _drop(self) -> None:
        self._fails(self._steps[-1:])
        size = len(self._steps) // 2
        while size:
            before, index = len(self._steps), 0
            while index < len(self._steps):
                if not self._fails(self._steps[:index] + self._steps[index + size :]):
                    index += size
            # Single steps are tried again for as long as that drops any.
            if size > 1 or len(self._steps) == before:
                size //= 2

    def _nodes(self, steps: Steps) -> list[_Node]:
        # The first two levels are the sequence and its steps.
        return [node for node in nodes(self._kinds, steps) if len(node[0]) > 2]

    def _with(self, steps: Steps, changes: list[tuple[_Node, object]]) -> Steps:
        for (path, kind, _), value in changes:
            if could_draw(kind, value):
                steps = cast("Steps", replaced(self._kinds, steps, path, value))
        return steps

    def _polish(self) -> None:
        """Simplify the values for a few rounds.

        Values that hold each other up can give way by turns for ever, so there is a limit.
        """
        for _ in range(_MOST_ROUNDS):
            has_lowered = self._lower_pairs()
            if not self._simplify() and not has_lowered:
                return

    def _lower_pairs(self) -> bool:
        """Take the same from two numbers, which keeps a sum or a difference as it is."""
        before = self._steps
        for pair in itertools.combinations(range(min(len(self._large()), _SHORT)), 2):
            steps, large = self._steps, self._large()
            if pair[1] < len(large):
                group = [large[index] for index in pair]
                least = min(value for _, _, value in group)
                for size in (size for size in (0, 1, *self._sizes()) if size < least):
                    if self._fails(self._with(steps, [(n, n[2] - least + size) for n in group])):
                        break
        return self._steps != before

    def _large(self) -> list[_Node]:
        numbers = (node for node in self._nodes(self._steps) if isinstance(node[1], Numbers))
        return [node for node in numbers if node[2] > 3 and node[1].bisects]  # type: ignore[attr-defined]

    def _sizes(self) -> list[int]:
        """Give the sizes to try first, as the least that fails is often a constant or the next."""
        known = {*self._memory.source.numbers[:30], *(10**digits for digits in (1, 2, 3, 6, 9))}
        return sorted({abs(number) + step for number in known for step in (0, 1)})

    def _simplify(self) -> bool:
        before, index = self._steps, 0
        while index < len(everything := self._nodes(self._steps)):
            node = everything[index]
            twins = [
                other for other in everything if _is_plain(other) and _equal(other[2], node[2])
            ]
            # A failure that needs two equal values is lost when either changes alone.
            groups = [twins, [node]] if len(twins) > 1 and twins[0] is node else [[node]]
            if not any(self._simplify_together(group, everything) for group in groups):
                index += 1
        return self._steps != before

    def _simplify_together(self, group: list[_Node], everything: list[_Node]) -> bool:
        steps, (_, kind, value) = self._steps, group[0]
        for option in kind.simpler(value):
            changes = [(node, option) for node in group]
            if self._fails(self._with(steps, changes)):
                return True
            if isinstance(value, Name):
                # Two accounts can change parts, where they cannot be one.
                same = [node for node in everything if _is_plain(node) and node[2] == value]
                others = [node for node in everything if _is_plain(node) and node[2] == option]
                swap = [(node, option) for node in same] + [(node, value) for node in others]
                if same[0] is group[0] and others and others[0][0] > same[0][0]:  # noqa: SIM102
                    if self._fails(self._with(steps, swap)):
                        return True
        if isinstance(kind, Numbers) and kind.bisects:
            self._bisect(steps, group, value)
        # After a bisection it is as small as it gets, unless the steps have changed.
        return len(self._steps) < len(steps)

    def _bisect(self, steps: Steps, group: list[_Node], value: int) -> None:
        sign, low, high = -1 if value < 0 else 1, 3, abs(value)

        def fails(size: int) -> bool:
            fits = all(could_draw(kind, sign * size) for _, kind, _ in group)
            return fits and self._fails(self._with(steps, [(node, sign * size) for node in group]))

        high = next((size for size in self._sizes() if low < size < high and fails(size)), high)
        # A number that can be neither halved nor made one less is likely to be exact.
        smaller = (size for size in (high // 2, high - 1) if size > low and fails(size))
        high = next(smaller, low)
        while low + 1 < high and len(self._steps) == len(steps):
            middle = midpoint(low, high)
            low, high = (low, middle) if fails(middle) else (middle, high)

    def _trade(self) -> bool:
        """Drop steps that only mattered through another step's values."""
        return len(self._steps) <= 4 * _SHORT and any(map(self._fails, self._trades(self._steps)))

    def _trades(self, steps: Steps) -> Iterator[Steps]:
        for index in range(len(steps)):
            rest = steps[:index] + steps[index + 1 :]
            gone = [node for node in self._nodes(steps[index : index + 1]) if _is_plain(node)]
            kept = [node for node in self._nodes(rest) if _is_plain(node)]
            later = [node for node in kept if node[0][0] >= index]
            # The dropped step may have taken up an id, or passed a right to another account.
            for value in dict.fromkeys(node[2] for node in later if type(node[2]) is int):
                if 0 < value <= len(steps):
                    yield self._with(
                        rest, [(node, value - 1) for node in later if node[2] == value]
                    )
            names = dict.fromkeys(node[2] for node in gone if isinstance(node[2], Name))
            for old, new in itertools.permutations(names, 2):
                for among in (later, kept[: len(kept) - len(later)]):
                    yield self._with(rest, [(node, new) for node in among if node[2] == old])
            # It may also have added to an amount, or to a wait.
            for path, _, amount in gone:
                for node in kept if type(amount) is int else ():
                    is_alike = rest[node[0][0]][0] == steps[index][0] and node[0][1:] == path[1:]
                    if is_alike and type(node[2]) is int:
                        yield self._with(rest, [(node, node[2] + amount)])
        if len(steps) <= _SHORT:
            for pair in itertools.combinations(range(len(steps)), 2):
                yield tuple(step for index, step in enumerate(steps) if index not in pair)

    def _search(self) -> bool:
        """Look for a shorter way to the same failure, which may have other steps altogether."""
        if len(self._steps) < 2:
            return False
        calls = self._walker.chain.default_calls // 3
        while calls > 0:
            search = Search(self._walker, self._memory, len(self._steps) - 1)
            try:
                search.run(calls, self._seconds_left(), lambda *_: None, hints=self._steps)
            except Broken as broken:
                if broken.kind == self._best.kind:
                    self._best = broken
                    return True
            calls -= search.summary.calls + 50
        return False


def _is_plain(node: _Node) -> bool:
    return not node[1].parts(node[2]) and node[2] not in (None, ())


def _equal(first: object, second: object) -> bool:
    return type(first) is type(second) and bool(first == second)
