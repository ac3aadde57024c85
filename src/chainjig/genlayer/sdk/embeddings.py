"""`genlayer_embeddings`: a store of vectors, and the model that turns a text into one.

The store measures every entry, which gives the same neighbours as the chain's index does.
"""

import functools
from collections.abc import Callable, Iterator
from types import GenericAlias
from typing import Any, ClassVar

import numpy

from chainjig.genlayer.sdk.host import current, running_v03
from chainjig.genlayer.sdk.integers import V03_INTEGERS
from chainjig.genlayer.sdk.nondet import checked_text
from chainjig.genlayer.sdk.storage.arrays import DynArray
from chainjig.genlayer.sdk.storage.layout import allow_storage
from chainjig.genlayer.sdk.storage.resolve import StorageTypeError
from chainjig.genlayer.sdk.storage.tree_map import TreeMap
from chainjig.genlayer.sdk.wire import Embedding

#: The only model that the chain's runner has.
MODEL = "all-MiniLM-L6-v2"
#: The type of a numpy array. Users need numpy only for this module, so numpy's types are not used.
Vector = Any


def SentenceTransformer(model: str) -> Callable[[str], Vector]:  # noqa: N802 - the SDK's name
    """Give the function that turns a text into its vector. An unknown model raises KeyError."""
    if model != MODEL:
        raise KeyError(f"{model!r}: the chain's only model is {MODEL}")
    return functools.partial(_embed, model)


def _embed(model: str, text: str) -> Vector:
    numbers = current().embed(Embedding(model, checked_text("the text to embed", text)))
    return numpy.array(numbers, numpy.float32)


class Distance:
    """The base of a metric, which is called with two vectors."""

    def __call__(self, left: Vector, right: Vector) -> Any:
        """Give the distance between two vectors."""
        raise NotImplementedError


class _OfGap(Distance):
    """A metric that depends only on the difference of the vectors."""

    def _measure(self, gap: Vector) -> Any:
        raise NotImplementedError

    def __call__(self, left: Vector, right: Vector) -> Any:
        return self._measure(abs(left - right).ravel())

    def batch(self, rows: Vector, point: Vector) -> Vector:
        """Give the distance of each row from `point`."""
        return self._measure(abs(rows - point))


@allow_storage
class EuclideanDistanceSquared(_OfGap):
    """The sum of the squared differences between two vectors."""

    def _measure(self, gap: Vector) -> Any:
        return numpy.square(gap).sum(axis=-1)


@allow_storage
class EuclideanDistance(_OfGap):
    """The straight-line distance between two vectors."""

    def _measure(self, gap: Vector) -> Any:
        return numpy.square(gap).sum(axis=-1) ** 0.5


@allow_storage
class ManhattanDistance(_OfGap):
    """The sum of the absolute differences between two vectors."""

    def _measure(self, gap: Vector) -> Any:
        return gap.sum(axis=-1)


@allow_storage
class ChebyshevDistance(_OfGap):
    """The greatest absolute difference between two vectors."""

    def _measure(self, gap: Vector) -> Any:
        return gap.max(axis=-1)


@allow_storage
class _CosineDistance(Distance):
    """The metric of a store that names none."""

    def __call__(self, left: Vector, right: Vector) -> Any:
        # In double precision, equal vectors are exactly 0 apart whichever BLAS numpy has.
        a, b = left.astype(float), numpy.asarray(right, float)
        return numpy.result_type(left, numpy.float32).type(1 - a @ b / (a @ a * (b @ b)) ** 0.5)


#: The runners that have these metrics give a distance as a Python float.
_AS_FLOAT = (EuclideanDistance, ManhattanDistance, ChebyshevDistance)


class VecDBElement:
    """A view of one entry. Only an entry that `knn` found has a `distance`."""

    __class_getitem__: ClassVar[Any] = classmethod(GenericAlias)

    def __init__(self, store: "VecDB", id: int, distance: Any = None) -> None:
        self._store, self.id, self.distance = store, id, distance

    @property
    def key(self) -> Vector:
        """The entry's vector."""
        return self._store._vectors[self.id]

    @property
    def value(self) -> Any:
        """The value that is stored with the vector. It can be assigned."""
        return self._store._payloads[self.id]

    @value.setter
    def value(self, payload: object) -> None:
        self._store._payloads[self.id] = payload

    def remove(self) -> None:
        """Remove the entry from its store. A later insert reuses its id."""
        self._store._vacant[self.id] = None

    def __repr__(self) -> str:
        return f"VecDB.Element(id={self.id}, value={self.value!r}, distance={self.distance})"


class VecDB:
    """A storage field of the type `VecDB[number, Literal[size], value]`, perhaps with a metric."""

    __class_getitem__: ClassVar[Any] = classmethod(GenericAlias)
    Id, Element = int, VecDBElement

    _vectors: DynArray[Vector]
    _payloads: DynArray[object]
    #: The ids of removed entries, which later ones take, the lowest first.
    _vacant: TreeMap[int, None]
    _metric: Distance

    @staticmethod
    def __storage_fields__(*arguments: object) -> dict[str, object]:
        """Give the types of the fields, for the type arguments of an annotation."""
        if len(arguments) != 4 and (len(arguments) != 3 or running_v03()):
            raise StorageTypeError(
                "write VecDB[np.float32, typing.Literal[384], Value, EuclideanDistance]. Only "
                "v0.2 may leave the metric out"
            )
        number, size, payload, metric = (*arguments, _CosineDistance)[:4]
        vector = GenericAlias(
            numpy.ndarray, (GenericAlias(tuple, size), GenericAlias(numpy.dtype, number))
        )
        return {
            "_vectors": GenericAlias(DynArray, vector),
            "_payloads": GenericAlias(DynArray, payload),
            "_vacant": GenericAlias(TreeMap, (V03_INTEGERS["u32"], None)),
            "_metric": metric,
        }

    def __len__(self) -> int:
        return len(self._vectors) - len(self._vacant)

    def __iter__(self) -> Iterator[VecDBElement]:
        return filter(None, map(self.get_by_id_or_none, range(len(self._vectors))))

    def get_by_id_or_none(self, id: int) -> VecDBElement | None:
        """Give the entry with this id, or None."""
        is_present = 0 <= id < len(self._vectors) and id not in self._vacant
        return VecDBElement(self, id) if is_present else None

    def get_by_id(self, id: int) -> VecDBElement:
        """Give the entry with this id, or raise KeyError."""
        if element := self.get_by_id_or_none(id):
            return element
        raise KeyError(f"no element with id {id}")

    def insert(self, key: Vector, val: object) -> int:
        """Add an entry, and give its id."""
        id = next(iter(self._vacant), len(self._vectors))
        self._vacant.pop(id, None)
        self._vectors[id : id + 1] = [key]
        self._payloads[id : id + 1] = [val]
        return id

    def knn(self, v: Vector, k: int) -> Iterator[VecDBElement]:
        """Give the `k` nearest entries, the nearest first. Of equals, the lower id goes first."""
        metric, found = self._metric, []
        for element in self:
            element.distance = metric(element.key, v)
            if isinstance(metric, _AS_FLOAT):
                element.distance = float(element.distance)
            if isinstance(metric, _CosineDistance) or numpy.isfinite(element.distance):
                found.append(element)
        found.sort(key=lambda element: element.distance)
        yield from found[: max(k, 0)]
