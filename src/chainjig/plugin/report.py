"""`--chain-report`: follows the run in the process that the user started, and writes its files."""

import datetime
import importlib.metadata
import json
import os
import re
import tempfile
import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from chainjig.core.errors import ChainjigError, InputError, place
from chainjig.core.files import read_text, read_versioned_json, relative_path, write_together
from chainjig.core.run import current_run
from chainjig.core.secrets import SHORTEST, Secrets, keep_secret, spellings
from chainjig.plugin.results import gatherer
from chainjig.report import document
from chainjig.report.document import FileCoverage, Json, TestLog, TestResult

if TYPE_CHECKING:
    from coverage import Coverage

#: A larger source is left out of the report. No chain takes a contract of this size.
LARGEST_SOURCE = 1_000_000
#: The names of variables that hold a wallet's secret phrase.
_SEED_VARIABLE = re.compile(r"MNEMONIC|SEED_?PHRASE|(^|_)SURI$", re.IGNORECASE)
#: A token after its scheme, as in an Authorization header. Unlike a word, it has a digit.
_BEARER = re.compile(r"Bearer +((?=[\w.~+/-]*\d)[\w.~+/-]+=*)", re.ASCII)
_PAGE_MARK = f'<meta name="generator" content="{document.TOOL}">'.encode()


class ReportPlugin:
    """Writes the report when the run ends, however it ends."""

    def __init__(self, config: pytest.Config, names: Iterable[str]) -> None:
        self._config, self._log = config, TestLog()
        self._paths = [config.invocation_params.dir / Path(name).expanduser() for name in names]
        try:
            for path in self._paths:
                _check_target(path)
        except InputError as error:
            raise pytest.UsageError(str(error)) from None
        self._started, self._start = datetime.datetime.now(datetime.UTC), time.monotonic()
        self._outcome = ""
        gatherer(config).log = self._log

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Note a file that was skipped or could not be collected."""
        if not report.passed:
            outcome = "error" if report.failed else "skipped"
            self._log.add_phase(report.nodeid, _phase(report, outcome))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Note how a phase of a test ended."""
        outcome: str = report.outcome
        if hasattr(report, "wasxfail"):
            outcome = "xfailed" if report.skipped else "xpassed"
        elif report.failed and report.when in ("setup", "teardown"):
            outcome = "error"
        elif not report.failed and not _decides(report):
            outcome = "unfinished"
        self._log.add_phase(report.nodeid, _phase(report, outcome))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """Write the files, once the other features have settled their results and the status."""
        yield
        try:
            data = self._data(session)
            write_together({path: _content(path, data) for path in self._paths})
        except ChainjigError as error:
            self._outcome = f"No report was written. {error}"
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR
        else:
            self._outcome = f"chain report: {', '.join(place(str(p)) for p in self._paths)}"

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        """Say where the report is, or why there is none."""
        terminalreporter.write_sep("-", self._outcome)

    def _data(self, session: pytest.Session) -> Json:
        results = gatherer(self._config).results
        data: Json = {
            "format": document.FORMAT,
            "tool": document.TOOL,
            "version": importlib.metadata.version("chainjig"),
            "project": self._config.rootpath.name,
            "started": self._started.isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - self._start, 3),
            "exit_status": int(session.exitstatus),
            **document.results_as_data(self._log, results),
        }
        coverage = self._coverage()
        names = {*coverage, *self._log.failing_files(), *results.unmeasured, *results.files()}
        data["sources"] = {
            name: document.source_as_data(text, coverage.get(name), results.unmeasured.get(name))
            for name in sorted(names)
            if (text := _source_text(self._config.rootpath / name)) is not None
        }
        _keep_keys_in(
            json.dumps(data), (self._config.rootpath / name for name in self._log.files())
        )
        # A later test, or another worker, may have met a key that an earlier text holds.
        secrets = current_run().part(Secrets)
        return secrets.hide_within(data) if secrets else data

    def _coverage(self) -> dict[str, FileCoverage]:
        """Give what pytest-cov measured of each file but the tests, by its path from the root."""
        plugin = self._config.pluginmanager.get_plugin("_cov")
        measured: Coverage | None = getattr(getattr(plugin, "cov_controller", None), "cov", None)
        if measured is None:
            return {}
        from coverage import CoverageException

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "coverage.json")
            try:
                measured.json_report(outfile=str(path), ignore_errors=True)
            except CoverageException:
                # It measured nothing, and pytest-cov has said so.
                return {}
            files = json.loads(path.read_bytes())["files"]
        tests = self._log.files()
        start, root = self._config.invocation_params.dir, self._config.rootpath
        named = {relative_path(start / name, root): entry for name, entry in files.items()}
        patterns = [*self._config.getini("python_files"), "conftest.py"]
        return {
            name: entry
            for name, entry in named.items()
            if name not in tests and not any(map(Path(name).match, patterns))
        }


