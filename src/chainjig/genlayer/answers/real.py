"""Answers that no mock gives: from a recording, or live, as `--nondet` says."""

from functools import partial

from chainjig.core.errors import InputError, place, shorten
from chainjig.core.files import lock
from chainjig.core.run import Run, notice
from chainjig.core.threads import stoppable
from chainjig.genlayer.answers import llm, web
from chainjig.genlayer.answers.lookup import Found, find, nearest_recording
from chainjig.genlayer.answers.provider import Provider
from chainjig.genlayer.answers.questions import Asked, Question, forms_of
from chainjig.genlayer.answers.recordings import Answer, Outage, Recording, path_of
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.options import (
    DEFAULT_SAMPLES,
    DEFAULT_TIMEOUT,
    is_direct,
    nondet_mode,
    number_option,
    recordings_folder,
)
from chainjig.genlayer.sdk.wire import Judgement, Prompt, WebAnswer, WebRequest
from chainjig.genlayer.vm.transaction import OutageError
from chainjig.genlayer.vm.watchdog import WATCHDOG

_ONE_VOTE = (
    "a question's recorded answers differ, and direct mode has one validator: Studio mode shows "
    "whether five agree"
)


class RealAnswers:
    """Each asking of a question gets the next of its recorded answers, round and round."""

    def __init__(self, run: Run, provider: Provider | None) -> None:
        self.run, self._provider = run, provider
        #: While this is set, a question gets the answer that it got last.
        self.is_repeating = False
        #: Where the latest answer came from: "recording" or "live".
        self.source = "recording"
        self._latest: dict[str, Answer | None] = {}

    def answer(self, asked: Asked) -> Answer | None:
        """Gives None if nothing is recorded and nobody may be asked. Raises OutageError."""
        key = repr(asked)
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
        return nearest_recording(
            recordings_folder(self.run.scope), next(forms_of(asked, self._provider))
        )

    def _draw(self, asked: Asked) -> Answer | None:
        mode, scope, found = nondet_mode(self.run), self.run.scope, None
        if mode != "live":
            folder = recordings_folder(self.run.scope)
            found = find(folder, asked, self._provider, replays=mode == "replay")
        if mode == "record" and not (found and self._is_complete(found.recording)):
            found = self._record(asked, found)
        if found and found.answers and not found.recording.is_unfinished:
            self.source, answers = "recording", found.answers
            if is_direct(scope) and any(answer != answers[0] for answer in answers):
                notice(_ONE_VOTE)
            return answers[scope.count(found.recording.path.name) % len(answers)]
        if mode == "replay" and self._provider is None:
            return None
        self.source = "live"
        return self._live(asked)

    def _live(self, asked: Asked) -> Answer:
        timeout = number_option(self.run, "nondet_timeout", DEFAULT_TIMEOUT)
        try:
            if isinstance(asked, Prompt):
                return stoppable(partial(llm.ask, self._llm(), asked, timeout))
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
        if recording.has_outage:
            # An outage may have been this machine's, so each test that records tries once more.
            return self.run.scope.count(f"outage {recording.path.name}") > 0
        wanted = 1 if recording.kind == "web" else self._samples
        return len(recording.answers) >= wanted and not recording.is_unfinished

    def _record(self, asked: Asked, found: Found | None) -> Found:
        """Record a question, or complete what was `found` of it."""
        question = found.question if found else None
        if not isinstance(question, Question):
            question = next(forms_of(asked, self._provider))
        path = path_of(recordings_folder(self.run.scope), question)
        try:
            with lock(path):
                # Another worker may have recorded it meanwhile.
                if path.is_file():
                    recording = Recording.load(path, question)
                else:
                    recording = Recording.begin(path, question)
                    for answer in found.answers if found else ():
                        recording.add(answer, question)
                    recording.models = found.recording.models if found else []
                if not isinstance(asked, WebRequest):
                    self._add_samples(recording, asked, question)
                elif recording.has_outage or not recording.answers:
                    recording = Recording.begin(path, question)
                    for page in self._pages(asked):
                        recording.add(page, question)
                if recording.is_unfinished:
                    recording.is_unfinished = False
                    recording.save()
        except OSError as error:
            where = place(str(error.filename or path))
            raise InputError(f"Cannot record to {where}: {error.strerror}.") from None
        return Found(recording, question, recording.read(question))

    def _add_samples(self, recording: Recording, asked: Asked, question: Question) -> None:
        while len(recording.answers) < self._samples:
            recording.add(self._live(asked), question)
            recording.models = sorted({*recording.models, self._llm().model})
            # Answers cost money, and not even a kill may lose one.
            recording.save()

    def _pages(self, request: WebRequest) -> list[Answer]:
        """Every node fetches for itself, so a page that keeps changing must be recorded as such."""
        pages = []
        for _ in range(self._samples):
            page = self._live(request)
            if not isinstance(page, WebAnswer):
                return [page]
            pages.append(page)
        is_steady = len({(page.status, page.body) for page in pages}) == 1
        return [pages[0]] if is_steady else [*pages]
