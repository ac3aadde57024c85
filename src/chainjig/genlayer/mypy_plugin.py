"""A plugin that lets mypy accept contract interfaces.

mypy ignores what a class decorator returns, so it takes `Token(address).view()` for a mistake.
"""

from collections.abc import Callable

from mypy.plugin import ClassDefContext, Plugin

_DECORATORS = (
    "genlayer.contract.interface",
    "genlayer.gl.genvm_contracts.contract_interface",
    "genlayer.py.evm.contract_interface",
)


class InterfacePlugin(Plugin):
    """The mypy plugin, which acts on the SDK's interface decorators."""

    def get_class_decorator_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        """Give the hook that lets any use of an interface pass, or None for another decorator."""
        return _accept_any_use if fullname in _DECORATORS else None


def _accept_any_use(context: ClassDefContext) -> None:
    context.cls.info.fallback_to_any = True


def plugin(version: str) -> type[Plugin]:
    """Give the plugin's class. mypy looks for this function by its name."""
    return InterfacePlugin
