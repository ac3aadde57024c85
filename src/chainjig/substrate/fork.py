"""Another node's state at one block, read when it is needed and kept on disk."""

import functools
import heapq
import itertools
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

from chainjig.core.cache import cached_json, digest
from chainjig.core.errors import InputError, shown
from chainjig.core.net import Url, outside_words
from chainjig.core.progress import tell
from chainjig.core.secrets import hide
from chainjig.substrate.client import Client, RefusedError
from chainjig.substrate.errors import NodeError
from chainjig.substrate.fork_cache import FORMAT, BlockCache, Read
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.wire import from_hex, to_hex
from chainjig.substrate.state import trie
from chainjig.substrate.state.blocks import Block
from chainjig.substrate.state.state import CHILD_ROOTS, CODE, Changes, Child, State

T = TypeVar("T")

#: Most walks over a map end within a few keys. One that goes on gets a node's largest page.
_FIRST_PAGE, _LATER_PAGE = 64, 1000
#: How many of earlier forks' reads a fork at a new block fetches before it is asked.
MOST_READS_AHEAD = 20_000
_SECONDS_BETWEEN_NEWS = 3.0
_DELETED, _WRITTEN = b"\0", b"\1"


class Remote:
    """The node that a fork reads from, and the cache in front of it."""

    def __init__(self, url: Url, block: int | str | None) -> None:
        is_hash = isinstance(block, str) and len(block) == 66 and block.startswith("0x")
        if not (block is None or is_hash or (type(block) is int and block >= 0)):
            raise InputError(f"A fork starts at a block's number or hash, not {shown(block)}.")
        self._client = Client(url)
        self._values: dict[tuple[Child, bytes], bytes | None] = {}
        #: What has been read since the last `close`, in order.
        self._reads: dict[Read, None] = {}
        #: The last key of each page that was used, with the earliest place that a walk entered it.
        self._page_starts: dict[bytes | None, bytes] = {}
        self._seconds_waited, self._next_news = 0.0, _SECONDS_BETWEEN_NEWS
        #: Why the node could not be asked, if the fork goes on from the last run's cache.
        self.offline: NodeError | None = None
        try:
            start = self._start(url, block)
            self._at, self.block = start["at"], Block.from_json(start["block"])
            self.genesis_hash, self.chain_name = start["genesis"], outside_words(start["name"])
            self.properties = start["properties"]
            self._cache = BlockCache(self.genesis_hash, self._at, is_pinned=block is not None)
        except BaseException:
            self._client.close()
            raise
        self._has_read_ahead = False

    def _start(self, url: Url, block: int | str | None) -> Any:
        """Give the first block and the chain's name, from the cache if it is current."""
        ask = functools.cache(lambda: self._ask_for_start(block))

        def is_current(saved: dict[str, object]) -> bool:
            if saved["at"] == block:
                return True
            try:
                return ask() == saved
            except RefusedError:
                raise
            except NodeError as error:
                self.offline = error
                return True

        return cached_json(f"forks/{digest(FORMAT, str(url), block)}", ask, is_current=is_current)

    def _ask_for_start(self, wanted: int | str | None) -> dict[str, object]:
        client = self._client
        if isinstance(wanted, int):
            block_hash = self._hash_at(wanted)
        else:
            block_hash = wanted or client.hash("chain_getFinalizedHead")
        if not block_hash or not (block := client.block(block_hash)):
            raise InputError(f"The node at {client.name} has no block {shown(wanted)}.")
        name, given, genesis = client.batch(
            [("system_chain", ()), ("system_properties", ()), ("chain_getBlockHash", (0,))]
        )
        # A node may repeat the URL's key in its name and properties, and they go into the cache.
        pairs = given.items() if isinstance(given, dict) else ()
        properties = dict(pair for pair in pairs if hide(json.dumps(pair)) == json.dumps(pair))
        # A test can seed one of our own nodes, so there a block's hash does not fix its state.
        is_ours = client.request("system_name") == "chainjig"
        return {
            "at": client.hash("dev_pinState", block.hash) if is_ours else block.hash,
            "block": block.as_json(),
            "name": outside_words(str(name)),
            "properties": properties,
            "genesis": client.checked_hash(genesis, "chain_getBlockHash"),
        }

    def close(self) -> None:
        """Close the connection and the cache. The next read opens what it needs again."""
        self._client.close()
        reads, self._reads = self._reads, {}
        try:
            if reads:
                self._cache.keep_reads(list(reads))
        finally:
            self._cache.close()

    def _hash_at(self, number: int) -> str | None:
        found = self._client.data("chain_getBlockHash", number)
        return None if found is None else to_hex(found)

    def earlier_hash(self, number: int) -> str | None:
        """Give the hash of a block before the fork's first."""
        if not 0 < number < self.block.number:
            return None if number else str(self.genesis_hash)
        found = self._cache.answer(f"hash {number}", lambda: self._hash_at(number))
        return found if isinstance(found, str) else None

    def earlier_block(self, block_hash: str) -> Block | None:
        """Give a block before the fork's first, with no state."""

        def ask() -> object:
            block = self._client.block(block_hash)
            return None if block is None else block.as_json()

        found = self._cache.answer(f"block {block_hash}", ask)
        block = Block.from_json(found) if found else None
        return block if block and block.number < self.block.number else None

    def get(self, key: bytes, child: Child) -> bytes | None:
        """Give a key's value at the fork's block."""
        if (child, key) not in self._values:
            self._values[child, key] = self._value(key, child)
        return self._values[child, key]

    def _value(self, key: bytes, child: Child) -> bytes | None:
        if child is None and key == CODE:
            return self._code()
        self._note_read(child, (key, 0))
        name = _trie_name(child)
        if entry := self._cached(lambda: self._cache.entry(name, key)):
            return entry[0]
        value = self._ask(self._client.data, "getStorage", child, to_hex(key))
        self._cache.keep_entries(name, [(key, value)])
        return value

    def _code(self) -> bytes | None:
        """Give the runtime's code. It is megabytes, so it is downloaded only for a new hash."""

        def download() -> bytes:
            return self._ask(self._client.large_data, "getStorage", None, to_hex(CODE)) or b""

        def ask_for_hash() -> str:
            try:
                return self._ask(self._client.hash, "getStorageHash", None, to_hex(CODE))
            except RefusedError:
                # Some providers serve only the commonest methods.
                return str(self._at)

        if entry := self._cache.entry(_trie_name(None), CODE):
            return entry[0]
        return self._cache.code(str(self._cache.answer("code", ask_for_hash)), download)

    def keys(self, prefix: bytes, after: bytes | None, child: Child) -> Iterator[bytes]:
        """Give the keys with a prefix, in order."""
        if after is None or after < prefix:
            after = prefix
            if self.get(prefix, child) is not None:
                yield prefix
        while page := self._page_after(after, child):
            for after in page:
                if not after.startswith(prefix):
                    return
                yield after

    def _page_after(self, after: bytes, child: Child) -> list[bytes]:
        name = _trie_name(child)
        size = _LATER_PAGE if after in self._page_starts else _FIRST_PAGE
        keys = self._cached(lambda: self._cache.keys_after(name, after))
        if keys is None:
            found = self._ask(self._client.request, "getKeysPaged", child, *_page(after, size))
            keys = self._client.checked_keys(found, after)
            # Whoever walks a map reads its values next, and one request is quicker than many.
            same_map = [key for key in keys if key[:32] == after[:32]]
            if child is None and len(same_map) > 1:
                self._fetch_values(same_map)
            self._cache.keep_page(name, after, keys)
        # A runtime asks again after each key of a page, and only the earliest place counts.
        last = keys[-1] if keys else None
        if last not in self._page_starts or after < self._page_starts[last]:
            self._page_starts[last] = after
            self._note_read(child, (after, size))
        return keys

    def _note_read(self, child: Child, read: Read) -> None:
        if child is None and len(self._reads) < MOST_READS_AHEAD:
            self._reads[read] = None

    def _cached(self, look: Callable[[], T | None]) -> T | None:
        """Look in the cache. The first miss fills that with what earlier forks read."""
        if (found := look()) is None and not self._has_read_ahead:
            self._has_read_ahead = True
            self._cache.answer("has read ahead", self._read_ahead)
            return look()
        return found

    def _read_ahead(self) -> bool:
        """Fetch, in few requests, what the latest forks at this chain's other blocks read."""
        reads = self._cache.earlier_reads()[:MOST_READS_AHEAD]
        self._cache.make_room()
        pages = [(after, size) for after, size in reads if size]
        # What the node refuses now may never be needed. If it is, the refusal comes again.
        with suppress(RefusedError):
            self._fetch_values([key for key, size in reads if not size])
            with self._waiting():
                found = self._client.batch(
                    [("state_getKeysPaged", (*_page(*page), self._at)) for page in pages]
                )
            for (after, _), keys in zip(pages, found, strict=True):
                self._cache.keep_page(b"", after, self._client.checked_keys(keys, after))
        return True

    def _fetch_values(self, keys: list[bytes]) -> None:
        while keys:
            with self._waiting():
                entries = self._client.some_values(keys, self._at)
            self._cache.keep_entries(_trie_name(None), entries.items())
            keys = keys[len(entries) :]

    def _ask(self, send: Callable[..., T], method: str, child: Child, *params: object) -> T:
        with self._waiting():
            if child is None:
                return send(f"state_{method}", *params, self._at)
            return send(f"childstate_{method}", to_hex(CHILD_ROOTS + child), *params, self._at)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        """Wrap a request for state. It shows progress, and explains a state that is gone."""
        start = time.monotonic()
        try:
            yield
        except RefusedError as error:
            if "discarded" not in str(error).lower():
                raise
            raise RefusedError(
                f"{error}\nIt no longer has the state of block {self.block.number:,}. "
                "Fork from an archive node, or at a later block."
            ) from None
        self._seconds_waited += time.monotonic() - start
        if self._seconds_waited >= self._next_news:
            self._next_news = self._seconds_waited + _SECONDS_BETWEEN_NEWS
            tell(
                f"Reading block {self.block.number:,} from {self._client.name}: "
                f"{len(self._values):,} keys in {self._seconds_waited:.0f} s so far."
            )


