"""Where stored values live, who may touch them, and how a change is undone."""

import copy
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, Self, TypeVar

from chainjig.genlayer.sdk.host import RUNNING, forbidden

K = TypeVar("K", contravariant=True)
V = TypeVar("V", contravariant=True)
T = TypeVar("T")

ABSENT = object()


class Table(Protocol[K, V]):
    """Anything whose entries the journal can put back."""

    def get(self, key: K, default: object, /) -> object:
        """Give a key's value, or `default`."""

    def __setitem__(self, key: K, value: V, /) -> None: ...
    def __delitem__(self, key: K, /) -> None: ...


#: A table, a key, and the value that the entry had before it changed.
Change = tuple[Table[Any, Any], Any, object]


class Checkpoint:
    """A state that a journal can restore.

    Each checkpoint links to a neighbour that is nearer to the present state, and nothing links
    back. The changes that only a dropped checkpoint needed are therefore freed with it.
    """

    __slots__ = ("__weakref__", "changes", "neighbour")

    def __init__(self) -> None:
        #: The next checkpoint towards the present state. The journal's latest one has none.
        self.neighbour: Checkpoint | None = None
        #: The changes whose undoing turns the neighbour's state into this one.
        self.changes: Sequence[Change] = ()


class Journal:
    """The undo log of one chain, and what the running VM may do with its storage.

    A mark is a length of `entries`, and serves to roll back work in progress. Taking or restoring
    a checkpoint empties `entries`, so it ends every mark.
    """

    __slots__ = ("_latest", "entries", "no_write")

    def __init__(self) -> None:
        self.entries: list[Change] = []
        #: Why a write is refused, or None when it is allowed.
        self.no_write: str | None = None
        self._latest: weakref.ref[Checkpoint] | None = None

    def set(self, table: Table[K, V], key: K, value: V) -> None:
        """Change an entry, without asking for permission."""
        self.entries.append(_exchange(table, key, value))

    def delete(self, table: Table[K, V], key: K) -> None:
        """Remove an entry, without asking for permission."""
        self.entries.append(_exchange(table, key, ABSENT))

    def undo_to(self, mark: int) -> None:
        """Undo every change since `mark`, the latest first, and forget them."""
        entries = self.entries
        while len(entries) > mark:
            table, key, before = entries.pop()
            if before is ABSENT:
                del table[key]
            else:
                table[key] = before

    def trim(self) -> None:
        """Forget the changes so far, unless a checkpoint needs them. This ends every mark."""
        if self._latest is None or self._latest() is None:
            self.entries.clear()

    def checkpoint(self) -> Checkpoint:
        """Save the present state. With no change since the last checkpoint, give that one."""
        latest = self._latest() if self._latest else None
        if latest is not None and not self.entries:
            return latest
        new = Checkpoint()
        if latest is not None:
            latest.neighbour, latest.changes = new, self.entries.copy()
        self.entries.clear()
        self._latest = weakref.ref(new)
        return new

    def restore(self, wanted: Checkpoint) -> None:
        """Go to a checkpoint of this journal, earlier or later. All the others stay usable."""
        self.undo_to(0)
        if wanted.neighbour is None:
            return
        here, way = wanted, []
        while here.neighbour is not None:
            way.append(here)
            here = here.neighbour
        for step in reversed(way):
            here.neighbour, here.changes = step, _undo(step.changes)
            step.neighbour, step.changes = None, ()
            here = step
        self._latest = weakref.ref(wanted)

    @contextmanager
    def rewound_to(self, mark: int) -> Iterator[None]:
        """Show the state as it was at `mark`, then bring the later changes back."""
        redo = _undo(self.entries[mark:])
        del self.entries[mark:]
        try:
            yield
        finally:
            self.undo_to(mark)
            self.entries += _undo(redo)

    def way_back_from(self, mark: int) -> list[Change]:
        """Give the changes whose undoing turns the state at `mark` into the present one."""
        redo = _undo(self.entries[mark:])
        self.entries[mark:] = _undo(redo)
        return redo

    def take_back(self, changes: Sequence[Change]) -> None:
        """Undo these changes, as new changes that can themselves be undone."""
        for change in reversed(changes):
            self.set(*change)

    @contextmanager
    def without(self, changes: Sequence[Change]) -> Iterator[None]:
        """Show the state with these changes undone. What is done meanwhile is dropped."""
        mark = len(self.entries)
        try:
            self.take_back(changes)
            yield
        finally:
            self.undo_to(mark)


def _exchange(table: Table[Any, Any], key: object, value: object) -> Change:
    before = table.get(key, ABSENT)
    if value is ABSENT:
        del table[key]
    else:
        table[key] = value
    return table, key, before


def _undo(changes: Sequence[Change]) -> list[Change]:
    """Undo these changes, and give the ones whose undoing brings them back."""
    return [_exchange(*change) for change in reversed(changes)]


#: The journal of values that live in a VM's memory: always open, and it remembers nothing.
IN_MEMORY = Journal()
IN_MEMORY.entries = deque(maxlen=0)  # type: ignore[assignment]


class Region(dict[int, Any]):
    """A run of cells by position. A container's items live in a region of their own.

    The running VM's limits do not hold for a test that looks in from another thread.
    """

    __slots__ = ("journal",)

    def __init__(self, journal: Journal = IN_MEMORY) -> None:
        self.journal = journal

    def read(self, at: int, zero: T) -> T:
        """Give a cell's value, or `zero` if it was never written."""
        value: T = self.get(at, zero)
        return value

    def write(self, at: int, value: object) -> None:
        """Set a cell through the journal. A VM that may not write gets the chain's refusal."""
        journal = self.journal
        if journal.no_write and RUNNING.get():
            raise forbidden(journal.no_write)
        journal.entries.append((self, at, self.get(at, ABSENT)))
        self[at] = value

    def below(self, at: int) -> "Region":
        """Give the region that hangs from a cell. An empty one equals none, so this is no write."""
        child: Region | None = self.get(~at)
        if child is None:
            child = self[~at] = Region(self.journal)
        return child

    def __reduce__(self) -> tuple[object, ...]:
        if self.journal is not IN_MEMORY:
            raise TypeError("cannot pickle live storage: use gl.storage.copy_to_memory first")
        return Region, (), None, None, iter(self.items())

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Copy a region in memory. A copy of live storage is that storage, as on the chain."""
        if self.journal is not IN_MEMORY:
            return self
        twin = type(self)()
        twin.update(copy.deepcopy(dict(self), memo))
        return twin
