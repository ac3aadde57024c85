"""All that surrounds a node's chain in a test: its server, its planned faults and its trace."""

import abc
import copy
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

from chainjig.core.errors import ChainjigError, InputError, shown
from chainjig.core.harness import Harness, Restore, RestoreSetup
from chainjig.core.run import current_run
from chainjig.core.trace import Chart, TraceNode
from chainjig.server.jsonrpc import HangUp, RpcError
from chainjig.substrate.errors import ProgramError
from chainjig.substrate.nodes.backend import Backend, Snapshot, describe
from chainjig.substrate.state.blocks import Block

if TYPE_CHECKING:
    from chainjig.substrate.nodes.launch.program import Launch, Program
    from chainjig.substrate.nodes.launch.programs import Programs
    from chainjig.substrate.nodes.rpc.service import Service

_TRACED_PENDING = 10


class Fault(NamedTuple):
    """A failure that a test asks for, to see how its program copes."""

    method: str
    times: int
    #: The code and message to answer with. With none, the server hangs up.
    error: tuple[int, str] | None = None
    takes_effect: bool = False


class SubstrateHarness(Harness):
    """What the nodes' harness and the bittensor fake's have in common."""

    chain = "Substrate"

    @abc.abstractmethod
    def take_unused(self) -> list[str]:
        """Name and forget the failures that the test queued and that never happened."""

    def take_unmet(self) -> list[str]:
        """Word the queued failures that never happened, and forget them."""
        if not (unused := self.take_unused()):
            return []
        return [
            f"The test asked for {', '.join(unused)}, but the program never met it, so the test "
            "did not check what it meant to."
        ]

    def save_setup(self, name: str) -> RestoreSetup:
        """Save what a set-up left, and give the function that restores it."""
        restore = self.save()

        def restore_setup(*, again: bool) -> bool:
            restore()
            return True

        return restore_setup


