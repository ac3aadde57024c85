"""`direct_vm`: a chain of its own for one test, and the cheatcodes."""

import datetime
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self, TypeVar

from chainjig.core.errors import InputError, nearest, shown
from chainjig.core.harness import notice_stray_attribute
from chainjig.core.trace import render_trace
from chainjig.genlayer.direct.caller import Caller, DeployedContract
from chainjig.genlayer.direct.harness import DirectHarness
from chainjig.genlayer.direct.ledger import ExpectRevert, Ledger
from chainjig.genlayer.direct.mocks import (
    Pattern,
    embedding_mock,
    judge_mock,
    mock_for_nodes,
    view_mock,
)
from chainjig.genlayer.direct.poll import checked_vote
from chainjig.genlayer.direct.settings import Actor, to_address, to_amount
from chainjig.genlayer.sdk import results
from chainjig.genlayer.sdk.calldata import detach
from chainjig.genlayer.sdk.clock import parse_time, read_time
from chainjig.genlayer.sdk.layouts import undo_patches
from chainjig.genlayer.sdk.wire import RETURN, USER_ERROR, VM_ERROR, EmittedEvent, Message, Outcome
from chainjig.genlayer.vm.execution import ENGINE_LOCK
from chainjig.genlayer.vm.transaction import Block
from chainjig.genlayer.vm.votes import lead_again

T = TypeVar("T")

_NOT_GIVEN = object()


class NondetBlock:
    """A nondet block that a leader has run. Either side can run again, with today's mocks."""

    def __init__(self, block: Block, position: int, ledger: Ledger) -> None:
        self._block, self._position, self._ledger = block, position, ledger
        #: The contract's file and line.
        self.place = block.place
        #: What the leader returned, or what the chain reports of its failure.
        self.result: Any = detach(block.outcome.value)
        #: The exception that the leader ended with, if any.
        self.error = block.outcome.error and results.root_cause(block.outcome.error)

    def run_leader(self) -> Any:
        """Run the leader's function as another node would, and give its result."""
        ledger = self._ledger
        with ledger.revisiting(self._block, self._position):
            outcome = lead_again(ledger.world, self._block, ledger.mocks)
        return results.unpack_outcome(outcome)

    def run_validator(
        self, *, leader_result: object = _NOT_GIVEN, leader_error: object = None
    ) -> bool:
        """Tell whether a validator agrees with the leader, or with one that ended otherwise.

        `leader_result` stands in for what the leader returned. `leader_error` makes it a failure: a
        UserError, a VMError, or anything else as the text of a user error.
        """
        outcome = self._block.outcome
        if isinstance(leader_error, results.UserError | results.UserErrorV03):
            outcome = results.outcome_of(leader_error)
        elif isinstance(leader_error, results.VMError):
            outcome = Outcome(VM_ERROR, leader_error.message)
        elif leader_error is not None:
            outcome = Outcome(USER_ERROR, str(leader_error))
        elif leader_result is not _NOT_GIVEN:
            outcome = Outcome(RETURN, detach(leader_result))
        # The question is about this one result, and not about what else the leader might draw.
        block, ledger = self._block._replace(outcome=outcome, drew=False), self._ledger
        with ledger.revisiting(block, self._position):
            return checked_vote(ledger.world, block, ledger.mocks).agrees

    def __repr__(self) -> str:
        return f"<nondet block at {self.place}: {shown(self.result)}>"


