"""The types of a fuzz test's parameters: from the ABI where there is one, else by their names."""

import functools
import re
from dataclasses import replace
from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.ton.abi import types as abi_types
from chainjig.ton.abi.model import Abi
from chainjig.ton.cells.raw import MAX_BITS, MAX_REFS
from chainjig.ton.packages import Generation
from chainjig.ton.runner import types
from chainjig.ton.runner.scan import TolkTest
from chainjig.ton.runner.types import TolkType

_SIMPLE = {"int": types.INT, "bool": types.BOOL, "coins": types.COINS}
_WITH_NO_PARTS = _SIMPLE | {
    "cell": types.CELL,
    "address": types.ADDRESS,
    "address?": types.OPTIONAL_ADDRESS,
    "any_address": types.ANY_ADDRESS,
}
_EVERYWHERE = "integers, bool, coins and addresses"
_WITH_ABI = "aliases, enums, nullables, structs, tensors, cells and bits"
_KIND_NAMES: dict[type, str] = {
    abi_types.MapType: "a map",
    abi_types.ArrayType: "an array",
    abi_types.TensorType: "a tuple",
    abi_types.UnionType: "a union",
}


def parameter_types(
    test: TolkTest, generation: Generation, abi: dict[str, Any] | None
) -> dict[str, TolkType]:
    found = {}
    for index, (name, written) in enumerate(test.parameters.items()):
        try:
            found[name] = (
                _fuzzed(Abi(abi).get_methods[test.name].parameters[index].type)
                if abi
                else _by_name(written, generation)
            )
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


def _fuzzed(kind: abi_types.Type, entered: tuple[abi_types.Type, ...] = ()) -> TolkType:
    if kind in entered:
        raise UnsupportedError("it contains itself, so its values have no bound")
    part = functools.partial(_fuzzed, entered=(*entered, kind))
    match kind:
        case abi_types.Type(name=name) if name in _WITH_NO_PARTS:
            return _WITH_NO_PARTS[name]
        case abi_types.IntType(length_bits=0):
            return types.integer(kind.bits, signed=kind.signed)
        case abi_types.IntType():
            return types.variable_integer(kind.bits // 8 + 1, signed=kind.signed)
        case abi_types.BitsType() if kind.bits <= MAX_BITS:
            return types.bit_string(kind.bits)
        case abi_types.NullableType():
            return types.nullable(part(kind.inner), kind.type_id)
        case abi_types.TensorType(boxed=False):
            return types.record(None, {str(at): part(item) for at, item in enumerate(kind.items)})
        case abi_types.CellType(content=abi_types.Type() as content):
            return _typed_cell(part(content))
        case abi_types.CustomType():
            return replace(part(kind.inner), storage=None)
        case abi_types.EnumType(name=name):
            if not kind.members:
                raise UnsupportedError(f"{name} has no members")
            storage = part(kind.stored_as).storage
            return types.named_numbers(kind.members, lambda member: f"{name}.{member}", storage)
        case abi_types.StructType(prefix=(number, size)):
            fields = {field.name: part(field.type) for field in kind.fields}
            prefix = f"{number:0{size}b}" if size else ""
            return types.record(kind.name.partition("<")[0], fields, prefix)
    raise UnsupportedError(
        f"chainjig has no generator for {_KIND_NAMES.get(type(kind), f'`{kind}`')}. "
        f"Build it in the test from {_EVERYWHERE}, or from {_WITH_ABI}"
    )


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