class NodeHarness(SubstrateHarness):
    """The side of a node that the plugin, `explore` and `chainjig node` use."""

    def __init__(self, backend: Backend[Any], fixture: str) -> None:
        super().__init__()
        self.backend, self.fixtures = backend, (fixture,)
        #: The faults that have not happened yet, in order.
        self._planned: tuple[Fault, ...] = ()
        self._service: Service | None = None
        self._programs: Programs | None = None
        self._is_closed = False
        #: The callbacks to run when the node closes.
        self.closing = ExitStack()
        self._announce()

    def _announce(self) -> None:
        if on_node := current_run().on_node:
            on_node(self)

    def url(self) -> str:
        """Give the WebSocket's URL, and start the server if need be."""
        return f"ws://127.0.0.1:{self.serve().port}"

    def serve(self, port: int = 0) -> "Service":
        """Start the server if need be, on a free port unless one is given."""
        if (service := self._service) is None:
            from chainjig.substrate.nodes.rpc.service import PacedService

            with self.backend.lock:
                if self._is_closed:
                    raise ChainjigError("This node is closed.")
                service = self._service or PacedService(self.backend, self._inject_fault, port)
                self._service = service
        if port not in (0, service.port):
            raise InputError(f"This node already listens on port {service.port}.")
        return service

    def launch(self, launch: "Launch") -> "Program":
        """Start a program on the virtual clock."""
        from chainjig.substrate.nodes.launch.programs import Programs

        port = self.serve().port
        with self.backend.lock:
            programs = self._programs = self._programs or Programs(
                self.backend, self._inject_fault, port
            )
        return programs.launch(launch)

    def advance(self, blocks: int) -> Block:
        """Build blocks, and run the launched programs between them."""
        while blocks and (programs := self._programs) and (programs.running or programs.errors):
            programs.advance()
            blocks -= 1
        return self.backend.advance(blocks)

    def drop_connections(self) -> None:
        """Cut off every client, and every launched program."""
        self.serve().drop_connections()
        if self._programs:
            self._programs.drop_connections()

    def plan(self, fault: Fault) -> None:
        """Queue a fault for the next requests for its method."""
        from chainjig.substrate.nodes.rpc.methods import main_name

        if type(fault.times) is not int or not 1 <= fault.times <= 10**6:
            raise InputError(
                f"`times` must be a whole number from 1 to a million, not {shown(fault.times)}."
            )
        with self.backend.lock:
            self._planned += (fault._replace(method=main_name(fault.method)),)

    def _inject_fault(self, method: str, handle: Callable[[], object]) -> None:
        """Raise the method's next fault, if it has one. `handle` gives the request its effect."""
        planned = self._planned
        for index, fault in enumerate(planned):
            if fault.method == method:
                rest = (fault._replace(times=fault.times - 1),) if fault.times > 1 else ()
                self._planned = planned[:index] + rest + planned[index + 1 :]
                if fault.error:
                    raise RpcError(*fault.error)
                try:
                    if fault.takes_effect:
                        handle()
                finally:
                    raise HangUp

    def close(self) -> None:
        """End the server and the timer, and any long work that they are at."""
        programs, self._programs = self._programs, None
        if programs is not None:
            programs.close()
        self.closing.close()
        service, self._service, self._is_closed = self._service, None, True
        # Either may be waiting for the lock that the other holds, so both are told first.
        self.backend.clock.stop_timer()
        if service is not None:
            service.close()
        self.backend.close()

    def restart(self, start: Snapshot) -> None:
        """Ready the node for the next test. What `load_fixture` has kept stays."""
        self.close()
        self.end_test()
        with self.backend.lock:
            self._is_closed, self._planned = False, ()
            self.backend.restart(start)
        self._announce()

    def calls(self) -> list[TraceNode]:
        """Give the trace: the latest extrinsics, those refused or waiting, and the programs."""
        # A report must not wait for the lock, which a client's long request may hold.
        backend = self.backend
        nodes = [receipt().as_trace() for receipt in backend.traced.copy()]
        nodes += backend.refused.copy()
        pending = list(backend.pool.pending.values())
        for entry in pending[-_TRACED_PENDING:]:
            nodes.append(TraceNode(describe(backend.metadata, entry.data), "in the pool"))
        if ready := sum(entry.is_ready for entry in pending):
            advice = "Have the program wait for inclusion, or call `advance()`."
            nodes.append(TraceNode(f"Extrinsics that still wait for a block: {ready}. {advice}"))
        if early := len(pending) - ready:
            nodes.append(TraceNode(f"Extrinsics that still wait for an earlier nonce: {early}."))
        if programs := self._programs:
            nodes += (process.as_trace() for process in programs.processes)
        return nodes

    def charts(self) -> list[Chart]:
        """Give the charts that the chain's observers have drawn."""
        return [chart for each in list(self.backend.observers.values()) for chart in each.charts()]

    def check_programs(self) -> None:
        """Raise if a launched program has failed, and the test has not been told yet."""
        if self._programs:
            self._programs.check()

    def take_unmet(self) -> list[str]:
        """Word the programs' failures, and the planned ones that never happened."""
        failures = []
        try:
            self.check_programs()
        except (ProgramError, ChainjigError) as error:
            failures.append(str(error))
        return failures + super().take_unmet()

    def can_save_setup(self) -> bool:
        """Tell whether a set-up can be kept, which it cannot once it has launched a program."""
        # A process cannot be restored.
        return self._programs is None

    def take_unused(self) -> list[str]:
        """Name and forget the planned faults and queued failures that never happened."""
        planned, self._planned = self._planned, ()
        methods = dict.fromkeys(f"the failure of {fault.method}" for fault in planned)
        return [*methods, *self.backend.take_unused()]

    def fingerprint(self) -> object:
        """Give a value that is equal at two moments only if a set-up would start alike at both."""
        backend = self.backend
        with backend.lock:
            # A client holds on to the genesis hash, which a fake node's set-up brings along.
            was_asked = self._service is not None and self._service.was_asked
            promised = backend.genesis_hash if was_asked and backend.renews_genesis else None
            switches = backend.clock.setting, backend.clock.interval, self._planned
            unsettled = backend.finalized, backend.pool.saved()
            return backend.identity(), copy.copy(backend.extras), switches, promised, unsettled

    def save(self) -> Restore:
        """Save the node, and give a function that restores it and ends any later programs."""
        backend = self.backend
        with backend.lock:
            snapshot, traced = backend.snapshot(), backend.traced.copy()
            refused = backend.refused.copy()
            interval, planned = backend.clock.interval, self._planned
        launched = len(self._programs.processes) if self._programs else 0

        def restore() -> None:
            if self._programs:
                self._programs.end_those_after(launched)
            with backend.lock:
                backend.revert(snapshot)
                backend.traced, self._planned = traced.copy(), planned
                backend.refused = refused.copy()
                backend.set_timer(interval)

        return restore
