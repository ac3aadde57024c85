"""Finds the tests in a Tolk file. No compiler reports `//` comments, and only 1.4 has an ABI."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from chainjig.ton.runner.annotations import Annotations, Comment, read_annotations
from chainjig.ton.tolk.tokens import Token, tokens

_TEST_NAME = re.compile(r"test_.*|testFuzz_.*|.*_test")
_NEARLY_A_TEST_NAME = re.compile(r"(?i:test(?:fuzz.*|[_ -].*))|[tT]est[A-Z\d].*")
_COMMENTED_OUT = re.compile(
    r"^[ \t/*]*(?:@\S+ +)*get\s+(?:fun\s+)?(?:`[^`\n]*`|\w+)\s*\((?:.*\{|[^)\n]*$)", re.MULTILINE
)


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


def scan(source: str, *, escapes: bool = True) -> Scan:
    everything = list(tokens(source, escapes=escapes))
    places = [
        at for at, token in enumerate(everything) if token.kind not in ("comment", "attribute")
    ]
    code = [everything[at] for at in places]
    uses = Counter(token.text for token in code)
    tests, cuts = [], [0]
    for index, token in enumerate(code):
        if token.text not in ("get", "fun"):
            continue
        match [one.text for one in code[index : index + 4]]:
            case ["get", "fun", written, "("]:
                opening = index + 3
            case ["get", written, "(", *_] if code[index + 1].kind == "word":
                opening = index + 2
                cuts.append(token.end)
            case ["fun", written, "(", *_] if code[index - 1].text != "get":
                opening = index + 2
            case _:
                continue
        name = written.strip("`")
        problem = _naming_problem(name, token.text == "get")
        # What nothing calls was meant to be a test.
        if problem == "" or (problem and uses[written] == 1):
            start = places[index - 1] if index else -1
            annotations = _annotations(everything[max(start, 0) : places[index] + 1], start >= 0)
            if problem and not annotations.skip:
                annotations.problems.append((token.line, problem))
            tests.append(TolkTest(name, token.line, _parameters(code, opening), annotations))
    pieces = (source[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True))
    comments = (Comment(one.line, one.text) for one in everything if one.kind == "comment")
    return Scan(tests, " fun".join(pieces), read_annotations(comments).no_main)


def _naming_problem(name: str, is_get_method: bool) -> str | None:
    """Empty for a test, and None for what does not look like one."""
    if _TEST_NAME.fullmatch(name):
        return "" if is_get_method else f"{name} would never run. Declare it with `get fun`."
    if is_get_method and _NEARLY_A_TEST_NAME.fullmatch(name):
        return f"{name} would never run. Name it test_*, *_test or testFuzz_*."
    return None


def _annotations(stretch: list[Token], follows_code: bool) -> Annotations:
    """`stretch` runs from the code before a test, or the file's start, to the test's first word."""
    above: list[Comment] = []
    just_above: list[Comment] = []
    for token, following in itertools.pairwise(stretch):
        if token.kind == "comment" and _COMMENTED_OUT.search(token.text):
            # What stood above a test that was commented out must not pass to the next one.
            above, just_above = [], []
        elif token.kind == "comment" and not (follows_code and token.line == stretch[0].line):
            above.append(Comment(token.line, token.text))
            just_above.append(above[-1])
        if following.line > token.line + token.text.count("\n") + 1:
            just_above = []
    # A @todo that stands apart may be about the whole file, and a skipped test is a silent one.
    return replace(read_annotations(above), skip=read_annotations(just_above).skip)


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
    parameters: dict[str, str] = {}
    for name, _, kind in (one.partition("=")[0].partition(":") for one in written if one):
        # Only `_` can be there twice.
        parameters[f"_{len(parameters) + 1}" if name in parameters else name.strip("`")] = kind
    return parameters
