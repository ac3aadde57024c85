"""The values of `dev_setStorage`, written as they are for Chopsticks and polkadot.js."""

import re
from collections.abc import Iterable

from chainjig.core.errors import InputError
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.scale.codec import Storage
from chainjig.substrate.scale.model import Pallet
from chainjig.substrate.scale.registry import Field, Shape, are_named
from chainjig.substrate.scale.wire import from_hex
from chainjig.substrate.state.state import State

_FORMS = "expected [[key, value], ...] in hex, or {Pallet: {Item: value or [[[keys], value], ...]}}"


def storage_changes(metadata: Metadata, state: State, values: object) -> dict[bytes, bytes | None]:
    """Turn the values of `dev_setStorage` into changes by raw key. None deletes a key."""
    if not isinstance(values, dict):
        return {from_hex(k): None if v is None else from_hex(v) for k, v in _pairs(values)}
    changes: dict[bytes, bytes | None] = {}
    for spelling, items in values.items():
        pallet = metadata.pallet(_spelt(spelling, metadata.pallets))
        if not isinstance(items, dict) or not isinstance(items.get("$removePrefix", []), list):
            raise InputError(_FORMS)

        def storage(name: str, pallet: Pallet = pallet) -> Storage:
            return metadata.storage(pallet.name, _spelt(name, pallet.storage))

        for name in items.get("$removePrefix", ()):
            item = storage(name)
            changes |= dict.fromkeys(state.keys(item.prefix() if item.key_types else item.key()))
        for name in items.keys() - {"$removePrefix"}:
            item = storage(name)
            for keys, value in _pairs(items[name]) if item.key_types else [[[], items[name]]]:
                if isinstance(keys, list) and len(keys) == len(item.key_types):
                    keys = [
                        _typed(metadata, *pair) for pair in zip(item.key_types, keys, strict=True)
                    ]
                if not isinstance(keys, list):
                    raise InputError(_FORMS)
                changes[item.key(keys)] = _encoded(metadata, item, value)
    return changes


def _pairs(entries: object) -> list[list[object]]:
    if not isinstance(entries, list) or not all(type(e) is list and len(e) == 2 for e in entries):
        raise InputError(_FORMS)
    return entries


def _encoded(metadata: Metadata, item: Storage, value: object) -> bytes | None:
    if isinstance(value, str) and value.startswith("0x"):
        # Hex stands for the whole encoded value.
        item.decode(from_hex(value))
        return from_hex(value)
    return None if value is None else item.encode(_typed(metadata, item.item.value_type, value))


def _spelt(name: str, known: Iterable[str]) -> str:
    """Give the metadata's spelling of a name, which polkadot.js has in camel case."""
    plain = str(name).replace("_", "").lower()
    return next((real for real in known if real.replace("_", "").lower() == plain), name)


def _typed(metadata: Metadata, type_id: int, value: object) -> object:
    """Convert a JSON value for the codec. Numbers may be text, and missing fields are zero."""
    registry = metadata.registry
    type_id = registry.unwrap(type_id)
    shape, definition = registry.shape(type_id), registry[type_id]
    if shape in (Shape.INTEGER, Shape.COMPACT) and isinstance(value, str):
        is_number = re.fullmatch(r"-?\d{1,80}|0x[0-9a-fA-F]{1,64}", value)
        return int(value, 16 if value.startswith("0x") else 10) if is_number else value
    if shape is Shape.OPTION and value is not None:
        return _typed(metadata, registry.some(type_id), value)
    if shape in (Shape.SEQUENCE, Shape.ARRAY) and isinstance(value, list):
        return [_typed(metadata, definition.inner[0], item) for item in value]
    if shape is Shape.TUPLE:
        return _typed_fields(metadata, [Field(None, member) for member in definition.inner], value)
    if shape is Shape.ENUM and isinstance(value, dict) and len(value) == 1:
        variants = metadata.variants(type_id)
        ((name, payload),) = value.items()
        if variant := variants.get(_spelt(name, variants)):
            return {variant.name: _typed_fields(metadata, list(variant.fields), payload)}
    return (
        _typed_fields(metadata, list(definition.fields), value) if shape is Shape.STRUCT else value
    )


def _typed_fields(metadata: Metadata, fields: list[Field], value: object) -> object:
    if are_named(fields) and isinstance(value, dict):
        types = {str(field.name): field.type for field in fields}
        given = {_spelt(name, types): item for name, item in value.items()}
        return given | {
            name: _typed(metadata, type_id, given[name])
            if name in given
            else metadata.zero(type_id)
            for name, type_id in types.items()
        }
    if len(fields) == 1:
        return _typed(metadata, fields[0].type, value)
    if isinstance(value, list) and len(value) == len(fields):
        return [_typed(metadata, f.type, item) for f, item in zip(fields, value, strict=True)]
    return value
