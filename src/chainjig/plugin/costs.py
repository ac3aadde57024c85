"""`--costs`. Each test's costs travel on its report to the process that keeps the baseline."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import pytest

from chainjig.core.errors import ChainjigError, place
from chainjig.core.meter import METER, Cost, Meter
from chainjig.core.settings import load_settings
from chainjig.measure import show
from chainjig.measure.baseline import read_baseline, update_baseline
from chainjig.measure.costs import Amounts, Costs, Key, Span, compare, joined

_COLLECTED = "chainjig_collected"
_SHARED_COUNTED = pytest.StashKey[bool]()
_PLACES = pytest.Session, pytest.Directory, pytest.File


def install(config: pytest.Config) -> None:
    gauge = _Gauge(config)
    config.pluginmanager.register(gauge, "chainjig-cost-gauge")
    if not hasattr(config, "workerinput"):
        try:
            config.pluginmanager.register(_Books(config, gauge.collected), "chainjig-cost-books")
        except ChainjigError as error:
            raise pytest.UsageError(str(error)) from None
    # A run may be inside another's test.
    config.add_cleanup(functools.partial(vars(METER).update, dict(vars(METER))))
    vars(METER).update(vars(Meter()), asked=True)


def _relative(path: str | Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _test_id(item: pytest.Item) -> str:
    """Not its node id, to which xdist adds a group."""
    inside = (node.name for node in item.listchain() if not isinstance(node, _PLACES))
    return "::".join([_relative(item.path, item.config.rootpath), *inside])


class _Gauge:
    """Where the tests run."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._shared: dict[pytest.FixtureDef[Any], list[Cost]] = {}
        #: All the tests of the files that were collected whole, selected or not.
        self.collected: list[str] = []
        named = any("::" in argument for argument in config.args)
        self._is_whole = not named and not config.getoption("lf", False)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if self._is_whole:
            self.collected.append(_test_id(item))

    def pytest_sessionfinish(self) -> None:
        getattr(self._config, "workeroutput", {})[_COLLECTED] = self.collected

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        explores = "explore" in getattr(item, "fixturenames", ())
        # The meter knows Hypothesis's own thread, but not a server's that it calls.
        is_given = hasattr(getattr(item, "obj", None), "is_hypothesis_test")
        METER.start(on=not (explores or is_given or item.get_closest_marker("no_costs")))

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any]
    ) -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            return (yield)
        with METER.keeping() as self._shared[fixturedef]:
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "call":
            # Each subtest has a report too, before the test's own.
            report.chainjig_costs = _test_id(item), self._take(item)  # type: ignore[attr-defined]
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        """A shared fixture ends with whichever test is last, so no teardown counts."""
        METER.start(on=False)

    def _take(self, item: pytest.Item) -> list[list[Any]]:
        # pytest has no public list that includes what `getfixturevalue` gave.
        used = getattr(getattr(item, "_request", None), "_fixture_defs", {}).values()
        was_on, costs = METER.on, list(METER.stop())
        METER.start(on=was_on)
        if was_on and _SHARED_COUNTED not in item.stash:
            item.stash[_SHARED_COUNTED] = True
            costs += (cost for fixture in used for cost in self._shared.get(fixture, ()))
        groups: dict[tuple[str, str, str], list[Amounts]] = {}
        for chain, operation, amounts, file in costs:
            root = self._config.rootpath
            source = _relative(file, root) if file and Path(file).is_relative_to(root) else ""
            spans = {metric: Span(amount, amount, 1, amount) for metric, amount in amounts.items()}
            groups.setdefault((chain, operation, source), []).append(spans)
        return [
            [*key, len(parts), {metric: list(span) for metric, span in joined(parts).items()}]
            for key, parts in groups.items()
        ]


