"""`@skip` and its kind, in the comments above a test."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from chainjig.core.errors import nearest

_NAMES = "scope", "skip", "todo", "gasLimit", "runs", "no-main"
_BY_LOWER_CASE = {name.lower(): name for name in _NAMES}
_ANNOTATION = re.compile(r"(?:^|\s)@([A-Za-z_-]+)")
_NUMBER = re.compile(r"(\d+(?:_\d+)*)(?:\s+(?://|[#(-]).*)?", re.ASCII)


class Comment(NamedTuple):
    line: int
    text: str


@dataclass
class Annotations:
    scope: str | None = None
    #: Why the test is not run.
    skip: str | None = None
    gas_limit: int | None = None
    runs: int | None = None
    no_main: bool = False
    #: Lines, and what is wrong on them.
    problems: list[tuple[int, str]] = field(default_factory=list)


def read_annotations(comments: Iterable[Comment]) -> Annotations:
    found = Annotations()
    texts: dict[str, str] = {}
    for line, name, text in _written(comments):
        if problem := _problem(name, text, texts.get(name, text)):
            found.problems.append((line, problem))
        else:
            texts[name] = text
    found.scope, found.no_main = texts.get("scope"), "no-main" in texts
    found.gas_limit, found.runs = (_number(texts.get(name, "")) for name in ("gasLimit", "runs"))
    for name in ("todo", "skip"):
        if name in texts:
            found.skip = f"@{name} {texts[name]}".strip()
    return found


def _number(text: str) -> int | None:
    match = _NUMBER.fullmatch(text)
    return int(match[1]) if match and len(match[1]) < 30 else None


def _problem(name: str, text: str, earlier: str) -> str | None:
    if name not in _NAMES:
        return f"@{name} is not an annotation. Did you mean @{_meant(name)}?"
    if name in ("gasLimit", "runs") and not _number(text):
        return f"@{name} needs a whole number above 0, as in `@{name} 50000`, not {text!r}."
    if name == "scope" and not text:
        return "@scope needs a name, as in `@scope Pool::onSwap`."
    if text != earlier and name not in ("skip", "todo"):
        return f"@{name} is given twice, as {earlier!r} and {text!r}. Keep one."
    return None


def _meant(name: str) -> str | None:
    """Other tools' tags, such as @param, are far from all of ours."""
    match = nearest(name.lower(), _BY_LOWER_CASE, cutoff=0.75)
    return match and _BY_LOWER_CASE[match]


def _written(comments: Iterable[Comment]) -> Iterator[tuple[int, str, str]]:
    """Only a line that starts with an annotation counts, so prose may mention one."""
    for first_line, comment in comments:
        body = comment[2:].removesuffix("*/").rstrip("*") if comment[1] == "*" else comment
        for line, text in enumerate(body.split("\n"), first_line):
            text = text.strip().lstrip("/*! \t")
            if not text.startswith("@"):
                continue
            tags = [tag for tag in _ANNOTATION.finditer(text) if tag[1] in _NAMES or _meant(tag[1])]
            if tags and tags[0].start() == 0:
                for tag, end in zip(tags, [*(t.start() for t in tags[1:]), None], strict=True):
                    yield line, tag[1], text[tag.end() : end].strip().removeprefix(":").strip()
