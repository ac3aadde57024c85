"""One VM, as the SDK sees it: the host calls, each held to the VM's limits."""

from __future__ import annotations

import random
import sys
from contextlib import nullcontext
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, NoReturn, TypeVar

from chainjig.core.errors import ChainjigError, UnsupportedError, shown
from chainjig.core.net import is_loopback
from chainjig.core.run import notice
from chainjig.genlayer.errors import InvalidContractError, PicklingError
from chainjig.genlayer.sdk.calldata import EncodingError, Struct, detach, encode
from chainjig.genlayer.sdk.host import RUNNING, V02, forbidden, out_of_balance
from chainjig.genlayer.sdk.message import MessageType
from chainjig.genlayer.sdk.nondet import nondet_failure
from chainjig.genlayer.sdk.results import outcome_of, text_of
from chainjig.genlayer.sdk.storage.root import Root
from chainjig.genlayer.sdk.wire import RETURN, VM_ERROR, Outcome
from chainjig.genlayer.vm import limits
from chainjig.genlayer.vm.dispatch import describe_target, dispatch
from chainjig.genlayer.vm.isolation import interpreter, library
from chainjig.genlayer.vm.isolation.imports import contract_line
from chainjig.genlayer.vm.isolation.interpreter import Halt, TimeUp
from chainjig.genlayer.vm.program import Instance
from chainjig.genlayer.vm.source import in_contract
from chainjig.genlayer.vm.transaction import Block, OutageError, View

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

    from chainjig.genlayer.sdk import wire
    from chainjig.genlayer.sdk.address import Address
    from chainjig.genlayer.sdk.contract import Contract
    from chainjig.genlayer.sdk.storage.resolve import LayoutTable
    from chainjig.genlayer.vm.closures import PickledFunction
    from chainjig.genlayer.vm.program import Program
    from chainjig.genlayer.vm.transaction import Request, Transaction


T = TypeVar("T")

_MAX_VIEW_DEPTH = 32
MAIN, SANDBOX, CONSENSUS_STAGE = range(3)
#: The attribute of a NondetException that holds the MockNotFoundError behind it.
MISSING_MOCK = "__missing_mock__"
_PICKLED_STORAGE = (
    'the block at {} captures storage, for which the SDK warns "Detected pickling storage class": '
    "copy what it needs into local variables first"
)
LOOPBACK = "a contract asked for a loopback URL, which a node refuses unless it is set to allow it"


class ContractExitError(Exception):
    """The error for a contract that called `exit` with a status other than 0."""


