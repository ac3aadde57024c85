# Addresses, messages, results, calldata and the base classes, which both generations have.
import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypedDict

from typing_extensions import Buffer, TypeVar

T = TypeVar("T", default=Any)
Size = TypeVar("Size", default=Any)

class Address:
    SIZE: ClassVar[int]
    ZERO: ClassVar[Address]
    def __init__(self, val: str | Buffer | Address) -> None: ...
    @property
    def as_bytes(self) -> bytes: ...
    @property
    def as_hex(self) -> str: ...
    @property
    def as_b64(self) -> str: ...
    @property
    def as_int(self) -> int: ...
    def __lt__(self, other: Address) -> bool: ...
    def __le__(self, other: Address) -> bool: ...
    def __gt__(self, other: Address) -> bool: ...
    def __ge__(self, other: Address) -> bool: ...

class Keccak256:
    digest_size: int
    block_size: int
    def __init__(self, initial_input: Buffer | None = None) -> None: ...
    def update(self, s: Buffer) -> None: ...
    def digest(self) -> bytes: ...
    def hexdigest(self) -> str: ...
    def copy(self) -> Self: ...

class Lazy(Generic[T]):
    def __init__(self, evaluate: Callable[[], T]) -> None: ...
    def get(self) -> T: ...

class SizedArray(Generic[T, Size]): ...

class MessageType(NamedTuple):
    contract_address: Address
    sender_address: Address
    origin_address: Address
    value: int
    chain_id: int

class MessageRawType(TypedDict):
    contract_address: Address
    sender_address: Address
    origin_address: Address
    stack: list[Address]
    value: int
    datetime: str
    is_init: bool
    chain_id: int
    entry_kind: int
    entry_data: bytes
    entry_stage_data: Any

class ResultCode(enum.IntEnum):
    RETURN = 0
    USER_ERROR = 1
    VM_ERROR = 2

class StorageType(enum.IntEnum):
    DEFAULT = 0
    LATEST_FINAL = 1
    LATEST_NON_FINAL = 2

class _Payable:
    def __call__(self, method: T) -> T: ...
    def payable(self, method: T) -> T: ...

class _Write(_Payable):
    def min_gas(self, *, leader: int, validator: int) -> _Payable: ...

class public:  # noqa: N801 - the SDK's name
    write: _Write
    @staticmethod
    def view(method: T) -> T: ...

def private(method: T) -> T: ...
def trace(*objs: object, sep: str = " ") -> None: ...
def trace_time_micro() -> int: ...

class Contract:
    @property
    def balance(self) -> int: ...
    @property
    def address(self) -> Address: ...

class Event:
    name: ClassVar[str]
    signature: ClassVar[str]
    indexed: ClassVar[tuple[str, ...]]
    def emit(self) -> None: ...

@dataclass
class Image:
    raw: bytes
    pil: Any = None
