"""Kinds of value: how to draw one, make it simpler, and keep it in JSON."""

import itertools
import math
import random
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    import typing_extensions

    # A generator of unknown kind takes back whatever it drew.
    V = typing_extensions.TypeVar("V", default=Any)
else:
    V = TypeVar("V")

#: The values of a record's fields, or of a sequence's items.
Parts = tuple[object, ...]

_MAX_NESTED_EDGES = 64
_ODD_STRINGS = "0", " ", "\0", "é😀", "a" * 127, "a" * 128, "é" * 150
_ALPHABETS = string.digits, string.ascii_lowercase, string.printable, "aé€😀\0"


class Randomness(random.Random):
    """A campaign's randomness, and the numbers that are worth more than chance."""

    def __init__(self, seed: int, constants: Sequence[int] = ()) -> None:
        super().__init__(seed)
        self.constants = constants
        #: A number that every integer takes, if its range has it.
        self.insisted: int | None = None
        #: The last integer drawn. Some repeat it, as chance never makes two wide ones equal.
        self.last = 0


class Generator(ABC, Generic[V]):
    """A kind of value. The values that it draws are immutable and hashable."""

    @abstractmethod
    def edges(self) -> Iterator[V]:
        """Give the values at its limits, the simplest first."""

    @abstractmethod
    def draw(self, rng: Randomness) -> V:
        """Give a random value."""

    @abstractmethod
    def simpler(self, value: V) -> Iterator[V]:
        """Give strictly simpler values, the boldest first."""

    def to_json(self, value: V) -> object:
        """Give a value as JSON data, which `from_json` reads back."""
        return value

    @abstractmethod
    def from_json(self, data: object) -> V:
        """Read a saved value. Raises ValueError for what this generator could not have drawn."""

    def build(self, value: V) -> object:
        """Give the value as a chain takes it."""
        return value

    def parts(self, value: V) -> Sequence[tuple["Generator", object]]:
        """Give the values that a value is made of, each with its generator."""
        return ()

    def with_part(self, value: V, index: int, part: object) -> V:
        """Give the value with one of its `parts` replaced."""
        raise NotImplementedError


class Integers(Generator[int]):
    """The integers of a width in bits."""

    def __init__(self, bits: int, *, signed: bool) -> None:
        self.bits = bits
        self.low = -(1 << bits - 1) if signed else 0
        self.high = self.low + (1 << bits) - 1
        middle = -1 if signed else 1 << bits - 1
        edges = 0, 1, self.high, self.low, middle, self.high - 1, self.low + 1
        self._edges = [edge for edge in dict.fromkeys(edges) if self.low <= edge <= self.high]

    def edges(self) -> Iterator[int]:
        """Give 0, 1, the middle, and both ends with their neighbours."""
        return iter(self._edges)

    def draw(self, rng: Randomness) -> int:
        """Give a small number, an edge, a constant, the last one again, or any in the range."""
        value = rng.insisted
        if value is None and (roll := rng.random()) > 0.45:
            if roll < 0.65:
                value = rng.getrandbits(1 + int(rng.random() * self.bits))
                value = -value if self.low and roll < 0.55 else value
            elif roll < 0.77:
                value = self._edges[int(rng.random() * len(self._edges))]
            elif roll < 0.82:
                value = rng.last
            elif rng.constants:
                value = rng.constants[int(rng.random() * len(rng.constants))]
                value += (0, 0, 1, -1)[rng.getrandbits(2)]
        if value is None or not self.low <= value <= self.high:
            value = self.low + rng.getrandbits(self.bits)
        rng.last = value
        return value

    def simpler(self, value: int) -> Iterator[int]:
        """Give a negative number's opposite, and then numbers nearer to 0, the nearest first."""
        size, sign = abs(value), -1 if value < 0 else 1
        sizes = {*range(8), *(size % 10**digits for digits in range(1, 10))}
        for shift in range(size.bit_length()):
            power, top = 1 << shift, size >> shift << shift
            # `top - 1` is a step of a binary search. The rest keep a pattern of bits.
            sizes |= {top - 1, top, size >> shift, size - top, power, power + 1}
        if value < 0 and size <= self.high:
            yield size
        yield from (sign * smaller for smaller in sorted(sizes) if smaller < size)

    def from_json(self, data: object) -> int:
        """Read an integer that is in the range."""
        if not (type(data) is int and self.low <= data <= self.high):
            raise ValueError(data)
        return data


