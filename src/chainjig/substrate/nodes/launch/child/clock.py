"""A program's side of the virtual clock: it knows what each thread waits for, and until when.

The time is one number in a file that the test and all its programs map. It stands still while
any thread runs. The test asks a program to go on, and that answers once all its threads wait.
"""

from __future__ import annotations

import gc
import json
import mmap
import select
import socket
import threading
from _thread import RLock, allocate_lock, get_ident
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from select import select as real_select
from time import monotonic_ns as real_monotonic_ns
from time import process_time_ns

SECOND = 10**9
#: Each reading is this much later than the last, so that no measured time is zero.
_TICK = 1000
#: A thread that reads the clock this often at one moment is made to sleep.
_MOST_READINGS = 1000
#: Readings that took less of the CPU than this are a loop that does nothing else.
_TIGHT = SECOND // 20
_real_poll = getattr(select, "poll", None)
_send, _receive = socket.socket.sendall, socket.socket.recv


def nanoseconds(seconds: float) -> int:
    """Convert a time-out, and round it up. An endless one becomes some centuries."""
    return int(min(seconds, 10**10) * SECOND) + 1


def ready_files(reads: Sequence[int], writes: Sequence[int], seconds: float | None) -> set[int]:
    """Give the descriptors that are ready or closed, after waiting in real time for one."""
    if _real_poll is None:
        try:
            return {fd for part in real_select(reads, writes, writes, seconds) for fd in part}
        except OSError:
            return {*reads, *writes}
    events = dict.fromkeys(reads, select.POLLIN)
    for fd in writes:
        events[fd] = events.get(fd, 0) | select.POLLOUT
    poll = _real_poll()
    for fd, mask in events.items():
        poll.register(fd, mask)
    return {fd for fd, _ in poll.poll(None if seconds is None else seconds * 1000)}


class Wait:
    """One thread's wait, which ends at its deadline, on a ready file, or by `Clock.wake`."""

    def __init__(
        self,
        deadline: int | None,
        reads: Sequence[int] = (),
        writes: Sequence[int] = (),
        *,
        is_sleep: bool = False,
    ) -> None:
        self.deadline, self.reads, self.writes = deadline, reads, writes
        #: Whether the deadline is what it waits for, and no time-out.
        self.is_sleep = is_sleep
        self.thread, self.is_over = get_ident(), False
        self._waker = _waker() if reads or writes else None
        self._gate = allocate_lock()
        self._gate.acquire()

    def block(self, seconds: float | None = None) -> None:
        """Block the thread until `end`, a ready file, or that many real seconds."""
        if self._waker is None:
            self._gate.acquire(timeout=-1 if seconds is None else min(seconds, 10**6))
            return
        listener = self._waker.listener
        if listener.fileno() in ready_files([*self.reads, listener.fileno()], self.writes, seconds):
            _receive(listener, 4096)

    def end(self) -> None:
        """Unblock the thread."""
        self.is_over = True
        if self._waker is None:
            self._gate.release()
        else:
            _send(self._waker.sender, b"\0")


class _Waker:
    """A pair of sockets that wakes a thread which waits for files."""

    def __init__(self) -> None:
        self.sender, self.listener = socket.socketpair()

    def __del__(self) -> None:
        self.sender.close()
        self.listener.close()


_own = threading.local()


def _waker() -> _Waker:
    if not hasattr(_own, "waker"):
        _own.waker = _Waker()
    waker: _Waker = _own.waker
    return waker


class _Mutex:
    """A lock that holds off the garbage collector, as a finaliser may wait for another thread."""

    def __init__(self) -> None:
        # A signal handler may come back in while it is held.
        self._lock = RLock()
        self._collects: list[bool] = []

    def __enter__(self) -> None:
        self._lock.acquire()
        collects = gc.isenabled()
        gc.disable()
        self._collects.append(collects)

    def __exit__(self, *error: object) -> None:
        if self._collects.pop():
            gc.enable()
        self._lock.release()


