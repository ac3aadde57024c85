"""Runs the selected tests again for `--mutate`, unseen by pytest's reports and other plugins'."""

import math
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal

import pytest

from chainjig.core.errors import shorten
from chainjig.core.run import current_run
from chainjig.core.secrets import hide
from chainjig.core.threads import pause, raise_in_thread, start_thread
from chainjig.mutate.stage import Overdue, Stage
from chainjig.mutate.survey import Duration, Outcome
from chainjig.plugin import internals
from chainjig.plugin.fuzz import draws_inputs

#: A test is ended after this many times what it took when it was traced, and these seconds more.
_PATIENCE, _SPARE = 5, Duration(cpu=1, wall=10)
_NO_LIMIT = Duration(math.inf, math.inf)
_TICK = 0.05
#: An exception that lands in these packages could leave them half way through a change.
_DELICATE = {"chainjig", "gltest", "_pytest", "pluggy", "wasmtime", *sys.stdlib_module_names}
_PHASE_HOOKS = tuple(
    f"pytest_runtest_{name}" for name in ("setup", "call", "teardown", "makereport")
)
#: The hooks through which a subtest reports by itself.
_REPORTING_HOOKS = "pytest_runtest_logreport", "pytest_exception_interact"
_NO_FAILURES = pytest.skip.Exception, pytest.xfail.Exception
#: The plugins of ours that a test needs. The others measure the run that the user sees.
_NEEDED = "chainjig-recorder", "chainjig-mutate"


def _now() -> Duration:
    return Duration(time.process_time(), time.monotonic())


