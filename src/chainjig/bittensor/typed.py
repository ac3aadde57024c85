"""How the fake treats names and values when it has metadata.

What a test seeds goes through our codec, whose errors name the field. What the program passes
goes through the SDK's own codec first, so the fake takes nothing that the real client would not.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from chainjig.bittensor.calls import ComposedCall, block_hash_of
from chainjig.bittensor.sdk import sdk
from chainjig.substrate.errors import CodecError, NotSeededError
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.fake_events import Outcomes
from chainjig.substrate.scale.extrinsics import Terms
from chainjig.substrate.scale.values import unknown
from chainjig.substrate.scale.wire import from_hex
from chainjig.substrate.tools.golden.codecs import bittensor_core_runtime

_sdk_codec = functools.lru_cache(maxsize=4)(bittensor_core_runtime)


def _with_call_bytes(value: Any) -> Any:
    if isinstance(value, ComposedCall):
        return value.data
    if isinstance(value, dict):
        return {key: _with_call_bytes(item) for key, item in value.items()}
    return [_with_call_bytes(item) for item in value] if isinstance(value, list | tuple) else value


def _as_the_sdk(label: str, theirs: Callable[[], Any], ours: Callable[[], object]) -> bytes:
    try:
        return bytes(theirs())
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        cause = str(error)
    ours()
    raise CodecError(f"the SDK's codec refuses it: {cause}").under(label)


class TypedRules:
    """A key is a tuple of its parts' bytes."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata, self.spec_version = metadata, metadata.runtime_version.spec_version

    def block(self, block_hash: str, head: int) -> int:
        if (number := int(block_hash, 16)) > head:
            raise sdk("result").ChainError(f"no block at height {number}")
        return number

    def key(
        self, module: str, item: str, params: Sequence[Any] | None, use: str
    ) -> tuple[Any, ...]:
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

    def _sent(self, type_id: int, value: Any, label: str) -> Any:
        """As the chain would receive it."""
        codec, theirs = self._metadata.codec, _sdk_codec(self._metadata)
        data = _as_the_sdk(
            label,
            lambda: theirs.encode(f"scale_info::{type_id}", _with_call_bytes(value)),
            lambda: codec.encode(type_id, _with_call_bytes(value), label),
        )
        return codec.decode(type_id, data, label)

    def map_key(self, module: str, item: str, prefix: Sequence[Any], key: Any) -> tuple[Any, ...]:
        free = len(self._metadata.storage(module, item).key_types) - len(prefix)
        rest = key if free > 1 and isinstance(key, list | tuple) else (key,)
        return self.key(module, item, [*prefix, *rest], "seed")

    def shown_key(self, module: str, item: str, key: tuple[Any, ...]) -> tuple[Any, ...]:
        storage = self._metadata.storage(module, item)
        return tuple(storage.decode_key(storage.key_of_parts(key)))

    def in_order(self, module: str, item: str, keys: list[Any]) -> list[Any]:
        """The chain's, which is by hash: a program must not count on any other."""
        return sorted(keys, key=self._metadata.storage(module, item).key_of_parts)

    def store(self, module: str, item: str, value: Any) -> Any:
        return self._metadata.storage(module, item).stored(value)

    def load(self, module: str, item: str, stored: Any) -> Any:
        return self._metadata.storage(module, item).decode(stored)

    def absent(self, module: str, item: str) -> Any:
        return self.load(module, item, None)

    def constant(self, module: str, name: str, *seeded: Any) -> Any:
        item, codec = self._metadata.constant_item(module, name), self._metadata.codec
        data = codec.encode(item.type, seeded[0], f"{module}.{name}") if seeded else item.value
        return codec.decode(item.type, data)

    def arguments(self, api: str, method: str, params: Any) -> Any:
        inputs, params = self._metadata.method(api, method).inputs, params or []
        if isinstance(params, Mapping) and params.keys() == {field.name for field in inputs}:
            params = [params[field.name] for field in inputs]
        if not isinstance(params, list | tuple) or len(params) != len(inputs):
            self._metadata.encode_arguments(api, method, params)
        pairs = zip(inputs, params, strict=True)
        return [self._sent(f.type, value, f"{api}.{method}.{f.name}") for f, value in pairs]

    def check_method(self, api: str, method: str) -> None:
        self._metadata.method(api, method)

    def result(self, api: str, method: str, *seeded: Any) -> Any:
        if not seeded:
            raise NotSeededError.for_method(api, method)
        data = self._metadata.encode_result(api, method, seeded[0])
        return self._metadata.decode_result(api, method, data)

    def events(self, records: Sequence[Any]) -> list[Any]:
        return list(self.load("System", "Events", self.store("System", "Events", list(records))))

    def compose(self, call: Any) -> ComposedCall:
        if isinstance(call, ComposedCall):
            raise CodecError(f"{call!r} is composed already, and the real client would refuse it")
        module, function, params = call
        label, plain = f"{module}.{function}", _with_call_bytes(params or {})
        names = [str(field.name) for field in self._metadata.call(module, function).fields]
        for name in plain.keys() - names if isinstance(plain, dict) else ():
            # The SDK would drop it without a word.
            raise CodecError(unknown("there is no argument", name, names)).under(label)
        data = _as_the_sdk(
            label,
            lambda: _sdk_codec(self._metadata).compose_call(module, function, plain),
            lambda: self._metadata.encode_call(module, function, plain),
        )
        self._metadata.decode_call(data)
        return ComposedCall(module, function, params, data)

    def check_composed(self, call: Any) -> None:
        if not isinstance(call, ComposedCall | bytes):
            raise CodecError(f"the real client takes only what `compose` gave, not {call!r}")
        self._metadata.decode_call(call if isinstance(call, bytes) else call.data)

    def signed_terms(self, extrinsic: Any) -> dict[str, Any]:
        if not isinstance(extrinsic, sdk("_transport.contract").SignedExtrinsic):
            kind = type(extrinsic).__name__
            raise CodecError(f"the real client takes only a SignedExtrinsic here, not {kind}")
        decoded = self._metadata.extrinsics.decode(extrinsic.data)
        if decoded.address is None:
            raise CodecError("the extrinsic has no signature")
        return {"nonce": decoded.fields["nonce"]}

    def error(self, name: str) -> tuple[str, str]:
        failure = self._metadata.failure(Outcomes(self._metadata).failure(name).error)
        return failure.name, failure.docs or failure.name

    def decode(self, type_string: str, data: bytes) -> Any:
        return _sdk_codec(self._metadata).decode(type_string, data, True)

    def signing_payload(self, call: bytes, nonce: int, tip: int) -> bytes:
        version = self._metadata.runtime_version
        numbers = version.spec_version, version.transaction_version, nonce, tip
        terms = Terms(from_hex(block_hash_of(0)), *numbers)
        return self._metadata.extrinsics.signing_payload(call, terms)
