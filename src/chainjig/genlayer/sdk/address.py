"""The 20-byte address of an account or a contract, and Keccak-256, which hashlib lacks."""

import binascii
import functools
from typing import Self

from chainjig.core.errors import shown
from chainjig.genlayer.sdk.host import running_v02


class _ZeroAddress:
    def __get__(self, instance: object, owner: type | None = None) -> "Address":
        if running_v02():
            raise AttributeError("type object 'Address' has no attribute 'ZERO' before SDK v0.3")
        return Address(bytes(20))


@functools.total_ordering
class Address:
    """The 20-byte address of an account or a contract. It can be hashed and ordered."""

    __slots__ = ("_as_bytes",)

    SIZE = 20
    ZERO = _ZeroAddress()

    def __init__(self, val: "str | bytes | bytearray | memoryview | Address") -> None:
        """Read an address from 0x-hex (the checksum is not verified), base64, or 20 bytes."""
        if isinstance(val, str):
            raw = _parse(val)
        elif not isinstance(val, Address):
            raw = bytes(val)
        elif running_v02():
            raise TypeError("cannot convert 'Address' object to bytes")
        else:
            raw = val._as_bytes
        if len(raw) != self.SIZE:
            # The chain raises a bare Exception, which `except ValueError` must not catch here.
            raise Exception(f"invalid address {shown(val)}: give 0x and 40 hex digits, or 20 bytes")
        self._as_bytes: bytes = raw

    @property
    def as_bytes(self) -> bytes:
        """The address's 20 bytes."""
        return self._as_bytes

    @property
    def as_hex(self) -> str:
        """The address as `0x` and 40 hex digits, in the mixed case of its EIP-55 checksum."""
        return _checksummed(self._as_bytes)

    @property
    def as_b64(self) -> str:
        """The address's bytes in base64."""
        return binascii.b2a_base64(self._as_bytes, newline=False).decode()

    @property
    def as_int(self) -> int:
        """The address's bytes as one little-endian number."""
        return int.from_bytes(self._as_bytes, "little")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Address) and self._as_bytes == other._as_bytes

    def __hash__(self) -> int:
        return hash(self._as_bytes)

    def __lt__(self, other: object) -> bool:
        if isinstance(other, Address):
            return self._as_bytes < other._as_bytes
        # The chain's Address asserts here, so a contract's `except TypeError` must miss it.
        raise AssertionError(
            f"an Address cannot be ordered against {type(other).__name__} {shown(other)}; "
            "convert it with Address(...)"
        )

    def __str__(self) -> str:
        return self.as_hex

    def __repr__(self) -> str:
        return f'Address("{self.as_hex}")'

    def __format__(self, spec: str) -> str:
        if spec in ("s", "x"):
            return self.as_hex
        if spec == "b64":
            return self.as_b64
        if spec == "cd":
            return f"addr#{self._as_bytes.hex()}"
        if spec:
            raise TypeError(f"unsupported format {spec!r} for an Address: use s, x, b64 or cd")
        return repr(self)


def _parse(text: str) -> bytes:
    if len(text) == 42 and text.startswith("0x"):
        return bytes.fromhex(text[2:])
    return binascii.a2b_base64(text) if len(text) > Address.SIZE else b""


@functools.lru_cache(maxsize=4096)
def _checksummed(raw: bytes) -> str:
    """Write an address as EIP-55 hex.

    A letter is upper case where the hash of the lower-case text has a high nibble.
    """
    digits = raw.hex()
    nibbles = keccak256(digits.encode()).hex()
    return "0x" + "".join(
        digit.upper() if nibble >= "8" else digit
        for digit, nibble in zip(digits, nibbles, strict=False)
    )


def salted_address(parent: Address, salt: int, chain_id: int) -> Address:
    """Give the address of the contract that `parent` deploys with this salt."""
    preimage = b"\x01" + parent.as_bytes + salt.to_bytes(32) + chain_id.to_bytes(32)
    return Address(keccak256(preimage)[:20])


def keccak256(data: bytes) -> bytes:
    """Give the 32-byte Keccak-256 hash that Ethereum uses, which is not hashlib's SHA3-256."""
    # Loading the library costs more than a whole test, and many contracts never hash.
    from Cryptodome.Hash import keccak

    return keccak.new(data=data, digest_bits=256).digest()


class Keccak256:
    """A hasher in the style of hashlib. It keeps its input, so it can be copied and pickled."""

    digest_size = 32
    block_size = 136

    def __init__(self, initial_input: bytes | None = None) -> None:
        self._input = b""
        if initial_input is not None:
            self.update(initial_input)

    def update(self, s: bytes) -> None:
        """Add bytes to the input."""
        self._input += bytes(memoryview(s))

    def digest(self) -> bytes:
        """Give the 32-byte hash of the input so far."""
        return keccak256(self._input)

    def hexdigest(self) -> str:
        """Give the hash of the input so far, as 64 hex digits."""
        return self.digest().hex()

    def copy(self) -> Self:
        """Give a separate hasher that has the same input."""
        return type(self)(self._input)
