"""The finder behind a test's `import genlayer`. Contracts have an `__import__` of their own."""

import functools
import importlib.metadata
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from chainjig.core.errors import ChainjigError


class _SdkFinder:
    """A finder that gives the same modules each time, so classes survive a purge of them."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "genlayer_embeddings":
            return ModuleSpec(name, self) if importlib.util.find_spec("numpy") else None  # type: ignore[arg-type]
        if name != "genlayer" and not name.startswith("genlayer."):
            return None
        from chainjig.genlayer.sdk.layouts import modules_for_tests

        if name not in modules_for_tests():
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        from chainjig.genlayer.sdk.layouts import embeddings_module, modules_for_tests

        if spec.name == "genlayer_embeddings":
            return embeddings_module()
        return modules_for_tests()[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        """Do nothing, as the module is complete when it is created."""


_FINDER = _SdkFinder()


def install() -> None:
    """Put the finder first, as PyPI has an empty `genlayer` package that would shadow the SDK."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


@functools.cache
def refuse_genlayer_test() -> None:
    """Raise ChainjigError if genlayer-test is installed, as it also has a `gltest` package."""
    if any(importlib.metadata.distributions(name="genlayer-test")):
        raise ChainjigError(
            "genlayer-test is installed alongside chainjig, and each overwrites the other's "
            "`gltest` package. Run `pip uninstall genlayer-test chainjig`, then install chainjig "
            "again. To keep both, give each its own virtual environment."
        )
