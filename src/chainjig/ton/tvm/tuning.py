"""Changes to the emulator's WebAssembly that save time and leave its results as they are.

They rest on the addresses and function indexes of one build, which we know by its hash. Any other
build runs as it is. tests/ton/tvm/test_tuning.py holds the two to the same bytes.
"""

import hashlib
import inspect
from pathlib import Path

from chainjig.core.cache import digest
from chainjig.ton.tvm.emulator import SEEN_BITS, SET_BRIEF, SET_SEEN
from chainjig.wasm.binary import Binary, Signature, assemble
from chainjig.wasm.emscripten.direct_calls import call_directly

#: The build in @ton/sandbox 0.41.0.
_KNOWN = "0c17fcac030b6871e96cc34d002223e5fb839af00c5b96cc461fbf9e71b0e75a"

# These are addresses in the build's memory.
_THREW, _VERBOSITY, _FORMAT_OF_A_BYTE, _RUNNING_VM = 2158764, 1612296, 10483, 1843336
# These are ours, in the first kilobyte, which Emscripten leaves unused.
_WANTS_BRIEF, _IS_BRIEF, _CHARACTER, _ITS_SLICE, _TIME = 1000, 1001, 1002, 1008, 1016
_PARAMETERS, _SEEN, _IS_NEW, _STRETCH = 400, 984, 988, 992
# These are the indexes of its functions.
_ENTRY_POINTS = 3176, 5750
_COMPUTE_PHASE, _VM_STEP, _END_OF_CHILD = 3903, 8792, 8790
_PUSH_BACK, _APPEND_SLICE, _JSON_STRING, _SNPRINTF = 708, 110, 749, 532
_JSON_FLOAT, _APPEND_FLOAT = 3938, 1691
_LOOKUP_REF, _DELETE_CELL = 559, 90
_LOG_CLOCK, _CLOCK_TIME_GET = 218, 74
#: The number of the config's parameters that are cached, each in 12 bytes.
_RECALLED = 48
_TAKES_I32 = Signature(b"\x7f", b"")
_SCRAMBLER = "(i64.const 0x9e3779b97f4a7c15)"

#: The functions that write to a brief log too, as we read their lines.
_ALWAYS_LOGGED = {
    # These print and mark, and tell how a run or a child ended.
    *range(6822, 6846), 3894, 7855, 8790, 8791,
    # These are TRY, THROW, and all that reads or saves a control register.
    *range(9222, 9227), *range(9239, 9255),
    # These read c7, check signatures and send: all of tonops.cpp but its loads and stores.
    2477, 3916, 3917, *range(8854, 8867), *range(8889, 8960), 8962, *range(8964, 8974),
    # These are shifts, POW2 and the uses of NaN, which later versions changed.
    2432, 2433, 5446, 5452, 5547, 5660, 5803,
    # INDEX can read the previous blocks, and ENDXC can make a library cell.
    6169, 6196, 4411,
}  # fmt: skip


def tuned(wasm: bytes, glue: str) -> bytes:
    """Give a faster form of the build that we know, and any other as it is."""
    if hashlib.sha256(wasm).hexdigest() != _KNOWN:
        return wasm
    binary = Binary(wasm)
    _drop_the_nodes_log(binary)
    _allow_a_brief_log(binary)
    _tell_new_paths(binary)
    _recall_parameters(binary)
    _write_text_faster(binary)
    call_directly(binary, glue, _THREW)
    return binary.to_wasm()


def tuning_key() -> str:
    """Give a digest of the code that tunes, so that no stale machine code is loaded."""
    files = inspect.getfile(tuned), inspect.getfile(Binary), inspect.getfile(call_directly)
    return digest(SEEN_BITS, SET_BRIEF, SET_SEEN, *(Path(file).read_bytes() for file in files))


def _drop_the_nodes_log(binary: Binary) -> None:
    """Turn off the node's own debug log, which prints whole cells and which we never read."""
    setting = f"(i32.store (i32.const {_VERBOSITY}) (i32.const %d))"
    for function in _ENTRY_POINTS:
        binary.replace(function, setting % 4, setting % 0)


def _allow_a_brief_log(binary: Binary) -> None:
    """Add a flag that keeps most instructions out of the log.

    An instruction logs itself if bit 0 of the VM's `log_mask` is set. Most now test our flag too.
    """
    wanted, is_brief = (f"(i32.load8_u (i32.const {flag}))" for flag in (_WANTS_BRIEF, _IS_BRIEF))
    test = assemble("i32.load8_u offset=88 (i32.and (i32.const 1))")
    with_our_flag = test + assemble(f"{is_brief} i32.gt_u")
    for function in binary.bodies.keys() - _ALWAYS_LOGGED:
        binary.bodies[function] = binary.bodies[function].replace(test, with_our_flag)
    setter = assemble(f"(i32.store8 (i32.const {_WANTS_BRIEF}) (local.get 0))")
    binary.export(SET_BRIEF, binary.add(_TAKES_I32, setter))
    # Each line asks for the time, and that is our heartbeat. With no lines, each step must ask.
    beat = f"(drop (call {_CLOCK_TIME_GET} (i32.const 1) (i64.const 1) (i32.const {_TIME})))"
    binary.prepend(_LOG_CLOCK, f"{beat} (return (i64.load (i32.const {_TIME})))")
    # The first step is always logged, so that an empty log still means that no code ran.
    has_stepped = "(i64.ne (i64.load offset=56 (local.get 0)) (i64.const 0))"
    choice = f"(i32.store8 (i32.const {_IS_BRIEF}) (i32.and {wanted} {has_stepped}))"
    binary.prepend(_VM_STEP, f"{choice} (if {wanted} (then {beat}))")


