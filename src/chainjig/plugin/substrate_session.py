"""What the Substrate fixtures of one pytest run share."""

import functools
import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from chainjig.bittensor.sdk import cache_variables
from chainjig.core.net import Url
from chainjig.core.run import current_run
from chainjig.substrate.client import Client, is_url
from chainjig.substrate.project import Project
from chainjig.substrate.sources import resolve

if TYPE_CHECKING:
    from chainjig.bittensor import FakeSnapshot, FakeSubstrate
    from chainjig.core.harness import Harness
    from chainjig.substrate import FakeNode, Node, Snapshot


class Session:
    """Keeps one object of each fixture for the run, so that what `load_fixture` gave stays good."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._tests = config, itertools.count()
        given = config.getoption("runtime") or ()
        self._runtimes = list(dict.fromkeys(map(self._resolved, given)))
        self._fake_substrate: tuple[FakeSubstrate, FakeSnapshot] | None = None
        self._fake_node: tuple[FakeNode, Snapshot] | None = None
        self._nodes: dict[str, tuple[Node, Snapshot]] = {}
        self._folder: Path | None = None

    @functools.cached_property
    def _project(self) -> Project:
        return Project(self._config.rootpath)

    def _resolved(self, source: str) -> str:
        return resolve(source, self._config.invocation_params.dir)

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        """Give a test a variant for each runtime, if there are several and it runs on ours."""
        uses_endpoint = (
            os.environ.get("E2E_ENDPOINT") and "substrate_node" not in metafunc.fixturenames
        )
        if len(self._runtimes) > 1 and not uses_endpoint:
            names = list(map(_name, self._runtimes))
            metafunc.parametrize("substrate_runtime", self._runtimes, indirect=True, ids=names)

    def chosen_runtime(self, item: pytest.Item) -> str | None:
        """Name the runtime that `--runtime` gives a test, or give None for the project's own."""
        callspec = getattr(item, "callspec", None)
        source = callspec.params.get("substrate_runtime") if callspec else None
        if len(self._runtimes) > 1:
            return next((_name(s) for s in self._runtimes if s == source), None)
        if source or self.runtime() == self._project.runtime:
            return None
        return _name(self._runtimes[0])

    def runtime(self) -> str | None:
        """Give the first source of `--runtime`, or else the project's, if it has one."""
        return self._runtimes[0] if self._runtimes else self._project.runtime

    def fake_substrate(self, request: pytest.FixtureRequest) -> "FakeSubstrate":
        """Give the run's FakeSubstrate, as it was when new."""
        from chainjig.bittensor import FakeSubstrate

        if self._fake_substrate:
            fake, start = self._fake_substrate
            fake.revert(start)
        else:
            fake = FakeSubstrate(self._project.metadata(self.runtime()), check_names=True)
            self._fake_substrate = fake, fake.snapshot()
        self._watch(request, fake.harness)
        return fake

    def fake_node(self, request: pytest.FixtureRequest) -> "FakeNode":
        """Give the run's FakeNode, as it was when new."""
        from chainjig.substrate import FakeNode

        if self._fake_node:
            node, start = self._fake_node
            node.harness.restart(start)
        else:
            metadata = self._project.needed_metadata("fake_node", self.runtime())
            node = FakeNode(metadata, archive=self._project.settings.archive)
            self._fake_node = node, node.snapshot()
        self._watch(request, node.harness)
        return node

    def node(self, request: pytest.FixtureRequest, source: str | None) -> "Node":
        """Give the run's node for a source, as it was when new. None is the project's runtime."""
        from chainjig.substrate import Node

        source = source or self._project.needed_runtime("substrate_node")
        if source in self._nodes:
            node, start = self._nodes[source]
            node.harness.restart(start)
        else:
            is_projects = source == self._project.runtime or str(source).endswith(".wasm")
            preset = self._project.settings.preset if is_projects else None
            block, archive = self._project.block_of(source), self._project.settings.archive
            node = Node(source, preset, block=block, archive=archive)
            self._nodes[source] = node, node.snapshot()
        self._watch(request, node.harness)
        return node

    def url(self, request: pytest.FixtureRequest) -> str:
        """Give E2E_ENDPOINT if that is set, and else the URL of the test's node."""
        if endpoint := os.environ.get("E2E_ENDPOINT"):
            endpoint = Url(endpoint)
            self._move_caches(request)
            return endpoint
        node: Node = request.getfixturevalue("substrate_node")
        return node.url

    def _watch(self, request: pytest.FixtureRequest, harness: "Harness") -> None:
        self._move_caches(request)
        current_run().watch(harness)

    def _move_caches(self, request: pytest.FixtureRequest) -> None:
        self._folder = self._folder or request.getfixturevalue("tmp_path_factory").mktemp("caches")
        patch = request.getfixturevalue("monkeypatch")
        for name, value in cache_variables(self._folder / str(next(self._tests))).items():
            patch.setenv(name, value)


def _name(source: str) -> str:
    return Client(source).name if is_url(source) else Path(source).name
