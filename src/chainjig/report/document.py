"""All of a run's results as plain data. It is the JSON report, and the page is drawn from it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import TypedDict

from chainjig.core.errors import printable, shorten
from chainjig.core.trace import Chart, TraceNode, walk
from chainjig.measure.costs import Change, by_operation
from chainjig.measure.gate import Checked, Unjudged, Verdict
from chainjig.report.costs import verdict_lines
from chainjig.report.record import Record, Results

FORMAT = 1
TOOL = "chainjig"
#: How many calls are kept of the tests that passed, and as many again of those that failed.
MOST_CALLS = 50_000
#: How many characters are kept of one test's failure and output, and of all tests' together.
LONGEST_TEXT, MOST_TEXT = 20_000, 10_000_000
#: A test has the last of these that any of its phases had.
_OUTCOMES = ("unfinished", "passed", "xpassed", "xfailed", "skipped", "error", "failed")
FAILURES = ("error", "failed")

Json = dict[str, object]


class FileCoverage(TypedDict):
    """A file's entry in coverage.py's JSON report. It has the branches only if asked for them."""

    executed_lines: list[int]
    missing_lines: list[int]
    summary: dict[str, float]


@dataclass
class TestResult:
    """What the report keeps of one test."""

    outcome: str = "unfinished"
    seconds: float = 0.0
    #: Why it failed or was skipped, in one line and then in full with its output.
    message: str = ""
    details: str = ""
    calls: list[tuple[str, list[TraceNode]]] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    #: Whether a limit of the report left out its calls or its details.
    is_abridged: bool = False


class TestLog:
    """The results of a run's tests, by node id, within the report's limits."""

    def __init__(self) -> None:
        self.tests: dict[str, TestResult] = {}
        self._calls_left = {"passed": MOST_CALLS, "failed": MOST_CALLS}
        self._text_left = MOST_TEXT

    def add_phase(self, node: str, phase: TestResult) -> None:
        """Add how a test's set-up, call, teardown or subtest ended."""
        test = self.tests.setdefault(node, TestResult())
        test.seconds += phase.seconds
        if _OUTCOMES.index(phase.outcome) > _OUTCOMES.index(test.outcome):
            test.outcome, test.message = phase.outcome, shorten(printable(phase.message), 300)
        if not phase.details:
            return
        if self._text_left <= 0:
            test.is_abridged = True
            return
        details = _both_ends(printable(f"{test.details}\n\n{phase.details}".strip("\n")))
        self._text_left -= len(details) - len(test.details)
        test.details = details

    def add_record(self, record: Record, *, failed: bool) -> None:
        """Add a test's calls and charts. A later phase has all the calls of an earlier one."""
        if not record.node:
            return
        test = self.tests.setdefault(record.node, TestResult())
        test.is_abridged |= record.is_abridged
        size, kind = record.size(), "failed" if failed else "passed"
        if size and self._calls_left[kind] <= 0:
            test.is_abridged = True
        elif size:
            self._calls_left[kind] -= size
            test.calls, test.charts = record.calls, record.charts

    def files(self) -> set[str]:
        """Give the files that the tests are in."""
        return set(map(_file_of, self.tests))

    def failing_files(self) -> Iterator[str]:
        """Give each source file that a kept call failed in."""
        for test in self.tests.values():
            for _, calls in test.calls:
                yield from (node.place[0] for _, node in walk(calls) if node.place)


def _both_ends(text: str) -> str:
    """Cut the middle out of a long text, as a traceback ends with the error."""
    if len(text) <= LONGEST_TEXT:
        return text
    half = LONGEST_TEXT // 2
    return f"{text[:half]}\n\n[{len(text) - 2 * half:,} characters are left out]\n\n{text[-half:]}"


