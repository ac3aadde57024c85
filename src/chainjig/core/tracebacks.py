"""Shows a failure with the user's lines and none of ours."""

from types import TracebackType
from typing import TypeVar

ErrorT = TypeVar("ErrorT", bound=BaseException)

#: A longer traceback, as from endless recursion, loses its middle.
_AT_EACH_END = 25


def is_ours(entry: TracebackType | None) -> bool:
    """Tell whether a frame is chainjig's, or a standard wrapper that leads straight to one."""
    if entry is None:
        return False
    module: str = entry.tb_frame.f_globals.get("__name__", "")
    if module in ("contextlib", "functools"):
        return is_ours(entry.tb_next)
    return module.startswith(("chainjig.", "gltest."))


def entries(entry: TracebackType | None) -> list[TracebackType]:
    """List a traceback's entries, the outermost first."""
    found = []
    while entry is not None:
        found.append(entry)
        entry = entry.tb_next
    return found


def has_our_frames(error: BaseException) -> bool:
    """Tell whether an error passed through code of ours that its traceback should not show."""
    # Our hook wrappers lie above every test, and pytest cuts those off by itself.
    return any(
        is_ours(entry) and not entry.tb_frame.f_code.co_name.startswith("pytest_")
        for entry in entries(error.__traceback__)
    )


def without_our_frames(error: ErrorT) -> ErrorT:
    """Rewrite the traceback of an error, and those of the errors that led to it."""
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        link = pending.pop()
        if link is not None and id(link) not in seen:
            seen.add(id(link))
            link.__traceback__ = _filtered(link.__traceback__)
            pending += link.__cause__, link.__context__
    return error


def _filtered(first: TracebackType | None) -> TracebackType | None:
    theirs, kept = [entry for entry in entries(first) if not is_ours(entry)], None
    del theirs[_AT_EACH_END:-_AT_EACH_END]
    for entry in reversed(theirs):
        # An interrupt can land on an instruction that has no line of its own.
        line = entry.tb_lineno or entry.tb_frame.f_code.co_firstlineno
        kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, line)
    return kept
