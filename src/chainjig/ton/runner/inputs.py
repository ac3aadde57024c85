"""A fuzz test's inputs: their types, their way onto the stack, and how a report spells them."""

import json
import re
from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.fuzz.generators import Record
from chainjig.ton.abi import types as t
from chainjig.ton.abi.generators import Generators
from chainjig.ton.abi.model import Abi
from chainjig.ton.abi.stack import push
from chainjig.ton.cells.raw import MAX_BITS, MAX_REFS, RawCell, show_address, show_bits
from chainjig.ton.cells.vm_stack import Entry
from chainjig.ton.packages import Generation
from chainjig.ton.runner.driver import (
    ANY_SLOT,
    CELL_SLOT,
    SLICE_SLOT,
    Slot,
    integer_slot,
    nullable_slot,
)
from chainjig.ton.runner.file import TolkFile, TolkTest

#: What the generator draws: a value for each parameter.
Drawn = tuple[object, ...]
_EVERYWHERE = "integers, bool, coins and addresses"
_USE_THE_CONTENT = "Take the content as the parameter, and store it in the test"


class Inputs:
    """The parameters of one test. Their types come from the ABI if there is one, else by name."""

    def __init__(self, file: TolkFile, test: TolkTest) -> None:
        abi, generation = file.compiled.abi, file.toolchain.compiler.generation
        described = Abi(abi).get_methods[test.name].parameters if abi else None
        self._types: dict[str, t.Type] = {}
        self.slots: list[Slot] = []
        drawing = Generators(
            [text for source in file.compiled.parsed() for text in source.strings()]
        )
        generators = {}
        for index, (name, written) in enumerate(test.parameters.items()):
            try:
                kind = described[index].type if described else _by_name(written, generation)
                _check_storable(kind, set(), is_stored=False)
                generators[name] = drawing.of(kind)
            except UnsupportedError as reason:
                raise UnsupportedError(f"Cannot fuzz `{name}: {written}`: {reason}.") from None
            self._types[name] = kind
            self.slots += _slots(kind)
        self.generator = Record(generators)
        builds = (generator.build for generator in self.generator.fields)
        self._builders = list(zip(self._types.values(), builds, strict=True))

    def entries(self, drawn: Drawn) -> list[Entry]:
        """Give what each slot holds."""
        found: list[Entry] = []
        for (kind, build), value in zip(self._builders, drawn, strict=True):
            # Most inputs are numbers, which need no work.
            if type(kind) is t.IntType and type(value) is int:
                found.append(value)
            else:
                found += push(kind, build(value))
        return found

    def show(self, drawn: Drawn) -> list[str]:
        """Spell each parameter with its drawn value, a line for each."""
        parts = zip(self._types.items(), drawn, strict=True)
        return [f"{name} = {_literal(kind, value)}" for (name, kind), value in parts]


def _by_name(written: str, generation: Generation) -> t.Type:
    if match := re.fullmatch(r"(var)?(u?)int(\d+)", written):
        make = t.variable_integer if match[1] else t.integer
        return make(int(match[3]), signed=not match[2])
    if written == "address" and generation < (1, 2):
        return t.ANY_ADDRESS
    addresses = [t.ADDRESS, t.OPTIONAL_ADDRESS, t.ANY_ADDRESS] if generation >= (1, 2) else []
    for kind in (t.INT, t.BOOL, t.COINS, *addresses):
        if kind.name == written:
            return kind
    raise UnsupportedError(f"this compiler allows {_EVERYWHERE}, and Tolk 1.4 adds the rest")


