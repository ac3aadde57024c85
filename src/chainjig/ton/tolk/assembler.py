"""What the Fift assembler is given for a debug build, and where it puts the marks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.dictionaries import leaves
from chainjig.ton.cells.raw import RawCell

#: Each offset in a cell's bits, with the id of a mark that stands there.
Placed = set[tuple[int, int]]
_HASH_BITS, _MARK_ID_BITS, _OFFSET_BITS = 256, 32, 10
#: The first id of our own marks, which come in pairs: the end of a full cell, and the start of the
#: next.
_SPLITS = 2**30
_MARK = re.compile(r"(\d+) MARK_\w+")
_METHOD = re.compile(r"(-?\d+) DECLMETHOD (\S+)")
_PROCEDURE = re.compile(r"(\S+) PROC\w*:<\{")
_CALL = re.compile(r"(\S+) (?:INLINECALL|CALL|JMP|PREPARE)DICT")
_BRACKET = re.compile(r"<\{|\}>")
#: Changes to Asm.fif. They add no instruction, and a build's hash is checked before it is used.
_CHANGES = {
    # It keeps marks by their cell's hash, so of equal cells only the last has any. This keeps the
    # others too, each under the start of that hash and a count.
    "variable @alldebugmarks": f"""variable @alldebugmarks
        variable @displaced  0 @displaced !  variable @splits  {_SPLITS} @splits !
        {{ dup @alldebugmarks @ 256 udict@ {{ over 64 >> 64 << @displaced @ + @displaced 1+!
          @alldebugmarks @ 256 udict! drop @alldebugmarks ! }} if }} : @keepmarks""",
    "@alldebugmarks @ 256 b>udict!": "@keepmarks @alldebugmarks @ 256 b>udict!",
    # An inline function is to bring its own marks, and not those of later code that equals it.
    "variable @atend": """variable @atend  variable @procmarks
        { shash 256 B>u@ dup @alldebugmarks @ 256 udict@ { <b rot 256 u, swap s, swap
          @procmarks @ 32 b>idict! drop @procmarks ! } { 2drop } cond } : @savemarks
        { @procmarks @ 32 idict@ { 256 u@+ swap @keepmarks
          @alldebugmarks @ 256 udict! drop @alldebugmarks ! } if } : @ownmarks""",
    "@cut-zeroes swap @def-proc": "@cut-zeroes 2 pick over @savemarks swap @def-proc",
    "{ swap @proc-inlined INLINE }": "{ over @ownmarks swap @proc-inlined INLINE }",
    # Where a cell is full, a mark stays behind and its instruction goes into the next.
    "} : @|\n": """} : @|
        { @splits @ DEBUGMARK @| @splits @ 1+ DEBUGMARK 2 @splits +! } : @|\n""",
}


class Listing(NamedTuple):
    """What stands around each debug mark in the Fift that the compiler wrote."""

    #: The instruction that each mark stands before. One at a block's end has none: its place is
    #: that of an instruction outside the block, and so proves nothing.
    instructions: dict[int, str]
    #: For each of those, the marks of which one must have come just before it.
    before: dict[int, list[int]]
    #: The id of each method, by its first mark.
    methods: dict[int, int]
    #: The number of each mark's function, in the order of their definitions.
    functions: dict[int, int]

    def in_order(self, marks: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """Sort pairs of an offset and a mark in the order in which they run.

        An inline function is defined before its caller, and runs after it.
        """
        return sorted(marks, key=lambda pair: (pair[0], -self.functions[pair[1]], pair[1]))


def read_listing(fift: str) -> Listing:
    """Find what stands around each debug mark in the compiler's Fift."""
    listing, ids = Listing({}, {}, {}, {}), {}
    callers: defaultdict[str, list[int]] = defaultdict(list)
    # This has, for each open block, the last mark in it, or else what leads to it.
    latest: list[list[int]] = [[]]
    waiting: list[int] = []
    method, count = None, 0
    for line in map(str.strip, fift.split("\n")):
        if mark := _MARK.match(line):
            waiting.append(int(mark[1]))
        elif declared := _METHOD.match(line):
            ids[declared[2]] = int(declared[1])
        elif procedure := _PROCEDURE.match(line):
            latest, method = [[], callers[procedure[1]]], ids.get(procedure[1])
            count += 1
        elif line and not line.startswith("//"):
            for number in () if line.startswith("}>") else waiting:
                listing.instructions[number], listing.before[number] = line, latest[-1]
                latest[-1], listing.functions[number] = [number], count
                if method is not None:
                    listing.methods[number], method = method, None
            waiting = []
            if call := _CALL.match(line):
                callers[call[1]] += latest[-1]
            for bracket in _BRACKET.findall(line):
                latest = [*latest, latest[-1]] if bracket == "<{" else latest[:-1] or [[]]
    return listing


def keeping_all(assembler: str) -> str:
    """Amend Asm.fif, so that it keeps the marks that it would lose or misplace."""
    for old, new in _CHANGES.items():
        assembler = assembler.replace(old, new, 1)
    return assembler


def marked_cells(boc: str) -> list[tuple[int, Placed]]:
    """Give the hash and the marks of each cell, and of code that was later copied into one.

    Of equal ones, all but the last have a count in place of the hash's last 64 bits.
    """
    entries = leaves(from_base64(boc), _HASH_BITS)
    blocks = [(key, set(_marks_in(entry))) for key, entry, _ in entries]
    every = [marks for _, marks in blocks]
    holders = holders_of(every)
    for end in sorted(mark for mark in holders if mark >= _SPLITS)[::2]:
        own = min((every[index] for index in sorted(holders[end])), key=len)
        last = max(_offsets(end, own))
        moved = {mark for at, mark in own if at == last and mark < _SPLITS}
        for marks in (every[index] for index in holders[end] | holders[end + 1]):
            marks -= {(at, mark) for at in _offsets(end, marks) for mark in moved}
            marks |= {(at, mark) for at in _offsets(end + 1, marks) for mark in moved}
    return blocks


def holders_of(blocks: Iterable[Placed]) -> defaultdict[int, set[int]]:
    """Give, for each mark, the positions of the blocks that have it. A build has thousands."""
    holders: defaultdict[int, set[int]] = defaultdict(set)
    for index, marks in enumerate(blocks):
        for _, mark in marks:
            holders[mark].add(index)
    return holders


def _offsets(wanted: int, marks: Placed) -> list[int]:
    return [at for at, mark in marks if mark == wanted]


def _marks_in(entry: RawCell) -> Iterator[tuple[int, int]]:
    for mark, offsets, _ in leaves(entry.refs[0], _MARK_ID_BITS) if entry.refs else ():
        yield from ((at, mark) for at, _, _ in leaves(offsets.refs[0], _OFFSET_BITS))
