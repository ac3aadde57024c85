"""Ends a call that never returns."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from chainjig.core.threads import pause, start_thread
from chainjig.genlayer.errors import TimeLimitError
from chainjig.genlayer.vm.contract_line import contract_line
from chainjig.genlayer.vm.halting import TimeUp
from chainjig.genlayer.vm.transaction import Transaction

_TICK = 0.05
_IDLE_TICKS = 10
#: Code that changes shared state in several steps, and must not be cut off between them.
_DELICATE = ("chainjig.genlayer.vm.", "chainjig.genlayer.sdk.storage.")
#: Callbacks of the garbage collector, where an exception is only reported and stops nothing.
_COLLECTING = ("weakref", "_weakrefset")

#: A thread, and what it is running. Each call has a tuple of its own.
Call = tuple[int, Transaction]


class Watchdog:
    """A thread that looks in on the running call, so that a call pays only for two assignments.

    It counts CPU time: neither a busy machine nor a pause in a debugger uses up the limit.
    """

    def __init__(self) -> None:
        self.call: Call | None = None
        self._awake = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_thread)

    def start(self, transaction: Transaction) -> None:
        self.call = (threading.get_ident(), transaction)
        if not self._awake:
            self._awake = True
            start_thread("watchdog", self._watch)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For the node's own work, such as asking an LLM, which must not be cut off."""
        call, self.call = self.call, None
        try:
            yield
        finally:
            if call is not None:
                self.start(call[1])

    def _forget_thread(self) -> None:
        self._awake = False

    def _watch(self) -> None:
        watched, since, idle = None, 0.0, 0
        while pause(_TICK):
            call = self.call
            idle = idle + 1 if call is None else 0
            if idle >= _IDLE_TICKS:
                self._awake = False
                # A call that began just now may have seen us awake.
                if self.call is None:
                    return
                self._awake = True
            if call is None or call is not watched:
                watched, since = call, time.process_time()
            elif time.process_time() - since > call[1].world.time_limit:
                self._interrupt(call)

    def _interrupt(self, call: Call) -> None:
        import ctypes

        # The fault stands even if the contract swallows the halt, and stops any further VM.
        transaction, line = call[1], contract_line(sys._current_frames().get(call[0]))
        transaction.fault = transaction.fault or TimeLimitError(
            f"The call did not return within the time limit of {transaction.world.time_limit:g} s "
            f"of CPU time. It was at {line}. If that is no endless loop, raise "
            f"{transaction.world.time_limit_setting}."
        )
        thread, raise_in = ctypes.c_ulong(call[0]), ctypes.pythonapi.PyThreadState_SetAsyncExc
        while self.call is call:
            # The exception lands where the thread now stands.
            frame = sys._current_frames().get(call[0])
            module = frame.f_globals.get("__name__", "") if frame else None
            if module is not None and not module.startswith((*_DELICATE, *_COLLECTING)):
                if self.call is call:
                    raise_in(thread, ctypes.py_object(TimeUp))
                return
            time.sleep(0)


WATCHDOG = Watchdog()
