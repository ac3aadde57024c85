"""What every chain's campaigns share: options, the `explore` fixture, and reports from workers."""

import argparse
import re
import sys
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from chainjig.core.settings import FuzzSettings
    from chainjig.plugin.explore import Explore
    from chainjig.report.campaigns import Summary

#: Each campaign of a test: its name, and its summary as plain data.
SUMMARIES = pytest.StashKey[list[tuple[str, Any]]]()
_SHARD = re.compile(r"\[shard\d+of\d+\]$|-shard\d+of\d+(?=[]-])|(?<=\[)shard\d+of\d+-")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("chainjig").addoption
    add("--fuzz-runs", type=_runs, metavar="N", help="runs for each campaign, whatever its own")
    add("--fuzz-time", type=_time, metavar="30s", help="time for each campaign")
    add("--fuzz-seed", type=int, metavar="N", help="the seed that a failure printed")
    add(
        "--fuzz-shards",
        type=_runs,
        metavar="N",
        help="split each campaign into N tests with seeds of their own, for pytest-xdist",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Collector(), "chainjig-campaigns")


@pytest.fixture
def explore(request: pytest.FixtureRequest) -> Iterator["Explore"]:
    """Searches for calls that break an invariant: explore(target, invariant=function)."""
    from chainjig.plugin.explore import Explore

    yield (fixture := Explore(request))
    if fixture.pending is not None and fixture.pending[0]:
        pytest.fail("explore.replay was given steps, and no campaign took them.", pytrace=False)


def shards(config: pytest.Config) -> dict[str, tuple[int, int]]:
    """Each one's index and their number, by its id. Empty if campaigns are not split."""
    count = config.getoption("fuzz_shards") or 1
    return {f"shard{index + 1}of{count}": (index, count) for index in range(count * (count > 1))}


def whole_name(name: str) -> str:
    """That of the test which was split."""
    return _SHARD.sub("", name)


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "explore" in metafunc.fixturenames and (parts := shards(metafunc.config)):
        metafunc.parametrize("explore", parts.values(), indirect=True, ids=list(parts))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Outside Hypothesis's own hook, which reads the test's settings."""
    if not (isinstance(item, pytest.Function) and hasattr(item.obj, "hypothesis")):
        return (yield)
    from chainjig.plugin.hypothesis import restoring_chains

    with restoring_chains(item):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.when != "call":
        return report
    if SUMMARIES in item.stash:
        # Attributes of a report travel from xdist's workers with it.
        report.chainjig_campaigns = item.stash[SUMMARIES]  # type: ignore[attr-defined]
    campaigns = sys.modules.get("chainjig.explore.campaign")
    error = call.excinfo.value if call.excinfo else None
    if report.failed and campaigns and isinstance(error, campaigns.ExplorationError):
        _show_for_pasting(item, report, error)
    return report


def _show_for_pasting(item: pytest.Item, report: pytest.TestReport, error: BaseException) -> None:
    """pytest puts an E before each line of an error, so the test goes in a section of its own."""
    if (cause := error.__cause__) is None:
        return
    cause = cause if cause.__traceback__ else cause.with_traceback(error.__traceback__)
    shown = item.repr_failure(pytest.ExceptionInfo.from_exception(cause))
    if hasattr(shown, "addsection"):
        shown.addsection("explore", str(error))
        report.longrepr = shown


class _Collector:
    """On the controller, where there are workers."""

    def __init__(self) -> None:
        self._summaries: dict[str, Summary] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for name, data in getattr(report, "chainjig_campaigns", ()):
            from chainjig.report.campaigns import Summary

            self._summaries.setdefault(name, Summary({})).add_json(data)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summaries:
            terminalreporter.section("explore")
        for name, summary in sorted(self._summaries.items()):
            terminalreporter.line(f"{name}: {summary}")


def fuzz_options(config: pytest.Config) -> "FuzzSettings":
    from chainjig.core.settings import FuzzSettings

    return FuzzSettings(*(config.getoption(f"fuzz_{name}") for name in ("runs", "time", "seed")))


def _runs(text: str) -> Any:
    from chainjig.core.settings import count

    return _checked(count, int(text) if text.replace("_", "").isdecimal() else text)


def _time(text: str) -> Any:
    from chainjig.core.settings import seconds

    return _checked(seconds, text)


def _checked(read: Callable[[object], Any], value: object) -> Any:
    try:
        return read(value)
    except ValueError as wanted:
        raise argparse.ArgumentTypeError(f"must be {wanted}, not {value!r}") from None
