"""A cascade of messages as a test holds it: its transactions, its queue and its tree."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn

from chainjig.core.errors import InputError, did_you_mean, shown
from chainjig.core.run import notice
from chainjig.core.trace import TraceNode, render_trace
from chainjig.ton.sandbox import matching
from chainjig.ton.sandbox.execution import EndlessCascade, TransactionFailed
from chainjig.ton.sandbox.transactions import Message, Transaction
from chainjig.ton.threads import serialised

if TYPE_CHECKING:
    from chainjig.ton.sandbox.network import Network, Snapshot

#: The longest cascade that is shown as a tree, and how much of each end a longer one shows.
_MAX_TREE, _AT_EACH_END = 60, 6


@serialised()
class Trace:
    """A cascade, which has ended or is being stepped through."""

    def __init__(
        self, network: "Network", first: Sequence[Message], before: "Snapshot", *, check: bool
    ) -> None:
        self._before: Snapshot | None = before
        self._network, self._directory, self._check = network, network.directory, check
        self._lock = network.lock
        #: Its transactions so far, in the order of their logical time.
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
        """The messages that are sent and not yet delivered, the next one first."""
        return [message for _, message in self._queue.copy()]

    @property
    def external_out(self) -> list[Message]:
        """The messages that its transactions sent out of the chain, such as logs."""
        return [message for run in self.transactions for message in run.external_out]

    @property
    def gas_used(self) -> int:
        """The gas of all its `transactions`, and so not of `wallet_transaction`."""
        return sum(transaction.gas_used for transaction in self.transactions)

    @property
    def fees(self) -> int:
        """The sum of its transactions' `fees`, in nanotons."""
        return sum(transaction.fees for transaction in self.transactions)

    @property
    def prints(self) -> list[str]:
        """What its transactions printed with `debug`, in order."""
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
        """Deliver all the rest, and give the trace."""
        self._before = self._network.snapshot()
        return self._run()

    def _run(self) -> "Trace":
        """Deliver all the rest. If that is stopped, the chain goes back to how it was before."""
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
        """Give the first transaction that meets all the conditions, or fail if there is none.

        The conditions are `to`, `sender`, `message`, `fields`, `comment`, `exit_code`, `value`,
        `opcode`, `gas_used`, `fees`, `action_code`, `ignored_actions`, `bounce`, `bounced`,
        `success`, `deployed` and `destroyed`.

        Unless they say otherwise, it must be a success, and not of a bounced message.
        """
        if not conditions:
            raise InputError("expect() needs a condition, such as to= or message=.")
        conditions.setdefault("bounced", False)
        if not conditions.keys() & {"exit_code", "action_code"}:
            conditions.setdefault("success", True)
        return self._first(self.transactions, conditions, matching.OF_TRANSACTIONS, "transaction")

    def expect_external(self, **conditions: object) -> Message:
        """Give the first message sent out of the chain that meets the conditions, or fail.

        The conditions are `sender`, `message`, `fields`, `comment` and `opcode`.
        """
        if not conditions:
            raise InputError("expect_external() needs a condition, such as message=.")
        noun = "outgoing external message"
        return self._first(self.external_out, conditions, matching.OF_EXTERNALS, noun)

    def find(self, **conditions: object) -> list[Transaction]:
        """Give every transaction that meets the conditions of `expect`. No others are implied."""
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

    # A type checker that saw this method would accept any misspelt name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_"):
                raise AttributeError(name)
            hint = did_you_mean(name, dir(self))
            if name in matching.OF_TRANSACTIONS:
                hint = f" Each of its transactions has one. Check it with trace.expect({name}=...)."
            raise AttributeError(f"A trace has no {name!r}.{hint}", name=name)

    def __bool__(self) -> bool:
        """Give True, with a notice if a transaction failed, which `assert trace` would miss."""
        if not all(transaction.success for transaction in self.transactions):
            notice("a trace counts as true though a transaction in it failed: use trace.expect")
        return True

    def __str__(self) -> str:
        return render_trace(self._nodes())

    def __repr__(self) -> str:
        return f"<trace of {len(self.transactions)} transactions>"


def failure_of(trace: Trace, failed: list[Transaction]) -> TransactionFailed:
    """Make the error for the failed transactions of a cascade."""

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
