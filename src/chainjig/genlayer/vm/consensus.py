"""A validator's vote on a nondet block.

On the chain a validator runs the whole transaction again, taking the leader's result for each
block. Outside blocks a contract is deterministic, so running the validator's function on what the
leader recorded gives the same vote.
"""

import sys
from types import FrameType
from typing import NamedTuple

from chainjig.core.errors import place, shorten, shown
from chainjig.core.tracebacks import entries
from chainjig.genlayer.sdk.results import root_cause, text_of
from chainjig.genlayer.sdk.wire import RETURN, Outcome
from chainjig.genlayer.vm.execution import metered, supervise
from chainjig.genlayer.vm.frame import run_pickled
from chainjig.genlayer.vm.isolation.imports import BUILTINS, contract_line
from chainjig.genlayer.vm.transaction import AnswerSource, Block, Transaction
from chainjig.genlayer.vm.world import World


class Vote(NamedTuple):
    block: Block
    #: The validator's run.
    run: Transaction
    outcome: Outcome

    @property
    def agrees(self) -> bool:
        return self.outcome.code is RETURN and self.outcome.value is True


def vote(world: World, block: Block, answers: AnswerSource) -> Vote:
    run = Transaction(world, block.request, answers)
    arguments = block.program, block.request, block.validator, block.outcome
    return Vote(block, run, metered(run, run_pickled, *arguments, voter=block.program))


def lead_again(world: World, block: Block, answers: AnswerSource) -> Outcome:
    """What another node makes of the leader's function."""
    run = Transaction(world, block.request, answers)
    return supervise(run, run_pickled, block.program, block.request, block.leader)


def explain(against: Vote) -> str:
    """Both answers, and how the validator came to its vote."""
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
    return "\n".join(lines)


def describe(outcome: Outcome) -> str:
    if outcome.code is RETURN or outcome.error is None:
        return shown(outcome.value, 600)
    cause, line = root_cause(outcome.error), _last_place(outcome.error)
    name, text = type(cause).__name__, shorten(text_of(cause), 600)
    text = text if text.startswith(name) else f"{name}: {text}"
    return f"raised {text}" + (f" at {line}" if line else "")


def _last_place(error: BaseException) -> str | None:
    """The file and line at which a contract raised."""
    for entry in reversed(entries(error.__traceback__)):
        if entry.tb_frame.f_builtins is BUILTINS:
            return place(entry.tb_frame.f_code.co_filename, entry.tb_lineno)
    return None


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
        again = vote(against.run.world, against.block, against.run.answers)
    finally:
        sys.setprofile(profiler)
    return "" if again.agrees else line
