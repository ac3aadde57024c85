"""Threads that wake now and then, and end before the interpreter does.

A daemon thread that wakes while Python shuts down can crash the process, after its tests passed.
"""

import atexit
import threading
import weakref
from collections.abc import Callable

_EXITING = threading.Event()
_THREADS: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


def start_thread(name: str, work: Callable[[], None]) -> None:
    """`work` must return once `pause` gives False."""
    thread = threading.Thread(target=work, name=f"chainjig {name}", daemon=True)
    thread.start()
    _THREADS.add(thread)


def pause(seconds: float) -> bool:
    return not _EXITING.wait(seconds)


@atexit.register
def _end_threads() -> None:
    _EXITING.set()
    for thread in list(_THREADS):
        thread.join(1)
