"""GenLayer contracts: the SDK they import, the engine that runs them, and both modes."""

from chainjig.genlayer.errors import (
    ConsensusError,
    ContractNotFoundError,
    InvalidContractError,
    MemoryLimitError,
    MissingExtraError,
    MockNotFoundError,
    NetworkError,
    NonceError,
    PicklingError,
    ProviderError,
    TimeLimitError,
    UnfundedAccountError,
    UnsentWriteError,
    UnusedMockError,
)

__all__ = [
    "ConsensusError",
    "ContractNotFoundError",
    "InvalidContractError",
    "MemoryLimitError",
    "MissingExtraError",
    "MockNotFoundError",
    "NetworkError",
    "NonceError",
    "PicklingError",
    "ProviderError",
    "TimeLimitError",
    "UnfundedAccountError",
    "UnsentWriteError",
    "UnusedMockError",
]
