"""Tolk's types, as descriptions. An alias is the type that it names."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from chainjig.ton.cells.raw import MAX_REFS

if TYPE_CHECKING:
    from chainjig.ton.abi.values import Member, Struct


@dataclass(eq=False, repr=False)
class Type:
    """The base of every type. Types are compared by identity."""

    #: Its name, as Tolk spells it.
    name: str

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class IntType(Type):
    """An integer, with the count of `bits` that its value may take."""

    bits: int
    signed: bool
    #: For `coins` and its kind, the size of the count of bytes that comes first.
    length_bits: int = 0

    @property
    def lowest(self) -> int:
        """The least value."""
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def highest(self) -> int:
        """The greatest value."""
        return (1 << (self.bits - 1 if self.signed else self.bits)) - 1


class BoolType(Type):
    """`bool`, which is one bit in a cell, and -1 or 0 on the stack."""


@dataclass(eq=False, repr=False)
class AddressType(Type):
    """An address, whose `kind` tells whether it may be absent or external."""

    #: Which of `address`, `address?` and `any_address` it is.
    kind: Literal["internal", "optional", "any"]


@dataclass(eq=False, repr=False)
class BitsType(Type):
    """A fixed number of bits, such as `bits256`."""

    bits: int


@dataclass(eq=False, repr=False)
class CellType(Type):
    """A reference to a cell: `cell`, or `Cell<T>`."""

    #: The type of what the cell holds, or None for a plain `cell`.
    content: Type | None
    #: What it is on the stack. Tact also stores slices and builders in a reference.
    form: str = "cell"


@dataclass(eq=False, repr=False)
class StringType(Type):
    """Text in a chain of cells. `form` is as for a `CellType`."""

    form: str = "cell"


class RestType(Type):
    """`slice`, `builder` and `RemainingBitsAndRefs`, which take the rest of a cell."""


class NullType(Type):
    """The type whose only value is `null`, as a union may have it."""


class VoidType(Type):
    """`void`, which takes no room in a cell or on the stack."""


class OpaqueType(Type):
    """`unknown`, `continuation` and functions: one entry of the stack, of any kind."""


@dataclass(eq=False, repr=False)
class NullableType(Type):
    """`T?`, for any type but an address."""

    inner: Type
    #: The entry that follows a value on the stack where null alone would be ambiguous. A null has 0
    #: there.
    type_id: int | None


class Prefix(NamedTuple):
    """The first bits of a struct or of a union's alternative, as a number and its size."""

    number: int = 0
    size: int = 0


class Alternative(NamedTuple):
    """One type of a union, with what marks it on the stack and in a cell."""

    type: Type
    type_id: int
    prefix: Prefix
    #: Whether the union writes the prefix, as opposed to the struct that has it.
    implicit: bool

    @property
    def own_bits(self) -> int:
        """How many bits of the prefix the union itself writes."""
        return self.prefix.size if self.implicit else 0


@dataclass(eq=False, repr=False)
class UnionType(Type):
    """A value of one of several types, such as `A | B`."""

    alternatives: list[Alternative]


@dataclass(eq=False, repr=False)
class TensorType(Type):
    """A fixed sequence of types: `(a, b)` or `[a, b]`."""

    items: list[Type]
    #: Whether it is `[a, b]`, which is one entry of the stack, where `(a, b)` is two.
    boxed: bool


@dataclass(eq=False, repr=False)
class Field:
    """A struct's field, or a get-method's parameter."""

    name: str
    type: Type
    #: The function that gives the default as a user would write it. It raises Misfit for one that
    #: we cannot read.
    default: Callable[[], object] | None = None
    #: Another description of the same bits, from `@abi.clientType`.
    client_type: Type | None = None
    #: Whether Tact goes on in a new cell here, to which the cell before refers last.
    starts_cell: bool = False


@dataclass(eq=False, repr=False)
class StructType(Type):
    """A struct, with the Python class of its values."""

    prefix: Prefix
    #: Whether it has a serializer of its own, and so is met inside a `CustomType`.
    custom: bool = False
    fields: list[Field] = field(default_factory=list)
    value_class: "type[Struct]" = field(init=False)


