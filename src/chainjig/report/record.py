"""All that one test gave, as plain data that travels from pytest-xdist's workers."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from chainjig.core.trace import TraceNode
from chainjig.measure.costs import CostRow, Span, Test
from chainjig.report.campaigns import Summary


class Saved(NamedTuple):
    """What a worker saved in its checkout."""

    kind: str
    #: The file's path from pytest's root folder.
    name: str
    content: object


@dataclass
class Record:
    """What one phase of a test gave. A process also makes one, of no test, when it ends."""

    #: pytest's node id.
    node: str = ""
    notices: Counter[str] = field(default_factory=Counter)
    #: Each chain's name, with the calls that the test made there.
    calls: list[tuple[str, list[TraceNode]]] = field(default_factory=list)
    campaigns: dict[str, Summary] = field(default_factory=dict)
    #: The test as the baseline knows it, in a run that measures costs.
    test: Test | None = None
    costs: list[CostRow] = field(default_factory=list)
    saved: list[Saved] = field(default_factory=list)
    #: All the tests of the files that were collected whole, selected or not.
    collected: list[Test] = field(default_factory=list)
    #: The files whose coverage could not be measured, each with the reason.
    unmeasured: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> str:
        """It is ASCII, since xdist refuses to send text that is not valid Unicode."""
        return json.dumps(vars(self), default=vars)

    @classmethod
    def from_json(cls, text: str) -> "Record":
        data = json.loads(text)
        return cls(
            node=data["node"],
            notices=Counter(data["notices"]),
            calls=[(chain, list(map(_node, nodes))) for chain, nodes in data["calls"]],
            campaigns={name: Summary.from_json(part) for name, part in data["campaigns"].items()},
            test=data["test"] and Test(*data["test"]),
            costs=[
                row._replace(amounts={metric: Span(*span) for metric, span in row.amounts.items()})
                for row in map(CostRow._make, data["costs"])
            ],
            saved=[Saved(*saved) for saved in data["saved"]],
            collected=[Test(*test) for test in data["collected"]],
            unmeasured=data["unmeasured"],
        )


def _node(data: TraceNode) -> TraceNode:
    action, result, children = data
    return TraceNode(action, result, tuple(map(_node, children)))
