"""Sends a transaction and waits for it."""

import math
from collections.abc import Callable
from typing import Any

from chainjig.core.errors import InputError
from chainjig.core.trace import TraceNode
from chainjig.genlayer.client.receipts import summarize
from chainjig.genlayer.client.session import session


def send_and_wait(
    action: str,
    account: Any,
    send: Callable[[Any], Any],
    status: Any,
    interval: int | None,
    retries: int | None,
    triggered_status: Any = None,
) -> Any:
    """`send` takes the client and gives a hash. With a `triggered_status`, wait for those too."""
    active = session()
    client, network = active.client, active.config.network
    interval = network.wait_interval if interval is None else interval
    retries = network.wait_retries if retries is None else retries
    # Checked before sending, so that a refusal changes nothing. Our own networks use neither
    # number, and a real one would trip over them.
    if type(interval) not in (int, float) or not 0 <= interval < math.inf:
        raise InputError(f"wait_interval must be a number of milliseconds, not {interval!r}.")
    if type(retries) is not int or retries < 1:
        raise InputError(f"wait_retries must be a whole number from 1 up, not {retries!r}.")
    status = _status(status)
    triggered_status = triggered_status and _status(triggered_status)
    action = f"{active.name_of(checked_account(account))} -> {action}"
    try:
        receipt = client.wait_for_transaction_receipt(send(client), status, interval, retries)
        children = [
            client.wait_for_transaction_receipt(child, triggered_status, interval, retries)
            for child in (receipt.get("triggered_transactions", []) if triggered_status else ())
        ]
    except Exception as error:
        active.calls.append(TraceNode(action, f"raised {type(error).__name__}"))
        raise
    triggered = (_node(f"triggered {child.get('recipient')}", child) for child in children)
    active.calls.append(_node(action, receipt, *triggered))
    return receipt


def _node(action: str, receipt: Any, *children: TraceNode) -> TraceNode:
    first, *more = summarize(receipt).splitlines()
    return TraceNode(action, first, (*(TraceNode(line, "") for line in more[-12:]), *children))


def _status(given: Any) -> Any:
    from genlayer_py.types import TransactionStatus

    return one_of(TransactionStatus, given, "transaction status. Use ACCEPTED or FINALIZED")


def one_of(choices: Any, given: Any, wanted: str) -> Any:
    try:
        return choices(given)
    except ValueError:
        raise InputError(f"{given!r} is no {wanted}.") from None


def checked_account(account: Any) -> Any:
    if account is not None and not hasattr(account, "sign_transaction"):
        # It may be a private key, so it is not shown.
        raise InputError(
            f"An account must be one from get_accounts() or create_account(), not a "
            f"{type(account).__name__}."
        )
    return account


def checked_number(value: Any, role: str) -> Any:
    if value is not None and (type(value) is not int or not 0 <= value < 1 << 256):
        raise InputError(f"{role} must be a whole number from 0 to 2**256 - 1, not {value!r}.")
    return value


def leader_only() -> bool:
    network = session().config.network
    return network.leader_only and network.is_studio
