"""The words of a Tolk source."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = r"""(?P<comment>//[^\n]*|/\*.*?\*/)
    |(?P<string>"{3}.*?"{3}|"(?:ESCAPE[^"\n])*+")
    |(?P<attribute>@[\w.]+(?:\((?:"[^"\n]*"|[^()"]|\([^()]*\))*+\))?)
    |(?P<word>`[^`\n]*`|[\w$]+)
    |(?P<sign>->|<<|\S)"""
_NUMBER = re.compile(r"0x[\da-fA-F_]{1,80}|0b[01_]{1,300}|\d[\d_]{0,100}")


class Token(NamedTuple):
    kind: str | None
    text: str
    line: int
    end: int


def tokens(source: str, *, escapes: bool = True) -> Iterator[Token]:
    """Before Tolk 1.3 a string has no `escapes`, so it may end in a backslash."""
    pattern = _TOKEN.replace("ESCAPE", r"\\.|" if escapes else "")
    line, counted = 1, 0
    for match in re.finditer(pattern, source, re.VERBOSE | re.DOTALL):
        line += source.count("\n", counted, match.start())
        counted = match.start()
        yield Token(match.lastgroup, match[0], line, match.end())


def number_in(text: str) -> int | None:
    if not _NUMBER.fullmatch(text):
        return None
    digits = text.replace("_", "")
    return int(digits, 0 if digits[1:2] in ("x", "b") else 10)


def code_words(source: str) -> list[str]:
    return [token.text for token in tokens(source) if token.kind != "comment"]
