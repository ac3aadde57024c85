"""The one way from a contract's question to its answer: hooks, mocks, recordings, live, or failure.

Direct mode and the embedded network each add their own rule for matching mocks, and their own
treatment of a question that nothing answers.
"""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from chainjig.core.errors import InputError, nearest, shown
from chainjig.core.run import Run, current_run, notice
from chainjig.genlayer.answers.redaction import learn_request, redact
from chainjig.genlayer.options import nondet_mode, recordings_folder
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.nondet import HTTP_METHODS, without_fence
from chainjig.genlayer.sdk.wire import (
    VECTOR_SIZE,
    Asked,
    Call,
    Embedding,
    Judgement,
    Outcome,
    Prompt,
    WebAnswer,
    WebRequest,
)
from chainjig.genlayer.vm.transaction import COMMITTEE

if TYPE_CHECKING:
    from chainjig.genlayer.answers.llm import Provider
    from chainjig.genlayer.answers.real import RealAnswers

A = TypeVar("A")
#: A function that words how to record a question. It is called late, as it reads every recording.
Advice = Callable[[], str]

NOT_AN_OBJECT = "a JSON prompt was answered with no JSON object, which a node may never deliver"
_HOW_TO_RECORD = "To record real answers, run with --nondet record."
_KEYS = ("status", "body", "headers", "method", "response")
_FORM = 'A web mock looks like {"status": 200, "body": "...", "method": "GET", "headers": {}}.'


class LoggedAnswer(NamedTuple):
    """One answer that a node got, for receipts and reports."""

    #: The kind of question: "llm", "judge" or "web".
    kind: str
    #: Where the answer came from: "mock", "recording" or "live".
    source: str
    text: str


class Pipeline(ABC):
    """What one node learns from outside the chain. It is the engine's `AnswerSource`."""

    #: A hook that gets every prompt first. It may pass one on to `answer_prompt`.
    prompt_hook: Callable[[Prompt], str] | None = None
    #: A hook for each request that no mock matches. It gives None to pass one on.
    web_hook: Callable[[WebRequest], WebAnswer | None] | None = None
    #: A hook for each view of another contract. It gives None to leave one to that contract.
    view_hook: Callable[[Address, Call, int], Outcome | None] | None = None
    #: The list to which each answer is added, or None to keep none.
    log: list[LoggedAnswer] | None = None
    llm_calls = web_requests = 0
    is_live = False
    #: The node that is asking, where several share this source. The leader is 0.
    node = 0
    #: How many nodes must vote, given the answers so far. One will do while all must answer alike.
    voters = 1
    _real: "RealAnswers | None" = None
    _source = "mock"

    def __init__(self, run: Run | None = None, provider: "Provider | None" = None) -> None:
        """Make a source. With a `provider`, what is not recorded is asked live in any mode."""
        self._run, self._provider = run, provider

    @abstractmethod
    def mocked_prompt(self, prompt: Prompt) -> str | None:
        """Give a mock's answer to a prompt, or None to try the recordings."""

    @abstractmethod
    def mocked_verdict(self, judgement: Judgement) -> bool | None:
        """Give a mock's verdict, or None to try the recordings."""

    @abstractmethod
    def mocked_page(self, request: WebRequest) -> WebAnswer | None:
        """Give a mock's response to a request, or None to try the recordings."""

    @abstractmethod
    def mocked_embedding(self, asked: Embedding) -> list[float] | None:
        """Give a mock's vector for a text, or None to try the recordings."""

    @abstractmethod
    def missing(self, question: Asked, advice: Advice) -> Exception | None:
        """Give the error for a question that nothing answers. Only a judgement may get None."""

    def lead(self, run: Callable[[], Outcome]) -> Outcome:
        """Give what the leader proposes for a block, which is what its function gave."""
        return run()

    def ask(self, prompt: Prompt) -> str:
        """Answer a prompt, and count and log it. A JSON prompt that gets no object is noticed."""
        self.llm_calls += 1
        self._source = "mock"
        answer = (self.prompt_hook or self.answer_prompt)(prompt)
        if prompt.response_format == "json":
            bare = without_fence(answer).strip()
            if not (bare.startswith("{") and bare.endswith("}")):
                notice(NOT_AN_OBJECT)
        if self.log is not None:
            self.log.append(LoggedAnswer("llm", self._source, answer))
        return answer

    def answer_prompt(self, prompt: Prompt) -> str:
        """Answer a prompt without its hook, and without counting it."""
        answer = self.mocked_prompt(prompt)
        if answer is None:
            answer = self._unmocked(prompt, str)
        assert answer is not None
        return answer

    def judge(self, judgement: Judgement) -> bool | None:
        """Give the verdict on a leader's answer, or None to have the answers compared."""
        self.llm_calls += 1
        self._source = "mock"
        verdict = self.mocked_verdict(judgement)
        if verdict is None:
            verdict = self._unmocked(judgement, bool)
        if self.log is not None:
            self.log.append(LoggedAnswer("judge", self._source, str(verdict)))
        return verdict

    def fetch(self, request: WebRequest) -> WebAnswer:
        """Answer a web request, and count and log it. An unreachable URL raises OutageError."""
        self.web_requests += 1
        self._source = "mock"
        learn_request(request)
        page = self.mocked_page(request)
        if page is None and self.web_hook is not None:
            page = self.web_hook(request)
        if page is None:
            page = self._unmocked(request, WebAnswer)
        assert page is not None
        if self.log is not None:
            text = f"{page.status} {page.body.decode(errors='replace')}"
            self.log.append(LoggedAnswer("web", self._source, text))
        return page

    def embed(self, asked: Embedding) -> list[float]:
        """Give a text's vector, from a mock, a recording or the real model."""
        vector = self.mocked_embedding(asked) or self._unmocked(asked, list)
        assert vector is not None
        return vector

    def stand_in_for_view(self, address: Address, call: Call, state: int) -> Outcome | None:
        """Give the hook's outcome for a view, or None to leave it to the contract."""
        return self.view_hook(address, call, state) if self.view_hook else None

    @contextmanager
    def repeating(self) -> Iterator[None]:
        """Give each question the real answer that it got last, so that a vote can be run again."""
        real, log, self.log = self._real, self.log, None
        if real is not None:
            real.is_repeating = True
        try:
            yield
        finally:
            self.log = log
            if real is not None:
                real.is_repeating = False

    def ask_more_voters(self, count: int = COMMITTEE) -> None:
        """Note that nodes need not answer alike, so that it takes this many to find a majority."""
        self.voters = max(self.voters, count)

    def _unmocked(self, question: Asked, kind: type[A]) -> A | None:
        if real := self._real_answers():
            try:
                answer = real.answer(question, self.node)
            finally:
                self.ask_more_voters(real.voters)
                self.is_live |= real.source == "live"
            if isinstance(answer, kind):
                self._source = real.source
                return answer

        def advice() -> str:
            nearest = real and real.nearest_recording(question)
            return f"{nearest}\n{_HOW_TO_RECORD}" if nearest else _HOW_TO_RECORD

        if error := self.missing(question, advice):
            raise error
        return None

    def _real_answers(self) -> "RealAnswers | None":
        run = self._run or current_run()
        if self._real is None or self._real.run is not run:
            # Most suites have no recordings, and should not pay for loading their code.
            may_ask = nondet_mode(run) != "replay" or self._provider
            if not may_ask and not recordings_folder(run.scope).is_dir():
                return None
            from chainjig.genlayer.answers.real import RealAnswers

            self._real = RealAnswers(run, self._provider)
        return self._real


