"""GenLayer's Studio mode: its options and fixtures."""

from __future__ import annotations

import argparse
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.genlayer.options import CHAIN_TYPES
from chainjig.plugin.answers import at_least, pass_on

if TYPE_CHECKING:
    from collections.abc import Generator, Iterator, Sequence

    from eth_account.signers.local import LocalAccount

    from chainjig.genlayer.client.connection import Client
    from chainjig.genlayer.client.session import Session

_TAKEN = pytest.StashKey[set[str]]()


#: Projects on other chains often define these themselves, and then they are theirs.
_COMMON = {
    "--network": ("NAME", "the network of Studio tests; embedded by default"),
    "--rpc-url": ("URL", "the network's URL"),
}


def _refuse_fee_profile(given: str) -> str:
    raise argparse.ArgumentTypeError("chainjig collects no fee profile. Drop this option.")


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add genlayer-test's options, but for those that a project may define itself."""
    add = parser.getgroup("gltest", "GenLayer (chainjig)").addoption
    add("--chain-type", choices=CHAIN_TYPES, help="the kind of network at --rpc-url")
    for name in "--fee-profile", "--fee-profile-headroom":
        add(name, type=_refuse_fee_profile, help=argparse.SUPPRESS)
    add("--contracts-dir", metavar="DIR", help="where get_contract_factory looks")
    add("--artifacts-dir", metavar="DIR", help="where analyze writes its details")
    add("--leader-only", action="store_true", help="run transactions with no validators")
    add(
        "--default-wait-interval",
        type=at_least(0),
        metavar="MS",
        help="the time between polls for a receipt",
    )
    add(
        "--default-wait-retries",
        type=at_least(1),
        metavar="N",
        help="how often to poll for a receipt",
    )


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """Add `--network` and `--rpc-url`, unless a conftest or a plugin has done so."""
    try:
        yield
    finally:
        taken = early_config.stash[_TAKEN] = _defined(parser, args, list(_COMMON))
        for name, (metavar, text) in _COMMON.items():
            if name not in taken:
                parser.getgroup("gltest").addoption(name, metavar=metavar, help=text)


def _defined(parser: pytest.Parser, args: list[str], names: Sequence[str]) -> set[str]:
    """Give those of these options that a plugin or a conftest has defined.

    pytest only tells by parsing.
    """
    try:
        _, unknown = parser.parse_known_and_unknown_args([*(f"{n}=0" for n in names), *args])
    except Exception:
        # An option refused the value, so it exists.
        if len(names) == 1:
            return set(names)
        return {name for name in names if _defined(parser, args, [name])}
    return {name for name in names if f"{name}=0" not in unknown}


def pytest_configure(config: pytest.Config) -> None:
    """Pass the options that are ours on to the run."""
    common = _COMMON.keys() - config.stash.get(_TAKEN, set())
    pass_on(config, "chain_type", "contracts_dir", "artifacts_dir", "leader_only")
    pass_on(config, "default_wait_interval", "default_wait_retries")
    pass_on(config, *(name[2:].replace("-", "_") for name in common))


@contextmanager
def _session() -> Iterator[Session]:
    """Give the network's session, and fail the test on an error of ours, with no traceback.

    No line of the user's leads here, so a traceback would show only pytest's own.
    """
    from chainjig.genlayer.client.session import session

    try:
        yield session()
    except ChainjigError as error:
        raise pytest.fail.Exception(f"{type(error).__name__}: {error}", pytrace=False) from None


@pytest.fixture(scope="session")
def gl_client() -> Client:
    """genlayer-py's client, on the network in use."""
    with _session() as session:
        return session.client


@pytest.fixture(scope="session")
def default_account() -> LocalAccount:
    """The account that Studio tests send from."""
    with _session() as session:
        return session.default_account


@pytest.fixture(scope="session")
def accounts() -> list[LocalAccount]:
    """The GenLayer network's accounts."""
    with _session() as session:
        return list(session.accounts)
