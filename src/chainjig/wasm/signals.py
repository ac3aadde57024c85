"""Signals around calls into WebAssembly: holding Ctrl-C back, and catching traps.

wasmtime learns of a trap from a signal. Whoever installs a handler later, as pytest does with
faulthandler, gets that signal first and takes it for a crash. Code that checks for its traps needs
no signal, but it slows TON's emulator by a tenth and takes twice as long to compile. So we put
wasmtime's handlers back for each call.
"""

import _signal  # type: ignore[import-not-found]
import ctypes
import functools
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TypeAlias

_INTERRUPTS = [
    int(getattr(signal, name)) for name in ("SIGINT", "SIGALRM") if hasattr(signal, name)
]
_held: dict[int, Callable[[], object]] = {}
_allowed = threading.local()
#: This is room for a `struct sigaction`, whose first field is the handler.
_ACTION = ctypes.c_size_t * 32
_Action: TypeAlias = "ctypes.Array[ctypes.c_size_t]"
_wasmtimes_actions: dict[int, _Action] = {}


class interrupts_held:  # noqa: N801
    """A block that holds interrupts back, and runs their handlers when it ends.

    Python would run them on entering the program's next call to us. ctypes drops an exception that
    is raised there, and the program goes on with a result that we never gave.
    """

    __slots__ = ("_handlers",)

    def __enter__(self) -> None:
        self._handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
        if threading.current_thread() is not threading.main_thread():
            return
        try:
            # `signal` wraps these functions in conversions to enums, which take ten times as long.
            for number in _INTERRUPTS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _signal.signal(number, self._hold)
        except BaseException:
            self.__exit__()
            raise

    def _hold(self, number: int, frame: FrameType | None) -> None:
        _held[number] = functools.partial(self._handlers[number], number, frame)
        if getattr(_allowed, "now", False):
            run_held_interrupts()

    def __exit__(self, *error: object) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)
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
    """Run the handlers of the interrupts that were held back, in the main thread only."""
    if _held and threading.current_thread() is threading.main_thread():
        for number in list(_held):
            _held.pop(number)()


@functools.cache
def _sigaction() -> Callable[[int, "_Action | None", _Action], int]:
    return ctypes.PyDLL(None).sigaction


def _swap(number: int, new: "_Action | None" = None) -> _Action:
    """Give a signal's present action, and install a new one if that is given."""
    old = _ACTION()
    _sigaction()(number, new, old)
    return old


def learn_handlers(make_engine: Callable[[], object]) -> bool:
    """Note the handlers that wasmtime installs with its first engine, and say if it was seen to.

    It is not seen to on macOS and Windows, or if the program has used wasmtime before.
    """
    if sys.platform == "linux" and not _wasmtimes_actions:
        numbers = signal.SIGILL, signal.SIGSEGV, signal.SIGFPE, signal.SIGBUS
        before = {number: _swap(number)[0] for number in numbers}
        make_engine()
        for number in numbers:
            if (action := _swap(number))[0] != before[number]:
                _wasmtimes_actions[number] = action
    return bool(_wasmtimes_actions)


class _TrapsCaught:
    """The block around each call into WebAssembly, which installs wasmtime's handlers.

    Others get their handlers back when the last call ends.
    """

    def __init__(self) -> None:
        self._lock, self._calls = threading.Lock(), 0
        self._displaced: dict[int, _Action] = {}

    def __enter__(self) -> None:
        with self._lock:
            self._calls += 1
            for number, action in _wasmtimes_actions.items():
                if (other := _swap(number, action))[0] != action[0]:
                    self._displaced[number] = other

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._calls -= 1
            while self._displaced and not self._calls:
                _swap(*self._displaced.popitem())


traps_caught = _TrapsCaught()
