"""Answers that no mock gives: from the right recording, or live, as `--nondet` says."""

import difflib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from chainjig.core.errors import InputError, place, shorten
from chainjig.core.files import lock
from chainjig.core.run import Run, current_run, notice
from chainjig.core.threads import stoppable
from chainjig.genlayer.answers import embedder, llm, web
from chainjig.genlayer.answers.credentials import names_credential
from chainjig.genlayer.answers.format1 import OldQuestion
from chainjig.genlayer.answers.llm import Provider
from chainjig.genlayer.answers.placeholders import fingerprint, with_stand_ins
from chainjig.genlayer.answers.questions import Question, forms_of
from chainjig.genlayer.answers.recordings import (
    UNFINISHED,
    Answer,
    Outage,
    Recording,
    has_outage,
    load,
    path_of,
    stem_of,
)
from chainjig.genlayer.answers.redaction import STAND_IN, redact
from chainjig.genlayer.errors import MockNotFoundError
from chainjig.genlayer.options import (
    DEFAULT_SAMPLES,
    DEFAULT_TIMEOUT,
    nondet_mode,
    number_option,
    recordings_folder,
)
from chainjig.genlayer.sdk.wire import Asked, Embedding, Judgement, Prompt, WebAnswer, WebRequest
from chainjig.genlayer.vm.transaction import COMMITTEE, OutageError
from chainjig.genlayer.vm.watchdog import WATCHDOG

_MOST_DIFF_LINES = 40


