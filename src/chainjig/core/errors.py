"""The root of chainjig's errors, and help with wording them."""

import os
from collections.abc import Iterable


class ChainjigError(Exception):
    """A fault in a test or its inputs, as opposed to a failure of the code under test."""


class InputError(ChainjigError, ValueError):
    """A value, file or setting that cannot be used."""


class UnsupportedError(ChainjigError):
    """Behaviour that chainjig cannot model, and so refuses to guess."""


def nearest(word: str, known: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    import difflib

    matches = difflib.get_close_matches(word, list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known word is close."""
    match = nearest(word, known)
    return f" Did you mean {match!r}?" if match else ""


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text):,} characters)"


def place(path: str, line: int | None = None) -> str:
    """`file:line` for a message, relative to the working directory if the file is inside it."""
    here = os.getcwd() + os.sep  # noqa: PTH109
    # The Tolk compiler's paths have forward slashes on Windows too.
    shown = path.removeprefix(here if path.startswith(here) else here.replace(os.sep, "/"))
    return shown if line is None else f"{shown}:{line}"
