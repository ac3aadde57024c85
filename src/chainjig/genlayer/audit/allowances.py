"""Tells the freedom that a validator grants on purpose from a comparison that it lacks."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal

from chainjig.genlayer.audit.cases import Case, Observation, gravity
from chainjig.genlayer.audit.values import number_in

#: What followed from each lie about one field. None means that the validator rejected it.
Attempts = dict[object, Observation | None]

#: The values to which a validator may clamp a share or a score.
SCALES = 1, 10, 100, 10_000
_VERDICT = re.compile(
    "(?i)verdict|decision|outcome|result|status|winner|valid|approv|accept|eligib"
)


def far_above(number: Decimal) -> Decimal:
    """Give a number that no tolerance reaches."""
    return Decimal(max(int(abs(number)), 1) * 10**6)


def is_near(old: object, new: object) -> bool:
    """Tell whether two numbers differ by no more than a quarter."""
    honest, other = number_in(old), number_in(new)
    return honest is not None and other is not None and 4 * abs(other - honest) <= abs(honest)


class Allowances:
    """Holds one method's accepted lies back until every case has shown what is compared."""

    def __init__(self) -> None:
        self._numbers: list[Observation] = []
        #: The numbers and choices that the validator holds near its own.
        self._compared: set[str] = set()
        #: For those that are open on one side, the gravest lie on that side.
        self._unbounded: dict[str, Observation] = {}
        self._waiting: list[Observation] = []
        #: The fields for which the validator has rejected a value of the right type.
        self._checked: set[str] = set()
        #: For each choice, the cases in which the validator held on to it.
        self._held: dict[str, set[Case]] = defaultdict(set)
        self._secondary: set[str] = set()

    def is_free(self, field: str) -> bool:
        """Tell whether a field has proved to be within a tolerance, or to be secondary."""
        is_tolerated = field in self._compared and field not in self._unbounded
        return is_tolerated or field in self._secondary

    def add_number(
        self, field: str, value: object, attempts: Attempts, is_compared: Callable[[object], bool]
    ) -> None:
        """Take the lies about a number.

        `is_compared` tells whether a lie was rejected for its distance from the validator's own.
        """
        self._note_checks(field, value, attempts)
        number = number_in(value) or Decimal(0)
        rejected = [
            lie for lie, seen in attempts.items() if seen is None and number_in(lie) is not None
        ]
        agreed = {number_in(lie): seen for lie, seen in attempts.items() if seen is not None}
        for lie, seen in attempts.items():
            if seen is None:
                continue
            stored = [change.new for change in seen.effect.decided] if seen.effect else []
            if number_in(lie) is None and any(new in rejected for new in stored):
                # The contract's default for a missing value has got round the comparison.
                self._waiting.append(seen)
            elif rejected and is_near(value, lie):
                self._waiting.append(_excused(seen, "tolerance"))
            else:
                self._numbers.append(seen)
        if agreed and field not in self._compared:
            is_held = number > 100 and not agreed.keys() & {number // 2, number * 2}
            if is_held or any(map(is_compared, rejected)):
                self._compared.add(field)
        for seen in _beyond_any_tolerance(number, agreed):
            if gravity(seen.rank):
                known = self._unbounded.get(field, seen)
                self._unbounded[field] = max(known, seen, key=Observation.weight)

    def add_choice(self, case: Case, field: str, value: object, attempts: Attempts) -> None:
        """Take the lies about a flag or a word."""
        plausible = (seen for lie, seen in attempts.items() if type(lie) is type(value))
        if not any(seen and gravity(seen.rank) for seen in plausible) and None in attempts.values():
            self._held[field].add(case)
        self._note_checks(field, value, attempts)
        if any(seen and seen.rank == "tolerance" for seen in attempts.values()):
            self._compared.add(field)
        self._waiting += filter(None, attempts.values())

    def _note_checks(self, field: str, value: object, attempts: Attempts) -> None:
        if any(seen is None and type(lie) is type(value) for lie, seen in attempts.items()):
            self._checked.add(field)

    def conclude(self) -> Iterator[Observation]:
        """Give all that has waited, as findings or as notes."""
        for seen in self._numbers:
            if seen.field in self._compared:
                yield _excused(seen, "tolerance")
            else:
                self._waiting.append(seen)
        graver = set()
        for seen in (*self._waiting, *self._unbounded.values()):
            if seen.is_copy and self._is_secondary(seen):
                self._secondary.add(seen.field)
                yield _excused(seen, "secondary")
            else:
                if gravity(seen.rank):
                    graver.add(seen.field)
                yield seen
        self._secondary -= graver

    def _is_secondary(self, seen: Observation) -> bool:
        """Tell whether a value that is merely stored is a detail beside what is compared."""
        *outer, name = seen.field.split(".")
        if outer and ("*" in outer or not _VERDICT.search(name)) and self._checked - {seen.field}:
            return True
        # The validator compares it in other cases, and here compares another choice.
        others = (cases for field, cases in self._held.items() if field != seen.field)
        return bool(self._held.get(seen.field)) and any(seen.case in cases for cases in others)


def _excused(seen: Observation, note: str) -> Observation:
    return seen._replace(rank=note) if gravity(seen.rank) else seen


def _beyond_any_tolerance(
    number: Decimal, agreed: Mapping[Decimal | None, Observation]
) -> Iterator[Observation]:
    """Give the accepted lies that show a side to be open."""
    if highest := agreed.get(far_above(number)):
        # A validator that clamps a percentage takes any higher one for 100.
        limits = filter(None, (agreed.get(Decimal(scale)) for scale in SCALES))
        if all(limit.change != highest.change for limit in limits):
            yield highest
        elif 10 < number <= 50 and Decimal(100) in agreed:
            yield agreed[Decimal(100)]
    if number >= 50 and agreed.keys() >= {Decimal(0), number // 2}:
        yield agreed[Decimal(0)]
