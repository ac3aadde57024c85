"""Reads the compiler's ABI (tolk/abi.cpp and tolk/type-export-json.cpp in the ton repository)."""

import functools
from dataclasses import dataclass, replace
from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.ton.abi import types as t

_SIMPLE = {
    "int": t.INT,
    "coins": t.COINS,
    "bool": t.BoolType("bool"),
    "cell": t.CELL,
    "string": t.StringType("string"),
    "slice": t.RestType("slice"),
    "builder": t.RestType("builder"),
    "remaining": t.RestType("RemainingBitsAndRefs"),
    "address": t.ADDRESS,
    "addressOpt": t.AddressType("address?", "optional"),
    "addressAny": t.AddressType("any_address", "any"),
    "nullLiteral": t.NullType("null"),
    "void": t.VoidType("void"),
    "callable": t.OpaqueType("continuation"),
    "unknown": t.UNKNOWN,
}


@dataclass(frozen=True)
class GetMethod:
    name: str
    method_id: int
    parameters: list[t.Field]
    result: t.Type


class Abi:
    """Each part is read when it is first asked for."""

    def __init__(self, json: dict[str, Any]) -> None:
        self._json = json
        #: Empty for a file with no `contract` declaration.
        self.contract_name: str = json["contract_name"]
        self._declarations = {one["name"]: one for one in json["declarations"]}
        generic = json["struct_instantiations"] + json["alias_instantiations"]
        self._instances = {one["ty_idx"]: one for one in generic}
        self._types: dict[int, t.Type] = {}

    @functools.cached_property
    def storage(self) -> t.Type | None:
        return self._optional(self._json["storage"].get("storage_ty_idx"))

    @functools.cached_property
    def storage_at_deployment(self) -> t.Type | None:
        return self._optional(self._json["storage"].get("storage_at_deployment_ty_idx"))

    @functools.cached_property
    def incoming(self) -> list[t.Type]:
        return self._bodies("incoming_messages")

    @functools.cached_property
    def incoming_external(self) -> list[t.Type]:
        return self._bodies("incoming_external")

    @functools.cached_property
    def outgoing(self) -> list[t.Type]:
        return self._bodies("outgoing_messages")

    @functools.cached_property
    def events(self) -> list[t.Type]:
        return self._bodies("emitted_events")

    @functools.cached_property
    def messages(self) -> dict[str, t.StructType]:
        """Every struct that it takes or sends."""
        bodies = self.incoming + self.incoming_external + self.outgoing + self.events
        return {kind.name: kind for kind in bodies if isinstance(kind, t.StructType)}

    @functools.cached_property
    def declared(self) -> dict[str, t.Type]:
        """Its structs and enums. A generic struct is there once for each use, as `Box<int8>`."""
        plain = [
            one["ty_idx"]
            for one in self._declarations.values()
            if one["kind"] != "alias" and "type_params" not in one
        ]
        generic = [one["ty_idx"] for one in self._json["struct_instantiations"]]
        kinds = map(self.type, plain + generic)
        return {kind.name: kind.inner if isinstance(kind, t.CustomType) else kind for kind in kinds}

    @functools.cached_property
    def get_methods(self) -> dict[str, GetMethod]:
        return {
            one["name"]: GetMethod(
                one["name"],
                one["tvm_method_id"],
                [self._field(parameter, parameter["ty_idx"]) for parameter in one["parameters"]],
                self.type(one["return_ty_idx"]),
            )
            for one in self._json["get_methods"]
        }

    def type(self, index: int) -> t.Type:
        if index not in self._types:
            self._types[index] = self._read(index, self._json["unique_types"][index])
        return self._types[index]

    def _optional(self, index: int | None) -> t.Type | None:
        return None if index is None else self.type(index)

    def _bodies(self, section: str) -> list[t.Type]:
        found = []
        for message in self._json[section]:
            kind = self.type(message["body_ty_idx"])
            if isinstance(kind, t.UnionType) and not kind.alternatives[0].implicit:
                found += [one.type for one in kind.alternatives]
            else:
                found.append(kind)
        return found

    def _read(self, index: int, shape: dict[str, Any]) -> t.Type:
        match kind := shape["kind"]:
            case "intN" | "uintN":
                return t.IntType(f"{kind[:-1]}{shape['n']}", shape["n"], kind == "intN")
            case "varintN" | "varuintN":
                most = shape["n"] - 1
                name = f"{kind[:-1]}{shape['n']}"
                return t.IntType(name, 8 * most, kind == "varintN", most.bit_length())
            case "bitsN":
                return t.BitsType(f"bits{shape['n']}", shape["n"])
            case "tensor" | "shapedTuple":
                items = [self.type(item) for item in shape["items_ty_idx"]]
                names = ", ".join(item.name for item in items)
                boxed = kind == "shapedTuple"
                return t.TensorType(f"[{names}]" if boxed else f"({names})", items, boxed)
            case "mapKV":
                key, value = self.type(shape["key_ty_idx"]), self.type(shape["value_ty_idx"])
                return t.MapType(f"map<{key}, {value}>", key, value)
            case "union":
                alternatives = list(map(self._alternative, shape["variants"]))
                return t.UnionType(" | ".join(one.type.name for one in alternatives), alternatives)
            case "nullable" | "cellOf" | "arrayOf" | "lispListOf":
                return _holder(shape, self.type(shape["inner_ty_idx"]))
            case "AliasRef" | "EnumRef" | "StructRef":
                return self._declared(index, shape)
        if kind not in _SIMPLE:
            raise UnsupportedError(f"the ABI has a kind of type that chainjig lacks, `{kind}`")
        return _SIMPLE[kind]

    def _alternative(self, shape: dict[str, Any]) -> t.Alternative:
        return t.Alternative(
            self.type(shape["variant_ty_idx"]),
            shape["stack_type_id"],
            t.Prefix(shape["prefix_num"], shape["prefix_len"]),
            shape.get("is_prefix_implicit", False),
        )

    def _declared(self, index: int, shape: dict[str, Any]) -> t.Type:
        declaration = self._declarations[shape[f"{shape['kind'].removesuffix('Ref').lower()}_name"]]
        instance, name = self._instances.get(index, {}), declaration["name"]
        if arguments := shape.get("type_args_ty_idx"):
            name += f"<{', '.join(self.type(one).name for one in arguments)}>"
            if index in self._types:
                # An argument that refers back to this type has read it.
                return self._types[index]
        custom = declaration.get("custom_pack_unpack") or instance.get("custom_pack_unpack")
        kind: t.Type
        if declaration["kind"] == "alias":
            kind = self.type(
                instance.get("monomorphic_target_ty_idx", declaration["target_ty_idx"])
            )
        elif declaration["kind"] == "enum":
            members = {one["name"]: int(one["value"]) for one in declaration["members"]}
            kind = t.EnumType(name, members, self.type(declaration["encoded_as_ty_idx"]))
        else:
            prefix = declaration.get("prefix", {"prefix_num": 0, "prefix_len": 0})
            kind = t.StructType(
                name, t.Prefix(prefix["prefix_num"], prefix["prefix_len"]), bool(custom)
            )
            # Known before its fields are read, as they may refer to it.
            self._types[index] = t.CustomType(name, kind) if custom else kind
            fields = declaration["fields"]
            indexes = instance.get("monomorphic_fields_ty_idx", [one["ty_idx"] for one in fields])
            kind.fields += map(self._field, fields, indexes)
            return self._types[index]
        return t.CustomType(name, kind) if custom else kind

    def _field(self, shape: dict[str, Any], index: int) -> t.Field:
        kind, default = self.type(index), shape.get("default_value")
        try:
            client = self._optional(shape.get("client_ty_idx"))
        except (UnsupportedError, KeyError):
            # In a generic struct it may name a type parameter, which the ABI does not fill in.
            client = None
        if isinstance(kind, t.CustomType) and client is not None:
            kind, client = replace(kind, layout=client), None
        return t.Field(shape["name"], kind, default and self._constant(default), client)

    def _constant(self, shape: dict[str, Any]) -> dict[str, Any]:
        """The same, with the type of each cast in place of its number."""
        if shape["kind"] == "castTo":
            inner, kind = self._constant(shape["inner"]), self.type(shape["cast_to_ty_idx"])
            return {"kind": "castTo", "inner": inner, "type": kind}
        parts = {"items", "fields"} & shape.keys()
        return shape | {part: list(map(self._constant, shape[part])) for part in parts}


def _holder(shape: dict[str, Any], inner: t.Type) -> t.Type:
    match shape["kind"]:
        case "nullable":
            return t.NullableType(f"{inner}?", inner, shape.get("stack_type_id"))
        case "cellOf":
            return t.CellType(f"Cell<{inner}>", inner)
        case "arrayOf":
            return t.ArrayType(f"array<{inner}>", inner)
    return t.LispListType(f"lisp_list<{inner}>", inner)
