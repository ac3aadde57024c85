"""Migrations that take several blocks, as pallet-migrations runs them."""

from chainjig.core.errors import ChainjigError
from chainjig.substrate.errors import RuntimeCallError
from chainjig.substrate.nodes.base import BaseNode

_MAX_BLOCKS = 10_000


def finish_migrations(node: BaseNode) -> None:
    """From the first block of a new runtime."""
    # A runtime can give the pallet any name.
    pallets = node.metadata.pallets.values()
    name = next((p.name for p in pallets if p.storage.keys() >= {"Cursor", "Historic"}), None)
    if name is None:
        return
    for _ in range(_MAX_BLOCKS):
        cursor = node.query(name, "Cursor")
        # Some runtimes drop the cursor after a failure, and go on with what is half migrated.
        if cursor == "Stuck" or any(e.name == f"{name}.UpgradeFailed" for e in node.events()):
            raise RuntimeCallError(f"A multi-block migration failed in block {node.head.number}.")
        if cursor is None:
            return
        node.advance()
    raise ChainjigError(f"The migrations had not ended after {_MAX_BLOCKS:,} blocks.")
