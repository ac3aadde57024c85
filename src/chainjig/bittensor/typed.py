"""How the fake treats names and values when it has metadata.

What a test seeds goes through our codec, whose errors name the field. What the program passes
goes through the SDK's own codec first, so the fake takes nothing that the real client would not.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from chainjig.bittensor.sdk import Composable, ComposedCall, Key, block_hash_of, sdk
from chainjig.core.errors import shown
from chainjig.substrate.errors import CodecError, NotSeededError
from chainjig.substrate.metadata import Metadata, sdk_codec
from chainjig.substrate.nodes.fake_runtime import Outcomes
from chainjig.substrate.scale.extrinsics import Terms
from chainjig.substrate.scale.values import unknown
from chainjig.substrate.scale.wire import bytes_or_hex, from_hex

if TYPE_CHECKING:
    from bittensor._transport.contract import SignedExtrinsic


def _with_call_bytes(value: object) -> object:
    if isinstance(value, ComposedCall):
        return value.data
    if isinstance(value, dict):
        return {key: _with_call_bytes(item) for key, item in value.items()}
    return [_with_call_bytes(item) for item in value] if isinstance(value, list | tuple) else value


def _as_the_sdk(label: str, theirs: Callable[[], bytes], ours: Callable[[], object]) -> bytes:
    try:
        return bytes(theirs())
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        cause = str(error)
    ours()
    raise CodecError(f"the SDK's codec refuses it: {cause}").under(label)


class TypedRules:
    """Holds names and values to the metadata. A key is a tuple of its parts' bytes."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata, self.spec_version = metadata, metadata.runtime_version.spec_version

    def block(self, block_hash: str, head: int) -> int:
        if (number := int(block_hash, 16)) > head:
            raise sdk("result").ChainError(f"no block at height {number}")
        return number

    def key(self, module: str, item: str, params: Sequence[object] | None, use: str) -> Key:
        storage = self._metadata.storage(module, item)
        is_prefix = use.endswith("prefix")
        storage.check_count(params, is_prefix=is_prefix)
        parts = []
        for index, param in enumerate(params or ()):
            type_id, label = storage.key_types[index], f"{storage.name} key {index}"
            if use.startswith("read"):
                param = self._sent(type_id, param, label)
            parts.append(self._metadata.codec.encode(type_id, param, label))
        return tuple(parts)

    def _sent(self, type_id: int, value: object, label: str) -> object:
        """As the chain would receive it."""
        codec, theirs = self._metadata.codec, sdk_codec(self._metadata)
        data = _as_the_sdk(
            label,
            lambda: theirs.encode(f"scale_info::{type_id}", _with_call_bytes(value)),
            lambda: codec.encode(type_id, _with_call_bytes(value), label),
        )
        return codec.decode(type_id, data, label)

    def map_key(self, module: str, item: str, prefix: Sequence[object], key: object) -> Key:
        free = len(self._metadata.storage(module, item).key_types) - len(prefix)
        rest = key if free > 1 and isinstance(key, list | tuple) else (key,)
        return self.key(module, item, [*prefix, *rest], "seed")

    def shown_key(self, module: str, item: str, key: Key) -> Key:
        storage = self._metadata.storage(module, item)
        return tuple(storage.decode_key(self._whole(module, item, key)))

    def in_order(self, module: str, item: str, keys: list[Key]) -> list[Key]:
        """The chain's, which is by hash: a program must not count on any other."""
        return sorted(keys, key=lambda key: self._whole(module, item, key))

    def _whole(self, module: str, item: str, key: Key) -> bytes:
        return self._metadata.storage(module, item).key_of_parts(map(bytes_or_hex, key))

    def store(self, module: str, item: str, value: object) -> object:
        return self._metadata.storage(module, item).stored(value)

    def load(self, module: str, item: str, stored: object) -> object:
        return self._metadata.storage(module, item).decode(
            None if stored is None else bytes_or_hex(stored)
        )

    def absent(self, module: str, item: str) -> object:
        return self.load(module, item, None)

    def constant(self, module: str, name: str, *seeded: object) -> object:
        item, codec = self._metadata.constant_item(module, name), self._metadata.codec
        data = codec.encode(item.type, seeded[0], f"{module}.{name}") if seeded else item.value
        return codec.decode(item.type, data)

    def arguments(self, api: str, method: str, params: object) -> object:
        inputs, params = self._metadata.method(api, method).inputs, params or []
        if isinstance(params, Mapping) and params.keys() == {field.name for field in inputs}:
            params = [params[field.name] for field in inputs]
        if not isinstance(params, list | tuple) or len(params) != len(inputs):
            self._metadata.encode_arguments(api, method, params)
        assert isinstance(params, list | tuple)
        pairs = zip(inputs, params, strict=True)
        return [self._sent(f.type, value, f"{api}.{method}.{f.name}") for f, value in pairs]

    def check_method(self, api: str, method: str) -> None:
        self._metadata.method(api, method)

    def result(self, api: str, method: str, *seeded: object) -> object:
        if not seeded:
            raise NotSeededError.for_method(api, method)
        data = self._metadata.encode_result(api, method, seeded[0])
        return self._metadata.decode_result(api, method, data)

    def events(self, records: Sequence[object]) -> list[object]:
        storage = self._metadata.storage("System", "Events")
        return list(storage.decode(storage.encode(list(records))))

    def compose(self, call: Composable) -> ComposedCall:
        if isinstance(call, ComposedCall):
            raise CodecError(
                f"{shown(call)} is composed already, and the real client would refuse it"
            )
        module, function, params = call
        label, plain = f"{module}.{function}", _with_call_bytes(params or {})
        names = [str(field.name) for field in self._metadata.call(module, function).fields]
        for name in plain.keys() - names if isinstance(plain, dict) else ():
            # The SDK would drop it without a word.
            raise CodecError(unknown("there is no argument", name, names)).under(label)
        data = _as_the_sdk(
            label,
            lambda: sdk_codec(self._metadata).compose_call(module, function, plain),
            lambda: self._metadata.encode_call(module, function, plain),
        )
        self._metadata.decode_call(data)
        return ComposedCall(module, function, params, data)

    def check_composed(self, call: object) -> None:
        if not isinstance(call, ComposedCall | bytes):
            raise CodecError(f"the real client takes only what `compose` gave, not {shown(call)}")
        self._metadata.decode_call(call if isinstance(call, bytes) else call.data)

    def signed_nonce(self, extrinsic: "SignedExtrinsic") -> int | None:
        if not isinstance(extrinsic, sdk("_transport.contract").SignedExtrinsic):
            kind = type(extrinsic).__name__
            raise CodecError(f"the real client takes only a SignedExtrinsic here, not {kind}")
        decoded = self._metadata.extrinsics.decode(extrinsic.data)
        if decoded.address is None:
            raise CodecError("the extrinsic has no signature")
        return int(decoded.fields["nonce"])

    def error(self, name: str) -> tuple[str, str]:
        failure = self._metadata.failure(Outcomes(self._metadata).failure(name).error)
        return failure.name, failure.docs or failure.name

    def decode(self, type_string: str, data: bytes) -> object:
        return sdk_codec(self._metadata).decode(type_string, data, True)

    def signing_payload(self, call: bytes, nonce: int, tip: int) -> bytes:
        version = self._metadata.runtime_version
        numbers = version.spec_version, version.transaction_version, nonce, tip
        terms = Terms(from_hex(block_hash_of(0)), *numbers)
        return self._metadata.extrinsics.signing_payload(call, terms)
