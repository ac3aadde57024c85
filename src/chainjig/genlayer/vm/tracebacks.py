"""Shows a contract's failure with the contract's lines and none of the engine's."""

from types import TracebackType
from typing import TypeVar

from chainjig.core.errors import place
from chainjig.genlayer.vm.sandbox.imports import BUILTINS

ErrorT = TypeVar("ErrorT", bound=BaseException)


def without_our_frames(error: ErrorT) -> ErrorT:
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        link = pending.pop()
        if link is not None and id(link) not in seen:
            seen.add(id(link))
            link.__traceback__ = _filtered(link.__traceback__)
            pending += link.__cause__, link.__context__
    return error


def _filtered(entry: TracebackType | None) -> TracebackType | None:
    kept = []
    while entry is not None:
        if not entry.tb_frame.f_globals.get("__name__", "").startswith(("chainjig.", "gltest.")):
            kept.append(entry)
        entry = entry.tb_next
    for old in reversed(kept):
        # An interrupt can land on an instruction that has no line of its own.
        line = old.tb_lineno or old.tb_frame.f_code.co_firstlineno
        entry = TracebackType(entry, old.tb_frame, old.tb_lasti, line)
    return entry


def last_place(error: BaseException) -> str | None:
    """The file and line at which a contract raised."""
    found, entry = None, error.__traceback__
    while entry is not None:
        if entry.tb_frame.f_builtins is BUILTINS:
            found = place(entry.tb_frame.f_code.co_filename, entry.tb_lineno)
        entry = entry.tb_next
    return found
