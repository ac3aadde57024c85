"""Messages and transactions, as a test reads them."""

import functools
from typing import Any

from pytoniq_core import Address, Cell, ExternalAddress

from chainjig.ton.abi.values import Struct
from chainjig.ton.cells.bridge import address_of, to_cell
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.sandbox.code import Code
from chainjig.ton.sandbox.directory import Decoded, Directory, comment_in
from chainjig.ton.sandbox.execution import Run
from chainjig.ton.sandbox.layouts import AccountState, Envelope, Outcome, StateInit
from chainjig.ton.sandbox.state import Libraries
from chainjig.ton.tvm.emulator import LOG, LOG_WITH_PLACES, LONGEST_LOG, Emulator, Job, JobResult

_CUT = "(any earlier prints are lost: the emulator keeps only the last megabyte of its log)"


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
        from chainjig.ton.sandbox.show import action_of

        return f"<{action_of(self)}>"


class Delivery(Message, Run):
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

    def _log(self, places: bool) -> str:
        log = self._emulator.run_transaction(self._job, LOG_WITH_PLACES if places else LOG).log
        is_cut = not places and len(log.encode()) >= LONGEST_LOG
        return f"#DEBUG#: {_CUT}\nexecute \n{log}" if is_cut else log

    def _cells(self) -> list[RawCell | None]:
        code, data = self._init[:2] if self._init else (None, None)
        return [code, data, self._envelope.cell]


class Transaction(Delivery):
    """A message, and what became of it."""

    _outcome: Outcome

    def _conclude(self, outcome: Outcome) -> None:
        self._outcome, self.exit_code = outcome, outcome.exit_code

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
        from chainjig.ton.sandbox.show import action_of, result_of

        return f"<{action_of(self)}  {result_of(self)}>"
