"""A compiled Tolk file, and what its sources tell."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypedDict

from chainjig.core.run import Run
from chainjig.ton.tolk.syntax import Source, parse
from chainjig.ton.tvm.log import HASH_DIGITS

_LONGEST_BREAK = 4


class Mark(TypedDict):
    """A debug mark. Which of the keys it has depends on its kind."""

    mark_id: int
    kind: str
    #: A file's id, then a line and a column for each end.
    range: list[int]
    f_idx: int
    is_inlined: bool
    is_builtin: bool


class DebugInfo(TypedDict):
    marks: list[Mark]
    #: A BOC in base64, which tells where the code has the marks.
    code: str
    fift: str
    #: Each path, by its id.
    files: dict[str, str]
    #: The place at which each function is declared.
    functions: list[list[int]]


@dataclass(frozen=True)
class Compiled:
    #: The path of the file that was compiled.
    entry: str
    #: A BOC, in base64.
    code: str
    code_hash: str
    #: The file that each import named.
    imports: dict[str, str] = field(hash=False)
    #: Every source outside the standard library, as the compiler read it.
    sources: dict[str, str] = field(hash=False)
    #: The ABI's JSON, from Tolk 1.4.
    abi: dict[str, Any] | None = field(hash=False)
    #: Only a debug build has this, from Tolk 1.4.
    debug: DebugInfo | None = field(hash=False)
    #: Makes the debug build of the same texts.
    with_marks: Callable[[], "Compiled"] = field(compare=False)

    def line(self, path: str, number: int) -> str:
        """Give a line's text, joined up where a formatter has broken it at a bracket."""
        first, *rest = map(str.strip, self.sources[path].split("\n")[number - 1 :])
        if first.endswith("("):
            for count, text in enumerate(rest[:_LONGEST_BREAK]):
                if text.startswith(")"):
                    return first + " ".join(rest[:count]) + text
        return first

    def parsed(self) -> list[Source]:
        """Parse the user's own sources."""
        return [parse(text) for path, text in self.sources.items() if not path.startswith("@")]

    @functools.cached_property
    def numbers(self) -> list[int]:
        """The numbers in its sources, which are worth trying as inputs."""
        return list(dict.fromkeys(number for file in self.parsed() for number in file.numbers()))

    @functools.cached_property
    def exit_code_names(self) -> dict[int, list[str]]:
        """The names of each code. Only those that are thrown count, as an amount may equal one."""
        thrown = {name for file in self.parsed() for name in file.thrown()}
        named = (pair for file in self.parsed() for pair in file.named_numbers().items())
        values = {name: value for name, value in named if name in thrown}
        errors = self.abi["thrown_errors"] if self.abi else []
        values |= {error["name"]: error["err_code"] for error in errors if error.get("name")}
        names: dict[int, list[str]] = {}
        for name, value in values.items():
            if value is not None:
                names.setdefault(value, []).append(name)
        return names


class MeasuredBuilds:
    """The part of a run that knows what was compiled while coverage was measured."""

    def __init__(self, run: Run) -> None:
        self._coverage = run.coverage
        #: By the start of the code's hash, and then by the entry file.
        self.by_hash: dict[str, dict[str, Compiled]] = {}

    def add(self, compiled: Compiled) -> None:
        name = compiled.code_hash.upper()[:HASH_DIGITS]
        self.by_hash.setdefault(name, {})[compiled.entry] = compiled
        for source in compiled.sources:
            self._coverage.arcs.setdefault(source, set())
        if compiled.abi is None:
            self._coverage.unmeasured |= dict.fromkeys(compiled.sources, "it needs Tolk 1.4")
