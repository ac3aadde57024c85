"""Costs in words, for the terminal."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from chainjig.core.errors import counted
from chainjig.measure.costs import Change, Costs, Key, by_operation
from chainjig.measure.gate import Checked, Measured, Unjudged, Updated, Verdict

_CODE = "code_"
_MOST_OPERATIONS = 5


def verdict_lines(verdict: Verdict, *, verbose: bool) -> Iterable[tuple[str, str]]:
    """Give the lines that tell a verdict, each with its colour."""
    match verdict:
        case Unjudged():
            return [(verdict.reason, "red" if verdict.fails else "")]
        case Measured():
            return [(line, "") for line in _tables(verdict.costs, verdict.calls)]
        case Checked():
            return _checked(verdict, verbose)
        case Updated():
            changed = len({change.key for change in verdict.changes})
            totals = (
                f"{verdict.baseline} has {_entries(len(verdict.costs) + verdict.kept)}: "
                f"{verdict.new:,} new, {changed:,} changed, "
                f"{verdict.removed:,} removed, {verdict.kept:,} not measured in this run."
            )
            return [(line, "") for line in (*_changes(verdict.changes, verbose), totals)]


def _checked(verdict: Checked, verbose: bool) -> Iterator[tuple[str, str]]:
    compared, rises, falls, new = verdict.comparison
    yield from ((line, "") for line in _changes(falls, verbose))
    yield from ((line, "red") for line in _changes(rises, verbose))
    if new:
        yield f"Not in the baseline yet: {_entries(len(new))}, of {_operations(new, verbose)}.", ""
    limit, baseline = f"{float(verdict.tolerance * 100):g}%", verdict.baseline
    if rises:
        risen = len({change.key for change in rises})
        line = (
            f"Costs rose by more than {limit} in {risen:,} of {_entries(compared)}. "
            "To accept that, run with --costs update."
        )
    elif compared:
        line = f"Compared {_entries(compared)} with {baseline}: none rose by more than {limit}."
    else:
        line = f"Nothing was checked: {baseline} has none of these. Run with --costs update."
    yield line, "red" if verdict.fails else ""


def _tables(costs: Costs, calls: Mapping[tuple[str, str], int]) -> Iterator[str]:
    """Give the lines of each chain's tables: one of its calls, and one of its code sizes."""
    rows = by_operation(costs)

    def table_of(name: tuple[str, str]) -> tuple[str, bool]:
        return name[0], any(metric.startswith(_CODE) for metric in rows[name])

    for (chain, is_code), group in itertools.groupby(sorted(rows, key=table_of), table_of):
        names = list(group)
        metrics = sorted({metric for name in names for metric in rows[name]})
        lines = [[chain, "calls", *(metric.replace("_", " ") for metric in metrics)]]
        for name in names:
            figures = (str(rows[name].get(metric, "-")) for metric in metrics)
            lines.append([name[1], f"{calls[name]:,}", *figures])
        if is_code:
            lines = [[label, *cells] for label, _, *cells in lines]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        for label, *cells in lines:
            yield "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
        yield ""


def _changes(found: Sequence[Change], every_test: bool) -> Iterator[str]:
    """Give a line for each metric of an operation, with its largest change, or for each test."""
    groups: dict[object, list[Change]] = {}
    for change in found:
        groups.setdefault((change.key[: 3 if every_test else 2], change.metric), []).append(change)
    for group in groups.values():
        key, metric, before, after = max(group, key=_size)
        percent = f" ({after / before - 1:+.2%})" if before else ""
        others = len({change.key for change in group}) - 1
        where = f"{key.owner} and {others} more" if others else key.owner
        figures = f"{metric.replace('_', ' ')} {before:,} -> {after:,}{percent}"
        yield f"{key.operation}: {figures} in {where}"


def _size(change: Change) -> float:
    return abs(change.after - change.before) / (change.before or 1e-9)


def _operations(keys: Sequence[Key], every_one: bool) -> str:
    names = list(dict.fromkeys(key.operation for key in keys))
    if every_one or len(names) <= _MOST_OPERATIONS:
        return ", ".join(names)
    return f"{', '.join(names[:_MOST_OPERATIONS])} and {len(names) - _MOST_OPERATIONS} more"


def _entries(count: int) -> str:
    return counted(count, "entry", "entries")
