"""Answers most of a runtime's host calls in WebAssembly, as a call into Python takes microseconds.

The module below has a memory of its own, with the answers that Python has given to the commonest
hashes and to reads of the main trie. A write goes there too, and reaches the overlay before Python
next looks at storage. Whatever is large or odd goes straight to Python.

Word 0 of that memory is its first unused address, and word 1 the latest write that Python has not
seen. A table follows for each kind of question. A question's bytes, as a number modulo `_SLOTS`,
pick the slot that points to its record. A record has three words (the write before it, and the
sizes of its question and its answer), and then those two.
"""

import ctypes
import struct
from collections.abc import Callable, Iterable

import wasmtime

from chainjig.substrate.state.state import CHILDREN, Layer, Overlay, State

#: The slots in each table. The number is a prime, so that every byte of a question counts.
_SLOTS = 65_521
_TABLE_SIZE = 4 * _SLOTS
_STORAGE_TABLE = 8
#: The hashes whose answers are kept, with the sizes of their digests.
_HASHES = {"twox_64": 8, "twox_128": 16, "blake2_128": 16}
_RECORDS = _STORAGE_TABLE + (1 + len(_HASHES)) * _TABLE_SIZE
_PAGES = 128
_LARGEST = 2**16
#: If two states differ in more keys, it is quicker to forget all of storage.
_MOST_COMPARED = 100
_HEAD_SIZE, _read_head = 12, struct.Struct("<III").unpack_from
_PYTHONS = {
    "storage_get": "(param i64) (result i64)",
    "storage_set": "(param i64 i64)",
    "storage_clear": "(param i64)",
    **{f"hashing_{name}": "(param i64) (result i32)" for name in _HASHES},
}
_IMPORTS = "\n".join(
    f'(import "env" "ext_{name}_version_1" (func ${name} {signature}))'
    for name, signature in _PYTHONS.items()
)
_HASH_FUNCTIONS = "\n".join(
    f"""
  (func (export "ext_hashing_{name}_version_1") (param $data i64) (result i32)
    (local $slot i32) (local $record i32) (local $digest i32)
    (if (call $is_odd (local.get $data)) (then (return (call $hashing_{name} (local.get $data)))))
    (local.set $slot (call $slot (i32.const {_STORAGE_TABLE + index * _TABLE_SIZE})
      (local.get $data)))
    (if (local.tee $record (call $find (local.get $slot) (local.get $data)))
      (then (return (i32.wrap_i64 (call $give (local.get $record))))))
    (local.set $digest (call $hashing_{name} (local.get $data)))
    (call $learn (local.get $slot) (local.get $data)
      (i64.or (i64.const {size << 32}) (i64.extend_i32_u (local.get $digest))))
    (local.get $digest))"""
    for index, (name, size) in enumerate(_HASHES.items(), 1)
)

