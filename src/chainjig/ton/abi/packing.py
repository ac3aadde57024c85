"""Checks a user's value against a type, and writes it into cells as the compiler would.

The two need each other: a union is written as the type that takes the value, and a field with
`@abi.clientType` is checked by writing it.
"""

from collections.abc import Mapping, Sequence

from pytoniq_core import Address, Cell, ExternalAddress

from chainjig.core.errors import nearest, shorten, shown
from chainjig.ton.abi import types as t
from chainjig.ton.abi import unpacking
from chainjig.ton.abi.values import (
    Member,
    Misfit,
    Struct,
    Variant,
    as_key,
    field_name,
    naming,
    struct_of,
    tagged,
    wanted,
    within,
    wrong,
)
from chainjig.ton.cells import bridge, dictionaries
from chainjig.ton.cells.bridge import RAW_CELLS, HasAddress, HasCell, Key, raw_of
from chainjig.ton.cells.raw import MAX_BITS, MAX_REFS, CellError, RawCell

MAX_ITEMS, MAX_EXTERNAL_BITS = 255, 511
_BYTES_IN_A_CELL = 127


def valid_number(subject: str, kind: t.IntType, value: object) -> int:
    """Give a number that fits a type, or raise an InputError that calls it `subject`."""
    try:
        return checked_integer(kind, value)
    except CellError:
        # Most numbers are right, and `naming` takes longer than the check.
        with naming(subject):
            raise


def key_in(subject: str, value: object) -> Key:
    """Give the key of an account or an address. An InputError calls the value `subject`."""
    if isinstance(value, HasAddress):
        return bridge.key_of(value.address)
    with naming(subject):
        address = _address(t.ADDRESS, value)
    assert isinstance(address, Address)
    return bridge.key_of(address)


def checked(kind: t.Type, value: object) -> object:
    """Give the value in the form in which it would be read back. Raises Misfit."""
    match kind:
        case t.IntType():
            return checked_integer(kind, value)
        case t.AddressType():
            return _address(kind, value)
        case t.NullableType():
            return None if value is None else checked(kind.inner, value)
        case t.BoolType() if isinstance(value, bool):
            return value
        case t.StructType():
            return _struct(kind, value)
        case t.CellType():
            return _cell(kind, value)
        case t.RestType() if isinstance(value, (*RAW_CELLS, HasCell)):
            return _inline(bridge.as_cell(value))
        case t.RestType() if isinstance(value, bytes) and 8 * len(value) <= MAX_BITS:
            return bridge.to_cell(RawCell.of_bytes(value))
        case t.BitsType():
            return _bits(kind, value)
        case t.StringType() if isinstance(value, RAW_CELLS):
            return unpacking.read_string(raw_of(value))
        case t.StringType() if isinstance(value, str):
            utf8(value)
            return value
        case t.EnumType():
            return _member(kind, value)
        case t.UnionType():
            return _union(kind, value)
        case t.MapType():
            return _map(kind, value)
        case t.TensorType() | t.ArrayType() | t.LispListType() if isinstance(value, (list, tuple)):
            return _sequence(kind, value)
        case t.NullType() | t.VoidType() if value is None:
            return None
        case t.CustomType() | t.OpaqueType():
            # What these take depends on where they go: a cell, or the stack.
            return value
    raise wrong(kind, value)


def checked_fields(
    fields: list[t.Field], given: Mapping[str, object], owner: str
) -> dict[str, object]:
    """Check given fields, and add the defaults. Raises Misfit, which names `owner`."""
    names = [field.name for field in fields]
    if unknown := given.keys() - set(names):
        renamed = {
            field_name(name) if name in unknown and isinstance(name, str) else name: given[name]
            for name in given
        }
        given = renamed if len(renamed) == len(given) else given
    for name in given if unknown else ():
        if name not in names:
            close = nearest(name, names) if isinstance(name, str) else None
            hint = f"did you mean {close!r}?" if close else f"it has {', '.join(names) or 'none'}"
            raise Misfit(f"{owner} has no field {shown(name)} ({hint})")
    found = {}
    for field in fields:
        try:
            if field.name in given:
                found[field.name] = _field(field, given[field.name])
            elif field.default is not None:
                found[field.name] = checked(field.type, field.default())
            elif isinstance(field.type, t.VoidType):
                found[field.name] = None
            else:
                raise Misfit(f"it is missing, and has no default. Give {wanted(field.type)}")
        except CellError as error:
            raise within(f".{field.name}", error) from None
    return found


