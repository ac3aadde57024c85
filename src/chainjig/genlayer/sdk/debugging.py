"""The SDK's aids to debugging."""

import sys


def trace(*objs: object, sep: str = " ") -> None:
    """Write to the log, which pytest shows with a failure."""
    # The log is no part of the stderr that a receipt keeps.
    print(*objs, sep=sep, file=getattr(sys.stderr, "uncaptured", sys.stderr))


def trace_time_micro() -> int:
    """Zero, as in deterministic code on the chain."""
    return 0
