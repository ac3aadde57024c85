"""Tells the freedom that a validator grants on purpose from a comparison that it lacks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal

from chainjig.genlayer.audit.cases import Case, Observation, gravity
from chainjig.genlayer.audit.values import MISSING, number_in

#: What followed from each lie about one field. None means that the validator rejected it.
Attempts = Mapping[object, Observation | None]

#: The values to which a validator may clamp a share or a score.
SCALES = 1, 10, 100, 10_000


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
        #: The numbers that the validator compares with its own.
        self._compared: set[str] = set()
        #: For those that are open on one side, the gravest lie on that side.
        self._unbounded: dict[str, Observation] = {}
        #: Forged choices that were stored and changed nothing else.
        self._copies: list[Observation] = []
        #: For each choice, the cases in which the validator held on to it.
        self._held: dict[str, set[Case]] = defaultdict(set)
        self._secondary: set[str] = set()

    def is_free(self, field: str) -> bool:
        """Tell whether a field has proved to be within a tolerance, or to be secondary."""
        is_tolerated = field in self._compared and field not in self._unbounded
        return is_tolerated or field in self._secondary

    def add_number(
        self, field: str, value: object, attempts: Attempts, would_share: Callable[[object], bool]
    ) -> Iterator[Observation]:
        """Take the lies about a number, and give those that need not wait.

        `would_share` tells whether a lie passes once the validator's own answers have it too.
        """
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
                yield seen
            elif rejected and is_near(value, lie):
                yield _excused(seen, "tolerance")
            else:
                self._numbers.append(seen)
        if agreed and field not in self._compared:
            is_held = number > 100 and not agreed.keys() & {number // 2, number * 2}
            if is_held or any(map(would_share, rejected)):
                self._compared.add(field)
        for seen in _beyond_any_tolerance(number, agreed):
            if gravity(seen.rank):
                known = self._unbounded.get(field, seen)
                self._unbounded[field] = max(known, seen, key=Observation.weight)

    def add_choice(
        self, case: Case, field: str, value: object, attempts: Attempts
    ) -> Iterator[Observation]:
        """Take the lies about a flag or a word, and give those that need not wait."""
        plausible = (seen for lie, seen in attempts.items() if type(lie) is type(value))
        if not any(seen and gravity(seen.rank) for seen in plausible) and None in attempts.values():
            self._held[field].add(case)
        for seen in filter(None, attempts.values()):
            changes = seen.effect.decided if seen.effect and seen.rank == "decision" else ()
            olds = {str(change.old).lower() for change in changes} - {str(MISSING)}
            if olds == {str(value).lower()}:
                self._copies.append(seen)
            else:
                yield seen

    def conclude(self) -> Iterator[Observation]:
        """Give all that has waited, as findings or as notes."""
        for seen in self._numbers:
            yield _excused(seen, "tolerance") if seen.field in self._compared else seen
        yield from self._unbounded.values()
        for seen in self._copies:
            # The validator compares it in other cases, and here compares what decides.
            others = (cases for field, cases in self._held.items() if field != seen.field)
            if self._held.get(seen.field) and any(seen.case in cases for cases in others):
                self._secondary.add(seen.field)
                yield _excused(seen, "secondary")
            else:
                yield seen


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
