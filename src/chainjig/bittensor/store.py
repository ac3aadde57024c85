"""The fake's storage: each entry with the values that it has had."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from chainjig.core.errors import InputError, shown
from chainjig.core.harness import detached

Key = tuple[object, ...]
Params = Sequence[object] | None
#: Pairs of the block from which a value holds, and the value as it is stored.
Versions = tuple[tuple[float, object], ...]

_UNSEEDED = object()


def _frozen(value: object) -> object:
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


@dataclass
class Table:
    """A storage item that takes any key and value. A subclass holds both to the metadata."""

    name: str
    #: What an entry reads as when nothing was seeded.
    absent: object
    _entries: dict[Key, Versions] = field(default_factory=dict)
    _default: object = _UNSEEDED
    _from_seed_map: frozenset[Key] = frozenset()

    def copy(self) -> Self:
        # The values are the test's own objects, which a program may change in place.
        return replace(self, _entries=detached(self._entries), _default=detached(self._default))

    def _key(self, params: Params, *, is_prefix: bool = False, is_sent: bool = False) -> Key:
        """Gives a key as it is stored. `is_sent` says that it is the program's, not the test's."""
        if not isinstance(params, list | tuple | None):
            raise InputError(f"The keys of {self.name} go in a list, not {shown(params)}.")
        return tuple(map(_frozen, params or ()))

    def _parts(self, prefix: Key, key: object) -> Sequence[object]:
        """Splits the key of one of `seed_map`'s pairs."""
        return key if isinstance(key, tuple) else (key,)

    def _store(self, value: object) -> object:
        return value

    def _load(self, stored: object) -> object:
        return stored

    def _pairs(self, prefix: Key, found: dict[Key, object]) -> Iterable[tuple[Key, object]]:
        """Gives those of the entries that are under a prefix, with the rest of their keys."""
        for key, stored in found.items():
            if len(key) > len(prefix) and key[: len(prefix)] == prefix:
                yield key[len(prefix) :], stored
            # A seeded map's keys may lack a start that only the query gives.
            elif len(key) == 1 and key in self._from_seed_map:
                yield key, stored

    def _put(self, key: Key, stored: object, since: float) -> None:
        earlier = self._entries.get(key, ())
        if earlier and earlier[-1][0] == since:
            earlier = earlier[:-1]
        self._entries[key] = (*earlier, (since, stored))

    def _at(self, key: Key, block: int | None) -> object:
        versions = reversed(self._entries.get(key, ()))
        return next((v for since, v in versions if block is None or since <= block), _UNSEEDED)

    def seed(self, params: Params, value: object, since: float) -> None:
        self._put(self._key(params), self._store(value), since)

    def seed_default(self, value: object) -> None:
        self._default = self._store(value)

    def seed_map(
        self, pairs: Iterable[tuple[object, object]], prefix: Sequence[object], since: float
    ) -> None:
        start = self._key(prefix, is_prefix=True)
        new = {self._key([*prefix, *self._parts(start, k)]): self._store(v) for k, v in pairs}
        old = {key for key in self._from_seed_map if key[: len(start)] == start}
        for key, stored in (dict.fromkeys(old, _UNSEEDED) | new).items():
            self._put(key, stored, since)
        self._from_seed_map = self._from_seed_map.difference(old).union(new)

    def read(self, params: Params, block: int | None) -> object:
        stored = self._at(self._key(params, is_sent=True), block)
        stored = self._default if stored is _UNSEEDED else stored
        return self._load(detached(self.absent) if stored is _UNSEEDED else stored)

    def read_map(self, params: Params, block: int | None) -> list[tuple[object, object]]:
        prefix = self._key(params, is_prefix=True, is_sent=True)
        found = {k: v for k in self._entries if (v := self._at(k, block)) is not _UNSEEDED}
        pairs = self._pairs(prefix, found)
        return [(free[0] if len(free) == 1 else free, self._load(v)) for free, v in pairs]
