"""Tells a person why a transaction reached no consensus."""

from pathlib import Path

from chainjig.core.errors import counted, printable, shorten
from chainjig.genlayer.answers.pipeline import LoggedAnswer
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.studio import records
from chainjig.genlayer.studio.records import Record, Round
from chainjig.genlayer.studio.state import State
from chainjig.genlayer.vm.execution import describe

_MAX_ROUNDS = 4


def title_of(state: State, record: Record) -> str:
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
    if record.decision != records.ACCEPTED:
        return record.decision
    return shorten(redact(describe(record.rounds[-1].proposal.outcome)).splitlines()[0], 200)


def consensus_report(state: State, record: Record) -> str:
    """Who voted what. Each distinct answer gets a number, so that a difference stands out."""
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
    return [f"Round {number}" + (f", on the block at {block.place}:" if block else ":"), *table]
