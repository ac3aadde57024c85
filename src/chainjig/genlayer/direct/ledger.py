"""Settles a test's transaction (a leader, a validator, then its messages) and words its failure."""

import dataclasses
import datetime
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from chainjig.core.errors import ChainjigError, InputError, place, shorten, shown
from chainjig.core.run import notice
from chainjig.core.tracebacks import without_our_frames
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.direct.history import Entry, History
from chainjig.genlayer.direct.mocks import Mock, Mocks
from chainjig.genlayer.direct.settings import Settings, address_bytes
from chainjig.genlayer.errors import ConsensusError, MockNotFoundError, TimeLimitError, notice_fault
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.clock import format_time
from chainjig.genlayer.sdk.results import root_cause, text_of
from chainjig.genlayer.sdk.storage.cells import Checkpoint
from chainjig.genlayer.sdk.wire import RETURN, VM_ERROR, EmittedEvent, Message, Outcome
from chainjig.genlayer.vm.dispatch import ArgumentError
from chainjig.genlayer.vm.execution import ENGINE_LOCK, Vote, execute, explain, vote
from chainjig.genlayer.vm.frame import MISSING_MOCK
from chainjig.genlayer.vm.program import Program, program_for
from chainjig.genlayer.vm.source import source_of_code
from chainjig.genlayer.vm.transaction import Block, Request, Transaction
from chainjig.genlayer.vm.world import MAX_MESSAGES, World

_REVERT = "__revert__"


class Revert(NamedTuple):
    #: What the chain reports.
    reported: str
    #: A URL that had no mock, and whose outage may be why the contract gave up.
    unmocked: MockNotFoundError | None


def failure_of(transaction: Transaction, outcome: Outcome, *, from_test: bool) -> BaseException:
    """The contract's own exception, even from inside a block, with the contract's lines."""
    assert outcome.error is not None
    error = root_cause(outcome.error)
    error = getattr(error, MISSING_MOCK, error).with_traceback(outcome.error.__traceback__)
    misused = from_test and isinstance(outcome.error, ArgumentError)
    if not (misused or isinstance(error, ChainjigError)):
        unmocked = transaction.unmocked[0] if transaction.unmocked else None
        vars(error)[_REVERT] = Revert(text_of(outcome.value), unmocked)
    return without_our_frames(error)


def revert_of(error: BaseException) -> Revert | None:
    """Give what is known of a contract's own failure, or None for any other error."""
    return getattr(error, _REVERT, None)


class ExpectRevert:
    def __init__(self, message: str | None) -> None:
        if not isinstance(message, str | None):
            raise InputError(
                f"expect_revert takes a part of the error's text, not {shown(message)}."
            )
        self._message = message

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trail: object) -> bool:
        message = self._message
        if error is None:
            expected = f" with message {message!r}" if message else ""
            raise AssertionError(f"Expected revert{expected}, but the call succeeded")
        revert = revert_of(error)
        if revert is None:
            return False
        if message and (message in text_of(error) or message in revert.reported):
            return True
        if revert.unmocked is not None:
            # Only a test that names the contract's answer to an outage can have meant one.
            raise revert.unmocked from error
        if message:
            got = shorten(text_of(error), 2000) or shown(error)
            raise AssertionError(f"Expected revert with message {message!r}, got {got}") from error
        return True


T = TypeVar("T")

_IN_A_CALL = "The chain cannot be saved or restored in the middle of a call, from a mock or a hook."


class DirectWorld(World):
    """A world with its logs. They are tables by position, so that the journal covers them."""

    def __init__(self) -> None:
        super().__init__()
        self.events: dict[int, EmittedEvent] = {}
        self.messages: dict[int, Message] = {}
        self.blocks: dict[int, Block] = {}

    def append(self, log: dict[int, T], items: Iterable[T]) -> None:
        for item in items:
            self.journal.set(log, len(log), item)


class SavedChain(NamedTuple):
    """A state to go back to. Its cost does not grow with what the chain holds."""

    world: DirectWorld
    checkpoint: Checkpoint
    draws: int
    settings: dict[str, object]
    mocks: tuple[Mock, ...]


