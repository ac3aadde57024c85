"""The test's side of the virtual clock: it runs a node's programs from one block to the next."""

import mmap
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from chainjig.core.errors import ChainjigError
from chainjig.core.threads import Worker, start_thread
from chainjig.substrate.errors import ProgramError
from chainjig.substrate.nodes.backend import FINALITY_LAG, Backend
from chainjig.substrate.nodes.launch.program import Launch, Process, Program
from chainjig.substrate.nodes.launch.service import ProgramService
from chainjig.substrate.nodes.rpc.service import FaultHook

# Virtual times are in nanoseconds.
_MILLISECOND = 10**6
_BLOCK_TIME = 12_000 * _MILLISECOND
#: A polling loop is held for half of its next time-out, unless that one is shorter than this.
_SHORTEST_TIMEOUT = 500 * _MILLISECOND
#: While a program waits for something outside, the clock takes steps of this size in real time.
_REAL_STEP = 2 * _MILLISECOND


class Programs:
    """A node's launched programs, and their clock. `port` is where clients know the node to be."""

    def __init__(self, backend: Backend[Any], inject_fault: FaultHook, port: int) -> None:
        self._backend, self._port = backend, port
        #: All the programs that were launched, in order.
        self.processes: list[Process] = []
        #: What went wrong while blocks were built for a client or the timer.
        self.errors: list[Exception] = []
        #: Whoever moves the clock holds this, and never the node's lock at the same time.
        self._turn = threading.Lock()
        self._ticker: Worker | None = None
        self._ports: set[int] = set()
        self._timeouts: list[int] = []
        self._release_at: int | None = None
        self._is_settled = True
        with ExitStack() as stack:
            folder = tempfile.TemporaryDirectory(prefix="chainjig-", ignore_cleanup_errors=True)
            self._folder = Path(stack.enter_context(folder))
            (self._folder / "clock").write_bytes(bytes(8))
            with (self._folder / "clock").open("r+b") as file:
                shared = stack.enter_context(mmap.mmap(file.fileno(), 0))
            self._time = stack.enter_context(memoryview(shared).cast("q"))
            self.service = ProgramService(backend, inject_fault, lambda: self._time[0])
            stack.callback(self.service.close)
            self._closing = stack.pop_all()
        with backend.lock:
            self._head = backend.head
            #: The virtual time of the head, which the clock catches up with before it goes on.
            self._head_time = (backend.now() or backend.clock.earliest()) * _MILLISECOND
            self._time[0] = self._head_time
            backend.listeners = [*backend.listeners, self._on_change]

    @property
    def running(self) -> list[Process]:
        """The programs that have not ended."""
        return [process for process in self.processes if process.is_running]

    def next_block_time(self) -> int:
        """Give the earliest time that the next block may have, in milliseconds."""
        return (self._head_time + _BLOCK_TIME) // _MILLISECOND

    def _on_change(self) -> None:
        head = self._backend.head
        if head.number > self._head.number and self._backend.driver is self:
            self._head_time += _BLOCK_TIME
        # The clock never goes back, even if the chain does.
        self._head_time = max(self._head_time, self._backend.now() * _MILLISECOND)
        self._head, self._is_settled = head, False

    @contextmanager
    def _taking_turn(self) -> Iterator[None]:
        with self._turn:
            try:
                if self.errors:
                    raise self.errors.pop(0)
                yield
            except (ProgramError, ChainjigError):
                raise
            except BaseException:
                # After Ctrl-C or a time-out, the programs are in the middle of an exchange.
                self._kill(self.processes)
                raise
            finally:
                self._backend.driver = self if self.running else None

    def launch(self, launch: Launch) -> Program:
        """Start a program, and return once all its threads wait."""
        with self._taking_turn():
            self._catch_up()
            plan = {
                "clock": str(self._folder / "clock"),
                "url": f"ws://127.0.0.1:{self._port}",
                "port_map": [[self._port, self.service.port]],
            }
            process = Process(launch, Path(tempfile.mkdtemp(dir=self._folder)), plan)
            self.processes.append(process)
            process.connect(self._backend.stall_limit)
            process.send(inside=sorted(self._ports))
            self._settle()
        return Program(process, self._stop)

    def _stop(self, process: Process) -> None:
        if process.is_running:
            with self._taking_turn():
                process.terminate()
                self.service.may_have_work = True
                self._is_settled = False

    def advance(self) -> None:
        """Run the programs until the next block is due, build it, and let them act on it."""
        with self._taking_turn():
            self._catch_up()
            self._run_until(self._head_time + _BLOCK_TIME)
            with self._backend.lock:
                self._backend.next_block(lag=FINALITY_LAG)
            self._catch_up()

    def tick(self) -> None:
        """Advance on another thread, for a client or the timer, unless that is under way."""

        def advance() -> None:
            try:
                self.advance()
            except (ProgramError, ChainjigError) as error:
                self.errors.insert(0, error)

        if not self._turn.locked() and not (self._ticker and self._ticker.is_alive()):
            if self.errors:
                self._backend.next_block(lag=FINALITY_LAG)
            else:
                self._ticker = start_thread("programs", advance)

    def check(self) -> None:
        """Let the programs act on the test's last changes, and raise if one has failed."""
        with self._taking_turn():
            if not self._is_settled:
                self._settle()

    def _catch_up(self) -> None:
        """Bring the clock to the head's time, which the test's own blocks have moved."""
        if not self._is_settled and self._time[0] < self._head_time:
            self._settle()
            self._is_settled = False
        if not self._is_settled:
            self._time[0] = max(self._time[0], self._head_time)
            self._release_held()
            self._settle()

    def _run_until(self, end: int) -> None:
        while self._time[0] < end:
            running, now = self.running, self._time[0]
            times = [end, self._release_at, *(process.due for process in running)]
            upcoming = sorted(moment for moment in times if moment is not None)
            due = upcoming[0]
            then = upcoming[1] if len(upcoming) > 1 else end
            if any(process.waits_outside for process in running):
                time.sleep(_REAL_STEP / 10**9)
                self._settle()
                if any(process.waits_outside for process in running):
                    due = then = min(due, now + _REAL_STEP)
                else:
                    continue
            self._time[0] = max(now, due)
            if due == end:
                return
            if due == self._release_at:
                self._release_held()
                self._settle()
                continue
            woken = [p for p in running if p.due is not None and p.due <= due]
            if self._ask(woken, horizon=then if len(woken) == 1 else 0):
                self._settle()

    def _release_held(self) -> None:
        self._release_at = None
        self.service.release(self.service.held)

    def _settle(self) -> None:
        """Return when every thread of every program waits, and no message is on its way."""
        limit = self._backend.stall_limit
        deadline = time.monotonic() + limit
        while True:
            self._is_settled = True
            self.service.flush()
            if not self._ask(self.running, horizon=0, deadline=deadline):
                if not self.service.probed:
                    break
                self.service.release(self.service.probed)
        if self.service.held:
            now = self._time[0]
            times = [(now + end) // 2 for end in self._timeouts if end > now + _SHORTEST_TIMEOUT]
            self._release_at = min(filter(None, [*times, self._release_at]), default=None)
        self._timeouts = []

    def _ask(self, asked: Sequence[Process], horizon: int, deadline: float | None = None) -> bool:
        """Have programs go on until they wait again, and tell whether any sent something."""
        limit, has_sent = self._backend.stall_limit, False
        deadline = deadline or time.monotonic() + limit
        for process in asked:
            process.send(horizon=horizon)
        failures, timeouts = [], []
        for process in asked:
            try:
                answer = process.answer(deadline, limit)
            except ProgramError as error:
                failures.append(str(error))
                deadline = time.monotonic() + limit
                continue
            has_sent |= answer["sent"]
            timeouts += answer.get("timeouts", ())
            if not self._ports.issuperset(answer.get("listening", ())):
                self._ports.update(answer["listening"])
                for other in self.running:
                    other.send(inside=sorted(self._ports))
        self.service.may_have_work |= has_sent or bool(failures)
        if failures:
            self._is_settled = False
            raise ProgramError("\n\n".join(failures))
        self._timeouts = timeouts or self._timeouts
        return has_sent

    def drop_connections(self) -> None:
        """Cut the programs off from the node."""
        self.service.drop_connections()
        self._is_settled = False

    def end_those_after(self, count: int) -> None:
        """Kill all but the first programs, as when a test goes back to a checkpoint."""
        with self._taking_turn():
            self._kill(self.processes[count:])
            self._is_settled = False

    def _kill(self, processes: Sequence[Process]) -> None:
        with ExitStack() as each:
            for process in processes:
                each.callback(process.kill)

    def close(self) -> None:
        """End every program, and remove their folders."""
        backend = self._backend
        backend.driver = None
        backend.listeners = [f for f in backend.listeners if f != self._on_change]
        with self._closing:
            if self._ticker:
                self._ticker.stopping.set()
            self._kill(self.processes)
            # With its programs gone, whoever has the turn soon gives it up.
            with self._turn:
                for process in self.processes:
                    process.keep_output()
