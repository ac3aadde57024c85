"""What a transaction and a get-method call share: code that ran, and the ways that it fails."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from chainjig.core.errors import ChainjigError, place
from chainjig.core.trace import TraceNode
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.sandbox.code import Code
from chainjig.ton.sandbox.directory import Directory
from chainjig.ton.sandbox.state import Libraries
from chainjig.ton.tolk.source_map import source_map_of
from chainjig.ton.tvm import log
from chainjig.ton.tvm.exit_codes import show_exit_code

if TYPE_CHECKING:
    from chainjig.ton.sandbox.cascade import Trace

_NO_LIBRARY = "failed to load library cell"


class Line(NamedTuple):
    """A line of a Tolk source."""

    path: str
    number: int
    text: str

    def __str__(self) -> str:
        return f"{place(self.path, self.number)}: {self.text}"


class Execution:
    """A run of some code. Logs are slow, so it keeps an end, and runs again if more is wanted."""

    exit_code: int | None
    #: The result of its action phase: 0 if that succeeded, None if there was none.
    action_code: int | None = None
    _directory: Directory
    _libraries: Libraries
    _end_of_log: str

    def _log(self, *, places: bool) -> str:
        """Run it again, and give its log with each instruction's place, or else with prints."""
        raise NotImplementedError

    def _cells(self) -> list[RawCell | None]:
        """Give its code, and then all else that it was given."""
        raise NotImplementedError

    @property
    def _typing(self) -> Code | None:
        raise NotImplementedError

    def _nodes(self) -> list[TraceNode]:
        raise NotImplementedError

    @functools.cached_property
    def prints(self) -> list[str]:
        """What it printed with `debug`."""
        return list(map(log.show_dump, self._dumps))

    @functools.cached_property
    def _dumps(self) -> list[str]:
        return [] if self.exit_code is None else log.prints(self._log(places=False))

    @functools.cached_property
    def line(self) -> Line | None:
        """The last line of Tolk that ran: after a throw, the one that threw."""
        code = self._directory.running(self._cells()[0])
        if self.exit_code is None or code is None or not code.compiled:
            return None
        if isinstance(source_map := source_map_of(code.compiled), str):
            return None
        at = source_map.last_line(self._log(places=True))
        return Line(*at, code.compiled.line(*at)) if at else None

    @property
    def missing_libraries(self) -> list[str]:
        """The hashes of the library cells that the chain lacks, if it ended for want of one."""
        if log.uncaught_cause(self._end_of_log) != _NO_LIBRARY:
            return []
        given = [*filter(None, self._cells()), *self._libraries.cells.values()]
        wanted = (cell.library_hash for root in given for cell in root.tree())
        lacking = dict.fromkeys(key for key in wanted if key and key not in self._libraries.cells)
        return [f"{key:064x}" for key in lacking] or ["(one that the code built as it ran)"]

    @property
    def _exit_code_names(self) -> dict[int, list[str]]:
        return self._typing.exit_code_names if self._typing else {}

    def _exit_text(self) -> str:
        code = self.exit_code or 0
        if missing := self.missing_libraries:
            return f"exit code {code} (missing library cell {' or '.join(missing[:3])})"
        return f"exit code {show_exit_code(code, self._exit_code_names)}"

    def _place(self) -> tuple[str, int] | None:
        """Give the file and line that threw, if it threw and they are known."""
        if self.exit_code in (None, 0, 1):
            return None
        try:
            return self.line and (self.line.path, self.line.number)
        except ChainjigError:
            return None

    def _notes(self, *, failed: bool) -> list[str]:
        """Give a report's lines under it. Nothing that goes wrong here may hide the failure."""
        try:
            notes = [f"debug: {text}" for text in log.last_prints(self._dumps)]
        except ChainjigError as error:
            notes = [f"its prints are lost: {error}"]
        if not failed:
            return notes
        if self.missing_libraries:
            return [*notes, "give the chain that library with ton.add_library(code)"]
        try:
            notes += [str(self.line)] if self.line else []
        except ChainjigError as error:
            notes.append(f"its line is not known: {error}")
        cause = log.uncaught_cause(self._end_of_log)
        if cause and cause != "unknown error" and cause not in self._exit_text():
            notes.append(f"the TVM says: {cause}")
        return notes


class Failure(AssertionError):
    """A failure of the code under test. Its text takes reruns, so it is made when it is read."""

    def __init__(
        self,
        describe: Callable[[], str],
        runs: Sequence[Execution] = (),
        trace: "Trace | None" = None,
    ) -> None:
        super().__init__()
        self._describe = describe
        #: Each transaction or call that failed.
        self.failed = list(runs)
        if trace is not None:
            self.trace = trace

    @property
    def exit_code(self) -> int | None:
        """The exit code of the first run that failed, or its action phase's if that failed."""
        return self.failed[0].action_code or self.failed[0].exit_code if self.failed else None

    def __str__(self) -> str:
        return self._describe()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self).partition(chr(10))[0]!r})"


class TransactionFailed(Failure):
    """A transaction failed. Its cascade, `trace`, has run, and what it changed stays."""


class EndlessCascade(Failure):
    """A cascade passed `ton.max_transactions`. The chain is as it was before it."""


class ExternalRejected(Failure):
    """The account did not accept an external message, so there was no transaction."""


class GetMethodFailed(Failure):
    """A get-method threw, or ran out of gas."""
