"""The three ways a VM ends, as contracts see them, and the `.lazy` form of each call that waits."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Generic, NoReturn, ParamSpec, Self, TypeVar

from chainjig.core.errors import shown
from chainjig.genlayer.sdk import calldata
from chainjig.genlayer.sdk.host import current, running_late_v03, running_v03
from chainjig.genlayer.sdk.wire import RETURN, USER_ERROR, VM_ERROR, Outcome

T = TypeVar("T", covariant=True)
P = ParamSpec("P")

#: All that the chain reports of an exception other than a UserError.
CRASH = "exit_code 1"
#: The attribute by which a "vm error" UserError remembers the exception behind it.
_ROOT_CAUSE = "__root_cause__"


@dataclasses.dataclass
class Return(Generic[T]):
    """The result of a VM that returned. `calldata` is the value."""

    calldata: T


@dataclasses.dataclass
class VMError:
    """The result of a VM that crashed. `message` is all that the chain reports of it."""

    message: str


@dataclasses.dataclass
class UserError(Exception):
    """The error by which a v0.2 contract reverts on purpose, with a message for the caller."""

    message: str

    def __str__(self) -> str:
        return repr(self)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.message,)


class VMErrorV03(VMError):
    """The result of a VM that crashed, in v0.3, where its message may have two parts."""

    @property
    def public_code(self) -> str:
        """The part of the message before ` # `."""
        return self.message.partition(" # ")[0]

    @property
    def detail(self) -> str:
        """The part of the message after ` # `, or an empty text."""
        return self.message.partition(" # ")[2]

    def __str__(self) -> str:
        return f'VMError("{self.message}")'


class UserErrorV03(Exception):
    """The error by which a v0.3 contract reverts on purpose. Its `data` is any calldata."""

    def __init__(self, data: object, /) -> None:
        super().__init__(data)
        self.data = data

    def __str__(self) -> str:
        return f"UserError({self.data!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserErrorV03) and self.data == other.data

    def __hash__(self) -> int:
        return hash(self.data)

    @staticmethod
    def immediate(reason: object) -> NoReturn:
        """End the VM with this user error at once, so that no `except` can catch it."""
        current().halt(user_error(reason))


# Contracts and reports see the SDK's names; pickle goes by __qualname__.
UserErrorV03.__name__ = "UserError"
VMErrorV03.__name__ = "VMError"


class _AnnotationOnly(type):
    def __instancecheck__(cls, instance: object) -> NoReturn:
        raise TypeError("gl.vm.Result is only for annotations: test for gl.vm.Return instead")


class Result(Generic[T], metaclass=_AnnotationOnly):
    """The annotation for `Return[T] | VMError | UserError`. `isinstance` refuses it."""


def user_error(payload: Any) -> Exception:
    """Give a UserError of the running SDK's class."""
    return UserErrorV03(payload) if running_v03() else UserError(payload)


def outcome_of(error: BaseException) -> Outcome:
    """Give the outcome of a VM in which `error` goes uncaught."""
    try:
        if isinstance(error, UserError) and isinstance(getattr(error, "message", None), str):
            return Outcome(USER_ERROR, calldata.detach(error.message), error)
        if isinstance(error, UserErrorV03):
            return Outcome(USER_ERROR, calldata.detach(error.data), error)
    except (calldata.EncodingError, RecursionError) as unencodable:
        return Outcome(VM_ERROR, CRASH, unencodable.with_traceback(error.__traceback__))
    return Outcome(VM_ERROR, CRASH, error)


def text_of(value: object) -> str:
    """Give `str(value)` for a contract's error or its payload, or else what can be shown of it."""
    try:
        return str(value)
    except Exception:
        return shown(value.args if isinstance(value, BaseException) else value, 600)


def as_result(outcome: Outcome) -> object:
    """Give an outcome as a contract sees it: a Return, a UserError or a VMError."""
    value = calldata.detach(outcome.value)
    if outcome.code is RETURN:
        return Return(value)
    if outcome.code is USER_ERROR:
        return user_error(value)
    return VMErrorV03(value) if running_v03() else VMError(value)


def unpack_result(res: Return[object] | VMError | UserError | UserErrorV03, /) -> object:
    """Give a Return's value, or raise. A VMError is raised as a UserError."""
    if isinstance(res, UserError | UserErrorV03):
        raise res
    if isinstance(res, VMError):
        raise user_error(f"vm error: {res.message}")
    return res.calldata


def unpack_outcome(outcome: Outcome, *, catch_vm_error: bool = False) -> object:
    """Give another VM's value, or raise its failure here with the lines that led to it."""
    if outcome.code is RETURN:
        return calldata.detach(outcome.value)
    crashed = outcome.code is VM_ERROR
    if crashed and catch_vm_error:
        return as_result(outcome)
    error = user_error(f"vm error: {outcome.value}" if crashed else calldata.detach(outcome.value))
    if outcome.error is None:
        raise error
    if crashed or hasattr(outcome.error, _ROOT_CAUSE):
        setattr(error, _ROOT_CAUSE, root_cause(outcome.error))
    raise error.with_traceback(outcome.error.__traceback__)


def root_cause(error: BaseException) -> BaseException:
    """Give the exception that a "vm error" stands for. Any other error is its own cause."""
    return getattr(error, _ROOT_CAUSE, error)


class Lazy(Generic[T]):
    """A value that is worked out when `get` first asks for it."""

    def __init__(self, evaluate: Callable[[], T]) -> None:
        self._evaluate = evaluate

    @functools.cached_property
    def _ending(self) -> tuple[T] | Exception:
        try:
            return (self._evaluate(),)
        except Exception as error:
            return error

    def get(self) -> T:
        """Evaluate once. Later calls give the same value, or raise the same error."""
        if isinstance(self._ending, Exception):
            raise self._ending
        return self._ending[0]


def positional_in_v03(*names: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a function refuse these arguments by name under v0.3. SDK v0.2 takes them either way."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> T:
            if kwargs and (named := kwargs.keys() & names) and running_late_v03():
                raise TypeError(
                    f"{function.__name__}() got some positional-only arguments passed as keyword "
                    f"arguments: {', '.join(sorted(named))!r}. SDK v0.3 takes them by position"
                )
            return function(*args, **kwargs)

        return checked

    return decorate


def with_lazy_form(start: Callable[P, Lazy[T]]) -> Any:
    """Turn a function that returns a Lazy into one that waits, with the original as `.lazy`."""

    @functools.wraps(start)
    def wait(*args: P.args, **kwargs: P.kwargs) -> T:
        return start(*args, **kwargs).get()

    vars(wait)["lazy"] = start
    return wait
