"""The answers that a test supplies for the web, the LLM, the LLM judge and views."""

import contextvars
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Literal

from chainjig.core.errors import InputError, shown
from chainjig.core.run import notice
from chainjig.genlayer.answers.pipeline import Advice, Pipeline, as_json, read_vector, read_web_mock
from chainjig.genlayer.answers.redaction import quoted, redact
from chainjig.genlayer.errors import MockNotFoundError, UnusedMockError
from chainjig.genlayer.sdk import wire
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.calldata import EncodingError, detach
from chainjig.genlayer.sdk.host import running_v03
from chainjig.genlayer.sdk.nondet import nondet_failure
from chainjig.genlayer.sdk.wire import (
    Asked,
    Call,
    Embedding,
    Judgement,
    Outcome,
    Prompt,
    WebAnswer,
    WebRequest,
)
from chainjig.genlayer.vm.execution import ENGINE_LOCK
from chainjig.genlayer.vm.transaction import COMMITTEE, OutageError

Kind = Literal["web", "llm", "judge", "view", "embedding"]
Pattern = str | re.Pattern[str]

ASSUMED_VERDICT = (
    "assumed LLM judge verdicts: with no mock_judge, a judge agrees when both answers are equal"
)
_LEADING_WILDCARD = re.compile(r"^((?:\(\?[ims]+\))?)\.\*\??+(?![+\s#])")


@dataclass(eq=False)
class Mock:
    """One registered answer, and the pattern of the questions that it is for."""

    kind: Kind
    pattern: re.Pattern[str]
    #: The ready answer, which is None if `given` is a function or if there is an `error`.
    answer: str | bool | WebAnswer | Outcome | list[float] | None
    #: The response as the test wrote it.
    given: object = None
    #: The HTTP method, where None matches all, or the name of a view.
    method: str | None = None
    #: Why the page or the model gives no answer.
    error: str | None = None
    #: What answers each node, the leader first, if they do not share this mock's answer.
    nodes: tuple["Mock", ...] = ()

    def __post_init__(self) -> None:
        self.search = _search(self.pattern)

    @property
    def may_hold_state(self) -> bool:
        """Whether its answer comes from a closure or an object, which no snapshot can restore."""
        is_plain = isinstance(self.given, FunctionType) and not self.given.__closure__
        is_stateful = callable(self.given) and not is_plain
        return is_stateful or any(node.may_hold_state for node in self.nodes)

    @property
    def definition(self) -> object:
        """A value that is equal for two mocks if they answer alike."""
        nodes = [node.definition for node in self.nodes]
        return self.kind, self.pattern, self.method, self.answer, self.given, self.error, nodes

    def __str__(self) -> str:
        method = f" for {self.method}" if self.method else ""
        return f"mock_{self.kind}({self.pattern.pattern!r}){method}"


