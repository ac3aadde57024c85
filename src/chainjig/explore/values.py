"""Generators of arguments, which draw on what a campaign remembers."""

import datetime
import functools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import AnyStr

from chainjig.explore.adapter import Name
from chainjig.explore.memory import DAY, YEAR, Memory
from chainjig.fuzz.generators import Choice, Generator, Parts, Randomness, Sequences, V, Variants

_SMALL = (0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 7, 10)
_IDS = ("a", "a", "b", "b", "c", "0", "1", "2")
_ODD_TEXTS = (
    *("", " ", "A", "-1", "100", "true", "{}", "[]", '["a", "b"]', '{"a": 1}', "a,b", "a:b"),
    *("https://example.com/a", 'it\'s "so"\n', "é😀", "some words " * 6, "x" * 300),
)
_RENTED_FOR = (DAY, 31 * DAY, YEAR, YEAR, 2 * YEAR, 5 * YEAR)
#: Where a value lies in another: the index of each part that leads to it.
Path = tuple[int, ...]


def _memory(rng: Randomness) -> Memory:
    assert isinstance(rng, Memory)
    return rng


class Leaf(Generator[V]):
    """A generator whose values have no parts."""

    def __init__(self, simplest: V) -> None:
        self._simplest = simplest

    def edges(self) -> Iterator[V]:
        """Give only the simplest value."""
        return iter([self._simplest])


