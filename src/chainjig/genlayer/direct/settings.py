"""Test addresses, and what the cheatcodes have set for the next call."""

import hashlib
import re
import threading
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from chainjig.core.errors import InputError, shown
from chainjig.genlayer.sdk.address import Address

DEFAULT_SENDER = "default_sender"


def address_bytes(seed: str) -> bytes:
    """Derive an address from a seed, in the way that suites hard-code."""
    return hashlib.sha256(seed.encode()).digest()[:20]


#: The names of the address fixtures.
NAMES = {address_bytes(name): name for name in ("alice", "bob", "charlie")}
NAMES |= {address_bytes(f"test_address_{index}"): f"accounts[{index}]" for index in range(10)}
NAMES[address_bytes(DEFAULT_SENDER)] = "owner"


def to_address(value: object, role: str) -> Address:
    """Read an Address, 20 bytes, hex text, or a contract or account that has `.address`."""
    if type(value) is Address:
        return value
    if isinstance(value, bytes | bytearray) and len(value) == Address.SIZE:
        return Address(value)
    if isinstance(value, str) and re.fullmatch(r"(0x)?[0-9a-fA-F]{40}", value):
        return Address(bytes.fromhex(value[-40:]))
    for attribute in ("as_bytes", "address"):
        if hasattr(value, attribute):
            return to_address(getattr(value, attribute), role)
    raise InputError(f"{role} must be an Address, 20 bytes or 40 hex digits, not {shown(value)}.")


def to_amount(value: object, role: str) -> int:
    """Read a whole number that fits a u256, or raise an InputError that names its `role`."""
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 1 << 256:
        raise InputError(f"{role} must be a whole number from 0 to 2**256 - 1, not {shown(value)}.")
    return int(value)


class Actor(NamedTuple):
    """An address, and the form that the test gave it in and expects to read back."""

    given: object
    address: Address

    @classmethod
    def of(cls, given: object, role: str) -> Self:
        """Make one from an address in any form. An InputError names its `role`."""
        return cls(given, to_address(given, role))


@dataclass
class Settings:
    """Who calls, with what and when. Each field is replaced whole, so a snapshot can share it."""

    time: str
    #: The wall clock's time when the chain was made.
    start_time: str
    sender: Actor = Actor.of(address_bytes(DEFAULT_SENDER), "sender")  # noqa: RUF009
    pranks: dict[threading.Thread, tuple[Actor, ...]] = field(default_factory=dict)
    #: The test's own thread. Its pranks also hold for any thread that has none.
    thread: threading.Thread = field(default_factory=threading.current_thread)
    origin: Actor | None = None
    value: int = 0
    #: Whether a payable method has been called since `value` was assigned.
    value_taken: bool = False
    chain_id: int = 1
    #: The contract that was deployed or called last.
    last_called: Address = Address(bytes(Address.SIZE))  # noqa: RUF009

    @property
    def caller(self) -> Actor:
        """The sender of this thread's next call: its latest prank, or else `sender`."""
        if not self.pranks:
            return self.sender
        pranks = self.pranks.get(threading.current_thread()) or self.pranks.get(self.thread)
        return pranks[-1] if pranks else self.sender
