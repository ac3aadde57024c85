"""How direct mode plugs into a test: its trace, its checkpoints and `load_fixture`."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import TypeVar

from chainjig.core.harness import Harness, Restore, RestoreSetup, detached
from chainjig.core.trace import TraceNode
from chainjig.genlayer.direct.caller import Caller
from chainjig.genlayer.direct.ledger import new_ledger
from chainjig.genlayer.errors import UnusedMockError

T = TypeVar("T")


class DirectHarness(Harness):
    """What the plugin needs of one direct-mode VM: its calls, unused mocks and saved states."""

    chain = "GenLayer"
    fixtures = ("direct_vm",)

    def __init__(self, caller: Caller, attributes: dict[str, object]) -> None:
        """Wrap a VM. `attributes` is its own dict, on which suites hang their hooks and records."""
        super().__init__()
        self._caller, self._attributes = caller, attributes
        self.has_setups = False

    def reset(self) -> None:
        """Empty the chain for another test. What a set-up returned stays bound to it."""
        self.end_test()
        self._caller.ledger = new_ledger()
        self._attributes.clear()

    def calls(self) -> Sequence[TraceNode]:
        """Give the trace of the test's latest calls."""
        return self._caller.ledger.history.nodes()

    def take_unmet(self) -> list[str]:
        """Give a message, once, for each block with no `with`, and for unused strict mocks."""
        unmet = super().take_unmet()
        try:
            self._caller.ledger.mocks.check_all_used()
        except UnusedMockError as error:
            unmet.append(str(error))
        return unmet

    def save(self) -> Restore:
        """Save the chain, its history and its snapshots, and give a function to restore them."""
        ledger, restore_chain = self._caller.ledger, self._save_chain(dict)
        history, snapshots = copy.copy(ledger.history), dict(ledger.snapshots)

        def restore() -> None:
            restore_chain()
            ledger.history, ledger.snapshots = copy.copy(history), dict(snapshots)

        return restore

    def fingerprint(self) -> object:
        """Give a value that is equal for two tests whose chains, settings and mocks are alike."""
        ledger = self._caller.ledger
        world, settings = ledger.world, ledger.settings
        # Each test has a world and a starting time of its own, which must not tell two apart.
        content = ledger.save().checkpoint if world.accounts or world.blocks else None
        time = "" if settings.time == settings.start_time else settings.time
        settings = dataclasses.replace(settings, time=time, start_time="")
        mocks = [mock.definition for mock in ledger.mocks.registered]
        chain = content, dict(world.balances), world.draws, settings, mocks
        return chain, self._switches(), detached(self._attributes)

    def can_save_setup(self) -> bool:
        """Tell whether a set-up can be reused, which it cannot if a mock may hold state."""
        return not any(mock.may_hold_state for mock in self._caller.ledger.mocks.registered)

    def save_setup(self, name: str) -> RestoreSetup:
        """Save what a set-up left, and give the function that brings it into another test."""
        first, restore_chain = self._caller.ledger, self._save_chain(detached)
        used, snapshots = set(first.mocks.used), dict(first.snapshots)
        programs, self.has_setups = dict(first.history.programs), True

        def restore(*, again: bool) -> bool:
            ledger = self._caller.ledger
            if not again:
                # The set-up's own copies of these mocks take their place.
                ledger.mocks.registered = ()
            restore_chain()
            ledger.mocks.used |= used
            ledger.snapshots |= snapshots
            ledger.history.programs |= programs
            ledger.history.add(TraceNode(f"load the fixture {name}"))
            return True

        return restore

    def load_fixture(self, setup: Callable[..., T], *arguments: object) -> T:
        """Run a set-up once, and after that restore what it left. Give its result."""
        # The test's earlier snapshots are set aside, or the set-up would pass them to other tests.
        ledger = self._caller.ledger
        earlier, ledger.snapshots = ledger.snapshots, {}
        try:
            return super().load_fixture(setup, *arguments)
        finally:
            ledger.snapshots |= earlier

    def _switches(self) -> tuple[bool, bool, float]:
        ledger = self._caller.ledger
        return ledger.mocks.strict, ledger.world.check_pickling, ledger.world.time_limit

    def _save_chain(self, copied: Callable[[dict[str, object]], dict[str, object]]) -> Restore:
        saved, switches = self._caller.ledger.save(), self._switches()
        attributes = copied(self._attributes)

        def restore() -> None:
            ledger = self._caller.ledger
            ledger.mocks.restore(saved.mocks)
            ledger.restore(saved)
            ledger.mocks.strict, saved.world.check_pickling, saved.world.time_limit = switches
            self._attributes.clear()
            self._attributes.update(copied(attributes))

        return restore