class Mocks(Pipeline):
    """Direct mode's answers. A pattern is searched for, the first wins, and none is used up."""

    def __init__(self) -> None:
        super().__init__()
        self.registered: tuple[Mock, ...] = ()
        #: The mocks that have matched.
        self.used: set[Mock] = set()
        self.strict = False
        self._dropped: list[Mock] = []

    def add(self, new: Mock, *, replace: bool) -> None:
        """Add a mock at the end, or in the place of those with its pattern."""
        with ENGINE_LOCK:
            self.registered += (new,)
            if replace:
                kept = (new if _replaces(new, mock) else mock for mock in self.registered)
                self.restore(tuple(dict.fromkeys(kept)))

    def find(self, kind: Kind, text: str, method: str | None = None) -> Mock | None:
        """Give the first mock that matches, without counting it as used."""
        for mock in self.registered:
            if mock.kind == kind and mock.method in (None, method) and mock.search(text):
                return mock
        return None

    def match(self, kind: Kind, text: str, method: str | None = None) -> Mock | None:
        """Give the mock that answers the present node."""
        mock = self.find(kind, text, method)
        if mock is None:
            return None
        self.used.add(mock)
        return self._for_this_node(mock)

    @contextmanager
    def asked_by(self, node: int) -> Iterator[None]:
        """Give the answers of this node, where 0 is the leader."""
        outer, self.node = self.node, node
        try:
            yield
        finally:
            self.node = outer

    def _for_this_node(self, mock: Mock) -> Mock:
        if mock.nodes:
            self.ask_more_voters(len(mock.nodes))
            leader, *validators = mock.nodes
            mock = validators[(self.node - 1) % len(validators)] if self.node else leader
        # A function may answer each node differently. Views and embeddings are deterministic.
        if callable(mock.given) and mock.kind not in ("view", "embedding"):
            self.ask_more_voters()
        return mock

    def mocked_prompt(self, prompt: Prompt) -> str | None:
        """Give the mock's answer to a prompt, or None. A mock with an error fails the call."""
        mock = self.match("llm", prompt.text)
        if mock is None:
            return None
        if mock.error is not None:
            raise nondet_failure(mock.error)
        text = mock.answer
        if not isinstance(text, str):
            text = _as_text(mock.pattern, _called(mock, prompt.text))
        return _decoded_once(text) if text.startswith('"') and running_v03() else text

    def mocked_verdict(self, judgement: Judgement) -> bool | None:
        """Give the verdict of the mock that matches any of a judgement's texts, or None."""
        mock = self.match("judge", "\n".join(judgement.texts))
        return None if mock is None else bool(mock.answer)

    def mocked_page(self, request: WebRequest) -> WebAnswer | None:
        """Give the mock's response to a request, or None. One with an error is an outage."""
        mock = self.match("web", request.url, request.method)
        if mock is None:
            return None
        if isinstance(mock.answer, WebAnswer):
            return mock.answer
        if mock.error is not None:
            raise OutageError(mock.error)
        return read_web_mock(mock.pattern.pattern, _called(mock, request))[1]

    def mocked_embedding(self, asked: Embedding) -> list[float] | None:
        """Give the mock's vector for a text, or None."""
        mock = self.match("embedding", asked.text)
        if mock is None:
            return None
        if isinstance(mock.answer, list):
            return mock.answer
        return read_vector(_called(mock, asked.text), str(mock))

    def stand_in_for_view(self, address: Address, call: Call, state: int) -> Outcome | None:
        """Give a hook's or a mock's outcome for a view, or None to leave it to the contract."""
        hooked = super().stand_in_for_view(address, call, state)
        if hooked or not self.registered:
            return hooked
        mock = self.match("view", address.as_bytes.hex(), call.method)
        if mock is None:
            return None
        if isinstance(mock.answer, Outcome):
            return mock.answer
        return _returned(mock.method, _called(mock, *detach(call.args), **detach(call.kwargs)))

    def missing(self, question: Asked, advice: Advice) -> Exception | None:
        """Give the error for a question that nothing answers, or None to compare the answers.

        Unless `strict` is on, an unmocked URL is an outage, and an unmocked judge is no error.
        """
        if isinstance(question, Judgement):
            if self.strict:
                texts = "\n".join(question.texts)
                return MockNotFoundError(
                    f"Under strict_mocks, the LLM judge needs a mock for:{quoted(texts)}\n"
                    f"{self._hint('judge', texts)}\n{advice()}"
                )
            notice(ASSUMED_VERDICT)
            return None
        if isinstance(question, Embedding):
            hint = self._hint("embedding", question.text)
            return MockNotFoundError(
                f"No mock for the embedding of:{quoted(question.text)}\n{hint}\n{advice()}"
            )
        if isinstance(question, Prompt):
            hint = self._hint("llm", question.text)
            return MockNotFoundError(
                f"No LLM mock for prompt:{quoted(question.text)}\n{hint}\n{advice()}"
            )
        asked = f"{question.method} {redact(question.url)}"
        message = f"No web mock for {asked}\n{self._hint('web', question.url)}\n{advice()}"
        if self.strict:
            return MockNotFoundError(
                f"{message}\nUnder strict_mocks, an outage is mock_web(pattern, error=...)."
            )
        notice(f"no mock for {asked}, so it was unreachable")
        return OutageError("the host cannot be reached", MockNotFoundError(message))

    def restore(self, earlier: tuple[Mock, ...]) -> None:
        """Go back to earlier mocks. Under `strict`, those dropped must still have matched."""
        if self.strict:
            self._dropped += (mock for mock in self.registered if mock not in earlier)
        self.registered = earlier

    def check_all_used(self) -> None:
        """Under `strict`, fail once for each mock that never matched."""
        candidates, self._dropped = (*self._dropped, *self.registered), []
        unused = [mock for mock in candidates if self.strict and mock not in self.used]
        self.used.update(unused)
        if unused:
            listed = "".join(f"\n  {mock}" for mock in unused)
            raise UnusedMockError(f"strict_mocks is on, and these mocks never matched:{listed}")

    def _hint(self, kind: Kind, text: str) -> str:
        candidates = [mock for mock in self.registered if mock.kind == kind]
        if not candidates:
            what = "verdict" if kind == "judge" else "response"
            return f"None is registered: add one with direct_vm.mock_{kind}(pattern, {what})."
        triples = _triples(text)
        closest = max(candidates, key=lambda mock: (bool(mock.search(text)), _share(mock, triples)))
        hint = f"The nearest is {redact(str(closest))}."
        if closest.pattern.pattern in text and not closest.search(text):
            return f"{hint} That is a regular expression: to match it as it is, use re.escape."
        for flag in (re.DOTALL, re.IGNORECASE):
            relaxed = re.compile(closest.pattern.pattern, closest.pattern.flags | flag)
            if _search(relaxed)(text) and not closest.search(text):
                return f"{hint} It would match with {'(?s)' if flag is re.S else '(?i)'} in front."
        return hint


