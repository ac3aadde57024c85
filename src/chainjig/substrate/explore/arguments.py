"""From the metadata's types to what a call's arguments are drawn from."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.explore.values import Blobs, Lists, Numbers, OneOf, Texts
from chainjig.fuzz.generators import Built, Choice, Generator, Nullable, Record
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.scale.registry import Field, Shape, are_named

_DEEPEST = 8


class Arguments:
    def __init__(self, metadata: Metadata, accounts: Generator, pallets: Sequence[str]) -> None:
        """A call that is an argument, as of a batch, is one of these pallets' own."""
        self._metadata, self._registry = metadata, metadata.registry
        self._accounts, self._pallets = accounts, pallets
        self._made: dict[tuple[int, int], Generator | None] = {}

    def of(self, type_id: int, depth: int = 0) -> Generator:
        key = type_id, depth
        if key not in self._made:
            self._made[key] = None
            with suppress(UnsupportedError):
                self._made[key] = self._make(type_id, depth + 1) if depth < _DEEPEST else None
        if (made := self._made[key]) is None:
            raise UnsupportedError(f"chainjig cannot draw a {self._registry.name(type_id)}")
        return made

    def _make(self, type_id: int, depth: int) -> Generator:
        registry = self._registry
        definition = registry[type_id]
        match registry.shape(type_id):
            case Shape.INTEGER:
                size, signed = registry.integer(type_id)
                low = -(1 << 8 * size - 1) if signed else 0
                return Numbers(low, low + (1 << 8 * size) - 1)
            case Shape.COMPACT if bits := registry.compact_bits(type_id):
                return Numbers(0, (1 << bits) - 1)
            case Shape.BOOL:
                return Choice([False, True])
            case Shape.CHAR:
                return Choice(["a", "τ"])
            case Shape.STR:
                return Texts()
            case Shape.BYTES | Shape.BYTE_ARRAY:
                return Blobs(definition.length or None)
            case Shape.ACCOUNT | Shape.ADDRESS:
                return self._accounts
            case Shape.BITS:
                return Lists(Choice([False, True]))
            case Shape.STRUCT | Shape.MAP:
                return self._fields(definition.fields, depth)
            case Shape.TUPLE:
                return self._members(definition.inner, depth)
            case Shape.ARRAY:
                return self._members(definition.inner * definition.length, depth)
            case Shape.SEQUENCE:
                with suppress(UnsupportedError):
                    return Lists(self.of(definition.inner[0], depth))
                return Built(Choice([None]), lambda _: [])
            case Shape.OPTION:
                with suppress(UnsupportedError):
                    return Nullable(self.of(registry.some(type_id), depth))
                return Choice([None])
            case Shape.ENUM:
                variants = {one.name: (one.fields, _variant) for one in definition.variants}
                return self._one_of(variants, depth)
            case Shape.CALL if depth <= 2:
                return self._calls(depth)
        raise UnsupportedError

    def _fields(self, fields: Sequence[Field], depth: int) -> Generator:
        if are_named(fields):
            return Record({str(one.name): self.of(one.type, depth) for one in fields})
        types = [one.type for one in fields]
        return self.of(types[0], depth) if len(types) == 1 else self._members(types, depth)

    def _members(self, types: Sequence[int], depth: int) -> Generator:
        record = Record({str(index): self.of(one, depth) for index, one in enumerate(types)})
        return Built(record, lambda fields: tuple(fields.values()))

    def _calls(self, depth: int) -> Generator:
        metadata = self._metadata
        calls = {"System.remark": (metadata.call("System", "remark").fields, _call)}
        for pallet in self._pallets:
            for name, call in metadata.variants(metadata.pallet(pallet).calls_type).items():
                calls[f"{pallet}.{name}"] = call.fields, _call
        return self._one_of(calls, depth + 1)

    def _one_of(self, variants: dict[str, Any], depth: int) -> Generator:
        found: dict[str, Generator] = {}
        for name, (fields, make) in variants.items():
            with suppress(UnsupportedError):
                found[name] = Built(self._fields(fields, depth), functools.partial(make, name))
        if not found:
            raise UnsupportedError
        return OneOf(found)


def _variant(name: str, payload: Any) -> Any:
    return name if payload == () else {name: payload}


def _call(name: str, arguments: Any) -> Any:
    return (*name.split("."), arguments or {})
