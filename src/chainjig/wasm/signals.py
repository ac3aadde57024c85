"""Keeps Ctrl-C and timeouts out of the calls that a program makes into Python."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_INTERRUPTS = [getattr(signal, name) for name in ("SIGINT", "SIGALRM") if hasattr(signal, name)]
_held: dict[int, Callable[[], object]] = {}
_allowed = threading.local()


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Run the handlers of any interrupts when the block ends.

    Python would run them on entering the program's next call to us. ctypes drops an exception
    that is raised there, and the program goes on with a result that we never gave.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers = {n: handler for n in _INTERRUPTS if callable(handler := signal.getsignal(n))}

    def hold(number: int, frame: FrameType | None) -> None:
        _held[number] = lambda: handlers[number](number, frame)
        if getattr(_allowed, "now", False):
            run_held_interrupts()

    try:
        for number in handlers:
            signal.signal(number, hold)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        run_held_interrupts()


@contextmanager
def interrupts_allowed() -> Iterator[None]:
    """Let interrupts through while a host function waits, as its caller turns errors into traps."""
    try:
        _allowed.now = True
        run_held_interrupts()
        yield
    finally:
        _allowed.now = False


def run_held_interrupts() -> None:
    if threading.current_thread() is threading.main_thread():
        for number in list(_held):
            _held.pop(number)()
