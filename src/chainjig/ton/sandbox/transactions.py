"""Messages and transactions, as a test reads them and as a report shows them."""

import functools
from typing import Any, NamedTuple

from pytoniq_core import Address, Cell, ExternalAddress

from chainjig.core.errors import InputError
from chainjig.core.meter import Cost, outcome_name
from chainjig.ton.abi.values import Struct
from chainjig.ton.cells.bridge import Key, address_of, to_cell
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.sandbox.code import Code
from chainjig.ton.sandbox.directory import MOST_CELLS_SHOWN, Decoded, Directory, comment_in
from chainjig.ton.sandbox.execution import Execution
from chainjig.ton.sandbox.layouts import AccountState, Envelope, StateInit, read_transaction
from chainjig.ton.sandbox.state import Libraries
from chainjig.ton.tvm.emulator import LOG, LOG_WITH_PLACES, LONGEST_LOG, Emulator, JobResult
from chainjig.ton.tvm.exit_codes import ACTION_MEANINGS
from chainjig.ton.tvm.machine import Job
from chainjig.ton.units import from_nano

_CUT = "(any earlier prints are lost: the emulator keeps only the last megabyte of its log)"
_WHY_SKIPPED = {
    "no state": "no contract is there",
    "bad state": "the state that the message carries is not that of the address",
    "no gas": "the value is too small to buy gas",
    "suspended": "the address is suspended",
}


class Message:
    """An internal message, or an external one, which has no `sender` or no internal `to`."""

    def __init__(self, envelope: Envelope, parent: "Transaction | None", directory: Directory):
        self._envelope, self._directory = envelope, directory
        #: The transaction that sent it.
        self.parent = parent

    @property
    def sender(self) -> Address | None:
        return None if self._envelope.sender is None else address_of(self._envelope.sender)

    @property
    def to(self) -> Address | ExternalAddress | None:
        return self._envelope.topic if self._envelope.to is None else address_of(self._envelope.to)

    @property
    def value(self) -> int:
        return self._envelope.value

    @property
    def bounce(self) -> bool:
        """Whether it comes back if its transaction fails."""
        return self._envelope.bounce

    @property
    def bounced(self) -> bool:
        """Whether it is one that came back."""
        return self._envelope.bounced

    @property
    def body(self) -> Cell:
        return to_cell(self._envelope.body)

    @property
    def opcode(self) -> int | None:
        """The body's first 32 bits."""
        body = self._envelope.body
        return body.bits >> body.size - 32 if body.size >= 32 else None

    @property
    def comment(self) -> str | None:
        return comment_in(self._envelope.body)

    @property
    def message(self) -> Any:
        """The body as a struct, a comment's text, a raw cell, or None if it is empty."""
        return self._decoded.value

    @property
    def name(self) -> str | None:
        """That of its struct."""
        value, name = self._decoded
        return None if isinstance(value, Cell) else name

    @property
    def _decoded(self) -> Decoded:
        # Not kept, as the test may yet say what its accounts are.
        return self._directory.decode(self._envelope, *self._ends)

    @property
    def _readings(self) -> list[Struct]:
        return self._directory.readings(self._envelope, *self._ends)

    @property
    def _ends(self) -> tuple[Code | None, Code | None]:
        return self.parent._typing if self.parent else None, self._typing

    @property
    def _init(self) -> StateInit | None:
        """What its receiver runs, as far as is known."""
        return self._envelope.init

    @property
    def _typing(self) -> Code | None:
        to, init = self._envelope.to, self._init
        return None if to is None else self._directory.typing(to, init and init.code)

    def __repr__(self) -> str:
        return f"<{action_of(self)}>"


class Delivery(Message, Execution):
    """A message that the emulator was given."""

    def __init__(
        self,
        message: Message,
        job: Job,
        result: JobResult,
        emulator: Emulator,
        libraries: Libraries,
    ) -> None:
        super().__init__(message._envelope, message.parent, message._directory)
        self._job, self._emulator, self._libraries = job, emulator, libraries
        self._end_of_log, self.exit_code = result.log, result.exit_code
        if result.transaction is not None:
            self._outcome = read_transaction(result.transaction)
            self.exit_code = self._outcome.exit_code

    @functools.cached_property
    def _before(self) -> AccountState:
        return AccountState.of(self._job.account)

    @property
    def _init(self) -> StateInit | None:
        return self._before.init or self._envelope.init

    def _log(self, *, places: bool) -> str:
        log = self._emulator.run_transaction(self._job, LOG_WITH_PLACES if places else LOG).log
        is_cut = not places and len(log.encode()) >= LONGEST_LOG
        return f"#DEBUG#: {_CUT}\nexecute \n{log}" if is_cut else log

    def _cells(self) -> list[RawCell | None]:
        code, data = self._init[:2] if self._init else (None, None)
        return [code, data, self._envelope.cell]


