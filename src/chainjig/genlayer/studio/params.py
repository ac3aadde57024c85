"""Readers of JSON-RPC parameters. Each raises an InputError that names the parameter's role."""

import re
from contextlib import suppress

from chainjig.core.errors import InputError, shorten, shown
from chainjig.genlayer.sdk.address import Address


def _refusal(role: str, wanted: str, given: object) -> InputError:
    # A private key, put where an address belongs, must not come back.
    text = re.sub(r"[0-9a-fA-F]{64,}", lambda run: f"<{len(run[0])} digits>", shown(given, 1000))
    return InputError(f"{role} must be {wanted}, not {shorten(text, 80)}.")


def address(given: object, role: str = "The address") -> Address:
    """Read an address from `0x` and 40 hex digits."""
    if not isinstance(given, str) or not re.fullmatch(r"0x[0-9a-fA-F]{40}", given):
        raise _refusal(role, "0x and 40 hex digits", given)
    return Address(given)


def hash_of(given: object) -> str:
    """Read a transaction's hash, and give it in lower case with `0x`."""
    if not isinstance(given, str) or not re.fullmatch(r"(0x)?[0-9a-fA-F]{64}", given):
        raise _refusal("A transaction's hash", "0x and 64 hex digits", given)
    return f"0x{given[-64:].lower()}"


def data(given: object, role: str) -> bytes:
    """Read bytes from hex text, with or without `0x`."""
    if isinstance(given, str):
        with suppress(ValueError):
            return bytes.fromhex(given.removeprefix("0x"))
    raise _refusal(role, "hex text", given)


def amount(given: object, role: str) -> int:
    """Read a u256 from a JSON number, or from decimal or `0x` text."""
    number = given
    if isinstance(given, str) and re.fullmatch(r"0x[0-9a-fA-F]{1,64}|[0-9]{1,78}", given):
        number = int(given, 16 if given.startswith("0x") else 10)
    elif isinstance(given, float) and given.is_integer():
        # JavaScript writes a large number with an exponent.
        number = int(given)
    if type(number) is not int or not 0 <= number < 1 << 256:
        raise _refusal(role, "a whole number from 0 to 2**256 - 1", given)
    return number


def seconds(given: object, role: str) -> float:
    """Read a number of seconds that is not negative."""
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 <= given < 10**12:
        raise _refusal(role, "a number of seconds", given)
    return float(given)
