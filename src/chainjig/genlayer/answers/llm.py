"""The choice of an LLM and its endpoint, and the asking of it with OpenAI's client."""

import atexit
import base64
import functools
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from chainjig.core.errors import InputError, UnsupportedError, did_you_mean, shorten, shown
from chainjig.core.net import checked_url, endpoint, failure_cause, is_loopback, unlogged
from chainjig.core.run import Run, notice
from chainjig.core.secrets import keep_secret, keep_url_secret
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.errors import ProviderError, UnusableAnswerError
from chainjig.genlayer.extra import require
from chainjig.genlayer.options import nondet_mode
from chainjig.genlayer.sdk.nondet import without_fence
from chainjig.genlayer.sdk.wire import Judgement, Prompt

if TYPE_CHECKING:
    import openai

#: Studio's providers that speak OpenAI's protocol: the URL, and the variable with the key.
#: From genlayer-studio, backend/node/create_nodes/default_providers.
_KNOWN = {
    "chutesai": ("https://llm.chutes.ai", "CHUTESAI_API_KEY"),
    "heuristai": ("https://llm-gateway.heurist.xyz", "HEURISTAIAPIKEY"),
    "ionet": ("https://api.intelligence.io.solutions/api", "IONETAPIKEY"),
    "libertai": ("https://api.libertai.io", "LIBERTAI_API_KEY"),
    "openai": ("https://api.openai.com", "OPENAIKEY"),
    "openrouter": ("https://openrouter.ai/api", "OPENROUTERAPIKEY"),
    "xai": ("https://api.x.ai", "XAI_API_KEY"),
}
_PLUGINS = (None, "openai-compatible", "ollama")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]{0,63}")
_OWN_HEADERS = (
    "host accept accept-encoding connection content-length content-type user-agent".split()
)
_VERDICT = 'Reply with a JSON object: {"reason": a short text, "result": true or false}.'
#: A node's settings (genvm-manager, lib-llm.lua). The principles' own prompts get fewer tokens.
_TEMPERATURE, _MOST_TOKENS, _MOST_PRINCIPLE_TOKENS = 0.7, 8000, 1000
#: OpenAI's reasoning models refuse those settings, so Studio has this preset for them.
_REASONING_MODEL = re.compile(r"gpt-5|o\d")
_REASONING_PRESET = {"temperature": 1, "use_max_completion_tokens": True}
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"|["{}\[\]]', re.DOTALL)
#: The whole characters at the start of a JSON string. A surrogate pair counts as one.
_WHOLE_CHARACTERS = re.compile(
    r"(?:[^\\]|\\[^u]|\\u(?!d[89ab])\w{4}|\\u\w{4}\\u\w{4})*+", re.DOTALL | re.IGNORECASE
)
#: What may finish the last member: nothing, a value, a digit, or the rest of a literal.
_ENDINGS = ("", "null", ":null", "0", "rue", "ue", "e", "alse", "lse", "se", "ull", "ll", "l")
_ADVICE = {
    401: "Check the API key",
    403: "Check what the API key may use",
    404: "Check the model's name and the URL",
    429: "The rate limit or the quota is used up: try later, or record fewer answers",
}


