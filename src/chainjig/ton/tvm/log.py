"""Reads the TVM's log: what a run printed, and why it ended."""

import re

from chainjig.core.errors import shorten
from chainjig.ton.cells.raw import show_bits

_MAX_PRINTS, MAX_TEXT = 40, 2000
_UNCAUGHT = re.compile(
    r"^handling exception code \d+: (.*)\ndefault exception .*\n\Z", re.MULTILINE
)
_PRINT = re.compile(
    r"^#DEBUG#: (?:s\d+ = )?(.*?)\n(?=execute |#DEBUG#: |code cell hash|Child VM|unhandled |\Z)",
    re.MULTILINE | re.DOTALL,
)
_SLICE = re.compile(r"CS\{Cell\{[\da-f]{4}([\da-f]*)\} bits: (\d+)\.\.(\d+); refs: [\d.]+\}")


def uncaught_cause(log: str) -> str | None:
    """The TVM's own words for the exception that ended a run."""
    found = _UNCAUGHT.search(log[-500:])
    return found[1] if found else None


def prints(log: str) -> list[str]:
    return _PRINT.findall(log)


def slices_in(dump: str) -> list[str]:
    """As zeros and ones. A slice is logged as its whole cell and a range."""
    return [
        f"{int(data or '0', 16):0{4 * len(data)}b}"[int(start) : int(end)]
        for data, start, end in _SLICE.findall(dump)
    ]


def text_of(dump: str) -> str:
    bits = "".join(slices_in(dump))
    return int(bits or "0", 2).to_bytes((len(bits) + 7) // 8).decode(errors="replace")


def last_prints(dumps: list[str]) -> list[str]:
    """As many as a report has room for."""
    shown = [shorten(show_dump(dump), MAX_TEXT) for dump in dumps[-_MAX_PRINTS:]]
    hidden = len(dumps) - len(shown)
    return [f"({hidden:,} earlier prints)", *shown] if hidden else shown


def show_dump(dump: str) -> str:
    if dump == "()":
        return "null"
    if dump.startswith("CS{") and len(slices := slices_in(dump)) == 1:
        return show_address_bits(slices[0]) if len(slices[0]) == 267 else show_bits(slices[0])
    return dump


def show_address_bits(bits: str) -> str:
    if len(bits) == 267 and bits.startswith("100"):
        workchain = int(bits[3:11], 2) - 256 * int(bits[3])
        return f"{workchain}:{int(bits[11:], 2):064x}"
    if bits.startswith("01"):
        return f"addr_extern {show_bits(bits[11:])}"
    return "addr_none" if bits == "00" else show_bits(bits)
