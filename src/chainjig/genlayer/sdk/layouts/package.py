"""Modules that are assembled from names instead of loaded from files."""

from collections.abc import Iterable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType

from chainjig.core.errors import did_you_mean
from chainjig.genlayer.sdk.host import RUNNING, unsupported
from chainjig.genlayer.sdk.message import overwrite


class SdkModule(ModuleType):
    """A module with three kinds of name: fixed, computed on each use, and not modelled."""

    def __getattr__(self, name: str) -> object:
        names = vars(self)
        if name in names["__live__"]:
            return names["__live__"][name]()
        if name in names["__unmodelled__"]:
            unsupported(f"chainjig does not model {self.__name__}.{name}.")
        hint = "" if name.startswith("_") else did_you_mean(name, dir(self))
        raise AttributeError(
            f"module {self.__name__!r} has no attribute {name!r}{hint and '.'}{hint}"
        )

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self)["__live__"]:
            overwrite(name, value)
            return
        if host := RUNNING.get():
            host.about_to_patch(vars(self), name)
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*vars(self), *vars(self)["__live__"]]


class Package:
    def __init__(self) -> None:
        self.modules: dict[str, SdkModule] = {}
        self._pristine: list[tuple[dict[str, object], dict[str, object]]] = []

    def add(
        self,
        name: str,
        names: Mapping[str, object],
        *,
        star: Iterable[str] | None = None,
        live: Mapping[str, object] | None = None,
        unmodelled: Iterable[str] = (),
    ) -> SdkModule:
        """Add a module; its parent must be there. `star` is what `import *` gives."""
        module = self.modules[name] = SdkModule(name)
        vars(module).update(
            names,
            __all__=tuple(names if star is None else star),
            __path__=[],
            __spec__=ModuleSpec(name, None, is_package=True),
            __live__=live or {},
            __unmodelled__=frozenset(unmodelled),
        )
        parent, _, child = name.rpartition(".")
        if parent:
            # Not setattr: the first import may be a contract's, whose changes are undone.
            vars(self.modules[parent])[child] = module
        return module

    def seal(self) -> "Package":
        self._pristine = [(vars(module), dict(vars(module))) for module in self.modules.values()]
        return self

    def restore(self) -> None:
        for names, pristine in self._pristine:
            if names != pristine:
                # What the import system has set, such as `__spec__`, is no patch.
                pristine |= {name: value for name, value in names.items() if name[:2] == "__"}
                names.clear()
                names.update(pristine)


def pick(module: ModuleType, names: str) -> dict[str, object]:
    return {name: getattr(module, name) for name in names.split()}
