"""All that a chain holds. Nothing here changes, so a snapshot is a reference."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from chainjig.ton.cells import dictionaries
from chainjig.ton.cells.bridge import Key
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.tvm.config import Config

V = TypeVar("V")
_FAN = 64
_NOTHING: dict[Any, Any] = {}
#: A block's logical time is a multiple of this. Each transaction has a block of its own.
BLOCK = 1_000_000


@dataclass(frozen=True, slots=True)
class Trie(Generic[V]):
    """A map whose changed copy shares all but three small dicts with it."""

    _root: dict[int, dict[int, dict[Hashable, V]]] = field(default_factory=dict)

    def get(self, key: Hashable) -> V | None:
        first, second = divmod(hash(key) % _FAN**2, _FAN)
        return self._root.get(first, _NOTHING).get(second, _NOTHING).get(key)

    def with_entry(self, key: Hashable, value: V) -> "Trie[V]":
        first, second = divmod(hash(key) % _FAN**2, _FAN)
        branch = self._root.get(first, _NOTHING)
        leaf = branch.get(second, _NOTHING) | {key: value}
        return Trie(self._root | {first: branch | {second: leaf}})


@dataclass(frozen=True)
class Libraries:
    #: By hash, for each masterchain account that publishes some. None stands for the test.
    published: dict[Key | None, dict[int, RawCell]] = field(default_factory=dict, compare=False)
    cells: dict[int, RawCell] = field(default_factory=dict, compare=False)
    #: Their dictionary in base64, or empty.
    boc: str = ""

    def publishing(self, owner: Key | None, own: dict[int, RawCell]) -> "Libraries":
        if own.keys() == self.published.get(owner, {}).keys():
            return self
        published = self.published | {owner: own}
        cells = {key: cell for one in published.values() for key, cell in one.items()}
        root = dictionaries.build({key: RawCell(0, 0, cell) for key, cell in cells.items()}, 256)
        return Libraries(published, cells, root.to_boc() if root else "")


class State(NamedTuple):
    now: int
    config: Config
    #: Each as the emulator takes and gives it: a ShardAccount, in base64.
    accounts: Trie[str] = Trie()
    libraries: Libraries = Libraries()
    logical_time: int = 0
    #: The latest time at which an account paid for its storage. The clock cannot go before it.
    paid_until: int = 0
    random_seed: int | None = None

    def block_seed(self) -> str:
        """The next block's. With no seed set, each block has its own, as on the chain."""
        if self.random_seed:
            return f"{self.random_seed:064x}"
        # The emulator takes a seed of zero to mean any seed at all.
        source = self.logical_time if self.random_seed is None else "zero"
        return hashlib.sha256(f"block {source}".encode()).hexdigest()
