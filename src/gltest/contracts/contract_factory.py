"""A contract's code, ready to deploy."""

from chainjig.genlayer.client.contracts import ContractFactory, get_contract_factory

__all__ = ["ContractFactory", "get_contract_factory"]
