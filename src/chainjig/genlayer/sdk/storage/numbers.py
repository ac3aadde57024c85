"""numpy's numbers and arrays in storage. Only a contract that has loaded numpy imports this."""

import math
import typing
from typing import Any

import numpy

from chainjig.genlayer.sdk.host import running_v02
from chainjig.genlayer.sdk.storage.cells import Region
from chainjig.genlayer.sdk.storage.scalars import Scalar

_STORABLE = "uint8 uint16 uint32 uint64 int8 int16 int32 int64 float32 float64".split()


class NumpyLayout(Scalar[Any]):
    """A number, or an array of a fixed shape. Its cell holds the bytes, so a read gives a copy."""

    def __init__(self, kind: type, shape: tuple[int, ...]) -> None:
        self._kind, self._shape = numpy.dtype(kind), shape
        name = f"ndarray[{shape}, {self._kind}]" if shape else f"numpy.{self._kind}"
        super().__init__(name, bytes(self._kind.itemsize * math.prod(shape)))

    def convert(self, value: Any) -> bytes:
        """Give a value's bytes. A wrong type, dtype or size raises what the chain raises."""
        if not self._shape:
            if type(value) is not self._kind.type:
                raise TypeError(self._refusal(value, f"; convert it with {self.name}(...)"))
        elif not hasattr(value, "dtype"):
            raise self._wrong_type(value, "dtype", "; convert it with numpy.array(...)")
        elif value.dtype != self._kind:
            refusal = AssertionError if running_v02() else TypeError
            raise refusal(f"cannot store an array of {value.dtype} as {self.name}: use astype")
        elif value.nbytes != len(self.zero):
            misfit = AssertionError if running_v02() else ValueError
            raise misfit(f"cannot store {value.size} numbers as {self.name}")
        return bytes(value.tobytes())

    def load(self, region: Region, at: int) -> Any:
        """Give a copy of the stored number or array."""
        return self._value(super().load(region, at))

    def in_memory(self, value: object) -> Any:
        """Give a checked copy of a number or an array."""
        return self._value(self.convert(value))

    def _value(self, raw: bytes) -> Any:
        numbers = numpy.frombuffer(raw, self._kind)
        return numbers.reshape(self._shape).copy() if self._shape else numbers[0]


def numpy_layout(annotation: object) -> NumpyLayout | None:
    """Lay out `numpy.float32`, or `ndarray[tuple[Literal[3]], dtype[float32]]` and their kin."""
    kind: Any = annotation
    shape: list[object] = []
    if typing.get_origin(annotation) is numpy.ndarray and len(typing.get_args(annotation)) == 2:
        sizes, dtype = typing.get_args(annotation)
        shape = [next(iter(typing.get_args(size)), None) for size in typing.get_args(sizes)]
        kind = next(iter(typing.get_args(dtype)), None) if shape else None
    known = [size for size in shape if type(size) is int and size > 0]
    if known != shape or kind not in [getattr(numpy, name) for name in _STORABLE]:
        return None
    return NumpyLayout(kind, tuple(known))
