"""What a campaign did with each method."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from chainjig.core.errors import counted

_MOST_REASONS, _REASONS_SHOWN, _WIDEST = 50, 2, 60
#: A crash has a row to itself, which must hold its file and line.
_WIDEST_CRASH = 200


@dataclass
class Counts:
    """What came of one method's calls."""

    calls: int = 0
    reverts: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    #: The calls that succeeded and did nothing.
    ignored: int = 0
    #: The failures that no guard meant. The table shows every kind.
    crashes: Counter[str] = field(default_factory=Counter)
    #: Whether it is a step such as a wait, of which no effect is expected.
    minor: bool = False

    def note(
        self, revert: str | None, later: str | None, crashes: Sequence[str], *, ignored: bool
    ) -> None:
        """Note why a call was refused, or what failed after the call itself had succeeded."""
        if revert is not None:
            self.reverts += 1
        elif ignored:
            self.ignored += 1
        reason = revert or (later and f"later, {later}")
        if reason and (reason in self.reasons or len(self.reasons) < _MOST_REASONS):
            self.reasons[reason] += 1
        for crash in crashes:
            self.crashes[crash] += 1

    def warning(self) -> str | None:
        """Give the words for a method whose effects went unchecked, or else None."""
        if self.minor or self.calls > self.reverts + self.ignored:
            return None
        if self.ignored:
            return "NEVER HAD AN EFFECT"
        return "NEVER SUCCEEDED" if self.calls else "NEVER CALLED"


@dataclass
class Summary:
    """How often `explore` called each method, and why calls were refused."""

    methods: dict[str, Counts]
    seeds: list[int] = field(default_factory=list)
    calls: int = 0
    seconds: float = 0.0
    #: Whether a failure ended it, before each method had had its chance.
    cut_short: bool = False

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Summary":
        """Make a summary from its fields as JSON data."""
        summary = cls(**fields)
        summary.methods = {name: Counts(**counts) for name, counts in fields["methods"].items()}
        for counts in summary.methods.values():
            counts.reasons, counts.crashes = Counter(counts.reasons), Counter(counts.crashes)
        return summary

    def add(self, shard: "Summary") -> None:
        """Add the counts of another shard of the same campaign."""
        for name, more in shard.methods.items():
            counts = self.methods.setdefault(name, Counts(minor=more.minor))
            counts.calls += more.calls
            counts.reverts += more.reverts
            counts.ignored += more.ignored
            counts.reasons.update(more.reasons)
            counts.crashes.update(more.crashes)
        self.seeds = sorted([*self.seeds, *shard.seeds])
        self.calls += shard.calls
        self.seconds += shard.seconds
        self.cut_short |= shard.cut_short

    def __str__(self) -> str:
        seeds = f"{'seeds' if len(self.seeds) > 1 else 'seed'} {', '.join(map(str, self.seeds))}"
        rows = {
            name: counts
            for name, counts in self.methods.items()
            if counts.calls or not (self.cut_short or counts.minor)
        }
        width = max(map(len, rows), default=0)
        lines = [f"{counted(self.calls, 'call')} in {self.seconds:.1f} s, with {seeds}"]
        lines.append(f"  {'':{width}}  {'calls':>7}  {'reverts':>7}  {'ignored':>7}")
        for name, counts in rows.items():
            commonest = counts.reasons.most_common()
            guards = [pair for pair in commonest if pair[0] not in counts.crashes][:_REASONS_SHOWN]
            notes = [f"{times:,} x {_on_one_line(reason)}" for reason, times in guards]
            if (warning := counts.warning()) and not self.cut_short:
                notes.insert(0, warning)
            numbers = f"{counts.calls:>7,}  {counts.reverts:>7,}  {counts.ignored:>7,}"
            lines.append(f"  {name:{width}}  {numbers}  {'; '.join(notes)}".rstrip())
            for crash, times in counts.crashes.most_common():
                lines.append(f"    crash: {times:,} x {_on_one_line(crash, _WIDEST_CRASH)}")
        return "\n".join(lines)


def _on_one_line(text: str, widest: int = _WIDEST) -> str:
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= widest else f"{text[:widest]}..."
