"""The network, which holds the accounts and delivers each message in a transaction."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chainjig.core.errors import InputError
from chainjig.core.run import current_run
from chainjig.core.trace import TraceNode
from chainjig.ton.cells import dictionaries
from chainjig.ton.cells.bridge import Key
from chainjig.ton.sandbox import later_rules, layouts
from chainjig.ton.sandbox.cascade import Trace
from chainjig.ton.sandbox.directory import Directory
from chainjig.ton.sandbox.execution import ExternalRejected
from chainjig.ton.sandbox.layouts import AccountState, Envelope, is_oversized
from chainjig.ton.sandbox.state import BLOCK, State
from chainjig.ton.sandbox.transactions import Delivery, Message, Rejection, Transaction
from chainjig.ton.tvm import blocks
from chainjig.ton.tvm.emulator import (
    LOG,
    LOG_END,
    LOG_WITH_PLACES,
    LONGEST_LOG,
    NO_ACCOUNT,
    Emulator,
    Job,
    JobResult,
)

MAX_TRANSACTIONS = 2_000
#: How many of a test's last actions its report shows.
_REMEMBERED = 50
#: How much of its log a transaction keeps.
_END_OF_LOG = 256
EXTERNALS_KEPT = 64
_MOST_RECALLED, _LARGEST_RECALLED = 512, 50_000


def _route(message: Message) -> object:
    """Give what messages that keep their order have in common. External ones keep none."""
    envelope = message._envelope
    return message if envelope.sender is None else (envelope.sender, envelope.to)


@dataclass(slots=True, repr=False)
class Snapshot:
    """A chain as it was. `ton.revert` takes it."""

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
        #: The accounts that have needed a whole log, as wallets do. They get one from the start.
        self._needing_whole_logs: set[Key | None] = set()
        self.reset(state)

    def reset(self, state: State) -> None:
        """Start again from a state, with no names, cascades or history."""
        self.directory = Directory()
        self._recent = OrderedDict[tuple[Job, int], JobResult]()
        self.revert(Snapshot(state, (), self.directory))
        self.max_transactions = MAX_TRANSACTIONS
        self._history: deque[Callable[[], list[TraceNode]] | str] = deque(maxlen=_REMEMBERED)
        self._actions = 0

    def snapshot(self) -> Snapshot:
        """Give the state, with the progress of each open cascade."""
        if not self._open:
            return Snapshot(self.state, (), self.directory)
        cascades = ((trace, tuple(trace.transactions), tuple(trace._queue)) for trace in self._open)
        return Snapshot(self.state, tuple(cascades), self.directory)

    def revert(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot. A cascade that was opened after it is undone."""
        for trace in self._open:
            trace._queue.clear()
            trace._undone = True
        self.state = snapshot.state
        self._open.clear()
        for trace, done, queue in snapshot.cascades:
            trace.transactions, trace._queue = list(done), deque(queue)
            self._open[trace], trace._undone = None, False

    @property
    def is_idle(self) -> bool:
        """Whether no cascade is under way."""
        return not self._open

    def unstarted(self) -> list[Trace]:
        """Give the open cascades of which no message has been delivered."""
        return [trace for trace in self._open if not trace.transactions]

    def remember(self, show: Callable[[], list[TraceNode]] | str) -> None:
        """Add an action to the history: its text, or a way to make its tree."""
        self._history.append(show)
        self._actions += 1

    def calls(self) -> list[TraceNode]:
        """Give the trees of the last actions."""
        with self.lock:
            history, forgotten = list(self._history), self._actions - len(self._history)
        nodes = [TraceNode(f"({forgotten:,} earlier actions)")] if forgotten else []
        for show in history:
            nodes += [TraceNode(show)] if isinstance(show, str) else show()
        return nodes

    def save_history(self) -> Callable[[], None]:
        """Give a function that forgets the actions from now on."""
        history, actions = self._history.copy(), self._actions

        def restore() -> None:
            self._history, self._actions = history.copy(), actions

        return restore

    def account(self, key: Key) -> AccountState:
        """Give an account's state, which is "nonexistent" for an unknown address."""
        return AccountState.of(self.state.accounts.get(key) or NO_ACCOUNT)

    def store(self, key: Key, account: AccountState) -> None:
        """Replace an account's state, with no transaction."""
        state, paid = self.state, max(self.state.paid_until, account.last_paid)
        self.state = _with_account(state, key, account.to_boc(key), state.logical_time, paid)

    def open(self, first: Sequence[Envelope], before: Snapshot, *, check: bool) -> Trace:
        """Start a cascade with some messages. It goes back to `before` if it is stopped."""
        messages = [Message(envelope, None, self.directory) for envelope in first]
        trace = Trace(self, messages, before, check=check)
        self._open[trace] = None
        self.remember(trace._nodes)
        return trace

    def advance(self, trace: Trace, index: int = 0) -> Transaction:
        """Deliver one of a cascade's pending messages."""
        # Each message that waits will be a transaction, so a flood is stopped as soon as it starts.
        if len(trace.transactions) + len(trace._queue) > self.max_transactions:
            raise trace._endless()
        message = trace._queue[index][1]
        if index or len(self._open) > 1:
            self._refuse_overtaking(message)
        try:
            transaction, state = self.run(message, block=trace._block)
        except ExternalRejected as rejection:
            self._close(trace)
            self.remember(rejection.failed[0]._nodes)
            raise
        if message._envelope.sender is None and not message._envelope.event:
            externals = (*state.externals[1 - EXTERNALS_KEPT :], message._envelope)
            state = state._replace(externals=externals)
        self.state = state
        del trace._queue[index]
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

    def deliverable(self) -> list[tuple[Trace, int]]:
        """Give each message that may come next, as its cascade and index. The oldest is first."""
        return [(trace, index) for trace, index, _ in self._next_on_each_route().values()]

    def _next_on_each_route(self) -> dict[object, tuple[Trace, int, Message]]:
        """Give the oldest message between each two accounts, which none may overtake."""
        waiting = [
            (sent_at, trace, index, message)
            for trace in self._open
            for index, (sent_at, message) in enumerate(trace._queue)
        ]
        found: dict[object, tuple[Trace, int, Message]] = {}
        for _, trace, index, message in sorted(waiting, key=lambda entry: entry[0]):
            found.setdefault(_route(message), (trace, index, message))
        return found

    def _refuse_overtaking(self, message: Message) -> None:
        _, _, first = self._next_on_each_route()[_route(message)]
        if first is not message:
            raise InputError(
                "On the chain, messages between two accounts arrive in the order in which "
                f"they were sent. So this cannot be delivered:\n  {message._action()}\n"
                f"Step the cascade of this one first:\n  {first._action()}"
            )

    def run(
        self, message: Message, account: str | None = None, *, block: int = 0
    ) -> tuple[Transaction, State]:
        """Run a message, and give its transaction and the state after it, which is not yet kept.

        `account` is a wallet that stands in for the receiver, and `block` is its cascade's.
        """
        state, envelope = self.state, message._envelope
        assert envelope.to is not None
        job = Job(
            account or state.accounts.get(envelope.to) or NO_ACCOUNT,
            envelope.cell.to_boc(),
            state.now,
            state.logical_time + BLOCK,
            state.block_seed(block),
            state.libraries.boc,
            state.config.boc,
            envelope.event,
        )
        if envelope.sender is None and is_oversized(envelope.cell):
            result = JobResult("")
        elif account or self.directory.is_treasury(envelope.to):
            result = self._run_again_or_recall(job, LOG_END)
        else:
            job, result = self._run_contract(job, envelope, block)
        if result.transaction is None or result.account is None:
            rejected = Rejection(message, job, result, self.emulator, state.libraries)
            self._measure(rejected, 0)
            raise ExternalRejected(rejected._explain, [rejected])
        outcome = layouts.read_transaction(result.transaction)
        after = later_rules.settle_actions(job, result, outcome, envelope, state.config)
        transaction = Transaction(message, job, result, self.emulator, state.libraries)
        transaction._conclude(outcome)
        if account:
            return transaction, state._replace(logical_time=job.logical_time, paid_until=state.now)
        stored = after or result.account
        self._measure(transaction, transaction.gas_used, stored)
        return transaction, _with_account(state, envelope.to, stored, job.logical_time, state.now)

    def _run_contract(self, job: Job, envelope: Envelope, block: int) -> tuple[Job, JobResult]:
        """Run code of the user's, whose log shows what it needs of the chain."""
        emulator, config = self.emulator, self.state.config

        def run(job: Job) -> tuple[JobResult, str]:
            if self.locating:
                result = self._run_again_or_recall(job, LOG_WITH_PLACES)
                if len(result.log) < LONGEST_LOG:
                    return result, result.log
                plain = emulator.run_transaction(job, LOG).log
                return result, later_rules.with_lost_start(emulator, job, plain)
            if envelope.to not in self._needing_whole_logs:
                result = emulator.run_transaction(job, LOG, brief=True)
                log = later_rules.with_lost_start(emulator, job, result.log)
                if not later_rules.needs_whole_log(log, config):
                    return result, log
                self._needing_whole_logs.add(envelope.to)
            result = emulator.run_transaction(job, LOG)
            return result, later_rules.with_lost_start(emulator, job, result.log)

        result, log = run(job)
        if blocks.are_read(log):
            job = job._replace(previous_blocks=blocks.previous(job.time, block // BLOCK))
            result, log = run(job)
        later_rules.check_instructions(emulator, job, log, config)
        later_rules.check_libraries(emulator, job, log, envelope, self.state)
        if self.locating or len(log) <= _END_OF_LOG:
            return job, result
        return job, result._replace(log=log[-_END_OF_LOG:])

    def _run_again_or_recall(self, job: Job, log: int) -> JobResult:
        """Run a job, or in a search give the small result that it had before.

        A search takes a tenth of its steps twice from one state.
        """
        if not self.locating:
            return self.emulator.run_transaction(job, log, brief=log == LOG_END)
        if (result := self._recent.get((job, log))) is None:
            result = self.emulator.run_transaction(job, log, brief=log == LOG_END)
            if len(result.log) + len(job.account) + len(job.message) < _LARGEST_RECALLED:
                self._recent[job, log] = result
                if len(self._recent) > _MOST_RECALLED:
                    self._recent.popitem(last=False)
        return result

    def _measure(self, run: Delivery, gas_used: int, account: str | None = None) -> None:
        """Tell `--mutate` and coverage what a contract ran, if either is on."""
        if current_run().mutating and not self.directory.is_treasury(run._envelope.to or 0):
            from chainjig.ton.sandbox.watched import note_delivery

            note_delivery(run, account)
        is_measured = current_run().coverage.on and run.exit_code is not None
        if is_measured and not self.directory.is_treasury(run._envelope.to or 0):
            from chainjig.ton.coverage.tracer import follow_transaction

            code = self.directory.running(run._cells()[0])
            log = run._end_of_log if self.locating else None
            compiled = code.compiled if code else None
            follow_transaction(self.emulator, run._job, gas_used, log, compiled)


def _with_account(state: State, key: Key, account: str, logical_time: int, paid: int) -> State:
    """Give the state with an account replaced, and with the libraries that it now publishes."""
    libraries = state.libraries
    if key >> 256 == layouts.MASTERCHAIN:
        init = AccountState.of(account).init
        entries = dictionaries.leaves(init and init.libraries, 256)
        public = {name: entry.load_ref() for name, _, entry in entries if entry.load(1)}
        libraries = libraries.publishing(key, public)
    accounts = state.accounts.with_entry(key, account)
    return state._replace(
        accounts=accounts, libraries=libraries, logical_time=logical_time, paid_until=paid
    )
