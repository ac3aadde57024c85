"""Inputs that once failed, kept in the project so that they are tried first."""

import itertools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from chainjig.core.cache import write_whole
from chainjig.core.errors import InputError, place
from chainjig.fuzz.generators import Generator

FORMAT = 1


class SavedFailures:
    def __init__(
        self, root: Path, file: Path, test: str, generator: Generator, notify: Callable[[str], None]
    ) -> None:
        parts = Path(os.path.relpath(file, root)).parts
        folder = root.joinpath(".chainjig", "failures", *("_" if p == ".." else p for p in parts))
        self.path = folder / f"{quote(test, safe='')}.json"
        self._generator, self._notify = generator, notify

    def load(self) -> list[Any]:
        """The newest first. Those that no longer fit the test stay in the file."""
        values = []
        for entry in reversed(self._entries()):
            try:
                values.append(self._generator.from_json(entry["inputs"]))
            except ValueError:
                self._notify(
                    f"{place(str(self.path))} has an input that no longer fits the test's "
                    "parameters, so it was not replayed: correct it or remove it"
                )
        return values

    def add(self, value: Any, seed: int) -> None:
        """Raises OSError."""
        entries, inputs = self._entries(), self._generator.to_json(value)
        # As text, because Python holds 1 equal to true.
        if json.dumps(inputs) not in (json.dumps(entry["inputs"]) for entry in entries):
            document = {"format": FORMAT, "failures": [*entries, {"seed": seed, "inputs": inputs}]}
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(self.path, f"{json.dumps(document, indent=2)}\n".encode(), mode=0o666)

    def _entries(self) -> list[dict[str, Any]]:
        if not self.path.is_file():
            return []
        try:
            document = json.loads(self.path.read_bytes())
            version = document["format"]
            if version == FORMAT:
                return [{**entry, "inputs": entry["inputs"]} for entry in document["failures"]]
        except (ValueError, LookupError, TypeError):
            self._set_aside()
            return []
        raise InputError(
            f"{place(str(self.path))} has format {version!r}, and this chainjig reads format "
            f"{FORMAT}. Upgrade chainjig."
        )

    def _set_aside(self) -> None:
        names = (self.path.with_suffix(f".damaged{number}") for number in itertools.count(1))
        aside = self.path.rename(next(name for name in names if not name.exists()))
        self._notify(f"a file of saved failures cannot be read, and is now {place(str(aside))}")
