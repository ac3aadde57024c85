"""SCALE's building blocks: compact integers, and what has a length before it."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from chainjig.core.errors import shown
from chainjig.substrate.errors import CodecError

T = TypeVar("T")

#: How many enums and sequences may lie inside one another.
MAX_DEPTH = 128


def compact(number: int) -> bytes:
    if number < 2**6:
        return bytes((number << 2,))
    if number < 2**14:
        return (number << 2 | 1).to_bytes(2, "little")
    if number < 2**30:
        return (number << 2 | 2).to_bytes(4, "little")
    size = (number.bit_length() + 7) // 8
    return bytes(((size - 4) << 2 | 3,)) + number.to_bytes(size, "little")


def sized(data: bytes) -> bytes:
    return compact(len(data)) + data


def listed(items: Iterable[bytes]) -> bytes:
    encoded = list(items)
    return compact(len(encoded)) + b"".join(encoded)


def optional(encoded: bytes | None) -> bytes:
    return b"\0" if encoded is None else b"\1" + encoded


def to_hex(data: bytes) -> str:
    return "0x" + data.hex()


def bytes_or_hex(data: object) -> bytes:
    return bytes(data) if isinstance(data, bytes | bytearray | memoryview) else from_hex(data)


def from_hex(text: object) -> bytes:
    try:
        if isinstance(text, str):
            return bytes.fromhex(text.removeprefix("0x"))
    except ValueError:
        pass
    raise expected("bytes in hex", text)


def expected(wanted: str, value: object) -> CodecError:
    return CodecError(f"expected {wanted}, got {shown(value, 70)}")


def too_deep() -> CodecError:
    return CodecError(f"nested more than {MAX_DEPTH} levels deep, which is the limit")


class Reader:
    """A position in some bytes. It refuses whatever the chain's own decoder does."""

    __slots__ = ("at", "data", "depth")

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at, self.depth = data, at, 0

    @property
    def left(self) -> int:
        return len(self.data) - self.at

    def ended_before(self, wanted: str, size: int) -> CodecError:
        return CodecError(
            f"expected {wanted} at byte {self.at}, which takes {size:,}, but the data ends "
            f"after {self.left:,} more"
        )

    def take(self, size: int, wanted: str = "bytes") -> bytes:
        start, end = self.at, self.at + size
        if end > len(self.data):
            raise self.ended_before(wanted, size)
        self.at = end
        return self.data[start:end]

    def byte(self, wanted: str = "a byte") -> int:
        try:
            byte = self.data[self.at]
        except IndexError:
            raise self.ended_before(wanted, 1) from None
        self.at += 1
        return byte

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size, f"u{8 * size}"), "little")

    def flag(self, wanted: str = "bool") -> bool:
        byte = self.byte(wanted)
        if byte > 1:
            raise CodecError(f"expected {wanted} at byte {self.at - 1}, but {byte} is not 0 or 1")
        return byte == 1

    def compact(self) -> int:
        first = self.byte("a compact integer")
        mode = first & 3
        if not mode:
            return first >> 2
        start = self.at - 1
        size = (first >> 2) + 4 if mode == 3 else 2 * mode - 1
        rest = int.from_bytes(self.take(size, "the rest of a compact integer"), "little")
        if mode == 3:
            number, least = rest, max(2**30, 1 << 8 * (size - 1))
        else:
            number, least = rest << 6 | first >> 2, 2**6 if mode == 1 else 2**14
        if number < least:
            raise CodecError(f"the compact integer at byte {start} is not in its shortest form")
        return number

    def count(self, wanted: str = "a sequence") -> int:
        """The length of a sequence whose items each take a byte or more."""
        start, count = self.at, self.compact()
        if count > len(self.data) - self.at:
            raise CodecError(
                f"expected {wanted} at byte {start}, but its length of {count:,} is beyond the "
                f"data, which ends after {self.left:,} more bytes"
            )
        return count

    def sized(self, wanted: str = "bytes") -> bytes:
        size = self.count(wanted)
        self.at += size
        return self.data[self.at - size : self.at]

    def text(self) -> str:
        start = self.at
        try:
            return self.sized("str").decode()
        except UnicodeDecodeError:
            raise CodecError(f"expected str at byte {start}, but it is not UTF-8") from None

    def many(self, read: Callable[[], T]) -> tuple[T, ...]:
        return tuple([read() for _ in range(self.count())])

    def maybe(self, read: Callable[[], T]) -> T | None:
        return read() if self.flag("an Option") else None

    def finish(self) -> None:
        if self.at != len(self.data):
            raise CodecError(f"the value ends at byte {self.at}, but {self.left:,} more follow")
