"""One runtime's codec, and the keys and values of its storage items."""

from collections.abc import Iterable, Sequence
from typing import Any

from chainjig.substrate.errors import CodecError
from chainjig.substrate.scale.decoder import Decoder
from chainjig.substrate.scale.encoder import Encoder
from chainjig.substrate.scale.hashing import Hasher, item_prefix
from chainjig.substrate.scale.model import Pallet, StorageItem
from chainjig.substrate.scale.registry import Registry
from chainjig.substrate.scale.wire import Reader, expected, to_hex


class Codec:
    """The encoder and decoder of one runtime's types. `loose` is as for `Decoder`."""

    def __init__(self, registry: Registry, ss58_format: int, *, loose: bool = False) -> None:
        self.registry = registry
        decoder = Decoder(registry, ss58_format, loose=loose)
        encoder = Encoder(registry, lambda data: self.decode(self.call_type, data), loose=loose)
        self.decode, self.read = decoder.decode, decoder.read
        self.encode, self.encode_arguments = encoder.encode, encoder.encode_arguments

    @property
    def call_type(self) -> int:
        """The id of the enum of all calls. It raises CodecError if the metadata names none."""
        if self.registry.call_type is None:
            raise CodecError("this metadata does not say which type its calls have")
        return self.registry.call_type


def key_types(registry: Registry, item: StorageItem) -> tuple[int, ...]:
    """Give the type ids of a storage item's keys, one for each hasher."""
    if item.key_type is None or not item.hashers:
        return ()
    return (item.key_type,) if len(item.hashers) == 1 else registry[item.key_type].inner


class Storage:
    """A storage item's codec, which makes its raw keys and encodes and decodes its values."""

    def __init__(self, codec: Codec, pallet: Pallet, item: StorageItem) -> None:
        self._codec, self.item, self.name = codec, item, f"{pallet.name}.{item.name}"
        self._prefix = item_prefix(pallet.storage_prefix or pallet.name, item.name)
        self.key_types = key_types(codec.registry, item)
        self._labels = [f"{self.name} key {index}" for index in range(len(self.key_types))]

    def key(self, params: Sequence[object] | None = ()) -> bytes:
        """Give the raw key of the entry with these keys."""
        self.check_count(params, is_prefix=False)
        return self._hash(params or ())

    def prefix(self, params: Sequence[object] | None = ()) -> bytes:
        """Give the bytes that a map's raw keys start with, when their first keys are `params`."""
        self.check_count(params, is_prefix=True)
        return self._hash(params or ())

    def check_count(self, params: object, *, is_prefix: bool) -> None:
        """Raise CodecError unless `params` lists all the keys, or for a prefix only the first."""
        params, count = () if params is None else params, len(self.key_types)
        if is_prefix and not count:
            raise CodecError("it is a single value, not a map").under(self.name)
        if not isinstance(params, list | tuple) or (
            len(params) >= count if is_prefix else len(params) != count
        ):
            names = ", ".join(map(self._codec.registry.name, self.key_types))
            wanted = f"a list with {'only the first of ' if is_prefix else ''}its keys ({names})"
            raise expected(wanted if names else "no keys", params).under(self.name)

    def _hash(self, params: Sequence[object]) -> bytes:
        if not params:
            return self._prefix
        return self.key_of_parts(map(self._codec.encode, self.key_types, params, self._labels))

    def key_of_parts(self, encoded: Iterable[bytes]) -> bytes:
        """Give the raw key, or a prefix of it, for keys that are encoded already."""
        return self._prefix + b"".join(map(Hasher.apply, self.item.hashers, encoded))

    def decode_key(self, key: bytes) -> list[object]:
        """Give the keys in a raw key. One that its hasher does not keep comes as its hash."""
        reader = Reader(key, at=len(self._prefix))
        params: list[object] = []
        for index, hasher in enumerate(self.item.hashers):
            digest = reader.take(hasher.size, "a key's hash")
            if hasher.keeps_key:
                params.append(self._codec.read(self.key_types[index], reader, self._labels[index]))
            else:
                params.append(to_hex(digest))
        reader.finish()
        return params

    def decode_pair(self, key: bytes, data: bytes, fixed: int) -> tuple[object, object]:
        """Decode a map's entry as clients do: without the `fixed` keys, and a lone key bare."""
        free = self.decode_key(key)[fixed:]
        return free[0] if len(free) == 1 else tuple(free), self.decode(data)

    def encode(self, value: object) -> bytes:
        """Encode a value of this item."""
        return self._codec.encode(self.item.value_type, value, self.name)

    def stored(self, value: object) -> bytes | None:
        """Give what to store for `value`. For None in an item with no default, that is no entry."""
        return None if value is None and not self.item.has_default else self.encode(value)

    def decode(self, data: bytes | None) -> Any:
        """Decode a stored value. With no data, give what the chain reads for an absent entry."""
        if data is None and not self.item.has_default:
            return None
        stored = self.item.default if data is None else data
        return self._codec.decode(self.item.value_type, stored, self.name)
