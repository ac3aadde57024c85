"""Where the assembler put a build's debug marks, with those that it would lose or misplace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.dictionaries import leaves
from chainjig.ton.cells.raw import RawCell

#: Each offset in a cell's bits, with the id of a mark that stands there.
Placed = set[tuple[int, int]]
_HASH_BITS, _MARK_ID_BITS, _OFFSET_BITS = 256, 32, 10
#: Ids from here up are ours, in pairs: the end of a full cell, and the start of the next.
_SPLITS = 2**30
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


class MarkedBlock(NamedTuple):
    """A cell, or code that the assembler later copied into one."""

    #: Only the last of equal ones has it whole. The others have a count for its last 64 bits.
    hash: int
    is_last: bool
    marks: Placed


def keeping_all(assembler: str) -> str:
    for old, new in _CHANGES.items():
        assembler = assembler.replace(old, new, 1)
    return assembler


def marked_cells(boc: str) -> list[MarkedBlock]:
    blocks = [
        MarkedBlock(key, key % 2**64 >= 2**24, set(_marks_in(entry)))
        for key, entry, _ in leaves(from_base64(boc), _HASH_BITS)
    ]
    every = [block.marks for block in blocks]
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
    """For each mark, the positions of the blocks that have it. A build may have thousands."""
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
