"""Describes a Tolk file to coverage.py's reports."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import coverage
from coverage.exceptions import NoSource, NotPython

from chainjig.core.meter import Arc
from chainjig.ton.coverage.outline import Outline, outline_of
from chainjig.ton.tolk.syntax import BLOCK, parse

MODULE = "chainjig.ton.coverage"
_KEYWORDS = """
    asm assert catch const contract do else enum fun get global if import lazy match repeat return
    struct throw try type val var while
""".split()


class TolkPlugin(coverage.CoveragePlugin):
    """The plugin through which coverage.py reports Tolk files."""

    def file_reporter(self, filename: str) -> "TolkReporter":
        """Give the description of one file."""
        return TolkReporter(filename)


# coverage.py names a plugin after its class. That name is all that its error says, when one of its
# commands meets our data and the plugin is not in its settings.
TolkPlugin.__name__ = f'Tolk (needs plugins = ["{MODULE}"] in [tool.coverage.run])'
TRACER = f"{MODULE}.{TolkPlugin.__name__}"


class TolkReporter(coverage.FileReporter):
    """One Tolk file, as coverage.py's reports ask about it."""

    def __init__(self, filename: str) -> None:
        # With relative_files, coverage.py gives a path from the project's root.
        super().__init__(str(Path(filename).absolute()))

    def source(self) -> str:
        """Give the file's text. Raises NoSource."""
        try:
            return Path(self.filename).read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise NoSource(f"No source for code: {self.filename!r}: {error.strerror}.") from None

    @functools.cached_property
    def _outline(self) -> Outline:
        try:
            return outline_of(self.source())
        except RecursionError:
            raise NotPython(f"{self.filename!r} nests too deeply to be reported.") from None

    @functools.cached_property
    def _words(self) -> dict[Arc, str]:
        return dict(self._outline.branches.values())

    def lines(self) -> set[int]:
        """Give the lines on which statements start."""
        return self._outline.statements

    def excluded_lines(self) -> set[int]:
        """Give the lines that `pragma: no cover` leaves out."""
        return self._outline.excluded

    def no_branch_lines(self) -> set[int]:
        """Give the lines with `pragma: no branch`, and those of endless loops."""
        return self._outline.no_branch

    def arcs(self) -> set[Arc]:
        """Give the pair of lines of each branch."""
        return set(self._words)

    def translate_arcs(self, arcs: Iterable[Arc]) -> set[Arc]:
        """Keep the recorded arcs that are branches. The others only mark a line as run."""
        return set(arcs) & self._words.keys()

    def exit_counts(self) -> dict[int, int]:
        """Count the branches that leave each line."""
        return Counter(line for line, _ in self._words)

    def arc_description(self, start: int, end: int) -> str:
        """Say what a branch does, such as "enter its loop"."""
        return self._words[start, end]

    def missing_arc_description(self, start: int, end: int, executed_arcs: object = None) -> str:
        """Say which branch was never taken."""
        return f"line {start} didn't {self._words[start, end]}"

    def code_region_kinds(self) -> list[tuple[str, str]]:
        """Name the one kind of region, in the singular and the plural."""
        return [("function", "functions")]

    def code_regions(self) -> Iterator["coverage.CodeRegion"]:
        """Give each function with the lines of its statements."""
        for function in self._outline.functions:
            lines = {node.line for node in function.body.walk() if node.kind != BLOCK}
            yield coverage.CodeRegion("function", function.name, function.line, lines)

    def source_token_lines(self) -> list[list[tuple[str, str]]]:
        """Give each line as pieces of text with their styles, for the HTML report."""
        text, done = self.source().removesuffix("\n"), 0
        lines: list[list[tuple[str, str]]] = [[]]
        for token in parse(text).tokens:
            kind = {"comment": "com", "string": "str"}.get(token.kind or "", "txt")
            gap, done = text[done : token.end - len(token.text)], token.end
            for style, part in (
                ("txt", gap),
                ("key" if token.text in _KEYWORDS else kind, token.text),
            ):
                for piece in filter(None, re.split("(\n)", part)):
                    if piece == "\n":
                        lines.append([])
                    else:
                        lines[-1].append((style, piece))
        return lines
