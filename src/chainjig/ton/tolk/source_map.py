"""From the TVM's places in code to lines of source, through the debug marks of Tolk 1.4."""

import re
from typing import Any, NamedTuple

from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.bridge import hash_of
from chainjig.ton.cells.dictionaries import leaves
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.tolk.assembler import marked_cells
from chainjig.ton.tolk.compiler import Compiled

_PLACE = re.compile(r"^code cell hash: (\w+) offset: (\d+)$", re.MULTILINE)
#: A cell's hash, and an offset in its bits.
_Place = tuple[int, int]
_METHOD_ID_BITS = 19


class Lines:
    def __init__(self, compiled: Compiled) -> None:
        self._lines = _lines(compiled) if compiled.debug else {}

    def last_in(self, log: str) -> tuple[str, int] | None:
        """The last line that surely ran. The log must come from a run with `locate`."""
        places = ((int(cell, 16), int(offset)) for cell, offset in reversed(_PLACE.findall(log)))
        return next((self._lines[place] for place in places if place in self._lines), None)


def _lines(compiled: Compiled) -> dict[_Place, tuple[str, int]]:
    debug: Any = compiled.debug
    files = {file["file_id"]: file["file_name"] for file in debug["files"]}
    ranges = {
        mark["mark_id"]: (files[mark["range"][0]], *mark["range"][1:])
        for mark in debug["marks"]
        if mark["kind"] == "loc" and not files[mark["range"][0]].startswith("@")
    }
    cells = {
        cell_hash: sorted((mark, at) for at, mark in marks if mark in ranges)
        for cell_hash, is_last, marks in marked_cells(debug["code"])
        if is_last
    }
    placed = {ranges[mark] for marks in cells.values() for mark, _ in marks}
    texts = {path: text.split("\n") for path, text in compiled.sources.items()}

    def written(path: str, line: int, column: int, last_line: int, end: int) -> str:
        return texts[path][line - 1][column - 1 : end - 1 if line == last_line else None]

    displaced = {written(*one) for one in set(ranges.values()) - placed}
    bodies = method_bodies(from_base64(compiled.code))
    lines: dict[_Place, tuple[str, int]] = {}
    for cell_hash, marks in cells.items():
        homes = [home[1:] for home in bodies.get(cell_hash, [])]
        # Equal code is one cell, which has the marks of its last source only.
        if marks and len(homes) < 2 and written(*ranges[marks[-1][0]]) not in displaced:
            for running_hash, shift in [(cell_hash, 0), *homes]:
                # Of several marks on one instruction, the last is the nearest to it.
                lines |= {(running_hash, at + shift): ranges[mark][:2] for mark, at in marks}
    return lines


class Home(NamedTuple):
    method_id: int
    leaf_hash: int
    label_size: int


def method_bodies(code: RawCell) -> dict[int, list[Home]]:
    """Marks name a method's body alone, but it runs inside a dictionary's leaf, after the label."""
    bodies: dict[int, list[Home]] = {}
    for key, leaf, body in leaves(code.refs[0] if code.refs else None, _METHOD_ID_BITS):
        method_id = key - (key >> _METHOD_ID_BITS - 1 << _METHOD_ID_BITS)
        home = Home(method_id, hash_of(leaf), leaf.size - body.left)
        bodies.setdefault(hash_of(body.load_rest()), []).append(home)
    return bodies
