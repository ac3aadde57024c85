"""A Tolk test file: its tests, the annotations such as `@skip` above them, and its code."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from chainjig.core.errors import InputError, nearest, place
from chainjig.core.files import read_text
from chainjig.core.run import current_run, notice
from chainjig.ton.errors import CompileError
from chainjig.ton.runner import acton, library
from chainjig.ton.tolk.compiler import Compiled
from chainjig.ton.tolk.syntax import Token, parse
from chainjig.ton.toolchain import Toolchain

_NAMES = "scope", "skip", "todo", "gasLimit", "runs", "no-main"
_BY_LOWER_CASE = {name.lower(): name for name in _NAMES}
_ANNOTATION = re.compile(r"(?:^|\s)@([A-Za-z_-]+)")
_NUMBER = re.compile(r"(\d+(?:_\d+)*)(?:\s+(?://|[#(-]).*)?", re.ASCII)
_HAS_ESCAPES, _NEEDS_NO_MAIN = (1, 3), (1, 4)
_UNKNOWN_HELPER = re.compile(r"(?:unknown type name|undefined symbol) `(?:Assert|test)`")
_TEST_NAME = re.compile(r"test_.*|testFuzz_.*|.*_test")
_NEARLY_A_TEST_NAME = re.compile(r"(?i:test(?:fuzz.*|[_ -].*))|[tT]est[A-Z\d].*")
_COMMENTED_OUT = re.compile(
    r"^[ \t/*]*(?:@\S+ +)*get\s+(?:fun\s+)?(?:`[^`\n]*`|\w+)\s*\((?:.*\{|[^)\n]*$)", re.MULTILINE
)


@dataclass
class Annotations:
    """What the comments and attributes above a test ask for."""

    scope: str | None = None
    #: Why the test is not run.
    skip: str | None = None
    gas_limit: int | None = None
    runs: int | None = None
    no_main: bool = False
    #: The exit code that it must end with. Only `@test.*` annotations set this and the next two.
    expected_exit: int | None = None
    fuzz: bool = False
    seed: int | None = None
    #: Lines, and what is wrong on them.
    problems: list[tuple[int, str]] = field(default_factory=list)


@dataclass(frozen=True)
class TolkTest:
    """One test of a file, with the line on which it is declared."""

    name: str
    line: int
    #: Each parameter's type as it is written, with no spaces.
    parameters: dict[str, str]
    annotations: Annotations
    returns_bool: bool

    @property
    def is_fuzz(self) -> bool:
        """Whether its name or an annotation makes it a fuzz test."""
        return self.annotations.fuzz or self.name.startswith("testFuzz_")


class Scan(NamedTuple):
    """What a test file's text tells before it is compiled."""

    tests: list[TolkTest]
    #: The source with `get name(` spelt `get fun name(`, which every compiler takes.
    text: str
    no_main: bool
    #: The `@test.*` annotations that belong to no test.
    strays: list[Token]
    #: The get-methods that are not tests, and that nothing in the file calls.
    uncalled: list[str]


class TolkFile:
    """A compiled test file. Making one raises InputError or CompileError if it cannot run."""

    def __init__(self, path: Path, toolchain: Toolchain) -> None:
        self.path, self.toolchain = path.absolute(), toolchain
        source = read_text(self.path)
        self._scan = scan(source, escapes=toolchain.compiler.generation >= _HAS_ESCAPES)
        for token in self._scan.strays:
            raise InputError(
                f"{place(str(self.path), token.line)}: {token.text} would have no effect. It goes "
                "just above a get-method named test_*, with no space before its bracket."
            )
        self.tests = self._scan.tests
        for name in self._scan.uncalled:
            notice(f"{name} in {path.name} never runs: name a test test_*, *_test or testFuzz_*")
        self.signals = library.Signals.of(source)
        try:
            self.compiled = self._compile_with_main()
        except CompileError as error:
            if _UNKNOWN_HELPER.search(str(error)):
                raise CompileError(
                    f'{error}\nStart the file with: import "@chainjig/testing"'
                ) from None
            raise
        self._trial = 0
        if not self.tests:
            raise InputError(
                f"{place(str(self.path))} has no tests. A test is a get-method named test_*, "
                "*_test or testFuzz_*, as in `get fun test_sum() { ... }`."
            )

    def join_trial(self) -> None:
        """Under `--mutate`, take up the code of the present trial, which a test is about to run."""
        from chainjig.mutate.stage import Stage
        from chainjig.ton.tolk.mutation import TolkSide

        run = current_run()
        run.part(Stage).note_call()
        if self._trial != run.trial:
            self._trial, self.compiled = run.trial, self._compile_with_main()
        run.part(TolkSide).note_run(int(self.compiled.code_hash, 16), self.compiled)

    def _compile_with_main(self) -> Compiled:
        """Compile the file, with an empty `main` if it needs one.

        Older compilers want exactly one entry point, which an imported contract may bring.
        """
        text = self._scan.text
        if self._scan.no_main or self.toolchain.compiler.generation >= _NEEDS_NO_MAIN:
            return self._compile(text)
        try:
            return self._compile(f"{text}\nfun main() {{}}\n")
        except CompileError as with_main:
            try:
                return self._compile(text)
            except CompileError as without:
                raise (with_main if "no entrypoint" in str(without) else without) from None

    def _compile(self, text: str) -> Compiled:
        compiler = self.toolchain.compiler
        provided = {
            library.PATH: library.library_source(compiler.generation, self.signals),
            self.path.as_posix(): text,
        }
        return compiler.compile(
            self.path, provided=provided, redirect=library.redirect, allow_no_main=True
        )


