"""A contract's module and object, for tests of its helpers and constants.

They belong to an execution of the module that no transaction uses, so that nothing done to them
can make the contract behave differently from the chain.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.genlayer.direct import DeployedContract
from chainjig.genlayer.vm.program import Instance


class ContractModule(ModuleType):
    """What `sys.modules["_contract_<file stem>"]` holds. It is executed on first use."""

    def __init__(self, name: str, execute: Callable[[], Instance]) -> None:
        super().__init__(name)
        vars(self)["__instance__"] = functools.cache(execute)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__instance__().modules["contract"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        raise UnsupportedError(
            f"Cannot patch {name} in a contract's module: each call loads the module afresh, as "
            "on the chain. Deploy an edited copy of the source instead."
        )


class InspectableContract(DeployedContract):
    """A subclass is made for each deploy, with the contract's name and module."""

    __slots__ = ()
    __bind__: Callable[[], Any]

    @property
    def _instance(self) -> Any:
        """The contract object over its real storage, outside any transaction."""
        return type(self).__bind__()
