"""Checks on a receipt."""

from chainjig.genlayer.client.receipts import tx_execution_failed, tx_execution_succeeded

__all__ = ["tx_execution_failed", "tx_execution_succeeded"]
