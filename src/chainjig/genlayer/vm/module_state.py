"""The check of whether a call left anything behind in its module.

On the chain each call starts a new interpreter. Executing a module takes far longer than a call,
so we execute it once and keep it for as long as no call changes what it can reach.
"""

import copyreg
import datetime
import functools
import gc
import re
import types
from collections import deque
from collections.abc import Iterable

from chainjig.genlayer.sdk import methods
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.evm import MethodEncoder
from chainjig.genlayer.sdk.storage.layout import Field, Layout
from chainjig.genlayer.vm.source import in_contract

_INERT = (
    *(type(None), type(...), int, float, complex, str, bytes, range, re.Pattern),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo),
    *(types.ModuleType, types.GenericAlias, types.UnionType, types.CodeType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
    *(types.WrapperDescriptorType, types.MethodDescriptorType),
    *(Address, Layout, Field, MethodEncoder),
)
#: The modules whose instances describe types or are numbers.
_INERT_MODULES = {"typing", "dataclasses", "__future__", "enum", "_abc", "fractions"}
_INERT_NAMES = {"object", "Decimal", "_tuplegetter", "Struct", "cached_property"}
_FUNCTIONS = (types.FunctionType, type(functools.cache(print)))
_WRAPPERS = (property, staticmethod, classmethod, types.MethodType, functools.partial)


class ModuleState:
    """A record of each value that a module can reach and change, as it was after loading."""

    def __init__(self, namespaces: Iterable[object]) -> None:
        self._live: list[object] = []
        self._saved: list[object] = []
        #: Whether the module reaches an object that we cannot see into, such as an iterator.
        self._opaque = False
        seen = set()
        pending: list[object] = list(namespaces)
        while pending and not self._opaque:
            value = pending.pop()
            if id(value) not in seen:
                seen.add(id(value))
                pending += self._visit(value)

    def changed(self) -> bool:
        """Tell whether any of the values has changed, or might have."""
        try:
            return self._opaque or self._live != self._saved
        except Exception:
            # Only a value that replaced another is ever asked to compare itself.
            return True

    def _watch(self, live: object, saved: object) -> None:
        self._live.append(live)
        self._saved.append(saved)

    def _visit(self, value: object) -> list[object]:
        """Watch a value if it can change, and give the values that it holds."""
        kind = type(value)
        if isinstance(value, type):
            return self._visit_class(value) if in_contract(value.__module__) else []
        own = in_contract(kind.__module__)
        inside: list[object] = [vars(value)] if own and hasattr(value, "__dict__") else []
        if own and any(vars(base).get("__slots__") for base in kind.__mro__):
            self._opaque = True
        elif isinstance(value, dict):
            self._watch(value, dict(value))
            inside += [item for key, item in value.items() if key != "__builtins__"]
        elif isinstance(value, list | set | deque | bytearray):
            self._watch(value, value.copy())
            inside += value
        elif isinstance(value, tuple | frozenset):
            inside += value
        elif kind in _FUNCTIONS and not in_contract(value.__module__):
            # What a library's function remembers is not the contract's state.
            pass
        elif isinstance(value, types.FunctionType):
            inside = [vars(value), value.__defaults__, value.__kwdefaults__, value.__closure__]
        elif kind is types.CellType:
            inside = gc.get_referents(value)
            self._watch(value, types.CellType(*inside))
        elif type(value) is types.BuiltinFunctionType:
            inside = [value.__self__]
        elif isinstance(value, (*_WRAPPERS, types.MappingProxyType)):
            inside += gc.get_referents(value)
        elif not (own or _is_inert(value)):
            self._opaque = True
        return inside

    def _visit_class(self, cls: type) -> list[object]:
        # Pickle caches this on the class, which would look like a change.
        copyreg._slotnames(cls)  # type: ignore[attr-defined]
        self._watch(vars(cls), dict(vars(cls)))
        return [*vars(cls).values(), *cls.__bases__]


def _is_inert(value: object) -> bool:
    kind = type(value)
    return (
        isinstance(value, _INERT)
        or kind.__module__ in _INERT_MODULES
        or kind.__name__ in _INERT_NAMES
        or kind.__module__ == methods.__name__
    )
