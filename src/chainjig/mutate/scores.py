"""Keeps a run's score, in the process that the user started. Each campaign reports to it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from chainjig.core.errors import InputError
from chainjig.mutate.changes import Changes
from chainjig.report.mutants import (
    NOT_COVERED,
    SURVIVED,
    MutantResult,
    MutationSummary,
    gravest_first,
    score_of,
)


class Offer(NamedTuple):
    """A mutant as every process knows it."""

    #: The path from pytest's root folder.
    file: str
    first_line: int
    last_line: int
    after: str
    is_excused: bool


class Scorekeeper(Protocol):
    """What a campaign asks of the `Scores`, which may be in another process."""

    def plan(self, offers: list[Offer], notes: list[str], unrun: list[str]) -> None:
        """Take the mutants that a campaign has found, its notes, and the contracts not run."""

    def claim(self, offer: Offer) -> bool:
        """Tell whether the caller is to judge this mutant. Only one caller ever is."""

    def add(self, result: MutantResult | None) -> None:
        """Take a verdict. None stands for a mutant that compiles to the original code."""

    def give_up(self, problem: str) -> None:
        """End the run with no score."""


@dataclass
class Scores:
    """The verdicts so far, and the mutants that still wait for one."""

    root: Path
    summary: MutationSummary
    changes: Changes | None
    #: A function that shows the share of the work that is done, and some words.
    show_progress: Callable[[float, str], None]
    mutants: list[MutantResult] = field(default_factory=list)
    _offered: set[Offer] = field(default_factory=set)
    _waiting: set[Offer] = field(default_factory=set)
    _alive: int = 0

    def plan(self, offers: list[Offer], notes: list[str], unrun: list[str]) -> None:
        """Take the mutants that a campaign has found, its notes, and the contracts not run."""
        summary = self.summary
        summary.notes = list(dict.fromkeys([*summary.notes, *notes]))
        try:
            new = list(filter(self._is_wanted, set(offers) - self._offered))
            if self.changes is not None:
                summary.untested = [name for name in unrun if self.changes.has(self.root / name)]
        except InputError as error:
            self.give_up(str(error))
            return
        self._offered.update(offers)
        to_judge = [offer for offer in new if not offer.is_excused]
        self._waiting.update(to_judge)
        summary.excused += len(new) - len(to_judge)
        summary.planned += len(to_judge)

    def _is_wanted(self, offer: Offer) -> bool:
        lines = range(offer.first_line, offer.last_line + 1)
        return self.changes is None or self.changes.touch(self.root / offer.file, lines)

    def claim(self, offer: Offer) -> bool:
        """Tell whether the caller is to judge this mutant. Only one caller ever is."""
        is_free = offer in self._waiting and self.summary.problem is None
        self._waiting.discard(offer)
        return is_free

    def add(self, result: MutantResult | None) -> None:
        """Take a verdict. None stands for a mutant that compiles to the original code."""
        if result is None:
            self.summary.equivalent += 1
        else:
            self.mutants.append(result)
            if result.status in (SURVIVED, NOT_COVERED):
                self._alive += 1
        planned = self.summary.planned
        words = f"{self._judged:,} of {planned:,}, {self._alive:,} not killed"
        self.show_progress(self._judged / planned, words)

    def give_up(self, problem: str) -> None:
        """End the run with no score. The first reason stands."""
        self.summary.problem = self.summary.problem or problem

    def finish(self) -> list[MutantResult]:
        """Work out the score, and give the verdicts with the gravest mutants first."""
        if self._judged < self.summary.planned:
            self.give_up("the run ended before all the mutants were judged.")
        if self.summary.problem is None:
            self.summary.score = score_of(self.mutants)
        return sorted(self.mutants, key=gravest_first)

    @property
    def _judged(self) -> int:
        return len(self.mutants) + self.summary.equivalent
