"""Where stored values live, who may touch them, and how a change is undone."""

import copy
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol, Self

from chainjig.genlayer.sdk.host import forbidden

ABSENT: Any = object()


class Table(Protocol):
    """Anything whose entries the journal can put back."""

    def get(self, key: Any, default: Any, /) -> Any: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __delitem__(self, key: Any, /) -> None: ...


class Journal:
    """The undo log of one chain, and what the running VM may do with its storage."""

    __slots__ = ("entries", "no_read", "no_write")

    def __init__(self) -> None:
        self.entries: list[tuple[Table, Any, Any]] = []
        #: Why access is refused, or None when it is allowed.
        self.no_read: str | None = None
        self.no_write: str | None = None

    def set(self, table: Table, key: Any, value: Any) -> None:
        """Change an entry, without asking for permission. ABSENT deletes it."""
        self.entries.append((table, key, table.get(key, ABSENT)))
        _assign(table, key, value)

    def undo_to(self, mark: int) -> None:
        entries = self.entries
        while len(entries) > mark:
            _assign(*entries.pop())

    @contextmanager
    def rewound_to(self, mark: int) -> Iterator[None]:
        """Show the state as it was at `mark`, then bring the later changes back."""
        redo = []
        while len(self.entries) > mark:
            table, key, before = self.entries.pop()
            redo.append((table, key, table.get(key, ABSENT)))
            _assign(table, key, before)
        try:
            yield
        finally:
            self.undo_to(mark)
            for change in reversed(redo):
                self.set(*change)


def _assign(table: Table, key: Any, value: Any) -> None:
    if value is ABSENT:
        del table[key]
    else:
        table[key] = value


#: The journal of values that live in a VM's memory: always open, and it remembers nothing.
IN_MEMORY = Journal()
IN_MEMORY.entries = deque(maxlen=0)  # type: ignore[assignment]


class Region(dict[int, Any]):
    """A run of cells by position. A container's items live in a region of their own."""

    __slots__ = ("journal",)

    def __init__(self, journal: Journal = IN_MEMORY) -> None:
        self.journal = journal

    def read(self, at: int, zero: Any) -> Any:
        if self.journal.no_read:
            raise forbidden(self.journal.no_read)
        return self.get(at, zero)

    def write(self, at: int, value: Any) -> None:
        journal = self.journal
        if journal.no_write:
            raise forbidden(journal.no_write)
        journal.entries.append((self, at, self.get(at, ABSENT)))
        self[at] = value

    def below(self, at: int) -> "Region":
        """The region that hangs from a cell. An empty one equals none, so this is no write."""
        child: Region | None = self.get(~at)
        if child is None:
            child = self[~at] = Region(self.journal)
        return child

    def __reduce__(self) -> tuple[Any, ...]:
        if self.journal is not IN_MEMORY:
            raise TypeError("cannot pickle live storage: use gl.storage.copy_to_memory first")
        return Region, (), None, None, iter(self.items())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """On the chain, a deep copy of a view still points at the same storage."""
        if self.journal is not IN_MEMORY:
            return self
        twin = type(self)()
        twin.update(copy.deepcopy(dict(self), memo))
        return twin
