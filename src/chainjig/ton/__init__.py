"""Contracts on TON, on the official compiler and emulator. Only `to_nano` loads with this."""

import importlib
from typing import TYPE_CHECKING, Any

from chainjig.ton.units import from_nano, to_nano

if TYPE_CHECKING:
    from pytoniq_core import Address, Cell, ExternalAddress, begin_cell

    from chainjig.ton.abi.values import Variant
    from chainjig.ton.sandbox.chain import Sandbox
    from chainjig.ton.sandbox.failures import (
        EndlessCascade,
        ExternalRejected,
        GetMethodFailed,
        TransactionFailed,
    )

__all__ = [
    "Address",
    "Cell",
    "EndlessCascade",
    "ExternalAddress",
    "ExternalRejected",
    "GetMethodFailed",
    "Sandbox",
    "TransactionFailed",
    "Variant",
    "begin_cell",
    "from_nano",
    "to_nano",
]
_HOMES = {
    **dict.fromkeys(__all__, "chainjig.ton.sandbox.failures"),
    **dict.fromkeys(("Address", "Cell", "ExternalAddress", "begin_cell"), "pytoniq_core"),
    "Sandbox": "chainjig.ton.sandbox.chain",
    "Variant": "chainjig.ton.abi.values",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