class Ledger:
    """One test's chain."""

    #: It sees each event and message of a transaction that succeeded.
    observer: Callable[[Message | EmittedEvent], None] | None = None
    #: How many transactions are running. A test's hook or mock may call in the middle of one.
    _depth = 0

    def __init__(self) -> None:
        now = format_time(datetime.datetime.now(datetime.UTC))
        self.settings = Settings(now, now)
        self.world, self.mocks, self.history = DirectWorld(), Mocks(), History()
        self.snapshots: dict[int, SavedChain] = {}

    def save(self) -> SavedChain:
        with ENGINE_LOCK:
            if self._depth:
                raise InputError(_IN_A_CALL)
            world, settings, mocks = self.world, vars(self.settings).copy(), self.mocks.registered
            return SavedChain(world, world.journal.checkpoint(), world.draws, settings, mocks)

    def restore(self, saved: SavedChain) -> None:
        """Go to a saved state. That of a set-up brings its own world, from an earlier test."""
        with ENGINE_LOCK:
            if self._depth:
                raise InputError(_IN_A_CALL)
            world, checkpoint, draws, settings, self.mocks.registered = saved
            world.journal.restore(checkpoint)
            world.draws = draws
            vars(self.settings).update(settings)
            if world is not self.world:
                left, self.world = self.world, world
                world.time_limit, world.check_pickling = left.time_limit, left.check_pickling

    def submit(self, request: Request) -> object:
        """Give the method's result, or raise its failure or that of one of its messages.

        The caller holds the engine's lock.
        """
        world = self.world
        if not self._depth:
            world.journal.trim()
        mark = len(world.journal.entries)
        if request.value:
            # A test's senders need no funding, but what they were dealt is spent.
            world.credit(request.sender, -min(request.value, world.balance_of(request.sender)))
            world.credit(request.to, request.value)
        entry = Entry(Transaction(world, request, self.mocks))
        self.history.add(entry)
        result = self._settle(entry, mark, from_test=True)
        if entry.transaction.messages or entry.transaction.events:
            self._deliver_all(entry)
        return result

    def _settle(self, entry: Entry, mark: int, *, from_test: bool) -> object:
        """Run a transaction and its votes. A failure undoes all since the journal's `mark`."""
        transaction, world = entry.transaction, self.world
        self._depth += 1
        try:
            outcome = self._lead(transaction)
            if outcome.code is not RETURN:
                error = failure_of(transaction, outcome, from_test=from_test)
                self._note_votes(error, transaction)
                raise error
            for block in transaction.blocks:
                self._require_agreement(block, transaction)
        except BaseException as error:
            world.journal.undo_to(mark)
            entry.error = error
            if isinstance(error, ChainjigError):
                notice_fault(error)
            raise
        finally:
            self._depth -= 1
            if transaction.blocks and transaction.outcome:
                world.append(world.blocks, transaction.blocks)
        if transaction.spent:
            world.credit(transaction.request.to, -transaction.spent)
        return outcome.value

    def _lead(self, transaction: Transaction) -> Outcome:
        request = transaction.request
        if request.deploys is not None:
            if request.to.as_bytes in self.world.accounts:
                taken = ValueError(f"a contract is already at {request.to}: use another salt_nonce")
                return Outcome(VM_ERROR, "invalid_contract", taken)
            self.history.programs[request.to.as_bytes] = request.deploys
        outcome = execute(transaction)
        program = request.deploys
        if program and program.deployment_problem and outcome.code is RETURN:
            notice(f"{place(program.source.location)} {program.deployment_problem}")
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
                    f"The next is {shown(queue[0][1], 600)}."
                )
            parent, message = queue.popleft()
            entry = self._address_to_recipient(parent, message)
            if entry is None:
                continue
            try:
                self._settle(entry, entry.transaction.mark, from_test=False)
            except Exception as error:
                if revert_of(error) is None:
                    raise
                failures.append(error)
            else:
                queue += self._publish(entry)
        if failures:
            failures[0].add_note("This came from a message. Its sender's changes were kept.")
            raise failures[0]

    def _publish(self, entry: Entry) -> list[tuple[Entry, Message]]:
        transaction, world = entry.transaction, self.world
        sent = [
            message
            if message.to
            else dataclasses.replace(message, to=unsalted_address(message.sender, position))
            for position, message in enumerate(transaction.messages, len(world.messages))
        ]
        world.append(world.events, transaction.events)
        world.append(world.messages, sent)
        if self.observer:
            for event in transaction.events:
                self.observer(event)
            for message in sent:
                self.observer(message)
        return [(entry, message) for message in sent]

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


def unsalted_address(deployer: Address, position: int) -> Address:
    """Choose the address for a deploy with no salt, which is this position's message."""
    return Address(address_bytes(f"{deployer.as_bytes.hex()} {position}"))
