"""Tapes: what a test did to its chain, as plain data that another process can replay."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from chainjig.genlayer.audit.answers import ListeningMocks
from chainjig.genlayer.audit.values import (
    APPENDED,
    DEFAULT,
    MISSING,
    Attribute,
    Path,
    branches,
    plain,
)
from chainjig.genlayer.direct.ledger import DirectWorld, Ledger
from chainjig.genlayer.direct.mocks import Mock
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.calldata import detach
from chainjig.genlayer.sdk.storage.cells import Checkpoint
from chainjig.genlayer.vm.dispatch import bind
from chainjig.genlayer.vm.source import Source
from chainjig.genlayer.vm.transaction import Block, Request
from chainjig.genlayer.vm.world import World

#: The key of a world's latest step, in its table of marks.
_LATEST = "latest step"


class Edit(NamedTuple):
    """A change that the test itself made to storage. The path starts with a contract's address."""

    path: Path
    #: MISSING removes the entry, and DEFAULT or APPENDED adds one.
    value: object


class Observed(NamedTuple):
    """How a transaction ended, which a faithful replay must repeat."""

    has_failed: bool
    result: object
    #: The result code and the value of each of its blocks.
    blocks: list[tuple[int, object]]

    @classmethod
    def of(cls, has_failed: bool, result: object, blocks: list[Block]) -> "Observed":
        """Keep what the chain would report."""
        return cls(has_failed, result, [(run.outcome.code, run.outcome.value) for run in blocks])


@dataclass(frozen=True, eq=False)
class Step:
    """One write or deploy, with what the test did just before it."""

    #: The node id of the test that took it, or whose set-up did.
    test: str
    request: Request
    #: The code of a deploy. The request does not hold it, as a program cannot be pickled.
    source: Source | None
    edits: list[Edit]
    #: The balances that the test set.
    dealt: dict[bytes, int]
    #: The mocks that give the answers that the transaction got.
    mocks: tuple[Mock, ...]
    #: The test's own mocks, for questions that only a probe brings up.
    spare_mocks: tuple[Mock, ...]
    #: The count that seeds its random bytes.
    draws: int
    observed: Observed


class Tape(NamedTuple):
    """The steps from an empty chain to a state that a test reached."""

    steps: tuple[Step, ...]

    @property
    def test(self) -> str:
        """The node id of the test that reached the state."""
        return self.steps[-1].test


@dataclass(eq=False)
class _Link:
    step: Step
    previous: "_Link | None"
    #: The state that the step left.
    after: Checkpoint | None = None

    def steps(self) -> tuple[Step, ...]:
        steps = []
        link: _Link | None = self
        while link is not None:
            steps.append(link.step)
            link = link.previous
        return tuple(reversed(steps))


class Recorder:
    """Gathers the tapes of a process's tests."""

    def __init__(self) -> None:
        self._tapes: dict[Step, Tape] = {}
        self.start(None)

    def start(self, test: str | None) -> None:
        """Begin a test. With None, steps go on no tape."""
        self.test = test
        #: Whether a block has run since.
        self.has_blocks = False
        self._ends: dict[_Link, None] = {}

    def add(self, link: _Link) -> None:
        """Note a step. A test that reverts to a snapshot has a tape for each branch."""
        if link.previous in self._ends:
            del self._ends[link.previous]
        self._ends[link] = None

    def keep(self) -> None:
        """Keep the present test's tapes that have a block, in place of those that they continue."""
        for end in self._ends:
            steps = end.steps()
            if any(step.observed.blocks for step in steps):
                for step in steps:
                    self._tapes.pop(step, None)
                self._tapes[end.step] = Tape(steps)

    def tapes(self) -> list[Tape]:
        """Give the tapes that were kept."""
        return list(self._tapes.values())


class TapingLedger(Ledger):
    """A chain that notes each write.

    Its latest step is an entry in the world's journal, so snapshots and `load_fixture` restore it.
    """

    mocks: ListeningMocks

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder, self.mocks = recorder, ListeningMocks()

    def submit(self, request: Request) -> object:
        """Settle a transaction, and put it on the tape if the test itself sent it."""
        blocks, test = len(self.world.blocks), self._recorder.test
        try:
            if self.is_in_call:
                return super().submit(request)
            self.mocks.forget()
            if request.readonly or test is None:
                return super().submit(request)
            return self._taped(request, test)
        finally:
            self._recorder.has_blocks |= len(self.world.blocks) > blocks

    def _taped(self, request: Request, test: str) -> object:
        world = self.world
        previous = world.marks.get(_LATEST)
        assert isinstance(previous, _Link | None)
        edits, dealt = _changes_since(world, previous)
        first_block, draws = len(world.blocks), world.draws
        has_failed, result = True, None
        try:
            result = super().submit(request)
            has_failed = False
            return result
        finally:
            step = Step(
                test,
                request._replace(deploys=None),
                request.deploys.source if request.deploys else None,
                edits,
                dealt,
                self.mocks.as_heard(),
                self.mocks.fixed_mocks(),
                draws,
                Observed.of(has_failed, detach(result), blocks_from(world, first_block)),
            )
            link = _Link(step, previous)
            world.journal.set(world.marks, _LATEST, link)
            link.after = world.journal.checkpoint()
            self._recorder.add(link)


def blocks_from(world: DirectWorld, first: int) -> list[Block]:
    """Give the blocks that have run, from a position on."""
    return [world.blocks[position][0] for position in range(first, len(world.blocks))]


def storage_of(world: World) -> dict[Address, object]:
    """Copy the storage of every contract."""
    return {
        account.address: plain(bind(account, account.program.contract_class))
        for account in world.accounts.values()
        if account.program.contract_class is not None
    }


def _changes_since(world: World, previous: _Link | None) -> tuple[list[Edit], dict[bytes, int]]:
    """Give what the test has done to storage and to balances since its latest step."""
    journal, balances = world.journal, dict(world.balances)
    if previous is None or previous.after is None:
        return [], balances
    now = journal.checkpoint()
    if now is previous.after:
        return [], {}
    has_only_deals = previous.after.neighbour is now and all(
        table is world.balances for table, _, _ in previous.after.changes
    )
    storage = {} if has_only_deals else storage_of(world)
    journal.restore(previous.after)
    try:
        earlier = {} if has_only_deals else storage_of(world)
        dealt = {
            holder: has for holder, has in balances.items() if world.balances.get(holder) != has
        }
    finally:
        journal.restore(now)
    return list(_edits(earlier, storage, ())), dealt


def _edits(old: object, new: object, path: Path) -> Iterator[Edit]:
    if old == new:
        return
    if not isinstance(new, dict | list):
        yield Edit(path, new)
        return
    old_parts, new_parts = branches(old) or {}, branches(new) or {}
    for key in reversed(list(old_parts)):
        if key not in new_parts:
            yield Edit((*path, key), MISSING)
    for key, part in new_parts.items():
        is_new = key not in old_parts and not isinstance(key, Attribute)
        if is_new and isinstance(new, list):
            yield Edit((*path, key), APPENDED)
        elif is_new and isinstance(part, dict | list):
            yield Edit((*path, key), DEFAULT)
        yield from _edits(old_parts.get(key, MISSING), part, (*path, key))
