"""A validator's vote on a nondet block, and the rules of a majority, for both modes.

On the chain a validator runs the whole transaction again, taking the leader's result for each
block. Outside blocks a contract is deterministic, so running the validator's function on what the
leader recorded, over the storage that the block saw, gives the same vote.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from types import FrameType
from typing import NamedTuple

from chainjig.genlayer.sdk.storage.cells import Change
from chainjig.genlayer.sdk.wire import RETURN, Outcome
from chainjig.genlayer.vm.execution import describe, metered, supervise
from chainjig.genlayer.vm.frame import run_pickled
from chainjig.genlayer.vm.isolation.imports import BUILTINS, contract_line
from chainjig.genlayer.vm.transaction import AnswerSource, Block, Transaction
from chainjig.genlayer.vm.world import World

LEADER_MATTERS = (
    "a transaction was accepted with votes against it; a real network draws the leader at random, "
    "so the outcome there may differ"
)
# A vote that depends on random bytes is cast until its score passes a bound. This is Wald's
# sequential test. It accepts a fair coin once in 10,000 times, and breaks even at 60% agreement.
_SCORE_FOR, _SCORE_AGAINST = 2, -3
_CLEARLY_FOR, _CLEARLY_AGAINST = 54, -24


class Vote(NamedTuple):
    """One validator's run on one block. `outcome` is what the validator function gave."""

    block: Block
    #: The validator's run.
    run: Transaction
    outcome: Outcome
    #: How often the validator agreed, if that was a matter of chance.
    luck: str | None = None

    @property
    def agrees(self) -> bool:
        """Whether the validator returned True. No other value is agreement."""
        return self.outcome.code is RETURN and self.outcome.value is True


def is_majority(votes: int, voters: int) -> bool:
    """Tell whether `votes` is more than half of `voters`."""
    return 2 * votes > voters


def reach_storage(blocks: Iterable[Block]) -> bool:
    """Tell whether any of the blocks can read storage."""
    return any(block.storage is not None for block in blocks)


def before_transaction(
    world: World, blocks: Iterable[Block], changes: Sequence[Change]
) -> AbstractContextManager[None]:
    """Show storage as it was before a transaction, for the votes on its blocks.

    `changes` are those since it began. They are undone only if a block can read storage.
    """
    return world.journal.without(changes if reach_storage(blocks) else ())


def vote(world: World, block: Block, answers: AnswerSource) -> Vote:
    """Cast one node's vote. If random bytes decide it, give the vote that most nodes would cast."""
    first = _cast(world, block, answers, is_metered=True)
    by_chance = first.run.draws or (block.drew and first.agrees)
    # Each try might cost a request to a real model.
    if not by_chance or answers.is_live:
        return first
    latest = {first.agrees: first}
    counts, score = Counter([first.agrees]), 0
    with answers.repeating():
        while _CLEARLY_AGAINST < score < _CLEARLY_FOR:
            if not first.run.draws:
                # Only the leader draws, so the luck lies in what it proposed.
                block = block._replace(outcome=lead_again(world, block, answers))
            cast = _cast(world, block, answers)
            latest[cast.agrees] = cast
            counts[cast.agrees] += 1
            score += _SCORE_FOR if cast.agrees else _SCORE_AGAINST
    luck = f"the block draws random bytes, and {counts[True]} of {counts.total()} tries agreed"
    most_agree = score > 0
    return latest[most_agree]._replace(luck=luck)


def _cast(world: World, block: Block, answers: AnswerSource, *, is_metered: bool = False) -> Vote:
    arguments = block.program, block.request, block.validator, block.outcome
    with world.journal.without(block.storage or ()):
        run = Transaction(world, block.request, answers)
        if is_metered:
            return Vote(block, run, metered(run, run_pickled, *arguments, voter=block.program))
        return Vote(block, run, supervise(run, run_pickled, *arguments))


def lead_again(world: World, block: Block, answers: AnswerSource) -> Outcome:
    """Run the leader's function as another node, and give its outcome."""
    with world.journal.without(block.storage or ()):
        run = Transaction(world, block.request, answers)
        return supervise(run, run_pickled, block.program, block.request, block.leader)


def explain(against: Vote) -> str:
    """Word a vote against: both answers, and how the validator came to its vote."""
    block, run = against.block, against.run
    own = run.own_answer
    lines = [f"  leader:    {describe(block.outcome)}"]
    verdict = describe(against.outcome)
    if own is None:
        # A validator of the contract's own making tells us nothing but its vote.
        own = lead_again(run.world, block, run.answers)
        lines.append(f"  validator: {describe(own)} (its own run of the leader's function)")
        if against.outcome.code is RETURN:
            verdict += _where_it_returned(against)
    else:
        lines.append(f"  validator: {describe(own)}")
    if against.outcome.code is RETURN and against.outcome.value is not False:
        verdict += ", and only True is agreement"
    lines.append(f"  vote:      {verdict}")
    if against.luck:
        lines.append(f"  chance:    {against.luck}")
    if run.hint:
        lines.append(run.hint)
    return "\n".join(lines)


def _where_it_returned(against: Vote) -> str:
    """Vote once more, watching for the last line of the contract that returns."""
    line = ""

    def watch(frame: FrameType, event: str, value: object) -> None:
        nonlocal line
        if event == "return" and frame.f_builtins is BUILTINS:
            line = f" from {contract_line(frame)}"

    profiler = sys.getprofile()
    sys.setprofile(watch)
    try:
        again = _cast(against.run.world, against.block, against.run.answers)
    finally:
        sys.setprofile(profiler)
    return "" if again.agrees else line
