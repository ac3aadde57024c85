"""The probe of a dishonest leader: which results do honest validators agree to?"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial

from chainjig.core.errors import shown
from chainjig.genlayer.audit.allowances import SCALES, Allowances, Attempts, far_above, is_near
from chainjig.genlayer.audit.answers import answer_of, answering
from chainjig.genlayer.audit.cases import (
    STRANGER,
    Case,
    Effect,
    Log,
    Observation,
    gravity,
    is_descriptive,
)
from chainjig.genlayer.audit.pasting import Paster
from chainjig.genlayer.audit.player import Change
from chainjig.genlayer.audit.sources import Line, lines_run
from chainjig.genlayer.audit.values import (
    MISSING,
    Difference,
    Path,
    are_alike,
    differences,
    field_name,
    last_name,
    leaves,
    number_in,
    replaced,
)
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.wire import RETURN, USER_ERROR, VM_ERROR, Outcome, WebAnswer

_MOST_SIBLINGS, _MOST_BORROWED, _MOST_RESULTS = 8, 4, 12
_MOST_JUDGED_CASES = 3
_DISTANCE = re.compile(r"\babs\(")
#: The field of a finding in which the leader makes up a failure.
_ERROR = "(error)"


class LeaderProbe:
    """Forges the results of one method's blocks: a field at a time, whole, and as failures."""

    def __init__(self, log: Log, paster: Paster, peers: Sequence[Case]) -> None:
        """`peers` are all the cases of the contract. Their results are honest elsewhere."""
        self._log, self._paster = log, paster
        results = (peer.block.outcome.value for peer in peers if peer.block.outcome.code is RETURN)
        self._results = list({repr(result): result for result in results}.values())
        self._tried: set[object] = set()
        #: In how many cases each field has been forged.
        self._tries: Counter[str] = Counter()
        self._allowances = Allowances()

    def run(self, cases: Sequence[Case]) -> None:
        """Probe the cases of one method."""
        forgers = [_Forger(case, self._paster) for case in cases]
        for forger in forgers:
            self._forge_fields(forger)
            self._forge_errors(forger)
        for seen in self._allowances.conclude():
            self._log.add(seen)
        for forger in forgers:
            self._forge_whole(forger)

    def _is_new(self, case: Case, *attempt: object) -> bool:
        """Tell whether this has yet to be tried with the same choices and the same calls after."""
        outcome = case.block.outcome
        choices = [
            value
            for _, value in leaves(outcome.value)
            if not case.words.is_prose(value) and number_in(value) is None
        ]
        key = repr((case.line.number, case.played.status, choices, case.later, attempt))
        is_new = key not in self._tried
        self._tried.add(key)
        return is_new

    def _is_settled(self, forger: "_Forger", field: str) -> bool:
        """Tell whether more lies about a field could show nothing graver."""
        rank = self._log.rank("leader", forger.case.site, forger.key(field))
        if forger.is_judged:
            # A judge agrees with every lie, so each costs a replay.
            return rank == "judged" or self._tries[field] >= _MOST_JUDGED_CASES
        return rank == "money"

    def _forge_fields(self, forger: "_Forger") -> None:
        case, honest = forger.case, forger.case.block.outcome
        if honest.code is not RETURN:
            return
        for path, value in leaves(honest.value):
            field, is_prose = field_name(path), case.words.is_prose(value)
            if self._is_settled(forger, field):
                continue
            if not self._is_new(case, field, is_prose or value):
                continue
            self._tries[field] += 1
            attempts: Attempts = {}
            for lie in self._lies(case, path, value):
                outcome = Outcome(RETURN, replaced(honest.value, path, lie))
                seen = attempts[lie] = forger.attempt(outcome, [Difference(path, value, lie)])
                if seen is not None and seen.rank == "judged":
                    break
            if forger.is_blind or forger.is_judged or is_prose:
                for seen in filter(None, attempts.values()):
                    self._log.add(seen)
            elif number_in(value) is None:
                if isinstance(value, str):
                    attempts = forger.less_grouped(path, value, attempts)
                self._allowances.add_choice(case, field, value, attempts)
            else:
                is_compared = partial(forger.is_compared, path, value)
                self._allowances.add_number(field, value, attempts, is_compared)

    def _lies(self, case: Case, path: Path, value: object) -> list[object]:
        """Give other values for a field. The likeliest come first, as the first is reported."""
        lies = list(_own_kind(case, value))
        borrowed = (leaf for result in self._results for at, leaf in leaves(result) if at == path)
        if not (case.words.is_prose(value) and is_descriptive(path)):
            others = (leaf for leaf in borrowed if type(leaf) is type(value) and leaf != value)
            lies += list(dict.fromkeys(others))[:_MOST_BORROWED]
        if not case.words.is_prose(value):
            lies += [None, MISSING] if path else [None]
        return [lie for lie in dict.fromkeys(lies) if lie != value]

    def _forge_errors(self, forger: "_Forger") -> None:
        case = forger.case
        if case.block.outcome.code is not RETURN or not self._is_new(case, _ERROR):
            return
        classes = list(dict.fromkeys(case.words.error_classes))[:_MOST_SIBLINGS]
        errors = [Outcome(USER_ERROR, f"{prefix} forged".strip()) for prefix in ("", *classes)]
        for error in (*errors, Outcome(VM_ERROR, "exit_code 1")):
            if seen := forger.attempt(error, []):
                self._log.add(seen)
                return

    def _forge_whole(self, forger: "_Forger") -> None:
        """Propose other tests' results, as a validator may check fields against each other."""
        case, honest = forger.case, forger.case.block.outcome
        if honest.code is not RETURN or not self._is_new(case):
            return
        alike = (result for result in self._results if are_alike(result, honest.value))
        by_choices = {repr(self._choices(case, result)): result for result in alike}
        for result in list(by_choices.values())[:_MOST_RESULTS]:
            choices = self._choices(case, result)
            if not choices:
                continue
            first = field_name(choices[0].path)
            if forger.is_judged and self._log.rank("leader", case.site, first) == "judged":
                continue
            # The rest of the result comes along only if the validator insists on it.
            least = honest.value
            for path, _, new in choices:
                least = replaced(least, path, new)
            seen = forger.attempt(Outcome(RETURN, least), choices)
            seen = seen or forger.attempt(Outcome(RETURN, result), choices)
            if seen is None or not (gravity(seen.rank) or seen.rank == "judged"):
                continue
            is_numbers = number_in(choices[0].old) is not None
            if not forger.is_blind and seen.rank == "decision" and is_numbers:
                # Numbers that pass only together are tied to each other, and may well be compared.
                continue
            fields = (forger.key(field_name(choice.path)) for choice in choices)
            known = max(gravity(self._log.rank("leader", case.site, field)) for field in fields)
            if gravity(seen.rank) > known or seen.rank == "judged" or forger.is_blind:
                self._log.add(seen)

    def _choices(self, case: Case, result: object) -> list[Difference]:
        """Give the fields in which a result decides otherwise, the most telling first."""
        choices = [
            difference
            for difference in differences(case.block.outcome.value, result)
            if MISSING not in (difference.old, difference.new)
            and not case.words.is_prose(difference.old)
            and not case.words.is_prose(difference.new)
            and not is_descriptive(difference.path)
            and not self._allowances.is_free(field_name(difference.path))
            and not is_near(difference.old, difference.new)
        ]
        return sorted(choices, key=lambda choice: number_in(choice.old) is not None)


