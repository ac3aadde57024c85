"""Cells for the hot paths. A bag of cells needs no hashes, and pytoniq-core computes them all."""

import binascii

MAX_BITS, MAX_REFS = 1023, 4
BOC_MAGIC = bytes.fromhex("b5ee9c72")
EXOTIC = 8
_PRUNED, _LIBRARY = 1, 2


class CellError(Exception):
    """Cells that do not hold what they should."""


class RawCell:
    """A cell and its builder in one. The caller keeps it within a cell's limits."""

    __slots__ = ("bits", "refs", "size")
    exotic = False

    def __init__(self, bits: int = 0, size: int = 0, *refs: "RawCell") -> None:
        self.bits, self.size, self.refs = bits, size, list(refs)

    @classmethod
    def of_bytes(cls, data: bytes, *refs: "RawCell") -> "RawCell":
        """Make a cell of whole bytes."""
        return cls(int.from_bytes(data), 8 * len(data), *refs)

    @classmethod
    def of_bits(cls, text: str, *refs: "RawCell") -> "RawCell":
        """Make a cell from a text of zeros and ones."""
        return cls(int(text or "0", 2), len(text), *refs)

    @property
    def library_hash(self) -> int | None:
        """The hash of the cell that this one stands for, if it is a library cell."""
        is_library = self.exotic and self.size == 264 and self.bits >> 256 == _LIBRARY
        return self.bits & (1 << 256) - 1 if is_library else None

    def store(self, number: int, size: int) -> None:
        """Append a number in `size` bits. A negative one is stored as its two's complement."""
        self.bits = self.bits << size | number & (1 << size) - 1
        self.size += size

    def store_variable(self, number: int, length_bits: int = 4, *, signed: bool = False) -> None:
        """Append a count of bytes, and a number in that many. The default is `coins`."""
        used = max(number, ~number).bit_length()
        if signed and number:
            used += 1
        length = (used + 7) // 8
        self.store(length, length_bits)
        self.store(number, 8 * length)

    def store_maybe_ref(self, child: "RawCell | None") -> None:
        """Append a bit that tells whether there is a child, and then any child."""
        self.store(child is not None, 1)
        if child is not None:
            self.refs.append(child)

    def store_content(self, other: "RawCell") -> None:
        """Append the bits and the references of another cell."""
        self.store(other.bits, other.size)
        self.refs += other.refs

    def tree(self) -> list["RawCell"]:
        """Give each cell of the tree once, before all those that it refers to."""
        cells, parents = [self], {}
        for cell in cells:
            for child in cell.refs:
                if child not in parents:
                    parents[child] = 0
                    cells.append(child)
                parents[child] += 1
        if sum(parents.values()) == len(parents):
            return cells
        cells = [self]
        for cell in cells:
            for child in cell.refs:
                parents[child] -= 1
                if not parents[child]:
                    cells.append(child)
        return cells

    def unfolded_size(self) -> int:
        """Count its cells as a reader would meet them: a shared one once for each way to it."""
        sizes: dict[RawCell, int] = {}
        for cell in reversed(self.tree()):
            sizes[cell] = 1 + sum(sizes[child] for child in cell.refs)
        return sizes[self]

    def to_boc(self) -> str:
        """Write the tree as a BOC, in base64."""
        cells, parts = self.tree(), []
        indexes = {cell: index for index, cell in enumerate(cells)}
        flags = _flags(cells) if ExoticCell in map(type, cells) else None
        for cell in cells:
            size, refs = cell.size, cell.refs
            length, spare = size + 7 >> 3, -size & 7
            first = len(refs) | flags[cell] if flags else len(refs)
            whole = (first << 8 | (size >> 3) + length) << size | cell.bits
            whole = whole << spare | 1 << spare >> 1
            for child in refs:
                whole = whole << 24 | indexes[child]
            parts.append(whole.to_bytes(2 + length + 3 * len(refs)))
        body = b"".join(parts)
        # These are the count of cells, one root, none absent, the size, and the root's index.
        counts = (len(cells) << 104 | 1 << 80 | len(body) << 24).to_bytes(16)
        return binascii.b2a_base64(BOC_MAGIC + b"\x03\x04" + counts + body, newline=False).decode()


