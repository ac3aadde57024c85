"""Where an answer comes from when no mock gives it: a recording, or the world itself."""

from collections.abc import Callable
from typing import Any

from chainjig.core.errors import shorten
from chainjig.core.run import Run, notice
from chainjig.genlayer.answers import HOW_TO_RECORD, llm, questions, web
from chainjig.genlayer.answers.provider import Provider
from chainjig.genlayer.answers.questions import Question
from chainjig.genlayer.answers.recordings import UNFINISHED, Recording
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.options import (
    DEFAULT_SAMPLES,
    DEFAULT_TIMEOUT,
    nondet_mode,
    recordings_folder,
)
from chainjig.genlayer.sdk.wire import Judgement, Prompt, WebAnswer, WebRequest
from chainjig.genlayer.vm.transaction import OutageError
from chainjig.genlayer.vm.watchdog import WATCHDOG

RECORDING, LIVE = "recording", "live"
_ONE_VOTE = (
    "a question's recorded answers differ, and direct mode has one validator: Studio mode shows "
    "whether five agree"
)


class UnrecordedError(Exception):
    """Under replay, nothing answers. Each mode words this in its own way."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def advice(self) -> str:
        return "\n".join(filter(None, [self._recording.nearest(), HOW_TO_RECORD]))


class Outside:
    """Each asking of a question gets the next of its recorded answers, round and round."""

    def __init__(self, run: Run, provider: Provider | None = None) -> None:
        """With a `provider`, what is not recorded is asked live in any mode."""
        self._run, self._provider = run, provider
        self._model = provider.model if provider else None
        self._timeout = float(str(run.options.get("nondet_timeout", DEFAULT_TIMEOUT)))
        self._latest: dict[str, Any] = {}
        #: While set, a question gets the answer that it got last.
        self.repeating = False
        #: Of the latest answer.
        self.source = RECORDING

    def ask(self, prompt: Prompt) -> str:
        question = questions.prompt_question(prompt, self._model)
        return self._answer(question, lambda: llm.ask(self._llm(), prompt, self._timeout))  # type: ignore[no-any-return]

    def judge(self, judgement: Judgement) -> bool:
        question = questions.judge_question(judgement, self._model)
        return bool(
            self._answer(question, lambda: llm.judge(self._llm(), judgement, self._timeout))
        )

    def fetch(self, request: WebRequest) -> WebAnswer:
        def live() -> WebAnswer | str:
            try:
                return web.fetch(request, self._timeout)
            except OutageError as outage:
                return str(outage)

        question = questions.web_question(request)
        question.secrets.carry_over()
        answer = self._answer(question, live)
        if isinstance(answer, WebAnswer):
            return answer
        when = " when it was recorded" if self.source == RECORDING else ""
        notice(f"{shorten(redact(request.url), 200)} was unreachable{when}: {answer}")
        raise OutageError(answer)

    def _llm(self) -> Provider:
        return self._provider or Provider.of_run(self._run)

    def _answer(self, question: Question, live: Callable[[], Any]) -> Any:
        digest = question.digest
        if not (self.repeating and digest in self._latest):
            self._latest[digest] = self._draw(question, digest, live)
        return self._latest[digest]

    def _draw(self, question: Question, digest: str, live: Callable[[], Any]) -> Any:
        run = self._run
        recording = Recording(recordings_folder(run.scope), question)
        answers = [] if nondet_mode(run) == "live" else recording.answers()
        if nondet_mode(run) == "record" and not self._is_complete(question, answers):
            with WATCHDOG.paused():
                answers = self._record(recording, live)
        if answers:
            self.source = RECORDING
            if "direct_vm" in run.scope.fixtures and any(
                answer != answers[0] for answer in answers
            ):
                notice(_ONE_VOTE)
            return questions.read_answer(question, answers[run.scope.count(digest) % len(answers)])
        if nondet_mode(run) == "replay" and self._provider is None:
            raise UnrecordedError(recording)
        self.source = LIVE
        with WATCHDOG.paused():
            return live()

    def _is_complete(self, question: Question, answers: list[Any]) -> bool:
        if question.kind == "web":
            # An outage may have been this machine's, so each test that records tries once more.
            outage = any("outage" in answer for answer in answers)
            return bool(answers) and not (
                outage and not self._run.scope.count(f"{question.digest}!")
            )
        return len(answers) >= self._samples

    @property
    def _samples(self) -> int:
        return int(str(self._run.options.get("nondet_samples", DEFAULT_SAMPLES)))

    def _record(self, recording: Recording, live: Callable[[], Any]) -> list[Any]:
        question = recording.question
        with recording.editing() as content:
            answers: list[Any] = content["answers"]
            if question.kind == "web":
                if not answers or any("outage" in answer for answer in answers):
                    answers[:] = self._sample_page(question, live)
                    recording.save(content)
                return answers
            # Too few answers would agree too easily, so a failure must leave its mark.
            if not answers:
                content[UNFINISHED] = True
            while len(answers) < self._samples:
                answer = live()
                is_text = isinstance(answer, str)
                answers.append(
                    questions.lines(question.secrets.hide(answer)) if is_text else answer
                )
                content["models"] = sorted({*content.get("models", ()), self._llm().model})
                # Answers cost money, and not even a kill may lose one.
                recording.save(content)
            if content.pop(UNFINISHED, None):
                recording.save(content)
        return answers

    def _sample_page(self, question: Question, live: Callable[[], Any]) -> list[Any]:
        """Every node fetches for itself, so a page that keeps changing must be recorded as such."""
        pages: list[Any] = []
        for _ in range(self._samples):
            page = live()
            if isinstance(page, str):
                return [{"outage": page}]
            pages.append(page)
        if len({(page.status, page.body) for page in pages}) == 1:
            del pages[1:]
        return [questions.stored_page(page, question.secrets) for page in pages]
