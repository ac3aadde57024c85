"""Settles a test's transaction: a leader, a validator, then the messages that it sent."""

import dataclasses
from collections import deque
from collections.abc import Callable
from typing import Any

from chainjig.core.errors import ChainjigError, place
from chainjig.core.run import notice
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.direct.failures import failure_of, is_revert
from chainjig.genlayer.direct.history import Entry, History
from chainjig.genlayer.direct.mocks import Mocks
from chainjig.genlayer.direct.settings import address_bytes
from chainjig.genlayer.errors import ConsensusError, MockNotFoundError, TimeLimitError, notice_fault
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.host import RUNNING
from chainjig.genlayer.sdk.wire import RETURN, VM_ERROR, EmittedEvent, Message, Outcome
from chainjig.genlayer.vm.consensus import Vote, explain, vote
from chainjig.genlayer.vm.execution import execute
from chainjig.genlayer.vm.frame import MISSING_MOCK
from chainjig.genlayer.vm.program import Program, program_for
from chainjig.genlayer.vm.source import source_of_code
from chainjig.genlayer.vm.transaction import Block, Request, Transaction
from chainjig.genlayer.vm.world import MAX_MESSAGES, World


class Ledger:
    def __init__(self, mocks: Mocks, observe: Callable[[Message | EmittedEvent], None]) -> None:
        self.world = World()
        self.mocks = mocks
        self.history = History()
        self.events: list[EmittedEvent] = []
        self.messages: list[Message] = []
        #: Every block that a leader ran, for `run_validator`.
        self.blocks: list[Block] = []
        #: While no snapshot is held, the journal is emptied before each call.
        self.keep_journal = False
        self._observe = observe

    def submit(self, request: Request) -> Any:
        """Give the method's result, or raise its failure or that of one of its messages."""
        world = self.world
        # A test's hook may make a call in the middle of another, which can still be undone.
        if not self.keep_journal and RUNNING.get() is None:
            world.journal.entries.clear()
        mark = len(world.journal.entries)
        if request.value:
            # A test's senders need no funding, but what they were dealt is spent.
            world.credit(request.sender, -min(request.value, world.balance_of(request.sender)))
            world.credit(request.to, request.value)
        entry = self.history.begin(Transaction(world, request, self.mocks))
        try:
            result = self._settle(entry, from_test=True)
        except BaseException:
            world.journal.undo_to(mark)
            raise
        if entry.transaction.messages or entry.transaction.events:
            self._deliver_all(entry)
        return result

    def _settle(self, entry: Entry, *, from_test: bool) -> Any:
        transaction = entry.transaction
        try:
            outcome = self._lead(transaction)
            if outcome.code is not RETURN:
                error = failure_of(transaction, outcome, from_test=from_test)
                self._note_votes(error, transaction)
                raise error
            for block in transaction.blocks:
                self._require_agreement(block, transaction)
        except BaseException as error:
            self.world.journal.undo_to(transaction.mark)
            entry.error = error
            if isinstance(error, ChainjigError):
                notice_fault(error)
            raise
        self.world.credit(transaction.request.to, -transaction.spent)
        return outcome.value

    def _lead(self, transaction: Transaction) -> Outcome:
        request = transaction.request
        if request.deploys is not None:
            if request.to.as_bytes in self.world.accounts:
                taken = ValueError(f"a contract is already at {request.to}: use another salt_nonce")
                return Outcome(VM_ERROR, "invalid_contract", taken)
            self.history.label(request.to, request.deploys)
        outcome = execute(transaction)
        program = request.deploys
        if program and program.deployment_problem and outcome.code is RETURN:
            notice(f"{place(program.source.location)} {program.deployment_problem}")
        self.blocks += transaction.blocks
        return outcome

    def vote(self, block: Block) -> Vote:
        """A validator that falls over a URL which only it needed has not really voted."""
        cast = vote(self.world, block, self.mocks)
        missing = cast.run.fatal_outage
        leader_too = hasattr(block.outcome.error, MISSING_MOCK)
        if missing and not cast.agrees and not leader_too:
            raise MockNotFoundError(f"{missing}\nThe validator of {block.place} asked for it.")
        return cast

    def _require_agreement(self, block: Block, leader: Transaction) -> None:
        cast = self.vote(block)
        if not cast.agrees:
            missed = dict.fromkeys(map(str, leader.unmocked + cast.run.unmocked))
            with self.mocks.repeating():
                explanation = redact(explain(cast))
            raise ConsensusError(
                f"No consensus on the nondet block at {block.place}: a validator with the same "
                f"mocks and recordings disagreed with the leader, so nothing changed.\n"
                + explanation
                + "".join(f"\n{text}" for text in missed)
            )

    def _note_votes(self, error: BaseException, leader: Transaction) -> None:
        # `pytest.raises(match=...)` also searches notes, so they hold nothing of the contract's.
        if not leader.blocks or isinstance(error, MockNotFoundError):
            return
        try:
            agreed = all(self.vote(block).agrees for block in leader.blocks)
        except MockNotFoundError:
            error.add_note("A validator's vote on this failed run: none, for want of a mock.")
        else:
            verdict = "agree" if agreed else "disagree"
            error.add_note(f"A validator's vote on this failed run: {verdict}.")

    def _deliver_all(self, first: Entry) -> None:
        """Each message is a transaction of its own: one that fails does not stop the others."""
        failures: list[BaseException] = []
        queue = deque(self._publish(first))
        delivered = 0
        while queue:
            delivered += 1
            if delivered > MAX_MESSAGES:
                raise TimeLimitError(
                    f"The call set off more than {MAX_MESSAGES:,} messages, and they do not end. "
                    f"The next is {queue[0][1]}."
                )
            parent, message = queue.popleft()
            entry = self._address_to_recipient(parent, message)
            if entry is None:
                continue
            try:
                self._settle(entry, from_test=False)
            except Exception as error:
                if not is_revert(error):
                    raise
                failures.append(error)
            else:
                queue += self._publish(entry)
        if failures:
            failures[0].add_note("This came from a message. Its sender's changes were kept.")
            raise failures[0]

    def _publish(self, entry: Entry) -> list[tuple[Entry, Message]]:
        transaction = entry.transaction
        sent = [
            self._with_recipient(message, count)
            for count, message in enumerate(transaction.messages)
        ]
        self.events += transaction.events
        self.messages += sent
        for event in transaction.events:
            self._observe(event)
        for message in sent:
            self._observe(message)
        return [(entry, message) for message in sent]

    def _with_recipient(self, message: Message, count: int) -> Message:
        """An unsalted deploy gets its address only now."""
        if message.to is not None:
            return message
        seed = f"{message.sender.as_bytes.hex()} {len(self.messages) + count}"
        return dataclasses.replace(message, to=Address(address_bytes(seed)))

    def _address_to_recipient(self, parent: Entry, message: Message) -> Entry | None:
        """Move the value, which a failure does not refund. None if there is no code to run."""
        assert message.to is not None
        self.world.credit(message.to, message.value)
        program: Program | None = None
        if message.kind == "deploy":
            near = self.world.accounts[message.sender.as_bytes].program.source
            program = program_for(source_of_code(message.data, near))
        elif message.kind == "evm" or message.to.as_bytes not in self.world.accounts:
            parent.children.append(message)
            return None
        request = parent.transaction.request._replace(
            to=message.to,
            call=message.call,
            sender=message.sender,
            value=message.value,
            deploys=program,
        )
        entry = Entry(Transaction(self.world, request, self.mocks))
        parent.children.append(entry)
        return entry
