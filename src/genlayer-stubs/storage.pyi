from typing import Any, Generic, Protocol

from genlayer._values import T
from genlayer.py.storage import ROOT_SLOT_ID as ROOT_SLOT_ID
from genlayer.py.storage import VLA as VLA
from genlayer.py.storage import Array as Array
from genlayer.py.storage import DynArray as DynArray
from genlayer.py.storage import Indirection as Indirection
from genlayer.py.storage import Root as Root
from genlayer.py.storage import Slot as Slot
from genlayer.py.storage import TreeMap as TreeMap
from genlayer.py.storage import copy_to_memory as copy_to_memory
from genlayer.py.storage import inmem_allocate as inmem_allocate

def allow(cls: type[T]) -> type[T]: ...

class Comparable(Protocol):
    def __lt__(self, other: Any, /) -> bool: ...

class Pickled(Generic[T]):
    def load(self) -> T: ...
    def store(self, value: T, /) -> None: ...
