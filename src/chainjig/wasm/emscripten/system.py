"""The operating system that a program sees: its memory, its files, its output and some entropy."""

import ctypes
import os
import posixpath
import stat
from typing import NoReturn

import wasmtime

from chainjig.wasm.modules import AbortError
from chainjig.wasm.raw import memory_start


class Memory:
    """A program's memory, read and written by address with no check of bounds."""

    def __init__(self, store: wasmtime.Store, memory: wasmtime.Memory) -> None:
        self._store, self._memory, self._start = store, memory, memory_start(store, memory)

    def _address(self, pointer: int) -> int:
        # Pointers arrive as signed numbers.
        return self._start() + pointer % 2**32

    def read(self, pointer: int, size: int) -> bytes:
        """Give `size` bytes from an address."""
        return ctypes.string_at(self._address(pointer), size)

    def dump(self) -> bytes:
        """Give a copy of the whole memory."""
        return self.read(0, self.size())

    def size(self) -> int:
        """Give the memory's present size in bytes."""
        return self._memory.data_len(self._store)

    def read_string(self, pointer: int) -> bytes:
        """Give the bytes from an address up to the next zero."""
        return ctypes.string_at(self._address(pointer))

    def read_word(self, pointer: int) -> int:
        """Give the unsigned 32-bit number at an address."""
        return int.from_bytes(self.read(pointer, 4), "little")

    def read_pairs(self, pointer: int, count: int) -> list[tuple[int, int]]:
        """Read an `iovec` array: where each buffer is, and its size."""
        cells = range(pointer, pointer + 8 * count, 8)
        return [(self.read_word(cell), self.read_word(cell + 4)) for cell in cells]

    def write(self, pointer: int, data: bytes) -> None:
        """Copy bytes to an address."""
        ctypes.memmove(self._address(pointer), data, len(data))

    def write_word(self, pointer: int, word: int) -> None:
        """Write a 32-bit number at an address."""
        self.write(pointer, (word % 2**32).to_bytes(4, "little"))


# These are WASI's numbers for errors.
_INVALID, _NO_SUCH_FILE = 28, 44
_STAT_SIZE, _MODE_AT, _SIZE_AT = 112, 12, 40
_KEPT_OUTPUT = 2000


class System:
    """The system calls of one process. Each public method is the import of that name."""

    _memory: Memory

    def __init__(self, fatal_snippets: list[int]) -> None:
        self._fatal_snippets = fatal_snippets
        self._files: dict[str, bytes] = {}
        self._open: list[str] = ["stdin", "stdout", "stderr"]
        self._positions: dict[int, int] = {}
        self._output = b""

    def _attach(self, memory: Memory) -> None:
        self._memory = memory

    def abort(self, *status: int) -> NoReturn:
        """Raise AbortError with the last that the program printed."""
        raise AbortError(self._output.decode(errors="replace").strip() or "it gave no reason")

    abort_js = proc_exit = abort

    def emscripten_asm_const_int(self, snippet: int, signature: int, arguments: int) -> int:
        """Stand in for a snippet of JavaScript: abort, or give a random word."""
        if snippet in self._fatal_snippets:
            self._output = self._memory.read_string(self._memory.read_word(arguments))
            self.abort()
        # The other snippets are libsodium's source of random words.
        return int.from_bytes(os.urandom(4), signed=True)

    def random_get(self, pointer: int, size: int) -> int:
        """Fill a buffer with random bytes."""
        self._memory.write(pointer, os.urandom(size))
        return 0

    getentropy = random_get

    def emscripten_log_formatted(self, flags: int, text: int) -> None:
        """Keep a line of the program's log, for the message of an abort."""
        self._print(self._memory.read_string(text))

    def fd_write(self, file: int, buffers: int, count: int, written: int) -> int:
        """Keep what is written to any file, for the message of an abort."""
        data = b"".join(
            self._memory.read(*pair) for pair in self._memory.read_pairs(buffers, count)
        )
        self._print(data)
        self._memory.write_word(written, len(data))
        return 0

    def _print(self, data: bytes) -> None:
        self._output = (self._output + data)[-_KEPT_OUTPUT:]

    def emscripten_fs_load_embedded_files(self, table: int) -> None:
        """Read the files that are built into the program, its only ones."""
        while name := self._memory.read_word(table):
            size, content = self._memory.read_word(table + 4), self._memory.read_word(table + 8)
            self._files[self._path(name)] = self._memory.read(content, size)
            table += 12

    def _path(self, pointer: int) -> str:
        return posixpath.normpath("/" + self._memory.read_string(pointer).decode().lstrip("/"))

    def syscall_openat(self, folder: int, path: int, *options: int) -> int:
        """Open an embedded file, and give its descriptor or a negative error."""
        if self._path(path) not in self._files:
            return -_NO_SUCH_FILE
        self._open.append(self._path(path))
        return len(self._open) - 1

    def _stat(self, path: str, out: int) -> int:
        is_folder = any(name.startswith(path.rstrip("/") + "/") for name in self._files)
        if path not in self._files and not is_folder:
            return -_NO_SUCH_FILE
        self._memory.write(out, bytes(_STAT_SIZE))
        self._memory.write_word(
            out + _MODE_AT, (stat.S_IFDIR if is_folder else stat.S_IFREG) | 0o555
        )
        self._memory.write_word(out + _SIZE_AT, len(self._files.get(path, b"")))
        return 0

    def syscall_stat64(self, path: int, out: int) -> int:
        """Write the kind and size of what a path names."""
        return self._stat(self._path(path), out)

    syscall_lstat64 = syscall_stat64

    def syscall_newfstatat(self, folder: int, path: int, out: int, flags: int) -> int:
        """Write the kind and size of what a path names, whatever the folder."""
        return self._stat(self._path(path), out)

    def syscall_fstat64(self, file: int, out: int) -> int:
        """Write the kind and size of an open file."""
        return self._stat(self._open[file], out)

    def syscall_readlinkat(self, *arguments: int) -> int:
        """Answer that the path is no link."""
        return -_INVALID

    def syscall_getcwd(self, out: int, size: int) -> int:
        """Write the working folder, which is the root."""
        self._memory.write(out, b"/\0")
        return 2

    def fd_pread(self, file: int, buffers: int, count: int, offset: int, *rest: int) -> int:
        """Fill buffers from an offset in an open file."""
        content, start = self._files[self._open[file]], offset
        for pointer, size in self._memory.read_pairs(buffers, count):
            chunk = content[offset : offset + size]
            self._memory.write(pointer, chunk)
            offset += len(chunk)
        # The upper half of the offset may come first.
        self._memory.write_word(rest[-1], offset - start)
        return 0

    def fd_read(self, file: int, buffers: int, count: int, done: int) -> int:
        """Fill buffers from an open file's position, and move that on."""
        position = self._positions.get(file, 0)
        self.fd_pread(file, buffers, count, position, done)
        self._positions[file] = position + self._memory.read_word(done)
        return 0
