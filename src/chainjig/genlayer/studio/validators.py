"""Validators as a client describes them, who sits on a transaction, and what each is told."""

import functools
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from chainjig.core.errors import InputError, nearest, refuse_unknown_keys, shorten, shown
from chainjig.core.net import checked_url, endpoint
from chainjig.core.run import Run, notice
from chainjig.genlayer.answers.llm import Provider
from chainjig.genlayer.answers.pipeline import (
    Advice,
    LoggedAnswer,
    Pipeline,
    as_json,
    read_vector,
    read_web_mock,
)
from chainjig.genlayer.answers.redaction import quoted, redact
from chainjig.genlayer.errors import MockNotFoundError
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.clock import read_time
from chainjig.genlayer.sdk.nondet import nondet_failure
from chainjig.genlayer.sdk.wire import Asked, Embedding, Judgement, Prompt, WebAnswer, WebRequest

PROMPTS = "response"
COMPARATIVE = "eq_principle_prompt_comparative"
NON_COMPARATIVE = "eq_principle_prompt_non_comparative"
WEB = "nondet_web_request"
RENDERS = "nondet_web_render"
#: The keys of our own mocks, which a real Studio does not have.
TIMES_OUT, EMBEDDINGS = "mock_timeout", "mock_embeddings"

#: The keys with which older clients describe one validator at the top level of a context.
_LOOSE = "provider", "model", "plugin", "config", "plugin_config"
CONTEXT_KEYS = ["validators", "genvm_datetime", *_LOOSE]

T = TypeVar("T")
_RENDER_MOCKED = (
    f"a mock under {WEB} answered a render, for which a real Studio fetches the page: put it "
    f"under {RENDERS}"
)


@dataclass(frozen=True, eq=False)
class Profile:
    """How a validator answers. With neither mocks nor a provider, it does as `--nondet` says."""

    stake: int = 1
    provider: Provider | None = None
    #: The answers by table, and then by the text to look for. With no mock, it has no tables.
    llm_mocks: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: The answers by method and URL. The method of a render is "render", or such as "render text".
    web_mocks: Mapping[tuple[str, str], WebAnswer] = field(default_factory=dict)
    times_out: bool = False
    #: The vectors by the text to look for.
    embeddings: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    #: What receipts say of it, which includes no secret.
    shown: Mapping[str, object] = field(default_factory=dict)
    #: The fields that it was made from.
    given: Mapping[str, object] = field(default_factory=dict, repr=False)
    #: Its number on the network, which fixes its address. One from a context has none.
    id: int | None = None


def read_validator(given: object) -> Profile:
    """Read a validator as Studio's clients describe it, or raise InputError."""
    fields = fields_of(given, "A validator", ["stake", *_LOOSE, "address", "id"])

    def typed(name: str, kind: type[T]) -> T | None:
        value = fields.get(name)
        if value is None or (isinstance(value, kind) and not isinstance(value, bool)):
            return value
        found = type(value).__name__
        raise InputError(f"A validator's {name} must be of type {kind.__name__}, not {found}.")

    name, model, plugin = typed("provider", str), typed("model", str), typed("plugin", str)
    config, settings = typed("config", dict) or {}, typed("plugin_config", dict) or {}
    web = fields_of(settings.get("mock_web_response") or {}, "mock_web_response", [WEB, RENDERS])
    llm_mocks, provider = read_llm_mocks(settings.get("mock_response") or {}), None
    if not settings.keys() & {"mock_response", "mock_web_response", TIMES_OUT, EMBEDDINGS}:
        if (name is None) != (model is None):
            raise InputError("A validator needs both a provider and a model, or mocks.")
        if name is not None and model is not None:
            provider = Provider(name, model, config, plugin, settings)
    names: tuple[str, ...] = "provider", "model", "plugin"
    public = {key: fields[key] for key in names if key in fields}
    numbers = {key: value for key, value in config.items() if isinstance(value, int | float)}
    url = settings.get("api_url") and checked_url(settings["api_url"], "A validator's api_url")
    public |= {"config": numbers, "plugin_config": {"api_url": endpoint(url)} if url else {}}
    return Profile(
        stake=typed("stake", int) or 0,
        provider=provider,
        llm_mocks=llm_mocks if any(llm_mocks.values()) else {},
        web_mocks=read_web_mocks(web.get(WEB, {})) | read_render_mocks(web.get(RENDERS, {})),
        times_out=settings.get(TIMES_OUT) is True,
        embeddings=read_embedding_mocks(settings.get(EMBEDDINGS, {})),
        shown=public,
        given=fields,
    )


