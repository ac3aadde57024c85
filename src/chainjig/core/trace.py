"""What a chain shows of a test: the tree of its calls, and charts."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chainjig.core.errors import printable


class Arrow(NamedTuple):
    """A message between two accounts, for a sequence diagram."""

    sender: str
    receiver: str
    label: str
    #: A number that orders the messages as they were delivered.
    time: int


class Ballot(NamedTuple):
    """One validator's vote."""

    voter: str
    #: The vote: "agree", "disagree", or another of the chain's own words.
    vote: str
    #: What the validator itself came to, if that is known and it did not agree.
    own_answer: str = ""


class TraceNode(NamedTuple):
    """A call, or a remark on one. The terminal shows the first three fields, and the page all."""

    action: str
    result: str = ""
    children: tuple["TraceNode", ...] = ()
    failed: bool = False
    #: The source file and the line at which it failed.
    place: tuple[str, int] | None = None
    arrow: Arrow | None = None
    ballots: tuple[Ballot, ...] = ()


class Chart(NamedTuple):
    """Figures that change over a test, such as each miner's incentive."""

    title: str
    #: What `steps` counts, such as "block".
    unit: str
    steps: list[int]
    #: Each line's name, with its value at each step. None leaves a gap.
    lines: dict[str, list[float | None]]


def render_trace(nodes: Iterable[TraceNode]) -> str:
    """Give a line for each call, with those that it caused indented below it."""
    lines = (f"{'  ' * depth}{node.action}  {node.result}".rstrip() for depth, node in walk(nodes))
    return printable("\n".join(lines))


def walk(nodes: Iterable[TraceNode], depth: int = 0) -> Iterator[tuple[int, TraceNode]]:
    """Give every node with its depth, each before its children."""
    for node in nodes:
        yield depth, node
        yield from walk(node.children, depth + 1)
