"""Messages and transactions, as a test reads them and as a report shows them."""

import functools
from typing import Any, NamedTuple

from pytoniq_core import Address, Cell, ExternalAddress

from chainjig.core.errors import InputError
from chainjig.core.meter import Cost, outcome_name
from chainjig.core.trace import Arrow, TraceNode
from chainjig.ton.abi.values import Struct
from chainjig.ton.cells.bridge import Key, address_of, to_cell
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.sandbox.code import Code
from chainjig.ton.sandbox.directory import MOST_CELLS_SHOWN, Decoded, Directory, comment_in
from chainjig.ton.sandbox.execution import Execution
from chainjig.ton.sandbox.layouts import (
    OVERSIZED,
    AccountState,
    Envelope,
    Outcome,
    StateInit,
    is_oversized,
)
from chainjig.ton.sandbox.state import Libraries
from chainjig.ton.tvm.emulator import LOG, LOG_WITH_PLACES, LONGEST_LOG, Emulator, Job, JobResult
from chainjig.ton.tvm.exit_codes import ACTION_MEANINGS, show_exit_code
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
        self.value = envelope.value
        #: Whether it comes back if its transaction fails, and whether it is one that came back.
        self.bounce, self.bounced = envelope.bounce, envelope.bounced

    @property
    def sender(self) -> Address | None:
        """The address that sent it, or None if it came from outside the chain."""
        return None if self._envelope.sender is None else address_of(self._envelope.sender)

    @property
    def to(self) -> Address | ExternalAddress | None:
        """The address that it goes to. If it leaves the chain, an external address or None."""
        return self._envelope.topic if self._envelope.to is None else address_of(self._envelope.to)

    @property
    def body(self) -> Cell:
        """The body as a raw cell."""
        return to_cell(self._envelope.body)

    @property
    def opcode(self) -> int | None:
        """The body's first 32 bits, or None if it is shorter."""
        body = self._envelope.body
        return body.bits >> body.size - 32 if body.size >= 32 else None

    @property
    def comment(self) -> str | None:
        """The body's text if it is a comment, or else None."""
        return comment_in(self._envelope.body)

    @property
    def message(self) -> Any:
        """The body as a struct, a comment's text, a raw cell, or None if it is empty."""
        return self._decoded.value

    @property
    def name(self) -> str | None:
        """The name of the body's struct, or None if no known ABI reads it."""
        value, name = self._decoded
        return None if isinstance(value, Cell) else name

    @property
    def _decoded(self) -> Decoded:
        # It is not kept, as the test may yet say what its accounts are.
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

    def _receiver(self) -> str:
        envelope, init = self._envelope, self._init
        if envelope.to is None:
            topic = envelope.topic
            return "external" if topic is None else f"external {topic.external_address or 0:#x}"
        return self._directory.name(envelope.to, init and init.code)

    def _shown_body(self) -> str:
        body = self._envelope.body
        try:
            if body.unfolded_size() > MOST_CELLS_SHOWN:
                return f"({len(body.tree()):,} cells, which hold too much to show)"
            value, name = self._decoded
        except InputError:
            return f"({len(body.tree()):,} cells, which nest too deeply to show)"
        text = "(empty)" if value is None else self._directory.show(value)
        if isinstance(value, Cell) and name:
            text = f"malformed {name} {text}"
        return f"bounced {text}" if self.bounced else text

    def _sender(self) -> str:
        envelope = self._envelope
        if envelope.sender is None:
            return envelope.event or "external"
        return self.parent._receiver() if self.parent else self._directory.name(envelope.sender)

    def _with_value(self, body: str) -> str:
        is_internal = self._envelope.sender is not None and self._envelope.to is not None
        return f"{body}, {from_nano(self.value)} TON" if is_internal else body

    def _action(self) -> str:
        if event := self._envelope.event:
            return f"{event} -> {self._receiver()}"
        return f"{self._sender()} -> {self._receiver()}: {self._with_value(self._shown_body())}"

    def __repr__(self) -> str:
        return f"<{self._action()}>"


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

    @functools.cached_property
    def _before(self) -> AccountState:
        return AccountState.of(self._job.account)

    @property
    def _init(self) -> StateInit | None:
        return self._before.init or self._envelope.init

    def _log(self, *, places: bool) -> str:
        detail = LOG_WITH_PLACES if places else LOG
        log = self._emulator.run_transaction(self._job, detail, prints=not places).log
        is_cut = not places and len(log.encode()) >= LONGEST_LOG
        return f"#DEBUG#: {_CUT}\nexecute \n{log}" if is_cut else log

    def _cells(self) -> list[RawCell | None]:
        code, data = self._init[:2] if self._init else (None, None)
        return [code, data, self._envelope.cell]


