"""All of a chain's storage at one moment. It never changes, so keeping it is a snapshot."""

import copy
from collections.abc import Iterator, Mapping
from typing import Self

from chainjig.substrate.state import trie

CODE = b":code"
HEAP_PAGES = b":heappages"
CHILDREN = b":child_storage:"
#: Where the main trie keeps each child trie's root.
CHILD_ROOTS = CHILDREN + b"default:"

#: A child trie's name, or None for the main trie.
Child = bytes | None
Changes = Mapping[Child, Mapping[bytes, bytes | None]]


class State:
    def __init__(self) -> None:
        self._top: trie.TrieNode | None = None
        self._children: dict[bytes, trie.TrieNode | None] = {}

    def _trie(self, child: Child) -> trie.TrieNode | None:
        return self._top if child is None else self._children.get(child)

    def get(self, key: bytes, child: Child = None) -> bytes | None:
        return trie.get(self._trie(child), key)

    def keys(
        self, prefix: bytes = b"", after: bytes | None = None, child: Child = None
    ) -> Iterator[bytes]:
        """In order."""
        return (key for key, _ in trie.items(self._trie(child), prefix, after))

    def root(self, child: Child = None) -> bytes:
        return trie.root(self._trie(child))

    def updated(self, changes: Changes, version: int) -> Self:
        new, top = copy.copy(self), dict(changes.get(None, {}))
        for child, entries in changes.items():
            if child is not None and entries:
                node = trie.updated(self._children.get(child), entries, version)
                new._children = new._children | {child: node}
                top[CHILD_ROOTS + child] = self._child_entry(node)
        new._top = trie.updated(self._top, top, version)
        return new

    def _child_entry(self, node: trie.TrieNode | None) -> bytes | None:
        return None if node is None else trie.root(node)
