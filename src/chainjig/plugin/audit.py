"""`--audit`: tapes each test where it runs, and audits all the tapes in the user's process.

One test's results are another's forgeries, so the findings would otherwise depend on which tests
shared a worker.
"""

import pickle
from collections.abc import Generator
from functools import partial
from pathlib import Path

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.core.run import current_run
from chainjig.core.secrets import Secrets
from chainjig.genlayer.audit.auditor import audit
from chainjig.genlayer.audit.baseline import Baseline
from chainjig.genlayer.audit.sources import Project
from chainjig.genlayer.audit.tape import Recorder, Tape, TapingLedger
from chainjig.genlayer.direct.ledger import Ledgers
from chainjig.plugin.project import project_folders
from chainjig.plugin.results import XdistWorker, gatherer, is_worker
from chainjig.report.audit import AuditSummary, Skipped

#: The key in a worker's output.
_TAPES = "chainjig-audit"
_RAN = pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED
#: The options that leave out some of a file's tests.
_SELECTING = "keyword", "markexpr", "deselect", "lf", "stepwise"


class AuditPlugin:
    """The hooks of a run with `--audit` or `--audit-accept`."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._run, self._recorder = config, current_run(), Recorder()
        self._run.part(Ledgers).kind = partial(TapingLedger, self._recorder)
        self._tapes: list[Tape] = []
        self._skipped: list[Skipped] = []
        self._has_passed = True
        self._has_failures = False
        #: The files in which a test has passed.
        self._passed_files: set[Path] = set()
        try:
            self._baseline = None if is_worker(config) else Baseline(project_folders(config))
        except ChainjigError as error:
            raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Tape a test, and keep the tape if the test passes and is no search."""
        explores = "explore" in getattr(item, "fixturenames", ())
        self._recorder.start(None if explores else item.nodeid)
        self._has_passed = True
        try:
            result = yield
            if self._has_passed and not explores:
                self._recorder.keep()
            elif self._recorder.has_blocks:
                reason = "a search is not replayed" if explores else "it did not pass"
                self._skipped.append(Skipped(item.nodeid, reason))
            return result
        finally:
            self._recorder.start(None)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Note whether a phase of a test has passed, and in which file."""
        self._has_passed &= report.passed
        self._has_failures |= report.failed
        if report.passed and report.when == "call":
            file = self._config.rootpath / report.nodeid.partition("::")[0]
            self._passed_files.add(file.resolve())

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: XdistWorker, error: object) -> None:
        """Take the tapes of an xdist worker that has ended, or note that it crashed."""
        if packed := getattr(node, "workeroutput", {}).pop(_TAPES, None):
            tapes, skipped, keys = pickle.loads(packed)
            self._tapes += tapes
            self._skipped += skipped
            self._run.part(Secrets).names |= keys
        elif error:
            self._skipped.append(Skipped("the tests of a worker", "it crashed"))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Audit all the tapes, or in a worker hand them to the main process."""
        self._tapes += self._recorder.tapes()
        if self._baseline is None:
            packed = pickle.dumps((self._tapes, self._skipped, self._run.part(Secrets).names))
            getattr(self._config, "workeroutput", {})[_TAPES] = packed
        elif not self._config.getoption("collectonly"):
            self._audit(session, self._baseline)

    def _audit(self, session: pytest.Session, baseline: Baseline) -> None:
        root, results = self._config.rootpath, gatherer(self._config).results
        if session.exitstatus not in _RAN:
            if session.exitstatus == pytest.ExitCode.INTERRUPTED:
                results.audit = AuditSummary(is_cut_short=True)
            return
        findings, summary = audit(self._tapes, Project(root, self._run.tests or root))
        results.findings, results.audit = findings, summary
        summary.skipped += sorted(self._skipped, key=lambda skipped: skipped.subject)
        baseline.judge(findings, summary, self._ran_whole)
        if summary.is_cut_short:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        elif self._config.getoption("audit_accept"):
            reason = self._config.getoption("audit_reason") or ""
            try:
                baseline.accept(findings, summary, self._ran_whole, reason)
            except ChainjigError as error:
                summary.error = str(error)

    def _ran_whole(self, file: Path) -> bool:
        """Tell whether all the tests of a file have passed, or there is no such file any more."""
        config = self._config
        if any(config.getoption(name, None) for name in _SELECTING) or self._has_failures:
            return False
        is_whole = file in self._passed_files and not any("::" in arg for arg in config.args)
        return is_whole or not file.is_file()
