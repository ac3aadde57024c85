"""The settling of a transaction (a leader, the votes, its messages), and how it fails a test."""

import dataclasses
import datetime
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from chainjig.core.errors import ChainjigError, InputError, shorten, shown
from chainjig.core.run import Run, current_run, notice
from chainjig.core.tracebacks import without_our_frames
from chainjig.genlayer.direct.history import REVERT, Entry, History, is_decided
from chainjig.genlayer.direct.mocks import Mock, Mocks
from chainjig.genlayer.direct.poll import Poll
from chainjig.genlayer.direct.settings import Settings, address_bytes
from chainjig.genlayer.errors import (
    InvalidContractError,
    MockNotFoundError,
    TimeLimitError,
)
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.clock import format_time
from chainjig.genlayer.sdk.contract import Contract
from chainjig.genlayer.sdk.results import root_cause, text_of
from chainjig.genlayer.sdk.storage.cells import Change, Checkpoint
from chainjig.genlayer.sdk.wire import RETURN, VM_ERROR, EmittedEvent, Message, Outcome
from chainjig.genlayer.vm import votes
from chainjig.genlayer.vm.dispatch import ArgumentError
from chainjig.genlayer.vm.execution import ENGINE_LOCK, execute
from chainjig.genlayer.vm.frame import MISSING_MOCK
from chainjig.genlayer.vm.program import program_for
from chainjig.genlayer.vm.source import source_of_code
from chainjig.genlayer.vm.transaction import Block, Request, Transaction
from chainjig.genlayer.vm.world import MAX_MESSAGES, World, no_contract


class Revert(NamedTuple):
    """What is known of a contract's own failure. It is kept on the exception that the test gets."""

    #: What the chain reports.
    reported: str
    #: A URL that had no mock, and whose outage may be why the contract gave up.
    unmocked: MockNotFoundError | None


def failure_of(transaction: Transaction, outcome: Outcome, *, from_test: bool) -> BaseException:
    """Give the exception for a failed run: the contract's own, even from inside a block.

    It has the contract's lines. Unless the test was at fault, it is marked as a revert.
    """
    assert outcome.error is not None
    error = root_cause(outcome.error)
    error = getattr(error, MISSING_MOCK, error).with_traceback(outcome.error.__traceback__)
    if isinstance(error, AttributeError) and isinstance(error.obj, Contract):
        error.add_note(
            "Only storage outlasts a call. If that is a field, declare it in the class, as "
            f"`{error.name}: <type>`."
        )
    misused = from_test and isinstance(outcome.error, ArgumentError)
    if not (misused or isinstance(error, ChainjigError)):
        unmocked = transaction.unmocked[0] if transaction.unmocked else None
        vars(error)[REVERT] = Revert(text_of(outcome.value), unmocked)
    return without_our_frames(error)


def revert_of(error: BaseException) -> Revert | None:
    """Give what is known of a contract's own failure, or None for any other error."""
    return getattr(error, REVERT, None)


class ExpectRevert:
    """The context manager of `expect_revert`, which swallows only a contract's own failure."""

    def __init__(self, message: str | None, on_entry: Callable[[], None]) -> None:
        self._message, self._on_entry = message, on_entry

    def __enter__(self) -> None:
        self._on_entry()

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
        #: Each block, with the position in `changes` of its own transaction.
        self.blocks: dict[int, tuple[Block, int]] = {}
        #: What each transaction did, from the first that had a block which can read storage.
        self.changes: dict[int, list[Change]] = {}
        #: What another package wants restored with the chain, by name.
        self.marks: dict[str, object] = {}

    def append(self, log: dict[int, T], items: Iterable[T]) -> None:
        """Add items to the end of one of the logs, through the journal."""
        for item in items:
            self.journal.set(log, len(log), item)

    def keep_for_later_votes(self, settled: Transaction) -> None:
        """Log a transaction's blocks, and what it takes to show a block its storage again."""
        position = len(self.changes)
        changes = self.journal.entries[settled.mark :]
        if (position and changes) or votes.reach_storage(settled.blocks):
            self.append(self.changes, [changes])
        self.append(self.blocks, ((block, position) for block in settled.blocks))


