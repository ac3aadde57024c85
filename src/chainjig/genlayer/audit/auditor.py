"""Runs the probes over a run's tapes, and makes findings of what they saw."""

import contextlib
import functools
import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from chainjig.core.errors import printable, shown
from chainjig.core.files import relative_path
from chainjig.core.progress import progress_bar
from chainjig.core.run import Run, current_run
from chainjig.core.secrets import Secrets
from chainjig.genlayer.answers.redaction import known_secrets
from chainjig.genlayer.audit.answers import answer_of
from chainjig.genlayer.audit.cases import Case, Log, Observation, Site, gravity
from chainjig.genlayer.audit.injection import probe_injection
from chainjig.genlayer.audit.leader import LeaderProbe
from chainjig.genlayer.audit.pasting import Paster, named
from chainjig.genlayer.audit.player import Player
from chainjig.genlayer.audit.sources import Line, Project, Words, blocks_in, line_of
from chainjig.genlayer.audit.tape import Tape
from chainjig.genlayer.audit.values import leaves
from chainjig.genlayer.audit.variation import probe_variations
from chainjig.genlayer.vm.dispatch import RECEIVE
from chainjig.genlayer.vm.source import SourceFile
from chainjig.genlayer.vm.transaction import Request
from chainjig.report.audit import AuditSummary, Finding, Note, Place, Skipped

#: A property-based test can give a method thousands of cases.
_MOST_CASES = 100


def audit(tapes: Iterable[Tape], project: Project) -> tuple[list[Finding], AuditSummary]:
    """Give the findings, the gravest first, and all else that the audit has to say.

    Ctrl-C gives what has been found so far.
    """
    outer, auditor = current_run(), _Auditor(project)
    # In a run of its own, no replay gives a notice or a cost, or sees `--nondet live`.
    with Run() as run, contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        run.terminal, secrets = outer.terminal, run.part(Secrets)
        secrets.names |= outer.part(Secrets).names
        try:
            auditor.probe(sorted(tapes, key=lambda tape: tape.test))
        except KeyboardInterrupt:
            auditor.summary.is_cut_short = True
        findings = auditor.findings()
        for secret in known_secrets().values():
            secrets.add(secret.value, secret.name)
        return secrets.hide_within(findings), secrets.hide_within(auditor.summary)