class RealAnswers:
    """A node's recorded and live answers.

    Each asking of a question gets the next of its recorded answers, and the first again after the
    last.
    """

    def __init__(self, run: Run, provider: Provider | None) -> None:
        self.run, self._provider = run, provider
        #: Whether a question is to get the answer that it got last.
        self.is_repeating = False
        #: Where the latest answer came from: "recording" or "live".
        self.source = "recording"
        #: How many votes it takes to see whether nodes that ask the latest question agree.
        self.voters = 1
        self._latest: dict[tuple[int, str], Answer | None] = {}

    def answer(self, asked: Asked, node: int) -> Answer | None:
        """Give a node's answer, or None if nothing is recorded and nobody may be asked.

        An unreachable URL raises OutageError.
        """
        key = node, repr(asked)
        if not (self.is_repeating and key in self._latest):
            # The contract's time limit is not for the node's own work.
            with WATCHDOG.paused():
                self._latest[key] = self._draw(asked)
        answer = self._latest[key]
        if isinstance(answer, Outage) and isinstance(asked, WebRequest):
            when = " when it was recorded" if self.source == "recording" else ""
            url, reason = shorten(redact(asked.url), 200), redact(answer.reason)
            notice(f"{url} was unreachable{when}: {reason}")
            raise OutageError(answer.reason)
        return answer

    def nearest_recording(self, asked: Asked) -> str | None:
        """Word how the most similar recording differs from a question, or give None."""
        return _nearest(recordings_folder(self.run.scope), next(forms_of(asked, self._provider)))

    def _draw(self, asked: Asked) -> Answer | None:
        mode, scope, found = nondet_mode(self.run), self.run.scope, None
        self.voters = 1
        if mode != "live":
            found = _find(recordings_folder(scope), asked, self._provider, replays=mode == "replay")
        if mode == "record" and not (found and self._is_complete(found)):
            found = self._record(asked, found)
        if found and not found.content.get(UNFINISHED) and (answers := found.answers):
            self.source = "recording"
            if any(answer != answers[0] for answer in answers):
                self.voters = max(COMMITTEE, len(answers) - 1)
            return answers[scope.count(found.path.name) % len(answers)]
        has_provider = self._provider is not None and not self.run.trial
        if mode == "replay" and (not has_provider or isinstance(asked, Embedding)):
            return None
        self.source, self.voters = "live", COMMITTEE
        return self._live(asked)

    def _live(self, asked: Asked) -> Answer:
        timeout = number_option(self.run, "nondet_timeout", DEFAULT_TIMEOUT)
        try:
            if isinstance(asked, Prompt):
                return stoppable(partial(llm.ask, self._llm(), asked, timeout))
            if isinstance(asked, Embedding):
                return stoppable(partial(embedder.embed, asked))
            if isinstance(asked, Judgement):
                return stoppable(partial(llm.judge, self._llm(), asked, timeout))
            return stoppable(partial(web.fetch, asked, timeout))
        except OutageError as outage:
            return Outage(str(outage))

    def _llm(self) -> Provider:
        return self._provider or Provider.of_run(self.run)

    @property
    def _samples(self) -> int:
        return int(number_option(self.run, "nondet_samples", DEFAULT_SAMPLES))

    def _is_complete(self, recording: Recording) -> bool:
        if has_outage(recording.content):
            # An outage may have been this machine's, so each test that records tries once more.
            return self.run.scope.count(f"outage {recording.path.name}") > 0
        wanted = 1 if recording.question.kind in ("web", "embedding") else self._samples
        return len(recording.answers) >= wanted and not recording.content.get(UNFINISHED)

    def _record(self, asked: Asked, found: Recording | None) -> Recording:
        """Record a question, or complete what was `found` of it."""
        question = found.question if found else None
        if not isinstance(question, Question):
            question = next(forms_of(asked, self._provider))
        path = path_of(recordings_folder(self.run.scope), question)
        try:
            with lock(path):
                # It is read again, as another worker may have recorded it meanwhile.
                recording = Recording(path, question)
                content = recording.content
                if isinstance(asked, Embedding):
                    if not content["answers"]:
                        recording.add(self._live(asked))
                elif not isinstance(asked, WebRequest):
                    self._add_samples(recording, asked, found)
                elif has_outage(content) or not content["answers"]:
                    content |= {"answers": [], UNFINISHED: True}
                    for page in self._pages(asked):
                        recording.add(page)
                if content.pop(UNFINISHED, None):
                    recording.save()
        except OSError as error:
            where = place(str(error.filename or path))
            raise InputError(f"Cannot record to {where}: {error.strerror}.") from None
        return recording

    def _add_samples(self, recording: Recording, asked: Asked, found: Recording | None) -> None:
        content = recording.content
        # Answers cost money, so those of format 1 are taken over, and each is saved at once.
        if found and not content["answers"]:
            content["models"] = found.content.get("models", [])
            for answer in found.answers:
                recording.add(answer)
        while len(content["answers"]) < self._samples:
            recording.add(self._live(asked))
            content["models"] = sorted({*content.get("models", ()), self._llm().model})
            recording.save()

    def _pages(self, request: WebRequest) -> list[Answer]:
        """Fetch a page several times, and give one answer if it is steady.

        Every node fetches for itself, so a page that keeps changing must be recorded as such.
        """
        pages = []
        for _ in range(self._samples):
            page = self._live(request)
            if not isinstance(page, WebAnswer):
                return [page]
            pages.append(page)
        is_steady = len({(page.status, page.body) for page in pages}) == 1
        return [pages[0]] if is_steady else [*pages]


def _claims(run: object) -> dict[Path, tuple[str, ...]]:
    """Make a run's table that has, for each file, the identity of the question that it answered."""
    return {}


def _find(
    folder: Path, asked: Asked, provider: Provider | None, *, replays: bool
) -> Recording | None:
    """Find a question's recording.

    Only a run that `replays` takes a recording that may have been made with other secrets.
    """
    old = OldQuestion(asked, provider.model if provider else None)
    forms = list(forms_of(asked, provider))
    paths = ((path_of(folder, form), form) for form in forms)
    exact = (Recording(path, form) for path, form in paths if path.is_file())
    others = (_with_other_keys(folder, form) for form in forms if replays and form.secrets)
    found = next(exact, None) or next(filter(None, others), None)
    if found is None:
        return _of_format_1(folder, old, forms[0], replays)
    assert isinstance(found.question, Question)
    identity = found.question.identity
    if replays and current_run().part(_claims).setdefault(found.path, identity) != identity:
        raise _shared(found.path)
    return found


