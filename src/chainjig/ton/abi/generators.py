"""Generators of values for Tolk's types, for fuzz tests and for `explore`."""

import functools
from collections.abc import Callable, Sequence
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
    Strings,
    Variants,
)
from chainjig.ton.abi import types as t
from chainjig.ton.abi.packing import MAX_EXTERNAL_BITS, checked, pack
from chainjig.ton.abi.values import Variant, as_key
from chainjig.ton.cells.bridge import store_address, store_key, to_cell
from chainjig.ton.cells.raw import MAX_BITS, MAX_REFS, RawCell

_CELL_DEPTH, _DEEPEST_SEARCHED = 2, 6
#: The most items of a fuzzed collection, and of one inside another.
_MOST_ITEMS, _MOST_INNER_ITEMS = 16, 4
_FLAGS = Choice([False, True])
_COLLECTIONS = t.MapType, t.ArrayType, t.LispListType
#: The types that hold the one that is drawn, the outermost first.
_Holders = tuple[t.Type, ...]


class _TooDeepError(UnsupportedError):
    """The error for a type that is not drawn at this depth, so that its holder stays empty."""


class Generators:
    """A maker of generators, whose values `pack` and `push` take with no check."""

    #: The errors for which a variant is left out, or a collection stays empty.
    _tolerated: type[UnsupportedError] = _TooDeepError

    def __init__(self, texts: Sequence[str] = ()) -> None:
        """Take the strings that are drawn more often than chance would give them."""
        self._texts = texts

    def of(self, kind: t.Type, holders: _Holders = ()) -> Generator:
        """Give the generator of a type that lies inside `holders`. Raises UnsupportedError."""
        if isinstance(kind, t.StructType) and holders.count(kind) > 1:
            raise _TooDeepError(f"every {kind} contains another")
        if isinstance(kind, t.CellType) and kind.content is not None:
            content = self.of(kind.content, (*holders, kind))
            raw: Generator | None = Built(content, functools.partial(pack, kind.content))
        else:
            raw = _raw_cells(kind)
        if raw is None:
            return self._of_parts(kind, holders)
        # A union's value and a map's key are checked as a user's are, which a RawCell would fail.
        is_checked = any(isinstance(holder, t.UnionType | t.MapType) for holder in holders)
        return Built(raw, lambda cell: cell and to_cell(cell)) if is_checked else raw

    def drawn_type(self, field: t.Field) -> t.Type:
        """Give the type by which a field's values are drawn."""
        return field.type

    def _of_parts(self, kind: t.Type, holders: _Holders) -> Generator:
        part = functools.partial(self.of, holders=(*holders, kind))
        match kind:
            case t.IntType():
                return Integers(kind.bits, signed=kind.signed)
            case t.BoolType():
                return _FLAGS
            case t.EnumType() if kind.members:
                return Choice(list(kind.members))
            case t.StringType():
                return Strings(self._texts)
            case t.NullType() | t.VoidType():
                return Choice([None])
            case t.CustomType():
                return part(kind.inner)
            case t.StructType():
                return Record({field.name: part(self.drawn_type(field)) for field in kind.fields})
            case t.TensorType():
                items = Record({str(index): part(item) for index, item in enumerate(kind.items)})
                return Built(items, lambda fields: list(fields.values()))
            case t.UnionType():
                return self._union(kind, part)
            case t.NullableType() | t.MapType() | t.ArrayType() | t.LispListType():
                return self._maybe_empty(kind, part, holders)
        raise UnsupportedError(f"chainjig has no generator for `{kind}`")

    def _union(self, kind: t.UnionType, part: Callable[[t.Type], Generator]) -> Generator:
        variants: dict[str, Generator] = {}
        for inner in (option.type for option in kind.alternatives):
            with suppress(self._tolerated):
                variants[inner.name] = Built(part(inner), functools.partial(Variant, inner.name))
        if not variants:
            raise self._tolerated(f"none of {kind} can be drawn")
        return OneOf(variants)

    def _maybe_empty(
        self, kind: t.Type, part: Callable[[t.Type], Generator], holders: _Holders
    ) -> Generator:
        """Give the generator of a type that may be empty. It stays so if no item can be drawn."""
        try:
            match kind:
                case t.NullableType():
                    return Nullable(part(kind.inner))
                case t.MapType():
                    pair = Record({"key": part(kind.key), "value": part(kind.value)})
                    return Built(self._lists(pair, holders), functools.partial(_as_map, kind))
            assert isinstance(kind, t.ArrayType | t.LispListType)
            return self._lists(part(kind.item), holders)
        except self._tolerated:
            if len(holders) < 2:
                raise
        if isinstance(kind, t.NullableType):
            return Choice([None])
        return Built(Choice([None]), lambda _: {} if isinstance(kind, t.MapType) else [])

    def _lists(self, item: Generator, holders: _Holders) -> Generator:
        is_inner = any(isinstance(holder, _COLLECTIONS) for holder in holders)
        return Sequences(item, _MOST_INNER_ITEMS if is_inner else _MOST_ITEMS)


