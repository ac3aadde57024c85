"""Delivers messages to accounts, each in a transaction of the emulator."""

import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from chainjig.core.errors import InputError
from chainjig.core.run import current_run
from chainjig.core.trace import TraceNode
from chainjig.ton.cells import dictionaries
from chainjig.ton.cells.bridge import Key
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.errors import EngineError
from chainjig.ton.sandbox import layouts
from chainjig.ton.sandbox.directory import Directory
from chainjig.ton.sandbox.execution import ExternalRejected
from chainjig.ton.sandbox.layouts import NO_ACCOUNT, AccountState, Envelope, is_oversized
from chainjig.ton.sandbox.state import BLOCK, State
from chainjig.ton.sandbox.trace import Trace
from chainjig.ton.sandbox.transactions import Delivery, Message, Rejection, Transaction
from chainjig.ton.tvm.config import Config
from chainjig.ton.tvm.emulator import LOG_END, LOG_WITH_PLACES, Emulator, JobResult
from chainjig.ton.tvm.machine import Job

MAX_TRANSACTIONS = 2_000
#: How many of a test's last actions its report shows.
_REMEMBERED = 50
_MASTERCHAIN = 0xFF


class Snapshot(NamedTuple):
    state: State
    #: Each cascade that is under way, with its transactions so far and its queue.
    cascades: tuple[tuple[Trace, tuple[Transaction, ...], tuple[tuple[int, Message], ...]], ...]
    directory: Directory

    def __repr__(self) -> str:
        return f"<snapshot at logical time {self.state.logical_time:,}>"


