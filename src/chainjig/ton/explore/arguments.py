"""From the ABI's types to what a message's fields are drawn from."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.explore.values import Built, Lists, Numbers, OneOf, Payments, Texts
from chainjig.fuzz.generators import BitStrings, Choice, Generator, Nullable, Record
from chainjig.ton.abi import types as t
from chainjig.ton.abi.values import Variant, as_key
from chainjig.ton.cells.bridge import to_cell
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.sandbox.accounts import DEFAULT_VALUE

_DEEPEST = 6
_TON = 10**9
#: A treasury can send this in every step of a long sequence.
_MOST_SENT = 10_000 * _TON
_ROUND_VALUES = (DEFAULT_VALUE, *(_TON * times for times in (1, 2, 5, 10, 100, 1000)))


class Values(Payments):
    """The TON that goes with a message. A round amount is simpler than the least that will do."""

    bisects = False

    def __init__(self) -> None:
        often = (*[DEFAULT_VALUE] * 3, *[_TON] * 4, 2 * _TON, 10 * _TON, 100 * _TON)
        super().__init__(_MOST_SENT, often, 0.75)

    def _any(self, dice: Any) -> int:
        # A number from the contract is mostly an amount to pay, and the fees come on top.
        value = super()._any(dice)
        return value + dice.pick((0, 0, DEFAULT_VALUE)) if value > 10**6 else value + DEFAULT_VALUE

    def simpler(self, value: int) -> Iterator[int]:
        if value in _ROUND_VALUES:
            return iter(_ROUND_VALUES[: _ROUND_VALUES.index(value)])
        units = (10**digits for digits in range(len(str(value)) - 1, 0, -1))
        rounded = (value // unit * unit + up for unit in units if value % unit for up in (0, unit))
        return (one for one in (*_ROUND_VALUES, *rounded) if one <= self.high)


def generator_for(kind: t.Type, accounts: Generator, depth: int = 0) -> Generator:
    def inner(part: t.Type) -> Generator:
        return generator_for(part, accounts, depth + 1)

    if depth > _DEEPEST:
        raise UnsupportedError(f"{kind} nests too deeply")
    match kind:
        case t.IntType():
            return Numbers(kind.lowest, kind.highest)
        case t.BoolType():
            return Choice([False, True])
        case t.AddressType():
            return accounts if kind.kind == "internal" else Nullable(accounts)
        case t.BitsType():
            numbers = Numbers(0, (1 << kind.bits) - 1)
            return Built(numbers, lambda number: to_cell(RawCell(number, kind.bits)))
        case t.CellType(content=None):
            return Built(BitStrings(0, 256), _cell_of)
        case t.CellType(content=t.Type() as content):
            return inner(content)
        case t.RestType():
            # One bit is the least that a payload's `Either` needs.
            return Built(OneOf({"short": Choice(["0", ""]), "bits": BitStrings(0, 64)}), _cell_of)
        case t.StringType():
            return Texts()
        case t.NullType() | t.VoidType():
            return Choice([None])
        case t.EnumType():
            return Choice(list(kind.members))
        case t.StructType():
            return Record({one.name: inner(one.client_type or one.type) for one in kind.fields})
        case t.TensorType():
            items = Record({str(index): inner(item) for index, item in enumerate(kind.items)})
            return Built(items, lambda fields: list(fields.values()))
        case t.UnionType():
            return _union(kind, (one.type for one in kind.alternatives), inner)
        case t.CustomType(layout=t.Type() as layout):
            return inner(layout)
    # What may be empty stays so, where its items cannot be drawn.
    with suppress(UnsupportedError):
        match kind:
            case t.NullableType():
                return Nullable(inner(kind.inner))
            case t.ArrayType() | t.LispListType():
                return Lists(inner(kind.item))
            case t.MapType():
                pairs = Lists(Record({"key": inner(kind.key), "value": inner(kind.value)}))
                return Built(pairs, lambda found: {as_key(p["key"]): p["value"] for p in found})
    empty: dict[type, Any] = {t.NullableType: None, t.MapType: {}}
    empty |= {t.ArrayType: [], t.LispListType: []}
    if type(kind) in empty and depth > 1:
        return Built(Choice([None]), lambda _: empty[type(kind)])
    raise UnsupportedError(f"only the contract knows how {kind} lies in a cell")


def _union(kind: t.Type, parts: Iterable[t.Type], inner: Any) -> Generator:
    variants: dict[str, Generator] = {}
    for part in parts:
        with suppress(UnsupportedError):
            variants[part.name] = Built(inner(part), functools.partial(Variant, part.name))
    if not variants:
        raise UnsupportedError(f"none of {kind} can be drawn")
    return OneOf(variants)


def _cell_of(bits: str) -> Any:
    (cell := RawCell()).store_bits(bits)
    return to_cell(cell)
