"""Accounts: SS58 addresses, development keys such as //Alice, signatures and multisigs."""

import functools
import hashlib
import hmac
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Protocol

import base58

from chainjig.core import secp256k1
from chainjig.core.errors import InputError, shown
from chainjig.substrate.errors import CodecError
from chainjig.substrate.scale.hashing import blake2_256, keccak
from chainjig.substrate.scale.wire import expected, from_hex, listed, sized, to_hex

_LONGEST = 51
#: The signature schemes, in the order of `MultiSignature`'s variants.
SCHEMES = ("ed25519", "sr25519", "ecdsa")
# This is what the public development phrase stands for under BIP-39.
_DEV_ENTROPY = bytes.fromhex("1a486a5fbe53639984cb64b070755f7b")
_DEV_PHRASE = b"bottom drive obey lake curtain smoke basket hold race lonely fit walk"
#: Frontier's development accounts: the phrase's first six, as an Ethereum wallet derives them.
ETHEREUM_NAMES = ("//Alith", "//Baltathar", "//Charleth", "//Dorothy", "//Ethan", "//Faith")
_HARDENED = 2**31
_HARD_DERIVATION = {"ed25519": b"Ed25519HDKD", "ecdsa": b"Secp256k1HDKD"}
_ADDRESS = re.compile(r"\b(?:0x[0-9a-f]{40}|[1-9A-HJ-NP-Za-km-z]{46,50})\b")
_URIS: dict[bytes, str] = {}


def _checksum(body: bytes) -> bytes:
    return blake2b(b"SS58PRE" + body).digest()[:2]


@functools.lru_cache(maxsize=2**16)
def ss58_encode(public_key: bytes, ss58_format: int = 42) -> str:
    """Give the SS58 address of a 32-byte public key. `ss58_format` is the network's prefix."""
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


@functools.lru_cache(maxsize=2**16)
def ss58_decode(address: str) -> bytes:
    """Give the public key in an SS58 address of any network, or raise CodecError."""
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


class Signer(Protocol):
    """A key pair of any library."""

    @property
    def public_key(self) -> bytes:
        """The account's id."""

    @property
    def crypto_type(self) -> int:
        """The scheme's number: 0 for ed25519, 1 for sr25519 and 2 for ecdsa."""

    def sign(self, message: bytes, /) -> bytes:
        """Give the signature of a message."""


@dataclass(frozen=True)
class Keypair:
    """A key that everyone knows, for tests only. The bittensor SDK can sign with it as it is."""

    uri: str
    scheme: str
    #: The account's id. For ecdsa that is the public key's hash, and for ethereum its address.
    public_key: bytes = field(repr=False)
    private_key: bytes = field(repr=False)

    @staticmethod
    def from_uri(uri: str, scheme: str = "sr25519") -> "Keypair":
        """Derive a development key from a path such as `//Alice` or `//Alice//stash`.

        `scheme` is `sr25519`, `ed25519`, `ecdsa` or `ethereum`. No seed or phrase is accepted.
        """
        keypair = _derive(uri, scheme)
        _URIS[keypair.public_key] = uri
        return keypair

    @property
    def ss58_address(self) -> str:
        """Its address in the generic format 42, or in hex for an Ethereum key."""
        if self.scheme == "ethereum":
            return to_hex(self.public_key)
        return ss58_encode(self.public_key)

    @property
    def ss58_format(self) -> int:
        """The format of `ss58_address`, which is always 42."""
        return 42

    @property
    def crypto_type(self) -> int:
        """The scheme's number: 0 for ed25519, 1 for sr25519, 2 for ecdsa and ethereum."""
        return SCHEMES.index("ecdsa" if self.scheme == "ethereum" else self.scheme)

    def sign(self, message: bytes) -> bytes:
        """Give the signature of a message. The ECDSA schemes hash it first, as a chain does."""
        if self.scheme == "sr25519":
            import sr25519

            return bytes(sr25519.sign((self.public_key, self.private_key), message))
        if self.scheme == "ed25519":
            from nacl.signing import SigningKey

            return SigningKey(self.private_key).sign(message).signature
        hash_of = keccak if self.scheme == "ethereum" else blake2_256
        return secp256k1.sign(self.private_key, hash_of(message))


@dataclass(frozen=True)
class Impersonator:
    """A signer for an account whose key nobody has. Only chainjig's nodes accept it."""

    #: The account's id.
    public_key: bytes = field(repr=False)
    ss58_address: str
    ss58_format: int = field(default=42, repr=False)
    crypto_type: int = field(default=SCHEMES.index("sr25519"), repr=False)

    def sign(self, message: bytes) -> bytes:
        """Give a stand-in for the signature, which holds for this account and message alone."""
        return _stand_in_signature(self.public_key, message)


def _stand_in_signature(account: bytes, message: bytes) -> bytes:
    return blake2b(account + message, person=b"impersonated").digest()


def with_names(text: str) -> str:
    """Put //Alice and the like in place of the addresses of keys that have been derived."""

    def name(found: re.Match[str]) -> str:
        address = found[0]
        try:
            return _URIS[(from_hex if address.startswith("0x") else ss58_decode)(address)]
        except (InputError, KeyError):
            return address

    return _ADDRESS.sub(name, text)