class Clock:
    """The virtual time in nanoseconds, and the threads that wait in it."""

    def __init__(self, shared: mmap.mmap, link: socket.socket) -> None:
        self._shared, self._link = memoryview(shared).cast("q"), link
        self.mutex = _Mutex()
        self._threads, self._unstarted = {get_ident()}, 0
        self._waits: dict[int, Wait] = {}
        #: The time up to which nobody else has anything to do, while the test waits for an answer.
        self._horizon: int | None = None
        self._moment = self._reading = self._shared[0]
        self._readings, self._cpu, self._spun = 0, process_time_ns(), 0
        #: What to add to the real monotonic clock, in a process that goes on in real time.
        self._offset: int | None = None
        #: Whether a socket was written since the last answer, and how often in all.
        self.has_sent, self.sendings, self._sendings_seen = False, 0, 0
        #: The functions that add to an answer. One that sets `outside` keeps the clock from
        #: jumping.
        self.reporters: list[Callable[[dict[str, object]], None]] = []
        #: The threads that have sent the node a request since the last answer.
        self.askers: set[int] = set()
        #: A function that gives the threads and deadlines of the time-outs that no thread's wait
        #: shows.
        self.other_timeouts: Callable[[], Iterable[tuple[int, int]]] = tuple

    def now(self) -> int:
        """Give the time, and leave the clock as it is."""
        if self._offset is not None:
            return real_monotonic_ns() + self._offset
        return max(self._shared[0], self._reading)

    def read(self) -> int:
        """Give the time to the program. A loop that only watches the clock sees it move."""
        if self._offset is not None:
            return self.now()
        if self._moment != self._shared[0]:
            self._start_counting(spun=0)
        self._readings += 1
        if self._readings > _MOST_READINGS:
            self._charge()
        reading = self._reading = max(self._shared[0], self._reading + _TICK)
        return reading

    def _start_counting(self, spun: int) -> None:
        self._moment, self._readings, self._spun = self._shared[0], 0, spun
        self._cpu, self._sendings_seen = process_time_ns(), self.sendings

    def _charge(self) -> None:
        """Sleep for as long as the thread has computed, and ever longer if it only spins."""
        cost, spun = process_time_ns() - self._cpu, 0
        if cost < _TIGHT and self.sendings == self._sendings_seen:
            cost = min(max(cost, self._spun // 20), SECOND)
            spun = self._spun + cost
        self._readings = 0
        self.sleep_until(self.now() + cost)
        self._start_counting(spun)

    def deadline(self, seconds: float | None) -> int | None:
        """Give the time at which a time-out that starts now ends."""
        return None if seconds is None else self.now() + nanoseconds(seconds)

    def has_passed(self, deadline: int | None) -> bool:
        """Tell whether a time-out has ended."""
        return deadline is not None and self.now() >= deadline

    def sleep_until(self, deadline: int) -> None:
        """Block this thread until that time."""
        while not self.has_passed(deadline):
            self.block(Wait(deadline, is_sleep=True))

    def block(self, wait: Wait) -> None:
        """Block this thread until its wait ends. It may return early."""
        if self._offset is not None:
            left = None if wait.deadline is None else max(wait.deadline - self.now(), 0) / SECOND
            wait.block(left)
            return
        # A signal handler or a finaliser may wait in the middle of another wait.
        outer = self._waits.get(wait.thread)
        try:
            self._enter(wait)
            wait.block()
        finally:
            with self.mutex:
                self._waits.pop(wait.thread, None)
                wait.is_over = True
            if outer is not None:
                self._enter(outer)
                if outer.is_over and (outer.reads or outer.writes):
                    # This wait may have taken the wake-up that was meant for that one.
                    outer.end()

    def _enter(self, wait: Wait) -> None:
        with self.mutex:
            if not wait.is_over:
                self._waits[wait.thread] = wait
                self._act_if_idle()

    def wake(self, waits: Iterable[Wait]) -> None:
        """End these waits. Their threads count as running from now."""
        with self.mutex:
            for wait in list(waits):
                if not wait.is_over:
                    if self._waits.get(wait.thread) is wait:
                        del self._waits[wait.thread]
                    wait.end()

    def expect_thread(self, count: int = 1) -> None:
        """Hold the clock for a thread that is about to start. -1 takes that back."""
        with self.mutex:
            self._unstarted += count

    def add_thread(self) -> None:
        """Count this thread, which was expected."""
        with self.mutex:
            self._threads.add(get_ident())
            self._unstarted -= 1

    def remove_thread(self) -> None:
        """Stop counting this thread."""
        with self.mutex:
            self._threads.discard(get_ident())
            self._act_if_idle()

    def running_threads(self) -> set[int]:
        """Give the ids of the threads that hold the clock."""
        return self._threads - self._waits.keys()

    def go_on(self, horizon: int) -> None:
        """Run what is due, and answer the test when all the threads wait."""
        with self.mutex:
            self._horizon = horizon
            self._act_if_idle()

    def _act_if_idle(self) -> None:
        """If every thread waits, wake those that are due, move the clock, or answer the test."""
        horizon = self._horizon
        if horizon is None or self._unstarted or not self._threads <= self._waits.keys():
            return
        waits = list(self._waits.values())
        reads = [fd for wait in waits for fd in wait.reads]
        writes = [fd for wait in waits for fd in wait.writes]
        if (reads or writes) and (ready := ready_files(reads, writes, 0)):
            self.wake(w for w in waits if not ready.isdisjoint([*w.reads, *w.writes]))
            return
        due = min((wait.deadline for wait in waits if wait.deadline is not None), default=None)
        if due is None or due > self._shared[0]:
            answer: dict[str, object] = {"due": due, "sent": self.has_sent}
            for add_to in self.reporters:
                add_to(answer)
            if due is None or due >= horizon or self.has_sent or answer.get("outside"):
                self._answer(answer, waits)
                return
            # Nothing else can happen before then, so the test need not be asked.
            self._shared[0] = due
        self.wake(w for w in waits if w.deadline is not None and w.deadline <= self._shared[0])

    def _answer(self, answer: dict[str, object], waits: list[Wait]) -> None:
        if self.askers:
            # The test may put a polling loop's request off, but not beyond these.
            timeouts = [(w.thread, w.deadline) for w in waits if w.deadline and not w.is_sleep]
            timeouts += self.other_timeouts()
            answer["timeouts"] = [time for thread, time in timeouts if thread in self.askers]
            self.askers.clear()
        self._horizon, self.has_sent = None, False
        self.tell(answer)

    def tell(self, message: dict[str, object]) -> None:
        """Send the test a message."""
        with self.mutex, suppress(OSError):
            _send(self._link, json.dumps(message).encode() + b"\n")

    def detach(self) -> None:
        """Go on in real time, as the process must when it ends."""
        self._offset = self.now() - real_monotonic_ns()

    def detach_fork(self) -> None:
        """Go on in real time in a forked process, which has none of the other threads."""
        self.mutex, self._horizon = _Mutex(), None
        vars(_own).clear()
        self._link.close()
        self.detach()
