"""What a test has told of its accounts: their names, and the ABIs that type them."""

import functools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chainjig.ton.abi import types as t
from chainjig.ton.abi.packing import read_snake, read_struct, unpack
from chainjig.ton.abi.values import Struct, Unknowable, struct_of
from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.bridge import Key, address_of, hash_of, to_cell
from chainjig.ton.cells.raw import CellError, RawCell, Reader
from chainjig.ton.sandbox.code import Code
from chainjig.ton.sandbox.layouts import Envelope
from chainjig.ton.sandbox.state import Trie

_OPCODE_BITS = 32
BOUNCE_PREFIX, _RICH_BOUNCE = 0xFFFFFFFF, 0xFFFFFFFE


class Label(NamedTuple):
    name: str
    code: Code | None = None
    is_treasury: bool = False


class Decoded(NamedTuple):
    #: A struct, a comment's text, a cell that no ABI explains, or None for an empty body.
    value: Any
    #: The struct's, also where only its prefix matched.
    name: str | None = None


@dataclass
class Directory:
    """It outlasts a revert, as traces from before it are still shown. A copy is cheap."""

    labels: Trie[Label] = field(default_factory=Trie)
    owners: Trie[Key] = field(default_factory=Trie)
    #: By their hashes. Replaced, never changed.
    codes: dict[int, Code] = field(default_factory=dict)

    def learn(self, code: Code) -> None:
        known = self.codes.get(code.hash)
        if known is None or (known is not code and code.compiled):
            self.codes = self.codes | {code.hash: code}

    def label(self, key: Key, name: str | None, code: Code | None, treasury: bool = False) -> None:
        """With no `name`, it keeps the one that it has, or gets its code's."""
        known = self.labels.get(key)
        if name is None:
            name = known.name if known else code.name if code else short_address(key)
        if self.owners.get(name) not in (None, key):
            name = f"{name}({short_address(key)})"
        self.owners = self.owners.with_entry(name, key)
        self.labels = self.labels.with_entry(key, Label(name, code, treasury))

    def is_treasury(self, key: Key) -> bool:
        return (label := self.labels.get(key)) is not None and label.is_treasury

    def running(self, code: RawCell | None) -> Code | None:
        """The compiled code that this cell is, or that it stands for as a library cell."""
        return self.codes.get(code.library_hash or _code_hash(code.to_boc())) if code else None

    def typing(self, key: Key, code: RawCell | None) -> Code | None:
        """What it runs, as it may have been upgraded, unless only its label has an ABI."""
        label, running = self.labels.get(key), self.running(code)
        named = label.code if label else None
        if named and running and named.hash == running.hash and named.abi:
            return named
        return running if running and (running.abi or not named) else named

    def name(self, key: Key, code: RawCell | None = None) -> str:
        if label := self.labels.get(key):
            return label.name
        known = self.running(code)
        return f"{known.name}({short_address(key)})" if known else short_address(key)

    def message_names(self) -> set[str]:
        return {name for code in self.codes.values() if code.abi for name in code.abi.messages}

    def decode(self, message: Envelope, sender: Code | None, receiver: Code | None) -> Decoded:
        body = message.body
        if body.exotic:
            return Decoded(to_cell(body))
        if not body.size and not body.refs:
            return Decoded(None)
        if message.bounced:
            return self._bounced(body, receiver)
        declared = _declared(message, sender, receiver)
        text, malformed = comment_in(body), None
        for kind in self._structs(declared):
            if Reader(body).starts_with(*kind.prefix):
                fields: dict[str, Any] = {}
                try:
                    # A contract may leave the end of a message unread.
                    return Decoded(read_struct(kind, Reader(body), fields), kind.name)
                except Unknowable:
                    return Decoded(struct_of(kind, fields), kind.name)
                except (CellError, RecursionError):
                    malformed = malformed or kind.name
        if text is not None:
            return Decoded(text)
        for other in () if malformed else declared:
            if isinstance(other, t.StructType):
                try:
                    return Decoded(unpack(other, body), other.name)
                except (CellError, RecursionError):
                    continue
        return Decoded(to_cell(body), malformed)

    def readings(
        self, message: Envelope, sender: Code | None, receiver: Code | None
    ) -> list[Struct]:
        """The body as each end declares it: they may have other names for it and its fields."""
        first = self.decode(message, sender, receiver).value
        if not isinstance(first, Struct):
            return []
        body = _original(message.body) if message.bounced else message.body
        ends = (receiver, sender) if message.bounced else (sender, receiver)
        own = type(first).__tolk__
        return [first] + [
            _as_far_as_it_goes(kind, body)
            for kind in _declared(message, *ends)
            if isinstance(kind, t.StructType) and kind is not own and body
            if kind.prefix.size and kind.prefix == own.prefix
        ]

    def _structs(self, declared: list[t.Type]) -> Iterator[t.StructType]:
        """Those with a prefix: first the two ends' own, then any with an opcode to go by."""
        for kind in declared:
            if isinstance(kind, t.StructType) and kind.prefix.size:
                yield kind
        for code in self.codes.values():
            for kind in code.abi.messages.values() if code.abi else ():
                if kind.prefix.size >= _OPCODE_BITS and kind.prefix.number > 0xFFFF:
                    yield kind

    def _bounced(self, body: RawCell, receiver: Code | None) -> Decoded:
        """The original message, with as many of its fields as came back."""
        if (original := _original(body)) is None:
            return Decoded(to_cell(body))
        own = receiver.abi.outgoing if receiver and receiver.abi else []
        others = [kind for code in self.codes.values() if code.abi for kind in code.abi.incoming]
        opcodes = [
            k for k in others if isinstance(k, t.StructType) and k.prefix.size >= _OPCODE_BITS
        ]
        for kind in self._structs([*own, *opcodes]):
            if Reader(original).starts_with(*kind.prefix):
                return Decoded(_as_far_as_it_goes(kind, original), kind.name)
        return Decoded(to_cell(body))


def _original(bounced: RawCell) -> RawCell | None:
    """What came back of the body that was sent."""
    reader = Reader(bounced)
    if reader.starts_with(_RICH_BOUNCE, _OPCODE_BITS) and bounced.refs:
        return None if bounced.refs[0].exotic else bounced.refs[0]
    if not reader.starts_with(BOUNCE_PREFIX, _OPCODE_BITS):
        return None
    reader.load(_OPCODE_BITS)
    return reader.load_rest()


def _as_far_as_it_goes(kind: t.StructType, body: RawCell) -> Struct:
    fields: dict[str, Any] = {}
    with suppress(CellError, RecursionError):
        read_struct(kind, Reader(body), fields)
    return struct_of(kind, fields)


@functools.lru_cache(maxsize=64)
def _code_hash(boc: str) -> int:
    """Hashing takes several times as long as writing the cells out."""
    return hash_of(from_base64(boc))


def _declared(message: Envelope, sender: Code | None, receiver: Code | None) -> list[t.Type]:
    found = []
    if receiver and receiver.abi:
        found += receiver.abi.incoming_external if message.sender is None else receiver.abi.incoming
    if sender and sender.abi:
        found += sender.abi.events if message.to is None else sender.abi.outgoing
    return found


def comment_in(body: RawCell) -> str | None:
    if body.exotic or not (reader := Reader(body)).starts_with(0, _OPCODE_BITS):
        return None
    reader.load(_OPCODE_BITS)
    return read_snake(reader.load_rest())


def short_address(key: Key) -> str:
    address = address_of(key)
    digits = address.hash_part.hex()
    return f"{address.wc}:{digits[:4]}..{digits[-4:]}"
