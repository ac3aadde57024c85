"""Word of what a run saves in the project, for a worker to pass on: its checkout may be far off."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

LISTENERS: list[Callable[[str, Path, Any], None]] = []


def tell_saved(kind: str, path: Path, content: Any) -> None:
    """`content` is JSON data. plugin/workers.py names the function that takes each kind."""
    for listener in LISTENERS:
        listener(kind, path, content)
