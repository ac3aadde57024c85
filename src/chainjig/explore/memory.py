"""The values that are worth more than chance."""

from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import NamedTuple, TypeVar

from chainjig.explore.adapter import Name
from chainjig.fuzz.generators import Dice

T = TypeVar("T")

MINUTE, HOUR, DAY, YEAR = 60, 3600, 86400, 365 * 86400
_MOST_SEEN, _MOST_COMPARED, _LONGEST_TEXT = 48, 64, 2000
_MOST_BITS = 258


class Pool(NamedTuple):
    """The latest come last."""

    numbers: tuple[int, ...] = ()
    texts: tuple[str, ...] = ()
    blobs: tuple[bytes, ...] = ()
    accounts: tuple[str, ...] = ()

    def plus(self, values: Iterable[object], most: int = _MOST_SEEN) -> "Pool":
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


class Memory(Dice):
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
        #: Without one no times are drawn, as they differ from run to run.
        self.has_clock = has_clock

    def pick(self, options: Sequence[T]) -> T:
        """Several times faster than `choice`."""
        return options[int(self.random() * len(options))]

    def recent(self, options: Sequence[T]) -> T:
        return options[~int(self.random() ** 2 * len(options))]

    def turn_to(self, method: str) -> None:
        self.compared = self._compared.get(method, _EMPTY)

    def learn(self, method: str, operands: Iterable[object]) -> None:
        self._compared[method] = self._compared.get(method, _EMPTY).plus(operands, _MOST_COMPARED)

    def span(self) -> int:
        """A length of time that the contract may care about."""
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
        """Whether it is best kept as a distance from the start, which differs in every run."""
        return (
            self.has_clock
            and self.start - DAY <= number <= self.start + 2 * YEAR
            and number % 10**6 > 1
            and not any(abs(number - constant) <= 1 for constant in self.source.numbers)
        )


_EMPTY = Pool()


def numbers_in(code: CodeType) -> Iterator[int]:
    """Python's compiler has worked out those such as `10**18`."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from numbers_in(constant)
        else:
            items = constant if isinstance(constant, tuple | frozenset) else [constant]
            yield from sorted(item for item in items if type(item) is int)
