"""The options for GenLayer's real answers, in direct mode and in Studio mode."""

import argparse
import math
from collections.abc import Callable
from contextlib import suppress

import pytest

from chainjig.core.run import current_run
from chainjig.genlayer.options import DEFAULT_SAMPLES, DEFAULT_TIMEOUT, NONDET_MODES


def at_least(least: float) -> Callable[[str], float]:
    """Give the type of an option that takes a number. It is a whole one if `least` is an int."""
    wanted = "a whole number" if isinstance(least, int) else "a number"

    def read(text: str) -> float:
        with suppress(ValueError):
            if least <= (number := type(least)(text)) < math.inf:
                return number
        raise argparse.ArgumentTypeError(f"must be {wanted} from {least:g} up, not {text!r}")

    return read


def pass_on(config: pytest.Config, *names: str) -> None:
    """Give the run those of these options that are set."""
    values = {name: config.getoption(name, None) for name in names}
    current_run().options |= {name: value for name, value in values.items() if value is not None}


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--nondet` and the options that go with it."""
    add = parser.getgroup("gltest", "GenLayer (chainjig)").addoption
    add(
        "--nondet",
        choices=NONDET_MODES,
        help="the source of unmocked LLM and web answers; replay, from recordings/, by default",
    )
    add(
        "--nondet-model",
        metavar="NAME",
        help="the model to ask under record and live, with OPENAI_API_KEY and OPENAI_BASE_URL",
    )
    add(
        "--nondet-samples",
        type=at_least(1),
        metavar="N",
        help=f"answers to record for each prompt; {DEFAULT_SAMPLES} by default",
    )
    add(
        "--nondet-timeout",
        type=at_least(0.001),
        metavar="SECONDS",
        help=f"how long to wait for an LLM or a page; {DEFAULT_TIMEOUT:g} by default",
    )


def pytest_configure(config: pytest.Config) -> None:
    """Pass the options on to the run."""
    pass_on(config, "nondet", "nondet_model", "nondet_samples", "nondet_timeout")
