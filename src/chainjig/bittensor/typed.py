"""How the fake treats names and values when it has metadata.

What a test seeds goes through our codec, whose errors name the field. What the program passes
goes through the SDK's own codec first, so the fake takes nothing that the real client would not.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from chainjig.bittensor.loose import Key, Params, Table
from chainjig.bittensor.sdk import Composable, ComposedCall, block_hash_of, sdk
from chainjig.core.errors import shown
from chainjig.substrate.errors import CodecError, NotSeededError
from chainjig.substrate.metadata import Metadata, sdk_codec
from chainjig.substrate.nodes.fake_runtime import Outcomes
from chainjig.substrate.scale.codec import Storage
from chainjig.substrate.scale.values import unknown
from chainjig.substrate.scale.wire import bytes_or_hex

if TYPE_CHECKING:
    from bittensor._transport.contract import SignedExtrinsic


def _with_call_bytes(value: object) -> object:
    if isinstance(value, ComposedCall):
        return value.data
    if isinstance(value, dict):
        return {key: _with_call_bytes(item) for key, item in value.items()}
    return [_with_call_bytes(item) for item in value] if isinstance(value, list | tuple) else value


def _as_the_sdk(label: str, theirs: Callable[[], bytes], ours: Callable[[], object]) -> bytes:
    """Encode with the SDK's codec. If that refuses, raise our codec's clearer error."""
    try:
        return bytes(theirs())
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        cause = str(error)
    ours()
    raise CodecError(f"the SDK's codec refuses it: {cause}").under(label)


def _sent(metadata: Metadata, type_id: int, value: object, label: str) -> object:
    """Give a value of the program's as the chain would receive it."""
    data = _as_the_sdk(
        label,
        lambda: sdk_codec(metadata).encode(f"scale_info::{type_id}", _with_call_bytes(value)),
        lambda: metadata.codec.encode(type_id, _with_call_bytes(value), label),
    )
    return metadata.codec.decode(type_id, data, label)


@dataclass(kw_only=True)
class _TypedTable(Table):
    """A storage item whose values, and the parts of whose keys, are stored encoded."""

    storage: Storage
    metadata: Metadata

    def _key(self, params: Params, *, is_prefix: bool = False, is_sent: bool = False) -> Key:
        self.storage.check_count(params, is_prefix=is_prefix)
        parts = []
        for index, param in enumerate(params or ()):
            type_id, label = self.storage.key_types[index], f"{self.name} key {index}"
            value = _sent(self.metadata, type_id, param, label) if is_sent else param
            parts.append(self.metadata.codec.encode(type_id, value, label))
        return tuple(parts)

    def _parts(self, prefix: Key, key: object) -> Sequence[object]:
        has_several = len(self.storage.key_types) > len(prefix) + 1
        return key if has_several and isinstance(key, list | tuple) else (key,)

    def _store(self, value: object) -> object:
        return self.storage.stored(value)

    def _load(self, stored: object) -> object:
        return self.storage.decode(stored if isinstance(stored, bytes) else None)

    def _pairs(self, prefix: Key, found: dict[Key, object]) -> Iterable[tuple[Key, object]]:
        whole = {
            self.storage.key_of_parts(map(bytes_or_hex, key)): stored
            for key, stored in found.items()
            if stored is not None and key[: len(prefix)] == prefix
        }
        # The chain's order is by hash, and a program must not count on any other.
        for key in sorted(whole):
            yield tuple(self.storage.decode_key(key)[len(prefix) :]), whole[key]


