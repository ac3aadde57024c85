"""The objects that suites edit in place or look inside. Each passes its changes on to the VM."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, MutableMapping, MutableSequence
from types import ModuleType
from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.genlayer.direct.mocks import Mock, Pattern, llm_mock, web_mock
from chainjig.genlayer.direct.vm import DirectVM, caller_behind
from chainjig.genlayer.vm.program import Instance

#: A mock's pattern and response.
Pair = tuple[Pattern, object]


class ContractModule(ModuleType):
    """What `sys.modules["_contract_<file stem>"]` holds, for tests of helpers and constants.

    It is executed on first use. No transaction uses that execution, so nothing that is done to it
    can make the contract behave differently from the chain.
    """

    def __init__(self, name: str, execute: Callable[[], Instance]) -> None:
        super().__init__(name)
        vars(self)["__execution__"] = functools.cache(execute)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__execution__().modules["contract"], name)

    def __setattr__(self, name: str, value: object) -> None:
        raise UnsupportedError(
            f"Cannot patch {name} in a contract's module: each call loads the module afresh, as "
            "on the chain. Deploy an edited copy of the source instead."
        )

    def __withdraw__(self) -> None:
        """End a test's use. A later test, which a set-up may bring here, gets a new execution."""
        sys.modules.pop(self.__name__, None)
        self.__execution__.cache_clear()


class PendingMessage(dict[str, object]):
    """`gl.message_raw` between calls: a dict that reports each change to it."""

    def __init__(self, fields: dict[str, object], on_change: Callable[[str, object], None]) -> None:
        super().__init__(fields)
        self._on_change = on_change

    def __setitem__(self, key: str, value: object) -> None:
        if self.get(key) != value:
            self._on_change(key, value)
        super().__setitem__(key, value)

    # A dict's own `update` would not go through `__setitem__`.
    update = MutableMapping.update


class Balances(MutableMapping[bytes, int]):
    """The balances. Writes go through `deal`, so that a revert undoes them."""

    def __init__(self, vm: DirectVM) -> None:
        self._vm, self._caller = vm, caller_behind(vm)

    def __getitem__(self, address: bytes) -> int:
        return self._caller.ledger.world.balances[address]

    def __setitem__(self, address: bytes, amount: int) -> None:
        self._vm.deal(address, amount)

    def __delitem__(self, address: bytes) -> None:
        self._vm.deal(address, 0)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._caller.ledger.world.balances)

    def __len__(self) -> int:
        return len(self._caller.ledger.world.balances)


class MockList(MutableSequence[Pair]):
    """The mocks of one kind, as a list of patterns and responses that can be edited."""

    def __init__(self, vm: DirectVM, kind: str) -> None:
        self._mocks, self._kind = caller_behind(vm).ledger.mocks, kind

    def hit(self) -> set[int]:
        """Give the positions of the mocks that have matched."""
        return {index for index, mock in enumerate(self._own()) if mock in self._mocks.used}

    def _own(self) -> list[Mock]:
        return [mock for mock in self._mocks.registered if mock.kind == self._kind]

    def _keep(self, own: list[Mock]) -> None:
        others = (mock for mock in self._mocks.registered if mock.kind != self._kind)
        self._mocks.registered = (*others, *own)

    def __len__(self) -> int:
        return len(self._own())

    def __getitem__(self, index: int | slice) -> Any:
        return [(mock.pattern, mock.given) for mock in self._own()][index]

    def __setitem__(self, index: int | slice, value: Any) -> None:
        own, make = self._own(), web_mock if self._kind == "web" else llm_mock
        if isinstance(index, slice):
            own[index] = [make(*pair) for pair in value]
        else:
            own[index] = make(*value)
        self._keep(own)

    def __delitem__(self, index: int | slice) -> None:
        own = self._own()
        del own[index]
        self._keep(own)

    def insert(self, index: int, value: Pair) -> None:
        """Put a new mock before the one at `index`."""
        self[index:index] = [value]


class CapturedValidators(list[object]):
    """The blocks that have run, as a list whose `clear` also reaches the VM."""

    def __init__(self, entries: Iterable[object], vm: DirectVM) -> None:
        super().__init__(entries)
        self._vm = vm

    def clear(self) -> None:
        """Empty the list, and have the VM forget its blocks."""
        super().clear()
        self._vm.clear_validators()
