"""Generators of values for Tolk's types, for fuzz tests and for `explore`."""

import functools
from contextlib import suppress
from typing import Any

from pytoniq_core import ExternalAddress

from chainjig.core.errors import UnsupportedError
from chainjig.explore.values import Lists, Numbers, OneOf, Texts
from chainjig.fuzz.generators import (
    BitStrings,
    Built,
    Choice,
    Generator,
    Integers,
    Nullable,
    Record,
    Sequences,
    Variants,
)
from chainjig.ton.abi import types as t
from chainjig.ton.abi.packing import MAX_EXTERNAL_BITS, pack
from chainjig.ton.abi.values import Variant, as_key
from chainjig.ton.cells.bridge import store_address, store_key, to_cell
from chainjig.ton.cells.raw import MAX_BITS, MAX_REFS, RawCell

_CELL_DEPTH, _DEEPEST_SEARCHED = 2, 6
_FLAGS = Choice([False, True])


class Generators:
    """Draws any value of a type, in a form that `pack` and `push` take with no check."""

    def of(self, kind: t.Type, depth: int = 0) -> Generator:
        """`depth` counts the types that hold this one. Raises UnsupportedError."""
        part = functools.partial(self.of, depth=depth + 1)
        match kind:
            case t.IntType():
                return Integers(kind.bits, signed=kind.signed)
            case t.BoolType():
                return _FLAGS
            case t.EnumType() if kind.members:
                return Choice(list(kind.members))
            case t.AddressType():
                return _addresses(kind.kind)
            case t.BitsType():
                return Built(BitStrings(kind.bits, kind.bits), RawCell.of_bits)
            case t.CellType(content=t.Type() as content):
                return Built(part(content), functools.partial(pack, content))
            case t.CellType():
                return _cells(_CELL_DEPTH)
            case t.NullableType():
                return Nullable(part(kind.inner))
            case t.CustomType():
                return part(kind.inner)
            case t.StructType():
                return Record({field.name: part(self.drawn_type(field)) for field in kind.fields})
            case t.TensorType():
                items = Record({str(index): part(item) for index, item in enumerate(kind.items)})
                return Built(items, lambda fields: list(fields.values()))
        raise UnsupportedError(f"chainjig has no generator for `{kind}`")

    def drawn_type(self, field: t.Field) -> t.Type:
        return field.type


class SearchGenerators(Generators):
    """Draws what a campaign remembers and a test could write, such as the test's own accounts."""

    def __init__(self, accounts: Generator) -> None:
        self._accounts = accounts

    def drawn_type(self, field: t.Field) -> t.Type:
        return field.client_type or field.type

    def of(self, kind: t.Type, depth: int = 0) -> Generator:
        if depth > _DEEPEST_SEARCHED:
            raise UnsupportedError(f"{kind} nests too deeply")
        part = functools.partial(self.of, depth=depth + 1)
        match kind:
            case t.IntType():
                return Numbers(kind.lowest, kind.highest)
            case t.AddressType():
                return self._accounts if kind.kind == "internal" else Nullable(self._accounts)
            case t.BitsType():
                numbers = Numbers(0, (1 << kind.bits) - 1)
                return Built(numbers, lambda number: to_cell(RawCell(number, kind.bits)))
            case t.CellType(content=t.Type() as inner) | t.CustomType(layout=t.Type() as inner):
                return part(inner)
            case t.CellType():
                return _one_cell(BitStrings(0, 256))
            case t.RestType():
                # One bit is the least that a payload's `Either` needs.
                return _one_cell(OneOf({"short": Choice(["0", ""]), "bits": BitStrings(0, 64)}))
            case t.StringType():
                return Texts()
            case t.NullType() | t.VoidType():
                return Choice([None])
            case t.UnionType():
                variants: dict[str, Generator] = {}
                for inner in (option.type for option in kind.alternatives):
                    with suppress(UnsupportedError):
                        variants[inner.name] = Built(
                            part(inner), functools.partial(Variant, inner.name)
                        )
                if not variants:
                    raise UnsupportedError(f"none of {kind} can be drawn")
                return OneOf(variants)
            case t.BoolType() | t.EnumType() | t.StructType() | t.TensorType():
                return super().of(kind, depth)
        # What may be empty stays so, where its items cannot be drawn.
        with suppress(UnsupportedError):
            match kind:
                case t.NullableType():
                    return super().of(kind, depth)
                case t.ArrayType() | t.LispListType():
                    return Lists(part(kind.item))
                case t.MapType():
                    pairs = Lists(Record({"key": part(kind.key), "value": part(kind.value)}))
                    return Built(pairs, lambda found: {as_key(p["key"]): p["value"] for p in found})
        empty: dict[type, object] = {
            t.NullableType: None,
            t.MapType: {},
            t.ArrayType: [],
            t.LispListType: [],
        }
        if type(kind) in empty and depth > 1:
            return Built(Choice([None]), lambda _: empty[type(kind)])
        raise UnsupportedError(f"only the contract knows how {kind} lies in a cell")


def _one_cell(bits: Generator) -> Generator:
    return Built(bits, lambda text: to_cell(RawCell.of_bits(text)))


@functools.cache
def _cells(depth: int) -> Generator:
    fields: dict[str, Generator] = {"bits": BitStrings(0, MAX_BITS)}
    if depth:
        fields["refs"] = Sequences(_cells(depth - 1), MAX_REFS)
    return Built(Record(fields), lambda cell: RawCell.of_bits(cell["bits"], *cell.get("refs", ())))


@functools.cache
def _addresses(kind: str) -> Generator:
    """Equal values shrink together only if one generator drew them, so each is made once."""
    internal = Record({"workchain": Choice([0, -1]), "hash": Integers(256, signed=False)})
    if kind == "any":
        external = BitStrings(0, MAX_EXTERNAL_BITS)
        return _Addresses({"none": Record({}), "external": external, "internal": internal})
    return (
        _Addresses({"internal": internal})
        if kind == "internal"
        else Nullable(_addresses("internal"))
    )


class _Addresses(Variants):
    def build(self, value: tuple[str, Any]) -> RawCell:
        (kind, drawn), cell = value, RawCell()
        if kind == "internal":
            store_key(cell, (drawn[0] & 0xFF) << 256 | drawn[1])
        elif kind == "external":
            store_address(cell, ExternalAddress(int(drawn or "0", 2), len(drawn)))
        else:
            store_address(cell, None)
        return cell
