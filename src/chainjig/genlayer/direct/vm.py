"""`direct_vm`: a chain of its own for one test, and the cheatcodes."""

import datetime
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Self

from chainjig.core.errors import InputError, nearest
from chainjig.genlayer.direct.caller import Caller, DeployedContract
from chainjig.genlayer.direct.failures import ExpectRevert
from chainjig.genlayer.direct.ledger import Ledger
from chainjig.genlayer.direct.mocks import Mock, Mocks, Pattern
from chainjig.genlayer.direct.settings import Actor, Settings, to_address, to_amount
from chainjig.genlayer.sdk.calldata import detach
from chainjig.genlayer.sdk.clock import parse_time, read_time
from chainjig.genlayer.sdk.layouts import undo_patches
from chainjig.genlayer.sdk.results import UserError, UserErrorV03, VMError, outcome_of
from chainjig.genlayer.sdk.wire import (
    RETURN,
    USER_ERROR,
    VM_ERROR,
    EmittedEvent,
    Message,
    Outcome,
)
from chainjig.genlayer.vm.transaction import Block

_NOT_GIVEN: Any = object()


class _Snapshot(NamedTuple):
    """Positions in logs that only grow, so that its cost does not grow with the state."""

    changes: int
    events: int
    messages: int
    blocks: list[Block]
    block_count: int
    settings: dict[str, Any]
    mocks: tuple[Mock, ...]


