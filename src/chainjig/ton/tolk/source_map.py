"""Maps the TVM's places in code to the source, through the debug marks of Tolk 1.4."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.bridge import hash_of
from chainjig.ton.cells.dictionaries import leaves
from chainjig.ton.errors import CompileError
from chainjig.ton.tolk.assembler import Listing, Placed, holders_of, marked_cells, read_listing
from chainjig.ton.tolk.compiler import Compiled
from chainjig.ton.tvm.log import HASH_DIGITS, PLACE

_METHOD_ID_BITS = 19
#: How far a block starts from the instruction that holds it.
_OPENING_BITS = 8, 16


class _MarkedCell(NamedTuple):
    #: The offset of its first instruction. Offsets are in digits, as the log has them.
    start: str
    marks: dict[str, list[int]]
    #: The marks that lead into it. They tell it from an equal cell with another source.
    before: list[int]


class SourceMap:
    """Where a build's debug marks stand, in its source and in the cells that the TVM runs."""

    def __init__(self, code: str, debug: dict[str, Any]) -> None:
        self.debug, self.listing = debug, read_listing(debug["fift"])
        self.cells = _cells_of(code, debug["code"], self.listing)
        self._lines = {
            mark["mark_id"]: (path, mark["range"][1])
            for mark in debug["marks"]
            if mark["kind"] == "loc" and (path := self.path_of(mark["range"]))
        }

    def path_of(self, place: list[int]) -> str | None:
        """Give the user's file that a place is in, or None for a library."""
        path: str = self.debug["files"][str(place[0])]
        return None if path.startswith("@") else path

    def last_line(self, log: str) -> tuple[str, int] | None:
        """Give the last line that surely ran, from a log with places."""
        cursor, line = Cursor(self), None
        for cell, offset in re.findall(f"^{PLACE}", log, re.MULTILINE):
            for mark in cursor.move(cell, offset):
                line = self._lines.get(mark, line)
        return line


@functools.lru_cache(maxsize=64)
def source_map_of(compiled: Compiled) -> SourceMap | str:
    """Compile the same texts again with debug marks. If that cannot be done, give the reason."""
    if compiled.abi is None:
        return "it needs Tolk 1.4"
    try:
        marked = compiled.with_marks()
    except CompileError as error:
        return f"its debug marks cannot be had ({error})"
    if marked.debug is None or marked.code_hash != compiled.code_hash:
        return "the compiler makes other code when it is asked for debug marks"
    return SourceMap(marked.code, marked.debug)


class Cursor:
    """The position of one run in a build. It tells apart the sources of equal code."""

    def __init__(self, source_map: SourceMap) -> None:
        self._cells, self._steps = source_map.cells, 0
        #: When each mark was last passed, and which of the equal cells is running.
        self._passed: dict[int, int] = {}
        self._running: dict[str, _MarkedCell] = {}

    def move(self, cell: str, offset: str) -> Sequence[int]:
        """Go to the next instruction, and give the marks that stand before it."""
        if (equals := self._cells.get(cell)) is None:
            return ()
        if offset == equals[0].start or cell not in self._running:
            # The one that was led into last runs. If none was, an unmarked one does.
            options = [_MarkedCell("", {}, []), *equals]
            self._running[cell] = max(options, key=self._recency) if equals[1:] else equals[0]
        self._steps += 1
        marks = self._running[cell].marks.get(offset, ())
        for mark in marks:
            self._passed[mark] = self._steps
        return marks

    def _recency(self, cell: _MarkedCell) -> int:
        return max((self._passed.get(mark, 0) for mark in cell.before), default=0)


def _cells_of(code: str, marks_boc: str, listing: Listing) -> dict[str, list[_MarkedCell]]:
    # Marks name a method's body alone, but it runs inside a dictionary's leaf, after the label.
    methods: dict[str, list[tuple[int, str, int]]] = {}
    for key, leaf, body in leaves(next(iter(from_base64(code).refs), None), _METHOD_ID_BITS):
        method_id = key - (key >> _METHOD_ID_BITS - 1 << _METHOD_ID_BITS)
        leaf_of_method = method_id, _name(hash_of(leaf)), leaf.size - body.left
        methods.setdefault(_name(hash_of(body.load_rest())), []).append(leaf_of_method)
    method_ids = set(listing.methods.values())
    blocks = [
        (_name(cell_hash), {(at, mark) for at, mark in marks if mark in listing.instructions})
        for cell_hash, marks in marked_cells(marks_boc)
    ]
    _separate_equal_blocks([block for block in blocks if block[1]], listing)
    cells: dict[str, list[_MarkedCell]] = {}
    for name, marks in (block for block in blocks if block[1]):
        first = listing.in_order(marks)[0][1]
        method = listing.methods.get(first)
        leaves_with_it = [
            (leaf_name, label_size)
            for method_id, leaf_name, label_size in methods.get(name, ())
            if method_id == method or (method is None and method_id not in method_ids)
        ]
        for running, shift in [(name, 0), *leaves_with_it]:
            cell = _MarkedCell(str(shift), {}, listing.before[first])
            for offset, mark in listing.in_order(marks):
                cell.marks.setdefault(str(offset + shift), []).append(mark)
            cells.setdefault(running, []).append(cell)
    return cells


def _separate_equal_blocks(blocks: list[tuple[str, Placed]], listing: Listing) -> None:
    """Mend the marks that the assembler has copied from the wrong one of two equal blocks.

    An `if`'s block is copied into its parent only after the `else` has been assembled. If that has
    equal code anywhere in it, the assembler copies the wrong marks along.
    """
    equals: dict[str, list[tuple[int, int, Placed]]] = {}
    for name, marks in blocks:
        equals.setdefault(name, []).append((*listing.in_order(marks)[0], marks))
    groups = (sorted(group, key=lambda block: block[1]) for group in equals.values())
    starters = [(block, group, at) for group in groups for at, block in enumerate(group[:-1])]
    # Inner blocks are mended first.
    starters.sort(key=lambda starter: len(starter[0][2]))
    holders = holders_of(marks for _, marks in blocks)
    ambiguous: list[Placed] = []
    for (_, first, right), group, position in starters:
        jump = listing.before[first]
        jumpers = holders[jump[0]] if len(jump) == 1 else set()
        for offset, leader, wrong in group[position + 1 :]:
            if leader == first:
                continue
            is_the_else = listing.before[leader] is jump
            for index in sorted(jumpers & holders[leader]):
                parent = blocks[index][1]
                for at in [at for at, mark in parent if mark == jump[0]]:
                    after = (bit for bit, mark in parent if mark == leader and bit > at)
                    starts = sorted(bit - offset for bit in after)
                    if starts and starts[0] - at in _OPENING_BITS:
                        parent -= {(starts[0] + bit, mark) for bit, mark in wrong}
                        # In any other case one of the two is a cell of its own, and nothing tells
                        # which.
                        if len(starts) > 1 or not is_the_else:
                            parent |= {(starts[0] + bit, mark) for bit, mark in right}
                            for _, mark in right:
                                holders[mark].add(index)
            if is_the_else:
                ambiguous += right, wrong
    for marks in ambiguous:
        marks.clear()


def _name(cell_hash: int) -> str:
    return f"{cell_hash:064X}"[:HASH_DIGITS]
