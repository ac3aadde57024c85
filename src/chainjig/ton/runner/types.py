"""Tolk's types as fuzz inputs: drawn, put on the stack, stored in a cell, and shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from chainjig.fuzz.generators import (
    BitStrings,
    Choice,
    Generator,
    Integers,
    Nullable,
    Record,
    Sequences,
    Variants,
)
from chainjig.ton.cells.raw import MAX_BITS, MAX_REFS, RawCell, show_bits
from chainjig.ton.runner.driver import CELL_SLOT, SLICE_SLOT, Slot, integer_slot, nullable_slot

_CELL_DEPTH = 2
_MAX_EXTERNAL_BITS = 511


@dataclass(frozen=True)
class Storage:
    """How Tolk serializes a type, and the most room that this takes."""

    write: Callable[[RawCell, Any], None]
    bits: int
    refs: int = 0

    def cell_of(self, value: Any) -> RawCell:
        self.write(cell := RawCell(), value)
        return cell


@dataclass(frozen=True)
class TolkType:
    generator: Generator
    slots: Sequence[Slot]
    #: What each slot holds for a value.
    flatten: Callable[[Any], list[Any]]
    show: Callable[[Any], str]
    #: None where the ABI does not tell how the type is serialized.
    storage: Storage | None


def integer(bits: int, *, signed: bool) -> TolkType:
    slot = integer_slot(bits, signed=signed)
    storage = Storage(slot.write, bits)
    return TolkType(Integers(bits, signed=signed), [slot], lambda value: [value], str, storage)


def variable_integer(byte_limit: int, *, signed: bool) -> TolkType:
    """`varuint16`, which `coins` is, and its kind: a count of bytes, then those bytes."""
    length_bits, bits = (byte_limit - 1).bit_length(), 8 * (byte_limit - 1)

    def write(cell: RawCell, value: int) -> None:
        cell.store_variable(value, length_bits, signed=signed)

    return replace(integer(bits, signed=signed), storage=Storage(write, length_bits + bits))


def named_numbers(
    numbers: Mapping[Any, int], show: Callable[[Any], str], storage: Storage | None
) -> TolkType:
    slots = [integer_slot(max(number.bit_length() for number in numbers.values()) + 1, signed=True)]
    stored = storage and replace(
        storage, write=lambda cell, name: storage.write(cell, numbers[name])
    )
    return TolkType(Choice(list(numbers)), slots, lambda name: [numbers[name]], show, stored)


def _slice(generator: Generator, show: Callable[[Any], str], storage: Storage) -> TolkType:
    return TolkType(generator, [SLICE_SLOT], lambda value: [storage.cell_of(value)], show, storage)


def bit_string(size: int) -> TolkType:
    return _slice(BitStrings(size, size), show_bits, Storage(RawCell.store_bits, size))


def _write_address(cell: RawCell, address: tuple[str, Any]) -> None:
    kind, value = address
    if kind == "internal":
        cell.store(0b100, 3)
        cell.store(value[0], 8)
        cell.store(value[1], 256)
    elif kind == "external":
        cell.store(0b01 << 9 | len(value), 11)
        cell.store_bits(value)
    else:
        cell.store(0b00, 2)


def show_address(address: tuple[str, Any]) -> str:
    kind, value = address
    if kind == "internal":
        return f"{value[0]}:{value[1]:064x}"
    return f"addr_extern {show_bits(value)}" if kind == "external" else "addr_none"


def _null_or(show: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: "null" if value is None else show(value)


def nullable(inner: TolkType, type_id: int | None = None) -> TolkType:
    """Where null alone would be ambiguous, Tolk adds a slot with `type_id`, or 0 for null."""
    slots = [nullable_slot(slot) for slot in inner.slots]
    absent: list[Any] = [None] * len(slots)
    present = []
    if type_id is not None:
        slots.append(integer_slot(32, signed=False))
        absent, present = [*absent, 0], [type_id]

    def flatten(value: Any) -> list[Any]:
        return absent if value is None else inner.flatten(value) + present

    def write(cell: RawCell, value: Any) -> None:
        cell.store(value is not None, 1)
        if value is not None and inner.storage:
            inner.storage.write(cell, value)

    storage = inner.storage and Storage(write, inner.storage.bits + 1, inner.storage.refs)
    return TolkType(Nullable(inner.generator), slots, flatten, _null_or(inner.show), storage)


def record(name: str | None, fields: Mapping[str, TolkType], prefix: str = "") -> TolkType:
    """A struct, or with no name a tensor. `prefix` is a struct's opcode, in zeros and ones."""
    kinds = list(fields.values())
    storages = [kind.storage for kind in kinds if kind.storage]
    flatteners = [kind.flatten for kind in kinds]

    def flatten(values: tuple[Any, ...]) -> list[Any]:
        return [
            slot for part, value in zip(flatteners, values, strict=True) for slot in part(value)
        ]

    def show(values: tuple[Any, ...]) -> str:
        shown = [kind.show(value) for kind, value in zip(kinds, values, strict=True)]
        if name is None:
            return f"({', '.join(shown)})"
        if not shown:
            return f"{name} {{}}"
        return f"{name} {{ {', '.join(map('{}: {}'.format, fields, shown))} }}"

    def write(cell: RawCell, values: tuple[Any, ...]) -> None:
        cell.store_bits(prefix)
        for storage, value in zip(storages, values, strict=True):
            storage.write(cell, value)

    bits, refs = sum(one.bits for one in storages), sum(one.refs for one in storages)
    return TolkType(
        Record({field: kind.generator for field, kind in fields.items()}),
        [slot for kind in kinds for slot in kind.slots],
        flatten,
        show,
        Storage(write, len(prefix) + bits, refs) if len(storages) == len(kinds) else None,
    )


