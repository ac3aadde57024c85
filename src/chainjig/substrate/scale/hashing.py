"""The hashes that storage keys, blocks and extrinsics use."""

import functools
from collections.abc import Callable
from hashlib import blake2b
from typing import NamedTuple

from xxhash import xxh64_intdigest

_BLAKE2_256 = blake2b(digest_size=32)


def blake2_128(data: bytes) -> bytes:
    """Give the 16-byte BLAKE2b hash."""
    return blake2b(data, digest_size=16).digest()


def blake2_256(data: bytes) -> bytes:
    """Give the 32-byte BLAKE2b hash."""
    # A copy is quicker to make than a new one.
    hasher = _BLAKE2_256.copy()
    hasher.update(data)
    return hasher.digest()


def twox_64(data: bytes) -> bytes:
    """Give the 8-byte xxHash."""
    return xxh64_intdigest(data).to_bytes(8, "little")


def twox_128(data: bytes) -> bytes:
    """Give 16 bytes: the xxHashes with the seeds 0 and 1."""
    return (xxh64_intdigest(data) | xxh64_intdigest(data, 1) << 64).to_bytes(16, "little")


def twox_256(data: bytes) -> bytes:
    """Give 32 bytes: the xxHashes with the seeds 0 to 3."""
    return b"".join(xxh64_intdigest(data, seed).to_bytes(8, "little") for seed in range(4))


def keccak(data: bytes, bits: int = 256) -> bytes:
    """Give the Keccak hash that Ethereum uses, which differs from SHA-3 in its padding."""
    from Cryptodome.Hash import keccak

    return keccak.new(data=data, digest_bits=bits).digest()


@functools.lru_cache(maxsize=2**12)
def item_prefix(pallet: str, item: str) -> bytes:
    """Give the 32 bytes that all the raw keys of a storage item start with."""
    return twox_128(pallet.encode()) + twox_128(item.encode())


class Hasher(NamedTuple):
    """One of the ways in which a map turns a key into a part of the raw key."""

    name: str
    digest: Callable[[bytes], bytes]
    size: int
    #: Whether the key follows its hash, so that it can be read back.
    keeps_key: bool

    def apply(self, key: bytes) -> bytes:
        """Give the part of a raw key for one encoded key."""
        return self.digest(key) + key if self.keeps_key else self.digest(key)


#: The hashers, in the order of their index in the metadata.
HASHERS = (
    Hasher("Blake2_128", blake2_128, 16, keeps_key=False),
    Hasher("Blake2_256", blake2_256, 32, keeps_key=False),
    Hasher("Blake2_128Concat", blake2_128, 16, keeps_key=True),
    Hasher("Twox128", twox_128, 16, keeps_key=False),
    Hasher("Twox256", twox_256, 32, keeps_key=False),
    Hasher("Twox64Concat", twox_64, 8, keeps_key=True),
    Hasher("Identity", lambda key: b"", 0, keeps_key=True),
)
