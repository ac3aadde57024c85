"""The fixtures of GenLayer's direct mode."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Any

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.genlayer import UnusedMockError, finder
from chainjig.genlayer.finder import refuse_genlayer_test
from chainjig.plugin.results import WITNESSES, Witness

if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator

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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """An unused mock fails the test itself, where a fixture could only add an error."""
    yield
    direct = sys.modules.get("gltest.direct.vm")
    if direct is not None and item.stash.get(WITNESSES, None):
        try:
            for vm in direct.ACTIVE:
                vm.check_mocks()
        except UnusedMockError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    call: pytest.CallInfo[None],
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    direct = sys.modules.get("gltest.direct.vm")
    if direct is not None and call.excinfo is not None:
        # A test that stopped early never got to some of its mocks.
        for vm in direct.ACTIVE:
            with contextlib.suppress(UnusedMockError):
                vm.check_mocks()
    notices = sys.modules.get("chainjig.genlayer.notices")
    if notices is not None and (taken := notices.take_notices(passed=report.passed)):
        report.chainjig_notices = taken  # type: ignore[attr-defined]
    return report


@pytest.fixture
def direct_vm(request: pytest.FixtureRequest) -> Iterator[VMContext]:
    """An empty GenLayer chain for this test, with its cheatcodes."""
    vm = _direct().VMContext()
    request.node.stash.setdefault(WITNESSES, []).append(Witness("GenLayer", vm.trace))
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