class SavedChain(NamedTuple):
    """A state to go back to. Its cost does not grow with what the chain holds."""

    world: DirectWorld
    checkpoint: Checkpoint
    draws: int
    settings: dict[str, object]
    mocks: tuple[Mock, ...]


class Ledger:
    """One test's chain."""

    #: The function that is given each event and message of a transaction that succeeded.
    observer: Callable[[Message | EmittedEvent], None] | None = None
    #: How many transactions are running. A test's hook or mock may call in the middle of one.
    _depth = 0

    def __init__(self) -> None:
        now = format_time(datetime.datetime.now(datetime.UTC))
        self.settings = Settings(now, now)
        self.world, self.mocks, self.history = DirectWorld(), Mocks(), History()
        self.snapshots: dict[int, SavedChain] = {}

    @property
    def is_in_call(self) -> bool:
        """Whether a transaction is running, so that a call now comes from a mock or a hook."""
        return self._depth > 0

    def save(self) -> SavedChain:
        """Save the chain, the settings and the mocks. In the middle of a call, raise InputError."""
        with ENGINE_LOCK:
            if self._depth:
                raise InputError(_IN_A_CALL)
            world, settings, mocks = self.world, vars(self.settings).copy(), self.mocks.registered
            return SavedChain(world, world.journal.checkpoint(), world.draws, settings, mocks)

    def restore(self, saved: SavedChain) -> None:
        """Go to a saved state. A set-up's state brings its own world, from an earlier test."""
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
        try:
            result = self._settle(entry, mark, from_test=True)
            if entry.transaction.messages or entry.transaction.events:
                self._deliver_all(entry)
        except Exception as error:
            if request.deploys and entry.value_stayed:
                # The value is lost, and must not greet the next contract that gets this address.
                world.credit(request.to, -request.value)
            # The chain refuses an invalid contract too, so a test may expect that as any failure.
            is_refusal = isinstance(error, InvalidContractError)
            if isinstance(error, ChainjigError) and not is_refusal and not self._depth:
                current_run().must_be_named(error)
            raise
        return result

    def _settle(self, entry: Entry, mark: int, *, from_test: bool) -> object:
        """Run a transaction and its votes. The value stays with a contract that fails.

        A fault of the test is no transaction at all, and undoes all since the journal's `mark`.
        """
        transaction, world = entry.transaction, self.world
        if not self._depth:
            self.mocks.voters = 1
        self._depth += 1
        try:
            outcome = self._lead(transaction)
            if outcome.code is not RETURN:
                error = failure_of(transaction, outcome, from_test=from_test)
                if transaction.blocks and not isinstance(error, MockNotFoundError):
                    self._vote_on_failure(error, transaction)
                raise error
            if transaction.blocks:
                self._require_majority(transaction)
        except BaseException as error:
            world.journal.undo_to(transaction.mark if is_decided(error) else mark)
            entry.error = error
            raise
        finally:
            self._depth -= 1
            if transaction.outcome and (transaction.blocks or world.changes):
                world.keep_for_later_votes(transaction)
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
        return execute(transaction)

    def _require_majority(self, leader: Transaction) -> None:
        with votes.before_transaction(
            self.world, leader.blocks, self.world.journal.entries[leader.mark :]
        ):
            poll = Poll(leader, self.mocks)
            if not poll.is_carried:
                raise poll.failure()
        if poll.against:
            notice(votes.LEADER_MATTERS)

    def _vote_on_failure(self, error: BaseException, leader: Transaction) -> None:
        """Let a leader's failure stand, unless validators reject it that would not have failed."""
        # `pytest.raises(match=...)` also searches notes, so they hold nothing of the contract's.
        try:
            poll = Poll(leader, self.mocks)
            if not poll.is_carried and poll.depends_on_leader():
                raise poll.failure() from error
        except MockNotFoundError:
            if self.mocks.strict:
                raise
            error.add_note("A validator's vote on this failed run: none, for want of a mock.")
        else:
            verdict = "agree" if poll.is_carried else "disagree"
            error.add_note(f"A validator's vote on this failed run: {verdict}.")

    @contextmanager
    def revisiting(self, block: Block, position: int) -> Iterator[None]:
        """Show an earlier block the storage that it saw, with the first validator's answers."""
        with ENGINE_LOCK:
            log = self.world.changes
            since = [change for at in range(position, len(log)) for change in log[at]]
            self._depth += 1
            try:
                with votes.before_transaction(self.world, [block], since), self.mocks.asked_by(1):
                    yield
            except ChainjigError as error:
                current_run().must_be_named(error)
                raise
            finally:
                self._depth -= 1

    def _deliver_all(self, first: Entry) -> None:
        """Deliver a transaction's messages, and those that they send.

        Each is a transaction of its own, so one that fails does not stop the others.
        """
        failures: list[BaseException] = []
        queue: deque[tuple[Entry, Message]] = deque()
        # Transactions become final in turn, each once all that was sent before has been delivered.
        at_finality: deque[list[tuple[Entry, Message]]] = deque()

        def post(entry: Entry) -> None:
            sent = self._publish(entry)
            queue.extend((entry, message) for message in sent if message.on != "finalized")
            if later := [(entry, message) for message in sent if message.on == "finalized"]:
                at_finality.append(later)

        post(first)
        delivered = 0
        while queue or at_finality:
            if not queue:
                queue.extend(at_finality.popleft())
            delivered += 1
            if delivered > MAX_MESSAGES:
                raise TimeLimitError(
                    f"The call set off more than {MAX_MESSAGES:,} messages, and they do not end. "
                    f"The next is {shown(queue[0][1], 600)}."
                )
            entry = self._address_to_recipient(*queue.popleft())
            if entry is None:
                continue
            try:
                self._settle(entry, entry.transaction.mark, from_test=False)
            except Exception as error:
                if not is_decided(error):
                    raise
                failures.append(error)
            else:
                post(entry)
        if failures:
            # A revert that the test expects must not hide a lost consensus.
            failure = next((error for error in failures if not revert_of(error)), failures[0])
            failure.add_note("This came from a message. Its sender's changes were kept.")
            raise failure

    def _publish(self, entry: Entry) -> list[Message]:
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
        return sent

    def _address_to_recipient(self, parent: Entry, message: Message) -> Entry | None:
        """Move a message's value, and give its transaction, or None if there is no code to run.

        A failure does not refund the value.
        """
        assert message.to is not None
        world, program = self.world, None
        is_payment = world.is_payment(message)
        if message.kind == "deploy":
            near = world.accounts[message.sender.as_bytes].program.source
            program = program_for(source_of_code(message.data, near))
        elif not is_payment and message.to.as_bytes not in world.accounts:
            problem = no_contract(message.to, message.method, message.value)
            parent.children.append((message, f"failed: {problem}"))
            if message.value:
                notice(f"a triggered transaction failed: {problem}")
            return None
        world.credit(message.to, message.value)
        if is_payment:
            parent.children.append((message, "sent"))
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


class Ledgers:
    """The part of a run that says what kind of ledger its tests get. An audit has its own kind."""

    def __init__(self, run: Run) -> None:
        self.kind: Callable[[], Ledger] = Ledger


def new_ledger() -> Ledger:
    """Make an empty chain for a test."""
    return current_run().part(Ledgers).kind()


def unsalted_address(deployer: Address, position: int) -> Address:
    """Choose the address for a deploy with no salt, which is this position's message."""
    return Address(address_bytes(f"{deployer.as_bytes.hex()} {position}"))
