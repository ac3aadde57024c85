"""The Substrate fixtures. All that they need loads with the first test that asks for one."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from chainjig.core.run import current_run

if TYPE_CHECKING:
    from chainjig.bittensor import FakeSubstrate
    from chainjig.plugin.substrate_session import Session
    from chainjig.substrate import FakeNode, Node
    from chainjig.substrate.nodes.harness import NodeHarness

_SESSION = pytest.StashKey["Session"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--runtime` and `--scale-codec`."""
    group = parser.getgroup("chainjig")
    group.addoption(
        "--runtime",
        action="append",
        metavar="SOURCE",
        help="the runtime for substrate_node; repeat it to run the tests on each",
    )
    group.addoption(
        "--scale-codec",
        default="chainjig",
        metavar="NAME",
        help="what golden fixtures replay through: chainjig, bittensor-core or module:Class",
    )


def pytest_configure() -> None:
    """Have the bittensor SDK attached to each node that opens."""
    current_run().on_node = _lead_the_sdk


def _lead_the_sdk(harness: "NodeHarness") -> None:
    from chainjig.bittensor.attach import attach

    attach(harness)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Repeat each test that needs a runtime for every one that `--runtime` names."""
    if "substrate_runtime" in metafunc.fixturenames:
        _session(metafunc.config).parametrize(metafunc)


def chosen_runtime(item: pytest.Item) -> str | None:
    """Name the runtime that `--runtime` gives a test, or give None for the project's own."""
    return _session(item.config).chosen_runtime(item)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collect a golden fixture or a shape corpus."""
    if file_path.suffix != ".json":
        return None
    from chainjig.plugin.golden import collect_golden

    return collect_golden(file_path, parent)


def _session(config: pytest.Config) -> "Session":
    if _SESSION not in config.stash:
        from chainjig.plugin.substrate_session import Session

        config.stash[_SESSION] = Session(config)
    return config.stash[_SESSION]


@pytest.fixture
def fake_substrate(request: pytest.FixtureRequest) -> "FakeSubstrate":
    """The bittensor SDK's Substrate protocol over dicts, for Client(substrate=...)."""
    return _session(request.config).fake_substrate(request)


@pytest.fixture
def fake_node(request: pytest.FixtureRequest) -> Iterator["FakeNode"]:
    """A node with the project's metadata, for any client. It records extrinsics."""
    with _session(request.config).fake_node(request) as node:
        yield node


@pytest.fixture
def substrate_runtime(request: pytest.FixtureRequest) -> str | None:
    """The source that substrate_node runs: from --runtime, or the setting."""
    return getattr(request, "param", None) or _session(request.config).runtime()


@pytest.fixture
def substrate_node(
    request: pytest.FixtureRequest, substrate_runtime: str | None
) -> Iterator["Node"]:
    """A chain on the project's real runtime, at its first block."""
    with _session(request.config).node(request, substrate_runtime) as node:
        yield node


@pytest.fixture
def substrate_url(request: pytest.FixtureRequest, substrate_runtime: str | None) -> str:
    """A node's URL for any client: E2E_ENDPOINT if that is set, and else substrate_node's."""
    return _session(request.config).url(request)
