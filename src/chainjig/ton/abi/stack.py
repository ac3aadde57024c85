"""Values on the TVM's stack: a get-method's arguments and its result."""

from collections.abc import Iterator, Sequence

from pytoniq_core import Builder, Slice

from chainjig.core.errors import shown
from chainjig.ton.abi import packing, unpacking
from chainjig.ton.abi import types as t
from chainjig.ton.abi.packing import MAX_ITEMS, alternative_of, checked
from chainjig.ton.abi.values import Misfit, struct_of, tagged, within
from chainjig.ton.cells.bridge import RAW_CELLS, HasCell, as_address, raw_of, to_cell
from chainjig.ton.cells.raw import CellError, RawCell
from chainjig.ton.cells.vm_stack import Boxed, Entry


def push(kind: t.Type, value: object) -> list[Entry]:
    """Give the entries of a value that has been `checked`. A RawCell is taken as it is."""
    match kind:
        case t.IntType() if isinstance(value, int):
            return [value]
        case t.StructType() if isinstance(value, dict):
            return push_fields(kind.fields, value)
        case t.NullableType() if kind.type_id is None:
            return [None] if value is None else push(kind.inner, value)
        case t.NullableType():
            entries = [] if value is None else push(kind.inner, value)
            return _padded(entries, kind, 0 if value is None else kind.type_id)
        case t.AddressType() | t.CellType() | t.BitsType() if isinstance(value, RawCell):
            return [Boxed(kind.form if isinstance(kind, t.CellType) else "slice", value)]
        case t.AddressType(kind="optional") | t.NullType() if value is None:
            return [None]
        case t.AddressType() | t.BitsType() | t.RestType():
            form = "builder" if kind.name == "builder" else "slice"
            return [Boxed(form, packing.pack(kind, value))]
        case t.BoolType():
            return [-1 if value else 0]
        case t.StructType() if isinstance(value, RAW_CELLS):
            return push(kind, unpacking.unpack(kind, raw_of(value)))
        case t.EnumType():
            return [to_entry(checked(kind, value))]
        case t.CellType() | t.StringType():
            return [Boxed(kind.form, packing.referred(kind, value))]
        case t.MapType() if isinstance(value, dict):
            root = packing.map_root(kind, value)
            return [None if root is None else Boxed("cell", root)]
        case t.UnionType():
            option, inner = alternative_of(kind, value)
            entries = [] if isinstance(option.type, t.NullType) else push(option.type, inner)
            return _padded(entries, kind, option.type_id)
        case t.TensorType(boxed=False) if isinstance(value, Sequence):
            return [entry for part in map(push, kind.items, value) for entry in part]
        case t.TensorType() if isinstance(value, Sequence):
            return [list(map(_as_one, kind.items, value))]
        case t.ArrayType() if isinstance(value, Sequence):
            return [[_as_one(kind.item, item) for item in value]]
        case t.LispListType() if isinstance(value, Sequence):
            tail: Entry = None
            for item in reversed(value):
                tail = [_as_one(kind.item, item), tail]
            return [tail]
        case t.CustomType():
            return push(kind.inner, checked(kind.inner, value))
        case t.VoidType():
            return []
    if kind is not t.UNKNOWN:
        raise Misfit(f"chainjig cannot make a `{kind}`")
    return [to_entry(value)]


def push_fields(fields: list[t.Field], values: dict[str, object]) -> list[Entry]:
    """Give the entries of some checked fields, in order."""
    entries = []
    try:
        for field in fields:
            entries += push(field.type, values[field.name])
    except CellError as error:
        raise within(f".{field.name}", error) from None
    return entries


def _padded(entries: list[Entry], kind: t.Type, type_id: int | None) -> list[Entry]:
    return [*[None] * (t.width(kind) - 1 - len(entries)), *entries, type_id]


def _as_one(kind: t.Type, value: object) -> Entry:
    """Give a value as an item of a tuple. One that is not one entry becomes a tuple itself."""
    entries = push(kind, value)
    return entries[0] if len(entries) == 1 else entries


def from_entries(kind: t.Type, entries: list[Entry]) -> object:
    """Read a value from exactly the entries that its type takes. Raises Misfit."""
    if len(entries) != t.width(kind):
        raise Misfit(f"{kind} takes {t.width(kind)} stack entries, and there are {len(entries)}")
    return _pop(kind, iter(entries))