def cell_holding(generator: Generator, show: Callable[[Any], str], content: Storage) -> TolkType:
    storage = Storage(lambda cell, value: cell.refs.append(content.cell_of(value)), 0, 1)
    return TolkType(generator, [CELL_SLOT], lambda value: [content.cell_of(value)], show, storage)


def _cell_trees(depth: int) -> Generator:
    fields: dict[str, Generator] = {"bits": BitStrings(0, MAX_BITS)}
    if depth:
        fields["refs"] = Sequences(_cell_trees(depth - 1), MAX_REFS)
    return Record(fields)


def _write_tree(cell: RawCell, tree: tuple[Any, ...]) -> None:
    cell.store_bits(tree[0])
    cell.refs += map(_TREE.cell_of, tree[1] if tree[1:] else ())


def _show_tree(tree: tuple[Any, ...]) -> str:
    children = ", ".join(map(_show_tree, tree[1] if tree[1:] else ()))
    return show_bits(tree[0]) + (f" -> [{children}]" if children else "")


_TREE = Storage(_write_tree, MAX_BITS, MAX_REFS)
_INTERNAL = Record({"workchain": Choice([0, -1]), "hash": Integers(256, signed=False)})
_INTERNAL_STORAGE = Storage(_write_address, 267)
_ALL_ADDRESSES = Variants(
    {"none": Record({}), "external": BitStrings(0, _MAX_EXTERNAL_BITS), "internal": _INTERNAL}
)

INT = replace(integer(257, signed=True), storage=None)
COINS = variable_integer(16, signed=False)
BOOL = named_numbers(
    {False: 0, True: -1}, lambda flag: str(flag).lower(), integer(1, signed=True).storage
)
CELL = cell_holding(_cell_trees(_CELL_DEPTH), _show_tree, _TREE)
ADDRESS = _slice(Variants({"internal": _INTERNAL}), show_address, _INTERNAL_STORAGE)
ANY_ADDRESS = _slice(_ALL_ADDRESSES, show_address, Storage(_write_address, 11 + _MAX_EXTERNAL_BITS))
#: `address?` is null on the stack, but addr_none in a cell.
OPTIONAL_ADDRESS = replace(
    nullable(ADDRESS),
    storage=replace(
        _INTERNAL_STORAGE, write=lambda cell, value: _write_address(cell, value or ("none", ()))
    ),
)