class Choice(Generator[V]):
    """One of a few JSON scalars. Earlier ones count as simpler."""

    def __init__(self, options: Sequence[V]) -> None:
        self._options = options

    def edges(self) -> Iterator[V]:
        """Give every option."""
        return iter(self._options)

    def draw(self, rng: Randomness) -> V:
        """Give any option, each as likely as another."""
        return self._options[int(rng.random() * len(self._options))]

    def simpler(self, value: V) -> Iterator[V]:
        """Give the options before this one."""
        return iter(self._options[: self._options.index(value)])

    def from_json(self, data: object) -> V:
        """Read an option. Its type must match too, as Python holds 1 equal to true."""
        for option in self._options:
            if type(data) is type(option) and data == option:
                return option
        raise ValueError(data)


class BitStrings(Generator[str]):
    """Text of zeros and ones."""

    def __init__(self, shortest: int, longest: int) -> None:
        self._shortest, self._longest = shortest, longest

    def edges(self) -> Iterator[str]:
        """Give the shortest string of zeros, and the longest of ones and of zeros."""
        return iter(dict.fromkeys(["0" * self._shortest, "1" * self._longest, "0" * self._longest]))

    def draw(self, rng: Randomness) -> str:
        """Give a string whose length, half of the time, is cut to whole bytes."""
        size = rng.randint(self._shortest, self._longest)
        if rng.getrandbits(1):
            size = max(size - size % 8, self._shortest)
        return f"{Integers(size, signed=False).draw(rng):0{size}b}" if size else ""

    def simpler(self, value: str) -> Iterator[str]:
        """Give its prefixes, and then smaller numbers of the same length."""
        for size in Integers(16, signed=False).simpler(len(value)):
            if size >= self._shortest:
                yield value[:size]
        if value:
            numbers = Integers(len(value), signed=False).simpler(int(value, 2))
            yield from (f"{number:0{len(value)}b}" for number in numbers)

    def from_json(self, data: object) -> str:
        """Read a string of bits whose length is in the range."""
        pattern = f"[01]{{{self._shortest},{self._longest}}}"
        if not (isinstance(data, str) and re.fullmatch(pattern, data)):
            raise ValueError(data)
        return data


class Strings(Generator[str]):
    """Text that UTF-8 can hold. `known` are the texts that are worth more than chance."""

    def __init__(self, known: Sequence[str] = ()) -> None:
        self._edges = list(dict.fromkeys(["", "a", *_ODD_STRINGS, *known]))

    def edges(self) -> Iterator[str]:
        """Give the empty text, some odd and long ones, and the known ones."""
        return iter(self._edges)

    def draw(self, rng: Randomness) -> str:
        """Give an edge, or up to 511 characters of one alphabet."""
        if rng.random() < 0.3:
            return rng.choice(self._edges)
        letters = rng.choice(_ALPHABETS)
        return "".join(rng.choices(letters, k=rng.getrandbits(rng.choice((2, 4, 6, 9)))))

    def simpler(self, value: str) -> Iterator[str]:
        """Give shorter texts, and then ones with more of the letter "a"."""
        yield from (value[:size] for size in Integers(16, signed=False).simpler(len(value)))
        yield from (value[:at] + value[at + 1 :] for at in range(len(value)))
        if value.strip("a"):
            yield from ("a" * size for size in (len(value), len(value.encode())))
        yield from (f"{value[:at]}a{value[at + 1 :]}" for at, old in enumerate(value) if old != "a")

    def from_json(self, data: object) -> str:
        """Read a text that UTF-8 can hold."""
        if not isinstance(data, str):
            raise ValueError(data)
        # A lone surrogate raises a ValueError too.
        data.encode()
        return data


class Nullable(Generator[object]):
    """None, or a value of another generator."""

    def __init__(self, inner: Generator) -> None:
        self._inner = inner

    def edges(self) -> Iterator[object]:
        """Give None, and then the inner edges."""
        return itertools.chain([None], self._inner.edges())

    def draw(self, rng: Randomness) -> object:
        """Give None one time in five, and otherwise an inner value."""
        return None if rng.insisted is None and rng.random() < 0.2 else self._inner.draw(rng)

    def simpler(self, value: object) -> Iterator[object]:
        """Give None, and then simpler inner values."""
        if value is not None:
            yield None
            yield from self._inner.simpler(value)

    def to_json(self, value: object) -> object:
        """Give null, or the inner value's JSON."""
        return None if value is None else self._inner.to_json(value)

    def from_json(self, data: object) -> object:
        """Read null, or an inner value."""
        return None if data is None else self._inner.from_json(data)

    def build(self, value: object) -> object:
        """Give None, or the inner value as a chain takes it."""
        return None if value is None else self._inner.build(value)

    def parts(self, value: object) -> Sequence[tuple[Generator, object]]:
        """Give the inner value, unless it is None."""
        return () if value is None else [(self._inner, value)]

    def with_part(self, value: object, index: int, part: object) -> object:
        """Give the new inner value."""
        return part


