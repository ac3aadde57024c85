"""Delivers the messages of cascades that overlap, and keeps the order for the printed test."""

from typing import NamedTuple

from chainjig.ton.sandbox.cascade import Trace
from chainjig.ton.sandbox.network import Network
from chainjig.ton.sandbox.transactions import Message, Transaction, receiver_of


class Move(NamedTuple):
    """The delivery of one pending message."""

    trace: Trace
    pending_index: int
    #: Whether its cascade ended with it, or was stopped there by a fault.
    is_last: bool


class Resent(NamedTuple):
    """An external message that was accepted before."""

    #: Its place in `ton.accepted_externals`.
    position: int
    #: Whether it came with the contract's code.
    deploys: bool


class Moves:
    """The deliveries of one step."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.made: list[Move] = []
        self.transactions: list[Transaction] = []
        #: The cascade that the step started, if a test would have to step through it.
        self.started: Trace | None = None
        self.resent: Resent | None = None

    def deliver(self, trace: Trace, index: int = 0) -> Transaction:
        """Deliver a cascade's pending message, and keep the move even if that raises."""
        self.made.append(Move(trace, index, is_last=True))
        transaction = trace.step(index)
        self.made[-1] = Move(trace, index, is_last=not trace.pending)
        self.transactions.append(transaction)
        return transaction

    def go_on(self, trace: Trace, pause: int = 0) -> None:
        """Run a cascade until it ends, must wait for another, or has run `pause` contracts."""
        while indexes := [index for owner, index in self._network.deliverable() if owner is trace]:
            has_paused = 0 < pause <= sum(map(self._is_for_contract, self.transactions))
            if has_paused and any(map(self._is_for_contract, trace.pending)):
                return
            self.deliver(trace, indexes[0])

    def deliver_any(self, number: int) -> None:
        """Deliver one of the messages that may come next. Any number stands for one of them."""
        ready = self._network.deliverable()
        # No contract can tell when a treasury gets its message.
        telling = [pair for pair in ready if self._is_for_contract(pair[0].pending[pair[1]])]
        choices = telling or ready
        self.deliver(*choices[number % len(choices)])

    def finish_newest_first(self) -> None:
        """Deliver all that waits, so that each branch runs to its end before an older one."""
        while ready := self._network.deliverable():
            self.deliver(*ready[-1])

    def finish_all(self) -> None:
        """Deliver all that waits, the oldest cascade first."""
        while ready := self._network.deliverable():
            self.go_on(ready[0][0])

    def _is_for_contract(self, message: Message) -> bool:
        return not self._network.directory.is_treasury(receiver_of(message))
