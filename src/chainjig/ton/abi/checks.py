"""Checks a user's value against a type, and gives it the form in which it would be read back."""

from collections.abc import Mapping, Sequence
from typing import Any

from pytoniq_core import Cell, ExternalAddress

from chainjig.core.errors import nearest, shorten
from chainjig.ton.abi import packing
from chainjig.ton.abi import types as t
from chainjig.ton.abi.values import (
    Member,
    Misfit,
    Struct,
    Variant,
    as_key,
    field_name,
    member_of,
    naming,
    struct_of,
    tagged,
    within,
)
from chainjig.ton.cells.bridge import RAW_CELLS, HasCell, as_address, as_cell, from_cell, to_cell
from chainjig.ton.cells.raw import MAX_BITS, CellError, RawCell

MAX_ITEMS = 255
_MAX_EXTERNAL_BITS = 511
_WHOLE_CELLS = (*RAW_CELLS, HasCell)


def valid(subject: str, kind: t.Type, value: Any) -> Any:
    """Raises InputError, which calls the value `subject`."""
    with naming(subject):
        return checked(kind, value)


def checked(kind: t.Type, value: Any) -> Any:
    """Raises Misfit."""
    match kind:
        case t.IntType():
            return _integer(kind, value)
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
        case t.RestType() if isinstance(value, _WHOLE_CELLS):
            return _inline(value)
        case t.RestType() if isinstance(value, bytes) and 8 * len(value) <= MAX_BITS:
            return to_cell(RawCell.of_bytes(value))
        case t.BitsType():
            return _bits(kind, value)
        case t.StringType() if isinstance(value, RAW_CELLS):
            return packing.read_string(from_cell(as_cell(value)))
        case t.StringType() if isinstance(value, str):
            packing.utf8(value)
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
    raise _wrong(kind, value)