class Variants(Generator[tuple[str, object]]):
    """Pairs of a variant's name and its value. Earlier variants count as simpler."""

    def __init__(self, variants: Mapping[str, Generator]) -> None:
        self._variants, self._names = variants, Choice(list(variants))

    def edges(self) -> Iterator[tuple[str, object]]:
        """Give the edges of all the variants, which take turns."""
        kinds = [zip(itertools.repeat(name), kind.edges()) for name, kind in self._variants.items()]
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*kinds)))

    def draw(self, rng: Randomness) -> tuple[str, object]:
        """Give a variant's name, with a value drawn for it."""
        # The last variant is the richest, so it gets half of the draws and the constants.
        by_chance = rng.insisted is None and rng.getrandbits(1)
        name = self._names.draw(rng) if by_chance else next(reversed([*self._variants]))
        return name, self._variants[name].draw(rng)

    def simpler(self, value: tuple[str, object]) -> Iterator[tuple[str, object]]:
        """Give each earlier variant's simplest value, and then simpler values of this one."""
        name, inner = value
        for earlier in self._names.simpler(name):
            yield earlier, next(self._variants[earlier].edges())
        yield from ((name, simpler) for simpler in self._variants[name].simpler(inner))

    def to_json(self, value: tuple[str, object]) -> object:
        """Give an object whose only key is the variant's name."""
        return {value[0]: self._variants[value[0]].to_json(value[1])}

    def from_json(self, data: object) -> tuple[str, object]:
        """Read an object whose only key is a variant's name."""
        if not (isinstance(data, dict) and len(data) == 1 and data.keys() <= {*self._variants}):
            raise ValueError(data)
        ((name, inner),) = data.items()
        return name, self._variants[name].from_json(inner)

    def build(self, value: tuple[str, object]) -> object:
        """Give the variant's value as a chain takes it, without the name."""
        return self._variants[value[0]].build(value[1])

    def parts(self, value: tuple[str, object]) -> Sequence[tuple[Generator, object]]:
        """Give the variant's value."""
        return [(self._variants[value[0]], value[1])]

    def with_part(self, value: tuple[str, object], index: int, part: object) -> tuple[str, object]:
        """Give the same variant with another value."""
        return value[0], part


class _Tuples(Generator[Parts]):
    def with_part(self, value: Parts, index: int, part: object) -> Parts:
        return (*value[:index], part, *value[index + 1 :])


class Sequences(_Tuples):
    """Tuples of up to `longest` items of one kind."""

    def __init__(self, item: Generator, longest: int) -> None:
        self._item, self._longest = item, longest

    def edges(self) -> Iterator[Parts]:
        """Give the empty sequence, and the longest one of the simplest item."""
        return iter([(), (next(self._item.edges()),) * self._longest])

    def draw(self, rng: Randomness) -> Parts:
        """Give the empty sequence half of the time, and otherwise one of any length."""
        size = rng.randint(1, self._longest) if rng.getrandbits(1) else 0
        return tuple(self._item.draw(rng) for _ in range(size))

    def simpler(self, value: Parts) -> Iterator[Parts]:
        """Give it with one item left out, and then with one item made simpler."""
        yield from (value[:index] + value[index + 1 :] for index in range(len(value)))
        yield from _one_simpler([self._item] * len(value), value)

    def to_json(self, value: Parts) -> Sequence[object]:
        """Give a list of the items' JSON."""
        return list(map(self._item.to_json, value))

    def from_json(self, data: object) -> Parts:
        """Read a list that is not too long."""
        if not (isinstance(data, list) and len(data) <= self._longest):
            raise ValueError(data)
        return tuple(map(self._item.from_json, data))

    def build(self, value: Parts) -> object:
        """Give a list of the items as a chain takes them."""
        return list(map(self._item.build, value))

    def parts(self, value: Parts) -> Sequence[tuple[Generator, object]]:
        """Give each item."""
        return [(self._item, item) for item in value]


