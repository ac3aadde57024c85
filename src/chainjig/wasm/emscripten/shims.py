"""The imports that we implement in WebAssembly, as they are called too often for Python.

Emscripten runs C++ exceptions through JavaScript: any call that may throw goes out through an
`invoke_*` import and back, over a thousand times in the smallest get-method. Those need the
program's table and memory, which exist only once it has its imports. So there are two modules:
`forwarders` gives the program imports that jump through a table, and `bodies` then fills it.
"""

from chainjig.wasm.emscripten.glue import Function, Layout

# These are the fields of the header that lies before a thrown object, as offsets back from it.
_HEADER, _TYPE, _DESTRUCTOR, _RETHROWN, _ADJUSTED = 24, 20, 16, 11, 8
_FIRST, _THROWN = "(local.get 0)", "(global.get $thrown)"

#: The exports that the bodies call, and their types.
_HELPERS = {
    "emscripten_stack_get_current": "(result i32)",
    "emscripten_stack_restore": "(param i32)",
    "setThrew": "(param i32 i32)",
    "malloc": "(param i32) (result i32)",
    "cxa_can_catch": "(param i32 i32 i32) (result i32)",
    "cxa_is_pointer_type": "(param i32) (result i32)",
    "cxa_get_exception_ptr": "(param i32) (result i32)",
    "cxa_increment_exception_refcount": "(param i32)",
    "cxa_decrement_exception_refcount": "(param i32)",
    "emscripten_tempret_set": "(param i32)",
}


def _field(pointer: str, offset: int) -> str:
    return f"(i32.sub {pointer} (i32.const {offset}))"


def _signature(params: list[str], results: list[str]) -> str:
    return f"(param {' '.join(params)}) (result {' '.join(results)})"


def _arguments(start: int, stop: int) -> str:
    return "".join(f"(local.get {index})" for index in range(start, stop))


# Caught exceptions nest, so their pointers form a stack, in a block that `$start` allocates.
_TOP = "(global.get $caught)"
_PUSH_CAUGHT = f"""
    (global.set $caught (i32.add {_TOP} (i32.const 4))) (i32.store {_TOP} {_FIRST})
    (i32.store8 {_field(_FIRST, _RETHROWN)} (i32.const 0))"""
_POP_CAUGHT = f"""
    (global.set $caught (i32.sub {_TOP} (i32.const 4)))
    (global.set $thrown (i32.const 0)) (call $setThrew (i32.const 0) (i32.const 0))"""
_NOW_IN_MS = "(f64.const 1.7e12)"
_BEATS_BETWEEN_CALLS = 2**16
_BEAT = f"""
    (global.set $beats (i32.add (global.get $beats) (i32.const 1)))
    (if (i32.eqz (i32.rem_u (global.get $beats) (i32.const {_BEATS_BETWEEN_CALLS})))
        (then (call $heartbeat (call $emscripten_stack_get_current))))"""

_BODIES = {
    "cxa_throw": f"""
        (i32.store {_field(_FIRST, _TYPE)} (local.get 1))
        (i32.store {_field(_FIRST, _DESTRUCTOR)} (local.get 2))
        (i32.store {_field(_FIRST, _ADJUSTED)} (i32.const 0))
        (global.set $thrown {_FIRST}) (throw $cpp)""",
    "resumeException": f"""
        (if (i32.eqz {_THROWN}) (then (global.set $thrown {_FIRST}))) (throw $cpp)""",
    "cxa_rethrow": f"""
        (global.set $thrown (i32.load {_TOP}))
        (i32.store8 {_field(_THROWN, _RETHROWN)} (i32.const 1)) (throw $cpp)""",
    "cxa_begin_catch": f"""{_PUSH_CAUGHT}
        (call $cxa_increment_exception_refcount {_FIRST}) (call $cxa_get_exception_ptr {_FIRST})""",
    "cxa_end_catch": f"(i32.load {_TOP}) {_POP_CAUGHT} (call $cxa_decrement_exception_refcount)",
    "cxa_uncaught_exceptions": "(i32.const 0)",
    "llvm_eh_typeid_for": _FIRST,
    "getTempRet0": "(global.get $high)",
    "setTempRet0": f"(global.set $high {_FIRST})",
    # The TVM asks for the time with every line of its log.
    "clock_time_get": f"""{_BEAT}
        (i64.store (local.get {{last}}) (i64.const 1700000000000000000)) (i32.const 0)""",
    "emscripten_date_now": _NOW_IN_MS,
    "emscripten_get_now": _NOW_IN_MS,
    "emscripten_get_now_is_monotonic": "(i32.const 1)",
    "emscripten_get_heap_max": "(i32.const 0x80000000)",
    "emscripten_resize_heap": f"""
        (i32.ne (i32.const -1) (memory.grow (i32.sub
            (i32.add (i32.shr_u {_FIRST} (i32.const 16)) (i32.const 1)) (memory.size))))""",
    "environ_sizes_get": f"""
        (i32.store {_FIRST} (i32.const 0)) (i32.store (local.get 1) (i32.const 0)) (i32.const 0)""",
    "environ_get": "(i32.const 0)",
    # These only prepare to print dates, or tidy up.
    **dict.fromkeys(("tzset_js", "gmtime_js", "localtime_js", "emscripten_log"), ""),
    **dict.fromkeys(("munmap_js", "fd_close", "syscall_fcntl64"), "(i32.const 0)"),
}
# Older builds leave exception objects to the host. We never free one, so host such a build
# only for one job.
_OLDER_BODIES = {
    "cxa_allocate_exception": f"""
        (i32.add (call $malloc (i32.add {_FIRST} (i32.const {_HEADER}))) (i32.const {_HEADER}))""",
    "cxa_free_exception": "",
    "cxa_begin_catch": f"""{_PUSH_CAUGHT}
        (if (call $cxa_is_pointer_type (i32.load {_field(_FIRST, _TYPE)}))
            (then (return (i32.load {_FIRST}))))
        (select (i32.load {_field(_FIRST, _ADJUSTED)}) {_FIRST}
            (i32.load {_field(_FIRST, _ADJUSTED)}))""",
    "cxa_end_catch": _POP_CAUGHT,
}


