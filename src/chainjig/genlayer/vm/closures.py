"""The pickling that carries a function into another VM.

GenVM pickles it with cloudpickle: what it captured arrives as a copy, and what it names at module
level is looked up in a fresh interpreter. We do the same, except that functions keep the
contract's builtins, and what needs no copy (code, the SDK, live storage) goes by reference.
"""

import dis
import functools
import io
import pickle
import sys
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from chainjig.genlayer.sdk.contract import Contract
from chainjig.genlayer.sdk.storage.cells import IN_MEMORY, Region
from chainjig.genlayer.sdk.storage.layout import RecordLayout
from chainjig.genlayer.vm.isolation.imports import BUILTINS
from chainjig.genlayer.vm.program import Instance
from chainjig.genlayer.vm.source import in_contract

_GLOBAL_OPS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}
_GLOBAL_OPS.add("LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTES = ("__defaults__", "__kwdefaults__", "__dict__", "__qualname__", "__module__")
#: The globals that a function uses, its cells and its attributes.
_FunctionState = tuple[dict[str, object], tuple[CellType, ...], dict[str, object]]


class PickledFunction:
    """A function in a pickle, which can be opened any number of times."""

    def __init__(self, function: Callable[..., object]) -> None:
        buffer = io.BytesIO()
        pickler = _Pickler(buffer)
        pickler.dump(function)
        self._data, self._references = buffer.getvalue(), pickler.references

    @property
    def holds_storage(self) -> bool:
        """Whether the function captured the contract, or a view of its storage."""
        return any(isinstance(value, Region) for value in self._references)

    def open(self, instance: Instance) -> Any:
        """Give a new copy of the function, whose modules are those of this execution."""
        return _Unpickler(self._data, self._references, instance).load()


def _reference(index: int) -> None:
    """Stand in a pickle for a value that goes by reference. The unpickler replaces this."""


def _contract_module(name: str) -> None:
    """Stand in a pickle for one of the contract's modules. The unpickler replaces this."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.references: list[object] = []
        self._globals: dict[int, dict[str, object]] = {}

    def reducer_override(self, value: object) -> object:
        if type(value) is FunctionType and _is_ours(value) and _importable(value):
            # Every pickle names several of these, and cloudpickle is slow to reach this verdict.
            return NotImplemented
        if isinstance(value, ModuleType) and vars(value).get("__builtins__") is BUILTINS:
            return _contract_module, (value.__name__,)
        if isinstance(value, RecordLayout) and issubclass(value.cls, Contract):
            return getattr, (value.cls, "__layout__")
        if _goes_by_reference(value):
            self.references.append(value)
            return _reference, (len(self.references) - 1,)
        if isinstance(value, FunctionType) and value.__globals__.get("__builtins__") is BUILTINS:
            return NotImplemented if _importable(value) else self._reduce_function(value)
        return super().reducer_override(value)

    def _reduce_function(self, function: FunctionType) -> tuple[object, ...]:
        source = function.__globals__
        module = {name: source.get(name) for name in ("__name__", "__package__", "__file__")}
        shared = self._globals.setdefault(id(source), module)
        used = {name: source[name] for name in _global_names(function.__code__) if name in source}
        attributes = {name: getattr(function, name) for name in _ATTRIBUTES}
        # The state comes after the function, which it may well contain.
        state = (used, function.__closure__ or (), attributes)
        return _blank_function, (function.__code__, shared), state, None, None, _fill_function


def _goes_by_reference(value: object) -> bool:
    if isinstance(value, Region):
        return value.journal is not IN_MEMORY
    if isinstance(value, FunctionType):
        return _is_ours(value) and not _importable(value)
    return isinstance(value, (CodeType, ModuleType))


def _is_ours(function: FunctionType) -> bool:
    return (function.__module__ or "").startswith("chainjig.")


def _importable(function: FunctionType) -> bool:
    found: object = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function


@functools.lru_cache(maxsize=4096)
def _global_names(code: CodeType) -> frozenset[str]:
    names = {step.argval for step in dis.get_instructions(code) if step.opname in _GLOBAL_OPS}
    inner = (_global_names(const) for const in code.co_consts if isinstance(const, CodeType))
    return frozenset(names.union(*inner))


def _blank_function(code: CodeType, namespace: dict[str, object]) -> Callable[..., object]:
    namespace["__builtins__"] = BUILTINS
    return FunctionType(code, namespace, closure=tuple(CellType() for _ in code.co_freevars))


def _fill_function(function: FunctionType, state: _FunctionState) -> None:
    used, cells, attributes = state
    function.__globals__.update(used)
    for cell, copied in zip(function.__closure__ or (), cells, strict=True):
        if copied != CellType():
            cell.cell_contents = copied.cell_contents
    for name, value in attributes.items():
        setattr(function, name, value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, references: list[object], instance: Instance) -> None:
        super().__init__(io.BytesIO(data))
        self._references, self._instance = references, instance

    def find_class(self, module: str, name: str) -> object:
        if module == __name__ and name == _reference.__name__:
            return self._references.__getitem__
        if module == __name__ and name == _contract_module.__name__:
            return self._instance.import_module
        if module == __name__:
            return globals()[name]
        if in_contract(module):
            self._instance.import_module(module)
        found = super().find_class(module, name)
        if name in ("_make_skeleton_class", "_make_skeleton_enum"):
            # Given its tracking id, cloudpickle would hand back the sender's own local class.
            return lambda *args: found(*args[:-2], None, args[-1])
        return found
