"""Keeps keys and credentials out of messages and recordings.

Each secret gives way to a placeholder. A recording can thus be replayed with another key, and a
response that echoes the key still reaches the contract whole.
"""

import os
import re
from collections.abc import Mapping
from functools import partial
from urllib.parse import quote, urlsplit

from chainjig.core.errors import shorten
from chainjig.core.run import current_run
from chainjig.genlayer.options import credentials

_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|PASSWORD)(_?\d+)?$|PRIVATE_KEY|SECRET", re.IGNORECASE)
#: Names whose values are credentials, and so never tell one question from another.
_CREDENTIAL = re.compile(
    r"api[-_]?(key|token)|(access|auth|private)[-_]?(key|token)|secret|passw|authorization|cookie",
    re.IGNORECASE,
)
#: Names whose values may be: `token=` carries a coin as often as a password.
_SUSPECT = re.compile(
    r"(key|token|auth|sig|signature|app_?id|pass|pwd|credentials?|session|jwt)$", re.IGNORECASE
)
_PLAIN_HEADERS = ("accept", "accept-language", "content-type", "user-agent")
_USER_INFO = re.compile(r"(?<=://)[^/\s?#\"'<>]+(?=@)")
_PARAMETER = re.compile(r"(?:^|[?&;])([\w.-]{1,60})=([^&#\s\"'<>]+)")
_JSON_FIELD = re.compile(r'"([\w.-]{1,60})"\s*:\s*"([^"\\<]+)"')
#: A shorter value turns up in other text by chance, so it is hidden only where it was found.
_DISTINCTIVE = 8
#: Unlike the name of a coin or the address of a token.
_KEY_LIKE = re.compile(r"(?!0x)(?=.*\d).{16}")

#: Secrets that no variable holds, such as the keys in a configuration file.
_KNOWN: dict[str, str] = {}


def keep_secret(value: str, name: str) -> None:
    if len(value) >= _DISTINCTIVE:
        _KNOWN.setdefault(value, f"<hidden {name}>")


class Secrets:
    """Those of the environment, and those in the texts and headers that it has been shown."""

    def __init__(self, earlier: Mapping[str, str] | None = None) -> None:
        """`earlier` are those of past requests: by default this test's, so that no other test
        changes how a question is recorded."""
        self._earlier = current_run().scope.part(credentials) if earlier is None else earlier
        self._standing = _KNOWN | {
            value: f"<hidden {name}>"
            for name, value in sorted(os.environ.items(), reverse=True)
            if len(value) >= _DISTINCTIVE and _SECRET_VARIABLE.search(name)
        }
        self._found: dict[str, str] = {}
        #: What was hidden on suspicion alone, and still sets one question apart from another.
        self.suspects: list[str] = []

    def learn(self, text: str, *, is_request: bool = False) -> str:
        """Hide the credentials in a text's URLs and JSON, and remember them."""
        text = _USER_INFO.sub(self._user_info, text)
        text = _PARAMETER.sub(partial(self._field, True), text)
        text = _JSON_FIELD.sub(partial(self._field, is_request), text)
        for value, placeholder in self._earlier.items():
            is_new = value not in self._found and value not in self._standing
            if is_new and value in text and not _CREDENTIAL.search(placeholder):
                self.suspects.append(value)
        return self.hide(text)

    def carry_over(self) -> None:
        """A response may echo a request's credential, and from there it can get anywhere."""
        run = current_run()
        known = run.scope.part(credentials)
        for value, placeholder in self._found.items():
            name = placeholder[1:-1].split(" ")[1]
            if _CREDENTIAL.search(name) or (_SUSPECT.search(name) and _KEY_LIKE.match(value)):
                known.setdefault(value, _placeholder(name, known))
        run.part(credentials).update(known)

    def learn_headers(self, headers: Mapping[str, bytes]) -> dict[str, str]:
        shown = {}
        for name in sorted(headers, key=str.lower):
            value, name = headers[name].decode("latin-1"), name.lower()
            # A server would echo `Bearer x` as `x`.
            secret = value.rpartition(" ")[2] if "auth" in name else value
            shown[name] = self.hide(value) if name in _PLAIN_HEADERS else self._take(name, secret)
        return shown

    def hide(self, text: str) -> str:
        placeholders = {**self._earlier, **self._standing, **self._found}
        for value in sorted(placeholders, key=len, reverse=True):
            for form in value, quote(value, safe="", errors="replace"):
                text = text.replace(form, placeholders[value])
        return text

    def reveal(self, text: str) -> str:
        for known in self._found, self._standing, self._earlier:
            for value, placeholder in known.items():
                text = text.replace(placeholder, value)
        return text

    def _user_info(self, found: re.Match[str]) -> str:
        user, _, password = found[0].partition(":")
        self._take("user", user)
        self._take("password", password)
        return "<hidden login>"

    def _field(self, on_suspicion: bool, found: re.Match[str]) -> str:
        name, value = found.groups()
        if not (_CREDENTIAL.search(name) or (on_suspicion and _SUSPECT.search(name))):
            return found[0]
        start, end = (at - found.start() for at in found.span(2))
        return found[0][:start] + self._take(name, value) + found[0][end:]

    def _take(self, name: str, value: str) -> str:
        if not _CREDENTIAL.search(name):
            self.suspects.append(self._standing.get(value, value))
        if len(value) >= _DISTINCTIVE and value not in self._found:
            self._found[value] = _placeholder(name, self._found)
        return f"<hidden {name}>"


def _placeholder(name: str, taken: Mapping[str, str]) -> str:
    twins = sum(known.startswith(f"<hidden {name}") for known in taken.values())
    return f"<hidden {name}{f' {twins + 1}' if twins else ''}>"


def redact(text: str) -> str:
    return Secrets(current_run().part(credentials)).learn(text)


def quoted(prompt: str) -> str:
    """A prompt for a message: indented, on lines of its own."""
    return f"\n{shorten(redact(prompt.strip()), 2000)}".replace("\n", "\n    ")


def endpoint(url: str) -> str:
    """A service's URL for a message. Hosted ones put the key anywhere after the host."""
    parts = urlsplit(url)
    path = parts.path if re.fullmatch(r"(/(api|rpc|v\d))*/?", parts.path) else "/..."
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"


def secrets_of_endpoint(url: str) -> None:
    """For error texts in which a service repeats its own URL."""
    parts = urlsplit(url)
    for piece in re.split(r"[/?&=]", f"{parts.password or ''}/{parts.path}?{parts.query}"):
        if re.search(r"\d", piece) or piece == parts.password:
            keep_secret(piece, "part of a URL")
