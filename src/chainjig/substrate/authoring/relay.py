"""Just enough of a relay chain for a parachain to build on: a tiny state, and its proof."""

import struct
from collections.abc import Sequence

from chainjig.substrate.metadata import Metadata
from chainjig.substrate.scale.hashing import blake2_256, item_prefix, twox_64
from chainjig.substrate.scale.keys import Keypair
from chainjig.substrate.scale.wire import listed, sized
from chainjig.substrate.state import trie
from chainjig.substrate.state.blocks import encode_header
from chainjig.substrate.state.state import State

RELAY_SLOT_MILLISECONDS = 6000
_MAX_PROOF_SIZE = 10 * 2**20
_GO_AHEAD = b"\1"
# `AbridgedHostConfiguration`: sizes of code and head, four limits on messages up and one on those
# across, two delays of an upgrade, and how many blocks may wait to be included.
_HOST_CONFIGURATION = struct.pack(
    "<11I", 5 * 2**20, 20480, 174762, 2**20, 65531, 16, 10, 2, 2, 3, 2
)


def babe_pre_digest(slot: int) -> bytes:
    """The first authority's claim to a slot, of the secondary kind that needs no proof."""
    return b"\6BABE" + sized(struct.pack("<BIQ", 2, 0, slot))


def parachain_inherents(
    metadata: Metadata,
    state: State,
    parent_header: bytes,
    *,
    now: int,
    elapsed: int,
    descendants: int,
    downward: Sequence[bytes],
) -> dict[bytes, bytes]:
    """`now` and `elapsed` are in milliseconds. `downward` are messages from the relay chain."""

    def stored(item: str) -> bytes | None:
        return state.get(item_prefix("ParachainSystem", item))

    last_number = int.from_bytes(stored("LastRelayChainBlockNumber") or b"", "little")
    number = struct.pack("<I", last_number + max(elapsed // RELAY_SLOT_MILLISECONDS, 1))
    queue_head = stored("LastDmqMqcHead") or bytes(32)
    for message in downward:
        queue_head = blake2_256(queue_head + number + blake2_256(sized(message)))
    para_id = _para_id(metadata, state)
    ours, slot = twox_64(para_id) + para_id, now // RELAY_SLOT_MILLISECONDS
    entries = {
        item_prefix("Configuration", "ActiveConfig"): _HOST_CONFIGURATION,
        item_prefix("Babe", "CurrentSlot"): struct.pack("<Q", slot),
        # With the parent included, the runtime has no blocks waiting.
        item_prefix("Paras", "Heads") + ours: sized(parent_header),
        item_prefix("Dmp", "DownwardMessageQueueHeads") + ours: queue_head,
    }
    if stored("PendingValidationCode"):
        entries[item_prefix("Paras", "UpgradeGoAheadSignal") + ours] = _GO_AHEAD
    if descendants:
        authorities = listed([Keypair.from_uri("//Alice").public_key + struct.pack("<Q", 1)])
        entries[item_prefix("Babe", "Authorities")] = authorities
        entries[item_prefix("Babe", "NextAuthorities")] = authorities
    top = trie.updated(None, entries, version=0)
    assert top is not None
    root = trie.root(top)
    data = sized(parent_header) + number + root + struct.pack("<I", _MAX_PROOF_SIZE)
    data += listed(map(sized, sorted(set(trie.proof(top)))))
    data += listed(number + sized(message) for message in downward) + listed(())
    headers = _sealed_headers(int.from_bytes(number, "little"), slot, root, descendants)
    # Runtimes of 2025 and after read the second, which adds those headers and a peer's id.
    return {b"sysi1337": data, b"sysi1338": data + listed(headers) + b"\0"}


def _para_id(metadata: Metadata, state: State) -> bytes:
    stored = state.get(item_prefix("ParachainInfo", "ParachainId"))
    return stored or metadata.constant_item("ParachainSystem", "SelfParaId").value


def _sealed_headers(number: int, slot: int, state_root: bytes, descendants: int) -> list[bytes]:
    """The relay parent and those after it, for a runtime that builds behind the relay's head."""
    headers, parent = [], bytes(32)
    for step in range(descendants + 1 if descendants else 0):
        parts = parent, number + step, state_root, bytes(32)
        claim = babe_pre_digest(slot + step)
        seal = Keypair.from_uri("//Alice").sign(blake2_256(encode_header(*parts, [claim])))
        headers.append(encode_header(*parts, [claim, b"\5BABE" + sized(seal)]))
        parent = blake2_256(headers[-1])
    return headers
