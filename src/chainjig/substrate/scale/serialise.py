"""Writes metadata as version 14 or 15, for clients that read no newer one."""

from collections.abc import Iterable

from chainjig.substrate.scale.hashing import HASHERS
from chainjig.substrate.scale.model import Api, ApiMethod, Model, Pallet, StorageItem
from chainjig.substrate.scale.parse import MAGIC
from chainjig.substrate.scale.registry import PRIMITIVES, Field, Kind, Type
from chainjig.substrate.scale.wire import compact, listed, optional, sized

_EXTRINSIC_PATH = ("sp_runtime", "generic", "unchecked_extrinsic", "UncheckedExtrinsic")


def serialise(model: Model, version: int) -> bytes:
    """`version` is 14 or 15, and no newer than the model's own."""
    types, extrinsic = list(model.types), model.extrinsic

    def known_or_new(type_id: int | None, definition: Type) -> int:
        if type_id is not None:
            return type_id
        types.append(definition)
        return len(types) - 1

    parts = [extrinsic.address_type, extrinsic.call_type, extrinsic.signature_type]
    if version == 14 and extrinsic.whole_type is not None:
        layout = compact(extrinsic.whole_type) + bytes((extrinsic.version,))
    else:
        explicit = tuple(extension.explicit_type for extension in extrinsic.extensions)
        parts.append(known_or_new(extrinsic.extra_type, Type(Kind.TUPLE, inner=explicit)))
        layout = bytes((extrinsic.version,)) + b"".join(compact(part or 0) for part in parts)
        if version == 14:
            byte = known_or_new(None, Type(Kind.PRIMITIVE, primitive="u8"))
            body = Field(None, known_or_new(None, Type(Kind.SEQUENCE, inner=(byte,))))
            params = tuple(zip(("Address", "Call", "Signature", "Extra"), parts, strict=True))
            whole = known_or_new(None, Type(Kind.COMPOSITE, _EXTRINSIC_PATH, params, (body,)))
            layout = compact(whole) + bytes((extrinsic.version,))
    runtime = known_or_new(model.runtime_type, Type(Kind.COMPOSITE, ("runtime", "Runtime")))
    return b"".join(
        [
            MAGIC + bytes((version,)),
            listed(
                compact(type_id) + _type(definition) for type_id, definition in enumerate(types)
            ),
            listed(_pallet(pallet, version) for pallet in model.pallets.values()),
            layout,
            listed(_text(name) + compact(a) + compact(b) for name, a, b in extrinsic.extensions),
            compact(runtime),
            listed(map(_api, model.apis.values())) + model.ending if version == 15 else b"",
        ]
    )


def _text(text: str) -> bytes:
    return sized(text.encode())


def _texts(texts: Iterable[str]) -> bytes:
    return listed(map(_text, texts))


def _maybe_text(text: str | None) -> bytes:
    return optional(None if text is None else _text(text))


def _maybe_id(type_id: int | None) -> bytes:
    return optional(None if type_id is None else compact(type_id))


def _fields(fields: Iterable[Field]) -> bytes:
    return listed(
        _maybe_text(f.name) + compact(f.type) + _maybe_text(f.type_name) + _texts(f.docs)
        for f in fields
    )


def _type(definition: Type) -> bytes:
    kind = definition.kind
    if kind is Kind.COMPOSITE:
        body = _fields(definition.fields)
    elif kind is Kind.VARIANT:
        body = listed(
            _text(v.name) + _fields(v.fields) + bytes((v.number,)) + _texts(v.docs)
            for v in definition.variants
        )
    elif kind is Kind.PRIMITIVE:
        body = bytes((PRIMITIVES.index(definition.primitive),))
    elif kind is Kind.TUPLE:
        body = listed(map(compact, definition.inner))
    else:
        length = definition.length.to_bytes(4, "little") if kind is Kind.ARRAY else b""
        body = length + b"".join(map(compact, definition.inner))
    params = listed(_text(name) + _maybe_id(type_id) for name, type_id in definition.params)
    return _texts(definition.path) + params + bytes((kind,)) + body + _texts(definition.docs)


def _storage_item(item: StorageItem) -> bytes:
    key = None
    if item.key_type is not None:
        key = sized(bytes(map(HASHERS.index, item.hashers))) + compact(item.key_type)
    head = _text(item.name) + bytes((item.has_default,)) + optional(key)
    return head + compact(item.value_type) + sized(item.default) + _texts(item.docs)


def _pallet(pallet: Pallet, version: int) -> bytes:
    storage = None
    if pallet.storage_prefix is not None:
        storage = _text(pallet.storage_prefix) + listed(map(_storage_item, pallet.storage.values()))
    constants = listed(
        _text(c.name) + compact(c.type) + sized(c.value) + _texts(c.docs)
        for c in pallet.constants.values()
    )
    return b"".join(
        [
            _text(pallet.name) + optional(storage),
            _maybe_id(pallet.calls_type) + _maybe_id(pallet.events_type),
            constants + _maybe_id(pallet.errors_type) + bytes((pallet.number,)),
            _texts(pallet.docs) if version == 15 else b"",
        ]
    )


def _method(method: ApiMethod) -> bytes:
    inputs = listed(_text(field.name or "") + compact(field.type) for field in method.inputs)
    return _text(method.name) + inputs + compact(method.output) + _texts(method.docs)


def _api(api: Api) -> bytes:
    return _text(api.name) + listed(map(_method, api.methods.values())) + _texts(api.docs)
