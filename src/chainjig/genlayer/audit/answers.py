"""Turns the answers that a transaction got, from any source, into plain mocks that give them again.

A replay therefore calls no function of the test's, reads no recording and asks nobody.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from chainjig.genlayer.direct.mocks import Kind, Mock, Mocks
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.nondet import NondetException, NondetExceptionV03
from chainjig.genlayer.sdk.wire import (
    RETURN,
    Call,
    Embedding,
    Judgement,
    Outcome,
    Prompt,
    WebAnswer,
    WebRequest,
)
from chainjig.genlayer.vm.transaction import OutageError

Answer = str | bool | WebAnswer | Outcome | list[float]
A = TypeVar("A", bound=Answer | None)

_LONGEST_PATTERN = 60


class _Question(NamedTuple):
    kind: Kind
    #: What a mock's pattern is searched for in.
    text: str
    method: str | None = None
    #: A view's arguments.
    detail: str = ""


class _Reply(NamedTuple):
    answer: Answer | None
    error: str | None = None


class ViewResults(dict[str, object]):
    """The results of a view, by the repr of its arguments."""

    def __call__(self, *args: object, **kwargs: object) -> object:
        """Give the view's result for these arguments."""
        return self[repr((args, kwargs))]


class ListeningMocks(Mocks):
    """A test's mocks, which also note what each node is told."""

    def __init__(self) -> None:
        super().__init__()
        self._heard: dict[_Question, dict[int, _Reply]] = {}
        self._is_leading = False

    def lead(self, run: Callable[[], Outcome]) -> Outcome:
        """Run the leader's part of a block, and note its answers as the leader's."""
        self._is_leading = True
        try:
            return run()
        finally:
            self._is_leading = False

    def ask(self, prompt: Prompt) -> str:
        """Answer a prompt, and note the answer."""
        return self._listen(_Question("llm", prompt.text), super().ask, prompt)

    def fetch(self, request: WebRequest) -> WebAnswer:
        """Answer a web request, and note the answer."""
        return self._listen(_Question("web", request.url, request.method), super().fetch, request)

    def judge(self, judgement: Judgement) -> bool | None:
        """Give an LLM judge's verdict if the test has one, and note it."""
        question = _Question("judge", "\n".join(judgement.texts))
        return self._listen(question, super().judge, judgement)

    def embed(self, asked: Embedding) -> list[float]:
        """Give a text's vector, and note it."""
        return self._listen(_Question("embedding", asked.text), super().embed, asked)

    def stand_in_for_view(self, address: Address, call: Call, state: int) -> Outcome | None:
        """Give a mocked view's outcome and note it, or give None to let the contract answer."""
        arguments = repr((tuple(call.args), call.kwargs))
        question = _Question("view", address.as_bytes.hex(), call.method, arguments)
        return self._listen(question, super().stand_in_for_view, address, call, state)

    def _listen(self, question: _Question, source: Callable[..., A], *asked: object) -> A:
        try:
            answer = source(*asked)
        except (OutageError, NondetException) as error:
            self._note(question, _Reply(None, _cause_of(error)))
            raise
        if answer is not None:
            self._note(question, _Reply(answer))
        return answer

    def _note(self, question: _Question, reply: _Reply) -> None:
        # While a single node votes, it stands for all the validators.
        is_validator = not self._is_leading and self.voters == 1 and question.kind in ("llm", "web")
        self._heard.setdefault(question, {}).setdefault(1 if is_validator else self.node, reply)

    def forget(self) -> None:
        """Start on another transaction."""
        self._heard = {}

    def as_heard(self) -> tuple[Mock, ...]:
        """Give mocks that answer each question since `forget` as it was answered."""
        heard = {question: _by_node(replies) for question, replies in self._heard.items()}
        mocks: dict[object, Mock] = {}
        for question, replies in heard.items():
            same_kind = [
                other
                for other in heard
                if (other.kind, other.method) == (question.kind, question.method)
            ]
            differing = [other for other in same_kind if heard[other] != replies]
            pattern = self._pattern(question, [other.text for other in differing])
            nodes = tuple(_mock(question, pattern, reply) for reply in replies)
            mock = for_nodes(nodes)
            if question.kind == "view" and any(other.text == question.text for other in differing):
                same_view = (other for other in same_kind if other.text == question.text)
                mock = _view_mock(question, {other.detail: heard[other][0] for other in same_view})
            mocks.setdefault((question.kind, question.method, mock.pattern), mock)
        return tuple(mocks.values())

    def fixed_mocks(self) -> tuple[Mock, ...]:
        """Give the test's mocks that call no function. They answer what only a probe asks."""
        return tuple(filter(None, map(_without_original, self.registered)))

    def _pattern(self, question: _Question, others: Sequence[str]) -> re.Pattern[str]:
        """Choose the test's own pattern, or else a short one, that matches none of `others`."""
        own = self.find(question.kind, question.text, question.method)
        if own is not None and not any(map(own.search, others)):
            return own.pattern
        for part in _telling_parts(question):
            if not any(part in other for other in others):
                return re.compile(re.escape(part).replace("\\ ", " "))
        return re.compile(rf"\A{re.escape(question.text)}\Z")


def for_nodes(nodes: Sequence[Mock]) -> Mock:
    """Join the mocks of the leader and the validators into one."""
    first = nodes[0]
    if len(nodes) == 1:
        return first
    return Mock(first.kind, first.pattern, None, None, first.method, nodes=tuple(nodes))


def answer_of(mock: Mock) -> Answer | None:
    """Give what a mock tells the leader."""
    return mock.nodes[0].answer if mock.nodes else mock.answer


def answering(mock: Mock, answer: Answer | None) -> Mock:
    """Make a mock that gives every node this answer to another mock's questions."""
    return Mock(mock.kind, mock.pattern, answer, None, mock.method)


def _cause_of(error: Exception) -> str:
    if isinstance(error, NondetException) and not isinstance(error, NondetExceptionV03):
        return str(error.args[0]["causes"][0])
    return str(error)


def _by_node(replies: dict[int, _Reply]) -> list[_Reply]:
    """Give the leader's reply and then each validator's, or a single one if all are equal."""
    first = next(iter(replies.values()))
    if all(reply == first for reply in replies.values()):
        return [first]
    return [replies.get(node, first) for node in range(max(replies) + 1)]


def _mock(question: _Question, pattern: re.Pattern[str], reply: _Reply) -> Mock:
    return Mock(question.kind, pattern, reply.answer, None, question.method, reply.error)


def _view_mock(question: _Question, replies: dict[str, _Reply]) -> Mock:
    results = ViewResults(
        (arguments, reply.answer.value)
        for arguments, reply in replies.items()
        if isinstance(reply.answer, Outcome) and reply.answer.code is RETURN
    )
    return Mock("view", re.compile(question.text), None, results, question.method)


def _without_original(mock: Mock) -> Mock | None:
    nodes = [_without_original(node) for node in mock.nodes]
    if callable(mock.given) or None in nodes:
        return None
    kept = tuple(filter(None, nodes))
    return Mock(mock.kind, mock.pattern, mock.answer, None, mock.method, mock.error, kept)


def _telling_parts(question: _Question) -> Iterator[str]:
    text = question.text
    if question.kind in ("web", "view"):
        # A query may hold a key.
        yield from (text.partition("?")[0], text)
        return
    for line in filter(str.strip, text.splitlines()):
        for start in range(0, len(line), _LONGEST_PATTERN):
            yield line[start : start + _LONGEST_PATTERN]
