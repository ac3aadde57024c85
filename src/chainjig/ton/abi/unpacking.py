"""Reads values from cells, as the compiler lays them out (tolk/pack-unpack-serializers.cpp)."""

from contextlib import suppress

from pytoniq_core import Cell

from chainjig.ton.abi import types as t
from chainjig.ton.abi.values import Misfit, Struct, Unknowable, as_key, struct_of, tagged, within
from chainjig.ton.cells import dictionaries
from chainjig.ton.cells.bridge import address_of, load_address, load_key, to_cell
from chainjig.ton.cells.raw import MAX_BITS, CellError, RawCell, Reader

ARRAY_LENGTH_BITS = 8


def unpack(kind: t.Type, cell: RawCell) -> object:
    """Read a value that takes the whole cell. Raises CellError."""
    return _read_all(kind, Reader(cell))


def unpack_known(kind: t.Type, cell: RawCell) -> object:
    """Read as `unpack` does, but end a struct at a field that only the contract can read."""
    try:
        return unpack(kind, cell)
    except Unknowable:
        fields: dict[str, object] = {}
        if not isinstance(kind, t.StructType):
            raise
        with suppress(Unknowable):
            read_struct(kind, Reader(cell), fields)
        if not fields:
            raise
        known = struct_of(kind, fields)
        object.__setattr__(known, "__unread__", to_cell(cell))
        return known


