"""Calls between Python and WebAssembly without wasmtime-py's wrappers, which cost 30 times more."""

import ctypes
import functools
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import wasmtime
from wasmtime import _ffi
from wasmtime._func import maybe_raise_last_exn

from chainjig.core.threads import check_stop, pause, start_thread
from chainjig.wasm.modules import AbortError, TooSlowError, engine
from chainjig.wasm.signals import run_held_interrupts

ffi: Any = _ffi

_TICK_SECONDS = 0.1
_ADDRESS = ctypes.c_size_t
# Arguments and results share an array of 16-byte slots, seen here as pairs of words.
_WORDS = ctypes.POINTER(ctypes.c_uint64)
_HOST_CALL = ctypes.CFUNCTYPE(_ADDRESS, _ADDRESS, _ADDRESS, _WORDS, _ADDRESS)
_ON_TICK = ctypes.CFUNCTYPE(_ADDRESS, _ADDRESS, _ADDRESS, _WORDS, _ADDRESS)
#: The type of a function that gives an address, and takes ctypes objects with no check of their
#: types.
_PLAIN_FUNCTION = ctypes.CFUNCTYPE(_ADDRESS)
_NO_FINALISER = ctypes.cast(0, ctypes.CFUNCTYPE(None, ctypes.c_void_p))
_Words: TypeAlias = "ctypes._Pointer[ctypes.c_uint64]"
# The high half of an i32's slot holds whatever was there before.
_MASKS = {"i32": 2**32 - 1}
_WHOLE = 2**64 - 1


@functools.cache
def ticking_engine() -> wasmtime.Engine:
    """Give the interruptible engine, with a thread that ticks it ten times a second."""
    ticking = engine(interruptible=True)

    def tick() -> None:
        while pause(_TICK_SECONDS):
            ticking.increment_epoch()

    start_thread("clock", tick)
    return ticking


def last_words(error: Exception) -> str:
    """Give the cause of an error of wasmtime's, which comes after a backtrace."""
    return str(error).strip().splitlines()[-1].strip()


def memory_start(store: wasmtime.Store, memory: wasmtime.Memory) -> Callable[[], int]:
    """Give a way to ask where a memory is, which may change as it grows."""
    return _memory_question("wasmtime_memory_data", store, memory)


def memory_size(store: wasmtime.Store, memory: wasmtime.Memory) -> Callable[[], int]:
    """Give a way to ask how many bytes a memory has."""
    return _memory_question("wasmtime_memory_data_size", store, memory)


def _memory_question(
    name: str, store: wasmtime.Store, memory: wasmtime.Memory
) -> Callable[[], int]:
    ask, pointer = _PLAIN_FUNCTION((name, ffi.dll)), ctypes.byref(memory._memory)
    # A store that is closed refuses to give its context.
    return lambda: ask(store._context(), pointer)


def fast_caller(store: wasmtime.Store, function: wasmtime.Func) -> Callable[..., int]:
    """Give a way to call a function that takes only i32 and gives one or nothing.

    It raises what wasmtime-py's own call would, but does not look the types up each time. Use it
    inside `traps_caught`. The function must not be called again while it runs.
    """
    signature = function.type(store)
    count = len(signature.params)
    if {str(kind) for kind in (*signature.params, *signature.results)} - {"i32"}:
        raise AbortError("it has a function with types that chainjig does not pass")
    slots: Any = (ctypes.c_int32 * (4 * count + 4))()
    trap = _ADDRESS()
    run = _PLAIN_FUNCTION(("wasmtime_func_call_unchecked", ffi.dll))
    rest = ctypes.byref(function._func), slots, _ADDRESS(count + 1), ctypes.byref(trap)

    def call(*arguments: int) -> int:
        if len(arguments) != count:
            raise AbortError(f"it has a function that takes {count} values, not {len(arguments)}")
        slots[0 : 4 * count : 4] = arguments
        if not (error := run(store._context(), *rest)) and not trap.value:
            return slots[0]  # type: ignore[no-any-return]
        stop = _stop(error, trap)
        maybe_raise_last_exn()
        raise stop

    return call


