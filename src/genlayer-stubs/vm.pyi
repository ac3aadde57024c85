import datetime
from collections.abc import Callable
from typing import Any, Literal, NoReturn, TypeAlias

from genlayer._shared import Waiting
from genlayer._values import ResultCode as ResultCode
from genlayer._values import T
from genlayer._values import trace as trace
from genlayer._values import trace_time_micro as trace_time_micro
from genlayer.gl.vm import Return as Return

class VMError:
    message: str
    public_code: str
    detail: str
    def __init__(self, message: str, /) -> None: ...

class UserError(Exception):
    data: Any
    def __init__(self, data: object, /) -> None: ...
    @staticmethod
    def immediate(reason: object) -> NoReturn: ...

Result: TypeAlias = Return[T] | VMError | UserError
RunnerID: TypeAlias = str
SandboxChangesOnError: TypeAlias = Literal["inherit"]
IS_INSIDE: bool
ABI: Any

def get_timestamp() -> datetime.datetime: ...
def yield_() -> None: ...
def unpack_result(res: Result[T], /) -> T: ...

class _Unsafe(Waiting):
    def __call__(
        self,
        leader_fn: Callable[[], T],
        validator_fn: Callable[[Any], bool],
        /,
        *,
        custom_runners: list[RunnerID] | None = None,
        catch_vm_error: bool = False,
    ) -> T: ...

class _Checked(Waiting):
    def __call__(
        self,
        leader_fn: Callable[[], T],
        validator_fn: Callable[[Any], bool],
        /,
        *,
        compare_user_errors: Callable[[UserError, UserError], bool] = ...,
        compare_vm_errors: Callable[[VMError, VMError], bool] = ...,
        custom_runners: list[RunnerID] | None = None,
        catch_vm_error: bool = False,
    ) -> T: ...

class _Sandbox(Waiting):
    def __call__(
        self,
        fn: Callable[[], T],
        *,
        runner: str = "contract",
        allow_write_storage: bool = False,
        allow_send_messages: bool = False,
        allow_register_runners: bool = False,
        custom_runners: list[RunnerID] | None = None,
        changes_on_error: SandboxChangesOnError = "inherit",
    ) -> Result[T]: ...

run_nondet: _Unsafe
run_nondet_default: _Checked
spawn_sandbox: _Sandbox

# chainjig runs none of these, and the chain has them.
RunnerIDOps: Any
register_runner: Callable[..., RunnerID]
spawn_runner: Callable[..., Result[Any]]
map_file: Callable[..., None]
