"""A runtime's code, compiled once and called many times."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import wasmtime

from chainjig.core.cache import cached, cached_json, digest
from chainjig.core.errors import ChainjigError, InputError, printable, shorten
from chainjig.core.progress import waiting
from chainjig.substrate.errors import CodecError, MissingExportError, RuntimeCallError
from chainjig.substrate.runtime.code import best_metadata, unpack
from chainjig.substrate.runtime.heap import ALLOCATOR, Heap
from chainjig.substrate.runtime.host import Host
from chainjig.substrate.runtime.shortcuts import SHORTCUTS, Shortcuts
from chainjig.substrate.scale.model import RuntimeVersion
from chainjig.substrate.scale.wire import Reader
from chainjig.substrate.state.state import Overlay, State
from chainjig.wasm.binary import constants_end
from chainjig.wasm.modules import AbortError, TooSlowError, load_module
from chainjig.wasm.raw import RawStore, last_words, ticking_engine
from chainjig.wasm.signals import interrupts_held, traps_caught

# This is sc-executor's default.
_DEFAULT_HEAP_PAGES = 2048
#: The seconds on the CPU that a call may take. A block on a chain has two.
TIME_LIMIT = 20.0
_loading = threading.RLock()


class _Thread(threading.local):
    is_calling = False


_this_thread = _Thread()


def runtime_of(code: bytes) -> "Runtime":
    """Give the runtime with this code. Threads that ask together wait for one compilation."""
    with _loading:
        return _loaded(code)


@contextlib.contextmanager
def calling() -> Iterator[None]:
    """Ready the process's signals for runtime calls. Around several, it saves each the cost."""
    if _this_thread.is_calling:
        yield
        return
    _this_thread.is_calling = True
    try:
        with interrupts_held(), traps_caught:
            yield
    finally:
        _this_thread.is_calling = False


class Runtime:
    """A compiled runtime. It keeps no state of a chain, so nodes and threads share it."""

    def __init__(self, code: bytes) -> None:
        self.code, self._key = code, digest(code)
        self.module = load_module(f"runtime {self._key}", self._compile, ticking_engine())
        self.imports = [(wanted.name or "", wanted.type) for wanted in self.module.imports]
        self.exports = {export.name for export in self.module.exports}
        for name in ("Core_version", "__heap_base"):
            if name not in self.exports:
                raise InputError(f"it is WebAssembly, but no Substrate runtime: it lacks {name}")
        self._idle: list[_Instance] = []

    def _compile(self) -> wasmtime.Module:
        wasm = unpack(self.code)
        try:
            with waiting("Compiling the runtime for this machine, once"):
                return wasmtime.Module(ticking_engine(), wasm)
        except wasmtime.WasmtimeError as error:
            cause = last_words(error)
            raise InputError(f"its WebAssembly is damaged or cut short: {cause}") from None

    @functools.cached_property
    def variables_start(self) -> int:
        """The address above its constants, or 0 if that is not known."""
        name = f"substrate/constants-{self._key}"
        return int(cached_json(name, lambda: constants_end(unpack(self.code))))

    @functools.cached_property
    def version(self) -> RuntimeVersion:
        """Its name and version numbers."""
        return RuntimeVersion.decode(self.call("Core_version"))

    @functools.cached_property
    def metadata_data(self) -> bytes:
        """Its encoded metadata, which is cached on disk."""

        def call(name: str, data: bytes = b"") -> bytes | None:
            return self.call(name, data) if name in self.exports else None

        def ask() -> bytes:
            return best_metadata(call, lambda: Reader(call("Metadata_metadata") or b"\0").sized())

        return cached(f"substrate/metadata-{self._key}", ask)

    def call(
        self,
        name: str,
        data: bytes = b"",
        overlay: Overlay | None = None,
        time_limit: float = TIME_LIMIT,
    ) -> bytes:
        """Call an exported function with encoded arguments, and give its encoded result.

        It reads and writes `overlay`. After an error that is half changed, and must be dropped.
        """
        if not _this_thread.is_calling:
            with calling():
                return self.call(name, data, overlay, time_limit)
        if name not in self.exports:
            raise MissingExportError(name)
        overlay = overlay or Overlay(State())
        stored = overlay.base.heap_pages
        pages = int.from_bytes(stored, "little") if stored else _DEFAULT_HEAP_PAGES
        instance = self._take_instance(pages)
        try:
            result = instance.call(name, data, overlay, time_limit)
        except BaseException as error:
            # A trap leaves the stack pointer where it was.
            instance.close()
            if isinstance(error, AbortError | RuntimeCallError | CodecError):
                raise instance.explain(name, error, time_limit) from None
            raise
        if instance.heap.has_grown():
            instance.close()
        else:
            self._idle.append(instance)
        return result

    def _take_instance(self, heap_pages: int) -> "_Instance":
        with contextlib.suppress(IndexError):
            while (instance := self._idle.pop()).heap_pages != heap_pages:
                instance.close()
            return instance
        try:
            return _Instance(self, heap_pages)
        except (wasmtime.WasmtimeError, wasmtime.Trap) as error:
            raise RuntimeCallError(f"The runtime does not start: {last_words(error)}.") from None


_loaded = functools.lru_cache(maxsize=8)(Runtime)


