"""Encodes Python values. It takes whatever the decoder gives, and the forms that people type."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeGuard

from chainjig.substrate.errors import CodecError
from chainjig.substrate.scale.keys import Keypair, ss58_decode
from chainjig.substrate.scale.registry import Field, Kind, Registry, Shape, Variant, are_named
from chainjig.substrate.scale.values import IMMORTAL, Struct, Text, check_era, mortal_era, unknown
from chainjig.substrate.scale.wire import MAX_DEPTH, compact, expected, from_hex, sized, too_deep

#: A type's encoder, which takes a value and how many enums and sequences are around it.
Write = Callable[[object, int], bytes]

_NOTHING: tuple[object, ...] = (None, (), [], {})
_SOME_NONE = {"Some": None}


def _is_integer(value: object) -> TypeGuard[int]:
    return isinstance(value, int) and not isinstance(value, bool)


def _as_bytes(value: object, wanted: str) -> bytes:
    if isinstance(value, str):
        if value.startswith("0x") and not isinstance(value, Text):
            return from_hex(value)
        return _utf8(value, wanted)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, list | tuple) and all(_is_integer(n) and 0 <= n < 256 for n in value):
        return bytes(value)
    raise expected(f"{wanted}: bytes, text or 0x and hex", value)


def _utf8(text: object, wanted: str) -> bytes:
    if not isinstance(text, str):
        raise expected(wanted, text)
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise expected(f"{wanted} that UTF-8 can hold", text) from None


def _write_bool(value: object, depth: int) -> bytes:
    if not isinstance(value, bool):
        raise expected("bool", value)
    return bytes((value,))


def _write_char(value: object, depth: int) -> bytes:
    if not isinstance(value, str) or len(value) != 1:
        raise expected("char", value)
    return _utf8(value, "char").decode().encode("utf-32-le")


#: The shapes that are written alike for every type.
_PLAIN: dict[Shape, Write] = {
    Shape.BOOL: _write_bool,
    Shape.CHAR: _write_char,
    Shape.STR: lambda value, depth: sized(_utf8(value, "str")),
    Shape.BYTES: lambda value, depth: sized(_as_bytes(value, "Vec<u8>")),
    Shape.ACCOUNT: lambda value, depth: account_id(value),
}


class Encoder:
    """A writer of one registry's types. The method `_<shape>` builds a shape's function."""

    def __init__(
        self, registry: Registry, check_call: Callable[[bytes], object], *, loose: bool = False
    ) -> None:
        """Make an encoder. `check_call` vets a call given as bytes. `loose` is as for `Decoder`."""
        self._registry, self._check_call, self._loose = registry, check_call, loose
        self._built: dict[int, Write] = {}

    def encode(self, type_id: int, value: object, label: str = "") -> bytes:
        """Encode a value. `label` names it in an error."""
        try:
            return self._for(type_id)(value, 0)
        except (CodecError, RecursionError) as error:
            fault = error if isinstance(error, CodecError) else too_deep()
            raise fault.under(label or self._registry.name(type_id)) from None

    def encode_arguments(self, fields: Sequence[Field], values: object, label: str) -> bytes:
        """Encode a call's arguments, which may be given by name or in order."""
        names = [field.name for field in fields]
        if isinstance(values, list | tuple):
            if len(values) != len(fields):
                wanted = f"{len(fields)} arguments ({', '.join(map(str, names))})"
                raise expected(wanted, values).under(label)
            values = dict(zip(names, values, strict=True))
        try:
            return self._fields(fields, "arguments")(values, 0)
        except (CodecError, RecursionError) as error:
            raise (error if isinstance(error, CodecError) else too_deep()).under(label) from None

    def _for(self, type_id: int) -> Write:
        write = self._built.get(type_id)
        if write is None:
            shape = self._registry.shape(type_id)
            write = self._built[type_id] = _PLAIN.get(shape) or getattr(self, f"_{shape}")(type_id)
        return write

    def _integer(self, type_id: int) -> Write:
        size, signed = self._registry.integer(type_id)
        low = -(1 << 8 * size - 1) if signed else 0
        high = low + (1 << 8 * size) - 1
        wanted = self._registry.name(type_id) + (f" ({low} to {high})" if size <= 8 else "")

        fields = self._registry[type_id].fields

        def write(value: object, depth: int) -> bytes:
            if fields and isinstance(value, list | tuple):
                # The bittensor SDK takes a U256 only as its four words.
                return self._fields(fields, wanted)(value, depth)
            if not _is_integer(value) or not low <= value <= high:
                raise expected(wanted, value)
            return int.to_bytes(value, size, "little", signed=signed)

        return write

    def _compact(self, type_id: int) -> Write:
        bits = self._registry.compact_bits(type_id)
        name = self._registry.name(type_id)
        if self._loose:
            bits = max(bits, 128)
        elif not bits:
            return self._fields((), name)

        def write(value: object, depth: int) -> bytes:
            if not _is_integer(value) or value < 0 or value >> bits:
                raise expected(f"{name} (0 to 2**{bits} - 1)", value)
            return compact(value)

        return write

    def _byte_array(self, type_id: int) -> Write:
        size, name = self._registry[type_id].length, self._registry.name(type_id)

        def write(value: object, depth: int) -> bytes:
            if size == 20 and isinstance(value, str) and value.startswith("//"):
                return account_id(value, "ethereum")
            data = _as_bytes(getattr(value, "public_key", value), name)
            if len(data) != size:
                raise CodecError(f"expected {name}, got {len(data):,} bytes")
            return data

        return write

    def _era(self, type_id: int) -> Write:
        def write(value: object, depth: int) -> bytes:
            if value in (IMMORTAL, "Immortal"):
                return b"\0"
            numbers: Any = list(value.values()) if isinstance(value, Mapping) else value
            is_pair = isinstance(numbers, list | tuple) and len(numbers) == 2
            if not is_pair or not all(_is_integer(n) and n >= 0 for n in numbers):
                raise expected(
                    'Era: "00", (period, phase) or a dict with period and current', value
                )
            if isinstance(value, Mapping):
                if value.keys() not in ({"period", "current"}, {"period", "phase"}):
                    raise expected("Era: a dict with period and either current or phase", value)
                numbers = mortal_era(
                    value["period"], value["current" if "current" in value else "phase"]
                )
            period, phase = numbers
            steps, rest = divmod(phase, max(period >> 12, 1))
            if period.bit_count() != 1 or not 2 <= period <= 2**16 or rest or steps >= 2**12:
                raise expected("Era: a period that is a power of two, and a phase in it", value)
            if not self._loose:
                check_era(period, phase)
            return int.to_bytes(steps << 4 | period.bit_length() - 2, 2, "little")

        return write

    def _bits(self, type_id: int) -> Write:
        store, order = self._registry[type_id].inner
        size, _ = self._registry.integer(store)
        step = -1 if self._registry.name(order) == "Lsb0" else 1
        width = 8 * size

        def write(value: object, depth: int) -> bytes:
            if not isinstance(value, list | tuple) or not all(type(bit) is bool for bit in value):
                raise expected("BitVec: a list of bools", value)
            digits = "".join("1" if bit else "0" for bit in value)
            words = (digits[i : i + width].ljust(width, "0") for i in range(0, len(digits), width))
            data = (int(word[::step], 2).to_bytes(size, "little") for word in words)
            return compact(len(value)) + b"".join(data)

        return write

    def _struct(self, type_id: int) -> Write:
        return self._fields(self._registry[type_id].fields, self._registry.name(type_id))

    def _fields(self, fields: Sequence[Field], owner: str) -> Write:
        if not are_named(fields):
            types = [field.type for field in fields]
            return self._for(types[0]) if len(types) == 1 else self._members(types, owner)
        writes = {str(field.name): self._for(field.type) for field in fields}

        def write(value: object, depth: int) -> bytes:
            if not isinstance(value, Mapping):
                raise expected(f"{owner}: a dict with {', '.join(writes)}", value)
            if value.keys() != writes.keys():
                if extra := value.keys() - writes.keys():
                    raise CodecError(unknown("there is no field", extra.pop(), writes))
                missing = (field for field in fields if field.name not in value)
                wanted = (f"{field.name} ({self._registry.name(field.type)})" for field in missing)
                raise CodecError(f"it lacks {', '.join(wanted)}")
            if isinstance(value, Struct):
                value = value | {n: _SOME_NONE for n in value.inner_nones if value[n] is None}
            data = b""
            try:
                for name, write_field in writes.items():
                    data += write_field(value[name], depth)
            except CodecError as error:
                raise error.under(f".{name}") from None
            return data

        return write

    def _tuple(self, type_id: int) -> Write:
        return self._members(self._registry[type_id].inner, self._registry.name(type_id))

    def _members(self, types: Sequence[int], owner: str) -> Write:
        writes = [self._for(member) for member in types]

        def write(value: object, depth: int) -> bytes:
            if not writes and value in _NOTHING:
                return b""
            if not isinstance(value, list | tuple) or len(value) != len(writes):
                raise expected(f"{owner}: a tuple of {len(writes)}", value)
            return _each(zip(writes, value, strict=True), depth)

        return write

    def _sequence(self, type_id: int) -> Write:
        definition, name = self._registry[type_id], self._registry.name(type_id)
        is_array = definition.kind is Kind.ARRAY

        def write(value: object, depth: int) -> bytes:
            if is_array and not definition.length and value in (b"", "", "0x"):
                return b""
            if not isinstance(value, list | tuple) or (
                is_array and len(value) != definition.length
            ):
                raise expected(f"{name}: a list", value)
            if depth >= MAX_DEPTH:
                raise too_deep()
            write_item = self._for(definition.inner[0])
            items = _each(((write_item, item) for item in value), depth + 1)
            return items if is_array else compact(len(value)) + items

        return write

    _array = _sequence

    def _map(self, type_id: int) -> Write:
        write_pairs = self._struct(type_id)
        key_type = self._registry.unwrap(self._registry.map_types(type_id)[0])
        has_numbers = self._registry.shape(key_type) in (Shape.INTEGER, Shape.COMPACT)

        def write(value: object, depth: int) -> bytes:
            if isinstance(value, Mapping):
                # JSON has only text for keys.
                value = [
                    (int(k) if has_numbers and isinstance(k, str) and k.isdecimal() else k, v)
                    for k, v in value.items()
                ]
            return write_pairs(value, depth)

        return write

    def _choice(self, type_id: int, choose: Callable[[object], tuple[object, object]]) -> Write:
        """Build an enum's function.

        `choose` splits a value into its variant's name and the rest.
        """
        owner = self._registry.name(type_id)
        variants = {variant.name: variant for variant in self._registry[type_id].variants}
        writes: dict[str, Write] = {}

        def write(value: object, depth: int) -> bytes:
            name, payload = choose(value)
            if not isinstance(name, str):
                raise expected(f'{owner}: "Variant" or {{"Variant": value}}', value)
            if name not in writes:
                if name not in variants:
                    raise CodecError(unknown(f"{owner} has no variant", name, variants))
                writes[name] = self._variant(variants[name])
            if depth >= MAX_DEPTH:
                raise too_deep()
            try:
                return writes[name](payload, depth + 1)
            except CodecError as error:
                raise error.under(f".{name}") from None

        return write

    def _variant(self, variant: Variant) -> Write:
        write, number = self._fields(variant.fields, variant.name), bytes((variant.number,))
        return lambda value, depth: number + write(value, depth)

    def _enum(self, type_id: int) -> Write:
        return self._choice(type_id, _name_and_payload)

    def _option(self, type_id: int) -> Write:
        is_nested = self._registry.is_nested_option(type_id)

        def choose(value: object) -> tuple[object, object]:
            if is_nested and value == _SOME_NONE:
                return "Some", None
            return "None" if value is None else "Some", value

        return self._choice(type_id, choose)

    def _address(self, type_id: int) -> Write:
        def choose(value: object) -> tuple[object, object]:
            if isinstance(value, Mapping):
                return _name_and_payload(value)
            return "Index" if _is_integer(value) or value == () else "Id", value

        return self._choice(type_id, choose)

    def _call(self, type_id: int) -> Write:
        write_enum = self._enum(type_id)

        def write(value: object, depth: int) -> bytes:
            if isinstance(value, str):
                value = from_hex(value)
            if isinstance(value, bytes | bytearray):
                self._check_call(bytes(value))
                return bytes(value)
            if isinstance(value, Mapping) and "call_module" in value:
                arguments = value.get("call_args", {})
                if isinstance(arguments, list) and all(isinstance(a, Mapping) for a in arguments):
                    arguments = {a.get("name"): a.get("value") for a in arguments}
                value = value["call_module"], value.get("call_function"), arguments
            match value:
                case (str(pallet), str(name), arguments):
                    value = {pallet: {name: arguments}}
            if not isinstance(value, Mapping):
                raise expected("a call: (pallet, name, arguments) or its bytes", value)
            return write_enum(value, depth)

        return write

    def _event(self, type_id: int) -> Write:
        def choose(value: object) -> tuple[object, object]:
            if isinstance(value, Mapping) and "module_id" in value:
                return value["module_id"], {str(value.get("event_id")): value.get("attributes")}
            return _name_and_payload(value)

        return self._choice(type_id, choose)

    def _record(self, type_id: int) -> Write:
        write_fields = self._struct(type_id)

        def write(value: object, depth: int) -> bytes:
            if not isinstance(value, Mapping):
                raise expected("EventRecord: a dict with module_id, event_id and attributes", value)
            index = value.get("extrinsic_idx")
            phase = value.get("phase", "Finalization" if index is None else "ApplyExtrinsic")
            fields = {
                "phase": {phase: index} if isinstance(phase, str) else phase,
                "event": value.get("event", value),
                "topics": value.get("topics", []),
            }
            return write_fields(fields, depth)

        return write


def account_id(value: object, scheme: str | None = "sr25519") -> bytes:
    """Give the bytes of an address, a public key, any library's key pair, or `//Alice`."""
    value = getattr(value, "public_key", value)
    if isinstance(value, str) and value.startswith("//"):
        return Keypair.from_uri(value, scheme or "sr25519").public_key
    if isinstance(value, str):
        value = from_hex(value) if value.startswith("0x") else ss58_decode(value)
    size, text = (20, "hex") if scheme == "ethereum" else (32, "an SS58 address")
    if not isinstance(value, bytes | bytearray) or len(value) != size:
        raise expected(f"AccountId{size}: {text} or {size} bytes", value)
    return bytes(value)


def _name_and_payload(value: object) -> tuple[object, object]:
    if isinstance(value, Mapping) and len(value) == 1:
        return next(iter(value.items()))
    return value, None


def _each(work: Iterable[tuple[Write, object]], depth: int) -> bytes:
    parts: list[bytes] = []
    try:
        for write, item in work:
            parts.append(write(item, depth))
    except CodecError as error:
        raise error.under(f"[{len(parts)}]") from None
    return b"".join(parts)
