"""Looking at the code that a process has loaded, and changing what its names refer to."""

from __future__ import annotations

import functools
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

_OURS = str(Path(__file__).parent)
_STANDARD = sysconfig.get_path("stdlib")


@functools.cache
def is_library(file: str) -> bool:
    """Tell whether a source file is installed, and so is not the program's own."""
    return file.startswith((_OURS, _STANDARD, "<frozen")) or "-packages" in file


def replace_everywhere(replacements: Mapping[Any, object], *classes: type) -> None:
    """Replace objects in these classes, and in each module that has taken them by any name."""
    by_id = {id(old): new for old, new in replacements.items()}
    modules = [
        module
        for name, module in sys.modules.items()
        if type(module) is ModuleType and name != "_thread" and not name.startswith(__package__)
    ]
    for owner in (*modules, *classes):
        for name, value in list(vars(owner).items()):
            if id(value) in by_id:
                setattr(owner, name, by_id[id(value)])


def format_frames(frames: Iterable[traceback.FrameSummary]) -> str:
    """Format a stack as a traceback does, without this package's frames."""
    return "".join(traceback.format_list([f for f in frames if not f.filename.startswith(_OURS)]))


def format_error(error: BaseException) -> str:
    """Format an error with its causes, without this package's frames."""
    parts = traceback.format_exception(type(error), error, error.__traceback__)
    return "".join(part for part in parts if not part.startswith(f'  File "{_OURS}')).rstrip()