@functools.lru_cache(maxsize=4096)
def _derive(uri: str, scheme: str) -> Keypair:
    if scheme == "ethereum":
        if uri in ETHEREUM_NAMES:
            seed = _wallet_key(ETHEREUM_NAMES.index(uri))
        else:
            seed = _derive(uri, "ecdsa").private_key
        address = _ethereum_address(secp256k1.public_key(seed, compressed=False))
        return Keypair(uri, scheme, address, seed)
    if scheme not in SCHEMES:
        raise InputError(
            f"The scheme must be {', '.join(SCHEMES)} or ethereum, not {shown(scheme)}."
        )
    if not re.fullmatch(r"(//[^/]+)(//?[^/]+)*", uri):
        # Anything else may be a real secret, which must stay out of logs.
        given = f", not {uri!r}" if re.fullmatch(r"/?\w{1,16}", uri) else ""
        raise InputError(f"A development key is a path such as //Alice or //Alice//stash{given}.")
    junctions = [(len(m[1]) == 2, _chain_code(m[2])) for m in re.finditer(r"(//?)([^/]+)", uri)]
    seed = _dev_seed()
    if scheme == "sr25519":
        import sr25519

        public, secret = sr25519.pair_from_seed(seed)
        for is_hard, code in junctions:
            derive = sr25519.hard_derive_keypair if is_hard else sr25519.derive_keypair
            _, public, secret = derive((code, public, secret), b"")
        return Keypair(uri, scheme, bytes(public), bytes(secret))
    for is_hard, code in junctions:
        if not is_hard:
            raise InputError(f"{scheme} keys take only hard steps (//name), unlike {uri!r}.")
        seed = blake2_256(sized(_HARD_DERIVATION[scheme]) + seed + code)
    if scheme == "ed25519":
        from nacl.signing import SigningKey

        return Keypair(uri, scheme, bytes(SigningKey(seed).verify_key), seed)
    return Keypair(uri, scheme, blake2_256(secp256k1.public_key(seed)), seed)


@functools.cache
def _dev_seed() -> bytes:
    return hashlib.pbkdf2_hmac("sha512", _DEV_ENTROPY, b"mnemonic", 2048)[:32]


def _wallet_key(index: int) -> bytes:
    """Derive a development key by BIP-32, on the path m/44'/60'/0'/0/index."""
    seed = hashlib.pbkdf2_hmac("sha512", _DEV_PHRASE, b"mnemonic", 2048)
    halves = hmac.digest(b"Bitcoin seed", seed, "sha512")
    key = halves[:32]
    for step in (_HARDENED + 44, _HARDENED + 60, _HARDENED, 0, index):
        parent = b"\0" + key if step >= _HARDENED else secp256k1.public_key(key)
        halves = hmac.digest(halves[32:], parent + step.to_bytes(4), "sha512")
        key = ((int.from_bytes(key) + int.from_bytes(halves[:32])) % secp256k1.ORDER).to_bytes(32)
    return key


def _ethereum_address(uncompressed_key: bytes) -> bytes:
    return keccak(uncompressed_key[1:])[12:]


def _chain_code(name: str) -> bytes:
    is_number = re.fullmatch(r"\+?[0-9]{1,20}", name) and int(name) < 2**64
    code = int(name).to_bytes(8, "little") if is_number else sized(name.encode())
    return blake2_256(code) if len(code) > 32 else code.ljust(32, b"\0")


# A node checks each signature for the pool, and again for the block.
@functools.lru_cache(maxsize=64)
def verify_sr25519(signature: bytes, message: bytes, public_key: bytes) -> bool:
    """Tell whether an sr25519 signature is good. An impersonator's stand-in counts."""
    import sr25519

    if signature == _stand_in_signature(public_key, message):
        return True
    try:
        return bool(sr25519.verify(signature, message, public_key))
    except ValueError:
        return False


def verify_ed25519(signature: bytes, message: bytes, public_key: bytes) -> bool:
    """Tell whether an ed25519 signature is good. An impersonator's stand-in counts."""
    from nacl.exceptions import CryptoError
    from nacl.signing import VerifyKey

    # A chain whose signatures are all ed25519 brings an impersonator's here.
    if signature == _stand_in_signature(public_key, message):
        return True
    try:
        VerifyKey(public_key).verify(message, signature)
    except CryptoError:
        return False
    return True


def is_signed_by(account: bytes, scheme: str, signature: bytes, message: bytes) -> bool:
    """Tell whether an account signed a message.

    It follows `MultiSignature::verify` in sp-runtime, and `EthereumSignature::verify` in Frontier.
    """
    if scheme == "sr25519":
        return verify_sr25519(signature, message, account)
    if scheme == "ed25519":
        return verify_ed25519(signature, message, account)
    recovery_id = signature[64] - 27 if signature[64] > 26 else signature[64]
    signature = signature[:64] + bytes((recovery_id,))
    if scheme == "ethereum":
        signer = secp256k1.recover(signature, keccak(message), compressed=False)
        return signer is not None and account == _ethereum_address(signer)
    signer = secp256k1.recover(signature, blake2_256(message))
    return signer is not None and account == blake2_256(signer)


def multisig_id(signatories: Iterable[bytes], threshold: int) -> bytes:
    """Give a multisig's account id, as `multi_account_id` in pallet-multisig does."""
    accounts = sorted(signatories)
    if len(set(accounts)) != len(accounts) or not 1 <= threshold <= len(accounts):
        raise InputError(
            "A multisig needs different signatories, and a threshold from 1 to their number; "
            f"got {len(set(accounts))} different of {len(accounts)}, and {shown(threshold)}."
        )
    return blake2_256(b"modlpy/utilisuba" + listed(accounts) + threshold.to_bytes(2, "little"))
