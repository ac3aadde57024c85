"""The generators of a method's arguments, made from the contract's annotations and source."""

import ast
import dataclasses
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.explore.adapter import Name
from chainjig.explore.memory import numbers_in
from chainjig.explore.values import Blobs, Lists, Numbers, OneOf, Texts
from chainjig.fuzz.generators import Built, Choice, Generator, Nullable, Record
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.integers import width_of
from chainjig.genlayer.vm.program import Program

#: A sized integer is only a label: a caller can send any number for it, such as -1 for a `u256`.
_ANY = 1 << 257
_DEEPEST = 4
_CONVERSION = re.compile(rb"(?i)addr\w*\((\w+)")
_NAMES_AN_ACCOUNT = re.compile(
    r"addr|account|owner|admin|recipient|receiver|spender|user|wallet|(^|_)(to|from|who)(_|$)", re.I
)


class AddressText(str):
    """An address's hex text, marked so that a printed test can name the account."""

    __slots__ = ()


class DrawnFrom(typing.NamedTuple):
    """What the generators of one method's arguments draw on."""

    accounts: Generator
    #: The names of texts that the contract makes addresses of.
    converted: set[str]
    #: The method's globals, for annotations that are text.
    names: dict[str, object]
    #: The function that gives the account whose address some text or bytes spell, or None.
    account_in: Callable[[object], Name | None]


class _TextsOrAddresses(Texts):
    """Text that shrinks first to the name of any account that it spells.

    The search also copies addresses out of comparisons, and a contract's address is another in
    each checkout. So a failure that was saved with the text itself would not be replayed there.
    """

    def __init__(self, context: DrawnFrom, share: float) -> None:
        super().__init__(Built(context.accounts, lambda to: AddressText(to.as_hex)), share)
        self._account_in = context.account_in

    def simpler(self, value: str | Name) -> Iterator[str | Name]:
        if name := self._account_in(value):
            yield name
        yield from super().simpler(value)


class _BytesOrAddresses(OneOf):
    """Bytes that shrink first to the name of any account that they spell, as text does."""

    def __init__(self, context: DrawnFrom) -> None:
        as_bytes = Built(context.accounts, lambda address: address.as_bytes)
        super().__init__({"bytes": Blobs(), "address": as_bytes})
        self._account_in = context.account_in

    def simpler(self, value: tuple[str, object]) -> Iterator[tuple[str, object]]:
        if name := self._account_in(value[1]):
            yield "address", name
        yield from super().simpler(value)


def generator_for(annotation: object, name: str, context: DrawnFrom, depth: int = 0) -> Generator:
    """Give the generator for a parameter of this type and name, or raise UnsupportedError."""
    accounts, converted, names, _ = context

    def inner(part: object, label: str = name) -> Generator:
        return generator_for(part, label, context, depth + 1)

    if depth > _DEEPEST:
        raise UnsupportedError("its type nests too deeply")
    origin, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if (width := width_of(annotation)) or annotation is int:
        return Numbers(-_ANY, _ANY, (width and width.bounds) or (0, 2**256 - 1))
    if annotation is bool:
        return Choice([False, True])
    if annotation is str:
        share = 0.1
        if name in converted:
            share = 0.95
        elif _NAMES_AN_ACCOUNT.search(name):
            share = 0.7
        return _TextsOrAddresses(context, share)
    if annotation is bytes:
        return _BytesOrAddresses(context)
    if annotation is Address:
        return accounts
    if annotation in (None, type(None)):
        return Choice([None])
    if annotation in (Any, object, inspect.Parameter.empty):
        return OneOf({kind.__name__: inner(kind) for kind in (int, str, Address, bool)})
    if origin is typing.Literal and all(isinstance(part, str | int | None) for part in parts):
        return Choice(parts)
    if origin is typing.Annotated:
        return inner(parts[0])
    if origin in (typing.Union, types.UnionType):
        kinds = {_label(part): inner(part) for part in parts if part is not type(None)}
        either = OneOf(kinds) if len(kinds) > 1 else next(iter(kinds.values()))
        return Nullable(either) if type(None) in parts else either
    if dataclasses.is_dataclass(origin) or typing.is_typeddict(origin):
        hints = typing.get_type_hints(origin, names, include_extras=True)
        return Record({field: inner(hint, field) for field, hint in hints.items()})
    if isinstance(origin, type) and issubclass(origin, Mapping):
        pair = Record({"key": inner(str), "value": inner(parts[1] if parts else object)})
        return Built(Lists(pair), lambda pairs: {entry["key"]: entry["value"] for entry in pairs})
    if origin is tuple and parts and parts[-1] is not ...:
        items = Record({str(index): inner(part) for index, part in enumerate(parts)})
        return Built(items, lambda fields: list(fields.values()))
    if isinstance(origin, type) and issubclass(origin, Sequence):
        return Lists(inner(parts[0] if parts else object))
    raise UnsupportedError(f"{_label(annotation)} is not a type of calldata")


def _label(annotation: object) -> str:
    width = width_of(annotation)
    plain = not typing.get_args(annotation) and getattr(annotation, "__name__", None)
    return width.name if width else plain or str(annotation)


def made_addresses(program: Program) -> list[str]:
    """Give the names that the source passes to `Address(...)`, or to a function named like it."""
    return [
        name.decode() for file in program.source.files for name in _CONVERSION.findall(file.content)
    ]


def constants_of(program: Program) -> Iterator[object]:
    """Give the numbers and short texts in the files that a contract has imported."""
    for file in program.source.files:
        if file in program.compiled:
            yield from numbers_in(program.compiled[file])
            yield from _literals(ast.parse(file.content))


def _literals(node: ast.AST) -> Iterator[object]:
    """Give the literals under a node, but for those of errors, prompts and docstrings.

    Those are many, and no argument is ever compared with one.
    """
    match node:
        case ast.Raise() | ast.JoinedStr() | ast.Expr(ast.Constant()):
            pass
        case ast.Constant(str() | bytes() as text):
            if len(text) <= 100:
                yield text
        case ast.Constant(number):
            yield number
        case ast.Assert(test):
            yield from _literals(test)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _literals(child)
