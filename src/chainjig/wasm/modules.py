"""The engines, their errors, and machine code that is compiled once for each user and machine."""

import atexit
import functools
import importlib.metadata
import platform
import sys
from collections.abc import Callable

import wasmtime
from wasmtime._managed import Managed

from chainjig.core.cache import cached, digest
from chainjig.wasm.signals import learn_handlers

# wasmtime takes at most 2 MB, and it must fit well inside the thread's own stack.
_NATIVE_STACK = 2**20 if sys.platform == "win32" else 2**21


@atexit.register
def _leave_the_rest_to_the_system() -> None:
    """Turn off wasmtime's finalisers at exit.

    Python may clear wasmtime's modules before it frees the objects whose finalisers use them.
    """
    Managed.__del__ = lambda self: None  # type: ignore[method-assign]


def _new_engine(*, interruptible: bool, uses_signals: bool) -> wasmtime.Engine:
    config = wasmtime.Config()
    config.epoch_interruption = interruptible
    config.signals_based_traps = uses_signals
    config.wasm_exceptions = True
    config.max_wasm_stack = _NATIVE_STACK
    return wasmtime.Engine(config)


@functools.cache
def _uses_signals() -> bool:
    return learn_handlers(lambda: _new_engine(interruptible=False, uses_signals=True))


@functools.cache
def engine(*, interruptible: bool = False) -> wasmtime.Engine:
    """Give the engine, whose code must run inside `traps_caught`. Interruptible code is slower."""
    return _new_engine(interruptible=interruptible, uses_signals=_uses_signals())


@functools.cache
def _toolchain() -> tuple[str, ...]:
    return importlib.metadata.version("wasmtime"), platform.system(), platform.machine()


def load_module(
    key: str, compile_module: Callable[[], wasmtime.Module], on: wasmtime.Engine | None = None
) -> wasmtime.Module:
    """Give a module from the cache, or compile it. `on` is its engine, if not the usual one.

    `key` must change whenever the module's source or its engine does.
    """
    loaded = []

    def runs_here(machine_code: bytes) -> bool:
        # wasmtime refuses code that was made for another CPU, as in a cache restored in CI.
        try:
            loaded.append(wasmtime.Module.deserialize(on or engine(), machine_code))
        except wasmtime.WasmtimeError:
            return False
        return True

    def build() -> bytes:
        loaded.append(compile_module())
        return bytes(loaded[-1].serialize())

    cached(f"wasm/{digest(key, *_toolchain(), _uses_signals())}", build, is_current=runs_here)
    return loaded[-1]


class UnknownLayoutError(Exception):
    """A build that is not laid out as those that we know."""


class AbortError(Exception):
    """The program gave up."""


class TooDeepError(AbortError):
    """The program ran out of stack."""


class TooSlowError(AbortError):
    """The program ran past its time limit."""