SHORTCUTS = f"""
(module
  (import "env" "memory" (memory $runtime 0))
  (import "env" "ext_allocator_malloc_version_1" (func $malloc (param i32) (result i32)))
  (import "env" "make_room" (func $make_room))
  {_IMPORTS}
  (memory $own (export "own") {_PAGES} {_PAGES})

  (func $size (param $span i64) (result i32)
    (i32.wrap_i64 (i64.shr_u (local.get $span) (i64.const 32))))
  ;; A span is odd if it is large, or so near the memory's end that a word may reach beyond it.
  (func $is_odd (param $span i64) (result i32)
    (i32.or
      (i64.ge_u (local.get $span) (i64.const {_LARGEST << 32}))
      (i64.gt_u
        (i64.add (i64.extend_i32_u (i32.wrap_i64 (local.get $span))) (i64.const {_LARGEST + 8}))
        (i64.shl (i64.extend_i32_u (memory.size $runtime)) (i64.const 16)))))
  (func $is_odd_key (param $key i64) (result i32)
    (if (call $is_odd (local.get $key)) (then (return (i32.const 1))))
    (i64.eq
      (i64.load $runtime (i32.wrap_i64 (local.get $key)))
      (i64.const {int.from_bytes(CHILDREN[:8], "little")})))

  (func $slot (param $table i32) (param $question i64) (result i32)
    (local $at i32) (local $left i32) (local $rest i64)
    (local.set $at (i32.wrap_i64 (local.get $question)))
    (local.set $left (i32.and (call $size (local.get $question)) (i32.const -4)))
    ;; The highest digits come first: the up to three bytes after the last whole word.
    (local.set $rest (i64.and
      (i64.load32_u $runtime (i32.add (local.get $at) (local.get $left)))
      (i64.sub
        (i64.shl
          (i64.const 1)
          (i64.and (i64.shr_u (local.get $question) (i64.const 29)) (i64.const 24)))
        (i64.const 1))))
    (loop $words
      (local.set $rest (i64.rem_u (local.get $rest) (i64.const {_SLOTS})))
      (if (local.get $left) (then
        (local.set $left (i32.sub (local.get $left) (i32.const 4)))
        (local.set $rest (i64.or
          (i64.shl (local.get $rest) (i64.const 32))
          (i64.load32_u $runtime (i32.add (local.get $at) (local.get $left)))))
        (br $words))))
    (i32.add (local.get $table) (i32.shl (i32.wrap_i64 (local.get $rest)) (i32.const 2))))

  ;; It gives the slot's record if that is this question's, and else 0.
  (func $find (param $slot i32) (param $question i64) (result i32)
    (local $record i32) (local $size i32) (local $done i32) (local $difference i64)
    (local.set $record (i32.load $own (local.get $slot)))
    (local.set $size (call $size (local.get $question)))
    (if (i32.or
          (i32.eqz (local.get $record))
          (i32.ne (i32.load $own offset=4 (local.get $record)) (local.get $size)))
      (then (return (i32.const 0))))
    (loop $words
      (local.set $difference (i64.xor
        (i64.load $own offset=12 (i32.add (local.get $record) (local.get $done)))
        (i64.load $runtime (i32.add (i32.wrap_i64 (local.get $question)) (local.get $done)))))
      ;; The count moves on to the first byte that differs.
      (local.set $done (i32.add
        (local.get $done)
        (i32.shr_u (i32.wrap_i64 (i64.ctz (local.get $difference))) (i32.const 3))))
      (if (i32.ge_u (local.get $done) (local.get $size)) (then (return (local.get $record))))
      (br_if $words (i64.eqz (local.get $difference))))
    (i32.const 0))

  (func $answer (param $record i32) (result i32)
    (i32.add
      (i32.add (local.get $record) (i32.const 12))
      (i32.load $own offset=4 (local.get $record))))
  ;; It copies a record's answer to the runtime's heap, and gives its span.
  (func $give (param $record i32) (result i64)
    (local $size i32) (local $copy i32)
    (local.set $copy (call $malloc (local.tee $size (i32.load $own offset=8 (local.get $record)))))
    (memory.copy $runtime $own (local.get $copy)
      (call $answer (local.get $record)) (local.get $size))
    (i64.or
      (i64.shl (i64.extend_i32_u (local.get $size)) (i64.const 32))
      (i64.extend_i32_u (local.get $copy))))

  ;; It makes a record whose answer is `$gap` bytes for the caller to fill, and then `$answer`.
  (func $record (param $slot i32) (param $question i64) (param $gap i32) (param $answer i64)
    (result i32) (local $record i32) (local $start i32)
    (if (i32.gt_u (i32.load $own (i32.const 0)) (i32.const {_PAGES * 2**16 - 3 * _LARGEST}))
      (then (call $make_room)))
    (local.set $record (i32.load $own (i32.const 0)))
    (i32.store $own (local.get $slot) (local.get $record))
    (i32.store $own offset=4 (local.get $record) (call $size (local.get $question)))
    (i32.store $own offset=8 (local.get $record)
      (i32.add (local.get $gap) (call $size (local.get $answer))))
    (memory.copy $own $runtime (i32.add (local.get $record) (i32.const 12))
      (i32.wrap_i64 (local.get $question)) (call $size (local.get $question)))
    (local.set $start (i32.add (call $answer (local.get $record)) (local.get $gap)))
    (memory.copy $own $runtime (local.get $start)
      (i32.wrap_i64 (local.get $answer)) (call $size (local.get $answer)))
    (i32.store $own (i32.const 0) (i32.add (local.get $start) (call $size (local.get $answer))))
    (local.get $record))
  (func $learn (param $slot i32) (param $question i64) (param $answer i64)
    (if (i32.eqz (call $is_odd (local.get $answer))) (then
      (drop (call $record
        (local.get $slot) (local.get $question) (i32.const 0) (local.get $answer))))))

  ;; The answer to a read is an `Option<Vec<u8>>`: `$header` has the `$gap` bytes before the value.
  (func $write (param $key i64) (param $header i64) (param $gap i32) (param $value i64)
    (local $record i32) (local $at i32)
    (local.set $record (call $record
      (call $slot (i32.const {_STORAGE_TABLE}) (local.get $key))
      (local.get $key) (local.get $gap) (local.get $value)))
    (local.set $at (call $answer (local.get $record)))
    (loop $bytes
      (i64.store8 $own (local.get $at) (local.get $header))
      (local.set $header (i64.shr_u (local.get $header) (i64.const 8)))
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (br_if $bytes (local.tee $gap (i32.sub (local.get $gap) (i32.const 1)))))
    (i32.store $own (local.get $record) (i32.load $own (i32.const 4)))
    (i32.store $own (i32.const 4) (local.get $record)))

  (func (export "ext_storage_get_version_1") (param $key i64) (result i64)
    (local $slot i32) (local $record i32) (local $answer i64)
    (if (call $is_odd_key (local.get $key)) (then (return (call $storage_get (local.get $key)))))
    (local.set $slot (call $slot (i32.const {_STORAGE_TABLE}) (local.get $key)))
    (if (local.tee $record (call $find (local.get $slot) (local.get $key)))
      (then (return (call $give (local.get $record)))))
    (local.set $answer (call $storage_get (local.get $key)))
    (call $learn (local.get $slot) (local.get $key) (local.get $answer))
    (local.get $answer))
  (func (export "ext_storage_set_version_1") (param $key i64) (param $value i64)
    (local $size i32) (local $mode i32)
    (if (i32.or (call $is_odd_key (local.get $key)) (call $is_odd (local.get $value)))
      (then (return (call $storage_set (local.get $key) (local.get $value)))))
    ;; A compact length has 1, 2 or 4 bytes, as its lowest two bits say.
    (local.set $size (call $size (local.get $value)))
    (local.set $mode (i32.add
      (i32.ge_u (local.get $size) (i32.const {2**6}))
      (i32.ge_u (local.get $size) (i32.const {2**14}))))
    (call $write
      (local.get $key)
      (i64.extend_i32_u (i32.or
        (i32.shl (i32.or (i32.shl (local.get $size) (i32.const 2)) (local.get $mode)) (i32.const 8))
        (i32.const 1)))
      (i32.add (i32.shl (i32.const 1) (local.get $mode)) (i32.const 1))
      (local.get $value)))
  (func (export "ext_storage_clear_version_1") (param $key i64)
    (if (call $is_odd_key (local.get $key)) (then (return (call $storage_clear (local.get $key)))))
    (call $write (local.get $key) (i64.const 0) (i32.const 1) (i64.const 0)))
  {_HASH_FUNCTIONS})
"""