def read_llm_mocks(given: object) -> dict[str, dict[str, Any]]:
    """Read a `mock_response` into its three tables: the prompts', and the two principles'."""
    tables: dict[str, dict[str, Any]] = {PROMPTS: {}, COMPARATIVE: {}, NON_COMPARATIVE: {}}
    for name, table in fields_of(given, "mock_response", list(tables)).items():
        for key, answer in _table(table, "The LLM mocks").items():
            mock, wanted = f"The LLM mock for {key!r}", "text or JSON data"
            if name != PROMPTS:
                mock, wanted = f"{mock} in {name}", "True or False"
            if not isinstance(answer, str | dict | list if name == PROMPTS else bool):
                raise InputError(redact(f"{mock} must be {wanted}, not {shown(answer)}."))
            tables[name][key] = answer if isinstance(answer, str | bool) else as_json(answer, mock)
    return tables


def read_web_mocks(given: object) -> dict[tuple[str, str], WebAnswer]:
    """Read the mocks of plain requests, and give their answers by method and URL."""
    mocks = {}
    for url, mock in _table(given, "The web mocks").items():
        method, answer = read_web_mock(url, mock, WEB)
        if answer.headers:
            raise InputError(f"{WEB}({redact(url)!r}): Studio's web mocks cannot have headers.")
        mocks[method, url] = answer
    return mocks


def read_embedding_mocks(given: object) -> dict[str, tuple[float, ...]]:
    """Read the mocks of embeddings, and give their vectors by the text to look for."""
    return {
        key: tuple(read_vector(vector, f"The embedding mock for {key!r}"))
        for key, vector in _table(given, "The embedding mocks").items()
    }


def read_render_mocks(given: object) -> dict[tuple[str, str], WebAnswer]:
    """Read the mocks of rendered pages, and give their answers by mode and URL."""
    mocks = {}
    for url, mock in _table(given, "The render mocks").items():
        fields = fields_of(mock, f"{RENDERS}({redact(url)!r})", ["mode", "status", "body"])
        method = f"render {fields.pop('mode', '')}".strip()
        mocks[method, url] = read_web_mock(url, fields, RENDERS)[1]
    return mocks


def _table(given: object, role: str) -> Mapping[str, object]:
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise InputError(f"{role} must be a dict whose keys are text, not {type(given).__name__}.")
    return given


def fields_of(given: object, role: str, known: list[str]) -> dict[str, object]:
    """Give the entries of a dict that are not None. A key that is not known raises InputError."""
    table = _table(given, role)
    refuse_unknown_keys((key if key in known else redact(key) for key in table), known, role)
    return {key: value for key, value in table.items() if value is not None}


class Context(NamedTuple):
    """A transaction's `sim_config`. The transactions that it triggers inherit it."""

    validators: tuple[Profile, ...] = ()
    time: str | None = None


def read_context(given: object) -> Context:
    """Read a transaction's context, where None is the empty one, or raise InputError."""
    fields = fields_of({} if given is None else given, "The transaction context", CONTEXT_KEYS)
    listed = fields.get("validators", [])
    if not isinstance(listed, list):
        raise InputError("The transaction context's validators must be a list.")
    if not listed and (single := {name: fields[name] for name in _LOOSE if name in fields}):
        listed = [single]
    time = read_time(str(fields["genvm_datetime"])) if "genvm_datetime" in fields else None
    return Context(tuple(map(read_validator, listed)), time)


class Seat(NamedTuple):
    """A validator's place on one transaction."""

    #: The place's number, from 0, in the order of drawing.
    number: int
    validator: Profile

    @property
    def address(self) -> str:
        """The validator's address: by its id on the network, or else by this place."""
        own = self.validator.id
        return validator_address(self.number if own is None else own)


@functools.cache
def validator_address(number: int) -> str:
    """Derive the checksummed address of the validator with this number."""
    return Address(hashlib.sha256(f"validator {number}".encode()).digest()[:20]).as_hex