class _Forger:
    """Puts forged outcomes of one case to its validator."""

    def __init__(self, case: Case, paster: Paster) -> None:
        self.case, self._paster, self._answers = case, paster, case.player.answers
        case.player.vote(case.at, case.block, Change())
        self._honest_looks = set(self._answers.looked_at)
        #: Whether the validator votes without asking a model or fetching a page.
        self.is_blind = not self._honest_looks and not self._answers.judged_by
        self.is_judged = bool(self._answers.judged_by)

    def key(self, field: str) -> str:
        """Give the name under which a field is logged."""
        return "*" if self.is_blind else field

    def _agrees(self, outcome: Outcome, change: Change = Change()) -> bool:  # noqa: B008
        cast = self.case.player.vote(
            self.case.at, self.case.block._replace(outcome=outcome), change
        )
        return cast is not None and cast.agrees

    def attempt(self, outcome: Outcome, lies: Sequence[Difference]) -> Observation | None:
        """Give what follows if the leader proposes this, or None if it is rejected."""
        case = self.case
        if not self._agrees(outcome):
            return None
        # A question that an honest result does not bring up has the leader's result in it.
        new_looks = [text for text in self._answers.looked_at if text not in self._honest_looks]
        judged_by = self._answers.judged_by + new_looks
        effect = case.effect(Change({case.index: outcome}), partial(_counts, case, lies))
        if effect.rank == "consensus":
            return None
        rank, change = self._rank(effect, outcome, lies), effect.words
        if lies:
            field = field_name(lies[0].path)
            value = ", ".join(map(_worded, lies[:3]))
        else:
            field, value = _ERROR, f"the failure {shown(outcome.value)}"
        if gravity(rank) and judged_by:
            name = re.sub("[ _]", "[ _]?", re.escape(last_name(lies[0].path))) if lies else ""
            is_named = re.search(name, "\n".join(judged_by), re.IGNORECASE)
            rank, change = "judged", "" if is_named else "which the judge is not told of"
        witness = partial(self._witness, outcome)
        is_blind = self.is_blind and bool(lies)
        is_copy = rank == "decision" and _is_copy(lies, effect.decided)
        return Observation(
            "leader", case, field, rank, value, change, witness, is_blind, effect, is_copy
        )

    def _rank(self, effect: Effect, outcome: Outcome, lies: Sequence[Difference]) -> str:
        if effect.rank not in ("refused", "crash"):
            return effect.rank
        if outcome.code is not RETURN:
            return "decision"
        # A leader who can turn the verdict into a refusal has decided the call. Any other failure
        # is the contract's own check of the result.
        _, old, new = lies[0]
        is_verdict = isinstance(old, bool) and isinstance(new, bool)
        is_verdict |= isinstance(old, str) and new in self.case.words.siblings(old)[:_MOST_SIBLINGS]
        is_all = self.is_blind or not lies[0].path
        return "decision" if effect.rank == "refused" and is_verdict and is_all else "refused"

    def less_grouped(self, path: Path, value: str, attempts: Attempts) -> Attempts:
        """Make notes of the choices that the validator treats as equal to its own, on purpose.

        Such a validator rejects other choices by comparing them with its own. A choice that it lets
        through stays a finding if it moves money, or if it is more than stored and is not within a
        stated distance.
        """
        listed = [lie for lie in self.case.words.siblings(value) if lie in attempts]
        agreed = {lie: seen for lie in listed if (seen := attempts[lie]) is not None}
        agreed = {lie: seen for lie, seen in agreed.items() if seen.rank == "decision"}
        rejected = [lie for lie in listed if attempts[lie] is None]
        if not agreed:
            return attempts
        if not any(self._is_too_far(path, lie) for lie in rejected):
            if not any(self._passes_if_shared(path, value, lie) for lie in rejected):
                return attempts
            agreed = {lie: seen for lie, seen in agreed.items() if seen.is_copy}
        notes: Attempts = {lie: seen._replace(rank="tolerance") for lie, seen in agreed.items()}
        return {**attempts, **notes}

    def is_compared(self, path: Path, value: object, lie: object) -> bool:
        """Tell whether a number was rejected for its distance from the validator's own.

        Either the line that rejects it says so, or it passes once the validator's own answers have
        it too. A check of its range would still reject it.
        """
        return self._is_too_far(path, lie) or self._passes_if_shared(path, value, lie)

    def _forged(self, path: Path, lie: object) -> Outcome:
        return Outcome(RETURN, replaced(self.case.block.outcome.value, path, lie))

    def _is_too_far(self, path: Path, lie: object) -> bool:
        """Tell whether the line that rejects a lie measures a distance."""
        lines = lines_run(self.case.block.program, partial(self._agrees, self._forged(path, lie)))
        # The last new lines are the test that failed and the returns that follow it. Python visits
        # the first line of a long `and` again as it leaves.
        new_lines = reversed(dict.fromkeys(lines))
        tests = (line.text for line in new_lines if re.search("[<>]|[=!]=", line.text))
        return _DISTANCE.search(next(tests, "")) is not None

    def _passes_if_shared(self, path: Path, value: object, lie: object) -> bool:
        """Tell whether the validator agrees to a lie once its own answers have that value too."""
        mocks = {}
        for mock in self.case.step.mocks:
            answer = answer_of(mock)
            if isinstance(answer, str):
                mocks[mock] = answering(mock, _with_value(answer, value, lie))
            elif isinstance(answer, WebAnswer):
                body = _with_value(answer.body.decode(errors="replace"), value, lie)
                mocks[mock] = answering(mock, answer._replace(body=body.encode()))
        return self._agrees(self._forged(path, lie), Change(mocks=mocks))

    def _witness(self, outcome: Outcome) -> tuple[Line, str]:
        case = self.case
        self._answers.used.clear()
        lines = lines_run(case.block.program, partial(self._agrees, outcome))
        test = self._paster.for_leader(case, outcome, set(self._answers.used))
        return lines[-1] if lines else case.line, test


