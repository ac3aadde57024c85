"""Cells for the hot paths. A bag of cells needs no hashes, and pytoniq-core computes them all."""

import base64

MAX_BITS, MAX_REFS = 1023, 4


class RawCell:
    """A cell and its builder in one. The caller keeps it within a cell's limits."""

    __slots__ = ("bits", "refs", "size")

    def __init__(self, bits: int = 0, size: int = 0, *refs: "RawCell") -> None:
        self.bits, self.size, self.refs = bits, size, list(refs)

    @classmethod
    def of_bytes(cls, data: bytes, *refs: "RawCell") -> "RawCell":
        return cls(int.from_bytes(data), 8 * len(data), *refs)

    def store(self, number: int, size: int) -> None:
        """A negative number is stored as its two's complement."""
        self.bits = self.bits << size | number & (1 << size) - 1
        self.size += size

    def store_bits(self, text: str) -> None:
        self.store(int(text or "0", 2), len(text))

    def to_boc(self) -> str:
        """In base64."""
        cells, parts = [self], []
        # The list grows as it is read, which puts every cell before those that it refers to.
        for cell in cells:
            length, spare = (cell.size + 7) // 8, -cell.size % 8
            header = len(cell.refs) << 8 | cell.size // 8 + length
            padded = cell.bits << spare | 1 << spare >> 1
            parts.append((header << 8 * length | padded).to_bytes(2 + length))
            for child in cell.refs:
                parts.append(len(cells).to_bytes(3))
                cells.append(child)
        body = b"".join(parts)
        one_root, none_absent, root_index = (1).to_bytes(3), bytes(3), bytes(3)
        counts = len(cells).to_bytes(3) + one_root + none_absent + len(body).to_bytes(4)
        return base64.b64encode(b"\xb5\xee\x9c\x72\x03\x04" + counts + root_index + body).decode()


def show_bits(text: str) -> str:
    """Zeros and ones in Fift's notation, where `_` marks a padded last digit."""
    padding = "100"[: -len(text) % 4]
    digits = f"{int(text + padding, 2):0{len(text + padding) // 4}X}" if text else ""
    return f"x{{{digits}{'_' if padding else ''}}}"
