"""Threads that can be asked to stop, and that end before the interpreter does.

A daemon thread that wakes while Python shuts down can crash the process, after its tests passed.
"""

import atexit
import contextvars
import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS = 0.05


class Stopped(BaseException):
    """Ends the work of a thread that was asked to stop, as Ctrl-C ends the main thread's."""


class Worker(threading.Thread):
    """A thread whose long work calls `check_stop` or `pause` now and then."""

    def __init__(self, name: str, work: Callable[[], None]) -> None:
        super().__init__(name=f"chainjig {name}", daemon=True)
        self.stopping = threading.Event()
        self._work = work

    def run(self) -> None:
        """Do the work, and end quietly if it is stopped."""
        try:
            self._work()
        except Stopped:
            return

    def stop(self, seconds: float | None = None) -> None:
        """Ask the thread to stop, and wait for that, for at most `seconds` if they are given."""
        self.stopping.set()
        if self is not threading.current_thread():
            self.join(seconds)


def start_thread(name: str, work: Callable[[], None]) -> Worker:
    """Start a Worker that does `work`, and give it."""
    worker = Worker(name, work)
    worker.start()
    return worker


def check_stop() -> None:
    """Raise Stopped if this thread has been asked to stop. Call it between steps of long work."""
    thread = threading.current_thread()
    if isinstance(thread, Worker) and thread.stopping.is_set():
        raise Stopped


def pause(seconds: float) -> bool:
    """Sleep on a Worker. It gives False, at once, when the thread is asked to stop."""
    thread = threading.current_thread()
    assert isinstance(thread, Worker)
    return not thread.stopping.wait(seconds)


def raise_in_thread(ident: int, error: type[BaseException]) -> None:
    """Have a thread raise an exception where it now stands, as soon as it runs Python again."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(error))


def stoppable(wait: Callable[[], T]) -> T:
    """Call a function that blocks, such as a request, and leave it if this thread must stop."""
    if not isinstance(threading.current_thread(), Worker):
        return wait()
    outcome: Future[T] = Future()
    done = threading.Event()

    def work() -> None:
        try:
            outcome.set_result(wait())
        except BaseException as error:
            outcome.set_exception(error)
        done.set()

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    while not done.wait(_SECONDS_BETWEEN_LOOKS):
        check_stop()
    return outcome.result()


@atexit.register
def _end_threads() -> None:
    workers = [thread for thread in threading.enumerate() if isinstance(thread, Worker)]
    for worker in workers:
        worker.stopping.set()
    for worker in workers:
        worker.join(1)
