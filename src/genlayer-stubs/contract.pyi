import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeAlias, overload

from genlayer import _values
from genlayer._shared import Declaration, ViewT, WriteT
from genlayer._values import Address
from genlayer._values import StorageType as StorageType
from genlayer.chain import ON as ON
from genlayer.chain import InternalMessageParams

class Contract(_values.Contract):
    def emit_transfer(self, value: int, *, on: ON = "finalized") -> None: ...

class StorageView(enum.IntEnum):
    DEFAULT = 0
    LATEST_FINALIZED = 1
    LATEST_DECIDED = 2

GenVMContractDeclaration = Declaration
ErasedMethods: TypeAlias = Any

class Proxy(Generic[ViewT, WriteT]):
    address: Address
    @property
    def balance(self) -> int: ...
    def view(
        self, *, state: StorageView | StorageType = ..., catch_vm_error: bool = False
    ) -> ViewT: ...
    def emit(
        self,
        *,
        value: int = 0,
        on: ON = "finalized",
        use_balance: bool = False,
        fee_params: InternalMessageParams | None = None,
    ) -> WriteT: ...
    def emit_transfer(
        self,
        value: int,
        *,
        on: ON = "finalized",
        use_balance: bool = False,
        fee_params: InternalMessageParams | None = None,
    ) -> None: ...

def get_at(address: Address, /) -> Proxy: ...
@overload
def interface(
    declaration: Declaration[ViewT, WriteT], /
) -> Callable[[Address], Proxy[ViewT, WriteT]]: ...
@overload
def interface(declaration: type, /) -> Callable[[Address], Proxy]: ...
def deploy(
    *,
    code: bytes,
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    salt_nonce: int = 0,
    value: int = 0,
    on: ON = "finalized",
    use_balance: bool = False,
    fee_params: InternalMessageParams | None = None,
) -> Address | Any: ...
