"""The error for a name of genlayer-test that chainjig has no counterpart to."""

from collections.abc import Callable
from typing import NoReturn

from chainjig.core.errors import UnsupportedError


class LackingNameError(UnsupportedError, AttributeError):
    """The error for such a name. It is an AttributeError too, as conftests probe with `hasattr`."""


def lacking(module: str, names: str, advice: str) -> Callable[[str], NoReturn]:
    """Make the `__getattr__` of a module that lacks these names."""

    def refuse(name: str) -> NoReturn:
        if name in names.split():
            raise LackingNameError(f"chainjig has no {module}.{name}. {advice}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return refuse
