"""`gl.storage.Root`: a contract's code, and who may replace it.

Rules: genvm-manager, docs/website/src/spec/04-contract-interface/04-upgradability.rst.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, NoReturn, TypeVar

from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.host import current, forbidden, running_v02, unsupported
from chainjig.genlayer.sdk.integers import Width
from chainjig.genlayer.sdk.storage.cells import Region
from chainjig.genlayer.sdk.storage.resolve import VLA
from chainjig.genlayer.sdk.storage.scalars import SCALARS, Integer, Scalar

T = TypeVar("T")

ROOT_SLOT_ID = bytes(32)

#: The cells of an account's root region. The numbers are also the chain's byte offsets.
CODE, LOCKED_SLOTS, UPGRADERS = 1, 2, 3


def _unmodelled(name: str) -> property:
    """Make a member of the real SDK that chainjig refuses to read or set."""

    def refuse(owner: object, value: object = None) -> NoReturn:
        unsupported(f"chainjig does not model {name}. Use the contract's own typed fields.")

    return property(refuse, refuse)


class Slot:
    """The id of a slot. Its bytes are not modelled."""

    def __init__(self, slot_id: bytes) -> None:
        self.id = slot_id

    def indirect(self, offset: int, /) -> "Slot":
        """Give the slot that hangs from this one at a byte offset."""
        return Slot(hashlib.sha3_256(self.id + offset.to_bytes(4, "little")).digest())

    def as_int(self) -> int:
        """Give the slot's id as a little-endian number."""
        return int.from_bytes(self.id, "little")

    read = write = cast = manager = _unmodelled("the raw bytes of slots")


_ROOT = Slot(ROOT_SLOT_ID)
_SLOTS = {cell: _ROOT.indirect(cell) for cell in (CODE, LOCKED_SLOTS, UPGRADERS)}
DEFAULT_LOCKS = tuple(slot.as_int() for slot in (_ROOT, *_SLOTS.values()))


class _RootList(VLA[T]):
    """One of the root's lists, kept whole in one cell."""

    def __init__(self, region: Region, cell: int, item: Scalar[T], *, locked: bool) -> None:
        self._region, self._cell, self._item, self._locked = region, cell, item, locked

    def _items(self) -> Sequence[T]:
        return self._region.read(self._cell, ())

    def _replace(self, items: Iterable[T]) -> None:
        if self._locked:
            raise forbidden("this slot is locked, and the sender is not among the upgraders")
        checked: tuple[Any, ...] = tuple(map(self._item.convert, items))
        if self._cell == LOCKED_SLOTS and not set(checked) <= set(DEFAULT_LOCKS):
            unsupported("chainjig models locks on the root, the code and the root's lists only.")
        self._region.write(self._cell, bytes(checked) if self._cell == CODE else checked)

    def _position(self, index: int) -> int:
        if not 0 <= index < len(self):
            raise IndexError(f"index out of range: {index}, in a list of {len(self)}")
        return index

    def __len__(self) -> int:
        return len(self._items())

    def __iter__(self) -> Iterator[T]:
        yield from self._items()

    def __getitem__(self, index: int) -> T:
        return self._items()[self._position(index)]

    def __setitem__(self, index: int, value: T) -> None:
        items = list(self)
        items[self._position(index)] = value
        self._replace(items)

    def append(self, value: T) -> None:
        self._replace([*self, value])

    def extend(self, values: Iterable[T]) -> None:
        # Despite its name, v0.2's `extend` drops what was there.
        self._replace(values if running_v02() else [*self, *values])

    def assign(self, values: Iterable[T]) -> None:
        self._replace(values)

    def truncate(self, to: int = 0) -> None:
        if to > len(self):
            raise IndexError(f"cannot truncate a list of {len(self)} to {to}")
        self._replace(self._items()[:to])

    def slot(self) -> Slot:
        return _SLOTS[self._cell]


class _Pointer(Generic[T]):
    def __init__(self, target: _RootList[T]) -> None:
        self._target = target

    def get(self) -> _RootList[T]:
        return self._target

    def slot(self) -> Slot:
        return self._target.slot()

    set = _unmodelled("replacing one of the root's lists whole")


class Root:
    """A contract's root slot: its `code`, its `locked_slots` and its `upgraders`."""

    def __init__(self, region: Region, sender: Address, *, deploying: bool) -> None:
        """Open the root for a sender.

        This happens once a transaction, before any change, as locks hold as they stood at its
        start.
        """
        exempt = deploying or sender in region.get(UPGRADERS, ())
        locks = () if exempt else region.get(LOCKED_SLOTS, ())

        def pointer(cell: int, item: Scalar[T]) -> _Pointer[T]:
            return _Pointer(_RootList(region, cell, item, locked=_SLOTS[cell].as_int() in locks))

        self.code = pointer(CODE, Integer(Width(8, signed=False)))
        self.locked_slots = pointer(LOCKED_SLOTS, Integer(Width(256, signed=False)))
        self.upgraders = pointer(UPGRADERS, SCALARS[Address])

    @staticmethod
    def get() -> "Root":
        """Give the running contract's root."""
        return current().root()

    def slot(self) -> Slot:
        """Give the root's own slot, whose id is all zeros."""
        return _ROOT

    get_contract_instance = contract_instance = _unmodelled("the root's view of the contract")
    get_permission = set_permission = permissions = _unmodelled("the root's permissions")
    get_vacant_slot = code_slot = major = MANAGER = _unmodelled("the root's raw slots")

    def get_resolved_code(self) -> _RootList[int]:
        """Give the bytes of the contract's code, as a list."""
        return self.code.get()

    def lock_default(self) -> None:
        """Lock the root, the code and the root's two lists against all but the upgraders."""
        for lock in DEFAULT_LOCKS:
            self.locked_slots.get().append(lock)