class Reruns:
    """The session's tests, as a campaign's `Suite`.

    `sharing` has the names of the wide fixtures that have run a contract, by the node they serve.
    """

    def __init__(self, session: pytest.Session, sharing: Mapping[object, set[str]]) -> None:
        self._session, self._sharing = session, sharing
        self._run, self._stage = current_run(), current_run().part(Stage)
        self._items = {item.nodeid: item for item in session.items}
        self.tests = list(self._items)
        self._failure: str | None = None
        self._is_overdue = False
        self._deadline = _NO_LIMIT
        self._scratch = Path()

    @contextmanager
    def unseen(self) -> Iterator[None]:
        """Hide the reruns from reports and measurements, and give them a timer and a folder."""
        config, manager = self._session.config, self._session.config.pluginmanager
        measuring = [
            plugin
            for name, plugin in manager.list_name_plugin()
            if name == "_cov" or (name.startswith("chainjig-") and name not in _NEEDED)
        ]
        everyone = list(manager.get_plugins())
        muted = dict.fromkeys(_PHASE_HOOKS, measuring) | dict.fromkeys(_REPORTING_HOOKS, everyone)
        # Hypothesis would add each rerun's statistics to a JUnit file, and suggest patches.
        muted["pytest_runtest_makereport"] = [*measuring, manager.get_plugin("hypothesispytest")]
        with ExitStack() as stack:
            manager.register(self)
            stack.callback(manager.unregister, self)
            patch = stack.enter_context(pytest.MonkeyPatch.context())
            for name, plugins in muted.items():
                patch.setattr(manager.hook, name, manager.subset_hook_caller(name, plugins))
            patch.setattr(self._run.meter, "asked", False)
            patch.setattr(self._run.meter, "on", False)
            folder = tempfile.TemporaryDirectory(prefix="chainjig-", ignore_cleanup_errors=True)
            self._scratch = Path(stack.enter_context(folder)).resolve()
            earlier = stack.enter_context(internals.temporary_paths_in(config, self._scratch))
            self._stage.scratch = [self._scratch, *earlier]
            timer = start_thread("timer", partial(self._end_overdue, threading.get_ident()))
            stack.callback(timer.stop)
            yield

    def run(self, test: str, following: str | None, usual: Duration | None) -> Outcome:
        """Run a test, and end it if it takes far longer than is `usual`."""
        item, stage, start = self._items[test], self._stage, _now()
        self._failure, stage.results, properties = None, [], list(item.user_properties)
        self._is_overdue = False
        internals.make_runnable_again(item)
        with ExitStack() as stack:
            stack.enter_context(internals.warning_filters(item))
            if "hypothesis.core" in sys.modules:
                from chainjig.plugin.hypothesis import only_generating

                stack.enter_context(only_generating(item))
            if self._phase(item, "setup", usual):
                self._phase(item, "call", usual)
            self._phase(item, "teardown", usual, nextitem=self._items.get(following or ""))
        internals.forget_last_run(item)
        item.user_properties[:] = properties
        self._run.take_notices()
        self._run.end_test()
        if following is None:
            self._clear_scratch()
        end = _now()
        duration = Duration(end.cpu - start.cpu, end.wall - start.wall)
        return Outcome(self._failure, self._is_overdue, duration, stage.results)

    def _phase(
        self,
        item: pytest.Item,
        when: Literal["setup", "call", "teardown"],
        usual: Duration | None,
        **arguments: object,
    ) -> bool:
        """Run a part of a test, and tell whether it passed."""
        hook = partial(getattr(item.ihook, f"pytest_runtest_{when}"), item=item, **arguments)

        def timed() -> None:
            if usual is not None:
                parts = zip(_now(), usual, _SPARE, strict=True)
                self._deadline = Duration(*(at + _PATIENCE * own + more for at, own, more in parts))
            try:
                hook()
            finally:
                self._deadline = _NO_LIMIT

        call = pytest.CallInfo.from_call(timed, when)
        error = call.excinfo.value if call.excinfo else None
        is_overdue, self._stage.is_overdue = self._stage.is_overdue, False
        if isinstance(error, KeyboardInterrupt) and not isinstance(error, Overdue):
            raise error
        if is_overdue and error is not None:
            self._failure, self._is_overdue = "It did not end.", True
            return False
        if error and not isinstance(error, _NO_FAILURES) and not item.get_closest_marker("xfail"):
            # Making a failure's report would take longer than the test did.
            self._fail(traceback.format_exception_only(error)[0])
            return False
        # unittest, xfail and some plugins decide only here whether a test has failed.
        report: pytest.TestReport = item.ihook.pytest_runtest_makereport(item=item, call=call)
        self.pytest_runtest_logreport(report)
        return report.passed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Note a failure, of a subtest too."""
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            self._fail(crash.message if crash else str(report.longrepr))

    def _fail(self, text: str) -> None:
        self._failure = self._failure or shorten(hide(text.strip().partition("\n")[0]), 300) or "?"

    def _end_overdue(self, thread: int) -> None:
        while pause(_TICK):
            deadline, now = self._deadline, _now()
            if now.cpu < deadline.cpu and now.wall < deadline.wall:
                continue
            while self._deadline is deadline and pause(0.001):
                self._stage.is_overdue = self._deadline is deadline
                frame = sys._current_frames()[thread]
                if frame.f_globals.get("__name__", "").partition(".")[0] not in _DELICATE:
                    raise_in_thread(thread, Overdue)
                    break

    def tear_down(self) -> None:
        """End the fixtures that were kept for a test which is not run after all."""
        with suppress(Exception, BaseExceptionGroup, pytest.fail.Exception, *_NO_FAILURES):
            # A fixture may check what the tests after a failing one were to do.
            internals.tear_down_fixtures(self._session)
        self._clear_scratch()

    def _clear_scratch(self) -> None:
        for path in self._scratch.iterdir():
            if path.is_symlink():
                path.unlink()
            else:
                shutil.rmtree(path, ignore_errors=True)

    def companions(self, test: str) -> Collection[str]:
        """Give the tests that share a fixture with it which has run a contract."""
        own = shared_fixtures(self._items[test], self._sharing)
        items = self._items.items() if own else ()
        return [name for name, item in items if own & shared_fixtures(item, self._sharing)]

    def neighbours(self, test: str) -> Collection[str]:
        """Give the tests of its file."""
        return [name for name, item in self._items.items() if item.path == self._items[test].path]

    def is_search(self, test: str) -> bool:
        """Tell whether it is a Tolk fuzz test, or uses `explore` or Hypothesis."""
        item = self._items[test]
        return draws_inputs(item) or getattr(item, "is_fuzz", False)


def shared_fixtures(
    item: pytest.Item, sharing: Mapping[object, set[str]]
) -> set[tuple[object, str]]:
    """Give the wide fixtures of a test that have run a contract, each with the node it serves."""
    names = getattr(item, "fixturenames", ())
    nodes = item.iter_parents() if sharing else ()
    return {(node, name) for node in nodes for name in sharing.get(node, ()) if name in names}
