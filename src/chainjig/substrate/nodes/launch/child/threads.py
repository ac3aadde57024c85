"""Puts `threading` on the virtual clock. Its events and queues all build on its lock."""

from __future__ import annotations

import queue
import signal
import threading
from _thread import allocate_lock
from collections.abc import Callable
from typing import ClassVar

from .clock import Clock, Wait
from .error_watcher import ErrorWatcher


class Lock:
    """A lock whose waiters the clock knows of."""

    __slots__ = ("__weakref__", "_real", "_waits")
    clock: ClassVar[Clock]

    def __init__(self) -> None:
        self._at_fork_reinit()

    def _at_fork_reinit(self) -> None:
        self._real = allocate_lock()
        self._waits: list[Wait] = []

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        """Take the lock, as `threading.Lock.acquire` does."""
        if self._real.acquire(blocking=False):
            return True
        if not blocking or timeout == 0:
            return False
        deadline = self.clock.deadline(None if timeout < 0 else timeout)
        while True:
            # The wait is listed first, so that no release comes unseen after the next try.
            wait = Wait(deadline)
            self._waits.append(wait)
            try:
                if self._real.acquire(blocking=False):
                    return True
                if self.clock.has_passed(deadline):
                    return False
                self.clock.block(wait)
            finally:
                self._waits.remove(wait)

    def release(self) -> None:
        """Free the lock, and wake those who wait for it."""
        self._real.release()
        if self._waits:
            self.clock.wake(self._waits)

    def locked(self) -> bool:
        """Tell whether a thread holds the lock."""
        return self._real.locked()

    __enter__ = acquire

    def __exit__(self, *error: object) -> None:
        self.release()


def install(clock: Clock, watcher: ErrorWatcher) -> None:
    """Replace the locks that are made from now on, and have the clock count each new thread."""
    Lock.clock = clock
    # With no lock in C, `RLock` gives the one that is written in Python, as `SimpleQueue` now does.
    vars(threading).update(Lock=Lock, _allocate_lock=Lock, _CRLock=None)
    vars(queue).update(SimpleQueue=vars(queue)["_PySimpleQueue"])
    if hasattr(signal, "pause"):
        # Signals come from outside the clock. Their handlers run during this wait.
        signal.pause = lambda: clock.block(Wait(None))
    real_start, real_join = threading.Thread.start, threading.Thread.join

    def start(thread: threading.Thread) -> None:
        if "_chainjig_ended" in vars(thread):
            real_start(thread)
            return
        ended, run = threading.Event(), thread.run
        vars(thread).update(_chainjig_ended=ended, run=lambda: run_counted(thread, run, ended))
        clock.expect_thread()
        try:
            real_start(thread)
        except RuntimeError:
            clock.expect_thread(-1)
            raise

    def run_counted(
        thread: threading.Thread, run: Callable[[], None], ended: threading.Event
    ) -> None:
        clock.add_thread()
        try:
            watcher.run_thread(run)
        finally:
            del vars(thread)["run"]
            ended.set()
            clock.remove_thread()

    def join(thread: threading.Thread, timeout: float | None = None) -> None:
        ended = vars(thread).get("_chainjig_ended")
        if ended is None or thread is threading.current_thread():
            real_join(thread, timeout)
        elif ended.wait(timeout):
            real_join(thread)

    threading.Thread.start, threading.Thread.join = start, join  # type: ignore[method-assign,assignment]


def join_all() -> None:
    """Wait for the threads that keep a process alive, as Python does when the script has ended."""
    # These end the workers of thread pools.
    for action in reversed(vars(threading).get("_threading_atexits", [])):
        action()
    me = threading.current_thread()
    while others := [t for t in threading.enumerate() if not t.daemon and t is not me]:
        others[0].join()
