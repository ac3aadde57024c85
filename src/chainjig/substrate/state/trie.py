"""Substrate's base-16 Merkle trie. An update shares what it leaves alone, hashes included."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from os.path import commonprefix

from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.wire import compact, sized

Hash = Callable[[bytes], bytes]

#: In state version 1, a node holds the hash of any value that is longer.
_LONGEST_INLINE = 32
_NO_CHILDREN: dict[str, "TrieNode"] = {}
_HASH_LENGTH = compact(32)


class TrieNode:
    """A leaf or a branch of a trie. Only the update that makes a node may change its content."""

    __slots__ = ("children", "depth", "is_hashed", "key", "reference", "value")

    def __init__(
        self,
        key: str,
        value: bytes | None,
        is_hashed: bool,
        children: dict[str, "TrieNode"],
        reference: tuple[int, bytes],
    ) -> None:
        #: The whole way from the root, in hex, so that a search compares only once.
        self.key, self.depth = key, len(key)
        self.value = value
        #: Its children, in order, each under the digit that follows this node's key.
        self.children = children
        #: Whether its value is encoded as a hash. The write decides that, as a chain that changed
        #: state version has both kinds.
        self.is_hashed = is_hashed
        #: How many digits a parent's key and branch take, and how it then refers to this node.
        #: They are one value, as threads may hash tries that share the node at other depths.
        self.reference = reference


def find(node: TrieNode | None, key: bytes) -> TrieNode | None:
    """Give the node with exactly this key. It may be a branch with no value."""
    digits = key.hex()
    size = len(digits)
    while node is not None and node.depth < size:
        node = node.children.get(digits[node.depth])
    return node if node is not None and node.key == digits else None


def under(node: TrieNode | None, prefix: bytes) -> TrieNode | None:
    """Give the node that holds all the keys with a prefix."""
    digits = prefix.hex()
    while node is not None and node.depth < len(digits):
        node = node.children.get(digits[node.depth])
    return node if node is not None and node.key.startswith(digits) else None


def get(node: TrieNode | None, key: bytes) -> bytes | None:
    """Give a key's value, or None."""
    found = find(node, key)
    return None if found is None else found.value


def keys(node: TrieNode | None, prefix: bytes = b"", after: bytes | None = None) -> Iterator[bytes]:
    """Give the keys with a prefix, in order."""
    node = under(node, prefix)
    # Any key after another is at least that one with a digit more.
    least = "" if after is None else after.hex() + "0"
    # Each of these goes through the children of a node that are still to come.
    pending: list[Iterator[TrieNode]] = []
    while node is not None and node.depth < len(least) and least.startswith(node.key):
        digit = least[node.depth]
        pending.append(_later_children(node, digit))
        node = node.children.get(digit)
    if node is not None and node.key >= least:
        pending.append(iter((node,)))
    while pending:
        if (node := next(pending[-1], None)) is None:
            pending.pop()
            continue
        if node.value is not None:
            yield bytes.fromhex(node.key)
        if node.children:
            pending.append(iter(node.children.values()))


def _later_children(node: TrieNode, digit: str) -> Iterator[TrieNode]:
    for own_digit, child in node.children.items():
        if own_digit > digit:
            yield child


def differences(first: TrieNode | None, second: TrieNode | None) -> Iterator[bytes]:
    """Give the keys whose values differ. It skips what the tries share."""
    pending = [(first, second)]
    while pending:
        first, second = pending.pop()
        if first is None or second is None:
            yield from keys(first or second)
            continue
        if second.depth < first.depth:
            first, second = second, first
        if not second.key.startswith(first.key):
            pending += (first, None), (second, None)
            continue
        value, children = second.value, second.children
        if second.depth > first.depth:
            value, children = None, {second.key[first.depth]: second}
        if first.value != value:
            yield bytes.fromhex(first.key)
        for digit in first.children.keys() | children.keys():
            if (own := first.children.get(digit)) is not (other := children.get(digit)):
                pending.append((own, other))


