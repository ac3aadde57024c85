"""Substrate chains: their metadata and codec, a fake node, and one that runs the real runtime."""

from typing import TYPE_CHECKING

from chainjig.core.lazy import lazy_names
from chainjig.substrate.errors import (
    CodecError,
    DispatchError,
    InvalidTransactionError,
    NodeError,
    NotSeededError,
    RuntimeCallError,
    UnknownNameError,
)

if TYPE_CHECKING:
    from chainjig.substrate.metadata import Metadata
    from chainjig.substrate.nodes.events import Event, Receipt
    from chainjig.substrate.nodes.fake import FakeNode
    from chainjig.substrate.nodes.real import Node
    from chainjig.substrate.scale.keys import Keypair
    from chainjig.substrate.scale.ss58 import ss58_decode, ss58_encode
    from chainjig.substrate.scale.values import Call
else:
    # On first use, so that a fake node does not pay for wasmtime.
    __getattr__ = lazy_names(
        __name__,
        {
            "metadata": "Metadata",
            "nodes.events": "Event Receipt",
            "nodes.fake": "FakeNode",
            "nodes.real": "Node",
            "scale.keys": "Keypair",
            "scale.ss58": "ss58_decode ss58_encode",
            "scale.values": "Call",
        },
    )

__all__ = [
    "Call",
    "CodecError",
    "DispatchError",
    "Event",
    "FakeNode",
    "InvalidTransactionError",
    "Keypair",
    "Metadata",
    "Node",
    "NodeError",
    "NotSeededError",
    "Receipt",
    "RuntimeCallError",
    "UnknownNameError",
    "ss58_decode",
    "ss58_encode",
]
