"""Calldata, the format of everything that enters or leaves a VM.

A value starts with a ULEB128 head: the low three bits are its type, the rest a number.
Rules: genvm-manager, docs/website/src/spec/04-contract-interface/01-calldata.rst.
"""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from chainjig.core.errors import shown
from chainjig.genlayer.sdk.address import Address

K = TypeVar("K")

_ATOM, _POSITIVE, _NEGATIVE, _BYTES, _TEXT, _LIST, _MAP = range(7)
_NULL, _FALSE, _TRUE, _ADDRESS = range(4)
_SELF_CONTAINED = frozenset({int, bool, type(None), bytes, Address})

Hook = Callable[[object], object]
_Struct = Callable[[dict[str, object]], object]


class CalldataEncodable(abc.ABC):
    """The base of a class whose `__to_calldata__` gives the value that stands for it."""

    @abc.abstractmethod
    def __to_calldata__(self) -> object: ...


class DataclassMixin(CalldataEncodable):
    """The base of a dataclass that crosses calldata as a map of its fields (v0.3)."""

    def __to_calldata__(self) -> object:
        if not dataclasses.is_dataclass(type(self)):
            raise TypeError(f"DataclassMixin is for dataclasses, not {type(self).__name__}")
        return detach(self)


class Raw(CalldataEncodable):
    """A value that is already encoded (v0.3)."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def __to_calldata__(self) -> object:
        return decode(self.data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Raw) and self.data == other.data

    def __hash__(self) -> int:
        return hash(self.data)


class DecodingError(ValueError):
    """The error for bytes that are not valid calldata."""


class EncodingError(TypeError):
    """A value that calldata cannot carry, and the way to it from the outermost one."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path = ""
        self.subject = "value"

    def __str__(self) -> str:
        return (
            f"{self.args[0]}, in {self.subject}{self.path}. Calldata carries None, bool, int, "
            "str, bytes, Address, sequences, dataclasses and mappings with str keys"
        )


class Struct(dict[str, Any]):
    """A dataclass that has crossed calldata: a dict whose fields can also be read by name."""

    def __init__(self, fields: dict[str, object]) -> None:
        super().__init__(fields)
        self.__dict__.update(fields)


def detach(value: Any, struct: _Struct = dict, hook: Hook | None = None) -> Any:
    """Give what `decode(encode(value))` would, without making the bytes in between.

    `struct` makes the copy of a dataclass from its fields, and `hook` may replace any value first.
    """
    if hook is not None:
        value = hook(value)
    kind = type(value)
    if kind in _SELF_CONTAINED or (kind is str and value.isascii()):
        return value
    if kind is list:
        return _detach_items(value, struct, hook)
    if kind is dict:
        return _detach_pairs(value, struct, hook)
    if dataclasses.is_dataclass(kind):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return struct(_detach_pairs(fields, struct, hook))
    if isinstance(value, CalldataEncodable):
        return detach(value.__to_calldata__(), struct, hook)
    if isinstance(value, str):
        return _plain_text(value)
    if isinstance(value, int):
        return int.__int__(value)
    if isinstance(value, Address):
        return Address(value.as_bytes)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Sequence):
        return _detach_items(value, struct, hook)
    if isinstance(value, Mapping):
        return _detach_pairs(value, struct, hook)
    raise EncodingError(f"not calldata encodable {shown(value, 80)}: {kind.__name__}")


def _plain_text(text: str) -> str:
    try:
        return str.encode(text).decode()
    except UnicodeEncodeError:
        raise EncodingError(
            f"not calldata encodable {shown(text, 80)}: it is not valid Unicode"
        ) from None


def _detach_items(items: Sequence[object], struct: _Struct, hook: Hook | None) -> list[object]:
    copy: list[object] = []
    try:
        for item in items:
            is_plain = hook is None and type(item) in _SELF_CONTAINED
            copy.append(item if is_plain else detach(item, struct, hook))
    except EncodingError as error:
        error.path = f"[{len(copy)}]{error.path}"
        raise
    return copy


def _detach_pairs(
    pairs: Mapping[K, object], struct: _Struct, hook: Hook | None
) -> dict[str, object]:
    copy = {}
    # The method comes from the type, as a Struct may have a field called `items`.
    for key, item in type(pairs).items(pairs):
        if not isinstance(key, str):
            raise EncodingError(f"key is not string {shown(key)}: {type(key).__name__}")
        try:
            copy[detach(key)] = detach(item, struct, hook)
        except EncodingError as error:
            error.path = f"[{key!r}]{error.path}"
            raise
    return {key: copy[key] for key in sorted(copy)}


