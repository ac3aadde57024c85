"""Brings what xdist's workers save in their checkouts back to the controller's."""

import json
import os
import pkgutil
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.core.saved import LISTENERS

#: For each kind of file: the folder that holds it, and `add(path, content)`, which must lose
#: nothing that the file has, and change nothing where the worker shares the checkout.
_KINDS = {
    "failure": (".chainjig", "chainjig.fuzz.failures:add_entry"),
    "recording": ("recordings", "chainjig.genlayer.answers.recordings:adopt"),
}


class Sender:
    def __init__(self, config: pytest.Config) -> None:
        self._root = config.rootpath
        self._unsent: list[tuple[str, str, str]] = []
        LISTENERS.append(self._note)
        config.add_cleanup(lambda: LISTENERS.remove(self._note))

    def _note(self, kind: str, path: Path, content: Any) -> None:
        name = Path(os.path.relpath(path, self._root)).as_posix()
        # As ASCII, since execnet refuses text that is not valid Unicode.
        self._unsent.append((kind, name, json.dumps(content)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """With each report and not at the end, so that an interrupted run loses none."""
        report = yield
        if self._unsent:
            report.chainjig_saved, self._unsent = self._unsent, []  # type: ignore[attr-defined]
        return report


class Receiver:
    def __init__(self, config: pytest.Config) -> None:
        self._root = config.rootpath
        self._problems: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for kind, name, content in getattr(report, "chainjig_saved", ()):
            folder, add = _KINDS[kind]
            path = Path(name)
            try:
                if not path.anchor and ".." not in path.parts and folder in path.parts:
                    pkgutil.resolve_name(add)(self._root / path, json.loads(content))
                elif not report.node.gateway.spec.popen or report.node.gateway.spec.chdir:
                    self._problems.append(f"A worker kept {name}, which is outside the project.")
            except (OSError, ChainjigError) as error:
                self._problems.append(f"A worker's {kind} could not be saved in {name}: {error}")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._problems:
            terminalreporter.section("workers' files")
        for problem in dict.fromkeys(self._problems):
            terminalreporter.line(problem, red=True)
