"""Builds a block as sc-block-builder does, with just enough of a relay chain for a parachain.

Blocks carry no seal, which no runtime looks at.
"""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chainjig.core.errors import UnsupportedError, printable
from chainjig.substrate.errors import InvalidTransactionError, RuntimeCallError
from chainjig.substrate.metadata import Metadata, parsed
from chainjig.substrate.runtime.runtime import Runtime, calling
from chainjig.substrate.runtime.validity import MIGRATING, read_refusal
from chainjig.substrate.scale.hashing import blake2_256, item_prefix, twox_64
from chainjig.substrate.scale.keys import Keypair
from chainjig.substrate.scale.wire import Reader, from_hex, listed, sized
from chainjig.substrate.state import trie
from chainjig.substrate.state.blocks import Block, Built, encode_header
from chainjig.substrate.state.state import Overlay, State

_NOW = item_prefix("Timestamp", "Now")
_ONLY_INHERENTS = b"\1"
RELAY_SLOT_MILLISECONDS = 6000
_MAX_PROOF_SIZE = 10 * 2**20
_GO_AHEAD = b"\1"
# `AbridgedHostConfiguration`: sizes of code and head, four limits on messages up and one on those
# across, two delays of an upgrade, and how many blocks may wait to be included.
_HOST_CONFIGURATION = struct.pack(
    "<11I", 5 * 2**20, 20480, 174762, 2**20, 65531, 16, 10, 2, 2, 3, 2
)


class _Consensus(NamedTuple):
    #: The engine: `Aura`, `Babe`, or None for a chain that seals blocks by hand.
    engine: str | None
    slot_milliseconds: int
    is_parachain: bool
    relay_offset: int

    @property
    def step(self) -> int:
        """The milliseconds between blocks. A parachain builds only one on each of the relay's."""
        return max(self.slot_milliseconds, RELAY_SLOT_MILLISECONDS if self.is_parachain else 1)


@functools.lru_cache(maxsize=8)
def author_for(runtime: Runtime) -> "Author":
    """Give the one block author of a runtime."""
    return Author(runtime, parsed(runtime.metadata_data))


