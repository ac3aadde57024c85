"""Makes the calls that may throw without leaving the program's own module.

Emscripten writes such a call as `invoke_*(slot, arguments)`, between clearing a flag in memory and
reading it. That passes through both modules of `shims`, and two tables. Where the slot is a
constant, we call a small function that calls the target and catches for it.
"""

import functools
import re

from chainjig.wasm.binary import NUMBER, Binary, Signature, assemble, leb128, number_at
from chainjig.wasm.emscripten.glue import import_names

_PUSH = rb"[\x20\x41\x42]%b" % NUMBER  # This is local.get or a constant.
_LOAD = rb"[\x28-\x35]%b%b" % (NUMBER, NUMBER)
_OPERATOR = rb"[\x6a-\x78]"  # These take two i32 and give one.
_TEE = rb"\x22%b" % NUMBER
#: Instructions that add one value to the stack, and touch nothing below it.
_VALUE = rb"%b(?:%b|%b|%b(?:%b)*%b)*" % (_PUSH, _LOAD, _TEE, _PUSH, _LOAD, _OPERATOR)
#: Any instruction that works on locals, memory or numbers.
_PLAIN = rb"[\x20-\x22\x41\x42]%b|[\x28-\x3e]%b%b|[\x1a\x1b\x45-\xc4]" % ((NUMBER,) * 3)


def call_directly(binary: Binary, glue: str, threw: int) -> None:
    """Rewrite each such call that has a plain form. `threw` is the address of the flag."""
    names = import_names(glue)
    invokes = {index for index, name in enumerate(binary.imports) if "invoke_" in names[name]}
    table, clearing = binary.table, assemble(f"(i32.store (i32.const {threw}) (i32.const 0))")
    # An `invoke_*` is among the first 128 functions, so its index is one byte.
    straight_to_a_call = re.compile(rb"((?:%b)*+)\x10([\x00-\x7f])" % _PLAIN)

    @functools.cache
    def guard(target: int) -> bytes:
        signature = binary.signature(target)
        stack = len(signature.params)
        arguments = "".join(f"(local.get {index})" for index in range(stack))
        # Global 0 is the stack pointer.
        code = assemble(f"""
            (local.set {stack} (global.get 0))
            (block (try_table (catch_all 0) (return (call {target} {arguments}))))
            (global.set 0 (local.get {stack}))
            (i32.store (i32.const {threw}) (i32.const 1))
            {signature.zeros}""")
        return b"\x10" + leb128(binary.add(signature, code, locals_of_i32=1))

    @functools.cache
    def rewritten(before: bytes, invoke: int) -> bytes | None:
        if invoke not in invokes:
            return None
        params, results = binary.signature(invoke)
        if (parts := _slot_and_arguments(len(params) - 1).fullmatch(before)) is None:
            return None
        target = table.get(number_at(parts[2])[0])
        if target is None or binary.signature(target) != Signature(params[1:], results):
            return None
        return parts[1] + parts[3] + guard(target)

    for function, body in list(binary.bodies.items()):
        pieces = body.split(clearing)
        for index, piece in enumerate(pieces[1:], 1):
            call = straight_to_a_call.match(piece)
            if call and (new := rewritten(call[1], call[2][0])):
                pieces[index] = new + piece[call.end() :]
        binary.bodies[function] = clearing.join(pieces)


@functools.cache
def _slot_and_arguments(count: int) -> re.Pattern[bytes]:
    return re.compile(rb"((?:%b)*?)\x41(%b)((?:%b){%d})" % (_PLAIN, NUMBER, _VALUE, count))
