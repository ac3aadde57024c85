"""Where the chains meet a campaign: which code they are to run, and what they saw of it.

A trial is one run of some tests on one variant of the code. Nothing that a chain made for one
trial, such as a loaded module or a set-up's state, may serve another.
"""

import enum
import os
import tempfile
import threading
from pathlib import Path
from typing import Protocol

from chainjig.core.files import FOREIGN_FOLDERS
from chainjig.core.run import Run
from chainjig.core.threads import Worker
from chainjig.mutate.mutants import Mutant

_MOST_RESULTS = 500

#: A file's path, and a line in it.
Place = tuple[str, int]
#: What a call was, and what it gave.
Result = tuple[str, object]


class Unmutated(enum.Enum):
    """The variants that must behave as the contract does."""

    #: The code as it is.
    ORIGINAL = enum.auto()
    #: The same, with each line that runs noted.
    TRACED = enum.auto()
    #: Code that differs as a mutant's would, such as in its hash, and that does the same.
    HARMLESS = enum.auto()


class InvalidMutantError(Exception):
    """The mutant does not compile."""


class Overdue(KeyboardInterrupt):
    """Ends a test that takes far longer than it did. Tests let it pass, as they do Ctrl-C."""


class Language(Protocol):
    """A chain's side of a campaign. It joins `Stage.languages` when it first meets a contract."""

    #: The text of each file that it can mutate, by its path.
    sources: dict[str, str]

    def begin_trial(self) -> None:
        """Forget all that was made for the last trial."""

    def mutants(self, path: str) -> list[Mutant]:
        """Give every mutant of one of its sources."""

    def prepare(self, mutant: Mutant, reached: set[Place] | None) -> bool:
        """Compile the mutant for a test that reaches these places, and tell whether it differs.

        With None, any build that has it will do. Raises InvalidMutantError.
        """

    def is_equivalent(self, mutant: Mutant) -> bool:
        """Tell whether every contract that has the mutant compiles to its original code."""

    def take_reached(self) -> set[Place]:
        """Give the places that traced code has run since the last call."""

    def notes(self) -> list[str]:
        """Give a sentence for each thing that the tests ran and that it could not mutate."""


class Stage:
    """The part of a run that holds the present trial."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.languages: list[Language] = []
        self.variant: Mutant | Unmutated = Unmutated.ORIGINAL
        #: The project's folders, and those in which its tests keep their temporary files.
        self.homes: list[Path] = []
        self.scratch: list[Path] = []
        #: How often any contract's code has been run.
        self.activity = 0
        #: Whether the mutant's own code has been run in this trial.
        self.has_run_mutant = False
        #: The files whose code was run as it had been made before this trial.
        self.stale: set[str] = set()
        #: What the present test's calls gave.
        self.results: list[Result] = []
        #: Whether the present test has used up its time.
        self.is_overdue = False

    @property
    def mutant(self) -> Mutant | None:
        """The present variant, if that is a mutant."""
        return self.variant if isinstance(self.variant, Mutant) else None

    def is_own(self, name: str | Path) -> bool:
        """Tell a project's file from a package's, and from one that a test has made."""
        path = Path(name).resolve()
        if not os.path.isfile(path) or any(map(path.is_relative_to, self.scratch)):  # noqa: PTH113
            return False
        if home := next(filter(path.is_relative_to, self.homes), None):
            return FOREIGN_FOLDERS.isdisjoint(path.relative_to(home).parts)
        is_temporary = path.is_relative_to(Path(tempfile.gettempdir()).resolve())
        return not is_temporary and FOREIGN_FOLDERS.isdisjoint(path.parts)

    def begin(self, variant: Mutant | Unmutated, *, follows_logs: bool = False) -> None:
        """Start a trial. The lines of Tolk that run are known only in one that `follows_logs`."""
        self._run.trial += 1
        self._switch(variant)
        self._run.coverage.on = follows_logs

    def end(self) -> None:
        """Go back to the code as it is, after the last trial."""
        self._run.trial, self._run.coverage.on = 0, False
        self._switch(Unmutated.ORIGINAL)

    def _switch(self, variant: Mutant | Unmutated) -> None:
        self.variant, self.has_run_mutant, self.stale = variant, False, set()
        for language in self.languages:
            language.begin_trial()
        for harness in self._run.harnesses:
            harness.start_over()

    def note_call(self) -> bool:
        """Count a run of a contract, and tell whether its result is wanted.

        This ends a test that is overdue, as one that polls a contract is seldom in its own code.
        """
        self.activity += 1
        # A server's thread must live to serve the next test.
        if self.is_overdue and not isinstance(threading.current_thread(), Worker):
            raise Overdue
        return bool(self._run.trial) and len(self.results) < _MOST_RESULTS