class DirectVM:
    """A GenLayer chain in this process, on which each call is settled before it returns."""

    # The dict holds only what a suite adds, which the harness saves and restores.
    __slots__ = ("__dict__", "__weakref__", "_caller", "_harness")

    def __init__(self) -> None:
        self._caller = Caller()
        self._harness = DirectHarness(self._caller, vars(self))

    def __setattr__(self, name: str, value: object) -> None:
        # Suites hang their own attributes here, but a misspelt switch would check nothing.
        if name not in _SWITCHES and name[0] != "_" and name not in vars(self):
            if not hasattr(type(self), name):
                if meant := nearest(name, _SWITCHES, cutoff=0.85):
                    raise AttributeError(f"direct_vm has no {name!r}. Did you mean {meant!r}?")
                advice = "use warp for the time, deal for a balance, or sender for the caller"
                notice_stray_attribute("direct_vm", name, value, advice)
            elif callable(getattr(DirectVM, name, None)) and not callable(value):
                raise AttributeError(f"{name} is a method. Call it: direct_vm.{name}(...).")
        super().__setattr__(name, value)

    @property
    def _ledger(self) -> Ledger:
        return self._caller.ledger

    @contextmanager
    def activate(self) -> Iterator[Self]:
        """Mark the span of one test. The `direct_vm` fixture is already inside it."""
        try:
            yield self
        finally:
            undo_patches()
        self.check_mocks()

    def deploy(
        self, path: str | os.PathLike[str], /, *args: object, **kwargs: object
    ) -> DeployedContract:
        """Deploy the contract at a path, with these arguments for its constructor."""
        return self._caller.deploy(path, args, kwargs)

    def contract_at(self, address: object) -> DeployedContract:
        """Give the contract at an address, such as one that another contract deployed."""
        account = self._caller.account(to_address(address, "The address"))
        return DeployedContract(self._caller, account.address)

    # Who calls, with what, and when

    @property
    def sender(self) -> Any:
        """The address that calls come from, in the form that it was given in."""
        return self._ledger.settings.caller.given

    @sender.setter
    def sender(self, address: object) -> None:
        self._caller.ledger.settings.sender = Actor.of(address, "direct_vm.sender")

    @property
    def origin(self) -> Any:
        """The address that began the transaction. It is the sender until it is set."""
        settings = self._ledger.settings
        return (settings.origin or settings.caller).given

    @origin.setter
    def origin(self, address: object) -> None:
        origin = None if address is None else Actor.of(address, "direct_vm.origin")
        self._ledger.settings.origin = origin

    @property
    def value(self) -> int:
        """The value for the next write. Once a payable method has had it, only those get it."""
        return self._ledger.settings.value

    @value.setter
    def value(self, amount: int) -> None:
        settings = self._caller.ledger.settings
        settings.value, settings.value_taken = to_amount(amount, "direct_vm.value"), False

    def prank(self, address: object) -> AbstractContextManager[None]:
        """Send the calls of a `with` block from another address."""
        actor = Actor.of(address, "The address of a prank")
        return _Prank(self, actor, self._harness.expect_with("prank"))

    def startPrank(self, address: object) -> None:  # noqa: N802 - Foundry's name
        """Send calls from another address until `stopPrank`."""
        self._set_pranks(*self._pranks(), Actor.of(address, "The address of a prank"))

    def stopPrank(self) -> None:  # noqa: N802
        """End the latest prank."""
        if not self._pranks():
            raise RuntimeError("No active prank to stop")
        self._set_pranks(*self._pranks()[:-1])

    def _pranks(self) -> tuple[Actor, ...]:
        return self._caller.ledger.settings.pranks.get(threading.current_thread(), ())

    def _set_pranks(self, *own: Actor) -> None:
        settings, thread = self._caller.ledger.settings, threading.current_thread()
        with ENGINE_LOCK:
            settings.pranks = {**settings.pranks, thread: own}
            if not own:
                del settings.pranks[thread]

    def warp(self, timestamp: str | datetime.datetime) -> None:
        """Set every clock that a contract can read to a time. One with no zone is in UTC."""
        self._ledger.settings.time = read_time(timestamp)

    def skip(self, seconds: float) -> None:
        """Move every clock that a contract can read forward by some seconds."""
        if not isinstance(seconds, int | float) or not 0 <= seconds < 10**10:
            raise InputError(f"skip takes seconds, from 0 to 10**10, not {shown(seconds)}.")
        with ENGINE_LOCK:
            self.warp(parse_time(self._ledger.settings.time) + datetime.timedelta(seconds=seconds))

    def unix_time(self) -> int:
        """Give the time that contracts see, in whole seconds since 1970."""
        return int(parse_time(self._ledger.settings.time).timestamp())

    # Balances, events and messages

    def deal(self, address: object, amount: int) -> None:
        """Set the balance of an address to `amount`, in wei."""
        holder = to_address(address, "The address")
        with ENGINE_LOCK:
            self._ledger.world.set_balance(holder, to_amount(amount, "A balance"))

    def balance_of(self, address: object) -> int:
        """Give the balance of an address, in wei."""
        with ENGINE_LOCK:
            return self._ledger.world.balance_of(to_address(address, "The address"))

    @property
    def events(self) -> list[EmittedEvent]:
        """The events of successful transactions, oldest first."""
        return list(self._ledger.world.events.values())

    @property
    def messages(self) -> list[Message]:
        """The messages that successful transactions sent, oldest first."""
        return list(self._ledger.world.messages.values())

    def trace(self) -> str:
        """Give the latest calls, as a failing test shows them."""
        return render_trace(self._harness.calls())

    # Snapshots

    def snapshot(self) -> int:
        """Save the chain, the mocks and the settings, and give an id for `revert`."""
        number = next(self._caller.snapshot_ids)
        self._ledger.snapshots[number] = self._ledger.save()
        return number

    def revert(self, snapshot_id: int) -> None:
        """Go to a snapshot. Each can be used any number of times, and in any order."""
        ledger = self._ledger
        if not isinstance(snapshot_id, int) or snapshot_id not in ledger.snapshots:
            raise InputError(
                f"Snapshot {shown(snapshot_id)} not found. Give what snapshot() returned in this "
                "test. To share a set-up between tests, use load_fixture."
            )
        saved = ledger.snapshots[snapshot_id]
        with ENGINE_LOCK:
            draws = ledger.world.draws
            ledger.mocks.restore(saved.mocks)
            ledger.restore(saved)
            # A block that runs again draws other random bytes, as it would on the chain.
            ledger.world.draws = draws

    def load_fixture(self, setup: Callable[..., T]) -> T:
        """Run `setup(direct_vm)` once. After that, restore what it left and give its result."""
        return self._harness.load_fixture(setup, self)

    # Failures

    def expect_revert(self, message: str | None = None) -> AbstractContextManager[None]:
        """Expect a contract to fail, with `message` somewhere in its error."""
        if not isinstance(message, str | None):
            raise InputError(
                f"expect_revert takes a part of the error's text, not {shown(message)}."
            )
        return ExpectRevert(message, self._harness.expect_with("expect_revert"))

    @property
    def time_limit(self) -> float:
        """The seconds of CPU time after which a call counts as endless."""
        return self._ledger.world.time_limit

    @time_limit.setter
    def time_limit(self, seconds: float) -> None:
        if not isinstance(seconds, int | float) or not seconds > 0:
            raise InputError(f"direct_vm.time_limit is a number of seconds, not {shown(seconds)}.")
        self._ledger.world.time_limit = seconds

    # Mocks

    def mock_web(
        self,
        url_pattern: Pattern,
        response: object = None,
        *,
        error: object = None,
        leader: object = None,
        validators: Sequence[object] | None = None,
        replace: bool = False,
    ) -> None:
        """Answer the web requests whose URL matches, or make them unreachable.

        `url_pattern` is a regular expression that is searched for in the URL, and the first mock
        that matches wins. `response` is a dict with `status`, `body` and perhaps `headers` and
        `method` (GET by default), or a function from the WebRequest to one. With `error` in its
        place, the request fails for that reason.

        `leader`, and the list `validators`, give those nodes responses of their own. With
        `replace`, the mock takes the place of those that have the same pattern.
        """
        mock = mock_for_nodes("web", url_pattern, response, error, leader, validators)
        self._ledger.mocks.add(mock, replace=replace)

    def mock_llm(
        self,
        prompt_pattern: Pattern,
        response: object = None,
        *,
        error: object = None,
        leader: object = None,
        validators: Sequence[object] | None = None,
        replace: bool = False,
    ) -> None:
        """Answer the prompts that match, or make them fail.

        `prompt_pattern` is a regular expression that is searched for in the prompt, and the first
        mock that matches wins. `response` is text, JSON data, or a function from the prompt to
        either. With `error` in its place, the contract gets a NondetException.

        `leader`, `validators` and `replace` work as in `mock_web`.
        """
        mock = mock_for_nodes("llm", prompt_pattern, response, error, leader, validators)
        self._ledger.mocks.add(mock, replace=replace)

    def mock_judge(self, pattern: Pattern, verdict: bool, *, replace: bool = False) -> None:
        """Decide whether a validator's LLM accepts the leader's answer.

        `pattern` is searched for in the principle, or the task and its criteria, and in the
        answers. `verdict` is True to agree. `replace` works as in `mock_web`.
        """
        self._ledger.mocks.add(judge_mock(pattern, verdict), replace=replace)

    def mock_embedding(self, pattern: Pattern, vector: object, *, replace: bool = False) -> None:
        """Give the embedding of each text that matches `pattern`.

        `vector` is the numbers, or a function from the text to them. `replace` works as in
        `mock_web`.
        """
        self._ledger.mocks.add(embedding_mock(pattern, vector), replace=replace)

    def mock_view(
        self,
        address: object,
        method: str,
        result: object = None,
        *,
        error: str | None = None,
        replace: bool = False,
    ) -> None:
        """Answer the views that contracts make of `method` at `address`.

        `result` is a value, or a function of the view's arguments. With `error` in its place, the
        view fails with that user error. `replace` works as in `mock_web`.
        """
        mock = view_mock(to_address(address, "The address"), method, result, error)
        self._ledger.mocks.add(mock, replace=replace)

    def clear_mocks(self) -> None:
        """Remove every mock. Under `strict_mocks`, fail first for those that never matched."""
        try:
            self.check_mocks()
        finally:
            self._ledger.mocks.registered = ()

    def check_mocks(self) -> None:
        """Under `strict_mocks`, fail for mocks that never matched. Every test ends with this."""
        self._ledger.mocks.check_all_used()

    @property
    def strict_mocks(self) -> bool:
        """Whether an unused mock, or a URL or a judge with no mock, fails the test."""
        return self._ledger.mocks.strict

    @strict_mocks.setter
    def strict_mocks(self, enabled: bool) -> None:
        self._ledger.mocks.strict = bool(enabled)

    # Validators

    @property
    def check_pickling(self) -> bool:
        """Whether a block that cannot be pickled fails the test, whatever the contract catches."""
        return self._ledger.world.check_pickling

    @check_pickling.setter
    def check_pickling(self, enabled: bool) -> None:
        self._ledger.world.check_pickling = bool(enabled)

    @property
    def blocks(self) -> list[NondetBlock]:
        """The nondet blocks that leaders have run, oldest first, in failed calls too."""
        blocks = list(self._ledger.world.blocks.values())
        return [NondetBlock(*block, self._ledger) for block in blocks]

    def run_validator(
        self, *, leader_result: object = _NOT_GIVEN, leader_error: object = None, index: int = -1
    ) -> bool:
        """Vote again on a block that has run, with today's mocks, and tell whether it agrees.

        `index` is the block's position in `blocks`, the latest by default. `leader_result` and
        `leader_error` work as in `NondetBlock.run_validator`.
        """
        with ENGINE_LOCK:
            blocks = self._ledger.world.blocks
            if not blocks:
                raise RuntimeError(
                    "No validator captured. First call a method with a nondet block."
                )
            if not -len(blocks) <= index < len(blocks):
                raise IndexError(f"run_validator(index={index}): {len(blocks)} blocks have run.")
            block = NondetBlock(*blocks[index % len(blocks)], self._ledger)
            return block.run_validator(leader_result=leader_result, leader_error=leader_error)

    def clear_validators(self) -> None:
        """Forget the blocks that have run."""
        with ENGINE_LOCK:
            world = self._ledger.world
            for index in reversed(range(len(world.blocks))):
                world.journal.delete(world.blocks, index)


_SWITCHES = {name for name, member in vars(DirectVM).items() if isinstance(member, property)}


class _Prank:
    """The context manager of `prank`. A class is quicker to enter than a generator."""

    def __init__(self, vm: DirectVM, actor: Actor, on_entry: Callable[[], None]) -> None:
        self._vm, self._actor, self._on_entry = vm, actor, on_entry

    def __enter__(self) -> None:
        self._on_entry()
        self._outer = self._vm._pranks()
        self._vm._set_pranks(*self._outer, self._actor)

    def __exit__(self, *details: object) -> None:
        self._vm._set_pranks(*self._outer)


def caller_behind(vm: DirectVM) -> Caller:
    """Give chainjig's other packages the inside of a VM."""
    return vm._caller


def harness_of(vm: DirectVM) -> DirectHarness:
    """Give the harness by which the plugin traces, saves and restores a VM."""
    return vm._harness
