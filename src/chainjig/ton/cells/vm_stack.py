"""The TVM's stack in cells (`VmStack` in block.tlb)."""

import binascii
import math
from typing import NamedTuple, TypeAlias

from chainjig.ton.cells.raw import RawCell, Reader


class Boxed(NamedTuple):
    """An entry of the stack that holds a cell."""

    #: What it is: "cell", "slice", "builder" or "continuation".
    form: str
    cell: RawCell


#: An entry of the stack. A list is a tuple, and the only float is NaN.
Entry: TypeAlias = int | float | Boxed | list["Entry"] | None
_NULL, _SMALL, _INTEGER, _CELL, _SLICE, _BUILDER, _CONTINUATION, _TUPLE = range(8)


def method_id(name: str) -> int:
    """Give the number that stands for a get-method on the stack."""
    return binascii.crc_hqx(name.encode(), 0) | 0x10000


def write_stack(entries: list[Entry]) -> RawCell:
    """Write a stack, whose last entry is the top."""
    root = node = RawCell(len(entries), 24)
    pending = []
    for entry in reversed(entries):
        node.refs.append(rest := RawCell())
        pending.append((node, entry))
        node = rest
    _write_all(pending)
    return root


def write_entry(entry: Entry) -> RawCell:
    """Write one entry, with no stack around it."""
    root = RawCell()
    _write_all([(root, entry)])
    return root


def _write_all(pending: list[tuple[RawCell, Entry]]) -> None:
    while pending:
        pending += _write(*pending.pop())


def _write(cell: RawCell, entry: Entry) -> list[tuple[RawCell, Entry]]:
    """Write an entry. Give a tuple's items, each with the cell that it is yet to be written to."""
    match entry:
        case int():
            cell.store(_INTEGER << 7, 15)
            cell.store(entry, 257)
        case Boxed("slice", content):
            cell.store(_SLICE << 26 | content.size << 6 | len(content.refs), 34)
            cell.refs.append(content)
        case Boxed(form, content):
            cell.store(_BUILDER if form == "builder" else _CELL, 8)
            cell.refs.append(content)
        case list():
            cell.store(_TUPLE << 16 | len(entry), 24)
            item_cells = [RawCell() for _ in entry]
            refs = item_cells[:2]
            for item_cell in item_cells[2:]:
                refs = [RawCell(0, 0, *refs), item_cell]
            cell.refs += refs
            return list(zip(item_cells, entry, strict=True))
        case _:
            cell.store(_NULL, 8)
    return []


def read_stack(root: RawCell) -> list[Entry]:
    """Read a stack, whose last entry is the top."""
    reader = Reader(root)
    entries: list[Entry] = [None] * reader.load(24)
    pending = []
    for index in reversed(range(len(entries))):
        rest = reader.load_ref()
        pending.append((entries, index, reader))
        reader = Reader(rest)
    # This is no recursion, as a list is a tuple in a tuple for each of its items.
    while pending:
        holder, index, reader = pending.pop()
        if (tag := reader.load(8)) != _TUPLE:
            holder[index] = _read(tag, reader)
            continue
        items: list[Entry] = [None] * reader.load(16)
        holder[index] = items
        for at in reversed(range(len(items))):
            if at:
                head, last = reader.load_ref(), reader.load_ref()
                reader = Reader(head if at > 1 else RawCell(0, 0, head))
            else:
                last = reader.load_ref()
            pending.append((items, at, Reader(last)))
    return entries


def _read(tag: int, reader: Reader) -> Entry:
    if tag == _SMALL:
        return reader.load_signed(64)
    if tag == _INTEGER:
        return math.nan if reader.load(7) else reader.load_signed(257)
    if tag == _SLICE:
        whole = reader.load_ref()
        start, end, first, last = reader.load(10), reader.load(10), reader.load(3), reader.load(3)
        bits = whole.bits >> whole.size - end & (1 << end - start) - 1
        return Boxed("slice", RawCell(bits, end - start, *whole.refs[first:last]))
    if tag == _CONTINUATION:
        return Boxed("continuation", reader.load_rest())
    return None if tag == _NULL else Boxed("cell" if tag == _CELL else "builder", reader.load_ref())
