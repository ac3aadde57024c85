"""What each test gave, as data that can travel from a worker, and the results of the whole run."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from chainjig.core.trace import Arrow, Ballot, Chart, TraceNode, walk
from chainjig.measure.costs import CostRow, Span, Test
from chainjig.report.campaigns import Summary

if TYPE_CHECKING:
    from chainjig.measure.gate import Verdict
    from chainjig.report.audit import AuditSummary, Finding
    from chainjig.report.mutants import MutantResult, MutationSummary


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
    charts: list[Chart] = field(default_factory=list)
    #: Whether its calls were left out, as the report has enough.
    is_abridged: bool = False
    campaigns: dict[str, Summary] = field(default_factory=dict)
    #: The test as the baseline knows it, in a run that measures costs.
    test: Test | None = None
    costs: list[CostRow] = field(default_factory=list)
    saved: list[Saved] = field(default_factory=list)
    #: All the tests of the files that were collected whole, selected or not.
    collected: list[Test] = field(default_factory=list)
    #: The files whose coverage could not be measured, each with the reason.
    unmeasured: dict[str, str] = field(default_factory=dict)
    #: The keys that a worker knows of, by their values, for the report to hide.
    keys: dict[str, str] = field(default_factory=dict)

    def size(self) -> int:
        """Count its calls, with each point of a chart as one."""
        points = sum(len(chart.steps) * len(chart.lines) for chart in self.charts)
        return points + sum(1 for _, calls in self.calls for _ in walk(calls))

    def to_json(self) -> str:
        """Give the record as ASCII, since xdist refuses to send text that is not valid Unicode."""
        return json.dumps(vars(self), default=vars)

    @classmethod
    def from_json(cls, text: str) -> "Record":
        """Read what `to_json` gave."""
        data = json.loads(text)
        return cls(
            node=data["node"],
            notices=Counter(data["notices"]),
            calls=[(chain, list(map(_node, nodes))) for chain, nodes in data["calls"]],
            charts=[Chart(*chart) for chart in data["charts"]],
            is_abridged=data["is_abridged"],
            campaigns={name: Summary.from_json(part) for name, part in data["campaigns"].items()},
            test=data["test"] and Test(*data["test"]),
            costs=[
                row._replace(amounts={metric: Span(*span) for metric, span in row.amounts.items()})
                for row in map(CostRow._make, data["costs"])
            ],
            saved=[Saved(*saved) for saved in data["saved"]],
            collected=[Test(*test) for test in data["collected"]],
            unmeasured=data["unmeasured"],
            keys=data["keys"],
        )


def _node(data: TraceNode) -> TraceNode:
    node = TraceNode(*data)
    return node._replace(
        children=tuple(map(_node, node.children)),
        place=node.place and (node.place[0], node.place[1]),
        arrow=node.arrow and Arrow(*node.arrow),
        ballots=tuple(Ballot(*ballot) for ballot in node.ballots),
    )


class Results:
    """A run's results, gathered from the records of its tests."""

    def __init__(self) -> None:
        #: The calls of passing tests, by node id, in a run that asks for them.
        self.calls: list[tuple[str, list[TraceNode]]] = []
        #: Each notice, with how often each test gave it.
        self.notices: dict[str, Counter[str]] = {}
        self.campaigns: dict[str, Summary] = {}
        self.collected: set[Test] = set()
        self.unmeasured: dict[str, str] = {}
        #: Whether the run has a least coverage, which a total that leaves files out cannot meet.
        self.gates_coverage = False
        #: Why files that workers saved could not be brought back.
        self.lost_files: list[str] = []
        self.verdict: Verdict | None = None
        #: What `--mutate` found, with the gravest mutants first.
        self.mutants: list[MutantResult] = []
        self.mutation: MutationSummary | None = None
        #: What `--audit` found, the gravest first, and the rest of what it has to say.
        self.findings: list[Finding] = []
        self.audit: AuditSummary | None = None
        self._costs: dict[str, tuple[Test, list[CostRow]]] = {}

    def add(self, record: Record, *, with_calls: bool = False) -> None:
        """Add a record. Its calls are kept only for a summary that is to print them."""
        if with_calls:
            self.calls += ((record.node, calls) for _, calls in record.calls)
        for text, count in record.notices.items():
            self.notices.setdefault(text, Counter())[record.node] += count
        for name, summary in record.campaigns.items():
            self.campaigns.setdefault(name, Summary({})).add(summary)
        if record.test is not None:
            # Each subtest has a record too, before the test's own.
            self._costs.setdefault(record.node, (record.test, []))[1].extend(record.costs)
        self.collected.update(record.collected)
        self.unmeasured |= record.unmeasured

    def fails(self, *, strict_notices: bool) -> bool:
        """Tell whether the run fails although its tests passed."""
        if self.mutation is not None and self.mutation.fails:
            return True
        if self.audit and (self.audit.error or any(found.fails for found in self.findings)):
            return True
        if self.coverage_problem():
            return True
        of_no_test = any("" in tests for tests in self.notices.values())
        too_costly = self.verdict is not None and self.verdict.fails
        return too_costly or bool(self.lost_files) or (strict_notices and of_no_test)

    def coverage_problem(self) -> str | None:
        """Say why the coverage gate fails whatever the total, or give None."""
        if not (self.gates_coverage and self.unmeasured):
            return None
        return (
            "--cov-fail-under cannot pass, as the total leaves out files that were not measured. "
            "To accept that, list them in coverage.py's setting `run.omit`."
        )

    def files(self) -> set[str]:
        """Give the source files that the results point into."""
        unreached = self.audit.unreached if self.audit else []
        return {
            entry.file for entries in (self.mutants, self.findings, unreached) for entry in entries
        }

    def costs(self, without: set[str]) -> list[tuple[Test, list[CostRow]]]:
        """Give each measured test with its costs, but for those whose node ids are given."""
        return [costs for node, costs in self._costs.items() if node not in without]