class DirectVM:
    def __init__(self) -> None:
        settings, mocks = Settings(), Mocks()
        ledger = Ledger(mocks, self._observe)
        self._settings, self._mocks, self._ledger = settings, mocks, ledger
        self._world = ledger.world
        self._caller = Caller(ledger, settings)
        self._snapshots: dict[int, _Snapshot] = {}
        self._snapshots_taken = 0

    def __setattr__(self, name: str, value: Any) -> None:
        # Suites hang their own attributes here, but a misspelt switch would check nothing.
        if name[0] != "_" and not hasattr(self, name):
            switches = (
                key for key, member in vars(DirectVM).items() if isinstance(member, property)
            )
            if meant := nearest(name, switches, cutoff=0.85):
                raise AttributeError(f"direct_vm has no {name!r}. Did you mean {meant!r}?")
        super().__setattr__(name, value)

    @contextmanager
    def activate(self) -> Iterator[Self]:
        """The span of one test. The `direct_vm` fixture is already inside it."""
        try:
            yield self
        finally:
            undo_patches()
        self.check_mocks()

    def deploy(
        self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any
    ) -> DeployedContract:
        return self._caller.deploy(path, args, kwargs)

    def contract_at(self, address: Any) -> DeployedContract:
        """A contract that another one deployed."""
        return self._caller.contract_at(to_address(address, "The address"))

    # Who calls, with what, and when

    @property
    def sender(self) -> Any:
        return self._settings.caller.given

    @sender.setter
    def sender(self, address: Any) -> None:
        self._settings.sender = Actor.of(address, "direct_vm.sender")

    @property
    def origin(self) -> Any:
        """The sender, unless it is set."""
        return (self._settings.origin or self._settings.caller).given

    @origin.setter
    def origin(self, address: Any) -> None:
        self._settings.origin = None if address is None else Actor.of(address, "direct_vm.origin")

    @property
    def value(self) -> int:
        """Goes with the next write; once a payable method has had it, with payable ones only."""
        return self._settings.value

    @value.setter
    def value(self, amount: int) -> None:
        self._settings.value = to_amount(amount, "direct_vm.value")
        self._settings.value_taken = False

    @contextmanager
    def prank(self, address: Any) -> Iterator[None]:
        outer = self._settings.pranks
        self.startPrank(address)
        try:
            yield
        finally:
            self._settings.pranks = outer

    def startPrank(self, address: Any) -> None:  # noqa: N802 - Foundry's name
        self._settings.pranks += (Actor.of(address, "The address of a prank"),)

    def stopPrank(self) -> None:  # noqa: N802
        if not self._settings.pranks:
            raise RuntimeError("No active prank to stop")
        self._settings.pranks = self._settings.pranks[:-1]

    def warp(self, timestamp: str | datetime.datetime) -> None:
        """Set every clock that a contract can read. A time with no zone is in UTC."""
        self._settings.time = read_time(timestamp)

    def skip(self, seconds: float) -> None:
        """Move those clocks forward."""
        if not isinstance(seconds, int | float) or not 0 <= seconds < 10**10:
            raise InputError(f"skip takes seconds, from 0 to 10**10, not {seconds!r}.")
        self.warp(parse_time(self._settings.time) + datetime.timedelta(seconds=seconds))

    def unix_time(self) -> int:
        """What those clocks read, in whole seconds."""
        return int(parse_time(self._settings.time).timestamp())

    # Balances, events and messages

    def deal(self, address: Any, amount: int) -> None:
        self._world.set_balance(to_address(address, "The address"), to_amount(amount, "A balance"))

    def balance_of(self, address: Any) -> int:
        return self._world.balance_of(to_address(address, "The address"))

    @property
    def events(self) -> list[EmittedEvent]:
        """Those of successful transactions, oldest first."""
        return list(self._ledger.events)

    @property
    def messages(self) -> list[Message]:
        """Those that successful transactions sent, in the order of their delivery."""
        return list(self._ledger.messages)

    def trace(self) -> str:
        """The latest calls, as a failing test shows them."""
        return self._ledger.history.render()

    # Snapshots

    def snapshot(self) -> int:
        ledger, number = self._ledger, self._snapshots_taken
        self._snapshots_taken += 1
        ledger.keep_journal = True
        self._snapshots[number] = _Snapshot(
            len(self._world.journal.entries),
            len(ledger.events),
            len(ledger.messages),
            ledger.blocks,
            len(ledger.blocks),
            dict(vars(self._settings)),
            self._mocks.registered,
        )
        return number

    def revert(self, snapshot_id: int) -> None:
        """The snapshot stays usable; those taken after it are dropped."""
        if snapshot_id not in self._snapshots:
            raise InputError(
                f"Snapshot {snapshot_id!r} not found. A revert drops the snapshots taken after "
                "the one that it goes back to."
            )
        while next(reversed(self._snapshots)) != snapshot_id:
            self._snapshots.popitem()
        saved, ledger = self._snapshots[snapshot_id], self._ledger
        self._world.journal.undo_to(saved.changes)
        ledger.blocks = saved.blocks
        del ledger.events[saved.events :], ledger.messages[saved.messages :]
        del ledger.blocks[saved.block_count :]
        vars(self._settings).update(saved.settings)
        self._mocks.restore(saved.mocks)

    # Failures

    def expect_revert(self, message: str | None = None) -> AbstractContextManager[None]:
        """Expect a contract to fail, with `message` somewhere in its error."""
        return ExpectRevert(message)

    @property
    def time_limit(self) -> float:
        """The seconds of CPU time after which a call counts as endless."""
        return self._world.time_limit

    @time_limit.setter
    def time_limit(self, seconds: float) -> None:
        if not isinstance(seconds, int | float) or not seconds > 0:
            raise InputError(f"direct_vm.time_limit is a number of seconds, not {seconds!r}.")
        self._world.time_limit = seconds

    # Mocks

    def mock_web(self, url_pattern: Pattern, response: Any = None, *, error: object = None) -> None:
        """Answer URLs that match, or with `error` make them unreachable."""
        self._mocks.add_web(url_pattern, response, error)

    def mock_llm(self, prompt_pattern: Pattern, response: Any) -> None:
        self._mocks.add_llm(prompt_pattern, response)

    def mock_judge(self, pattern: Pattern, verdict: bool) -> None:
        """Decide for a validator's LLM, where its principle, task or an answer matches."""
        self._mocks.add_judge(pattern, verdict)

    def clear_mocks(self) -> None:
        try:
            self.check_mocks()
        finally:
            self._mocks.registered = ()

    def check_mocks(self) -> None:
        """Under `strict_mocks`, fail for mocks that never matched. Every test ends with this."""
        self._mocks.check_all_used()

    @property
    def strict_mocks(self) -> bool:
        """Whether an unused mock, or a URL with no mock, fails the test."""
        return self._mocks.strict

    @strict_mocks.setter
    def strict_mocks(self, enabled: bool) -> None:
        self._mocks.strict = bool(enabled)

    # Validators

    @property
    def check_pickling(self) -> bool:
        """Whether a block that cannot be pickled fails the test, whatever the contract catches."""
        return self._world.check_pickling

    @check_pickling.setter
    def check_pickling(self, enabled: bool) -> None:
        self._world.check_pickling = bool(enabled)

    def run_validator(
        self,
        *,
        leader_result: Any = _NOT_GIVEN,
        leader_error: object = None,
        index: int = -1,
    ) -> bool:
        """Vote again on a block that has run, with today's mocks and perhaps another result."""
        blocks = self._ledger.blocks
        if not blocks:
            raise RuntimeError("No validator captured. First call a method with a nondet block.")
        if not -len(blocks) <= index < len(blocks):
            raise IndexError(f"run_validator(index={index}): {len(blocks)} blocks have run.")
        block = blocks[index]
        if leader_error is not None:
            block = block._replace(outcome=_failed_leader(leader_error))
        elif leader_result is not _NOT_GIVEN:
            block = block._replace(outcome=Outcome(RETURN, detach(leader_result)))
        return self._ledger.vote(block).agrees

    def clear_validators(self) -> None:
        # A new list, as snapshots share the old one.
        self._ledger.blocks = []

    # For subclasses

    def _observe(self, sent: Message | EmittedEvent) -> None:
        """Called for each event and message of a transaction that succeeded."""


def _failed_leader(error: object) -> Outcome:
    if isinstance(error, UserError | UserErrorV03):
        return outcome_of(error)
    if isinstance(error, VMError):
        return Outcome(VM_ERROR, error.message)
    return Outcome(USER_ERROR, str(error))