def _field(field: t.Field, value: object) -> object:
    if field.client_type is None or isinstance(value, RAW_CELLS):
        return checked(field.type, value)
    try:
        described = pack(field.client_type, checked(field.client_type, value))
    except CellError as error:
        try:
            return checked(field.type, value)
        except CellError:
            raise error from None
    return unpacking.unpack(field.type, described)


def checked_integer(kind: t.IntType, value: object) -> int:
    """Give a whole number that is in a type's range. Raises Misfit, also for a bool."""
    if not isinstance(value, int) or isinstance(value, bool):
        if kind.name == "coins" and isinstance(value, (float, str)):
            raise wrong(kind, value, '. For an amount in TON, write to_nano("0.05")')
        raise wrong(kind, value)
    if not kind.lowest <= value <= kind.highest:
        if kind.signed:
            wide = f"-2**{kind.bits - 1} to 2**{kind.bits - 1} - 1"
        else:
            wide = f"0 to 2**{kind.bits} - 1"
        bounds = f"{kind.lowest} to {kind.highest}" if kind.bits <= 32 else wide
        raise Misfit(f"{shown(value, 120)} is out of range for {kind}, which is {bounds}")
    return int(value)


def _address(kind: t.AddressType, value: object) -> object:
    if value is None and kind.kind != "internal":
        return None
    if kind.kind == "any" and isinstance(value, ExternalAddress):
        number = value.external_address or 0
        if not 0 <= value.len <= MAX_EXTERNAL_BITS or number >> value.len:
            raise Misfit(f"an external address has at most {MAX_EXTERNAL_BITS} bits, its `len`")
        return ExternalAddress(number, value.len)
    if isinstance(value, RAW_CELLS):
        return unpacking.unpack(kind, raw_of(value))
    if (address := bridge.as_address(value)) is None:
        raise wrong(kind, value)
    return address


def _inline(cell: Cell) -> Cell:
    if cell.is_exotic:
        raise Misfit("an exotic cell, such as a library cell, can only be a reference")
    return cell


def _struct(kind: t.StructType, value: object) -> object:
    if isinstance(value, RAW_CELLS):
        return _inline(bridge.as_cell(value))
    if isinstance(value, Struct):
        # Another contract's struct of the same name is checked field by field.
        if type(value).__name__ != kind.name:
            raise wrong(kind, value)
        if len(value) < len(type(value).__tolk__.fields):
            raise Misfit(f"only a part of this {kind} could be read. Give all its fields in a dict")
        value = dict(dict.items(value))
    elif not isinstance(value, Mapping):
        raise wrong(kind, value)
    return struct_of(kind, checked_fields(kind.fields, value, kind.name))


def _cell(kind: t.CellType, value: object) -> object:
    is_content = kind.content is not None and isinstance(value, Struct)
    if isinstance(value, (*RAW_CELLS, HasCell)) and not is_content:
        return unpacking.read_cell(kind, raw_of(value)) if kind.content else bridge.as_cell(value)
    if kind.content is None:
        raise wrong(kind, value)
    content = checked(kind.content, value)
    if content is None or isinstance(content, Cell):
        # Either would be taken for the cell itself, or for its absence.
        return bridge.to_cell(pack(kind.content, content))
    return content


def _bits(kind: t.BitsType, value: object) -> object:
    if isinstance(value, (bytes, bytearray)) and 8 * len(value) == kind.bits:
        return bytes(value)
    if isinstance(value, RAW_CELLS):
        cell = bridge.as_cell(value)
        if len(cell.bits) == kind.bits and not cell.refs:
            return unpacking.unpack(kind, raw_of(cell))
    raise wrong(kind, value)


def _member(kind: t.EnumType, value: object) -> Member:
    number = None
    if isinstance(value, str):
        number = kind.members.get(value.removeprefix(f"{kind}."))
    elif type(value) is int or (isinstance(value, Member) and type(value).__name__ == kind.name):
        number = int(value)
    if number is None or number not in kind.values:
        raise wrong(kind, value)
    return kind.values[number]


def _union(kind: t.UnionType, value: object) -> object:
    if isinstance(value, RAW_CELLS) and not any(map(_takes_raw, kind.alternatives)):
        return unpacking.unpack(kind, raw_of(value))
    option, fitted = alternative_of(kind, value)
    return tagged(kind, option.type, fitted)


def _takes_raw(option: t.Alternative) -> bool:
    return isinstance(option.type, (t.CellType, t.RestType, t.BitsType, t.CustomType))


