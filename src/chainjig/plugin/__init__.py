"""The pytest plugin. It loads with every pytest run, so it imports no engine."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


class _PlainImports:
    """Keeps pytest from rewriting the asserts of our packages, as it does a plugin's.

    That bypasses their bytecode, and costs more than 200 tests wherever it cannot be cached.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        ours = name == "gltest" or name.startswith(("chainjig.", "gltest."))
        return PathFinder.find_spec(name, path) if ours else None


sys.meta_path.insert(0, _PlainImports())

_PARTS = (
    "results",
    "project",
    "fuzz",
    "measure",
    "mutate",
    "genlayer",
    "answers",
    "studio",
    "ton",
    "substrate",
)


def pytest_addoption(pluginmanager: "pytest.PytestPluginManager") -> None:
    """Load the plugin's parts.

    They are not in `pytest_plugins`, for each name in which pytest 9 searches every installed
    package.
    """
    for part in _PARTS:
        pluginmanager.import_plugin(f"{__name__}.{part}")
