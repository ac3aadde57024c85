"""The Python values that are not built in, and what is said of a wrong one."""

import keyword
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, NoReturn

from pytoniq_core import Cell

from chainjig.core.errors import InputError, did_you_mean, shorten, shown
from chainjig.ton.abi import types as t
from chainjig.ton.cells.bridge import HasCell
from chainjig.ton.cells.raw import CellError

#: The recursion limit while values are converted. A struct may refer to its own kind, as a wallet's
#: list of 255 actions does.
_FRAMES_FOR_THE_DEEPEST_CELL = 10_000
#: The lock for raising the recursion limit, which is one for all threads.
_RAISED_LIMIT = threading.RLock()


class Misfit(CellError):
    """A value or a cell that does not fit a type. `path` leads to the part at fault."""

    path = ""


class Unknowable(Misfit):
    """Cells that may be right, in a layout that only the contract knows."""


def within(step: str, error: CellError) -> Misfit:
    """Give the same error with one more step at the start of its path."""
    misfit = (type(error) if isinstance(error, Misfit) else Misfit)(*error.args)
    misfit.path = step + getattr(error, "path", "")
    return misfit


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Turn a misfit into an error for the user, with its path from `subject`."""
    with _RAISED_LIMIT:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _FRAMES_FOR_THE_DEEPEST_CELL))
        try:
            yield
        except CellError as error:
            path = shorten(getattr(error, "path", ""), 400)
            raise InputError(f"{subject}{path}: {error}.") from None
        except RecursionError:
            raise InputError(f"{subject} nests too deeply. Does it contain itself?") from None
        finally:
            sys.setrecursionlimit(limit)


def wanted(kind: t.Type) -> str:
    """Say what to give for a type."""
    match kind:
        case t.IntType():
            return f"a whole number ({kind})"
        case t.BoolType():
            return "True or False"
        case t.AddressType():
            return "an account or an address" + ("" if kind.kind == "internal" else ", or None")
        case t.NullableType():
            return f"{wanted(kind.inner)}, or None"
        case t.StructType():
            return f"a {kind}, or a dict of its fields"
        case t.CellType():
            return f"{wanted(kind.content)}, or a cell" if kind.content else "a cell"
        case t.RestType():
            return "a cell, or up to 127 bytes"
        case t.BitsType():
            cell = f"a cell of {kind.bits} bits"
            return cell if kind.bits % 8 else f"{kind.bits // 8} bytes, or {cell}"
        case t.StringType():
            return "a str"
        case t.EnumType():
            return f"a member of {kind} ({shorten(', '.join(kind.members), 200)})"
        case t.MapType():
            return f"a dict ({kind})"
        case t.TensorType() | t.ArrayType() | t.LispListType():
            return f"a list or a tuple ({kind})"
        case t.NullType() | t.VoidType():
            return "None"
    return f"a value of {kind}"


def wrong(kind: t.Type, value: object, hint: str = "") -> Misfit:
    """Make the error for a value that is not of a type."""
    return Misfit(f"expected {wanted(kind)}, not {shown(value, 120)}{hint}")


def field_name(written: str) -> str:
    """Give the field that a Python name stands for, as `from_` does for `from`."""
    return written[:-1] if written[-1:] == "_" and keyword.iskeyword(written[:-1]) else written


class Variant(NamedTuple):
    """A value of a union whose types Python cannot tell apart, as `Variant("int16", 5)`."""

    type: str
    value: Any


class Struct(dict[str, Any], HasCell):
    """A struct's value: a dict that cannot be changed, with its fields as attributes too."""

    __tolk__: ClassVar[t.StructType]
    #: All the cells of stored data that was read in part, so that a change to the rest shows.
    __unread__: Cell | None = None

    def __getattribute__(self, name: str) -> Any:
        # Fields come first, as one may be called `items` or `values`.
        field = field_name(name)
        return self[field] if field in self else super().__getattribute__(name)

    def __getattr__(self, name: str) -> NoReturn:
        kind = type(self).__tolk__
        if any(field.name == field_name(name) for field in kind.fields):
            raise AttributeError(_why_unread(kind, self, name), name=name)
        hint = did_you_mean(name, self) or f" It has {', '.join(self) or 'none'}."
        raise AttributeError(f"{type(self).__name__} has no field {name!r}.{hint}", name=name)

    def __missing__(self, name: str) -> NoReturn:
        kind = type(self).__tolk__
        is_declared = any(field.name == name for field in kind.fields)
        raise KeyError(_why_unread(kind, self, name) if is_declared else name)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Struct) and type(other).__name__ != type(self).__name__:
            return False
        if isinstance(other, Struct) and other.__unread__ != self.__unread__:
            return False
        return dict.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self[name] for name in self if not isinstance(self[name], (list, dict))))

    def __or__(self, other: dict[str, Any]) -> dict[str, Any]:  # type: ignore[override]
        # A field that is missing must not fall back to its default, and so lose what was stored.
        for field in type(self).__tolk__.fields:
            if field.name not in self and field.name not in other:
                raise InputError(_why_unread(type(self).__tolk__, self, field.name))
        return dict.__or__(self, other)

    def __ior__(self, other: dict[str, Any]) -> dict[str, Any]:  # type: ignore[override]
        # As with a frozenset, `|=` assigns a changed copy and leaves this value as it is.
        return self | other

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={self[name]!r}" for name in self)
        return f"{type(self).__name__}({fields})"

    def __reduce__(self) -> tuple[object, ...]:
        return struct_of, (type(self).__tolk__, {name: self[name] for name in self})

    def __deepcopy__(self, memo: object) -> "Struct":
        return self

    def _refuse(self, *arguments: object, **named: object) -> NoReturn:
        raise TypeError(
            f"A {type(self).__name__} cannot be changed. For a changed copy, write "
            '`value | {"field": new}`. To change a contract, `contract.storage |= {"field": new}`.'
        )

    __setattr__ = __setitem__ = __delitem__ = _refuse
    update = pop = popitem = clear = setdefault = _refuse