def alternative_of(kind: t.UnionType, value: object) -> tuple[t.Alternative, object]:
    """Give the one type of a union that takes a value, and the value as that type has it."""
    options = kind.alternatives
    if isinstance(value, Variant):
        options = [option for option in options if option.type.name == value.type]
        if not options:
            raise Misfit(f"{shown(value.type)} is none of {kind}")
        value = value.value
    elif isinstance(value, (Struct, Member)) or value is None:
        name = "null" if value is None else type(value).__name__
        options = [option for option in options if option.type.name == name] or options
    elif isinstance(value, RAW_CELLS):
        options = list(filter(_takes_raw, options))
    fits, reasons = [], []
    for option in options:
        try:
            fitted = checked(option.type, value)
            if isinstance(option.type, t.CustomType) and not isinstance(value, RAW_CELLS):
                checked(option.type.inner, value)
            fits.append((option, fitted))
        except CellError as error:
            if len(options) == 1:
                raise
            reasons.append(f"as {option.type}{getattr(error, 'path', '')}, {error}")
    # A number or a name that could be an enum's is first what it plainly is.
    fits = [fit for fit in fits if not isinstance(fit[0].type, t.EnumType)] or fits
    if isinstance(value, str):
        fits = [fit for fit in fits if isinstance(fit[0].type, t.StringType)] or fits
    if len(fits) > 1:
        names = [option.type.name for option, _ in fits]
        raise Misfit(
            f"{shown(value, 120)} could be {' or '.join(names)}. Say which, as in "
            f"Variant({names[0]!r}, value)"
        )
    if not fits:
        raise Misfit(f"{shown(value, 120)} is none of {kind}: {shorten('; '.join(reasons), 600)}")
    return fits[0]


def _map(kind: t.MapType, value: object) -> dict[object, object]:
    if isinstance(value, RAW_CELLS):
        return unpacking.read_map(kind, raw_of(value))
    if not isinstance(value, Mapping) or isinstance(value, Struct):
        raise wrong(kind, value)
    found = {}
    for key, item in value.items():
        try:
            known = as_key(checked(kind.key, key))
        except CellError as error:
            raise Misfit(f"its key {shown(key, 120)} is wrong: {error}") from None
        try:
            if known in found:
                raise Misfit("this key is given twice")
            found[known] = checked(kind.value, item)
        except CellError as error:
            raise within(f"[{shown(key, 120)}]", error) from None
    return found


def _sequence(
    kind: t.TensorType | t.ArrayType | t.LispListType, value: Sequence[object]
) -> Sequence[object]:
    if isinstance(value, Variant):
        raise wrong(kind, value)
    kinds = kind.items if isinstance(kind, t.TensorType) else [kind.item] * len(value)
    if len(value) != len(kinds):
        raise Misfit(f"{kind} has {len(kinds)} items, not {len(value)}")
    if isinstance(kind, t.ArrayType) and len(value) > MAX_ITEMS:
        raise Misfit(f"an array has at most {MAX_ITEMS} items, not {len(value):,}")
    found = []
    for index, (item_kind, item) in enumerate(zip(kinds, value, strict=True)):
        try:
            found.append(checked(item_kind, item))
        except CellError as error:
            raise within(f"[{index}]", error) from None
    return tuple(found) if isinstance(kind, t.TensorType) and not kind.boxed else found


def pack(kind: t.Type, value: object) -> RawCell:
    """Write a value that has been `checked`. A RawCell stands for its own bits."""
    cell = RawCell()
    _write(kind, value, cell)
    return _fitting(cell)


def _fitting(cell: RawCell) -> RawCell:
    if cell.size > MAX_BITS or len(cell.refs) > MAX_REFS:
        raise Misfit(
            f"it takes {cell.size:,} bits and {len(cell.refs)} references, and a cell holds "
            f"{MAX_BITS:,} and {MAX_REFS}"
        )
    return cell


