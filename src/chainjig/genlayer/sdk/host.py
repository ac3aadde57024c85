"""What the SDK and the stand-ins for Python's library need from the VM that runs a contract."""

from __future__ import annotations

import enum
from contextvars import ContextVar
from typing import TYPE_CHECKING, NoReturn, Protocol

from chainjig.core.errors import ChainjigError, UnsupportedError

if TYPE_CHECKING:
    from collections.abc import Callable
    from random import Random
    from types import ModuleType

    from chainjig.genlayer.sdk import wire
    from chainjig.genlayer.sdk.address import Address
    from chainjig.genlayer.sdk.contract import Contract
    from chainjig.genlayer.sdk.message import MessageType
    from chainjig.genlayer.sdk.storage.resolve import LayoutTable
    from chainjig.genlayer.sdk.storage.root import Root


class Generation(enum.Enum):
    """A generation of the SDK, which decides the names and the rules that a contract gets."""

    V02 = "v0.2"
    V03 = "v0.3"


V02 = Generation.V02
V03 = Generation.V03
#: This v0.3 runner has `on="accepted"`, containers at its root, and no positional-only names.
EARLY_V03_RUNNER = "1zr6nqk597d97kg0dyxg0shhrykx5v02zjgnyrajapy4wlqvfvwh"


class Host(Protocol):
    """The VM that runs a contract, as the SDK sees it. `vm.frame.Frame` implements it."""

    generation: Generation

    @property
    def layouts(self) -> LayoutTable:
        """The storage layouts of the running execution of the module."""

    @property
    def runner(self) -> str:
        """The JSON in the contract's header that names its runner."""

    def declare_contract(self, cls: type[Contract]) -> None:
        """Take `cls` as the module's contract. A second one raises TypeError."""

    def about_to_patch(self, sdk_names: dict[str, object], name: str) -> None:
        """Have a name in an SDK module put back when this VM ends."""

    def message_raw(self) -> dict[str, object]:
        """Give every field of the running message, in a dict that may be edited."""

    def message(self) -> MessageType:
        """Give the running message's addresses, value and chain id."""

    def root(self) -> Root:
        """Give the running contract's code, locks and upgraders."""

    def balance_of(self, address: Address) -> int:
        """Give an address's balance."""

    def own_balance(self) -> int:
        """Give the contract's balance, less what the transaction has sent so far."""

    def send(self, message: wire.Message) -> None:
        """Queue a message, if this VM may send and the balance covers its value."""

    def emit(self, event: wire.EmittedEvent) -> None:
        """Record an event, if this VM may write."""

    def view(self, address: Address, call: wire.Call, state: int) -> wire.Outcome:
        """Run a read-only call on another contract. `state` is the value of a StorageType."""

    def run_block(
        self, leader: Callable[[], object], validator: Callable[[wire.Outcome], object]
    ) -> wire.Outcome:
        """Run a nondet block's leader, and keep its validator for the votes."""

    def run_sandbox(
        self, function: Callable[[], object], *, write: bool, send: bool
    ) -> wire.Outcome:
        """Run a function in a VM of its own, which may write or send only if allowed to."""

    def report_own_answer(self, answer: wire.Outcome) -> None:
        """Keep a validator's own answer, so that a disagreement can show it."""

    def fetch(self, request: wire.WebRequest) -> wire.WebAnswer:
        """Give the answer to a web request, or raise NondetException."""

    def ask(self, prompt: wire.Prompt) -> str:
        """Give the LLM's answer to a prompt."""

    def embed(self, asked: wire.Embedding) -> list[float]:
        """Give a text's vector."""

    def judge(self, judgement: wire.Judgement) -> bool | None:
        """Give the LLM's verdict on the leader's answer, or None to have the answers compared."""

    def import_module(self, name: str) -> ModuleType:
        """Import one of the contract's own modules."""

    def own_files(self) -> dict[str, bytes]:
        """Give the content of each of the contract's files, by path."""

    def random_bytes(self, count: int) -> bytes:
        """Give bytes from this VM's source of randomness."""

    def random_generator(self) -> Random:
        """Give the generator behind the functions of `random`."""

    def may_print(self, count: int) -> bool:
        """Count characters of output, and tell whether there is still room for them."""

    def watch_interpreter(self) -> None:
        """Have the interpreter's settings put back when this VM ends."""

    def note_refusal(self, text: str) -> None:
        """Record a refused host call, which the contract's `except` may hide."""

    def hint_on_failure(self, text: str) -> None:
        """Keep a note to add to the error, should the transaction fail."""

    def halt(self, error: BaseException) -> NoReturn:
        """End this VM as if `error` had gone uncaught."""

    def abort(self, fault: ChainjigError) -> NoReturn:
        """End the whole transaction and fail the test, whatever the contract catches."""


RUNNING: ContextVar[Host | None] = ContextVar("running_contract", default=None)


def current() -> Host:
    """Give the VM that is running a contract. Outside one, raise ChainjigError."""
    host = RUNNING.get()
    if host is None:
        raise ChainjigError(
            "This part of the genlayer SDK works only while a contract is running. "
            "Deploy the contract with direct_deploy and call one of its public methods."
        )
    return host


def running_v02() -> bool:
    """Tell whether a contract of SDK v0.2 is running."""
    host = RUNNING.get()
    return host is not None and host.generation is V02


def running_v03() -> bool:
    """Tell whether a contract of SDK v0.3 is running."""
    host = RUNNING.get()
    return host is not None and host.generation is V03


def running_late_v03() -> bool:
    """Tell whether a v0.3 contract is running on any runner but `EARLY_V03_RUNNER`."""
    return running_v03() and EARLY_V03_RUNNER not in current().runner


def unsupported(text: str) -> NoReturn:
    """Refuse what we cannot model, in a way that a contract's `except` cannot hide."""
    host = RUNNING.get()
    if host is None:
        raise UnsupportedError(text)
    host.abort(UnsupportedError(text))


# GenVM reports a refused host call as SystemError("<errno>: <name>")
# (genvm v0.1.8, runners/cpython/modules/_genlayer_wasi). We add the reason.
def _refusal(text: str) -> SystemError:
    if host := RUNNING.get():
        host.note_refusal(text)
    return SystemError(text)


def invalid(reason: str) -> SystemError:
    """Give the error for a host call with a bad argument, and record the refusal."""
    return _refusal(f"2: inval ({reason})")


def forbidden(reason: str) -> SystemError:
    """Give the error for a host call that this VM may not make, and record the refusal."""
    return _refusal(f"6: forbidden ({reason})")


def out_of_balance(reason: str) -> SystemError:
    """Give the error for sending more than the balance, and record the refusal."""
    return _refusal(f"7: inbalance ({reason})")
