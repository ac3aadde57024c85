"""Extrinsics that wait for a block, or for an earlier nonce."""

from collections.abc import Callable
from dataclasses import dataclass

from chainjig.substrate.errors import CodecError, InvalidTransactionError, RuntimeCallError
from chainjig.substrate.runtime.validity import Validity
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.wire import to_hex

#: As `author_submitAndWatchExtrinsic` reports it: `ready`, or `{"inBlock": hash}`.
Status = str | dict[str, str]
Watcher = Callable[[Status], None]

ALREADY_IMPORTED, PRIORITY_TOO_LOW = "AlreadyImported", "TooLowPriority"


@dataclass(eq=False)
class Pending:
    data: bytes
    validity: Validity
    watcher: Watcher
    is_ready: bool = False


class Pool:
    def __init__(self) -> None:
        self.pending: list[Pending] = []

    def add(self, new: Pending) -> None:
        if any(old.data == new.data for old in self.pending):
            raise InvalidTransactionError(ALREADY_IMPORTED, "Transaction Already Imported")
        tags = set(new.validity.provides)
        rivals = [old for old in self.pending if not tags.isdisjoint(old.validity.provides)]
        ours, theirs = new.validity.priority, sum(old.validity.priority for old in rivals)
        if rivals and ours <= theirs:
            words = f"Priority is too low: ({theirs} vs {ours})"
            raise InvalidTransactionError(PRIORITY_TOO_LOW, words)
        for old in rivals:
            self.remove(old, {"usurped": to_hex(blake2_256(new.data))})
        self.pending.append(new)
        if new not in self.ready():
            new.watcher("future")

    def remove(self, entry: Pending, *statuses: Status) -> None:
        self.pending.remove(entry)
        for status in statuses:
            entry.watcher(status)

    def ready(self) -> list[Pending]:
        """In the order for a block: by priority, but each after those that it needs."""
        waiting = sorted(self.pending, key=lambda entry: -entry.validity.priority)
        provided: set[bytes] = set()
        ready = []
        while entry := next((e for e in waiting if provided.issuperset(e.validity.requires)), None):
            waiting.remove(entry)
            ready.append(entry)
            provided.update(entry.validity.provides)
            if not entry.is_ready:
                entry.is_ready = True
                entry.watcher("ready")
        return ready

    def revalidate(self, validate: Callable[[bytes], Validity]) -> None:
        for entry in list(self.pending):
            try:
                entry.validity = validate(entry.data)
            # After an upgrade, the runtime may not even decode it.
            except (InvalidTransactionError, CodecError, RuntimeCallError):
                self.remove(entry, "invalid")

    def clear(self, status: str) -> None:
        for entry in list(self.pending):
            self.remove(entry, status)
