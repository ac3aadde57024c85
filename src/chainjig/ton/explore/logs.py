"""What the TVM's log tells the search."""

import itertools
import re
from collections.abc import Hashable, Iterator

#: The emulator's verbosity that adds the stack before each instruction. It is some times slower.
LOG_WITH_STACKS = 4
_MOST_PATHS = 5000
_END = "", "", ""
#: An instruction's place, and its name if it can go two ways.
_INSTRUCTION = re.compile(
    r"^code cell hash: (\w{8})\w+ offset: (\d+)\n"
    r"execute (IF|THROW\w*IF|WHILE|REPEAT|DICTI)?",
    re.MULTILINE,
)
_COMPARISON = re.compile(
    r"(?:(-?\d+) )?(-?\d+) \] \ncode cell hash: (\w{8})\w+ offset: (\d+)\nexecute "
    r"(?:(?:EQUAL|NEQ|LESS|LEQ|GREATER|GEQ|CMP)|(?:EQ|NEQ|LESS|GT)INT (-?\d+))$",
    re.MULTILINE,
)


class Paths:
    """A log has no values in it, so the same path gives the same text."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[int, ...]] = {}
        self._numbers: dict[Hashable, int] = {}

    def reached(self, log: str) -> tuple[int, ...]:
        """A number for each way that a fork went, and for where the run ended."""
        if (key := hash(log)) not in self._known:
            if len(self._known) == _MOST_PATHS:
                self._known.clear()
            run, numbers = [*_INSTRUCTION.findall(log), _END], self._numbers
            jumps = (pair for pair in itertools.pairwise(run) if pair[0][2] or pair[1] is _END)
            self._known[key] = tuple({numbers.setdefault(jump, len(numbers)): 0 for jump in jumps})
        return self._known[key]


def comparisons(log: str) -> Iterator[tuple[Hashable, int, int]]:
    """From a log with stacks."""
    # Most of it is stacks, of which only the ends matter.
    for found in re.finditer(r"\nexecute (?:EQ|NEQ|LE|G[RET]|CMP)", log):
        end = log.find("\n", found.end())
        if match := _COMPARISON.search(log, max(found.start() - 300, 0), end):
            below, top, cell, offset, constant = match.groups()
            if match.end() == end and (constant or below):
                left, right = (top, constant) if constant else (below, top)
                yield (cell, offset), int(left), int(right)
