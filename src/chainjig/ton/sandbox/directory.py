"""What a test has told of its accounts: their names, and the ABIs that type them."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from pytoniq_core import Address, Cell

from chainjig.core.errors import shorten, shown
from chainjig.ton.abi import types as t
from chainjig.ton.abi.unpacking import read_snake, read_struct, unpack
from chainjig.ton.abi.values import Struct, Unknowable, Variant, naming, struct_of
from chainjig.ton.cells import bridge
from chainjig.ton.cells.boc import from_base64, written
from chainjig.ton.cells.bridge import RAW_CELLS, HasAddress, Key
from chainjig.ton.cells.raw import CellError, RawCell, Reader, show_bits
from chainjig.ton.sandbox.code import UNNAMED, Code
from chainjig.ton.sandbox.layouts import Envelope
from chainjig.ton.sandbox.state import Trie

_OPCODE_BITS = 32
_MAX_ITEMS, _MAX_DEPTH, _MAX_TEXT, _MAX_VALUE, _MAX_BITS = 8, 5, 80, 400, 128
#: The most cells that a report decodes. Sharing lets a few cells hold more than could ever be read.
MOST_CELLS_SHOWN = 20_000
BOUNCE_PREFIX, RICH_BOUNCE_PREFIX = 0xFFFFFFFF, 0xFFFFFFFE


class Label(NamedTuple):
    """What a test has said of one account: its name, its code, and whether it is a treasury."""

    name: str
    code: Code | None = None
    is_treasury: bool = False


class Decoded(NamedTuple):
    """A message's body as a test reads it."""

    #: A struct, a comment's text, a cell that no ABI explains, or None for an empty body.
    value: object
    #: The struct's name, also where only its prefix matched.
    name: str | None = None


@dataclass
class Directory:
    """The names of accounts, and the code that a test has compiled.

    It outlasts a revert, as traces from before it are still shown. A copy is cheap.
    """

    labels: Trie[Key, Label] = field(default_factory=Trie)
    owners: Trie[str, Key] = field(default_factory=Trie)
    #: The known codes, by their hashes. The dict is replaced, and never changed.
    codes: dict[int, Code] = field(default_factory=dict)

    def learn(self, code: Code) -> None:
        """Keep some code by its hash. Bare cells never replace what has a source or an ABI."""
        known = self.codes.get(code.hash)
        if known is None or (known is not code and not code.is_bare):
            self.codes = self.codes | {code.hash: code}

    def label(
        self, key: Key, name: str | None, code: Code | None, *, treasury: bool = False
    ) -> None:
        """Name an account. With no `name`, it keeps the one that it has, or gets its code's."""
        known = self.labels.get(key)
        if name is None and known:
            name = known.name
        elif name is None:
            name = code.name if code else short_address(key)
        if self.owners.get(name) not in (None, key):
            name = f"{name}({short_address(key)})"
        self.owners = self.owners.with_entry(name, key)
        self.labels = self.labels.with_entry(key, Label(name, code, treasury))

    def is_treasury(self, key: Key) -> bool:
        """Tell whether an account is one of the test's wallets."""
        return (label := self.labels.get(key)) is not None and label.is_treasury

    def running(self, code: RawCell | None) -> Code | None:
        """Give the known code that a cell is, or that it stands for as a library cell."""
        return self.codes.get(code.library_hash or _code_hash(written(code))) if code else None

    def typing(self, key: Key, code: RawCell | None) -> Code | None:
        """Give the code that types an account: what it runs, unless only its label has an ABI.

        The two differ once it has been upgraded.
        """
        label, running = self.labels.get(key), self.running(code)
        named = label.code if label else None
        if named and running and named.hash == running.hash and named.abi:
            return named
        return running if running and (running.abi or not named) else named

    def name(self, key: Key, code: RawCell | None = None) -> str:
        """Give an account's name, or else its short address with the name of any known code."""
        if label := self.labels.get(key):
            return label.name
        known = self.running(code)
        return f"{known.name}({short_address(key)})" if known else short_address(key)

    def lasting_name(self, key: Key, code: Code | None) -> str:
        """Name an account for its costs: never by an address, which changes with the code."""
        if code:
            return code.name
        label = self.labels.get(key)
        return label.name.partition("(")[0] if label else UNNAMED

    def show(self, value: object) -> str:
        """Spell a value briefly, with accounts by their names."""
        return shorten(self._spell(value, _MAX_DEPTH), _MAX_VALUE)

    def _spell(self, value: object, depth: int) -> str:
        def part(inner: object) -> str:
            return self._spell(inner, depth - 1) if depth else "..."

        match value:
            case Struct():
                fields = [f"{name}={part(value[name])}" for name in value]
                if len(value) < len(type(value).__tolk__.fields):
                    # A bounce, or a field with its own serializer, leaves the later ones unknown.
                    fields.append("...")
                return f"{type(value).__name__}({', '.join(fields)})"
            case Address():
                return self.name(bridge.key_of(value))
            case HasAddress():
                return part(value.address)
            case _ if isinstance(value, RAW_CELLS):
                return _show_cell(bridge.as_cell(value))
            case Variant():
                return f"{part(value.value)} as {value.type}"
            case Mapping():
                pairs = (f"{part(key)}: {part(item)}" for key, item in value.items())
                return f"{{{_listed(pairs, len(value))}}}"
            case list() | tuple():
                text = _listed(map(part, value), len(value))
                return f"[{text}]" if isinstance(value, list) else f"({text})"
            case bytes():
                return shorten(f"x{{{value.hex().upper()}}}", _MAX_TEXT)
        return shown(value, _MAX_TEXT)

    def messages(self) -> list[t.StructType]:
        """Give each struct that some known contract takes or sends."""
        abis = (code.abi for code in self.codes.values() if code.abi)
        return [kind for abi in abis for kind in abi.messages.values()]

    @naming("The body")
    def decode(self, message: Envelope, sender: Code | None, receiver: Code | None) -> Decoded:
        """Read a message's body by the ABIs of its two ends, and then by any other known one."""
        body = message.body
        if body.exotic:
            return Decoded(bridge.to_cell(body))
        if not body.size and not body.refs:
            return Decoded(None)
        if message.bounced:
            return self._bounced(body, receiver)
        declared = _declared(message, sender, receiver)
        text, malformed = comment_in(body), None
        for kind in self._structs(declared):
            if Reader(body).starts_with(*kind.prefix):
                fields: dict[str, object] = {}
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
                with suppress(CellError, RecursionError):
                    return Decoded(unpack(other, body), other.name)
        return Decoded(bridge.to_cell(body), malformed)

    def readings(
        self, message: Envelope, sender: Code | None, receiver: Code | None
    ) -> list[Struct]:
        """Give the body as each end declares it, as they may name it and its fields otherwise."""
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
        """Give the structs with a prefix: the two ends' own, then any with an opcode to go by."""
        for kind in declared:
            if isinstance(kind, t.StructType) and kind.prefix.size:
                yield kind
        for kind in self.messages():
            if kind.prefix.size >= _OPCODE_BITS and kind.prefix.number > 0xFFFF:
                yield kind

    def _bounced(self, body: RawCell, receiver: Code | None) -> Decoded:
        """Read the original of a bounced message, with as many fields as came back."""
        if (original := _original(body)) is None:
            return Decoded(bridge.to_cell(body))
        own = receiver.abi.outgoing if receiver and receiver.abi else []
        abis = (code.abi for code in self.codes.values() if code.abi)
        others = [kind for abi in abis for kind in abi.incoming if isinstance(kind, t.StructType)]
        opcodes = [kind for kind in others if kind.prefix.size >= _OPCODE_BITS]
        for kind in self._structs([*own, *opcodes]):
            if Reader(original).starts_with(*kind.prefix):
                return Decoded(_as_far_as_it_goes(kind, original), kind.name)
        return Decoded(bridge.to_cell(body))


