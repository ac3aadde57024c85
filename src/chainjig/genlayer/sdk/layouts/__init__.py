"""The SDK's names, arranged as each generation's `genlayer` package."""

import functools
from types import ModuleType

from chainjig.genlayer.sdk.host import V02, V03, Generation
from chainjig.genlayer.sdk.layouts.generations import build_v02, build_v03
from chainjig.genlayer.sdk.layouts.package import Package

_BUILT: list[Package] = []


@functools.cache
def package_for(generation: Generation) -> Package:
    _BUILT.append(build_v02() if generation is V02 else build_v03())
    return _BUILT[-1]


class _RootForTests(ModuleType):
    """v0.2's `genlayer`, with v0.3's names behind it.

    Importing a submodule sets an attribute on its parent, so tests cannot share the contracts'
    own root without lending one generation the other's names.
    """

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(package_for(V03).modules["genlayer"], name)


@functools.cache
def modules_for_tests() -> dict[str, ModuleType]:
    old, new = package_for(V02).modules, package_for(V03).modules
    root = _RootForTests("genlayer")
    vars(root).update(vars(old["genlayer"]))
    return {**new, **old, "genlayer": root}


def undo_patches() -> None:
    """The modules outlive a test, so what it patched into them must not."""
    for package in _BUILT:
        package.restore()
