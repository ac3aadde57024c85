"""Validators as a client describes them, and who of them sits on a transaction."""

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chainjig.core.errors import InputError, did_you_mean
from chainjig.genlayer.answers.http import checked_url
from chainjig.genlayer.answers.provider import Provider
from chainjig.genlayer.answers.redaction import endpoint, redact
from chainjig.genlayer.answers.web_mock import as_json, read_web_mock
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.clock import read_time
from chainjig.genlayer.sdk.wire import WebAnswer

PROMPTS = "response"
COMPARATIVE = "eq_principle_prompt_comparative"
NON_COMPARATIVE = "eq_principle_prompt_non_comparative"
WEB = "nondet_web_request"
#: Ours: a real Studio has no such mock.
TIMES_OUT = "mock_timeout"

_FIELDS = {"stake": int, "provider": str, "model": str, "plugin": str}
_FIELDS |= {"config": dict, "plugin_config": dict}


@dataclass(frozen=True, eq=False)
class Validator:
    """With neither mocks nor a provider, it answers as `--nondet` says."""

    stake: int = 1
    provider: Provider | None = None
    #: By table, then by the text to look for. Empty unless it has an LLM mock.
    llm_mocks: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: By method and URL.
    web_mocks: Mapping[tuple[str, str], WebAnswer] = field(default_factory=dict)
    times_out: bool = False
    #: For receipts, so with no secret.
    shown: Mapping[str, Any] = field(default_factory=dict)


def read_validator(given: Any) -> Validator:
    fields = fields_of(given, "A validator", [*_FIELDS, "address", "id"])
    for name, kind in _FIELDS.items():
        if name in fields and type(fields[name]) is not kind:
            found = type(fields[name]).__name__
            raise InputError(f"A validator's {name} must be of type {kind.__name__}, not {found}.")
    settings = fields.get("plugin_config", {})
    llm_mocks = read_llm_mocks(settings.get("mock_response") or {})
    web = fields_of(settings.get("mock_web_response") or {}, "mock_web_response", [WEB])
    times_out = settings.get(TIMES_OUT) is True
    provider = None
    if not settings.keys() & {"mock_response", "mock_web_response", TIMES_OUT}:
        if ("provider" in fields) != ("model" in fields):
            raise InputError("A validator needs both a provider and a model, or mocks.")
        if "provider" in fields:
            config, plugin = fields.get("config", {}), fields.get("plugin")
            provider = Provider(fields["provider"], fields["model"], config, plugin, settings)
    shown = {name: fields[name] for name in ("provider", "model", "plugin") if name in fields}
    numbers = {k: v for k, v in fields.get("config", {}).items() if isinstance(v, int | float)}
    url = settings.get("api_url") and checked_url(settings["api_url"], "A validator's api_url")
    return Validator(
        fields.get("stake", 0),
        provider,
        llm_mocks if any(llm_mocks.values()) else {},
        read_web_mocks(web.get(WEB, {})),
        times_out,
        shown | {"config": numbers, "plugin_config": {"api_url": endpoint(url)} if url else {}},
    )


def read_llm_mocks(given: Any) -> dict[str, dict[str, Any]]:
    given = fields_of(given, "mock_response", [PROMPTS, COMPARATIVE, NON_COMPARATIVE])
    tables: dict[str, dict[str, Any]] = {PROMPTS: {}, COMPARATIVE: {}, NON_COMPARATIVE: {}}
    for name, table in given.items():
        for key, answer in _table(table, "The LLM mocks").items():
            mock = f"The LLM mock for {redact(key)!r}"
            if name != PROMPTS and not isinstance(answer, bool):
                raise InputError(f"{mock} in {name} must be True or False, not {answer!r}.")
            if name == PROMPTS and not isinstance(answer, str | dict | list):
                raise InputError(f"{mock} must be text or JSON data, not {answer!r}.")
            tables[name][key] = answer if isinstance(answer, str | bool) else as_json(answer, mock)
    return tables


def read_web_mocks(given: Any) -> dict[tuple[str, str], WebAnswer]:
    mocks = {}
    for url, mock in _table(given, "The web mocks").items():
        method, answer = read_web_mock(redact(url), mock, WEB)
        if answer.headers:
            raise InputError(f"{WEB}({redact(url)!r}): Studio's web mocks cannot have headers.")
        mocks[method, url] = answer
    return mocks


def _table(given: Any, role: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise InputError(f"{role} must be a dict whose keys are text, not {type(given).__name__}.")
    return given


def fields_of(given: Any, role: str, known: list[str]) -> dict[str, Any]:
    for key in _table(given, role):
        if key not in known:
            hint = did_you_mean(key, known) or f" It takes {', '.join(known)}."
            raise InputError(f"{role} has the unknown key {redact(key)!r}.{hint}")
    return {key: value for key, value in given.items() if value is not None}


class Context(NamedTuple):
    """A transaction's `sim_config`. The transactions that it triggers inherit it."""

    validators: tuple[Validator, ...] = ()
    time: str | None = None


def read_context(given: Any) -> Context:
    # Older clients describe one validator at the top level.
    loose = [name for name in _FIELDS if name != "stake"]
    known = ["validators", "genvm_datetime", *loose]
    fields = fields_of({} if given is None else given, "The transaction context", known)
    listed = fields.get("validators", [])
    if not isinstance(listed, list):
        raise InputError("The transaction context's validators must be a list.")
    if not listed and (single := {name: fields[name] for name in loose if name in fields}):
        listed = [single]
    time = read_time(fields["genvm_datetime"]) if "genvm_datetime" in fields else None
    return Context(tuple(map(read_validator, listed)), time)


class Seat(NamedTuple):
    #: From 0, in the order of drawing.
    number: int
    validator: Validator

    @property
    def address(self) -> str:
        return validator_address(self.number)


@functools.cache
def validator_address(number: int) -> str:
    return Address(hashlib.sha256(f"validator {number}".encode()).digest()[:20]).as_hex


_PLAIN = Validator(shown={"provider": "chainjig", "model": "--nondet", "plugin": "embedded"})


class Pool:
    """Studio draws at random by stake. We take the largest stake first, then the order given.

    A pool that has run out starts over with new nodes of the same kinds, since a network never
    runs out. The network's own pool is endless and all alike.
    """

    def __init__(self, validators: tuple[Validator, ...]) -> None:
        self.size = len(validators) or None
        self._validators = sorted(validators, key=lambda one: -one.stake) or [_PLAIN]

    def draw(self, drawn: int, wanted: int) -> tuple[Seat, ...]:
        """Fewer than are wanted, if that is all that is left."""
        if self.size is not None and drawn < self.size:
            wanted = min(wanted, self.size - drawn)
        numbers = range(drawn, drawn + wanted)
        return tuple(Seat(n, self._validators[n % len(self._validators)]) for n in numbers)
