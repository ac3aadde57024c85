"""Values in cells, as the compiler lays them out (tolk/pack-unpack-serializers.cpp).

What is written has been through `checks.checked`.
"""

from typing import Any

from pytoniq_core import Cell

from chainjig.ton.abi import types as t
from chainjig.ton.abi.values import Misfit, Unknowable, as_key, member_of, struct_of, tagged, within
from chainjig.ton.cells import dictionaries
from chainjig.ton.cells.bridge import (
    RAW_CELLS,
    address_of,
    as_cell,
    from_cell,
    load_address,
    load_key,
    store_address,
    to_cell,
)
from chainjig.ton.cells.raw import MAX_BITS, MAX_REFS, CellError, RawCell, Reader

_BYTES_IN_A_CELL = 127
_LENGTH_BITS = 8


def pack(kind: t.Type, value: Any) -> RawCell:
    write(kind, value, cell := RawCell())
    return _fitting(cell)


def unpack(kind: t.Type, cell: RawCell) -> Any:
    return _read_all(kind, Reader(cell))


def _fitting(cell: RawCell) -> RawCell:
    if cell.size > MAX_BITS or len(cell.refs) > MAX_REFS:
        raise Misfit(
            f"it takes {cell.size:,} bits and {len(cell.refs)} references, and a cell holds "
            f"{MAX_BITS:,} and {MAX_REFS}"
        )
    return cell


def write(kind: t.Type, value: Any, cell: RawCell) -> None:
    match kind:
        case t.IntType(length_bits=0) if kind is not t.INT:
            cell.store(value, kind.bits)
        case t.IntType() if kind is not t.INT:
            cell.store_variable(value, kind.length_bits, signed=kind.signed)
        case t.AddressType():
            store_address(cell, value)
        case t.BoolType():
            cell.store(value, 1)
        case t.NullableType():
            cell.store(value is not None, 1)
            if value is not None:
                write(kind.inner, value, cell)
        case t.CellType() | t.StringType():
            cell.refs.append(referred(kind, value))
        case t.UnionType():
            from chainjig.ton.abi.checks import alternative_of

            alternative, inner = alternative_of(kind, value)
            if alternative.implicit:
                cell.store(*alternative.prefix)
            write(alternative.type, inner, cell)
        case _ if isinstance(value, RAW_CELLS):
            cell.store_content(from_cell(as_cell(value)))
        case t.StructType():
            cell.store(*kind.prefix)
            for field in kind.fields:
                _write_part(f".{field.name}", field.type, value[field.name], cell)
        case t.BitsType():
            cell.store(int.from_bytes(value), kind.bits)
        case t.EnumType():
            write(kind.stored_as, int(value), cell)
        case t.TensorType():
            for index, item in enumerate(kind.items):
                _write_part(f"[{index}]", item, value[index], cell)
        case t.MapType():
            cell.store_maybe_ref(map_root(kind, value))
        case t.ArrayType():
            cell.store(len(value), _LENGTH_BITS)
            cell.store_maybe_ref(_chunks(kind, value))
        case t.LispListType():
            tail = RawCell()
            for index, item in enumerate(value):
                _write_part(f"[{index}]", kind.item, item, tail := RawCell(0, 0, tail))
                _fitting(tail)
            cell.refs.append(tail)
        case t.NullType() | t.VoidType():
            pass
        case t.CustomType(layout=t.Type() as layout):
            from chainjig.ton.abi.checks import checked

            write(layout, checked(layout, value), cell)
        case t.CustomType():
            raise Misfit(f"{kind} has a serializer of its own. Give a cell with its bits")
        case _:
            raise Misfit(f"Tolk has no way to store `{kind}` in a cell")


def _write_part(step: str, kind: t.Type, value: Any, cell: RawCell) -> None:
    try:
        write(kind, value, cell)
    except CellError as error:
        raise within(step, error) from None


def referred(kind: t.CellType | t.StringType, value: Any) -> RawCell:
    if isinstance(value, Cell):
        return from_cell(value)
    if isinstance(kind, t.CellType) and kind.content is not None:
        return pack(kind.content, value)
    return snake(utf8(value))


def utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise Misfit("it has a lone surrogate, which UTF-8 cannot hold") from None


def snake(data: bytes) -> RawCell:
    """Bytes in a chain of cells, as strings and comments are."""
    tail: list[RawCell] = []
    for start in reversed(range(0, len(data) or 1, _BYTES_IN_A_CELL)):
        tail = [RawCell.of_bytes(data[start : start + _BYTES_IN_A_CELL], *tail)]
    return tail[0]


def read_snake(cell: RawCell) -> str | None:
    """None for what is not text."""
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


