"""Reads a bag of cells (crypto/tl/boc.tlb in the ton repository)."""

import base64
import binascii
import functools
from pathlib import Path

from chainjig.core.errors import InputError, place
from chainjig.ton.cells.raw import BOC_MAGIC, EXOTIC, MAX_REFS, CellError, ExoticCell, RawCell

_HAS_INDEX, _HAS_CHECKSUM, _WITH_HASHES = 0x80, 0x40, 0x10
_HASH_AND_DEPTH = 34
#: How many bits end a cell that has this last byte: a one, then zeros. It is 0 where that is wrong.
_PADDING = [(byte & -byte).bit_length() % 8 for byte in range(256)]
_CUT_SHORT = "it is cut short"


def from_base64(text: str) -> RawCell:
    """Read a BOC that the emulator or we wrote, with no check of its checksum or hashes."""
    return _root(binascii.a2b_base64(text))


@functools.lru_cache(maxsize=32)
def written(cell: RawCell) -> str:
    """Give the BOC of a cell that will not change again, such as an account's code."""
    return cell.to_boc()


def read_file(path: Path, subject: str = "") -> bytes:
    """Give a file's bytes, or raise an InputError that calls it `subject`."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {subject or place(str(path))}: {error.strerror}.") from None


def from_user(content: bytes) -> RawCell:
    """Read a BOC in binary, hex or base64, with every check. Raises CellError."""
    # pytoniq-core is slow to load, and most Tolk tests never need it.
    from pytoniq_core.crypto.crc import crc32c

    from chainjig.ton.cells.bridge import to_cell

    data = content if content.startswith(BOC_MAGIC) else _from_text(content)
    if not data.startswith(BOC_MAGIC):
        raise CellError(f"it does not start as a BOC does, with {BOC_MAGIC.hex()}")
    try:
        root = _root(data)
    except IndexError:
        raise CellError(_CUT_SHORT) from None
    if data[4] & _HAS_CHECKSUM and crc32c(data[:-4]) != data[-4:]:
        raise CellError("its checksum is wrong, so it has been damaged")
    # Hashing finds a tree that is too deep, and exotic cells that are malformed.
    to_cell(root)
    return root


def _from_text(content: bytes) -> bytes:
    try:
        text = "".join(content.decode("utf-8-sig").split())
    except UnicodeDecodeError:
        raise CellError("it is neither a binary BOC nor text in UTF-8") from None
    if not text:
        raise CellError("it is empty")
    try:
        if text.lower().removeprefix("0x").startswith(BOC_MAGIC.hex()):
            return bytes.fromhex(text.lower().removeprefix("0x"))
        text = text.rstrip("=")
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise CellError("it is neither whole hex nor whole base64") from None


def _root(data: bytes) -> RawCell:
    flags, offset_size = data[4], data[5]
    width, number = flags & 7, int.from_bytes
    count, roots = number(data[6 : 6 + width]), number(data[6 + width : 6 + 2 * width])
    at = 6 + 3 * width + offset_size
    length, root = number(data[at - offset_size : at]), number(data[at : at + width])
    at += roots * width + (count * offset_size if flags & _HAS_INDEX else 0)
    end = at + length
    if (spare := len(data) - end - (4 if flags & _HAS_CHECKSUM else 0)) != 0:
        raise CellError(_CUT_SHORT if spare < 0 else f"it has {spare:,} bytes after its end")
    if roots != 1:
        raise CellError(f"it has {roots:,} roots, not one")
    if not root < count <= length // 2:
        raise CellError("its header is damaged")
    # Every transaction comes through this loop, so it avoids calls.
    cells = list(map(object.__new__, [RawCell] * count))
    for index, cell in enumerate(cells):
        refs, halves = data[at], data[at + 1]
        if refs > MAX_REFS:
            if refs & _WITH_HASHES:
                at += _HASH_AND_DEPTH * ((refs >> 5).bit_count() + 1)
            if refs & EXOTIC:
                cell.__class__ = ExoticCell
            if (refs := refs & 7) > MAX_REFS:
                raise CellError(f"its cell {index} is damaged")
        start = at + 2
        at = start + (halves + 1 >> 1)
        if not halves & 1:
            cell.bits, cell.size = number(data[start:at]), 4 * halves
        elif padding := _PADDING[data[at - 1]]:
            cell.bits, cell.size = number(data[start:at]) >> padding, 4 * halves + 4 - padding
        else:
            raise CellError(f"its cell {index} is damaged")
        cell.refs = children = []
        while refs:
            child = data[at] if width == 1 else number(data[at : at + width])
            if not index < child < count:
                raise CellError(f"its cell {index} has a damaged reference")
            children.append(cells[child])
            at, refs = at + width, refs - 1
    if at != end:
        raise CellError("its cells do not have the size that its header gives")
    return cells[root]
