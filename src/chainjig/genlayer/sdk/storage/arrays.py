"""The storage arrays: DynArray, which grows and shrinks, and Array, whose size is fixed."""

import operator
from collections.abc import Iterator, MutableSequence, Sequence
from typing import Any, Generic, SupportsIndex, TypeVar

from chainjig.core.errors import shown
from chainjig.genlayer.sdk.host import running_v02, unsupported
from chainjig.genlayer.sdk.storage.cells import Region
from chainjig.genlayer.sdk.storage.layout import Layout, place_of, store_copy, view_at

T = TypeVar("T")
Size = TypeVar("Size")


class _Items(Generic[T]):
    """The indexing that both arrays share. Neither equals a list."""

    __slots__ = ("__place__",)
    __place__: "tuple[Region, int, DynArrayLayout[T] | ArrayLayout[T]]"

    def __init__(self) -> None:
        raise TypeError(
            f"this class can't be instantiated by user: a {type(self).__name__} field starts out "
            "ready to use, and takes a list"
        )

    def __len__(self) -> int:
        region, at, layout = self.__place__
        return layout.length(region, at)

    def __iter__(self) -> Iterator[T]:
        for index in range(len(self)):
            yield self._load(index)

    def __repr__(self) -> str:
        return f"[{','.join(map(repr, self))}]"

    def _position(self, index: SupportsIndex) -> int:
        length = len(self)
        position = operator.index(index)
        if not -length <= position < length:
            raise IndexError(f"index out of range: {shown(position)}, in an array of {length}")
        return position % length

    def _cell(self, position: int) -> tuple[Layout[T], Region, int]:
        region, at, layout = self.__place__
        return layout.item, *layout.locate(region, at, position)

    def _load(self, index: SupportsIndex) -> T:
        item, region, at = self._cell(self._position(index))
        return item.load(region, at)

    def _store(self, position: int, value: object) -> None:
        item, region, at = self._cell(position)
        item.store(region, at, value)


class DynArray(_Items[T], MutableSequence[T], Generic[T]):
    """A list in storage. It is a live view: each read and write goes to the stored items."""

    __slots__ = ()

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return [self._load(position) for position in range(len(self))[index]]
        return self._load(index)

    def __setitem__(self, index: SupportsIndex | slice, value: Any) -> None:
        if not isinstance(index, slice):
            self._store(self._position(index), value)
            return
        positions, values = range(len(self))[index], list(value)
        extra = len(values) - len(positions)
        if extra and positions.step != 1:
            unsupported(
                f"{len(values)} items were assigned to a stepped DynArray slice of "
                f"{len(positions)}. SDK versions differ on this: give as many as the slice has."
            )
        # Views among the values follow their positions, so the order of these steps shows.
        for position, item in zip(positions, values, strict=False):
            self._store(position, item)
        end = positions.start + len(positions)
        if extra < 0:
            del self[end + extra : end]
        elif extra:
            self._open_gap(end, extra)
            for position, item in enumerate(values[-extra:], end):
                self._store(position, item)

    def __delitem__(self, index: SupportsIndex | slice) -> None:
        every = range(len(self))
        doomed = every[index] if isinstance(index, slice) else [self._position(index)]
        if not doomed:
            return
        kept = min(doomed)
        for position in every[kept:]:
            if position not in doomed:
                self._move(position, kept)
                kept += 1
        self._resize(kept)

    def insert(self, index: int, value: T) -> None:
        """Put an item before the one at `index`, and move the later ones up."""
        # v0.2 takes only the index of an existing item, so it cannot insert at the end.
        strict = running_v02()
        position = self._position(index) if strict else slice(index, None).indices(len(self))[0]
        self._open_gap(position, 1)
        self._store(position, value)

    def append(self, value: T) -> None:
        """Add an item at the end."""
        length = len(self)
        # v0.2 grows first: if a contract catches a failed append, the array stays longer.
        if running_v02():
            self._resize(length + 1)
            self._store(length, value)
        else:
            self._store(length, value)
            self._resize(length + 1)

    def append_new_get(self) -> T:
        """Grow by one item, which holds whatever an earlier one left at that position."""
        self._resize(len(self) + 1)
        return self._load(-1)

    def pop(self, *index: int) -> Any:
        """Remove an item and give it. Under v0.2 it is always the last, and the result is None."""
        if not running_v02():
            return super().pop(*index)
        if index:
            raise TypeError("DynArray.pop() takes no index before SDK v0.3: use `del array[i]`")
        if not self:
            raise Exception("can't pop from empty array")
        self._resize(len(self) - 1)
        return None

    def clear(self) -> None:
        """Set the length to zero. The old items stay in their cells, as on the chain."""
        self._resize(0)

    def assign(self, items: Sequence[T], /) -> "DynArray[T]":
        """Replace the contents with these items, and give the array."""
        region, at, layout = self.__place__
        layout.store(region, at, items)
        return self

    def _resize(self, length: int) -> None:
        region, at, _ = self.__place__
        region.write(at, length)

    def _move(self, source: int, target: int) -> None:
        item, region, at = self._cell(source)
        item.copy(region, at, region, self._cell(target)[2])

    def _open_gap(self, start: int, size: int) -> None:
        length = len(self)
        self._resize(length + size)
        for position in reversed(range(start, length)):
            self._move(position, position + size)


