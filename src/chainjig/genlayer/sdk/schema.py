"""The description of a contract's methods that clients ask for."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.integers import width_of
from chainjig.genlayer.sdk.methods import access_of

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
