"""What the Substrate fixtures of one pytest run share."""

import functools
import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from chainjig.bittensor.sdk import cache_variables
from chainjig.core.run import current_run, notice
from chainjig.plugin.stopgap import Plain
from chainjig.substrate.client import Client, is_url
from chainjig.substrate.project import Project
from chainjig.substrate.sources import resolve

if TYPE_CHECKING:
    from chainjig.substrate.nodes.base import Snapshot
    from chainjig.substrate.nodes.real import Node


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._tests = config, itertools.count()
        self._runtimes = list(dict.fromkeys(config.getoption("runtime") or ()))
        self._nodes: dict[str, tuple[Node, Snapshot]] = {}
        self._folder: Path | None = None

    @functools.cached_property
    def _project(self) -> Project:
        return Project(self._config.rootpath)

    def _resolved(self, source: str) -> str:
        return resolve(source, self._config.invocation_params.dir)

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        uses_endpoint = (
            os.environ.get("E2E_ENDPOINT") and "substrate_node" not in metafunc.fixturenames
        )
        if len(self._runtimes) > 1 and not uses_endpoint:
            names = list(map(_name, self._runtimes))
            sources = list(map(self._resolved, self._runtimes))
            metafunc.parametrize("substrate_runtime", sources, indirect=True, ids=names)

    def chosen_runtime(self, item: pytest.Item) -> str | None:
        callspec = getattr(item, "callspec", None)
        source = callspec.params.get("substrate_runtime") if callspec else None
        if len(self._runtimes) > 1:
            return next((_name(s) for s in self._runtimes if self._resolved(s) == source), None)
        if source or self.runtime() == self._project.runtime:
            return None
        return _name(self._runtimes[0])

    def runtime(self) -> str | None:
        return self._resolved(self._runtimes[0]) if self._runtimes else self._project.runtime

    def fake_substrate(self, request: pytest.FixtureRequest) -> Any:
        from chainjig.bittensor import FakeSubstrate

        return self._watch(request, FakeSubstrate(self._project.metadata(), check_names=True))

    def fake_node(self, request: pytest.FixtureRequest) -> Any:
        from chainjig.substrate import FakeNode

        return self._watch(request, FakeNode(self._project.needed_metadata("fake_node")))

    def node(self, request: pytest.FixtureRequest, source: str | None) -> Any:
        """One node for each runtime, so that what `load_fixture` gave stays usable."""
        from chainjig.substrate import Node

        source = source or self._project.needed_runtime("substrate_node")
        if source in self._nodes:
            node, start = self._nodes[source]
            node.restart(start)
        else:
            is_projects = source == self._project.runtime or source.endswith(".wasm")
            node = Node(source, self._project.settings.preset if is_projects else None)
            self._nodes[source] = node, node.snapshot()
        return self._watch(request, node)

    def url(self, request: pytest.FixtureRequest) -> Any:
        if endpoint := os.environ.get("E2E_ENDPOINT"):
            self._move_caches(request)
            return endpoint
        return request.getfixturevalue("substrate_node").url

    def _watch(self, request: pytest.FixtureRequest, chain: Any) -> Any:
        self._move_caches(request)

        def unmet() -> list[str]:
            for text in dict.fromkeys(chain.notices):
                notice(text)
            if not (unused := chain.unused()):
                return []
            return [
                f"The test asked for {', '.join(unused)}, but the program never met it, so the "
                "test did not check what it meant to."
            ]

        current_run().watch(Plain("Substrate", str(request.fixturename), chain, chain.trace, unmet))
        return chain

    def _move_caches(self, request: pytest.FixtureRequest) -> None:
        self._folder = self._folder or request.getfixturevalue("tmp_path_factory").mktemp("caches")
        patch = request.getfixturevalue("monkeypatch")
        for name, value in cache_variables(self._folder / str(next(self._tests))).items():
            patch.setenv(name, value)


def _name(source: str) -> str:
    return Client(source).name if is_url(source) else Path(source).name
