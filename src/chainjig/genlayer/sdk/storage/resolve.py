"""The step from a field's annotation to its layout, and the SDK's values in memory."""

import typing
from typing import Any, Generic, TypeVar

from chainjig.core.errors import UnsupportedError
from chainjig.genlayer.sdk.host import RUNNING, running_v02, unsupported
from chainjig.genlayer.sdk.integers import Width, width_of
from chainjig.genlayer.sdk.storage.arrays import Array, ArrayLayout, DynArray, DynArrayLayout
from chainjig.genlayer.sdk.storage.cells import Region
from chainjig.genlayer.sdk.storage.layout import (
    Layout,
    RecordLayout,
    allocate_on_init,
    allow_storage,
    is_allowed,
    place_of,
)
from chainjig.genlayer.sdk.storage.scalars import SCALARS, Integer
from chainjig.genlayer.sdk.storage.tree_map import TreeMap, TreeMapLayout

T = TypeVar("T")
Bindings = dict[object, Layout[object]]

_INSTEAD_OF = {
    int: "use `bigint` or one of the sized integers, such as u256",
    list: "use DynArray[T]",
    tuple: "use DynArray[T], Array[T, Literal[n]] or an @allow_storage class",
    dict: "use TreeMap[K, V]",
    set: "use TreeMap[K, bool]",
}


class StorageTypeError(TypeError):
    """A type that storage cannot hold. `field` is the innermost (class, name) that has it."""

    field: tuple[type, str] | None = None


class Indirection(Generic[T]):
    """A pointer to another slot. Only its name exists, as chainjig does not model raw slots."""


class VLA(Generic[T]):
    """An array in raw slots. Only its name exists, except for the lists of `Root`."""


@allow_storage
class Pickled(Generic[T]):
    """A storage field that holds any picklable value (v0.3)."""

    _data: bytes

    def load(self) -> T:
        """Give a new copy of the stored value."""
        import pickle

        value: T = pickle.loads(self._data)
        return value

    def store(self, value: T, /) -> None:
        """Pickle a value, and store it in place of the last."""
        import pickle

        self._data = pickle.dumps(value)


class LayoutTable:
    """The layouts of one execution of a contract's module."""

    def __init__(self) -> None:
        self._records: dict[object, RecordLayout] = {}
        #: The first layout of each class, which is the one that calling the class gives.
        self.first: dict[type, Layout[object]] = {}
        #: Which of numpy and the SDK the module imported first.
        self.first_import: str | None = None

    def resolve(self, annotation: object, bindings: Bindings) -> Layout[object]:
        """Give an annotation's layout, or raise StorageTypeError.

        `bindings` has the layouts that a generic class's type variables stand for.
        """
        if width := width_of(annotation):
            return Integer(width)
        if isinstance(annotation, TypeVar) and annotation in bindings:
            return bindings[annotation]
        # The annotation `None` stands for its type.
        origin = typing.get_origin(annotation) or annotation or type(None)
        arguments = typing.get_args(annotation)
        if origin is typing.Annotated:
            return self.resolve(arguments[0], bindings)
        if isinstance(origin, type) and origin in SCALARS:
            return SCALARS[origin]
        if origin is Array and arguments:
            return ArrayLayout(self.resolve(arguments[0], bindings), _array_size(arguments[1]))
        if origin in (DynArray, TreeMap) and len(arguments) == (1 if origin is DynArray else 2):
            inner = [self.resolve(argument, bindings) for argument in arguments]
            layout = DynArrayLayout(*inner) if origin is DynArray else TreeMapLayout(*inner)
            self.first.setdefault(origin, layout)
            return layout
        if origin is Pickled:
            return self._record(Pickled, [])
        if isinstance(origin, type) and hasattr(origin, "__storage_fields__"):
            types = origin.__storage_fields__(*arguments)
            fields = {name: self.resolve(hint, bindings) for name, hint in types.items()}
            return RecordLayout(origin, origin.__name__, fields)
        if getattr(origin, "__module__", None) == "numpy":
            return self._numbers(annotation)
        if isinstance(origin, type) and is_allowed(origin):
            return self._record(origin, [self.resolve(arg, bindings) for arg in arguments])
        raise _refusal(annotation, origin)

    def _numbers(self, annotation: object) -> Layout[object]:
        from chainjig.genlayer.sdk.storage.numbers import numpy_layout

        if running_v02() and self.first_import not in (None, "numpy"):
            raise StorageTypeError("storage knows numpy only if it is imported before genlayer")
        if layout := numpy_layout(annotation):
            return layout
        raise StorageTypeError(
            f"{annotation!r} cannot be stored: use numpy's sized integers or floats, and write "
            "each size of an array as typing.Literal[n]"
        )

    def contract(self, cls: type) -> RecordLayout:
        """Lay out the annotated fields of a contract's class."""
        return RecordLayout(cls, cls.__name__, self._fields(cls, _field_types(cls), {}))

    def _record(self, cls: type, arguments: list[Layout[object]]) -> RecordLayout:
        key = (cls, *((argument.name, argument.identity) for argument in arguments))
        if key in self._records:
            return self._records[key]
        listed = ", ".join(argument.name for argument in arguments)
        name = f"{cls.__name__}[{listed}]" if arguments else cls.__name__
        # The chain sees only `class Box[T]`, not `Generic[T]`.
        parameters = getattr(cls, "__type_params__", ())
        if len(parameters) != len(arguments):
            raise StorageTypeError(
                f"{name} has {len(arguments)} type arguments for {len(parameters)} parameters. "
                f"A generic storage class is declared as `class {cls.__name__}[T]:`"
            )
        types = _field_types(cls)
        bindings = dict(zip(parameters, arguments, strict=False))
        layout = RecordLayout(cls, name, self._fields(cls, types, bindings))
        self._records[key] = layout
        # The SDK's classes are shared by every contract, so no table may change their constructors.
        is_shared = cls.__module__.startswith("chainjig.")
        if self.first.setdefault(cls, layout) is layout and not is_shared:
            generic = any(isinstance(annotation, TypeVar) for annotation in types.values())
            allocate_on_init(layout, generic=generic)
        return layout

    def _fields(
        self, cls: type, types: dict[str, object], bindings: Bindings
    ) -> dict[str, Layout[object]]:
        fields = {}
        for name, annotation in types.items():
            try:
                fields[name] = self.resolve(annotation, bindings)
            except StorageTypeError as error:
                if error.field is None:
                    error.field = (cls, name)
                    error.args = (f"storage field {cls.__name__}.{name}: {error}",)
                raise
        return fields


