"""The validators that a test puts into a transaction's context."""

import copy
import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.client.session import session
from chainjig.genlayer.studio.validators import (
    COMPARATIVE,
    CONTEXT_KEYS,
    EMBEDDINGS,
    NON_COMPARATIVE,
    PROMPTS,
    RENDERS,
    TIMES_OUT,
    WEB,
    fields_of,
    read_context,
    read_embedding_mocks,
    read_llm_mocks,
    read_render_mocks,
    read_web_mocks,
)

#: A transaction's validators and its time.
Context = Mapping[str, object] | None

_TABLES = {
    "nondet_exec_prompt": PROMPTS,
    COMPARATIVE: COMPARATIVE,
    NON_COMPARATIVE: NON_COMPARATIVE,
}
_SETTINGS = ("config", "plugin", "plugin_config")
_LUA_MAGIC = re.compile(r"[\^$()%.\[\]*+\-?]")


@dataclass(slots=True)
class Validator:
    """A validator's settings and mocks. `to_dict` gives the form that a context lists."""

    stake: int
    provider: str
    model: str
    config: dict[str, object] = field(repr=False)
    plugin: str
    plugin_config: dict[str, object] = field(repr=False)
    mock_enabled: bool = False
    mock_llm_response: Mapping[str, object] | None = field(default=None, repr=False)
    mock_web_response: Mapping[str, object] | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Give the validator as a context lists it, with its mocks in `plugin_config`."""
        names = "stake", "provider", "model", "config", "plugin", "plugin_config"
        described = {name: copy.deepcopy(getattr(self, name)) for name in names}
        if self.mock_enabled:
            described["plugin_config"] |= self._mocks()
        return described

    def _mocks(self) -> dict[str, object]:
        """Give the mocks with every default filled in, as Studio has none."""
        llm = fields_of(self.mock_llm_response or {}, "mock_llm_response", list(_TABLES))
        web = fields_of(self.mock_web_response or {}, "mock_web_response", [WEB, RENDERS])
        pages = {}
        for (method, url), answer in read_web_mocks(web.get(WEB, {})).items():
            try:
                pages[url] = {
                    "method": method,
                    "status": answer.status,
                    "body": answer.body.decode(),
                }
            except UnicodeDecodeError:
                raise InputError(
                    f"{WEB}({redact(url)!r}): Studio's mocks take text only."
                ) from None
        tables = read_llm_mocks({_TABLES[name]: table for name, table in llm.items()})
        renders = {RENDERS: web[RENDERS]} if read_render_mocks(web.get(RENDERS, {})) else {}
        return {"mock_response": tables, "mock_web_response": {WEB: pages, **renders}}

    def clone(self) -> "Validator":
        """Give a deep copy."""
        return copy.deepcopy(self)

    def batch_clone(self, count: int) -> list["Validator"]:
        """Give `count` deep copies. The count must be 1 or more."""
        if type(count) is not int or count < 1:
            raise InputError(f"The count of validators must be 1 or more, not {count!r}.")
        return [self.clone() for _ in range(count)]


class ValidatorFactory:
    """The maker of validators for a transaction's context, real or mocked."""

    def create_validator(
        self,
        stake: int,
        provider: str,
        model: str,
        config: dict[str, object],
        plugin: str,
        plugin_config: dict[str, object],
    ) -> Validator:
        """Make a validator that asks a real provider's `model`.

        `config` has the parameters of each request, such as the temperature. `plugin` names the
        protocol, and `plugin_config` has its `api_url` and `api_key_env_var`.
        """
        return Validator(stake, provider, model, config, plugin, plugin_config).clone()

    def batch_create_validators(self, count: int, *args: Any, **kwargs: Any) -> list[Validator]:
        """Make `count` validators alike. The other arguments are those of `create_validator`."""
        return self.create_validator(*args, **kwargs).batch_clone(count)

    def create_mock_validator(
        self,
        mock_llm_response: Mapping[str, object] | None = None,
        mock_web_response: Mapping[str, object] | None = None,
        *,
        times_out: bool = False,
        embeddings: Mapping[str, object] | None = None,
    ) -> Validator:
        """Make a validator that answers from mocks.

        `mock_llm_response` is a `MockedLLMResponse`, whose keys are parts of a prompt's text.
        `mock_web_response` is a `MockedWebResponse`, whose keys are whole URLs. On chainjig's own
        networks, `times_out` makes each of its runs time out, and `embeddings` maps a part of a
        text to its vector.
        """
        if (
            mock_llm_response is None
            and mock_web_response is None
            and not (times_out or embeddings)
        ):
            raise InputError("A mock validator needs mock_llm_response or mock_web_response.")
        # A real Studio wants a provider that it knows, even for mocks.
        settings: dict[str, object] = {
            "api_key_env_var": "OPENAIKEY",
            "api_url": "https://api.openai.com",
        }
        if times_out:
            settings[TIMES_OUT] = True
        if embeddings:
            settings[EMBEDDINGS] = read_embedding_mocks(embeddings)
        validator = Validator(
            stake=8,
            provider="openai",
            model="gpt-4o",
            config={},
            plugin="openai-compatible",
            plugin_config=settings,
            mock_enabled=True,
            mock_llm_response=mock_llm_response,
            mock_web_response=mock_web_response,
        )
        # This reports a faulty mock where it is written.
        validator.to_dict()
        return validator.clone()

    def batch_create_mock_validators(
        self, count: int, *args: Any, **kwargs: Any
    ) -> list[Validator]:
        """Make `count` mock validators alike, with the arguments of `create_mock_validator`."""
        return self.create_mock_validator(*args, **kwargs).batch_clone(count)