class SearchGenerators(Generators):
    """A maker of generators for `explore`, which draw what a test could write.

    They draw what the campaign remembers, such as the test's own accounts.
    """

    _tolerated = UnsupportedError

    def __init__(self, accounts: Generator) -> None:
        super().__init__()
        self._accounts = accounts

    def drawn_type(self, field: t.Field) -> t.Type:
        """Give a field's `@abi.clientType` if it has one, as a test would write that."""
        return field.client_type or field.type

    def of(self, kind: t.Type, holders: _Holders = ()) -> Generator:
        """Give the generator of a type that lies inside `holders`. Raises UnsupportedError."""
        if len(holders) > _DEEPEST_SEARCHED:
            raise UnsupportedError(f"{kind} nests too deeply")
        match kind:
            case t.IntType():
                return Numbers(kind.lowest, kind.highest)
            case t.AddressType():
                return self._accounts if kind.kind == "internal" else Nullable(self._accounts)
            case t.BitsType():
                numbers = Numbers(0, (1 << kind.bits) - 1)
                return Built(numbers, lambda number: to_cell(RawCell(number, kind.bits)))
            case t.CellType(content=t.Type() as inner) | t.CustomType(layout=t.Type() as inner):
                return self.of(inner, (*holders, kind))
            case t.CellType():
                return _one_cell(BitStrings(0, 256))
            case t.RestType():
                # One bit is the least that a payload's `Either` needs.
                return _one_cell(OneOf({"short": Choice(["0", ""]), "bits": BitStrings(0, 64)}))
            case t.StringType():
                return Texts()
            case t.CustomType() | t.OpaqueType():
                raise UnsupportedError(f"only the contract knows how {kind} lies in a cell")
        return self._of_parts(kind, holders)

    def _lists(self, item: Generator, holders: _Holders) -> Generator:
        return Lists(item)


def _as_map(kind: t.MapType, pairs: list[dict[str, object]]) -> dict[object, object]:
    """Make a map of drawn pairs. Of two equal keys, the later one stays."""
    if isinstance(kind.key, t.StructType | t.TensorType):
        # A struct is drawn as a dict, which cannot be a key.
        return {as_key(checked(kind.key, pair["key"])): pair["value"] for pair in pairs}
    return {pair["key"]: pair["value"] for pair in pairs}


def _raw_cells(kind: t.Type) -> Generator | None:
    """Give the generator of a type that is only bits and references."""
    match kind:
        case t.AddressType():
            return _addresses(kind.kind)
        case t.BitsType() if kind.bits <= MAX_BITS:
            return Built(BitStrings(kind.bits, kind.bits), RawCell.of_bits)
        case t.CellType(content=None) | t.RestType():
            return _cells(_CELL_DEPTH)
    return None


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
    """Give the one generator of a kind of address.

    Equal values shrink together only if one generator drew them.
    """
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