class _Books:
    """On the controller, where there are workers."""

    def __init__(self, config: pytest.Config, collected: list[str]) -> None:
        self._config, self._mode, self._collected = config, config.getoption("costs"), collected
        settings = load_settings(config.rootpath).costs
        self._tolerance = Fraction(str(settings.tolerance)) / 100
        # With no configuration file, pytest's root is only where it was started: often `tests`.
        folders = [config.rootpath, *([] if config.inipath else config.rootpath.parents)]
        self._root = next(
            (one for one in folders if (one / settings.baseline).exists()), folders[0]
        )
        self._path = self._root / settings.baseline
        self._shown = place(str(self._path))
        self._baseline = None if self._mode == "report" else read_baseline(self._path)
        self._rows: dict[str, tuple[str, list[list[Any]]]] = {}
        self._unsound: set[str] = set()
        self._lines: list[tuple[str, bool]] = []
        self._is_verbose = config.getoption("verbose") > 0

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            # It stopped part of the way, so its costs are not those of the test.
            self._unsound.add(report.nodeid)
        if taken := getattr(report, "chainjig_costs", None):
            self._rows.setdefault(report.nodeid, (taken[0], []))[1].extend(taken[1])

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._collected += getattr(node, "workeroutput", {}).get(_COLLECTED, ())

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._config.getoption("collectonly"):
            return
        passed = [taken for test, taken in self._rows.items() if test not in self._unsound]
        measured, calls = self._gathered(passed)
        ran = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
        try:
            if session.exitstatus not in ran:
                self._say(f"The run was cut short, so {self._shown} was neither used nor changed.")
            elif not measured:
                self._say(
                    "No cost was measured: no test that passed made a call that counts.",
                    fails=self._mode == "check",
                )
            elif self._mode == "report":
                self._say(*show.tables(measured, calls))
            elif self._mode == "check":
                self._check(measured)
            else:
                self._update(measured, {self._owner(test) for test, _ in passed})
        except ChainjigError as error:
            self._say(str(error), fails=True)
        if session.exitstatus == pytest.ExitCode.OK and any(fails for _, fails in self._lines):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _owner(self, name: str) -> str:
        """From the project's root, wherever pytest's is."""
        file, mark, rest = name.partition("::")
        return _relative(self._config.rootpath / file, self._root) + mark + rest

    def _gathered(
        self, passed: Iterable[tuple[str, Sequence[Any]]]
    ) -> tuple[Costs, Counter[tuple[str, str]]]:
        costs: Costs = {}
        calls: Counter[tuple[str, str]] = Counter()
        for test, rows in passed:
            for chain, operation, source, count, amounts in rows:
                key = Key(chain, operation, self._owner(source or test))
                spans = {metric: Span(*span) for metric, span in amounts.items()}
                costs[key] = joined([costs[key], spans]) if key in costs else spans
                calls[chain, operation] += count
        return costs, calls

    def _check(self, measured: Costs) -> None:
        if self._baseline is None:
            self._say(f"There is no {self._shown}. Make it with --costs update.", fails=True)
            return
        compared, rises, falls, new = compare(self._baseline, measured, self._tolerance)
        self._say(*show.changes(falls, every_test=self._is_verbose))
        self._say(*show.changes(rises, every_test=self._is_verbose), fails=True)
        if new:
            names = show.operations(new, every_one=self._is_verbose)
            self._say(f"Not in the baseline yet: {show.entries(len(new))}, of {names}.")
        limit = f"{float(self._tolerance * 100):g}%"
        if rises:
            risen = len({change.key for change in rises})
            self._say(
                f"Costs rose by more than {limit} in {risen:,} of {show.entries(compared)}. "
                "To accept that, run with --costs update.",
                fails=True,
            )
        elif compared:
            self._say(
                f"Compared {show.entries(compared)} with {self._shown}: "
                f"none rose by more than {limit}."
            )
        else:
            self._say(
                f"Nothing was checked: {self._shown} has none of these. Run with --costs update.",
                fails=True,
            )

    def _update(self, measured: Costs, passed: set[str]) -> None:
        existing = set(map(self._owner, set(self._collected)))
        collected_files = {test.partition("::")[0] for test in existing}
        sources = {key.owner for key in measured}

        def is_outdated(owner: str) -> bool:
            file, is_test, _ = owner.partition("::")
            is_gone = is_test and file in collected_files and owner not in existing
            is_replaced = owner in passed or owner in sources
            return bool(is_replaced or is_gone or not (self._root / file).exists())

        old = update_baseline(self._path, measured, is_outdated)
        _, rises, falls, new = compare(old, measured, Fraction())
        changed = [change for change in rises + falls if change.key in old]
        others = [is_outdated(key.owner) for key in old.keys() - measured.keys()]
        self._say(*show.changes(changed, every_test=self._is_verbose))
        self._say(
            f"{self._shown} has {show.entries(len(measured) + others.count(False))}: "
            f"{len(new):,} new, {len({change.key for change in changed}):,} changed, "
            f"{others.count(True):,} removed, {others.count(False):,} not measured in this run."
        )

    def _say(self, *lines: str, fails: bool = False) -> None:
        self._lines += ((line, fails) for line in lines)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            terminalreporter.section("costs")
        for line, fails in self._lines:
            terminalreporter.line(line, red=fails)
