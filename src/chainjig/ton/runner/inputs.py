"""A fuzz test's inputs: their types, their way onto the stack, and how a report spells them."""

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
from chainjig.ton.runner.driver import CELL_SLOT, SLICE_SLOT, Slot, integer_slot, nullable_slot
from chainjig.ton.runner.file import TolkFile, TolkTest

#: What the generator draws: a value for each parameter.
Drawn = tuple[object, ...]
_EVERYWHERE = "integers, bool, coins and addresses"
_WITH_ABI = "aliases, enums, nullables, structs, tensors, cells and bits"
_USE_THE_CONTENT = "Take the content as the parameter, and call toCell() in the test"
_KIND_NAMES = {
    t.MapType: "a map",
    t.ArrayType: "an array",
    t.TensorType: "a tuple",
    t.UnionType: "a union",
}


class Inputs:
    """The parameters of one test. Their types come from the ABI if there is one, else by name."""

    def __init__(self, file: TolkFile, test: TolkTest) -> None:
        abi, generation = file.compiled.abi, file.toolchain.compiler.generation
        described = Abi(abi).get_methods[test.name].parameters if abi else None
        self._types: dict[str, t.Type] = {}
        self.slots: list[Slot] = []
        for index, (name, written) in enumerate(test.parameters.items()):
            try:
                kind = described[index].type if described else _by_name(written, generation)
                self.slots += _slots(kind, ())
            except UnsupportedError as reason:
                raise UnsupportedError(f"Cannot fuzz `{name}: {written}`: {reason}.") from None
            self._types[name] = kind
        self.generator = Record({name: Generators().of(kind) for name, kind in self._types.items()})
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
    raise UnsupportedError(f"this compiler allows {_EVERYWHERE}, and Tolk 1.4 adds {_WITH_ABI}")


def _slots(kind: t.Type, holders: tuple[t.Type, ...]) -> list[Slot]:
    """Give a slot for each entry that the type takes. `holders` are the types that it is inside."""
    if kind in holders:
        raise UnsupportedError("it contains itself, so its values have no bound")
    is_stored = any(isinstance(holder, t.CellType) for holder in holders)
    if is_stored and (kind is t.INT or isinstance(kind, t.CustomType)):
        raise UnsupportedError(
            f"its content has a plain `int` or a serializer of its own. {_USE_THE_CONTENT}"
        )
    holders = (*holders, kind)
    match kind:
        case t.IntType():
            return [integer_slot(kind.bits, signed=kind.signed)]
        case t.BoolType():
            return [integer_slot(1, signed=True)]
        case t.EnumType() if kind.members:
            return [integer_slot(max(map(int.bit_length, kind.members.values())) + 1, signed=True)]
        case t.AddressType():
            return [nullable_slot(SLICE_SLOT) if kind.kind == "optional" else SLICE_SLOT]
        case t.BitsType() if kind.bits <= MAX_BITS:
            return [SLICE_SLOT]
        case t.CellType(content=t.Type() as content):
            _slots(content, holders)
            if t.room(content).bits > MAX_BITS or t.room(content).refs > MAX_REFS:
                raise UnsupportedError(
                    f"some values of its content do not fit in a cell. {_USE_THE_CONTENT}"
                )
            return [CELL_SLOT]
        case t.CellType():
            return [CELL_SLOT]
        case t.NullableType():
            slots = list(map(nullable_slot, _slots(kind.inner, holders)))
            return slots if kind.type_id is None else [*slots, integer_slot(32, signed=False)]
        case t.CustomType():
            return _slots(kind.inner, holders)
        case t.StructType():
            return [slot for field in kind.fields for slot in _slots(field.type, holders)]
        case t.TensorType(boxed=False):
            return [slot for item in kind.items for slot in _slots(item, holders)]
    raise UnsupportedError(
        f"chainjig has no generator for {_KIND_NAMES.get(type(kind), f'`{kind}`')}. "
        f"Build it in the test from {_EVERYWHERE}, or from {_WITH_ABI}"
    )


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
        case t.CellType():
            children = [_literal(kind, child) for refs in drawn[1:] for child in refs]
            return show_bits(drawn[0]) + (f" -> [{', '.join(children)}]" if children else "")
        case t.TensorType():
            return f"({', '.join(map(_literal, kind.items, drawn))})"
        case t.StructType():
            pairs = zip(kind.fields, drawn, strict=True)
            fields = ", ".join(
                f"{field.name}: {_literal(field.type, part)}" for field, part in pairs
            )
            return kind.name.partition("<")[0] + (f" {{ {fields} }}" if fields else " {}")
    return str(drawn).lower()
