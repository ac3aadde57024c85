"""Finds the tests in a Tolk file. No compiler reports `//` comments, and only 1.4 has an ABI."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from chainjig.ton.runner.annotations import Annotations, Comment, read_annotations

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)
    |(?P<string>"{3}.*?"{3}|"(?:[^"\\\n]|\\.)*")
    |(?P<attribute>@[\w.]+(?:\((?:"[^"\n]*"|[^()]|\([^()]*\))*\))?)
    |(?P<word>`[^`\n]*`|[\w$]+)
    |(?P<sign>->|<<|\S)""",
    re.VERBOSE | re.DOTALL,
)
_TEST_NAME = re.compile(r"test_.*|testFuzz_.*|.*_test")
_COMMENTED_OUT = re.compile(r"^[\s/*]*get\s+(?:fun\s+)?[\w`]+\s*\(", re.MULTILINE)


class Token(NamedTuple):
    kind: str | None
    text: str
    line: int
    end: int


@dataclass(frozen=True)
class TolkTest:
    name: str
    line: int
    #: Each one's type as it is written, with no spaces.
    parameters: dict[str, str]
    annotations: Annotations

    @property
    def is_fuzz(self) -> bool:
        return self.name.startswith("testFuzz_")


class Scan(NamedTuple):
    tests: list[TolkTest]
    #: The source with `get name(` spelt `get fun name(`, which every compiler takes.
    text: str
    no_main: bool


def tokens(source: str) -> Iterator[Token]:
    line, counted = 1, 0
    for match in _TOKEN.finditer(source):
        line += source.count("\n", counted, match.start())
        counted = match.start()
        yield Token(match.lastgroup, match[0], line, match.end())


def scan(source: str) -> Scan:
    code, above, comments = _code_and_comments(source)
    tests, cuts, depth = [], [0], 0
    for index, token in enumerate(code):
        depth += {"{": 1, "}": -1}.get(token.text, 0)
        if depth or token.text != "get":
            continue
        match [one.text for one in code[index + 1 : index + 4]]:
            case ["fun", name, "("]:
                opening = index + 3
            case [name, "(", *_] if code[index + 1].kind == "word":
                opening = index + 2
                cuts.append(token.end)
            case _:
                continue
        if _TEST_NAME.fullmatch(name := name.strip("`")):
            annotations = read_annotations(above.get(index, []))
            tests.append(TolkTest(name, token.line, _parameters(code, opening), annotations))
    pieces = (source[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True))
    return Scan(tests, " fun".join(pieces), read_annotations(comments).no_main)


def _code_and_comments(source: str) -> tuple[list[Token], dict[int, list[Comment]], list[Comment]]:
    """The code's tokens, the comments above each by its index, and all comments."""
    code: list[Token] = []
    above: dict[int, list[Comment]] = {}
    comments = []
    for token in tokens(source):
        if token.kind == "comment":
            comments.append(Comment(token.line, token.text))
            if _COMMENTED_OUT.search(token.text):
                # What stood above a test that was commented out must not pass to the next one.
                above.pop(len(code), None)
            elif not code or code[-1].line < token.line:
                above.setdefault(len(code), []).append(comments[-1])
        elif token.kind != "attribute":
            code.append(token)
    return code, above, comments


def _parameters(code: list[Token], opening: int) -> dict[str, str]:
    written, depth = [""], 0
    for index in range(opening + 1, len(code)):
        text = code[index].text
        depth += (text in ("(", "[", "{", "<")) - (text in (")", "]", "}", ">"))
        if depth < 0:
            break
        if text == "," and not depth:
            written.append("")
        else:
            written[-1] += text
    pairs = (one.partition("=")[0].partition(":") for one in written if one)
    return {name.strip("`"): kind for name, _, kind in pairs}
