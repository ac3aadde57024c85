"""A recording: a JSON file with one question and its answers, named after the question.

Workers that record at once thus share no file unless they ask the same, and then take turns.
"""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from chainjig.core.errors import InputError, place
from chainjig.core.files import lock, read_versioned_json, write_atomically
from chainjig.core.run import current_run, notice
from chainjig.genlayer.answers.credentials import bytes_of, fields_in_text, granted_fields, text_of
from chainjig.genlayer.answers.format1 import OldQuestion
from chainjig.genlayer.answers.placeholders import (
    Hider,
    MissingSecretError,
    fingerprint,
    plain_name,
    reveal,
)
from chainjig.genlayer.answers.questions import Question, lines, short_hash
from chainjig.genlayer.answers.redaction import STAND_IN, Secret, granted, known_secrets, sent
from chainjig.genlayer.sdk.wire import WebAnswer

T = TypeVar("T")

FORMAT = 2
_REMEDY = "Mend it, or delete it and run with --nondet record."


class Outage(NamedTuple):
    reason: str


Answer = str | bool | WebAnswer | Outage


class Hidden(NamedTuple):
    """What a recording says of the value behind a placeholder."""

    fingerprint: str
    variable: str | None = None
    #: Whether a replay may use another value.
    replaceable: bool = False


def stem_of(question: Question | OldQuestion) -> str:
    words = re.findall(r"[a-z0-9]+", question.title[:200].lower())
    return "-".join([question.kind, *words])[:48].rstrip("-") + f"-{question.digest}"


def path_of(folder: Path, question: Question) -> Path:
    """Questions that differ only in their secrets have the same name up to a second hash."""
    prints = [fingerprint(secret, question.salt) for secret in question.secrets.values()]
    ending = f"-{short_hash(prints)}.json" if prints else ".json"
    return folder / (stem_of(question) + ending)


@dataclass
class Recording:
    path: Path
    kind: str
    question: dict[str, object]
    hidden: dict[str, Hidden] = field(default_factory=dict)
    #: In their stored form.
    answers: list[object] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    #: Whether the run that recorded it was cut short. Too few answers would agree too easily.
    is_unfinished: bool = False

    @classmethod
    def begin(cls, path: Path, question: Question) -> Self:
        recording = cls(path, question.kind, dict(question.fields), is_unfinished=True)
        for name, secret in question.secrets.items():
            stored = fingerprint(secret, question.salt)
            recording.hidden[name] = Hidden(stored, secret.variable, secret.is_replaceable)
        return recording

    @classmethod
    def load(cls, path: Path, question: Question | OldQuestion | None = None) -> Self:
        recording = cls.from_json(path, read_versioned_json(path, FORMAT, _REMEDY))
        names = question.secrets.keys() if isinstance(question, Question) else set()
        if question and (recording.question != question.fields or names - recording.hidden.keys()):
            raise _damaged(path, "its question was edited")
        return recording

    @classmethod
    def from_json(cls, path: Path, content: object) -> Self:
        try:
            document = _expect(content, dict)
            hidden = {
                name: Hidden(
                    _expect(entry["fingerprint"], str),
                    _expect(entry.get("variable", ""), str) or None,
                    entry.get("replaceable") is True,
                )
                for name, entry in _expect(document.get("hidden", {}), dict).items()
            }
            return cls(
                path,
                str(document.get("kind")),
                _expect(document["question"], dict),
                hidden,
                _expect(document["answers"], list),
                [_expect(model, str) for model in _expect(document.get("models", []), list)],
                bool(document.get("unfinished")),
            )
        except KeyError as error:
            raise _damaged(path, f"it has no {error}") from None
        except TypeError as error:
            raise _damaged(path, f"it is malformed ({error})") from None

    def save(self) -> None:
        """Write the file. The caller holds its lock."""
        hidden = {name: _given(entry._asdict()) for name, entry in self.hidden.items()}
        content = {"format": FORMAT, "kind": self.kind, "question": self.question}
        content |= _given({"hidden": hidden}) | {"answers": self.answers}
        content |= _given({"models": self.models, "unfinished": self.is_unfinished})
        text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        write_atomically(self.path, text.encode(errors="backslashreplace"))
        current_run().tell_saved("recording", self.path, content)

    @property
    def has_outage(self) -> bool:
        return any(isinstance(answer, dict) and "outage" in answer for answer in self.answers)

    def add(self, answer: Answer, question: Question) -> None:
        """Add an answer, less its secrets."""
        known = known_secrets()
        hider = Hider(known, question.salt, question.secrets, taken=self.hidden)
        self.answers.append(_stored(answer, hider, known))
        carried = current_run().scope.part(sent)
        for name, secret in hider.secrets.items():
            is_replaceable = secret.is_replaceable and secret.value in carried
            entry = Hidden(fingerprint(secret, question.salt), secret.variable, is_replaceable)
            self.hidden.setdefault(name, entry)

    def read(self, question: Question | OldQuestion) -> list[Answer]:
        """The answers as the contract gets them. Raises InputError if a secret is missing."""
        try:
            return [
                _answer(stored, question, partial(self._fill, question)) for stored in self.answers
            ]
        except (TypeError, ValueError, KeyError) as error:
            raise _damaged(self.path, f"an answer is malformed ({error})") from None
        except MissingSecretError as error:
            name = error.args[0]
            variable = self.hidden[name].variable if name in self.hidden else None
        raise InputError(
            f"{place(str(self.path))}: an answer leaves out the value of {variable or name}, and "
            "this run does not have that value. Give it the value that it had when this was "
            "recorded, or delete the file and record again. "
            "If it was no secret, write it into the file."
        )

    def _fill(self, question: Question | OldQuestion, text: str) -> str:
        if isinstance(question, OldQuestion):
            return question.reveal(text)
        return reveal(text, partial(self._value, question), question.salt)

    def _value(self, question: Question, name: str) -> str:
        if name in question.secrets:
            return question.secrets[name].value
        if name not in self.hidden:
            raise MissingSecretError(name)
        entry, field_name = self.hidden[name], name.partition(" ")[0]
        if entry.fingerprint.startswith(STAND_IN):
            return _token(field_name, entry.fingerprint)
        for secret in known_secrets().values():
            is_namesake = plain_name(secret.name) == field_name or secret.variable == entry.variable
            if is_namesake and fingerprint(secret, question.salt) == entry.fingerprint:
                return secret.value
        carried = current_run().scope.part(sent).values()
        values = [secret.value for secret in carried if plain_name(secret.name) == field_name]
        if entry.replaceable and len(values) == 1:
            return values[0]
        raise MissingSecretError(name)


