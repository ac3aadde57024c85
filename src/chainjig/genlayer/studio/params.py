"""Checks the parameters of JSON-RPC calls."""

import re
from typing import Any

from chainjig.core.errors import InputError, shorten
from chainjig.genlayer.sdk.address import Address


def _refusal(role: str, wanted: str, given: Any) -> InputError:
    # A private key, put where an address belongs, must not come back.
    shown = re.sub(r"[0-9a-fA-F]{64,}", lambda run: f"<{len(run[0])} digits>", repr(given))
    return InputError(f"{role} must be {wanted}, not {shorten(shown, 80)}.")


def address(given: Any, role: str = "The address") -> Address:
    if not isinstance(given, str) or not re.fullmatch(r"0x[0-9a-fA-F]{40}", given):
        raise _refusal(role, "0x and 40 hex digits", given)
    return Address(given)


def hash_of(given: Any) -> str:
    if not isinstance(given, str) or not re.fullmatch(r"(0x)?[0-9a-fA-F]{64}", given):
        raise _refusal("A transaction's hash", "0x and 64 hex digits", given)
    return f"0x{given[-64:].lower()}"


def data(given: Any, role: str) -> bytes:
    try:
        return bytes.fromhex(given.removeprefix("0x"))
    except (AttributeError, ValueError):
        raise _refusal(role, "hex text", given) from None


def amount(given: Any, role: str) -> int:
    number = given
    if isinstance(given, str) and re.fullmatch(r"0x[0-9a-fA-F]{1,64}|[0-9]{1,78}", given):
        number = int(given, 16 if given.startswith("0x") else 10)
    elif isinstance(given, float) and given.is_integer():
        # JavaScript writes a large number with an exponent.
        number = int(given)
    if type(number) is not int or not 0 <= number < 1 << 256:
        raise _refusal(role, "a whole number from 0 to 2**256 - 1", given)
    return number


def seconds(given: Any, role: str) -> float:
    if type(given) not in (int, float) or not 0 <= given < 10**12:
        raise _refusal(role, "a number of seconds", given)
    return float(given)
