"""Reads the TVM's log: what a run printed, which way it went, and why it ended."""

import functools
import itertools
import re
from collections.abc import Hashable, Iterator

from chainjig.core.errors import printable, shorten
from chainjig.ton.cells.raw import show_address, show_bits

_MAX_PRINTS, MAX_TEXT = 40, 2000
_UNCAUGHT = re.compile(
    r"^handling exception code \d+: (.*)\ndefault exception .*\n\Z", re.MULTILINE
)
_PRINT = re.compile(
    r"^#DEBUG#: (?:s\d+ = )?(.*?)\n(?=execute |#DEBUG#: |code cell hash|Child VM|unhandled |\Z)",
    re.MULTILINE | re.DOTALL,
)
_SLICE = re.compile(r"CS\{Cell\{[\da-f]{4}([\da-f]*)\} bits: (\d+)\.\.(\d+); refs: [\d.]+\}")
#: How many digits of a cell's hash name it.
HASH_DIGITS = 16
#: The pattern of an instruction's cell and offset, in a log with places.
PLACE = rf"code cell hash: (\w{{{HASH_DIGITS}}})\w+ offset: (\d+)"
#: An instruction's place, and its name if it can go two ways.
_INSTRUCTION = re.compile(rf"^{PLACE}\nexecute (IF|THROW\w*IF|WHILE|REPEAT|DICTI)?", re.MULTILINE)
_COMPARISON = re.compile(
    rf"(?:(-?\d+) )?(-?\d+) \] \n{PLACE}\nexecute "
    r"(?:(?:EQUAL|NEQ|LESS|LEQ|GREATER|GEQ|CMP)|(?:EQ|NEQ|LESS|GT)INT (-?\d+))$",
    re.MULTILINE,
)


def uncaught_cause(log: str) -> str | None:
    """Give the TVM's own words for the exception that ended a run."""
    found = _UNCAUGHT.search(log[-500:])
    return found[1] if found else None


def prints(log: str) -> list[str]:
    """Give each debug print of a log, as the TVM dumped it."""
    return _PRINT.findall(log)


def slices_in(dump: str) -> list[str]:
    """Give a dump's slices as zeros and ones. Each is logged as its whole cell and a range."""
    return [
        f"{int(data or '0', 16):0{4 * len(data)}b}"[int(start) : int(end)]
        for data, start, end in _SLICE.findall(dump)
    ]


def text_of(dump: str) -> str:
    """Read the slices of a dump as one text."""
    bits = "".join(slices_in(dump))
    return int(bits or "0", 2).to_bytes((len(bits) + 7) // 8).decode(errors="replace")


def last_prints(dumps: list[str]) -> list[str]:
    """Spell the last prints, as many as a report has room for."""
    shown = [printable(shorten(show_dump(dump), MAX_TEXT)) for dump in dumps[-_MAX_PRINTS:]]
    hidden = len(dumps) - len(shown)
    return [f"({hidden:,} earlier prints)", *shown] if hidden else shown


def show_dump(dump: str) -> str:
    """Spell a dump for a reader: as null, an address or bits where it is one of those."""
    if dump == "()":
        return "null"
    if dump.startswith("CS{") and len(slices := slices_in(dump)) == 1:
        return show_address(slices[0]) if len(slices[0]) == 267 else show_bits(slices[0])
    return dump


@functools.lru_cache(maxsize=512)
def forks_taken(log: str) -> tuple[int, ...]:
    """Give a number for each way that a fork went, and for where the run ended.

    A log has no values in it, so the same path gives the same text.
    """
    end = "0", "0", ""
    steps = itertools.pairwise([*_INSTRUCTION.findall(log), end])
    jumps = dict.fromkeys((*this[:2], *then[:2]) for this, then in steps if this[2] or then is end)
    # The hash of numbers is the same in every process, and that of text is not.
    return tuple(hash(tuple(int(part, 16) for part in jump)) for jump in jumps)


def comparisons(log: str) -> Iterator[tuple[Hashable, int, int]]:
    """Give the place and both sides of each comparison, from a log with stacks."""
    # Most of it is stacks, of which only the ends matter.
    for found in re.finditer(r"\nexecute (?:EQ|NEQ|LE|G[RET]|CMP)", log):
        end = log.find("\n", found.end())
        if match := _COMPARISON.search(log, max(found.start() - 300, 0), end):
            below, top, cell, offset, constant = match.groups()
            if match.end() == end and (constant or below):
                left, right = (top, constant) if constant else (below, top)
                yield (cell, offset), int(left), int(right)