def encode(x: object, *, default: Hook | None = None) -> bytes:
    """Give a value's calldata bytes, or raise EncodingError.

    `default` is applied to every value first, and may replace it with an encodable one.
    """
    out = bytearray()
    _write(detach(x, hook=default), out)
    return bytes(out)


def _write_number(number: int, out: bytearray) -> None:
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)


def _write(value: object, out: bytearray) -> None:
    def head(kind: int, number: int) -> None:
        _write_number(number << 3 | kind, out)

    match value:
        case None:
            head(_ATOM, _NULL)
        case bool():
            head(_ATOM, _TRUE if value else _FALSE)
        case Address():
            head(_ATOM, _ADDRESS)
            out += value.as_bytes
        case int() if value >= 0:
            head(_POSITIVE, value)
        case int():
            head(_NEGATIVE, ~value)
        case bytes():
            head(_BYTES, len(value))
            out += value
        case str():
            raw = value.encode()
            head(_TEXT, len(raw))
            out += raw
        case list():
            head(_LIST, len(value))
            for item in value:
                _write(item, out)
        case dict():
            head(_MAP, len(value))
            for key, item in value.items():
                raw = key.encode()
                _write_number(len(raw), out)
                out += raw
                _write(item, out)


def decode(data: bytes, /, *, memview2bytes: Callable[[memoryview], object] = bytes) -> Any:
    """Give the value that calldata bytes hold, or raise DecodingError.

    `memview2bytes` is applied to each byte string in it.
    """
    reader = _Reader(memoryview(data), memview2bytes)
    value = reader.value()
    if reader.at != len(reader.data):
        raise DecodingError(f"calldata has bytes left over, from byte {reader.at}")
    return value


@dataclasses.dataclass
class _Reader:
    data: memoryview
    convert_bytes: Callable[[memoryview], object]
    at: int = 0

    def take(self, count: int) -> memoryview:
        start, self.at = self.at, self.at + count
        if self.at > len(self.data):
            raise DecodingError(f"calldata ends early: byte {start} needs {count} more")
        return self.data[start : self.at]

    def number(self) -> int:
        number = shift = 0
        while (byte := self.take(1)[0]) > 0x7F:
            number |= (byte & 0x7F) << shift
            shift += 7
        if shift and not byte:
            raise DecodingError(f"calldata has a number padded with zero at byte {self.at - 1}")
        return number | byte << shift

    def value(self) -> object:
        start = self.at
        number, kind = divmod(self.number(), 8)
        if kind == _POSITIVE:
            return number
        if kind == _NEGATIVE:
            return ~number
        if kind == _BYTES:
            return self.convert_bytes(self.take(number))
        if kind == _TEXT:
            return str(self.take(number), "utf-8")
        if kind == _LIST:
            return [self.value() for _ in range(number)]
        if kind == _MAP:
            return self.pairs(number)
        if kind != _ATOM or number > _ADDRESS:
            raise DecodingError(f"calldata has an unknown type at byte {start}")
        return Address(self.take(20)) if number == _ADDRESS else (None, False, True)[number]

    def pairs(self, count: int) -> dict[str, object]:
        pairs: dict[str, object] = {}
        for _ in range(count):
            key = str(self.take(self.number()), "utf-8")
            if pairs and key <= next(reversed(pairs)):
                raise DecodingError(f"calldata key {key!r} is repeated or out of order")
            pairs[key] = self.value()
        return pairs


def to_str(d: object) -> str:
    """Write a calldata value as JSON-like text, for debugging."""
    import json

    match d:
        case Address():
            return format(d, "cd")
        case bytes() | bytearray() | memoryview():
            return f"b#{d.hex()}"
        case Raw():
            return f"raw#{d.data.hex()}"
        case None | int() | str():
            return json.dumps(d)
        case Mapping():
            return "{" + ",".join(f"{json.dumps(key)}:{to_str(d[key])}" for key in d) + "}"
        case Sequence():
            return "[" + ",".join(map(to_str, d)) + "]"
    return to_str(detach(d))
