"""What one validator sees of the web and its LLM, in one run."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from chainjig.core.errors import InputError, nearest, shorten
from chainjig.core.run import Run, notice
from chainjig.genlayer.answers.real import Outside, UnrecordedError
from chainjig.genlayer.answers.redaction import quoted, redact
from chainjig.genlayer.errors import MockNotFoundError
from chainjig.genlayer.notices import notice_unless_object
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.nondet import nondet_failure
from chainjig.genlayer.sdk.wire import Call, Judgement, Outcome, Prompt, WebAnswer, WebRequest
from chainjig.genlayer.studio.validators import COMPARATIVE, NON_COMPARATIVE, PROMPTS, Seat

T = TypeVar("T")

MOCK = "mock"
_RENDER_MOCKED = (
    "a validator's web mock answered a render, for which a real Studio fetches the page"
)


class Answer(NamedTuple):
    #: "llm", "judge" or "web".
    kind: str
    #: "mock", "recording" or "live".
    source: str
    text: str


class Node:
    """Mocks of a kind, LLM or web, answer all questions of that kind or fail the test."""

    def __init__(self, seat: Seat, run: Run) -> None:
        self._seat, self._validator, self._run = seat, seat.validator, run
        self.answers: list[Answer] = []

    def ask(self, prompt: Prompt) -> str:
        answer: str
        # Studio checks this before it looks for a mock (backend/node/llm.lua).
        if not (prompt.text.strip() or prompt.images or prompt.instructions):
            raise nondet_failure("EMPTY_PROMPT", reason="empty_prompt")
        if self._validator.llm_mocks:
            answer, source = self._mocked(PROMPTS, prompt.text), MOCK
            if prompt.response_format == "json":
                _require_json(answer)
        else:
            answer, source = self._outside(Outside.ask, prompt, f"prompt:{quoted(prompt.text)}")
        if prompt.response_format == "json":
            notice_unless_object(answer)
        self.answers.append(Answer("llm", source, answer))
        return answer

    def judge(self, judgement: Judgement) -> bool:
        text = "\n".join(judgement.texts)
        verdict: bool
        if self._validator.llm_mocks:
            table = COMPARATIVE if judgement.comparative else NON_COMPARATIVE
            verdict, source = self._mocked(table, text), MOCK
        else:
            verdict, source = self._outside(Outside.judge, judgement, f"judgement:{quoted(text)}")
        self.answers.append(Answer("judge", source, str(verdict)))
        return verdict

    def fetch(self, request: WebRequest) -> WebAnswer:
        mocks, asked = self._validator.web_mocks, f"{request.method} {request.url}"
        if not mocks:
            page, source = self._outside(Outside.fetch, request, f"request: {redact(asked)}")
        elif (request.method, request.url) in mocks:
            page, source = mocks[request.method, request.url], MOCK
            if request.render:
                notice(_RENDER_MOCKED)
        else:
            closest = nearest(asked, map(" ".join, mocks), cutoff=0)
            raise MockNotFoundError(
                f"Validator {self._seat.number + 1} has no web mock for {redact(asked)}\n"
                f"The method and the whole URL must match. The nearest is {redact(str(closest))}"
            )
        body = page.body.decode(errors="replace")
        self.answers.append(Answer("web", source, f"{page.status} {body}"))
        return page

    def stand_in_for_view(self, address: Address, call: Call, state: int) -> Outcome | None:
        return None

    def _mocked(self, name: str, text: str) -> Any:
        """The longest key wins, so the empty one is a fallback."""
        table = self._validator.llm_mocks[name]
        keys = sorted((key for key in table if key in text), key=len, reverse=True)
        if len({table[key] for key in keys if key}) > 1:
            both = " and ".join(repr(shorten(redact(key), 40)) for key in keys[:2])
            notice(f"the mock keys {both} match the same prompt, and a real Studio may take either")
        if keys:
            return table[keys[0]]
        given = ", ".join(repr(shorten(redact(key), 80)) for key in list(table)[:10]) or "none"
        raise MockNotFoundError(
            f"Validator {self._seat.number + 1} has no mock under "
            f"{'nondet_exec_prompt' if name == PROMPTS else name} for:{quoted(text)}\n"
            f"A key must be a part of this text. Its keys: {given}."
        )

    def _outside(self, ask: Callable[[Outside, Any], T], what: Any, asked: str) -> tuple[T, str]:
        outside = Outside(self._run, self._validator.provider)
        try:
            return ask(outside, what), outside.source
        except UnrecordedError as unrecorded:
            raise MockNotFoundError(
                f"No mock and no recording answers this {asked}\n{unrecorded.advice()}\n"
                "Or give the transaction mock validators, in its transaction_context."
            ) from None


def _require_json(mock: str) -> None:
    """Studio parses the mock as it is, fence and all (backend/node/llm.lua)."""
    try:
        json.loads(mock)
    except ValueError:
        raise InputError(
            f"A prompt asks for JSON, and its mock is {shorten(redact(mock), 80)!r}. Studio would "
            "fail to parse that, and the contract would never see it. Give JSON, or a dict."
        ) from None
