"""How a sandbox plugs into a test."""

import threading
from dataclasses import replace
from typing import TYPE_CHECKING

from chainjig.core.errors import InputError
from chainjig.core.harness import Harness, Restore, RestoreSetup
from chainjig.core.run import notice
from chainjig.core.trace import TraceNode
from chainjig.ton.sandbox.network import Network

if TYPE_CHECKING:
    from chainjig.ton.sandbox.cascade import Trace
    from chainjig.ton.sandbox.chain import Sandbox


class TonHarness(Harness):
    """What the plugin saves, restores and shows of a sandbox."""

    chain = "TON"
    fixtures = ("ton",)

    def __init__(self, sandbox: "Sandbox", network: Network) -> None:
        super().__init__()
        self.sandbox, self.network = sandbox, network
        #: The lock that is held while a set-up is run or restored.
        self.loading = threading.RLock()
        #: The threads that are inside an `expect_exit`.
        self.expecting: list[int] = []
        #: The cascades that have had their notice.
        self._unstarted: list[Trace] = []

    def take_unmet(self) -> list[str]:
        """Give what the test expected in vain, and a notice if it left a cascade unstarted."""
        earlier, self._unstarted = self._unstarted, self.network.unstarted()
        if any(trace not in earlier for trace in self._unstarted):
            notice("a cascade was started, and none of it was delivered: call trace.finish()")
        return super().take_unmet()

    def calls(self) -> list[TraceNode]:
        """Give the trees of the last actions."""
        return self.network.calls()

    def fingerprint(self) -> object:
        """Give the limits, the state and the names, to compare with those of another moment."""
        with self.network.lock:
            network = self.network
            return self._limits(), network.state, replace(network.directory), network.is_idle

    def save(self) -> Restore:
        """Give a function that puts the chain, its names and its history back as they are now."""
        restore_chain, restore_history = self._save_chain(), self.network.save_history()

        def restore() -> None:
            restore_chain(again=False)
            restore_history()

        return restore

    def save_setup(self, name: str) -> RestoreSetup:
        """Give a function that restores a set-up. Raises InputError while a cascade is open."""
        if not self.network.is_idle:
            raise InputError("A set-up must finish its cascades. Start one after load_fixture.")
        return self._save_chain(f"load the fixture {name}")

    def _limits(self) -> tuple[int, int]:
        return self.sandbox.get_method_gas, self.network.max_transactions

    def _save_chain(self, note: str | None = None) -> RestoreSetup:
        network = self.network
        with network.lock:
            limits, snapshot, names = self._limits(), network.snapshot(), replace(network.directory)

        def restore(*, again: bool) -> bool:
            with network.lock:
                self.sandbox.get_method_gas, network.max_transactions = limits
                network.revert(snapshot)
                # A test that loads it again keeps the names that it has given since.
                if not again:
                    vars(network.directory).update(vars(names))
                if note:
                    network.remember(note)
            return True

        return restore
