"""Another node's state at one block, read when it is needed and kept on disk."""

import functools
import heapq
import itertools
import json
import sqlite3
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

from filelock import FileLock

from chainjig.core.cache import cached_json, digest
from chainjig.core.errors import ChainjigError, InputError, shown
from chainjig.core.files import cache_folder
from chainjig.core.net import Url, outside_words
from chainjig.core.secrets import hide
from chainjig.substrate.client import Client, RefusedError
from chainjig.substrate.errors import NodeError
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.wire import from_hex, to_hex
from chainjig.substrate.state import trie
from chainjig.substrate.state.blocks import Block
from chainjig.substrate.state.state import CHILD_ROOTS, Changes, Child, State

T = TypeVar("T")

#: Raise it with any change to the tables.
_FORMAT = 1
_PAGE = 250
_DELETED, _WRITTEN = b"\0", b"\1"
_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS entries (trie, key, value, PRIMARY KEY (trie, key));
CREATE TABLE IF NOT EXISTS pages (trie, after, last, keys, PRIMARY KEY (trie, after));
CREATE TABLE IF NOT EXISTS answers (question PRIMARY KEY, answer);
"""


class Remote:
    """The node that a fork reads from."""

    def __init__(self, url: Url, block: int | str | None) -> None:
        is_hash = isinstance(block, str) and len(block) == 66 and block.startswith("0x")
        if not (block is None or is_hash or (type(block) is int and block >= 0)):
            raise InputError(f"A fork starts at a block's number or hash, not {shown(block)}.")
        self._client, self._lock = Client(url), threading.RLock()
        self._database: sqlite3.Connection | None = None
        self._values: dict[tuple[Child, bytes], bytes | None] = {}
        #: Why the node could not be asked, if the fork goes on from the last run's cache.
        self.offline: NodeError | None = None
        try:
            start = self._start(url, block)
        finally:
            self._client.close()
        self._at, self.block = start["at"], Block.from_json(start["block"])
        self.genesis_hash, self.chain_name = start["genesis"], outside_words(start["name"])
        self.properties = start["properties"]
        self._path = cache_folder() / "forks" / f"{digest(_FORMAT, self._at)}.sqlite"

    def _start(self, url: Url, block: int | str | None) -> Any:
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

        return cached_json(f"forks/{digest(_FORMAT, str(url), block)}", ask, is_current=is_current)

    def _ask_for_start(self, wanted: int | str | None) -> dict[str, object]:
        client = self._client
        if isinstance(wanted, int):
            block_hash = self._hash_at(wanted)
        else:
            block_hash = wanted or client.hash("chain_getFinalizedHead")
        if not block_hash or not (block := client.block(block_hash)):
            raise InputError(f"The node at {client.name} has no block {shown(wanted)}.")
        # A node may repeat the URL's key in these, and they go into the cache.
        name = outside_words(str(client.request("system_chain")))
        given = client.request("system_properties")
        pairs = given.items() if isinstance(given, dict) else ()
        properties = dict(pair for pair in pairs if hide(json.dumps(pair)) == json.dumps(pair))
        # A test can seed one of our own nodes, so there a block's hash does not fix its state.
        is_ours = client.request("system_name") == "chainjig"
        at = client.hash("dev_pinState", block.hash) if is_ours else block.hash
        start = {"at": at, "block": block.as_json(), "name": name, "properties": properties}
        return start | {"genesis": client.hash("chain_getBlockHash", 0)}

    def close(self) -> None:
        """It opens what it needs again if it is used afterwards."""
        with self._lock:
            self._client.close()
            if self._database is not None:
                self._database.close()
            self._database = None

    def _sql(self, statement: str, *rows: tuple[object, ...]) -> Any:
        """Runs it for each row in one transaction, and gives the last one's first result."""
        with self._lock:
            try:
                if self._database is None:
                    self._database = sqlite3.connect(
                        self._path, timeout=30, check_same_thread=False
                    )
                    # SQLite does not wait its turn to change the journal's mode.
                    with FileLock(self._path.with_suffix(".lock")):
                        self._database.executescript(_TABLES)
                with self._database as database:
                    return [database.execute(statement, row).fetchone() for row in rows][-1]
            except (sqlite3.Error, OSError) as error:
                raise ChainjigError(
                    f"The fork's cache cannot be used: {error}. Delete {self._path}."
                ) from None

    def _remembered(self, question: str, ask: Callable[[], object]) -> object:
        if row := self._sql("SELECT answer FROM answers WHERE question = ?", (question,)):
            return json.loads(row[0])
        if (answer := ask()) is not None:
            self._sql("REPLACE INTO answers VALUES (?, ?)", (question, json.dumps(answer)))
        return answer

    def _hash_at(self, number: int) -> str | None:
        found = self._client.data("chain_getBlockHash", number)
        return None if found is None else to_hex(found)

    def earlier_hash(self, number: int) -> str | None:
        """Gives the hash of a block before the fork's first."""
        if not 0 < number < self.block.number:
            return None if number else str(self.genesis_hash)
        found = self._remembered(f"hash {number}", lambda: self._hash_at(number))
        return found if isinstance(found, str) else None

    def earlier_block(self, block_hash: str) -> Block | None:
        def ask() -> object:
            return (block := self._client.block(block_hash)) and block.as_json()

        found = self._remembered(f"block {block_hash}", ask)
        block = Block.from_json(found) if found else None
        return block if block and block.number < self.block.number else None

    def _ask(self, send: Callable[..., T], method: str, child: Child, *params: object) -> T:
        if child is None:
            return send(f"state_{method}", *params, self._at)
        return send(f"childstate_{method}", to_hex(CHILD_ROOTS + child), *params, self._at)

    def get(self, key: bytes, child: Child) -> bytes | None:
        if (child, key) not in self._values:
            where = _trie_name(child), key
            row = self._sql("SELECT value FROM entries WHERE trie = ? AND key = ?", where)
            if row is None:
                row = (self._ask(self._client.data, "getStorage", child, to_hex(key)),)
                self._sql("REPLACE INTO entries VALUES (?, ?, ?)", where + row)
            self._values[child, key] = row[0]
        return self._values[child, key]

    def keys(self, prefix: bytes, after: bytes | None, child: Child) -> Iterator[bytes]:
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
        """A stored page lists every key from `after` to `last`, or to the end if that is null."""
        row = self._sql(
            "SELECT keys FROM pages WHERE trie = ? AND after <= ? AND (last IS NULL OR last > ?)"
            " ORDER BY after DESC",
            (_trie_name(child), after, after),
        )
        if row is not None:
            return [key for key in map(bytes.fromhex, row[0].split()) if key > after]
        keys = self._ask(self._client.keys, "getKeysPaged", child, "0x", _PAGE, to_hex(after))
        if keys and keys[0] <= after:
            raise self._client.nonsense("state_getKeysPaged", keys)
        if child is None:
            self._read_ahead([key for key in keys if key[:32] == after[:32]])
        # Only an empty page shows the end: a node may send fewer keys than it was asked for.
        page = _trie_name(child), after, keys[-1] if keys else None, " ".join(map(bytes.hex, keys))
        self._sql("REPLACE INTO pages VALUES (?, ?, ?, ?)", page)
        return keys

    def _read_ahead(self, keys: list[bytes]) -> None:
        """Whoever walks a map reads its values next, and one request is far quicker than many."""
        if len(keys) < 2:
            return
        found: Any = self._client.request("state_queryStorageAt", list(map(to_hex, keys)), self._at)
        try:
            changes = {from_hex(k): from_hex(v) for group in found for k, v in group["changes"]}
            rows = [(_trie_name(None), key, changes[key]) for key in keys]
        except (LookupError, TypeError, ValueError):
            raise self._client.nonsense("state_queryStorageAt", found) from None
        self._sql("REPLACE INTO entries VALUES (?, ?, ?)", *rows)