class Numbers(Leaf[int]):
    """The integers from `low` to `high`.

    `usual` is the range that the type means, where the chain lets any number through.
    """

    #: Whether the simplest is the smallest.
    bisects = True

    def __init__(self, low: int, high: int, usual: tuple[int, int] | None = None) -> None:
        super().__init__(min(max(low, 0), high))
        self.low, self.high = low, high
        least, most = self._usual = usual or (low, high)
        self._edges = (least, most, most, most - 1, most // 2 + 1, most + 1, least - 1, -1, 0)
        self._bits = max(most.bit_length(), 1)

    def draw(self, rng: Randomness) -> int:
        """Give a number in the range: mostly a small one, an edge, or one that was met."""
        for _ in range(4):
            value = self._any(_memory(rng))
            if self.low < 0 and rng.random() < 0.04:
                value = -value
            if self.low <= value <= self.high:
                break
        else:
            value = rng.randint(*self._usual)
        rng.last = value
        return value

    def _any(self, rng: Memory) -> int:
        roll, pick = rng.random(), rng.pick
        value: int
        if roll < 0.2:
            value = pick(_SMALL)
        elif roll < 0.5 and (seen := rng.seen.numbers):
            value = rng.recent(seen)
            if roll < 0.25:
                other = pick(seen)
                value = pick((value // 2, 2 * value, value + other, abs(value - other)))
            elif roll < 0.3:
                value += pick((1, -1))
        elif roll < 0.6 and rng.compared.numbers:
            value = pick(rng.compared.numbers) + pick((0, 0, 1, -1))
        elif roll < 0.73 and rng.source.numbers:
            value = pick(rng.source.numbers) + pick((0, 0, 0, 1, -1))
        elif roll < 0.78:
            value = pick(self._edges)
        elif roll < 0.81:
            value = rng.last
        elif roll < 0.84 and rng.has_clock:
            value = rng.now + rng.span()
        elif roll < 0.89:
            value = pick((1, 1, 2, 5)) * 10 ** int(rng.random() ** 2 * 20)
        elif roll < 0.95:
            value = rng.getrandbits(pick((4, 7, 10)))
        else:
            value = rng.getrandbits(1 + int(rng.random() * self._bits))
        return value

    def simpler(self, value: int) -> Iterator[int]:
        """Give a few numbers near 0, and a negative one's opposite.

        The shrinker bisects the rest.
        """
        smaller = [size for size in (0, 1, 2, 3) if size < abs(value)]
        if value < 0:
            smaller = [*smaller, 1, -value, *(-size for size in smaller[1:])]
        return (option for option in smaller if self.low <= option <= self.high)

    def from_json(self, data: object) -> int:
        """Read an integer that is in the range."""
        if not (type(data) is int and self.low <= data <= self.high):
            raise ValueError(data)
        return data


class Payments(Numbers):
    """The value that goes with a call. For `share` of the draws it is one of `often`."""

    def __init__(self, high: int, often: Sequence[int], share: float) -> None:
        super().__init__(0, high)
        self._often, self._share = often, share

    def draw(self, rng: Randomness) -> int:
        """Give one of the usual amounts, or any number."""
        if rng.random() < self._share:
            return int(_memory(rng).pick(self._often))
        return super().draw(rng)


class Waits(Numbers):
    """The seconds by which `warp` moves the clock."""

    def __init__(self) -> None:
        super().__init__(1, 10**9 - 1)

    def draw(self, rng: Randomness) -> int:
        """Give a span that the code may care about, or one long enough for rent to matter."""
        memory = _memory(rng)
        # Where no code reads the clock, only rent tells that time has passed.
        return max(memory.span(), 1) if memory.has_clock else memory.pick(_RENTED_FOR)


class Accounts(Leaf[Name]):
    """Accounts, by name. With `learns`, it also draws those that a sequence has met."""

    def __init__(self, names: list[str], find: Callable[[str], object], *, learns: bool) -> None:
        super().__init__(Name(names[0]))
        self.names, self._find, self._learns = list(map(Name, names)), find, learns

    def draw(self, rng: Randomness) -> Name:
        """Give the last account again, one that the sequence has met, or a listed one."""
        memory = _memory(rng)
        memory.last_account = self._any(memory)
        return memory.last_account

    def _any(self, memory: Memory) -> Name:
        roll = memory.random()
        # The last account is mostly the step's own sender.
        if roll < 0.15 and memory.last_account in self.names:
            return memory.last_account
        if roll > 0.65 and memory.seen.accounts:
            name = Name(memory.recent(memory.seen.accounts))
            if name in self.names or (self._learns and could_draw(self, name)):
                return name
        # The first names are the senders, who can go on to use what they were given.
        return self.names[int(memory.random() ** (1.5 if self._learns else 1) * len(self.names))]

    def simpler(self, value: Name) -> Iterator[Name]:
        """Give the accounts that are listed before this one."""
        return iter(self.names[: self.names.index(value) if value in self.names else None])

    def build(self, value: Name) -> object:
        """Give the account as the chain takes it."""
        return self._find(value.text)

    def to_json(self, value: Name) -> object:
        """Give the account's name."""
        return value.text

    def from_json(self, data: object) -> Name:
        """Read the name of an account that this generator may draw."""
        if not (isinstance(data, str) and (self._learns or Name(data) in self.names)):
            raise ValueError(data)
        self._find(data)
        return Name(data)


class Texts(Leaf[str | Name]):
    """Text, or for `share` of the draws the name of an account whose address is given as text."""

    def __init__(self, accounts: Generator | None = None, share: float = 0.1) -> None:
        super().__init__("")
        self.accounts, self._share = accounts, share

    def draw(self, rng: Randomness) -> str | Name:
        """Give an account, a text that the search has met, a short id, a date or an odd text."""
        memory = _memory(rng)
        if self.accounts and rng.random() < self._share:
            name: Name = self.accounts.draw(rng)
            return name
        roll, pick = rng.random(), memory.pick
        if roll < 0.3 and memory.seen.texts:
            text = memory.recent(memory.seen.texts)
            return pick((text.upper(), text.lower(), f"{text} ")) if roll < 0.02 else text
        if roll < 0.5 and memory.compared.texts:
            return pick(memory.compared.texts)
        if roll < 0.7 and memory.source.texts:
            text = pick(memory.source.texts)
            return text + pick(_IDS) if roll > 0.66 else text
        if roll < 0.85:
            return pick(_IDS)
        if roll < 0.88 and memory.seen.numbers:
            return str(memory.recent(memory.seen.numbers))
        if roll < 0.9 and memory.has_clock:
            moment = datetime.datetime.fromtimestamp(memory.now + memory.span(), datetime.UTC)
            return moment.strftime(pick(("%Y-%m-%d", "%Y-%m-%dT00:00:00Z")))
        return pick(_ODD_TEXTS)

    def simpler(self, value: str | Name) -> Iterator[str | Name]:
        """Give "", "a" and "b", and then shorter texts or earlier accounts."""
        if isinstance(value, Name):
            assert self.accounts is not None
            yield from ("", "a", "b")
            yield from self.accounts.simpler(value)
            return
        yield from (text for text in ("", "a", "b") if (len(text), text) < (len(value), value))
        yield from _shorter(value)
        if value.strip("a") and len(value) > 1:
            yield "a" * len(value)

    def build(self, value: object) -> object:
        """Give text as it is, and an account as the chain takes it."""
        return self.accounts.build(value) if self.accounts and isinstance(value, Name) else value

    def to_json(self, value: object) -> object:
        """Give text as it is, and an account as `{"address of": name}`."""
        return {"address of": value.text} if isinstance(value, Name) else value

    def from_json(self, data: object) -> str | Name:
        """Read an account, or a text that UTF-8 can hold."""
        if self.accounts and isinstance(data, dict):
            name: Name = self.accounts.from_json(data.get("address of"))
            return name
        if not isinstance(data, str):
            raise ValueError(data)
        data.encode()
        return data


class Blobs(Leaf[bytes]):
    """Bytes, of one size if that is given."""

    def __init__(self, size: int | None = None) -> None:
        super().__init__(bytes(size or 0))
        self._size = size

    def draw(self, rng: Randomness) -> bytes:
        """Give bytes made of a value that the search has met, or plain or random ones."""
        memory, roll = _memory(rng), rng.random()
        pool = memory.pick((memory.seen, memory.seen, memory.compared, memory.source))
        value: bytes
        if roll < 0.5 and pool.blobs:
            value = memory.recent(pool.blobs)
        elif roll < 0.6 and pool.texts:
            value = memory.pick(pool.texts).encode(errors="replace")
        elif roll < 0.7 and pool.numbers:
            number = abs(memory.pick(pool.numbers))
            value = number.to_bytes((number.bit_length() + 7) // 8)
        elif roll < 0.9:
            value = memory.pick((b"", b"\0", b"a", b"b", b"\xff" * (self._size or 32)))
        else:
            value = rng.randbytes(self._size or memory.pick((1, 4, 20, 32)))
        return value if self._size is None else value.rjust(self._size, b"\0")[: self._size]

    def simpler(self, value: bytes) -> Iterator[bytes]:
        """Give shorter bytes, if the size is free, and then zeros."""
        if self._size is None:
            if value:
                yield b""
            yield from _shorter(value)
        if any(value):
            yield bytes(len(value))

    def to_json(self, value: bytes) -> object:
        """Give the bytes in hex, after `0x`."""
        return f"0x{value.hex()}"

    def from_json(self, data: object) -> bytes:
        """Read hex that starts with `0x` and has the right size."""
        if not (isinstance(data, str) and data.startswith("0x")):
            raise ValueError(data)
        value = bytes.fromhex(data[2:])
        if self._size not in (None, len(value)):
            raise ValueError(data)
        return value


def _shorter(value: AnyStr) -> Iterator[AnyStr]:
    cut = len(value) // 2
    while cut:
        yield value[:-cut]
        for at in range(0, len(value), cut)[:16]:
            yield value[:at] + value[at + cut :]
        cut //= 2


class Given(Choice[str]):
    """The user's values, each under a label that can be saved."""

    def __init__(self, values: dict[str, object]) -> None:
        super().__init__(list(values))
        self._values = values

    def build(self, value: str) -> object:
        """Give the user's value that has this label."""
        return self._values[value]


class Rarely(Choice[V]):
    """A switch that mostly has its first option, which a saved step leaves out."""

    def __init__(self, options: Sequence[V]) -> None:
        super().__init__(options)
        self.usual = options[0]

    def draw(self, rng: Randomness) -> V:
        """Give the usual option 19 times in 20."""
        return self.unusual(rng) if rng.random() < 0.05 else self.usual

    def unusual(self, rng: Randomness) -> V:
        """Give an option other than the usual one, the earlier ones more often."""
        return self._options[1 + int(rng.random() ** 4 * (len(self._options) - 1))]


class Computed(Leaf[int]):
    """The user's function, called when its step runs. What is drawn is the seed that it gets."""

    def __init__(self, function: Callable[..., object], *, sees_fields: bool) -> None:
        """Wrap a function of a random.Random, and of the other fields if it `sees_fields`."""
        super().__init__(0)
        self._function, self.sees_fields = function, sees_fields

    def draw(self, rng: Randomness) -> int:
        """Give a seed of 32 bits."""
        return rng.getrandbits(32)

    def simpler(self, value: int) -> Iterator[int]:
        """Give the seed 0, unless this is it."""
        return iter(range(min(value, 1)))

    def build(self, value: int) -> object:
        """Call the function or, if it sees the other fields, give a function of those."""
        call = functools.partial(self._function, random.Random(value))
        return call if self.sees_fields else call()

    def to_json(self, value: int) -> object:
        """Give `{"seed": value}`."""
        return {"seed": value}

    def from_json(self, data: object) -> int:
        """Read `{"seed": value}`."""
        seed = data.get("seed") if isinstance(data, dict) else None
        if type(seed) is not int:
            raise ValueError(data)
        return seed


class OneOf(Variants):
    """Variants of which each is as likely as another."""

    def draw(self, rng: Randomness) -> tuple[str, object]:
        """Give any variant's name, with a value drawn for it."""
        name = self._names.draw(rng)
        return name, self._variants[name].draw(rng)


class Lists(Sequences):
    """Sequences that are mostly short, and often have an item twice."""

    def __init__(self, item: Generator) -> None:
        super().__init__(item, 255)

    def edges(self) -> Iterator[Parts]:
        """Give only the empty list."""
        return iter([()])

    def draw(self, rng: Randomness) -> Parts:
        """Give up to six items, of which the last may repeat the first."""
        items = [self._item.draw(rng) for _ in range(_memory(rng).pick((0, 1, 1, 2, 2, 3, 6)))]
        if len(items) > 1 and rng.random() < 0.25:
            items[-1] = items[0]
        return tuple(items)


def midpoint(low: int, high: int) -> int:
    """Give a number between two. It is half-way in bits while they are far apart, for speed."""
    if low < 0 < high:
        return 0
    sizes = sorted(end.bit_length() for end in (low, high))
    if sizes[1] <= sizes[0] + 2:
        return (low + high) // 2
    return (1 if high > 0 else -1) << sum(sizes) // 2


def could_draw(kind: Generator, value: object) -> bool:
    """Tell whether a value is one of a generator's, by saving it and reading it back."""
    try:
        again = kind.from_json(kind.to_json(value))
    except (ValueError, TypeError, AttributeError, LookupError):
        return False
    return type(again) is type(value) and bool(again == value)


def nodes(
    kind: Generator, value: object, path: Path = ()
) -> Iterator[tuple[Path, Generator, object]]:
    """Give a value and all its parts, the outer ones first, each with its path and generator."""
    yield path, kind, value
    for index, (inner, part) in enumerate(kind.parts(value)):
        yield from nodes(inner, part, (*path, index))


def replaced(kind: Generator[V], value: V, path: Path, new: object) -> V:
    """Give the value with another part at the end of `path`, which must not be empty."""
    index, *rest = path
    inner, part = kind.parts(value)[index]
    return kind.with_part(value, index, replaced(inner, part, tuple(rest), new) if rest else new)
