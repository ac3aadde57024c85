"""When a node builds blocks for its clients: only while one of them waits for a block."""

import asyncio
import enum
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
#: A client that sends nothing for this long has no more requests under way.
_PROBE = 0.01
#: Clients ask for the head several times in one operation, so one repeat is no sign of a loop.
_REPEATS_AT_FIRST, _PAUSES_AT_FIRST = 20, 2
#: Once a client is known to poll, fewer will do, and one if it asks for the same state again.
_REPEATS_LATER = 4
_READS = "state_call", "state_getStorage", "state_queryStorageAt", "state_getKeysPaged"
_MOST_REMEMBERED = 100_000


class Verdict(enum.Enum):
    """What a request says of its client."""

    BUSY = enum.auto()
    #: It repeats itself, but many tasks that start together do so too. Only a loop does it again
    #: after all such requests were put off until the client fell silent.
    UNSURE = enum.auto()
    WAITS = enum.auto()


class Polls:
    """A detector of clients that ask the same again and again until the chain moves."""

    def __init__(self, backend: Backend[Any]) -> None:
        self._backend = backend
        self._known: set[int] = set()
        #: The requests at the present head, and their repeats since the last new one there.
        self._at_head: set[int] = set()
        self._repeats: Counter[int] = Counter()
        self._head, self._pauses, self._pooled = backend.head, 0, 0
        #: The extrinsics that were sent since the pool last took one.
        self._tries = 0
        self._is_polling = self._was_probed = False

    def forget(self) -> None:
        """Start afresh, as the client has moved on or the test has changed the chain."""
        self._tries = 0
        self._known.clear()
        self._at_head.clear()

    def end_probe(self, *, is_confirmed: bool) -> None:
        """Note that the requests which were put off are being answered."""
        self._was_probed = not is_confirmed
        if is_confirmed:
            self._at_head.clear()

    def note(self, method: str, params: Params, *, after_pause: bool = False) -> Verdict:
        """Take in a request, and tell whether it shows that its client waits for a block."""
        pooled, self._pooled = self._pooled, len(self._backend.pool.pending)
        if self._pooled > pooled or len(self._known) > _MOST_REMEMBERED:
            self.forget()
        if method.startswith(("author_submit", "dev_")):
            # SDKs try a refused extrinsic several times. Only one that never stops is waiting.
            tries = self._tries + 1
            if tries <= _REPEATS_AT_FIRST:
                self.forget()
            self._tries, self._is_polling = tries, False
            return Verdict.BUSY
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
        if key not in self._at_head:
            self._at_head.add(key)
            self._repeats.clear()
            self._was_probed = False
        self._repeats[key] += 1
        if after_pause and self._pauses >= _PAUSES_AT_FIRST:
            return Verdict.WAITS
        most = _REPEATS_AT_FIRST
        if self._is_polling:
            most = 1 if method.startswith(_READS) else _REPEATS_LATER
        if self._repeats[key] <= most:
            return Verdict.BUSY
        self._is_polling |= self._was_probed
        return Verdict.WAITS if self._was_probed else Verdict.UNSURE

    def _relative(self, method: str, value: object) -> Hashable:
        """Name a block near the head by its distance, which stays the same as a loop goes on."""
        number = None
        if isinstance(value, str) and (block := self._backend.history.find(value)):
            number = block.number
        elif method == "chain_getBlockHash" and isinstance(value, int):
            number = value
        if number is not None and number >= self._head.number - FINALITY_LAG - 1:
            return self._head.number - number
        return str(value)


class Pace:
    """The builder of a block for a client that polls, or falls silent on a subscription.

    `later` runs an action on the server's thread after some seconds. `give_up` cuts the clients off
    when no block can be built, so that none waits in vain.
    """

    def __init__(
        self,
        backend: Backend[Any],
        subscriptions: Subscriptions,
        later: Callable[[float, Callable[[], None]], None],
        give_up: Callable[[], None],
    ) -> None:
        self._backend, self._subscriptions, self._later = backend, subscriptions, later
        self._polls, self._give_up = Polls(backend), give_up
        self._last_request = self._last_change = time.monotonic()
        #: Since when an extrinsic has been ready with no block.
        self._ready_since: float | None = None
        self._alarms, self._alarm, self._alarm_at = itertools.count(), -1, float("inf")
        self._is_building = False
        self._probe: asyncio.Future[None] | None = None

    def before_request(self, method: str, params: Params) -> asyncio.Future[None] | None:
        """Build a block if this request shows that its client waits for one.

        If that is not clear yet, it gives what the request must wait for.
        """
        if self._backend.clock.interval is not None:
            return None
        now = time.monotonic()
        after_pause, self._last_request = now - self._last_request > _PAUSE, now
        verdict = self._polls.note(method, params, after_pause=after_pause)
        if verdict is Verdict.WAITS or now - (self._ready_since or now) > _LONGEST_WAIT:
            self._build()
        elif verdict is Verdict.UNSURE:
            if self._probe is None:
                self._probe = asyncio.get_running_loop().create_future()
                self._later(_PROBE, lambda: self._end_probe(now))
            return self._probe
        return None

    def _end_probe(self, start: float) -> None:
        now = time.monotonic()
        if now - self._last_request < _PROBE and now - start < _PAUSE:
            self._later(_PROBE, lambda: self._end_probe(start))
        elif self._probe is not None:
            self._polls.end_probe(is_confirmed=False)
            self._probe.set_result(None)
            self._probe = None

    def after_request(self) -> None:
        """Start the wait for the clients' silence."""
        self._last_request = time.monotonic()
        if self._backend.pool.has_ready:
            self._ready_since = self._ready_since or self._last_request
        self._set_alarm()

    def after_change(self) -> None:
        """Start the wait anew, so that clients have time to act on a change of the chain."""
        self._last_change, self._ready_since = time.monotonic(), None
        if not self._is_building:
            self._polls.forget()
        self._set_alarm()

    def _build(self) -> None:
        self._is_building = True
        try:
            self._backend.tick()
        except ChainjigError as error:
            notice(f"The block that a client waited for could not be built: {error}")
            self._give_up()
        finally:
            self._is_building = False
        self._last_change = time.monotonic()

    def _due(self) -> float | None:
        """Give the time of the next block, if a subscription waits for one."""
        if self._backend.clock.interval is not None:
            return None
        waits = self._subscriptions.waits(self._last_change)
        return min((min(due, since + _LONGEST_WAIT) for since, due in waits), default=None)

    def _set_alarm(self) -> None:
        if (due := self._due()) is not None and due < self._alarm_at:
            alarm = self._alarm = next(self._alarms)
            self._alarm_at = due
            self._later(due - time.monotonic(), lambda: self._on_alarm(alarm))

    def _on_alarm(self, alarm: int) -> None:
        with self._backend.lock:
            if alarm != self._alarm:
                return
            self._alarm_at = float("inf")
            if (due := self._due()) is not None and due <= time.monotonic():
                self._subscriptions.hurry()
                self._build()
            self._set_alarm()