def checked_fields(fields: list[t.Field], given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    names = [field.name for field in fields]
    if strangers := given.keys() - set(names):
        renamed = {
            field_name(str(name)) if name in strangers else name: given[name] for name in given
        }
        given = renamed if len(renamed) == len(given) else given
    for name in given if strangers else ():
        if name not in names:
            close = nearest(str(name), names)
            hint = f"did you mean {close!r}?" if close else f"it has {', '.join(names) or 'none'}"
            raise Misfit(f"{owner} has no field {name!r} ({hint})")
    found = {}
    for field in fields:
        try:
            if field.name in given:
                found[field.name] = _field(field, given[field.name])
            elif field.default is not None:
                found[field.name] = checked(field.type, _constant(field.type, field.default))
            elif isinstance(field.type, t.VoidType):
                found[field.name] = None
            else:
                raise Misfit(f"it is missing, and has no default. Give {_wanted(field.type)}")
        except CellError as error:
            raise within(f".{field.name}", error) from None
    return found


def _field(field: t.Field, value: Any) -> Any:
    if field.client_type is None or isinstance(value, RAW_CELLS):
        return checked(field.type, value)
    try:
        described = packing.pack(field.client_type, checked(field.client_type, value))
    except CellError as error:
        try:
            return checked(field.type, value)
        except CellError:
            raise error from None
    return packing.unpack(field.type, described)


def _wanted(kind: t.Type) -> str:
    match kind:
        case t.IntType():
            return f"a whole number ({kind})"
        case t.BoolType():
            return "True or False"
        case t.AddressType():
            return "an account or an address" + ("" if kind.kind == "internal" else ", or None")
        case t.NullableType():
            return f"{_wanted(kind.inner)}, or None"
        case t.StructType():
            return f"a {kind}, or a dict of its fields"
        case t.CellType():
            return f"{_wanted(kind.content)}, or a cell" if kind.content else "a cell"
        case t.RestType():
            return "a cell, or up to 127 bytes"
        case t.BitsType():
            cell = f"a cell of {kind.bits} bits"
            return cell if kind.bits % 8 else f"{kind.bits // 8} bytes, or {cell}"
        case t.StringType():
            return "a str"
        case t.EnumType():
            return f"a member of {kind} ({shorten(', '.join(kind.members), 200)})"
        case t.MapType():
            return f"a dict ({kind})"
        case t.TensorType() | t.ArrayType() | t.LispListType():
            return f"a list or a tuple ({kind})"
        case t.NullType() | t.VoidType():
            return "None"
    return f"a value of {kind}"


def _wrong(kind: t.Type, value: Any, hint: str = "") -> Misfit:
    return Misfit(f"expected {_wanted(kind)}, not {_shown(value)}{hint}")


def _shown(value: Any) -> str:
    if isinstance(value, int) and value.bit_length() > 1024:
        return f"a number of {value.bit_length():,} bits"
    return shorten(repr(value), 120)


def _integer(kind: t.IntType, value: Any) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        in_ton = kind.name == "coins" and isinstance(value, (float, str))
        raise _wrong(kind, value, '. For an amount in TON, write to_nano("0.05")' * in_ton)
    if not kind.lowest <= value <= kind.highest:
        top = kind.bits - kind.signed
        wide = f"{f'-2**{top}' if kind.signed else 0} to 2**{top} - 1"
        bounds = f"{kind.lowest} to {kind.highest}" if kind.bits <= 32 else wide
        raise Misfit(f"{_shown(value)} is out of range for {kind}, which is {bounds}")
    return int(value)


def _address(kind: t.AddressType, value: Any) -> Any:
    if value is None and kind.kind != "internal":
        return None
    if kind.kind == "any" and isinstance(value, ExternalAddress):
        number = value.external_address or 0
        if not 0 <= value.len <= _MAX_EXTERNAL_BITS or number >> value.len:
            raise Misfit(f"an external address has at most {_MAX_EXTERNAL_BITS} bits, its `len`")
        return ExternalAddress(number, value.len)
    if isinstance(value, RAW_CELLS):
        return _from_raw(kind, value)
    if (address := as_address(value)) is None:
        raise _wrong(kind, value)
    return address


def _from_raw(kind: t.Type, value: Any) -> Any:
    return packing.unpack(kind, from_cell(as_cell(value)))


def _inline(value: Any) -> Cell:
    if (cell := as_cell(value)).is_exotic:
        raise Misfit("an exotic cell, such as a library cell, can only be a reference")
    return cell


def _struct(kind: t.StructType, value: Any) -> Any:
    if isinstance(value, RAW_CELLS):
        return _inline(value)
    if isinstance(value, Struct):
        # Another contract's struct of the same name is checked field by field.
        if type(value).__name__ != kind.name:
            raise _wrong(kind, value)
        value = dict(dict.items(value))
    elif not isinstance(value, Mapping):
        raise _wrong(kind, value)
    return struct_of(kind, checked_fields(kind.fields, value, kind.name))


def _cell(kind: t.CellType, value: Any) -> Any:
    is_content = kind.content is not None and isinstance(value, Struct)
    if isinstance(value, _WHOLE_CELLS) and not is_content:
        return (
            packing.read_cell(kind, from_cell(as_cell(value))) if kind.content else as_cell(value)
        )
    if kind.content is None:
        raise _wrong(kind, value)
    content = checked(kind.content, value)
    if content is None or isinstance(content, Cell):
        # Either would be taken for the cell itself, or for its absence.
        return to_cell(packing.pack(kind.content, content))
    return content


def _bits(kind: t.BitsType, value: Any) -> Any:
    if isinstance(value, (bytes, bytearray)) and 8 * len(value) == kind.bits:
        return bytes(value)
    if isinstance(value, RAW_CELLS):
        cell = as_cell(value)
        if len(cell.bits) == kind.bits and not cell.refs:
            return _from_raw(kind, cell)
    raise _wrong(kind, value)


def _member(kind: t.EnumType, value: Any) -> Member:
    number = None
    if isinstance(value, str):
        number = kind.members.get(value.removeprefix(f"{kind}."))
    elif type(value) is int or (isinstance(value, Member) and type(value).__name__ == kind.name):
        number = int(value)
    if number is None or (member := member_of(kind, number)) is None:
        raise _wrong(kind, value)
    return member


def _union(kind: t.UnionType, value: Any) -> Any:
    if isinstance(value, RAW_CELLS) and not any(map(_takes_raw, kind.alternatives)):
        return _from_raw(kind, value)
    one, fitted = alternative_of(kind, value)
    return tagged(kind, one.type, fitted)


def _takes_raw(one: t.Alternative) -> bool:
    return isinstance(one.type, (t.CellType, t.RestType, t.BitsType, t.CustomType))


def alternative_of(kind: t.UnionType, value: Any) -> tuple[t.Alternative, Any]:
    """The one type of the union that takes the value, and the value as that type has it."""
    options = kind.alternatives
    if isinstance(value, Variant):
        options = [one for one in options if one.type.name == value.type]
        if not options:
            raise Misfit(f"{value.type!r} is none of {kind}")
        value = value.value
    elif isinstance(value, (Struct, Member)) or value is None:
        name = "null" if value is None else type(value).__name__
        options = [one for one in options if one.type.name == name] or options
    elif isinstance(value, RAW_CELLS):
        options = list(filter(_takes_raw, options))
    fits, reasons = [], []
    for one in options:
        try:
            fitted = checked(one.type, value)
            if isinstance(one.type, t.CustomType) and not isinstance(value, RAW_CELLS):
                checked(one.type.inner, value)
            fits.append((one, fitted))
        except CellError as error:
            if len(options) == 1:
                raise
            reasons.append(f"as {one.type}{getattr(error, 'path', '')}, {error}")
    # A number or a name that could be an enum's is first what it plainly is.
    fits = [fit for fit in fits if not isinstance(fit[0].type, t.EnumType)] or fits
    if isinstance(value, str):
        fits = [fit for fit in fits if isinstance(fit[0].type, t.StringType)] or fits
    if len(fits) > 1:
        names = [one.type.name for one, _ in fits]
        raise Misfit(
            f"{_shown(value)} could be {' or '.join(names)}. Say which, as in "
            f"Variant({names[0]!r}, value)"
        )
    if not fits:
        raise Misfit(f"{_shown(value)} is none of {kind}: {shorten('; '.join(reasons), 600)}")
    return fits[0]


def _map(kind: t.MapType, value: Any) -> dict[Any, Any]:
    if isinstance(value, RAW_CELLS):
        return packing.read_map(kind, from_cell(as_cell(value)))
    if not isinstance(value, Mapping) or isinstance(value, Struct):
        raise _wrong(kind, value)
    found = {}
    for key, item in value.items():
        try:
            known = as_key(checked(kind.key, key))
        except CellError as error:
            raise Misfit(f"its key {_shown(key)} is wrong: {error}") from None
        try:
            if known in found:
                raise Misfit("this key is given twice")
            found[known] = checked(kind.value, item)
        except CellError as error:
            raise within(f"[{_shown(key)}]", error) from None
    return found


def _sequence(kind: t.TensorType | t.ArrayType | t.LispListType, value: Sequence[Any]) -> Any:
    if isinstance(value, Variant):
        raise _wrong(kind, value)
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


def _constant(kind: t.Type, constant: dict[str, Any]) -> Any:
    """A default from the ABI, as a user would give it."""
    if constant["kind"] == "null":
        return None
    if constant["kind"] == "castTo":
        cast = constant["type"]
        if isinstance(kind, t.UnionType) and any(
            one.type.name == cast.name for one in kind.alternatives
        ):
            return Variant(cast.name, _constant(cast, constant["inner"]))
        return _constant(kind, constant["inner"])
    match constant, kind:
        case _, t.NullableType(inner=inner) | t.CustomType(inner=inner):
            return _constant(inner, constant)
        case {"kind": "object", "struct_name": name}, t.UnionType():
            struct = next(one.type for one in kind.alternatives if one.type.name == name)
            return Variant(name, _constant(struct, constant))
        case {"kind": "object", "fields": parts}, t.StructType():
            pairs = zip(kind.fields, parts, strict=True)
            return {field.name: _constant(field.type, part) for field, part in pairs}
        case {"items": parts}, t.TensorType():
            return list(map(_constant, kind.items, parts))
        case {"items": parts}, t.ArrayType() | t.LispListType():
            return [_constant(kind.item, part) for part in parts]
        case {"items": []}, t.MapType():
            return {}
        case {"kind": "int", "v": number}, _:
            return bool(int(number)) if isinstance(kind, t.BoolType) else int(number)
        case {"kind": "bool", "v": flag}, _:
            return -flag if isinstance(kind, t.IntType) else flag
        case {"kind": "slice", "hex": digits}, _:
            return to_cell(_hex_cell(digits))
        case {"kind": "string", "str": text} | {"kind": "address", "addr": text}, _:
            return text
    raise Misfit(f"chainjig cannot read its default. Give {_wanted(kind)}")


def _hex_cell(digits: str) -> RawCell:
    """In Fift's notation, where a last `_` drops a one and the zeros after it."""
    bits = "".join(f"{int(digit, 16):04b}" for digit in digits.removesuffix("_"))
    (cell := RawCell()).store_bits(bits.rstrip("0")[:-1] if digits.endswith("_") else bits)
    return cell
