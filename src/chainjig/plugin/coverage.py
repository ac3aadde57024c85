"""Adds Tolk to what coverage.py measures. It traces GenLayer contracts by itself."""

import glob
import os
import sys
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest
from coverage import Coverage

import chainjig
from chainjig.core.files import FOREIGN_FOLDERS, own_files, relative_path
from chainjig.core.meter import Arc
from chainjig.core.run import current_run
from chainjig.plugin import internals
from chainjig.plugin.results import XdistWorker, gatherer, is_worker, pending

_PLUGIN = "chainjig.ton.coverage"
_CHAIN_FIXTURES = {"direct_vm", "ton", "fake_node", "fake_substrate", "substrate_runtime"}
#: xdist copies these packages into the folder of each remote worker.
_COPIED_BY_XDIST = "pytest", "_pytest"


def install(config: pytest.Config, running: Coverage) -> None:
    """Join the measurement that has been started, by pytest-cov or by `coverage run`."""
    controller = getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)
    if controller is None and _PLUGIN not in _listed(running, "run:plugins"):
        # The reports of `coverage run` come from another process, which could not read our data.
        return
    current_run().coverage.on = True
    config.pluginmanager.register(_Recorder(config, running, controller), "chainjig-coverage")


def _listed(measurement: Coverage, option: str) -> list[str]:
    """Give an option that holds a list. It is empty if this version of coverage.py lacks it."""
    try:
        value = measurement.get_option(option)
    except Exception:
        # The error's class differs between versions.
        return []
    return list(value) if isinstance(value, list) else []


def _extend(measurement: Coverage | None, option: str, more: list[str]) -> None:
    if measurement is not None:
        values = [*_listed(measurement, option), *more]
        measurement.set_option(option, list(dict.fromkeys(values)))


class _Recorder:
    def __init__(self, config: pytest.Config, running: Coverage, controller: object) -> None:
        self._config, self._home = config, Path.cwd().resolve()
        self._running: Coverage = getattr(controller, "cov", running)
        # pytest-cov has a second one for its reports, which reads its settings when it is used.
        self._reporting: Coverage | None = getattr(controller, "combining_cov", None)
        self._is_remote = getattr(controller, "is_collocated", None) is False
        self._tools = self._traced_tools() if controller is not None else []
        self._has_contexts = config.getoption("cov_context", None) == "test"
        self._coverage = current_run().coverage
        self._arcs: dict[str | None, dict[str, set[Arc]]] = {}
        _extend(self._reporting, "run:plugins", [_PLUGIN])
        _extend(self._reporting, "report:omit", self._tools)

    def _traced_tools(self) -> list[str]:
        """Give patterns for our own code and pytest's, where coverage.py would trace them.

        It takes whatever is not in site-packages for the user's own code.
        """
        ours, patterns = Path(chainjig.__file__).resolve().parent.parent, []
        options = "run:source", "run:source_pkgs", "run:include"
        is_narrowed = any(_listed(self._running, option) for option in options)
        if not is_narrowed and not ours.is_relative_to(self._home):
            # chainjig may be installed from a checkout.
            patterns += [f"{ours / name}/*" for name in ("chainjig", "gltest", "gltest_cli")]
        if is_worker(self._config) and Path(pytest.__file__).parent.parent == self._home:
            patterns += [f"{self._home / name}/*" for name in _COPIED_BY_XDIST]
        return patterns

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if "gltest" not in sys.modules and not any(map(_uses_chain, session.items)):
            return
        if self._tools:
            # Tracing these would slow every test.
            internals.stop_tracing(self._running, self._tools)
        # A remote worker would merge and delete the data files that other workers in its checkout
        # are still writing. Only subprocesses need that.
        options = "run:patch", "run:concurrency"
        if self._is_remote and not any(_listed(self._running, option) for option in options):
            internals.stop_combining(self._running)

    def _phase(self, item: pytest.Item, name: str) -> Generator[None, None, None]:
        fixtures = getattr(item, "fixturenames", ())
        is_off = item.get_closest_marker("no_cover") or "no_cover" in fixtures
        try:
            return (yield)
        finally:
            # These are pytest-cov's names for a test's contexts, and its rule for `no_cover`.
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
        there = getattr(node, "workeroutput", {}).get("cov_worker_path")
        if self._reporting is None or not there:
            return
        # pytest-cov 7 gives this alias to the Coverage that does not combine the data.
        known, aliases = self._running.get_option("paths"), self._reporting.get_option("paths")
        assert isinstance(known, dict)
        assert isinstance(aliases, dict)
        here = known.get("source", [os.curdir])[0]
        self._reporting.set_option("paths", {f"chainjig {there}": [here, there], **aliases})
        copies = [f"{Path(there, name)}/*" for name in _COPIED_BY_XDIST]
        _extend(self._reporting, "report:omit", copies)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """Save our data, inside pytest-cov's wrapper, which then saves its own and reports."""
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
            # coverage.py also lists the Python under a source that never ran.
            for path in self._tolk_in_sources():
                self._arcs.setdefault(None, {}).setdefault(path, set())
            results = gatherer(self._config).results
            unmeasured = unmeasured | results.unmeasured
            # pytest-cov has put the setting `fail_under` among its options by now.
            options = getattr(self._config.pluginmanager.get_plugin("_cov"), "options", None)
            results.gates_coverage = bool(getattr(options, "cov_fail_under", None))
        self._save({Path(os.path.normpath(root / name)) for name in unmeasured})
        return result

    def _tolk_in_sources(self) -> Iterator[str]:
        patterns = _listed(self._running, "run:source") + _listed(self._running, "run:source_dirs")
        matches = (path for name in patterns for path in glob.glob(name, recursive=True))  # noqa: PTH207
        for source in {*patterns, *matches}:
            yield from map(str, own_files(Path(source).absolute(), (".tolk",)))

    def _is_wanted(self, path: str) -> bool:
        file = Path(path)
        is_own = file.is_file() and FOREIGN_FOLDERS.isdisjoint(file.parts)
        return is_own and internals.is_measured(self._running, str(file.resolve()))

    def _recorded_name(self, path: str) -> str:
        file = Path(path).resolve()
        if self._running.get_option("run:relative_files") and file.is_relative_to(self._home):
            file = file.relative_to(self._home)
        return str(file)

    def _save(self, unmeasured: set[Path]) -> None:
        paths = {path for files in self._arcs.values() for path in files}
        # The compiler's paths have forward slashes on Windows too.
        paths = {path for path in paths if Path(path) not in unmeasured}
        names = {path: self._recorded_name(path) for path in paths if self._is_wanted(path)}
        if not names:
            return
        from chainjig.ton.coverage.reporter import TRACER

        running = self._running
        # It may have seen no Python at all.
        _extend(running, "run:disable_warnings", ["no-data-collected"])
        data, static = running.get_data(), str(running.get_option("run:context") or "")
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


def _uses_chain(item: pytest.Item) -> bool:
    fixtures = getattr(item, "fixturenames", ())
    return item.path.suffix == ".tolk" or not _CHAIN_FIXTURES.isdisjoint(fixtures)