def read_web_mock(pattern: str, mock: object, giver: str = "mock_web") -> tuple[str, WebAnswer]:
    """Check a web mock, and give its HTTP method and its answer. Errors name its `giver`."""

    def refuse(problem: str) -> InputError:
        return InputError(redact(f"{giver}({pattern!r}): {problem}. {_FORM}"))

    if not isinstance(mock, Mapping) or not isinstance(mock.get("response", {}), Mapping):
        raise refuse(f"the response must be a dict, not {shown(mock)}")
    fields = {**mock, **mock.get("response", {})}
    for key in fields.keys() - _KEYS:
        # Suites carry spare keys along; one is a fault when it was meant to be read.
        meant = nearest(str(key), _KEYS)
        if (meant and meant not in fields) or not fields.keys() >= {"status", "body"}:
            hint = f"; did you mean {meant!r}" if meant else ""
            raise refuse(f"unknown key {key!r}{hint}")
    method, status = fields.get("method", "GET"), fields.get("status", 200)
    body, headers = fields.get("body", ""), fields.get("headers") or {}
    if not isinstance(method, str) or method.upper() not in HTTP_METHODS:
        raise refuse(f"the method must be one of {', '.join(HTTP_METHODS)}, not {method!r}")
    if not isinstance(status, int) or not 100 <= status <= 999:
        raise refuse(f"the status must be an HTTP status number, not {shown(status)}")
    if isinstance(body, dict | list):
        body = as_json(body, f"{giver}({pattern!r})")
    if not isinstance(body, str | bytes | None):
        raise refuse(f"the body must be text, bytes or JSON data, not {shown(body)}")
    if not isinstance(headers, Mapping) or not all(
        isinstance(name, str) and isinstance(value, str | bytes) for name, value in headers.items()
    ):
        raise refuse(f"the headers must map names to text or bytes, not {shown(headers)}")
    # The node's HTTP client gives header names in lower case, whatever the server sent.
    lowered = {name.lower(): _as_bytes(value) for name, value in headers.items()}
    return method.upper(), WebAnswer(status, lowered, _as_bytes(body or b""))


def read_vector(given: object, giver: str) -> list[float]:
    """Check the numbers of a mocked embedding, and pad them with zeros to the model's size."""
    numbers = []
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        with suppress(TypeError, ValueError, OverflowError):
            numbers = [float(number) for number in given]
    if not 0 < len(numbers) <= VECTOR_SIZE or not all(map(math.isfinite, numbers)):
        raise InputError(
            redact(f"{giver} must give 1 to {VECTOR_SIZE} finite numbers, not {shown(given)}.")
        )
    return numbers + [0.0] * (VECTOR_SIZE - len(numbers))


def _as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def as_json(value: object, call: str) -> str:
    """Write a mock's answer as JSON, or raise an InputError that names the `call`."""
    try:
        return json.dumps(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{redact(call)}: the answer cannot be written as JSON: {error}."
        ) from None
