"""Refuses a run in which an instruction gave another result than it does on mainnet.

These are the changes to the TVM in versions 13 and 14 (doc/GlobalVersions.md in the ton
repository) that an older emulator lacks. A plain log shows whether a run may have met one. Only
then is the run repeated with the stack in its log, which shows whether it did.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from chainjig.core.errors import UnsupportedError
from chainjig.core.run import Run, current_run
from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.raw import RawCell

#: The last version that changed an instruction.
LAST_CHANGE = 14
#: The size of a log that is small enough to keep, and quick to search.
SHORT_LOG = 2**16
_SHIFTS = r"[LR]SHIFT \d|SHR/MOD"
_SAVES = "SETCONTCTR|SETRETCTR|SETALTCTR|SAVECTR|SAVEALTCTR"
_SUSPECTS = (
    r"CHKSIGN|ECRECOVER|RIST255_MUL\b|SENDMSG"
    r"|(?:POW2|SHR/MOD).*\nhandling exception code 5"
    rf"|(?:{_SAVES}).*\n+handling exception code 7: invalid value type for"
)
#: Words of which each suspect has one. Looking for them is much quicker than the pattern.
_HINTS = "CHKSIGN", "ECRECOVER", "RIST255", "SENDMSG", "exception code 5:", "control register"
_QUIET_WORD = re.compile(
    r"\b(?:PUSHNAN|QUIET|Q(?:ADD|SUB|NEGATE|INC|DEC|MUL|DIV|MOD|[LR]SHIFT|POW2|U?FITS|ABS)\w*)\b"
)
_QUIET_PREFIX = 0xB7
_WEAK_KEYS = "0", str(1 << 248)
_GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493


class QuietCode:
    """The part of a run that knows whether any source had quiet arithmetic, which makes NaN.

    The log spells a quiet instruction like the plain one, and shifts are too common to look at all.
    """

    def __init__(self, run: Run) -> None:
        self.is_present = False

    def look_at(self, sources: Iterable[str]) -> None:
        """Take note of any quiet instruction that some sources name."""
        self.is_present = self.is_present or any(map(_QUIET_WORD.search, sources))


def refusal(version: int, what: str) -> UnsupportedError:
    """Make the error for a run that did `what`, and so met a rule of a later version."""
    return UnsupportedError(
        f"{what}. That rule came with TVM {version}, and this emulator lacks it, so the result "
        "here would not be mainnet's. Put a newer @ton/sandbox in node_modules, or see "
        "docs/ton/fees-and-versions.md."
    )


def suspects(log: str) -> list[re.Match[str]]:
    """Find the instructions in a log that may have met a later rule."""
    has_nan, has_hints = _recalled_hints_in(log) if len(log) <= SHORT_LOG else _hints_in(log)
    if has_nan or current_run().part(QuietCode).is_present:
        return list(re.finditer(f"\nexecute ({_SUSPECTS}|{_SHIFTS})", log))
    if has_hints:
        return list(re.finditer(f"\nexecute ({_SUSPECTS})", log))
    return []


def _hints_in(log: str) -> tuple[bool, bool]:
    """Tell whether a log has NaN, and any of the hints."""
    return "NAN\n" in log, any(hint in log for hint in _HINTS)


#: `_hints_in` with a cache, as runs that go the same way have the same log.
_recalled_hints_in = functools.lru_cache(maxsize=32)(_hints_in)


class _Step(NamedTuple):
    """One instruction, in a log with stacks."""

    text: str
    cell: str
    offset: int
    #: The ends of the stack. `after` is empty if the instruction threw.
    before: list[str]
    after: list[str]
    thrown: bool


class Inspection:
    """A check of one run's suspect instructions. `inputs` are all the BOCs that it was given."""

    def __init__(self, version: int, inputs: Iterable[str], is_point: Callable[[int], bool]):
        self._version, self._inputs, self._is_point = version, inputs, is_point

    def check(self, log: str) -> None:
        """Raise UnsupportedError if a log with stacks shows a result other than mainnet's."""
        for step in _steps(log):
            version, what = self._difference(step, log) or (0, "")
            if what and version <= self._version:
                raise refusal(version, what)

    def _difference(self, step: _Step, log: str) -> tuple[int, str] | None:
        name, before, after = step.text.split()[0], step.before, step.after
        if name == "POW2" and self._is_quiet(step):
            return 13, "QPOW2 threw for a number out of range, where mainnet gives NaN"
        if name == "SHR/MOD" and step.thrown and self._is_quiet(step):
            return 14, "A quiet shift threw for a count out of range, where mainnet gives NaN"
        if re.match(_SAVES, name):
            return 14, f"{name} threw for a register that was already saved, which mainnet allows"
        if name == "RIST255_MUL" and self._multiplies_otherwise(step):
            return 14, "RIST255_MUL met the identity or an invalid point, which mainnet tells apart"
        if not after:
            return None
        if name.startswith("CHKSIGN") and before[-1] in _WEAK_KEYS and after[-1] == "-1":
            return 14, f"{name} passed for the key zero or the identity, which mainnet rejects"
        if name == "ECRECOVER" and before[-3] in ("27", "28"):
            return 14, f"ECRECOVER was given v = {before[-3]}, which mainnet takes for 0 or 1"
        if name == "SENDMSG" and self._stated_fee(before[-2], log) == int(after[-1]) != 0:
            return 14, "SENDMSG gave the fee that is written in the message, which mainnet ignores"
        if re.match(_SHIFTS, step.text) and _shifts_nan(step):
            return 14, "A shift made a number of NaN, where mainnet keeps NaN or throws"
        return None

    def _multiplies_otherwise(self, step: _Step) -> bool:
        operands = step.before[-2:]
        if "NaN" in operands:
            return not step.thrown
        if len(operands) < 2 or not all(text.lstrip("-").isdigit() for text in operands):
            return False
        point, factor = map(int, operands)
        if factor % _GROUP_ORDER:
            return point == 0
        return point != 0 and not self._is_point(point)

    @functools.cached_property
    def _cells(self) -> dict[str, RawCell]:
        """Every cell of the inputs, by its hash as the log spells it."""
        from chainjig.ton.cells.bridge import cells_by_hash

        roots = (from_base64(boc) for boc in self._inputs if boc)
        found = (pair for root in roots for pair in cells_by_hash(root).items())
        return {f"{name:064X}": cell for name, cell in found}

    def _is_quiet(self, step: _Step) -> bool:
        cell = self._cells.get(step.cell)
        return cell is not None and cell.bits >> cell.size - step.offset - 8 & 0xFF == _QUIET_PREFIX

    def _stated_fee(self, entry: str, log: str) -> int | None:
        """Give the forward fee in a message that the run was given, or that it built."""
        from chainjig.ton.cells.headers import read_header

        cell = self._cells.get(entry[2:-1])
        if cell is None:
            # The first stack that has the cell follows the last one that has its builder.
            end = log.rfind(" ] \n", 0, log.find(entry))
            built = re.match(r"BC\{\w{4}(\w*)\}", log[log.rfind(" ", 0, end) + 1 : end])
            cell = RawCell.of_bytes(bytes.fromhex(built[1]), RawCell()) if built else RawCell()
        header = read_header(cell)
        return header.forward_fee if header else None