def _tell_new_paths(binary: Binary) -> None:
    """Have the log tell whether a child VM went a way that none went before.

    While there is a table of bits, each step of a child VM sets one for its last 21 places. In
    place of the child's count of steps, the log then has the hash of its last stretch, whose lowest
    bit tells whether any bit was new.
    """
    table, stretch = f"(i32.load (i32.const {_SEEN}))", f"(i64.load (i32.const {_STRETCH}))"
    # A VM has its code at 4, its steps at 56 and its parent at 240. A slice has its cell at 12
    # and its offset at 28, and a cell has a part of its hash at 32.
    code = "(i32.load offset=4 (local.get 0))"
    cell = f"(i64.load offset=32 (i32.load offset=12 {code}))"
    place = f"(i64.add {cell} (i64.load32_u offset=28 {code}))"
    spare_bits = 64 - SEEN_BITS.bit_length() + 1
    note_step = f"""
        (if (i32.eqz (i32.load offset=240 (local.get 0))) (then return))
        (if (i64.eqz (i64.load offset=56 (local.get 0))) (then
            (i64.store (i32.const {_STRETCH}) (i64.const 0))
            (i32.store (i32.const {_IS_NEW}) (i32.const 0))))
        (i64.store (i32.const {_STRETCH})
            (i64.xor (i64.shl {stretch} (i64.const 3)) (i64.mul {place} {_SCRAMBLER})))
        (local.set 1
            (i32.wrap_i64 (i64.shr_u (i64.mul {stretch} {_SCRAMBLER}) (i64.const {spare_bits}))))
        (local.set 2
            (i32.add {table} (i32.shl (i32.shr_u (local.get 1) (i32.const 5)) (i32.const 2))))
        (local.set 3 (i32.or (i32.load (local.get 2)) (i32.shl (i32.const 1) (local.get 1))))
        (if (i32.ne (local.get 3) (i32.load (local.get 2))) (then
            (i32.store (local.get 2) (local.get 3))
            (i32.store (i32.const {_IS_NEW}) (i32.const 1))))"""
    noting = binary.add(_TAKES_I32, assemble(note_step), locals_of_i32=3)
    binary.prepend(_VM_STEP, f"(if {table} (then (call {noting} (local.get 0))))")
    steps = "(i64.load offset=56 (local.get 5))"
    news = f"(i64.or (i64.shl {stretch} (i64.const 1)) (i64.load32_u (i32.const {_IS_NEW})))"
    binary.replace(
        _END_OF_CHILD, f"(local.set 10 {steps})", f"(local.set 10 (select {news} {steps} {table}))"
    )
    setter = assemble(f"(i32.store (i32.const {_SEEN}) (local.get 0))")
    binary.export(SET_SEEN, binary.add(_TAKES_I32, setter))


def _recall_parameters(binary: Binary) -> None:
    """Cache the config's parameters, which each call looks up again, some of them twice.

    Outside the VM, where a look-up costs no gas, we keep the last cell that each small key gave,
    with a part of the hash of the dictionary's root.
    """
    look_up = binary.add(binary.signature(_LOOKUP_REF), b"")
    binary.bodies[look_up] = binary.bodies[_LOOKUP_REF]
    # It takes the place for its result, the dictionary, the key, and the key's size. A dictionary
    # has its root at 8 and its size of keys at 12. A key is an address and an offset in bits.
    root, key = "(i32.load offset=8 (local.get 1))", "(i32.load (i32.load (local.get 2)))"
    number, root_hash = f"(i32.rotl {key} (i32.const 8))", f"(i64.load offset=32 {root})"
    kept = "(i32.load offset=8 (local.get 4))"

    def count(cell: str, change: int) -> str:
        references = f"(i32.add (i32.load offset=4 {cell}) (i32.const {change}))"
        return f"(i32.store offset=4 {cell} {references})"

    where_it_is_a_parameter = f"""
        (block $other
            (br_if $other (i32.load (i32.const {_RUNNING_VM})))
            (br_if $other (i32.ne (local.get 3) (i32.const 32)))
            (br_if $other (i32.ne (i32.load offset=12 (local.get 1)) (i32.const 32)))
            (br_if $other (i32.or (i32.eqz {root}) (i32.load offset=4 (local.get 2))))
            (br_if $other (i32.ge_u {number} (i32.const {_RECALLED})))
            (local.set 4 (i32.add (i32.const {_PARAMETERS}) (i32.mul {number} (i32.const 12))))
            (if (i64.ne (i64.load (local.get 4)) {root_hash}) (then
                (call {look_up} (local.get 0) (local.get 1) (local.get 2) (local.get 3))
                (if {kept} (then
                    {count(kept, -1)}
                    (if (i32.eqz (i32.load offset=4 {kept})) (then (call {_DELETE_CELL} {kept})))))
                (i64.store (local.get 4) {root_hash})
                (i32.store offset=8 (local.get 4) (i32.load (local.get 0)))))
            (if {kept} (then {count(kept, 1)}))
            (i32.store (local.get 0) {kept})
            return)"""
    binary.prepend(_LOOKUP_REF, where_it_is_a_parameter)


