"""How a chain plugs into a test: checkpoints, its calls, unmet expectations and `load_fixture`."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from types import SimpleNamespace
from typing import Protocol, TypeVar, cast

from chainjig.core.errors import InputError, shown
from chainjig.core.run import Shared, current_run
from chainjig.core.trace import TraceNode

T = TypeVar("T")
Restore = Callable[[], None]

_MOST_KEPT = 256


class RestoreSetup(Protocol):
    def __call__(self, *, again: bool) -> bool:
        """Put the chain as the set-up left it, or give False if that state is gone.

        With `again`, the present test has loaded it before, and may have gone on from there.
        """


@dataclass(eq=False)
class _Loaded:
    setup: Callable[..., object]
    #: The fingerprint of the chain that it began on.
    before: object
    restore: RestoreSetup
    result: object
    shared: Shared
    #: The set-ups that the test had loaded when this one ended, as one may load others.
    companions: list["_Loaded"]


class Harness(ABC):
    """What the test runner knows of a chain. A fixture passes one to `Run.watch`."""

    #: The chain's name in a report.
    chain: str
    #: The fixtures whose state a checkpoint covers.
    fixtures: Sequence[str]
    #: Whether it stays watched after its test, as one network serves the whole run.
    outlives_tests = False

    def __init__(self) -> None:
        self._kept: deque[_Loaded] = deque(maxlen=_MOST_KEPT)
        self._in_use: list[_Loaded] = []

    @abstractmethod
    def calls(self) -> Sequence[TraceNode]:
        """The present test's latest calls."""

    @abstractmethod
    def save(self) -> Restore:
        """Save all that a test can change, its switches and its trace included."""

    @abstractmethod
    def fingerprint(self) -> object:
        """A value that is equal for two chains only if a set-up would do the same on both."""

    @abstractmethod
    def save_setup(self, name: str) -> RestoreSetup:
        """Save the state that the set-up of this name has just left, for this and later tests."""

    def take_unmet(self) -> list[str]:
        """A message for each thing that the test set up and that never happened, once only."""
        return []

    def end_test(self) -> None:
        self._in_use = []

    def checkpoint(self) -> Restore:
        """Give a function that takes the test back to this point, any number of times."""
        restore_chain, in_use = self.save(), list(self._in_use)

        def restore() -> None:
            restore_chain()
            self._in_use = list(in_use)

        return restore

    def load_fixture(self, setup: Callable[..., T], *arguments: object) -> T:
        """Run `setup` once. After that, restore the chain that it left and give its result.

        It gets `arguments` if it has a parameter with no default.
        """
        run, before = current_run(), self.fingerprint()
        loaded = self._restored(setup, before)
        if loaded is None:
            name = getattr(setup, "__qualname__", None) or type(setup).__name__
            with run.sharing(name, setup) as shared:
                result = _call(setup, arguments)
            restore = self.save_setup(getattr(setup, "__name__", name))
            loaded = _Loaded(setup, before, restore, result, shared, self._in_use)
            self._kept.append(loaded)
            self._in_use = [*self._in_use, loaded]
        run.credit(loaded.shared)
        return cast("T", detached(loaded.result))

    def forget_setups(self) -> None:
        """Make `load_fixture` run each function again."""
        self._kept.clear()
        self._in_use = []

    def _restored(self, setup: object, before: object) -> _Loaded | None:
        for loaded in self._in_use:
            if loaded.setup == setup and loaded.restore(again=True):
                return loaded
        # Only a run from the same state counts, or one test would see another's.
        for loaded in reversed(self._kept):
            if loaded.setup == setup and loaded.before == before and loaded.restore(again=False):
                self._in_use = [*loaded.companions, loaded]
                return loaded
        return None


def _call(setup: Callable[..., object], arguments: Sequence[object]) -> object:
    if not callable(setup):
        raise InputError(f"load_fixture takes the set-up function itself, not {shown(setup)}.")
    if inspect.isgeneratorfunction(setup) or inspect.iscoroutinefunction(setup):
        raise InputError("load_fixture takes a plain function, with no `yield` or `async`.")
    parameters = inspect.signature(setup).parameters.values()
    if any(parameter.default is parameter.empty for parameter in parameters):
        return setup(*arguments)
    return setup()


def _detached(result: object) -> object:
    """Copy a result's plain containers, so that what a test does to them stays in that test."""
    if isinstance(result, list | tuple | set) and type(result) in (list, tuple, set):
        return type(result)(map(_detached, result))
    if isinstance(result, tuple) and hasattr(result, "_make"):
        return result._make(map(_detached, result))
    if isinstance(result, bytearray | deque):
        return copy.copy(result)
    if isinstance(result, dict) and type(result) in (dict, OrderedDict, defaultdict, Counter):
        table = copy.copy(result)
        for key, value in result.items():
            table[key] = _detached(value)
        return table
    is_record = is_dataclass(type(result)) and hasattr(result, "__dict__")
    if is_record or isinstance(result, SimpleNamespace):
        record = copy.copy(result)
        vars(record).update({name: _detached(value) for name, value in vars(result).items()})
        return record
    return result


def detached(value: T) -> T:
    """Copy a value's plain containers, and share all else that it holds."""
    return cast("T", _detached(value))
