"""Reads and writes metadata, as the frame-metadata crate lays out versions 14, 15 and 16."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from chainjig.core.errors import UnsupportedError
from chainjig.substrate.errors import CodecError
from chainjig.substrate.scale.hashing import HASHERS
from chainjig.substrate.scale.model import (
    Api,
    ApiMethod,
    Constant,
    Extension,
    ExtrinsicFormat,
    Model,
    Pallet,
    StorageItem,
)
from chainjig.substrate.scale.registry import PRIMITIVES, Docs, Field, Kind, Type, Variant
from chainjig.substrate.scale.wire import Reader, compact, listed, optional, sized

T = TypeVar("T")
Named = TypeVar("Named", Api, ApiMethod, Constant, Pallet, StorageItem)

MAGIC = b"meta"
VERSIONS = (14, 15, 16)
_KINDS = tuple(Kind)
_DEPRECATIONS = ("none", "with no note", "with a note")
_EXTRINSIC_PATH = ("sp_runtime", "generic", "unchecked_extrinsic", "UncheckedExtrinsic")


def parse(data: bytes) -> Model:
    """Read metadata that starts with `meta` and its version."""
    if not data.startswith(MAGIC) or len(data) < 5:
        raise CodecError("it does not start with the bytes `meta` and a version")
    if data[4] not in VERSIONS:
        raise UnsupportedError(
            f"This is metadata version {data[4]}, and chainjig reads 14, 15 and 16. "
            "Get it again from a node or runtime of late 2021 or after."
        )
    return _Parser(data).model()


class _Parser(Reader):
    __slots__ = ("_type_count", "_version")

    def __init__(self, data: bytes) -> None:
        super().__init__(data, at=5)
        self._version = data[4]
        self._type_count = 0

    def model(self) -> Model:
        self._type_count = self.count("the type registry")
        types = tuple([self._type(type_id) for type_id in range(self._type_count)])
        pallets = self._named(self._pallet)
        extrinsic = self._extrinsic(types)
        runtime_type = self._id() if self._version < 16 else None
        apis = self._named(self._api) if self._version > 14 else {}
        start = self.at
        if self._version > 14:
            for _ in ("calls", "events", "errors"):
                self._id()
            self.many(lambda: (self.text(), self._id(), self.sized()))
        self.finish()
        ending = self.data[start:]
        return Model(self._version, types, pallets, extrinsic, runtime_type, apis, ending)

    def _id(self) -> int:
        type_id = self.compact()
        if type_id >= self._type_count:
            raise CodecError(f"before byte {self.at} it names type {type_id}, which it lacks")
        return type_id

    def _pick(self, choices: Sequence[T], wanted: str) -> T:
        index = self.byte(wanted)
        if index >= len(choices):
            raise CodecError(f"expected {wanted} at byte {self.at - 1}, got {index}")
        return choices[index]

    def _named(self, read: Callable[[], Named]) -> dict[str, Named]:
        return {item.name: item for item in self.many(read)}

    def _texts(self) -> Docs:
        count = self.count()
        return tuple([self.text() for _ in range(count)]) if count else ()

    def _type(self, type_id: int) -> Type:
        if self.compact() != type_id:
            raise CodecError(f"type {type_id} has another number, before byte {self.at}")
        path = self._texts()
        params = self.many(lambda: (self.text(), self.maybe(self._id)))
        kind = self._pick(_KINDS, "a kind of type")
        if kind is Kind.COMPOSITE:
            return Type(kind, path, params, fields=self.many(self._field), docs=self._texts())
        if kind is Kind.VARIANT:
            return Type(kind, path, params, variants=self.many(self._variant), docs=self._texts())
        if kind is Kind.PRIMITIVE:
            primitive = self._pick(PRIMITIVES, "a primitive")
            return Type(kind, path, params, primitive=primitive, docs=self._texts())
        if kind is Kind.TUPLE:
            return Type(kind, path, params, inner=self.many(self._id), docs=self._texts())
        length = self.unsigned(4) if kind is Kind.ARRAY else 0
        inner = (self._id(), self._id()) if kind is Kind.BITS else (self._id(),)
        return Type(kind, path, params, inner=inner, length=length, docs=self._texts())

    def _field(self) -> Field:
        return Field(self.maybe(self.text), self._id(), self.maybe(self.text), self._texts())

    def _variant(self) -> Variant:
        return Variant(self.text(), self.many(self._field), self.byte(), self._texts())

    def _skip_deprecation(self) -> None:
        if self._version > 15 and self._pick(_DEPRECATIONS, "a deprecation") == "with a note":
            self.text()
            self.maybe(self.text)

    def _docs(self) -> Docs:
        docs = self._texts()
        self._skip_deprecation()
        return docs

    def _enum(self) -> int:
        type_id = self._id()
        for _ in range(self.count() if self._version > 15 else 0):
            self.byte()
            self._skip_deprecation()
        return type_id

    def _pallet(self) -> Pallet:
        name = self.text()
        prefix = self.maybe(self.text)
        storage = {} if prefix is None else self._named(self._storage_item)
        calls, events = self.maybe(self._enum), self.maybe(self._enum)
        constants = self._named(
            lambda: Constant(self.text(), self._id(), self.sized(), self._docs())
        )
        errors = self.maybe(self._enum)
        if self._version > 15:
            # These are the associated types, and the view functions with their ids.
            self.many(lambda: (self.text(), self._id(), self._texts()))
            self.many(lambda: (self.take(32), self._method()))
        number = self.byte()
        docs = self._docs() if self._version > 14 else ()
        return Pallet(name, number, prefix, storage, constants, calls, events, errors, docs)

    def _storage_item(self) -> StorageItem:
        name, has_default, is_map = self.text(), self.flag(), self.flag()
        hashers = self.many(lambda: self._pick(HASHERS, "a hasher")) if is_map else ()
        key = self._id() if is_map else None
        return StorageItem(name, has_default, hashers, key, self._id(), self.sized(), self._docs())

    def _method(self) -> ApiMethod:
        name = self.text()
        inputs = self.many(lambda: Field(self.text(), self._id()))
        return ApiMethod(name, inputs, self._id(), self._docs())

    def _api(self) -> Api:
        api = Api(self.text(), self._named(self._method), self._texts())
        if self._version > 15:
            self.compact()
            self._skip_deprecation()
        return api

    def _extensions(self) -> tuple[Extension, ...]:
        return self.many(lambda: Extension(self.text(), self._id(), self._id()))

    def _extrinsic(self, types: Sequence[Type]) -> ExtrinsicFormat:
        if self._version == 14:
            whole, version = self._id(), self.byte()
            params = dict(types[whole].params)
            address, call, signature = map(params.get, ("Address", "Call", "Signature"))
            return ExtrinsicFormat(version, address, call, signature, self._extensions(), whole)
        versions = self.take(1) if self._version == 15 else self.sized()
        parts = min(versions, default=4), self._id(), self._id(), self._id()
        if self._version == 15:
            extra = self._id()
            return ExtrinsicFormat(*parts, self._extensions(), extra_type=extra)
        pipelines = dict(self.many(lambda: (self.byte(), self.many(self.compact))))
        extensions = self._extensions()
        # A signed extrinsic always takes version 0 of the extensions.
        signed = (self._pick_extension(extensions, index) for index in pipelines.get(0, ()))
        return ExtrinsicFormat(*parts, tuple(signed))

    def _pick_extension(self, extensions: Sequence[Extension], index: int) -> Extension:
        if index >= len(extensions):
            raise CodecError(f"it names transaction extension {index}, which it lacks")
        return extensions[index]


def serialise(model: Model, version: int) -> bytes:
    """Write metadata as version 14 or 15, which must be no newer than the model's own."""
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
