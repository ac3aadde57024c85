"""Lists and dicts that suites edit in place, so each passes its changes on to the VM."""

from collections.abc import Callable, Iterator, MutableMapping, MutableSequence
from typing import Any

from chainjig.genlayer.direct import DirectVM
from chainjig.genlayer.direct.mocks import Mock, Mocks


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
