"""Set-ups that run once, and are restored after that."""

import copy
import inspect
from collections import deque
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from chainjig.core.errors import InputError

_MOST_KEPT = 256


class Loaded(NamedTuple):
    setup: Callable[..., Any]
    before: object
    after: Any
    result: Any
    #: What its calls cost, in a run that asks.
    costs: Sequence[Any] = ()
    #: Those that had been loaded when it ended, as it may load others itself.
    beside: tuple["Loaded", ...] = ()


class Fixtures:
    def __init__(self) -> None:
        self._kept: deque[Loaded] = deque(maxlen=_MOST_KEPT)
        #: Those that the present test has loaded.
        self.in_use: list[Loaded] = []

    def find(self, setup: Callable[..., Any], before: object) -> Loaded | None:
        """Only a run from the same chain counts, or one test would see another's state."""
        again = (one for one in self.in_use if one.setup == setup)
        same = (one for one in self._kept if one.setup == setup and one.before == before)
        if (found := next(again, None)) is None and (found := next(same, None)):
            self.in_use = [*found.beside, found]
        return found

    def keep(self, loaded: Loaded) -> None:
        self._kept.append(loaded._replace(beside=tuple(self.in_use)))
        self.in_use.append(loaded)


def run_setup(setup: Callable[..., Any], chain: object) -> Any:
    if not callable(setup):
        raise InputError(f"load_fixture takes the set-up function itself, not {setup!r}.")
    if inspect.isgeneratorfunction(setup) or inspect.iscoroutinefunction(setup):
        raise InputError("load_fixture takes a plain function, with no `yield` or `async`.")
    parameters = inspect.signature(setup).parameters.values()
    return setup(chain) if any(one.default is one.empty for one in parameters) else setup()


def detached(result: Any) -> Any:
    """With its plain containers copied, so that what a test does to them stays in that test."""
    if type(result) in (list, tuple, set):
        return type(result)(map(detached, result))
    if type(result) is dict:
        return {key: detached(value) for key, value in result.items()}
    if isinstance(result, tuple) and hasattr(result, "_make"):
        return result._make(map(detached, result))
    if isinstance(result, SimpleNamespace) or (
        hasattr(type(result), "__dataclass_fields__") and hasattr(result, "__dict__")
    ):
        vars(made := copy.copy(result)).update(detached(vars(result)))
        return made
    return result
