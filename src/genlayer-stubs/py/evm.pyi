from collections.abc import Callable
from typing import Any, TypeAlias, overload

from genlayer import _shared
from genlayer._values import Address

ContractProxy = _shared.EvmProxy
ContractDeclaration = _shared.Declaration

@overload
def contract_interface(
    declaration: _shared.Declaration[_shared.ViewT, _shared.WriteT],
) -> Callable[[Address], _shared.EvmProxy[_shared.ViewT, _shared.WriteT]]: ...
@overload
def contract_interface(declaration: type) -> Callable[[Address], ContractProxy]: ...

class InplaceTuple: ...

class MethodEncoder:
    def __init__(self, name: str, params: tuple[object, ...], ret: object) -> None: ...
    def encode_call(self, args: tuple[object, ...]) -> bytes: ...
    def decode_ret(self, data: bytes) -> Any: ...

def type_name_of(annotation: object) -> str: ...
def signature_of(name: str, params: object) -> str: ...
def selector_of(name: str, params: object) -> bytes: ...
def encode(params: object, args: object) -> bytes: ...
def decode(expected: object, encoded: bytes) -> Any: ...

bytes1: TypeAlias = bytes
bytes2: TypeAlias = bytes
bytes3: TypeAlias = bytes
bytes4: TypeAlias = bytes
bytes5: TypeAlias = bytes
bytes6: TypeAlias = bytes
bytes7: TypeAlias = bytes
bytes8: TypeAlias = bytes
bytes9: TypeAlias = bytes
bytes10: TypeAlias = bytes
bytes11: TypeAlias = bytes
bytes12: TypeAlias = bytes
bytes13: TypeAlias = bytes
bytes14: TypeAlias = bytes
bytes15: TypeAlias = bytes
bytes16: TypeAlias = bytes
bytes17: TypeAlias = bytes
bytes18: TypeAlias = bytes
bytes19: TypeAlias = bytes
bytes20: TypeAlias = bytes
bytes21: TypeAlias = bytes
bytes22: TypeAlias = bytes
bytes23: TypeAlias = bytes
bytes24: TypeAlias = bytes
bytes25: TypeAlias = bytes
bytes26: TypeAlias = bytes
bytes27: TypeAlias = bytes
bytes28: TypeAlias = bytes
bytes29: TypeAlias = bytes
bytes30: TypeAlias = bytes
bytes31: TypeAlias = bytes
bytes32: TypeAlias = bytes
