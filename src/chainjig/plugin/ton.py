"""Collects Tolk test files, and has the `ton` fixture. The engines load when first needed."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import pytest

from chainjig.core.errors import ChainjigError, counted
from chainjig.core.run import current_run
from chainjig.plugin.fuzz import fuzz_options, shards

if TYPE_CHECKING:
    from chainjig.ton.runner.file import TolkFile, TolkTest
    from chainjig.ton.sandbox.chain import Sandbox
    from chainjig.ton.toolchain import Toolchain

T = TypeVar("T")
_TOOLCHAIN = pytest.StashKey["Toolchain"]()
_SANDBOX = pytest.StashKey["Sandbox"]()
_ANNOUNCED = pytest.StashKey[bool]()
_SUFFIXES = "_test.tolk", ".test.tolk"
_FOR_ACTON = "Acton's own tests need Acton's runner: use `acton test`"
_MISNAMED = "A file of Tolk tests must be named *_test.tolk or *.test.tolk"
_TEST_LIKE_PLACE = re.compile(r"(?<![a-z])(test|spec)s?(?![a-z])|(Test|Spec)s?\b")
_DECLARES_A_TEST = re.compile(rb"^\s*get\s+(fun\s+)?`?(test|\w+_test\b)", re.MULTILINE)


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--tolk`."""
    parser.getgroup("chainjig").addoption(
        "--tolk", metavar="VERSION", help="the Tolk compiler to use, such as 0.99 or 1.4.2"
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    """Collect a Tolk file that is named like a test, or that the command line names."""
    if file_path.suffix != ".tolk":
        return None
    if parent.session.isinitpath(file_path) or file_path.name.endswith(_SUFFIXES):
        return TolkModule.from_parent(parent, path=file_path)
    is_test_like = _TEST_LIKE_PLACE.search(f"{file_path.parent.name}/{file_path.name}")
    if is_test_like and _DECLARES_A_TEST.search(file_path.read_bytes()):
        return _MisnamedModule.from_parent(parent, path=file_path)
    return None


def pytest_report_collectionfinish(config: pytest.Config) -> list[str]:
    """Name the compiler and the TVM. Only after collection is it known whether a run has Tolk."""
    return _header(config) if _TOOLCHAIN in config.stash else []


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node: Any, ids: Sequence[str]) -> None:
    """Name the compiler and the TVM once a worker has collected a Tolk test."""
    terminal = node.config.pluginmanager.get_plugin("terminalreporter")
    if terminal and any(".tolk::" in test for test in ids):
        for line in _header(node.config):
            terminal.write_line(line)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Say why files were skipped, which pytest does only with -rs."""
    skipped = terminalreporter.stats.get("skipped", [])
    if files := {report.nodeid for report in skipped if _FOR_ACTON in str(report.longrepr)}:
        terminalreporter.line(f"chainjig: skipped {counted(len(files), 'file')}. {_FOR_ACTON}.")
    if files := {report.nodeid for report in skipped if _MISNAMED in str(report.longrepr)}:
        terminalreporter.line(f"chainjig: skipped {', '.join(sorted(files))}. {_MISNAMED}.")


def _header(config: pytest.Config) -> list[str]:
    if config.get_verbosity() < 0 or config.getoption("no_header") or _ANNOUNCED in config.stash:
        return []
    config.stash[_ANNOUNCED] = True
    return [f"chainjig: {_toolchain(config)}"]


def _toolchain(config: pytest.Config) -> "Toolchain":
    if _TOOLCHAIN not in config.stash:
        from chainjig.core.settings import load_settings
        from chainjig.ton.toolchain import Toolchain

        toolchain = Toolchain.of(load_settings(config.rootpath), config.getoption("tolk"))
        config.stash[_TOOLCHAIN] = toolchain
        config.add_cleanup(toolchain.emulator.close)
    return config.stash[_TOOLCHAIN]


@contextmanager
def _in_our_words(report: type[BaseException]) -> Iterator[None]:
    """Raise an error of ours as `report`. It says all that is needed, so it gets no traceback."""
    try:
        yield
    except ChainjigError as error:
        raise report(str(error)) from None


def _untraced(work: Callable[[], T]) -> T:
    """Do work that runs no Python of the user's, without the tracer of coverage.py, which is slow.

    The tracer keeps a stack of calls, so it must leave and come back in the same one.
    """
    tracer = sys.gettrace()
    if type(tracer).__name__ != "CTracer" or not current_run().coverage.on:
        return work()
    sys.settrace(None)
    try:
        return work()
    finally:
        sys.settrace(tracer)


@pytest.fixture
def ton(request: pytest.FixtureRequest) -> "Sandbox":
    """An empty TON chain for this test, on the real transaction emulator."""
    from chainjig.ton.sandbox.chain import Sandbox, harness_of

    config = request.config
    if _SANDBOX not in config.stash:
        # One serves the whole run, so that what load_fixture gave stays bound to it.
        config.stash[_SANDBOX] = Sandbox(toolchain=_toolchain(config))
    sandbox = config.stash[_SANDBOX]
    # With no configuration file, pytest's root is only where it was started: often `tests`.
    top = config.rootpath if config.inipath else request.path.anchor
    sandbox.reset([folder for folder in request.path.parents if folder.is_relative_to(top)])
    current_run().watch(harness_of(sandbox))
    return sandbox


class Failed(Exception):
    """A Tolk test's failure."""


