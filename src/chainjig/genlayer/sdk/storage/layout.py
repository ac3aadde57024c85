"""How a type occupies cells, and the layout of contracts and `@allow_storage` classes."""

import abc
import functools
from collections.abc import Hashable
from typing import Any, Generic, Self, TypeVar

from chainjig.genlayer.sdk.storage.cells import Region

T = TypeVar("T")
Loaded = TypeVar("Loaded", covariant=True)


class Layout(abc.ABC, Generic[Loaded]):
    """How the values of one type are kept in a region's cells."""

    #: The type as a contract would write it.
    name: str
    #: A key that is equal for types that can be assigned to each other.
    identity: Hashable
    #: What each cell holds, without field names. An upgrade must keep this.
    cells: tuple[Hashable, ...]

    @abc.abstractmethod
    def load(self, region: Region, at: int) -> Loaded:
        """Give the value whose first cell is `at`. A container or a record is a live view."""

    @abc.abstractmethod
    def store(self, region: Region, at: int, value: Any) -> None:
        """Check a value, and write it to the cells from `at` on."""

    @abc.abstractmethod
    def copy(self, source: Region, source_at: int, target: Region, target_at: int) -> None:
        """Copy a stored value's cells from one place to another."""

    def in_memory(self, value: object) -> Loaded:
        """Give a value as it would be read back, in memory of its own."""
        region = Region()
        self.store(region, 0, value)
        return self.load(region, 0)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


#: Where a view points: its region, its first cell and its layout.
Place = tuple[Region, int, Layout[object]]


def place_of(value: object) -> Place | None:
    """Give the place that a view points at, or None for a value that is no view."""
    return getattr(value, "__place__", None)


def view_at(cls: type[T], region: Region, at: int, layout: Layout[object]) -> T:
    """Make an instance of `cls` that points at a place, without running its constructor."""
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
    source, source_at, _ = place
    layout.copy(source, source_at, region, at)


ClassT = TypeVar("ClassT", bound=type)


def allow_storage(cls: ClassT) -> ClassT:
    """Mark a class as one whose instances may be kept in storage."""
    cls.__gl_allow_storage__ = True  # type: ignore[attr-defined]
    return cls


def is_allowed(cls: object) -> bool:
    """Tell whether a class, or a base of it, is marked with `allow_storage`."""
    return hasattr(cls, "__gl_allow_storage__")


class Field:
    """A stored attribute. The instance knows the layout, as a generic class has several."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, record: Any, owner: type | None = None) -> object:
        if record is None:
            return self
        region, at, layout = record.__place__
        field, offset = layout.fields[self.name]
        return field.load(region, at + offset)

    def __set__(self, record: Any, value: object) -> None:
        region, at, layout = record.__place__
        field, offset = layout.fields[self.name]
        field.store(region, at + offset, value)


class RecordLayout(Layout[object]):
    """The layout of a contract or a storage class: its fields side by side, in their order.

    Making one puts a `Field` on the class for each.
    """

    def __init__(self, cls: type, name: str, fields: dict[str, Layout[object]]) -> None:
        self.cls = cls
        self.name = name
        self.identity = tuple((key, field.identity) for key, field in fields.items())
        self.cells = ()
        self.fields: dict[str, tuple[Layout[object], int]] = {}
        for key, field in fields.items():
            self.fields[key] = (field, len(self.cells))
            self.cells += field.cells
            if not isinstance(vars(cls).get(key), Field):
                setattr(cls, key, Field(key))

    def __reduce__(self) -> tuple[object, ...]:
        """Lay the class out again on unpickling.

        Another VM has its own copy of the class, which may not have been laid out yet.
        """
        fields = {key: field for key, (field, _) in self.fields.items()}
        return RecordLayout, (self.cls, self.name, fields)

    def load(self, region: Region, at: int) -> object:
        """Give an instance whose fields read and write these cells."""
        try:
            return view_at(self.cls, region, at, self)
        except AttributeError:
            raise _not_bindable(self.cls) from None

    def store(self, region: Region, at: int, value: object) -> None:
        """Copy in a record that has the same fields."""
        store_copy(self, region, at, value, f"Store an instance of {self.name}.")

    def copy(self, source: Region, source_at: int, target: Region, target_at: int) -> None:
        """Copy each field."""
        for field, offset in self.fields.values():
            field.copy(source, source_at + offset, target, target_at + offset)


def allocate_on_init(layout: RecordLayout, *, generic: bool) -> None:
    """Make `Record(...)` build its fields in memory, ready to be copied into storage."""
    cls: Any = layout.cls
    own_init = cls.__init__

    @functools.wraps(own_init)
    def init(record: Any, /, *args: object, **kwargs: object) -> None:
        if place_of(record) is None:
            if generic:
                raise TypeError(
                    f"the generic storage class {cls.__name__} cannot be called: use "
                    f"gl.storage.inmem_allocate({cls.__name__}[...], ...)"
                )
            try:
                record.__place__ = (Region(), 0, layout)
            except AttributeError:
                raise _not_bindable(cls) from None
        own_init(record, *args, **kwargs)

    cls.__init__ = init


def _not_bindable(cls: type) -> AttributeError:
    return AttributeError(
        f"{cls.__name__} cannot live in storage while it is frozen or has __slots__: "
        "remove frozen=True and slots=True"
    )
