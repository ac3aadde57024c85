"""The root of chainjig's errors, and help with wording them."""

import os
import reprlib
from collections.abc import Collection, Iterable, Sequence


class ChainjigError(Exception):
    """A fault in a test or its inputs, as opposed to a failure of the code under test."""


class InputError(ChainjigError, ValueError):
    """A value, file or setting that cannot be used."""


class UnsupportedError(ChainjigError):
    """Behaviour that chainjig cannot model, and so refuses to guess."""


class ExplorationError(AssertionError):
    """A failure that `explore` found. Its cause is the error of the invariant, or of the step."""

    #: The steps that lead to the failure, as they are saved.
    steps: Sequence[object] = ()
    #: The source of a test that takes those steps.
    test: str | None = None


def nearest(word: str, known: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    """Give the known word that is most like `word`, or None if none is close."""
    import difflib

    matches = difflib.get_close_matches(word, list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Give a sentence to append to a message, or "" when no known word is close."""
    match = nearest(word, known)
    return f" Did you mean {match!r}?" if match else ""


def refuse_unknown_keys(
    keys: Iterable[object], known: Collection[str], where: str, *, noun: str = "key"
) -> None:
    """Raise InputError for the first key that is not known, with the one that may be meant."""
    for key in keys:
        if key not in known:
            hint = did_you_mean(str(key), known) or f" It has {', '.join(known)}."
            raise InputError(f"{where} has no {noun} {shown(key)}.{hint}")


def shorten(text: str, limit: int) -> str:
    """Cut text after `limit` characters, and say how long it was."""
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text):,} characters)"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Give a number with its noun, such as "1 step" or "1,200 steps"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


class _Abridged(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to write out more than 4,300 digits.
        if x.bit_length() > 1024:
            return f"<an int of {x.bit_length():,} bits>"
        return repr(x)


def shown(value: object, limit: int = 100) -> str:
    """Give a value's repr, for a message.

    It does not fail, however large, deep or broken that is.
    """
    try:
        text = repr(value)
    except Exception:
        text = _Abridged().repr(value)
    return printable(shorten(text, limit))


def printable(text: str) -> str:
    """Write each character that a terminal would act on as an escape, in text from outside."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def place(path: str, line: int | None = None) -> str:
    """Give `file:line` for a message, relative to the working folder if the file is inside it."""
    here = os.getcwd() + os.sep  # noqa: PTH109
    # The Tolk compiler's paths have forward slashes on Windows too.
    name = path.removeprefix(here if path.startswith(here) else here.replace(os.sep, "/"))
    return name if line is None else f"{name}:{line}"
