"""The reading of a contract's address from a receipt."""

from chainjig.genlayer.client.receipts import extract_contract_address

__all__ = ["extract_contract_address"]