def web_mock(pattern: Pattern, response: object) -> Mock:
    """Make the mock for a response, for a function that gives one, or for an exception."""
    compiled = _compile("web", pattern)
    if isinstance(response, Exception):
        return Mock("web", compiled, None, error=str(response))
    if callable(response):
        return Mock("web", compiled, None, response)
    method, answer = read_web_mock(compiled.pattern, response)
    return Mock("web", compiled, answer, response, method)


def llm_mock(pattern: Pattern, response: object) -> Mock:
    """Make the mock for an answer, for a function that gives one, or for an exception."""
    compiled = _compile("llm", pattern)
    if isinstance(response, Exception):
        return Mock("llm", compiled, None, error=str(response))
    text = None if callable(response) else _as_text(compiled, response)
    return Mock("llm", compiled, text, response)


def mock_for_nodes(
    kind: Literal["web", "llm"],
    pattern: Pattern,
    response: object,
    error: object,
    leader: object,
    validators: Sequence[object] | None,
) -> Mock:
    """Make a mock whose `response` or `error` is for the nodes with no answer of their own."""
    make = web_mock if kind == "web" else llm_mock
    call = redact(f"mock_{kind}({pattern!r})")
    if error is not None:
        if response is not None:
            raise InputError(f"{call} takes a response or error=, not both.")
        response = Exception(str(error))
    if leader is None and validators is None:
        return make(pattern, response)
    if validators is not None and not (isinstance(validators, list | tuple) and validators):
        raise InputError(f"{call}: validators= takes a list with an answer for each validator.")
    if leader is not None and validators is not None and response is not None:
        raise InputError(f"{call}: with both leader= and validators=, no node gets the response.")
    if response is None and (leader is None or validators is None):
        lacking = "leader" if leader is None else "validators"
        raise InputError(f"{call} has no answer for the {lacking}. Add {lacking}=, or a response.")
    if leader is None:
        leader = response
    answers = leader, *(validators or [response] * (COMMITTEE - 1))
    nodes = tuple(make(pattern, answer) for answer in answers)
    methods = {node.method for node in nodes if node.method}
    if len(methods) > 1:
        raise InputError(f"{call}: its answers are for different methods, {sorted(methods)}.")
    method = methods.pop() if methods else None
    return Mock(kind, nodes[0].pattern, None, nodes[0].given, method, nodes=nodes)


