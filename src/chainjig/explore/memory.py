"""The values that are worth more than chance."""

from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import NamedTuple, TypeVar

from chainjig.explore.adapter import Name
from chainjig.fuzz.generators import Randomness

T = TypeVar("T")

MINUTE, HOUR, DAY, YEAR = 60, 3600, 86400, 365 * 86400
_MOST_SEEN, _MOST_COMPARED, _LONGEST_TEXT = 48, 64, 2000
_MOST_BITS = 258


class Pool(NamedTuple):
    """Distinct values by their type, with the latest last."""

    numbers: tuple[int, ...] = ()
    texts: tuple[str, ...] = ()
    blobs: tuple[bytes, ...] = ()
    accounts: tuple[str, ...] = ()

    def plus(self, values: Iterable[object], most: int = _MOST_SEEN) -> "Pool":
        """Give a pool with these values too. It keeps the latest `most` of each type."""
        numbers, texts, blobs, accounts = self
        for value in values:
            if type(value) is int:
                if value not in numbers and value.bit_length() <= _MOST_BITS:
                    numbers = (*numbers[1 - most :], value)
            elif type(value) is Name:
                if value.text not in accounts:
                    accounts = (*accounts[1 - most :], value.text)
            elif type(value) is str:
                if value not in texts and 0 < len(value) <= _LONGEST_TEXT:
                    texts = (*texts[1 - most :], value)
            elif type(value) is bytes and value not in blobs and 0 < len(value) <= _LONGEST_TEXT:
                blobs = (*blobs[1 - most :], value)
        return Pool(numbers, texts, blobs, accounts)


class Memory(Randomness):
    """A search's randomness, with the values from the sources and from the steps so far."""

    def __init__(self, seed: int, constants: Iterable[object], start: int, has_clock: bool) -> None:
        super().__init__(seed)
        self.source = Pool().plus(constants, most=2000)
        #: What the sequence so far has sent, stored and been given.
        self.seen = Pool()
        #: What the method that is being drawn has compared its values with.
        self.compared = Pool()
        self._compared: dict[str, Pool] = {}
        self.last_account = Name("")
        self.start = self.now = start
        #: Whether a target reads the clock. If not, no times are drawn, as they differ in each run.
        self.has_clock = has_clock

    def pick(self, options: Sequence[T]) -> T:
        """Choose any of the options, several times faster than `choice` does."""
        return options[int(self.random() * len(options))]

    def recent(self, options: Sequence[T]) -> T:
        """Choose one of the options, the later ones more often."""
        return options[~int(self.random() ** 2 * len(options))]

    def turn_to(self, method: str) -> None:
        """Have the next draws use the values that this method has compared."""
        self.compared = self._compared.get(method, _EMPTY)

    def learn(self, method: str, operands: Iterable[object]) -> None:
        """Remember values that a method has compared."""
        self._compared[method] = self._compared.get(method, _EMPTY).plus(operands, _MOST_COMPARED)

    def span(self) -> int:
        """Choose a number of seconds that the contract may care about."""
        roll = self.random()
        if roll < 0.55 and (numbers := self.source.numbers if roll < 0.3 else self.seen.numbers):
            number = self.pick(numbers)
            if number > self.now:
                number -= self.now
            elif number < 1000 and self.random() < 0.4:
                number *= self.pick((MINUTE, HOUR, DAY))
            if 0 < number < 20 * YEAR:
                return int(number + self.pick((0, 0, 1, 1, -1)))
        return int(self.pick((1, MINUTE, HOUR, DAY, DAY, 7 * DAY, 31 * DAY, YEAR)))

    def is_moment(self, number: int) -> bool:
        """Tell whether a number looks like a time near the start, which differs in every run."""
        return (
            self.has_clock
            and self.start - DAY <= number <= self.start + 2 * YEAR
            and number % 10**6 > 1
            and not any(abs(number - constant) <= 1 for constant in self.source.numbers)
        )


_EMPTY = Pool()


def numbers_in(code: CodeType) -> Iterator[int]:
    """Give the integer constants in code. Python has already worked out those such as `10**18`."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from numbers_in(constant)
        else:
            items = constant if isinstance(constant, tuple | frozenset) else [constant]
            yield from sorted(item for item in items if type(item) is int)