@dataclass(frozen=True)
class Provider:
    """A model, and how to reach it. The fields are those of a validator in Studio."""

    name: str
    model: str
    #: Parameters of each request, such as the temperature.
    config: Mapping[str, object] = field(default_factory=dict)
    plugin: str | None = None
    plugin_config: Mapping[str, object] = field(default_factory=dict, repr=False)

    @classmethod
    def of_run(cls, run: Run) -> "Provider":
        """Give the provider for `--nondet record` and `live`. With no model named, raise."""
        model = str(run.options.get("nondet_model") or os.environ.get("CHAINJIG_MODEL", ""))
        if not model:
            raise ProviderError(
                f"--nondet {nondet_mode(run)} needs a model to ask: name one with "
                "--nondet-model or CHAINJIG_MODEL, and set OPENAI_API_KEY, or OPENAI_BASE_URL "
                "for another endpoint."
            )
        return cls("openai", model)

    @property
    def follows_environment(self) -> bool:
        """Whether the OPENAI_ variables are meant for it."""
        return self.name == "openai" and not self.plugin_config.get("api_url")

    def base_url(self) -> str:
        """Give the endpoint's URL, with its version, and register any secret in it."""
        if self.plugin not in _PLUGINS:
            raise UnsupportedError(
                f"The embedded network has no plugin {self.plugin!r}. Give "
                "plugin='openai-compatible', with the provider's compatible endpoint as api_url."
            )
        if self.follows_environment and (url := os.environ.get("OPENAI_BASE_URL")):
            keep_url_secret(checked_url(url, "OPENAI_BASE_URL"))
            return url
        given = self.plugin_config.get("api_url")
        if not given and self.name not in _KNOWN:
            raise InputError(
                f"The provider {self.name!r} has no known endpoint."
                f"{did_you_mean(self.name, _KNOWN)} For any other, give api_url and "
                "api_key_env_var in its plugin_config."
            )
        url = checked_url(given or _KNOWN[self.name][0], "A validator's api_url").rstrip("/")
        keep_url_secret(url)
        # Studio's URLs stop short of the version.
        return url if re.search(r"/v\d\w*(/|$)", url.partition("://")[2]) else f"{url}/v1"

    def key_variables(self) -> list[str]:
        """Give the names of the environment variables that may hold the key, the best first."""
        named = self.plugin_config.get("api_key_env_var")
        if named == "<no-key>":
            return []
        if named is not None:
            if not isinstance(named, str) or not (
                _VARIABLE.fullmatch(named) or named in os.environ
            ):
                raise InputError(
                    "api_key_env_var takes the name of a variable, not the key itself."
                )
            return [named]
        # A provider's usual key goes to its usual endpoint only.
        if self.plugin_config.get("api_url") or self.name not in _KNOWN:
            return []
        usual = _KNOWN[self.name][1]
        return ["OPENAI_API_KEY", usual] if self.follows_environment else [usual]

    def api_key(self) -> str:
        """Give the API key. A missing one raises ProviderError, unless the server is local."""
        variables, url = self.key_variables(), self.base_url()
        for name in variables:
            if key := os.environ.get(name, "").strip():
                keep_secret(key, name)
                return key
        if variables and not is_loopback(url):
            raise ProviderError(
                f"{self.model} at {endpoint(url)} needs a key, and {variables[0]} is not set. "
                "Set it, or answer with mocks or recordings."
            )
        # The client insists on a key, and a local server ignores it.
        return "none"


def judge(provider: Provider, judgement: Judgement, timeout: float) -> bool:
    """Ask a real model for its verdict on the leader's answer. No verdict counts as false."""
    if judgement.comparative:
        task = "Decide whether the two answers are equivalent under the principle."
        labels = "principle", "first_answer", "second_answer"
    else:
        task = "Decide whether the output performs the task on the input and meets the criteria."
        labels = "task_and_criteria", "output", "input"
    parts = (
        f"<{tag}>\n{text}\n</{tag}>" for tag, text in zip(labels, judgement.texts, strict=True)
    )
    reply = _reply(provider, Prompt("\n".join(parts), "json", [], f"{task} {_VERDICT}"), timeout)
    verdict = (_object_in(reply) or {}).get("result")
    if not isinstance(verdict, bool):
        # A node votes against (genvm-manager, llm/providers.rs).
        notice(
            f"{provider.model} gave no verdict as a judge, which counts as false: "
            f"{shown(redact(reply))}"
        )
        return False
    return verdict


def ask(provider: Provider, prompt: Prompt, timeout: float) -> str:
    """Give a real model's answer to a prompt. If JSON was asked for, it must be an object."""
    reply = _reply(provider, prompt, timeout)
    # Through this protocol a node gets the text as it is, and its v0.2 executor then stops with
    # an internal error (genvm-executor, wasi/genlayer_sdk.rs). Only other protocols give `{}`.
    if prompt.response_format == "json" and _object_in(reply) is None:
        raise UnusableAnswerError(
            f"{provider.model} was asked for a JSON object, and gave: "
            f"{shorten(redact(reply), 300)}\nUse a more capable model, or mock the prompt."
        )
    return reply


