"""A run's costs, and how they compare with a baseline's."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple


class Span(NamedTuple):
    """The range of one metric over the calls that one test made to one operation."""

    least: int
    most: int
    #: The calls' number and sum, which show a rise between the ends. A baseline may have both as 0.
    calls: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f"{self.least:,}" if self.least == self.most else f"{self.least:,}..{self.most:,}"


class Key(NamedTuple):
    """What an entry of the baseline is the cost of."""

    chain: str
    operation: str
    #: A test's id or, for a code size, the source's path.
    owner: str


#: The span of each metric, by its name. A metric that is absent is 0.
Amounts = dict[str, Span]
Costs = dict[Key, Amounts]
ZERO = Span(0, 0)


class Test(NamedTuple):
    """A test as the baseline knows it."""

    #: Its id in the baseline. On a runtime that the command line chose, it has that one's name.
    owner: str
    #: Its id with no runtime's name.
    name: str
    #: Whether the command line can choose its Substrate runtime.
    has_runtime: bool = False
    #: Whether it is left out of `--costs`.
    is_exempt: bool = False

    def is_on_some_runtime(self, owner: str) -> bool:
        """Tell whether `owner` is this test, with any runtime among its parameters or none."""
        if not self.has_runtime or owner == self.name:
            return self.has_runtime
        if not self.name.endswith("]"):
            return owner.startswith(f"{self.name}[")
        bracket = self.name.index("[", self.name.index("::"))
        function, parts = self.name[:bracket], self.name[bracket + 1 : -1].split("-")
        for at in range(len(parts) + 1):
            start, end = "-".join([*parts[:at], ""]), "-".join(["", *parts[at:]])
            if owner.startswith(f"{function}[{start}") and owner.endswith(f"{end}]"):
                return len(owner) > len(self.name) + 1
        return False


class CostRow(NamedTuple):
    """The calls that one test made to one operation."""

    chain: str
    operation: str
    #: The file that alone decides the cost, as for a code size. It is empty for any other.
    source: str
    calls: int
    amounts: Amounts


def joined(parts: Iterable[Amounts]) -> Amounts:
    """Merge amounts into one span for each metric, which covers them all."""
    every, spans = list(parts), {}
    for metric in dict.fromkeys(metric for part in every for metric in part):
        least, most, calls, total = zip(*(part.get(metric, ZERO) for part in every), strict=True)
        spans[metric] = Span(min(least), max(most), sum(calls), sum(total))
    return spans


def by_operation(costs: Costs) -> dict[tuple[str, str], Amounts]:
    """Merge the entries of all tests, by chain and operation."""
    groups: dict[tuple[str, str], list[Amounts]] = {}
    for key in sorted(costs):
        groups.setdefault(key[:2], []).append(costs[key])
    return {name: joined(parts) for name, parts in groups.items()}


class Change(NamedTuple):
    """A figure of one entry, as the baseline has it and as the run measured it."""

    key: Key
    metric: str
    before: int
    after: int


class Comparison(NamedTuple):
    """How many entries were compared, and the figures that moved by more than the tolerance."""

    compared: int
    rises: list[Change]
    falls: list[Change]
    #: The measured entries that the baseline lacks.
    new: list[Key]


def compare(baseline: Costs, measured: Costs, tolerance: Fraction) -> Comparison:
    """Compare measured costs with a baseline. A `tolerance` of 1/50 allows 2%.

    Each test is held to its own entry, so it does not matter which others ran.
    """
    overall, compared, new = by_operation(baseline), 0, []
    changes: list[Change] = []
    for key, amounts in sorted(measured.items()):
        if key in baseline:
            compared += 1
            changes += _changes(key, baseline[key], amounts)
            continue
        new.append(key)
        if (others := overall.get(key[:2])) is not None:
            # A new test is held to the operation's highest cost, or renaming one would excuse it.
            compared += 1
            for metric, span in amounts.items():
                highest = others.get(metric, ZERO).most
                if span.most > highest:
                    changes.append(Change(key, metric, highest, span.most))
    rises = [change for change in changes if change.after > change.before * (1 + tolerance)]
    falls = [change for change in changes if change.after < change.before * (1 - tolerance)]
    return Comparison(compared, rises, falls, new)


def _changes(key: Key, before: Amounts, after: Mapping[str, Span]) -> Iterator[Change]:
    for metric in {**after, **before}:
        old, new = before.get(metric, ZERO), after.get(metric, ZERO)
        ends = (old.least, new.least), (old.most, new.most)
        yield from (Change(key, metric, *pair) for pair in dict.fromkeys(ends))
        if old.calls and old.calls == new.calls:
            yield Change(key, f"total_{metric}", old.total, new.total)
