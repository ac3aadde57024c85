"""Results, answers and storage as trees. Contracts keep JSON in strings, so that is opened too."""

import enum
import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from chainjig.core.errors import shown
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.storage.layout import RecordLayout, place_of

#: The keys that lead from the root of a tree to a value.
Path = tuple[Hashable, ...]


class Mark(enum.Enum):
    """What stands in a tree or a path and is no value or key of the contract's."""

    MISSING = "(missing)"
    #: In a path, it leads from a string to the JSON that the string holds.
    OPENED = "(opened)"
    #: In an edit, these are a map's new entry and a list's new item, with their type's default.
    DEFAULT = "(default)"
    APPENDED = "(appended)"

    def __repr__(self) -> str:
        return self.value


MISSING, OPENED, DEFAULT, APPENDED = Mark


class Attribute(str):
    """The name of a stored record's field, as opposed to a key of a map."""


class Difference(NamedTuple):
    """A value that two trees do not share."""

    path: Path
    old: object
    new: object


def parsed(value: object) -> object:
    """Give the JSON object or array that a string holds, or None."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "["):
        return None
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return None


def branches(value: object) -> Mapping[Hashable, object] | None:
    """Give a value's parts by key, or None for a leaf."""
    if isinstance(value, dict):
        # A Struct's field may hide a method, such as `items`.
        return value if type(value) is dict else dict(dict.items(value))
    if isinstance(value, list):
        return dict(enumerate(value))
    inner = parsed(value)
    return None if inner is None else {OPENED: inner}


def leaves(value: object, path: Path = ()) -> Iterator[tuple[Path, object]]:
    """Give each leaf of a tree with its path."""
    parts = branches(value)
    if parts is None:
        yield path, value
        return
    for key, part in parts.items():
        yield from leaves(part, (*path, key))


def replaced(value: object, path: Path, new: object) -> object:
    """Copy a tree with another value at a path. MISSING removes the entry."""
    if not path:
        return new
    key, parts = path[0], dict(branches(value) or {})
    parts[key] = replaced(parts.get(key), path[1:], new)
    if parts[key] is MISSING:
        del parts[key]
    if isinstance(value, str):
        return _written_like(value, parts[OPENED])
    return list(parts.values()) if isinstance(value, list) else type(value)(parts)  # type: ignore[call-arg]


def _written_like(model: str, data: object) -> str:
    """Write JSON in another text's style, as a validator may compare the texts."""
    is_compact = json.dumps(parsed(model), separators=(",", ":")) == model
    return json.dumps(data, separators=(",", ":") if is_compact else None)


def differences(old: object, new: object, path: Path = ()) -> Iterator[Difference]:
    """Give the leaves in which two trees differ."""
    if old == new:
        return
    old_parts, new_parts = branches(old), branches(new)
    if old_parts is not None and new_parts is not None:
        for key in {**old_parts, **new_parts}:
            before, after = old_parts.get(key, MISSING), new_parts.get(key, MISSING)
            yield from differences(before, after, (*path, key))
    elif isinstance(old, str) and isinstance(new, str) and old and old in new:
        # The same JSON with text around it is still there.
        yield Difference(path, old, new)
    elif old_parts is not None:
        yield from (Difference(at, leaf, MISSING) for at, leaf in leaves(old, path))
    elif new_parts is not None:
        yield from (Difference(at, MISSING, leaf) for at, leaf in leaves(new, path))
    else:
        yield Difference(path, old, new)


def plain(stored: object) -> object:
    """Copy a view of storage into dicts and lists."""
    place = place_of(stored)
    if place is None:
        is_simple = isinstance(stored, str | int | float | bytes | Address | None)
        return stored if is_simple else Opaque(shown(stored, 10_000))
    if isinstance(place[2], RecordLayout):
        return {Attribute(name): plain(getattr(stored, name)) for name in place[2].fields}
    if isinstance(stored, Mapping):
        return {_key(key): plain(value) for key, value in stored.items()}
    return list(map(plain, stored)) if isinstance(stored, Sequence) else Opaque(place[2].name)


class Opaque(NamedTuple):
    """A stored value that can be compared, but not written into a test, such as an array."""

    text: str


def _key(stored: object) -> Hashable:
    key = plain(stored)
    return Opaque(repr(key)) if isinstance(key, dict | list) else key


def number_in(value: object) -> Decimal | None:
    """Read a number, which may be written as text."""
    if type(value) in (int, float) or (isinstance(value, str) and _looks_numeric(value)):
        number = Decimal(value if isinstance(value, int) else str(value))
        return number if number.is_finite() else None
    return None


def _looks_numeric(text: str) -> bool:
    digits = text.removeprefix("-").replace(".", "", 1)
    return digits.isascii() and digits.isdigit() and len(digits) < 40


def field_name(path: Path) -> str:
    """Name a field of a result or an answer. Positions and addresses are written as `*`."""
    keys = (str(key) for key in path if key is not OPENED)
    names = ("*" if key.isdigit() or key.startswith("0x") else key for key in keys)
    return ".".join(names) or "(result)"


def last_name(path: Path) -> str:
    """Give the innermost name in a path."""
    return next((key for key in reversed(path) if isinstance(key, str)), "")


def are_alike(first: object, second: object) -> bool:
    """Tell whether one result or answer could stand in for another."""
    first, second = parsed(first) or first, parsed(second) or second
    if isinstance(first, dict) and isinstance(second, dict):
        return 2 * len(set(first) & set(second)) > max(len(first), len(second))
    return type(first) is type(second)
