"""The Python values that are not built in, and what is said of a wrong one."""

import keyword
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, NoReturn

from pytoniq_core import Cell

from chainjig.core.errors import InputError, did_you_mean
from chainjig.ton.abi import types as t
from chainjig.ton.cells.bridge import RAW_CELLS, HasCell, as_cell, from_cell, to_cell
from chainjig.ton.cells.raw import CellError, RawCell

#: A struct may refer to its own kind, as a wallet's list of 255 actions does.
_FRAMES_FOR_THE_DEEPEST_CELL = 10_000


class Misfit(CellError):
    """A value or a cell that does not fit a type. `path` leads to the part at fault."""

    path = ""


class Unknowable(Misfit):
    """Cells that may be right, in a layout that only the contract knows."""


def within(step: str, error: CellError) -> Misfit:
    """The same error, seen from one step further out."""
    misfit = (type(error) if isinstance(error, Misfit) else Misfit)(*error.args)
    misfit.path = step + getattr(error, "path", "")
    return misfit


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Turn a misfit into an error for the user, with its path from `subject`."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _FRAMES_FOR_THE_DEEPEST_CELL))
    try:
        yield
    except CellError as error:
        raise InputError(f"{subject}{getattr(error, 'path', '')}: {error}.") from None
    except RecursionError:
        raise InputError(f"{subject} nests too deeply. Does it contain itself?") from None
    finally:
        sys.setrecursionlimit(limit)


def field_name(written: str) -> str:
    """Python has to write `from_` for a field called `from`."""
    return written[:-1] if written[-1:] == "_" and keyword.iskeyword(written[:-1]) else written


class Variant(NamedTuple):
    """A value of a union whose types Python cannot tell apart, as `Variant("int16", 5)`."""

    type: str
    value: Any


class Struct(dict[str, Any], HasCell):
    """A struct's value: a dict that cannot be changed, with its fields as attributes too."""

    __tolk__: ClassVar[t.StructType]

    def __init__(self, fields: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        from chainjig.ton.abi.checks import checked_fields

        kind = type(self).__tolk__
        with naming(kind.name):
            super().__init__(checked_fields(kind.fields, {**(fields or {}), **named}, kind.name))

    @classmethod
    def from_cell(cls, cell: Any) -> Any:
        from chainjig.ton.abi.packing import unpack

        if not isinstance(cell, RAW_CELLS):
            raise InputError(f"{cls.__name__}.from_cell takes a cell, not {cell!r}.")
        with naming(cls.__name__):
            return unpack(stored_type(cls), from_cell(as_cell(cell)))

    def to_cell(self) -> Cell:
        raw = packed(self)
        with naming(type(self).__name__):
            return to_cell(raw)

    def __getattribute__(self, name: str) -> Any:
        # Fields come first, as one may be called `items` or `values`.
        field = field_name(name)
        return self[field] if field in self else super().__getattribute__(name)

    def __getattr__(self, name: str) -> NoReturn:
        hint = did_you_mean(name, self) or f" It has {', '.join(self) or 'none'}."
        raise AttributeError(f"{type(self).__name__} has no field {name!r}.{hint}", name=name)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Struct) and type(other).__name__ != type(self).__name__:
            return False
        return dict.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self[name] for name in self if not isinstance(self[name], (list, dict))))

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={self[name]!r}" for name in self)
        return f"{type(self).__name__}({fields})"

    def __reduce__(self) -> tuple[Any, ...]:
        return struct_of, (type(self).__tolk__, {name: self[name] for name in self})

    def __deepcopy__(self, memo: object) -> "Struct":
        return self

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TypeError(
            f"A {type(self).__name__} cannot be changed. For a changed copy, write "
            '`value | {"field": new}`.'
        )

    __setattr__ = __setitem__ = __delitem__ = __ior__ = _refuse
    update = pop = popitem = clear = setdefault = _refuse


def packed(value: Struct) -> RawCell:
    """It is checked again, as a list or a dict inside it may have been changed."""
    from chainjig.ton.abi.checks import checked
    from chainjig.ton.abi.packing import pack

    kind = stored_type(type(value))
    with naming(kind.name):
        return pack(kind, checked(kind, value))


def stored_type(struct: type[Struct]) -> t.Type:
    kind = struct.__tolk__
    return t.CustomType(kind.name, kind) if kind.custom else kind


class Member(int):
    """An enum's value. It equals its number, and its name."""

    __tolk__: ClassVar[t.EnumType]
    __member__: str

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            members, prefix = self.__tolk__.members, f"{self.__tolk__.name}."
            return members.get(other.removeprefix(prefix)) == int(self)
        return int.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.__member__}"

    def __deepcopy__(self, memo: object) -> "Member":
        return self

    @property
    def name(self) -> str:
        return self.__member__


def class_of(kind: t.StructType | t.EnumType) -> Any:
    if kind.value_class is None:
        base = Struct if isinstance(kind, t.StructType) else Member
        made: Any = type(kind.name, (base,), {"__tolk__": kind, "__members__": {}})
        kind.value_class = made
        for name, number in kind.members.items() if isinstance(kind, t.EnumType) else ():
            member = made.__members__.setdefault(number, made(number))
            member.__dict__.setdefault("__member__", name)
            setattr(made, name, member)
    return kind.value_class


def struct_of(kind: t.StructType, fields: dict[str, Any]) -> Struct:
    """From fields that are known to be right."""
    made: Struct = dict.__new__(class_of(kind))
    dict.update(made, fields)
    return made


def member_of(kind: t.EnumType, number: int) -> Member | None:
    found: Member | None = class_of(kind).__members__.get(number)
    return found


def as_key(value: Any) -> Any:
    """A list cannot be the key of a dict."""
    return tuple(map(as_key, value)) if type(value) in (list, tuple) else value


def tagged(union: t.UnionType, chosen: t.Type, value: Any) -> Any:
    """The value alone, unless another of the union's types has values like it."""
    if isinstance(chosen, (t.StructType, t.EnumType, t.NullType)):
        return value
    others = (one.type for one in union.alternatives if one.type is not chosen)
    alike = any(_looks(chosen) & _looks(other) for other in others)
    return Variant(chosen.name, value) if alike else value


def _looks(kind: t.Type) -> set[object]:
    """What its values may be in Python."""
    match kind:
        case t.StructType() | t.EnumType():
            return {kind.name}
        case t.BitsType() | t.RestType():
            return {Cell}
        case t.CellType():
            return {Cell} | (_looks(kind.content) - {None} if kind.content else set())
        case t.CustomType():
            return {Cell} | _looks(kind.layout or kind.inner)
        case t.NullableType():
            return {None} | _looks(kind.inner)
        case t.UnionType():
            return set().union(*(_looks(one.type) for one in kind.alternatives))
        case t.AddressType():
            return {t.AddressType} if kind.kind == "internal" else {t.AddressType, None}
        case t.TensorType() | t.ArrayType() | t.LispListType():
            return {list}
        case t.NullType() | t.VoidType():
            return {None}
    return {type(kind)}
