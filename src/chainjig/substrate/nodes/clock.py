"""A node's time: what its next block says the time is, and when it builds one unasked."""

import time
from collections.abc import Callable
from typing import NamedTuple

from chainjig.core.threads import Worker, pause, start_thread

#: The time of a chain's first block: 2026-01-01 in UTC. A fixed start makes runs repeatable.
START_MILLISECONDS = 1_767_225_600_000


class Setting(NamedTuple):
    """The part of a clock that a snapshot keeps."""

    #: The earliest time that a block may have, in milliseconds.
    not_before: int = START_MILLISECONDS
    follows_time_of_day: bool = False


class Clock:
    """A node's time and its block timer."""

    def __init__(self) -> None:
        self.setting = Setting()
        #: The seconds between the timer's blocks, or None with no timer.
        self.interval: float | None = None
        self._timer: Worker | None = None

    def earliest(self) -> int:
        """Give the earliest time that the next block may have, in milliseconds."""
        if self.setting.follows_time_of_day:
            return max(self.setting.not_before, round(time.time() * 1000))
        return self.setting.not_before

    def set_timer(self, seconds: float | None, tick: Callable[[], None]) -> None:
        """Call `tick` this often on a thread, in place of any earlier timer. None means never."""

        def run() -> None:
            while seconds and pause(seconds):
                tick()

        self.stop_timer()
        if seconds:
            self._timer, self.interval = start_thread("blocks", run), seconds

    def stop_timer(self) -> None:
        """Ask the timer to stop. It does not wait, as the caller may hold the node's lock."""
        timer, self._timer, self.interval = self._timer, None, None
        if timer is not None:
            timer.stopping.set()
