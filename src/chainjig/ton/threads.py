"""Lets any thread use a chain, the compiler and the TVM."""

import functools
import inspect
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

#: The one lock for all engines, as wasmtime's Python layer keeps its callbacks in globals.
_LOCK = threading.Lock()
_THREAD = threading.local()
_WHEN_FREE: deque[Callable[[], None]] = deque()
#: The stack of a thread that runs an engine. An engine may use 2 MB, which is more than some
#: threads have in all.
_STACK_SIZE = 2**24


def serialised(*, but: tuple[str, ...] = ()) -> Callable[[type[T]], type[T]]:
    """Make a class's public methods and setters hold its `_lock`, so that each acts as one step."""

    def locked(method: Callable[..., R]) -> Callable[..., R]:
        @functools.wraps(method)
        def holding(self: Any, /, *arguments: object, **named: object) -> R:
            with self._lock:
                return method(self, *arguments, **named)

        return holding

    def decorate(cls: type[T]) -> type[T]:
        for name, member in vars(cls).items():
            if inspect.isfunction(member) and not name.startswith("_") and name not in but:
                setattr(cls, name, locked(member))
            elif isinstance(member, property) and member.fset:
                setattr(cls, name, member.setter(locked(member.fset)))
        return cls

    return decorate


def in_turn(call: Callable[[], T]) -> T:
    """Make a call that uses an engine: alone, and on a native stack that is large enough."""
    if getattr(_THREAD, "has_turn", False):
        return call()
    try:
        with _LOCK:
            is_main = threading.current_thread() is threading.main_thread()
            return _with_turn(call) if is_main else _on_a_large_stack(call)
    finally:
        _catch_up()


def when_free(action: Callable[[], None]) -> None:
    """Run an action now, or leave it to the thread inside an engine, so teardown never waits."""
    _WHEN_FREE.append(action)
    _catch_up()


def _catch_up() -> None:
    if _WHEN_FREE and _LOCK.acquire(blocking=False):
        try:
            while _WHEN_FREE:
                _WHEN_FREE.popleft()()
        finally:
            _LOCK.release()


def _with_turn(call: Callable[[], T]) -> T:
    try:
        _THREAD.has_turn = True
        return call()
    finally:
        _THREAD.has_turn = False


def _on_a_large_stack(call: Callable[[], T]) -> T:
    from concurrent.futures import Future

    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(_with_turn(call))
        except BaseException as error:
            outcome.set_exception(error)

    usual = threading.stack_size(_STACK_SIZE)
    try:
        threading.Thread(target=work, name="chainjig TON engine").start()
    except RuntimeError:
        # Python 3.12.0 to 3.12.2 start no thread once the main one has ended.
        work()
    finally:
        threading.stack_size(usual)
    return outcome.result()
