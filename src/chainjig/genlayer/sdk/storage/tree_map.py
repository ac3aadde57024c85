"""TreeMap: a mapping that iterates in key order."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, ItemsView, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple, NoReturn, Protocol, Self, TypeVar

from chainjig.genlayer.sdk.host import RUNNING, unsupported
from chainjig.genlayer.sdk.storage.cells import ABSENT, Region
from chainjig.genlayer.sdk.storage.layout import Layout, place_of, store_copy, view_at
from chainjig.genlayer.sdk.storage.scalars import Scalar

_PAGE_SIZE = 512


class Ordered(Protocol):
    """A value that can be a TreeMap's key, as it has `<`."""

    def __lt__(self, other: Self, /) -> bool: ...


T = TypeVar("T")


class KeyIndex:
    """A map from keys to node numbers that uses only `<`, as the chain's tree does.

    Keys therefore need no hash, and one of the wrong type fails just as it would there.
    They are kept in short pages, so that an insert costs the same in a map of any size.
    """

    def __init__(self) -> None:
        self._keys: list[list[Ordered]] = [[]]
        self._nodes: list[list[int]] = [[]]
        #: The least key that belongs on each page after the first.
        self._bounds: list[Ordered] = []

    def _find(self, key: Ordered) -> tuple[int, int, bool]:
        page = bisect_right(self._bounds, key)
        keys = self._keys[page]
        line = bisect_left(keys, key)
        return page, line, line < len(keys) and not key < keys[line]

    def get(self, key: Ordered, default: T, /) -> int | T:
        """Give a key's node, or `default`."""
        page, line, found = self._find(key)
        return self._nodes[page][line] if found else default

    def stored_key(self, key: Ordered) -> Ordered:
        """Give a key as it was stored, given one that compares equal."""
        page, line, _ = self._find(key)
        return self._keys[page][line]

    def __setitem__(self, key: Ordered, node: int, /) -> None:
        """Add a key that is not there."""
        page, line, _ = self._find(key)
        keys, nodes = self._keys[page], self._nodes[page]
        keys.insert(line, key)
        nodes.insert(line, node)
        if len(keys) > _PAGE_SIZE:
            half = _PAGE_SIZE // 2
            self._bounds.insert(page, keys[half])
            self._keys[page : page + 1] = keys[:half], keys[half:]
            self._nodes[page : page + 1] = nodes[:half], nodes[half:]

    def __delitem__(self, key: Ordered, /) -> None:
        page, line, _ = self._find(key)
        del self._keys[page][line], self._nodes[page][line]
        if self._bounds and not self._keys[page]:
            del self._keys[page], self._nodes[page], self._bounds[max(page - 1, 0)]

    def __iter__(self) -> Iterator[tuple[Ordered, int]]:
        """Give each key and its node, in order.

        It finds its place again after each page, as an undo and a redo may have moved the pages.
        """
        page = line = 0
        while page < len(self._keys):
            entries = list(zip(self._keys[page][line:], self._nodes[page][line:], strict=True))
            yield from entries
            if entries:
                page, line, _ = self._find(entries[-1][0])
                line += 1
            else:
                page, line = page + 1, 0


K = TypeVar("K")
V = TypeVar("V")


class _State(NamedTuple):
    """A map's one cell. Its values live in numbered nodes in the region below."""

    keys: KeyIndex
    size: int
    #: How many nodes were ever handed out and not given back from the end.
    nodes: int
    #: Freed nodes, the latest first, as a linked list: (node, rest) or None.
    free: "_Freed"


_Freed = tuple[int, "_Freed"] | None
_EMPTY = _State(KeyIndex(), 0, 0, None)


class _RecordKey:
    """A record as a key.

    It orders records as one class, though each execution of the module has a class of its own.
    """

    def __init__(self, record: Any) -> None:
        self.record = record

    def seen_as(self, layout: Layout[object]) -> object:
        place = place_of(self.record)
        same_type = place is not None and place[2].identity == layout.identity
        return layout.load(*place[:2]) if place and same_type else self.record

    def __lt__(self, other: "_RecordKey") -> object:
        place = place_of(self.record)
        return self.record < (other.seen_as(place[2]) if place else other.record)


