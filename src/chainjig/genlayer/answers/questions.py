"""A contract's questions and their answers, in the form that recordings keep."""

import base64
import hashlib
import json
import re
from typing import Any, NamedTuple

from chainjig.genlayer.answers.redaction import Secrets
from chainjig.genlayer.sdk.wire import Judgement, Prompt, WebAnswer, WebRequest

#: A response's headers that hand out credentials.
_GRANTS = re.compile(r"cookie|authenticat|authorization|token|key|secret|session")


class Question(NamedTuple):
    """It holds no secret, other than in `secrets`."""

    #: "prompt", "judge" or "web".
    kind: str
    fields: dict[str, Any]
    #: What a file's name starts with.
    title: str
    secrets: Secrets

    @property
    def digest(self) -> str:
        identity = json.dumps([self.kind, self.fields, self.secrets.suspects], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:16]


def lines(text: str) -> str | list[str]:
    """Several lines are kept as a list, for people to read and for diffs."""
    return text.split("\n") if "\n" in text else text


def joined(stored: Any) -> str:
    return stored if isinstance(stored, str) else "\n".join(_expect(stored, list))


def prompt_question(prompt: Prompt, model: str | None) -> Question:
    secrets = Secrets()
    text = secrets.learn(prompt.text)
    images = [hashlib.sha256(image).hexdigest() for image in prompt.images]
    fields = {"prompt": lines(text), "format": prompt.response_format}
    return Question("prompt", fields | _given(images=images, model=model), text, secrets)


def judge_question(judgement: Judgement, model: str | None) -> Question:
    secrets = Secrets()
    texts = [secrets.learn(text) for text in judgement.texts]
    names = ("principle", "leader", "validator")
    if not judgement.comparative:
        names = ("task", "leader", "input")
    fields = dict(zip(names, map(lines, texts), strict=True))
    return Question("judge", fields | _given(model=model), texts[0], secrets)


def web_question(request: WebRequest) -> Question:
    secrets = Secrets()
    headers, url = secrets.learn_headers(request.headers), secrets.learn(request.url)
    body = secrets.learn((request.body or b"").decode(errors="backslashreplace"), is_request=True)
    fields = _given(
        method=request.method,
        url=secrets.hide(url),
        render=request.render,
        headers=headers,
        body=lines(body),
    )
    return Question("web", fields, fields["url"].partition("://")[2].partition("?")[0], secrets)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def stored_page(answer: WebAnswer, secrets: Secrets) -> dict[str, Any]:
    headers = {
        name: "<hidden>" if _GRANTS.search(name) else secrets.hide(value.decode("latin-1"))
        for name, value in answer.headers.items()
    }
    try:
        body = {"body": lines(secrets.hide(answer.body.decode()))}
    except UnicodeDecodeError:
        hidden = secrets.hide(answer.body.decode(errors="surrogateescape"))
        body = {"body_base64": base64.b64encode(hidden.encode(errors="surrogateescape")).decode()}
    return {"status": answer.status, "headers": headers} | body


def read_answer(question: Question, stored: Any) -> Any:
    """Text, a verdict, a WebAnswer, or for a URL that was down the reason as text."""
    reveal = question.secrets.reveal
    if question.kind == "prompt":
        return reveal(joined(stored))
    if question.kind == "judge":
        return _expect(stored, bool)
    if "outage" in _expect(stored, dict):
        return _expect(stored["outage"], str)
    if "body_base64" in stored:
        body = base64.b64decode(stored["body_base64"]).decode(errors="surrogateescape")
    else:
        body = joined(stored["body"])
    headers = _expect(stored.get("headers", {}), dict)
    return WebAnswer(
        _expect(stored["status"], int),
        {name: reveal(_expect(value, str)).encode("latin-1") for name, value in headers.items()},
        reveal(body).encode(errors="surrogateescape"),
    )


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{kind.__name__} was expected where it has {type(value).__name__}")
    return value
