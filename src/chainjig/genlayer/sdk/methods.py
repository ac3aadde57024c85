"""The decorators that make a contract's methods callable, and the schema that lists those."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.integers import width_of

F = TypeVar("F")

_ACCESS = "__gl_access__"


class Access(NamedTuple):
    """What the decorators of a public method allow."""

    readonly: bool
    payable: bool = False
    #: The least gas for the leader and for a validator.
    min_gas: tuple[int, int] | None = None


def access_of(method: object) -> Access | None:
    """Give what a public method allows, or None for a private one."""
    return getattr(method, _ACCESS, None)


def _mark(method: F, access: Access) -> F:
    # Stacked decorators add up: none of them takes `payable` away.
    earlier = access_of(method)
    if earlier and earlier.payable:
        access = access._replace(payable=True)
    setattr(method, _ACCESS, access)
    return method


class _Write:
    def __init__(self, access: Access) -> None:
        self._access = access

    def __call__(self, method: F) -> F:
        return _mark(method, self._access)

    def payable(self, method: F) -> F:
        return _mark(method, self._access._replace(payable=True))

    def min_gas(self, *, leader: int, validator: int) -> "_Write":
        return _Write(self._access._replace(min_gas=(leader, validator)))


class public:  # noqa: N801 - the SDK's name
    """The decorators that make a method callable: `view`, `write` and `write.payable`."""

    write = _Write(Access(readonly=False))

    @staticmethod
    def view(method: F) -> F:
        """Mark a method as public and read-only."""
        return _mark(method, Access(readonly=True))


def private(method: F) -> F:
    """Leave a method private. Methods are so unless marked public, so this only documents it."""
    return method


_NAMES: dict[object, str] = {
    inspect.Signature.empty: "any",
    Any: "any",
    None: "null",
    type(None): "null",
    bool: "bool",
    int: "int",
    str: "string",
    bytes: "bytes",
    Address: "address",
}


def get_schema(contract: type) -> dict[str, object]:
    """Describe a contract's constructor and public methods, as clients read them.

    An annotation that calldata cannot carry raises TypeError.
    """
    methods = {}
    for name, method in inspect.getmembers(contract, inspect.isfunction):
        access = access_of(method)
        if access is None or name.startswith("__"):
            continue
        signature = inspect.signature(method, eval_str=True)
        entry = methods[name] = _parameters(signature)
        entry |= {"readonly": access.readonly, "ret": _describe(signature.return_annotation)}
        if not access.readonly:
            entry["payable"] = access.payable
        if access.min_gas:
            entry["min_gas_leader"], entry["min_gas_validator"] = access.min_gas
    constructor = inspect.signature(contract.__init__, eval_str=True)  # type: ignore[misc]
    return {"ctor": _parameters(constructor), "methods": methods}


def _parameters(signature: inspect.Signature) -> dict[str, object]:
    positional, named = [], {}
    for parameter in list(signature.parameters.values())[1:]:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(f"the schema cannot describe the parameter {parameter}")
        if parameter.kind is parameter.KEYWORD_ONLY:
            named[parameter.name] = _describe(parameter.annotation)
        else:
            positional.append([parameter.name, _describe(parameter.annotation)])
    return {"params": positional, "kwparams": named}


def _describe(annotation: object) -> object:
    if width_of(annotation):
        return "int"
    if annotation in _NAMES:
        return _NAMES[annotation]
    origin = typing.get_origin(annotation) or annotation
    arguments = typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return {"$or": [_describe(argument) for argument in arguments]}
    if origin is typing.Literal:
        return "any"
    if dataclasses.is_dataclass(origin):
        return {name: _describe(hint) for name, hint in typing.get_type_hints(origin).items()}
    if isinstance(origin, type) and issubclass(origin, Mapping):
        if not arguments:
            return "dict"
        if arguments[0] is str:
            return {"$dict": _describe(arguments[1])}
    elif isinstance(origin, type) and issubclass(origin, Sequence):
        if origin is tuple and arguments and arguments[-1] is not ...:
            return [_describe(argument) for argument in arguments]
        return [{"$rep": _describe(arguments[0])}] if arguments else "array"
    raise TypeError(f"the schema cannot describe the type {annotation!r}: it is not calldata")
