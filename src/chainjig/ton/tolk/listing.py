"""The Fift that the compiler wrote, read for what stands around each debug mark."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_MARK = re.compile(r"(\d+) MARK_\w+")
_METHOD = re.compile(r"(-?\d+) DECLMETHOD (\S+)")
_PROCEDURE = re.compile(r"(\S+) PROC\w*:<\{")
_CALL = re.compile(r"(\S+) (?:INLINECALL|CALL|JMP|PREPARE)DICT")
_BRACKET = re.compile(r"<\{|\}>")


class Listing(NamedTuple):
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
        """Offsets and marks. An inline function is defined before its caller, and runs after."""
        return sorted(marks, key=lambda one: (one[0], -self.functions[one[1]], one[1]))


def read_listing(fift: str) -> Listing:
    listing, ids = Listing({}, {}, {}, {}), {}
    callers: defaultdict[str, list[int]] = defaultdict(list)
    # For each block that is open: the last mark in it, or else what leads to it.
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
