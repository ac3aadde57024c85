"""Inputs that once failed, kept in the project so that they are tried first."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Generic
from urllib.parse import quote

from chainjig.core.cache import digest
from chainjig.core.errors import InputError, place
from chainjig.core.files import lock, read_versioned_json, relative_path, write_atomically
from chainjig.core.run import current_run, notice
from chainjig.fuzz.generators import Generator, V

FORMAT = 1
FOLDER = Path(".chainjig", "failures")
_REMEDY = "Correct it, or delete it."


class SavedFailures(Generic[V]):
    """The file of one test's failing inputs.

    `misfit` describes, in a notice, an entry that `generator` can no longer read.
    """

    def __init__(
        self,
        root: Path,
        file: Path,
        test: str,
        generator: Generator[V],
        misfit: str = "an input that no longer fits the test's parameters",
    ) -> None:
        # With no config file, pytest's root is wherever it was started.
        earlier = (path for folder in file.parents if (path := _path(folder, file, test)).is_file())
        self.path = next(earlier, _path(root, file, test))
        self._generator, self._misfit = generator, misfit

    def load(self) -> list[V]:
        """Give the saved inputs, the newest first. Those that no longer fit stay in the file."""
        values = []
        for entry in reversed(_entries(self.path)):
            try:
                values.append(self._generator.from_json(entry["inputs"]))
            except ValueError:
                notice(
                    f"{place(str(self.path))} has {self._misfit}, so it was not replayed: "
                    "correct it or remove it"
                )
        return values

    def add(self, value: V, seed: int) -> None:
        """Save a failure, unless a mutant's trial found it. Raises OSError."""
        if current_run().trial:
            return
        entry = {"seed": seed, "inputs": self._generator.to_json(value)}
        current_run().tell_saved("failure", self.path, entry)
        add_entry(self.path, entry)

    def keep(self, value: V, seed: int) -> str:
        """Save a failure, and give a sentence that says where, or why it could not be saved."""
        try:
            self.add(value, seed)
        except OSError as error:
            return f"It could not be saved in {place(str(self.path))}: {error.strerror}."
        return f"Saved in {place(str(self.path))}, to be tried first from now on."


def add_entry(path: Path, entry: Mapping[str, object]) -> None:
    """Add a failure to a file, or raise OSError. Workers may add to one file at the same time."""
    with lock(path):
        entries = _entries(path)
        # They are compared as text, because Python holds 1 equal to true.
        if json.dumps(entry["inputs"]) not in (json.dumps(old["inputs"]) for old in entries):
            document = {"format": FORMAT, "failures": [*entries, entry]}
            write_atomically(path, f"{json.dumps(document, indent=2)}\n".encode())


def orphans(home: Path, tests: Mapping[Path, Sequence[str]]) -> Iterator[Path]:
    """Give the saved failures under `home` whose test was renamed, moved or deleted.

    `tests` has the names of all the tests in some files. Other files are only looked for.
    """
    top = home / FOLDER
    names_in = {_path(home, file, "").parent: names for file, names in tests.items()}
    for folder in sorted({path.parent for path in top.rglob("*.json")}):
        saved = sorted(folder.glob("*.json"))
        parts = folder.relative_to(top).parts
        if folder in names_in:
            owned = set(map(_file_name, names_in[folder]))
            # A test's later campaigns are saved as `name#2` and so on, or with another hash.
            starts = {name[:160] for name in owned}
            for path in saved:
                stem = re.sub(r"%23\d+$", "", path.stem)
                if owned.isdisjoint([path.stem, stem]) and not (
                    len(stem) > 160 and stem[:160] in starts
                ):
                    yield path
        elif parts[:1] != ("_",) and not home.joinpath(*parts).exists():
            yield from saved


def _entries(path: Path) -> list[dict[str, object]]:
    if not path.is_file():
        return []
    # Going on without a damaged file would let a known failure pass.
    entries = read_versioned_json(path, FORMAT, _REMEDY).get("failures")
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and "inputs" in entry for entry in entries
    ):
        raise InputError(
            f"Cannot read {place(str(path))}: it is not a list of saved failures. {_REMEDY}"
        )
    return entries


def _path(root: Path, file: Path, test: str) -> Path:
    # A file outside the root, or on another drive, must still be saved inside it.
    way = Path(relative_path(file, root))
    parts = ("_" if part in ("..", way.anchor) else part for part in way.parts)
    return root.joinpath(FOLDER, *parts, f"{_file_name(test)}.json")


def _file_name(test: str) -> str:
    name = quote(test, safe="")
    # A parameter's id can be longer than a file's name may be.
    return name if len(name) <= 200 else f"{name[:160]}-{digest(test)}"
