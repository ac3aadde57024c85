"""A chain's storage at one moment, and the changes that a runtime call makes on top of it."""

import bisect
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, Self

from chainjig.substrate.errors import CodecError, RuntimeCallError
from chainjig.substrate.scale.wire import Reader, compact
from chainjig.substrate.state import trie

CODE = b":code"
HEAP_PAGES = b":heappages"
CHILDREN = b":child_storage:"
#: The prefix under which the main trie keeps each child trie's root.
CHILD_ROOTS = CHILDREN + b"default:"
_UNTOUCHED: Any = object()

#: A child trie's name, or None for the main trie.
Child = bytes | None
Changes = Mapping[Child, Mapping[bytes, bytes | None]]


class State:
    """All of a chain's storage. It never changes, so keeping it is a snapshot."""

    def __init__(self) -> None:
        self._top: trie.TrieNode | None = None
        self._children: dict[bytes, trie.TrieNode | None] = {}
        #: A token that all the states which were made from this one share.
        self._origin = object()

    def _trie(self, child: Child) -> trie.TrieNode | None:
        return self._top if child is None else self._children.get(child)

    def get(self, key: bytes, child: Child = None) -> bytes | None:
        """Give a key's value in the main trie or a child trie, or None."""
        return trie.get(self._trie(child), key)

    def keys(
        self, prefix: bytes = b"", after: bytes | None = None, child: Child = None
    ) -> Iterator[bytes]:
        """Give the keys with a prefix, in order, and only those later than `after`."""
        return trie.keys(self._trie(child), prefix, after)

    @functools.cached_property
    def code(self) -> bytes:
        """Its runtime's code."""
        return self.get(CODE) or b""

    @functools.cached_property
    def heap_pages(self) -> bytes | None:
        """The size that it sets for a runtime's heap, encoded."""
        return self.get(HEAP_PAGES)

    def root(self, child: Child = None) -> bytes:
        """Give the Merkle root of the main trie or a child trie."""
        return trie.root(self._trie(child))

    def proof(self, key: bytes) -> Iterator[bytes]:
        """Give the trie's nodes that prove a key's value against the root."""
        return trie.key_proof(self._top, key)

    def was_written(self, prefix: bytes, since: "State") -> bool:
        """Tell whether any key with a prefix was written since a state that this one came from."""
        return trie.under(self._top, prefix) is not trie.under(since._top, prefix)

    def changed_keys(self, other: "State", most: int) -> list[bytes] | None:
        """Give the keys of the main trie that may differ in another state, if they are few."""
        if other is self:
            return []
        if other._origin is not self._origin:
            return None
        found = list(itertools.islice(trie.differences(self._top, other._top), most + 1))
        return found if len(found) <= most else None

    def updated(self, changes: Changes, version: int) -> Self:
        """Give a new state with these changes, in the trie layout `version`. None deletes a key."""
        new, top = object.__new__(type(self)), dict(changes.get(None, {}))
        vars(new).update(vars(self))
        for name, key in ("code", CODE), ("heap_pages", HEAP_PAGES):
            if key in top:
                vars(new).pop(name, None)
        for child, entries in changes.items():
            if child is not None and entries:
                node = trie.updated(self._children.get(child), entries, version)
                new._children = new._children | {child: node}
                top[CHILD_ROOTS + child] = self._child_entry(node)
        new._top = trie.updated(self._top, top, version)
        return new

    def _child_entry(self, node: trie.TrieNode | None) -> bytes | None:
        return None if node is None else trie.root(node)