class Frame:
    """One VM. It borrows an execution of the module, serves its host calls and gives an outcome."""

    instance: Instance
    _message: MessageType | None = None
    _raw: dict[str, object] | None = None
    _stream: random.Random | None = None
    _generator: random.Random | None = None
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

    def run(self, body: Callable[[Instance], object]) -> Outcome:
        """Run `body` as this VM, and give its outcome. Raise Halt if the transaction must end."""
        journal = self.transaction.world.journal
        outer, journal.no_write = journal.no_write, self.limits.no_write
        try:
            return Context().run(self._run, body)
        finally:
            journal.no_write = outer

    def _run(self, body: Callable[[Instance], object]) -> Outcome:
        if self.transaction.fault is not None:
            raise Halt
        RUNNING.set(self)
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
        """Have the interpreter's settings put back at the end.

        Most contracts never pay for this.
        """
        self.program.reaches_interpreter = True
        self._settings = self._settings or interpreter.settings()

    def _result(self, value: object) -> object:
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
            status = f"exit_code {shown(error.code) if isinstance(error.code, int) else 1}"
            exited = ContractExitError(f"{status}: the contract called exit({shown(error.code)})")
            return Outcome(VM_ERROR, status, exited.with_traceback(error.__traceback__))
        if isinstance(error, InvalidContractError):
            return Outcome(VM_ERROR, "invalid_contract", error)
        if hasattr(error, MISSING_MOCK):
            self.transaction.fatal_outage = getattr(error, MISSING_MOCK)
        return outcome_of(error)

    def halt(self, error: BaseException) -> NoReturn:
        """End this VM as if `error` had gone uncaught. The first such error stands."""
        self._halted_by = self._halted_by or error
        raise Halt

    def abort(self, fault: ChainjigError) -> NoReturn:
        """End the transaction, and fail the test with `fault`. The first fault stands."""
        self.transaction.fault = self.transaction.fault or fault
        raise Halt

    def note_refusal(self, text: str) -> None:
        """Record a refused host call, with the contract's line that made it."""
        self.transaction.refusals[text] = contract_line(sys._getframe())

    def hint_on_failure(self, text: str) -> None:
        """Keep a note to add to the error, should the transaction fail."""
        self.transaction.hint = text

    def _require(self, refusal: str | None) -> None:
        """Raise the chain's refusal if the VM's limits give a reason for one."""
        self._used_host = True
        if refusal:
            raise forbidden(refusal)

    # The module

    @property
    def layouts(self) -> LayoutTable:
        """The storage layouts of the execution that this VM has borrowed."""
        return self.instance.layouts

    @property
    def runner(self) -> str:
        """The JSON in the contract's header that names its runner."""
        return self.program.source.runner

    def declare_contract(self, cls: type[Contract]) -> None:
        """Take `cls` as the module's contract. A second one raises TypeError."""
        self.instance.declare_contract(cls)

    def about_to_patch(self, sdk_names: dict[str, object], name: str) -> None:
        """Have a name in an SDK module put back when this VM ends, as the modules are shared."""
        self.program.reusable = False
        self.instance.displace(sdk_names, name)

    def import_module(self, name: str) -> ModuleType:
        """Import one of the contract's own modules into this VM's execution."""
        return self.instance.import_module(name)

    def own_files(self) -> dict[str, bytes]:
        """Give each file's content, by its path in the VM and by the one that `__file__` gives."""
        files = self.program.source.files
        return {path: file.content for file in files for path in (file.mounted, file.shown)}

    def may_print(self, count: int) -> bool:
        """Count characters of output, and tell whether the transaction still had room."""
        earlier = self.transaction.printed
        self.transaction.printed += count
        return earlier <= interpreter.MAX_OUTPUT

    # The transaction

    def message(self) -> MessageType:
        """Give the request's addresses, value and chain id."""
        if self._message is None:
            self._used_host = True
            sent = self.request
            self._message = MessageType(
                sent.to, sent.sender, sent.origin, sent.value, sent.chain_id
            )
        return self._message

    def message_raw(self) -> dict[str, object]:
        """Give every field of the message. The dict is made once, so that edits to it last."""
        if self._raw is None:
            sent = self.request
            call = sent.call.as_calldata("method" if self.generation is V02 else "")
            self._raw = self.message()._asdict() | {
                "stack": list(sent.stack),
                "datetime": sent.time,
                "is_init": sent.deploys is not None,
                "entry_kind": self.entry_kind,
                "entry_data": encode(call) if self.entry_kind == MAIN else b"",
                "entry_stage_data": None,
            }
            if self.generation is not V02:
                self._raw["signer_address"] = sent.origin
        return self._raw

    def random_bytes(self, count: int) -> bytes:
        """Draw bytes, which differ from node to node only inside a nondet block."""
        self._used_host = True
        if self._stream is None:
            if self.limits.no_io is None:
                self.transaction.draws += 1
                self._stream = self.transaction.world.nondet_entropy()
            elif self.generation is V02:
                return bytes(count)
            else:
                self._stream = random.Random(encode(self.message_raw()))
        return self._stream.randbytes(count)

    def random_generator(self) -> random.Random:
        """Give the generator behind the functions of `random`."""
        self._generator = self._generator or library.Random()
        return self._generator

    def root(self) -> Root:
        """Give the contract's root. The transaction's own is made once, so its locks hold."""
        self._used_host = True
        transaction, sent = self.transaction, self.request
        account = transaction.world.accounts[sent.to.as_bytes]
        if sent is transaction.request and transaction.root is not None:
            return transaction.root
        root = Root(account.root, sent.sender, deploying=sent.deploys is not None)
        if sent is transaction.request:
            transaction.root = root
        return root

    def balance_of(self, address: Address) -> int:
        """Give an address's balance."""
        self._used_host = True
        return self.transaction.world.balance_of(address)

    def own_balance(self) -> int:
        """Give the contract's balance, less what it has sent. A nondet block is refused."""
        if self.limits.no_io is None:
            raise forbidden("a contract cannot read its own balance inside a nondet block")
        spent = self.transaction.spent if self.request is self.transaction.request else 0
        return self.balance_of(self.request.to) - spent

    # Other contracts

    def send(self, message: wire.Message) -> None:
        """Queue a message, if this VM may send and the balance covers its value."""
        self._require(self.limits.no_send)
        if message.value > self.own_balance():
            raise out_of_balance(
                f"insufficient balance: the contract sends {message.value} and has "
                f"{self.own_balance()}"
            )
        self.transaction.spent += message.value
        self.transaction.messages.append(message)

    def emit(self, event: wire.EmittedEvent) -> None:
        """Record an event, if this VM may write."""
        self._require(self.limits.no_write)
        self.transaction.events.append(event)

    def view(self, address: Address, call: wire.Call, state: int) -> Outcome:
        """Run a read-only call on another contract, unless a mock answers it, and record it."""
        self._require(self.limits.no_view)
        transaction = self.transaction
        stack = (*self.request.stack, self.request.to)
        if len(stack) > _MAX_VIEW_DEPTH:
            self.abort(UnsupportedError(f"Views are nested more than {_MAX_VIEW_DEPTH} deep."))
        request = self.request._replace(
            to=address, call=call, value=0, readonly=True, deploys=None, stack=stack
        )
        outcome = self._consult(transaction.answers.stand_in_for_view, address, call, state)
        if outcome is None:
            # A view sees committed state only, and only one contract can have any other.
            world, writer = transaction.world, address == transaction.request.to
            with (
                world.journal.rewound_to(transaction.mark) if writer else nullcontext(),
                world.viewed(address, state),
            ):
                outcome = run_request(transaction, request)
        transaction.views.append(View(request, outcome))
        return outcome

    # Other VMs

    def run_block(
        self, leader: Callable[[], object], validator: Callable[[Outcome], object]
    ) -> Outcome:
        """Run a nondet block's leader in a VM of its own, and record the block for the votes."""
        pickles = self._pack(leader), self._pack(validator)
        self._require(self.limits.no_block)
        transaction, line, storage = self.transaction, contract_line(sys._getframe()), None
        holds_storage = any(pickled.holds_storage for pickled in pickles)
        if holds_storage and self.generation is V02:
            notice(_PICKLED_STORAGE.format(line))
        if holds_storage or self.program.names_root:
            storage = transaction.world.journal.way_back_from(transaction.mark)
        draws = transaction.draws
        honest = partial(run_pickled, transaction, self.program, self.request, pickles[0])
        outcome = transaction.answers.lead(honest)
        drew = transaction.draws > draws
        block = Block(self.program, self.request, *pickles, outcome, line, drew, storage)
        transaction.blocks.append(block)
        return outcome

    def run_sandbox(self, function: Callable[[], object], *, write: bool, send: bool) -> Outcome:
        """Run a copy of a function in a VM of its own, which may do no more than this one."""
        self._used_host = True
        pickled = self._pack(function)
        bounds = limits.sandboxed(self.limits, write=write, send=send)
        frame = Frame(self.transaction, self.program, self.request, bounds, SANDBOX)
        return frame.run(lambda instance: pickled.open(instance)())

    def _pack(self, function: Callable[..., object]) -> PickledFunction:
        # Loading cloudpickle costs more than a test, and many contracts have no block.
        from chainjig.genlayer.vm.closures import PickledFunction

        try:
            return PickledFunction(function)
        except Exception as error:
            if self.transaction.world.check_pickling:
                self.abort(
                    PicklingError(
                        f"{contract_line(sys._getframe())}: the function for this block cannot be "
                        f"pickled ({text_of(error)}). Create that object inside the function."
                    )
                )
            raise

    def report_own_answer(self, answer: Outcome) -> None:
        """Keep a validator's own answer, so that a disagreement can show it."""
        self.transaction.own_answer = answer

    # Questions to the web, the LLM and the embeddings model

    def _consult(self, ask: Callable[..., T], *question: object) -> T:
        """Put a question to the answer source. A ChainjigError from it fails the test."""
        try:
            return ask(*question)
        except ChainjigError as fault:
            self.abort(fault)

    def fetch(self, request: wire.WebRequest) -> wire.WebAnswer:
        """Give the answer to a web request. A refused URL or an outage raises NondetException."""
        self._require(self.limits.no_io)
        if cause := limits.url_refusal(request.url):
            raise nondet_failure(cause, url=request.url)
        if is_loopback(request.url):
            notice(LOOPBACK)
        try:
            return self._consult(self.transaction.answers.fetch, request)
        except OutageError as outage:
            cause = "WEBPAGE_LOAD_FAILED" if request.render else "SENDING_REQUEST"
            failure = nondet_failure(cause, url=request.url, error=str(outage))
            if outage.missing_mock is not None:
                setattr(failure, MISSING_MOCK, outage.missing_mock)
                self.transaction.unmocked.append(outage.missing_mock)
        raise failure

    def ask(self, prompt: wire.Prompt) -> str:
        """Give the LLM's answer to a prompt, inside a nondet block only."""
        self._require(self.limits.no_io)
        return self._consult(self.transaction.answers.ask, prompt)

    def embed(self, asked: wire.Embedding) -> list[float]:
        """Give a text's vector. Any VM may ask, as the model is deterministic."""
        self._used_host = True
        return self._consult(self.transaction.answers.embed, asked)

    def judge(self, judgement: wire.Judgement) -> bool | None:
        """Give the LLM's verdict on the leader's answer, or None to have the answers compared."""
        return self._consult(self.transaction.answers.judge, judgement)


