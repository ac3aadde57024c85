"""How a chain plugs into a test: checkpoints, its calls, unmet expectations and `load_fixture`."""

import copy
import inspect
import sys
import threading
from abc import ABC, abstractmethod
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from types import SimpleNamespace
from typing import Protocol, TypeVar, cast

from chainjig.core.errors import InputError, place, shown
from chainjig.core.run import Shared, current_run, notice
from chainjig.core.trace import Chart, TraceNode

T = TypeVar("T")
Restore = Callable[[], None]

#: Set-ups take turns, as each has the run's scope, meter and notices to itself.
_LOADING = threading.RLock()
_MOST_KEPT = 256
_MUTABLE = list, deque, bytearray, dict, OrderedDict, defaultdict, Counter


class RestoreSetup(Protocol):
    """A function that brings back the state which one set-up left."""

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
    #: Whether the chain stays watched after its test, as one network serves the whole run.
    outlives_tests = False

    def __init__(self) -> None:
        self._kept: deque[_Loaded] = deque(maxlen=_MOST_KEPT)
        self._in_use: list[_Loaded] = []
        self._trial = 0
        #: The method, file and line of each block that no `with` has entered.
        self._unentered: dict[tuple[str, str, int], None] = {}

    @abstractmethod
    def calls(self) -> Sequence[TraceNode]:
        """Give the present test's latest calls."""

    @abstractmethod
    def save(self) -> Restore:
        """Save all that a test can change, its switches and its trace included."""

    @abstractmethod
    def fingerprint(self) -> object:
        """Give a value that is equal for two chains only if a set-up would do the same on both."""

    @abstractmethod
    def save_setup(self, name: str) -> RestoreSetup:
        """Save the state that the set-up of this name has just left, for this and later tests."""

    def can_save_setup(self) -> bool:
        """Tell whether all that a set-up just left can be restored. If not, it runs each time."""
        return True

    def charts(self) -> Sequence[Chart]:
        """Give what the report's page draws of the present test."""
        return ()

    def expect_with(self, method: str) -> Callable[[], None]:
        """Note a test's call of a method that needs `with`. Give what its block must call on entry.

        The method must call this itself, as the test's line is looked for two frames up.
        """
        frame = sys._getframe(2)
        key = method, frame.f_code.co_filename, frame.f_lineno
        self._unentered[key] = None
        return partial(self._unentered.pop, key, None)

    def take_unmet(self) -> list[str]:
        """Give a message, once only, for each thing that the test expected in vain."""
        unentered, self._unentered = self._unentered, {}
        return [
            f"{place(file, line)}: {method} did nothing, as it acts only on the calls in its "
            f"block. Write `with {self.fixtures[0]}.{method}(...):` above them."
            for method, file, line in unentered
        ]

    def end_test(self) -> None:
        """Forget which set-ups the test loaded. They stay saved for later tests."""
        self._in_use = []

    def keep_start(self) -> None:  # noqa: B027
        """Have a chain that outlives its tests save the state in which the first test finds it."""

    def start_over(self) -> None:  # noqa: B027
        """Take a chain that outlives its tests back to its start, for a trial of `--mutate`."""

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
        with _LOADING:
            run, before = current_run(), self.fingerprint()
            if self._trial != run.trial:
                # What the set-ups left holds the code of another trial.
                self._trial = run.trial
                self.forget_setups()
            loaded = self._restored(setup, before)
            if loaded is None:
                name = getattr(setup, "__qualname__", None) or type(setup).__name__
                with run.sharing(name, setup) as shared:
                    result = _call(setup, arguments)
                if not self.can_save_setup():
                    run.credit(shared)
                    return cast("T", result)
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


def notice_stray_attribute(owner: str, name: str, value: object, advice: str) -> None:
    """Give a notice if a test seems to take an attribute of its own for a setting.

    Suites also keep records and hooks on our objects, so containers and functions get none.
    """
    is_record = value is None or callable(value) or isinstance(value, (*_MUTABLE, set))
    if not is_record:
        notice(f"setting {owner}.{name} has no effect on the chain: {advice}")


def _call(setup: Callable[..., object], arguments: Sequence[object]) -> object:
    if not callable(setup):
        raise InputError(f"load_fixture takes the set-up function itself, not {shown(setup)}.")
    if inspect.isgeneratorfunction(setup) or inspect.iscoroutinefunction(setup):
        raise InputError("load_fixture takes a plain function, with no `yield` or `async`.")
    parameters = inspect.signature(setup).parameters.values()
    if any(p.default is p.empty and p.kind is not p.VAR_KEYWORD for p in parameters):
        return setup(*arguments)
    return setup()


def _detached(value: object, copies: dict[int, object]) -> object:
    """Copy a value's plain containers and records.

    `copies` has those made so far, by the original's id, as a part may occur more than once.
    """
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, tuple | set) and (type(value) in (tuple, set) or hasattr(value, "_make")):
        make = getattr(value, "_make", type(value))
        return copies.setdefault(id(value), make(_detached(part, copies) for part in value))
    # Our own records with slots never change, and one block leads to all that came before it.
    is_shared = type(value).__module__.startswith("chainjig.") and not hasattr(value, "__dict__")
    is_record = (is_dataclass(type(value)) and not is_shared) or isinstance(value, SimpleNamespace)
    if not is_record and type(value) not in _MUTABLE:
        return value
    made = copies[id(value)] = copy.copy(value)
    if is_record:
        slots = [field.name for field in fields(value)] if is_dataclass(value) else []
        for name in getattr(value, "__dict__", slots):
            if hasattr(value, name):
                object.__setattr__(made, name, _detached(getattr(value, name), copies))
    elif isinstance(made, dict | list | deque):
        for key, part in list(made.items() if isinstance(made, dict) else enumerate(made)):
            made[key] = _detached(part, copies)
    return made


def detached(value: T) -> T:
    """Copy a value's plain containers, so that what a test does to them stays in that test."""
    return cast("T", _detached(value, {}))