def _with_other_keys(folder: Path, question: Question) -> Recording | None:
    """Find a question's recording with other credentials, if it is clear which one is meant."""
    doubts = []
    for path in sorted(folder.glob(f"{stem_of(question)}-*.json")):
        recording = Recording(path, question)
        doubt = _doubt(recording, question)
        if doubt is not None and not recording.content.get(UNFINISHED):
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
    changed = {
        name: secret
        for name, secret in question.secrets.items()
        if fingerprint(secret, question.salt) != recording.hidden[name]["fingerprint"]
    }
    if not changed:
        # It has these very secrets, so it spells one of them in another way.
        return None
    doubt = 0
    for name, secret in changed.items():
        entry = recording.hidden[name]
        variable = entry.get("variable")
        is_granted = STAND_IN in with_stand_ins(secret.value) + entry["fingerprint"]
        if is_granted or not entry.get("replaceable"):
            return None
        if variable is None:
            doubt = max(doubt, 3)
        elif not (held := os.environ.get(variable, "").strip()):
            doubt = max(doubt, 2)
        elif held != secret.value and secret.variable != variable:
            return None
        elif not (names_credential(variable) or names_credential(name)):
            doubt = max(doubt, 1)
    return doubt


def _gist(recording: Recording) -> list[object]:
    """Give the answers without their headers, which differ from one response to the next."""
    return [
        answer | {"headers": None} if isinstance(answer, dict) else answer
        for answer in recording.content["answers"]
    ]


def _of_format_1(
    folder: Path, old: OldQuestion, question: Question, replays: bool
) -> Recording | None:
    path = folder / f"{stem_of(old)}.json"
    if not path.is_file() or question.fields.get("waits"):
        return None
    recording = Recording(path, old)
    try:
        # Reading the answers shows whether they hide a value.
        _ = recording.answers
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
    return recording


def _shared(path: Path) -> MockNotFoundError:
    return MockNotFoundError(
        f"{place(str(path))} has already answered another question in this run. The two differ in "
        "something that the file hides, and it can be right for only one. Run with --nondet "
        "record, which gives each its own."
    )


def _nearest(folder: Path, question: Question) -> str | None:
    """Word how the most similar recorded question differs from this one."""
    recordings = {}
    for path in sorted(folder.glob(f"{question.kind}-*.json")):
        with suppress(InputError):
            recordings[path] = load(path)
    if not recordings:
        return None
    asked = _as_lines(question.fields)
    words = set(re.findall(r"\w+", " ".join(asked)))

    def likeness(path: Path) -> float:
        others = set(re.findall(r"\w+", " ".join(_as_lines(recordings[path]["question"]))))
        return len(words & others) / len(words | others)

    path = max(recordings, key=likeness)
    name, nearest = place(str(path)), recordings[path]
    diff = list(difflib.unified_diff(_as_lines(nearest["question"]), asked, n=1, lineterm=""))[2:]
    shown = _focused([line for line in diff if not line.startswith("@@")][:_MOST_DIFF_LINES])
    if shown:
        return "\n    ".join([f"The nearest recording is {name} (- recorded, + asked):", *shown])
    if nearest.get(UNFINISHED):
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
    """Show each line of a diff from where it departs from its counterpart.

    A rendered page is one long line.
    """
    shown = []
    for line in diff:
        counterparts = [other for other in diff if {other[0], line[0]} == {"+", "-"}]
        starts = (os.path.commonprefix([line[1:], other[1:]]) for other in counterparts)  # noqa: RUF071
        shared = max(map(len, starts), default=0)
        text = f"...{line[shared - 59 :]}" if shared > 120 else line[1:]
        shown.append(f"{line[0]} {shorten(redact(text), 240)}")
    return shown
