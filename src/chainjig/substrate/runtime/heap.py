"""A runtime's memory, and the allocator that the host must provide for it.

Like `FreeingBumpHeapAllocator` in sc-allocator, it keeps a free list for each power of two and
puts 8 bytes before each block. Its table lies in the memory itself, so that Python and the
WebAssembly below, which takes most calls, work on one heap: word 0 is the first unused address,
word 1 the memory's end, and word n the first free block of 2**n bytes.
"""

import ctypes

import wasmtime

from chainjig.substrate.errors import RuntimeCallError
from chainjig.wasm.raw import memory_size

_TABLE_SIZE = 128
_LARGEST_ORDER = 25
_LOW_HALF = 2**32 - 1

ALLOCATOR = f"""
(module
  (import "env" "memory" (memory 0))
  (import "env" "table" (global $table (mut i32)))
  (import "env" "refuse" (func $refuse (param i32)))
  (func $list (param $order i32) (result i32)
    (i32.add (global.get $table) (i32.shl (local.get $order) (i32.const 2))))
  (func (export "ext_allocator_malloc_version_1") (param $size i32) (result i32)
    (local $order i32) (local $block i32) (local $room i32)
    (if (i32.gt_u (local.get $size) (i32.const {2**_LARGEST_ORDER}))
      (then (call $refuse (local.get $size))))
    (local.set $order (select
      (i32.const 3)
      (i32.sub (i32.const 32) (i32.clz (i32.sub (local.get $size) (i32.const 1))))
      (i32.le_u (local.get $size) (i32.const 8))))
    (local.set $block (i32.load (call $list (local.get $order))))
    (if (local.get $block)
      (then (i32.store (call $list (local.get $order)) (i32.load (local.get $block))))
      (else
        (local.set $block (i32.load (global.get $table)))
        (local.set $room (i32.add (i32.shl (i32.const 1) (local.get $order)) (i32.const 8)))
        (if (i32.gt_u
              (local.get $room)
              (i32.sub (i32.load offset=4 (global.get $table)) (local.get $block)))
          (then (call $refuse (local.get $size))))
        (i32.store (global.get $table) (i32.add (local.get $block) (local.get $room)))))
    (i32.store offset=4 (local.get $block) (local.get $order))
    (i32.add (local.get $block) (i32.const 8)))
  (func (export "ext_allocator_free_version_1") (param $address i32)
    (local $block i32) (local $list i32)
    (local.set $block (i32.sub (local.get $address) (i32.const 8)))
    (local.set $list (call $list (i32.load offset=4 (local.get $block))))
    (i32.store (local.get $block) (i32.load (local.get $list)))
    (i32.store (local.get $list) (local.get $block))))
"""


class Heap:
    """The memory of a runtime's instance, as Python reads and allocates it.

    A "span" is how the runtime passes bytes: an address, with the length in the high half.
    """

    def attach(
        self, store: wasmtime.Store, memory: wasmtime.Memory, heap_base: int, variables: int
    ) -> int:
        """Set the heap up in an instance's memory, and give the address of the allocator's table.

        No call changes what is below `variables`, so `reset` leaves that out.
        """
        self._store, self._memory = store, memory
        self._size = memory_size(store, memory)
        self._look()
        self._first_size = len(self._bytes)
        table = -(-heap_base // 8) * 8
        if table + _TABLE_SIZE > self._first_size:
            raise RuntimeCallError("its heap starts beyond its memory")
        self._table = table // 4
        self._words[self._table] = table + _TABLE_SIZE
        self._words[self._table + 1] = min(self._first_size, _LOW_HALF)
        # Below the static data there is only the stack, which a call leaves empty.
        image = self._bytes[: table + _TABLE_SIZE].tobytes()
        self._image = image[variables:] if 0 < variables <= table else image.lstrip(b"\0")
        self._image_start = len(image) - len(self._image)
        return table

    def _look(self) -> None:
        size = self._size()
        start = ctypes.addressof(self._memory.data_ptr(self._store).contents)
        self._bytes = memoryview((ctypes.c_ubyte * size).from_address(start)).cast("B")
        self._words = self._bytes.cast("I")

    def has_grown(self) -> bool:
        """Tell whether the runtime has added pages, which `reset` cannot take back."""
        return self._size() != self._first_size

    def reset(self) -> None:
        """Put the static data and the allocator back as they were at the start.

        That stands for the fresh instance that a node gives each call, and costs far less.
        """
        self._bytes[self._image_start : self._image_start + len(self._image)] = self._image

    def _reach(self, end: int) -> None:
        self._look()
        if end > len(self._bytes):
            raise RuntimeCallError(f"it passed address {end:,}, which is beyond its memory")

    def at(self, address: int, size: int) -> bytes:
        """Give the `size` bytes at an address."""
        return self.read(size << 32 | address)

    def read(self, span: int) -> bytes:
        """Give the bytes in a span."""
        start = span & _LOW_HALF
        end = start + (span >> 32)
        if end > len(self._bytes):
            self._reach(end)
        return self._bytes[start:end].tobytes()

    def fill(self, span: int, data: bytes) -> None:
        """Write as much of `data` into a span as there is room for."""
        start, size = span & _LOW_HALF, span >> 32
        if start + size > len(self._bytes):
            self._reach(start + size)
        self._bytes[start : start + min(size, len(data))] = data[:size]

    def address_of(self, data: bytes) -> int:
        """Copy data to the heap, and give its address. The runtime must free it."""
        address = self.allocate(len(data))
        self._bytes[address : address + len(data)] = data
        return address

    def span_of(self, data: bytes) -> int:
        """Copy data to the heap, and give its span. The runtime must free it."""
        return len(data) << 32 | self.address_of(data)

    def allocate(self, size: int) -> int:
        """Reserve `size` bytes, and give their address."""
        words, table = self._words, self._table
        order = (size - 1).bit_length() if size > 8 else 3
        if order > _LARGEST_ORDER:
            self.refuse(size)
        if block := words[table + order]:
            words[table + order] = words[block >> 2]
        else:
            block = words[table]
            if (end := block + (1 << order) + 8) > words[table + 1]:
                self.refuse(size)
            words[table] = end
        words[(block >> 2) + 1] = order
        return block + 8

    def free(self, address: int) -> None:
        """Put an allocated block back on its free list."""
        words, block = self._words, address - 8
        free_list = self._table + words[(block >> 2) + 1]
        words[block >> 2], words[free_list] = words[free_list], block

    def refuse(self, size: int) -> None:
        """Raise the error for an allocation that is too large or finds no room."""
        if size > 2**_LARGEST_ORDER:
            raise RuntimeCallError(f"it asked for {size:,} bytes at once; a node allows 32 MiB")
        raise RuntimeCallError(
            f"it ran out of memory on asking for {size:,} bytes. A node gives it 128 MiB, or as "
            "many pages as the key :heappages says"
        )
