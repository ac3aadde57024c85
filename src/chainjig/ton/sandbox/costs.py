"""What messages, get-methods and code cost on TON."""

import functools
from typing import TYPE_CHECKING

from chainjig.core.meter import Cost, outcome_name
from chainjig.ton.cells.bridge import Key, hash_of
from chainjig.ton.sandbox.code import UNNAMED, Code
from chainjig.ton.sandbox.directory import Directory
from chainjig.ton.sandbox.transactions import Transaction

if TYPE_CHECKING:
    from chainjig.ton.sandbox.getters import GetCall

_CHAIN = "TON"


def of_transaction(transaction: Transaction) -> Cost | None:
    to, directory = transaction._envelope.to, transaction._directory
    if to is None or transaction.exit_code is None or directory.is_treasury(to):
        return None
    name = f"{_contract(directory, to, transaction._typing)}.{_message(transaction)}"
    # The storage fee is for the time since the last transaction, whatever this one does.
    amounts = {"gas": transaction.gas_used, "fee": transaction.fees - transaction.storage_fee}
    # A contract that refuses the empty message is deployed all the same.
    succeeded = transaction.success or name.endswith("(deploy)")
    return Cost(_CHAIN, outcome_name(name, succeeded), amounts)


def of_get_call(call: "GetCall") -> Cost:
    getter = call._getter
    contract = _contract(call._directory, getter._account._key, call._typing)
    name = f"{contract}.get.{getter._described.name if getter._described else getter._name}"
    return Cost(_CHAIN, outcome_name(name, call.exit_code in (0, 1)), {"gas": call.gas_used})


@functools.lru_cache(maxsize=64)
def of_code(code: Code) -> Cost:
    """As the chain charges for it: equal cells count once."""
    sizes = {hash_of(cell): cell.size for cell in code.raw.tree()}
    amounts = {"code_cells": len(sizes), "code_bits": sum(sizes.values())}
    return Cost(_CHAIN, code.name, amounts, str(code.path) if code.path else None)


def _contract(directory: Directory, key: Key, code: Code | None) -> str:
    """Never its address or hash, which change with every edit of the code."""
    label = directory.labels.get(key)
    return code.name if code else label.name.partition("(")[0] if label else UNNAMED


def _message(transaction: Transaction) -> str:
    body = transaction._envelope.body
    if name := transaction._decoded.name:
        return f"{name} (bounced)" if transaction.bounced else name
    if transaction.bounced:
        return "(bounced)"
    if transaction._envelope.sender is None:
        # Its first bits are often a signature, and no opcode.
        return "(external)"
    if transaction.comment is not None:
        return "(comment)"
    if transaction.opcode is not None:
        return f"0x{transaction.opcode:08x}"
    return (
        "(short)" if body.size or body.refs else "(deploy)" if transaction.deployed else "(empty)"
    )