PLAIN = Profile(shown={"provider": "chainjig", "model": "--nondet", "plugin": "embedded"})
#: What Studio names as the leader of a call to an address with no contract.
NO_CONTRACT_SEAT = Seat(0, Profile(0, shown={"address": "contract_not_found_handler"}))


class Pool:
    """The validators that a transaction can draw.

    Studio draws at random by stake. We take the largest stake first, then the order given. The
    network's own pool is endless and all alike.
    """

    def __init__(self, validators: tuple[Profile, ...]) -> None:
        self.size = len(validators) or None
        self._validators = sorted(validators, key=lambda profile: -profile.stake) or [PLAIN]

    def draw(self, drawn: int, wanted: int) -> tuple[Seat, ...]:
        """Give the next `wanted` seats after the `drawn` ones, or as many as are left."""
        if self.size is not None:
            wanted = min(wanted, self.size - drawn)
        numbers = range(drawn, drawn + wanted)
        count = len(self._validators)
        return tuple(Seat(n, self._validators[n % count]) for n in numbers)


class Node(Pipeline):
    """A validator's answers. Its LLM mocks, or its web mocks, must answer all of their kind."""

    log: list[LoggedAnswer]

    def __init__(self, seat: Seat, run: Run) -> None:
        super().__init__(run, seat.validator.provider)
        self._name, self._validator = f"Validator {seat.number + 1}", seat.validator
        self.log = []

    def mocked_prompt(self, prompt: Prompt) -> str | None:
        """Give the mock's answer to a prompt, or None if this validator has no LLM mocks."""
        # Studio checks this before it looks for a mock (backend/node/llm.lua).
        if not (prompt.text.strip() or prompt.images or prompt.instructions):
            raise nondet_failure("EMPTY_PROMPT", reason="empty_prompt")
        if not self._validator.llm_mocks:
            return None
        answer: str = self._look_up(
            self._validator.llm_mocks[PROMPTS], "nondet_exec_prompt", prompt.text
        )
        if prompt.response_format == "json":
            _require_json(answer)
        return answer

    def mocked_verdict(self, judgement: Judgement) -> bool | None:
        """Give the mock's verdict, or None if this validator has no LLM mocks."""
        mocks, text = self._validator.llm_mocks, "\n".join(judgement.texts)
        if not mocks:
            return None
        name = COMPARATIVE if judgement.comparative else NON_COMPARATIVE
        return bool(self._look_up(mocks[name], name, text))

    def mocked_page(self, request: WebRequest) -> WebAnswer | None:
        """Give the mock for a request's method and whole URL, or None if there are no web mocks."""
        mocks = self._validator.web_mocks
        if not mocks:
            return None
        for method in (f"render {request.render}", "render") if request.render else ():
            if (method, request.url) in mocks:
                return mocks[method, request.url]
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

    def mocked_embedding(self, asked: Embedding) -> list[float] | None:
        """Give the mock's vector for a text, or None if there are no embedding mocks."""
        mocks = self._validator.embeddings
        return list(self._look_up(mocks, "embeddings", asked.text)) if mocks else None

    def missing(self, question: Asked, advice: Advice) -> Exception:
        """Give the error for a question that no mock and no recording answers."""
        if isinstance(question, Prompt):
            asked = f"prompt:{quoted(question.text)}"
        elif isinstance(question, Embedding):
            asked = f"embedding:{quoted(question.text)}"
        elif isinstance(question, Judgement):
            asked = "judgement:" + quoted("\n".join(question.texts))
        else:
            asked = f"request: {question.method} {redact(question.url)}"
        return MockNotFoundError(
            f"No mock and no recording answers this {asked}\n{advice()}\n"
            "Or give the transaction mock validators, in its transaction_context."
        )

    def _look_up(self, table: Mapping[str, T], name: str, text: str) -> T:
        """Give the mock with the longest key that is in the text. The empty key is a fallback."""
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
    """Refuse a mock that is not JSON.

    Studio parses it as it is, fence and all (backend/node/llm.lua).
    """
    try:
        json.loads(mock)
    except ValueError:
        raise InputError(
            f"A prompt asks for JSON, and its mock is {shorten(redact(mock), 80)!r}. Studio would "
            "fail to parse that, and the contract would never see it. Give JSON, or a dict."
        ) from None
