"""What a campaign did with each method."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

_MOST_REASONS, _REASONS_SHOWN, _WIDEST = 50, 2, 60


@dataclass
class Counts:
    calls: int = 0
    reverts: int = 0
    reasons: Counter[str] = field(default_factory=Counter)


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
    def of(cls, names: Iterable[str]) -> "Summary":
        return cls({name: Counts() for name in names})

    def note(self, name: str, revert: str | None, later: str | None) -> None:
        """Note why a call was refused, or what failed after the call itself had succeeded."""
        counts = self.methods[name]
        if revert is not None:
            counts.reverts += 1
        reason = revert or (later and f"later, {later}")
        if reason and (reason in counts.reasons or len(counts.reasons) < _MOST_REASONS):
            counts.reasons[reason] += 1

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Summary":
        summary = cls(**fields)
        summary.methods = {
            name: Counts(counts["calls"], counts["reverts"], Counter(counts["reasons"]))
            for name, counts in fields["methods"].items()
        }
        return summary

    def add(self, shard: "Summary") -> None:
        for name, more in shard.methods.items():
            counts = self.methods.setdefault(name, Counts())
            counts.calls += more.calls
            counts.reverts += more.reverts
            counts.reasons.update(more.reasons)
        self.seeds = sorted([*self.seeds, *shard.seeds])
        self.calls += shard.calls
        self.seconds += shard.seconds
        self.cut_short |= shard.cut_short

    def __str__(self) -> str:
        seeds = f"{'seeds' if len(self.seeds) > 1 else 'seed'} {', '.join(map(str, self.seeds))}"
        width = max(map(len, self.methods), default=0)
        lines = [f"{self.calls:,} calls in {self.seconds:.1f} s, with {seeds}"]
        lines.append(f"  {'':{width}}  {'calls':>7}  {'reverts':>7}")
        for name, counts in self.methods.items():
            if self.cut_short and not counts.calls:
                continue
            commonest = counts.reasons.most_common(_REASONS_SHOWN)
            notes = [f"{times:,} x {_on_one_line(reason)}" for reason, times in commonest]
            if counts.calls == counts.reverts and not self.cut_short:
                notes.insert(0, "NEVER SUCCEEDED" if counts.calls else "NEVER CALLED")
            row = f"  {name:{width}}  {counts.calls:>7,}  {counts.reverts:>7,}  {'; '.join(notes)}"
            lines.append(row.rstrip())
        return "\n".join(lines)


def _on_one_line(text: str) -> str:
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= _WIDEST else f"{text[:_WIDEST]}..."
