"""All that the network remembers. One journal covers it, so any request can be undone."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from chainjig.core.run import Run
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.proxies import StorageType
from chainjig.genlayer.sdk.storage.cells import Region
from chainjig.genlayer.sdk.storage.root import CODE, UPGRADERS
from chainjig.genlayer.sdk.storage.tree_map import KeyIndex
from chainjig.genlayer.studio.records import Record
from chainjig.genlayer.studio.signed import ZERO_ADDRESS
from chainjig.genlayer.studio.validators import Profile
from chainjig.genlayer.vm.program import Program, program_for
from chainjig.genlayer.vm.source import Source, source_of_code
from chainjig.genlayer.vm.world import World

K = TypeVar("K")


class State(World):
    """The embedded network's contracts, balances, transactions and validators.

    Contracts stand in their accepted state. The final one is that, less the open records.
    """

    time_limit_setting = "it with the call chainjig_setTimeLimit, or --time-limit on a server"

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run
        self.records: dict[str, Record] = {}
        self.nonces: dict[bytes, int] = {}
        #: What a contract's messages will take from it when their transactions are final.
        self.promised: dict[bytes, int] = {}
        #: The validators that clients have created, by number.
        self.validators: dict[int, Profile] = {}
        #: Whether every view is to see the final state.
        self.final_only = False
        self._queues: dict[tuple[bytes, int], str] = {}
        #: For each contract, the positions of its transactions that are not final.
        self._open: dict[bytes, range] = {}
        self._rewound: dict[bytes, bool] = {}
        self._sources: dict[bytes, Source] = {}

    def add(self, table: dict[K, int], key: K, amount: int) -> int:
        """Add to a number in a table, and give the number as it was before."""
        before = table.get(key, 0)
        if amount:
            self.journal.set(table, key, before + amount)
        return before

    # Code

    def name_source(self, source: Source) -> None:
        """Register a source, so that tracebacks show the file that a deploy's bytes came from."""
        self._sources[program_for(source).code] = source

    def program_of(self, code: bytes, near: Source | None = None) -> Program:
        """Give the program for some code, named after its file if that is known or close by."""
        # A server is often started in the project whose contracts it is sent.
        near = near or Source(str(Path("contracts").absolute()), (), "")
        return program_for(self._sources.get(code) or source_of_code(code, near))

    # Randomness

    def nondet_entropy(self) -> random.Random:
        """Give a block's stream of random numbers, seeded from the running test."""
        return random.Random(self.run.scope.seed("block"))

    def new_address(self) -> Address:
        """Choose an unused address for a contract, seeded from the running test."""
        while True:
            raw = hashlib.sha256(self.run.scope.seed("contract").encode()).digest()[: Address.SIZE]
            if raw not in self._open:
                return Address(raw)

    # Each contract's queue of transactions

    def save(self, record: Record) -> Record:
        """Store a record in place of its earlier version, and give it back."""
        self.journal.set(self.records, record.hash, record)
        return record

    def enqueue(self, record: Record) -> Record:
        """Put a transaction at the end of its contract's queue, and give it with its position."""
        raw = record.request.to.as_bytes
        positions = self._open.get(raw, range(0))
        self.journal.set(self._queues, (raw, positions.stop), record.hash)
        self.journal.set(self._open, raw, range(positions.start, positions.stop + 1))
        return record._replace(position=positions.stop)

    def first_record(self, address: Address) -> Record | None:
        """Give the first transaction to an address, which is its deploy, or None."""
        return self.records.get(self._queues.get((address.as_bytes, 0), ""))

    def open_records(self, address: Address, start: int = 0) -> Iterator[Record]:
        """Give a contract's transactions that are not final, oldest first, from a position on."""
        positions = self._open.get(address.as_bytes, range(0))
        for position in range(max(start, positions.start), positions.stop):
            yield self.records[self._queues[address.as_bytes, position]]

    def close(self, oldest: Record) -> Record:
        """Make a contract's oldest open transaction final, and give its new record."""
        raw = oldest.request.to.as_bytes
        self.journal.set(self._open, raw, self._open[raw][1:])
        return self.save(oldest._replace(is_final=True, changes=()))

    def take_back(self, records: list[Record]) -> None:
        """Undo a contract's latest transactions, and leave those of others in place."""
        for record in reversed(records):
            self.journal.take_back(record.changes)

    @contextmanager
    def viewed(self, address: Address, state: int) -> Iterator[None]:
        """Show a contract without its open transactions, if a view asks for the final state."""
        final = self.final_only or state == StorageType.LATEST_FINAL
        if not final or address.as_bytes in self._rewound:
            yield
            return
        mark = len(self.journal.entries)
        try:
            self.journal.set(self._rewound, address.as_bytes, value=True)
            self.take_back(list(self.open_records(address)))
            yield
        finally:
            self.journal.undo_to(mark)

    def fingerprint(self, address: Address) -> bytes:
        """Give a hash of a contract's code, upgraders and fields, equal for equal storage."""
        account = self.accounts[address.as_bytes]
        content = account.root[CODE], account.root.get(UPGRADERS, ()), _content(account.fields)
        return hashlib.sha256(ascii(content).encode()).digest()


def _content(value: object) -> object:
    """Give stored cells as plain data. One that holds zero is as if it was never written."""
    if isinstance(value, Region):
        return [(at, held) for at in sorted(value) if (held := _content(value[at]))]
    if isinstance(value, KeyIndex):
        return list(value)
    if isinstance(value, tuple):
        parts = [_content(part) for part in value]
        return parts if any(parts) else None
    if isinstance(value, int):
        return value and hex(value)
    return None if value == ZERO_ADDRESS else value
