"""Where a build's debug marks stand in the cells that the TVM runs."""

from typing import Any, NamedTuple

from chainjig.ton.cells.boc import from_base64
from chainjig.ton.tolk.assembler import Placed, holders_of, marked_cells
from chainjig.ton.tolk.compiler import HASH_DIGITS, Compiled
from chainjig.ton.tolk.listing import Listing
from chainjig.ton.tolk.source_map import method_bodies

#: How far a block starts from the instruction that holds it.
_OPENING_BITS = 8, 16


class MarkedCell(NamedTuple):
    #: Offsets are in digits, as the log has them.
    start: str
    marks: dict[str, list[int]]
    #: The marks that lead into it. They tell it from an equal cell with another source.
    before: list[int]


def cells_of(compiled: Compiled, listing: Listing) -> dict[str, list[MarkedCell]]:
    debug: Any = compiled.debug
    bodies = method_bodies(from_base64(compiled.code))
    homes_of = {_name(body): homes for body, homes in bodies.items()}
    method_ids = set(listing.methods.values())
    blocks = [
        (_name(cell_hash), {(at, mark) for at, mark in marks if mark in listing.instructions})
        for cell_hash, _, marks in marked_cells(debug["code"])
    ]
    _part_equals([block for block in blocks if block[1]], listing)
    cells: dict[str, list[MarkedCell]] = {}
    for name, marks in (block for block in blocks if block[1]):
        first = listing.in_order(marks)[0][1]
        method = listing.methods.get(first)
        homes = [
            (_name(home.leaf_hash), home.label_size)
            for home in homes_of.get(name, ())
            if home.method_id == method or (method is None and home.method_id not in method_ids)
        ]
        for running, shift in [(name, 0), *homes]:
            cell = MarkedCell(str(shift), {}, listing.before[first])
            for offset, mark in listing.in_order(marks):
                cell.marks.setdefault(str(offset + shift), []).append(mark)
            cells.setdefault(running, []).append(cell)
    return cells


def _part_equals(blocks: list[tuple[str, Placed]], listing: Listing) -> None:
    """An `if`'s block is copied into its parent only after the `else` has been assembled.

    If that has equal code anywhere in it, the assembler copies the wrong marks along.
    """
    equals: dict[str, list[tuple[int, int, Placed]]] = {}
    for name, marks in blocks:
        equals.setdefault(name, []).append((*listing.in_order(marks)[0], marks))
    groups = (sorted(group, key=lambda block: block[1]) for group in equals.values())
    starters = [(one, group, at) for group in groups for at, one in enumerate(group[:-1])]
    # Inner ones first.
    starters.sort(key=lambda starter: len(starter[0][2]))
    holders = holders_of(marks for _, marks in blocks)
    twins: list[Placed] = []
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
                    after = (one for one, mark in parent if mark == leader and one > at)
                    starts = sorted(one - offset for one in after)
                    if starts and starts[0] - at in _OPENING_BITS:
                        parent -= {(starts[0] + one, mark) for one, mark in wrong}
                        # Or else one of the two is a cell of its own, and nothing tells which.
                        if len(starts) > 1 or not is_the_else:
                            parent |= {(starts[0] + one, mark) for one, mark in right}
                            for _, mark in right:
                                holders[mark].add(index)
            twins += (right, wrong) * is_the_else
    for marks in twins:
        marks.clear()


def _name(cell_hash: int) -> str:
    return f"{cell_hash:064X}"[:HASH_DIGITS]