def _page(after: bytes, size: int) -> tuple[str, int, str]:
    """Give the parameters that ask for the next keys, whatever their prefix."""
    return "0x", size, to_hex(after)


def _trie_name(child: Child) -> bytes:
    return b"" if child is None else CHILD_ROOTS + child


class ForkedState(State):
    """A fork's storage, which reads from the remote node whatever it has not changed.

    Its own tries hold only the changes, each value marked as written or deleted.
    """

    def __init__(self, remote: Remote) -> None:
        super().__init__()
        self._remote = remote

    def get(self, key: bytes, child: Child = None) -> bytes | None:
        """Give a key's changed value, or else the remote node's."""
        marked = super().get(key, child)
        if marked is None:
            return self._remote.get(key, child)
        return None if marked == _DELETED else marked[1:]

    def keys(
        self, prefix: bytes = b"", after: bytes | None = None, child: Child = None
    ) -> Iterator[bytes]:
        """Give its own keys and the remote node's in order, without the deleted ones."""
        both = super().keys(prefix, after, child), self._remote.keys(prefix, after, child)
        unique = (key for key, _ in itertools.groupby(heapq.merge(*both)))
        return (key for key in unique if State.get(self, key, child) != _DELETED)

    def root(self, child: Child = None) -> bytes:
        """Give a stand-in that differs whenever the state does.

        A real root takes the whole state.
        """
        if child is None:
            start = from_hex(self._remote.block.state_root)
        else:
            start = self._remote.get(CHILD_ROOTS + child, None) or trie.root(None)
        return start if self._trie(child) is None else blake2_256(start + super().root(child))

    def updated(self, changes: Changes, version: int) -> Self:
        """Give a new state with these changes. It ignores `version`, as its roots are stand-ins."""
        marked = {
            child: {key: _DELETED if v is None else _WRITTEN + v for key, v in entries.items()}
            for child, entries in changes.items()
        }
        return super().updated(marked, version=1)

    def _child_entry(self, node: trie.TrieNode | None) -> bytes | None:
        return _WRITTEN + trie.root(node)
