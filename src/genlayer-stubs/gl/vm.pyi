from collections.abc import Callable
from typing import Any, Generic, TypeAlias

from genlayer._shared import Waiting
from genlayer._values import ResultCode as ResultCode
from genlayer._values import T

class Return(Generic[T]):
    calldata: T
    def __init__(self, calldata: T) -> None: ...

class VMError:
    message: str
    def __init__(self, message: str) -> None: ...

class UserError(Exception):
    message: str
    def __init__(self, message: str) -> None: ...

Result: TypeAlias = Return[T] | VMError | UserError

def unpack_result(res: Result[T], /) -> T: ...

class _Unsafe(Waiting):
    def __call__(self, leader_fn: Callable[[], T], validator_fn: Callable[[Any], bool], /) -> T: ...

class _Checked(Waiting):
    def __call__(
        self,
        leader_fn: Callable[[], T],
        validator_fn: Callable[[Any], bool],
        /,
        *,
        compare_user_errors: Callable[[UserError, UserError], bool] = ...,
        compare_vm_errors: Callable[[VMError, VMError], bool] = ...,
    ) -> T: ...

class _Sandbox(Waiting):
    def __call__(self, fn: Callable[[], T], *, allow_write_ops: bool = False) -> Result[T]: ...

run_nondet_unsafe: _Unsafe
run_nondet: _Checked
spawn_sandbox: _Sandbox
