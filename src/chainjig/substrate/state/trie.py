"""Substrate's base-16 Merkle trie. An update shares what it leaves alone, hashes included."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os.path import commonprefix

from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.wire import compact, sized

Hash = Callable[[bytes], bytes]

#: In state version 1, a node holds the hash of any value that is longer.
_LONGEST_INLINE = 32
_NO_CHILDREN: dict[str, "TrieNode"] = {}
_BITS = {f"{digit:x}": 1 << digit for digit in range(16)}


class TrieNode:
    __slots__ = ("children", "is_hashed", "key", "reference", "value")

    def __init__(
        self, key: str, value: bytes | None, is_hashed: bool, children: dict[str, "TrieNode"]
    ) -> None:
        #: The whole way from the root, in hex, so that a search compares only once.
        self.key = key
        self.value, self.children = value, children
        #: Set when the value is written, as a chain that changed state version has both kinds.
        self.is_hashed = is_hashed
        #: How many digits a parent's key and branch take, and how it then refers to this node.
        #: They are one value, as threads may hash tries that share the node at other depths.
        self.reference = -1, b""


def find(node: TrieNode | None, key: bytes) -> TrieNode | None:
    digits = key.hex()
    size = len(digits)
    while node is not None and (depth := len(node.key)) < size:
        node = node.children.get(digits[depth])
    return node if node is not None and node.key == digits else None


def under(node: TrieNode | None, prefix: bytes) -> TrieNode | None:
    """Give the node that holds all the keys with a prefix."""
    digits = prefix.hex()
    while node is not None and (depth := len(node.key)) < len(digits):
        node = node.children.get(digits[depth])
    return node if node is not None and node.key.startswith(digits) else None


def get(node: TrieNode | None, key: bytes) -> bytes | None:
    found = find(node, key)
    return None if found is None else found.value


def items(
    node: TrieNode | None, prefix: bytes = b"", after: bytes | None = None
) -> Iterator[tuple[bytes, bytes]]:
    """In the order of their keys."""
    wanted = prefix.hex()
    # Any key after another is at least that one with a digit more.
    least = wanted if after is None else max(wanted, after.hex() + "0")
    pending = [node] if node else []
    while pending:
        node = pending.pop()
        key = node.key
        if key < least[: len(key)]:
            continue
        if key[: len(wanted)] > wanted:
            return
        if node.value is not None and key >= least:
            yield bytes.fromhex(key), node.value
        first = least[len(key) : len(key) + 1] if least.startswith(key) else ""
        pending += [child for digit, child in sorted(node.children.items())[::-1] if digit >= first]


def updated(
    node: TrieNode | None, changes: Mapping[bytes, bytes | None], version: int
) -> TrieNode | None:
    """None deletes a key."""
    real = []
    for key, value in changes.items():
        is_hashed = bool(version) and value is not None and len(value) > _LONGEST_INLINE
        old = find(node, key)
        if (value, is_hashed) != ((None, False) if old is None else (old.value, old.is_hashed)):
            real.append((key.hex(), value, is_hashed))
    return _updated(node, sorted(real)) if real else node


def _updated(
    node: TrieNode | None, changes: Sequence[tuple[str, bytes | None, bool]]
) -> TrieNode | None:
    first, last = changes[0][0], changes[-1][0]
    if node is None and first is last:
        return TrieNode(*changes[0], _NO_CHILDREN)
    if node is not None and first.startswith(node.key) and last.startswith(node.key):
        key, value, is_hashed, children = node.key, node.value, node.is_hashed, dict(node.children)
    else:
        key = commonprefix([first, last, node.key] if node else [first, last])  # noqa: RUF071
        value, is_hashed, children = None, False, {node.key[len(key)]: node} if node else {}
    depth = len(key)
    if first == key:
        (_, value, is_hashed), *changes = changes
    for digit, group in itertools.groupby(changes, lambda change: change[0][depth]):
        if child := _updated(children.get(digit), list(group)):
            children[digit] = child
        else:
            del children[digit]
    if value is None and len(children) < 2:
        return next(iter(children.values()), None)
    return TrieNode(key, value, is_hashed, children or _NO_CHILDREN)


def root(node: TrieNode | None, hash_of: Hash = blake2_256) -> bytes:
    """Nodes keep their hashes, so one trie must always be given the same `hash_of`."""
    return hash_of(b"\0" if node is None else _encode(node, 0, hash_of))


def ordered_root(values: Iterable[bytes], version: int, hash_of: Hash = blake2_256) -> bytes:
    numbered = {compact(index): value for index, value in enumerate(values)}
    return root(updated(None, numbered, version), hash_of)


def proof(node: TrieNode, depth: int = 0) -> Iterator[bytes]:
    """Every node of a version 0 trie, which together prove all that it holds."""
    yield _encode(node, depth, blake2_256)
    for child in node.children.values():
        yield from proof(child, len(node.key) + 1)


def key_proof(node: TrieNode | None, key: bytes) -> Iterator[bytes]:
    """Gives the nodes on the way to a key, which prove its value or that it has none."""
    digits, depth = key.hex(), 0
    while node is not None:
        encoded = _encode(node, depth, blake2_256)
        # A short node lies inside its parent.
        if not depth or len(encoded) >= 32:
            yield encoded
        if node.key == digits and node.is_hashed and node.value is not None:
            yield node.value
        if node.key == digits or not digits.startswith(node.key):
            return
        depth = len(node.key) + 1
        node = node.children.get(digits[depth - 1])


def _encode(node: TrieNode, depth: int, hash_of: Hash) -> bytes:
    """As `NodeCodec` in sp-trie."""
    value, digits = node.value, node.key[depth:]
    if node.is_hashed:
        kind, room = (0x10, 15) if node.children else (0x20, 31)
    else:
        kind, room = (0x80 if value is None else 0xC0) if node.children else 0x40, 63
    if len(digits) < room:
        encoded = bytes((kind | len(digits),))
    else:
        full, rest = divmod(len(digits) - room, 255)
        encoded = bytes((kind | room, *[255] * full, rest))
    encoded += bytes.fromhex("0" + digits if len(digits) & 1 else digits)
    body = b"" if value is None else hash_of(value) if node.is_hashed else sized(value)
    if not node.children:
        return encoded + body
    present, below = 0, len(node.key) + 1
    for digit, child in sorted(node.children.items()):
        known_depth, reference = child.reference
        if known_depth != below:
            inner = _encode(child, below, hash_of)
            reference = sized(inner if len(inner) < 32 else hash_of(inner))
            child.reference = below, reference
        present |= _BITS[digit]
        body += reference
    return encoded + present.to_bytes(2, "little") + body
