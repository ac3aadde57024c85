"""The sorted keys of a TreeMap."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

_PAGE_SIZE = 512


class KeyIndex:
    """Maps keys to node numbers using only `<`, as the chain's tree does.

    Keys therefore need no hash, and one of the wrong type fails just as it would there.
    They are kept in short pages, so that an insert costs the same in a map of any size.
    """

    def __init__(self) -> None:
        self._keys: list[list[Any]] = [[]]
        self._nodes: list[list[int]] = [[]]
        #: The least key that belongs on each page after the first.
        self._bounds: list[Any] = []

    def _find(self, key: Any) -> tuple[int, int, bool]:
        page = bisect_right(self._bounds, key)
        keys = self._keys[page]
        line = bisect_left(keys, key)
        return page, line, line < len(keys) and not key < keys[line]

    def get(self, key: Any, default: Any, /) -> Any:
        page, line, found = self._find(key)
        return self._nodes[page][line] if found else default

    def stored_key(self, key: Any) -> Any:
        """The key as it was stored, given one that compares equal."""
        page, line, _ = self._find(key)
        return self._keys[page][line]

    def __setitem__(self, key: Any, node: int, /) -> None:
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

    def __delitem__(self, key: Any, /) -> None:
        page, line, _ = self._find(key)
        del self._keys[page][line], self._nodes[page][line]
        if self._bounds and not self._keys[page]:
            del self._keys[page], self._nodes[page], self._bounds[max(page - 1, 0)]

    def __iter__(self) -> Iterator[tuple[Any, int]]:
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