def _why_unread(kind: t.StructType, value: Struct, name: str) -> str:
    first = next(field for field in kind.fields if field.name not in value)
    return (
        f"{kind}.{name} is not known, as the fields from {first.name} on could not be read. Either "
        "a bounce cut them off, or that one has a serializer of its own: parse the raw cell, or "
        "describe the field with @abi.clientType."
    )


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
        """The member's name, without that of its enum."""
        return self.__member__


def struct_of(kind: t.StructType, fields: Mapping[str, object]) -> Struct:
    """Make a struct from fields that are known to be right."""
    made = dict.__new__(kind.value_class)
    dict.update(made, fields)
    return made


def as_key(value: object) -> object:
    """Turn lists into tuples, so that a value can be the key of a dict."""
    return tuple(map(as_key, value)) if type(value) is list or type(value) is tuple else value


def tagged(union: t.UnionType, chosen: t.Type, value: object) -> object:
    """Give a union's value alone, or as a `Variant` if another of its types has values like it."""
    if isinstance(chosen, (t.StructType, t.EnumType, t.NullType)):
        return value
    others = (option.type for option in union.alternatives if option.type is not chosen)
    alike = any(_python_forms(chosen) & _python_forms(other) for other in others)
    return Variant(chosen.name, value) if alike else value


def _python_forms(kind: t.Type) -> set[object]:
    """Give the forms that a type's values may have in Python."""
    match kind:
        case t.StructType() | t.EnumType():
            return {kind.name}
        case t.BitsType() | t.RestType():
            return {Cell}
        case t.CellType():
            return {Cell} | (_python_forms(kind.content) - {None} if kind.content else set())
        case t.CustomType():
            return {Cell} | _python_forms(kind.layout or kind.inner)
        case t.NullableType():
            return {None} | _python_forms(kind.inner)
        case t.UnionType():
            return set().union(*(_python_forms(option.type) for option in kind.alternatives))
        case t.AddressType():
            return {t.AddressType} if kind.kind == "internal" else {t.AddressType, None}
        case t.TensorType() | t.ArrayType() | t.LispListType():
            return {list}
        case t.NullType() | t.VoidType():
            return {None}
    return {type(kind)}