def _write(kind: t.Type, value: object, cell: RawCell) -> None:
    match kind:
        case t.IntType() if isinstance(value, int) and kind is not t.INT:
            if kind.length_bits:
                cell.store_variable(value, kind.length_bits, signed=kind.signed)
            else:
                cell.store(value, kind.bits)
        case t.StructType() if isinstance(value, dict):
            cell.store(*kind.prefix)
            first = cell
            for field in kind.fields:
                if field.starts_cell:
                    cell.refs.append(RawCell())
                    cell = cell.refs[-1]
                try:
                    _write(field.type, value[field.name], cell)
                    if cell is not first:
                        _fitting(cell)
                except CellError as error:
                    raise within(f".{field.name}", error) from None
        case t.AddressType() if value is None or isinstance(value, (Address, ExternalAddress)):
            bridge.store_address(cell, value)
        case t.BoolType():
            cell.store(bool(value), 1)
        case t.NullableType():
            cell.store(value is not None, 1)
            if value is not None:
                _write(kind.inner, value, cell)
        case t.CellType() | t.StringType():
            cell.refs.append(referred(kind, value))
        case t.UnionType():
            option, inner = alternative_of(kind, value)
            cell.store(option.prefix.number, option.own_bits)
            _write(option.type, inner, cell)
        case _ if isinstance(value, (RawCell, *RAW_CELLS)):
            cell.store_content(raw_of(value))
        case t.BitsType() if isinstance(value, bytes):
            cell.store(int.from_bytes(value), kind.bits)
        case t.EnumType():
            _write(kind.stored_as, _member(kind, value), cell)
        case t.TensorType() if isinstance(value, Sequence):
            for index, item in enumerate(kind.items):
                _write_part(f"[{index}]", item, value[index], cell)
        case t.MapType() if isinstance(value, dict):
            cell.store_maybe_ref(map_root(kind, value))
        case t.ArrayType() if isinstance(value, Sequence):
            cell.store(len(value), unpacking.ARRAY_LENGTH_BITS)
            cell.store_maybe_ref(_chunks(kind, value))
        case t.LispListType() if isinstance(value, Sequence):
            tail = RawCell()
            for index, item in enumerate(value):
                tail = RawCell(0, 0, tail)
                _write_part(f"[{index}]", kind.item, item, tail)
                _fitting(tail)
            cell.refs.append(tail)
        case t.NullType() | t.VoidType():
            pass
        case t.CustomType(layout=t.Type() as layout):
            _write(layout, checked(layout, value), cell)
        case t.CustomType():
            raise Misfit(f"{kind} has a serializer of its own. Give a cell with its bits")
        case _:
            raise Misfit(f"Tolk has no way to store `{kind}` in a cell")


def _write_part(step: str, kind: t.Type, value: object, cell: RawCell) -> None:
    try:
        _write(kind, value, cell)
    except CellError as error:
        raise within(step, error) from None


def referred(kind: t.CellType | t.StringType, value: object) -> RawCell:
    """Give the cell that the value's reference points to."""
    if isinstance(value, (RawCell, Cell)):
        return raw_of(value)
    if isinstance(kind, t.CellType) and kind.content is not None:
        return pack(kind.content, value)
    return snake(utf8(str(value)))


def utf8(text: str) -> bytes:
    """Encode text. Raises Misfit for a lone surrogate."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise Misfit("it has a lone surrogate, which UTF-8 cannot hold") from None


def snake(data: bytes) -> RawCell:
    """Write bytes into a chain of cells, as strings and comments are stored."""
    tail: list[RawCell] = []
    for start in reversed(range(0, len(data) or 1, _BYTES_IN_A_CELL)):
        tail = [RawCell.of_bytes(data[start : start + _BYTES_IN_A_CELL], *tail)]
    return tail[0]


def map_root(kind: t.MapType, value: dict[object, object]) -> RawCell | None:
    """Write a map as a dictionary, and give its root, or None if it is empty."""
    entries: dict[int, RawCell] = {}
    for key, item in value.items():
        bits = RawCell()
        _write_part(f"[{key!r}]", kind.key, key, bits)
        if bits.size != t.room(kind.key).bits or bits.refs:
            raise Misfit(f"its key {key!r} does not have the size of {kind.key}")
        _write_part(f"[{key!r}]", kind.value, item, entries.setdefault(bits.bits, RawCell()))
    return dictionaries.build(entries, t.room(kind.key).bits)


def _chunks(kind: t.ArrayType, items: Sequence[object]) -> RawCell | None:
    """Write an array's items, as many in a cell as surely fit. The first cell has the rest."""
    bits, refs = t.room(kind.item)
    size = max(min(1022 // bits if bits else 255, 3 // refs if refs else 255), 1)
    tail = None
    for end in range(len(items), 0, -size):
        chunk = RawCell()
        chunk.store_maybe_ref(tail)
        for index in range(max(end - size, 0), end):
            _write_part(f"[{index}]", kind.item, items[index], chunk)
        tail = _fitting(chunk)
    return tail
