"""The fake's storage: each entry with the values that it has had."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from chainjig.bittensor.loose import LooseRules
from chainjig.bittensor.typed import TypedRules

Rules = LooseRules | TypedRules
Key = tuple[Any, ...]
#: Pairs of the block from which a value holds, and the value as the rules store it.
Versions = list[tuple[float, Any]]

_UNSEEDED: Any = object()


class Store:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._entries: defaultdict[tuple[str, str], dict[Key, Versions]] = defaultdict(dict)
        self._defaults: dict[tuple[str, str], Any] = {}
        self._from_seed_map: defaultdict[tuple[str, str], set[Key]] = defaultdict(set)
        self._first_block: int | None = None

    def __copy__(self) -> "Store":
        twin = Store(self._rules)
        for item, entries in self._entries.items():
            twin._entries[item] = {key: versions[:] for key, versions in entries.items()}
        twin._from_seed_map.update({item: set(keys) for item, keys in self._from_seed_map.items()})
        twin._defaults, twin._first_block = dict(self._defaults), self._first_block
        return twin

    def start_at(self, block: int) -> None:
        if self._first_block is None:
            self._first_block = block

    def _put(self, module: str, item: str, key: Key, stored: Any, block: int) -> None:
        self.start_at(block)
        # What a test sets up before the chain moves stands for all earlier blocks too.
        since = float("-inf") if block == self._first_block else block
        self._entries[module, item].setdefault(key, []).append((since, stored))

    def seed(self, module: str, item: str, params: Any, value: Any, block: int) -> None:
        key = self._rules.key(module, item, params, "seed")
        self._put(module, item, key, self._rules.store(module, item, value), block)

    def seed_default(self, module: str, item: str, value: Any) -> None:
        self._defaults[module, item] = self._rules.store(module, item, value)

    def seed_map(
        self, module: str, item: str, pairs: Sequence[Any], prefix: Sequence[Any], block: int
    ) -> None:
        rules = self._rules
        start = rules.key(module, item, prefix, "seed prefix")
        new = {
            rules.map_key(module, item, prefix, key): rules.store(module, item, value)
            for key, value in pairs
        }
        mapped = self._from_seed_map[module, item]
        old = dict.fromkeys((key for key in mapped if key[: len(start)] == start), _UNSEEDED)
        for key, stored in (old | new).items():
            self._put(module, item, key, stored, block)
        mapped.difference_update(old)
        mapped.update(new)

    def _at(self, module: str, item: str, key: Key, block: int | None) -> Any:
        versions = reversed(self._entries[module, item].get(key, ()))
        return next((v for since, v in versions if block is None or since <= block), _UNSEEDED)

    def read(self, module: str, item: str, params: Any, block: int | None) -> Any:
        stored = self._at(module, item, self._rules.key(module, item, params, "read"), block)
        if stored is _UNSEEDED:
            stored = self._defaults.get((module, item), _UNSEEDED)
        if stored is _UNSEEDED:
            return self._rules.absent(module, item)
        return self._rules.load(module, item, stored)

    def read_map(self, module: str, item: str, params: Any, block: int | None) -> list[Any]:
        rules = self._rules
        prefix, pairs = rules.key(module, item, params, "read prefix"), []
        is_loose = isinstance(rules, LooseRules)
        # With no metadata, a seeded map's keys may lack a start that only the query gives.
        bare = self._from_seed_map[module, item] if is_loose else set()
        for key in rules.in_order(module, item, list(self._entries[module, item])):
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
