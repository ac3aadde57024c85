"""What all chains add to a report: a test's calls, and what the run took on trust."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import IO, Any, NamedTuple

import pytest

from chainjig.core.tracebacks import entries, is_ours, without_our_frames


class Witness(NamedTuple):
    """What a chain's fixture can tell about its test."""

    chain: str
    trace: Callable[[], str]


WITNESSES = pytest.StashKey[list[Witness]]()
NOTICES = pytest.StashKey[list[str]]()
_TERMINAL = pytest.StashKey[IO[str]]()
_MAX_NOTICES = 20


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("chainjig").addoption(
        "--chain-trace",
        action="store_true",
        help="print the calls of passing tests too; a failing test always shows them",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Summary(), "chainjig-summary")
    # pytest captures nothing just now, so this is the stderr that the user sees.
    config.stash[_TERMINAL] = os.fdopen(os.dup(2), "w", errors="replace")
    config.add_cleanup(config.stash[_TERMINAL].close)


@contextmanager
def visible_progress(config: pytest.Config) -> Iterator[None]:
    from chainjig.core.progress import STREAMS

    STREAMS.append(config.stash[_TERMINAL])
    try:
        yield
    finally:
        STREAMS.pop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    if call.excinfo is not None and not item.config.getoption("fulltrace", False):
        _hide_our_frames(call, call.excinfo)
    report = yield
    witnesses = item.stash.get(WITNESSES, [])
    asked = report.when == "call" and item.config.getoption("chain_trace")
    if witnesses and (report.failed or asked):
        traces = [(f"{w.chain} calls", trace) for w in witnesses if (trace := w.trace())]
        if report.failed:
            report.sections += traces
        else:
            # Attributes of a report travel from xdist's workers with it.
            report.chainjig_traces = [trace for _, trace in traces]  # type: ignore[attr-defined]
    if report.when == "call" and (notices := item.stash.get(NOTICES, None)):
        report.chainjig_notices = dict(Counter(notices))  # type: ignore[attr-defined]
    if report.when == "teardown":
        # pytest keeps every item to the end, and a witness keeps its whole chain.
        witnesses.clear()
    return report


def _hide_our_frames(call: pytest.CallInfo[None], failure: pytest.ExceptionInfo[Any]) -> None:
    # Our hook wrappers lie above every test; pytest cuts those off by itself.
    if any(is_ours(entry) and not _is_hook(entry) for entry in entries(failure.tb)):
        call.excinfo = pytest.ExceptionInfo.from_exception(without_our_frames(failure.value))


def _is_hook(entry: TracebackType) -> bool:
    return entry.tb_frame.f_code.co_name.startswith("pytest_")


class _Summary:
    def __init__(self) -> None:
        self._traces: list[tuple[str, str]] = []
        self._notices: Counter[str] = Counter()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._traces += ((report.nodeid, trace) for trace in getattr(report, "chainjig_traces", ()))
        self._notices.update(getattr(report, "chainjig_notices", None))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for test, trace in self._traces:
            terminalreporter.section(f"calls of {test}", sep="-")
            terminalreporter.line(trace)
        if not self._notices:
            return
        terminalreporter.section("chainjig")
        everything = terminalreporter.verbosity > 0
        shown = self._notices.most_common(None if everything else _MAX_NOTICES)
        for text, count in shown:
            terminalreporter.line(f"{count:>4} x {text}")
        if hidden := len(self._notices) - len(shown):
            terminalreporter.line(f"and {hidden} more: -v shows them")
