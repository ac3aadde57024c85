"""The types of a runtime, and which Python shape each one has."""

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chainjig.core.errors import shown
from chainjig.substrate.errors import CodecError

Docs = tuple[str, ...]

#: The primitive types, in the order of their index in the metadata.
PRIMITIVES = "bool char str u8 u16 u32 u64 u128 u256 i8 i16 i32 i64 i128 i256".split()


class Kind(enum.IntEnum):
    """How the metadata defines a type."""

    COMPOSITE = 0
    VARIANT = 1
    SEQUENCE = 2
    ARRAY = 3
    TUPLE = 4
    PRIMITIVE = 5
    COMPACT = 6
    BITS = 7


class Shape(enum.StrEnum):
    """What a value looks like in Python. The bittensor SDK's shape corpus fixes these."""

    INTEGER = enum.auto()
    COMPACT = enum.auto()
    BOOL = enum.auto()
    CHAR = enum.auto()
    STR = enum.auto()
    BYTES = enum.auto()
    BYTE_ARRAY = enum.auto()
    ACCOUNT = enum.auto()
    ADDRESS = enum.auto()
    ERA = enum.auto()
    STRUCT = enum.auto()
    TUPLE = enum.auto()
    SEQUENCE = enum.auto()
    ARRAY = enum.auto()
    MAP = enum.auto()
    OPTION = enum.auto()
    ENUM = enum.auto()
    BITS = enum.auto()
    CALL = enum.auto()
    EVENT = enum.auto()
    RECORD = enum.auto()


class Field(NamedTuple):
    """A field of a struct or a variant, or an argument. A tuple struct's have no name."""

    name: str | None
    type: int
    #: Its type as the Rust source spells it.
    type_name: str | None = None
    docs: Docs = ()


class Variant(NamedTuple):
    """One of an enum's variants. `number` is the byte that stands for it."""

    name: str
    fields: tuple[Field, ...]
    number: int
    docs: Docs = ()


class Type(NamedTuple):
    """A type's definition. Its `kind` says which of the other fields it uses."""

    kind: Kind
    path: tuple[str, ...] = ()
    params: tuple[tuple[str, int | None], ...] = ()
    fields: tuple[Field, ...] = ()
    variants: tuple[Variant, ...] = ()
    #: A tuple's members; the one that a sequence, array or compact holds; a store and an order.
    inner: tuple[int, ...] = ()
    length: int = 0
    primitive: str = ""
    docs: Docs = ()

    def references(self) -> Iterator[int]:
        """Give the ids of the types that its values hold."""
        yield from self.inner
        for fields in (self.fields, *(variant.fields for variant in self.variants)):
            for field in fields:
                yield field.type


_PLAIN = {
    Kind.COMPOSITE: Shape.STRUCT,
    Kind.VARIANT: Shape.ENUM,
    Kind.SEQUENCE: Shape.SEQUENCE,
    Kind.ARRAY: Shape.ARRAY,
    Kind.TUPLE: Shape.TUPLE,
    Kind.COMPACT: Shape.COMPACT,
    Kind.BITS: Shape.BITS,
}


def are_named(fields: Sequence[Field]) -> bool:
    """Tell whether there are fields and all have names, so that their value is a dict."""
    return bool(fields) and all(field.name is not None for field in fields)


