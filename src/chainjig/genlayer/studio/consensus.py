"""The rounds in which a leader proposes and validators vote, and the report of one that fails.

Outside its nondet blocks a contract is deterministic, so a validator runs only its side of each
block, and none can find a deterministic violation.
"""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import TextIO

from chainjig.core.errors import counted, printable, shorten, shown
from chainjig.core.run import notice
from chainjig.core.threads import check_stop
from chainjig.core.tracebacks import without_our_frames
from chainjig.genlayer.answers.pipeline import LoggedAnswer
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.errors import InvalidContractError, TimeLimitError
from chainjig.genlayer.sdk.host import RUNNING
from chainjig.genlayer.sdk.results import root_cause
from chainjig.genlayer.sdk.storage.cells import Change
from chainjig.genlayer.sdk.wire import RETURN, USER_ERROR, VM_ERROR, Outcome
from chainjig.genlayer.studio import records
from chainjig.genlayer.studio.records import Ballot, Proposal, Record, Round, tally
from chainjig.genlayer.studio.state import State
from chainjig.genlayer.studio.validators import Node, Seat
from chainjig.genlayer.vm.dispatch import ArgumentError
from chainjig.genlayer.vm.execution import describe, execute
from chainjig.genlayer.vm.isolation.interpreter import MAX_OUTPUT
from chainjig.genlayer.vm.transaction import Request, Transaction
from chainjig.genlayer.vm.votes import Vote, before_transaction, is_majority, vote

_MOCKED_TIMEOUT = "it was mocked to time out"
#: Studio's name for the round that ends in each decision.
_LAST_ROUND = {
    records.ACCEPTED: "Accepted",
    records.UNDETERMINED: "Undetermined",
    records.LEADER_TIMEOUT: "Leader Timeout",
    records.VALIDATORS_TIMEOUT: "Validators Timeout",
}
_MAX_ROUNDS = 4


class _Capture:
    """A stream that keeps what a contract prints. What other threads write passes through."""

    def __init__(self, stream: TextIO, *, echo: bool) -> None:
        self.uncaptured, self.kept, self._echo = stream, StringIO(newline=""), echo

    def write(self, text: str) -> int:
        by_contract = RUNNING.get() is not None
        if by_contract:
            if self.kept.tell() > MAX_OUTPUT:
                return len(text)
            self.kept.write(text)
        if self._echo or not by_contract:
            self.uncaptured.write(text)
        return len(text)

    def flush(self) -> None:
        self.uncaptured.flush()

    def __getattr__(self, name: str) -> object:
        return getattr(self.uncaptured, name)


@contextmanager
def node_running(*, echo: bool) -> Iterator[tuple[StringIO, StringIO]]:
    """Capture the output of one node's run. Raise Stopped if the server is closing."""
    check_stop()
    stdout, stderr = _Capture(sys.stdout, echo=echo), _Capture(sys.stderr, echo=echo)
    try:
        with redirect_stdout(stdout), redirect_stderr(stderr):
            yield stdout.kept, stderr.kept
    except TimeLimitError:
        # The watchdog ends a run for that reason too, and that is no timeout to vote on.
        check_stop()
        raise


def decide(state: State, record: Record, committee: tuple[Seat, ...]) -> Record:
    """Hold rounds until one decides or the rotations run out, and give the updated record.

    The contract keeps the leader's changes only if the record comes back accepted.
    """
    mark = len(state.journal.entries)
    for rotations_left in range(record.terms.max_rotations, -1, -1):
        proposal = propose(state, record.request, committee[0])
        ballots: tuple[Ballot, ...] = ()
        if proposal.timed_out:
            decision = records.LEADER_TIMEOUT
        elif record.terms.leader_only:
            decision = records.ACCEPTED
        else:
            ballots = poll(state, proposal, committee, state.journal.entries[mark:])
            decision = {
                records.MAJORITY_AGREE: records.ACCEPTED,
                records.MAJORITY_TIMEOUT: records.VALIDATORS_TIMEOUT,
            }.get(tally(ballots), records.UNDETERMINED)
        if decision != records.ACCEPTED:
            state.journal.undo_to(mark)
        if decision != records.UNDETERMINED or not rotations_left:
            break
        # Studio gives up when it has no validator left to add (backend/consensus/base.py).
        if not (newcomer := record.pool.draw(record.drawn, 1)):
            break
        rotation = Round("Leader Rotation", proposal, ballots)
        committee = committee[1:] + newcomer
        record = record._replace(rounds=(*record.rounds, rotation), drawn=record.drawn + 1)
    last = Round(_LAST_ROUND[decision], proposal, ballots)
    return record._replace(
        decision=decision,
        rounds=(*record.rounds, last),
        committee=committee,
        reviewers=(),
        changes=tuple(state.journal.entries[mark:]),
    )


