"""Converts between our cells and addresses and those of pytoniq-core, which users see."""

import re

from bitarray import bitarray
from pytoniq_core import Address, Builder, Cell, ExternalAddress, Slice
from pytoniq_core import begin_cell as begin_cell
from pytoniq_core.boc.tvm_bitarray import TvmBitarray

from chainjig.ton.cells.raw import CellError, ExoticCell, RawCell, Reader

RAW_CELLS = Cell, Slice, Builder
ADDRESS_BITS = 267
#: An internal address as a number: its workchain's 8 bits, then the account's 256.
Key = int
_STANDARD = 0b100
_ADDRESS_TEXT = re.compile(r"-?\d{1,3}:[\da-fA-F]{64}|[\w+/-]{48}", re.ASCII)


class _Address(Address):
    """An address that equals its own text. With pytoniq-core's, such a `!=` could not fail."""

    def __eq__(self, other: object) -> bool:
        return super().__eq__(as_address(other) if isinstance(other, str) else other)

    __hash__ = Address.__hash__


class HasAddress:
    """The base of what stands for its address wherever one is wanted."""

    __slots__ = ()
    address: Address


class HasCell:
    """The base of what stands for its cell wherever one is wanted."""

    __slots__ = ()

    def to_cell(self) -> Cell:
        """Give the cell that it stands for."""
        raise NotImplementedError


def to_cell(root: RawCell) -> Cell:
    """Convert a tree to pytoniq-core's cells. Raises CellError if no chain could hold it."""
    return _converted(root)[root]


def cells_by_hash(root: RawCell) -> dict[int, RawCell]:
    """Give every cell of a tree, by its hash."""
    return {int.from_bytes(cell.hash): raw for raw, cell in _converted(root).items()}


def _converted(root: RawCell) -> dict[RawCell, Cell]:
    made: dict[RawCell, Cell] = {}
    for raw in reversed(root.tree()):
        bits = TvmBitarray()
        # Its own methods refuse the padding of a full cell.
        bitarray.frombytes(bits, (raw.bits << -raw.size % 8).to_bytes((raw.size + 7) // 8))
        bitarray.__delitem__(bits, slice(raw.size, None))
        kind = _exotic_kind(raw) if raw.exotic else -1
        try:
            made[raw] = Cell(bits, [made[child] for child in raw.refs], kind)
        except Exception as error:
            reason = "its cells nest too deeply" if "depth" in str(error) else str(error)
            raise CellError(reason) from None
    return made


def _exotic_kind(raw: RawCell) -> int:
    kind = raw.bits >> raw.size - 8 if raw.size >= 16 else 0
    levels = (raw.bits >> raw.size - 16 & 0xFF).bit_count() if kind == 1 else 0
    shapes = {1: (16 + 272 * levels, 0), 2: (264, 0), 3: (280, 1), 4: (552, 2)}
    if shapes.get(kind) != (raw.size, len(raw.refs)):
        raise CellError("it has a malformed exotic cell")
    return kind


def as_cell(value: Cell | Slice | Builder | HasCell) -> Cell:
    """Give the cell that a value stands for. Of a slice, that is what has not been read yet."""
    if isinstance(value, Cell):
        return value
    return value.end_cell() if isinstance(value, Builder) else value.to_cell()


def raw_of(value: RawCell | Cell | Slice | Builder | HasCell) -> RawCell:
    """Convert anything that stands for a cell to a `RawCell`. Shared cells stay shared."""
    if isinstance(value, RawCell):
        return value
    made: dict[int, RawCell] = {}
    pending = [root := as_cell(value)]
    while pending:
        cell = pending[-1]
        if waiting := [child for child in cell.refs if id(child) not in made]:
            pending += waiting
            continue
        size, refs = len(cell.bits), [made[id(child)] for child in cell.refs]
        bits = int.from_bytes(cell.bits.tobytes()) >> -size % 8
        made[id(pending.pop())] = (ExoticCell if cell.is_exotic else RawCell)(bits, size, *refs)
    return made[id(root)]


def hash_of(raw: RawCell) -> int:
    """Give a cell's hash as a number. This hashes its whole tree, which is slow."""
    return int.from_bytes(to_cell(raw).hash)


def as_address(value: object) -> Address | None:
    """Give the internal address that an account, an address or a text is, or else None."""
    if isinstance(value, HasAddress):
        return value.address
    if isinstance(value, str) and _ADDRESS_TEXT.fullmatch(value):
        try:
            value = Address(value)
        except Exception:
            return None
    if not isinstance(value, Address) or value.anycast is not None:
        return None
    return value if len(value.hash_part) == 32 and -128 <= value.wc < 128 else None


def key_of(address: Address) -> Key:
    """Give an address as a number."""
    return (address.wc & 0xFF) << 256 | int.from_bytes(address.hash_part)


def address_of(key: Key) -> Address:
    """Give the address that a key stands for."""
    data = key.to_bytes(33)
    return _Address((int.from_bytes(data[:1], signed=True), data[1:]))


def raw_address(key: Key) -> str:
    """Spell an address as `0:abc...`."""
    data = key.to_bytes(33)
    return f"{int.from_bytes(data[:1], signed=True)}:{data[1:].hex()}"


def store_key(cell: RawCell, key: Key) -> None:
    """Write a key as a standard internal address."""
    cell.store(_STANDARD << 264 | key, ADDRESS_BITS)


def load_key(reader: Reader) -> Key:
    """Read a standard internal address as a key. Raises CellError for any other kind."""
    if reader.load(3) != _STANDARD:
        raise CellError("it is not a standard internal address")
    return reader.load(264)


def store_address(cell: RawCell, address: Address | ExternalAddress | None) -> None:
    """Write an internal or external address, or `addr_none` for None."""
    if address is None:
        cell.store(0b00, 2)
    elif isinstance(address, Address):
        store_key(cell, key_of(address))
    else:
        cell.store(0b01 << 9 | address.len, 11)
        cell.store(address.external_address or 0, address.len)


def load_address(reader: Reader) -> Address | ExternalAddress | None:
    """Read an internal or external address, or None for `addr_none`."""
    if reader.starts_with(1, 1):
        return address_of(load_key(reader))
    if not reader.load(2):
        return None
    size = reader.load(9)
    return ExternalAddress(reader.load(size), size)
