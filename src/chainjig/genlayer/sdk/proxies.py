"""Reaching other contracts: views, messages, transfers and deploys."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from chainjig.core.errors import shown
from chainjig.genlayer.sdk.address import Address, salted_address
from chainjig.genlayer.sdk.calldata import DataclassMixin, detach
from chainjig.genlayer.sdk.host import current, invalid, running_late_v03, unsupported
from chainjig.genlayer.sdk.results import Lazy, unpack_outcome, with_lazy_form
from chainjig.genlayer.sdk.wire import Call, Message, MessageKind

ViewT = TypeVar("ViewT")
WriteT = TypeVar("WriteT")


class StorageType(enum.IntEnum):
    """Which state of another contract a view reads, under v0.2's names."""

    DEFAULT = 0
    LATEST_FINAL = 1
    LATEST_NON_FINAL = 2


class StorageView(enum.IntEnum):
    """Which state of another contract a view reads, under v0.3's names."""

    DEFAULT = 0
    LATEST_FINALIZED = 1
    LATEST_DECIDED = 2


def send(
    kind: MessageKind, to: Address | None, value: object, on: str = "finalized", **body: object
) -> None:
    """Queue a message, after the checks that GenVM makes on its fields."""
    host = current()
    value, fields = detach(value), detach(body)
    if type(value) is not int or not 0 <= value < 1 << 256:
        raise invalid(f"a message's value must be a u256, not {shown(value)}")
    stages = ("decided" if running_late_v03() else "accepted", "finalized")
    if on not in stages:
        raise invalid(
            f"on={on!r}: this runner of SDK {host.generation.value} takes one of {stages}"
        )
    host.send(Message(kind, host.message().contract_address, to, value, on, **fields))


class _Methods:
    """An object on which any attribute is a method of the other contract."""

    def __init__(self, bind: Callable[[str], object]) -> None:
        self.__bind = bind

    def __getattr__(self, name: str) -> object:
        if name.startswith(("__", "_Methods__")):
            raise AttributeError(name)
        return self.__bind(name)


class ContractProxy(Generic[ViewT, WriteT]):
    """Another GenLayer contract, as the running one reaches it."""

    def __init__(self, address: Address) -> None:
        if not isinstance(address, Address):
            raise TypeError(f"address expected, got {shown(address)}: convert it with Address(...)")
        self.address = address

    @property
    def balance(self) -> int:
        """The other contract's balance."""
        return current().balance_of(self.address)

    def view(self, *, state: StorageType = StorageType.LATEST_NON_FINAL) -> _Methods:
        """Give an object whose methods run the contract's views at once, in the chosen state."""
        bind = functools.partial(_view_method, self.address, state.value, catch_vm_error=False)
        return _Methods(bind)

    def emit(self, *, value: int = 0, on: str = "finalized") -> _Methods:
        """Give an object whose methods queue a call with `value`, for the stage `on`."""
        return _Methods(functools.partial(_write_method, self.address, value, on))

    def emit_transfer(self, *, value: int, on: str = "finalized") -> None:
        """Queue a transfer that calls no method, for the stage `on`. `value` must be above 0."""
        if value <= 0:
            raise ValueError(f"value must be greater than 0 for emit_transfer, got {shown(value)}")
        send("transfer", self.address, value, on)


def _view_method(address: Address, state: int, name: str, *, catch_vm_error: bool) -> object:
    def start(*args: object, **kwargs: object) -> Lazy[object]:
        outcome = current().view(address, Call(name, detach(args), detach(kwargs)), state)
        return Lazy(lambda: unpack_outcome(outcome, catch_vm_error=catch_vm_error))

    return with_lazy_form(start)


def _write_method(address: Address, value: int, on: str, name: str) -> Callable[..., None]:
    return lambda *args, **kwargs: send(
        "call", address, value, on, method=name, args=args, kwargs=kwargs
    )


def get_contract_at(address: Address) -> ContractProxy[object, object]:
    """Give a proxy for the contract at an address, without checking that one is there."""
    return ContractProxy(address)