def _stop(error: int, trap: ctypes.c_size_t) -> Exception:
    """Take the error or the trap that a call gave."""
    if error:
        return wasmtime.WasmtimeError._from_ptr(_pointer(error, ffi.wasmtime_error_t))
    address, trap.value = trap.value, 0
    return wasmtime.Trap._from_ptr(_pointer(address, ffi.wasm_trap_t))


def _pointer(address: int, kind: Any) -> Any:
    return ctypes.cast(address, ctypes.POINTER(kind))


class RawStore:
    """A store whose calls have a time limit, and cross into Python with no wrappers.

    Use it inside `interrupts_held` and `traps_caught`. An error leaves it in no known state.
    """

    def __init__(self) -> None:
        self.store = wasmtime.Store(ticking_engine())
        self._context = self.store._context()
        self._error: BaseException | None = None
        self._deadline = float("inf")
        self._run = _PLAIN_FUNCTION(("wasmtime_func_call_unchecked", ffi.dll))
        self._slots, self._trapped = (ctypes.c_uint64 * 4)(), _ADDRESS()
        self._rest = self._slots, _ADDRESS(2), ctypes.byref(self._trapped)
        # ctypes frees a callback with its last reference.
        callback = _ON_TICK(self._on_tick)
        self._callbacks: list[object] = [callback]
        wanted = ffi.dll.wasmtime_store_epoch_deadline_callback.argtypes[1]
        on_tick = ctypes.cast(callback, wanted)
        ffi.wasmtime_store_epoch_deadline_callback(self.store.ptr(), on_tick, None, _NO_FINALISER)
        self.store.set_epoch_deadline(1)

    def function(self, signature: wasmtime.FuncType, body: Callable[..., Any]) -> wasmtime.Func:
        """Make a host function of `body`, which takes and gives unsigned integers.

        What it raises comes out of `call`.
        """
        masks = [_MASKS.get(str(param), _WHOLE) for param in signature.params]
        has_result = bool(signature.results)

        def with_any_arguments(env: int, caller: int, words: _Words, count: int) -> int:
            try:
                result = body(*[words[2 * index] & mask for index, mask in enumerate(masks)])
                if has_result:
                    words[0] = result
            except BaseException as error:
                return self._trap(error)
            return 0

        def with_one_word(env: int, caller: int, words: _Words, count: int) -> int:
            try:
                words[0] = body(words[0]) or 0
            except BaseException as error:
                return self._trap(error)
            return 0

        callback = _HOST_CALL(with_one_word if masks == [_WHOLE] else with_any_arguments)
        self._callbacks.append(callback)
        function = ffi.wasmtime_func_t()
        unchecked = ctypes.cast(callback, ffi.wasmtime_func_unchecked_callback_t)
        ffi.wasmtime_func_new_unchecked(
            self._context, signature.ptr(), unchecked, None, _NO_FINALISER, ctypes.byref(function)
        )
        return wasmtime.Func._from_raw(function)

    def call(self, function: wasmtime.Func, first: int, second: int, seconds: float) -> int:
        """Call a function that takes two i32 and gives an i64. Nothing here checks its type."""
        slots, trap = self._slots, self._trapped
        slots[0], slots[2] = first, second
        # This is time on the CPU, so that neither a busy machine nor a slow network counts.
        self._deadline = time.thread_time() + seconds
        error = self._run(self._context, ctypes.byref(function._func), *self._rest)
        if not (error or trap.value):
            return int(slots[0])
        stop = _stop(error, trap)
        raise self._error or AbortError(last_words(stop))

    def close(self) -> None:
        """Free the store's memory and its callbacks."""
        self.store.close()
        self._callbacks.clear()

    def _trap(self, error: BaseException) -> int:
        self._error = error
        return ctypes.cast(wasmtime.Trap("host error")._consume(), ctypes.c_void_p).value or 0

    def _on_tick(self, context: int, data: int, ticks: _Words, kind: int) -> int:
        try:
            run_held_interrupts()
            check_stop()
            if time.thread_time() > self._deadline:
                raise TooSlowError
        except BaseException as error:
            self._error = error
            return ctypes.cast(ffi.wasmtime_error_new(b"stopped"), ctypes.c_void_p).value or 0
        ticks[0] = 1
        return 0
