"""What must have run between two statements that were seen to run.

Many statements have no instruction of their own, such as `return;` or `val b = a;`, and neither
has the way past an `if`. They count where every way between two observations leads through them.
"""

from collections import deque
from collections.abc import Iterator

from chainjig.core.meter import Arc
from chainjig.ton.coverage.outline import RETURNED, THROWN, Edge, Outline
from chainjig.ton.tolk.syntax import BLOCK, Function, Node

#: Each arc, with its file.
Credit = frozenset[tuple[str, Arc]]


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
        """None if there is no way. With no `start`, only the goal is sure."""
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
        """Whether control could have gone through it unseen."""
        if node.kind != BLOCK:
            # A later statement proves the earlier ones. The end of a run proves nothing.
            return goal not in (RETURNED, THROWN) or node not in self.visible or node.holds(start)
        if node in self.visible or node.holds(start):
            return False
        if node.holds(goal):
            return True
        return not any(_within(node, self.visible)) and not self._is_compiled_out(node)

    def _is_compiled_out(self, block: Node) -> bool:
        """As the other side of `if (CONSTANT)` is."""
        parent = block.parent
        is_folded = parent is not None and parent.kind != BLOCK and parent not in self.deciding
        return is_folded and bool(block.children) and not any(_within(block, self.marked))


def _within(block: Node, nodes: set[Node]) -> Iterator[bool]:
    return (node in nodes for node in block.walk())