def contract_interface(declaration: type) -> Callable[[Address], object]:
    """Turn a class that lists a contract's methods into a function from an address to a proxy.

    The declaration is only for type checkers: the chain does not hold calls to it.
    """
    return get_contract_at


def deploy_contract(
    *,
    code: bytes,
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    salt_nonce: int = 0,
    value: int = 0,
    on: str = "finalized",
) -> Address | None:
    """Queue the deploy of `code`, and give its address if `salt_nonce` is set.

    Without a salt the address is chosen later, and the result is None.
    """
    if not isinstance(code, bytes | bytearray):
        raise invalid(f"code must be bytes, not {type(code).__name__}")
    message = current().message()
    address = None
    if salt_nonce:
        address = salted_address(message.contract_address, salt_nonce, message.chain_id)
    arguments = {"args": list(args), "kwargs": dict(kwargs or {})}
    send("deploy", address, value, on, **arguments, data=code, salt_nonce=salt_nonce or 0)
    return address


@dataclasses.dataclass(frozen=True)
class InternalMessageParams(DataclassMixin):
    """The fees of a message that a contract pays for itself (v0.3)."""

    leader_timeunits_allocation: int
    validator_timeunits_allocation: int
    execution_budget_per_round: int
    rotations: list[int]
    max_price_gen_per_time_unit: int
    storage_fee_max_gas_price: int
    receipt_fee_max_gas_price: int


@runtime_checkable
class IAccount(Protocol):
    """What an account, a proxy and a contract have in common (v0.3)."""

    @property
    def address(self) -> Address:
        """The account's address."""

    @property
    def balance(self) -> int:
        """The account's balance."""

    def emit_transfer(self, value: int, *, on: str = "finalized") -> None:
        """Queue a transfer of `value` to the account, for the stage `on`."""


@runtime_checkable
class Declaration(Protocol[ViewT, WriteT]):
    """A class that lists another contract's methods."""

    View: type[ViewT]
    Write: type[WriteT]


def _refuse_fees(use_balance: object = False, fee_params: object = None) -> None:
    if use_balance:
        unsupported("chainjig does not model message fees, so it cannot run use_balance=True.")


class ContractProxyV03(ContractProxy[ViewT, WriteT]):
    """Another contract under v0.3, whose methods have further options. Fees are not modelled."""

    def view(
        self, *, state: enum.IntEnum = StorageView.LATEST_DECIDED, catch_vm_error: bool = False
    ) -> _Methods:
        """Give the contract's views. With `catch_vm_error`, a crash is returned and not raised."""
        return _Methods(
            functools.partial(
                _view_method, self.address, state.value, catch_vm_error=catch_vm_error
            )
        )

    def emit(self, *, value: int = 0, on: str = "finalized", **fees: object) -> _Methods:
        """Give an object whose methods queue a call. `use_balance=True` fails the test."""
        _refuse_fees(**fees)
        return super().emit(value=value, on=on)

    def emit_transfer(self, value: int, *, on: str = "finalized", **fees: object) -> None:
        """Queue a transfer that calls no method. `use_balance=True` fails the test."""
        _refuse_fees(**fees)
        super().emit_transfer(value=value, on=on)


def get_at(address: Address, /) -> ContractProxyV03[object, object]:
    """Give a v0.3 proxy for the contract at an address, without checking that one is there."""
    return ContractProxyV03(address)


def interface(declaration: type, /) -> Callable[[Address], object]:
    """Turn a declaration into a function from an address to a v0.3 proxy. It checks no calls."""
    return get_at


def deploy(
    *, use_balance: bool = False, fee_params: object = None, **options: Any
) -> Address | None:
    """Queue a deploy as `deploy_contract` does. `use_balance=True` fails the test."""
    _refuse_fees(use_balance, fee_params)
    return deploy_contract(**options)


class Account:
    """Any address, with or without a contract (v0.3)."""

    def __init__(self, address: Address, /) -> None:
        self.address = address

    @property
    def balance(self) -> int:
        """The balance at the address."""
        return get_at(self.address).balance

    def emit_transfer(self, value: int, *, on: str = "finalized") -> None:
        """Queue a transfer of `value` to the address, for the stage `on`."""
        get_at(self.address).emit_transfer(value, on=on)
