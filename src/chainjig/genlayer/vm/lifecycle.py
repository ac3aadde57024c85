"""How one VM starts and ends: it borrows an execution of the module, and gives an outcome."""

from __future__ import annotations

from contextvars import Context
from typing import TYPE_CHECKING, Any, NoReturn, cast

from chainjig.core.errors import ChainjigError
from chainjig.genlayer.errors import InvalidContractError
from chainjig.genlayer.sdk.calldata import EncodingError, Struct, detach
from chainjig.genlayer.sdk.host import RUNNING
from chainjig.genlayer.sdk.results import outcome_of
from chainjig.genlayer.sdk.wire import RETURN, VM_ERROR, Outcome
from chainjig.genlayer.vm import limits
from chainjig.genlayer.vm.dispatch import describe_target
from chainjig.genlayer.vm.halting import Halt, TimeUp
from chainjig.genlayer.vm.program import Instance
from chainjig.genlayer.vm.sandbox import interpreter
from chainjig.genlayer.vm.source import in_contract

if TYPE_CHECKING:
    from collections.abc import Callable

    from chainjig.genlayer.sdk.host import Host
    from chainjig.genlayer.vm.program import Program
    from chainjig.genlayer.vm.transaction import Request, Transaction

MAIN, SANDBOX, CONSENSUS_STAGE = range(3)
#: The attribute of a NondetException that holds the MockNotFoundError behind it.
MISSING_MOCK = "__missing_mock__"


class ContractExitError(Exception):
    """The contract called `exit` with a status other than 0."""


class Lifecycle:
    instance: Instance
    _halted_by: BaseException | None = None
    #: Whether the code has used the host, so that its result may differ in another transaction.
    _used_host = False
    _settings: tuple[int, int, bool] | None = None

    def __init__(
        self,
        transaction: Transaction,
        program: Program,
        request: Request,
        bounds: limits.Limits,
        entry_kind: int = MAIN,
    ) -> None:
        self.transaction = transaction
        self.program = program
        self.generation = program.generation
        self.request = request
        self.limits = bounds
        self.entry_kind = entry_kind

    def run(self, body: Callable[[Instance], Any]) -> Outcome:
        """Raises Halt when the whole transaction has to end."""
        journal = self.transaction.world.journal
        outer = journal.no_read, journal.no_write
        journal.no_read, journal.no_write = self.limits.no_read, self.limits.no_write
        try:
            return Context().run(self._run, body)
        finally:
            journal.no_read, journal.no_write = outer

    def _run(self, body: Callable[[Instance], Any]) -> Outcome:
        if self.transaction.fault is not None:
            raise Halt
        RUNNING.set(cast("Host", self))
        spare = self.program.spare
        fresh = not spare
        if self.program.reaches_interpreter:
            self.watch_interpreter()
        instance = self.instance = Instance(self.program) if fresh else spare.pop()
        try:
            instance.enter()
            if fresh:
                instance.load()
                if not self._used_host:
                    instance.keep_for_reuse()
            outcome = Outcome(RETURN, self._result(body(instance)))
        except BaseException as error:
            if _comes_from_outside(error):
                raise
            if self.transaction.fault is not None:
                raise Halt().with_traceback(error.__traceback__) from None
            outcome = self._failure(error)
        else:
            # A `finally` clause can swallow a halt, but it cannot change the result.
            if self.transaction.fault is not None:
                raise Halt
            if self._halted_by is not None:
                outcome = outcome_of(self._halted_by)
        finally:
            if self._settings is not None and interpreter.settings() != self._settings:
                interpreter.restore(*self._settings)
                # Its top level may be what sets them, and must then run for every call.
                self.program.reusable = False
            instance.leave()
        return outcome

    def watch_interpreter(self) -> None:
        """Have its settings put back at the end. Most contracts never need to pay for this."""
        self.program.reaches_interpreter = True
        self._settings = self._settings or interpreter.settings()

    def _result(self, value: Any) -> Any:
        try:
            return detach(value, Struct)
        except EncodingError as error:
            origin = "the function for a block or sandbox"
            if self.entry_kind == MAIN:
                origin = describe_target(self.instance.contract_class, self.request)
            error.subject = f"what {origin} returned: result"
            raise

    def _failure(self, error: BaseException) -> Outcome:
        if self._halted_by is not None:
            return outcome_of(self._halted_by.with_traceback(error.__traceback__))
        if isinstance(error, SystemExit):
            if error.code in (0, None):
                return Outcome(RETURN, None)
            status = f"exit_code {error.code if isinstance(error.code, int) else 1}"
            exited = ContractExitError(f"{status}: the contract called exit({error.code!r})")
            return Outcome(VM_ERROR, status, exited.with_traceback(error.__traceback__))
        if isinstance(error, InvalidContractError):
            return Outcome(VM_ERROR, "invalid_contract", error)
        if hasattr(error, MISSING_MOCK):
            self.transaction.fatal_outage = getattr(error, MISSING_MOCK)
        return outcome_of(error)

    def halt(self, error: BaseException) -> NoReturn:
        self._halted_by = self._halted_by or error
        raise Halt

    def abort(self, fault: ChainjigError) -> NoReturn:
        self.transaction.fault = self.transaction.fault or fault
        raise Halt


def _comes_from_outside(error: BaseException) -> bool:
    """Ctrl-C, the watchdog or a test runner's timeout: no failure of the contract."""
    if isinstance(error, TimeUp):
        return True
    if isinstance(error, Exception | Halt | SystemExit) or type(error) is BaseException:
        return False
    return not in_contract(type(error).__module__)
