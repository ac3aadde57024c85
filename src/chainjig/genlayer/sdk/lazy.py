"""Results that are fetched on demand: every I/O call of the SDK has a `.lazy` form."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Lazy(Generic[T]):
    def __init__(self, evaluate: Callable[[], T]) -> None:
        self._evaluate: Callable[[], T] | None = evaluate
        self._value: T
        self._error: Exception | None = None

    def get(self) -> T:
        """Evaluate once. Later calls give the same value, or raise the same error."""
        evaluate, self._evaluate = self._evaluate, None
        if evaluate is not None:
            try:
                self._value = evaluate()
            except Exception as error:
                self._error = error
        if self._error is not None:
            raise self._error
        return self._value


def with_lazy_form(start: Callable[..., Lazy[Any]]) -> Any:
    """Turn a function that returns a Lazy into one that waits, with the original as `.lazy`."""

    @functools.wraps(start)
    def wait(*args: Any, **kwargs: Any) -> Any:
        return start(*args, **kwargs).get()

    wait.lazy = start  # type: ignore[attr-defined]
    return wait
