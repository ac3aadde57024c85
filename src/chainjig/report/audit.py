"""What an audit of GenLayer's blocks found, as data and in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from chainjig.core.errors import counted, printable

PROBES = ("leader", "variation", "injection")
#: What follows from a finding, the gravest first.
RANKS = ("money", "decision", "consensus", "crash")

_MOST_TESTS, _MOST_LINES, _MOST_LISTED = 5, 100, 10
_NOTES = {
    "text": "only prose or a description changes",
    "tolerance": "it stays within the validator's tolerance",
    "secondary": "it is a detail that is merely stored, and the validator compares what decides",
    "refused": "the contract refuses it",
    "spelling": "it takes a model that does not spell a choice as the prompt does",
    "open": "it closes no delimiter, and no money of its author's is at stake",
    "terms": "it states terms that the others can read before they take part",
    "trusted": "only the deployer can write it",
}


@dataclass
class Finding:
    """A way in which a block can end otherwise than its tests say."""

    #: One of PROBES.
    probe: str
    #: The contract's path from pytest's root folder.
    file: str
    line: int
    method: str
    #: A field of the leader's result or of an answer, or where outside text comes in.
    field: str
    #: One of RANKS.
    rank: str
    #: The forged value, the variant or the injected text, in words.
    value: str
    #: What changed because of it.
    change: str
    #: The source of a test that fails until the contract is mended.
    test: str
    #: The node id of the test that was replayed.
    found_in: str
    #: Whether the validator asks no model and no page, so that `field` is only an example.
    is_blind: bool = False
    #: Whether the baseline has it, and the reason that is given there.
    is_accepted: bool = False
    reason: str = ""

    @property
    def fails(self) -> bool:
        """Whether it makes the run exit with 1. Nobody knows offline whether a model obeys."""
        return not self.is_accepted and self.probe != "injection"

    def order(self) -> tuple[bool, int, str, int, str, str]:
        """Give a key that sorts the gravest first."""
        is_injection, rank = self.probe == "injection", RANKS.index(self.rank)
        return is_injection, rank, self.file, self.line, self.method, self.field


@dataclass
class Note:
    """Something that a probe saw and that is no finding."""

    probe: str
    file: str
    line: int
    method: str
    field: str
    #: Why it is none: "judged", or a key of `_NOTES`.
    kind: str
    remark: str = ""


@dataclass
class Place:
    """A block's line, and the method that has it."""

    file: str
    line: int
    method: str


@dataclass
class Skipped:
    """A test or a method that was not audited in full."""

    subject: str
    reason: str


@dataclass
class Accepted:
    """An entry of the baseline. It has no line or value, so that it outlasts an edit."""

    probe: str
    file: str
    method: str
    field: str
    rank: str
    reason: str
    #: The file of tests that showed it. A run without that file cannot tell that it is stale.
    tests: str = ""


@dataclass
class AuditSummary:
    """All that an audit has to say besides its findings."""

    #: How many tests were replayed, and the methods that were probed.
    tests: int = 0
    methods: list[Place] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    #: The blocks that no replayed test reaches.
    unreached: list[Place] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    #: The baseline's path, and its entries that no finding matches any more.
    baseline: str = ""
    stale: list[Accepted] = field(default_factory=list)
    #: Whether the findings were accepted in this run, and how many of them were new.
    is_written: bool = False
    added: int = 0
    #: Why the baseline could not be written.
    error: str = ""
    is_cut_short: bool = False


Lines = Iterator[tuple[str, str]]


