"""Waiting for a receipt, with either release of genlayer-py."""

from typing import Any

from chainjig.genlayer.client.receipts import Receipt, status_name


def wait_until_from_status(status: object) -> str:
    """Give the `wait_until` for a status: "finalized" for FINALIZED, and else "decided"."""
    return "finalized" if status_name(status) == "FINALIZED" else "decided"


def wait_for_transaction_receipt(client: Any, **options: object) -> Receipt:
    """Wait with the client of `get_gl_client`, which takes `wait_until` in either release."""
    receipt: Receipt = client.wait_for_transaction_receipt(**options, full_transaction=True)
    return receipt
