"""Contracts on TON, on the official compiler and emulator. Each name loads when it is used."""

from typing import TYPE_CHECKING

from chainjig.core.lazy import lazy_names

if TYPE_CHECKING:
    from pytoniq_core import Address, Cell, ExternalAddress, begin_cell

    from chainjig.ton.abi.values import Struct, Variant
    from chainjig.ton.errors import CompileError, EngineError
    from chainjig.ton.sandbox.accounts import Account, Contract, Outgoing, Treasury, action_list
    from chainjig.ton.sandbox.cascade import Trace
    from chainjig.ton.sandbox.chain import Sandbox
    from chainjig.ton.sandbox.code import Code
    from chainjig.ton.sandbox.execution import (
        EndlessCascade,
        ExternalRejected,
        GetMethodFailed,
        TransactionFailed,
    )
    from chainjig.ton.sandbox.getters import GetCall
    from chainjig.ton.sandbox.network import Snapshot
    from chainjig.ton.sandbox.signing import SigningKey
    from chainjig.ton.sandbox.transactions import Message, Transaction
    from chainjig.ton.units import from_nano, to_nano

__all__ = [
    "Account", "Address", "Cell", "Code", "CompileError", "Contract", "EndlessCascade",
    "EngineError", "ExternalAddress", "ExternalRejected", "GetCall", "GetMethodFailed", "Message",
    "Outgoing", "Sandbox", "SigningKey", "Snapshot", "Struct", "Trace", "Transaction",
    "TransactionFailed", "Treasury", "Variant", "action_list", "begin_cell", "from_nano", "to_nano",
]  # fmt: skip
__getattr__ = lazy_names(
    __name__,
    {
        "abi.values": "Struct Variant",
        "cells.bridge": "Address Cell ExternalAddress begin_cell",
        "errors": "CompileError EngineError",
        "sandbox.accounts": "Account Contract Outgoing Treasury action_list",
        "sandbox.cascade": "Trace",
        "sandbox.chain": "Sandbox",
        "sandbox.code": "Code",
        "sandbox.execution": "EndlessCascade ExternalRejected GetMethodFailed TransactionFailed",
        "sandbox.getters": "GetCall",
        "sandbox.network": "Snapshot",
        "sandbox.signing": "SigningKey",
        "sandbox.transactions": "Message Transaction",
        "units": "from_nano to_nano",
    },
)
