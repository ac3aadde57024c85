"""Lists and dicts that suites edit in place, so each passes its changes on to the VM."""

import functools
from collections.abc import Callable, Iterator, MutableMapping, MutableSequence
from types import ModuleType
from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.genlayer.direct import DeployedContract, DirectVM
from chainjig.genlayer.direct.mocks import Mock, Mocks
from chainjig.genlayer.vm.program import Instance


class ContractModule(ModuleType):
    """What `sys.modules["_contract_<file stem>"]` holds. It is executed on first use."""

    def __init__(self, name: str, execute: Callable[[], Instance]) -> None:
        super().__init__(name)
        vars(self)["__instance__"] = functools.cache(execute)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__instance__().modules["contract"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        raise UnsupportedError(
            f"Cannot patch {name} in a contract's module: each call loads the module afresh, as "
            "on the chain. Deploy an edited copy of the source instead."
        )


class InspectableContract(DeployedContract):
    """A subclass is made for each deploy, with the contract's name and module."""

    __slots__ = ()
    __bind__: Callable[[], Any]

    @property
    def _instance(self) -> Any:
        """The contract object over its real storage, outside any transaction."""
        return type(self).__bind__()


class PendingMessage(dict[str, Any]):
    """`gl.message_raw` between calls."""

    def __init__(self, fields: dict[str, Any], on_change: Callable[[str, Any], None]) -> None:
        super().__init__(fields)
        self._on_change = on_change

    def __setitem__(self, key: str, value: Any) -> None:
        if self.get(key) != value:
            self._on_change(key, value)
        super().__setitem__(key, value)

    def update(self, *mappings: Any, **fields: Any) -> None:
        for key, value in dict(*mappings, **fields).items():
            self[key] = value


class Balances(MutableMapping[bytes, int]):
    """Writes go through `deal`, so that a revert undoes them."""

    def __init__(self, vm: DirectVM) -> None:
        self._vm = vm

    def __getitem__(self, address: bytes) -> int:
        return self._vm._world.balances[address]

    def __setitem__(self, address: bytes, amount: int) -> None:
        self._vm.deal(address, amount)

    def __delitem__(self, address: bytes) -> None:
        self._vm.deal(address, 0)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._vm._world.balances)

    def __len__(self) -> int:
        return len(self._vm._world.balances)


class MockList(MutableSequence[Any]):
    """The mocks of one kind, as (pattern, response)."""

    def __init__(self, mocks: Mocks, kind: str, add: Callable[[Any, Any], None]) -> None:
        self._mocks, self._kind, self._add = mocks, kind, add

    def own(self) -> list[Mock]:
        return [mock for mock in self._mocks.registered if mock.kind == self._kind]

    def _keep(self, own: list[Mock]) -> None:
        others = (mock for mock in self._mocks.registered if mock.kind != self._kind)
        self._mocks.registered = (*others, *own)

    def _make(self, pair: Any) -> Mock:
        self._add(*pair)
        return self._mocks.registered[-1]

    def __len__(self) -> int:
        return len(self.own())

    def __getitem__(self, index: Any) -> Any:
        return [(mock.pattern, mock.given) for mock in self.own()][index]

    def __setitem__(self, index: Any, value: Any) -> None:
        own = self.own()
        own[index] = list(map(self._make, value)) if isinstance(index, slice) else self._make(value)
        self._keep(own)

    def __delitem__(self, index: Any) -> None:
        own = self.own()
        del own[index]
        self._keep(own)

    def insert(self, index: int, value: Any) -> None:
        self[index:index] = [value]


class CapturedValidators(list[Any]):
    def __init__(self, entries: list[Any], vm: DirectVM) -> None:
        super().__init__(entries)
        self._vm = vm

    def clear(self) -> None:
        super().clear()
        self._vm.clear_validators()
