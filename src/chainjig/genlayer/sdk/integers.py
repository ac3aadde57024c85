"""The sized integer names. They only label an int: the range is checked when one is stored."""

import typing
from collections.abc import Callable
from typing import Annotated, NamedTuple


class Width(NamedTuple):
    """The size and signedness of an integer type."""

    #: The number of bits, or None for `bigint`.
    bits: int | None
    signed: bool

    @property
    def name(self) -> str:
        """The type's name in a contract, such as `u256`."""
        return "bigint" if self.bits is None else f"{'i' if self.signed else 'u'}{self.bits}"

    @property
    def bounds(self) -> tuple[int, int] | None:
        """The least and the greatest value."""
        if self.bits is None:
            return None
        least = -(1 << self.bits - 1) if self.signed else 0
        return least, least + (1 << self.bits) - 1


WIDTHS = [Width(bits, signed) for signed in (False, True) for bits in range(8, 257, 8)]
WIDTHS.append(Width(None, signed=True))

# u8("7") is "7" in v0.2, where the names are NewTypes, and 7 in v0.3, where they are aliases.
new_type: Callable[[str, type], object] = typing.NewType
V02_INTEGERS: dict[str, object] = {width.name: new_type(width.name, int) for width in WIDTHS}
V03_INTEGERS: dict[str, object] = {width.name: Annotated[int, width] for width in WIDTHS}

# Pickle finds a NewType by its name in the module that made it.
globals().update(V02_INTEGERS)

_WIDTH_OF = {names[width.name]: width for names in (V02_INTEGERS, V03_INTEGERS) for width in WIDTHS}


def width_of(annotation: object) -> Width | None:
    """Give the width of a sized integer type or `bigint`, and None for any other annotation."""
    return _WIDTH_OF.get(annotation) if isinstance(annotation, typing.Hashable) else None
