"""The fixtures of GenLayer's direct mode."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.genlayer import finder

if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Iterator

    from chainjig.genlayer import Address, DeployedContract, DirectVM


def pytest_addoption(parser: pytest.Parser) -> None:
    """Make `genlayer` importable, refuse to run beside genlayer-test, and add `--audit`.

    This hook is the earliest: no conftest has imported `genlayer`, and genlayer-test has cleared no
    folder.
    """
    try:
        finder.refuse_genlayer_test()
    except ChainjigError as error:
        raise pytest.UsageError(str(error)) from None
    finder.install()
    add = parser.getgroup("chainjig").addoption
    add(
        "--audit",
        action="store_true",
        help="replay the passing tests with a dishonest leader, varied answers and injected text",
    )
    add(
        "--audit-accept",
        action="store_true",
        help="audit, and write the findings to the baseline, chainjig-audit.json",
    )
    add(
        "--audit-reason",
        metavar="TEXT",
        help="with --audit-accept, the reason for each finding that is new or has none",
    )


def pytest_configure(config: pytest.Config) -> None:
    """Register the marker `direct`, and start the audit if it was asked for."""
    config.addinivalue_line("markers", "direct: a test of a GenLayer contract in direct mode")
    accepts = config.getoption("audit_accept", default=False)
    if config.getoption("audit_reason", default=None) is not None and not accepts:
        raise pytest.UsageError("--audit-reason needs --audit-accept, which writes the baseline.")
    audits = accepts or config.getoption("audit", default=False)
    if audits and not config.getoption("help"):
        from chainjig.plugin.audit import AuditPlugin

        config.pluginmanager.register(AuditPlugin(config), "chainjig-audit")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Mark each test that uses `direct_vm` as `direct`, before `-m` selects tests."""
    direct = pytest.mark.direct
    for item in items:
        if "direct_vm" in getattr(item, "fixturenames", ()):
            item.add_marker(direct)


@pytest.fixture
def direct_vm() -> Iterator[DirectVM]:
    """An empty GenLayer chain for this test, with its cheatcodes."""
    from chainjig.genlayer.compat.vm import vm_for_test

    with vm_for_test() as vm:
        yield vm


@pytest.fixture
def direct_deploy(direct_vm: DirectVM) -> Callable[..., DeployedContract]:
    """A function that deploys a contract: direct_deploy(path, *args, **kwargs).

    The arguments go to the constructor. It gives the contract, whose methods the test can call.
    """

    def deploy(
        contract_path: str | os.PathLike[str],
        *args: object,
        sdk_version: str | None = None,
        **kwargs: object,
    ) -> DeployedContract:
        return direct_vm.deploy(contract_path, *args, **kwargs)

    return deploy


def _address(seed: str) -> bytes | Address:
    from chainjig.genlayer.compat.vm import create_address

    address: bytes | Address = create_address(seed)
    return address


@pytest.fixture
def direct_alice() -> bytes | Address:
    """Alice's address, for a sender or a receiver. It is the same in every run."""
    return _address("alice")


@pytest.fixture
def direct_bob() -> bytes | Address:
    """Bob's address, for a sender or a receiver. It is the same in every run."""
    return _address("bob")


@pytest.fixture
def direct_charlie() -> bytes | Address:
    """Charlie's address, for a sender or a receiver. It is the same in every run."""
    return _address("charlie")


@pytest.fixture
def direct_owner() -> bytes | Address:
    """The address that calls come from until a test sets another."""
    return _address("default_sender")


@pytest.fixture
def direct_accounts() -> list[bytes | Address]:
    """Ten more test addresses."""
    from chainjig.genlayer.compat.vm import create_test_addresses

    return create_test_addresses()
