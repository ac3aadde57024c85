"""What the cheatcodes have set for the next call."""

import datetime
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chainjig.genlayer.direct.addresses import DEFAULT_SENDER, address_bytes, to_address
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.clock import read_time
from chainjig.genlayer.sdk.methods import Access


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