def _listed(parts: Iterable[str], count: int) -> str:
    text = ", ".join(itertools.islice(parts, _MAX_ITEMS))
    return f"{text}, {count - _MAX_ITEMS:,} more" if count > _MAX_ITEMS else text


def _show_cell(cell: Cell) -> str:
    bits = cell.bits.to01()
    text = show_bits(bits[:_MAX_BITS])
    if len(bits) > _MAX_BITS:
        text = f"{text[:-1]}...}} ({len(bits)} bits)"
    noun = "ref" if len(cell.refs) == 1 else "refs"
    return f"{text} and {len(cell.refs)} {noun}" if cell.refs else text


def _original(bounced: RawCell) -> RawCell | None:
    """Give what came back of the body that was sent."""
    reader = Reader(bounced)
    if reader.starts_with(RICH_BOUNCE_PREFIX, _OPCODE_BITS) and bounced.refs:
        return None if bounced.refs[0].exotic else bounced.refs[0]
    if not reader.starts_with(BOUNCE_PREFIX, _OPCODE_BITS):
        return None
    reader.load(_OPCODE_BITS)
    return reader.load_rest()


def _as_far_as_it_goes(kind: t.StructType, body: RawCell) -> Struct:
    fields: dict[str, object] = {}
    with suppress(CellError, RecursionError):
        read_struct(kind, Reader(body), fields)
    return struct_of(kind, fields)


@functools.lru_cache(maxsize=64)
def _code_hash(boc: str) -> int:
    """Give a BOC's hash. It is cached, as hashing takes far longer than writing the cells."""
    return bridge.hash_of(from_base64(boc))


def _declared(message: Envelope, sender: Code | None, receiver: Code | None) -> list[t.Type]:
    found = []
    if receiver and receiver.abi:
        found += receiver.abi.incoming_external if message.sender is None else receiver.abi.incoming
    if sender and sender.abi:
        found += sender.abi.events if message.to is None else sender.abi.outgoing
    return found


def comment_in(body: RawCell) -> str | None:
    """Give the text of a body that is a comment, or else None."""
    if body.exotic or not (reader := Reader(body)).starts_with(0, _OPCODE_BITS):
        return None
    reader.load(_OPCODE_BITS)
    return read_snake(reader.load_rest())


def short_address(key: Key) -> str:
    """Spell an address by its ends, as `0:ab12..cd34`."""
    address = bridge.address_of(key)
    digits = address.hash_part.hex()
    return f"{address.wc}:{digits[:4]}..{digits[-4:]}"
