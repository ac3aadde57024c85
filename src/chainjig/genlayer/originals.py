"""Finds the project's file that a deployed contract was made from.

Many suites deploy a copy with a new header or a few edits. Findings and mutants belong to the file
that ships.
"""

import difflib
import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chainjig.core.files import is_test_file, own_files
from chainjig.genlayer.options import CONTRACT_FOLDERS, SOURCE_SUFFIXES, projects_around

#: The share of their lines that a copy and its original have in common, at the least.
_LEAST_LIKENESS = 0.8
_MOST_KEPT = 64


@functools.lru_cache(maxsize=_MOST_KEPT)
def lines_of(content: bytes) -> list[str]:
    """Split a source where Python does."""
    return [line.decode(errors="replace") for line in content.splitlines()]


class Stretch(NamedTuple):
    """Some lines of an original, and those that stand for them in a copy, counted from 0."""

    original: range
    copy: range
    is_same: bool


class Original(NamedTuple):
    """A project's file, and how a copy of it lines up with it."""

    path: Path
    content: bytes
    stretches: list[Stretch]

    def shared_lines(self) -> dict[int, int]:
        """Give the copy's number for each of the file's lines that it has unchanged."""
        same = (stretch for stretch in self.stretches if stretch.is_same)
        pairs = (pair for each in same for pair in zip(each.original, each.copy, strict=True))
        return {here + 1: there + 1 for here, there in pairs}

    def nearest_line(self, number: int) -> int:
        """Give the file's line that best stands for a line of the copy."""
        for original, copy, _ in self.stretches:
            if number - 1 in copy:
                return min(original.start + number - copy.start, max(original.stop, 1))
        return number


class Originals:
    """The files that a project's contracts may be copies of. `accepts` can rule some out."""

    def __init__(self, homes: Sequence[Path], accepts: Callable[[Path], bool] = Path.is_file):
        self._homes, self._accepts = homes, accepts
        self.find = functools.lru_cache(_MOST_KEPT)(self._find)

    @functools.cached_property
    def contracts(self) -> dict[Path, bytes]:
        """The sources in the folders of contracts, in the project or around it."""
        projects = (project for home in self._homes for project in projects_around(home))
        folders = (project / name for project in projects for name in CONTRACT_FOLDERS)
        return self._read(folders, skipped=("test", "tests"))

    @functools.cached_property
    def _all_sources(self) -> dict[Path, bytes]:
        return self._read(self._homes)

    def _read(self, folders: Iterable[Path], skipped: Sequence[str] = ()) -> dict[Path, bytes]:
        paths = {path for each in folders for path in own_files(each, SOURCE_SUFFIXES, skipped)}
        contents = {}
        for path in sorted(paths):
            if not is_test_file(path) and self._accepts(path):
                with suppress(OSError):
                    contents[path] = path.read_bytes()
        return contents

    def _find(self, content: bytes) -> Original | None:
        """Find a copy's original. Contracts come first, as a build's output may be more alike."""
        return _most_like(content, self.contracts) or _most_like(content, self._all_sources)


def _most_like(content: bytes, sources: dict[Path, bytes]) -> Original | None:
    matcher = difflib.SequenceMatcher(None, [], lines_of(content), autojunk=False)
    likeness, found = _LEAST_LIKENESS, None
    for path, source in sources.items():
        matcher.set_seq1(lines_of(source))
        if matcher.quick_ratio() > likeness and matcher.ratio() > likeness:
            stretches = [
                Stretch(range(start, end), range(copy_start, copy_end), kind == "equal")
                for kind, start, end, copy_start, copy_end in matcher.get_opcodes()
            ]
            likeness, found = matcher.ratio(), Original(path, source, stretches)
    return found
