"""Cascades, and the network that delivers each of their messages in a transaction."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from chainjig.core.errors import InputError, shown
from chainjig.core.run import current_run
from chainjig.core.trace import TraceNode, render_trace
from chainjig.ton.cells import dictionaries
from chainjig.ton.cells.bridge import Key
from chainjig.ton.sandbox import later_rules, layouts, matching
from chainjig.ton.sandbox.directory import Directory
from chainjig.ton.sandbox.execution import EndlessCascade, ExternalRejected, TransactionFailed
from chainjig.ton.sandbox.layouts import AccountState, Envelope, is_oversized
from chainjig.ton.sandbox.state import BLOCK, State
from chainjig.ton.sandbox.transactions import Delivery, Message, Rejection, Transaction
from chainjig.ton.threads import serialised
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

#: A longer cascade is shown in part, as a list.
_MAX_TREE, _AT_EACH_END = 60, 6
MAX_TRANSACTIONS = 2_000
#: How many of a test's last actions its report shows.
_REMEMBERED = 50
#: How much of its log a transaction keeps.
_END_OF_LOG = 256
EXTERNALS_KEPT = 64
_MOST_RECALLED, _LARGEST_RECALLED = 512, 50_000


@serialised()
class Trace:
    """A cascade, which has ended or is being stepped through."""

    def __init__(
        self, network: "Network", first: Sequence[Message], before: "Snapshot", *, check: bool
    ) -> None:
        self._before: Snapshot | None = before
        self._network, self._directory, self._check = network, network.directory, check
        self._lock = network.lock
        #: In the order of their logical time.
        self.transactions: list[Transaction] = []
        #: The transaction in which a treasury sent the first message. It is not among the above.
        self.wallet_transaction: Transaction | None = None
        #: Whether a revert took away the messages that it had yet to deliver.
        self._undone = False
        #: The logical time at which it began. All of it shares that block's seed.
        self._block = network.state.logical_time
        #: Each message, with the logical time at which it was sent.
        self._queue = deque((network.state.logical_time, message) for message in first)

    @property
    def pending(self) -> list[Message]:
        """Those that are sent and not yet delivered, the next one first."""
        return [message for _, message in self._queue.copy()]

    @property
    def external_out(self) -> list[Message]:
        return [message for run in self.transactions for message in run.external_out]

    @property
    def gas_used(self) -> int:
        return sum(transaction.gas_used for transaction in self.transactions)

    @property
    def fees(self) -> int:
        return sum(transaction.fees for transaction in self.transactions)

    @property
    def prints(self) -> list[str]:
        return [text for run in self.transactions for text in run.prints]

    def step(self, index: int = 0) -> Transaction:
        """Deliver the next message, or the one at this index of `pending`."""
        if not self._has_more():
            raise InputError("This cascade has ended: `pending` is empty.")
        if type(index) is not int or not 0 <= index < len(self._queue):
            raise InputError(
                f"step takes an index of `pending`, from 0 to {len(self._queue) - 1}, not "
                f"{shown(index)}."
            )
        self._before = None
        transaction = self._network.advance(self, index)
        self._raise_for([transaction])
        return transaction

    def steps(self) -> Iterator[Transaction]:
        """Deliver the rest one at a time, each as it is asked for."""
        while self._has_more():
            yield self.step()

    def finish(self) -> "Trace":
        """Deliver all the rest."""
        self._before = self._network.snapshot()
        return self._run()

    def _run(self) -> "Trace":
        """If it cannot run to its end, the chain goes back to how it was before."""
        network, done = self._network, len(self.transactions)
        before, self._before = self._before, None
        try:
            while self._has_more():
                self._network.advance(self)
        except BaseException:
            if len(self.transactions) > done:
                network.remember("that cascade was stopped, and undone")
            network.revert(before or network.snapshot())
            raise
        self._raise_for(self.transactions[done:])
        return self

    def _has_more(self) -> bool:
        if self._undone:
            raise InputError("This cascade was undone before it ended. Start it again.")
        return bool(self._queue)

    def expect(self, **conditions: object) -> Transaction:
        """The first transaction that meets all the conditions. Fails if there is none.

        Unless they say otherwise, it must be a success, and not of a bounced message.
        """
        if not conditions:
            raise InputError("expect() needs a condition, such as to= or message=.")
        conditions.setdefault("bounced", False)
        if not conditions.keys() & {"exit_code", "action_code"}:
            conditions.setdefault("success", True)
        return self._first(self.transactions, conditions, matching.OF_TRANSACTIONS, "transaction")

    def expect_external(self, **conditions: object) -> Message:
        """The same for the messages that were sent out of the chain."""
        if not conditions:
            raise InputError("expect_external() needs a condition, such as message=.")
        noun = "outgoing external message"
        return self._first(self.external_out, conditions, matching.OF_EXTERNALS, noun)

    def find(self, **conditions: object) -> list[Transaction]:
        """Every transaction that meets all the conditions, and no others are implied."""
        wanted = matching.conditions(conditions, matching.OF_TRANSACTIONS, self._directory)
        return matching.matching(self.transactions, wanted)

    def _first(
        self, among: Sequence[matching.M], given: dict[str, object], known: Sequence[str], noun: str
    ) -> matching.M:
        wanted = matching.conditions(given, known, self._directory)
        if found := matching.matching(among, wanted):
            return found[0]
        raise AssertionError(f"{matching.explain_miss(among, wanted, noun)}\n\n{self}")

    def _raise_for(self, transactions: Sequence[Transaction]) -> None:
        if self._check and (failed := [run for run in transactions if not run.success]):
            raise failure_of(self, failed)

    def _endless(self) -> EndlessCascade:
        limit, seen, left = self._network.max_transactions, self.transactions[:], self.pending
        text = (
            f"The cascade does not end within {limit:,} transactions, so it was stopped. If it is "
            "meant to be so long, raise ton.max_transactions.\n\n"
        )
        return EndlessCascade(lambda: text + render_trace(_nodes_of(seen, left)), trace=self)

    def _nodes(self) -> list[TraceNode]:
        with self._lock:
            transactions, pending = self.transactions[:], self.pending
        return _nodes_of(transactions, pending)

    def __str__(self) -> str:
        return render_trace(self._nodes())

    def __repr__(self) -> str:
        return f"<trace of {len(self.transactions)} transactions>"


def failure_of(trace: Trace, failed: list[Transaction]) -> TransactionFailed:
    def explain() -> str:
        first = failed[0]
        others = f" ({len(failed) - 1:,} more failed after it)" if len(failed) > 1 else ""
        lines = [f"{first._receiver()} failed: {first._fault()}{others}", first._action()]
        text = "\n  ".join([*lines, *first._remarks()])
        return f"{text}\n\n{trace}" if len(trace.transactions) > 1 else text

    return TransactionFailed(explain, failed, trace)


def _nodes_of(transactions: Sequence[Transaction], pending: Sequence[Message]) -> list[TraceNode]:
    if len(transactions) + len(pending) > _MAX_TREE:
        return _in_part(transactions, len(pending))
    children: dict[Transaction | None, list[TraceNode]] = {}
    for message in reversed([*transactions, *pending]):
        if isinstance(message, Transaction):
            node = _node(message, tuple(reversed(children.pop(message, []))))
        else:
            node = TraceNode(message._action(), "[not delivered yet]")
        children.setdefault(message.parent, []).append(node)
    return [node for nodes in children.values() for node in reversed(nodes)]


def _node(
    transaction: Transaction, children: tuple[TraceNode, ...] = (), at: str = ""
) -> TraceNode:
    notes = [*transaction._remarks(), *map(Message._action, transaction.external_out[:_MAX_TREE])]
    below = (*map(TraceNode, notes), *children)
    return TraceNode(
        at + transaction._action(),
        transaction._result(),
        below,
        failed=not transaction.success,
        place=None if transaction.success else transaction._place(),
        arrow=transaction._arrow(),
    )


def _in_part(transactions: Sequence[Transaction], pending: int) -> list[TraceNode]:
    indexes = range(len(transactions))
    failed = [index for index in indexes if not transactions[index].success]
    nodes, shown = [], 0
    chosen = {*indexes[:_AT_EACH_END], *failed[:_AT_EACH_END], *indexes[-_AT_EACH_END:]}
    for index in sorted(chosen):
        if index > shown:
            nodes.append(TraceNode(f"({index - shown:,} more)"))
        nodes.append(_node(transactions[index], at=f"{index + 1:,}. "))
        shown = index + 1
    return [*nodes, TraceNode(f"({pending:,} not delivered yet)")] if pending else nodes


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
        self._watched: set[Key | None] = set()
        self.reset(state)

    def reset(self, state: State) -> None:
        self.directory = Directory()
        self._recent = OrderedDict[tuple[Job, int], JobResult]()
        self.revert(Snapshot(state, (), self.directory))
        self.max_transactions = MAX_TRANSACTIONS
        self._history: deque[Callable[[], list[TraceNode]] | str] = deque(maxlen=_REMEMBERED)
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
        self.state = snapshot.state
        self._open.clear()
        for trace, done, queue in snapshot.cascades:
            trace.transactions, trace._queue = list(done), deque(queue)
            self._open[trace], trace._undone = None, False

    @property
    def is_idle(self) -> bool:
        return not self._open

    def remember(self, show: Callable[[], list[TraceNode]] | str) -> None:
        """Add an action to the history: its text, or a way to make its tree."""
        self._history.append(show)
        self._actions += 1

    def calls(self) -> list[TraceNode]:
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
        return AccountState.of(self.state.accounts.get(key) or NO_ACCOUNT)

    def store(self, key: Key, account: AccountState) -> None:
        state, paid = self.state, max(self.state.paid_until, account.last_paid)
        self.state = _with_account(state, key, account.to_boc(key), state.logical_time, paid)

    def open(self, first: Sequence[Envelope], before: Snapshot, *, check: bool) -> Trace:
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
        """On the chain no message overtakes an earlier one between the same two accounts."""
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
        """The transaction, and the state after it.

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
            self._cover(rejected, 0)
            raise ExternalRejected(rejected._explain, [rejected])
        outcome = layouts.read_transaction(result.transaction)
        after = later_rules.settle_actions(job, result, outcome, envelope, state.config)
        transaction = Transaction(message, job, result, self.emulator, state.libraries)
        transaction._conclude(outcome)
        if account:
            return transaction, state._replace(logical_time=job.logical_time, paid_until=state.now)
        stored = after or result.account
        self._cover(transaction, transaction.gas_used, stored)
        return transaction, _with_account(state, envelope.to, stored, job.logical_time, state.now)

    def _run_contract(self, job: Job, envelope: Envelope, block: int) -> tuple[Job, JobResult]:
        """Run code of the user's, whose log shows what it needs of the chain."""
        emulator, config = self.emulator, self.state.config

        def run(job: Job) -> tuple[JobResult, str]:
            if self.locating:
                result = self._run_again_or_recall(job, LOG_WITH_PLACES)
                is_cut = len(result.log) >= LONGEST_LOG
                return result, emulator.run_transaction(job, LOG).log if is_cut else result.log
            if envelope.to not in self._watched:
                result = emulator.run_transaction(job, LOG, brief=True)
                if not later_rules.needs_whole_log(result.log, config):
                    return result, result.log
                self._watched.add(envelope.to)
            result = emulator.run_transaction(job, LOG)
            return result, result.log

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
        """A search takes a tenth of its steps twice from one state, so it keeps small results."""
        if not self.locating:
            return self.emulator.run_transaction(job, log, brief=log == LOG_END)
        if (result := self._recent.get((job, log))) is None:
            result = self.emulator.run_transaction(job, log, brief=log == LOG_END)
            if len(result.log) + len(job.account) + len(job.message) < _LARGEST_RECALLED:
                self._recent[job, log] = result
                if len(self._recent) > _MOST_RECALLED:
                    self._recent.popitem(last=False)
        return result

    def _cover(self, run: Delivery, gas_used: int, account: str | None = None) -> None:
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
