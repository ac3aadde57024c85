"""Where a build's debug marks stand in the cells that the TVM runs."""

import itertools
from typing import NamedTuple

from chainjig.ton.boc import from_base64
from chainjig.ton.coverage.listing import Listing
from chainjig.ton.engine.compiler import HASH_DIGITS, Compiled
from chainjig.ton.engine.lines import marked_cells, method_bodies

#: Each offset in a cell, with a mark that stands there.
_Marks = set[tuple[int, int]]


class MarkedCell(NamedTuple):
    #: Offsets are in digits, as the log has them.
    start: str
    marks: dict[str, list[int]]
    #: The marks that lead into it. They tell it from an equal cell with another source.
    before: list[int]


def cells_of(compiled: Compiled, listing: Listing) -> dict[str, list[MarkedCell]]:
    bodies = method_bodies(from_base64(compiled.code))
    homes_of = {_name(body): homes for body, homes in bodies.items()}
    method_ids = set(listing.methods.values())
    blocks = [
        (_name(cell_hash), {(at, mark) for mark, at in marks if mark in listing.instructions})
        for cell_hash, _, marks in marked_cells(compiled)
    ]
    _part_twins([block for block in blocks if block[1]], listing)
    cells: dict[str, list[MarkedCell]] = {}
    for name, marks in (block for block in blocks if block[1]):
        first = min(marks)[1]
        method = listing.methods.get(first)
        homes = [
            (_name(home.leaf_hash), home.label_size)
            for home in homes_of.get(name, ())
            if home.method_id == method or (method is None and home.method_id not in method_ids)
        ]
        for running, shift in [(name, 0), *homes]:
            cell = MarkedCell(str(shift), {}, listing.before[first])
            for offset, mark in sorted(marks):
                cell.marks.setdefault(str(offset + shift), []).append(mark)
            cells.setdefault(running, []).append(cell)
    return cells


def _part_twins(blocks: list[tuple[str, _Marks]], listing: Listing) -> None:
    """Where an `if` and its `else` have equal code, the assembler gives both the second's marks."""

    def origin(block: tuple[str, _Marks]) -> tuple[str, int]:
        return block[0], id(listing.before[min(block[1])[1]])

    groups = (list(group) for _, group in itertools.groupby(sorted(blocks, key=origin), origin))
    pairs = (sorted((marks for _, marks in group), key=min) for group in groups if len(group) == 2)
    # Inner ones first.
    for one, other in sorted(pairs, key=lambda pair: len(pair[0])):
        if not one or not other:
            continue
        first, second = sorted((one.copy(), other.copy()), key=lambda marks: min(marks)[1])
        offset, leader = min(second)
        holders = [marks for _, marks in blocks if marks is not one and marks is not other]
        if any(mark == min(first)[1] for marks in holders for _, mark in marks):
            continue
        for marks in holders:
            starts = sorted(at - offset for at, mark in marks if mark == leader)
            is_paired = len(starts) % 2 == 0
            for start in starts[::2] if is_paired else starts:
                marks -= {(start + at, mark) for at, mark in second}
                marks |= {(start + at, mark) for at, mark in first if is_paired}
        # As cells of their own nothing tells them apart, so neither may count.
        one.clear()
        other.clear()


def _name(cell_hash: int) -> str:
    return f"{cell_hash:064X}"[:HASH_DIGITS]
