"""Inputs that once failed, kept in the project so that they are tried first."""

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
        # With no config file, pytest's root is wherever it was started.
        earlier = (path for folder in file.parents if (path := _path(folder, file, test)).is_file())
        self.path = next(earlier, _path(root, file, test))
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
        shown = place(str(self.path))
        try:
            document = json.loads(self.path.read_bytes())
            version = document["format"]
            if version == FORMAT:
                return [{**entry, "inputs": entry["inputs"]} for entry in document["failures"]]
        except (ValueError, LookupError, TypeError) as error:
            # Going on without it would let a known failure pass.
            reason = (
                error if isinstance(error, ValueError) else "it is not a list of saved failures"
            )
            raise InputError(f"Cannot read {shown}: {reason}. Correct it, or delete it.") from None
        raise InputError(
            f"{shown} has format {version!r}, and this chainjig reads format {FORMAT}. "
            "Upgrade chainjig."
        )


def _path(root: Path, file: Path, test: str) -> Path:
    parts = ("_" if part == ".." else part for part in Path(os.path.relpath(file, root)).parts)
    return root.joinpath(".chainjig", "failures", *parts, f"{quote(test, safe='')}.json")
