"""The fixtures of GenLayer's direct mode."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.core.run import current_run
from chainjig.genlayer import UnusedMockError, finder
from chainjig.genlayer.finder import refuse_genlayer_test

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from gltest.direct import VMContext


def pytest_addoption() -> None:
    """The earliest hook: before conftests import `genlayer`, or genlayer-test clears a folder."""
    try:
        refuse_genlayer_test()
    except ChainjigError as error:
        raise pytest.UsageError(str(error)) from None
    finder.install()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "direct: a test of a GenLayer contract in direct mode")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    direct = pytest.mark.direct
    for item in items:
        if "direct_vm" in getattr(item, "fixturenames", ()):
            item.add_marker(direct)


@pytest.fixture
def direct_vm() -> Iterator[VMContext]:
    """An empty GenLayer chain for this test, with its cheatcodes."""
    vm = _direct().VMContext()
    from chainjig.plugin.stopgap import Plain

    def unmet() -> list[str]:
        try:
            for active in sys.modules["gltest.direct.vm"].ACTIVE:
                active.check_mocks()
        except UnusedMockError as error:
            return [str(error)]
        return []

    current_run().watch(Plain("GenLayer", "direct_vm", vm, vm.trace, unmet))
    with vm.activate():
        yield vm


@pytest.fixture
def direct_deploy(direct_vm: VMContext) -> Callable[..., Any]:
    """Deploys a contract: direct_deploy(path, *constructor_args, **constructor_kwargs)."""

    def deploy(
        contract_path: str, *args: Any, sdk_version: str | None = None, **kwargs: Any
    ) -> Any:
        return direct_vm.deploy(contract_path, *args, **kwargs)

    return deploy


def _direct() -> Any:
    try:
        from gltest.direct import VMContext  # noqa: F401
    except ImportError as error:
        if not (error.name or "").startswith("gltest"):
            raise
        raise ChainjigError(
            "chainjig's `gltest` package is incomplete: uninstalling genlayer-test removes files "
            "that both had. Run `pip uninstall chainjig`, then install it again."
        ) from None
    return sys.modules["gltest.direct"]


@pytest.fixture
def direct_alice() -> Any:
    """A test address."""
    return _direct().create_address("alice")


@pytest.fixture
def direct_bob() -> Any:
    """A test address."""
    return _direct().create_address("bob")


@pytest.fixture
def direct_charlie() -> Any:
    """A test address."""
    return _direct().create_address("charlie")


@pytest.fixture
def direct_owner() -> Any:
    """The address that calls come from until a test sets another."""
    return _direct().create_address("default_sender")


@pytest.fixture
def direct_accounts() -> Any:
    """Ten more test addresses."""
    return _direct().create_test_addresses(10)
