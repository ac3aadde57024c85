"""The tree of calls that a report shows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chainjig.core.errors import printable


class TraceNode(NamedTuple):
    action: str
    result: str = ""
    children: tuple["TraceNode", ...] = ()


def render_trace(nodes: Iterable[TraceNode]) -> str:
    """A line for each call, with those that it caused indented below it."""
    return printable("\n".join(_lines(nodes, depth=0)))


def _lines(nodes: Iterable[TraceNode], depth: int) -> Iterator[str]:
    for node in nodes:
        yield f"{'  ' * depth}{node.action}  {node.result}".rstrip()
        yield from _lines(node.children, depth + 1)