def propose(state: State, request: Request, seat: Seat, *, echo: bool = True) -> Proposal:
    """Run the request as the leader, and leave its changes in place if it returned."""
    if seat.validator.times_out:
        return _timed_out(seat, _MOCKED_TIMEOUT)
    if refusal := _refusal(state, request):
        return Proposal(seat, refusal, stderr=_stderr(refusal))
    node = Node(seat, state.run)
    run = Transaction(state, request, node)
    try:
        with node_running(echo=echo) as (stdout, stderr):
            outcome = execute(run)
    except TimeLimitError as error:
        return _timed_out(seat, str(error))
    if isinstance(outcome.error, ArgumentError):
        notice(redact(f"a transaction failed before its method began: {outcome.error}"))
    free = state.balance_of(request.to) - state.promised.get(request.to.as_bytes, 0)
    if outcome.code is RETURN and run.spent > max(free, 0):
        state.journal.undo_to(run.mark)
        outcome = Outcome(
            VM_ERROR,
            f"insufficient balance: the contract sends {shown(run.spent)} and has {shown(free)} "
            "beyond what earlier transactions will send when they are final",
        )
    messages = tuple(run.messages) if outcome.code is RETURN else ()
    printed = stdout.getvalue(), stderr.getvalue() + _stderr(outcome)
    return Proposal(seat, outcome, *printed, tuple(node.log), tuple(run.blocks), messages)


def _timed_out(seat: Seat, reason: str) -> Proposal:
    return Proposal(seat, Outcome(VM_ERROR, "timeout"), stderr=reason, timed_out=True)


def _refusal(state: State, request: Request) -> Outcome | None:
    if request.deploys is None or request.to.as_bytes not in state.accounts:
        return None
    problem = f"a contract is already at {request.to.as_hex}: use another salt_nonce"
    return Outcome(VM_ERROR, "invalid_contract", InvalidContractError(problem))


def _stderr(outcome: Outcome) -> str:
    """Give the traceback that a node prints for a crash. A user error prints nothing."""
    if outcome.error is None or (
        outcome.code is USER_ERROR and root_cause(outcome.error) is outcome.error
    ):
        return ""
    error = without_our_frames(root_cause(outcome.error))
    trail = without_our_frames(outcome.error).__traceback__
    return redact("".join(traceback.format_exception(type(error), error, trail)))


def poll(
    state: State, proposal: Proposal, seats: tuple[Seat, ...], changes: Sequence[Change]
) -> tuple[Ballot, ...]:
    """Collect the votes. `changes` are those to the contract since the transaction began."""
    ballots: list[Ballot] = []
    with before_transaction(state, proposal.blocks, changes):
        for seat in seats:
            # Studio stops waiting once the result is certain, and each endless loop costs seconds.
            timeouts = sum(ballot.vote == records.TIMEOUT for ballot in ballots)
            lost = is_majority(timeouts, len(seats))
            ballots.append(Ballot(seat, records.IDLE) if lost else _ballot(state, proposal, seat))
    return tuple(ballots)


