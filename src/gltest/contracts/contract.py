"""A deployed contract."""

from chainjig.genlayer.client.contracts import Contract

__all__ = ["Contract"]
