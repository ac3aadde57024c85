"""What a campaign did with each method."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from chainjig.explore.adapter import Effect

_MOST_REASONS, _REASONS_SHOWN, _WIDEST = 50, 2, 60


@dataclass
class Counts:
    calls: int = 0
    reverts: int = 0
    reasons: Counter[str] = field(default_factory=Counter)


@dataclass
class Summary:
    methods: dict[str, Counts]
    seeds: list[int] = field(default_factory=list)
    calls: int = 0
    seconds: float = 0.0
    #: Whether a failure ended it, before each method had had its chance.
    cut_short: bool = False

    @classmethod
    def of(cls, names: Iterable[str]) -> "Summary":
        return cls({name: Counts() for name in names})

    def note(self, name: str, effect: Effect) -> None:
        counts = self.methods[name]
        counts.reverts += effect.revert is not None
        reason = effect.revert or (effect.later and f"later, {effect.later}")
        if reason and (reason in counts.reasons or len(counts.reasons) < _MOST_REASONS):
            counts.reasons[reason] += 1

    def to_json(self) -> Any:
        methods = {n: [c.calls, c.reverts, dict(c.reasons)] for n, c in self.methods.items()}
        return [methods, self.seeds, self.calls, self.seconds, self.cut_short]

    def add_json(self, data: Any) -> None:
        """Another shard's."""
        methods, seeds, calls, seconds, cut_short = data
        for name, (made, reverts, reasons) in methods.items():
            counts = self.methods.setdefault(name, Counts())
            counts.calls, counts.reverts = counts.calls + made, counts.reverts + reverts
            counts.reasons.update(reasons)
        self.seeds, self.calls = sorted([*self.seeds, *seeds]), self.calls + calls
        self.seconds, self.cut_short = self.seconds + seconds, self.cut_short or cut_short

    def __str__(self) -> str:
        seeds = f"seed{'s' * (len(self.seeds) > 1)} {', '.join(map(str, self.seeds))}"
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