class Layer:
    """The changes to one trie."""

    def __init__(self, overlay: "Overlay", child: Child) -> None:
        self._overlay, self._base, self._child = overlay, overlay.base, child
        self.changes: dict[bytes, bytes | None] = {}
        #: The keys that changed since a root was last asked for.
        self.unsettled: set[bytes] = set()
        #: The key of each change and of each undoing, in order.
        self.touched: list[bytes] = []
        self._sorted: list[bytes] | None = None

    def get(self, key: bytes) -> bytes | None:
        """Give a key's value, with the changes made."""
        value = self.changes.get(key, _UNTOUCHED)
        return self._base.get(key, self._child) if value is _UNTOUCHED else value

    def set(self, key: bytes, value: bytes | None) -> None:
        """Set a key, or delete it with None. A write to a child trie's root is ignored."""
        if self._child is not None or not key.startswith(CHILDREN):
            self.update({key: value})

    def update(self, entries: Mapping[bytes, bytes | None]) -> None:
        """Set several keys, none of which may be a child trie's root."""
        changes = self.changes
        if self._overlay.marks:
            self._overlay.journal += [(self, key, changes.get(key, _UNTOUCHED)) for key in entries]
        if self._sorted is not None:
            for key in entries:
                if key not in changes:
                    bisect.insort(self._sorted, key)
        changes.update(entries)
        self.unsettled.update(entries)
        self.touched += entries

    def undo(self, key: bytes, old: bytes | None) -> None:
        """Put back what the journal recorded for a key."""
        self.touched.append(key)
        if old is not _UNTOUCHED:
            self.changes[key] = old
            return
        del self.changes[key]
        self.unsettled.discard(key)
        if self._sorted is not None:
            del self._sorted[bisect.bisect_left(self._sorted, key)]

    def append(self, key: bytes, item: bytes) -> None:
        """Add an encoded item to a stored `Vec`. What does not start with a length is replaced."""
        reader = Reader(self.get(key) or b"\0")
        try:
            count = reader.compact()
        except CodecError:
            count = 2**32
        if count >= 2**32:
            self.set(key, compact(1) + item)
        else:
            self.set(key, compact(count + 1) + reader.data[reader.at :] + item)

    def _changed_from(self, key: bytes) -> Iterator[bytes]:
        if self._sorted is None:
            self._sorted = sorted(self.changes)
        keys = self._sorted
        return map(keys.__getitem__, range(bisect.bisect_left(keys, key), len(keys)))

    def next_key(self, key: bytes) -> bytes | None:
        """Give the first key after this one, or None at the end."""
        changes, stored = self.changes, None
        for candidate in self._base.keys(b"", key, self._child):
            if changes.get(candidate, _UNTOUCHED) is not None:
                stored = candidate
                break
        for changed in self._changed_from(key + b"\0"):
            if stored is not None and changed >= stored:
                break
            if changes[changed] is not None:
                return changed
        return stored

    def clear_prefix(self, prefix: bytes, limit: int | None) -> tuple[bool, int]:
        """Delete keys by prefix. Give whether any remain, and how many stored ones were seen.

        Keys written in this block all go, and do not count towards `limit`. Stored keys count even
        if they are already deleted, so a second call in one block gets no further.
        """
        if self._child is None and CHILDREN.startswith(prefix[: len(CHILDREN)]):
            return False, 0
        for key in self._changed_from(prefix):
            if not key.startswith(prefix):
                break
            self.set(key, None)
        visited = 0
        for key in self._base.keys(prefix, child=self._child):
            if visited == limit:
                return True, visited
            self.set(key, None)
            visited += 1
        return False, visited


class Overlay:
    """Changes on top of a state, as `OverlayedChanges` in sp-state-machine keeps them."""

    def __init__(self, base: State) -> None:
        self.base = self._settled = base
        self.journal: list[tuple[Layer, bytes, bytes | None]] = []
        #: The journal's length at the start of each open transaction.
        self.marks: list[int] = []
        self.top = Layer(self, None)
        self._layers: dict[Child, Layer] = {None: self.top}

    def child(self, name: bytes) -> Layer:
        """Give the changes to a child trie."""
        if name not in self._layers:
            self._layers[name] = Layer(self, name)
        return self._layers[name]

    def begin(self) -> None:
        """Start a storage transaction, which may lie inside another."""
        self.marks.append(len(self.journal))

    def commit(self) -> None:
        """End the innermost transaction, and keep its changes."""
        self._end()
        if not self.marks:
            self.journal.clear()

    def rollback(self) -> None:
        """End the innermost transaction, and undo its changes."""
        mark = self._end()
        while len(self.journal) > mark:
            layer, key, old = self.journal.pop()
            layer.undo(key, old)
        if self._settled is not self.base:
            self._settled = self.base
            for layer in self._layers.values():
                layer.unsettled = set(layer.changes)

    def _end(self) -> int:
        if not self.marks:
            raise RuntimeCallError("it ended a storage transaction that it had not started")
        return self.marks.pop()

    def settled(self) -> State | None:
        """Give the state that `settle` last made, if its main trie reads just as this does."""
        return None if self.top.unsettled or len(self._layers) > 1 else self._settled

    def settle(self, version: int) -> State:
        """Give the state with all the changes made, in the trie layout `version`."""
        changes = {}
        for child, layer in self._layers.items():
            changes[child] = {key: layer.changes[key] for key in layer.unsettled}
            layer.unsettled.clear()
        if any(changes.values()):
            self._settled = self._settled.updated(changes, version)
        return self._settled
