"""Extrinsics that wait for a block, for an earlier nonce, or for their block to be final.

The rules and limits are those of `graph` in polkadot-sdk's sc-transaction-pool.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from chainjig.substrate.errors import CodecError, InvalidTransactionError, RuntimeCallError
from chainjig.substrate.runtime.validity import Validity
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.wire import to_hex
from chainjig.substrate.state.blocks import Block

#: An extrinsic's status as a node reports it, such as `ready` or `{"inBlock": hash}`.
Status = str | dict[str, str]
Watcher = Callable[[Status], None]

BANNED, ALREADY_IMPORTED = "TemporarilyBanned", "AlreadyImported"
PRIORITY_TOO_LOW, FULL, NO_TAGS = "TooLowPriority", "ImmediatelyDropped", "NoTagsProvided"

_BAN_MILLISECONDS = 30 * 60 * 1000


@dataclass
class _Queue:
    """The limits for the ready extrinsics or for the future ones, and how much they now take."""

    most: int
    most_bytes: int
    count: int = 0
    size: int = 0


@dataclass(eq=False)
class Pending:
    """An extrinsic in the pool."""

    data: bytes
    validity: Validity
    watcher: Watcher
    is_ready: bool = False
    #: How many blocks have left it out because of a migration.
    blocks_waited: int = 0


class Pool:
    """A node's pool. `now` gives the chain's time in milliseconds, by which bans end."""

    def __init__(self, now: Callable[[], int]) -> None:
        self._now = now
        #: The waiting extrinsics, by their bytes, in the order of their arrival.
        self.pending: dict[bytes, Pending] = {}
        self._providers: dict[bytes, Pending] = {}
        self._ready, self._future = _Queue(8192, 20 * 2**20), _Queue(512, 2**20)
        self._banned_until: dict[bytes, int] = {}
        self._in_blocks: list[tuple[Block, Watcher]] = []

    @property
    def has_ready(self) -> bool:
        """Whether the next block would take an extrinsic."""
        return self._ready.count > 0

    def provides(self, tag: bytes) -> bool:
        """Tell whether an extrinsic that is ready provides this tag."""
        return tag in self._providers and self._providers[tag].is_ready

    def refuse_banned(self, extrinsic: bytes) -> None:
        """Raise for an extrinsic that was lately included or found invalid."""
        until = self._banned_until.get(blake2_256(extrinsic))
        if until is not None and self._now() < until:
            raise InvalidTransactionError(BANNED, "Transaction is temporarily banned")

    def ban(self, extrinsic: bytes) -> None:
        """Refuse these bytes for the next half hour of the chain's time."""
        self._banned_until[blake2_256(extrinsic)] = self._now() + _BAN_MILLISECONDS

    def add(self, new: Pending) -> None:
        """Take an extrinsic, in place of those of lower priority that provide its tags."""
        if new.data in self.pending:
            raise InvalidTransactionError(ALREADY_IMPORTED, "Transaction Already Imported")
        if not new.validity.provides:
            raise InvalidTransactionError(NO_TAGS, "No tags provided")
        replaced = {self._providers[tag] for tag in new.validity.provides if tag in self._providers}
        ours, theirs = new.validity.priority, sum(old.validity.priority for old in replaced)
        if replaced and ours <= theirs:
            words = f"Priority is too low: ({theirs} vs {ours})"
            raise InvalidTransactionError(PRIORITY_TOO_LOW, words)
        new.is_ready = all(map(self.provides, new.validity.requires))
        queue = self._queue_of(new)
        count, size = queue.count - len(replaced) + 1, queue.size + len(new.data)
        if count > queue.most or size > queue.most_bytes:
            self.ban(new.data)
            raise InvalidTransactionError(FULL, "Immediately Dropped")
        for old in replaced:
            self.remove(old, {"usurped": to_hex(blake2_256(new.data))})
        self._enter(new)
        new.watcher("ready" if new.is_ready else "future")
        if replaced or (new.is_ready and self._future.count):
            self._update_readiness()

    def _enter(self, entry: Pending) -> None:
        self.pending[entry.data] = entry
        self._providers |= dict.fromkeys(entry.validity.provides, entry)
        self._count(entry, 1)

    def _queue_of(self, entry: Pending) -> _Queue:
        return self._ready if entry.is_ready else self._future

    def _count(self, entry: Pending, sign: int) -> None:
        queue = self._queue_of(entry)
        queue.count += sign
        queue.size += sign * len(entry.data)

    def remove(self, entry: Pending, *statuses: Status) -> None:
        """Take an extrinsic out, and tell its watcher these statuses."""
        del self.pending[entry.data]
        for tag in entry.validity.provides:
            self._providers.pop(tag, None)
        self._count(entry, -1)
        for status in statuses:
            entry.watcher(status)

    def reject(self, entry: Pending) -> None:
        """Drop and ban an extrinsic that has turned out invalid."""
        self.ban(entry.data)
        self.remove(entry, "invalid")

    def mark_included(self, entry: Pending, block: Block) -> None:
        """Move an extrinsic to those that wait for finality."""
        self.ban(entry.data)
        self.remove(entry, {"inBlock": block.hash})
        self._in_blocks.append((block, entry.watcher))

    def mark_final(self, number: int) -> None:
        """Tell the watchers of the extrinsics in the blocks up to this one."""
        while self._in_blocks and self._in_blocks[0][0].number <= number:
            block, watcher = self._in_blocks.pop(0)
            watcher({"finalized": block.hash})

    def ready(self) -> list[Pending]:
        """Give the order for a block: by priority, but each after those that it needs."""
        entries = list(self.pending.values())
        lacking = [set(entry.validity.requires) for entry in entries]
        needers = defaultdict(list)
        for index, tags in enumerate(lacking):
            for tag in tags:
                needers[tag].append(index)
        free = sorted((-e.validity.priority, i) for i, e in enumerate(entries) if not lacking[i])
        ordered = []
        while free:
            _, position = heapq.heappop(free)
            entry = entries[position]
            ordered.append(entry)
            for tag in entry.validity.provides:
                for index in needers.pop(tag, ()):
                    lacking[index].remove(tag)
                    if not lacking[index]:
                        heapq.heappush(free, (-entries[index].validity.priority, index))
        return ordered

    def _update_readiness(self) -> None:
        """Find anew which extrinsics are ready, and tell those for which that has changed."""
        entries, ready = list(self.pending.values()), set(self.ready())
        self._providers = {}
        for queue in (self._ready, self._future):
            queue.count = queue.size = 0
        for entry in entries:
            if entry.is_ready != (entry in ready):
                entry.is_ready = entry in ready
                entry.watcher("ready" if entry.is_ready else "future")
            self._enter(entry)

    def revalidate(self, validate: Callable[[bytes], Validity]) -> None:
        """Check each extrinsic against a new head."""
        if not self.pending:
            return
        for entry in list(self.pending.values()):
            try:
                entry.validity = validate(entry.data)
            # After an upgrade, the runtime may not even decode it.
            except (InvalidTransactionError, CodecError, RuntimeCallError):
                self.reject(entry)
        self._update_readiness()

    def saved(self) -> tuple[tuple[bytes, Validity], ...]:
        """Give the waiting extrinsics, for `restore`."""
        return tuple((entry.data, entry.validity) for entry in self.pending.values())

    def restore(self, saved: Iterable[tuple[bytes, Validity]]) -> None:
        """Drop all that it has and its bans, and take saved extrinsics, which nobody watches."""
        watchers = [entry.watcher for entry in self.pending.values()]
        for watcher in watchers + [watcher for _, watcher in self._in_blocks]:
            watcher("dropped")
        self._in_blocks, self._banned_until = [], {}
        self.pending = {data: Pending(data, validity, unwatched) for data, validity in saved}
        self._update_readiness()


def unwatched(status: Status) -> None:
    """Stand in for the watcher of an extrinsic that has none."""