class Transaction(Delivery):
    """A message, and what became of it."""

    @property
    def _failure_code(self) -> int | None:
        return self.action_code or self.exit_code

    @property
    def success(self) -> bool:
        """False if its code threw or could not run, or the actions that it asked for failed."""
        # The chain calls a throw after a commit a success, though the rest of the job is not done.
        return (
            self.exit_code in (0, 1) and self._outcome.action_code == 0
        ) or self._is_only_payment()

    def _is_only_payment(self) -> bool:
        """Whether the money stays where no code had anything to do with it."""
        message, outcome = self._envelope, self._outcome
        if message.bounce or message.to is None or message.sender is None:
            return False
        label = self._directory.labels.get(message.to)
        if label and label.is_treasury:
            return True
        if outcome.status_before == "active" or message.init or outcome.skipped == "suspended":
            return False
        return not (label and label.code and (message.body.size or message.body.refs))

    @property
    def gas_used(self) -> int:
        return self._outcome.gas_used

    @property
    def fees(self) -> int:
        """Its `total_fees`. The messages that it sent carry the rest of their own fees."""
        return self._outcome.fees

    @property
    def storage_fee(self) -> int:
        return self._outcome.storage_fee

    @property
    def gas_fee(self) -> int:
        return self._outcome.gas_fee

    @property
    def forward_fees(self) -> int:
        """The whole fees of the messages that its code sent."""
        return self._outcome.forward_fees

    @property
    def action_code(self) -> int | None:
        """The result of its action phase: 0 if that succeeded, None if there was none."""
        return self._outcome.action_code

    @property
    def ignored_actions(self) -> int:
        """How many of its actions failed and were passed over, as a send's mode 2 allows."""
        return self._outcome.skipped_actions

    @property
    def skipped(self) -> str | None:
        """Why no code ran: "no state", "bad state", "no gas" or "suspended"."""
        return self._outcome.skipped

    @property
    def deployed(self) -> bool:
        return self._outcome.status_before != "active" and self._outcome.status_after == "active"

    @property
    def destroyed(self) -> bool:
        outcome = self._outcome
        existed = outcome.status_before != "nonexistent" or outcome.computed
        return existed and outcome.status_after == "nonexistent"

    @property
    def logical_time(self) -> int:
        return self._outcome.logical_time

    @property
    def now(self) -> int:
        return self._job.time

    @property
    def sent(self) -> list[Message]:
        """Every message that it sent, in order."""
        return [Message(envelope, self, self._directory) for envelope in self._outcome.sent]

    @property
    def external_out(self) -> list[Message]:
        """The messages that it sent out of the chain, such as logs."""
        return [message for message in self.sent if message._envelope.to is None]

    def __repr__(self) -> str:
        return f"<{action_of(self)}  {result_of(self)}>"


def exit_code_names_of(run: Delivery) -> dict[int, list[str]]:
    label = run._directory.labels.get(run._envelope.to or 0)
    return label.code.exit_code_names if label and label.code else run._exit_code_names


class Facts(NamedTuple):
    """What a search reads of a delivery, beside what a test can."""

    to: Key
    job: Job
    log: str
    #: Whether what its code stored was kept.
    computed: bool


def facts_of(run: Delivery) -> Facts:
    to, computed = run._envelope.to or 0, isinstance(run, Transaction) and run._outcome.computed
    return Facts(to, run._job, run._end_of_log, computed)


def receiver_of(message: Message) -> str:
    envelope, init = message._envelope, message._init
    if envelope.to is None:
        topic = envelope.topic
        return "external" if topic is None else f"external {topic.external_address or 0:#x}"
    return message._directory.name(envelope.to, init and init.code)