def judge_mock(pattern: Pattern, verdict: bool) -> Mock:
    """Make the mock for a judge's verdict, which must be True or False."""
    if not isinstance(verdict, bool):
        raise InputError(f"mock_judge({pattern!r}) takes True or False, not {shown(verdict)}.")
    return Mock("judge", _compile("judge", pattern), verdict)


def embedding_mock(pattern: Pattern, vector: object) -> Mock:
    """Make the mock for a vector, or for a function that gives one from the text."""
    compiled = _compile("embedding", pattern)
    if callable(vector):
        return Mock("embedding", compiled, None, vector)
    return Mock("embedding", compiled, read_vector(vector, f"mock_embedding({pattern!r})"))


def view_mock(address: Address, method: str, result: object, error: str | None) -> Mock:
    """Make the mock for a view: a result, a function that gives one, or a user error."""
    if not isinstance(method, str):
        raise InputError(f"mock_view takes an address and a method's name, not {shown(method)}.")
    if error is not None and result is not None:
        raise InputError(f"mock_view of {method} takes a result or error=, not both.")
    pattern = re.compile(address.as_bytes.hex())
    if error is not None:
        return Mock("view", pattern, Outcome(wire.USER_ERROR, str(error)), None, method)
    answer = None if callable(result) else _returned(method, result)
    return Mock("view", pattern, answer, result, method)


def _returned(method: str | None, result: object) -> Outcome:
    try:
        return Outcome(wire.RETURN, detach(result))
    except (EncodingError, RecursionError) as error:
        raise InputError(f"mock_view of {method} has no usable result: {error}.") from None


def _replaces(new: Mock, old: Mock) -> bool:
    """Tell whether two mocks have one pattern, for methods that overlap."""
    same_method = new.method == old.method or None in (new.method, old.method)
    return (new.kind, new.pattern) == (old.kind, old.pattern) and same_method


def _search(pattern: re.Pattern[str]) -> Callable[[str], object]:
    # A search needs no leading `.*`, with which a miss takes the square of a line's length.
    return re.compile(_LEADING_WILDCARD.sub(r"\1", pattern.pattern), pattern.flags).search


def _called(mock: Mock, /, *args: object, **kwargs: object) -> object:
    """Call a test's function outside the contract's isolation. Its error fails the test."""
    assert callable(mock.given)
    try:
        return contextvars.Context().run(mock.given, *args, **kwargs)
    except Exception as error:
        raise InputError(redact(f"The function of {mock} raised {shown(error, 300)}.")) from error


def _decoded_once(text: str) -> str:
    """Undo the second encoding that genlayer-test 0.30 needs of a JSON mock. Other text stays."""
    with suppress(ValueError):
        inner: str = json.loads(text)
        if isinstance(json.loads(inner), dict | list):
            return inner
    return text


def _as_text(pattern: re.Pattern[str], answer: object) -> str:
    if isinstance(answer, str):
        return answer
    call = f"mock_llm({pattern.pattern!r})"
    if not isinstance(answer, dict | list):
        raise InputError(f"{call}: the answer must be text or JSON data, not {shown(answer)}.")
    return as_json(answer, call)


def _triples(text: str) -> set[str]:
    text = text.lower()
    return {text[start : start + 3] for start in range(max(len(text) - 2, 1))}


def _share(mock: Mock, triples: set[str]) -> float:
    """Give the share of a pattern's letter triples that are among these."""
    own = _triples(mock.pattern.pattern.replace("\\", ""))
    return len(own & triples) / len(own)


def _compile(kind: Kind, pattern: Pattern) -> re.Pattern[str]:
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise InputError(f"mock_{kind} takes a regular expression as text, not {shown(pattern)}.")
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"mock_{kind}({pattern!r}): not a regular expression: {error}. "
            "To match text as it is, use re.escape."
        ) from None
