"""The options of mutation testing. The rest loads only in a run that has one of them."""

import argparse
from contextlib import suppress

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--mutate`, `--mutate-since` and `--mutate-min`."""
    add = parser.getgroup("chainjig").addoption
    add(
        "--mutate",
        action="store_true",
        help="make small faults in the contracts that the tests run, and list those that pass",
    )
    add("--mutate-since", metavar="REF", help="mutate only the lines changed since a git revision")
    add(
        "--mutate-min",
        type=_percentage,
        metavar="PERCENT",
        help="mutate, and exit with 1 if the tests kill less than this share of the mutants",
    )


def pytest_configure(config: pytest.Config) -> None:
    """Start mutation testing if one of its options is given and tests are to run."""
    values = config.getoption("mutate_since"), config.getoption("mutate_min")
    is_asked = config.getoption("mutate") or values != (None, None)
    idle = "help", "collectonly", "setuponly", "setupplan"
    if is_asked and not any(config.getoption(name, default=False) for name in idle):
        from chainjig.plugin.mutate_session import install

        install(config)


def _percentage(text: str) -> float:
    with suppress(ValueError):
        # A gate of 0.8 that was meant as 80% would let everything through.
        if (number := float(text.removesuffix("%"))) == 0 or 1 <= number <= 100:
            return number
    raise argparse.ArgumentTypeError(f"must be a percentage from 1 to 100, or 0, not {text!r}")
