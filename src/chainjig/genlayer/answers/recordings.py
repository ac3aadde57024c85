"""A recording: a JSON file with one question and its answers, named after the question.

Workers that record at once thus share no file unless they ask the same, and then take turns.
"""

import base64
import json
import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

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
from chainjig.genlayer.sdk.wire import VECTOR_SIZE, WebAnswer

T = TypeVar("T")
Content = dict[str, Any]

FORMAT = 2
#: The key that marks a file whose recording was cut short. Too few answers would agree too easily.
UNFINISHED = "unfinished"
_REMEDY = "Mend it, or delete it and run with --nondet record."


class Outage(NamedTuple):
    """The answer of a URL that could not be reached."""

    reason: str


Answer = str | bool | list[float] | WebAnswer | Outage


def stem_of(question: Question | OldQuestion) -> str:
    """Give the start of a question's file name: its kind, its first words and its digest."""
    words = re.findall(r"[a-z0-9]+", question.title[:200].lower())
    return "-".join([question.kind, *words])[:48].rstrip("-") + f"-{question.digest}"


def path_of(folder: Path, question: Question) -> Path:
    """Give the path of a question's recording.

    Questions that differ only in their secrets have the same name up to a second hash.
    """
    secrets = [*question.secrets.values(), *(Secret("", spelt) for spelt in question.escaped)]
    prints = [fingerprint(secret, question.salt) for secret in secrets]
    ending = f"-{short_hash(prints)}.json" if prints else ".json"
    return folder / (stem_of(question) + ending)


class Recording:
    """A question's file, or what will become it. `content` is its JSON."""

    def __init__(self, path: Path, question: Question | OldQuestion) -> None:
        self.path, self.question = path, question
        secrets = question.secrets if isinstance(question, Question) else {}
        if path.is_file():
            self.content = load(path)
        else:
            self.content = {"format": FORMAT, "kind": question.kind, "question": question.fields}
            for name, secret in secrets.items():
                self._describe(name, secret)
            self.content |= {"answers": [], UNFINISHED: True}
        if self.content["question"] != question.fields or secrets.keys() - self.hidden.keys():
            raise _damaged(path, "its question was edited")

    @property
    def hidden(self) -> dict[str, dict[str, str]]:
        """What is known of each placeholder: its "fingerprint", "variable" and "replaceable"."""
        return dict(self.content.get("hidden", {}))

    def _describe(self, name: str, secret: Secret) -> None:
        entry = {
            "fingerprint": fingerprint(secret, self.question.salt),
            "variable": secret.variable,
            "replaceable": secret.is_replaceable,
        }
        given = {key: value for key, value in entry.items() if value}
        self.content.setdefault("hidden", {}).setdefault(name, given)

    def add(self, answer: Answer) -> None:
        """Add an answer, less its secrets."""
        assert isinstance(self.question, Question)
        known, carried = known_secrets(), current_run().scope.part(sent)
        hider = Hider(known, self.question.salt, self.question.secrets, taken=self.hidden)
        self.content["answers"].append(_stored(answer, hider, known))
        for name, secret in hider.secrets.items():
            # A value that the test never sent is a part of the page, and no other will do.
            self._describe(
                name, secret if secret.value in carried else secret._replace(is_replaceable=False)
            )

    def save(self) -> None:
        """Write the file. The caller holds its lock."""
        _write(self.path, self.content)
        current_run().tell_saved("recording", self.path, self.content)

    @cached_property
    def answers(self) -> list[Answer]:
        """The answers as the contract gets them. Raises InputError if a secret is missing."""
        question = self.question
        if isinstance(question, OldQuestion):
            fill: Callable[[str], str] = question.reveal
        else:
            fill = partial(reveal, value_of=partial(self._value, question), salt=question.salt)
        try:
            return [_answer(stored, question, fill) for stored in self.content["answers"]]
        except (TypeError, ValueError, KeyError) as error:
            raise _damaged(self.path, f"an answer is malformed ({error})") from None
        except MissingSecretError as error:
            name = self.hidden.get(str(error), {}).get("variable", error)
        raise InputError(
            f"{place(str(self.path))}: an answer leaves out the value of {name}, and this run does "
            "not have that value. Give it the value that it had when this was recorded, or delete "
            "the file and record again. If it was no secret, write it into the file."
        )

    def _value(self, question: Question, name: str) -> str:
        if name in question.secrets:
            return question.secrets[name].value
        if name not in self.hidden:
            raise MissingSecretError(name)
        entry, field_name = self.hidden[name], name.partition(" ")[0]
        if entry["fingerprint"].startswith(STAND_IN):
            return _token(field_name, entry["fingerprint"])
        for secret in known_secrets().values():
            has_variable = secret.variable == entry.get("variable")
            is_namesake = has_variable or plain_name(secret.name) == field_name
            if is_namesake and fingerprint(secret, question.salt) == entry["fingerprint"]:
                return secret.value
        carried = current_run().scope.part(sent).values()
        values = [secret.value for secret in carried if plain_name(secret.name) == field_name]
        if entry.get("replaceable") and len(values) == 1:
            return values[0]
        raise MissingSecretError(name)


def load(path: Path) -> Content:
    """Read a recording's JSON and check its shape, or raise InputError."""
    content = read_versioned_json(path, FORMAT, _REMEDY)
    try:
        _expect(content["question"], dict)
        _expect(content["answers"], list)
        _joined(content.get("models", []))
        for entry in _expect(content.get("hidden", {}), dict).values():
            _joined([entry["fingerprint"], entry.get("variable", "")])
    except KeyError as error:
        raise _damaged(path, f"it has no {error}") from None
    except TypeError as error:
        raise _damaged(path, f"it is malformed ({error})") from None
    return content


def _write(path: Path, content: Content) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    write_atomically(path, text.encode(errors="backslashreplace"))


def has_outage(content: Content) -> bool:
    """Tell whether any of a recording's answers is an outage."""
    return any(isinstance(answer, dict) and "outage" in answer for answer in content["answers"])


def adopt(path: Path, content: Content) -> None:
    """Take a worker's recording, unless the one here is as good. Raises OSError.

    Answers are never mixed: a test passed on one recording's, in their order.
    """

    def worth(content: Content) -> tuple[bool, bool, int]:
        return not content.get(UNFINISHED), not has_outage(content), len(content["answers"])

    with lock(path):
        if not path.is_file() or worth(content) > worth(load(path)):
            _write(path, content)


def _token(name: str, stand_in: str) -> str:
    """Give a granted token: the real one if this run was given it, and else a made-up one."""
    tokens = current_run().part(granted)
    for token in tokens.values():
        if token.stand_in == stand_in:
            return token.value
    tokens[stand_in] = Secret(name, stand_in, stand_in=stand_in)
    return stand_in


def _stored(answer: Answer, hider: Hider, known: dict[str, Secret]) -> object:
    if isinstance(answer, bool):
        return answer
    if isinstance(answer, list):
        return " ".join(map(str, answer))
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
    if question.kind == "embedding":
        vector = [float(number) for number in _joined(stored).split()]
        if len(vector) != VECTOR_SIZE:
            raise ValueError(f"it has {len(vector)} numbers, not {VECTOR_SIZE}")
        return vector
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


def _expect(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{kind.__name__} was expected where it has {type(value).__name__}")
    return value


def _damaged(path: Path, problem: str) -> InputError:
    return InputError(f"{place(str(path))}: {problem}. {_REMEDY}")
