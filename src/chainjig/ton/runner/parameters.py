"""The types of a fuzz test's parameters: from the ABI where there is one, else by their names."""

import re
from dataclasses import replace
from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.ton.cells import MAX_BITS, MAX_REFS
from chainjig.ton.engine.packages import Generation
from chainjig.ton.runner import types
from chainjig.ton.runner.scan import TolkTest
from chainjig.ton.runner.types import TolkType

_SIMPLE = {"int": types.INT, "bool": types.BOOL, "coins": types.COINS}
_BY_KIND = _SIMPLE | {
    "cell": types.CELL,
    "address": types.ADDRESS,
    "addressOpt": types.OPTIONAL_ADDRESS,
    "addressAny": types.ANY_ADDRESS,
}
_EVERYWHERE = "integers, bool, coins and addresses"
_WITH_ABI = "aliases, enums, nullables, structs, tensors, cells and bits"
_KIND_NAMES = {
    "mapKV": "a map",
    "arrayOf": "an array",
    "shapedTuple": "a tuple",
    "union": "a union",
}


def parameter_types(
    test: TolkTest, generation: Generation, abi: dict[str, Any] | None
) -> dict[str, TolkType]:
    found = {}
    for index, (name, written) in enumerate(test.parameters.items()):
        try:
            found[name] = _Abi(abi).parameter(test, index) if abi else _by_name(written, generation)
        except UnsupportedError as reason:
            raise UnsupportedError(f"Cannot fuzz `{name}: {written}`: {reason}.") from None
    return found


def _by_name(written: str, generation: Generation) -> TolkType:
    if written in _SIMPLE:
        return _SIMPLE[written]
    if match := re.fullmatch(r"(var)?(u?)int(\d+)", written):
        make = types.variable_integer if match[1] else types.integer
        return make(int(match[3]), signed=not match[2])
    if written == ("any_address" if generation >= (1, 2) else "address"):
        return types.ANY_ADDRESS
    if generation >= (1, 2) and written in ("address", "address?"):
        return types.ADDRESS if written == "address" else types.OPTIONAL_ADDRESS
    raise UnsupportedError(f"this compiler allows {_EVERYWHERE}, and Tolk 1.4 adds {_WITH_ABI}")


class _Abi:
    def __init__(self, abi: dict[str, Any]) -> None:
        self._abi = abi
        self._declarations = {one["name"]: one for one in abi["declarations"]}
        generic = abi["struct_instantiations"] + abi["alias_instantiations"]
        self._instances = {one["ty_idx"]: one for one in generic}
        self._entered: list[int] = []

    def parameter(self, test: TolkTest, index: int) -> TolkType:
        method = next(one for one in self._abi["get_methods"] if one["name"] == test.name)
        return self._type(method["parameters"][index]["ty_idx"])

    def _type(self, index: int) -> TolkType:
        if index in self._entered:
            raise UnsupportedError("it contains itself, so its values have no bound")
        self._entered.append(index)
        found = self._described(self._abi["unique_types"][index], self._instances.get(index, {}))
        self._entered.pop()
        return found

    def _described(self, shape: dict[str, Any], instance: dict[str, Any]) -> TolkType:
        match kind := shape["kind"]:
            case "intN" | "uintN":
                return types.integer(shape["n"], signed=kind == "intN")
            case "varintN" | "varuintN":
                return types.variable_integer(shape["n"], signed=kind == "varintN")
            case "bitsN" if shape["n"] <= MAX_BITS:
                return types.bit_string(shape["n"])
            case "nullable":
                return types.nullable(self._type(shape["inner_ty_idx"]), shape.get("stack_type_id"))
            case "tensor":
                items = enumerate(shape["items_ty_idx"])
                return types.record(None, {str(place): self._type(item) for place, item in items})
            case "cellOf":
                return _typed_cell(self._type(shape["inner_ty_idx"]))
            case "AliasRef" | "EnumRef" | "StructRef":
                declaration = self._declarations[shape[f"{kind.removesuffix('Ref').lower()}_name"]]
                found = self._declared(declaration, instance)
                custom = declaration.get("custom_pack_unpack") or instance.get("custom_pack_unpack")
                return replace(found, storage=None) if custom else found
        if kind in _BY_KIND:
            return _BY_KIND[kind]
        raise UnsupportedError(
            f"chainjig has no generator for {_KIND_NAMES.get(kind, f'`{kind}`')}. "
            f"Build it in the test from {_EVERYWHERE}, or from {_WITH_ABI}"
        )

    def _declared(self, declaration: dict[str, Any], instance: dict[str, Any]) -> TolkType:
        name = declaration["name"]
        if declaration["kind"] == "alias":
            return self._type(
                instance.get("monomorphic_target_ty_idx", declaration["target_ty_idx"])
            )
        if declaration["kind"] == "enum":
            members = {one["name"]: int(one["value"]) for one in declaration["members"]}
            if not members:
                raise UnsupportedError(f"{name} has no members")
            storage = self._type(declaration["encoded_as_ty_idx"]).storage
            return types.named_numbers(members, lambda member: f"{name}.{member}", storage)
        fields = declaration["fields"]
        indexes = instance.get("monomorphic_fields_ty_idx", [field["ty_idx"] for field in fields])
        kinds = {field["name"]: self._type(at) for field, at in zip(fields, indexes, strict=True)}
        opcode = declaration.get("prefix")
        prefix = f"{opcode['prefix_num']:0{opcode['prefix_len']}b}" if opcode else ""
        return types.record(name, kinds, prefix)


def _typed_cell(inner: TolkType) -> TolkType:
    advice = "Take the content as the parameter, and call toCell() in the test"
    if inner.storage is None:
        raise UnsupportedError(
            f"its content has a plain `int` or a serializer of its own. {advice}"
        )
    if inner.storage.bits > MAX_BITS or inner.storage.refs > MAX_REFS:
        raise UnsupportedError(f"some values of its content do not fit in a cell. {advice}")
    return types.cell_holding(
        inner.generator, lambda value: f"{inner.show(value)}.toCell()", inner.storage
    )