class _Instance:
    """One instance of a runtime, which serves one call at a time."""

    def __init__(self, runtime: Runtime, heap_pages: int) -> None:
        self._raw, self.heap, self.heap_pages = RawStore(), Heap(), heap_pages
        self._host = Host(self.heap, _version_of)
        self._shortcuts: Shortcuts | None = None
        store = self._raw.store
        table = wasmtime.Global(store, wasmtime.GlobalType(wasmtime.ValType.i32(), mutable=True), 0)
        memory: object = None
        # wasmtime has no public name for the kinds of thing that a module imports.
        ready: dict[str, Any] = {}
        for name, kind in runtime.imports:
            if isinstance(kind, wasmtime.MemoryType):
                memory = wasmtime.Memory(store, kind)
                ready = {name: memory, **self._fast_functions(memory, table)}
        for name, kind in runtime.imports:
            if isinstance(kind, wasmtime.FuncType) and name not in ready:
                ready[name] = self._host_function(name, kind)
        imports = [ready[name] for name, _ in runtime.imports if name in ready]
        self._exports = wasmtime.Instance(store, runtime.module, imports).exports(store)
        memory = memory or self._exports.get("memory")
        heap_base = self._exports["__heap_base"]
        if not isinstance(memory, wasmtime.Memory) or not isinstance(heap_base, wasmtime.Global):
            raise RuntimeCallError("The runtime has no memory, or no start for its heap.")
        # Pages cost nothing until they are used.
        most = memory.type(store).limits.max or 2**16
        memory.grow(store, min(heap_pages, most - memory.size(store)))
        table.set_value(
            store, self.heap.attach(store, memory, heap_base.value(store), runtime.variables_start)
        )
        self._entry_points: dict[str, wasmtime.Func] = {}

    def _host_function(self, name: str, signature: wasmtime.FuncType) -> wasmtime.Func:
        body = self._host.find(name)
        if self._shortcuts and "_storage_" in name:
            body = self._shortcuts.in_step(body)
        return self._raw.function(signature, body)

    def _fast_functions(self, memory: wasmtime.Memory, table: wasmtime.Global) -> dict[str, Any]:
        """Give the host functions that we have in WebAssembly, by name."""
        self._shortcuts = shortcuts = Shortcuts()
        store, found = self._raw.store, dict[str, Any](memory=memory, table=table)
        helpers: dict[str, Callable[..., None]] = {
            "refuse": self.heap.refuse,
            "make_room": shortcuts.make_room,
        }
        for module in map(_own_module, (ALLOCATOR, SHORTCUTS)):
            for wanted in module.imports:
                name, kind = wanted.name or "", wanted.type
                if isinstance(kind, wasmtime.FuncType) and name in helpers:
                    found[name] = self._raw.function(kind, helpers[name])
                elif isinstance(kind, wasmtime.FuncType) and name not in found:
                    found[name] = self._host_function(name, kind)
            imports = [found[wanted.name or ""] for wanted in module.imports]
            found |= wasmtime.Instance(store, module, imports).exports(store)
        shortcuts.attach(store, found["own"])
        return {name: function for name, function in found.items() if name.startswith("ext_")}

    def _entry_point(self, name: str) -> wasmtime.Func:
        if name not in self._entry_points:
            function = self._exports[name]
            if not isinstance(function, wasmtime.Func) or not self._is_api(function):
                raise RuntimeCallError("it is not a runtime API")
            self._entry_points[name] = function
        return self._entry_points[name]

    def _is_api(self, function: wasmtime.Func) -> bool:
        kind = function.type(self._raw.store)
        signature = list(map(str, kind.params)), list(map(str, kind.results))
        return signature == (["i32", "i32"], ["i64"])

    def call(self, name: str, data: bytes, overlay: Overlay, time_limit: float) -> bytes:
        function, depth = self._entry_point(name), len(overlay.marks)
        self._host.overlay = overlay
        self._host.messages.clear()
        self.heap.reset()
        if self._shortcuts:
            self._shortcuts.start_call(overlay)
        span = self._raw.call(function, self.heap.address_of(data), len(data), time_limit)
        if self._shortcuts:
            self._shortcuts.end_call(overlay)
        del self._host.overlay
        # A node drops the storage transactions that a call leaves open.
        while len(overlay.marks) > depth:
            overlay.rollback()
        return self.heap.read(span)

    def explain(self, name: str, error: Exception, time_limit: float) -> RuntimeCallError:
        said = shorten("\n".join(self._host.messages[-5:]), 2000)
        if isinstance(error, TooSlowError):
            cause = f"it had not returned after {time_limit:g} seconds, which is the time limit"
        elif isinstance(error, AbortError):
            cause = "it panicked" if said else f"it trapped ({error})"
        else:
            cause = str(error)
        words = f"{name} failed: {cause}." + (f" It said:\n{said}" if said else "")
        return RuntimeCallError(printable(words))

    def close(self) -> None:
        self._raw.close()


@functools.cache
def _own_module(text: str) -> wasmtime.Module:
    engine = ticking_engine()
    return load_module(f"runtime {text}", lambda: wasmtime.Module(engine, text), engine)


def _version_of(code: bytes) -> bytes | None:
    """Give some code's encoded version, or None. `System.set_code` asks before it takes it."""
    try:
        return runtime_of(code).call("Core_version")
    except ChainjigError:
        return None
