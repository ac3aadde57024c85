"""Runs a get-method on many inputs in one call of the emulator.

Most of a call's time goes on reading the chain's config. So a small TVM program, assembled here,
reads inputs from a chain of cells and runs each in a child VM with its own gas and state. Unlike
a plain get-method call, a child cannot lift its own gas limit.
"""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from chainjig.ton.cells.raw import MAX_BITS, MAX_REFS, RawCell
from chainjig.ton.cells.vm_stack import Boxed, Entry, method_id
from chainjig.ton.errors import EngineError, LongLogError
from chainjig.ton.tvm.emulator import EMPTY_STACK, SEEN_BITS, Context, Emulator, LogReader

#: The most gas of a test, which is more than any account on the chain may spend. An endless loop
#: takes many seconds to use it.
MAX_GAS = 100_000_000
#: A call's gas, unless one child needs more. When it is spent, the next call goes on.
_GAS_FOR_A_CALL = 2_500_000
_DRIVERS_OWN_GAS = 100_000
_MAX_CHAIN = 500
_COUNT_BITS = 8
_CODE_BYTES_IN_A_CELL = 120
_FINISHED = "Child VM finished. res: "

_OPCODES = {
    "DROP": "30", "DUP": "20", "SWAP": "01", "ZERO": "70", "ONE": "71", "NULL": "6D",
    "-ROLLX": "62", "ONLYX": "6B", "FIRST": "6F10", "SINGLE": "6F01", "SETINDEX_10": "6F5A",
    "TUPLE_7": "6F07", "UNTUPLE_7": "6F27", "SETGLOB_1": "F861", "GETGLOB_1": "F841",
    "PUSH_C4": "ED44", "PUSH_C7": "ED47", "PUSHREF": "88", "PUSHREFCONT": "8A",
    "NEWC": "C8", "ENDC": "C9", "CTOS": "D0", "LDREF": "D4", "LDREFRTOS": "D5", "PLDREF": "D74C",
    "LDI_1": "D200", "LDU_8": "D307", "LDIX": "D700", "SREMPTY": "C702",
    "IFELSE": "E2", "IFRETALT": "E308", "REPEAT": "E4", "AGAINEND": "EB",
    "PUSHREFSLICE": "89", "STSLICE": "CE", "TUPLEVAR": "6F80", "BLESS": "ED1E", "EXECUTE": "D8",
    # The code is its own c3, c4, c7 and a gas limit are given, gas is apart, results are counted.
    "RUNVM_413": "DB419D",
}  # fmt: skip
_PUSHING_A_CELL = {
    "cell": "PUSHREF",
    "slice": "PUSHREFSLICE",
    "builder": "PUSHREFSLICE NEWC STSLICE",
}


def _assemble(names: str) -> bytes:
    return bytes.fromhex("".join(_OPCODES[name] for name in names.split()))


def _push_int(number: int) -> bytes:
    """Assemble PUSHINT, which holds 19 bits and as many more bytes as it says."""
    extra = max(number.bit_length() + 1 - 19 + 7, 0) // 8
    bits = 19 + 8 * extra
    return b"\x82" + (extra << bits | number & (1 << bits) - 1).to_bytes(3 + extra)


def _push_continuation(code: bytes) -> bytes:
    return bytes([0x8E, len(code)]) + code


class Slot(NamedTuple):
    """One stack entry on its way to a test: how it is written, and the code that reads it."""

    write: Callable[[RawCell, Entry], None]
    #: The code that leaves the value under the rest of the slice.
    read: bytes
    bits: int = 0
    refs: int = 0
    nullable: bool = False


def integer_slot(bits: int, *, signed: bool) -> Slot:
    """Make the slot of an integer of this many bits."""
    if bits > 256:
        read = _push_int(bits) + _assemble("LDIX")
    else:
        read = bytes([0xD2 if signed else 0xD3, bits - 1])
    mask = (1 << bits) - 1

    def write(cell: RawCell, entry: Entry) -> None:
        assert isinstance(entry, int)
        cell.bits, cell.size = cell.bits << bits | entry & mask, cell.size + bits

    return Slot(write, read, bits)


def _write_reference(cell: RawCell, entry: Entry) -> None:
    assert isinstance(entry, Boxed)
    cell.refs.append(entry.cell)


CELL_SLOT = Slot(_write_reference, _assemble("LDREF"), refs=1)
SLICE_SLOT = CELL_SLOT._replace(read=_assemble("LDREFRTOS SWAP"))


