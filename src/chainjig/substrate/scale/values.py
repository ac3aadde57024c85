"""The few values whose Python shape is more than a dict, a list or a number."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from chainjig.core.errors import did_you_mean, printable, shown
from chainjig.substrate.errors import CodecError

IMMORTAL = "00"
#: An extrinsic's lifetime: IMMORTAL, a period and a phase, or a dict with `period` and `current`.
Era = str | tuple[int, int] | Mapping[str, int]

_GENERICS = re.compile(r"T::|(?i:^t::|<T>|<T as (?:Trait|Config)(?:<I>)?>::)|\n")
_CRATES = re.compile(r"^(?:grandpa|session|slashing|limits|beefy_primitives|xcm::opaque)::")
_ALIASES = {
    "()": "Null",
    "vec<u8>": "Bytes",
    "&[u8]": "Bytes",
    "<lookup as staticlookup>::source": "LookupSource",
    "<balance as hascompact>::type": "Compact<Balance>",
    "<blocknumber as hascompact>::type": "Compact<BlockNumber>",
    "<moment as hascompact>::type": "Compact<Moment>",
}


class Text(str):
    """Bytes that are text starting with `0x`, and so must not be read back as hex."""

    __slots__ = ()


class Struct(dict[str, object]):
    """A struct that remembers which fields were `Some(None)`, whose shape is None too."""

    inner_nones: frozenset[str] = frozenset()


class Call(NamedTuple):
    """A call, in the form that the bittensor SDK's bindings have."""

    module: str
    function: str
    params: dict[str, Any]

    @property
    def name(self) -> str:
        """Its pallet and function, such as `Balances.transfer_keep_alive`."""
        return f"{self.module}.{self.function}"


def arguments_of(call: Mapping[str, Any]) -> dict[str, object]:
    """Give a decoded call's arguments by name."""
    return {argument["name"]: argument["value"] for argument in call["call_args"]}


def as_call(decoded: Mapping[str, Any]) -> Call:
    """Give a decoded call as a `Call`, and likewise the calls inside it."""

    def simplify(value: object) -> object:
        if isinstance(value, dict) and "call_hash" in value and "call_args" in value:
            return as_call(value)
        return [simplify(item) for item in value] if isinstance(value, list) else value

    params = {name: simplify(value) for name, value in arguments_of(decoded).items()}
    return Call(decoded["call_module"], decoded["call_function"], params)


def argument_type_name(rust_name: str) -> str:
    """Label an argument's type as Python clients do: `Balance` for `T::Balance`."""
    name = _CRATES.sub("", _GENERICS.sub("", rust_name)).replace("VecDeque<", "Vec<")
    if name.startswith("Box<") and name.endswith(">"):
        name = name[4:-1]
    return _ALIASES.get(name.lower(), name)


def mortal_era(period: int, current: int) -> tuple[int, int]:
    """Give an era's period and phase, rounded as `Era::mortal` in sp-runtime does."""
    period = min(max(1 << (period - 1).bit_length(), 4), 2**16)
    step = max(period >> 12, 1)
    return period, current % period // step * step


def era_birth(era: tuple[int, int], current: int) -> int:
    """Give the number of the block in which an era began, as seen from the block `current`."""
    period, phase = era
    return (max(current, phase) - phase) // period * period + phase


def check_era(period: int, phase: int) -> None:
    """Raise CodecError for a period and a phase that a chain would not decode."""
    if period < 4 or phase >= period:
        raise CodecError(f"an Era cannot have period {period} and phase {phase}")


def unknown(what: str, name: object, known: Collection[str]) -> str:
    """Word the error for a name that is not among those known, with a hint."""
    hint = did_you_mean(name[:200], known) if isinstance(name, str) else ""
    if not hint and 0 < len(known) <= 12:
        hint = f" It has {', '.join(known)}."
    return printable(f"{what} {shown(name)}.{hint}")
