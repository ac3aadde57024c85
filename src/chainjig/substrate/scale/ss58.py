"""SS58 addresses of 32-byte accounts."""

import functools
from hashlib import blake2b

import base58

from chainjig.substrate.errors import CodecError
from chainjig.substrate.scale.wire import expected

_LONGEST = 51


def _checksum(body: bytes) -> bytes:
    return blake2b(b"SS58PRE" + body).digest()[:2]


@functools.lru_cache(maxsize=2**14)
def ss58_encode(public_key: bytes, ss58_format: int = 42) -> str:
    if len(public_key) != 32:
        raise CodecError(f"expected a public key of 32 bytes, got {len(public_key)}")
    if not 0 <= ss58_format < 2**14:
        raise expected("an SS58 format from 0 to 16383", ss58_format)
    if ss58_format < 64:
        prefix = bytes((ss58_format,))
    else:
        prefix = bytes(
            (0x40 | (ss58_format & 0xFC) >> 2, ss58_format >> 8 | (ss58_format & 3) << 6)
        )
    return base58.b58encode(prefix + public_key + _checksum(prefix + public_key)).decode()


@functools.lru_cache(maxsize=2**14)
def ss58_decode(address: str) -> bytes:
    """The public key, whichever network's format the address has."""
    try:
        # The library would skip trailing white space, which clients refuse.
        raw = base58.b58decode(address) if len(address) <= _LONGEST and address.isalnum() else b""
    except ValueError:
        raw = b""
    if not raw or raw[0] > 127 or len(raw) != (35 if raw[0] < 64 else 36):
        raise expected("an SS58 address", address)
    if raw[-2:] != _checksum(raw[:-2]):
        raise CodecError(f"the SS58 address {address!r} has a wrong checksum: look for a typo")
    return raw[-34:-2]