def results_as_data(log: TestLog, results: Results) -> Json:
    """Give the part of the report that the tests and the features produced."""
    return {
        "tests": [_test(node, log.tests[node]) for node in sorted(log.tests, key=_file_of)],
        "notices": [
            {"text": printable(text), "count": tests.total(), "tests": sorted(filter(None, tests))}
            for text, tests in results.notices.items()
        ],
        "campaigns": [
            {
                "name": name,
                "seeds": summary.seeds,
                "calls": summary.calls,
                "seconds": summary.seconds,
                "methods": [
                    {"name": method, "warning": None if summary.cut_short else counts.warning()}
                    | vars(counts)
                    for method, counts in summary.methods.items()
                ],
            }
            for name, summary in sorted(results.campaigns.items())
        ],
        "costs": results.verdict and _costs(results.verdict),
        "mutants": list(map(asdict, results.mutants)),
        "mutation": results.mutation and asdict(results.mutation),
        "findings": list(map(asdict, results.findings)),
        "audit": results.audit and asdict(results.audit),
        "problems": list(_problems(results)),
    }


def _problems(results: Results) -> Iterator[str]:
    yield from dict.fromkeys(results.lost_files)
    if problem := results.coverage_problem():
        yield problem
    if results.mutation and results.mutation.problem:
        yield f"No mutation score: {results.mutation.problem}"
    elif results.mutation and results.mutation.is_low:
        yield f"The mutation score is under --mutate-min {results.mutation.minimum:g}."
    if results.mutation and results.mutation.minimum:
        yield from results.mutation.untested_advice()
    if results.audit and results.audit.is_cut_short:
        yield "The audit was cut short, so there may be more findings."
    if results.audit and results.audit.error:
        yield results.audit.error


def _file_of(node: str) -> str:
    return node.partition("::")[0]


def _test(node: str, test: TestResult) -> Json:
    return {
        "id": node,
        "outcome": test.outcome,
        "seconds": round(test.seconds, 6),
        "message": test.message,
        "details": test.details,
        "chains": [
            {"name": chain, "calls": list(map(_call, calls))} for chain, calls in test.calls
        ],
        "charts": [chart._asdict() for chart in test.charts],
        "abridged": test.is_abridged,
    }


def _call(node: TraceNode) -> Json:
    """Give a call as data. It leaves out what the call does not have, as a large run has many."""
    call: Json = {"action": printable(node.action), "result": printable(node.result)}
    if node.failed:
        call["failed"] = True
    if node.place:
        call["file"], call["line"] = node.place
    if node.arrow:
        call["arrow"] = node.arrow._asdict()
    if node.ballots:
        call["votes"] = [ballot._asdict() for ballot in node.ballots]
    if node.children:
        call["children"] = list(map(_call, node.children))
    return call


def _costs(verdict: Verdict) -> Json:
    lines = [line for line, _ in verdict_lines(verdict, verbose=False)]
    costs: Json = {"fails": verdict.fails, "summary": lines[-1], "operations": [], "rises": []}
    if isinstance(verdict, Unjudged):
        return costs
    # An operation's other entries in the baseline belong to tests that did not run.
    old = by_operation({key: verdict.old[key] for key in verdict.costs if key in verdict.old})
    operations = []
    for (chain, operation), amounts in by_operation(verdict.costs).items():
        for metric, span in sorted(amounts.items()):
            before = old.get((chain, operation), {}).get(metric)
            figures = {"least": span.least, "most": span.most, "baseline": before and before.most}
            operations.append({"chain": chain, "operation": operation, "metric": metric} | figures)
    costs["operations"] = operations
    if isinstance(verdict, Checked):
        costs["rises"] = list(map(_rise, verdict.comparison.rises))
    return costs


def _rise(change: Change) -> Json:
    figures = {"metric": change.metric, "before": change.before, "after": change.after}
    return change.key._asdict() | figures


def source_as_data(text: str, coverage: FileCoverage | None, unmeasured: str | None) -> Json:
    """Give a source file's entry: its text, and what coverage.py says of it."""
    source: Json = {"text": text, "coverage": None, "unmeasured": unmeasured}
    if coverage is not None:
        branches: Mapping[str, object] = coverage
        missing = branches.get("missing_branches")
        starts = {start for start, _ in missing} if isinstance(missing, list) else set()
        source["coverage"] = {
            "percent": coverage["summary"]["percent_covered"],
            "run": coverage["executed_lines"],
            "missed": coverage["missing_lines"],
            "partial": sorted(starts.intersection(coverage["executed_lines"])),
        }
    return source