def audit_lines(findings: Sequence[Finding], summary: AuditSummary, *, verbose: bool) -> Lines:
    """Give the audit's part of the summary, each line with its colour."""
    listed = [finding for finding in findings if verbose or not finding.is_accepted]
    groups: dict[object, list[Finding]] = defaultdict(list)
    for position, finding in enumerate(listed):
        # Variants that fail alike at one line have one cause, and so have the texts of one prompt.
        is_alone = verbose or finding.probe == "leader"
        cause = finding.probe, _place(finding), finding.rank
        groups[position if is_alone else cause].append(finding)
    printed = 0
    for position, group in enumerate(groups.values()):
        is_brief = position < _MOST_TESTS and group[0].test.count("\n") < _MOST_LINES
        printed += verbose or is_brief
        yield from _finding(*group, with_test=verbose or is_brief)
    if printed < len(listed):
        yield "-v gives the test for every finding.", ""
    unreached = list(map(_place, summary.unreached))
    skipped = [f"{part.subject}: {part.reason}" for part in summary.skipped]
    stale = [f"{entry.probe} {entry.file} {entry.method} {entry.field}" for entry in summary.stale]
    fate = "Removed from the baseline" if summary.is_written else "In the baseline"
    lists = {
        "These rest on an LLM judge, which is not here to ask:": _judged(summary.notes),
        "No replayed test reaches these blocks:": unreached,
        "Not audited:": skipped,
        f"{fate}, and no longer found:": stale,
    }
    if verbose:
        lists["Notes:"] = [
            f"{_place(note)}, {note.probe}, {note.field}: {_NOTES[note.kind]}"
            for note in summary.notes
            if note.kind in _NOTES
        ]
    for heading, items in lists.items():
        if items:
            yield heading, "yellow"
            yield from (
                (f"  {printable(item)}", "") for item in items[: None if verbose else _MOST_LISTED]
            )
        if len(items) > _MOST_LISTED and not verbose:
            yield f"  and {len(items) - _MOST_LISTED:,} more: -v names them", ""
    yield from _verdict(findings, summary)


def _place(where: Finding | Note | Place) -> str:
    return f"{where.file}:{where.line} {where.method}".rstrip()


def explain(finding: Finding) -> Iterator[str]:
    """Say in sentences what the audit tried, and what came of it."""
    if finding.probe == "leader":
        yield f"Validators agree when the leader proposes {finding.value}."
        if finding.is_blind:
            yield "The validator asks no model and fetches no page of its own."
    elif finding.probe == "variation":
        yield f"An honest answer, put another way: {finding.value}."
    else:
        yield f"Text from {_source(finding)} reaches the prompt as it is: {finding.value}."
    condition = "If the model obeys," if finding.probe == "injection" else "Then"
    yield f"{condition} {finding.change}."


def _finding(finding: Finding, *alike: Finding, with_test: bool) -> Lines:
    colour = "red" if finding.fails else "yellow"
    yield f"[{finding.rank}] {_place(finding)} ({finding.probe})", colour
    yield from ((f"  {sentence}", "") for sentence in explain(finding))
    if alike:
        yield f"  The same goes for {', '.join(map(_source, alike))}.", ""
    if finding.is_accepted:
        yield f"  Accepted: {printable(finding.reason) or 'no reason is given'}", ""
    yield f"  Found by replaying {printable(finding.found_in)}", ""
    if with_test and finding.test:
        yield "", ""
        yield from ((line, "") for line in finding.test.split("\n"))
    yield "", ""


def _source(finding: Finding) -> str:
    return "a page" if finding.field == "(page)" else finding.field


def _judged(notes: Sequence[Note]) -> list[str]:
    fields = defaultdict(list)
    for note in notes:
        if note.kind == "judged":
            fields[_place(note)].append(
                f"{note.field} ({note.remark})" if note.remark else note.field
            )
    return [f"{where}: {', '.join(names)}" for where, names in fields.items()]


def _verdict(findings: Sequence[Finding], summary: AuditSummary) -> Lines:
    new = sum(finding.fails for finding in findings)
    accepted = [finding for finding in findings if finding.is_accepted]
    injections = len(findings) - new - len(accepted)
    counts = [counted(new, "new finding")]
    if injections:
        counts.append(f"{injections:,} more if the model obeys")
    if accepted:
        counts.append(f"{len(accepted):,} accepted")
    scope = f"{counted(len(summary.methods), 'method')} from {counted(summary.tests, 'test')}"
    if summary.methods:
        yield f"Audited {scope}: {', '.join(counts)}.", "red" if new else ""
    else:
        yield "Nothing was audited, as no passing test in direct mode runs a block.", "yellow"
    if summary.is_cut_short:
        yield "The run was cut short, so there may be more. The baseline is unchanged.", "yellow"
    if summary.error:
        yield summary.error, "red"
    elif summary.is_written:
        yield f"Added {counted(summary.added, 'finding')} to {summary.baseline}.", ""
    elif new:
        yield "Mend the contract, or run pytest --audit-accept and give each a reason.", ""
    if unexplained := sum(not finding.reason.strip() for finding in accepted):
        whose = counted(unexplained, "accepted finding")
        yield f'Fill in the "reason" of {whose} in {summary.baseline}.', "yellow"
        yield "Or add --audit-reason TEXT to --audit-accept, to give one reason for all.", "yellow"
