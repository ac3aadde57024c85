"""The baseline: the costs that a project has accepted, in a file that it commits."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from chainjig.core.cache import cache_folder, digest, write_together
from chainjig.core.errors import InputError, place, shorten
from chainjig.measure.costs import Amounts, Costs, Key, Span

FORMAT = 1
_REMEDY = "Mend it, or delete it and run pytest --costs update."


def read_baseline(path: Path) -> Costs | None:
    """None if there is no such file."""
    shown = place(str(path))
    try:
        document = json.loads(content := path.read_bytes(), object_pairs_hook=_unrepeated)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"Cannot read {shown}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        reason = "it has a merge conflict" if b"\n<<<<<<<" in content else error
        raise InputError(f"Cannot read {shown} as JSON: {reason}. {_REMEDY}") from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is int and version != FORMAT:
        raise InputError(
            f"{shown} has format {version}, and this chainjig reads format {FORMAT}. "
            "Upgrade chainjig."
        )
    try:
        if not isinstance(document, dict) or document.keys() != {"format", "costs"}:
            raise ValueError('it must have "format" and "costs", and nothing else')
        if type(version) is not int:
            raise ValueError(f"format must be {FORMAT}, not {shorten(json.dumps(version), 60)}")
        return dict(_entries(document["costs"]))
    except ValueError as error:
        raise InputError(f"{shown} is not a baseline of costs: {error}. {_REMEDY}") from None


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A merge can leave two entries for one test, of which JSON would silently take the last."""
    table: dict[str, Any] = {}
    for name, value in pairs:
        if name in table:
            raise ValueError(f"{name!r} is there twice")
        table[name] = value
    return table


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


def _table(value: object, name: str) -> Iterable[tuple[str, Any]]:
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


def update_baseline(path: Path, measured: Costs, is_outdated: Callable[[str], bool]) -> Costs:
    """Entries that were not measured stay, unless their owner `is_outdated`. Gives the old ones."""
    from filelock import FileLock

    with ExitStack() as stack:
        # Runs over different folders may end at the same time. A read-only cache has no locks.
        with suppress(OSError):
            cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(cache_folder() / "locks" / digest(str(path.resolve()))))
        old = read_baseline(path) or {}
        new = {key: one for key, one in old.items() if not is_outdated(key.owner)} | measured
        if _text(new) != _text(old):
            write_together({path: _text(new).encode(errors="backslashreplace")})
    return old


def _written(span: Span) -> object:
    """The shortest form that accounts for every call."""
    if span.least == span.most:
        return span.most
    return span._asdict() if span.calls > 2 else [span.least, span.most]


def _text(costs: Costs) -> str:
    """An entry to a line, so that a diff shows just what changed."""

    def nested(keys: Iterable[Key], depth: int) -> str:
        if depth == len(Key._fields):
            spans = sorted(costs[next(iter(keys))].items())
            return json.dumps({name: _written(one) for name, one in spans if one.most})
        indent = "  " * (depth + 1)
        lines = (
            f"{indent}  {json.dumps(name, ensure_ascii=False)}: {nested(group, depth + 1)}"
            for name, group in itertools.groupby(keys, lambda key: key[depth])
        )
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

    return f'{{\n  "format": {FORMAT},\n  "costs": {nested(sorted(costs), 0)}\n}}\n'
