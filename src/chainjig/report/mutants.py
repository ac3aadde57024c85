"""What came of each mutant, as data and in words."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from chainjig.core.errors import counted, printable, shorten

KILLED, SURVIVED, NOT_COVERED, INVALID = "killed", "survived", "not covered", "invalid"

#: The kinds of change, gravest first.
OPERATORS = (
    "payment",
    "sender check",
    "validator",
    "guard",
    "save",
    "store",
    "bounce handler",
    "bounce flag",
    "send",
    "reserve",
    "send mode",
    "accept",
    "commit",
    "set code",
    "call",
    "branch",
    "equality",
    "logic",
    "arithmetic",
    "flag",
    "boundary",
    "payable",
    "ignore errors",
    "number",
    "string",
)
_MOST_MUTANTS, _MOST_TESTS, _MOST_LINES, _LONGEST_LINE = 25, 2, 3, 160

#: A line of the report, and its colour.
Line = tuple[str, str]


@dataclass
class MutantResult:
    """One change to a contract, and whether a test noticed it."""

    #: The path from pytest's root folder.
    file: str
    line: int
    operator: str
    #: The verdict: "killed", "survived", "not covered" or "invalid".
    status: str
    #: The whole lines from `line` on, as they are and as the mutant has them. They are as many.
    before: str
    after: str
    #: The node ids of the tests that reach it. Searches are left out if a plain test killed it.
    tests: list[str] = field(default_factory=list)
    #: The tests that passed although a result differed, each with the first such result.
    differences: dict[str, str] = field(default_factory=dict)
    killed_by: str | None = None
    #: Why it is invalid, or that it was killed for not ending.
    detail: str | None = None


@dataclass
class MutationSummary:
    """All that a run of `--mutate` gave besides its mutants."""

    #: The percentage of valid mutants that were killed. It is None unless all were judged.
    score: float | None = None
    #: What `--mutate-min` and `--mutate-since` were given.
    minimum: float | None = None
    since: str | None = None
    #: How many mutants were to be judged.
    planned: int = 0
    #: How many mutants a comment excuses, and how many compile to the contract's own code.
    excused: int = 0
    equivalent: int = 0
    #: Why there is no score, if there should have been one.
    problem: str | None = None
    #: What the score leaves out.
    notes: list[str] = field(default_factory=list)
    #: The contracts that have changed since `since`, and that no selected test judges.
    untested: list[str] = field(default_factory=list)

    @property
    def fails(self) -> bool:
        """Whether the run fails for want of a score, for a low one, or for an untested contract."""
        return self.problem is not None or self.is_low or bool(self.minimum and self.untested)

    @property
    def is_low(self) -> bool:
        """Whether there is a score, and it is under the minimum."""
        return self.score is not None and self.score < (self.minimum or 0)

    def untested_advice(self) -> Iterator[str]:
        """Give a message for each changed contract that the score says nothing about."""
        for name in self.untested:
            yield (
                f"{printable(name)} has changed, and no selected test judges it. Add a test, or "
                "list it in the setting `mutate.omit`."
            )


def score_of(mutants: Sequence[MutantResult]) -> float | None:
    """Give the percentage of valid mutants that were killed, or None if there are none."""
    statuses = [mutant.status for mutant in mutants if mutant.status != INVALID]
    return 100 * statuses.count(KILLED) / len(statuses) if statuses else None


def gravest_first(mutant: MutantResult) -> tuple[int, bool, str, int, str]:
    """Give the key that sorts mutants. One that changed a result is surely a gap, and leads."""
    rank = OPERATORS.index(mutant.operator)
    return rank, not mutant.differences, mutant.file, mutant.line, mutant.after


def mutation_lines(
    mutants: Sequence[MutantResult], summary: MutationSummary, *, verbose: bool
) -> Iterator[Line]:
    """Give the mutants that no test killed, and then the scores."""
    alive = [mutant for mutant in mutants if mutant.status in (SURVIVED, NOT_COVERED)]
    for mutant in alive if verbose else alive[:_MOST_MUTANTS]:
        yield from _survivor(mutant, verbose)
        yield "", ""
    if len(alive) > _MOST_MUTANTS and not verbose:
        yield f"and {len(alive) - _MOST_MUTANTS:,} more: -v shows them", ""
        yield "", ""
    yield from ((printable(note), "yellow") for note in summary.notes)
    files = sorted({mutant.file for mutant in mutants})
    for file in files if summary.score is not None and len(files) > 1 else ():
        own = [mutant for mutant in mutants if mutant.file == file]
        if (score := score_of(own)) is not None:
            yield f"{_percent(score):>6}  {printable(file)}: {_counts(own)}", ""
    yield from _conclusion(mutants, summary)
    yield from (
        (text, "red" if summary.minimum else "yellow") for text in summary.untested_advice()
    )


def _survivor(mutant: MutantResult, verbose: bool) -> Iterator[Line]:
    yield f"{printable(mutant.file)}:{mutant.line}: {mutant.operator}, {mutant.status}", "yellow"
    pairs = zip(mutant.before.split("\n"), mutant.after.split("\n"), strict=True)
    changed = [(before, after) for before, after in pairs if before != after]
    yield from _source("-", [before for before, _ in changed], verbose)
    yield from _source("+", [after for _, after in changed], verbose)
    differences = list(mutant.differences.items())
    for test, difference in differences if verbose else differences[:1]:
        yield f"  {printable(test)} saw a different result and asserted nothing:", ""
        yield f"    {printable(difference)}", ""
    if mutant.tests:
        names = mutant.tests if verbose else mutant.tests[:_MOST_TESTS]
        rest = len(mutant.tests) - len(names)
        text = ", ".join(names) + (f" and {rest:,} more" if rest else "")
        yield f"  reached by {printable(text)}", ""


def _source(sign: str, lines: list[str], verbose: bool) -> Iterator[Line]:
    lines = textwrap.dedent("\n".join(filter(str.strip, lines))).split("\n")
    if len(lines) > _MOST_LINES and not verbose:
        lines = [lines[0], "    ...", lines[-1]]
    for text in lines:
        yield f"  {sign} {printable(shorten(text, _LONGEST_LINE)) or '(nothing)'}", ""


def _conclusion(mutants: Sequence[MutantResult], summary: MutationSummary) -> Iterator[Line]:
    apart = {
        "invalid": sum(mutant.status == INVALID for mutant in mutants),
        "equivalent": summary.equivalent,
        "excused": summary.excused,
    }
    left_out = ", ".join(f"{count:,} {name}" for name, count in apart.items() if count)
    left_out = f" Not counted: {left_out}." if left_out else ""
    where = f" in the lines changed since {printable(summary.since)}" if summary.since else ""
    if summary.problem is not None:
        if mutants:
            planned = counted(summary.planned, "mutant")
            yield f"Judged {len(mutants):,} of {planned}: {_counts(mutants)}.", ""
        yield f"No mutation score: {printable(summary.problem)}", "red"
    elif summary.score is None:
        yield f"There is nothing to mutate{where}.{left_out}", ""
    else:
        yield f"Mutation score {_percent(summary.score)}{where}: {_counts(mutants)}.{left_out}", ""
        if summary.is_low:
            yield f"That is under --mutate-min {summary.minimum:g}.", "red"


def _counts(mutants: Sequence[MutantResult]) -> str:
    counts = Counter(mutant.status for mutant in mutants)
    return ", ".join(f"{counts[status]:,} {status}" for status in (KILLED, SURVIVED, NOT_COVERED))


def _percent(score: float) -> str:
    """Round down, so that no score reads as a minimum which it misses."""
    return f"{math.floor(round(score * 10, 6)) / 10:g}%"