def body_of(message: Message) -> str:
    body = message._envelope.body
    try:
        if body.unfolded_size() > MOST_CELLS_SHOWN:
            return f"({len(body.tree()):,} cells, which hold too much to show)"
        value, name = message._decoded
    except InputError:
        return f"({len(body.tree()):,} cells, which nest too deeply to show)"
    text = "(empty)" if value is None else message._directory.show(value)
    if isinstance(value, Cell) and name:
        text = f"malformed {name} {text}"
    return f"bounced {text}" if message.bounced else text


def action_of(message: Message) -> str:
    envelope = message._envelope
    if envelope.sender is None:
        sender = "external"
    elif message.parent:
        sender = receiver_of(message.parent)
    else:
        sender = message._directory.name(envelope.sender)
    internal = envelope.sender is not None and envelope.to is not None
    value = f", {from_nano(message.value)} TON" if internal else ""
    return f"{sender} -> {receiver_of(message)}: {body_of(message)}{value}"


def fault_of(transaction: Transaction) -> str | None:
    """Also for one that counts as a success."""
    outcome = transaction._outcome
    if outcome.skipped:
        frozen = outcome.skipped == "no state" and outcome.status_after == "frozen"
        reason = "the account is frozen" if frozen else _WHY_SKIPPED[outcome.skipped]
        return f"no code ran, as {reason}"
    if not outcome.computed:
        return transaction._exit_text()
    faults = [f"{transaction._exit_text()} after a commit"] if _threw(transaction) else []
    if code := outcome.action_code:
        faults.append(f"action phase code {code} ({ACTION_MEANINGS.get(code, 'unknown')})")
    return ", then ".join(faults) or None


def _threw(transaction: Transaction) -> bool:
    return transaction.exit_code not in (None, 0, 1)


def result_of(transaction: Transaction) -> str:
    outcome, fault = transaction._outcome, fault_of(transaction)
    parts = [(fault or "ok") if transaction.success else f"FAILED: {fault}"]
    ignored = transaction.ignored_actions
    events = {
        "deployed": transaction.deployed,
        "destroyed": transaction.destroyed,
        "frozen": outcome.status_after == "frozen" != outcome.status_before,
        f"{ignored} failed {'action' if ignored == 1 else 'actions'} ignored": ignored,
        "too little is left to bounce": outcome.bounce_lost,
        f"gas {outcome.gas_used:,}": not outcome.skipped,
    }
    parts += (text for text, happened in events.items() if happened)
    return f"[{', '.join(parts)}, fees {from_nano(outcome.fees)}]"


def notes_of(transaction: Transaction) -> list[str]:
    outcome, envelope = transaction._outcome, transaction._envelope
    if envelope.to is not None and transaction._directory.is_treasury(envelope.to):
        return []
    notes = transaction._notes(failed=_threw(transaction))
    by_the_test = transaction.parent is None and not envelope.body.size
    if outcome.skipped == "no state" and envelope.bounce and by_the_test:
        notes.append("to pay an address that has no contract, send with bounce=False")
    return notes


def cost_of(transaction: Transaction) -> Cost | None:
    to, directory = transaction._envelope.to, transaction._directory
    if to is None or transaction.exit_code is None or directory.is_treasury(to):
        return None
    name = f"{directory.lasting_name(to, transaction._typing)}.{_message_name(transaction)}"
    # The storage fee is for the time since the last transaction, whatever this one does.
    amounts = {"gas": transaction.gas_used, "fee": transaction.fees - transaction.storage_fee}
    # A contract that refuses the empty message is deployed all the same.
    succeeded = transaction.success or name.endswith("(deploy)")
    return Cost("TON", outcome_name(name, succeeded), amounts)


def _message_name(transaction: Transaction) -> str:
    body = transaction._envelope.body
    if name := transaction._decoded.name:
        return f"{name} (bounced)" if transaction.bounced else name
    if transaction.bounced:
        return "(bounced)"
    if transaction._envelope.sender is None:
        # Its first bits are often a signature, and no opcode.
        return "(external)"
    if transaction.comment is not None:
        return "(comment)"
    if transaction.opcode is not None:
        return f"0x{transaction.opcode:08x}"
    if body.size or body.refs:
        return "(short)"
    return "(deploy)" if transaction.deployed else "(empty)"