def _check_storable(kind: t.Type, seen: set[tuple[t.Type, bool]], *, is_stored: bool) -> None:
    """Raise UnsupportedError unless every value can be written into the cells that hold it."""
    if (kind, is_stored) in seen:
        return
    seen.add((kind, is_stored))
    if is_stored and (kind is t.INT or isinstance(kind, t.CustomType)):
        raise UnsupportedError(
            f"its content has a plain `int` or a serializer of its own. {_USE_THE_CONTENT}"
        )
    parts: list[t.Type] = []
    # This is what one cell must hold beside the last part, if that has a cell of its own.
    beside: t.Room | None = None
    match kind:
        case t.CellType(content=t.Type() as content):
            parts, beside = [content], t.Room()
        case t.MapType():
            key_bits = t.room(kind.key).bits
            parts, beside = [kind.key, kind.value], t.Room(2 + key_bits.bit_length() + key_bits)
        case t.ArrayType() | t.LispListType():
            parts, beside = [kind.item], t.Room(1, 1) if is_stored else None
        case t.NullableType() | t.CustomType():
            parts = [kind.inner]
        case t.StructType():
            parts = [field.type for field in kind.fields]
        case t.TensorType():
            parts = kind.items
        case t.UnionType():
            parts = [option.type for option in kind.alternatives]
    for part in parts:
        _check_storable(part, seen, is_stored=is_stored or beside is not None)
    if beside is not None:
        bits, refs = t.room(parts[-1])
        if bits + beside.bits > MAX_BITS or refs + beside.refs > MAX_REFS:
            raise UnsupportedError(
                f"some values of its content do not fit in a cell. {_USE_THE_CONTENT}"
            )


def _slots(kind: t.Type) -> list[Slot]:
    """Give a slot for each entry that the type takes."""
    match kind:
        case t.IntType():
            return [integer_slot(kind.bits, signed=kind.signed)]
        case t.BoolType():
            return [integer_slot(1, signed=True)]
        case t.EnumType():
            return [integer_slot(max(map(int.bit_length, kind.members.values())) + 1, signed=True)]
        case t.AddressType():
            return [nullable_slot(SLICE_SLOT) if kind.kind == "optional" else SLICE_SLOT]
        case t.BitsType():
            return [SLICE_SLOT]
        case t.CellType() | t.StringType():
            return [CELL_SLOT]
        case t.MapType():
            return [nullable_slot(CELL_SLOT)]
        case t.NullableType():
            slots = list(map(nullable_slot, _slots(kind.inner)))
            return slots if kind.type_id is None else [*slots, integer_slot(32, signed=False)]
        case t.CustomType():
            return _slots(kind.inner)
        case t.StructType():
            return [slot for field in kind.fields for slot in _slots(field.type)]
        case t.TensorType(boxed=False):
            return [slot for item in kind.items for slot in _slots(item)]
    return [ANY_SLOT] * t.width(kind)


def _literal(kind: t.Type, drawn: Any) -> str:
    """Spell a drawn value much as Tolk would."""
    match kind:
        case t.CellType(content=t.Type() as content):
            return f"{_literal(content, drawn)}.toCell()"
        case t.NullableType() | t.AddressType() if drawn is None:
            return "null"
        case t.NullableType() | t.CustomType():
            return _literal(kind.inner, drawn)
        case t.EnumType():
            return f"{kind}.{drawn}"
        case t.AddressType():
            cell = Generators().of(kind).build(drawn)
            assert isinstance(cell, RawCell)
            return show_address(f"{cell.bits:0{cell.size}b}")
        case t.BitsType():
            return show_bits(drawn)
        case t.StringType():
            return json.dumps(drawn, ensure_ascii=not drawn.isprintable())
        case t.NullType() | t.VoidType():
            return "null"
        case t.UnionType():
            chosen = next(
                option.type for option in kind.alternatives if option.type.name == drawn[0]
            )
            text = _literal(chosen, drawn[1])
            is_plain = isinstance(chosen, t.StructType | t.EnumType | t.NullType | t.BoolType)
            return text if is_plain else f"{text} as {chosen}"
        case t.ArrayType() | t.LispListType():
            return f"[{', '.join(_literal(kind.item, item) for item in drawn or ())}]"
        case t.MapType():
            entries = dict(drawn or ()).items()
            texts = (
                f"{_literal(kind.key, key)}: {_literal(kind.value, item)}" for key, item in entries
            )
            return f"{{{', '.join(texts)}}}"
        case t.CellType() | t.RestType():
            children = [_literal(kind, child) for refs in drawn[1:] for child in refs]
            return show_bits(drawn[0]) + (f" -> [{', '.join(children)}]" if children else "")
        case t.TensorType():
            items = ", ".join(map(_literal, kind.items, drawn))
            return f"[{items}]" if kind.boxed else f"({items})"
        case t.StructType():
            pairs = zip(kind.fields, drawn, strict=True)
            fields = ", ".join(
                f"{field.name}: {_literal(field.type, part)}" for field, part in pairs
            )
            return kind.name.partition("<")[0] + (f" {{ {fields} }}" if fields else " {}")
    return str(drawn).lower()
