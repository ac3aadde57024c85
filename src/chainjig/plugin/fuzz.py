"""The options that every chain's campaigns share."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from chainjig.core.settings import FuzzSettings


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("chainjig").addoption
    add(
        "--fuzz-runs", type=_runs, metavar="N", help="inputs for each fuzz test, whatever its @runs"
    )
    add("--fuzz-time", type=_time, metavar="30s", help="time for each fuzz test")
    add("--fuzz-seed", type=int, metavar="N", help="the seed that a failure printed")


def fuzz_options(config: pytest.Config) -> "FuzzSettings":
    from chainjig.core.settings import FuzzSettings

    return FuzzSettings(*(config.getoption(f"fuzz_{name}") for name in ("runs", "time", "seed")))


def _runs(text: str) -> Any:
    from chainjig.core.settings import count

    return _checked(count, int(text) if text.replace("_", "").isdecimal() else text)


def _time(text: str) -> Any:
    from chainjig.core.settings import seconds

    return _checked(seconds, text)


def _checked(read: Callable[[object], Any], value: object) -> Any:
    try:
        return read(value)
    except ValueError as wanted:
        raise argparse.ArgumentTypeError(f"must be {wanted}, not {value!r}") from None
