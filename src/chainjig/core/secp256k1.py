"""ECDSA on secp256k1, as Ethereum and Substrate use it. libsecp256k1 does the work.

A signature has 65 bytes: r, s and a recovery id from 0 to 3.
"""

from btclib_secp256k1 import keys, recovery

#: The order of the curve's group. A secret key, r and s are all below it.
ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


def public_key(secret: bytes, *, compressed: bool = True) -> bytes:
    """Give a secret's public key: 33 bytes if compressed, and otherwise 65."""
    return keys.pubkey_from_prvkey(secret, compressed)


def sign(secret: bytes, digest: bytes) -> bytes:
    """Sign a hash of 32 bytes. The nonce is that of RFC 6979, so the result never varies."""
    signature, recovery_id = recovery.sign(digest, secret, verify=False)
    return signature + bytes((recovery_id,))


def recover(signature: bytes, digest: bytes, *, compressed: bool = True) -> bytes | None:
    """Give the public key that made a signature, or None if no key can have made it."""
    try:
        return recovery.recover(digest, signature[:-1], signature[-1], compressed)
    except ValueError:
        return None