def map_root(kind: t.MapType, value: dict[Any, Any]) -> RawCell | None:
    entries: dict[int, RawCell] = {}
    for key, item in value.items():
        bits = RawCell()
        _write_part(f"[{key!r}]", kind.key, key, bits)
        if bits.size != t.room(kind.key).bits or bits.refs:
            raise Misfit(f"its key {key!r} does not have the size of {kind.key}")
        _write_part(f"[{key!r}]", kind.value, item, entries.setdefault(bits.bits, RawCell()))
    return dictionaries.build(entries, t.room(kind.key).bits)


def _chunks(kind: t.ArrayType, items: list[Any]) -> RawCell | None:
    """As many in a cell as surely fit. The first cell has the odd ones."""
    bits, refs = t.room(kind.item)
    size = max(min(1022 // bits if bits else 255, 3 // refs if refs else 255), 1)
    tail = None
    for end in range(len(items), 0, -size):
        (chunk := RawCell()).store_maybe_ref(tail)
        for index in range(max(end - size, 0), end):
            _write_part(f"[{index}]", kind.item, items[index], chunk)
        tail = _fitting(chunk)
    return tail


def read(kind: t.Type, reader: Reader, last: bool = True) -> Any:
    """`last` tells that nothing follows in this cell."""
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
        case t.BitsType():
            bits = reader.load(kind.bits)
            return (
                to_cell(RawCell(bits, kind.bits))
                if kind.bits % 8
                else bits.to_bytes(kind.bits // 8)
            )
        case t.EnumType():
            if (member := member_of(kind, number := read(kind.stored_as, reader))) is None:
                raise Misfit(f"{kind} has no member with the value {number}")
            return member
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


def _read_part(step: str, kind: t.Type, reader: Reader, last: bool) -> Any:
    try:
        return read(kind, reader, last)
    except CellError as error:
        raise within(step, error) from None


def _read_all(kind: t.Type, reader: Reader) -> Any:
    value = read(kind, reader)
    if not reader.is_empty:
        raise Misfit(f"{reader.left} bits and {len(reader.refs)} references follow the {kind}")
    return value


def read_struct(
    kind: t.StructType, reader: Reader, fields: dict[str, Any], last: bool = True
) -> Any:
    """After an error, `fields` has those that came before it."""
    if not reader.starts_with(*kind.prefix):
        raise Misfit(f"the cell does not start with the prefix of {kind}, {kind.prefix.number:#x}")
    reader.load(kind.prefix.size)
    for field in kind.fields:
        is_last = last and field is kind.fields[-1]
        fields[field.name] = _read_part(f".{field.name}", field.type, reader, is_last)
    return struct_of(kind, fields)


def read_cell(kind: t.CellType, cell: RawCell) -> Any:
    """The TVM does not check a cell until it is loaded, so one that does not fit stays raw."""
    try:
        content = None if kind.content is None else unpack(kind.content, cell)
    except (CellError, RecursionError):
        content = None
    return to_cell(cell) if content is None or isinstance(content, Cell) else content


def read_string(cell: RawCell) -> str | Cell:
    text = read_snake(cell)
    return to_cell(cell) if text is None else text


def read_map(kind: t.MapType, root: RawCell | None) -> dict[Any, Any]:
    size, found = t.room(kind.key).bits, {}
    for bits, _, reader in dictionaries.leaves(root, size):
        key = as_key(unpack(kind.key, RawCell(bits, size)))
        try:
            found[key] = _read_all(kind.value, reader)
        except CellError as error:
            raise within(f"[{key!r}]", error) from None
    return dict(sorted(found.items())) if isinstance(kind.key, t.IntType) else found


def _read_array(kind: t.ArrayType, reader: Reader) -> list[Any]:
    length, cell = reader.load(_LENGTH_BITS), reader.load_maybe_ref()
    alone = t.room(kind.item).bits > MAX_BITS
    items: list[Any] = []
    while cell is not None:
        chunk = Reader(cell)
        cell, before = chunk.load_maybe_ref(), len(items)
        while len(items) == before or (not chunk.is_empty and len(items) <= length):
            items.append(_read_part(f"[{len(items)}]", kind.item, chunk, alone))
    if len(items) != length:
        raise Misfit(f"the array does not have the {length} items that it declares")
    return items


def _read_union(kind: t.UnionType, reader: Reader, last: bool) -> Any:
    ending = kind.alternatives[-1].type
    if isinstance(ending, t.VoidType) and reader.is_empty:
        return tagged(kind, ending, None)
    for one in kind.alternatives:
        if not isinstance(one.type, t.VoidType) and reader.starts_with(*one.prefix):
            reader.load(one.prefix.size * one.implicit)
            return tagged(kind, one.type, read(one.type, reader, last))
    raise Misfit(f"the cell starts with the prefix of none of {kind}")
