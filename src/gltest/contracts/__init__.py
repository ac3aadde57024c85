"""Factories and deployed contracts."""

from chainjig.genlayer.client.contracts import Contract, ContractFactory, get_contract_factory

__all__ = ["Contract", "ContractFactory", "get_contract_factory"]
