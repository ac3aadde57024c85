"""Results that are fetched on demand: every I/O call of the SDK has a `.lazy` form."""

import functools
from collections.abc import Callable
from typing import Generic, ParamSpec, Protocol, TypeVar, cast

T = TypeVar("T", covariant=True)
P = ParamSpec("P")


class Lazy(Generic[T]):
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


class WithLazyForm(Protocol[P, T]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T: ...
    def lazy(self, *args: P.args, **kwargs: P.kwargs) -> Lazy[T]: ...


def with_lazy_form(start: Callable[P, Lazy[T]]) -> WithLazyForm[P, T]:
    """Turn a function that returns a Lazy into one that waits, with the original as `.lazy`."""

    @functools.wraps(start)
    def wait(*args: P.args, **kwargs: P.kwargs) -> T:
        return start(*args, **kwargs).get()

    vars(wait)["lazy"] = start
    return cast("WithLazyForm[P, T]", wait)