class _MisnamedModule(pytest.File):
    """A file that seems to hold Tolk tests, under a name that is not collected."""

    def collect(self) -> NoReturn:
        pytest.skip(_MISNAMED, allow_module_level=True)


class TolkModule(pytest.File):
    """A file of Tolk tests."""

    def collect(self) -> Iterator["TolkItem"]:
        """Compile the file, and give an item for each test, or for each shard of a fuzz test."""
        file = _untraced(self._load)
        for test in file.tests:
            parts = shards(self.config) if test.is_fuzz else {}
            names = {f"{test.name}[{label}]": shard for label, shard in parts.items()}
            for name, shard in (names or {test.name: (0, 1)}).items():
                yield TolkItem.from_parent(self, name=name, file=file, test=test, shard=shard)

    def _load(self) -> "TolkFile":
        from chainjig.ton.runner.acton import is_actons_own
        from chainjig.ton.runner.file import TolkFile

        with _in_our_words(self.CollectError):
            if is_actons_own(self.path):
                pytest.skip(_FOR_ACTON, allow_module_level=True)
            return TolkFile(self.path, _toolchain(self.config))


class TolkItem(pytest.Item):
    """One Tolk test, or one shard of a fuzz test."""

    def __init__(
        self, *, file: "TolkFile", test: "TolkTest", shard: tuple[int, int], **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self._file, self._test, self._shard = file, test, shard
        self.is_fuzz = test.is_fuzz
        if scope := test.annotations.scope:
            self.extra_keyword_matches.add(scope)
            self.user_properties.append(("scope", scope))

    def runtest(self) -> None:
        """Run the test on the TVM, and print what it printed."""
        _untraced(self._run)

    def _run(self) -> None:
        from chainjig.ton.runner.execute import run_test

        with _in_our_words(Failed):
            if current_run().mutating:
                self._file.join_trial()
            result = run_test(self._file, self._test, fuzz_options(self.config), self._shard)
        if result.tally:
            self.user_properties.append(("runs", result.tally.passed))
        for line in result.prints:
            print(line)
        if result.failure:
            raise Failed(result.failure)
        if result.skipped:
            from chainjig.plugin.internals import skipped_at_item

            raise skipped_at_item(result.skipped)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        """Give a Tolk failure's own text, and a Python traceback for any other error."""
        if isinstance(excinfo.value, Failed):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        """Give the test's file, its line counted from 0, and its name with its scope."""
        scope = self._test.annotations.scope
        return self.path, self._test.line - 1, f"{scope}: {self.name}" if scope else self.name