class Registry:
    """A runtime's types, by id."""

    def __init__(self, types: Sequence[Type], call_type: int | None, event_type: int | None):
        self.types, self.call_type, self.event_type = types, call_type, event_type

    def __getitem__(self, type_id: int) -> Type:
        if type(type_id) is not int or not 0 <= type_id < len(self.types):
            raise CodecError(
                f"there is no type {shown(type_id)}: this metadata has 0 to {len(self.types) - 1}"
            )
        return self.types[type_id]

    def shape(self, type_id: int) -> Shape:
        """Give the Python shape of a type's values."""
        kind, path, *_ = definition = self[type_id]
        name = path[-1] if path else ""
        if kind is Kind.PRIMITIVE:
            is_integer = definition.primitive[1].isdigit()
            return Shape.INTEGER if is_integer else Shape(definition.primitive)
        if kind is Kind.VARIANT:
            if type_id in (self.call_type, self.event_type):
                return Shape.CALL if type_id == self.call_type else Shape.EVENT
            if path == ("Option",):
                return Shape.OPTION
            if name == "MultiAddress":
                return Shape.ADDRESS
            if name == "Era" and path[0] == "sp_runtime":
                return Shape.ERA
        elif kind is Kind.COMPOSITE:
            if path == ("sp_core", "crypto", "AccountId32"):
                return Shape.ACCOUNT
            if path == ("primitive_types", "U256"):
                return Shape.INTEGER
            if path == ("frame_system", "EventRecord"):
                return Shape.RECORD
            if path == ("BTreeMap",):
                return Shape.MAP
        elif kind is Kind.SEQUENCE and self._holds_bytes(definition):
            return Shape.BYTES
        elif kind is Kind.ARRAY and definition.length and self._holds_bytes(definition):
            return Shape.BYTE_ARRAY
        return _PLAIN[kind]

    def _holds_bytes(self, definition: Type) -> bool:
        return self[definition.inner[0]].primitive == "u8"

    def integer(self, type_id: int) -> tuple[int, bool]:
        """Give an integer type's size in bytes, and whether it is signed."""
        primitive = self[type_id].primitive or "u256"
        return int(primitive[1:]) // 8, primitive[0] == "i"

    def compact_bits(self, type_id: int) -> int:
        """Give the width of a compact's integer, inside any newtypes; 0 for `Compact<()>`."""
        inner = self[self.unwrap(self[type_id].inner[0], named_too=True)]
        return int(inner.primitive[1:]) if inner.primitive[1:].isdigit() else 0

    def unwrap(self, type_id: int, *, named_too: bool = False) -> int:
        """Give the type inside any newtypes. `named_too` also opens structs of one named field."""
        for _ in range(len(self.types)):
            fields = self[type_id].fields
            if self.shape(type_id) is not Shape.STRUCT or len(fields) != 1:
                break
            if fields[0].name is not None and not named_too:
                break
            type_id = fields[0].type
        return type_id

    def is_nested_option(self, type_id: int) -> bool:
        """Tell whether a type is an option of an option, which has two kinds of None."""
        if self.shape(type_id) is not Shape.OPTION:
            return False
        return self.shape(self.unwrap(self.some(type_id))) is Shape.OPTION

    def some(self, option_type: int) -> int:
        """Give the type that an option holds."""
        return next(self[option_type].references())

    def map_types(self, type_id: int) -> tuple[int, ...]:
        """Give the types of a `BTreeMap`'s keys and values."""
        return self[self[self[type_id].fields[0].type].inner[0]].inner

    def is_empty(self, type_id: int) -> bool:
        """Tell whether a type's values take no bytes."""
        definition = self[type_id]
        if definition.kind is Kind.ARRAY and not definition.length:
            return True
        if definition.kind is Kind.COMPACT:
            return not self.compact_bits(type_id)
        is_product = definition.kind in (Kind.COMPOSITE, Kind.TUPLE, Kind.ARRAY)
        return is_product and all(map(self.is_empty, definition.references()))

    def field(self, type_id: int, name: str) -> int:
        """Give the type of a struct's field, or raise CodecError."""
        for field in self[type_id].fields:
            if field.name == name:
                return field.type
        raise CodecError(f"{self.name(type_id)} has no field {name!r}")

    def name(self, type_id: int, depth: int = 3) -> str:
        """Spell a type much as Rust does, such as `Vec<(u16, NetUid)>`, to `depth` levels."""
        definition = self[type_id]
        if definition.primitive:
            return definition.primitive
        if not depth:
            return definition.path[-1] if definition.path else "_"
        if definition.path:
            name = definition.path[-1]
            if len(definition.path) > 1 and not name.startswith(("Bounded", "WeakBounded")):
                return name
            params = [self.name(p, depth - 1) for _, p in definition.params if p is not None]
            return f"{name}<{', '.join(params)}>" if params else name
        inner = ", ".join(self.name(member, depth - 1) for member in definition.references())
        return {
            Kind.SEQUENCE: f"Vec<{inner}>",
            Kind.ARRAY: f"[{inner}; {definition.length}]",
            Kind.COMPACT: f"Compact<{inner}>",
            Kind.BITS: f"BitVec<{inner}>",
        }.get(definition.kind, f"({inner})")
