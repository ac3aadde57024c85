"""A contract's question, in the form that a recording keeps: its texts, less their secrets."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from chainjig.core.secrets import SHORTEST, keep_secret, spellings
from chainjig.genlayer.answers.credentials import Field, fields_in_text, names_credential, parts_of
from chainjig.genlayer.answers.llm import Provider
from chainjig.genlayer.answers.placeholders import Hider
from chainjig.genlayer.answers.redaction import Secret, known_secrets, secret_in
from chainjig.genlayer.sdk.wire import Asked, Embedding, Judgement, Prompt, WebRequest

#: A text of several lines is kept as a list, for people to read and for diffs.
Lines = str | list[str]

_MOST_FORMS = 16
_KINDS = {Prompt: "prompt", Judgement: "judge", WebRequest: "web", Embedding: "embedding"}


@dataclass(frozen=True)
class Question:
    """A question, with its secrets kept apart from its fields.

    Two are the same only if their fields are, and their secrets as they were spelt.
    """

    #: The kind of question: "prompt", "judge", "web" or "embedding".
    kind: str
    fields: dict[str, Lines]
    #: The words that a file's name starts with.
    title: str
    #: What the fields leave out, by the names of its placeholders.
    secrets: dict[str, Secret] = field(repr=False)
    #: The text that sets the fingerprints of one host's secrets apart from another's.
    salt: str
    #: How each placeholder was spelt. It is empty unless a secret was escaped or in base64.
    escaped: list[str] = field(repr=False)

    @cached_property
    def digest(self) -> str:
        """The hash of the kind and the fields, which is a part of the file's name."""
        return short_hash([self.kind, self.fields])

    @property
    def identity(self) -> tuple[str, ...]:
        """A key that tells this question from any other.

        It holds the secrets themselves, so it must stay in memory.
        """
        return self.digest, *(secret.value for secret in self.secrets.values()), *self.escaped


def short_hash(data: object) -> str:
    """Give 16 hex digits of the hash of some JSON data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def lines(text: str) -> Lines:
    """Give a text as a recording keeps it: as a list, if it has several lines."""
    return text.split("\n") if "\n" in text else text


def kind_of(asked: Asked) -> str:
    """Give the word for a question's kind in a recording, such as "web"."""
    return _KINDS[type(asked)]


def texts_of(asked: Prompt | Judgement | Embedding) -> dict[str, str]:
    """Give what a model is shown, by the names that a recording gives the parts."""
    if isinstance(asked, Prompt):
        return {"prompt": asked.text}
    if isinstance(asked, Embedding):
        return {"text": asked.text, "embeddings_model": asked.model}
    first, last = ("principle", "validator") if asked.comparative else ("task", "input")
    return {first: asked.rule, "leader": asked.leader_answer, last: asked.evidence}


def forms_of(asked: Asked, provider: Provider | None) -> Iterator[Question]:
    """Give a question as it is recorded here, and then as machines with fewer secrets would."""
    if isinstance(asked, Embedding):
        # Every node has the same embeddings model, whichever LLM it asks.
        provider = None
    parts, settings = _parts(asked, provider)
    is_sent, known = isinstance(asked, WebRequest), known_secrets()
    salt = (urlsplit(asked.url).hostname or "") if isinstance(asked, WebRequest) else "llm"
    described = {
        name: [(found, secret_in(found, text, known, is_sent=is_sent)) for found in fields]
        for name, (text, fields) in parts.items()
    }
    if provider and not is_sent and (url := str(provider.plugin_config.get("api_url") or "")):
        # One model name may mean two models at two URLs, and one URL may differ between machines.
        parts["api_url"] = url, []
        secret = Secret("api_url", url, is_replaceable=True)
        described["api_url"] = [(Field("", url, 0, len(url)), secret)]
    own = {secret.value: secret for fields in described.values() for _, secret in fields}
    present = [
        secret
        for value, secret in (own | known).items()
        if len(value) >= SHORTEST
        and any(spellings(value).search(text) for text, _ in parts.values())
    ]
    for secret in present:
        if secret.variable or names_credential(secret.name):
            keep_secret(secret.value, secret.variable or secret.name)
    sizes = range(len(present), -1, -1)
    choices = (choice for size in sizes for choice in itertools.combinations(present, size))
    for choice in itertools.islice(choices, _MOST_FORMS):
        hider = Hider({secret.value: secret for secret in choice}, salt)
        hidden = {name: hider.in_question(parts[name][0], described[name]) for name in parts}
        title = next(iter(hidden.values()))
        if isinstance(asked, WebRequest):
            title = title.partition("://")[2].partition("?")[0]
            hidden = {"method": asked.method} | hidden
        fields = {name: lines(text) for name, text in (hidden | settings).items()}
        escaped = hider.escaped if any(hider.escaped) else []
        yield Question(kind_of(asked), fields, title, hider.secrets, salt, escaped)


def _parts(
    asked: Asked, provider: Provider | None
) -> tuple[dict[str, tuple[str, list[Field]]], dict[str, str]]:
    """Give the texts that may hold secrets, with their fields, and the settings, which do not."""
    if isinstance(asked, WebRequest):
        waits = "yes" if asked.waits else None
        return parts_of(asked), _given(render=asked.render, waits=waits)
    texts, settings = texts_of(asked), {}
    if isinstance(asked, Prompt):
        settings = _given(
            format=asked.response_format,
            images="\n".join(hashlib.sha256(image).hexdigest() for image in asked.images),
            # Their words are chainjig's own, and may change with no need to record again.
            instructions="yes" if asked.instructions else None,
        )
    if provider is not None:
        settings |= _given(provider=provider.name, model=provider.model)
        texts |= _given(config=_as_json(provider.config))
    return {name: (text, fields_in_text(text)) for name, text in texts.items()}, settings


def _as_json(config: Mapping[str, object]) -> str | None:
    return json.dumps(config, sort_keys=True) if config else None


def _given(**settings: str | None) -> dict[str, str]:
    return {name: value for name, value in settings.items() if value}
