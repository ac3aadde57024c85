"""GenLayer contracts: the SDK they import, the engine that runs them, and direct mode."""

from chainjig.genlayer.errors import (
    ConsensusError,
    ContractNotFoundError,
    InvalidContractError,
    MockNotFoundError,
    PicklingError,
    TimeLimitError,
    UnusedMockError,
)

__all__ = [
    "ConsensusError",
    "ContractNotFoundError",
    "InvalidContractError",
    "MockNotFoundError",
    "PicklingError",
    "TimeLimitError",
    "UnusedMockError",
]
