"""Adds Tolk to what coverage.py measures. It traces GenLayer contracts by itself."""

import glob
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest
from coverage.files import canonical_filename, relative_filename

import chainjig
from chainjig.core.files import relative_path
from chainjig.core.meter import Arc
from chainjig.core.run import current_run
from chainjig.plugin import internals
from chainjig.plugin.results import XdistWorker, gatherer, is_worker, pending

_PLUGIN = "chainjig.ton.coverage"
#: Into the folder of each remote worker.
_COPIED_BY_XDIST = "pytest", "_pytest"
_NOT_THE_PROJECTS = "node_modules", "site-packages"


def install(config: pytest.Config, running: Any) -> None:
    """`running` is the Coverage that has been started."""
    controller = getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)
    # pytest-cov has a second one for its reports, which reads its settings only when it is used.
    reporting = getattr(controller, "combining_cov", None)
    if reporting is not None and _PLUGIN not in (plugins := reporting.get_option("run:plugins")):
        reporting.set_option("run:plugins", [*plugins, _PLUGIN])
    if controller is not None:
        _leave_tools_out(config, running := controller.cov, reporting)
        if getattr(controller, "is_collocated", None) is False:
            _keep_to_its_own_data(running)
    if controller is None and _PLUGIN not in running.get_option("run:plugins"):
        # `coverage run`: its reports come from another process, which could not read our data.
        return
    current_run().coverage.on = True
    recorder = _Recorder(config, running, reporting)
    config.pluginmanager.register(recorder, "chainjig-coverage")


def _leave_tools_out(config: pytest.Config, running: Any, reporting: Any) -> None:
    """coverage.py takes whatever is not in site-packages for the user's own code."""
    home, here = Path(chainjig.__file__).resolve().parent.parent, Path.cwd()
    ours: list[str] = []
    chosen = (running.get_option(f"run:{name}") for name in ("source", "source_pkgs", "include"))
    if not any(chosen) and not home.is_relative_to(here):
        # Where chainjig is installed from a checkout.
        ours += (f"{home / package}/*" for package in ("chainjig", "gltest", "gltest_cli"))
    if is_worker(config) and Path(pytest.__file__).parent.parent == here:
        ours += (f"{here / package}/*" for package in _COPIED_BY_XDIST)
    if not ours:
        return
    # Tracing these would slow every test.
    internals.stop_tracing(running, ours)
    if reporting is not None:
        _omit(reporting, ours)


def _keep_to_its_own_data(running: Any) -> None:
    """pytest-cov has a remote worker merge and delete every data file in its checkout.

    That takes the files which other workers there are still writing. Only subprocesses need it.
    """
    if not getattr(running.config, "patch", None) and not running.get_option("run:concurrency"):
        internals.stop_combining(running)


def _omit(reporting: Any, patterns: list[str]) -> None:
    reporting.set_option("report:omit", [*(reporting.get_option("report:omit") or ()), *patterns])


class _Recorder:
    def __init__(self, config: pytest.Config, running: Any, reporting: Any) -> None:
        self._config, self._running, self._reporting = config, running, reporting
        self._has_contexts = config.getoption("cov_context", None) == "test"
        self._arcs: dict[str | None, dict[str, set[Arc]]] = {}
        self._coverage = current_run().coverage

    def _phase(self, item: pytest.Item, name: str) -> Generator[None, None, None]:
        is_off = item.get_closest_marker("no_cover") or "no_cover" in getattr(
            item, "fixturenames", ()
        )
        try:
            return (yield)
        finally:
            # pytest-cov's own names for a test's contexts, and its own rule for `no_cover`.
            context = f"{item.nodeid}|{name}" if self._has_contexts else None
            self._keep(context, counts=not (is_off and name == "run"))

    def _keep(self, context: str | None, *, counts: bool = True) -> None:
        for path, arcs in self._coverage.take().items():
            kept = self._arcs.setdefault(context, {}).setdefault(path, set())
            kept |= arcs if counts else set()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        return (yield from self._phase(item, "setup"))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        return (yield from self._phase(item, "run"))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        return (yield from self._phase(item, "teardown"))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: XdistWorker) -> None:
        output = getattr(node, "workeroutput", {})
        if self._reporting is not None and (there := output.get("cov_worker_path")):
            # pytest-cov 7 gives this alias to the Coverage that does not combine the data.
            paths = self._reporting.get_option("paths")
            here = self._running.get_option("paths").get("source", [os.curdir])[0]
            self._reporting.set_option("paths", {f"chainjig {there}": [here, there], **paths})
            _omit(self._reporting, [f"{Path(there, name)}/*" for name in _COPIED_BY_XDIST])

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """Inside pytest-cov's wrapper, which then saves and reports."""
        result = yield
        self._keep(None)
        root = self._config.rootpath
        unmeasured = {
            relative_path(path, root): reason
            for path, reason in self._coverage.unmeasured.items()
            if self._is_wanted(path)
        }
        if unmeasured:
            pending(self._config).unmeasured = unmeasured
        if not is_worker(self._config):
            # As coverage.py lists the Python under a source that never ran.
            for path in self._tolk_in_sources():
                self._arcs.setdefault(None, {}).setdefault(path, set())
            unmeasured = unmeasured | gatherer(self._config).results.unmeasured
        self._save({Path(os.path.normpath(root / name)) for name in unmeasured})
        return result

    def _tolk_in_sources(self) -> Iterator[str]:
        config = self._running.config
        patterns = [*(config.source or ()), *getattr(config, "source_dirs", ())]
        matches = (one for name in patterns for one in glob.glob(name, recursive=True))  # noqa: PTH207
        for source in {*patterns, *matches}:
            for folder, inner, files in os.walk(Path(source).absolute()):
                inner[:] = (one for one in inner if one[0] != "." and one not in _NOT_THE_PROJECTS)
                yield from (str(Path(folder, name)) for name in files if name.endswith(".tolk"))

    def _is_wanted(self, path: str) -> bool:
        """By coverage.py's `source`, `include` and `omit`, for which it has no public test."""
        file = Path(path)
        is_own = file.is_file() and not any(part in _NOT_THE_PROJECTS for part in file.parts)
        return is_own and internals.is_measured(self._running, canonical_filename(path))

    def _save(self, unmeasured: set[Path]) -> None:
        paths = {path for files in self._arcs.values() for path in files}
        # The compiler's paths have forward slashes on Windows too.
        paths = {path for path in paths if Path(path) not in unmeasured}
        names = {path: canonical_filename(path) for path in paths if self._is_wanted(path)}
        if not names:
            return
        from chainjig.ton.coverage.reporter import TRACER

        running = self._running
        if running.get_option("run:relative_files"):
            names = {path: relative_filename(name) for path, name in names.items()}
        # It may have seen no Python at all.
        quiet = [*running.get_option("run:disable_warnings"), "no-data-collected"]
        running.set_option("run:disable_warnings", quiet)
        data, static = running.get_data(), running.get_option("run:context")
        for context, files in self._arcs.items():
            data.set_context("|".join(filter(None, [static, context])))
            arcs: dict[str, set[Arc]] = {}
            # One file may have two paths, as through a link.
            for path in files.keys() & names.keys():
                arcs.setdefault(names[path], set()).update(files[path])
            if running.get_option("run:branch"):
                data.add_arcs(arcs)
            else:
                data.add_lines({name: {line for line, _ in found} for name, found in arcs.items()})
        data.touch_files(names.values(), TRACER)
