"""GenLayer's Studio mode, and real answers for both modes: options, fixtures and checks."""

from __future__ import annotations

import argparse
import itertools
import math
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.genlayer.run import CHAIN_TYPES, NONDET_MODES, RUNS, Run, Scope
from chainjig.plugin.results import WITNESSES, Witness, visible_progress

if TYPE_CHECKING:
    from collections.abc import Generator

_RUN = pytest.StashKey[Run]()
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
    early_config: pytest.Config, parser: pytest.Parser
) -> Generator[None, None, None]:
    try:
        yield
    finally:
        # pytest has no public way to list the options so far.
        options = (group.options for group in (*parser._groups, parser._anonymous))
        taken = {name for option in itertools.chain(*options) for name in option.names()}
        early_config.stash[_TAKEN] = taken & set(_COMMON)
        for name in _COMMON:
            if name not in taken:
                parser.getgroup("gltest").addoption(name, **_OPTIONS[name])


def pytest_configure(config: pytest.Config) -> None:
    ours = _OPTIONS.keys() - config.stash.get(_TAKEN, set())
    names = (name[2:].replace("-", "_") for name in ours)
    run = Run(config.rootpath, **{name: config.getoption(name, None) for name in names})
    run.showing_progress = partial(visible_progress, config)
    asked = [
        (config.invocation_params.dir / arg.partition("::")[0]).resolve() for arg in config.args
    ]
    # Paths on different drives have nothing in common.
    with suppress(ValueError):
        run.tests = Path(os.path.commonpath(asked))
    config.stash[_RUN] = run
    RUNS.append(run)
    config.add_cleanup(run.close)
    config.add_cleanup(partial(RUNS.remove, run))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    run = item.config.stash[_RUN]
    direct = "direct_vm" in getattr(item, "fixturenames", ())
    # Not the node id, which changes with the folder that pytest is run from.
    label = f"{item.path.name}::{item.nodeid.partition('::')[2]}"
    run.scope = Scope(label, item.path, direct=direct)
    if run.studio is not None:
        run.studio.begin_test()


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    """A shared fixture must not depend on which test happens to need it first."""
    if fixturedef.scope == "function":
        return (yield)
    run, code = request.config.stash[_RUN], getattr(fixturedef.func, "__code__", None)
    name = (
        f"{fixturedef.argname} for {request.node.name if fixturedef.scope != 'session' else 'all'}"
    )
    with run.within(run.scope_of(name, code.co_filename if code else None)):
        return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    session = item.config.stash[_RUN].studio
    if session is not None:
        witnesses = item.stash.setdefault(WITNESSES, [])
        if (witness := Witness("GenLayer Studio", session.trace)) not in witnesses:
            witnesses.append(witness)
        # A fixture may build a call for its test to make.
        if call.when != "setup" or call.excinfo is not None:
            _check_unmade(session.take_unmade(), call)
    return (yield)


def _check_unmade(unmade: list[str], call: pytest.CallInfo[None]) -> None:
    if unmade and call.excinfo is None:
        try:
            pytest.fail("\n".join(dict.fromkeys(unmade)), pytrace=False)
        except pytest.fail.Exception:
            call.excinfo = pytest.ExceptionInfo.from_current()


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
