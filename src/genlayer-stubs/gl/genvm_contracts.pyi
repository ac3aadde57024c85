from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeAlias, overload

from genlayer._shared import Declaration, ViewT, WriteT
from genlayer._values import Address
from genlayer._values import Contract as Contract
from genlayer._values import StorageType as StorageType

_Stage: TypeAlias = Literal["accepted", "finalized"]
BaseContract: TypeAlias = Any

class ContractProxy(Generic[ViewT, WriteT]):
    address: Address
    @property
    def balance(self) -> int: ...
    def view(self, *, state: StorageType = ...) -> ViewT: ...
    def emit(self, *, value: int = 0, on: _Stage = "finalized") -> WriteT: ...
    def emit_transfer(self, *, value: int, on: _Stage = "finalized") -> None: ...

def get_contract_at(address: Address) -> ContractProxy: ...
@overload
def contract_interface(
    declaration: Declaration[ViewT, WriteT],
) -> Callable[[Address], ContractProxy[ViewT, WriteT]]: ...
@overload
def contract_interface(declaration: type) -> Callable[[Address], ContractProxy]: ...
def deploy_contract(
    *,
    code: bytes,
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    salt_nonce: int = 0,
    value: int = 0,
    on: _Stage = "finalized",
) -> Address | Any: ...
