"""Runs code again with each instruction's place in its log, and follows that through the source.

The test's own run is left as it is, so measuring cannot change what the test sees.

Many statements have no instruction of their own, such as `return;` or `val b = a;`, and neither
has the way past an `if`. They count where every way between two observations leads through them.
"""

import functools
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from chainjig.core.cache import digest
from chainjig.core.meter import Arc
from chainjig.core.run import Run, current_run
from chainjig.ton.coverage.outline import RETURNED, THROWN, Edge, Outline, is_loop_head, outline_of
from chainjig.ton.tolk.compiler import Compiled, MeasuredBuilds
from chainjig.ton.tolk.source_map import Cursor, SourceMap, source_map_of
from chainjig.ton.tolk.syntax import BLOCK, Function, Node
from chainjig.ton.tvm.config import stopped_early
from chainjig.ton.tvm.emulator import LOG_WITH_PLACES, LONGEST_LOG, Emulator, Job
from chainjig.ton.tvm.log import HASH_DIGITS, PLACE

_EVENT = re.compile(
    rf"^(?:{PLACE}|(execute THROW.*\n)?(?:default exception handler|unhandled out-of-gas))",
    re.MULTILINE,
)
#: Each arc, with its file.
Credit = frozenset[tuple[str, Arc]]
_CHILD_ENDED = re.compile(r"^Child VM finished.*\n?", re.MULTILINE)
_MOST_KNOWN = 4096
#: The gas whose log fits in what the emulator keeps.
_GAS_OF_A_WINDOW = 60_000
_OVERLAP = 2_000


class Copy:
    """A function as compiled once: inlining and generics make several, each with other code."""

    def __init__(self, path: str, outline: Outline, function: Function) -> None:
        self.path, self.outline, self.function = path, outline, function
        #: The nodes that have any mark, those with one that a log shows, and those with a jump.
        self.marked: set[Node] = set()
        self.visible: set[Node] = set()
        self.deciding: set[Node] = set()
        #: The functions inlined at a node that have left no instruction there.
        self.silent: dict[Node, list[Copy]] = {}
        self._routes: dict[tuple[Node | None, Node], Credit | None] = {}

    def route(self, start: Node | None, goal: Node) -> Credit | None:
        """Give the arcs that every way from `start` to `goal` takes, or None if there is no way.

        With no `start`, only the goal is sure.
        """
        if (start, goal) not in self._routes:
            found = [] if start is None else self._search(start, goal)
            self._routes[start, goal] = found if found is None else self._credit(start, goal, found)
        return self._routes[start, goal]

    def _credit(self, start: Node | None, goal: Node, way: list[Edge]) -> Credit:
        sure = [edge for edge in way if start and self._search(start, goal, edge) is None]
        nodes = {goal, *(node for edge in sure for node in edge)} - {RETURNED, THROWN}
        arcs = [(node.line, node.line) for node in nodes if node.kind != BLOCK]
        arcs += (self.outline.branches[edge].arc for edge in sure if edge in self.outline.branches)
        credit = {(self.path, arc) for arc in arcs}
        for node in nodes - {goal} if goal is not THROWN else ():
            for callee in self.silent.get(node, ()):
                credit |= callee.route(callee.function.body, RETURNED) or set()
        return frozenset(credit)

    def _search(self, start: Node, goal: Node, avoided: Edge | None = None) -> list[Edge] | None:
        ways: dict[Node, list[Edge]] = {start: []}
        pending = deque([start])
        while pending:
            node = pending.popleft()
            for following in self.outline.following.get(node, ()):
                if (edge := (node, following)) == avoided:
                    continue
                if following is goal:
                    return [*ways[node], edge]
                if following not in ways and self._could_pass(following, start, goal):
                    ways[following] = [*ways[node], edge]
                    pending.append(following)
        return None

    def _could_pass(self, node: Node, start: Node, goal: Node) -> bool:
        """Tell whether control could have gone through it unseen."""
        if node.kind != BLOCK:
            # A later statement proves the earlier ones. The end of a run proves nothing.
            return goal not in (RETURNED, THROWN) or node not in self.visible or node.holds(start)
        if node in self.visible or node.holds(start):
            return False
        if node.holds(goal):
            return True
        return self.visible.isdisjoint(node.walk()) and not self._is_compiled_out(node)

    def _is_compiled_out(self, block: Node) -> bool:
        """Tell whether a block has no code, as the other side of `if (CONSTANT)` has none."""
        parent = block.parent
        is_folded = parent is not None and parent.kind != BLOCK and parent not in self.deciding
        return is_folded and bool(block.children) and self.marked.isdisjoint(block.walk())


