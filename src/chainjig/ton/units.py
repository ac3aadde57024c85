"""Amounts of TON, which the chain counts in billionths."""

import decimal
from decimal import Decimal

from chainjig.core.errors import InputError, shown

_DIGITS = 9
_EXACT = decimal.Context(prec=80, Emax=80, traps=[decimal.Inexact, decimal.InvalidOperation])


def to_nano(ton: str | int | float | Decimal) -> int:
    """Convert TON to nanotons: `to_nano("0.05")` is 50,000,000.

    Nothing is rounded: an amount with more than nine decimals raises InputError.
    """
    try:
        return int(_EXACT.to_integral_exact(Decimal(str(ton)).scaleb(_DIGITS, _EXACT)))
    except (ArithmeticError, ValueError):
        raise InputError(
            f'to_nano takes an amount with at most {_DIGITS} decimals, such as "0.05", '
            f"not {shown(ton)}."
        ) from None


def from_nano(nano: int) -> str:
    """Spell nanotons as an amount of TON: `from_nano(50_000_000)` is "0.05"."""
    if not isinstance(nano, int):
        raise InputError(f"from_nano takes a whole number of nanotons, not {shown(nano)}.")
    whole, part = divmod(abs(nano), 10**_DIGITS)
    sign = "-" if nano < 0 else ""
    return f"{sign}{whole}.{part:0{_DIGITS}}".rstrip("0").removesuffix(".")
