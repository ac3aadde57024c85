"""From the TVM's places in code to lines of source, through the debug marks of Tolk 1.4."""

import re
from collections.abc import Iterator
from typing import Any

from pytoniq_core import Cell, begin_cell

from chainjig.ton.engine.compiler import Compiled

_PLACE = re.compile(r"^code cell hash: (\w+) offset: (\d+)$", re.MULTILINE)
#: A cell's hash, and an offset in its bits.
_Place = tuple[int, int]
_METHOD_ID_BITS, _HASH_BITS, _MARK_ID_BITS, _OFFSET_BITS = 19, 256, 32, 10


def last_line(compiled: Compiled, log: str) -> tuple[str, int] | None:
    """The last line that surely ran. The log must come from a run with `locate`."""
    lines = _lines(compiled) if compiled.debug else {}
    places = ((int(cell, 16), int(offset)) for cell, offset in reversed(_PLACE.findall(log)))
    return next((lines[place] for place in places if place in lines), None)


def _lines(compiled: Compiled) -> dict[_Place, tuple[str, int]]:
    debug: Any = compiled.debug
    files = {file["file_id"]: file["file_name"] for file in debug["files"]}
    ranges = {
        mark["mark_id"]: (files[mark["range"][0]], *mark["range"][1:])
        for mark in debug["marks"]
        if mark["kind"] == "loc" and not files[mark["range"][0]].startswith("@")
    }
    cells = {
        cell_hash: sorted(pair for pair in _marks_in(entry) if pair[0] in ranges)
        for cell_hash, entry, _ in _entries(Cell.one_from_boc(debug["code"]), _HASH_BITS)
    }
    placed = {ranges[mark] for marks in cells.values() for mark, _ in marks}
    texts = {path: text.split("\n") for path, text in compiled.sources.items()}

    def written(path: str, line: int, column: int, last_line: int, end: int) -> str:
        return texts[path][line - 1][column - 1 : end - 1 if line == last_line else None]

    displaced = {written(*one) for one in set(ranges.values()) - placed}
    bodies = _method_bodies(Cell.one_from_boc(compiled.code))
    lines: dict[_Place, tuple[str, int]] = {}
    for cell_hash, marks in cells.items():
        leaves = bodies.get(cell_hash, [])
        # Equal code is one cell, which has the marks of its last source only.
        if marks and len(leaves) < 2 and written(*ranges[marks[-1][0]]) not in displaced:
            for running_hash, shift in [(cell_hash, 0), *leaves]:
                # Of several marks on one instruction, the last is the nearest to it.
                lines |= {(running_hash, at + shift): ranges[mark][:2] for mark, at in marks}
    return lines


def _marks_in(entry: Cell) -> Iterator[tuple[int, int]]:
    """Each mark's id, with an offset that it stands at."""
    for mark, offsets, _ in _entries(entry.refs[0], _MARK_ID_BITS) if entry.refs else ():
        yield from ((mark, at) for at, _, _ in _entries(offsets.refs[0], _OFFSET_BITS))


def _method_bodies(code: Cell) -> dict[int, list[tuple[int, int]]]:
    """Marks name a method's body alone, but it runs inside a dictionary's leaf, after the label."""
    bodies: dict[int, list[tuple[int, int]]] = {}
    for _, leaf, label_size in _entries(code.refs[0], _METHOD_ID_BITS):
        body = begin_cell().store_slice(leaf.begin_parse().skip_bits(label_size)).end_cell()
        bodies.setdefault(int.from_bytes(body.hash), []).append(
            (int.from_bytes(leaf.hash), label_size)
        )
    return bodies


def _entries(node: Cell, key_bits: int, prefix: int = 0) -> Iterator[tuple[int, Cell, int]]:
    """A dictionary's keys, each with its leaf and the label's size there, which pytoniq hides."""
    reader, width = node.begin_parse(), key_bits.bit_length()

    def read(size: int) -> int:
        return int(reader.load_uint(size)) if size else 0

    if not read(1):
        size = 0
        while read(1):
            size += 1
        label = read(size)
    elif not read(1):
        label = read(size := read(width))
    else:
        bit, size = read(1), read(width)
        label = bit * ((1 << size) - 1)
    prefix = prefix << size | label
    if size == key_bits:
        yield prefix, node, len(node.bits) - reader.remaining_bits
    else:
        for bit, child in enumerate(node.refs):
            yield from _entries(child, key_bits - size - 1, prefix << 1 | bit)