def _own_kind(case: Case, value: object) -> Iterator[object]:
    number = number_in(value)
    if isinstance(value, bool):
        yield not value
    elif number is not None:
        is_whole = number == number.to_integral_value() and "." not in str(value)
        half, step = (number // 2, 1) if is_whole else (number / 2, Decimal("0.01"))
        near = number * 2, number + step, number - step
        for other in (0, 100, half, *near, *SCALES, -1, far_above(number)):
            yield type(value)(other)  # type: ignore[call-arg]
    elif isinstance(value, Address):
        yield STRANGER
    elif isinstance(value, str) and case.words.is_prose(value):
        yield "forged text"
    elif isinstance(value, str):
        yield from case.words.siblings(value)[:_MOST_SIBLINGS]
        opposites = {"true": "false", "false": "true", "yes": "no", "no": "yes"}
        if opposite := opposites.get(value.lower()):
            yield opposite.upper() if value.isupper() else opposite
        yield STRANGER.as_hex if value.startswith("0x") else "FORGED"
        yield value.swapcase()


def _with_value(text: str, old: object, new: object) -> str:
    """Replace a word or a number wherever it stands alone in a text."""
    number = number_in(old)
    if number is None:
        return re.sub(rf"\b{re.escape(str(old))}\b", lambda found: str(new), text)

    def swap(found: re.Match[str]) -> str:
        return str(number_in(new)) if Decimal(found[0]) == number else found[0]

    return re.sub(r"(?<![\w.])-?\d+(\.\d+)?", swap, text)


def _counts(case: Case, lies: Sequence[Difference], change: Difference) -> bool:
    """Rule out a description that is merely stored, and what prose adds or takes away."""
    if len(lies) != 1:
        return True
    (path, old, new), is_there = lies[0], MISSING not in (change.old, change.new)
    is_copy = str(change.old) == str(old)
    if case.words.is_prose(old):
        return is_there and not is_copy and str(change.new) != str(new)
    return not (is_descriptive(path) and is_copy)


def _is_copy(lies: Sequence[Difference], changes: Sequence[Difference]) -> bool:
    """Tell whether all that changed is the forged fields, under their own names or values."""
    names = {last_name(lie.path) for lie in lies}
    values = {str(lie.old).lower() for lie in lies}
    copies = (last_name(path) in names or str(old).lower() in values for path, old, _ in changes)
    return bool(changes) and all(copies)


def _worded(lie: Difference) -> str:
    name = field_name(lie.path) if field_name(lie.path) != "(result)" else "the result"
    return f"{name} = {shown(lie.new, 60)} for {shown(lie.old, 60)}"
