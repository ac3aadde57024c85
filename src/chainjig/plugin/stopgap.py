"""Harnesses that reach into the chains, until each chain has its own."""

import copy
from collections.abc import Callable
from typing import Any

from chainjig.core.harness import Harness
from chainjig.core.trace import TraceNode

_Restore = Callable[[], None]


class Plain(Harness):
    def __init__(
        self, chain: str, fixture: str, target: Any, trace: Any, unmet: Any = list
    ) -> None:
        super().__init__()
        self.chain, self.fixtures = chain, [fixture]
        self._target, self._trace, self._unmet = target, trace, unmet

    def calls(self) -> list[TraceNode]:
        return [TraceNode(text)] if (text := self._trace()) else []

    def save(self) -> _Restore:
        return _CHAINS[self.fixtures[0]](self._target)

    def fingerprint(self) -> Any:
        raise NotImplementedError

    def save_setup(self, name: str) -> Any:
        raise NotImplementedError

    def take_unmet(self) -> Any:
        unmet, self._unmet = self._unmet(), list
        return unmet


def _direct(vm: Any) -> _Restore:
    snapshot, ledger, draws = vm.snapshot(), vm._ledger, vm._world.draws
    switches = {
        name: getattr(vm, name) for name in ("strict_mocks", "check_pickling", "time_limit")
    }
    history = _copies(vars(ledger.history))

    def restore() -> None:
        vm.revert(snapshot)
        vm._world.draws = draws
        vars(ledger.history).update(_copies(history))
        for name, value in switches.items():
            setattr(vm, name, value)

    return restore


def _copies(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: copy.copy(part) for name, part in parts.items()}


_CHAINS: dict[str, Callable[[Any], _Restore]] = {
    "direct_vm": _direct,
}
