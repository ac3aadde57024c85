"""Reads the compiler's ABI (tolk/abi.cpp and tolk/type-export-json.cpp in the ton repository)."""

import functools
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pytoniq_core import Cell

from chainjig.core.errors import InputError, UnsupportedError, shown
from chainjig.ton.abi import types as t
from chainjig.ton.abi.packing import checked, checked_fields, pack
from chainjig.ton.abi.unpacking import unpack_known
from chainjig.ton.abi.values import Member, Misfit, Struct, Variant, naming, wanted
from chainjig.ton.cells.bridge import RAW_CELLS, raw_of, to_cell
from chainjig.ton.cells.raw import RawCell

_SIMPLE = {
    "int": t.INT,
    "coins": t.COINS,
    "bool": t.BOOL,
    "cell": t.CELL,
    "string": t.StringType("string"),
    "slice": t.RestType("slice"),
    "builder": t.RestType("builder"),
    "remaining": t.RestType("RemainingBitsAndRefs"),
    "address": t.ADDRESS,
    "addressOpt": t.OPTIONAL_ADDRESS,
    "addressAny": t.ANY_ADDRESS,
    "nullLiteral": t.NullType("null"),
    "void": t.VoidType("void"),
    "callable": t.OpaqueType("continuation"),
    "unknown": t.UNKNOWN,
}
_HOLDERS: dict[str, tuple[str, Callable[[str, t.Type], t.Type]]] = {
    "cellOf": ("Cell", t.CellType),
    "arrayOf": ("array", t.ArrayType),
    "lispListOf": ("lisp_list", t.LispListType),
}


@dataclass(frozen=True)
class GetMethod:
    """A get-method as the ABI describes it."""

    name: str
    method_id: int
    parameters: list[t.Field]
    result: t.Type


class _MadeStruct(Struct):
    """The base of each struct's class, which a test calls to make a value."""

    def __init__(
        self, fields: Mapping[str, object] | None = None, /, *unnamed: object, **named: object
    ) -> None:
        kind = type(self).__tolk__
        if unnamed or not (fields is None or isinstance(fields, Mapping)):
            names = ", ".join(f"{field.name}=..." for field in kind.fields)
            raise InputError(f"Give each field by its name: {kind.name}({names}).")
        with naming(kind.name):
            super().__init__(checked_fields(kind.fields, {**(fields or {}), **named}, kind.name))

    @classmethod
    def from_cell(cls, cell: object) -> object:
        """Read a value of this struct from a cell. Raises InputError if it does not fit."""
        if not isinstance(cell, RAW_CELLS):
            raise InputError(f"{cls.__name__}.from_cell takes a cell, not {shown(cell)}.")
        with naming(cls.__name__):
            return unpack_known(_stored_type(cls), raw_of(cell))

    def to_cell(self) -> Cell:
        """Write the value into a cell, as the contract would."""
        with naming(type(self).__name__):
            return to_cell(packed(self))


def new_struct(name: str, prefix: t.Prefix, *, custom: bool = False) -> t.StructType:
    """Make a struct's type, with the class of its values and no fields yet."""
    kind = t.StructType(name, prefix, custom)
    kind.value_class = type(name, (_MadeStruct,), {"__tolk__": kind})
    return kind


def packed(value: Struct) -> RawCell:
    """Write a struct. It is checked again, as a list or a dict inside it may have been changed."""
    kind = _stored_type(type(value))
    with naming(kind.name):
        return pack(kind, checked(kind, value))


def _stored_type(struct: type[Struct]) -> t.Type:
    kind = struct.__tolk__
    return t.CustomType(kind.name, kind) if kind.custom else kind


