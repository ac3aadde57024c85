"""Python names for a runtime's names, which can be any text at all."""

import keyword
import re
from collections.abc import Iterable

# What generated annotations and decorators refer to. All else that they use starts with `_`.
_TAKEN = set(
    "Any Literal Mapping Sequence TypeAlias TypedDict annotations bool bytes dict int object "
    "staticmethod str tuple".split()
)


def identifier(name: str) -> str:
    plain = re.sub(r"[^0-9A-Za-z_]", "_", name.removeprefix("r#"))
    plain = plain if plain[:1].isalpha() else f"x{plain}"
    return f"{plain}_" if keyword.iskeyword(plain) or plain in _TAKEN else plain


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """All different. A name that needs no change keeps it, whatever the order."""
    given: dict[str, str] = {}
    taken = set()
    for name in sorted(names, key=lambda name: (identifier(name) != name, name)):
        chosen = identifier(name)
        while chosen in taken:
            chosen += "_"
        given[name] = chosen
        taken.add(chosen)
    return given
