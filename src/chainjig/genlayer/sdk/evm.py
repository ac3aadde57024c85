"""Calls and payments to the EVM side of the chain."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import NoReturn, Protocol

from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.evm_abi import MethodEncoder
from chainjig.genlayer.sdk.host import current, invalid, running_v02, unsupported
from chainjig.genlayer.sdk.proxies import send

Methods = dict[str, MethodEncoder]


class _Interface(Protocol):
    View: type
    Write: type


class ContractProxy:
    def __init__(self, views: Methods, writes: Methods, address: Address) -> None:
        self._views, self._writes = views, writes
        self.address = address

    @property
    def balance(self) -> int:
        return current().balance_of(Address(self.address.as_bytes))

    def view(self) -> SimpleNamespace:
        return SimpleNamespace(**{name: partial(_no_evm, name) for name in self._views})

    def emit(self, **data: int) -> SimpleNamespace:
        # v0.2 accepts `value` here and then sends none of it.
        value = 0 if running_v02() else data.get("value", 0)
        writes = self._writes.items()
        return SimpleNamespace(**{name: partial(self._call, value, abi) for name, abi in writes})

    def emit_transfer(self, *value: int, **data: int) -> None:
        if value and running_v02():
            raise TypeError("emit_transfer takes its value by name: emit_transfer(value=...)")
        self._send(value[0] if value else data.get("value", 0), b"")

    def _call(self, value: int, method: MethodEncoder, *args: object) -> None:
        self._send(value, method.encode_call(args))

    def _send(self, value: int, data: bytes) -> None:
        if not isinstance(self.address, Address):
            raise invalid(f"the recipient must be an Address, not {self.address!r}")
        send("evm", self.address, value, data=data)


def _no_evm(name: str, *args: object) -> NoReturn:
    unsupported(f"The contract reads {name}() from an EVM contract, and chainjig runs no EVM.")


def contract_interface(declaration: _Interface) -> Callable[[Address], ContractProxy]:
    return partial(ContractProxy, _methods(declaration.View), _methods(declaration.Write))


def _methods(group: type) -> Methods:
    methods = {}
    for name, function in inspect.getmembers(group, inspect.isfunction):
        if name.startswith("__"):
            continue
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())[1:]
        for parameter in parameters:
            if (
                parameter.kind is not parameter.POSITIONAL_ONLY
                or parameter.default is not parameter.empty
            ):
                raise AssertionError(
                    f"EVM method {name}: `{parameter}` must come before a `/` and have no default"
                )
        result = signature.return_annotation
        methods[name] = MethodEncoder(
            name,
            tuple(parameter.annotation for parameter in parameters),
            None if result is signature.empty else result,
        )
    return methods
