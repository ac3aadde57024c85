"""Reads the `.abi` of a Tact build, whose types lie in cells as in Tact 1.5 and 1.6."""

from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.ton.abi import types as t
from chainjig.ton.abi.model import Abi, GetMethod, new_struct
from chainjig.ton.cells.raw import MAX_BITS, MAX_REFS
from chainjig.ton.cells.vm_stack import method_id
from chainjig.ton.packages import generation_of

_OPCODE_BITS = 32
#: The lowest exit code of a contract's own. The ABI explains the TVM's codes too.
_FIRST_OWN_CODE = 128
_NAMED_INTEGERS = {
    "coins": t.COINS,
    "varint16": t.variable_integer(16, signed=True),
    "varint32": t.variable_integer(32, signed=True),
    "varuint16": t.variable_integer(16, signed=False),
    "varuint32": t.variable_integer(32, signed=False),
}
_SIMPLE = {
    "bool": t.BOOL,
    "address": t.ADDRESS,
    "cell": t.CELL,
    "slice": t.CellType("Slice", None, form="slice"),
    "builder": t.CellType("Builder", None, form="builder"),
    "string": t.StringType("String", form="slice"),
}
_Json = dict[str, Any]


class TactAbi(Abi):
    """The ABI of a Tact build. It is read at once, so a damaged file is refused as it is opened."""

    def __init__(self, json: _Json, package: _Json | None) -> None:
        """Read an `.abi`. `package` is the `.pkg`, which alone tells how the storage starts."""
        self.contract_name = json["name"]
        self._shapes = {shape["name"]: shape for shape in json["types"]}
        self._structs: dict[str, t.StructType] = {}
        #: What each struct takes of its first cell, as Tact reckons it.
        self._rooms: dict[t.Type, t.Room] = {}
        self.declared = {name: self._struct(name) for name in self._shapes if "$" not in name}
        self.incoming = self._received(json, "internal")
        self.incoming_external = self._received(json, "external")
        # The ABI does not say which messages the contract sends, so any of them may be.
        self.outgoing = [kind for kind in self._structs.values() if kind.prefix.size]
        self.events = self.outgoing
        self.get_methods = {
            entry["name"]: self._get_method(entry) for entry in json.get("getters") or []
        }
        errors = (json.get("errors") or {}).items()
        self.exit_code_names = {
            int(code): [str(error["message"])]
            for code, error in errors
            if int(code) >= _FIRST_OWN_CODE
        }
        self.storage, self.storage_at_deployment = self._storage(package)

    def _received(self, json: _Json, source: str) -> list[t.Type]:
        return [
            self._struct(entry["message"]["type"])
            for entry in json.get("receivers") or []
            if entry["receiver"] == source and entry["message"]["kind"] == "typed"
        ]

    def _storage(self, package: _Json | None) -> tuple[t.Type | None, t.Type | None]:
        shape = self._shapes.get(f"{self.contract_name}$Data")
        # Before 1.6 the data starts with a cell of the compiler's own.
        if not shape or not package or generation_of(package["compiler"]["version"]) < (1, 6):
            return None, None
        name, init = f"{self.contract_name}Data", package["init"]
        if not init.get("prefix"):
            return self._laid_out(name, t.Prefix(), shape["fields"], t.Room(0, 1)), None
        # With an `init` function, the data is a zero and its arguments until the first message.
        arguments = init["args"], t.Room(1, 1)
        return (
            self._laid_out(name, t.Prefix(1, 1), shape["fields"], t.Room(0, 1)),
            self._laid_out(f"{self.contract_name}Init", t.Prefix(0, 1), *arguments),
        )

    def _get_method(self, entry: _Json) -> GetMethod:
        parameters = []
        for argument in entry.get("arguments") or []:
            kind = self._type(argument["type"])
            is_tuple = isinstance(_inner(kind), t.StructType)
            parameters.append(t.Field(argument["name"], t.UNKNOWN if is_tuple else kind))
        result = self._type(entry["returnType"]) if entry.get("returnType") else t.VoidType("void")
        number = entry.get("methodId") or method_id(entry["name"])
        return GetMethod(entry["name"], number, parameters, _as_result(result))

    def _struct(self, name: str) -> t.StructType:
        if name not in self._structs:
            shape = self._shapes[name]
            header = shape.get("header")
            prefix = t.Prefix() if header is None else t.Prefix(header, _OPCODE_BITS)
            self._structs[name] = self._laid_out(name, prefix, shape["fields"], t.Room(prefix.size))
        return self._structs[name]

    def _laid_out(
        self, name: str, prefix: t.Prefix, fields: list[_Json], reserved: t.Room
    ) -> t.StructType:
        """Make a struct. It goes on in a new cell wherever the largest values would not fit."""
        kind = new_struct(name, prefix)
        for shape in fields:
            part = self._type(shape["type"])
            is_optional = isinstance(part, t.NullableType) or part is t.OPTIONAL_ADDRESS
            kind.fields.append(t.Field(shape["name"], part, _nothing if is_optional else None))
        rooms = [self._room(field.type) for field in kind.fields]
        # Tact keeps a bit and a reference of the first cell spare.
        count = _fitting(rooms, MAX_BITS - reserved.bits - 1, MAX_REFS - reserved.refs - 1)
        first = _total([reserved, *rooms[:count]])
        self._rooms[kind] = first._replace(refs=first.refs + 1) if count < len(rooms) else first
        while count < len(rooms):
            kind.fields[count].starts_cell = True
            count += max(_fitting(rooms[count:], MAX_BITS, MAX_REFS), 1)
        return kind

    def _room(self, kind: t.Type) -> t.Room:
        if isinstance(kind, t.NullableType):
            return _total([t.Room(1), self._room(kind.inner)])
        if isinstance(kind, t.RestType):
            return t.Room()
        return self._rooms[kind] if kind in self._rooms else t.room(kind)

    def _type(self, shape: _Json) -> t.Type:
        if shape["kind"] == "dict":
            key = self._named(shape["key"], shape.get("keyFormat"))
            value = self._named(shape["value"], shape.get("valueFormat"))
            return t.MapType(f"map<{key}, {value}>", key, value)
        kind = self._named(shape["type"], shape.get("format"))
        if not shape.get("optional"):
            return kind
        return t.OPTIONAL_ADDRESS if kind is t.ADDRESS else t.NullableType(f"{kind}?", kind, None)

    def _named(self, name: str, form: int | str | None) -> t.Type:
        match name, form:
            case "int" | "uint", str():
                return _NAMED_INTEGERS[form]
            case "int" | "uint", int() | None:
                return t.integer(form or (257 if name == "int" else 256), signed=name == "int")
            case "fixed-bytes", int():
                return t.BitsType(f"bytes{form}", 8 * form)
            case _, "remainder":
                return t.RestType("RemainingBitsAndRefs")
            case _ if name in _SIMPLE:
                return _SIMPLE[name]
            case _ if name in self._shapes:
                struct = self._struct(name)
                return t.CellType(f"Cell<{name}>", struct) if form == "ref" else struct
        raise UnsupportedError(f"the ABI has a type that chainjig lacks, `{name}`")


