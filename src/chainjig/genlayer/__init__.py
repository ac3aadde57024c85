"""GenLayer contracts: the SDK they import, the engine that runs them, and both modes."""

from typing import TYPE_CHECKING

from chainjig.core.lazy import lazy_names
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
    UnusableAnswerError,
    UnusedMockError,
)

if TYPE_CHECKING:
    from chainjig.genlayer.direct import DeployedContract, DirectVM, NondetBlock
    from chainjig.genlayer.sdk.address import Address
    from chainjig.genlayer.sdk.wire import EmittedEvent, Message, WebRequest

# Every pytest run imports this package, so the engine loads only when one of these is used.
__getattr__ = lazy_names(
    __name__,
    {
        "direct": "DeployedContract DirectVM NondetBlock",
        "sdk.address": "Address",
        "sdk.wire": "EmittedEvent Message WebRequest",
    },
)

__all__ = [
    "Address",
    "ConsensusError",
    "ContractNotFoundError",
    "DeployedContract",
    "DirectVM",
    "EmittedEvent",
    "InvalidContractError",
    "MemoryLimitError",
    "Message",
    "MissingExtraError",
    "MockNotFoundError",
    "NetworkError",
    "NonceError",
    "NondetBlock",
    "PicklingError",
    "ProviderError",
    "TimeLimitError",
    "UnfundedAccountError",
    "UnsentWriteError",
    "UnusableAnswerError",
    "UnusedMockError",
    "WebRequest",
]
