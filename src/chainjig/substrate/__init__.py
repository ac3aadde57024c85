"""Substrate chains: their metadata and codec, a fake node, and one that runs the real runtime."""

from typing import TYPE_CHECKING

from chainjig.core.lazy import lazy_names
from chainjig.substrate.errors import (
    CodecError,
    InvalidTransactionError,
    NodeError,
    NotSeededError,
    ProgramError,
    RuntimeCallError,
    UnknownNameError,
)

if TYPE_CHECKING:
    from chainjig.substrate.metadata import Metadata
    from chainjig.substrate.nodes.backend import Snapshot
    from chainjig.substrate.nodes.events import DispatchError, Event, Receipt
    from chainjig.substrate.nodes.fake import FakeNode
    from chainjig.substrate.nodes.fake_runtime import Submission
    from chainjig.substrate.nodes.launch.program import Program
    from chainjig.substrate.nodes.real import Node
    from chainjig.substrate.scale.keys import Impersonator, Keypair, ss58_decode, ss58_encode
    from chainjig.substrate.scale.values import Call
    from chainjig.substrate.state.blocks import Block, UnknownBlockError
else:
    # The names load on first use, so that a fake node does not pay for wasmtime.
    __getattr__ = lazy_names(
        __name__,
        {
            "metadata": "Metadata",
            "nodes.events": "DispatchError Event Receipt",
            "nodes.backend": "Snapshot",
            "nodes.fake": "FakeNode",
            "nodes.fake_runtime": "Submission",
            "nodes.launch.program": "Program",
            "nodes.real": "Node",
            "scale.keys": "Impersonator Keypair ss58_decode ss58_encode",
            "scale.values": "Call",
            "state.blocks": "Block UnknownBlockError",
        },
    )

__all__ = [
    "Block", "Call", "CodecError", "DispatchError", "Event", "FakeNode", "Impersonator",
    "InvalidTransactionError", "Keypair", "Metadata", "Node", "NodeError", "NotSeededError",
    "Program", "ProgramError",
    "Receipt", "RuntimeCallError", "Snapshot", "Submission", "UnknownBlockError",
    "UnknownNameError", "ss58_decode", "ss58_encode",
]  # fmt: skip
