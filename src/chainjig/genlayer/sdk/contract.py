"""The base class of contracts."""

import json
from typing import ClassVar, NoReturn

from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.host import RUNNING, current
from chainjig.genlayer.sdk.methods import public
from chainjig.genlayer.sdk.proxies import ContractProxyV03
from chainjig.genlayer.sdk.schema import get_schema
from chainjig.genlayer.sdk.storage.records import RecordLayout
from chainjig.genlayer.sdk.storage.resolve import layouts


class _Undeployed:
    """Shows through only on an object that was made by calling the class."""

    def __get__(self, contract: object, cls: type) -> NoReturn:
        raise AttributeError(
            f"{cls.__name__}() has no storage: a contract gets some only when it is deployed. "
            "Use direct_deploy."
        )


class Contract:
    __layout__: ClassVar[RecordLayout]
    __place__ = _Undeployed()

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            return
        # A test may import a contract's module for its helpers; then no VM is running.
        if host := RUNNING.get():
            host.declare_contract(cls)
        cls.__layout__ = layouts().contract(cls)

    @property
    def balance(self) -> int:
        return current().own_balance()

    @property
    def address(self) -> Address:
        return current().message().contract_address

    def __receive__(self) -> None:
        """Takes plain transfers, once it is overridden with a public payable method."""
        raise NotImplementedError

    def __handle_undefined_method__(
        self, method_name: str, args: list[object], kwargs: dict[str, object]
    ) -> object:
        """Takes calls to unknown methods, once it is overridden with a public method."""
        raise NotImplementedError

    @public.write.payable
    def __on_errored_message__(self) -> None:
        """Accepts the refund of a failed message."""

    @classmethod
    def __get_schema__(cls) -> str:
        return json.dumps(get_schema(cls), separators=(",", ":"))


class ContractV03(Contract):
    def emit_transfer(self, value: int, *, on: str = "finalized") -> None:
        ContractProxyV03(self.address).emit_transfer(value, on=on)
