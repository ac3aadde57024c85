"""GenLayer's Studio mode, and real answers for both modes: options, fixtures and checks."""

from __future__ import annotations

import argparse
import math
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.core.run import current_run
from chainjig.genlayer.options import CHAIN_TYPES, NONDET_MODES

if TYPE_CHECKING:
    from collections.abc import Generator, Sequence

_TAKEN = pytest.StashKey[set[str]]()


def _number(kind: type[float], least: float, text: str) -> Any:
    try:
        if least <= (number := kind(text)) < math.inf:
            return number
    except ValueError:
        pass
    whole = "whole " * (kind is int)
    raise argparse.ArgumentTypeError(f"must be a {whole}number from {least:g} up, not {text!r}")


_OPTIONS: dict[str, dict[str, Any]] = {
    "--network": {"metavar": "NAME", "help": "the network of Studio tests; embedded by default"},
    "--rpc-url": {"metavar": "URL", "help": "the network's URL"},
    "--chain-type": {"choices": CHAIN_TYPES, "help": "the kind of network at that URL"},
    "--contracts-dir": {"metavar": "DIR", "help": "where get_contract_factory looks"},
    "--artifacts-dir": {"metavar": "DIR", "help": "where analyze writes its details"},
    "--leader-only": {"action": "store_true", "help": "run transactions with no validators"},
    "--default-wait-interval": {
        "type": partial(_number, int, 0),
        "metavar": "MS",
        "help": "the time between polls for a receipt",
    },
    "--default-wait-retries": {
        "type": partial(_number, int, 1),
        "metavar": "N",
        "help": "how often to poll for a receipt",
    },
    "--nondet": {
        "choices": NONDET_MODES,
        "help": "the source of unmocked LLM and web answers; replay, from recordings/, by default",
    },
    "--nondet-model": {
        "metavar": "NAME",
        "help": "the model to ask under record and live, with OPENAI_API_KEY and OPENAI_BASE_URL",
    },
    "--nondet-samples": {
        "type": partial(_number, int, 1),
        "metavar": "N",
        "help": "answers to record for each prompt; 6 by default",
    },
    "--nondet-timeout": {
        "type": partial(_number, float, 0.001),
        "metavar": "SECONDS",
        "help": "how long to wait for an LLM or a page; 60 by default",
    },
}
#: Projects on other chains often define these themselves, and then they are theirs.
_COMMON = ("--network", "--rpc-url")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gltest", "GenLayer (chainjig)")
    for name, settings in _OPTIONS.items():
        if name not in _COMMON:
            group.addoption(name, **settings)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    try:
        yield
    finally:
        taken = early_config.stash[_TAKEN] = _defined(parser, args, _COMMON)
        for name in _COMMON:
            if name not in taken:
                parser.getgroup("gltest").addoption(name, **_OPTIONS[name])


def _defined(parser: pytest.Parser, args: list[str], names: Sequence[str]) -> set[str]:
    """Which of these options a plugin or a conftest has defined. pytest only tells by parsing."""
    try:
        _, unknown = parser.parse_known_and_unknown_args([*(f"{n}=0" for n in names), *args])
    except Exception:
        # An option refused the value, so it exists.
        if len(names) == 1:
            return set(names)
        return {name for name in names if _defined(parser, args, [name])}
    return {name for name in names if f"{name}=0" not in unknown}


def pytest_configure(config: pytest.Config) -> None:
    ours = _OPTIONS.keys() - config.stash.get(_TAKEN, set())
    values = {name[2:].replace("-", "_"): config.getoption(name, None) for name in ours}
    current_run().options |= {name: value for name, value in values.items() if value is not None}


def _from_session(getter: str) -> Any:
    """No line of the user's leads here, so a traceback would show only pytest's own."""
    from chainjig.genlayer.client import session

    try:
        return getattr(session, getter)()
    except ChainjigError as error:
        raise pytest.fail.Exception(f"{type(error).__name__}: {error}", pytrace=False) from None


@pytest.fixture(scope="session")
def gl_client() -> Any:
    """genlayer-py's client, on the network in use."""
    return _from_session("get_gl_client")


@pytest.fixture(scope="session")
def default_account() -> Any:
    """The account that Studio tests send from."""
    return _from_session("get_default_account")


@pytest.fixture(scope="session")
def accounts() -> Any:
    """The GenLayer network's accounts."""
    return _from_session("get_accounts")
