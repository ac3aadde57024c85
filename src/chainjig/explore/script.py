"""Python that takes a sequence's steps, in the names that the test already has."""

import keyword
from collections.abc import Callable, Iterable, Mapping

from chainjig.explore.memory import Memory


class Script:
    """The lines of a test that is being written, and the names that they may use."""

    def __init__(self, things: Mapping[str, object], taken: Iterable[str], memory: Memory) -> None:
        """Begin a script. `things` are the test's objects by their expressions, the best first."""
        self._things, self._taken, self._memory = things, set(taken), memory
        #: Imports and the like, which come before the steps.
        self.opening: list[str] = []
        self.lines: list[str] = []
        #: The fixtures that the test must have as parameters.
        self.fixtures: list[str] = []
        self._declared: dict[str, str] = {}

    def find(self, is_meant: Callable[[object], bool]) -> str | None:
        """Give the best expression that the test has for a matching object, if it has any."""
        return next((text for text, thing in self._things.items() if is_meant(thing)), None)

    def fixture(self, name: str, is_meant: Callable[[object], bool]) -> str:
        """Give an expression for a fixture's value. A test that lacks the fixture gains it."""
        if is_meant(self._things.get(name)):
            return name
        if (found := self.find(is_meant)) is None and name not in self.fixtures:
            self.fixtures.append(name)
        return found or name

    def imported(self, module: str, name: str) -> str:
        """Import a name and give it, or an alias if the import would hide a name of the test's."""
        line = f"from {module} import {name}"
        if line not in self._declared:
            alias = self._declared[line] = self.unused(name)
            self.opening.insert(0, line if alias == name else f"{line} as {alias}")
        return self._declared[line]

    def declare(self, name: str, expression: str) -> str:
        """Assign an expression to a variable before the steps, once, and give its name."""
        if expression not in self._declared:
            name = self._declared[expression] = self.unused(name)
            self.opening.append(f"{name} = {expression}")
        return self._declared[expression]

    def unused(self, name: str) -> str:
        """Give a name for a new variable, as near to this one as the test leaves free."""
        name = name if is_name(name) else "account"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def value(
        self, value: object, special: Callable[[object], str | None], clock: str | None
    ) -> str:
        """Give a value as Python source.

        `special` spells the chain's own kinds, and `clock` is the expression for its time.
        """

        def spell(part: object) -> str:
            if (text := special(part)) is not None:
                return text
            if clock and type(part) is int and self._memory.is_moment(part):
                offset = part - self._memory.start
                sign = "+" if offset >= 0 else "-"
                return f"{self.declare('start', clock)} {sign} {abs(offset)}"
            if type(part) is int and part > 2**32:
                return _large(part)
            if isinstance(part, Mapping):
                pairs = type(part).items(part)
                return f"{{{', '.join(f'{spell(key)}: {spell(item)}' for key, item in pairs)}}}"
            if isinstance(part, list):
                return f"[{', '.join(map(spell, part))}]"
            if isinstance(part, tuple):
                items = ", ".join(map(spell, part))
                return f"({items},)" if len(part) == 1 else f"({items})"
            if part is None or type(part) in (bool, int, str, bytes):
                return repr(part)
            return self.find(lambda thing: thing is part) or repr(part)

        return spell(value)


def _large(number: int) -> str:
    if number.bit_count() == 1:
        return f"2**{number.bit_length() - 1}"
    if (number + 1).bit_count() == 1:
        return f"2**{number.bit_length()} - 1"
    return f"{number:_}"


def is_name(text: str) -> bool:
    """Tell whether text can be a variable's name.

    It must be ASCII, as Python folds some letters.
    """
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def attribute(owner: str, name: str) -> str:
    """Give the expression for an attribute, with `getattr` if its name needs that."""
    return f"{owner}.{name}" if is_name(name) else f"getattr({owner}, {name!r})"


def keywords(spelt: Mapping[str, str]) -> list[str]:
    """Give a call's keyword arguments as source, with `**{...}` for names that need that."""
    odd = ", ".join(f"{name!r}: {text}" for name, text in spelt.items() if not is_name(name))
    plain = [f"{name}={text}" for name, text in spelt.items() if is_name(name)]
    return [*plain, f"**{{{odd}}}"] if odd else plain