class TypedRules:
    """The rules of a fake with metadata, to which it holds names and values."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata, self.spec_version = metadata, metadata.runtime_version.spec_version

    def block(self, block_hash: str, head: int) -> int:
        """Give the number in a block's hash. One beyond the head raises the SDK's ChainError."""
        if (number := int(block_hash, 16)) > head:
            raise sdk("result").ChainError(f"no block at height {number}")
        return number

    def table(self, module: str, item: str) -> Table:
        """Make an empty table for a storage item, which checks its keys and values."""
        storage = self._metadata.storage(module, item)
        return _TypedTable(storage.name, None, storage=storage, metadata=self._metadata)

    def constant(self, module: str, name: str, *seeded: object) -> object:
        """Give a constant as a client decodes it: the seeded value, or else the metadata's."""
        item, codec = self._metadata.constant_item(module, name), self._metadata.codec
        data = codec.encode(item.type, seeded[0], f"{module}.{name}") if seeded else item.value
        return codec.decode(item.type, data)

    def arguments(self, api: str, method: str, params: object) -> object:
        """Give a runtime call's arguments in order, as the chain would receive them."""
        inputs, params = self._metadata.method(api, method).inputs, params or []
        if isinstance(params, Mapping) and params.keys() == {field.name for field in inputs}:
            params = [params[field.name] for field in inputs]
        if not isinstance(params, list | tuple) or len(params) != len(inputs):
            self._metadata.encode_arguments(api, method, params)
        assert isinstance(params, list | tuple)
        pairs = zip(inputs, params, strict=True)
        return [
            _sent(self._metadata, f.type, value, f"{api}.{method}.{f.name}") for f, value in pairs
        ]

    def check_method(self, api: str, method: str) -> None:
        """Raise UnknownNameError if the chain has no such runtime API or method."""
        self._metadata.method(api, method)

    def result(self, api: str, method: str, *seeded: object) -> object:
        """Give a seeded result as a client decodes it. With none, raise NotSeededError."""
        if not seeded:
            raise NotSeededError.for_method(api, method)
        data = self._metadata.encode_result(api, method, seeded[0])
        return self._metadata.decode_result(api, method, data)

    def events(self, records: Sequence[object]) -> list[object]:
        """Give seeded event records as a client decodes them."""
        storage = self._metadata.storage("System", "Events")
        return list(storage.decode(storage.encode(list(records))))

    def compose(self, call: Composable) -> ComposedCall:
        """Encode a call with the SDK's codec, or raise CodecError."""
        if isinstance(call, ComposedCall):
            raise CodecError(
                f"{shown(call)} is composed already, and the real client would refuse it"
            )
        module, function, params = call
        label, plain = f"{module}.{function}", _with_call_bytes(params or {})
        names = [str(field.name) for field in self._metadata.call(module, function).fields]
        if isinstance(plain, dict) and (extra := plain.keys() - names):
            # The SDK would drop it without a word.
            raise CodecError(unknown("there is no argument", extra.pop(), names)).under(label)
        data = _as_the_sdk(
            label,
            lambda: sdk_codec(self._metadata).compose_call(module, function, plain),
            lambda: self._metadata.encode_call(module, function, plain),
        )
        self._metadata.decode_call(data)
        return ComposedCall(module, function, params, data)

    def check_composed(self, call: object) -> None:
        """Raise CodecError for what is neither a composed call nor a call's bytes."""
        if not isinstance(call, ComposedCall | bytes):
            raise CodecError(f"the real client takes only what `compose` gave, not {shown(call)}")
        self._metadata.decode_call(call if isinstance(call, bytes) else call.data)

    def signed_nonce(self, extrinsic: "SignedExtrinsic") -> int | None:
        """Give a signed extrinsic's nonce, or raise CodecError if it is none."""
        if not isinstance(extrinsic, sdk("_transport.contract").SignedExtrinsic):
            kind = type(extrinsic).__name__
            raise CodecError(f"the real client takes only a SignedExtrinsic here, not {kind}")
        decoded = self._metadata.extrinsics.decode(extrinsic.data)
        if decoded.address is None:
            raise CodecError("the extrinsic has no signature")
        return int(decoded.fields["nonce"])

    def error(self, name: str) -> tuple[str, str]:
        """Give an error's name without its pallet, and its docs."""
        failure = self._metadata.failure(Outcomes(self._metadata).failure(name).error)
        return failure.name, failure.docs or failure.name

    def decode(self, type_string: str, data: bytes) -> object:
        """Decode bytes as a named type, with the SDK's codec."""
        return sdk_codec(self._metadata).decode(type_string, data, strict=True)

    def signing_payload(self, call: bytes, nonce: int, tip: int) -> bytes:
        """Give the bytes to sign for an immortal extrinsic."""
        terms = self._metadata.terms(block_hash_of(0), nonce=nonce, tip=tip)
        return self._metadata.extrinsics.signing_payload(call, terms)
