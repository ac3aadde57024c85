"""The finding and reading of recordings in format 1, which is no longer written.

Such a file is named after a hash of its question, less what some patterns took for secrets. Those
patterns and the order of their use must therefore stay as they are here.
"""

import hashlib
import os
import re
from functools import partial
from urllib.parse import quote

from chainjig.core.run import current_run
from chainjig.core.secrets import Secrets
from chainjig.genlayer.answers.placeholders import MissingSecretError
from chainjig.genlayer.answers.questions import kind_of, lines, short_hash, texts_of
from chainjig.genlayer.answers.redaction import SECRET_VARIABLE, Secret, granted, secret_variables
from chainjig.genlayer.sdk.wire import Asked, Prompt, WebRequest

_CREDENTIAL = re.compile(
    r"(?i)api[-_]?(key|token)|(access|auth|private)[-_]?(key|token)|secret|passw|authorization|cookie"
)
_SUSPECT = re.compile(
    r"(?i)(key|token|auth|sig|signature|app_?id|pass|pwd|credentials?|session|jwt)$"
)
_PLAIN_HEADERS = "accept", "accept-language", "content-type", "user-agent"
_SETTINGS = "private key", "part of a URL"
_LOGIN = re.compile(r"(?<=://)[^/\s?#\"'<>]+(?=@)")
_PARAMETER = re.compile(r"(?:^|[?&;])([\w.-]{1,60})=([^&#\s\"'<>]+)")
_MEMBER = re.compile(r'"([\w.-]{1,60})"\s*:\s*"([^"\\<]+)"')


def _carried(scope: object) -> dict[str, str]:
    """Make a scope's table of the credentials that its requests have carried, with placeholders."""
    return {}


class OldQuestion:
    """A question as format 1 kept it. Each request leaves its credentials for later questions."""

    salt = ""

    def __init__(self, asked: Asked, model: str | None) -> None:
        run = current_run()
        self._earlier = run.scope.part(_carried)
        settings = run.part(Secrets).names.items()
        names = {value: name for value, name in settings if name in _SETTINGS or name in os.environ}
        names |= {value: name for value, name in secret_variables().items() if len(value) >= 8}
        self._standing = {value: f"<hidden {name}>" for value, name in names.items()}
        self._found: dict[str, str] = {}
        self._short: dict[str, str] = {}
        self._suspects: list[str] = []
        #: Whether the hash leaves out a value, so that the file may be another question's.
        self.is_vague = False
        fields: dict[str, object]
        if isinstance(asked, WebRequest):
            self.title, fields = self._request(asked)
        else:
            texts = {name: self._learn(text) for name, text in texts_of(asked).items()}
            self.title = next(iter(texts.values()))
            fields = {name: lines(text) for name, text in texts.items()}
            fields |= {"model": model} if model else {}
        if isinstance(asked, Prompt):
            images = [hashlib.sha256(image).hexdigest() for image in asked.images]
            fields |= {"format": asked.response_format} | ({"images": images} if images else {})
        self.kind, self.fields = kind_of(asked), fields
        self.digest = short_hash([self.kind, fields, self._suspects])

    def reveal(self, text: str) -> str:
        """Fill every placeholder, or raise MissingSecretError."""
        if "hidden" not in text:
            return text
        known = self._earlier | self._standing | self._short | self._found
        values = {placeholder: value for value, placeholder in known.items()}

        def fill(found: re.Match[str]) -> str:
            name = found[1]
            marks = SECRET_VARIABLE, _CREDENTIAL, _SUSPECT
            is_ours = name in _SETTINGS or any(mark.search(name) for mark in marks)
            is_missing = is_ours and found[0] not in values
            self.is_vague |= is_missing or found[0] in self._standing.values()
            if is_missing:
                raise MissingSecretError(name)
            return values.get(found[0], found[0])

        for token in re.findall("hidden-token-[0-9a-f]{12}", text):
            current_run().part(granted).setdefault(token, Secret("token", token, stand_in=token))
        return re.sub(r"<hidden ([\w. -]+)>", fill, text)

    def _request(self, request: WebRequest) -> tuple[str, dict[str, object]]:
        headers = {}
        for name in sorted(request.headers, key=str.lower):
            value, name = request.headers[name].decode("latin-1"), name.lower()
            bare = value.rpartition(" ")[2] if "auth" in name else value
            headers[name] = self._hide(value) if name in _PLAIN_HEADERS else self._take(name, bare)
        url = self._learn(request.url)
        body = self._learn((request.body or b"").decode(errors="backslashreplace"), is_body=True)
        url = self._hide(url)
        for value, placeholder in self._found.items():
            name = placeholder[1:-1].split(" ")[1]
            is_key = _SUSPECT.search(name) and re.match(r"(?!0x)(?=.*\d).{16}", value)
            if is_key or _CREDENTIAL.search(name):
                self._earlier.setdefault(value, _numbered(name, self._earlier))
        fields = {"method": request.method, "url": url, "render": request.render}
        given = {**fields, "headers": headers, "body": lines(body)}
        title = url.partition("://")[2].partition("?")[0]
        return title, {name: value for name, value in given.items() if value}

    def _learn(self, text: str, *, is_body: bool = False) -> str:
        text = _LOGIN.sub(self._login, text)
        text = _PARAMETER.sub(partial(self._field, on_suspicion=True), text)
        text = _MEMBER.sub(partial(self._field, on_suspicion=is_body), text)
        for value, placeholder in self._earlier.items():
            is_new = value not in self._found and value not in self._standing
            if is_new and value in text and not _CREDENTIAL.search(placeholder):
                self._suspects.append(value)
        return self._hide(text)

    def _hide(self, text: str) -> str:
        placeholders = self._earlier | self._standing | self._found
        for value in sorted(placeholders, key=len, reverse=True):
            for form in value, quote(value, safe="", errors="replace"):
                self.is_vague |= form in text and value not in self._suspects
                text = text.replace(form, placeholders[value])
        return text

    def _login(self, found: re.Match[str]) -> str:
        user, _, password = found[0].partition(":")
        self._take("user", user)
        self._take("password", password)
        return "<hidden login>"

    def _field(self, found: re.Match[str], *, on_suspicion: bool) -> str:
        name, value = found.groups()
        if not (_CREDENTIAL.search(name) or (on_suspicion and _SUSPECT.search(name))):
            return found[0]
        start, end = (at - found.start() for at in found.span(2))
        return found[0][:start] + self._take(name, value) + found[0][end:]

    def _take(self, name: str, value: str) -> str:
        if not _CREDENTIAL.search(name):
            self._suspects.append(self._standing.get(value, value))
        self.is_vague |= value not in self._suspects
        if len(value) < 8:
            self._short[value] = f"<hidden {name}>"
        elif value not in self._found:
            self._found[value] = _numbered(name, self._found)
        return f"<hidden {name}>"


def _numbered(name: str, taken: dict[str, str]) -> str:
    taken_already = sum(placeholder.startswith(f"<hidden {name}") for placeholder in taken.values())
    return f"<hidden {name} {taken_already + 1}>" if taken_already else f"<hidden {name}>"
