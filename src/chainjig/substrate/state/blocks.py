"""Blocks, and a chain of them with the states that they left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chainjig.core.errors import InputError
from chainjig.substrate.errors import CodecError, InvalidTransactionError
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.wire import Reader, compact, from_hex, listed, to_hex
from chainjig.substrate.state.state import State

# The kinds of digest item that have an engine's id, only data, or nothing.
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
    return parent_hash + compact(number) + state_root + extrinsics_root + listed(digest)


@dataclass(frozen=True, slots=True)
class Block:
    number: int
    hash: str
    header: bytes = field(repr=False)
    extrinsics: tuple[bytes, ...] = field(repr=False)
    parent: "Block | None" = field(repr=False, compare=False)

    @classmethod
    def of(cls, header: bytes, extrinsics: Sequence[bytes], parent: "Block | None") -> "Block":
        number = Reader(header, at=32).compact()
        return cls(number, to_hex(blake2_256(header)), header, tuple(extrinsics), parent)

    @property
    def state_root(self) -> str:
        start = 32 + len(compact(self.number))
        return to_hex(self.header[start : start + 32])

    def header_json(self) -> dict[str, object]:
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
        """The block as `chain_getBlock` gives it."""
        body = {"header": self.header_json(), "extrinsics": list(map(to_hex, self.extrinsics))}
        return {"block": body, "justifications": None}

    @classmethod
    def from_json(cls, answer: Any) -> "Block":
        """Reads an answer to `chain_getBlock`."""
        header, extrinsics = answer["block"]["header"], answer["block"]["extrinsics"]
        keys = "parentHash", "stateRoot", "extrinsicsRoot"
        parent, state, body = (from_hex(header[key]) for key in keys)
        logs = [from_hex(log) for log in header["digest"]["logs"]]
        encoded = encode_header(parent, int(header["number"], 16), state, body, logs)
        return cls.of(encoded, list(map(from_hex, extrinsics)), None)


class Built(NamedTuple):
    block: Block
    state: State
    refused: Mapping[bytes, InvalidTransactionError]


class Moment(NamedTuple):
    first: Block
    head: Block
    states: dict[str, State]


class History:
    """One line of blocks. Each is final as soon as it is built."""

    def __init__(self, first: Block, state: State, kept_states: int | None) -> None:
        self.first, self.first_state, self._kept_states = first, state, kept_states
        self._blocks, self._by_hash = [first], {first.hash: first}
        self._states = {first.hash: state}

    @property
    def head(self) -> Block:
        return self._blocks[-1]

    def find(self, block: int | str | None) -> Block | None:
        """By number or hash. None stands for the head."""
        if block is None:
            return self.head
        if isinstance(block, str):
            return self._by_hash.get(block.lower())
        index = block - self.first.number
        return self._blocks[index] if 0 <= index < len(self._blocks) else None

    def state(self, block: Block) -> State:
        if block.hash not in self._states:
            # Clients look for the first words, which are a node's.
            raise UnknownBlockError(
                f"State already discarded for {block.hash}: block {block.number} is not among the "
                f"last {self._kept_states:,}. Give the node a larger `history`."
            )
        return self._states[block.hash]

    def replace_state(self, state: State) -> None:
        self._states[self.head.hash] = state

    def append(self, block: Block, state: State) -> None:
        self._blocks.append(block)
        self._by_hash[block.hash], self._states[block.hash] = block, state
        if self._kept_states is not None and (old := self.find(block.number - self._kept_states)):
            self._states.pop(old.hash, None)

    def moment(self) -> Moment:
        return Moment(self.first, self.head, dict(self._states))

    def restore(self, moment: Moment) -> None:
        """It costs only as much as the two lines of blocks differ."""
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
