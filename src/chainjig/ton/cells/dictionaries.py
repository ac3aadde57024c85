"""The TVM's dictionaries (`Hashmap` in block.tlb). A key is its bits, as a number."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping

from chainjig.ton.cells.raw import MAX_BITS, MAX_REFS, CellError, RawCell, Reader


def leaves(root: RawCell | None, key_bits: int) -> Iterator[tuple[int, RawCell, Reader]]:
    """Give each key in order, with its leaf and a reader of its value. Raises CellError."""
    pending = [] if root is None else [(root, key_bits, 0)]
    while pending:
        node, left, key = pending.pop()
        reader = Reader(node)
        label, size = _read_label(reader, left)
        key, left = key << size | label, left - size
        if not left:
            yield key, node, reader
        elif left < 0 or reader.left or len(node.refs) != 2:
            raise CellError(f"it is not a dictionary with keys of {key_bits} bits")
        else:
            pending += (node.refs[1], left - 1, key << 1 | 1), (node.refs[0], left - 1, key << 1)


def _read_label(reader: Reader, most: int) -> tuple[int, int]:
    if not reader.load(1):
        size = 0
        while reader.load(1):
            size += 1
    elif not reader.load(1):
        size = reader.load(most.bit_length())
    else:
        bit, size = reader.load(1), reader.load(most.bit_length())
        return (1 << size) - 1 if bit else 0, size
    return reader.load(size), size


def build(entries: Mapping[int, RawCell], key_bits: int) -> RawCell | None:
    """Write a dictionary in the very cells that the TVM would make, each value in its leaf."""
    if not entries:
        return None
    root = RawCell()
    pending = [(root, sorted(entries), key_bits)]
    while pending:
        node, keys, left = pending.pop()
        below = (keys[0] ^ keys[-1]).bit_length()
        _write_label(node, keys[0] >> below & (1 << left - below) - 1, left - below, left)
        if below:
            middle = bisect_left(keys, keys[-1] >> below - 1 << below - 1)
            node.refs = [RawCell(), RawCell()]
            pending.append((node.refs[0], keys[:middle], below - 1))
            pending.append((node.refs[1], keys[middle:], below - 1))
        else:
            node.store_content(entries[keys[0]])
        if node.size > MAX_BITS or len(node.refs) > MAX_REFS:
            raise CellError("a key and its value do not fit in one cell")
    return root


def _write_label(node: RawCell, label: int, size: int, most: int) -> None:
    """Write a label in its shortest form, as append_dict_label in crypto/vm/dict.cpp does."""
    width = most.bit_length()
    if size > 1 and label in (0, (1 << size) - 1) and width < 2 * size - 1:
        node.store(0b110 | label & 1, 3)
        node.store(size, width)
        return
    if width < size:
        node.store(0b10, 2)
        node.store(size, width)
    else:
        node.store((1 << size) - 1 << 1, size + 2)
    node.store(label, size)
