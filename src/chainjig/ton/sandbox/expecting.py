"""`with ton.expect_exit(...)`."""

from collections.abc import Sequence
from types import TracebackType
from typing import Any, Self

from pytoniq_core import Address

from chainjig.core.errors import InputError
from chainjig.ton.sandbox.directory import Directory
from chainjig.ton.sandbox.failures import Failure
from chainjig.ton.sandbox.matching import exit_code_test
from chainjig.ton.sandbox.show import show_value


class ExpectedExit:
    #: After the block: what it raised. For a cascade, that has the `trace`.
    failure: Failure

    def __init__(
        self, codes: Sequence[Any], at: Address | None, directory: Directory, active: list[object]
    ) -> None:
        if not codes or any(code in (0, 1) and not isinstance(code, str) for code in codes):
            raise InputError("expect_exit needs the code of a failure. The TVM's 0 and 1 are not.")
        self._tests = [exit_code_test(code, directory) for code in codes]
        self._codes, self._at, self._directory, self._active = codes, at, directory, active

    @property
    def trace(self) -> Any:
        return self.failure.trace  # type: ignore[attr-defined]

    def __enter__(self) -> Self:
        self._active.append(self)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        self._active.remove(self)
        if error is None:
            raise AssertionError(
                f"Expected {self._wanted()}, but nothing in the block raised a failure."
            )
        if not isinstance(error, Failure) or not error.failed:
            return False
        # Every failure must be expected: a second one is often the bug, as in a bounce handler.
        table = [[test(run) for test in self._tests] for run in error.failed]
        in_place = self._at is None or getattr(error.failed[0], "to", None) == self._at
        if not (in_place and all(map(any, table)) and all(map(any, zip(*table, strict=True)))):
            raise AssertionError(f"Expected {self._wanted()}, but {error}") from None
        self.failure = error
        return True

    def _wanted(self) -> str:
        where = "" if self._at is None else f" at {show_value(self._at, self._directory)}"
        return f"exit code {' and '.join(map(str, self._codes))}{where}"