def get_validator_factory() -> ValidatorFactory:
    """Give the factory that makes validators for a transaction's context."""
    return ValidatorFactory()


def sim_config_for(context: Context) -> dict[str, object] | None:
    """Give a transaction's context as the network in use must get it, or None if it is empty."""
    if not context:
        return None
    active = session()
    if not active.config.network.is_studio:
        raise UnsupportedError(
            f"{active.config.network.name} takes no transaction_context: its validators and its "
            "clock are real. Run this test on the embedded network or a Studio."
        )
    config: dict[str, Any] = fields_of(context, "The transaction context", CONTEXT_KEYS)
    if isinstance(listed := config.get("validators"), list | tuple):
        listed = [item.to_dict() if isinstance(item, Validator) else item for item in listed]
        config["validators"] = listed
    if isinstance(time := config.get("genvm_datetime"), datetime.date):
        config["genvm_datetime"] = time.isoformat()
    if active.client.is_ours:
        return config
    # Studio would pass over a misspelt key, and run the test with no mocks.
    if any(each.times_out or each.embeddings for each in read_context(config).validators):
        raise UnsupportedError("Only chainjig's own networks can mock a timeout or embeddings.")
    return config | {"validators": list(map(_for_studio, config.get("validators", ())))}


def _for_studio(validator: dict[str, object]) -> dict[str, object]:
    # Given only some of these, Studio drops them, mocks and all (backend/consensus/worker.py).
    missing = [name for name in _SETTINGS if validator.get(name) is None]
    if 0 < len(missing) < len(_SETTINGS):
        raise InputError(
            f"A validator has no {' and no '.join(missing)}. Studio would pass over its other "
            f"settings, and ask its default provider. Give all of {', '.join(_SETTINGS)}, or none."
        )
    settings = validator.get("plugin_config")
    if not isinstance(settings, dict) or not settings.get("mock_response"):
        return validator
    # Studio takes a mock's key for a Lua pattern (backend/node/llm.lua).
    escaped = {
        name: {_LUA_MAGIC.sub(r"%\g<0>", key): answer for key, answer in table.items()}
        for name, table in read_llm_mocks(settings["mock_response"]).items()
    }
    return validator | {"plugin_config": settings | {"mock_response": escaped}}