def _nothing() -> None:
    """Give the default of an optional field, which is None."""


def _inner(kind: t.Type) -> t.Type:
    return kind.inner if isinstance(kind, t.NullableType) else kind


def _total(rooms: list[t.Room]) -> t.Room:
    return t.Room(sum(room.bits for room in rooms), sum(room.refs for room in rooms))


def _fitting(rooms: list[t.Room], bits: int, refs: int) -> int:
    """Count the fields that go in one cell. If any are left, a reference leads to them."""
    whole = _total(rooms)
    if whole.bits <= bits and whole.refs <= refs:
        return len(rooms)
    for count, room in enumerate(rooms):
        bits, refs = bits - room.bits, refs - room.refs
        if bits < 0 or refs < 1:
            return count
    return len(rooms)


def _as_result(kind: t.Type) -> t.Type:
    """Give a result's type, which is raw if it has an optional struct, as that is a tuple."""
    if not _has_optional_struct(kind):
        return kind
    width = t.width(kind)
    return t.UNKNOWN if width == 1 else t.TensorType(kind.name, [t.UNKNOWN] * width, boxed=False)


def _has_optional_struct(kind: t.Type) -> bool:
    if isinstance(kind, t.StructType):
        return any(_has_optional_struct(field.type) for field in kind.fields)
    return isinstance(_inner(kind), t.StructType)
