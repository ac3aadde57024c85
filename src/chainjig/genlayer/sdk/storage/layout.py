"""How a type occupies cells."""

import abc
from collections.abc import Hashable
from typing import Any, Generic, Self, TypeVar

from chainjig.genlayer.sdk.storage.cells import Region

T = TypeVar("T")
Loaded = TypeVar("Loaded", covariant=True)


class Layout(abc.ABC, Generic[Loaded]):
    #: The type as a contract would write it.
    name: str
    #: Equal for types that can be assigned to each other.
    identity: Hashable
    #: What each cell holds, without field names. An upgrade must keep this.
    cells: tuple[Hashable, ...]

    @abc.abstractmethod
    def load(self, region: Region, at: int) -> Loaded: ...

    @abc.abstractmethod
    def store(self, region: Region, at: int, value: Any) -> None: ...

    @abc.abstractmethod
    def copy(self, source: Region, source_at: int, target: Region, target_at: int) -> None: ...

    def in_memory(self, value: object) -> Loaded:
        region = Region()
        self.store(region, 0, value)
        return self.load(region, 0)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


#: Where a view points: its region, its first cell and its layout.
Place = tuple[Region, int, Layout[object]]


def place_of(value: object) -> Place | None:
    return getattr(value, "__place__", None)


def view_at(cls: type[T], region: Region, at: int, layout: Layout[object]) -> T:
    view = cls.__new__(cls)
    view.__place__ = (region, at, layout)  # type: ignore[attr-defined]
    return view


def store_copy(layout: Layout[object], region: Region, at: int, value: object, advice: str) -> None:
    """Store a record or a map: only a value of the very same storage type will do."""
    place = place_of(value)
    if place is None or place[2].identity != layout.identity:
        given = type(value).__name__ if place is None else place[2].name
        # The first words are the chain's, so that a search for either finds the other.
        raise AssertionError(
            f"Is right the same storage type? `{layout.name}` <- `{given}`. {advice}"
        )
    layout.copy(place[0], place[1], region, at)
