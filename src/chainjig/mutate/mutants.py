"""A mutant: one change to a file's text, which leaves every line at its number."""

import bisect
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from chainjig.core.errors import InputError, place, refuse_unknown_keys
from chainjig.core.settings import MutateSettings
from chainjig.report.mutants import OPERATORS

#: The operators that few tests mind, and rightly so. They would bury the survivors that matter.
OFF_BY_DEFAULT = "ignore errors", "number", "string"
#: Lines that no file has. A test reaches the first if it ran any code from the file, and the
#: second if it cannot be told which.
ANY_LINE, EVERY_LINE = 0, -1

_EXCUSE = re.compile(r"pragma:?\s*no mutate\b(?:\s*\(([^)]*)\))?", re.IGNORECASE)


class Reach(NamedTuple):
    """The lines by which a mutant's tests are chosen."""

    #: A test that runs this line reaches the mutant.
    line: int
    #: A test that runs one of these may still notice it, and is run too.
    near: Collection[int] = ()
    #: The tests that run this line are tried if no test runs any of the above.
    around: int | None = None


class Edit(NamedTuple):
    """A replacement for a part of a file's text, between two offsets."""

    operator: str
    start: int
    end: int
    #: The new text, which has no more line breaks than what it replaces.
    text: str
    reach: Reach
    #: The lines, besides its own, on which a comment excuses it.
    excusing: Collection[int] = ()


class Mutant(NamedTuple):
    """A file with some whole lines replaced by as many others."""

    path: str
    line: int
    operator: str
    before: str
    after: str
    reach: Reach
    is_excused: bool

    @property
    def lines(self) -> range:
        """The numbers of the lines that it replaces."""
        return range(self.line, self.line + self.before.count("\n") + 1)

    def apply(self, text: str, line: int | None = None) -> str:
        """Change the file's text, or that of a copy in which its lines start at another `line`."""
        lines, first = text.split("\n"), (line or self.line) - 1
        lines[first : first + len(self.lines)] = [self.after]
        return "\n".join(lines)


def chosen_operators(settings: MutateSettings) -> set[str]:
    """Give the operators that a project's settings leave on. Raises InputError."""
    names = *settings.enable, *settings.disable
    refuse_unknown_keys(names, OPERATORS, "[tool.chainjig.mutate]", noun="operator")
    return (set(OPERATORS) - set(OFF_BY_DEFAULT) | set(settings.enable)) - set(settings.disable)


def line_starts(text: str) -> list[int]:
    """Give the offset of each line, and then one past the text's end."""
    return [0, *itertools.accumulate(len(line) + 1 for line in text.split("\n"))]


def mutants_from(
    path: str, text: str, edits: Iterable[Edit], comments: Mapping[int, str]
) -> Iterator[Mutant]:
    """Make a mutant of each edit, but never two alike. `comments` has each line's comment."""
    starts, excuses, made = line_starts(text), dict(_excuses(path, comments)), set()
    for edit in sorted(edits, key=lambda edit: OPERATORS.index(edit.operator)):
        first, last = (bisect.bisect(starts, offset) for offset in (edit.start, edit.end))
        start, end = starts[first - 1], starts[last] - 1
        breaks = "\n" * (last - first - edit.text.count("\n"))
        before = text[start:end]
        after = text[start : edit.start] + edit.text + breaks + text[edit.end : end]
        if after != before and (first, after) not in made:
            made.add((first, after))
            lines = first, last, *edit.excusing
            is_excused = any(edit.operator in excuses.get(line, ()) for line in lines)
            yield Mutant(path, first, edit.operator, before, after, edit.reach, is_excused)


def _excuses(path: str, comments: Mapping[int, str]) -> Iterator[tuple[int, Collection[str]]]:
    for line, comment in comments.items():
        if not (found := _EXCUSE.search(comment)):
            continue
        names = [name.strip() for name in found[1].split(",")] if found[1] else OPERATORS
        try:
            refuse_unknown_keys(names, OPERATORS, "--mutate", noun="operator")
        except InputError as error:
            raise InputError(
                f"{place(path, line)}: {error} A reason goes after a colon, not in brackets."
            ) from None
        yield line, names
