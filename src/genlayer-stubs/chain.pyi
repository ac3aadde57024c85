from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from genlayer import _values
from genlayer.calldata import DataclassMixin

# Only the early v0.3 runner has "accepted", and only the later ones have "decided".
ON: TypeAlias = Literal["accepted", "decided", "finalized"]
id: int

class Event(_values.Event):
    @staticmethod
    def emit_raw(topics: list[bytes], blob: object) -> None: ...

@runtime_checkable
class IAccount(Protocol):
    @property
    def address(self) -> _values.Address: ...
    @property
    def balance(self) -> int: ...
    def emit_transfer(self, value: int, *, on: ON = "finalized") -> None: ...

class Account:
    address: _values.Address
    def __init__(self, address: _values.Address, /) -> None: ...
    @property
    def balance(self) -> int: ...
    def emit_transfer(self, value: int, *, on: ON = "finalized") -> None: ...

@dataclass(frozen=True)
class InternalMessageParams(DataclassMixin):
    leader_timeunits_allocation: int
    validator_timeunits_allocation: int
    execution_budget_per_round: int
    rotations: list[int]
    max_price_gen_per_time_unit: int
    storage_fee_max_gas_price: int
    receipt_fee_max_gas_price: int