class TreeMap(MutableMapping[K, V]):
    """A mapping in storage that iterates in key order. It is a live view of the stored entries."""

    __slots__ = ("__place__",)
    __place__: "tuple[Region, int, TreeMapLayout[K, V]]"

    def __init__(self) -> None:
        """Make an empty map in memory.

        The chain gives it the type of the first TreeMap that the contract declares, whatever
        type arguments the call has, so it can be assigned only to fields of that type.
        """
        host = RUNNING.get()
        layout = host.layouts.first.get(TreeMap) if host else None
        if isinstance(layout, TreeMapLayout):
            self.__place__ = (Region(), 0, layout)
        else:
            self.__class__ = _Untyped

    def _state(self) -> _State:
        region, at, _ = self.__place__
        return region.read(at, _EMPTY)

    def _value(self, node: int) -> V:
        region, at, layout = self.__place__
        return layout.value.load(region.below(at), node * layout.stride)

    def _find(self, key: object) -> int | None:
        """Give a key's node, or None."""
        return self._state().keys.get(self.__place__[2].ordered(key), None)

    def _entries(self) -> Iterator[tuple[Any, int]]:
        state, layout = self._state(), self.__place__[2]
        for key, node in state.keys:
            yield key.seen_as(layout.key) if isinstance(key, _RecordKey) else key, node
            if self._state() is not state:
                unsupported(
                    "A TreeMap gained or lost a key while it was being iterated. On the chain, "
                    "which keys then follow depends on the shape of its tree. "
                    "Iterate over list(the_map) instead."
                )

    def _node_for(self, key: K) -> int:
        """Give a key's node, and add it if need be. A reused node still holds its last value."""
        region, at, layout = self.__place__
        keys, size, nodes, free = state = region.read(at, _EMPTY)
        node = keys.get(layout.ordered(key), None)
        if node is not None:
            return node
        stored_key = layout.ordered(layout.key.in_memory(key))
        if state is _EMPTY:
            keys = KeyIndex()
        if free is None:
            node, nodes = nodes, nodes + 1
        else:
            node, free = free
        region.write(at, _State(keys, size + 1, nodes, free))
        region.journal.entries.append((keys, stored_key, ABSENT))
        keys[stored_key] = node
        return node

    def __len__(self) -> int:
        return self._state().size

    def __iter__(self) -> Iterator[K]:
        return (key for key, _ in self._entries())

    def __contains__(self, key: object) -> bool:
        return self._find(key) is not None

    def __getitem__(self, key: K) -> V:
        node = self._find(key)
        if node is None:
            raise KeyError
        return self._value(node)

    def get(self, key: K, /, default: Any = None) -> Any:
        """Give a key's value, or `default`."""
        node = self._find(key)
        return default if node is None else self._value(node)

    def __setitem__(self, key: K, value: V) -> None:
        region, at, layout = self.__place__
        layout.value.store(region.below(at), self._node_for(key) * layout.stride, value)

    def __delitem__(self, key: K) -> None:
        region, at, layout = self.__place__
        keys, size, nodes, free = self._state()
        node = self._find(key)
        if node is None:
            raise KeyError("key not found")
        if node == nodes - 1:
            region.write(at, _State(keys, size - 1, node, free))
        else:
            region.write(at, _State(keys, size - 1, nodes, (node, free)))
        region.journal.delete(keys, keys.stored_key(layout.ordered(key)))

    def get_or_insert_default(self, key: K) -> V:
        """Give a key's value, and add the key first if it is missing.

        A new key has the type's zero, or whatever a removed key left in its node.
        """
        return self._value(self._node_for(key))

    def compute_if_absent(self, key: K, supplier: Callable[[], V]) -> V:
        """Give a key's value, and store `supplier()` for it first if it is missing."""
        if key not in self:
            self[key] = supplier()
        return self[key]

    def clear(self) -> None:
        """Remove every key."""
        region, at, _ = self.__place__
        region.write(at, _EMPTY)

    def assign(self, pairs: Mapping[K, V], /) -> "TreeMap[K, V]":
        """Replace the contents with these pairs, and give the map."""
        self.clear()
        self.update(pairs)
        return self

    def items(self) -> ItemsView[K, V]:
        """Give a view of the pairs, in key order."""
        return _Pairs(self)

    def __repr__(self) -> str:
        return "{" + ",".join(f"{key!r}:{value!r}" for key, value in self.items()) + "}"


class _Pairs(ItemsView[K, V]):
    """A TreeMap's pairs, which iterate without looking each key up again."""

    _mapping: TreeMap[K, V]

    def __iter__(self) -> Iterator[tuple[K, V]]:
        tree = self._mapping
        return ((key, tree._value(node)) for key, node in tree._entries())


class TreeMapLayout(Layout[TreeMap[K, V]]):
    """The layout of a TreeMap: one cell for the keys, with the values in the region below it."""

    def __init__(self, key: Layout[K], value: Layout[V]) -> None:
        self.key = key
        self.value = value
        self.stride = len(value.cells)
        self._has_record_keys = not isinstance(key, Scalar)
        self.name = f"TreeMap[{key.name}, {value.name}]"
        self.identity = ("TreeMap", key.identity, value.identity)
        self.cells = (("TreeMap", key.cells, value.cells),)

    def ordered(self, key: Any) -> Any:
        """Give a key in the form that the index compares."""
        return _RecordKey(key) if self._has_record_keys else key

    def load(self, region: Region, at: int) -> TreeMap[K, V]:
        """Give a live view of the map."""
        return view_at(TreeMap, region, at, self)

    def store(self, region: Region, at: int, value: object) -> None:
        """Copy in a TreeMap of the same type. A dict is refused."""
        advice = (
            "A TreeMap field starts out empty, so fill it in place. For a new map, use "
            f"gl.storage.inmem_allocate({self.name})."
        )
        store_copy(self, region, at, value, advice)

    def copy(self, source: Region, source_at: int, target: Region, target_at: int) -> None:
        """Copy the keys and every node, the freed ones too."""
        state = source.read(source_at, _EMPTY)
        keys = KeyIndex()
        for key, node in state.keys:
            keys[key] = node
        target.write(target_at, state._replace(keys=keys))
        for node in range(state.nodes):
            at = node * self.stride
            self.value.copy(source.below(source_at), at, target.below(target_at), at)


class _Untyped(TreeMap[K, V]):
    """A TreeMap that was made before any was declared.

    It fails only when used, so it can be a field's default.
    """

    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError("TreeMap() has no type here: use gl.storage.inmem_allocate")