class Rejection(Delivery):
    """An external message that its receiver did not accept."""

    def _why(self) -> str:
        if is_oversized(self._envelope.cell):
            return OVERSIZED
        if self.exit_code in (0, 1):
            return "its code ended without acceptExternalMessage()"
        if self.exit_code is not None:
            return f"{self._exit_text()} before acceptExternalMessage()"
        if not self._before.balance:
            return "it has no TON to pay for the message"
        if self._before.status != "active" and self._envelope.init is None:
            return f"the account is {self._before.status}, and the message does not deploy it"
        return "its balance is too small for any code to run"

    def _explain(self) -> str:
        headline = f"{self._receiver()} rejected the external message: {self._why()}"
        notes = self._notes(failed=self.exit_code is not None)
        return "\n  ".join([headline, self._action(), *notes])

    def _nodes(self) -> list[TraceNode]:
        notes = tuple(map(TraceNode, self._notes(failed=self.exit_code is not None)))
        result, place = f"[REJECTED: {self._why()}]", self._place()
        return [TraceNode(self._action(), result, notes, failed=True, place=place)]


class Transaction(Delivery):
    """A message, and what became of it. Its fees are in nanotons."""

    def _conclude(self, outcome: Outcome) -> None:
        self._outcome, self.exit_code, self.gas_used = outcome, outcome.exit_code, outcome.gas_used
        self.now, self.logical_time = self._job.time, outcome.logical_time
        #: Its `total_fees`. The messages that it sent carry the rest of their own fees.
        self.fees = outcome.fees
        self.storage_fee, self.gas_fee = outcome.storage_fee, outcome.gas_fee
        #: The whole fees of the messages that its code sent.
        self.forward_fees = outcome.forward_fees
        self.action_code = outcome.action_code
        #: How many of its actions failed and were passed over, as a send's mode 2 allows.
        self.ignored_actions = outcome.skipped_actions
        #: Why no code ran: "no state", "bad state", "no gas" or "suspended".
        self.skipped = outcome.skipped
        self.deployed = outcome.status_before != "active" and outcome.status_after == "active"
        existed = outcome.status_before != "nonexistent" or outcome.computed
        is_gone = existed and outcome.status_after == "nonexistent"
        self.destroyed = is_gone or outcome.deleted_for_debt

    @property
    def success(self) -> bool:
        """Whether it did its job.

        It is false if its code threw or could not run, or the actions that it asked for failed. A
        plain payment that needs no code is a success.
        """
        # The chain calls a throw after a commit a success, though the rest of the job is not done.
        return (self.exit_code in (0, 1) and self.action_code == 0) or self._is_only_payment()

    def _is_only_payment(self) -> bool:
        """Tell whether the money stays where no code had anything to do with it."""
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
    def sent(self) -> list[Message]:
        """Every message that it sent, in order."""
        return [Message(envelope, self, self._directory) for envelope in self._outcome.sent]

    @property
    def external_out(self) -> list[Message]:
        """The messages that it sent out of the chain, such as logs."""
        return [message for message in self.sent if message._envelope.to is None]

    def _fault(self) -> str | None:
        """Say what went wrong in a transaction, even if it counts as a success."""
        outcome = self._outcome
        if outcome.skipped:
            frozen = outcome.skipped == "no state" and outcome.status_after == "frozen"
            reason = "the account is frozen" if frozen else _WHY_SKIPPED[outcome.skipped]
            return f"no code ran, as {reason}"
        if not outcome.computed:
            return self._exit_text()
        faults = [] if self.exit_code in (0, 1) else [f"{self._exit_text()} after a commit"]
        if code := outcome.action_code:
            faults.append(f"action phase code {code} ({ACTION_MEANINGS.get(code, 'unknown')})")
        return ", then ".join(faults) or None

    def _result(self) -> str:
        outcome, fault = self._outcome, self._fault()
        parts = [(fault or "ok") if self.success else f"FAILED: {fault}"]
        ignored = self.ignored_actions
        events = {
            "deployed": self.deployed,
            "destroyed": self.destroyed,
            "frozen": outcome.status_after == "frozen" != outcome.status_before,
            f"{ignored} failed {'action' if ignored == 1 else 'actions'} ignored": ignored,
            "too little is left to bounce": outcome.bounce_lost,
            f"gas {outcome.gas_used:,}": not outcome.skipped,
        }
        parts += (text for text, happened in events.items() if happened)
        return f"[{', '.join(parts)}, fees {from_nano(outcome.fees)}]"

    def _remarks(self) -> list[str]:
        outcome, envelope = self._outcome, self._envelope
        if envelope.to is not None and self._directory.is_treasury(envelope.to):
            return []
        notes = self._notes(failed=self.exit_code not in (None, 0, 1))
        by_the_test = self.parent is None and not envelope.body.size
        if outcome.skipped == "no state" and envelope.bounce and by_the_test:
            notes.append("to pay an address that has no contract, send with bounce=False")
        return notes

    def _arrow(self) -> Arrow:
        label = self._with_value(self._message_name())
        return Arrow(self._sender(), self._receiver(), label, self.logical_time)

    def _cost(self) -> Cost | None:
        to, directory = self._envelope.to, self._directory
        if to is None or self.exit_code is None or directory.is_treasury(to):
            return None
        name = f"{directory.lasting_name(to, self._typing)}.{self._message_name()}"
        # The storage fee is for the time since the last transaction, whatever this one does.
        amounts = {"gas": self.gas_used, "fee": self.fees - self.storage_fee}
        # A contract that refuses the empty message is deployed all the same.
        succeeded = self.success or name.endswith("(deploy)")
        return Cost("TON", outcome_name(name, succeeded), amounts)

    def _message_name(self) -> str:
        body = self._envelope.body
        if body.unfolded_size() <= MOST_CELLS_SHOWN and (name := self._decoded.name):
            return f"{name} (bounced)" if self.bounced else name
        if self.bounced:
            return "(bounced)"
        if self._envelope.sender is None:
            # Its first bits are often a signature, and no opcode.
            return f"({self._envelope.event or 'external'})"
        if self.comment is not None:
            return "(comment)"
        if self.opcode is not None:
            return f"0x{self.opcode:08x}"
        if body.size or body.refs:
            return "(short)"
        return "(deploy)" if self.deployed else "(empty)"

    def __repr__(self) -> str:
        return f"<{self._action()}  {self._result()}>"


def cause_of(failed: Delivery) -> str:
    """Say why it failed, in words that are the same for every failure of its kind."""
    if isinstance(failed, Transaction) and (failed.action_code or failed.skipped):
        return failed.skipped or f"action phase code {failed.action_code}"
    if failed.exit_code is None:
        return "no code ran"
    label = failed._directory.labels.get(failed._envelope.to or 0)
    names = label.code.exit_code_names if label and label.code else failed._exit_code_names
    return f"exit code {show_exit_code(failed.exit_code, names)}"


class Facts(NamedTuple):
    """What a search reads of a delivery, beside what a test can."""

    to: Key
    job: Job
    log: str
    #: Whether what its code stored was kept.
    computed: bool
    #: How many messages it sent.
    sent: int


def receiver_of(message: Message) -> Key:
    """Give the key of a message's receiver, or 0 if it leaves the chain."""
    return message._envelope.to or 0


def facts_of(run: Delivery) -> Facts:
    """Give what a search reads of a delivery."""
    computed, sent = False, 0
    if isinstance(run, Transaction):
        computed, sent = run._outcome.computed, len(run._outcome.sent)
    return Facts(receiver_of(run), run._job, run._end_of_log, computed, sent)