def _field_types(cls: type) -> dict[str, object]:
    scope = {parameter.__name__: parameter for parameter in getattr(cls, "__type_params__", ())}
    hints = typing.get_type_hints(cls, localns=scope or None, include_extras=True)
    return {
        name: hint for name, hint in hints.items() if typing.get_origin(hint) is not typing.ClassVar
    }


def _array_size(annotation: object) -> int:
    match typing.get_origin(annotation), typing.get_args(annotation):
        case typing.Literal, (int(size),):
            return size
    raise StorageTypeError(f"the size of an Array is written typing.Literal[n], not {annotation!r}")


def _refusal(annotation: object, origin: object) -> StorageTypeError | UnsupportedError:
    shown = annotation.__name__ if isinstance(annotation, type) else repr(annotation)
    shown = shown.replace(f"{Width.__module__}.", "")
    if origin in (Indirection, VLA):
        unsupported(f"chainjig does not model {shown} in storage. Use a DynArray or bytes.")
    if origin in (Array, DynArray, TreeMap):
        advice = "give its type arguments, as in DynArray[str] or TreeMap[str, u256]"
    elif isinstance(origin, type) and origin in _INSTEAD_OF:
        advice = _INSTEAD_OF[origin]
    elif isinstance(annotation, type) and annotation is not Any:
        advice = "the class is not marked for storage; decorate it with @allow_storage"
    else:
        advice = (
            "use a sized integer, bigint, bool, str, bytes, float, Address, datetime, DynArray, "
            "Array, TreeMap or an @allow_storage class"
        )
    return StorageTypeError(f"{shown} cannot be stored: {advice}")


_OUTSIDE_CONTRACTS = LayoutTable()


def layouts() -> LayoutTable:
    """Give the running contract's table, or the one for classes that tests define or import."""
    host = RUNNING.get()
    return _OUTSIDE_CONTRACTS if host is None else host.layouts


def inmem_allocate(annotation: object, /, *args: object, **kwargs: object) -> object:
    """Make a value of a storage type in memory. A record's constructor gets the arguments."""
    layout = layouts().resolve(annotation, {})
    value = layout.load(Region(), 0)
    if isinstance(layout, DynArrayLayout | ArrayLayout):
        # The chain passes the arguments to the annotation's constructor, which needs just one.
        if len(args) != 1 or kwargs:
            raise TypeError(
                f"the chain cannot inmem_allocate a {layout.name} like this: give [] as the "
                "second argument, whose items it ignores, or use a list in its place"
            )
        return value
    if isinstance(layout, RecordLayout):
        type(value).__init__(value, *args, **kwargs)
    elif args or kwargs:
        raise TypeError(f"inmem_allocate({layout.name}) takes no further arguments")
    return value


def copy_to_memory(value: object, /) -> object:
    """Give a copy in memory of a stored record or TreeMap, which a nondet block can capture."""
    place = place_of(value)
    if place is None or isinstance(value, DynArray | Array):
        refusal = KeyError if running_v02() else AssertionError
        raise refusal(
            f"copy_to_memory takes a record or a TreeMap, not a {type(value).__name__}. "
            "To copy an array, use list(...)"
        )
    return place[2].in_memory(value)