class Network:
    """The accounts and the messages in flight. Whoever reads or changes them holds `lock`."""

    state: State
    #: Whether a contract's transaction keeps its whole log, with each instruction's place.
    locating = False

    def __init__(self, emulator: Emulator, state: State) -> None:
        self.emulator, self.lock = emulator, threading.RLock()
        self._open: dict[Trace, None] = {}
        self.reset(state)

    def reset(self, state: State) -> None:
        self.directory = Directory()
        self.revert(Snapshot(state, (), self.directory))
        self.max_transactions = MAX_TRANSACTIONS
        self._history: deque[Callable[[], list[TraceNode]]] = deque(maxlen=_REMEMBERED)
        self._actions = 0

    def snapshot(self) -> Snapshot:
        if not self._open:
            return Snapshot(self.state, (), self.directory)
        cascades = ((trace, tuple(trace.transactions), tuple(trace._queue)) for trace in self._open)
        return Snapshot(self.state, tuple(cascades), self.directory)

    def revert(self, snapshot: Snapshot) -> None:
        for trace in self._open:
            trace._queue.clear()
            trace._undone = True
        self.state, self._open = snapshot.state, {}
        for trace, done, queue in snapshot.cascades:
            trace.transactions, trace._queue = list(done), deque(queue)
            self._open[trace], trace._undone = None, False

    @property
    def is_idle(self) -> bool:
        return not self._open

    def remember(self, show: Callable[[], list[TraceNode]]) -> None:
        self._history.append(show)
        self._actions += 1

    def note(self, text: str) -> None:
        self.remember(lambda: [TraceNode(text)])

    def calls(self) -> list[TraceNode]:
        with self.lock:
            history, forgotten = list(self._history), self._actions - len(self._history)
        nodes = [TraceNode(f"({forgotten:,} earlier actions)")] if forgotten else []
        return nodes + [node for show in history for node in show()]

    def save_history(self) -> Callable[[], None]:
        """Give a function that forgets the actions from now on."""
        history, actions = self._history.copy(), self._actions

        def restore() -> None:
            self._history, self._actions = history.copy(), actions

        return restore

    def tried(self, config: Config) -> Config:
        """So that a bad one is refused as it is set, and not by every transaction after that."""
        knock = layouts.external_message(0, RawCell(), None).to_boc()
        job = Job(NO_ACCOUNT, knock, 1, BLOCK, "1" * 64, "", config.boc)
        try:
            self.emulator.run_transaction(job)
        except EngineError as error:
            raise InputError(f"The config cannot be used. {error}") from None
        return config

    def account(self, key: Key) -> AccountState:
        return AccountState.of(self.state.accounts.get(key) or NO_ACCOUNT)

    def store(self, key: Key, account: AccountState) -> None:
        self.state = self._with_account(self.state, key, account.to_boc(key))._replace(
            paid_until=max(self.state.paid_until, account.last_paid)
        )

    def open(self, first: Envelope, before: Snapshot, *, check: bool) -> Trace:
        trace = Trace(self, Message(first, None, self.directory), before, check=check)
        self._open[trace] = None
        self.remember(trace._nodes)
        return trace

    def advance(self, trace: Trace) -> Transaction:
        """Deliver a cascade's next message."""
        sent_at, message = trace._queue[0]
        if len(self._open) > 1:
            self._refuse_overtaking(sent_at, message)
        try:
            transaction, state = self.run(message)
        except ExternalRejected as rejection:
            self._close(trace)
            self.remember(rejection.failed[0]._nodes)
            raise
        self.state = state
        trace._queue.popleft()
        trace.transactions.append(transaction)
        if current_run().meter.on:
            current_run().meter.note(transaction._cost)
        for envelope in transaction._outcome.sent:
            if envelope.to is not None:
                sent = Message(envelope, transaction, self.directory)
                trace._queue.append((state.logical_time, sent))
        if not trace._queue:
            self._close(trace)
        return transaction

    def _close(self, trace: Trace) -> None:
        trace._queue.clear()
        del self._open[trace]

    def _refuse_overtaking(self, sent_at: int, message: Message) -> None:
        """On the chain no message overtakes an earlier one between the same two accounts."""
        route = message._envelope.sender, message._envelope.to
        for trace in self._open if route[0] is not None else ():
            for at, other in trace._queue:
                if at < sent_at and (other._envelope.sender, other._envelope.to) == route:
                    raise InputError(
                        "On the chain, messages between two accounts arrive in the order in which "
                        f"they were sent. So this cannot be delivered:\n  {message._action()}\n"
                        f"Step the cascade of this one first:\n  {other._action()}"
                    )

    def run(self, message: Message, account: str | None = None) -> tuple[Transaction, State]:
        """The transaction, and the state after it. `account` stands in for the receiver's own."""
        state, envelope = self.state, message._envelope
        assert envelope.to is not None
        job = Job(
            account or state.accounts.get(envelope.to) or NO_ACCOUNT,
            envelope.cell.to_boc(),
            state.now,
            state.logical_time + BLOCK,
            state.block_seed(),
            state.libraries.boc,
            state.config.boc,
        )
        refused = envelope.sender is None and is_oversized(envelope.cell)
        located = self.locating and not self.directory.is_treasury(envelope.to)
        log = LOG_WITH_PLACES if located else LOG_END
        result = JobResult("") if refused else self.emulator.run_transaction(job, log)
        if result.transaction is None or result.account is None:
            rejected = Rejection(message, job, result, self.emulator, state.libraries)
            self._cover(rejected, 0)
            raise ExternalRejected(rejected._explain, [rejected])
        transaction = Transaction(message, job, result, self.emulator, state.libraries)
        transaction._conclude(layouts.read_transaction(result.transaction))
        if account is None:
            state = self._with_account(state, envelope.to, result.account)
            self._cover(transaction, transaction.gas_used)
        return transaction, state._replace(logical_time=job.logical_time, paid_until=state.now)

    def _cover(self, run: Delivery, gas_used: int) -> None:
        is_measured = current_run().coverage.on and run.exit_code is not None
        if is_measured and not self.directory.is_treasury(run._envelope.to or 0):
            from chainjig.ton.coverage.follower import follow_transaction

            code = self.directory.running(run._cells()[0])
            log = run._end_of_log if self.locating else None
            compiled = code.compiled if code else None
            follow_transaction(self.emulator, run._job, gas_used, log, compiled)

    def _with_account(self, state: State, key: Key, account: str) -> State:
        libraries = state.libraries
        if key >> 256 == _MASTERCHAIN:
            init = AccountState.of(account).init
            entries = dictionaries.leaves(init and init.libraries, 256)
            public = {name: entry.load_ref() for name, _, entry in entries if entry.load(1)}
            libraries = libraries.publishing(key, public)
        return state._replace(accounts=state.accounts.with_entry(key, account), libraries=libraries)
