"""The fake's storage: each entry with the values that it has had."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from chainjig.bittensor.loose import LooseRules
from chainjig.bittensor.sdk import Key
from chainjig.bittensor.typed import TypedRules
from chainjig.core.harness import detached

Rules = LooseRules | TypedRules
#: A module, and a storage item of it.
Item = tuple[str, str]
#: Pairs of the block from which a value holds, and the value as the rules store it.
Versions = tuple[tuple[float, object], ...]

_UNSEEDED = object()


@dataclass
class Store:
    _rules: Rules
    _entries: dict[Item, dict[Key, Versions]] = field(default_factory=dict)
    _defaults: dict[Item, object] = field(default_factory=dict)
    _from_seed_map: dict[Item, set[Key]] = field(default_factory=dict)
    _first_block: int | None = None

    def __copy__(self) -> "Store":
        entries = {item: dict(table) for item, table in self._entries.items()}
        if isinstance(self._rules, LooseRules):
            # These values are the test's own objects, which a program may change in place.
            entries = detached(entries)
        mapped = {item: set(keys) for item, keys in self._from_seed_map.items()}
        return Store(self._rules, entries, detached(self._defaults), mapped, self._first_block)

    def start_at(self, block: int) -> None:
        if self._first_block is None:
            self._first_block = block

    def _put(self, module: str, item: str, key: Key, stored: object, block: int) -> None:
        self.start_at(block)
        # What a test sets up before the chain moves stands for all earlier blocks too.
        since = float("-inf") if block == self._first_block else block
        table = self._entries.setdefault((module, item), {})
        earlier = table.get(key, ())
        if earlier and earlier[-1][0] == since:
            earlier = earlier[:-1]
        table[key] = (*earlier, (since, stored))

    def seed(
        self, module: str, item: str, params: Sequence[object] | None, value: object, block: int
    ) -> None:
        key = self._rules.key(module, item, params, "seed")
        self._put(module, item, key, self._rules.store(module, item, value), block)

    def seed_default(self, module: str, item: str, value: object) -> None:
        self._defaults[module, item] = self._rules.store(module, item, value)

    def seed_map(
        self,
        module: str,
        item: str,
        pairs: Sequence[tuple[object, object]],
        prefix: Sequence[object],
        block: int,
    ) -> None:
        rules = self._rules
        start = rules.key(module, item, prefix, "seed prefix")
        new = {
            rules.map_key(module, item, prefix, key): rules.store(module, item, value)
            for key, value in pairs
        }
        mapped = self._from_seed_map.setdefault((module, item), set())
        old = dict.fromkeys((key for key in mapped if key[: len(start)] == start), _UNSEEDED)
        for key, stored in (old | new).items():
            self._put(module, item, key, stored, block)
        mapped.difference_update(old)
        mapped.update(new)

    def _at(self, module: str, item: str, key: Key, block: int | None) -> object:
        versions = reversed(self._entries.get((module, item), {}).get(key, ()))
        return next((v for since, v in versions if block is None or since <= block), _UNSEEDED)

    def read(
        self, module: str, item: str, params: Sequence[object] | None, block: int | None
    ) -> object:
        stored = self._at(module, item, self._rules.key(module, item, params, "read"), block)
        if stored is _UNSEEDED:
            stored = self._defaults.get((module, item), _UNSEEDED)
        if stored is _UNSEEDED:
            return self._rules.absent(module, item)
        return self._rules.load(module, item, stored)

    def read_map(
        self, module: str, item: str, params: Sequence[object] | None, block: int | None
    ) -> list[tuple[object, object]]:
        rules = self._rules
        prefix, pairs = rules.key(module, item, params, "read prefix"), []
        is_loose = isinstance(rules, LooseRules)
        # With no metadata, a seeded map's keys may lack a start that only the query gives.
        bare = self._from_seed_map.get((module, item), ()) if is_loose else ()
        for key in rules.in_order(module, item, list(self._entries.get((module, item), {}))):
            stored = self._at(module, item, key, block)
            if stored is _UNSEEDED or (stored is None and not is_loose):
                continue
            if len(key) > len(prefix) and key[: len(prefix)] == prefix:
                free = rules.shown_key(module, item, key)[len(prefix) :]
            elif key in bare and len(key) == 1:
                free = key
            else:
                continue
            pairs.append((free[0] if len(free) == 1 else free, rules.load(module, item, stored)))
        return pairs
