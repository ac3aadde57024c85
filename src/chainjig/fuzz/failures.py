"""Inputs that once failed, kept in the project so that they are tried first."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from chainjig.core.cache import cache_folder, digest, write_whole
from chainjig.core.errors import InputError, place
from chainjig.core.saved import tell_saved
from chainjig.fuzz.generators import Generator

FORMAT = 1
FOLDER = Path(".chainjig", "failures")


class SavedFailures:
    def __init__(
        self,
        root: Path,
        file: Path,
        test: str,
        generator: Generator,
        notify: Callable[[str], None],
        misfit: str = "an input that no longer fits the test's parameters",
    ) -> None:
        # With no config file, pytest's root is wherever it was started.
        earlier = (path for folder in file.parents if (path := _path(folder, file, test)).is_file())
        self.path = next(earlier, _path(root, file, test))
        self._generator, self._notify, self._misfit = generator, notify, misfit

    def load(self) -> list[Any]:
        """The newest first. Those that no longer fit the test stay in the file."""
        values = []
        for entry in reversed(_entries(self.path)):
            try:
                values.append(self._generator.from_json(entry["inputs"]))
            except ValueError:
                self._notify(
                    f"{place(str(self.path))} has {self._misfit}, so it was not replayed: "
                    "correct it or remove it"
                )
        return values

    def add(self, value: Any, seed: int) -> None:
        """Raises OSError."""
        entry = {"seed": seed, "inputs": self._generator.to_json(value)}
        tell_saved("failure", self.path, entry)
        add_entry(self.path, entry)

    def keep(self, value: Any, seed: int) -> str:
        """Add it, and give a sentence for the report."""
        try:
            self.add(value, seed)
        except OSError as error:
            return f"It could not be saved in {place(str(self.path))}: {error.strerror}."
        return f"Saved in {place(str(self.path))}, to be tried first from now on."


def add_entry(path: Path, entry: dict[str, Any]) -> None:
    """Raises OSError. Workers may add to one file at the same time."""
    from filelock import FileLock

    with ExitStack() as stack:
        # Not beside the file, where it would be committed. A read-only cache must not lose it.
        with suppress(OSError):
            locks = cache_folder() / "locks"
            for folder in (cache_folder(), locks):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(locks / digest(str(path.resolve()))))
        entries = _entries(path)
        # As text, because Python holds 1 equal to true.
        if json.dumps(entry["inputs"]) not in (json.dumps(one["inputs"]) for one in entries):
            document = {"format": FORMAT, "failures": [*entries, entry]}
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, f"{json.dumps(document, indent=2)}\n".encode(), mode=0o666)


def _entries(path: Path) -> list[dict[str, Any]]:
    if not path.is_file():
        return []
    shown = place(str(path))
    try:
        document = json.loads(path.read_bytes())
        version = document["format"]
        if version == FORMAT:
            return [{**entry, "inputs": entry["inputs"]} for entry in document["failures"]]
    except (ValueError, LookupError, TypeError) as error:
        # Going on without it would let a known failure pass.
        reason = error if isinstance(error, ValueError) else "it is not a list of saved failures"
        raise InputError(f"Cannot read {shown}: {reason}. Correct it, or delete it.") from None
    raise InputError(
        f"{shown} has format {version!r}, and this chainjig reads format {FORMAT}. "
        "Upgrade chainjig."
    )


def _path(root: Path, file: Path, test: str) -> Path:
    parts = ("_" if part == ".." else part for part in Path(os.path.relpath(file, root)).parts)
    name = quote(test, safe="")
    if len(name) > 200:
        # A parameter's id can be longer than a file's name may be.
        name = f"{name[:160]}-{digest(test)}"
    return root.joinpath(FOLDER, *parts, f"{name}.json")
