"""The secrets that a run knows of, and messages that leave them out.

A secret is known because a variable holds it, a request carried it, or a response granted it.
"""

import functools
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from chainjig.core.errors import printable, shorten
from chainjig.core.run import current_run
from chainjig.core.secrets import SHORTEST, Secrets, hide, keep_secret, spellings
from chainjig.genlayer.sdk.wire import WebAnswer, WebRequest

# The patterns of `credentials` take as long to compile as 20 tests to run, so it is imported where
# it is needed.
if TYPE_CHECKING:
    from chainjig.genlayer.answers.credentials import Field

SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|PASSWORD)(_?\d+)?$|PRIVATE_KEY|SECRET", re.IGNORECASE)
#: What a made-up token starts with.
STAND_IN = "stand-in-"
#: The look of a key. Unlike a word, a date or an address, it mixes many letters and digits.
_KEY_LIKE = re.compile(r"(?!0x[0-9a-f]{40}$)(?=.*\d)(?=.*[a-z])\S{12}", re.IGNORECASE)
#: A name that source code sets to a text, with or without a type between them.
_ASSIGNMENT = re.compile(r"""\b(\w{1,200}+)(?: *: *\w+)? *= *["']([^"'\s]+)["']""")


class Secret(NamedTuple):
    """A value that recordings and messages must leave out, and what is known of it."""

    name: str
    value: str
    #: Whether a question may count as the same with another value, as with another API key.
    is_replaceable: bool = False
    #: The environment variable that holds it.
    variable: str | None = None
    #: For a token that a response granted, the made-up one that a replay gives.
    stand_in: str | None = None


def sent(scope: object) -> dict[str, Secret]:
    """Make a scope's table of the credentials that its requests have carried, by value."""
    return {}


def granted(run: object) -> dict[str, Secret]:
    """Make a run's table of the tokens that its contracts got, real or made up, by value."""
    return {}


def _learned(scope: object) -> set[object]:
    return set()


@functools.lru_cache(maxsize=4)
def _secret_names(names: tuple[str, ...]) -> list[str]:
    return sorted(filter(SECRET_VARIABLE.search, names), reverse=True)


def secret_variables() -> dict[str, str]:
    """Give the names of the variables that may hold a secret, by value."""
    return {os.environ[name]: name for name in _secret_names(tuple(os.environ))}


def _in_variables() -> dict[str, Secret]:
    from chainjig.genlayer.answers.credentials import names_credential

    found = {}
    for text, name in secret_variables().items():
        value = text.strip()
        is_key = _KEY_LIKE.match(value) or (names_credential(name) and not value.isalpha())
        found[value] = Secret(name, value, bool(is_key), name)
    return found


def known_secrets() -> dict[str, Secret]:
    """Give the secrets to look for in any text, by value."""
    run = current_run()
    # Another test's password may be a plain word, which must not change this test's questions.
    names = run.part(Secrets).names
    known = {
        value: Secret(name, value, is_replaceable=name == "private key")
        for value, name in names.items()
        if _KEY_LIKE.match(value) or name in os.environ
    }
    known |= _in_variables() | run.scope.part(sent)
    for value, token in run.part(granted).items():
        if value in names or value == token.stand_in:
            known[value] = token
    return {value: secret for value, secret in known.items() if len(value) >= SHORTEST}


def secret_in(field: "Field", text: str, known: Mapping[str, Secret], *, is_sent: bool) -> Secret:
    """Describe a field's value. Only where it `is_sent` does its name make it a credential."""
    from chainjig.genlayer.answers.credentials import names_credential

    raw = text[field.start : field.end]
    holder = next((held for held in map(_in_variables().get, (field.value, raw)) if held), None)
    source = holder or known.get(field.value)
    is_replaceable = is_sent and names_credential(field.name)
    if source is not None and (holder or not is_sent):
        is_replaceable = is_replaceable or source.is_replaceable
    return Secret(field.name, field.value, is_replaceable, holder.name if holder and raw else None)


def learn_request(request: WebRequest) -> None:
    """Note a request's credentials, as a response may echo one, and from there it gets anywhere."""
    from chainjig.genlayer.answers.credentials import may_have_fields, parts_of

    if not (request.headers or request.body or may_have_fields(request.url)):
        return
    scope = current_run().scope
    # Each node sends the same request.
    same = request.url, request.body, *request.headers.items()
    if same in scope.part(_learned):
        return
    scope.part(_learned).add(same)
    for text, fields in parts_of(request).values():
        for field in fields:
            if len(field.value) < SHORTEST:
                continue
            secret = secret_in(field, text, {}, is_sent=True)
            if secret.is_replaceable or _KEY_LIKE.match(secret.value):
                scope.part(sent).setdefault(secret.value, secret)
                keep_secret(secret.value, secret.name)


def learn_response(request: WebRequest, page: WebAnswer) -> None:
    """Note the tokens that a live response hands out, as in OAuth or with a cookie."""
    from chainjig.genlayer.answers.credentials import granted_fields, parts_of, text_of

    tokens = current_run().part(granted)
    own = [field.value for _, fields in parts_of(request).values() for field in fields]
    echoes = {*own, *known_secrets()}
    for header, raw in [("", page.body), *page.headers.items()]:
        for field in granted_fields(text_of(raw), header):
            if field.value in echoes:
                continue
            stand_in = STAND_IN + os.urandom(6).hex()
            tokens.setdefault(field.value, Secret(field.name, field.value, stand_in=stand_in))
            # A cookie may hold a setting, whose value is to stay where the page has it.
            is_login = re.search("(?i)sess|sid|auth|token|key|secret", field.name)
            if is_login or _KEY_LIKE.match(field.value):
                keep_secret(field.value, field.name)


def redact(text: str) -> str:
    """Make text fit for a message: with no secret, and nothing that a terminal would act on."""
    from chainjig.genlayer.answers.credentials import fields_in_text, names_credential

    fields = [
        field for field in fields_in_text(text) if field.value and "<hidden" not in field.value
    ]
    for field in fields:
        # In other text, such a field may hold a word like "required".
        if names_credential(field.name) and not field.value.isalpha():
            keep_secret(field.value, field.name)
    for value, secret in _in_variables().items():
        if len(value) >= SHORTEST and spellings(value).search(text):
            keep_secret(value, secret.name)
    pieces: list[str] = []
    done = 0
    for field in sorted(fields, key=lambda field: (field.start, -field.end)):
        if field.start >= done:
            pieces += text[done : field.start], f"<hidden {field.name}>"
        done = max(done, field.end)
    return printable(hide("".join(pieces) + text[done:]))


def keep_assigned_keys(source: str) -> None:
    """Make known each key that source code assigns to a name such as `API_KEY`."""
    for name, value in _ASSIGNMENT.findall(source):
        if SECRET_VARIABLE.search(name) and _KEY_LIKE.match(value):
            keep_secret(value, name)


def quoted(prompt: str) -> str:
    """Quote a prompt for a message: redacted, indented, and on lines of its own."""
    return f"\n{shorten(redact(prompt.strip()), 2000)}".replace("\n", "\n    ")
