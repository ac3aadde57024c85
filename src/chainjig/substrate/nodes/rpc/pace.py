"""When a node builds blocks for its clients: only while one of them waits for a block."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from chainjig.core.errors import ChainjigError
from chainjig.core.run import notice
from chainjig.server.jsonrpc import Params
from chainjig.substrate.nodes.backend import FINALITY_LAG, Backend
from chainjig.substrate.nodes.rpc.subscriptions import Subscriptions

#: A block comes after this many seconds for a client that is too busy to seem to wait.
_LONGEST_WAIT = 12.0
#: A gap of this many seconds between requests may be a client's sleep.
_PAUSE = 0.05
#: Clients ask for the head several times in one operation, so one repeat is no sign of a loop.
_REPEATS_AT_FIRST, _REPEATS_LATER, _PAUSES_AT_FIRST = 20, 6, 2
_MOST_REMEMBERED = 100_000


class Polls:
    """Tells from a stream of requests that a client asks the same again until the chain moves."""

    def __init__(self, backend: Backend[Any]) -> None:
        self._backend = backend
        self._known: set[Hashable] = set()
        #: The requests at the present head, and their repeats since the last new one there.
        self._at_head: set[Hashable] = set()
        self._repeats: Counter[Hashable] = Counter()
        self._head, self._pauses, self._is_polling = backend.head, 0, False

    def forget(self) -> None:
        """Starts afresh, as the client has moved on or the test has changed the chain."""
        self._known.clear()
        self._at_head.clear()

    def waits(self, method: str, params: Params, *, after_pause: bool = False) -> bool:
        """Notes a request, and tells whether it should be answered from a new block."""
        if method.startswith(("author_submit", "dev_")) or len(self._known) > _MOST_REMEMBERED:
            self.forget()
            return False
        if self._head is not self._backend.head:
            self._head = self._backend.head
            self._at_head.clear()
        values = params.values() if isinstance(params, dict) else params
        key = hash((method, *(self._relative(method, value) for value in values)))
        if key not in self._known:
            self._known.add(key)
            self._pauses, self._is_polling = 0, False
        elif after_pause:
            self._pauses += 1
        else:
            after_pause = False
        if key not in self._at_head:
            self._at_head.add(key)
            self._repeats.clear()
        self._repeats[key] += 1
        loops = self._repeats[key] > (_REPEATS_LATER if self._is_polling else _REPEATS_AT_FIRST)
        self._is_polling |= loops
        return loops or (after_pause and self._pauses >= _PAUSES_AT_FIRST)

    def _relative(self, method: str, value: object) -> Hashable:
        """Names a block near the head by its distance, which stays the same as a loop goes on."""
        number = None
        if isinstance(value, str) and (block := self._backend.history.find(value)):
            number = block.number
        elif method == "chain_getBlockHash" and isinstance(value, int):
            number = value
        if number is not None and number >= self._head.number - FINALITY_LAG - 1:
            return self._head.number - number
        return str(value)


class Pace:
    """Builds a block when a client polls, or falls silent on a subscription.

    `later` runs an action on the server's thread after some seconds.
    """

    def __init__(
        self,
        backend: Backend[Any],
        subscriptions: Subscriptions,
        later: Callable[[float, Callable[[], None]], None],
    ) -> None:
        self._backend, self._subscriptions, self._later = backend, subscriptions, later
        self._polls = Polls(backend)
        self._last_request = self._last_change = time.monotonic()
        #: Since when an extrinsic has been ready with no block.
        self._ready_since: float | None = None
        self._alarms, self._alarm, self._alarm_at = itertools.count(), -1, float("inf")
        self._is_building = False

    def before_request(self, method: str, params: Params) -> None:
        """Builds a block if this request shows that its client waits for one."""
        now = time.monotonic()
        is_overdue = now - (self._ready_since or now) > _LONGEST_WAIT
        after_pause = now - self._last_request > _PAUSE
        if self._polls.waits(method, params, after_pause=after_pause) or is_overdue:
            self._build()

    def after_request(self) -> None:
        """Starts the wait for the clients' silence."""
        self._last_request = time.monotonic()
        if self._backend.pool.has_ready:
            self._ready_since = self._ready_since or self._last_request
        self._set_alarm()

    def after_change(self) -> None:
        """Starts the wait anew, so that clients have time to act on a change of the chain."""
        self._last_change, self._ready_since = time.monotonic(), None
        if not self._is_building:
            self._polls.forget()
        self._set_alarm()

    def _build(self) -> None:
        if self._backend.clock.interval is None:
            self._is_building = True
            try:
                self._backend.tick()
            finally:
                self._is_building = False
            self._last_change = time.monotonic()

    def _due(self) -> float | None:
        """Gives the time of the next block, if a subscription waits for one."""
        if self._backend.clock.interval is not None:
            return None
        waits = self._subscriptions.waits(self._last_change)
        return min((min(due, since + _LONGEST_WAIT) for since, due in waits), default=None)

    def _set_alarm(self) -> None:
        if (due := self._due()) is not None and due < self._alarm_at:
            alarm = self._alarm = next(self._alarms)
            self._alarm_at = due
            self._later(due - time.monotonic(), lambda: self._ring(alarm))

    def _ring(self, alarm: int) -> None:
        with self._backend.lock:
            if alarm != self._alarm:
                return
            self._alarm_at = float("inf")
            if (due := self._due()) is not None and due <= time.monotonic():
                self._subscriptions.hurry()
                try:
                    self._build()
                except ChainjigError as error:
                    notice(f"The block that a client waited for could not be built: {error}")
                    self._subscriptions.drop_waiting()
            self._set_alarm()