class Record(_Tuples):
    """Tuples with a value for each field."""

    def __init__(self, fields: Mapping[str, Generator]) -> None:
        self._names, self.fields = list(fields), list(fields.values())
        self._builders = [
            (name, field.build)
            for name, field in fields.items()
            if type(field).build is not Generator.build
        ]

    def edges(self) -> Iterator[Parts]:
        """Give rows in which every edge of each field meets every edge of each other one.

        The rows are lines over a prime field, as two columns then take every pair of values.
        """
        columns = [list(itertools.islice(kind.edges(), _MAX_NESTED_EDGES)) for kind in self.fields]
        size = _prime_from(max([len(columns), *map(len, columns)]))
        seen = set()
        for slope, start in itertools.product(range(size), repeat=2):
            row = tuple(
                edges[(start + slope * index) % size % len(edges)]
                for index, edges in enumerate(columns)
            )
            if row not in seen:
                seen.add(row)
                yield row

    def draw(self, rng: Randomness) -> Parts:
        """Give a random value for each field."""
        return tuple([field.draw(rng) for field in self.fields])

    def simpler(self, value: Parts) -> Iterator[Parts]:
        """Give it with two equal fields made simpler together, and then with one alone."""
        yield from self._twins_simpler(value)
        yield from _one_simpler(self.fields, value)

    def _twins_simpler(self, value: Parts) -> Iterator[Parts]:
        """Make equal fields simpler in pairs.

        A failure that needs two equal values is lost when either changes alone.
        """
        for (first, kind), (second, other) in itertools.combinations(enumerate(self.fields), 2):
            alike = kind is other or (isinstance(kind, Integers) and isinstance(other, Integers))
            if alike and value[first] == value[second]:
                allowed = set(other.simpler(value[second]))
                for twin in filter(allowed.__contains__, kind.simpler(value[first])):
                    yield tuple(twin if at in (first, second) else v for at, v in enumerate(value))

    def to_json(self, value: Parts) -> object:
        """Give an object with a key for each field."""
        parts = zip(self._names, self.fields, value, strict=True)
        return {name: field.to_json(part) for name, field, part in parts}

    def from_json(self, data: object) -> Parts:
        """Read an object that has exactly these fields."""
        if not (isinstance(data, dict) and data.keys() == set(self._names)):
            raise ValueError(data)
        pairs = zip(self._names, self.fields, strict=True)
        return tuple(field.from_json(data[name]) for name, field in pairs)

    def build(self, value: Parts) -> dict[str, object]:
        """Give a dict of the fields as a chain takes them."""
        built = dict(zip(self._names, value, strict=True))
        for name, build in self._builders:
            built[name] = build(built[name])
        return built

    def parts(self, value: Parts) -> Sequence[tuple[Generator, object]]:
        """Give each field's value."""
        return list(zip(self.fields, value, strict=True))


class Built(Generator[object]):
    """Another generator, whose values a function puts into the chain's form."""

    def __init__(self, inner: Generator, make: Callable[..., object]) -> None:
        self._inner, self._make = inner, make

    def edges(self) -> Iterator[object]:
        """Give the inner edges."""
        return self._inner.edges()

    def draw(self, rng: Randomness) -> object:
        """Give an inner value."""
        return self._inner.draw(rng)

    def simpler(self, value: object) -> Iterator[object]:
        """Give simpler inner values."""
        return self._inner.simpler(value)

    def to_json(self, value: object) -> object:
        """Give the inner value's JSON."""
        return self._inner.to_json(value)

    def from_json(self, data: object) -> object:
        """Read an inner value."""
        return self._inner.from_json(data)

    def build(self, value: object) -> object:
        """Give what the function makes of the inner value."""
        return self._make(self._inner.build(value))

    def parts(self, value: object) -> Sequence[tuple[Generator, object]]:
        """Give the inner value."""
        return [(self._inner, value)]

    def with_part(self, value: object, index: int, part: object) -> object:
        """Give the new inner value."""
        return part


def _one_simpler(kinds: Sequence[Generator], value: Parts) -> Iterator[Parts]:
    for index, kind in enumerate(kinds):
        for simpler in kind.simpler(value[index]):
            yield (*value[:index], simpler, *value[index + 1 :])


def _prime_from(least: int) -> int:
    candidates = itertools.count(max(least, 2))
    return next(n for n in candidates if all(n % d for d in range(2, math.isqrt(n) + 1)))
