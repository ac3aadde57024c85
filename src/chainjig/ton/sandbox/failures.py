"""Failures of the code under test. Their text is made when it is read, as that takes reruns."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from chainjig.ton.sandbox.execution import Execution

if TYPE_CHECKING:
    from chainjig.ton.sandbox.trace import Trace


class Failure(AssertionError):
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
        """Of the first that failed: the code of its action phase, if that is what failed."""
        return self.failed[0]._failure_code if self.failed else None

    def __str__(self) -> str:
        return self._describe()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self).partition(chr(10))[0]!r})"


class TransactionFailed(Failure):
    """The cascade has run, and what it changed stays."""


class EndlessCascade(Failure):
    """The chain is as it was before the cascade."""


class ExternalRejected(Failure):
    """The account did not accept an external message, so there was no transaction."""


class GetMethodFailed(Failure):
    """A get-method threw, or ran out of gas."""
