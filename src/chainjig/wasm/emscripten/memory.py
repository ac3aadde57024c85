"""A program's linear memory."""

import ctypes

import wasmtime


class Memory:
    def __init__(self, store: wasmtime.Store, memory: wasmtime.Memory) -> None:
        self._store, self._memory = store, memory

    def _address(self, pointer: int) -> int:
        # Asked each time, as growing may move the memory. Pointers arrive as signed numbers.
        return ctypes.addressof(self._memory.data_ptr(self._store).contents) + pointer % 2**32

    def read(self, pointer: int, size: int) -> bytes:
        return ctypes.string_at(self._address(pointer), size)

    def dump(self) -> bytes:
        return self.read(0, self.size())

    def size(self) -> int:
        return self._memory.data_len(self._store)

    def read_string(self, pointer: int) -> bytes:
        return ctypes.string_at(self._address(pointer))

    def read_word(self, pointer: int) -> int:
        return int.from_bytes(self.read(pointer, 4), "little")

    def read_pairs(self, pointer: int, count: int) -> list[tuple[int, int]]:
        """An `iovec` array: where each buffer is, and its size."""
        cells = range(pointer, pointer + 8 * count, 8)
        return [(self.read_word(cell), self.read_word(cell + 4)) for cell in cells]

    def write(self, pointer: int, data: bytes) -> None:
        ctypes.memmove(self._address(pointer), data, len(data))

    def write_word(self, pointer: int, word: int) -> None:
        self.write(pointer, (word % 2**32).to_bytes(4, "little"))
