"""Compares what a test's calls gave under a mutant with what they give on the contract itself."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from chainjig.core.errors import shown
from chainjig.core.secrets import hide
from chainjig.mutate.stage import Result

_DEEPEST = 8
#: A call's position and name, and the way to a part of its result.
_Key = tuple[int, str, str]


class Roughly(NamedTuple):
    """An amount that any change to the code moves a little, such as what is left after fees."""

    amount: int
    margin: int

    def __repr__(self) -> str:
        return f"{self.amount:,}"


class Opaque(NamedTuple):
    """A value that is only compared, as it would tell a reader nothing."""

    content: object


class Expected:
    """A test's results on the contract itself, but for those that vary from run to run."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._results = results
        self._unsteady: set[_Key] = set()
        self._is_comparable = True

    def learn(self, results: Sequence[Result]) -> None:
        """Take the results of code that behaves the same, and ignore from now on what differs."""
        if [name for name, _ in results] != [name for name, _ in self._results]:
            self._is_comparable = False
        self._unsteady.update(key for key, _, _ in self._changes(results))

    def difference(self, results: Sequence[Result]) -> str | None:
        """Describe the first result that differs, if any does."""
        for key, usual, now in self._changes(results) if self._is_comparable else ():
            if key not in self._unsteady:
                subject = hide(key[1] + key[2])
                if isinstance(now, Opaque):
                    return f"{subject} differed"
                return f"{subject} was {_show(now)}, in place of {_show(usual)}"
        return None

    def _changes(self, results: Sequence[Result]) -> Iterator[tuple[_Key, object, object]]:
        for position, (usual, now) in enumerate(zip(self._results, results, strict=False)):
            if usual[0] != now[0]:
                yield (position, "the next call", ""), usual[0], now[0]
                return
            for way, first, second in _compare(usual[1], now[1], "", _DEEPEST):
                yield (position, now[0], way), first, second


def _compare(
    usual: object, now: object, way: str, depth: int
) -> Iterator[tuple[str, object, object]]:
    """Give the smallest parts that differ, so that a timestamp hides none of its neighbours."""
    if usual == now:
        return
    first, second = _opened(usual), _opened(now)
    if isinstance(first, Roughly) and isinstance(second, Roughly):
        if abs(first.amount - second.amount) > first.margin:
            yield way, usual, now
    elif depth and isinstance(first, dict) and isinstance(second, dict):
        if first.keys() != second.keys():
            yield way, usual, now
        for key in (key for key in first if key in second):
            yield from _compare(first[key], second[key], f"{way}[{shown(key, 40)}]", depth - 1)
    elif depth and isinstance(first, list) and isinstance(second, list):
        if len(first) != len(second):
            yield f"{way}'s length", len(first), len(second)
            return
        for index, pair in enumerate(zip(first, second, strict=True)):
            yield from _compare(*pair, f"{way}[{index}]", depth - 1)
    else:
        yield way, usual, now


def _opened(value: object) -> object:
    """Read the JSON in a string, which is how many contracts give their records."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _show(value: object) -> str:
    """Give a value for a message, with no key in it or in any of its parts."""
    return hide(shown(hide(value) if isinstance(value, str) else value, 70))