class Sighting(NamedTuple):
    """The place in the source that a run is at when it passes a debug mark."""

    copy: Copy
    node: Node
    #: Whether it starts a call of `copy`.
    enters: bool = False
    #: Whether the next instruction is an `assert`'s throw.
    asserts: bool = False


class Sightings:
    """What each debug mark of a build tells of its source."""

    def __init__(self, source_map: SourceMap, sources: dict[str, str]) -> None:
        self.source_map, self._listing, self._sources = source_map, source_map.listing, sources
        self.by_mark: dict[int, list[Sighting]] = {}
        self._read(source_map.debug["marks"], source_map.debug["functions"])

    def _locate(self, where: list[int]) -> tuple[str, Function, Node | None] | None:
        if (path := self.source_map.path_of(where)) is None:
            return None
        found = outline_of(self._sources[path]).locate(where[1], where[2])
        return found and (path, *found)

    def _read(self, marks: list[dict[str, Any]], names: list[list[int]]) -> None:
        # This has the function being compiled, then those being inlined, each with its index.
        copies: list[tuple[int, Copy | None]] = []
        for mark in marks:
            number, kind = mark["mark_id"], mark["kind"]
            if kind == "enter_fun" and not mark["is_inlined"]:
                copies.clear()
            # An inlined function's first mark has the place of its call.
            here = self._sight(mark, copies) if "range" in mark else None
            if kind == "leave_fun" and len(copies) > 1 and copies[-1][0] == mark["f_idx"]:
                copies.pop()
            elif kind == "enter_fun" and not mark["is_builtin"]:
                found = self._locate(names[mark["f_idx"]])
                copy = found and Copy(found[0], outline_of(self._sources[found[0]]), found[1])
                copies.append((mark["f_idx"], copy))
                if copy and number in self._listing.instructions:
                    entry = Sighting(copy, copy.function.body, enters=True)
                    self.by_mark.setdefault(number, []).append(entry)
                elif copy and here:
                    here.copy.silent.setdefault(here.node, []).append(copy)

    def _sight(
        self, mark: dict[str, Any], copies: list[tuple[int, Copy | None]]
    ) -> Sighting | None:
        found = self._locate(mark["range"])
        if found is None or (node := found[2]) is None:
            return None
        indexes = (at for at, (_, copy) in enumerate(copies) if copy and copy.function is found[1])
        if (index := max(indexes, default=None)) is None:
            return None
        copy = copies[index][1]
        assert copy is not None
        if node is copy.function.body:
            # The mark is at the function's closing brace, for any `return;`.
            return None
        instruction = self._listing.instructions.get(mark["mark_id"])
        asserts = node.kind == "assert" and "THROW" in (instruction or "")
        sighting = Sighting(copy, node, asserts=asserts)
        copy.marked.add(node)
        if instruction is not None:
            copy.visible.add(node)
            self.by_mark[mark["mark_id"]] = [sighting]
            if instruction.endswith("<{"):
                copy.deciding.add(node)
        return sighting


@dataclass
class _Frame:
    copy: Copy
    #: The statement that it is at, or None where the log starts in the middle of the call.
    node: Node | None


class Tracer:
    """What follows one run. `sightings_at` gives those of the build that starts at a cell."""

    def __init__(self, sightings_at: Callable[[str], Sightings | None]) -> None:
        self._sightings_at = sightings_at
        self._build: Sightings | None = None
        self._cursor: Cursor | None = None
        self._credits: set[Credit] = set()
        self._frames: list[_Frame] = []
        self._last: Sighting | None = None
        self._is_unwinding = False

    def feed(self, log: str) -> None:
        """Follow the next piece of the run's log."""
        for cell, offset, throw in _EVENT.findall(log):
            if not cell:
                self._unwind(by_throw=bool(throw))
                continue
            # Every call goes through the code's first cell, and a contract may change its code.
            if offset == "0" and (build := self._sightings_at(cell)) and build is not self._build:
                self._build, self._cursor = build, Cursor(build.source_map)
            if self._build and self._cursor:
                for mark in self._cursor.move(cell, offset):
                    for sighting in self._build.by_mark.get(mark, ()):
                        self._see(sighting)

    def finish(self) -> Credit:
        """End the run, and give all the arcs that it surely took."""
        self._leave(0)
        return frozenset().union(*self._credits)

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
                depth = next((at for at in calls if self._can_reach(frames[at], node)), depth)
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
    """Give the `try` whose `catch` a node is, or else None."""
    parent = node.parent
    return parent if parent and parent.kind == "try" and node is not parent.children[0] else None


