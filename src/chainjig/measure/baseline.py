"""The baseline: the costs that a project has accepted, in a file that it commits."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from chainjig.core.errors import InputError, place, shorten
from chainjig.core.files import lock, read_versioned_json, write_together
from chainjig.measure.costs import Amounts, Costs, Key, Span

FORMAT = 1
_REMEDY = "Mend it, or delete it and run pytest --costs update."


def read_baseline(path: Path) -> Costs | None:
    """Give a baseline's costs, or None if there is no such file. Raises InputError."""
    if not path.exists():
        return None
    document = read_versioned_json(path, FORMAT, _REMEDY)
    try:
        if document.keys() != {"format", "costs"}:
            raise ValueError('it must have "format" and "costs", and nothing else')
        return dict(_entries(document["costs"]))
    except ValueError as error:
        raise InputError(
            f"{place(str(path))} is not a baseline of costs: {error}. {_REMEDY}"
        ) from None


def _entries(costs: object) -> Iterator[tuple[Key, Amounts]]:
    for chain, operations in _table(costs, "costs"):
        for operation, owners in _table(operations, chain):
            for owner, amounts in _table(owners, operation):
                where = f"{operation} in {owner}"
                spans = {
                    metric: _span(value, f"{metric} of {where}")
                    for metric, value in _table(amounts, where)
                }
                yield Key(chain, operation, owner), spans


def _table(value: object, name: str) -> Iterable[tuple[str, object]]:
    if not isinstance(value, dict):
        raise ValueError(f"{name} must be an object, not {shorten(json.dumps(value), 60)}")
    return value.items()


def _span(value: Any, name: str) -> Span:
    if isinstance(value, dict):
        if value.keys() != set(Span._fields) or set(map(type, value.values())) != {int}:
            raise ValueError(f"{name} must have the whole numbers {', '.join(Span._fields)}")
        span = _span([value["least"], value["most"]], name)
        return span._replace(calls=value["calls"], total=value["total"])
    ends = value if isinstance(value, list) else [value, value]
    if list(map(type, ends)) != [int, int] or not 0 <= ends[0] <= ends[1]:
        shown = shorten(json.dumps(value), 60)
        raise ValueError(f"{name} must be a whole number or [least, most], not {shown}")
    return Span(*ends)


def update_baseline(path: Path, measured: Costs, is_outdated: Callable[[Key], bool]) -> Costs:
    """Write what was measured, and give the old entries. Others stay unless `is_outdated`."""
    # Runs over different folders may end at the same time.
    with lock(path):
        old = read_baseline(path) or {}
        new = {key: amounts for key, amounts in old.items() if not is_outdated(key)} | measured
        if _text(new) != _text(old):
            write_together({path: _text(new).encode(errors="backslashreplace")})
    return old


def _written(span: Span) -> object:
    """Give a span in the shortest form that accounts for every call."""
    if span.least == span.most:
        return span.most
    return span._asdict() if span.calls > 2 else [span.least, span.most]


def _text(costs: Costs) -> str:
    """Give a baseline's JSON with an entry to a line, so that a diff shows just what changed."""

    def nested(keys: Iterable[Key], depth: int) -> str:
        if depth == len(Key._fields):
            spans = sorted(costs[next(iter(keys))].items())
            return json.dumps({name: _written(span) for name, span in spans if span.most})
        indent = "  " * (depth + 1)
        lines = (
            f"{indent}  {json.dumps(name, ensure_ascii=False)}: {nested(group, depth + 1)}"
            for name, group in itertools.groupby(keys, lambda key: key[depth])
        )
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

    return f'{{\n  "format": {FORMAT},\n  "costs": {nested(sorted(costs), 0)}\n}}\n'