def adopt(path: Path, content: object) -> None:
    """Take a worker's recording, unless the one here is as good. Raises OSError.

    Answers are never mixed: a test passed on one recording's, in their order.
    """

    def worth(recording: Recording) -> tuple[bool, bool, int]:
        return not recording.is_unfinished, not recording.has_outage, len(recording.answers)

    offered = Recording.from_json(path, content)
    with lock(path):
        if not path.is_file() or worth(offered) > worth(Recording.load(path)):
            offered.save()


def _token(name: str, stand_in: str) -> str:
    """A granted token: the real one if this run was given it, and otherwise a made-up one."""
    tokens = current_run().part(granted)
    for token in tokens.values():
        if token.stand_in == stand_in:
            return token.value
    tokens[stand_in] = Secret(name, stand_in, stand_in=stand_in)
    return stand_in


def _stored(answer: Answer, hider: Hider, known: dict[str, Secret]) -> object:
    if isinstance(answer, bool):
        return answer
    if isinstance(answer, Outage):
        return {"outage": answer.reason}
    secrets = current_run().part(granted) | known
    secrets |= {secret.value: secret for secret in hider.secrets.values()}

    def hide(text: str, header: str = "") -> str:
        # A value that is too short to search for is still known by the field that echoes it.
        fields = granted_fields(text, header) + fields_in_text(text)
        found = [(field, secrets[field.value]) for field in fields if field.value in secrets]
        return hider.in_answer(text, found)

    if isinstance(answer, str):
        return lines(hide(answer))
    headers = {name: hide(text_of(raw), name) for name, raw in answer.headers.items()}
    page: dict[str, object] = {"status": answer.status, "headers": headers}
    body = bytes_of(hide(text_of(answer.body)))
    try:
        return page | {"body": lines(body.decode())}
    except UnicodeDecodeError:
        return page | {"body_base64": base64.b64encode(body).decode()}


def _answer(stored: object, question: Question | OldQuestion, fill: Callable[[str], str]) -> Answer:
    if question.kind == "prompt":
        return fill(_joined(stored))
    if question.kind == "judge":
        return _expect(stored, bool)
    page = _expect(stored, dict)
    if "outage" in page:
        return Outage(_expect(page["outage"], str))
    if "body_base64" in page:
        body = text_of(base64.b64decode(page["body_base64"], validate=True))
    else:
        body = _joined(page["body"])
    headers = {}
    for name, text in _expect(page.get("headers", {}), dict).items():
        if isinstance(question, Question):
            headers[name] = bytes_of(fill(_expect(text, str)))
        elif text == "<hidden>":
            headers[name] = bytes_of(STAND_IN + question.digest[:12])
        else:
            headers[name] = fill(_expect(text, str)).encode("latin-1")
    filled = fill(body)
    if filled.count(STAND_IN) > body.count(STAND_IN):
        notice("a recorded response grants a token, so the contract got a made-up one")
    return WebAnswer(_expect(page["status"], int), headers, bytes_of(filled))


def _joined(stored: object) -> str:
    return stored if isinstance(stored, str) else "\n".join(_expect(stored, list))


def _given(fields: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


def _expect(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{kind.__name__} was expected where it has {type(value).__name__}")
    return value


def _damaged(path: Path, problem: str) -> InputError:
    return InputError(f"{place(str(path))}: {problem}. {_REMEDY}")