def _object_in(reply: str) -> dict[str, object] | None:
    try:
        parsed = json.loads(without_fence(reply))
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def completed_json(reply: str) -> str:
    """Close a JSON object that was cut off, as a node does. Any other reply stays as it is."""
    if _object_in(reply) is not None:
        return reply
    text, closers = without_fence(reply).strip() or "{", []
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] == '"':
            whole = _WHOLE_CHARACTERS.match(text, token.end())
            assert whole is not None
            text = f'{text[: whole.end()]}"'
            break
        if token[0] in "{[":
            closers.append("}" if token[0] == "{" else "]")
        elif token[0] in "}]" and closers:
            closers.pop()
    closing = "".join(reversed(closers))
    candidates = (text.removesuffix(",") + ending + closing for ending in _ENDINGS)
    return next((whole for whole in candidates if _object_in(whole) is not None), reply)


def _reply(provider: Provider, prompt: Prompt, timeout: float) -> str:
    url, key = provider.base_url(), provider.api_key()
    require("openai", "A real LLM")
    import openai

    try:
        chat = _client(url, key, provider.follows_environment).chat.completions
        with unlogged():
            reply = chat.create(model=provider.model, timeout=timeout, **_request(provider, prompt))
        # A node takes a refusal, or a model that has spent its tokens on thinking, as no text.
        text = reply.choices[0].message.content or ""
        if not isinstance(text, str):
            raise TypeError
        return completed_json(text) if prompt.response_format == "json" else text
    except openai.APITimeoutError:
        problem = f"timed out after {timeout:g} s. Try again, or raise --nondet-timeout"
    except openai.APIConnectionError as error:
        problem = f"cannot be reached ({failure_cause(error)}). Check the URL, and that it is up"
    except openai.APIStatusError as error:
        status = error.status_code
        problem = f"answered with status {status}"
        # A refusal of a key often quotes a part of it.
        if status not in (401, 403):
            said = error.body.get("message") if isinstance(error.body, dict) else error.body
            problem += f" ({shorten(redact(str(said)), 300)})"
        if status in _ADVICE:
            problem += f". {_ADVICE[status]}"
    except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError):
        problem = "did not answer as an OpenAI-compatible endpoint does. Check the URL and the key"
    # This is raised outside the handlers, so that no report shows the client's frames, whose
    # arguments hold the key.
    raise ProviderError(f"{provider.model} at {endpoint(url)} {problem}. Nothing was changed.")


@functools.cache
def _client(url: str, key: str, follows_environment: bool) -> "openai.OpenAI":
    import openai

    def keep_own_headers(request: Any) -> None:
        # The client adds headers from the environment for any URL, an Authorization too.
        for name in set(request.headers) - set(_OWN_HEADERS):
            del request.headers[name]
        request.headers["Authorization"] = f"Bearer {key}"

    transport = openai.DefaultHttpxClient(
        trust_env=not is_loopback(url),
        follow_redirects=False,
        event_hooks={"request": [] if follows_environment else [keep_own_headers]},
    )
    atexit.register(transport.close)
    return openai.OpenAI(base_url=url, api_key=key, http_client=transport)


def _request(provider: Provider, prompt: Prompt) -> dict[str, Any]:
    most_tokens = _MOST_PRINCIPLE_TOKENS if prompt.instructions else _MOST_TOKENS
    parameters: dict[str, object] = {"temperature": _TEMPERATURE, "max_tokens": most_tokens}
    if _REASONING_MODEL.match(provider.model):
        parameters |= _REASONING_PRESET
    parameters |= provider.config
    if "max_completion_tokens" in parameters:
        del parameters["max_tokens"]
    if parameters.pop("use_max_completion_tokens", False) and "max_tokens" in parameters:
        parameters["max_completion_tokens"] = parameters.pop("max_tokens")
    instructions = prompt.instructions
    if prompt.response_format == "json":
        parameters.setdefault("response_format", {"type": "json_object"})
        # OpenAI refuses that format unless a message mentions JSON.
        instructions = instructions or "Reply with one JSON object."
    content: object = prompt.text
    if prompt.images:
        content = [{"type": "text", "text": prompt.text}, *map(_image, prompt.images)]
    messages = [{"role": "system", "content": instructions}] if instructions else []
    return {"messages": [*messages, {"role": "user", "content": content}], "extra_body": parameters}


def _image(raw: bytes) -> dict[str, object]:
    kind = "png" if raw.startswith(b"\x89PNG") else "jpeg"
    url = f"data:image/{kind};base64,{base64.b64encode(raw).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
