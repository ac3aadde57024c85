"""The watchdog, which ends a call that never returns or that uses too much memory."""

import gc
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from chainjig.core.errors import ChainjigError
from chainjig.core.threads import Worker, pause, raise_in_thread, start_thread
from chainjig.genlayer.errors import MemoryLimitError, TimeLimitError
from chainjig.genlayer.sdk import storage
from chainjig.genlayer.vm.isolation.imports import BUILTINS, contract_line
from chainjig.genlayer.vm.isolation.interpreter import TimeUp
from chainjig.genlayer.vm.transaction import Transaction

if sys.platform != "win32":
    import resource

#: A call may not take the process's peak past this many bytes, nor far past an earlier peak.
MEMORY_LIMIT = 2**31
_MEMORY_SLACK = 2**27
_TICK = 0.05
_IDLE_TICKS = 10
#: Code that changes shared state in several steps, and must not be cut off between them.
_DELICATE = (f"{__package__}.", f"{storage.__name__}.")
#: Callbacks of the garbage collector, where an exception is only reported and stops nothing.
_COLLECTING = ("weakref", "_weakrefset")

#: A thread, and what it is running. Each call has a tuple of its own.
RunningCall = tuple[int, Transaction]


class Watchdog:
    """A thread that looks in on the running call, so that a call pays only for two assignments.

    It counts CPU time: neither a busy machine nor a pause in a debugger uses up the limit.
    """

    def __init__(self) -> None:
        self.call: RunningCall | None = None
        self._awake = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_thread)

    def start(self, transaction: Transaction) -> None:
        """Watch this thread's run of a transaction, and start the watching thread if need be."""
        self.call = (threading.get_ident(), transaction)
        if not self._awake:
            self._awake = True
            start_thread("watchdog", self._watch)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop watching for a while.

        The node's own work, such as asking an LLM, must not be cut off.
        """
        call, self.call = self.call, None
        try:
            yield
        finally:
            if call is not None:
                self.start(call[1])

    def _forget_thread(self) -> None:
        self._awake = False

    def _watch(self) -> None:
        watched, since, idle, ceiling = None, 0.0, 0, 0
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
                ceiling = max(MEMORY_LIMIT, _peak_memory() + _MEMORY_SLACK)
            elif _peak_memory() > ceiling:
                self._interrupt(call, _out_of_memory(call))
            elif time.process_time() - since > call[1].world.time_limit:
                self._interrupt(call, _out_of_time(call))
            elif _must_stop(call[0]):
                self._interrupt(call, TimeLimitError("The call was ended, as its server closed."))

    def _interrupt(self, call: RunningCall, fault: ChainjigError) -> None:
        # The fault stands even if the contract swallows the halt, and stops any further VM.
        call[1].fault = call[1].fault or fault
        while self.call is call:
            # The exception lands where the thread now stands.
            frame = sys._current_frames().get(call[0])
            if frame is not None and _can_stop(frame):
                if self.call is call:
                    raise_in_thread(call[0], TimeUp)
                return
            time.sleep(0)


def _must_stop(ident: int) -> bool:
    workers = (thread for thread in threading.enumerate() if isinstance(thread, Worker))
    return any(worker.ident == ident and worker.stopping.is_set() for worker in workers)


def _can_stop(frame: FrameType) -> bool:
    if frame.f_globals.get("__name__", "").startswith((*_DELICATE, *_COLLECTING)):
        return False
    # The collector also runs libraries' callbacks, and the finalisers of other tests' objects.
    callbacks = [getattr(callback, "__code__", None) for callback in gc.callbacks]
    for caller, _ in traceback.walk_stack(frame):
        if caller.f_builtins is BUILTINS:
            break
        if caller.f_code.co_name == "__del__" or caller.f_code in callbacks:
            return False
    return True


def _peak_memory() -> int:
    """Give the most bytes of memory that the process has held, or 0 on Windows.

    Reading the current size would give up the GIL, and a value that grows can double at each turn.
    """
    if sys.platform == "win32":
        return 0
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _line_of(call: RunningCall) -> str:
    return contract_line(sys._current_frames().get(call[0]))


def _out_of_time(call: RunningCall) -> TimeLimitError:
    world = call[1].world
    return TimeLimitError(
        f"The call did not return within the time limit of {world.time_limit:g} s of CPU time. It "
        f"was at {_line_of(call)}. If that is no endless loop, raise {world.time_limit_setting}."
    )


def _out_of_memory(call: RunningCall) -> MemoryLimitError:
    return MemoryLimitError(
        f"The call took this process past {MEMORY_LIMIT / 2**30:g} GB of memory. It was at "
        f"{_line_of(call)}. Look there for something that grows without end."
    )


WATCHDOG = Watchdog()