def _ballot(state: State, proposal: Proposal, seat: Seat) -> Ballot:
    if seat.validator.times_out:
        return Ballot(seat, records.TIMEOUT, reason=_MOCKED_TIMEOUT)
    if not proposal.blocks:
        return Ballot(seat, records.AGREE)
    node = Node(seat, state.run)
    choice, rejected, reason = records.AGREE, None, ""
    try:
        with node_running(echo=False) as (stdout, stderr):
            for index, block in enumerate(proposal.blocks):
                if not (cast := vote(state, block, node)).agrees:
                    choice, rejected, reason = records.DISAGREE, index, _reason(cast)
                    break
    except TimeLimitError as error:
        choice, reason = records.TIMEOUT, str(error)
    return Ballot(
        seat, choice, stdout.getvalue(), stderr.getvalue(), tuple(node.log), rejected, reason
    )


def _reason(against: Vote) -> str:
    own, verdict = against.run.own_answer, against.outcome
    if against.luck:
        return against.luck
    if own is not None:
        return f"got {describe(own)}"
    if verdict.code is not RETURN:
        return f"its validator function {describe(verdict)}"
    only_true = "" if verdict.value is False else ", and only True is agreement"
    return f"its validator function gave {describe(verdict)}{only_true}"


def title_of(state: State, record: Record) -> str:
    """Name a transaction for a message, such as `Token.mint` or `the deploy of Token`."""
    request = record.request
    account = state.accounts.get(request.to.as_bytes)
    program = request.deploys or (account.program if account else None)
    name = request.to.as_hex
    if program is not None:
        cls = program.contract_class
        name = cls.__name__ if cls else Path(program.source.location).name
    if request.deploys is not None:
        return f"the deploy of {name}"
    if not request.call.method:
        return f"a transfer to {name}"
    return f"{name}.{printable(shorten(request.call.method, 100))}"


def failure_of(record: Record) -> str:
    """Word in one line why a transaction failed: its decision, or its contract's error."""
    if record.decision != records.ACCEPTED:
        return record.decision
    return shorten(redact(describe(record.rounds[-1].proposal.outcome)).splitlines()[0], 200)


def consensus_report(state: State, record: Record) -> str:
    """Report who voted what in the latest rounds.

    Each distinct answer gets a number, so that a difference stands out.
    """
    count = len(record.rounds)
    lines = [
        f"No consensus on {title_of(state, record)}: {record.decision} after "
        f"{counted(count, 'round')}, so its storage did not change."
    ]
    numbers: dict[LoggedAnswer, int] = {}
    for index in range(max(count - _MAX_ROUNDS, 0), count):
        lines += _round(index + 1, record.rounds[index], numbers)
    if numbers:
        lines.append("Answers:")
    for answer, number in numbers.items():
        text = shorten(redact(" ".join(answer.text.split())), 400)
        lines.append(f"  #{number}  {answer.kind}, {answer.source}: {text}")
    return "\n".join(lines)


def _round(number: int, held: Round, numbers: dict[LoggedAnswer, int]) -> list[str]:
    def cite(answers: tuple[LoggedAnswer, ...]) -> str:
        return " ".join(f"#{numbers.setdefault(said, len(numbers) + 1)}" for said in answers) or "-"

    proposal = held.proposal
    disputed = [ballot.rejected for ballot in held.ballots if ballot.rejected is not None]
    block = proposal.blocks[min(disputed)] if disputed else None
    result = f"got {describe((block or proposal).outcome)}"
    rows = [
        ("node", "vote", "answers", ""),
        (
            f"{proposal.seat.number + 1} (leader)",
            "timeout" if proposal.timed_out else "proposes",
            cite(proposal.answers),
            proposal.stderr if proposal.timed_out else result,
        ),
    ]
    for ballot in held.ballots:
        reason = ballot.reason
        if ballot.rejected is not None and ballot.rejected != min(disputed):
            reason = f"at {proposal.blocks[ballot.rejected].place}, {reason}"
        rows.append((str(ballot.seat.number + 1), ballot.vote, cite(ballot.answers), reason))
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    table = [
        "  ".join(["", *map(str.ljust, row[:3], widths), shorten(redact(row[3]), 200)]).rstrip()
        for row in rows
    ]
    where = f", on the block at {block.place}" if block else ""
    return [f"Round {number}{where}:", *table]
