"""The one way from a test to the terminal.

What a test gave is taken from the run as a Record, and rides on pytest's report, also from a worker
of pytest-xdist. The process that the user started gathers the records, and only there do they
become text.
"""

import os
import warnings
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Protocol

import pytest

from chainjig.core.errors import ChainjigError, ExplorationError, place, shown
from chainjig.core.run import Run, Scope, Shared
from chainjig.core.secrets import Secrets, keep_secret
from chainjig.core.trace import TraceNode, render_trace
from chainjig.core.tracebacks import entries, has_our_frames, without_our_frames

if TYPE_CHECKING:
    from chainjig.report.document import TestLog
    from chainjig.report.record import Record, Results

#: The report's attribute, and the key in a worker's output, that hold a record as JSON.
_RECORD = "chainjig"
_PENDING = pytest.StashKey["Record"]()
_SHARED = pytest.StashKey[Shared]()
_GATHERER = "chainjig-results"


class XdistWorker(Protocol):
    """What we use of pytest-xdist's handle on a worker."""

    config: pytest.Config
    workeroutput: dict[str, str]


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--chain-trace`, `--chain-report` and `--strict-notices`."""
    add = parser.getgroup("chainjig").addoption
    add(
        "--chain-trace",
        action="store_true",
        help="print the calls of passing tests too; a failing test always shows them",
    )
    add(
        "--chain-report",
        action="append",
        metavar="FILE",
        help="write the run's results as .json, or as one .html page; repeat it for both",
    )
    add("--strict-notices", action="store_true", help="fail each test that has a notice")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    """Begin the run, and register the plugins that record and gather its results."""
    run = Run(config.rootpath).__enter__()
    config.add_cleanup(run.__exit__)
    paths = (config.invocation_params.dir / arg.partition("::")[0] for arg in config.args)
    # Paths on different drives have nothing in common.
    with suppress(ValueError):
        run.tests = Path(os.path.commonpath([path.resolve() for path in paths]))
    # pytest captures nothing just now, so this is the stderr that the user sees.
    run.terminal = run.cleanup.enter_context(os.fdopen(os.dup(2), "w", errors="replace"))
    config.pluginmanager.register(_Recorder(config, run), "chainjig-recorder")
    if is_worker(config):
        run.saved = []
    else:
        config.pluginmanager.register(Gatherer(config), _GATHERER)
        if (names := config.getoption("chain_report")) and not config.getoption("help"):
            from chainjig.plugin.report import ReportPlugin

            config.pluginmanager.register(ReportPlugin(config, names), "chainjig-report")


def is_worker(config: pytest.Config) -> bool:
    """Tell whether this process is a worker of pytest-xdist."""
    return hasattr(config, "workerinput")


def pending(owner: pytest.Item | pytest.Config) -> "Record":
    """Give the record that will go with a test's next report, or with the end of this process."""
    from chainjig.report.record import Record

    return owner.stash.setdefault(_PENDING, Record(getattr(owner, "nodeid", "")))


def gatherer(config: pytest.Config) -> "Gatherer":
    """Give the run's Gatherer. A worker has none."""
    found = config.pluginmanager.get_plugin(_GATHERER)
    assert isinstance(found, Gatherer)
    return found


class _Recorder:
    """Keeps the run's scope up to date where the tests run, and makes their records."""

    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._config, self._run = config, run
        self._is_strict = config.getoption("strict_notices")
        self._shows_calls = config.getoption("chain_trace")
        run.has_report = bool(config.getoption("chain_report"))
        #: How many calls of passing tests this process has sent to the report.
        self._calls_sent = 0
        #: What the fixtures that tests share have left for each of them.
        self._fixtures: dict[pytest.FixtureDef[object], Shared] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Keep the notices that a module gave when it was imported, for each of its tests."""
        report = yield
        if notices := self._run.take_notices():
            collector.stash[_SHARED] = Shared([], notices, [])
        self._hide_keys(report, "longrepr", "sections")
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        # The node id would change with the folder that pytest is run from.
        label = f"{item.path.name}::{item.nodeid.partition('::')[2]}"
        self._run.scope = Scope(label, item.path, fixtures=getattr(item, "fixturenames", ()))

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            return (yield)
        users = "all" if fixturedef.scope == "session" else request.node.name
        self._fixtures.pop(fixturedef, None)
        with self._run.sharing(f"{fixturedef.argname} for {users}", fixturedef.func) as shared:
            result = yield
        if any(shared):
            self._fixtures[fixturedef] = shared
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            yield
        finally:
            self._credit_shared(item)
            # A test that stopped early never got to the rest, so that is not held against it.
            unmet = self._take_unmet()
        _fail_for(unmet)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        self._take_unmet()
        try:
            yield
        finally:
            unmet = self._take_unmet()
        _fail_for(unmet)

    def _credit_shared(self, item: pytest.Item) -> None:
        shared = [node.stash[_SHARED] for node in item.iter_parents() if _SHARED in node.stash]
        if self._fixtures:
            from chainjig.plugin.internals import fixtures_used

            shared += (self._fixtures[found] for found in fixtures_used(item, self._fixtures))
        for part in shared:
            self._run.credit(part)

    def _take_unmet(self) -> list[str]:
        unmet = [message for harness in self._run.harnesses for message in harness.take_unmet()]
        return unmet + list(map(_describe_swallowed, self._run.take_swallowed()))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        run, error = self._run, call.excinfo and call.excinfo.value
        if error is None and call.when == "setup" and not run.saved:
            # All that the set-up gave goes with the test itself.
            return (yield)
        if call.when != "setup" or error is not None:
            self._take_notices(item, call)
        if error is not None and has_our_frames(error) and not self._config.getoption("fulltrace"):
            call.excinfo = pytest.ExceptionInfo.from_exception(without_our_frames(error))
        report = yield
        if report.failed and isinstance(error, ExplorationError):
            _show_for_pasting(item, report, error)
        elif report.failed and call.excinfo and _is_from_our_fixture(error):
            # With no line of the user's to show, pytest would show all of its own.
            report.longrepr = call.excinfo.getrepr(
                tbfilter=lambda info: info.traceback[:0], chain=False
            )
        is_wanted = call.when == "call" and (self._shows_calls or self._run.has_report)
        if run.harnesses and (report.failed or is_wanted) and not run.trial:
            self._take_calls(pending(item), failed=report.failed)
        if run.meter.asked and call.when == "call":
            from chainjig.plugin.costs import add_costs

            add_costs(item, pending(item))
        if run.saved:
            from chainjig.plugin.workers import add_saved

            add_saved(run, pending(item))
        self._attach(item, report)
        if call.when == "teardown":
            run.end_test()
        return report

    def _take_calls(self, record: "Record", *, failed: bool) -> None:
        from chainjig.report.document import MOST_CALLS

        # Showing a call can mean running it again, so this stops where the report does.
        if not failed and not self._shows_calls and self._calls_sent >= MOST_CALLS:
            record.is_abridged = True
            return
        for harness in self._run.harnesses:
            try:
                calls = [self._from_root(node) for node in harness.calls()]
                if self._run.has_report:
                    record.charts += harness.charts()
            except Exception as error:
                # An error in this hook would end the whole run, and hide the test's own.
                calls = [TraceNode("The calls cannot be shown:", shown(error, 300))]
            if calls:
                record.calls.append((harness.chain, calls))
        if not failed:
            self._calls_sent += record.size()

    def _from_root(self, node: TraceNode) -> TraceNode:
        """Give a call's files by their paths from the root, as a worker's may lie elsewhere."""
        if node.place is not None:
            from chainjig.core.files import relative_path

            file, line = node.place
            node = node._replace(place=(relative_path(file, self._config.rootpath), line))
        return node._replace(children=tuple(map(self._from_root, node.children)))

    def _take_notices(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if not (notices := self._run.take_notices()):
            return
        pending(item).notices.update(notices)
        if self._is_strict and call.excinfo is None:
            try:
                _fail_for(["Under --strict-notices, a notice fails its test:", *notices])
            except pytest.fail.Exception:
                call.excinfo = pytest.ExceptionInfo.from_current()

    def _attach(self, item: pytest.Item, report: pytest.TestReport) -> None:
        record = item.stash.get(_PENDING, None)
        self._hide_keys(report, "longrepr", "sections", "wasxfail")
        if secrets := self._run.part(Secrets):
            report.user_properties = [
                (name, secrets.hide_in_object(value)) for name, value in report.user_properties
            ]
        if record is not None:
            self._hide_keys(record, "calls", "notices", "campaigns")
            setattr(report, _RECORD, record.to_json())
            del item.stash[_PENDING]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Hide the keys in a subtest's label and output, which its report gets late."""
        if hasattr(report, "context"):
            self._hide_keys(report, "context", "sections")

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        warning = warning_message.message
        if isinstance(warning, Warning) and (secrets := self._run.part(Secrets)):
            warning.args = tuple(map(secrets.hide_in_object, warning.args))

    def _hide_keys(self, owner: object, *attributes: str) -> None:
        """Hide the keys that the run knows of, which a test or a library may have repeated."""
        if secrets := self._run.part(Secrets):
            for name in attributes:
                if hasattr(owner, name):
                    setattr(owner, name, secrets.hide_within(getattr(owner, name)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if self._run.has_report and is_worker(self._config):
            pending(self._config).keys = self._run.part(Secrets).names
        if (record := self._config.stash.get(_PENDING, None)) is None:
            return
        if is_worker(self._config):
            getattr(self._config, "workeroutput", {})[_RECORD] = record.to_json()
        else:
            gatherer(self._config).results.add(record)


def _describe_swallowed(error: Exception) -> str:
    name, trail = type(error).__name__, error.__traceback__
    where = f" at {place(trail.tb_frame.f_code.co_filename, trail.tb_lineno)}" if trail else ""
    return (
        f"The test swallowed {name}{where}. That is chainjig's own error, and no revert:\n"
        f"{indent(str(error), '    ')}\n"
        f"If the test expects it, name its class, as in pytest.raises({name})."
    )


def _is_from_our_fixture(error: BaseException | None) -> bool:
    """Tell whether an error is ours, and its traceback now ends where pytest called a fixture."""
    if not isinstance(error, ChainjigError) or not (trail := entries(error.__traceback__)):
        return False
    return trail[-1].tb_frame.f_globals.get("__name__") == "_pytest.fixtures"


def _fail_for(messages: Iterable[str]) -> None:
    if text := "\n".join(dict.fromkeys(messages)):
        pytest.fail(text, pytrace=False)


def _show_for_pasting(item: pytest.Item, report: pytest.TestReport, error: BaseException) -> None:
    """Show an exploration's cause as the failure, and its test in a section of its own.

    pytest puts an E before each line of an error, which would spoil the test for pasting.
    """
    if (cause := error.__cause__) is None:
        return
    cause = cause if cause.__traceback__ else cause.with_traceback(error.__traceback__)
    failure = item.repr_failure(pytest.ExceptionInfo.from_exception(cause))
    if hasattr(failure, "addsection"):
        failure.addsection("explore", str(error))
        report.longrepr = failure


class Gatherer:
    """Gathers the records of all the workers, or of this process, and prints the summary."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._results: Results | None = None
        #: The node ids of the tests that failed or were skipped.
        self.unfinished: set[str] = set()
        #: Each test's calls go here too, in a run that writes a report.
        self.log: TestLog | None = None

    @property
    def results(self) -> "Results":
        """The results so far. They load on first use, so a run with no chain pays nothing."""
        if self._results is None:
            from chainjig.report.record import Results

            self._results = Results()
        return self._results

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Take a report's record, show a failed test's calls, and save a worker's files."""
        if not report.passed:
            self.unfinished.add(report.nodeid)
        # pytest keeps every report to the end of the run.
        if text := vars(report).pop(_RECORD, None):
            record = self._add(text, failed=report.failed)
            if report.failed:
                traces = ((f"{chain} calls", render_trace(calls)) for chain, calls in record.calls)
                report.sections += traces
            if record.saved:
                from chainjig.plugin.workers import bring_back

                self.results.lost_files += bring_back(record, report, self._config.rootpath)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: XdistWorker) -> None:
        """Take the record that a worker made when it ended."""
        # A worker that crashed has no output, and one that was interrupted comes here twice.
        if text := getattr(node, "workeroutput", {}).pop(_RECORD, None):
            self._add(text)

    def _add(self, text: str, *, failed: bool = False) -> "Record":
        from chainjig.report.record import Record

        record = Record.from_json(text)
        # A failing test shows its calls beside its error.
        self.results.add(record, with_calls=not failed and self._config.getoption("chain_trace"))
        if self.log is not None:
            self.log.add_record(record, failed=failed)
        for value, name in record.keys.items():
            keep_secret(value, name)
        return record

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Fail a run whose tests passed if its other results, such as its costs, do not."""
        if self._results is None or session.exitstatus != pytest.ExitCode.OK:
            return
        if self._results.fails(strict_notices=self._config.getoption("strict_notices")):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        """Print each section of the summary that has any lines."""
        if self._results is None:
            return
        from chainjig.report.terminal import sections

        verbose = terminalreporter.verbosity > 0
        for title, lines, rule in sections(self._results, self._config.rootpath, verbose=verbose):
            if lines:
                terminalreporter.section(title, sep=rule)
            for line, colour in lines:
                terminalreporter.line(line, red=colour == "red", yellow=colour == "yellow")
