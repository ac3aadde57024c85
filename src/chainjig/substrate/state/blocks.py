"""Blocks, and a chain of them with the states that they left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chainjig.core.errors import InputError
from chainjig.substrate.errors import CodecError, InvalidTransactionError
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.wire import Reader, compact, from_hex, listed, to_hex
from chainjig.substrate.state.state import State

# These kinds of digest item have an engine's id, only data, and nothing.
_WITH_ENGINE, _OTHER, _ENVIRONMENT_UPDATED = (4, 5, 6), 0, 8


class UnknownBlockError(InputError):
    """A block that the chain lacks, or whose state it no longer has."""


def encode_header(
    parent_hash: bytes,
    number: int,
    state_root: bytes = bytes(32),
    extrinsics_root: bytes = bytes(32),
    digest: Sequence[bytes] = (),
) -> bytes:
    """Encode a block's header. The items of `digest` are encoded already."""
    return parent_hash + compact(number) + state_root + extrinsics_root + listed(digest)


@dataclass(frozen=True, slots=True)
class Block:
    """A block: its number, its hash in hex, and its encoded header and extrinsics."""

    number: int
    hash: str
    header: bytes = field(repr=False)
    extrinsics: tuple[bytes, ...] = field(repr=False)
    parent: "Block | None" = field(repr=False, compare=False)

    @classmethod
    def of(cls, header: bytes, extrinsics: Sequence[bytes], parent: "Block | None") -> "Block":
        """Make a block, with the number and the hash that its header gives."""
        number = Reader(header, at=32).compact()
        return cls(number, to_hex(blake2_256(header)), header, tuple(extrinsics), parent)

    @property
    def state_root(self) -> str:
        """The root of the state that its header records, in hex."""
        start = 32 + len(compact(self.number))
        return to_hex(self.header[start : start + 32])

    def header_json(self) -> dict[str, object]:
        """Give the header as `chain_getHeader` does."""
        reader = Reader(self.header)

        def log() -> str:
            start, kind = reader.at, reader.byte()
            if kind in _WITH_ENGINE:
                reader.take(4)
            elif kind not in (_OTHER, _ENVIRONMENT_UPDATED):
                raise CodecError(f"the header has a digest item of unknown kind {kind}")
            if kind != _ENVIRONMENT_UPDATED:
                reader.sized()
            return to_hex(self.header[start : reader.at])

        return {
            "parentHash": to_hex(reader.take(32)),
            "number": hex(reader.compact()),
            "stateRoot": to_hex(reader.take(32)),
            "extrinsicsRoot": to_hex(reader.take(32)),
            "digest": {"logs": list(reader.many(log))},
        }

    def as_json(self) -> dict[str, object]:
        """Give the block as `chain_getBlock` does."""
        body = {"header": self.header_json(), "extrinsics": list(map(to_hex, self.extrinsics))}
        return {"block": body, "justifications": None}

    @classmethod
    def from_json(cls, answer: Any) -> "Block":
        """Read an answer to `chain_getBlock`."""
        header, extrinsics = answer["block"]["header"], answer["block"]["extrinsics"]
        keys = "parentHash", "stateRoot", "extrinsicsRoot"
        parent, state, body = (from_hex(header[key]) for key in keys)
        logs = [from_hex(log) for log in header["digest"]["logs"]]
        encoded = encode_header(parent, int(header["number"], 16), state, body, logs)
        return cls.of(encoded, list(map(from_hex, extrinsics)), None)


class Built(NamedTuple):
    """A new block, the state that it leaves, and the extrinsics that it refused."""

    block: Block
    state: State
    refused: Mapping[bytes, InvalidTransactionError]


class Moment(NamedTuple):
    """A history's first block, head and kept states, for `History.restore`."""

    first: Block
    head: Block
    states: dict[str, State]


class History:
    """One line of blocks, with the states of the last `kept_states`, or of all if that is None."""

    def __init__(self, first: Block, state: State, kept_states: int | None) -> None:
        self.first, self.first_state, self._kept_states = first, state, kept_states
        self._blocks, self._by_hash = [first], {first.hash: first}
        self._states = {first.hash: state}

    @property
    def head(self) -> Block:
        """The latest block."""
        return self._blocks[-1]

    def find(self, block: int | str | None) -> Block | None:
        """Give the block with a number or a hash, if there is one. None stands for the head."""
        if block is None:
            return self.head
        if isinstance(block, str):
            return self._by_hash.get(block.lower())
        index = block - self.first.number
        return self._blocks[index] if 0 <= index < len(self._blocks) else None

    def state(self, block: Block) -> State:
        """Give the state that a block left, or raise UnknownBlockError if it was dropped."""
        if block.hash not in self._states:
            # Clients look for the first words, which are a node's.
            raise UnknownBlockError(
                f"State already discarded for {block.hash}: block {block.number} is not among the "
                f"last {self._kept_states:,}. Give the node a larger `history`."
            )
        return self._states[block.hash]

    def replace_state(self, state: State) -> None:
        """Give the head another state. Its hash and header stay as they are."""
        self._states[self.head.hash] = state

    def append(self, block: Block, state: State) -> None:
        """Make a block the head, and drop the state that is now too old to keep."""
        self._blocks.append(block)
        self._by_hash[block.hash], self._states[block.hash] = block, state
        if self._kept_states is not None and (old := self.find(block.number - self._kept_states)):
            self._states.pop(old.hash, None)

    def moment(self) -> Moment:
        """Save the history as it is now."""
        return Moment(self.first, self.head, dict(self._states))

    def restore(self, moment: Moment) -> None:
        """Go back or forward to a saved moment.

        It costs as much as the two lines of blocks differ.
        """
        if moment.first.hash != self.first.hash:
            raise InputError("That snapshot is of another chain.")
        missing, block = [], moment.head
        while block.parent is not None and self.find(block.number) is not block:
            missing.append(block)
            block = block.parent
        while self._blocks and self.head.number >= block.number:
            del self._by_hash[self._blocks.pop().hash]
        for kept in (block, *reversed(missing)):
            self._blocks.append(kept)
            self._by_hash[kept.hash] = kept
        self._states = dict(moment.states)
