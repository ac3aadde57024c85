"""Decodes bytes to Python values. Each type gets a function of its own, built on first use."""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

from chainjig.substrate.errors import CodecError
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.keys import ss58_encode
from chainjig.substrate.scale.registry import Field, Registry, Shape, Variant, are_named
from chainjig.substrate.scale.values import IMMORTAL, Struct, Text, argument_type_name, check_era
from chainjig.substrate.scale.wire import MAX_DEPTH, Reader, to_hex, too_deep

Read = Callable[[Reader], Any]

#: The limit on items that take no bytes, as the data's length does not bound their number.
_MAX_EMPTY_ITEMS = 1024
_FORMATS = {1: "B", 2: "H", 4: "I", 8: "Q"}
_number_in = int.from_bytes


class Decoder:
    """A reader of one registry's types. The method `_<shape>` builds a shape's function."""

    def __init__(self, registry: Registry, ss58_format: int, *, loose: bool = False) -> None:
        """Make a decoder.

        `loose` lets compacts and eras be out of range, as in the SDK's corpus.
        """
        self._registry, self._ss58_format, self._loose = registry, ss58_format, loose
        self._built: dict[int, Read] = {}

    def decode(self, type_id: int, data: bytes, label: str = "") -> Any:
        """Decode a value that must take all of `data`. `label` names it in an error."""
        reader = Reader(bytes(data))
        value = self.read(type_id, reader, label)
        try:
            reader.finish()
        except CodecError as error:
            raise error.under(label or self._registry.name(type_id)) from None
        # The corpus has an empty struct as () when it stands alone, and as {} inside a value.
        is_unit = not data and value == {} and not self._registry[type_id].fields
        return () if is_unit else value

    def read(self, type_id: int, reader: Reader, label: str = "") -> Any:
        """Decode the value at a reader's position, and move past it."""
        try:
            return self._for(type_id)(reader)
        except (CodecError, RecursionError) as error:
            fault = error if isinstance(error, CodecError) else too_deep()
            raise fault.under(label or self._registry.name(type_id)) from None

    def _for(self, type_id: int) -> Read:
        read = self._built.get(type_id)
        if read is None:
            build = getattr(self, f"_{self._registry.shape(type_id)}")
            read = self._built[type_id] = build(type_id)
        return read

    def _struct_code(self, type_id: int) -> str:
        """Give the letter that `struct` has for a type, or else no text."""
        if self._registry.shape(type_id) is not Shape.INTEGER:
            return ""
        size, signed = self._registry.integer(type_id)
        return _FORMATS.get(size, "").lower() if signed else _FORMATS.get(size, "")

    def _integer(self, type_id: int) -> Read:
        size, signed = self._registry.integer(type_id)
        name = self._registry.name(type_id)
        if not (code := self._struct_code(type_id)):
            if not signed:
                return lambda reader: _number_in(reader.take(size, name), "little")
            return lambda reader: _number_in(reader.take(size, name), "little", signed=True)
        unpack = struct.Struct(f"<{code}")

        def read(reader: Reader) -> object:
            try:
                (number,) = unpack.unpack_from(reader.data, reader.at)
            except struct.error:
                raise reader.ended_before(name, size) from None
            reader.at += size
            return number

        return read

    def _compact(self, type_id: int) -> Read:
        bits = self._registry.compact_bits(type_id)
        if self._loose:
            bits = max(bits, 128)
        elif not bits:
            return lambda reader: ()

        def read(reader: Reader) -> int:
            start, number = reader.at, reader.compact()
            if number >> bits:
                name = self._registry.name(type_id)
                raise CodecError(f"expected {name} at byte {start}, but {number} is too large")
            return number

        return read

    def _bool(self, type_id: int) -> Read:
        return Reader.flag

    def _char(self, type_id: int) -> Read:
        def read(reader: Reader) -> str:
            try:
                return reader.take(4, "char").decode("utf-32-le")
            except UnicodeDecodeError:
                raise CodecError(f"expected char at byte {reader.at - 4}") from None

        return read

    def _str(self, type_id: int) -> Read:
        return Reader.text

    def _bytes(self, type_id: int) -> Read:
        def read(reader: Reader) -> str:
            data = reader.sized("Vec<u8>")
            try:
                text = data.decode()
            except UnicodeDecodeError:
                return to_hex(data)
            return Text(text) if text.startswith("0x") else text

        return read

    def _byte_array(self, type_id: int) -> Read:
        size, name = self._registry[type_id].length, self._registry.name(type_id)
        return lambda reader: to_hex(reader.take(size, name))

    def _account(self, type_id: int) -> Read:
        return lambda reader: ss58_encode(reader.take(32, "AccountId32"), self._ss58_format)

    def _era(self, type_id: int) -> Read:
        def read(reader: Reader) -> object:
            first = reader.byte("Era")
            if not first:
                return IMMORTAL
            period = 2 << (first & 15)
            phase = (first >> 4 | reader.byte("Era") << 4) * max(period >> 12, 1)
            if not self._loose:
                check_era(period, phase)
            return period, phase

        return read

    def _bits(self, type_id: int) -> Read:
        store, order = self._registry[type_id].inner
        size, _ = self._registry.integer(store)
        step = -1 if self._registry.name(order) == "Lsb0" else 1

        def read(reader: Reader) -> list[bool]:
            count = reader.compact()
            data = reader.take(-(-count // (8 * size)) * size, f"{count:,} bits")
            words = (
                int.from_bytes(data[i : i + size], "little") for i in range(0, len(data), size)
            )
            digits = "".join(f"{word:0{8 * size}b}"[::step] for word in words)
            return [digit == "1" for digit in digits[:count]]

        return read

    def _struct(self, type_id: int) -> Read:
        return self._fields(self._registry[type_id].fields)

    def _fields(self, fields: Sequence[Field]) -> Read:
        if not are_named(fields):
            if len(fields) == 1:
                return self._for(fields[0].type)
            return self._members([field.type for field in fields]) if fields else lambda reader: {}
        reads = [(str(field.name), self._for(field.type)) for field in fields]

        def read(reader: Reader) -> object:
            value = {}
            try:
                for name, read_field in reads:
                    value[name] = read_field(reader)
            except CodecError as error:
                raise error.under(f".{name}") from None
            return value

        def read_with_nested_options(reader: Reader) -> object:
            value = Struct()
            for name, read_field in reads:
                start = reader.at
                try:
                    value[name] = read_field(reader)
                except CodecError as error:
                    raise error.under(f".{name}") from None
                if value[name] is None and reader.at - start == 2:
                    value.inner_nones |= {name}
            return value if value.inner_nones else dict(value)

        is_plain = not any(self._registry.is_nested_option(field.type) for field in fields)
        return read if is_plain else read_with_nested_options

    def _tuple(self, type_id: int) -> Read:
        return self._members(self._registry[type_id].inner)

    def _members(self, types: Sequence[int]) -> Read:
        reads = [self._for(member) for member in types]

        def read(reader: Reader) -> object:
            members: list[object] = []
            try:
                for read_member in reads:
                    members.append(read_member(reader))
            except CodecError as error:
                raise error.under(f"[{len(members)}]") from None
            return tuple(members)

        return read

    def _sequence(self, type_id: int) -> Read:
        definition, name = self._registry[type_id], self._registry.name(type_id)
        (item_type,) = definition.inner
        is_array = self._registry.shape(type_id) is Shape.ARRAY
        is_empty, code = self._registry.is_empty(item_type), self._struct_code(item_type)

        def read(reader: Reader) -> object:
            if is_array:
                count = definition.length
            else:
                count = reader.compact() if is_empty else reader.count(name)
            if is_empty and count > _MAX_EMPTY_ITEMS:
                raise CodecError(f"{count:,} empty items are over the limit of {_MAX_EMPTY_ITEMS}")
            reader.depth += 1
            if reader.depth > MAX_DEPTH:
                raise too_deep()
            if code and (size := count * struct.calcsize(code)) <= reader.left:
                reader.depth -= 1
                return list(struct.unpack(f"<{count}{code}", reader.take(size)))
            # The item's function is built only now, as its type may hold this one.
            read_item = self._for(item_type)
            items: list[object] = []
            try:
                for _ in range(count):
                    items.append(read_item(reader))
            except CodecError as error:
                raise error.under(f"[{len(items)}]") from None
            reader.depth -= 1
            return items

        return read

    _array = _sequence

    def _map(self, type_id: int) -> Read:
        read_pairs = self._struct(type_id)

        def read(reader: Reader) -> object:
            pairs = read_pairs(reader)
            try:
                return dict(pairs)
            except TypeError:
                # No dict can have these keys.
                return pairs

        return read

    def _choice(self, type_id: int, build: Callable[[Variant], Read]) -> Read:
        """Read a variant's number, then its fields with the function that `build` gives."""
        name = self._registry.name(type_id)
        variants = {variant.number: variant for variant in self._registry[type_id].variants}
        reads: dict[int, Read] = {}

        def read(reader: Reader) -> object:
            number = reader.byte(name)
            if number not in reads:
                if number not in variants:
                    raise CodecError(f"{name} has no variant {number}, at byte {reader.at - 1}")
                reads[number] = build(variants[number])
            reader.depth += 1
            if reader.depth > MAX_DEPTH:
                raise too_deep()
            try:
                value = reads[number](reader)
            except CodecError as error:
                raise error.under(f".{variants[number].name}") from None
            reader.depth -= 1
            return value

        return read

    def _tagged(self, variant: Variant) -> Read:
        read = self._fields(variant.fields)
        return lambda reader: {variant.name: read(reader)} if variant.fields else variant.name

    def _payload(self, variant: Variant) -> Read:
        return self._fields(variant.fields) if variant.fields else lambda reader: None

    def _enum(self, type_id: int) -> Read:
        return self._choice(type_id, self._tagged)

    def _option(self, type_id: int) -> Read:
        return self._choice(type_id, self._payload)

    def _address(self, type_id: int) -> Read:
        def build(variant: Variant) -> Read:
            return (self._payload if variant.name in ("Id", "Index") else self._tagged)(variant)

        return self._choice(type_id, build)

    def _of_pallet(self, type_id: int, build: Callable[[Variant, Variant], Read]) -> Read:
        """Build the function for an enum that holds an enum of each pallet: calls or events."""
        return self._choice(
            type_id,
            lambda pallet: self._choice(pallet.fields[0].type, functools.partial(build, pallet)),
        )

    def _call(self, type_id: int) -> Read:
        def build(pallet: Variant, call: Variant) -> Read:
            read_arguments = self._fields(call.fields)
            labels = [argument_type_name(field.type_name or "") for field in call.fields]

            def read(reader: Reader) -> object:
                start, values = reader.at - 2, read_arguments(reader)
                return {
                    "call_index": f"0x{pallet.number:02x}{call.number:02x}",
                    "call_function": call.name,
                    "call_module": pallet.name,
                    "call_args": [
                        {"name": name, "type": label, "value": value}
                        for (name, value), label in zip(values.items(), labels, strict=True)
                    ],
                    "call_hash": to_hex(blake2_256(reader.data[start : reader.at])),
                }

            return read

        return self._of_pallet(type_id, build)

    def _event(self, type_id: int) -> Read:
        def build(pallet: Variant, event: Variant) -> Read:
            read_attributes = self._payload(event)
            head = {
                "event_index": f"{pallet.number:02x}{event.number:02x}",
                "module_id": pallet.name,
                "event_id": event.name,
            }
            return lambda reader: head | {"attributes": read_attributes(reader)}

        return self._of_pallet(type_id, build)

    def _record(self, type_id: int) -> Read:
        read_fields = self._struct(type_id)

        def read(reader: Reader) -> object:
            fields = read_fields(reader)
            phase, event = fields["phase"], fields["event"]
            phase, index = (phase, None) if isinstance(phase, str) else phase.popitem()
            head = {"phase": phase, "extrinsic_idx": index, "event": event}
            pallet_number = int(event["event_index"][:2], 16)
            return head | event | {"event_index": pallet_number, "topics": fields["topics"]}

        return read