def scan(source: str, *, escapes: bool = True) -> Scan:
    """Find a source's tests and their annotations. `escapes` is as for `Source`."""
    parsed, tests, cuts = parse(source, escapes=escapes), [], [0]
    strays = list(filter(acton.is_test_attribute, parsed.tokens))
    uncalled = []

    def is_uncalled(name: str) -> bool:
        return parsed.words.count(name) + parsed.words.count(f"`{name}`") == 1

    for function in parsed.signatures():
        name, first_word = function.name, function.preamble[-1]
        if function.lacks_fun:
            cuts.append(first_word.end)
        problem = _naming_problem(name, function.is_get_method)
        # What nothing calls was meant to be a test.
        if problem == "" or (problem and is_uncalled(name)):
            annotations = _annotations(function.preamble)
            for token in filter(acton.is_test_attribute, function.preamble):
                _apply(token, annotations)
                strays.remove(token)
            if problem and not annotations.skip:
                annotations.problems.append((first_word.line, problem))
            tests.append(
                TolkTest(
                    name, first_word.line, function.parameters, annotations, function.returns_bool
                )
            )
        elif function.is_get_method and is_uncalled(name):
            uncalled.append(name)
    pieces = (source[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True))
    comments = (token for token in parsed.tokens if token.kind == "comment")
    return Scan(tests, " fun".join(pieces), _read(comments).no_main, strays, uncalled)


def _apply(attribute: Token, annotations: Annotations) -> None:
    try:
        fields = acton.read_attribute(attribute)
    except ValueError as problem:
        annotations.problems.append((attribute.line, str(problem)))
        return
    for name, value in fields.items():
        if name not in ("skip", "fuzz") and getattr(annotations, name) not in (None, value):
            clash = f"{attribute.text} contradicts another annotation. Keep one."
            annotations.problems.append((attribute.line, clash))
        setattr(annotations, name, value)


def _naming_problem(name: str, is_get_method: bool) -> str | None:
    """Say why a function would never run: "" for a test, None if it is not like one."""
    if _TEST_NAME.fullmatch(name):
        return "" if is_get_method else f"{name} would never run. Declare it with `get fun`."
    if is_get_method and _NEARLY_A_TEST_NAME.fullmatch(name):
        return f"{name} would never run. Name it test_*, *_test or testFuzz_*."
    return None


def _annotations(stretch: list[Token]) -> Annotations:
    """Read the annotations in the comments above a test.

    `stretch` runs from the code before the test, or the file's start, to the test's first word.
    """
    follows_code = stretch[0].kind not in ("comment", "attribute")
    above: list[Token] = []
    just_above: list[Token] = []
    for token, following in itertools.pairwise(stretch):
        if token.kind == "comment" and _COMMENTED_OUT.search(token.text):
            # What stood above a test that was commented out must not pass to the next one.
            above, just_above = [], []
        elif token.kind == "comment" and not (follows_code and token.line == stretch[0].line):
            above.append(token)
            just_above.append(token)
        if following.line > token.line + token.text.count("\n") + 1:
            just_above = []
    # A @todo that stands apart may be about the whole file, and a skipped test is a silent one.
    return replace(_read(above), skip=_read(just_above).skip)


def _read(comments: Iterable[Token]) -> Annotations:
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
    """Give the annotation that a name nearly is. Other tools' tags, such as @param, are none."""
    match = nearest(name.lower(), _BY_LOWER_CASE, cutoff=0.75)
    return match and _BY_LOWER_CASE[match]


def _written(comments: Iterable[Token]) -> Iterator[tuple[int, str, str]]:
    """Give each annotation's line, name and text.

    Only a line that starts with an annotation counts, so prose may mention one.
    """
    for _, comment, first_line, _ in comments:
        body = comment[2:].removesuffix("*/").rstrip("*") if comment[1] == "*" else comment
        for line, text in enumerate(body.split("\n"), first_line):
            text = text.strip().lstrip("/*! \t")
            if not text.startswith("@"):
                continue
            tags = [tag for tag in _ANNOTATION.finditer(text) if tag[1] in _NAMES or _meant(tag[1])]
            if tags and tags[0].start() == 0:
                for tag, end in zip(tags, [*(t.start() for t in tags[1:]), None], strict=True):
                    yield line, tag[1], text[tag.end() : end].strip().removeprefix(":").strip()