def _comes_from_outside(error: BaseException) -> bool:
    """Tell whether an error is no failure of the contract: Ctrl-C, the watchdog or a timeout."""
    if isinstance(error, TimeUp):
        return True
    if isinstance(error, Exception | Halt | SystemExit) or type(error) is BaseException:
        return False
    return not in_contract(type(error).__module__)


def run_request(transaction: Transaction, request: Request) -> Outcome:
    """Call a method of the contract at `request.to`, in a VM of its own."""
    account = transaction.world.accounts.get(request.to.as_bytes)
    if account is None:
        absent = LookupError(
            f"invalid_contract: there is no contract at {request.to.as_hex}. Deploy it in this "
            "test and pass on its .address"
        )
        return Outcome(VM_ERROR, "invalid_contract", absent)
    frame = Frame(
        transaction, account.program, request, limits.READ if request.readonly else limits.WRITE
    )
    return frame.run(partial(dispatch, account, request))


def run_pickled(
    transaction: Transaction,
    program: Program,
    request: Request,
    pickled: PickledFunction,
    *args: object,
) -> Outcome:
    """Run one side of a nondet block, in a VM of its own."""
    frame = Frame(transaction, program, request, limits.NONDET, CONSENSUS_STAGE)
    return frame.run(lambda instance: pickled.open(instance)(*args))
