"""The object through which a test talks to a deployed contract."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from chainjig.core.errors import did_you_mean
from chainjig.genlayer.sdk.contract import Contract
from chainjig.genlayer.sdk.methods import access_of
from chainjig.genlayer.sdk.storage.records import Field
from chainjig.genlayer.vm.dispatch import FALLBACK, RECEIVE, no_such_method

if TYPE_CHECKING:
    from chainjig.genlayer.direct.caller import Caller
    from chainjig.genlayer.sdk.address import Address


class DeployedContract:
    """Calling a method is a transaction. Storage fields are read, and set, in place.

    It has `address` and `balance`, unless the contract gives those names to something else.
    """

    # Mangled, so that they hide no name of the contract's.
    __slots__ = ("__address", "__caller")
    __address: Address
    __caller: Caller

    def __init__(self, caller: Caller, address: Address) -> None:
        object.__setattr__(self, "_DeployedContract__caller", caller)
        object.__setattr__(self, "_DeployedContract__address", address)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_DeployedContract__"):
            raise AttributeError(name)
        caller, address = self.__caller, self.__address
        cls = caller.contract_class(address)
        member = getattr(cls, name, _ABSENT)
        if name[:2] == "__":
            if name in (RECEIVE, FALLBACK) and access_of(member):
                return _Method(_call_hook, caller, address, name)
            raise AttributeError(name)
        if member is _ABSENT and (name[:1] == "_" or not access_of(getattr(cls, FALLBACK))):
            raise AttributeError(no_such_method(cls, name))
        # The chain refuses a private method when it is called, and so do we.
        if member is _ABSENT or callable(member):
            return _Method(caller.call, address, name)
        if isinstance(member, Field):
            return getattr(caller.storage_of(address), name)
        if member is vars(Contract)["address"]:
            return address
        return caller.read_attribute(address, name)

    def __setattr__(self, name: str, value: Any) -> None:
        storage = self.__caller.storage_of(self.__address)
        fields = type(storage).__layout__.fields
        if name not in fields:
            raise AttributeError(
                f"{type(storage).__name__} has no storage field {name!r}, and nothing else lasts "
                f"until the next call.{did_you_mean(name, fields)}"
            )
        setattr(storage, name, value)

    @property
    def as_bytes(self) -> bytes:
        """Lets the contract stand for its address in cheatcodes."""
        return self.__address.as_bytes

    def __dir__(self) -> list[str]:
        return [
            name for name in dir(self.__caller.contract_class(self.__address)) if name[:2] != "__"
        ]

    def __repr__(self) -> str:
        return f"<contract at {self.__address.as_hex}>"


_ABSENT = object()


class _Method(partial[Any]):
    def __repr__(self) -> str:
        """pytest prints this in every failed assertion about a call."""
        return str(self.args[-1])


def _call_hook(caller: Caller, address: Address, hook: str, /, *args: Any) -> Any:
    """Send the transaction that the chain would route to this hook."""
    if hook == FALLBACK:
        method, arguments, named = args
        return caller.call(address, method or None, *arguments, **named)
    return caller.call(address, None, *args)
