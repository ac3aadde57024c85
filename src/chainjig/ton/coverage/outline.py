"""A Tolk file's statements, and the ways that control can go between them."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from chainjig.core.meter import Arc
from chainjig.ton.tolk.syntax import BLOCK, EXIT, UNTIL, Function, Node, parse

#: Where a function returns to, and where an `assert` that fails goes.
RETURNED, THROWN = Node(EXIT, 0, 0), Node(EXIT, 0, 0)
Edge = tuple[Node, Node]
_PRAGMA = re.compile(r"pragma:?\s*no (cover|branch)", re.IGNORECASE)


class Branch(NamedTuple):
    """One way out of a fork, with the pair of lines by which coverage.py knows it."""

    arc: Arc
    #: What a report says that the line did not do, such as `skip its block`.
    words: str


class Outline:
    """A source's statements and branches, and the nodes that may follow each node."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._starts = [0, *itertools.accumulate(len(line) + 1 for line in self._lines)]
        self.functions = parse(text).functions()
        self.following: dict[Node, list[Node]] = {}
        self._words: dict[Edge, str] = {}
        for function in self.functions:
            self._link(function.body, RETURNED)
        pragmas = [
            (found[1].lower(), token.line)
            for token in parse(text).tokens
            if token.kind == "comment" and (found := _PRAGMA.search(token.text))
        ]
        self.no_branch = {line for kind, line in pragmas if kind == "branch"}
        self.no_branch |= {node.line for node in self.following if node.is_endless}
        excluded = set(self._excluded({line for kind, line in pragmas if kind == "cover"}))
        self.excluded = {node.line for node in excluded if node.kind != BLOCK}
        self.statements = {node.line for node in self.following if node.kind != BLOCK}
        self.statements -= self.excluded
        self.branches = dict(self._branches(excluded))

    def _link(self, node: Node, after: Node) -> None:
        """Record the ways through a node. `after` is where control goes when it is done."""
        children, ways = node.children, []
        ends = [after] * len(children)
        match node.kind:
            case "if":
                otherwise = children[1] if len(children) > 1 else after
                ways = [(children[0], "enter its block"), (otherwise, "skip its block")]
            case "while" | "repeat":
                ways, ends = [(children[0], "enter its loop"), (after, "leave its loop")], [node]
            case "do":
                body, until = children
                self._link(body, until)
                self._fork(until, [(body, "repeat its loop"), (after, "leave its loop")])
                self.following[node] = [body]
                return
            case "assert":
                ways = [(after, "pass"), (THROWN, "throw")]
            case "match":
                ways = [(arm, f"take the arm on line {arm.line}") for arm in children]
            case "try":
                self.following[node] = children[:1]
            case _:
                # This is a block with its statements, or a statement with the matches in it.
                after = {"return": RETURNED, "throw": THROWN}.get(node.kind, after)
                first, *ends = *children, after
                self.following[node] = [first]
        self._fork(node, ways)
        if node.is_optional and children:
            self.following[node].append(after)
        for child, end in zip(children, ends, strict=True):
            self._link(child, end)

    def _fork(self, node: Node, ways: list[tuple[Node, str]]) -> None:
        self.following.setdefault(node, []).extend(target for target, _ in ways)
        self._words.update({(node, target): words for target, words in ways if len(ways) > 1})

    def _excluded(self, lines: set[int]) -> Iterator[Node]:
        """Give what starts on one of these lines. An `if` does not take its `else` with it."""
        for function in self.functions if lines else ():
            for node in function.body.walk():
                if node.line in lines or (node is function.body and function.line in lines):
                    holds_if = [child.start for child in node.children[:1]] == [node.start]
                    if node.kind == "if":
                        yield from (node, *node.children[0].walk())
                    elif not (holds_if and node.children[0].kind == "if"):
                        yield from node.walk()

    def _branches(self, excluded: set[Node]) -> Iterator[tuple[Edge, Branch]]:
        """Give each branch with the two lines by which coverage.py names it.

        One with no line of its own gets a negative number.
        """
        taken: set[Arc] = set()
        for (node, target), words in self._words.items():
            is_empty_arm = node.kind == "match" and not target.children
            reached = target
            while reached.kind == BLOCK and not is_empty_arm:
                reached = self.following[reached][0]
            lines = itertools.chain([reached.line], itertools.count(-1, -1))
            arcs = ((node.line, line) for line in lines if line not in (0, node.line))
            arc = next(arc for arc in arcs if arc not in taken)
            taken.add(arc)
            if node.line not in self.excluded and not excluded & {target, reached}:
                yield (node, target), Branch(arc, words)

    def locate(self, line: int, column: int) -> tuple[Function, Node | None] | None:
        """Give the function and the innermost node at a place. A signature is in no node.

        The compiler counts columns in bytes, from 1.
        """
        before = self._lines[line - 1].encode()[: column - 1].decode(errors="ignore")
        offset = self._starts[line - 1] + len(before)
        for function in self.functions:
            if function.start <= offset < function.body.end:
                node, nodes = None, [function.body]
                while inner := next((n for n in nodes if n.start <= offset < n.end), None):
                    node, nodes = inner, inner.children
                return function, node
        return None


def is_loop_head(node: Node) -> bool:
    """Tell whether control comes back to a node from inside it."""
    statement = node.parent if node.kind == BLOCK and node.parent else node
    return statement.kind in ("while", "repeat", "do", UNTIL)


outline_of = functools.lru_cache(maxsize=256)(Outline)
