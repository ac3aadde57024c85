"""What the cheatcodes have set for the next call."""

import datetime
import hashlib
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chainjig.core.errors import InputError
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.clock import read_time
from chainjig.genlayer.sdk.methods import Access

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


class Actor(NamedTuple):
    """An address, and the form that the test gave it in and expects to read back."""

    given: Any
    address: Address

    @classmethod
    def of(cls, given: Any, role: str) -> "Actor":
        return cls(given, to_address(given, role))


@dataclass
class Settings:
    sender: Actor = Actor.of(address_bytes(DEFAULT_SENDER), "sender")  # noqa: RUF009
    pranks: tuple[Actor, ...] = ()
    origin: Actor | None = None
    value: int = 0
    #: Whether a payable method has been called since `value` was assigned.
    value_taken: bool = False
    time: str = field(default_factory=lambda: read_time(datetime.datetime.now(datetime.UTC)))
    chain_id: int = 1

    @property
    def caller(self) -> Actor:
        return self.pranks[-1] if self.pranks else self.sender

    def value_for(self, access: Access | None) -> int:
        """Suites leave `value` set, so once it has been paid only payable methods get it."""
        if not self.value or (access and access.readonly):
            return 0
        if access and access.payable:
            self.value_taken = True
            return self.value
        return 0 if self.value_taken else self.value
