"""Messages, accounts and transactions in cells (crypto/block/block.tlb in the ton repository)."""

import functools
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pytoniq_core import ExternalAddress

from chainjig.ton.cells import dictionaries
from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.bridge import Key, load_address, load_key, store_key, to_cell
from chainjig.ton.cells.raw import MAX_BITS, MAX_REFS, CellError, RawCell, Reader

Status = Literal["nonexistent", "uninitialized", "active", "frozen"]
_STATUSES: tuple[Status, ...] = "uninitialized", "frozen", "active", "nonexistent"
Skip = Literal["no state", "bad state", "no gas", "suspended"]
_SKIPS: tuple[Skip, ...] = "no state", "bad state", "no gas", "suspended"
MASTERCHAIN = 0xFF
SEND_ACTION = 0x0EC3C86D
_SIZE_LENGTH_BITS = 3
_MAX_EXTERNAL_BYTES, _MAX_EXTERNAL_DEPTH = 65535, 512
OVERSIZED = "no node takes an external message of over 65,535 bytes, or 512 cells deep"
_CELLS_THAT_SURELY_FIT, _BOC_HEADER = 400, 16
_ACCOUNTS_KEPT = 16


class StateInit(NamedTuple):
    """The code, data and libraries of an account, or of the message that deploys it."""

    code: RawCell | None
    data: RawCell | None
    libraries: RawCell | None = None
    #: The bits before the references, as a number and a size: the length of a fixed prefix, and
    #: tick and tock.
    head: tuple[int, int] = (0, 2)

    @classmethod
    def load(cls, reader: Reader) -> "StateInit":
        """Read one from a cell. Raises CellError."""
        start = reader.left
        for size in (5, 2):
            if reader.load(1):
                reader.load(size)
        size = start - reader.left
        head = reader.bits >> reader.left & (1 << size) - 1, size
        return cls(reader.load_maybe_ref(), reader.load_maybe_ref(), reader.load_maybe_ref(), head)

    def to_raw(self) -> RawCell:
        """Write it as a cell, whose hash is the address that it deploys to."""
        cell = RawCell(*self.head)
        for part in (self.code, self.data, self.libraries):
            cell.store_maybe_ref(part)
        return cell


class Envelope(NamedTuple):
    """A message. An external one lacks a sender or a receiver."""

    cell: RawCell
    sender: Key | None
    to: Key | None
    body: RawCell
    init: StateInit | None
    value: int = 0
    bounce: bool = False
    bounced: bool = False
    #: Where an outgoing external message says that it goes.
    topic: ExternalAddress | None = None
    #: The event "tick" or "tock", for a transaction that has no message.
    event: str = ""


def read_message(cell: RawCell) -> Envelope:
    """Read an internal or external message. Raises CellError."""
    reader = Reader(cell)
    sender = to = topic = None
    flags = value = 0
    if not reader.load(1):
        flags, sender, to = reader.load(3), load_key(reader), load_key(reader)
        value = reader.load_variable()
        reader.load_maybe_ref()
        reader.load_variable()
        reader.load_variable()
        reader.load(64 + 32)
    elif reader.load(1):
        sender, address = load_key(reader), load_address(reader)
        topic = address if isinstance(address, ExternalAddress) else None
        reader.load(64 + 32)
    else:
        load_address(reader)
        to = load_key(reader)
        reader.load_variable()
    init = None
    if reader.load(1):
        init = StateInit.load(Reader(reader.load_ref()) if reader.load(1) else reader)
    body = reader.load_ref() if reader.load(1) else reader.load_rest()
    bounce, bounced = bool(flags & 2), bool(flags & 1)
    return Envelope(cell, sender, to, body, init, value, bounce, bounced, topic)


def draft_message(
    to: Key, value: int, body: RawCell, init: StateInit | None, *, bounce: bool
) -> RawCell:
    """Write an internal message for a wallet. The chain fills in sender, fees and times."""
    cell = RawCell(0b0110 if bounce else 0b0100, 4)
    cell.store(0, 2)
    store_key(cell, to)
    cell.store_variable(value)
    cell.store(0, 1 + 4 + 4 + 64 + 32)
    return with_content(cell, body, init)


def external_message(to: Key, body: RawCell, init: StateInit | None) -> RawCell:
    """Write an external message to an account, which `init` may deploy."""
    cell = RawCell(0b1000, 4)
    store_key(cell, to)
    cell.store(0, 4)
    crowded = init is not None and cell.size + 3 + init.to_raw().size + body.size > MAX_BITS
    return with_content(cell, body, init, init_apart=crowded)