def _pushing(entry: Entry) -> Iterator[RawCell]:
    """Give the instructions that push an entry, each with the cell that it refers to."""
    if isinstance(entry, list):
        for item in entry:
            yield from _pushing(item)
        yield RawCell.of_bytes(_push_int(len(entry)) + _assemble("TUPLEVAR"))
    elif isinstance(entry, Boxed):
        yield RawCell.of_bytes(_assemble(_PUSHING_A_CELL[entry.form]), entry.cell)
    else:
        yield RawCell.of_bytes(_push_int(entry) if isinstance(entry, int) else _assemble("NULL"))


def _write_as_code(cell: RawCell, entry: Entry) -> None:
    cell.refs.append(_code_cells(_pushing(entry)))


#: The slot for an entry of any kind, such as a tuple, which is written as the code that pushes it.
ANY_SLOT = Slot(_write_as_code, _assemble("LDREFRTOS BLESS EXECUTE SWAP"), refs=1, nullable=True)


def nullable_slot(slot: Slot) -> Slot:
    """Make a slot that takes null too, by a bit before the value."""
    if slot.nullable:
        return slot

    def write(cell: RawCell, value: Entry) -> None:
        cell.store(value is not None, 1)
        if value is not None:
            slot.write(cell, value)

    branches = _push_continuation(slot.read) + _push_continuation(_assemble("NULL SWAP"))
    read = _assemble("LDI_1 SWAP") + branches + _assemble("IFELSE")
    return Slot(write, read, slot.bits + 1, slot.refs, nullable=True)


class Attempt(NamedTuple):
    """One run of a test."""

    exit_code: int
    gas_used: int
    log: str
    #: Whether it may have gone a new way. It has not if earlier runs took every stretch of its
    #: path.
    is_new: bool = True


