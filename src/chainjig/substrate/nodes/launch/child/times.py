"""Puts `time`, `datetime` and asyncio's timers on the virtual clock."""

from __future__ import annotations

import asyncio
import ctypes
import datetime
import functools
import gc
import sys
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Iterator
from types import FrameType
from typing import Any

from .clock import SECOND, Clock, nanoseconds
from .loaded import is_library, replace_everywhere

#: A loop of sleeps this short, repeated this often with no traffic, is taken to watch a flag. It
#: then wakes once a second. The limits are wider for libraries, whose servers all have such loops.
_OWN_IDLE_LOOP, _LIBRARY_IDLE_LOOP = (0.02, 2000), (0.1, 20)


class _Loops(threading.local):
    """One thread's loops of short sleeps."""

    def __init__(self) -> None:
        #: For each place in the code, how many sleeps came in a row and when the last one ends.
        self.streaks: dict[tuple[int, int], tuple[int, int]] = {}
        #: The futures that end the added sleep of the thread's tasks.
        self.resting: set[asyncio.Future[None]] = set()

    def rest(self, clock: Clock, seconds: float, caller: FrameType) -> int:
        """Give the nanoseconds to add to a sleep, which is none unless its loop is idle."""
        in_library = is_library(caller.f_code.co_filename)
        longest, most = _LIBRARY_IDLE_LOOP if in_library else _OWN_IDLE_LOOP
        if seconds > longest:
            return 0
        now, place = clock.now(), (id(caller.f_code), caller.f_lasti)
        count, last_end = self.streaks.get(place, (0, now))
        count = count + 1 if now - last_end < SECOND // 100 else 0
        end = now + nanoseconds(seconds)
        rest = -end % SECOND if count > most else 0
        self.streaks[place] = count, end + rest
        return rest


_loops = _Loops()


def note_traffic() -> None:
    """Note that this thread has used a socket, so that its loops are idle no longer."""
    _loops.streaks.clear()
    while _loops.resting:
        _end_rest(_loops.resting.pop())


def _end_rest(rest: asyncio.Future[None]) -> None:
    if not rest.done() and not rest.get_loop().is_closed():
        rest.set_result(None)


def install(clock: Clock, real_nonces_in: str) -> None:
    """Replace the functions. `time_ns` stays real in the package `real_nonces_in`, if any."""
    _patch_time(clock, real_nonces_in)
    _patch_datetime()
    _patch_asyncio(clock, clock.now() - time.monotonic_ns())


def _patch_time(clock: Clock, real_nonces_in: str) -> None:
    read, real_sleep, real_time_ns = clock.read, time.sleep, time.time_ns
    origin = clock.now() - time.monotonic_ns()

    def time_ns() -> int:
        package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        return real_time_ns() if real_nonces_in and package == real_nonces_in else read()

    def sleep(seconds: float) -> None:
        if seconds > 0:
            rest = _loops.rest(clock, float(seconds), sys._getframe(1))
            clock.sleep_until(clock.now() + nanoseconds(seconds) + rest)
        else:
            real_sleep(seconds)
            read()

    def now_by_default(real: Callable[[float], object]) -> Callable[..., object]:
        return lambda seconds=None: real(read() / SECOND if seconds is None else seconds)

    real_strftime, real_asctime = time.strftime, time.asctime
    replacements: dict[str, Callable[..., object]] = {
        "time": lambda: read() / SECOND,
        "time_ns": time_ns,
        "monotonic": lambda: (read() - origin) / SECOND,
        "monotonic_ns": lambda: read() - origin,
        "perf_counter": lambda: (read() - origin) / SECOND,
        "perf_counter_ns": lambda: read() - origin,
        "sleep": sleep,
        "localtime": now_by_default(time.localtime),
        "gmtime": now_by_default(time.gmtime),
        "ctime": now_by_default(time.ctime),
        "asctime": lambda *moment: real_asctime(*moment or [time.localtime()]),
        "strftime": lambda form, *moment: real_strftime(form, *moment or [time.localtime()]),
    }
    replace_everywhere({getattr(time, n): _as_builtin(n, new) for n, new in replacements.items()})