class Abi:
    """A contract's types, messages and get-methods. Each is read when it is first asked for."""

    def __init__(self, json: dict[str, Any]) -> None:
        self._json = json
        #: The contract's name, which is empty for a file with no `contract` declaration.
        self.contract_name: str = json["contract_name"]
        self._declarations = {entry["name"]: entry for entry in json["declarations"]}
        generic = json["struct_instantiations"] + json["alias_instantiations"]
        self._instances = {entry["ty_idx"]: entry for entry in generic}
        self._types: dict[int, t.Type] = {}
        #: The lock for reading a type. A struct is listed before it has its fields, and no other
        #: thread may see it so.
        self._reading = threading.RLock()

    @functools.cached_property
    def storage(self) -> t.Type | None:
        """The type of the contract's data, or None if it declares none."""
        return self._optional(self._json["storage"].get("storage_ty_idx"))

    @functools.cached_property
    def storage_at_deployment(self) -> t.Type | None:
        """The type of the data that it is deployed with, if that is declared apart."""
        return self._optional(self._json["storage"].get("storage_at_deployment_ty_idx"))

    @functools.cached_property
    def incoming(self) -> list[t.Type]:
        """The types of the internal messages that it takes."""
        return self._bodies("incoming_messages")

    @functools.cached_property
    def incoming_external(self) -> list[t.Type]:
        """The types of the external messages that it takes."""
        return self._bodies("incoming_external")

    @functools.cached_property
    def outgoing(self) -> list[t.Type]:
        """The types of the internal messages that it sends."""
        return self._bodies("outgoing_messages")

    @functools.cached_property
    def events(self) -> list[t.Type]:
        """The types of the external messages that it sends."""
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
            entry["ty_idx"]
            for entry in self._declarations.values()
            if entry["kind"] != "alias" and "type_params" not in entry
        ]
        generic = [entry["ty_idx"] for entry in self._json["struct_instantiations"]]
        kinds = map(self.type, plain + generic)
        return {kind.name: kind.inner if isinstance(kind, t.CustomType) else kind for kind in kinds}

    @functools.cached_property
    def get_methods(self) -> dict[str, GetMethod]:
        """Its get-methods, by name."""
        return {
            entry["name"]: GetMethod(
                entry["name"],
                entry["tvm_method_id"],
                [self._field(parameter, parameter["ty_idx"]) for parameter in entry["parameters"]],
                self.type(entry["return_ty_idx"]),
            )
            for entry in self._json["get_methods"]
        }

    def type(self, index: int) -> t.Type:
        """Give the type at an index of the ABI. Raises UnsupportedError for an unknown kind."""
        with self._reading:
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
                found += [option.type for option in kind.alternatives]
            else:
                found.append(kind)
        return found

    def _read(self, index: int, shape: dict[str, Any]) -> t.Type:
        match kind := shape["kind"]:
            case "intN" | "uintN":
                return t.integer(shape["n"], signed=kind == "intN")
            case "varintN" | "varuintN":
                return t.variable_integer(shape["n"], signed=kind == "varintN")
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
                names = " | ".join(option.type.name for option in alternatives)
                return t.UnionType(names, alternatives)
            case "nullable":
                inner = self.type(shape["inner_ty_idx"])
                return t.NullableType(f"{inner}?", inner, shape.get("stack_type_id"))
            case "cellOf" | "arrayOf" | "lispListOf":
                (word, holder), inner = _HOLDERS[kind], self.type(shape["inner_ty_idx"])
                return holder(f"{word}<{inner}>", inner)
            case "AliasRef" | "EnumRef" | "StructRef":
                return self._declared(index, shape)
        if kind not in _SIMPLE:
            raise UnsupportedError(f"the ABI has a kind of type that chainjig lacks, `{kind}`")
        return _SIMPLE[kind]

    def _alternative(self, shape: dict[str, Any]) -> t.Alternative:
        kind, implicit = self.type(shape["variant_ty_idx"]), shape.get("is_prefix_implicit", False)
        return t.Alternative(kind, shape["stack_type_id"], _prefix(shape), implicit)

    def _declared(self, index: int, shape: dict[str, Any]) -> t.Type:
        keyword = shape["kind"].removesuffix("Ref").lower()
        declaration = self._declarations[shape[f"{keyword}_name"]]
        instance, name = self._instances.get(index, {}), declaration["name"]
        if arguments := shape.get("type_args_ty_idx"):
            name += f"<{', '.join(self.type(part).name for part in arguments)}>"
            if index in self._types:
                # An argument that refers back to this type has read it.
                return self._types[index]
        custom = declaration.get("custom_pack_unpack") or instance.get("custom_pack_unpack")
        kind: t.Type
        if declaration["kind"] == "alias":
            target = instance.get("monomorphic_target_ty_idx", declaration["target_ty_idx"])
            kind = self.type(target)
        elif declaration["kind"] == "enum":
            members = {member["name"]: int(member["value"]) for member in declaration["members"]}
            kind = t.EnumType(name, members, self.type(declaration["encoded_as_ty_idx"]))
            kind.value_class = type(name, (Member,), {"__tolk__": kind})
            for member_name, number in members.items():
                member = kind.values.setdefault(number, kind.value_class(number))
                vars(member).setdefault("__member__", member_name)
                setattr(kind.value_class, member_name, member)
        else:
            kind = new_struct(name, _prefix(declaration.get("prefix", {})), custom=bool(custom))
            # The struct is listed before its fields are read, as they may refer to it.
            self._types[index] = t.CustomType(name, kind) if custom else kind
            fields = declaration["fields"]
            written = [field["ty_idx"] for field in fields]
            indexes = instance.get("monomorphic_fields_ty_idx", written)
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
        read_default = functools.partial(self._constant, kind, default) if default else None
        return t.Field(shape["name"], kind, read_default, client)

    def _constant(self, kind: t.Type, constant: dict[str, Any]) -> object:
        """Read a default from the ABI, in the form in which a user would give it."""
        if constant["kind"] == "null":
            return None
        if constant["kind"] == "castTo":
            cast = self.type(constant["cast_to_ty_idx"])
            options = kind.alternatives if isinstance(kind, t.UnionType) else []
            if any(option.type.name == cast.name for option in options):
                return Variant(cast.name, self._constant(cast, constant["inner"]))
            return self._constant(kind, constant["inner"])
        match constant, kind:
            case _, t.NullableType(inner=inner) | t.CustomType(inner=inner):
                return self._constant(inner, constant)
            case {"kind": "object", "struct_name": name}, t.UnionType():
                by_name = {option.type.name: option.type for option in kind.alternatives}
                return Variant(name, self._constant(by_name[name], constant))
            case {"kind": "object", "fields": parts}, t.StructType():
                pairs = zip(kind.fields, parts, strict=True)
                return {field.name: self._constant(field.type, part) for field, part in pairs}
            case {"items": parts}, t.TensorType():
                return list(map(self._constant, kind.items, parts))
            case {"items": parts}, t.ArrayType() | t.LispListType():
                return [self._constant(kind.item, part) for part in parts]
            case {"items": []}, t.MapType():
                return {}
            case {"kind": "int", "v": number}, _:
                return bool(int(number)) if isinstance(kind, t.BoolType) else int(number)
            case {"kind": "bool", "v": flag}, _:
                as_number = -1 if flag else 0
                return as_number if isinstance(kind, t.IntType) else flag
            case {"kind": "slice", "hex": digits}, _:
                # In Fift's notation, a last `_` drops a one and the zeros after it.
                bits = "".join(f"{int(digit, 16):04b}" for digit in digits.removesuffix("_"))
                return to_cell(RawCell.of_bits(bits.rstrip("0")[:-1] if "_" in digits else bits))
            case {"kind": "string", "str": text} | {"kind": "address", "addr": text}, _:
                return text
        raise Misfit(f"chainjig cannot read its default. Give {wanted(kind)}")


def _prefix(shape: dict[str, Any]) -> t.Prefix:
    return t.Prefix(shape.get("prefix_num", 0), shape.get("prefix_len", 0))