def updated(
    node: TrieNode | None, changes: Mapping[bytes, bytes | None], version: int
) -> TrieNode | None:
    """Give a trie with these changes. None deletes a key."""
    # No node has a negative depth. Those that this update makes have this very tuple, and it
    # may change them in place.
    draft = -1 - version, b""
    for key, value in changes.items():
        old = find(node, key)
        is_hashed = value is not None and len(value) > _LONGEST_INLINE and version > 0
        if old is None and value is None:
            continue
        if old is None or old.value != value or old.is_hashed != is_hashed:
            node = _with_leaf(node, TrieNode(key.hex(), value, is_hashed, _NO_CHILDREN, draft))
    return node


def _with_leaf(node: TrieNode | None, leaf: TrieNode) -> TrieNode | None:
    """Put a new leaf in. One with no value deletes its key, which must be there."""
    if node is None:
        return leaf
    key, draft = node.key, leaf.reference
    if not leaf.key.startswith(key):
        key = commonprefix([key, leaf.key])  # noqa: RUF071
        below = {node.key[len(key)]: node}
        node = TrieNode(key, None, is_hashed=False, children=below, reference=draft)
    elif node.reference is not draft:
        children = node.children.copy() if node.children else _NO_CHILDREN
        node = TrieNode(key, node.value, node.is_hashed, children, draft)
    children, digit = node.children, leaf.key[node.depth : node.depth + 1]
    if not digit:
        node.value, node.is_hashed = leaf.value, leaf.is_hashed
    elif digit not in children:
        node.children = children = dict(sorted([*children.items(), (digit, leaf)]))
    elif child := _with_leaf(children[digit], leaf):
        children[digit] = child
    else:
        del children[digit]
    if leaf.value is None and node.value is None and len(children) < 2:
        return next(iter(children.values()), None)
    return node


def root(node: TrieNode | None, hash_of: Hash = blake2_256) -> bytes:
    """Give a trie's root. Nodes keep their hashes, so a trie must always get the same `hash_of`."""
    return hash_of(b"\0" if node is None else _encode(node, 0, hash_of))


def ordered_root(values: Iterable[bytes], version: int, hash_of: Hash = blake2_256) -> bytes:
    """Give the root of a trie that has these values by index, as for a block's extrinsics."""
    numbered = {compact(index): value for index, value in enumerate(values)}
    return root(updated(None, numbered, version), hash_of)


def proof(node: TrieNode, depth: int = 0) -> Iterator[bytes]:
    """Give every node of a version 0 trie, which together prove all that it holds."""
    yield _encode(node, depth, blake2_256)
    for child in node.children.values():
        yield from proof(child, len(node.key) + 1)


def key_proof(node: TrieNode | None, key: bytes) -> Iterator[bytes]:
    """Give the nodes on the way to a key, which prove its value or that it has none."""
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
    """Encode a node as `NodeCodec` in sp-trie does."""
    value, children = node.value, node.children
    parts = [_start(node.key[depth:], "".join(children), value is not None, node.is_hashed)]
    if value is not None:
        parts.append(hash_of(value) if node.is_hashed else sized(value))
    below = node.depth + 1
    for child in children.values():
        known_depth, reference = child.reference
        if known_depth != below:
            inner = _encode(child, below, hash_of)
            reference = sized(inner) if len(inner) < 32 else _HASH_LENGTH + hash_of(inner)
            child.reference = below, reference
        parts.append(reference)
    return b"".join(parts)


@functools.lru_cache(maxsize=2**13)
def _start(digits: str, branches: str, has_value: bool, is_hashed: bool) -> bytes:
    """Give what comes before a node's value: its kind, its digits and its children's bitmap."""
    if is_hashed:
        kind, room = (0x10, 15) if branches else (0x20, 31)
    elif branches:
        kind, room = (0xC0, 63) if has_value else (0x80, 63)
    else:
        kind, room = 0x40, 63
    if len(digits) < room:
        start = bytes((kind | len(digits),))
    else:
        full, rest = divmod(len(digits) - room, 255)
        start = bytes((kind | room, *[255] * full, rest))
    start += bytes.fromhex("0" + digits if len(digits) & 1 else digits)
    if branches:
        start += sum(1 << int(digit, 16) for digit in branches).to_bytes(2, "little")
    return start