class ExoticCell(RawCell):
    """A cell whose first byte gives it a special meaning, such as a library cell."""

    __slots__ = ()
    exotic = True


def library_cell(cell_hash: int) -> RawCell:
    """Make the library cell that stands for the cell with this hash."""
    return ExoticCell(_LIBRARY << 256 | cell_hash, 264)


def _flags(cells: list[RawCell]) -> dict[RawCell, int]:
    """Give what each cell's first byte has beside its count of references: EXOTIC and levels."""
    levels: dict[RawCell, int] = {}
    for cell in reversed(cells):
        mask = 0
        for child in cell.refs:
            mask |= levels[child]
        if cell.exotic:
            head = cell.bits >> cell.size - 16
            mask = head & 7 if head >> 8 == _PRUNED else mask >> 1
        levels[cell] = mask
    return {cell: mask << 5 | (EXOTIC if cell.exotic else 0) for cell, mask in levels.items()}


class Reader:
    """What is left to read of a cell. Reading beyond its end raises CellError."""

    __slots__ = ("bits", "left", "refs")

    def __init__(self, cell: RawCell) -> None:
        if cell.exotic:
            raise CellError("an exotic cell, such as a library cell, cannot be read")
        self.bits, self.left, self.refs = cell.bits, cell.size, cell.refs[::-1]

    @property
    def is_empty(self) -> bool:
        """Whether no bit and no reference is left."""
        return not self.left and not self.refs

    def load(self, size: int) -> int:
        """Read an unsigned number of `size` bits."""
        if (left := self.left - size) < 0:
            raise CellError(f"it needs {size} bits, and the cell has {self.left} left")
        self.left = left
        return self.bits >> left & (1 << size) - 1

    def load_signed(self, size: int) -> int:
        """Read a number of `size` bits in two's complement."""
        number = self.load(size)
        return number - (number >> size - 1 << size) if size else 0

    def load_variable(self, length_bits: int = 4, *, signed: bool = False) -> int:
        """Read a count of bytes, and a number in that many. The default is `coins`."""
        if not (size := 8 * self.load(length_bits)):
            return 0
        return self.load_signed(size) if signed else self.load(size)

    def load_ref(self) -> RawCell:
        """Read the next reference."""
        if not self.refs:
            raise CellError("it needs a reference, and the cell has none left")
        return self.refs.pop()

    def load_maybe_ref(self) -> RawCell | None:
        """Read a bit, and a reference if that is set."""
        return self.load_ref() if self.load(1) else None

    def load_rest(self) -> RawCell:
        """Read all that is left, as a cell."""
        size, refs, self.refs = self.left, self.refs, []
        return RawCell(self.load(size), size, *reversed(refs))

    def starts_with(self, number: int, size: int) -> bool:
        """Tell whether the next `size` bits are this number, without reading them."""
        return size <= self.left and self.bits >> self.left - size & (1 << size) - 1 == number


def show_bits(text: str) -> str:
    """Spell zeros and ones in Fift's notation, where `_` marks a padded last digit."""
    padding = "100"[: -len(text) % 4]
    digits = f"{int(text + padding, 2):0{len(text + padding) // 4}X}" if text else ""
    return f"x{{{digits}{'_' if padding else ''}}}"


def show_address(bits: str) -> str:
    """Spell an address of any kind, from its zeros and ones."""
    if len(bits) == 267 and bits.startswith("100"):
        workchain = int(bits[3:11], 2) - 256 * int(bits[3])
        return f"{workchain}:{int(bits[11:], 2):064x}"
    if bits.startswith("01"):
        return f"addr_extern {show_bits(bits[11:])}"
    return "addr_none" if bits == "00" else show_bits(bits)
