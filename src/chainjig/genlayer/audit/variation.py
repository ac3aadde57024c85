"""The probe of honest variations: the same answer, put as another model or server might put it."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from chainjig.core.errors import shown
from chainjig.core.tracebacks import entries
from chainjig.genlayer.audit.answers import Answer, answer_of, answering, for_nodes
from chainjig.genlayer.audit.cases import Case, Effect, Log, Observation, gravity, is_descriptive
from chainjig.genlayer.audit.pasting import Paster
from chainjig.genlayer.audit.player import Change
from chainjig.genlayer.audit.sources import Line, lines_run
from chainjig.genlayer.audit.values import (
    Path,
    differences,
    field_name,
    last_name,
    leaves,
    parsed,
    replaced,
)
from chainjig.genlayer.direct.mocks import Mock
from chainjig.genlayer.sdk.nondet import without_fence
from chainjig.genlayer.sdk.wire import Prompt, WebAnswer, WebRequest

_JUNK = "zq7"
#: A stored value with such a word says that the contract did not take the answer.
_UNDECIDED = re.compile(
    r"(?i)inconclusive|unknown|undetermined|indeterminate|invalid|error|unverifi|insufficient"
    r"|unclear|uncertain|pending|retry|review|unavailable|malformed|ambiguous|unresolv|escalat"
    r"|\bvoid|clarif|abstain"
)
#: A prompt lists its choices in this form.
_LISTING = re.compile(r"""\b\w+(["']?( ?[|/] ?|,? or |, )["']?\w+)+""")
#: The content at such a URL never changes.
_PINNED = re.compile(r"[0-9a-f]{40}|ipfs|arweave")


class Variant(NamedTuple):
    """An answer that means what the test's own does."""

    field: str
    #: How it differs, in words.
    words: str
    answer: Answer
    #: An answer with nonsense in the same place. A contract that treats the two alike is strict.
    nonsense: str | None = None
    #: Whether to treat it as nonsense is safe, whatever the contract then decides.
    may_be_refused: bool = False
    #: The key by which the contract reads the value.
    key: str = ""
    #: Whether it may rightly change what is stored, so that only the vote is of interest.
    is_new_text: bool = False
    #: Answers with a choice such as "unknown" in the same place, which the prompt offers.
    undecided: tuple[Answer, ...] = ()
    #: Whether it departs from a spelling that the prompt gives, which models seldom do.
    is_misspelt: bool = False


def probe_variations(log: Log, paster: Paster, cases: Sequence[Case]) -> None:
    """Give each variant to every node, and then to the validators alone."""
    tried = set()
    for case in cases:
        choices = [leaf for _, leaf in leaves(case.block.outcome.value) if _is_choice(case, leaf)]
        for mock in dict.fromkeys(asked.mock for asked in case.asked):
            if mock is None or mock not in case.step.mocks:
                continue
            for variant in _variants(case, _question_of(case, mock), answer_of(mock)):
                kind = "" if variant.is_new_text else variant.words
                key = repr((case.line.number, variant.field, kind, choices, case.later))
                if key not in tried and log.rank("variation", case.site, variant.field) != "money":
                    tried.add(key)
                    _try(log, paster, case, mock, variant)


def _question_of(case: Case, mock: Mock) -> Prompt | WebRequest:
    """Give what a mock answers in a step. Its prompts are joined, as a variant must suit all."""
    questions = [asked.question for asked in case.played.asked if asked.mock is mock]
    prompts = [question for question in questions if isinstance(question, Prompt)]
    if not prompts:
        return questions[-1]
    strictest = next((prompt for prompt in prompts if prompt.response_format != "text"), prompts[0])
    return strictest._replace(text="\n".join(prompt.text for prompt in prompts))


def _is_choice(case: Case, value: object) -> bool:
    return isinstance(value, bool | str) and not case.words.is_prose(value)


def _try(log: Log, paster: Paster, case: Case, mock: Mock, variant: Variant) -> None:
    plain, varied = answering(mock, answer_of(mock)), answering(mock, variant.answer)
    if mock.nodes and case.effect(Change(mocks={mock: plain})).rank != "none":
        return
    change, who = Change(mocks={mock: varied}), "every node gets"
    effect = case.effect(change)
    rank = effect.rank
    if gravity(rank) and variant.is_new_text:
        # The contract checks this text's form, so the text is no free prose.
        rank = "refused"
    elif rank in ("money", "decision") and _is_strict(case, mock, variant, effect):
        rank = "refused"
    elif rank in ("text", "none") and case.played.status == "ok":
        change, who = Change(mocks={mock: for_nodes([plain, varied])}), "only validators get"
        effect = case.effect(change, until=case.at + 1)
        rank = "consensus" if effect.rank == "consensus" else "none"
    if variant.is_misspelt and gravity(rank) and rank != "money":
        rank = "spelling"
    if gravity(rank) or rank in ("refused", "spelling"):
        witness = partial(_witness, paster, case, change, effect, variant.key)
        value = f"{who} {variant.words}"
        log.add(Observation("variation", case, variant.field, rank, value, effect.words, witness))


def _is_strict(case: Case, mock: Mock, variant: Variant, effect: Effect) -> bool:
    """Tell whether the contract has set the variant aside as unusable, which is its choice."""
    if any(_ends_alike(case, mock, answer, effect) for answer in variant.undecided):
        return True
    if variant.nonsense is None:
        return False
    other = case.effect(Change(mocks={mock: answering(mock, variant.nonsense)}))
    if (other.decided, other.gains) != (effect.decided, effect.gains):
        return False
    if variant.may_be_refused:
        return True
    proposed = (block.outcome.value for block in effect.ending.played[0].blocks)
    before = {leaf for _, leaf in leaves(case.block.outcome.value)}
    new = [leaf for value in proposed for _, leaf in leaves(value) if leaf not in before]
    new += (difference.new for difference in effect.decided)
    return any(isinstance(value, str) and _UNDECIDED.search(value) for value in new)


def _ends_alike(case: Case, mock: Mock, answer: Answer, effect: Effect) -> bool:
    """Tell whether another answer has a variant's effect, apart from where it is merely stored."""
    other = case.effect(Change(mocks={mock: answering(mock, answer)}))
    swapped = {(old, new) for _, old, new in differences(answer_of(mock), answer)}
    decided = [change for change in other.decided if (change.old, change.new) not in swapped]
    is_same = (decided, other.gains) == (list(effect.decided), effect.gains)
    return is_same and other.rank == effect.rank


def _variants(
    case: Case, question: Prompt | WebRequest, answer: Answer | None
) -> Iterator[Variant]:
    if isinstance(question, WebRequest):
        if isinstance(answer, WebAnswer) and (page := _stamped(question, answer)):
            yield Variant("(page)", "the page with the time of day in it", page, is_new_text=True)
        return
    if not isinstance(answer, str):
        return
    if parsed(bare := without_fence(answer).strip()) is not None:
        answer = bare
    data = parsed(answer)
    for path, value in leaves(answer):
        yield from _of_value(case, question, answer, path, value)
    if isinstance(data, dict):
        yield Variant("(whitespace)", "the JSON with line breaks", json.dumps(data, indent=2))
        reordered = json.dumps(dict(reversed(data.items())))
        yield Variant("(key order)", "the keys in another order", reordered)
        extended = json.dumps(data | {"remark": "As requested."})
        yield Variant(
            "(extra key)", "a key that was not asked for", extended, "{}", may_be_refused=True
        )
    # In JSON mode the node removes a fence and a preamble.
    if data is not None and question.response_format == "text":
        yield Variant("(code fence)", "the JSON in a Markdown fence", f"```json\n{answer}\n```")
        preceded = f"Here is the result:\n{answer}"
        yield Variant(
            "(preamble)", "a sentence before the JSON", preceded, _JUNK, may_be_refused=True
        )


def _of_value(
    case: Case, prompt: Prompt, answer: str, path: Path, value: object
) -> Iterator[Variant]:
    field = field_name(path) if path else "(answer)"

    def variant(new: object, nonsense: object = _JUNK) -> Variant:
        words = f"{field} = {shown(new, 60)} for {shown(value, 60)}"
        varied, junk = (str(replaced(answer, path, leaf)) for leaf in (new, nonsense))
        return Variant(field, words, varied, junk, key=last_name(path))

    if isinstance(value, bool):
        yield variant(json.dumps(value), nonsense=None)._replace(may_be_refused=True)
    elif isinstance(value, int):
        yield variant(str(value))._replace(may_be_refused=True)
    elif not isinstance(value, str) or not value:
        return
    elif not case.words.is_prose(value):
        if re.fullmatch("[A-Za-z_]{2,}", value):
            recased = variant(value.upper() if value.istitle() else value.capitalize())
            offered = _offered_with(value, prompt)
            undecided = (word for word in offered if _UNDECIDED.search(word) and word != value)
            yield recased._replace(
                undecided=tuple(variant(word).answer for word in undecided),
                is_misspelt=value in re.findall(r"\w+", prompt.text),
            )
    elif (len(value.split()) > 2 or is_descriptive(path)) and not _is_quoted(value, prompt):
        yield variant(f"In short, {value}")._replace(is_new_text=True)


def _offered_with(choice: str, prompt: Prompt) -> list[str]:
    """Give the words that a prompt lists with a choice, as in `a | b` or `a, b or c`."""
    lists = (re.findall(r"\w+", listing[0]) for listing in _LISTING.finditer(prompt.text))
    return list(dict.fromkeys(word for words in lists if choice in words for word in words))


def _is_quoted(text: str, prompt: Prompt) -> bool:
    """Tell whether the model has copied a text from its prompt, and so would not reword it."""
    return len(text) > 3 and text.lower() in prompt.text.lower()


def _stamped(request: WebRequest, page: WebAnswer) -> WebAnswer | None:
    if request.render == "screenshot" or not page.body or _PINNED.search(request.url):
        return None
    data = parsed(page.body.decode(errors="replace"))
    if isinstance(data, dict):
        return page._replace(body=json.dumps(data | {"served_at": "12:00:07"}).encode())
    if data is None and (request.render or b"</" in page.body):
        return page._replace(body=page.body + b"\nServed at 12:00:07")
    return None


def _witness(
    paster: Paster, case: Case, change: Change, effect: Effect, key: str
) -> tuple[Line, str]:
    if effect.rank == "decision":
        # The test is shorter if the decision shows at once.
        at_once = case.effect(change, until=case.at + 1)
        effect = at_once if at_once.rank == "decision" else effect
    return _line(case, change, effect, key), paster.for_variation(case, change, effect)


def _line(case: Case, change: Change, effect: Effect, key: str) -> Line:
    """Find the line that crashed, or the first that reads the varied value."""
    program, error = case.block.program, effect.ending.played[0].error
    files = {file.shown: file for file in program.source.files}
    if effect.rank == "crash" and error is not None:
        for entry in reversed(entries(error.__traceback__)):
            if file := files.get(entry.tb_frame.f_code.co_filename):
                return Line(file, entry.tb_lineno)
    if not key or effect.rank == "consensus":
        return case.line
    reads = re.compile(rf"""(\[|get\()\s*["']{re.escape(key)}["']""")
    lines = lines_run(program, partial(case.player.steps, case.at, case.at + 1, change))
    return next((line for line in lines if reads.search(line.text)), case.line)