class Author:
    """The builder of one runtime's blocks. It keeps nothing of a chain, so nodes share it."""

    def __init__(self, runtime: Runtime, metadata: Metadata) -> None:
        self.runtime, self.metadata, self._pallets = runtime, metadata, metadata.pallets
        self._engines = [name for name in ("Aura", "Babe") if name in self._pallets]
        self._consensus: dict[str | None, _Consensus] = {}

    def _consensus_at(self, state: State) -> _Consensus:
        """Find the chain's consensus by its pallets, and then by which has authorities.

        The runtime APIs do not tell, as Subtensor has those of both engines.
        """
        engines = self._engines
        if len(engines) > 1:
            with_authorities = [
                e for e in engines if any(state.get(item_prefix(e, "Authorities")) or b"")
            ]
            engines = with_authorities or engines
        engine = next(iter(engines), None)
        if engine not in self._consensus:
            self._consensus[engine] = self._ask(state, engine)
        return self._consensus[engine]

    def _ask(self, state: State, engine: str | None) -> _Consensus:
        def number(name: str, size: int, default: int) -> int:
            if name not in self.runtime.exports:
                return default
            return Reader(self.runtime.call(name, b"", Overlay(state))).unsigned(size)

        if "AuthorInherent" in self._pallets:
            raise _cannot_build("Nimbus, as Moonbeam's do")
        api = {"Aura": "AuraApi_slot_duration", "Babe": "BabeApi_configuration"}.get(engine or "")
        slot = number(api or "", 8, RELAY_SLOT_MILLISECONDS) or RELAY_SLOT_MILLISECONDS
        offset = number("RelayParentOffsetApi_relay_parent_offset", 4, 0)
        return _Consensus(engine, slot, "ParachainSystem" in self._pallets, offset)

    @calling()
    def build(
        self,
        parent: Block,
        state: State,
        extrinsics: Sequence[bytes],
        *,
        not_before: int,
        time_limit: float,
        downward: Sequence[bytes] = (),
    ) -> Built:
        """Build a block on `parent` and its state, with those of the extrinsics that it accepts.

        It takes the first slot after its parent's that starts at `not_before` or later, in
        milliseconds. `downward` are messages from the relay chain.
        """
        consensus = self._consensus_at(state)
        before = int.from_bytes(state.get(_NOW) or b"", "little")
        now = max(before // consensus.step + 1, -(-not_before // consensus.step)) * consensus.step
        slot, overlay = now // consensus.slot_milliseconds, Overlay(state)
        call = functools.partial(self.runtime.call, overlay=overlay, time_limit=time_limit)
        digest, inherents = [], {b"timstap0": struct.pack("<Q", now)}
        if consensus.engine == "Aura":
            digest.append(b"\6aura" + sized(struct.pack("<Q", slot)))
        elif consensus.engine == "Babe":
            digest.append(babe_pre_digest(slot))
        if "ParaInherent" in self._pallets:
            # The inherent has no bitfields, candidates or disputes.
            inherents[b"parachn0"] = 3 * listed(()) + parent.header
        if consensus.is_parachain:
            inherents |= parachain_inherents(
                self.metadata,
                state,
                parent.header,
                now=now,
                elapsed=now - before if before else consensus.step,
                descendants=consensus.relay_offset,
                downward=downward,
            )
        header = encode_header(from_hex(parent.hash), parent.number + 1, digest=digest)
        try:
            is_migrating = call("Core_initialize_block", header) == _ONLY_INHERENTS
        except RuntimeCallError as panic:
            # These are sp-api's words for arguments that do not decode.
            if "Bad input data" in str(panic):
                raise _cannot_build("a header of their own, as Avail's do") from None
            raise
        overlay.begin()
        data = listed(name + sized(value) for name, value in sorted(inherents.items()))
        reader = Reader(call("BlockBuilder_inherent_extrinsics", data))
        overlay.rollback()
        body, refused = list(map(sized, reader.many(reader.sized))), {}
        for inherent in body:
            if error := _apply(call, overlay, inherent):
                name = self.metadata.extrinsics.decode(inherent).call["call_module"]
                raise RuntimeCallError(
                    f"The runtime refuses its own inherent of {printable(name)}: {error}"
                )
        for extrinsic in extrinsics:
            error = _migration_refusal() if is_migrating else _apply(call, overlay, extrinsic)
            if error is None:
                body.append(extrinsic)
            else:
                refused[extrinsic] = error
        block = Block.of(call("BlockBuilder_finalize_block"), body, parent)
        return Built(block, overlay.settle(self.runtime.version.state_version), refused)


def _migration_refusal() -> InvalidTransactionError:
    return InvalidTransactionError(
        MIGRATING, "The chain takes no extrinsics, as a multi-block migration runs or has failed"
    )


def _cannot_build(need: str) -> UnsupportedError:
    return UnsupportedError(
        f"chainjig cannot build this chain's blocks, which need {need}. Its state can be read."
    )


def _apply(
    call: Callable[[str, bytes], bytes], overlay: Overlay, extrinsic: bytes
) -> InvalidTransactionError | None:
    overlay.begin()
    reader = Reader(call("BlockBuilder_apply_extrinsic", extrinsic))
    if reader.flag():
        overlay.rollback()
        return read_refusal(reader)
    overlay.commit()
    return None


def babe_pre_digest(slot: int) -> bytes:
    """Encode the first authority's claim to a slot, of the kind that needs no proof."""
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
    """Make the inherent data with which a relay chain vouches for a parachain's block.

    `now` and `elapsed` are in milliseconds. `descendants` is how far the runtime builds behind the
    relay's head, and `downward` are messages from the relay chain.
    """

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
    """Make the headers of the relay parent and its descendants, if the runtime needs any."""
    headers, parent = [], bytes(32)
    for step in range(descendants + 1 if descendants else 0):
        parts = parent, number + step, state_root, bytes(32)
        claim = babe_pre_digest(slot + step)
        seal = Keypair.from_uri("//Alice").sign(blake2_256(encode_header(*parts, [claim])))
        headers.append(encode_header(*parts, [claim, b"\5BABE" + sized(seal)]))
        parent = blake2_256(headers[-1])
    return headers
