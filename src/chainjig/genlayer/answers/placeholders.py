"""Placeholders, which take the secrets out of a recording's texts and put them back.

`<hidden NAME>` stands for a value, and `<hidden NAME:json>` for that value in an encoding. Every
other spelling is encrypted under the value itself, so only that value restores it. `<hidden >`
stands for the text "<hidden", so no text can be mistaken for a placeholder.
"""

import base64
import functools
import hashlib
import html
import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import quote, quote_plus

from chainjig.core.run import current_run
from chainjig.core.secrets import SHORTEST, spellings
from chainjig.genlayer.answers.credentials import Field, bytes_of, text_of
from chainjig.genlayer.answers.redaction import STAND_IN, Secret, granted

_UNGUESSABLE = 32
_PLACEHOLDER = re.compile(r"<hidden ([^<>:]*)(?::([\w=-]+))?>")
_ENCODINGS: dict[str, Callable[[str], str]] = {
    "": str,
    "json": lambda value: json.dumps(value)[1:-1],
    "percent": lambda value: quote(bytes_of(value), safe=""),
    "path": lambda value: quote(bytes_of(value)),
    "form": lambda value: quote_plus(bytes_of(value)),
    "html": html.escape,
    "base64": lambda value: base64.b64encode(bytes_of(value)).decode(),
}


class MissingSecretError(Exception):
    """A placeholder cannot be filled. Its argument is the placeholder's name."""


@functools.lru_cache(maxsize=1024)
def _key(value: str, salt: str) -> bytes:
    """Hash a secret slowly on purpose, so that a weak password cannot be guessed cheaply."""
    salted = f"chainjig {salt}".encode(errors="replace")
    # A long value cannot be guessed, and a page may have hundreds of them in its links.
    cost = 2**14 if len(value) < _UNGUESSABLE else 2**8
    return hashlib.scrypt(bytes_of(value), salt=salted, n=cost, r=8, p=1, dklen=32)


def with_stand_ins(value: str) -> str:
    """Give a value as a replay would have it, where each granted token is a made-up one."""
    for token in current_run().part(granted).values():
        if token.stand_in and len(token.value) >= SHORTEST:
            value = value.replace(token.value, token.stand_in)
    return value


def fingerprint(secret: Secret, salt: str) -> str:
    """Give the short text that tells a secret from others in a recording, without revealing it."""
    value = secret.stand_in or with_stand_ins(secret.value)
    if re.fullmatch(f"{STAND_IN}[0-9a-f]{{12}}", value):
        return value
    return hashlib.sha256(_key(value, salt)).hexdigest()[:16]


class Hider:
    """The hiding of secrets in the texts of one recording, which names each placeholder."""

    def __init__(
        self,
        known: Mapping[str, Secret],
        salt: str,
        named: Mapping[str, Secret] | None = None,
        taken: Iterable[str] = (),
    ) -> None:
        """Start from the `known` secrets.

        `named` are the question's own, and `taken` the names that the file already has.
        """
        #: The secrets that have been hidden, by the names of their placeholders.
        self.secrets = dict(named or {})
        own = {
            secret.value: secret
            for secret in self.secrets.values()
            if len(secret.value) >= SHORTEST
        }
        self._known, self._salt, self._taken = {**known, **own}, salt, set(taken)
        #: For each placeholder of a question, its text if that was an escaped form, or else "".
        self.escaped: list[str] = []

    def in_question(self, text: str, fields: Iterable[tuple[Field, Secret]]) -> str:
        """Hide the secrets in a question's text.

        Each field gets its own name, since two keys may both be "dummy" in a replay.
        """

        def describe(secret: Secret, spelt: str, is_field: bool) -> str:
            # A replay has a made-up token, which needs no escapes where the real one did.
            is_granted = secret.stand_in or STAND_IN in with_stand_ins(secret.value)
            self.escaped.append("" if is_field or is_granted or spelt == secret.value else spelt)
            return self._name(secret, is_field)

        return self._hide(text, fields, describe)

    def in_answer(self, text: str, fields: Iterable[tuple[Field, Secret]] = ()) -> str:
        """Hide the secrets in an answer's text. Each placeholder says how its value was spelt."""
        return self._hide(text, fields, lambda secret, spelt, _: self._spelling(secret, spelt))

    def _hide(
        self,
        text: str,
        fields: Iterable[tuple[Field, Secret]],
        describe: Callable[[Secret, str, bool], str],
    ) -> str:
        places = [(field.start, field.end, secret, True) for field, secret in fields]
        for value, secret in self._known.items():
            whole = _ENCODINGS["base64"](value)
            for found in spellings(value).finditer(text):
                start, end = found.span()
                end = start + len(whole) if text.startswith(whole, start) else end
                places.append((start, end, secret, False))
        places.sort(key=lambda place: (place[0], -place[1], not place[2].is_replaceable))
        pieces: list[str] = []
        done, begun = 0, -1
        for start, end, secret, is_field in places:
            if start < done < end:
                # Two secrets overlap, so the rest of the second is a secret of its own.
                start, secret = done, Secret(secret.name, text[done:end])
            if start >= done and start > begun:
                placeholder = f"<hidden {describe(secret, text[start:end], is_field)}>"
                pieces += text[done:start].replace("<hidden", "<hidden >"), placeholder
                begun, done = start, end
        return "".join(pieces) + text[done:].replace("<hidden", "<hidden >")

    def _name(self, secret: Secret, is_new: bool) -> str:
        for name, named in self.secrets.items():
            if named.value == secret.value and not is_new:
                return name
        is_telling = any(spellings(value).search(secret.name) for value in self._known)
        stem = "value" if is_telling else plain_name(secret.name)
        names = itertools.chain([stem], (f"{stem} {number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in self.secrets and name not in self._taken)
        self.secrets[name] = secret
        return name

    def _spelling(self, secret: Secret, spelt: str) -> str:
        name = self._name(secret, is_new=False)
        for encoding, encode in _ENCODINGS.items():
            if encode(secret.value) == spelt:
                return f"{name}:{encoding}" if encoding else name
        from nacl.secret import SecretBox

        sealed = SecretBox(_key(secret.value, self._salt)).encrypt(bytes_of(spelt))
        return f"{name}:{base64.urlsafe_b64encode(sealed).decode()}"


def plain_name(name: str) -> str:
    """Give a field's name in the form that a placeholder can hold."""
    return re.sub(r"[^\w.-]+", "_", name).strip("_") or "value"


def reveal(text: str, value_of: Callable[[str], str], salt: str) -> str:
    """Fill every placeholder, or raise MissingSecretError."""

    def fill(placeholder: re.Match[str]) -> str:
        name, encoding = placeholder[1], placeholder[2] or ""
        if not name:
            return "<hidden"
        value = value_of(name)
        if encoding in _ENCODINGS:
            return _ENCODINGS[encoding](value)
        from nacl.exceptions import CryptoError
        from nacl.secret import SecretBox

        try:
            return text_of(SecretBox(_key(value, salt)).decrypt(base64.urlsafe_b64decode(encoding)))
        except CryptoError:
            if value.startswith(STAND_IN):
                return value
        raise MissingSecretError(name)

    return _PLACEHOLDER.sub(fill, text)