def _trie_name(child: Child) -> bytes:
    return b"" if child is None else CHILD_ROOTS + child


class ForkedState(State):
    """Its own tries hold only what has changed, each value marked as written or deleted."""

    def __init__(self, remote: Remote) -> None:
        super().__init__()
        self._remote = remote

    def get(self, key: bytes, child: Child = None) -> bytes | None:
        marked = super().get(key, child)
        if marked is None:
            return self._remote.get(key, child)
        return None if marked == _DELETED else marked[1:]

    def keys(
        self, prefix: bytes = b"", after: bytes | None = None, child: Child = None
    ) -> Iterator[bytes]:
        both = super().keys(prefix, after, child), self._remote.keys(prefix, after, child)
        unique = (key for key, _ in itertools.groupby(heapq.merge(*both)))
        return (key for key in unique if State.get(self, key, child) != _DELETED)

    def root(self, child: Child = None) -> bytes:
        """A real root would take the whole state. This one differs whenever the state does."""
        if child is None:
            start = from_hex(self._remote.block.state_root)
        else:
            start = self._remote.get(CHILD_ROOTS + child, None) or trie.root(None)
        return start if self._trie(child) is None else blake2_256(start + super().root(child))

    def updated(self, changes: Changes, version: int) -> Self:
        marked = {
            child: {key: _DELETED if v is None else _WRITTEN + v for key, v in entries.items()}
            for child, entries in changes.items()
        }
        return super().updated(marked, version=1)

    def _child_entry(self, node: trie.TrieNode | None) -> bytes | None:
        return _WRITTEN + trie.root(node)