class _Builtin(functools.partial):  # type: ignore[type-arg]
    """A function that acts as a builtin does: it is no method in a class, and pickles by name."""

    __name__: str

    def __get__(self, instance: object, owner: object = None) -> _Builtin:
        return self

    def __reduce__(self) -> str:
        return self.__name__


def _as_builtin(name: str, function: Callable[..., object]) -> _Builtin:
    builtin = _Builtin(function)
    vars(builtin).update(__name__=name, __qualname__=name, __module__="time")
    return builtin


def _patch_datetime() -> None:
    """Patch the classes themselves, as extensions such as pydantic's refuse subclasses."""

    def now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> object:
        return cls.fromtimestamp(time.time(), tz)

    def utcnow(cls: type[datetime.datetime]) -> object:
        return cls.now(datetime.timezone.utc).replace(tzinfo=None)  # noqa: UP017

    def today(cls: type[datetime.date]) -> object:
        return cls.fromtimestamp(time.time())

    methods: dict[str, Any] = {"now": now, "utcnow": utcnow, "today": today}
    for name, method in methods.items():
        kind = datetime.date if name == "today" else datetime.datetime
        (members,) = gc.get_referents(vars(kind))
        members[name] = classmethod(method)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _patch_asyncio(clock: Clock, origin: int) -> None:
    """Patch asyncio's sleep and timers, and have uvloop's users get asyncio's loop.

    The loop itself needs no change: it reads `time.monotonic`, and waits in a selector.
    """
    real_sleep: Callable[..., Awaitable[object]] = asyncio.sleep
    real_call_at: Callable[..., asyncio.TimerHandle] = asyncio.BaseEventLoop.call_at
    timeouts: weakref.WeakValueDictionary[tuple[int, int], asyncio.TimerHandle]
    timeouts = weakref.WeakValueDictionary()

    @functools.wraps(real_sleep)
    async def sleep(delay: float, *args: object, **kwargs: object) -> object:
        if delay > 0 and (extra := _loops.rest(clock, delay, sys._getframe(1))):
            loop, resting = asyncio.get_running_loop(), _loops.resting
            rest = loop.create_future()
            resting.add(rest)
            timer = loop.call_later(extra / SECOND, _end_rest, rest)
            try:
                await rest
            finally:
                timer.cancel()
                resting.discard(rest)
        return await real_sleep(delay, *args, **kwargs)

    def call_at(
        loop: object, when: float, callback: object, *args: object, **kwargs: object
    ) -> object:
        timer = real_call_at(loop, when, callback, *args, **kwargs)
        # These callbacks end sleeps.
        if getattr(callback, "__name__", "") not in ("_set_result_unless_cancelled", "_end_rest"):
            timeouts[threading.get_ident(), id(timer)] = timer
        return timer

    def deadlines() -> Iterator[tuple[int, int]]:
        for (thread, _), timer in list(timeouts.items()):
            if not timer.cancelled():
                yield thread, origin + nanoseconds(timer.when())

    replace_everywhere({real_sleep: sleep, real_call_at: call_at}, asyncio.BaseEventLoop)
    clock.other_timeouts = deadlines
    # Other loops wait in C, where the clock cannot see them.
    sys.modules["uvloop"] = _AsUvloop()  # type: ignore[assignment]
    if sys.platform == "win32":
        asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())


class _AsUvloop:
    """A stand-in for the module uvloop, with asyncio's own loop."""

    __name__, __spec__ = "uvloop", asyncio.__spec__
    Loop = new_event_loop = asyncio.SelectorEventLoop
    run = staticmethod(asyncio.run)

    def install(self) -> None:
        return

    @property
    def EventLoopPolicy(self) -> object:  # noqa: N802
        return asyncio.DefaultEventLoopPolicy