def _write_text_faster(binary: Binary) -> None:
    """Add quick paths to the functions that write logs, base64, hex and JSON."""
    # A transaction fills a megabyte for its log with zeros, and reads only what it then writes.
    zeroing = "(memory.fill (local.get 7) (i32.const 0) (local.get 4))"
    binary.replace(_COMPUTE_PHASE, f"(if (local.get 4) (then {zeroing}))", "")
    # An answer has the time that it took, which our clock makes zero. Spelling a float is slow.
    binary.replace(
        _JSON_FLOAT, f"(drop (call {_APPEND_FLOAT} (local.get 0) (local.get 3)))", _append("0")
    )
    # Base64 is written with std::string::push_back. A long string is its address, its size, and
    # its room with the top bit set.
    where_there_is_room = """
        (local.set 2 (i32.load offset=4 (local.get 0)))
        (local.set 3 (i32.load offset=8 (local.get 0)))
        (local.set 4 (i32.add (local.get 2) (i32.const 1)))
        (if (i32.and (i32.lt_s (local.get 3) (i32.const 0))
                (i32.lt_u (local.get 4) (i32.and (local.get 3) (i32.const 0x7fffffff))))
            (then
                (i32.store16 (i32.add (i32.load (local.get 0)) (local.get 2))
                    (i32.and (local.get 1) (i32.const 0xff)))
                (i32.store offset=4 (local.get 0) (local.get 4))
                return))
        (local.set 3 (local.tee 4 (local.tee 2 (i32.const 0))))"""
    binary.prepend(_PUSH_BACK, where_there_is_room)
    # A log with stacks has each byte of each cell from snprintf(out, room, "%02x", arguments).
    byte = "(i32.load8_u (local.get 3))"
    digits = (
        _hex_digit(f"(i32.shr_u {byte} (i32.const 4))"),
        _hex_digit(f"(i32.and {byte} (i32.const 15))"),
    )
    where_it_is_a_byte = f"""
        (if (i32.eq (local.get 2) (i32.const {_FORMAT_OF_A_BYTE})) (then
            (if (i32.and (i32.gt_u (local.get 1) (i32.const 2))
                    (i32.eq {byte} (i32.load (local.get 3))))
                (then
                    (i32.store8 (local.get 0) {digits[0]})
                    (i32.store16 offset=1 (local.get 0) {digits[1]})
                    (return (i32.const 2))))))"""
    binary.prepend(_SNPRINTF, where_it_is_a_byte)
    # JSON is escaped byte by byte. We copy a text whole if it is ASCII with no quote, backslash or
    # zero, as our parser takes line breaks as they are. Local 2 goes back over it, 16 at a time.
    start, size = "(i32.load (local.get 1))", "(i32.load offset=4 (local.get 1))"
    chunk = f"(v128.load (i32.add {start} (local.get 2)))"
    is_special = f"(i8x16.le_s {chunk} (i8x16.splat (i32.const 0)))"
    for character in b'"\\':
        is_this = f"(i8x16.eq {chunk} (i8x16.splat (i32.const {character})))"
        is_special = f"(v128.or {is_special} {is_this})"
    quote = _append('"')
    where_it_is_plain = f"""
        (block $escape
            (br_if $escape (i32.lt_u (local.tee 2 {size}) (i32.const 16)))
            (loop $next
                (local.set 2 (select (i32.sub (local.get 2) (i32.const 16)) (i32.const 0)
                    (i32.gt_u (local.get 2) (i32.const 16))))
                (br_if $escape (v128.any_true {is_special}))
                (br_if $next (local.get 2)))
            {quote} (drop (call {_APPEND_SLICE} (local.get 0) (local.get 1))) {quote}
            (return (local.get 0)))
        (local.set 2 (i32.const 0))"""
    binary.prepend(_JSON_STRING, where_it_is_plain)


def _append(character: str) -> str:
    """Give the instructions that add a character to the string builder in local 0."""
    return f"""
        (i32.store8 (i32.const {_CHARACTER}) (i32.const {ord(character)}))
        (i64.store (i32.const {_ITS_SLICE}) (i64.const {1 << 32 | _CHARACTER}))
        (drop (call {_APPEND_SLICE} (local.get 0) (i32.const {_ITS_SLICE})))"""


def _hex_digit(number: str) -> str:
    starts = f"(i32.const {ord('0')}) (i32.const {ord('a') - 10})"
    return f"(i32.add {number} (select {starts} (i32.lt_u {number} (i32.const 10))))"
