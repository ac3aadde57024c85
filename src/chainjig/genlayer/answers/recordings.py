"""Recorded answers: a JSON file for each question, named after it.

Workers that record at once thus share no file unless they ask the same, and then take turns.
"""

import difflib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from chainjig.core.cache import digest
from chainjig.core.errors import InputError, place, shorten
from chainjig.core.files import write_atomically
from chainjig.core.run import current_run
from chainjig.genlayer.answers.questions import Question, read_answer

FORMAT = 1
#: The key that marks a file whose recording was cut short.
UNFINISHED = "unfinished"
_MAX_DIFF_LINES = 40


class Recording:
    def __init__(self, folder: Path, question: Question) -> None:
        words = re.findall(r"[a-z0-9]+", question.title[:200].lower())
        title = "-".join([question.kind, *words])[:48].rstrip("-")
        self.path = folder / f"{title}-{question.digest}.json"
        self.question = question

    def read(self) -> dict[str, Any]:
        """With no answers, if there is no file."""
        if not self.path.is_file():
            question = {"kind": self.question.kind, "question": self.question.fields}
            return {"format": FORMAT, **question, "answers": []}
        content = _load(self.path)
        if content["question"] != self.question.fields:
            raise _damaged(self.path, "its question was edited")
        try:
            for stored in content["answers"]:
                read_answer(self.question, stored)
        except (TypeError, ValueError, KeyError) as error:
            raise _damaged(self.path, f"an answer is malformed ({error})") from None
        return content

    def answers(self) -> list[Any]:
        """None of them, until all have been recorded."""
        content = self.read()
        return [] if content.get(UNFINISHED) else list(content["answers"])

    @contextmanager
    def editing(self) -> Iterator[dict[str, Any]]:
        """The content, which no other process will `save` meanwhile."""
        try:
            with _lock(self.path):
                yield self.read()
        except OSError as error:
            where = error.filename or self.path
            raise InputError(f"Cannot record to {where}: {error.strerror}.") from None

    def save(self, content: dict[str, Any]) -> None:
        _write(self.path, content)
        current_run().tell_saved("recording", self.path, content)

    def nearest(self) -> str | None:
        """How the most similar recorded question differs from this one."""
        if self.read().get(UNFINISHED):
            return f"{place(str(self.path))} is unfinished: the run that recorded it was cut short."
        asked = _as_lines(self.question.fields)
        recorded = {}
        for path in sorted(self.path.parent.glob(f"{self.question.kind}-*.json")):
            try:
                recorded[path] = _as_lines(_load(path)["question"])
            except InputError:
                continue
        if not recorded:
            return None
        words = set(re.findall(r"\w+", " ".join(asked)))

        def likeness(path: Path) -> float:
            others = set(re.findall(r"\w+", " ".join(recorded[path])))
            return len(words & others) / len(words | others)

        path = max(recorded, key=likeness)
        diff = list(difflib.unified_diff(recorded[path], asked, n=1, lineterm=""))[2:]
        shown = _focused([line for line in diff if not line.startswith("@@")][:_MAX_DIFF_LINES])
        opening = f"The nearest recording is {place(str(path))}"
        if not shown:
            return f"{opening}. It differs in a hidden value, or was renamed."
        return "\n    ".join([f"{opening} (- recorded, + asked):", *shown])


def adopt(path: Path, content: dict[str, Any]) -> None:
    """Take a worker's recording, unless the one here is as good. Raises OSError.

    Answers are never mixed: a test passed on one recording's, in their order.
    """
    with _lock(path):
        if not path.is_file() or _worth(content) > _worth(_load(path)):
            _write(path, content)


def _worth(content: dict[str, Any]) -> tuple[bool, bool, int]:
    answers = content["answers"]
    outage = any(isinstance(answer, dict) and "outage" in answer for answer in answers)
    return not content.get(UNFINISHED), not outage, len(answers)


def _lock(path: Path) -> AbstractContextManager[object]:
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    # Not in the project, where it would be committed, nor in the cache, which may be read-only.
    return FileLock(Path(tempfile.gettempdir(), f"chainjig-{digest(str(path.resolve()))}.lock"))


def _write(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    write_atomically(path, text.encode(errors="backslashreplace"))


def _load(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise _damaged(path, f"it cannot be read as JSON ({error})") from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise _damaged(path, "it has no format number")
    if content["format"] != FORMAT:
        raise InputError(
            f"{place(str(path))} has format {content['format']}, and this chainjig reads format "
            f"{FORMAT}. Upgrade chainjig."
        )
    if not isinstance(content.get("question"), dict) or not isinstance(
        content.get("answers"), list
    ):
        raise _damaged(path, "it needs a question and a list of answers")
    return content


def _damaged(path: Path, problem: str) -> InputError:
    return InputError(
        f"{place(str(path))}: {problem}. Mend it, or delete it and run with --nondet record."
    )


def _as_lines(fields: dict[str, Any]) -> list[str]:
    return [
        f"{name}: {line}"
        for name, value in fields.items()
        for line in (value if isinstance(value, list) else [value])
    ]


def _focused(diff: list[str]) -> list[str]:
    """A rendered page is one long line, so show each from where it departs from its rival."""
    shown = []
    for line in diff:
        rivals = [other for other in diff if {other[0], line[0]} == {"+", "-"}]
        starts = (os.path.commonprefix([line[1:], one[1:]]) for one in rivals)  # noqa: RUF071
        shared = max(map(len, starts), default=0)
        skipped = shared - 60 if shared > 120 else 0
        shown.append(f"{line[0]} {'...' * bool(skipped)}{shorten(line[1 + skipped :], 240)}")
    return shown
