"""A build that is ready to start, and a running copy of it."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

import wasmtime

from chainjig.core.cache import cached_json, digest
from chainjig.core.progress import waiting
from chainjig.wasm.emscripten.glue import Layout, read_layout
from chainjig.wasm.emscripten.shims import Shims
from chainjig.wasm.emscripten.system import Memory, System
from chainjig.wasm.modules import AbortError, TooDeepError, UnknownLayoutError, engine, load_module
from chainjig.wasm.raw import fast_caller, last_words
from chainjig.wasm.signals import run_held_interrupts, traps_caught

#: The version of a cached layout. Raise it with any change to what `read_layout` gives.
_LAYOUT_FORMAT = 1
#: The size of the program's stack. It is large enough that wasmtime's own stack, which has a guard,
#: runs out first.
_STACK_SIZE = 2**24


class Build:
    """A program in machine code, with the two modules of its shims."""

    def __init__(
        self,
        label: str,
        key: str,
        read_wasm: Callable[[], bytes],
        read_glue: Callable[[], str],
        *,
        has_clock: bool = True,
    ) -> None:
        """Load the program, or raise UnknownLayoutError.

        The readers are called only for what the cache lacks.
        """

        def compile_program() -> wasmtime.Module:
            wasm = read_wasm()
            with waiting(f"Compiling {label} for this machine, once"):
                return wasmtime.Module(engine(), wasm)

        try:
            self.module = load_module(key, compile_program)
            self.layout: Layout = cached_json(
                f"wasm/{digest(key, _LAYOUT_FORMAT)}", lambda: read_layout(read_glue(), self.module)
            )
            self.shims = Shims(self.layout, has_clock=has_clock)
            self.forwarders = _load_text(self.shims.forwarders())
            self.bodies = _load_text(self.shims.bodies())
        except wasmtime.WasmtimeError as error:
            raise UnknownLayoutError(f"wasmtime refuses it: {str(error).splitlines()[0]}") from None


def _load_text(text: str) -> wasmtime.Module:
    return load_module(text, lambda: wasmtime.Module(engine(), text))


class Process:
    """A running copy of a build.

    After an AbortError its memory is in no known state: close it and start another.
    """

    def __init__(self, build: Build) -> None:
        store = self._store = wasmtime.Store(engine())
        self._system = System(build.layout["fatal_snippets"])
        #: How often each import crossed into Python, which is slow.
        self.host_calls: Counter[str] = Counter()
        #: The function that is called now and then as the program runs, with the addresses of its
        #: stack.
        self.on_heartbeat: Callable[[range], None] = lambda stack: None
        self._lent = range(0)
        self._callers: dict[str, Callable[..., int]] = {}
        forwarders: Any = wasmtime.Instance(store, build.forwarders, []).exports(store)
        shimmed = {function["name"] for function in build.shims.functions}
        imports = [
            forwarders[name] if (name := wanted["name"]) in shimmed else self._host(**wanted)
            for wanted in build.layout["imports"]
        ]
        exports: Any = wasmtime.Instance(store, build.module, imports).exports(store)
        self._exports = {
            name: exports.get(short) for name, short in build.layout["exports"].items()
        }
        memory, self._table = self._exports["wasmMemory"], self._exports["wasmTable"]
        self.memory = Memory(store, memory)
        self._system._attach(self.memory)
        helpers = [self._exports[name] for name in build.shims.helpers]
        heartbeat = self._function(["i32"], [], self._beat)
        bodies: Any = wasmtime.Instance(
            store, build.bodies, [self._table, forwarders["table"], memory, heartbeat, *helpers]
        ).exports(store)
        bodies["start"](store)
        self.call("wasm_call_ctors")
        # A build's own stack is small and unguarded: deep recursion overwrites its static data.
        top = self._allocate(_STACK_SIZE) + _STACK_SIZE
        self._stack_top = top - top % 16
        self.call("emscripten_stack_restore", self._stack_top)

    def _host(self, name: str, params: list[str], results: list[str]) -> wasmtime.Func:
        implementation = getattr(self._system, name, functools.partial(_missing, name))

        def counted(*arguments: Any) -> Any:
            self.host_calls[name] += 1
            return implementation(*arguments)

        return self._function(params, results, counted)

    def _function(self, params: list[str], results: list[str], body: Any) -> wasmtime.Func:
        kinds = ([getattr(wasmtime.ValType, kind)() for kind in side] for side in (params, results))
        return wasmtime.Func(self._store, wasmtime.FuncType(*kinds), body)

    def has(self, name: str) -> bool:
        """Tell whether the program exports this."""
        return name in self._exports

    def arity(self, name: str) -> int:
        """Count the parameters of an export."""
        return len(self._exports[name].type(self._store).params)

    def call(self, name: str, *arguments: int) -> int:
        """Call an export that takes and gives only i32."""
        with traps_caught:
            return self._call(name, *arguments)

    def ask(self, name: str, *arguments: int) -> bytes:
        """Call an export that gives a new string, which is then freed."""
        with traps_caught:
            if not (pointer := self._call(name, *arguments)):
                raise AbortError("it ran out of memory")
            text = self.memory.read_string(pointer)
            self._call("free", pointer)
        return text

    def _call(self, name: str, *arguments: int) -> int:
        if name not in self._callers:
            self._callers[name] = fast_caller(self._store, self._exports[name])
        try:
            return self._callers[name](*arguments)
        except (wasmtime.Trap, wasmtime.WasmtimeError) as trap:
            reason = last_words(trap)
            raise (TooDeepError if "stack exhausted" in reason else AbortError)(reason) from None

    def function_pointer(self, parameters: int, callback: Callable[..., None]) -> int:
        """Give a pointer through which the program calls `callback` with some i32."""
        function = self._function(["i32"] * parameters, [], callback)
        return self._table.grow(self._store, 1, function)  # type: ignore[no-any-return]

    def _beat(self, stack_pointer: int) -> None:
        # Here wasmtime passes an exception on, so a long run can be interrupted.
        run_held_interrupts()
        self.on_heartbeat(range(stack_pointer, self._stack_top))

    def _allocate(self, size: int) -> int:
        pointer = self.call("malloc", size)
        if not pointer:
            raise AbortError("it ran out of memory")
        return pointer

    def new_string(self, text: bytes) -> int:
        """Copy bytes into the program's memory as a C string, which the caller must free."""
        pointer = self._allocate(len(text) + 1)
        self.memory.write(pointer, text + b"\0")
        return pointer

    def lend_strings(self, *texts: str) -> list[int]:
        """Give the addresses of ASCII texts, which last until the next loan, as malloc is slow."""
        data = ("\0".join(texts) + "\0").encode("ascii")
        if len(data) > len(self._lent):
            self.call("free", self._lent.start)
            start = self._allocate(2 * len(data))
            self._lent = range(start, start + 2 * len(data))
        self.memory.write(self._lent.start, data)
        addresses = [self._lent.start]
        for text in texts[:-1]:
            addresses.append(addresses[-1] + len(text) + 1)
        return addresses

    def close(self) -> None:
        """Free its memory. Nothing else would, as wasmtime keeps our callbacks, which keep us."""
        self._store.close()


def _missing(name: str, *arguments: object) -> NoReturn:
    raise AbortError(f"it called {name}, which chainjig does not provide")
