"""A call that is waiting to be made."""

from chainjig.genlayer.client.function import ContractFunction

__all__ = ["ContractFunction"]
