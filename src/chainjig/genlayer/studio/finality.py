"""The window in which a decided transaction can be appealed."""

import time
from collections.abc import Iterator

from chainjig.core.run import Scope
from chainjig.genlayer.studio.records import Record
from chainjig.genlayer.studio.state import State

#: Seconds, as in Studio's sample configuration.
_STUDIO_WINDOW = 30.0


class Windows:
    """Only the time between requests counts, so a slow LLM does not change what a test sees.

    A window stops when its test ends: what one test left open does not disturb the next.
    """

    def __init__(self, state: State) -> None:
        self.seconds = _STUDIO_WINDOW
        self._state = state
        self._clock = 0.0
        self._idle_since = time.monotonic()
        #: The open windows are a queue, from "head" to "tail", in tables that the journal covers.
        self._ends: dict[str, int] = {}
        self._opened: dict[int, tuple[float, Scope, str, int]] = {}

    def request_begins(self) -> None:
        self._clock += time.monotonic() - self._idle_since

    def request_ends(self) -> None:
        self._idle_since = time.monotonic()

    def open(self, record: Record) -> None:
        state = self._state
        window = self._clock, state.run.scope, record.hash, len(record.rounds)
        state.journal.set(self._opened, state.add(self._ends, "tail", 1), window)

    def ended(self) -> Iterator[Record]:
        state = self._state
        while (head := self._ends.get("head", 0)) < self._ends.get("tail", 0):
            since, scope, hash, rounds = self._opened[head]
            running = scope is state.run.scope
            if running and self._clock < since + self.seconds:
                return
            state.add(self._ends, "head", 1)
            # An appeal adds a round, and opens a new window.
            if running and len(state.records[hash].rounds) == rounds:
                yield state.records[hash]
