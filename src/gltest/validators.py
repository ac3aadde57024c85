"""Validators for a transaction's context."""

from chainjig.genlayer.client.validators import Validator, ValidatorFactory, get_validator_factory

__all__ = ["Validator", "ValidatorFactory", "get_validator_factory"]
