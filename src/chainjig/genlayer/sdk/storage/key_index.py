"""The sorted keys of a TreeMap."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Protocol, Self, TypeVar

_PAGE_SIZE = 512


class Ordered(Protocol):
    def __lt__(self, other: Self, /) -> bool: ...


T = TypeVar("T")


class KeyIndex:
    """Maps keys to node numbers using only `<`, as the chain's tree does.

    Keys therefore need no hash, and one of the wrong type fails just as it would there.
    They are kept in short pages, so that an insert costs the same in a map of any size.
    """

    def __init__(self) -> None:
        self._keys: list[list[Ordered]] = [[]]
        self._nodes: list[list[int]] = [[]]
        #: The least key that belongs on each page after the first.
        self._bounds: list[Ordered] = []

    def _find(self, key: Ordered) -> tuple[int, int, bool]:
        page = bisect_right(self._bounds, key)
        keys = self._keys[page]
        line = bisect_left(keys, key)
        return page, line, line < len(keys) and not key < keys[line]

    def get(self, key: Ordered, default: T, /) -> int | T:
        page, line, found = self._find(key)
        return self._nodes[page][line] if found else default

    def stored_key(self, key: Ordered) -> Ordered:
        """The key as it was stored, given one that compares equal."""
        page, line, _ = self._find(key)
        return self._keys[page][line]

    def __setitem__(self, key: Ordered, node: int, /) -> None:
        """Add a key that is not there."""
        page, line, _ = self._find(key)
        keys, nodes = self._keys[page], self._nodes[page]
        keys.insert(line, key)
        nodes.insert(line, node)
        if len(keys) > _PAGE_SIZE:
            half = _PAGE_SIZE // 2
            self._bounds.insert(page, keys[half])
            self._keys[page : page + 1] = keys[:half], keys[half:]
            self._nodes[page : page + 1] = nodes[:half], nodes[half:]

    def __delitem__(self, key: Ordered, /) -> None:
        page, line, _ = self._find(key)
        del self._keys[page][line], self._nodes[page][line]
        if self._bounds and not self._keys[page]:
            del self._keys[page], self._nodes[page], self._bounds[max(page - 1, 0)]

    def __iter__(self) -> Iterator[tuple[Ordered, int]]:
        """Finds its place again after each page: an undo and a redo may have moved the pages."""
        page = line = 0
        while page < len(self._keys):
            entries = list(zip(self._keys[page][line:], self._nodes[page][line:], strict=True))
            yield from entries
            if entries:
                page, line, _ = self._find(entries[-1][0])
                line += 1
            else:
                page, line = page + 1, 0
