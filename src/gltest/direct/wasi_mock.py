"""The errors of direct mode, where suites import them from."""

from chainjig.genlayer import MockNotFoundError
from chainjig.genlayer.sdk.results import UserError

#: A contract's deliberate failure.
ContractRollback = UserError

__all__ = ["ContractRollback", "MockNotFoundError"]