class _Auditor:
    def __init__(self, project: Project) -> None:
        self._project, self._log = project, Log()
        self._words = functools.cache(Words)
        self._cases: dict[Site, dict[str, Case]] = defaultdict(dict)
        #: The lines at which blocks have run, in each deployed file.
        self._reached: dict[SourceFile, set[int]] = {}
        self.summary = AuditSummary()

    def probe(self, tapes: list[Tape]) -> None:
        with progress_bar("audit") as update:
            for done, tape in enumerate(tapes):
                update(0.1 * done / len(tapes), "replaying the tests")
                self._guarded(tape.test, partial(self._add_cases, tape))
            self.summary.tests = len({step.test for tape in tapes for step in tape.steps})
            unreached = partial(self.summary.unreached.extend, self._unreached())
            self._guarded("the list of blocks that no test reaches", unreached)
            for done, site in enumerate(sorted(self._cases)):
                update(0.1 + 0.9 * done / len(self._cases), site.method)
                self._probe_method(site)

    def _guarded(self, subject: str, work: Callable[[], object]) -> None:
        """List what a fault of the audit has left out, and go on with the rest."""
        try:
            work()
        except Exception as error:
            self._skip(subject, f"the audit failed with {shown(error, 200)}")

    def _skip(self, subject: str, reason: str) -> None:
        if Skipped(subject, reason) not in self.summary.skipped:
            self.summary.skipped.append(Skipped(subject, reason))

    def _add_cases(self, tape: Tape) -> None:
        player = Player(tape)
        if player.problem:
            self._skip(tape.test, player.problem)
        for account in player.world.accounts.values():
            for file in account.program.source.files:
                self._reached.setdefault(file, set())
        for at, played in enumerate(player.honest):
            if played.status not in ("ok", "refused"):
                continue
            answers = [answer_of(mock) for mock in tape.steps[at].mocks if mock.kind == "llm"]
            for index, block in enumerate(played.blocks):
                line, words = line_of(block), self._words(block.program)
                self._reached.setdefault(line.file, set()).add(line.number)
                site = Site(self._project.name(line.file), _method_of(block.request))
                case = Case(player, at, index, site, words)
                key = repr((line.number, block.outcome[:2], case.later, answers))
                if self._cases[site].setdefault(key, case) is case:
                    _learn_options(words, tape, at, block.outcome.value)

    def _probe_method(self, site: Site) -> None:
        subject, cases = f"{site.file}::{site.method}", list(self._cases[site].values())
        # Where the test goes on to pay somebody, a finding shows who loses.
        cases.sort(key=lambda case: not case.leads_to_payment)
        if len(cases) > _MOST_CASES:
            self._skip(subject, f"only {_MOST_CASES} of its {len(cases):,} cases were tried")
            del cases[_MOST_CASES:]
        peers = cases + [
            case
            for other, known in self._cases.items()
            if other != site and other.file == site.file
            for case in known.values()
        ]
        log, paster = self._log, Paster(self._project)
        answers = {case.player.answers for case in cases}
        unanswered = sum(source.unanswered for source in answers)
        self._guarded(subject, lambda: LeaderProbe(log, paster, peers).run(cases))
        if sum(source.unanswered for source in answers) > unanswered:
            self._skip(subject, "some forged results lead to a question that has no mock")
        self._guarded(subject, lambda: probe_variations(log, paster, cases))
        self._guarded(subject, lambda: probe_injection(log, paster, cases, peers))
        self.summary.methods.append(Place(site.file, self._number(cases[0]), site.method))

    def _number(self, case: Case) -> int:
        return self._project.number(case.line)

    def _unreached(self) -> Iterator[Place]:
        project = self._project
        contents = dict(project.contracts)
        reached: dict[Path, set[int]] = defaultdict(set)
        for file, numbers in self._reached.items():
            if origin := project.origin(file):
                contents.setdefault(origin, (project.original(file) or file).content)
                reached[origin] |= {project.number(Line(file, number)) for number in numbers}
        for path, content in sorted(contents.items()):
            for lines, function in blocks_in(content):
                if reached[path].isdisjoint(lines):
                    yield Place(relative_path(path, project.root), lines.start, function)

    def findings(self) -> list[Finding]:
        findings: list[Finding] = []
        for seen in self._log.observations.values():
            site = seen.case.site
            if gravity(seen.rank):
                findings.append(self._finding(seen))
            elif seen.rank not in ("none", "unknown"):
                place = site.file, self._number(seen.case), site.method
                remark = seen.change if seen.rank == "judged" else ""
                self.summary.notes.append(Note(seen.probe, *place, seen.field, seen.rank, remark))
        return sorted(findings, key=Finding.order)

    def _finding(self, seen: Observation) -> Finding:
        case, (file, method) = seen.case, seen.case.site
        witness = [(case.line, "")]
        if seen.witness is not None:
            write = seen.witness
            self._guarded(f"the test for {file}::{method}", lambda: witness.append(write()))
        line, test = witness[-1]
        if line.file != case.line.file:
            line = case.line
        return Finding(
            probe=seen.probe,
            file=file,
            line=self._project.number(line),
            method=method,
            field=printable(seen.field),
            rank=seen.rank,
            value=printable(seen.value),
            change=printable(seen.change),
            test=named(test, f"{seen.probe} {Path(file).stem} {method} {seen.field}"),
            found_in=case.player.tape.steps[case.end - 1].test,
            is_blind=seen.is_blind,
        )


def _method_of(request: Request) -> str:
    return "__init__" if request.deploys else request.call.method or RECEIVE


def _learn_options(words: Words, tape: Tape, at: int, result: object) -> None:
    """Take the texts that a test passed in a list for choices, if a result is one of them."""
    chosen = {leaf for _, leaf in leaves(result) if isinstance(leaf, str) and 0 < len(leaf) <= 40}
    for step in tape.steps[: at + 1]:
        lists = defaultdict(list)
        for path, leaf in leaves([step.request.call.args, step.request.call.kwargs]):
            if isinstance(leaf, str) and len(path) > 2 and isinstance(path[-1], int):
                lists[path[:-1]].append(leaf)
        for options in lists.values():
            if chosen.intersection(options) and not any("://" in option for option in options):
                words.learn(options)
