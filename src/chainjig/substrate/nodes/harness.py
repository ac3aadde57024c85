"""All that surrounds a node's chain in a test: its server, its planned faults and its trace."""

import abc
from typing import TYPE_CHECKING

from chainjig.core.errors import ChainjigError, InputError
from chainjig.core.harness import Harness, Restore, RestoreSetup
from chainjig.core.trace import TraceNode
from chainjig.substrate.nodes.backend import Backend, Snapshot
from chainjig.substrate.nodes.rpc.faults import Faults

if TYPE_CHECKING:
    from chainjig.substrate.nodes.rpc.service import Service


class SubstrateHarness(Harness):
    """What the nodes' harness and the bittensor fake's have in common."""

    chain = "Substrate"

    @abc.abstractmethod
    def take_unused(self) -> list[str]:
        """Names and forgets the failures that the test queued and that never happened."""

    def take_unmet(self) -> list[str]:
        if not (unused := self.take_unused()):
            return []
        return [
            f"The test asked for {', '.join(unused)}, but the program never met it, so the test "
            "did not check what it meant to."
        ]

    def save_setup(self, name: str) -> RestoreSetup:
        restore = self.save()

        def restore_setup(*, again: bool) -> bool:
            restore()
            return True

        return restore_setup


class NodeHarness(SubstrateHarness):
    """The side of a node that the plugin, `explore` and `chainjig node` use."""

    def __init__(self, backend: Backend, fixture: str) -> None:
        super().__init__()
        self.backend, self.fixtures, self.faults = backend, (fixture,), Faults()
        self._service: Service | None = None
        self._is_closed = False

    def serve(self, port: int = 0) -> "Service":
        """Starts the server if need be, on a free port unless one is given."""
        if (service := self._service) is None:
            from chainjig.substrate.nodes.rpc.service import Service

            with self.backend.lock:
                if self._is_closed:
                    raise ChainjigError("This node is closed.")
                service = self._service = self._service or Service(self.backend, self.faults, port)
        if port not in (0, service.port):
            raise InputError(f"This node already listens on port {service.port}.")
        return service

    def close(self) -> None:
        """Ends the server and the timer, and any long work that they are at."""
        service, self._service, self._is_closed = self._service, None, True
        # Either may be waiting for the lock that the other holds, so both are told first.
        self.backend.clock.stop_timer()
        if service is not None:
            service.close()
        self.backend.close()

    def restart(self, start: Snapshot) -> None:
        """Readies the node for the next test. What `load_fixture` has kept stays."""
        self.close()
        self.end_test()
        with self.backend.lock:
            self._is_closed, self.faults.planned = False, ()
            self.backend.restart(start)

    def calls(self) -> list[TraceNode]:
        # A report must not wait for the lock, which a client's long request may hold.
        backend, service = self.backend, self._service
        nodes = [receipt().as_trace() for receipt in backend.traced.copy()]
        if early := sum(not entry.is_ready for entry in backend.pool.pending.copy()):
            nodes.append(TraceNode(f"Extrinsics that still wait for an earlier nonce: {early}."))
        if backend.clock.interval is None and service and service.subscriptions.had_heads:
            advice = "A client asked for new blocks. For it to get some, use `start_timer`."
            nodes.append(TraceNode(advice))
        return nodes

    def take_unused(self) -> list[str]:
        planned, self.faults.planned = self.faults.planned, ()
        methods = dict.fromkeys(f"the failure of {fault.method}" for fault in planned)
        return [*methods, *self.backend.take_unused()]

    def fingerprint(self) -> object:
        backend = self.backend
        with backend.lock:
            # A client holds on to the genesis hash, which a fake node's set-up brings along.
            promised = backend.genesis_hash if self._service and backend.renews_genesis else None
            switches = backend.clock.setting, backend.clock.interval, self.faults.planned
            return backend.identity(), backend.extras(), switches, promised

    def save(self) -> Restore:
        backend = self.backend
        with backend.lock:
            snapshot, traced = backend.snapshot(), backend.traced.copy()
            interval, planned = backend.clock.interval, self.faults.planned

        def restore() -> None:
            with backend.lock:
                backend.revert(snapshot)
                backend.traced, self.faults.planned = traced.copy(), planned
                backend.set_timer(interval)

        return restore