def _shifts_nan(step: _Step) -> bool:
    """Tell whether NaN was an operand, and a result is a number."""
    operands = results = 1
    if form := re.match(r"SHR/MOD (\d+),(-?\d+)", step.text):
        kind, count_on_stack = int(form[1]) >> 2, form[2] == "-1"
        if count_on_stack:
            operands += 1
        # Kind 0 also adds a number, and kinds 0 and 3 give a quotient and a remainder.
        if kind == 0:
            operands += 1
        if kind in (0, 3):
            results = 2
    return "NaN" in step.before[-operands:] and set(step.after[-results:]) != {"NaN"}


def _steps(log: str) -> Iterator[_Step]:
    for found in suspects(log):
        start = log.rfind("stack: [", 0, found.start())
        place = re.search(r" \] \ncode cell hash: (\w+) offset: (\d+)", log[start : found.start()])
        if start < 0 or place is None:
            continue
        end = log.find("\n", found.start() + 1)
        thrown = log[end : end + 30].lstrip().startswith("handling exception")
        following = log.find(" ] \n", end)
        after = [] if thrown or following < 0 else _top(log[end:following])
        before = _top(log[start : start + place.start()])
        yield _Step(log[found.start(1) : end], place[1], int(place[2]), before, after, thrown)


def _top(stack: str) -> list[str]:
    """Give the last words of a stack. A slice is several, but these operands are one each."""
    return stack.rpartition("stack: [")[2].rsplit(None, 4)[-4:]
