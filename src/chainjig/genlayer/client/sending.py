"""Sends a transaction and waits for it."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING

from chainjig.core.errors import InputError, shown
from chainjig.core.trace import TraceNode
from chainjig.genlayer.client.receipts import Receipt, summarize
from chainjig.genlayer.client.session import session

if TYPE_CHECKING:
    from eth_account.signers.local import LocalAccount

    from chainjig.genlayer.client.connection import Client


def send_and_wait(
    action: str,
    account: LocalAccount | None,
    send: Callable[[Client], str],
    status: str,
    interval: int | None,
    retries: int | None,
    triggered_status: str | None = None,
) -> Receipt:
    """`send` takes the client and gives a hash. With a `triggered_status`, wait for those too."""
    active = session()
    client, network = active.client, active.config.network
    interval = network.wait_interval if interval is None else interval
    retries = network.wait_retries if retries is None else retries
    # Checked before sending, so that a refusal changes nothing. Our own networks use neither
    # number, and a real one would trip over them.
    if type(interval) not in (int, float) or not 0 <= interval < math.inf:
        raise InputError(f"wait_interval must be a number of milliseconds, not {shown(interval)}.")
    if type(retries) is not int or retries < 1:
        raise InputError(f"wait_retries must be a whole number from 1 up, not {shown(retries)}.")
    from genlayer_py.types import TransactionStatus

    for given in status, triggered_status or status:
        one_of(TransactionStatus, given, "transaction status. Use ACCEPTED or FINALIZED")
    action = f"{active.name_of(checked_account(account))} -> {action}"
    try:
        receipt = client.wait_for_transaction_receipt(send(client), status, interval, retries)
        children = [
            client.wait_for_transaction_receipt(child, triggered_status, interval, retries)
            for child in receipt.get("triggered_transactions") or ()
            if triggered_status
        ]
    except Exception as error:
        active.history.append(TraceNode(action, f"raised {type(error).__name__}"))
        raise
    triggered = (_node(f"triggered {child.get('recipient')}", child) for child in children)
    active.history.append(_node(action, receipt, *triggered))
    return receipt


def _node(action: str, receipt: Receipt, *children: TraceNode) -> TraceNode:
    first, *more = summarize(receipt).splitlines()
    return TraceNode(action, first, (*(TraceNode(line) for line in more[-12:]), *children))


def one_of(choices: type[Enum], given: object, wanted: str) -> Enum:
    try:
        return choices(given)
    except ValueError:
        raise InputError(f"{shown(given)} is no {wanted}.") from None


def checked_account(account: LocalAccount | None) -> LocalAccount | None:
    if account is not None and not hasattr(account, "sign_transaction"):
        # It may be a private key, so it is not shown.
        raise InputError(
            f"An account must be one from get_accounts() or create_account(), not a "
            f"{type(account).__name__}."
        )
    return account


def checked_number(value: int | None, role: str) -> int | None:
    if value is not None and (type(value) is not int or not 0 <= value < 1 << 256):
        raise InputError(f"{role} must be a whole number from 0 to 2**256 - 1, not {shown(value)}.")
    return value


def leader_only() -> bool:
    network = session().config.network
    return network.leader_only and network.is_studio
