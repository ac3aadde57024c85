"""The tree of calls that a report shows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class TraceNode:
    action: str
    result: str
    children: tuple["TraceNode", ...] = ()


def render_trace(nodes: Iterable[TraceNode]) -> str:
    return "\n".join(_lines(nodes, depth=0))


def _lines(nodes: Iterable[TraceNode], depth: int) -> Iterator[str]:
    for node in nodes:
        yield f"{'  ' * depth}{node.action}  {node.result}".rstrip()
        yield from _lines(node.children, depth + 1)
