"""The pytest plugin. It loads with every pytest run, so it imports no engine."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder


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

pytest_plugins = [
    "chainjig.plugin.reporting",
    "chainjig.plugin.fuzz",
    "chainjig.plugin.measure",
    "chainjig.plugin.genlayer",
    "chainjig.plugin.ton",
    "chainjig.plugin.substrate",
]
