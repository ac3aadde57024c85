"""Which LLM to ask, and where."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from chainjig.core.errors import InputError, UnsupportedError, did_you_mean
from chainjig.core.net import checked_url, endpoint, is_loopback
from chainjig.core.run import Run
from chainjig.core.secrets import keep_secret, keep_url_secret
from chainjig.genlayer.errors import ProviderError
from chainjig.genlayer.options import nondet_mode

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


@dataclass(frozen=True)
class Provider:
    name: str
    model: str
    #: Parameters of each request, such as the temperature.
    config: Mapping[str, object] = field(default_factory=dict)
    plugin: str | None = None
    plugin_config: Mapping[str, object] = field(default_factory=dict, repr=False)

    @classmethod
    def of_run(cls, run: Run) -> "Provider":
        """The one that answers under `--nondet record` and `live`."""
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