def _check_target(path: Path) -> None:
    """Refuse a name that is not a report's, or a file that writing the report would destroy."""
    name = place(str(path))
    if path.suffix.lower() not in (".json", ".html"):
        raise InputError(f"--chain-report takes a file that ends in .json or .html, not {name}.")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    remedy = "It is no report of chainjig's, and would be lost. Give --chain-report another name."
    if path.suffix.lower() == ".json":
        is_ours = read_versioned_json(path, document.FORMAT, remedy).get("tool") == document.TOOL
    else:
        is_ours = path.is_file() and _PAGE_MARK in path.read_bytes()[:1000]
    if not is_ours:
        raise InputError(f"{name} exists. {remedy}")


def _decides(report: pytest.TestReport) -> bool:
    """Tell whether a phase that did not fail gives its test an outcome. A subtest's never does."""
    if hasattr(report, "context"):
        return False
    return report.skipped or (report.passed and report.when == "call")


def _phase(report: pytest.TestReport | pytest.CollectReport, outcome: str) -> TestResult:
    phase = TestResult(outcome, getattr(report, "duration", 0.0))
    if outcome in document.FAILURES:
        text = report.longreprtext
        crash = getattr(report.longrepr, "reprcrash", None)
        lines = crash.message.splitlines()[:1] if crash else text.splitlines()[-1:]
        # The error's class is enough, with no module before it.
        phase.message = re.sub(r"^(\w+\.)+(?=\w+: )", "", "".join(lines))
        # The calls are shown as a tree, so their text would only repeat it.
        output = (f"{title}:\n{body}" for title, body in report.sections if "Captured" in title)
        phase.details = "\n\n".join([text, *output])
    elif outcome in ("xfailed", "xpassed"):
        phase.message = str(getattr(report, "wasxfail", ""))
    elif isinstance(report.longrepr, tuple):
        phase.message = report.longrepr[2].removeprefix("Skipped: ")
    return phase


def redact_source(text: str) -> str:
    """Hide the credentials in source code. It goes line by line, so no line's number changes."""
    from chainjig.genlayer.answers.redaction import keep_assigned_keys, redact

    keep_assigned_keys(text)
    return "\n".join(map(redact, text.split("\n")))


def _keep_keys_in(report: str, test_files: Iterable[Path]) -> None:
    """Make known the keys that a test file assigns, and the others that a report holds.

    A test can print one, or pass it to a contract, without chainjig ever handling it as a key.
    """
    from chainjig.genlayer.answers.redaction import SECRET_VARIABLE, keep_assigned_keys

    for path in test_files:
        with suppress(OSError, InputError):
            keep_assigned_keys(read_text(path))
    for token in _BEARER.findall(report):
        keep_secret(token, "bearer token")
    for name, text in os.environ.items():
        value = text.strip()
        is_secret = SECRET_VARIABLE.search(name) or _SEED_VARIABLE.search(name)
        # Hiding a key takes long in a large report, so those that it lacks are passed over.
        if is_secret and not value.isalpha():
            ends = value[:SHORTEST], value[-SHORTEST:]
            if any(end in report for end in ends) or spellings(value).search(report):
                keep_secret(value, name)


def _source_text(path: Path) -> str | None:
    """Give a source with its credentials hidden, or None if it cannot be shown."""
    try:
        if path.stat().st_size > LARGEST_SOURCE:
            return None
        return redact_source(read_text(path))
    except (OSError, InputError):
        return None


def _content(path: Path, data: Json) -> bytes:
    if path.suffix.lower() == ".json":
        return json.dumps(data).encode() + b"\n"
    from chainjig.report.page import render_page

    return render_page(data).encode(errors="backslashreplace")
