"""Chooses the recording that answers a question, and describes the nearest where none does."""

import difflib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chainjig.core.errors import InputError, place, shorten
from chainjig.core.run import current_run, notice
from chainjig.genlayer.answers.credentials import names_credential
from chainjig.genlayer.answers.format1 import OldQuestion, passed_over
from chainjig.genlayer.answers.placeholders import fingerprint, with_stand_ins
from chainjig.genlayer.answers.provider import Provider
from chainjig.genlayer.answers.questions import Asked, Question, forms_of
from chainjig.genlayer.answers.recordings import Answer, Recording, path_of, stem_of
from chainjig.genlayer.answers.redaction import STAND_IN, redact
from chainjig.genlayer.errors import MockNotFoundError
from chainjig.genlayer.sdk.wire import WebRequest

_MOST_DIFF_LINES = 40


class Found(NamedTuple):
    recording: Recording
    #: The form of the question that it has.
    question: Question | OldQuestion
    answers: list[Answer]


def _claims(run: object) -> dict[Path, tuple[str, ...]]:
    """A run's part: for each file, the identity of the question that it has answered."""
    return {}


def find(folder: Path, asked: Asked, provider: Provider | None, *, replays: bool) -> Found | None:
    """Only a run that `replays` takes a recording that may have been made with other secrets."""
    forms, claims = [], current_run().part(_claims)
    found = None
    for question in forms_of(asked, provider):
        forms.append(question)
        if (path := path_of(folder, question)).is_file():
            found = Recording.load(path, question), question
            break
    for question in forms if replays else ():
        if found is None and (recording := _with_other_keys(folder, question)):
            found = recording, question
    if found is None:
        return _of_format_1(
            folder, OldQuestion(asked, provider.model if provider else None), forms[0], replays
        )
    recording, question = found
    if replays and claims.setdefault(recording.path, question.identity) != question.identity:
        raise _shared(recording.path)
    if isinstance(asked, WebRequest) and asked not in current_run().scope.part(passed_over):
        current_run().scope.part(passed_over).append(asked)
    return Found(recording, question, recording.read(question))


def _with_other_keys(folder: Path, question: Question) -> Recording | None:
    """The recording of this question with other credentials, if it is clear which one is meant."""
    if not question.secrets:
        return None
    doubts = []
    for path in sorted(folder.glob(f"{stem_of(question)}-*.json")):
        recording = Recording.load(path, question)
        if not recording.is_unfinished and (doubt := _doubt(recording, question)) is not None:
            doubts.append((doubt, recording))
    if not doubts:
        return None
    least = min(doubt for doubt, _ in doubts)
    claims, identity = current_run().part(_claims), question.identity
    best = [recording for doubt, recording in doubts if doubt == least]
    best = [found for found in best if claims.get(found.path, identity) == identity] or best[:1]
    if any(_gist(other) != _gist(best[0]) for other in best):
        names = "".join(f"\n  {place(str(recording.path))}" for recording in best)
        raise MockNotFoundError(
            f"These recordings have one question with different credentials, none of which this "
            f"run sends, and their answers differ:{names}\nSend the credential that was recorded, "
            "from the same variable if it came from one, or delete the files that are out of date."
        )
    if least:
        notice(f"{place(str(best[0].path))} was recorded with another credential")
    return best[0]


def _doubt(recording: Recording, question: Question) -> int | None:
    """Rate a recording: 0 if only its variables' keys changed, and None if it cannot be meant."""
    doubt = 0
    for name, secret in question.secrets.items():
        entry = recording.hidden[name]
        if fingerprint(secret, question.salt) == entry.fingerprint:
            continue
        is_granted = STAND_IN in with_stand_ins(secret.value) + entry.fingerprint
        if is_granted or not entry.replaceable:
            return None
        if entry.variable is None:
            doubt = max(doubt, 3)
        elif not (held := os.environ.get(entry.variable, "").strip()):
            doubt = max(doubt, 2)
        elif held != secret.value and secret.variable != entry.variable:
            return None
        elif not (names_credential(entry.variable) or names_credential(name)):
            doubt = max(doubt, 1)
    return doubt


def _gist(recording: Recording) -> list[object]:
    """The answers without their headers, which differ from one response to the next."""
    return [
        answer | {"headers": None} if isinstance(answer, dict) else answer
        for answer in recording.answers
    ]


def _of_format_1(folder: Path, old: OldQuestion, question: Question, replays: bool) -> Found | None:
    path = folder / f"{stem_of(old)}.json"
    if not path.is_file() or question.fields.get("waits"):
        return None
    recording = Recording.load(path, old)
    try:
        answers = recording.read(old)
    except InputError:
        if replays or not old.is_vague:
            raise
    if old.is_vague and not replays:
        return None
    # Format 1 let requests share a file that differ only in a credential.
    telling = (secret.value for secret in question.secrets.values() if not secret.is_replaceable)
    identity = question.digest, *telling
    if current_run().part(_claims).setdefault(path, identity) != identity:
        if replays:
            raise _shared(path)
        return None
    if old.is_vague:
        notice(
            f"{place(str(path))} has format 1, which does not say what its hidden values were: "
            "--nondet record writes one that does"
        )
    return Found(recording, old, answers)


def _shared(path: Path) -> MockNotFoundError:
    return MockNotFoundError(
        f"{place(str(path))} has already answered another question in this run. The two differ in "
        "something that the file hides, and it can be right for only one. Run with --nondet "
        "record, which gives each its own."
    )


def nearest_recording(folder: Path, question: Question) -> str | None:
    """How the most similar recorded question differs from this one."""
    recordings = {}
    for path in sorted(folder.glob(f"{question.kind}-*.json")):
        with suppress(InputError):
            recordings[path] = Recording.load(path)
    if not recordings:
        return None
    asked = _as_lines(question.fields)
    words = set(re.findall(r"\w+", " ".join(asked)))

    def likeness(recording: Recording) -> float:
        others = set(re.findall(r"\w+", " ".join(_as_lines(recording.question))))
        return len(words & others) / len(words | others)

    nearest = max(recordings.values(), key=likeness)
    name = place(str(nearest.path))
    diff = list(difflib.unified_diff(_as_lines(nearest.question), asked, n=1, lineterm=""))[2:]
    shown = _focused([line for line in diff if not line.startswith("@@")][:_MOST_DIFF_LINES])
    if shown:
        return "\n    ".join([f"The nearest recording is {name} (- recorded, + asked):", *shown])
    if nearest.is_unfinished:
        return f"{name} is unfinished: the run that recorded it was cut short."
    hidden = " or ".join(question.secrets) or "something hidden"
    return f"The nearest recording is {name}. It has another value for {hidden}, or was renamed."


def _as_lines(fields: Mapping[str, object]) -> list[str]:
    return [
        f"{name}: {line}"
        for name, value in fields.items()
        for line in (value if isinstance(value, list) else [value])
    ]


def _focused(diff: list[str]) -> list[str]:
    """A rendered page is one long line, so show each from where it departs from its counterpart."""
    shown = []
    for line in diff:
        counterparts = [other for other in diff if {other[0], line[0]} == {"+", "-"}]
        starts = (os.path.commonprefix([line[1:], other[1:]]) for other in counterparts)  # noqa: RUF071
        shared = max(map(len, starts), default=0)
        text = f"...{line[shared - 59 :]}" if shared > 120 else line[1:]
        shown.append(f"{line[0]} {shorten(redact(text), 240)}")
    return shown
