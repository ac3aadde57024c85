"""The SDK's aids to debugging."""

import sys


def trace(*objs: object, sep: str = " ") -> None:
    """Write to the log, which pytest shows with a failure."""
    print(*objs, sep=sep, file=sys.stderr)


def trace_time_micro() -> int:
    """Zero, as in deterministic code on the chain."""
    return 0