@dataclass(eq=False, repr=False)
class EnumType(Type):
    """An enum. `members` has each number by its name, and `values` each member by its number."""

    members: dict[str, int]
    stored_as: Type
    value_class: "type[Member]" = field(init=False)
    values: "dict[int, Member]" = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class MapType(Type):
    """`map<K, V>`, which is a dictionary in a cell."""

    key: Type
    value: Type


@dataclass(eq=False, repr=False)
class ArrayType(Type):
    """`array<T>`, which is one tuple on the stack."""

    item: Type


@dataclass(eq=False, repr=False)
class LispListType(Type):
    """`lisp_list<T>`, which is nested pairs on the stack."""

    item: Type


@dataclass(eq=False, repr=False)
class CustomType(Type):
    """A type with its own `packToBuilder` or `unpackFromSlice`. On the stack it is `inner`."""

    inner: Type
    #: How it lies in a cell, where a field's `@abi.clientType` tells.
    layout: Type | None = None


def width(kind: Type) -> int:
    """Count the entries of the stack that a type takes."""
    match kind:
        case VoidType():
            return 0
        case CustomType():
            return width(kind.inner)
        case StructType():
            return sum(width(part.type) for part in kind.fields)
        case TensorType(boxed=False):
            return sum(map(width, kind.items))
        case NullableType(type_id=int()):
            return width(kind.inner) + 1
        case UnionType():
            kinds = [option.type for option in kind.alternatives]
            return max(width(part) for part in kinds if not isinstance(part, NullType)) + 1
    return 1


class Room(NamedTuple):
    """An amount of a cell's space, in bits and references."""

    bits: int = 0
    refs: int = 0


_UNKNOWN_ROOM = Room(9999, MAX_REFS)
_ADDRESS_BITS, _ANY_ADDRESS_BITS = 267, 522


def room(kind: Type) -> Room:
    """Give the most that a type takes of a cell, as the compiler reckons it to lay out arrays."""
    match kind:
        case IntType():
            return Room(kind.length_bits + kind.bits)
        case BitsType():
            return Room(kind.bits)
        case BoolType():
            return Room(1)
        case AddressType():
            return Room(_ANY_ADDRESS_BITS if kind.kind == "any" else _ADDRESS_BITS)
        case CellType() | StringType():
            return Room(0, 1)
        case MapType():
            return Room(1, 1)
        case ArrayType():
            return Room(9, 1)
        case NullType() | VoidType():
            return Room()
        case EnumType():
            return room(kind.stored_as)
        case NullableType():
            return _together(1, [kind.inner])
        case TensorType():
            return _together(0, kind.items)
        case StructType():
            return _together(kind.prefix.size, [part.type for part in kind.fields])
        case UnionType():
            rooms = [_together(option.own_bits, [option.type]) for option in kind.alternatives]
            return Room(max(part.bits for part in rooms), max(part.refs for part in rooms))
    return _UNKNOWN_ROOM


def _together(bits: int, kinds: list[Type]) -> Room:
    rooms = list(map(room, kinds))
    return Room(bits + sum(part.bits for part in rooms), sum(part.refs for part in rooms))


def integer(bits: int, *, signed: bool = False) -> IntType:
    """Make the type `uintN`, or `intN` if it is `signed`."""
    return IntType(f"int{bits}" if signed else f"uint{bits}", bits, signed)


def variable_integer(byte_limit: int, *, signed: bool) -> IntType:
    """Make `varuint16`, which `coins` is, or one of its kind."""
    name, most = f"varint{byte_limit}" if signed else f"varuint{byte_limit}", byte_limit - 1
    return IntType(name, 8 * most, signed, most.bit_length())


INT = IntType("int", 257, signed=True)
COINS = IntType("coins", 120, signed=False, length_bits=4)
BOOL = BoolType("bool")
ADDRESS = AddressType("address", "internal")
OPTIONAL_ADDRESS = AddressType("address?", "optional")
ANY_ADDRESS = AddressType("any_address", "any")
CELL = CellType("cell", None)
UNKNOWN = OpaqueType("unknown")
