"""SCALE's building blocks: compact integers, and what has a length before it."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from chainjig.core.errors import shown
from chainjig.substrate.errors import CodecError

T = TypeVar("T")

#: How many enums and sequences may lie inside one another.
MAX_DEPTH = 128


def compact(number: int) -> bytes:
    """Encode a number that is not negative as a compact integer."""
    if number < 2**6:
        return bytes((number << 2,))
    if number < 2**14:
        return (number << 2 | 1).to_bytes(2, "little")
    if number < 2**30:
        return (number << 2 | 2).to_bytes(4, "little")
    size = (number.bit_length() + 7) // 8
    return bytes(((size - 4) << 2 | 3,)) + number.to_bytes(size, "little")


def sized(data: bytes) -> bytes:
    """Put its length before some data, which makes a `Vec<u8>`."""
    return compact(len(data)) + data


def listed(items: Iterable[bytes]) -> bytes:
    """Join encoded items into a `Vec`."""
    encoded = list(items)
    return compact(len(encoded)) + b"".join(encoded)


def optional(encoded: bytes | None) -> bytes:
    """Wrap an encoded value, or None, as an `Option`."""
    return b"\0" if encoded is None else b"\1" + encoded


def to_hex(data: bytes) -> str:
    """Give bytes as hex with `0x` before it."""
    return "0x" + data.hex()


def bytes_or_hex(data: object) -> bytes:
    """Give the bytes of a value that is either bytes or hex."""
    return bytes(data) if isinstance(data, bytes | bytearray | memoryview) else from_hex(data)


def from_hex(text: object) -> bytes:
    """Read hex, with or without `0x`. Anything else raises CodecError."""
    try:
        if isinstance(text, str):
            return bytes.fromhex(text.removeprefix("0x"))
    except ValueError:
        pass
    raise expected("bytes in hex", text)


def expected(wanted: str, value: object) -> CodecError:
    """Make the error for a value that is not what was wanted."""
    return CodecError(f"expected {wanted}, got {shown(value, 70)}")


def too_deep() -> CodecError:
    """Make the error for a value that is nested beyond `MAX_DEPTH`."""
    return CodecError(f"nested more than {MAX_DEPTH} levels deep, which is the limit")


class Reader:
    """A position in some bytes. It refuses whatever the chain's own decoder does."""

    __slots__ = ("at", "data", "depth")

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at, self.depth = data, at, 0

    @property
    def left(self) -> int:
        """The number of bytes that have not been read."""
        return len(self.data) - self.at

    def ended_before(self, wanted: str, size: int) -> CodecError:
        """Make the error for data that ends before the `size` bytes of what is wanted."""
        return CodecError(
            f"expected {wanted} at byte {self.at}, which takes {size:,}, but the data ends "
            f"after {self.left:,} more"
        )

    def take(self, size: int, wanted: str = "bytes") -> bytes:
        """Read `size` bytes. `wanted` names them in an error."""
        start, end = self.at, self.at + size
        if end > len(self.data):
            raise self.ended_before(wanted, size)
        self.at = end
        return self.data[start:end]

    def byte(self, wanted: str = "a byte") -> int:
        """Read one byte as a number."""
        try:
            byte = self.data[self.at]
        except IndexError:
            raise self.ended_before(wanted, 1) from None
        self.at += 1
        return byte

    def unsigned(self, size: int) -> int:
        """Read a little-endian number of `size` bytes."""
        return int.from_bytes(self.take(size, f"u{8 * size}"), "little")

    def flag(self, wanted: str = "bool") -> bool:
        """Read a byte that must be 0 or 1."""
        byte = self.byte(wanted)
        if byte > 1:
            raise CodecError(f"expected {wanted} at byte {self.at - 1}, but {byte} is not 0 or 1")
        return byte == 1

    def compact(self) -> int:
        """Read a compact integer, which must be in its shortest form."""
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
        """Read the length of a sequence whose items each take a byte or more."""
        start, count = self.at, self.compact()
        if count > len(self.data) - self.at:
            raise CodecError(
                f"expected {wanted} at byte {start}, but its length of {count:,} is beyond the "
                f"data, which ends after {self.left:,} more bytes"
            )
        return count

    def sized(self, wanted: str = "bytes") -> bytes:
        """Read bytes that have their length before them."""
        size = self.count(wanted)
        self.at += size
        return self.data[self.at - size : self.at]

    def text(self) -> str:
        """Read a string in UTF-8."""
        start = self.at
        try:
            return self.sized("str").decode()
        except UnicodeDecodeError:
            raise CodecError(f"expected str at byte {start}, but it is not UTF-8") from None

    def many(self, read: Callable[[], T]) -> tuple[T, ...]:
        """Read a `Vec`, with one call of `read` for each item."""
        return tuple([read() for _ in range(self.count())])

    def maybe(self, read: Callable[[], T]) -> T | None:
        """Read an `Option`, with a call of `read` if it has a value."""
        return read() if self.flag("an Option") else None

    def finish(self) -> None:
        """Raise CodecError if any bytes are left."""
        if self.at != len(self.data):
            raise CodecError(f"the value ends at byte {self.at}, but {self.left:,} more follow")
