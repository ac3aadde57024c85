"""Test addresses, and the forms in which a test may give one."""

import hashlib
import re
from typing import Any

from chainjig.core.errors import InputError
from chainjig.genlayer.sdk.address import Address

DEFAULT_SENDER = "default_sender"


def address_bytes(seed: str) -> bytes:
    """Suites hard-code this derivation."""
    return hashlib.sha256(seed.encode()).digest()[:20]


_NAMES = {address_bytes(name): name for name in ("alice", "bob", "charlie")}
_NAMES |= {address_bytes(f"test_address_{index}"): f"accounts[{index}]" for index in range(10)}
_NAMES[address_bytes(DEFAULT_SENDER)] = "owner"


def name_of(raw: bytes) -> str | None:
    return _NAMES.get(raw)


def to_address(value: Any, role: str) -> Address:
    """From an Address, 20 bytes, hex text, or a contract or account that has `.address`."""
    if type(value) is Address:
        return value
    if isinstance(value, bytes | bytearray) and len(value) == Address.SIZE:
        return Address(value)
    if isinstance(value, str) and re.fullmatch(r"(0x)?[0-9a-fA-F]{40}", value):
        return Address(bytes.fromhex(value[-40:]))
    for attribute in ("as_bytes", "address"):
        if hasattr(value, attribute):
            return to_address(getattr(value, attribute), role)
    raise InputError(f"{role} must be an Address, 20 bytes or 40 hex digits, not {value!r}.")


def to_amount(value: Any, role: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 1 << 256:
        raise InputError(f"{role} must be a whole number from 0 to 2**256 - 1, not {value!r}.")
    return int(value)
