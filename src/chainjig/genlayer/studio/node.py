"""What one validator sees of the web and its LLM, in one run."""

import json
from collections.abc import Mapping
from typing import TypeVar

from chainjig.core.errors import InputError, nearest, shorten
from chainjig.core.run import Run, notice
from chainjig.genlayer.answers.pipeline import Advice, LoggedAnswer, Pipeline
from chainjig.genlayer.answers.redaction import quoted, redact
from chainjig.genlayer.errors import MockNotFoundError
from chainjig.genlayer.sdk.nondet import nondet_failure
from chainjig.genlayer.sdk.wire import Judgement, Prompt, WebAnswer, WebRequest
from chainjig.genlayer.studio.validators import COMPARATIVE, NON_COMPARATIVE, Seat

T = TypeVar("T")

_RENDER_MOCKED = (
    "a validator's web mock answered a render, for which a real Studio fetches the page"
)


class Node(Pipeline):
    """A validator's answers. Its LLM mocks, or its web mocks, must answer all of their kind."""

    log: list[LoggedAnswer]

    def __init__(self, seat: Seat, run: Run) -> None:
        super().__init__(run, seat.validator.provider)
        self._name, self._validator = f"Validator {seat.number + 1}", seat.validator
        self.log = []

    def mocked_prompt(self, prompt: Prompt) -> str | None:
        # Studio checks this before it looks for a mock (backend/node/llm.lua).
        if not (prompt.text.strip() or prompt.images or prompt.instructions):
            raise nondet_failure("EMPTY_PROMPT", reason="empty_prompt")
        if not self._validator.llm_mocks:
            return None
        answer = self._look_up(self._validator.llm_mocks.prompts, "nondet_exec_prompt", prompt.text)
        if prompt.response_format == "json":
            _require_json(answer)
        return answer

    def mocked_verdict(self, judgement: Judgement) -> bool | None:
        mocks, text = self._validator.llm_mocks, "\n".join(judgement.texts)
        if not mocks:
            return None
        name = COMPARATIVE if judgement.comparative else NON_COMPARATIVE
        return self._look_up(mocks.verdicts[name], name, text)

    def mocked_page(self, request: WebRequest) -> WebAnswer | None:
        mocks = self._validator.web_mocks
        if not mocks:
            return None
        if (request.method, request.url) not in mocks:
            asked = f"{request.method} {request.url}"
            closest = nearest(asked, map(" ".join, mocks), cutoff=0)
            raise MockNotFoundError(
                f"{self._name} has no web mock for {redact(asked)}\n"
                f"The method and the whole URL must match. The nearest is {redact(str(closest))}"
            )
        if request.render:
            notice(_RENDER_MOCKED)
        return mocks[request.method, request.url]

    def missing(self, question: Prompt | Judgement | WebRequest, advice: Advice) -> Exception:
        if isinstance(question, Prompt):
            asked = f"prompt:{quoted(question.text)}"
        elif isinstance(question, Judgement):
            asked = "judgement:" + quoted("\n".join(question.texts))
        else:
            asked = f"request: {question.method} {redact(question.url)}"
        return MockNotFoundError(
            f"No mock and no recording answers this {asked}\n{advice()}\n"
            "Or give the transaction mock validators, in its transaction_context."
        )

    def _look_up(self, table: Mapping[str, T], name: str, text: str) -> T:
        """The longest key that is in the text wins, so the empty one is a fallback."""
        keys = sorted((key for key in table if key in text), key=len, reverse=True)
        if len({table[key] for key in keys if key}) > 1:
            both = " and ".join(repr(shorten(redact(key), 40)) for key in keys[:2])
            notice(f"the mock keys {both} match the same prompt, and a real Studio may take either")
        if keys:
            return table[keys[0]]
        given = ", ".join(repr(shorten(redact(key), 80)) for key in list(table)[:10]) or "none"
        raise MockNotFoundError(
            f"{self._name} has no mock under {name} for:{quoted(text)}\n"
            f"A key must be a part of this text. Its keys: {given}."
        )


def _require_json(mock: str) -> None:
    """Studio parses the mock as it is, fence and all (backend/node/llm.lua)."""
    try:
        json.loads(mock)
    except ValueError:
        raise InputError(
            f"A prompt asks for JSON, and its mock is {shorten(redact(mock), 80)!r}. Studio would "
            "fail to parse that, and the contract would never see it. Give JSON, or a dict."
        ) from None
