"""Types that take one cell. A bad value raises the exception class that the chain raises."""

import datetime
import struct
from typing import Any, TypeVar

from chainjig.core.errors import shown
from chainjig.genlayer.sdk import clock
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.integers import Width
from chainjig.genlayer.sdk.storage.cells import Region
from chainjig.genlayer.sdk.storage.layout import Layout

T = TypeVar("T", covariant=True)


class Scalar(Layout[T]):
    """The layout of a type that takes one cell. `zero` is what a cell holds before any write."""

    def __init__(self, name: str, zero: T) -> None:
        self.name = self.identity = name
        self.cells = (name,)
        self.zero = zero

    def convert(self, value: object) -> T:
        """Check a value, and give it as it will be read back. This base stores only `zero`."""
        return self.zero

    def load(self, region: Region, at: int) -> T:
        """Give the cell's value."""
        return region.read(at, self.zero)

    def store(self, region: Region, at: int, value: object) -> None:
        """Check a value, and write it to the cell."""
        region.write(at, self.convert(value))

    def copy(self, source: Region, source_at: int, target: Region, target_at: int) -> None:
        """Copy the cell."""
        target.write(target_at, source.read(source_at, self.zero))

    def in_memory(self, value: object) -> T:
        """Give a value as it would be read back."""
        return self.convert(value)

    def _refusal(self, value: object, advice: str = "") -> str:
        return f"cannot store {type(value).__name__} {shown(value, 80)} as {self.name}{advice}"

    def _wrong_type(self, value: object, needs: str, advice: str = "") -> AttributeError:
        lacks = f"{type(value).__name__!r} object has no attribute {needs!r}"
        return AttributeError(f"{lacks}: {self._refusal(value, advice)}")


class Integer(Scalar[int]):
    """The layout of a sized integer, or of `bigint`."""

    def __init__(self, width: Width) -> None:
        super().__init__(width.name, 0)
        self.bounds = width.bounds

    def convert(self, value: object) -> int:
        """Give a value as a plain int. One outside the type's range raises OverflowError."""
        if not isinstance(value, int):
            raise self._wrong_type(value, "to_bytes", "; convert it with int(...)")
        if self.bounds is not None:
            least, greatest = self.bounds
            if not least <= value <= greatest:
                needs_sign = value < 0 and least == 0
                fault = "can't convert negative int to unsigned" if needs_sign else _TOO_BIG
                raise OverflowError(f"{fault}: {shown(value)} is out of range for {self.name}")
        return int.__int__(value)


_TOO_BIG = "int too big to convert"


class _Bool(Scalar[bool]):
    def convert(self, value: object) -> bool:
        return bool(value)


class _Float(Scalar[float]):
    def convert(self, value: object) -> float:
        try:
            return float(struct.unpack("d", struct.pack("d", value))[0])
        except struct.error:
            raise struct.error(self._refusal(value)) from None


class _Text(Scalar[str]):
    def convert(self, value: object) -> str:
        if not isinstance(value, str):
            raise self._wrong_type(value, "encode", "; convert it with str(...)")
        return value if type(value) is str and value.isascii() else value.encode().decode()


class _Bytes(Scalar[bytes]):
    def convert(self, value: Any) -> bytes:
        try:
            return bytes(memoryview(value))
        except TypeError:
            raise TypeError(self._refusal(value)) from None


class _Address(Scalar[Address]):
    def convert(self, value: object) -> Address:
        if not isinstance(value, Address):
            raise self._wrong_type(value, "as_bytes", "; convert it with Address(...)")
        return value if type(value) is Address else Address(value.as_bytes)


class _Datetime(Scalar[datetime.datetime]):
    """The layout of a datetime: unsigned seconds, microseconds and a fixed offset.

    So it holds no year before 1970, and no named zone.
    """

    def convert(self, value: object) -> datetime.datetime:
        if not isinstance(value, datetime.datetime):
            raise self._wrong_type(value, "tzinfo")
        moment = clock.as_utc(value)
        if moment < clock.EPOCH:
            raise OverflowError(self._refusal(value, "; it is before 1970"))
        if value.tzinfo is None:
            return clock.seen_from(moment, None, clock.datetime)
        offset = value.tzinfo.utcoffset(None)
        if offset is None:
            raise AssertionError(self._refusal(value, "; its zone has no fixed offset"))
        return clock.seen_from(moment, datetime.timezone(offset), clock.datetime)


_DATETIME = _Datetime("datetime", clock.seen_from(clock.EPOCH, None, clock.datetime))

SCALARS: dict[type, Scalar[object]] = {
    bool: _Bool("bool", zero=False),
    float: _Float("float", 0.0),
    str: _Text("str", ""),
    bytes: _Bytes("bytes", b""),
    Address: _Address("Address", Address(bytes(20))),
    datetime.datetime: _DATETIME,
    clock.datetime: _DATETIME,
    type(None): Scalar("None", None),
}
