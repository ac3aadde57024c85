"""All that a chain holds. Nothing here changes, so a snapshot is a reference."""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from chainjig.ton.cells import dictionaries
from chainjig.ton.cells.bridge import Key
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.sandbox.layouts import Envelope
from chainjig.ton.tvm.config import Config

K = TypeVar("K")
V = TypeVar("V")
_FAN = 64
#: The step between the logical times of blocks. Each transaction takes the next block.
BLOCK = 1_000_000


@dataclass(frozen=True, slots=True)
class Trie(Generic[K, V]):
    """A map whose changed copy shares all but three small dicts with it."""

    _root: dict[int, dict[int, dict[K, V]]] = field(default_factory=dict)

    def get(self, key: K) -> V | None:
        """Give a key's value, or None."""
        first, second = divmod(hash(key) % _FAN**2, _FAN)
        return self._root.get(first, {}).get(second, {}).get(key)

    def items(self) -> Iterator[tuple[K, V]]:
        """Give each key with its value, in no useful order."""
        for branch in self._root.values():
            for leaf in branch.values():
                yield from leaf.items()

    def with_entry(self, key: K, value: V) -> "Trie[K, V]":
        """Give a copy in which a key has this value."""
        first, second = divmod(hash(key) % _FAN**2, _FAN)
        branch = self._root.get(first, {})
        leaf = branch.get(second, {}) | {key: value}
        return Trie(self._root | {first: branch | {second: leaf}})


@dataclass(frozen=True)
class Libraries:
    """The cells that are published on the chain, for library cells to stand for."""

    #: The cells by hash, for each masterchain account that publishes some. None stands for the
    #: test.
    published: dict[Key | None, dict[int, RawCell]] = field(default_factory=dict, compare=False)
    cells: dict[int, RawCell] = field(default_factory=dict, compare=False)
    #: Their dictionary in base64, or empty.
    boc: str = ""

    def publishing(self, owner: Key | None, own: dict[int, RawCell]) -> "Libraries":
        """Give the libraries with `own` in place of all that an owner published before."""
        if own.keys() == self.published.get(owner, {}).keys():
            return self
        published = self.published | {owner: own}
        cells = {key: cell for owned in published.values() for key, cell in owned.items()}
        root = dictionaries.build({key: RawCell(0, 0, cell) for key, cell in cells.items()}, 256)
        return Libraries(published, cells, root.to_boc() if root else "")


class State(NamedTuple):
    """A chain at one moment, apart from its messages in flight."""

    now: int
    config: Config
    #: Each account as the emulator takes and gives it: a ShardAccount, in base64.
    accounts: Trie[Key, str] = Trie()
    libraries: Libraries = Libraries()
    logical_time: int = 0
    #: The latest time at which an account paid for its storage. The clock cannot go before it.
    paid_until: int = 0
    random_seed: int | None = None
    #: The latest external messages that contracts accepted, which anyone can send again.
    externals: tuple[Envelope, ...] = ()

    def block_seed(self, block: int) -> str:
        """Give in hex the seed of the block at a logical time.

        With no seed set, each block has its own, as on the chain.
        """
        if self.random_seed:
            return f"{self.random_seed:064x}"
        # The emulator takes a seed of zero to mean any seed at all.
        return _made_up_seed(block if self.random_seed is None else "zero")


@functools.lru_cache(maxsize=4)
def _made_up_seed(source: int | str) -> str:
    return hashlib.sha256(f"block {source}".encode()).hexdigest()
