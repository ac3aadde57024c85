"""What forks have read, kept on disk: a database for each block, and each runtime once.

The files of one block share the name before their first dot. One of them, the block's mark, has
the chain's name after it. The mark's time is that of the last use, and its text says whether the
block was asked for, or was only the head at the time.
"""

import json
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from chainjig.core.cache import cached, digest
from chainjig.core.errors import ChainjigError
from chainjig.core.files import private_folder

#: The databases' format. Raise it with any change to the meaning of a table.
FORMAT = 1
#: Past this size, the blocks that were used longest ago are dropped.
MOST_BYTES = 2**30
#: How many of a chain's past heads stay. Workers of one run may each have found another.
KEPT_HEADS = 4
# A small file counts as this much, which limits their number too.
_LEAST_BYTES = 2**16
_PINNED = "pinned"
_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS entries (trie, key, value, PRIMARY KEY (trie, key));
CREATE TABLE IF NOT EXISTS pages (trie, after, last, keys, PRIMARY KEY (trie, after));
CREATE TABLE IF NOT EXISTS answers (question PRIMARY KEY, answer);
CREATE TABLE IF NOT EXISTS reads (key, page_size, PRIMARY KEY (key, page_size));
"""

#: A key of the main trie, and how many keys after it were listed. With 0, its value was read.
Read = tuple[bytes, int]


class BlockCache:
    """The part of one block's state that forks have read. `trie` is empty for the main one."""

    def __init__(self, genesis_hash: str, block_hash: str, *, is_pinned: bool) -> None:
        self._chain, self._lock = digest(genesis_hash), threading.RLock()
        self._database: sqlite3.Connection | None = None
        try:
            self._folder = private_folder("forks")
            self._path = self._folder / f"{digest(FORMAT, block_hash)}.sqlite"
            self._mark(is_pinned=is_pinned)
        except OSError as error:
            raise ChainjigError(
                f"A fork cannot write to the cache: {error}. Set CHAINJIG_CACHE to another folder."
            ) from None

    def _mark(self, *, is_pinned: bool) -> None:
        mark = self._path.with_suffix(f".{self._chain}")
        # Nothing says that a database with no mark was only a head.
        if is_pinned or (self._path.exists() and not mark.exists()):
            mark.write_text(_PINNED)
        mark.touch()

    def close(self) -> None:
        """Close the database. The next use opens it again."""
        with self._lock:
            if self._database is not None:
                self._database.close()
            self._database = None

    def _sql(self, statement: str, *rows: tuple[object, ...]) -> Any:
        """Run a statement for each row in one transaction, and give the last one's result."""
        with self._lock:
            try:
                if self._database is None:
                    self._database = sqlite3.connect(
                        self._path, timeout=30, check_same_thread=False
                    )
                    # SQLite does not wait its turn to change the journal's mode.
                    with FileLock(self._path.with_suffix(".lock")):
                        self._database.executescript(_TABLES)
                result = None
                with self._database as database:
                    for row in rows:
                        result = database.execute(statement, row).fetchone()
                return result
            except (sqlite3.Error, OSError) as error:
                raise ChainjigError(
                    f"The fork's cache cannot be used: {error}. Delete {self._path}."
                ) from None

    def answer(self, question: str, ask: Callable[[], object]) -> object:
        """Give the JSON data that `ask` gave before, or else call it. None is never kept."""
        if row := self._sql("SELECT answer FROM answers WHERE question = ?", (question,)):
            return json.loads(row[0])
        if (answer := ask()) is not None:
            self._sql("REPLACE INTO answers VALUES (?, ?)", (question, json.dumps(answer)))
        return answer

    def entry(self, trie: bytes, key: bytes) -> tuple[bytes | None] | None:
        """Give a key's value in a tuple, or None if the key has not been read."""
        row: tuple[bytes | None] | None = self._sql(
            "SELECT value FROM entries WHERE trie = ? AND key = ?", (trie, key)
        )
        return row

    def keep_entries(self, trie: bytes, entries: Iterable[tuple[bytes, bytes | None]]) -> None:
        """Store keys with their values. None records that a key has none."""
        self._sql("REPLACE INTO entries VALUES (?, ?, ?)", *((trie, *entry) for entry in entries))

    def keys_after(self, trie: bytes, after: bytes) -> list[bytes] | None:
        """Give the next keys, which are none at the trie's end. None means that no page tells."""
        row = self._sql(
            "SELECT keys FROM pages WHERE trie = ? AND after <= ? AND (last IS NULL OR last > ?)"
            " ORDER BY after DESC",
            (trie, after, after),
        )
        if row is None:
            return None
        return [key for key in map(bytes.fromhex, row[0].split()) if key > after]

    def keep_page(self, trie: bytes, after: bytes, keys: list[bytes]) -> None:
        """Store the keys that follow `after`.

        Only an empty page shows the end, as a node may send fewer keys than it was asked for.
        """
        row = trie, after, keys[-1] if keys else None, " ".join(map(bytes.hex, keys))
        self._sql("REPLACE INTO pages VALUES (?, ?, ?, ?)", row)

    def code(self, code_hash: str, download: Callable[[], bytes]) -> bytes:
        """Give the runtime with this hash, which all the chain's blocks share."""
        name = digest("code", self._chain, code_hash)
        code = cached(f"forks/{name}", download)
        with suppress(OSError):
            (self._folder / f"{name}.used").touch()
        return code

    def keep_reads(self, reads: Iterable[Read]) -> None:
        """Note what a fork needed, so that a fork at another block can fetch it all at once."""
        self._sql("INSERT OR IGNORE INTO reads VALUES (?, ?)", *reads)

    def earlier_reads(self) -> list[Read]:
        """Give what the latest forks at this chain's other blocks needed, the newest first."""
        reads: list[Read] = []
        for mark in self._other_marks()[: KEPT_HEADS - 1]:
            address = f"{mark.with_suffix('.sqlite').absolute().as_uri()}?mode=rw"
            # Another run may have dropped it. Then the keys are only read one by one.
            with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
                reads += database.execute("SELECT * FROM reads ORDER BY rowid")
        return list(dict.fromkeys(reads))

    def _other_marks(self) -> list[Path]:
        """Give the marks of this chain's other blocks, the one that was used last first."""
        used = {}
        for mark in self._folder.glob(f"*.{self._chain}"):
            with suppress(OSError):
                used[mark] = mark.stat().st_mtime_ns
        others = (mark for mark in used if mark.stem != self._path.stem)
        return sorted(others, key=used.__getitem__, reverse=True)

    def make_room(self) -> None:
        """Drop this chain's old heads, and then what was used longest ago if all is too large."""
        heads = []
        for mark in self._other_marks():
            with suppress(OSError):
                if mark.read_text() != _PINNED:
                    heads.append(mark.stem)
        dropped = set(heads[KEPT_HEADS - 1 :])
        sizes: defaultdict[str, int] = defaultdict(int)
        used: defaultdict[str, int] = defaultdict(int)
        files = {path: path.name.partition(".")[0] for path in self._folder.iterdir()}
        for path, name in files.items():
            with suppress(OSError):
                status = path.stat()
                sizes[name] += max(status.st_size, _LEAST_BYTES)
                used[name] = max(used[name], status.st_mtime_ns)
        total = 0
        for name in sorted(used.keys() - dropped, key=used.__getitem__, reverse=True):
            total += sizes[name]
            if total > MOST_BYTES and name != self._path.stem:
                dropped.add(name)
        for path, name in files.items():
            if name in dropped:
                # A fork that has the file open goes on with it, or on Windows keeps it.
                with suppress(OSError):
                    path.unlink()