class Array(_Items[T], Sequence[T], Generic[T, Size]):
    """An array in storage whose size is part of its type. A slice is a view of the same cells."""

    __slots__ = ()

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if not isinstance(index, slice):
            return self._load(index)
        positions = range(len(self))[index]
        if positions.step != 1:
            raise KeyError(f"an Array slice takes no step, got {positions.step}")
        item, region, at = self._cell(positions.start)
        return ArrayLayout(item, len(positions)).load(region, at)

    def __setitem__(self, index: SupportsIndex, value: T) -> None:
        self._store(self._position(index), value)


class DynArrayLayout(Layout[DynArray[T]]):
    """The layout of a DynArray: one cell for the length, with the items in the region below it."""

    def __init__(self, item: Layout[T]) -> None:
        self.item = item
        self.name = f"DynArray[{item.name}]"
        self.identity = ("DynArray", item.identity)
        self.cells = (("DynArray", item.cells),)

    def length(self, region: Region, at: int) -> int:
        """Give the stored number of items."""
        return region.read(at, 0)

    def locate(self, region: Region, at: int, position: int) -> tuple[Region, int]:
        """Give the region and the first cell of the item at a position."""
        return region.below(at), position * len(self.item.cells)

    def load(self, region: Region, at: int) -> DynArray[T]:
        """Give a live view of the array."""
        return view_at(DynArray, region, at, self)

    def store(self, region: Region, at: int, value: Sequence[T]) -> None:
        """Store the items of any sequence. Another DynArray must have the same type."""
        if isinstance(value, DynArray):
            source, source_at, layout = value.__place__
            if layout.identity != self.identity:
                raise TypeError(f"incompatible vector type: {layout.name} into {self.name}")
            self.copy(source, source_at, region, at)
            return
        region.write(at, len(value))
        for position in range(len(value)):
            self.item.store(*self.locate(region, at, position), value[position])

    def copy(self, source: Region, source_at: int, target: Region, target_at: int) -> None:
        """Copy the length and each item."""
        length = self.length(source, source_at)
        target.write(target_at, length)
        for position in range(length):
            self.item.copy(
                *self.locate(source, source_at, position), *self.locate(target, target_at, position)
            )


class ArrayLayout(Layout[Array[T, object]]):
    """The layout of an Array: its items side by side, in the region of whatever holds it."""

    def __init__(self, item: Layout[T], size: int) -> None:
        self.item = item
        self.size = size
        self.name = f"Array[{item.name}, {size}]"
        self.identity = ("Array", item.identity, size)
        self.cells = item.cells * size

    def length(self, region: Region, at: int) -> int:
        """Give the fixed number of items."""
        return self.size

    def locate(self, region: Region, at: int, position: int) -> tuple[Region, int]:
        """Give the region and the first cell of the item at a position."""
        return region, at + position * len(self.item.cells)

    def load(self, region: Region, at: int) -> Array[T, object]:
        """Give a live view of the array."""
        return view_at(Array, region, at, self)

    def store(self, region: Region, at: int, value: Sequence[T]) -> None:
        """Store a list of the right size, or an Array of the same type."""
        if len(value) != self.size:
            raise AssertionError(f"cannot store {len(value)} items as {self.name}")
        if isinstance(value, list):
            for position, item in enumerate(value):
                self.item.store(*self.locate(region, at, position), item)
        elif place_of(value) is None:
            raise AttributeError(f"cannot store {type(value).__name__} as {self.name}: give a list")
        else:
            store_copy(self, region, at, value, "Give a list.")

    def copy(self, source: Region, source_at: int, target: Region, target_at: int) -> None:
        """Copy each item."""
        for offset in range(0, len(self.cells), len(self.item.cells) or 1):
            self.item.copy(source, source_at + offset, target, target_at + offset)
