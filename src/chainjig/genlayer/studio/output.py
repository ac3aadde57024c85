"""Keeps what a contract prints, for its receipt."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from chainjig.genlayer.sdk.host import RUNNING
from chainjig.genlayer.vm.isolation.interpreter import MAX_OUTPUT


class Tap:
    """Stands in for a stream. What other threads write passes straight through."""

    def __init__(self, stream: Any, echo: bool) -> None:
        self.uncaptured, self._echo = stream, echo
        self._pieces: list[str] = []
        self._size = 0

    def write(self, text: str) -> int:
        by_contract = RUNNING.get() is not None
        if by_contract:
            if self._size > MAX_OUTPUT:
                return len(text)
            self._size += len(text)
            self._pieces.append(text)
        if self._echo or not by_contract:
            self.uncaptured.write(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.uncaptured, name)

    def __str__(self) -> str:
        return "".join(self._pieces)


@contextmanager
def tapped(*, echo: bool) -> Iterator[tuple[Any, Any]]:
    taps: tuple[Any, Any] = Tap(sys.stdout, echo), Tap(sys.stderr, echo)
    with redirect_stdout(taps[0]), redirect_stderr(taps[1]):
        yield taps