def _stays(frame: _Frame, node: Node) -> bool:
    """Tell whether a mark is still in the frame's statement, between its parts or after them."""
    return node is frame.node or (node.holds(frame.node) and not is_loop_head(node))


class _Followed:
    """The part of a run that keeps what has been worked out about its builds and logs."""

    def __init__(self, run: Run) -> None:
        self.builds, self.coverage = run.part(MeasuredBuilds).by_hash, run.coverage
        self.sightings_of = functools.lru_cache(maxsize=64)(self._sightings_of)
        #: What each log came to. A log has no values in it, so one path always gives one text.
        self.credits: dict[tuple[Compiled | None, str], Credit] = {}

    def _sightings_of(self, build: Compiled) -> Sightings | None:
        try:
            if not isinstance(found := source_map_of(build), str):
                return Sightings(found, build.sources)
        except RecursionError:
            found = "it nests too deeply"
        self.coverage.unmeasured |= dict.fromkeys(build.sources, found)
        return None


class Follower:
    """What takes the log of one call of the emulator. `compiled` is what ran, if known."""

    def __init__(self, compiled: Compiled | None) -> None:
        self._entry = compiled.entry if compiled else ""
        self._known = current_run().part(_Followed)
        self._tracer: Tracer | None = None

    def _build_at(self, cell: str) -> Compiled | None:
        if (builds := self._known.builds.get(cell)) is None:
            return None
        # Sources that differ only in their names and comments have the same code.
        return builds.get(self._entry) or [*builds.values()][-1]

    def _sightings_at(self, cell: str) -> Sightings | None:
        return self._known.sightings_of(build) if (build := self._build_at(cell)) else None

    def feed(self, log: str, *, is_last: bool) -> None:
        """Take the next piece of the log, and add each run that has ended to the coverage."""
        *whole, rest = _CHILD_ENDED.split(log)
        for piece in [*whole, rest] if is_last else whole:
            for path, arc in self._ended(piece):
                self._known.coverage.arcs.setdefault(path, set()).add(arc)
        if not is_last:
            self._tracer = self._tracer or Tracer(self._sightings_at)
            self._tracer.feed(rest)

    def _ended(self, log: str) -> Credit:
        tracer, self._tracer = self._tracer, None
        if tracer is not None:
            tracer.feed(log)
            return tracer.finish()
        roots = dict.fromkeys(re.findall(rf"hash: (\w{{{HASH_DIGITS}}})\w+ offset: 0\n", log))
        key = next(filter(None, map(self._build_at, roots)), None), digest(log.encode())
        if (credit := self._known.credits.get(key)) is None:
            if len(self._known.credits) >= _MOST_KNOWN:
                self._known.credits.clear()
            tracer = Tracer(self._sightings_at)
            tracer.feed(log)
            credit = self._known.credits[key] = tracer.finish()
        return credit


def follow_transaction(
    emulator: Emulator, job: Job, gas_used: int, log: str | None, compiled: Compiled | None
) -> None:
    """Note what a transaction ran. `log` is its own, if that has the places."""

    def log_of(job: Job) -> str:
        return emulator.run_transaction(job, LOG_WITH_PLACES).log

    log, follower = log or log_of(job), Follower(compiled)
    if len(log) < LONGEST_LOG:
        follower.feed(log, is_last=True)
        return
    for piece in _stitched(_windows(job, gas_used, log_of, log)):
        follower.feed(piece, is_last=False)
    follower.feed("", is_last=True)


def _windows(job: Job, gas_used: int, log_of: Callable[[Job], str], last: str) -> Iterator[str]:
    """Give a long transaction's log in pieces that overlap."""
    for log in map(log_of, stopped_early(job, _GAS_OF_A_WINDOW, gas_used)):
        yield log[: log.rfind("code cell hash")]
    yield last


def _stitched(windows: Iterator[str]) -> Iterator[str]:
    """Give each piece without its overlap.

    In a loop, any place where the texts agree is as good as the true one.
    """
    end = ""
    for window in windows:
        at = window.rfind(end) if end else -1
        yield window if at < 0 else window[at + len(end) :]
        end = window[-_OVERLAP:]