def is_oversized(external: RawCell) -> bool:
    """Tell whether an external message is too large for a node, which the emulator ignores.

    The limits are those of validator/impl/external-message.cpp.
    """
    if len(external.tree()) < _CELLS_THAT_SURELY_FIT:
        return False
    try:
        cells, depth = _distinct(external)
    except CellError:
        return True
    size = sum(2 + (cell.size + 7) // 8 + 2 * len(cell.refs) for cell in cells)
    return size + _BOC_HEADER > _MAX_EXTERNAL_BYTES or depth >= _MAX_EXTERNAL_DEPTH


def as_bounced(message: Envelope) -> Envelope:
    """Give a message with its flag `bounced` set, and `bounce` cleared."""
    cell = message.cell
    flag = 1 << cell.size - 4
    return read_message(RawCell(cell.bits & ~(flag << 1) | flag, cell.size, *cell.refs))


def with_content(
    cell: RawCell, body: RawCell, init: StateInit | None, *, init_apart: bool = False
) -> RawCell:
    """Add a state and a body to a header, inline where they fit, as wallets' libraries do.

    The layout decides the forward fee.
    """
    cell.store(init is not None, 1)
    if init is not None and init_apart:
        cell.store_maybe_ref(init.to_raw())
    elif init is not None:
        cell.store(0, 1)
        cell.store_content(init.to_raw())
    fits = cell.size + body.size < MAX_BITS and len(cell.refs) + len(body.refs) <= MAX_REFS
    if fits and not body.exotic:
        cell.store(0, 1)
        cell.store_content(body)
    else:
        cell.store_maybe_ref(body)
    return cell


class AccountState(NamedTuple):
    """An account, as a ShardAccount holds it."""

    status: Status = "nonexistent"
    balance: int = 0
    init: StateInit | None = None
    extra_currencies: RawCell | None = None
    frozen_hash: int = 0
    #: When its storage was last paid for. From 0, its next transaction pays nothing.
    last_paid: int = 0
    debt: int | None = None
    end_of_last_transaction: int = 0
    #: The hash and the logical time of its last transaction.
    last_transaction: int = 0

    @staticmethod
    @functools.lru_cache(maxsize=_ACCOUNTS_KEPT)
    def of(shard_account: str) -> "AccountState":
        """Read a BOC in base64. The cells that it gives are shared, and must not be changed."""
        root = from_base64(shard_account)
        reader = Reader(root.refs[0])
        if not reader.load(1):
            return AccountState(last_transaction=root.bits)
        load_key(reader)
        for _ in range(2):
            reader.load_variable(_SIZE_LENGTH_BITS)
        reader.load(256 if reader.load(3) else 0)
        last_paid = reader.load(32)
        debt = reader.load_variable() if reader.load(1) else None
        end, balance, extra = reader.load(64), reader.load_variable(), reader.load_maybe_ref()
        status: Status = "uninitialized"
        init, frozen_hash = None, 0
        if reader.load(1):
            status, init = "active", StateInit.load(reader)
        elif reader.load(1):
            status, frozen_hash = "frozen", reader.load(256)
        return AccountState(
            status, balance, init, extra, frozen_hash, last_paid, debt, end, root.bits
        )

    def to_boc(self, key: Key) -> str:
        """Write the account as a ShardAccount in base64, with its storage counted anew."""
        storage = RawCell(self.end_of_last_transaction, 64)
        storage.store_variable(self.balance)
        storage.store_maybe_ref(self.extra_currencies)
        if self.init is not None:
            storage.store(1, 1)
            storage.store_content(self.init.to_raw())
        elif self.status == "frozen":
            storage.store(1 << 256 | self.frozen_hash, 258)
        else:
            storage.store(0, 2)
        account = RawCell(1, 1)
        store_key(account, key)
        # Extra currencies are stored for free.
        refs = storage.refs if self.extra_currencies is None else storage.refs[1:]
        paid_for = RawCell(0, storage.size, *refs)
        cells, _ = _distinct(paid_for)
        for amount in (len(cells), sum(cell.size for cell in cells)):
            account.store_variable(amount, _SIZE_LENGTH_BITS)
        account.store(self.last_paid, 3 + 32)
        account.store(self.debt is not None, 1)
        if self.debt is not None:
            account.store_variable(self.debt)
        account.store_content(storage)
        return RawCell(self.last_transaction, 256 + 64, account).to_boc()


def _distinct(root: RawCell) -> tuple[list[RawCell], int]:
    """Give a tree's cells with equal ones once, as they are stored, and its depth.

    Raises CellError for a tree that no chain could hold.
    """
    distinct: dict[object, RawCell] = {}
    first_equal: dict[RawCell, RawCell] = {}
    depths: dict[RawCell, int] = {}
    for cell in reversed(root.tree()):
        content = cell.exotic, cell.bits, cell.size, *[first_equal[child] for child in cell.refs]
        first_equal[cell] = distinct.setdefault(content, cell)
        depths[cell] = max([depths[child] + 1 for child in cell.refs], default=0)
    if depths[root] >= _MAX_EXTERNAL_DEPTH or any(cell.exotic for cell in depths):
        # Hashing is slow, and only these trees can fail it or be deeper than they look.
        depths[root] = to_cell(root).get_depth()
    return list(distinct.values()), depths[root]


@dataclass(slots=True)
class Outcome:
    """What a transaction did."""

    logical_time: int
    status_before: Status
    status_after: Status
    fees: int
    sent: list[Envelope] = field(default_factory=list)
    storage_fee: int = 0
    deleted_for_debt: bool = False
    #: Why the code did not run, if it did not.
    skipped: Skip | None = None
    computed: bool = False
    exit_code: int | None = None
    gas_used: int = 0
    gas_fee: int = 0
    #: The result of the action phase, or None if there was none.
    action_code: int | None = None
    forward_fees: int = 0
    skipped_actions: int = 0
    #: Whether a bounce was due, and there was too little to pay for it.
    bounce_lost: bool = False
    bounce_due: bool = False
    #: The whole forward fee of that bounce.
    bounce_fee: int = 0
    #: How many instructions ran.
    steps: int = 0
    #: After a failed action phase, its fine and the index of the action that failed.
    action_fees: int = 0
    failed_action: int = 0
    #: How many of the actions that were done send nothing.
    special_actions: int = 0
    #: The messages that the action phase made, also if it then failed, and their whole size.
    messages_created: int = 0
    message_cells: int = 0
    message_bits: int = 0


def read_transaction(boc: str) -> Outcome:
    """Read what a transaction did from its BOC in base64."""
    root = from_base64(boc)
    reader = Reader(root)
    logical_time = reader.load(4 + 256 + 64) % 2**64
    statuses = reader.load(256 + 64 + 32 + 15 + 2 + 2)
    before, after = _STATUSES[statuses >> 2 & 3], _STATUSES[statuses & 3]
    outcome = Outcome(logical_time, before, after, reader.load_variable())
    # The first reference has the message that came and a dictionary of those that left, if any.
    if root.refs[0].bits & 1:
        for _, _, value in dictionaries.leaves(root.refs[0].refs[-1], 15):
            outcome.sent.append(read_message(value.load_ref()))
    _read_phases(Reader(root.refs[-1]), outcome)
    return outcome


def _read_phases(reader: Reader, outcome: Outcome) -> None:
    is_tick_tock = reader.load(4) >> 1
    if is_tick_tock or reader.load(2) & 1:
        outcome.storage_fee = reader.load_variable()
        _maybe_coins(reader)
        outcome.deleted_for_debt = _deletes(reader)
    if not is_tick_tock and reader.load(1):
        _maybe_coins(reader)
        reader.load_variable()
        reader.load_maybe_ref()
    if reader.load(1):
        outcome.computed = bool(reader.load(3) >> 2)
        outcome.gas_fee, details = reader.load_variable(), Reader(reader.load_ref())
        outcome.gas_used = details.load_variable(_SIZE_LENGTH_BITS)
        details.load_variable(_SIZE_LENGTH_BITS)
        if details.load(1):
            details.load_variable(2)
        details.load(8)
        outcome.exit_code = details.load_signed(32)
        if details.load(1):
            details.load(32)
        outcome.steps = details.load(32)
    else:
        outcome.skipped = _SKIPS[reader.load(2)]
        if outcome.skipped == "suspended":
            reader.load(1)
    if (cell := reader.load_maybe_ref()) is not None:
        _read_action_phase(Reader(cell), outcome)
    if not is_tick_tock and reader.load(2) & 1:
        _read_bounce_phase(reader, outcome)


def _read_action_phase(reader: Reader, outcome: Outcome) -> None:
    reader.load(3)
    _deletes(reader)
    outcome.forward_fees, outcome.action_fees = _maybe_coins(reader), _maybe_coins(reader)
    outcome.action_code = reader.load_signed(32)
    outcome.failed_action = reader.load(32) if reader.load(1) else 0
    outcome.special_actions = reader.load(16 + 16) & 0xFFFF
    outcome.skipped_actions, outcome.messages_created = reader.load(16), reader.load(16)
    reader.load(256)
    outcome.message_cells = reader.load_variable(_SIZE_LENGTH_BITS)
    outcome.message_bits = reader.load_variable(_SIZE_LENGTH_BITS)


def _read_bounce_phase(reader: Reader, outcome: Outcome) -> None:
    outcome.bounce_due, outcome.bounce_lost = True, not reader.load(1)
    if outcome.bounce_lost and not reader.load(1):
        return
    for _ in range(2):
        reader.load_variable(_SIZE_LENGTH_BITS)
    outcome.bounce_fee = reader.load_variable()
    if not outcome.bounce_lost:
        outcome.bounce_fee += reader.load_variable()


def _maybe_coins(reader: Reader) -> int:
    return reader.load_variable() if reader.load(1) else 0


def _deletes(reader: Reader) -> bool:
    """Read a phase's change of status, and tell whether it is a deletion."""
    return bool(reader.load(1) and reader.load(1))
