"""The sequences that are worth going on from: the shortest to reach each thing."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from chainjig.explore.adapter import Effect, Name
from chainjig.explore.memory import Memory
from chainjig.explore.walk import Position

_MOST_IN_A_GROUP = 3000
_PICKS_BETWEEN_WEIGHINGS = 30
#: Up to here a stored number may be a stage or a count, and so each is a state of its own.
_SMALL = 16


@dataclass(slots=True)
class _Entry:
    position: Position
    #: How far the position is from a goal, such as equal sides of a comparison. The lowest is kept.
    score: int
    hits: int = 1


class _Group:
    """Positions by what they reached. Those that were seldom reached or picked are picked most."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, _Entry] = {}
        self._weighed: list[_Entry] = []
        self._weights: list[float] = []
        self._picks_left = 0

    def offer(self, keys: Sequence[Hashable], position: Position) -> bool:
        """Keep a position for each key that it reaches soonest, and tell whether any is new."""
        is_new, depth, find = False, position.depth, self.entries.get
        for key in keys:
            if (entry := find(key)) is not None:
                entry.hits += 1
                if depth < entry.position.depth:
                    entry.position = position
            elif len(self.entries) < _MOST_IN_A_GROUP:
                self.put(key, position)
                is_new = True
        return is_new

    def put(self, key: Hashable, position: Position, score: int = 0) -> None:
        self.entries[key] = _Entry(position, score)
        # Weighing a large group for each new entry would cost more than the steps do.
        self._picks_left = min(self._picks_left, len(self.entries) // 50)

    def pick(self, memory: Memory) -> Position:
        if self._picks_left <= 0:
            self._weighed = list(self.entries.values())
            self._weights = list(itertools.accumulate([1 / entry.hits for entry in self._weighed]))
            self._picks_left = _PICKS_BETWEEN_WEIGHINGS + len(self._weighed) // 10
        self._picks_left -= 1
        index = bisect.bisect_left(self._weights, memory.random() * self._weights[-1])
        entry = self._weighed[index]
        entry.hits += 1
        return entry.position


class Corpus:
    """The positions that reached new code, new stored values, best scores or new kinds of state."""

    def __init__(self, start: Position, words: Sequence[str]) -> None:
        """Begin with only the start. `words` are the texts that may be the names of states."""
        self._start, self._words = start, set(words)
        self._code, self._values, self._scores, self._shapes = (_Group() for _ in range(4))
        code, values, scores = self._code, self._values, self._scores
        self._groups = [code] * 3 + [values] * 3 + [scores, scores, self._shapes]
        #: What each method has reached. Each must get past the checks that they share.
        self._reached: defaultdict[str, set[Hashable]] = defaultdict(set)

    def consider(self, method: str, position: Position, effect: Effect) -> tuple[bool, bool]:
        """Keep a position if it is of use.

        Tell whether the step to it got further than any before, and whether it led to a new kind of
        state.
        """
        reached = self._reached[method]
        is_new = not reached.issuperset(effect.reached)
        if is_new:
            reached.update(effect.reached)
        # A step that is refused still shows how near the state is to letting it through.
        is_new |= self._note_scores(effect.near, position)
        if not effect.changed or effect.revert is not None:
            if is_new and position.depth:
                self._code.put((method, len(reached)), position)
            return is_new, False
        is_first_success = self._code.offer(effect.reached, position)
        has_new_value = self._note_values(effect.written, position)
        return is_new or is_first_success, is_first_success or has_new_value

    def _note_values(self, written: Sequence[tuple[Hashable, object]], position: Position) -> bool:
        values, small, heights = [], {}, []
        for place, value in written:
            if type(value) is int:
                heights.append((place, -value))
            if type(value) is int and abs(value) > _SMALL:
                value = "about", value.bit_length() // 16, value < 0
            elif (
                type(value) is int
                or type(value) is bool
                or (type(value) is str and value in self._words)
            ):
                small[place] = value
            elif type(value) is not Name:
                value = bool(value)
            values.append((place, value))
        if not small.items() <= position.shape.items():
            position.shape = position.shape | small
            position.shape_key = frozenset(position.shape.items())
            self._shapes.offer([position.shape_key], position)
        self._note_scores(heights, position)
        return self._values.offer(values, position)

    def _note_scores(self, scores: Sequence[tuple[Hashable, int]], position: Position) -> bool:
        """Keep each score that beats the best so far, and tell whether one of those is near 0."""
        find, is_close = self._scores.entries.get, False
        for key, score in scores:
            if (entry := find(key)) is None or score < entry.score:
                self._scores.put(key, position, score)
                is_close |= abs(score) <= _SMALL
            elif score == entry.score and position.depth < entry.position.depth:
                entry.position = position
        return is_close

    def is_setback(self, before: Position, after: Position) -> bool:
        """Tell whether a step led back to a state that fewer steps reach, as a reset does."""
        if after.shape is before.shape:
            return False
        shortest = self._shapes.entries.get(after.shape_key)
        return shortest is not None and shortest.position.depth <= before.depth

    def keep(self, key: Hashable, position: Position) -> None:
        """Keep a position as a way to reach `key`, unless a shorter way is known."""
        self._code.offer([key], position)

    def pick(self, memory: Memory) -> Position:
        """Choose a position to go on from, which is now and then the start."""
        group: _Group = memory.pick(self._groups)
        return group.pick(memory) if group.entries and memory.random() < 0.92 else self._start
