"""Follows the TVM's log through the source."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from chainjig.ton.coverage.outline import RETURNED, THROWN, is_loop_head
from chainjig.ton.coverage.placement import MarkedCell
from chainjig.ton.coverage.routes import Copy, Credit
from chainjig.ton.coverage.sightings import Marks, Sighting
from chainjig.ton.tolk.compiler import HASH_DIGITS
from chainjig.ton.tolk.syntax import Node

_EVENT = re.compile(
    rf"^(?:code cell hash: (\w{{{HASH_DIGITS}}})\w+ offset: (\d+)"
    r"|(execute THROW.*\n)?(?:default exception handler|unhandled out-of-gas))",
    re.MULTILINE,
)


@dataclass
class _Frame:
    copy: Copy
    #: None where the log starts in the middle of the call.
    node: Node | None


class Tracer:
    """For one run. `marks_for` gives those of the build whose code starts at a cell, if any."""

    def __init__(self, marks_for: Callable[[str], Marks | None]) -> None:
        self._marks_for = marks_for
        self._marks: Marks | None = None
        self._credits: set[Credit] = set()
        self._frames: list[_Frame] = []
        self._last: Sighting | None = None
        self._is_unwinding = False
        #: When each mark was last passed, and which of the equal cells is running.
        self._passed: dict[int, int] = {}
        self._steps = 0
        self._running: dict[str, MarkedCell] = {}

    def feed(self, log: str) -> None:
        for cell, offset, throw in _EVENT.findall(log):
            if not cell:
                self._unwind(by_throw=bool(throw))
                continue
            # Every call goes through the code's first cell, and a contract may change its code.
            if offset == "0" and (marks := self._marks_for(cell)) and marks is not self._marks:
                self._marks, self._passed, self._running = marks, {}, {}
            if self._marks is None or (equals := self._marks.cells.get(cell)) is None:
                continue
            if offset == equals[0].start or cell not in self._running:
                self._running[cell] = self._likeliest(equals) if equals[1:] else equals[0]
            self._steps += 1
            for mark in self._running[cell].marks.get(offset, ()):
                self._passed[mark] = self._steps
                for sighting in self._marks.sightings.get(mark, ()):
                    self._see(sighting)

    def finish(self) -> Credit:
        self._leave(0)
        return frozenset().union(*self._credits)

    def _likeliest(self, equals: list[MarkedCell]) -> MarkedCell:
        """The one that was led into last. If none was, an unmarked one, so that none counts."""

        def recency(cell: MarkedCell) -> int:
            return max((self._passed.get(mark, 0) for mark in cell.before), default=0)

        return max([MarkedCell("", {}, []), *equals], key=recency)

    def _see(self, sighting: Sighting) -> None:
        copy, node, frames = sighting.copy, sighting.node, self._frames
        depths = () if sighting.enters else reversed(range(len(frames)))
        calls = (depth for depth in depths if frames[depth].copy is copy)
        if (tried := _tried_before(node)) and not (frames and node.holds(frames[-1].node)):
            # The log has no word of a throw that is caught.
            self._unwind(by_throw=True)
            calls = (depth for depth in list(calls) if tried.holds(frames[depth].node))
        self._last = sighting
        if (depth := next(calls, None)) is None:
            frames.append(_Frame(copy, None))
        else:
            # After a recursive call, only the source tells which of the calls goes on.
            if not self._is_unwinding and not self._can_reach(frames[depth], node):
                depth = next((one for one in calls if self._can_reach(frames[one], node)), depth)
            self._leave(depth + 1)
        frame = frames[-1]
        if self._is_unwinding:
            frame.node, self._is_unwinding = None, False
        if not _stays(frame, node) and not self._go(frame, node):
            frame.node = None
            self._go(frame, node)

    def _can_reach(self, frame: _Frame, node: Node) -> bool:
        return _stays(frame, node) or frame.copy.route(frame.node, node) is not None

    def _go(self, frame: _Frame, node: Node) -> bool:
        if (credit := frame.copy.route(frame.node, node)) is None:
            return False
        self._credits.add(credit)
        frame.node = node
        return True

    def _leave(self, depth: int) -> None:
        while len(self._frames) > depth:
            frame = self._frames.pop()
            if not self._is_unwinding:
                self._go(frame, RETURNED)

    def _unwind(self, *, by_throw: bool) -> None:
        if by_throw and self._last and self._last.asserts:
            self._credits.add(self._last.copy.route(self._last.node, THROWN) or frozenset())
        self._is_unwinding, self._last = True, None


def _tried_before(node: Node) -> Node | None:
    """The `try`, if this is its `catch`."""
    parent = node.parent
    return parent if parent and parent.kind == "try" and node is not parent.children[0] else None


def _stays(frame: _Frame, node: Node) -> bool:
    """A statement has marks between its parts too, and after them."""
    return node is frame.node or (node.holds(frame.node) and not is_loop_head(node))
