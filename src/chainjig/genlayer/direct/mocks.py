"""The answers that a test supplies for the web, the LLM and the LLM judge."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from chainjig.core.errors import InputError
from chainjig.core.run import current_run, notice
from chainjig.genlayer.answers import HOW_TO_RECORD
from chainjig.genlayer.answers.redaction import quoted, redact
from chainjig.genlayer.answers.web_mock import as_json, read_web_mock
from chainjig.genlayer.errors import MockNotFoundError, UnusedMockError
from chainjig.genlayer.notices import ASSUMED_VERDICT, notice_unless_object
from chainjig.genlayer.options import nondet_mode, recordings_folder
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.wire import Call, Judgement, Outcome, Prompt, WebAnswer, WebRequest
from chainjig.genlayer.vm.transaction import OutageError

if TYPE_CHECKING:
    from chainjig.genlayer.answers.real import Outside

T = TypeVar("T")
Kind = Literal["web", "llm", "judge"]
Pattern = str | re.Pattern[str]

_LEADING_WILDCARD = re.compile(r"^((?:\(\?[ims]+\))?)\.\*\??+(?![+\s#])")


@dataclass(eq=False)
class Mock:
    kind: Kind
    pattern: re.Pattern[str]
    #: For a web mock, text stands for an outage.
    answer: Any
    #: The response as the test wrote it.
    given: Any = None
    #: None matches every HTTP method.
    method: str | None = None
    used: bool = False

    def __post_init__(self) -> None:
        # A search needs no leading `.*`, with which a miss takes the square of a line's length.
        bare = _LEADING_WILDCARD.sub(r"\1", self.pattern.pattern)
        self.search = re.compile(bare, self.pattern.flags).search

    def __str__(self) -> str:
        method = f" for {self.method}" if self.method else ""
        return f"mock_{self.kind}({self.pattern.pattern!r}){method}"


class Mocks:
    """A pattern is searched for, the first one registered wins, and none is used up."""

    def __init__(self) -> None:
        self.registered: tuple[Mock, ...] = ()
        self.strict = False
        self._dropped: list[Mock] = []
        self._outside: Outside | None = None

    def add_web(self, pattern: Pattern, response: Any, error: object) -> None:
        compiled = _compile("web", pattern)
        if error is not None and response is not None:
            raise InputError(f"mock_web({pattern!r}) takes a response or error=, not both.")
        if error is not None:
            self.registered += (Mock("web", compiled, str(error)),)
        else:
            method, answer = read_web_mock(compiled.pattern, response)
            self.registered += (Mock("web", compiled, answer, response, method),)

    def add_llm(self, pattern: Pattern, response: Any) -> None:
        compiled = _compile("llm", pattern)
        if not isinstance(response, str | dict | list):
            raise InputError(
                f"mock_llm({pattern!r}): the answer must be text or JSON data, not {response!r}."
            )
        text = (
            response if isinstance(response, str) else as_json(response, f"mock_llm({pattern!r})")
        )
        self.registered += (Mock("llm", compiled, text, response),)

    def add_judge(self, pattern: Pattern, verdict: bool) -> None:
        if not isinstance(verdict, bool):
            raise InputError(f"mock_judge({pattern!r}) takes True or False, not {verdict!r}.")
        self.registered += (Mock("judge", _compile("judge", pattern), verdict),)

    def match(self, kind: Kind, text: str, method: str | None = None) -> Mock | None:
        for mock in self.registered:
            if mock.kind == kind and mock.method in (None, method) and mock.search(text):
                mock.used = True
                return mock
        return None

    def fetch(self, request: WebRequest) -> WebAnswer:
        mock = self.match("web", request.url, request.method)
        if mock is None:
            answer, advice = self._unmocked(lambda outside: outside.fetch(request))
            if answer is not None:
                return answer
            asked = f"{request.method} {redact(request.url)}"
            hint = self._hint("web", request.url)
            missing = MockNotFoundError(f"No web mock for {asked}\n{hint}\n{advice()}")
            if self.strict:
                raise MockNotFoundError(
                    f"{missing}\nUnder strict_mocks, an outage is mock_web(pattern, error=...)."
                )
            notice(f"no mock for {asked}, so it was unreachable")
            raise OutageError("the host cannot be reached", missing)
        if isinstance(mock.answer, str):
            raise OutageError(mock.answer)
        return mock.answer  # type: ignore[no-any-return]

    def ask(self, prompt: Prompt) -> str:
        answer = self.answer(prompt)
        if prompt.response_format == "json":
            notice_unless_object(answer)
        return answer

    def answer(self, prompt: Prompt) -> str:
        mock = self.match("llm", prompt.text)
        if mock is None:
            answer, advice = self._unmocked(lambda outside: outside.ask(prompt))
            if answer is not None:
                return answer
            hint = self._hint("llm", prompt.text)
            raise MockNotFoundError(
                f"No LLM mock for prompt:{quoted(prompt.text)}\n{hint}\n{advice()}"
            )
        return mock.answer  # type: ignore[no-any-return]

    def stand_in_for_view(self, address: Address, call: Call, state: int) -> Outcome | None:
        return None

    def judge(self, judgement: Judgement) -> bool | None:
        mock = self.match("judge", "\n".join(judgement.texts))
        if mock is not None:
            return bool(mock.answer)
        verdict, _ = self._unmocked(lambda outside: outside.judge(judgement))
        if verdict is None:
            notice(ASSUMED_VERDICT)
        return verdict

    def _unmocked(self, ask: "Callable[[Outside], T]") -> tuple[T | None, Callable[[], str]]:
        """A recorded or live answer; failing that, a way to get advice."""
        run = current_run()
        # Most suites have no recordings, and should not pay for loading their code.
        if nondet_mode(run) == "replay" and not recordings_folder(run.scope).is_dir():
            return None, lambda: HOW_TO_RECORD
        from chainjig.genlayer.answers.real import Outside, UnrecordedError

        self._outside = self._outside or Outside(run)
        try:
            return ask(self._outside), str
        except UnrecordedError as unrecorded:
            return None, unrecorded.advice

    @contextmanager
    def repeating(self) -> Iterator[None]:
        """Give the validator the real answers that it had, so that its vote can be explained."""
        outside = self._outside
        if outside is None:
            yield
            return
        outside.repeating = True
        try:
            yield
        finally:
            outside.repeating = False

    def restore(self, earlier: tuple[Mock, ...]) -> None:
        if self.strict:
            self._dropped += (m for m in self.registered if not m.used and m not in earlier)
        self.registered = earlier

    def check_all_used(self) -> None:
        """Under `strict`, fail once for each mock that never matched."""
        candidates, self._dropped = (*self._dropped, *self.registered), []
        unused = [mock for mock in candidates if self.strict and not mock.used]
        for mock in unused:
            mock.used = True
        if unused:
            listed = "".join(f"\n  {mock}" for mock in unused)
            raise UnusedMockError(f"strict_mocks is on, and these mocks never matched:{listed}")

    def _hint(self, kind: Kind, text: str) -> str:
        candidates = [mock for mock in self.registered if mock.kind == kind]
        if not candidates:
            return f"None is registered: add one with direct_vm.mock_{kind}(pattern, response)."
        triples = _triples(text)
        closest = max(candidates, key=lambda mock: (bool(mock.search(text)), _share(mock, triples)))
        hint = f"The nearest is {redact(str(closest))}."
        for flag in (re.DOTALL, re.IGNORECASE):
            relaxed = re.compile(closest.pattern.pattern, closest.pattern.flags | flag)
            if replace(closest, pattern=relaxed).search(text) and not closest.search(text):
                return f"{hint} It would match with {'(?s)' if flag is re.S else '(?i)'} in front."
        return hint


def _triples(text: str) -> set[str]:
    text = text.lower()
    return {text[start : start + 3] for start in range(max(len(text) - 2, 1))}


def _share(mock: Mock, triples: set[str]) -> float:
    """How many of its pattern's letter triples are among these."""
    own = _triples(mock.pattern.pattern.replace("\\", ""))
    return len(own & triples) / len(own)


def _compile(kind: Kind, pattern: Pattern) -> re.Pattern[str]:
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise InputError(f"mock_{kind} takes a regular expression as text, not {pattern!r}.")
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"mock_{kind}({pattern!r}): not a regular expression: {error}. "
            "To match text as it is, use re.escape."
        ) from None
