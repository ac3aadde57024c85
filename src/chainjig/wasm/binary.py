"""Edits the functions of a module in WebAssembly's binary format, before it is compiled."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import wasmtime

_HEADER, _END = 8, b"\x0b"
_TYPES, _IMPORTS, _FUNCTIONS, _EXPORTS, _ELEMENTS, _CODE = 1, 2, 3, 7, 9, 10
_DATA = 11
#: The least size of a first segment that is taken for constants. A smaller one may be of variables.
_LEAST_CONSTANTS = 2**16
_VALUE_TYPES = {0x7F: "i32", 0x7E: "i64", 0x7D: "f32", 0x7C: "f64"}
#: The pattern of a number in LEB128.
NUMBER = rb"[\x80-\xff]*[\x00-\x7f]"


class Signature(NamedTuple):
    """The types that a function takes and gives, each as its byte."""

    params: bytes
    results: bytes

    @property
    def zeros(self) -> str:
        """The text of instructions that give a zero for each result."""
        return "".join(f"({_VALUE_TYPES[kind]}.const 0)" for kind in self.results)


def number_at(data: bytes, at: int = 0) -> tuple[int, int]:
    """Give the unsigned number in LEB128 at an offset, and the offset at which it ends."""
    number = shift = 0
    while data[at] > 0x7F:
        number, shift, at = number | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def leb128(number: int) -> bytes:
    """Write an unsigned number in LEB128."""
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + leb128(number >> 7)


@functools.lru_cache(maxsize=64)
def assemble(text: str) -> bytes:
    """Give the bytes of some instructions, which know functions and locals by their indexes."""
    code = _sections(bytes(wasmtime.wat2wasm(f"(module (func {text}))")))[_CODE]
    # The body starts with a count of no locals, and closes with `end`.
    return next(_sized_items(code))[1:-1]


def constants_end(wasm: bytes) -> int:
    """Give the address at which a module's read-only data ends, or 0 if that is not plain to see.

    LLVM's linker puts `.rodata` in the first segment, and the variables in those above it.
    """
    data, segments = _sections(wasm).get(_DATA, b"\0"), []
    count, at = number_at(data)
    for _ in range(count):
        # A segment of the plain kind has an `i32.const`, its `end`, and the bytes.
        if data[at : at + 2] != b"\0\x41":
            return 0
        start, at = number_at(data, at + 2)
        content, at = _sized_at(data, at + 1)
        segments.append(range(start, start + len(content)))
    if count < 2 or len(segments[0]) < _LEAST_CONSTANTS:
        return 0
    return segments[0].stop if all(s.start >= segments[0].stop for s in segments[1:]) else 0


class Binary:
    """An editable module that imports only functions and fills one table, as Emscripten's do."""

    def __init__(self, wasm: bytes) -> None:
        self._header, self._sections = wasm[:_HEADER], _sections(wasm)
        self._types = list(_signatures(self._sections[_TYPES]))
        imported = list(_imports(self._sections[_IMPORTS]))
        #: The names of the first functions, which it imports.
        self.imports = [name for name, _ in imported]
        self._type_of = [kind for _, kind in imported] + _numbers(self._sections[_FUNCTIONS])
        #: The code of each function that the module defines, by its index.
        self.bodies = dict(enumerate(_sized_items(self._sections[_CODE]), len(imported)))

    @property
    def table(self) -> dict[int, int]:
        """The function in each slot."""
        # One segment, of the plain kind, starts at an `i32.const`.
        first, at = number_at(self._sections[_ELEMENTS], 3)
        return dict(enumerate(_numbers(self._sections[_ELEMENTS], at + 1), first))

    def signature(self, function: int) -> Signature:
        """Give the type of a function, imported or not."""
        return self._types[self._type_of[function]]

    def add(self, signature: Signature, code: bytes, *, locals_of_i32: int = 0) -> int:
        """Add a function, and give its index."""
        if signature not in self._types:
            self._types.append(signature)
        index = len(self._type_of)
        self._type_of.append(self._types.index(signature))
        self.bodies[index] = _vector([leb128(locals_of_i32) + b"\x7f"]) + code + _END
        return index

    def export(self, name: str, function: int) -> None:
        """Let the host call a function."""
        count, at = number_at(exports := self._sections[_EXPORTS])
        entry = _sized(name.encode()) + b"\0" + leb128(function)
        self._sections[_EXPORTS] = leb128(count + 1) + exports[at:] + entry

    def replace(self, function: int, old: str, new: str) -> None:
        """Replace some instructions that a function has exactly once."""
        before, after = self.bodies[function].split(assemble(old))
        self.bodies[function] = before + assemble(new) + after

    def prepend(self, function: int, text: str) -> None:
        """Have a function start with some instructions."""
        body = self.bodies[function]
        groups, at = number_at(body)
        for _ in range(groups):
            at = number_at(body, at)[1] + 1
        self.bodies[function] = body[:at] + assemble(text) + body[at:]

    def to_wasm(self) -> bytes:
        """Give the module as it is now."""
        types = [b"\x60" + _sized(params) + _sized(results) for params, results in self._types]
        sections = self._sections | {
            _TYPES: _vector(types),
            _FUNCTIONS: _vector(list(map(leb128, self._type_of[len(self.imports) :]))),
            _CODE: _vector(list(map(_sized, self.bodies.values()))),
        }
        return self._header + b"".join(
            bytes([kind]) + _sized(data) for kind, data in sections.items()
        )


def _sized(data: bytes) -> bytes:
    return leb128(len(data)) + data


def _vector(items: list[bytes]) -> bytes:
    return leb128(len(items)) + b"".join(items)


def _sized_at(data: bytes, at: int) -> tuple[bytes, int]:
    size, at = number_at(data, at)
    return data[at : at + size], at + size


def _sections(wasm: bytes) -> dict[int, bytes]:
    sections, at = {}, _HEADER
    while at < len(wasm):
        kind = wasm[at]
        sections[kind], at = _sized_at(wasm, at + 1)
    return sections


def _sized_items(data: bytes) -> Iterator[bytes]:
    count, at = number_at(data)
    for _ in range(count):
        item, at = _sized_at(data, at)
        yield item


def _numbers(data: bytes, at: int = 0) -> list[int]:
    (count, at), numbers = number_at(data, at), []
    for _ in range(count):
        number, at = number_at(data, at)
        numbers.append(number)
    return numbers


def _signatures(data: bytes) -> Iterator[Signature]:
    count, at = number_at(data)
    for _ in range(count):
        params, at = _sized_at(data, at + 1)
        results, at = _sized_at(data, at)
        yield Signature(params, results)


def _imports(data: bytes) -> Iterator[tuple[str, int]]:
    count, at = number_at(data)
    for _ in range(count):
        # Each has its module's name, its own, its kind and its type.
        name, at = _sized_at(data, _sized_at(data, at)[1])
        index, at = number_at(data, at + 1)
        yield name.decode(), index