class Shims:
    """The text of the two modules for one build. `functions` are the imports that they fill."""

    def __init__(self, layout: Layout, *, has_clock: bool = True) -> None:
        # A program that never asks for the time beats with each call that may throw.
        self._beat = "" if has_clock else _BEAT
        self._exports = layout["exports"]
        self._older = "cxa_get_exception_ptr" not in self._exports
        self._fixed = _BODIES | _OLDER_BODIES if self._older else _BODIES
        self.functions = [
            function
            for function in layout["imports"]
            if function["name"] in self._fixed
            or function["name"].startswith(("invoke_", "cxa_find_matching_catch_"))
        ]
        #: The exports that `bodies` imports after its tables, memory and heartbeat, in order.
        self.helpers = {name: kind for name, kind in _HELPERS.items() if name in self._exports}
        for function in self.functions:
            if name := self._splitter(function):
                self.helpers[name] = _signature(function["params"], function["results"])

    def _splitter(self, function: Function) -> str | None:
        """Name the export that joins the halves of an `invoke_*`'s 64-bit values, if any.

        A build with no 64-bit parameters passes them in halves.
        """
        name = function["name"].replace("invoke_", "dynCall_")
        return (
            name if name.startswith("dynCall_") and "j" in name and name in self._exports else None
        )

    def forwarders(self) -> str:
        """Give the text of the module whose exports jump through a table."""
        parts = [f'(table (export "table") {len(self.functions)} funcref)']
        for index, function in enumerate(self.functions):
            signature = _signature(function["params"], function["results"])
            arguments = _arguments(0, len(function["params"]))
            jump = f"(call_indirect {signature} {arguments} (i32.const {index}))"
            parts.append(f'(func (export "{function["name"]}") {signature} {jump})')
        return f"(module {' '.join(parts)})"

    def bodies(self) -> str:
        """Give the text of the module that fills that table."""
        parts = [f'(import "" "" (table ${name} 0 funcref))' for name in ("program", "forwarded")]
        parts.append('(import "" "" (memory 0)) (import "" "" (func $heartbeat (param i32)))')
        parts += [f'(import "" "" (func ${name} {kind}))' for name, kind in self.helpers.items()]
        state = "thrown", "caught", "high", "beats"
        parts += [f"(global ${name} (mut i32) (i32.const 0))" for name in state]
        parts.append("(tag $cpp)")
        parts.append('(func (export "start") (global.set $caught (call $malloc (i32.const 4096))))')
        for function in self.functions:
            signature = _signature(function["params"], function["results"])
            parts.append(f"(func $shim_{function['name']} {signature} {self._body(function)})")
        names = " ".join(f"$shim_{function['name']}" for function in self.functions)
        return f"(module {' '.join(parts)} (elem (table $forwarded) (i32.const 0) func {names}))"

    def _body(self, function: Function) -> str:
        name, count = function["name"], len(function["params"])
        if name in self._fixed:
            return self._fixed[name].replace("{last}", str(count - 1))
        return self._invoke(function) if name.startswith("invoke_") else self._match(count)

    def _invoke(self, function: Function) -> str:
        params, results = function["params"], function["results"]
        if splitter := self._splitter(function):
            call = f"(call ${splitter} {_arguments(0, len(params))})"
        else:
            target = f"{_signature(params[1:], results)} {_arguments(1, len(params))} {_FIRST}"
            call = f"(call_indirect $program {target})"
        return f"""
            (local $stack i32) {self._beat}
            (local.set $stack (call $emscripten_stack_get_current))
            (block $threw (try_table (catch $cpp $threw) (return {call})))
            (call $emscripten_stack_restore (local.get $stack))
            (call $setThrew (i32.const 1) (i32.const 0))
            {"".join(f"({result}.const 0)" for result in results)}"""

    def _match(self, clauses: int) -> str:
        """Give the thrown object, and beside it the type of the first clause that takes it."""
        tests = "".join(
            f"""(br_if $found (i32.or (i32.eqz {clause}) (i32.eq {clause} (local.get $type))))
            (if (call $cxa_can_catch {clause} (local.get $type) {_field(_THROWN, _ADJUSTED)})
                (then (local.set $type {clause}) (br $found)))"""
            for clause in (f"(local.get {index})" for index in range(clauses))
        )
        give_type = "global.set $high" if self._older else "call $emscripten_tempret_set"
        return f"""
            (local $type i32) (local.set $type (i32.load {_field(_THROWN, _TYPE)}))
            (i32.store {_field(_THROWN, _ADJUSTED)} {_THROWN})
            (block $found {tests}) ({give_type} (local.get $type)) {_THROWN}"""