class Paths:
    """What the runs of one test have been through, so that coverage follows only the new ones."""

    def __init__(self) -> None:
        #: The emulator's table, which is None if it keeps none.
        self.seen: bytes | None = bytes(SEEN_BITS // 8)
        #: Whether the table has a part of a run that was cut short, and so comes again.
        self.was_cut = False
        self._endings: set[tuple[int, int]] = set()

    def is_new(self, exit_code: int, news: int, log: str) -> bool:
        """Take note of a run, and tell whether it went a new way.

        `news` is what the emulator wrote in place of its steps.
        """
        # A throw can end a run where others went on, and a child of its own hides the start.
        ending = exit_code, news >> 1
        is_new = bool(news & 1) or ending not in self._endings or self.was_cut or _FINISHED in log
        self._endings.add(ending)
        self.was_cut = False
        return is_new or self.seen is None


class Driver:
    """The program that runs one get-method of some code on inputs that fill `slots`."""

    def __init__(
        self, emulator: Emulator, code: str, method: str, slots: Sequence[Slot], context: Context
    ) -> None:
        self._emulator, self._code, self._context = emulator, code, context
        self._method_id = method_id(method)
        self._slots = slots
        self._starts_cell, self._inputs_in_a_cell = _lay_out(slots)
        # The test cannot know this, so nothing that it prints can end its part of the log.
        separator = os.urandom(6)
        self._separator = f"execute DEBUGSTR {separator.hex().upper()}\n"
        next_cell = _assemble("PLDREF CTOS")
        steps = [
            next_cell + slot.read if new else slot.read
            for slot, new in zip(slots, self._starts_cell, strict=True)
        ]
        steps.append(_push_int(len(slots)) + _assemble("-ROLLX GETGLOB_1 UNTUPLE_7 RUNVM_413"))
        steps.append(_assemble("ONE ONLYX") + bytes([0xFE, 0xEF + len(separator)]) + separator)
        self._one_input = _code_cells(map(RawCell.of_bytes, steps))

    def run(
        self,
        inputs: Sequence[Sequence[Entry]],
        gas: int,
        *,
        locate: bool = False,
        brief: bool = False,
        reader: LogReader | None = None,
        paths: Paths | None = None,
    ) -> Iterator[Attempt]:
        """Run the method on inputs, each of which has a value for each slot.

        `gas` is at most MAX_GAS. With `paths`, each attempt tells if it is new. The other options
        are those of `Emulator.run_get_method`.
        """
        budget = max(gas + _DRIVERS_OWN_GAS, _GAS_FOR_A_CALL)
        call = functools.partial(
            self._emulator.run_get_method,
            data=self._code,
            locate=locate,
            brief=brief,
            reader=reader,
        )
        size = largest = max(_MAX_CHAIN * self._inputs_in_a_cell // (1 + sum(self._starts_cell)), 1)
        done = 0
        while done < len(inputs):
            batch = inputs[done : done + size]
            program = self._program(batch, gas).to_boc()
            try:
                seen = paths.seen if paths else None
                result = call(program, 0, EMPTY_STACK, budget, self._context, seen=seen)
            except LongLogError:
                if len(batch) == 1:
                    raise
                size = largest = max(len(batch) // 8, 1)
                continue
            if paths:
                paths.seen = result.seen
            *logs, rest = result.log.split(self._separator)
            if not logs:
                raise EngineError(f"The TVM could not run the test: {rest[-300:].strip()}")
            for log in logs:
                own, _, ending = log.rpartition(_FINISHED)
                words = ending.split(None, 5)
                exit_code = int(words[0][:-1])
                is_new = paths is None or paths.is_new(exit_code, int(words[2][:-1]), own)
                yield Attempt(exit_code, int(words[4]), own, is_new)
            if paths and _FINISHED in rest:
                # A run with no news, and no child of its own, has added nothing to the table.
                news = int(rest.rpartition(_FINISHED)[2].split()[2][:-1])
                paths.was_cut = bool(news & 1) or rest.count(_FINISHED) > 1
            done += len(logs)
            size = min(2 * len(logs), largest)

    def run_one(self, entries: Sequence[Entry], gas: int, *, locate: bool = False) -> Attempt:
        """Run the method on one input, with a whole log."""
        return next(self.run([entries], gas, locate=locate))

    def _program(self, inputs: Sequence[Sequence[Entry]], gas: int) -> RawCell:
        """Assemble the program for a batch of inputs.

        The test's code arrives as the driver's data, so it need not be parsed to get here.
        """
        code = b"".join(
            [
                _assemble("DROP"),
                _push_int(self._method_id),
                _push_int(len(self._slots) + 1),
                _assemble("PUSH_C4 CTOS ZERO NEWC ENDC"),
                # A test that asks c7 for its own code must not get the driver's.
                _assemble("PUSH_C7 FIRST PUSH_C4 SETINDEX_10 SINGLE"),
                _push_int(gas),
                _assemble("TUPLE_7 SETGLOB_1 PUSHREF AGAINEND"),
                _assemble("CTOS LDU_8 SWAP PUSHREFCONT REPEAT DUP SREMPTY IFRETALT PLDREF"),
            ]
        )
        return RawCell.of_bytes(code, self._chain(inputs), self._one_input)

    def _chain(self, inputs: Sequence[Sequence[Entry]]) -> RawCell:
        writers = [
            (slot.write, new) for slot, new in zip(self._slots, self._starts_cell, strict=True)
        ]
        cells = []
        for start in range(0, len(inputs), self._inputs_in_a_cell):
            group = inputs[start : start + self._inputs_in_a_cell]
            cell = RawCell(len(group), _COUNT_BITS)
            cells.append(cell)
            for values in group:
                for (write, starts_cell), value in zip(writers, values, strict=True):
                    if starts_cell:
                        cell = RawCell()
                        cells.append(cell)
                    write(cell, value)
        return _linked(cells)


def _lay_out(slots: Sequence[Slot]) -> tuple[list[bool], int]:
    """Work out which slots start a new cell, and how many inputs share one."""
    room, ref_room = MAX_BITS - _COUNT_BITS, MAX_REFS - 1
    starts_cell, bits, refs = [], 0, 0
    for slot in slots:
        starts_cell.append(bits + slot.bits > room or refs + slot.refs > ref_room)
        if starts_cell[-1]:
            bits = refs = 0
        bits, refs = bits + slot.bits, refs + slot.refs
    if any(starts_cell):
        return starts_cell, 1
    return starts_cell, min(
        2**_COUNT_BITS - 1, room // max(bits, 1), ref_room // refs if refs else room
    )


def _code_cells(steps: Iterable[RawCell]) -> RawCell:
    """Put instructions in a chain of cells, as the TVM goes on in a cell's last reference."""
    cells = [RawCell()]
    for step in steps:
        is_full = cells[-1].size + step.size > 8 * _CODE_BYTES_IN_A_CELL
        if is_full or len(cells[-1].refs) + len(step.refs) >= MAX_REFS:
            cells.append(RawCell())
        cells[-1].store_content(step)
    return _linked(cells)


def _linked(cells: list[RawCell]) -> RawCell:
    for cell, following in itertools.pairwise(cells):
        cell.refs.append(following)
    return cells[0]
