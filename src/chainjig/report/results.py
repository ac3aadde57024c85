"""A run's results, gathered from the records of its tests."""

from collections import Counter

from chainjig.core.trace import TraceNode
from chainjig.measure.costs import CostRow, Test
from chainjig.measure.gate import Verdict
from chainjig.report.campaigns import Summary
from chainjig.report.record import Record


class Results:
    def __init__(self) -> None:
        #: The calls of passing tests, by node id, in a run that asks for them.
        self.calls: list[tuple[str, list[TraceNode]]] = []
        #: Each notice, with how often each test gave it.
        self.notices: dict[str, Counter[str]] = {}
        self.campaigns: dict[str, Summary] = {}
        self.collected: set[Test] = set()
        self.unmeasured: dict[str, str] = {}
        #: Why files that workers saved could not be brought back.
        self.lost_files: list[str] = []
        self.verdict: Verdict | None = None
        self._costs: dict[str, tuple[Test, list[CostRow]]] = {}

    def add(self, record: Record, *, failed: bool = False) -> None:
        if not failed:
            # A failing test shows its calls beside its error.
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
        """Whether the run fails although its tests passed."""
        of_no_test = any("" in tests for tests in self.notices.values())
        too_costly = self.verdict is not None and self.verdict.fails
        return too_costly or bool(self.lost_files) or (strict_notices and of_no_test)

    def costs(self, without: set[str]) -> list[tuple[Test, list[CostRow]]]:
        """Each measured test with its costs, but for those whose node ids are given."""
        return [costs for node, costs in self._costs.items() if node not in without]
