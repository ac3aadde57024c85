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
    V02 = "v0.2"
    V03 = "v0.3"


V02 = Generation.V02
V03 = Generation.V03
#: This v0.3 runner has `on="accepted"`, containers at its root, and no positional-only names.
EARLY_V03_RUNNER = "1zr6nqk597d97kg0dyxg0shhrykx5v02zjgnyrajapy4wlqvfvwh"


class Host(Protocol):
    generation: Generation

    @property
    def layouts(self) -> LayoutTable: ...
    @property
    def runner(self) -> str: ...
    def declare_contract(self, cls: type[Contract]) -> None: ...
    def about_to_patch(self, sdk_names: dict[str, object], name: str) -> None: ...

    def message_raw(self) -> dict[str, object]: ...
    def message(self) -> MessageType: ...
    def root(self) -> Root: ...
    def balance_of(self, address: Address) -> int: ...
    def own_balance(self) -> int: ...

    def send(self, message: wire.Message) -> None: ...
    def emit(self, event: wire.EmittedEvent) -> None: ...
    def view(self, address: Address, call: wire.Call, state: int) -> wire.Outcome: ...

    def run_block(
        self, leader: Callable[[], object], validator: Callable[[wire.Outcome], object]
    ) -> wire.Outcome: ...
    def run_sandbox(
        self, function: Callable[[], object], *, write: bool, send: bool
    ) -> wire.Outcome: ...
    def report_own_answer(self, answer: wire.Outcome) -> None: ...
    def fetch(self, request: wire.WebRequest) -> wire.WebAnswer: ...
    def ask(self, prompt: wire.Prompt) -> str: ...
    def embed(self, asked: wire.Embedding) -> list[float]: ...
    def judge(self, judgement: wire.Judgement) -> bool | None: ...

    def import_module(self, name: str) -> ModuleType: ...
    def own_files(self) -> dict[str, bytes]: ...
    def random_bytes(self, count: int) -> bytes: ...
    def random_generator(self) -> Random: ...
    def may_print(self, count: int) -> bool: ...
    def watch_interpreter(self) -> None: ...

    def note_refusal(self, text: str) -> None: ...
    def hint_on_failure(self, text: str) -> None: ...

    def halt(self, error: BaseException) -> NoReturn:
        """End this VM as if `error` had gone uncaught."""

    def abort(self, fault: ChainjigError) -> NoReturn:
        """End the whole transaction and fail the test, whatever the contract catches."""


RUNNING: ContextVar[Host | None] = ContextVar("running_contract", default=None)


def current() -> Host:
    host = RUNNING.get()
    if host is None:
        raise ChainjigError(
            "This part of the genlayer SDK works only while a contract is running. "
            "Deploy the contract with direct_deploy and call one of its public methods."
        )
    return host


def running_v02() -> bool:
    host = RUNNING.get()
    return host is not None and host.generation is V02


def running_v03() -> bool:
    host = RUNNING.get()
    return host is not None and host.generation is V03


def running_late_v03() -> bool:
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
    return _refusal(f"2: inval ({reason})")


def forbidden(reason: str) -> SystemError:
    return _refusal(f"6: forbidden ({reason})")


def out_of_balance(reason: str) -> SystemError:
    return _refusal(f"7: inbalance ({reason})")