def read(kind: t.Type, reader: Reader, last: bool = True) -> object:
    """Read one value. `last` tells that nothing follows in this cell. Raises CellError."""
    match kind:
        case t.IntType(length_bits=0) if kind is not t.INT:
            return reader.load_signed(kind.bits) if kind.signed else reader.load(kind.bits)
        case t.IntType() if kind is not t.INT:
            return reader.load_variable(kind.length_bits, signed=kind.signed)
        case t.AddressType():
            if kind.kind == "any" or (kind.kind == "optional" and reader.starts_with(0b00, 2)):
                return load_address(reader)
            return address_of(load_key(reader))
        case t.BoolType():
            return bool(reader.load(1))
        case t.NullableType():
            return read(kind.inner, reader, last) if reader.load(1) else None
        case t.StructType():
            return read_struct(kind, reader, {}, last)
        case t.CellType():
            return read_cell(kind, reader.load_ref())
        case t.StringType():
            return read_string(reader.load_ref())
        case t.RestType() if last or kind.name == "RemainingBitsAndRefs":
            return to_cell(reader.load_rest())
        case t.BitsType() if kind.bits % 8:
            return to_cell(RawCell(reader.load(kind.bits), kind.bits))
        case t.BitsType():
            return reader.load(kind.bits).to_bytes(kind.bits // 8)
        case t.EnumType():
            number = read(kind.stored_as, reader)
            if not isinstance(number, int) or number not in kind.values:
                raise Misfit(f"{kind} has no member with the value {number}")
            return kind.values[number]
        case t.UnionType():
            return _read_union(kind, reader, last)
        case t.TensorType():
            items = [
                _read_part(f"[{index}]", item, reader, last and index == len(kind.items) - 1)
                for index, item in enumerate(kind.items)
            ]
            return items if kind.boxed else tuple(items)
        case t.MapType():
            return read_map(kind, reader.load_maybe_ref())
        case t.ArrayType():
            return _read_array(kind, reader)
        case t.LispListType():
            items, node = [], Reader(reader.load_ref())
            while not node.is_empty:
                tail = node.load_ref()
                items.append(_read_all(kind.item, node))
                node = Reader(tail)
            return items[::-1]
        case t.NullType() | t.VoidType():
            return None
        case t.CustomType(layout=t.Type() as layout):
            return read(layout, reader, last)
        case t.CustomType() if last:
            return to_cell(reader.load_rest())
        case t.CustomType():
            raise Unknowable(
                f"{kind} has a serializer of its own, so chainjig cannot tell where it ends. "
                "Parse the raw cell, or describe the field with @abi.clientType"
            )
    raise Misfit(f"Tolk has no way to read `{kind}` from a cell")


def _read_part(step: str, kind: t.Type, reader: Reader, last: bool) -> object:
    try:
        return read(kind, reader, last)
    except CellError as error:
        raise within(step, error) from None


def _read_all(kind: t.Type, reader: Reader) -> object:
    value = read(kind, reader)
    if not reader.is_empty:
        raise Misfit(f"{reader.left} bits and {len(reader.refs)} references follow the {kind}")
    return value


def read_struct(
    kind: t.StructType, reader: Reader, fields: dict[str, object], last: bool = True
) -> Struct:
    """Read a struct into `fields`. After an error, that has the fields before it."""
    if not reader.starts_with(*kind.prefix):
        raise Misfit(f"the cell does not start with the prefix of {kind}, {kind.prefix.number:#x}")
    reader.load(kind.prefix.size)
    for field in kind.fields:
        if field.starts_cell:
            reader, last = Reader(reader.load_ref()), True
        is_last = last and field is kind.fields[-1]
        fields[field.name] = _read_part(f".{field.name}", field.type, reader, is_last)
    return struct_of(kind, fields)


def read_cell(kind: t.CellType, cell: RawCell) -> object:
    """Read a reference's content, or give the raw cell if that does not fit its type.

    The TVM does not check a cell until it is loaded.
    """
    try:
        content = None if kind.content is None else unpack(kind.content, cell)
    except (CellError, RecursionError):
        content = None
    return to_cell(cell) if content is None or isinstance(content, Cell) else content


def read_string(cell: RawCell) -> str | Cell:
    """Read a string, or give the raw cell if it is not text."""
    text = read_snake(cell)
    return to_cell(cell) if text is None else text


def read_map(kind: t.MapType, root: RawCell | None) -> dict[object, object]:
    """Read a dictionary from its root, which is None if it is empty. Integer keys are sorted."""
    size, found = t.room(kind.key).bits, {}
    for bits, _, reader in dictionaries.leaves(root, size):
        key = as_key(unpack(kind.key, RawCell(bits, size)))
        try:
            found[key] = _read_all(kind.value, reader)
        except CellError as error:
            raise within(f"[{key!r}]", error) from None
    return dict(sorted(found.items())) if isinstance(kind.key, t.IntType) else found


def _read_array(kind: t.ArrayType, reader: Reader) -> list[object]:
    length, cell = reader.load(ARRAY_LENGTH_BITS), reader.load_maybe_ref()
    alone = t.room(kind.item).bits > MAX_BITS
    items: list[object] = []
    while cell is not None:
        chunk = Reader(cell)
        cell, before = chunk.load_maybe_ref(), len(items)
        while len(items) == before or (not chunk.is_empty and len(items) <= length):
            items.append(_read_part(f"[{len(items)}]", kind.item, chunk, alone))
    if len(items) != length:
        raise Misfit(f"the array does not have the {length} items that it declares")
    return items


def _read_union(kind: t.UnionType, reader: Reader, last: bool) -> object:
    ending = kind.alternatives[-1].type
    if isinstance(ending, t.VoidType) and reader.is_empty:
        return tagged(kind, ending, None)
    for option in kind.alternatives:
        if not isinstance(option.type, t.VoidType) and reader.starts_with(*option.prefix):
            reader.load(option.own_bits)
            return tagged(kind, option.type, read(option.type, reader, last))
    raise Misfit(f"the cell starts with the prefix of none of {kind}")


def read_snake(cell: RawCell) -> str | None:
    """Read the text in a chain of cells. Give None for what is not text."""
    parts = []
    while not cell.exotic and not cell.size % 8 and len(cell.refs) <= 1:
        parts.append(cell.bits.to_bytes(cell.size // 8))
        if not cell.refs:
            try:
                return b"".join(parts).decode()
            except UnicodeDecodeError:
                return None
        cell = cell.refs[0]
    return None
