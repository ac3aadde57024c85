"""Costs in words, for the terminal."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from chainjig.measure.costs import Change, Costs, Key, by_operation

_CODE = "code_"


def tables(costs: Costs, calls: Mapping[tuple[str, str], int]) -> Iterator[str]:
    """For each chain, one of its calls and one of its code sizes."""
    rows = by_operation(costs)

    def table_of(name: tuple[str, str]) -> tuple[str, bool]:
        return name[0], any(metric.startswith(_CODE) for metric in rows[name])

    for (chain, is_code), group in itertools.groupby(sorted(rows, key=table_of), table_of):
        names = list(group)
        metrics = sorted({metric for name in names for metric in rows[name]})
        lines = [[chain, *(["calls"] * (not is_code)), *(m.replace("_", " ") for m in metrics)]]
        for name in names:
            count = [f"{calls[name]:,}"] * (not is_code)
            lines.append([name[1], *count, *(str(rows[name].get(m, "-")) for m in metrics)])
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        for label, *cells in lines:
            yield "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
        yield ""


def changes(found: Sequence[Change], *, every_test: bool) -> Iterator[str]:
    """One line for an operation's metric, with its largest change, unless `every_test`."""
    groups: dict[object, list[Change]] = {}
    for change in found:
        groups.setdefault((change.key[: 3 if every_test else 2], change.metric), []).append(change)
    for group in groups.values():
        key, metric, before, after = max(group, key=_size)
        percent = f" ({after / before - 1:+.2%})" if before else ""
        others = len({change.key for change in group}) - 1
        yield (
            f"{key.operation}: {metric.replace('_', ' ')} {before:,} -> {after:,}{percent} "
            f"in {key.owner}{f' and {others} more' * bool(others)}"
        )


def _size(change: Change) -> float:
    return abs(change.after - change.before) / (change.before or 1e-9)


def operations(keys: Sequence[Key], *, every_one: bool) -> str:
    names = list(dict.fromkeys(key.operation for key in keys))
    shown = names if every_one else names[:5]
    return ", ".join(shown) + f" and {len(names) - len(shown)} more" * (shown != names)


def entries(count: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"