class Shortcuts:
    """Python's side of that module: it takes the writes, and forgets what has gone out of date."""

    def attach(self, store: wasmtime.Store, memory: wasmtime.Memory) -> None:
        """Start on the module's own memory, with nothing known."""
        start = ctypes.addressof(memory.data_ptr(store).contents)
        self._bytes = memoryview((ctypes.c_ubyte * (_PAGES * 2**16)).from_address(start)).cast("B")
        self._words = self._bytes.cast("I")
        #: The overlay has every write below this address.
        self._taken = self._words[0] = _RECORDS
        # The answers are true of this layer, after so many of its changes.
        self._layer: Layer = Overlay(State()).top
        self._seen = 0
        #: The state under that layer, and the one that is equal to it with its changes, if any.
        self._base = State()
        self._settled: State | None = None

    def start_call(self, overlay: Overlay) -> None:
        """Forget the answers that do not hold for the overlay that the next call reads."""
        if overlay.top is not self._layer:
            if overlay.base is not self._settled:
                self._move_to(overlay.base)
            self._layer, self._seen, self._base = overlay.top, 0, overlay.base
        self._catch_up()

    def _move_to(self, state: State) -> None:
        """Forget all that may not be true of another state."""
        if (changed := state.changed_keys(self._settled or self._base, _MOST_COMPARED)) is None:
            self._clear(_STORAGE_TABLE + _TABLE_SIZE)
        elif self._settled:
            self._forget(changed)
        else:
            self._forget({*changed, *self._layer.touched[: self._seen]})

    def end_call(self, overlay: Overlay) -> None:
        """Move the call's last writes to the overlay, and note which state the answers now fit."""
        if self._words[1]:
            self._take_writes()
        self._settled = overlay.settled()

    def in_step(self, function: Callable[..., int | None]) -> Callable[..., int | None]:
        """Wrap a host function that reads or changes storage, to keep the answers true."""

        def call(*arguments: int) -> int | None:
            if self._words[1]:
                self._take_writes()
            result = function(*arguments)
            if len(self._layer.touched) != self._seen:
                self._catch_up()
            return result

        return call

    def make_room(self) -> None:
        """Move the writes to the overlay, and empty the module's memory, which is full."""
        self._take_writes()
        self._clear(_RECORDS)
        self._taken = self._words[0] = _RECORDS

    def _take_writes(self) -> None:
        words, first = self._words, self._taken
        record, words[1], self._taken = words[1], 0, words[0]
        records = self._bytes[first : words[0]].tobytes()
        writes: dict[bytes, bytes | None] = {}
        # The latest write comes first, and is the one that counts.
        while record:
            start = record - first + _HEAD_SIZE
            record, key_size, answer_size = _read_head(records, record - first)
            answer = start + key_size
            if (key := records[start:answer]) in writes:
                continue
            if answer_size == 1:
                writes[key] = None
            else:
                length_size = 1 << (records[answer + 1] & 3)
                writes[key] = records[answer + 1 + length_size : answer + answer_size]
        self._layer.update(writes)
        self._seen += len(writes)

    def _catch_up(self) -> None:
        """Forget the keys that Python has changed, as by an append or a rollback."""
        touched = self._layer.touched
        self._forget(touched[self._seen :])
        self._seen = len(touched)

    def _forget(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            self._words[_STORAGE_TABLE // 4 + int.from_bytes(key, "little") % _SLOTS] = 0

    def _clear(self, end: int) -> None:
        """Empty the tables up to an address. That of storage is the first."""
        self._bytes[_STORAGE_TABLE:end] = bytes(end - _STORAGE_TABLE)