def _pop(kind: t.Type, entries: Iterator[Entry]) -> object:
    match kind:
        case t.VoidType():
            return None
        case t.CustomType():
            return _pop(kind.inner, entries)
        case t.StructType():
            fields = {f.name: _pop_part(f".{f.name}", f.type, entries) for f in kind.fields}
            return struct_of(kind, fields)
        case t.TensorType(boxed=False):
            return tuple(_pop_part(f"[{at}]", item, entries) for at, item in enumerate(kind.items))
        case t.NullableType(type_id=int()):
            *held, type_id = (next(entries) for _ in range(t.width(kind)))
            return None if type_id == 0 else from_entries(kind.inner, held)
        case t.UnionType():
            *held, type_id = (next(entries) for _ in range(t.width(kind)))
            for option in kind.alternatives:
                if option.type_id == type_id:
                    own = iter(held[len(held) - t.width(option.type) :])
                    inner = None if isinstance(option.type, t.NullType) else _pop(option.type, own)
                    return tagged(kind, option.type, inner)
            raise Misfit(f"the stack has none of {kind}")
    return _single(kind, next(entries))


def _pop_part(step: str, kind: t.Type, entries: Iterator[Entry]) -> object:
    try:
        return _pop(kind, entries)
    except CellError as error:
        raise within(step, error) from None


def _single(kind: t.Type, entry: Entry) -> object:
    match kind, entry:
        case t.IntType(), int():
            return entry
        case t.BoolType(), int(number):
            return bool(number)
        case t.EnumType(), int(number) if number in kind.values:
            return kind.values[number]
        case t.NullableType() | t.NullType() | t.AddressType(kind="optional"), None:
            return None
        case t.NullableType(), _:
            return from_entries(kind.inner, [entry])
        case t.AddressType() | t.BitsType() | t.RestType(), Boxed("slice" | "builder", cell):
            return unpacking.unpack(kind, cell)
        case t.CellType(), Boxed(form, cell) if form == kind.form:
            return unpacking.read_cell(kind, cell)
        case t.StringType(), Boxed(form, cell) if form == kind.form:
            return unpacking.read_string(cell)
        case t.MapType(), None:
            return {}
        case t.MapType(), Boxed("cell", cell):
            return unpacking.read_map(kind, cell)
        case t.TensorType(), list(items) if len(items) == len(kind.items):
            return list(map(_from_one, kind.items, items))
        case t.ArrayType(), list(items):
            return [_from_one(kind.item, item) for item in items]
        case t.LispListType(), _:
            values = []
            while isinstance(entry, list) and len(entry) == 2:
                values.append(_from_one(kind.item, entry[0]))
                entry = entry[1]
            if entry is None:
                return values
        case t.OpaqueType(), _:
            return from_entry(entry)
    raise Misfit(f"the ABI says {kind}, and the stack has {shown(from_entry(entry))}")


def _from_one(kind: t.Type, entry: Entry) -> object:
    return from_entries(kind, entry if t.width(kind) != 1 and isinstance(entry, list) else [entry])


def to_entry(value: object) -> Entry:
    """Give the entry that is most like a Python value, where no type is known."""
    if value is None:
        return None
    if isinstance(value, bool):
        return -1 if value else 0
    if isinstance(value, int):
        return packing.checked_integer(t.INT, value)
    if isinstance(value, (list, tuple)) and len(value) <= MAX_ITEMS:
        return [to_entry(item) for item in value]
    if isinstance(value, (*RAW_CELLS, HasCell)):
        forms = {Slice: "slice", Builder: "builder"}
        return Boxed(forms.get(type(value), "cell"), raw_of(value))
    if (address := as_address(value)) is not None:
        return push(t.ADDRESS, address)[0]
    raise Misfit(
        f"with no type, give an int, a bool, None, an address, a cell, a slice, a builder or a "
        f"list of up to {MAX_ITEMS} of these, not {shown(value)}"
    )


def from_entry(entry: Entry) -> object:
    """Give the Python value that is most like an entry, where no type is known."""
    match entry:
        case list():
            return [from_entry(item) for item in entry]
        case Boxed("slice", cell):
            return to_cell(cell).begin_parse()
        case Boxed("builder", cell):
            return to_cell(cell).to_builder()
        case Boxed(_, cell):
            return to_cell(cell)
    return entry
