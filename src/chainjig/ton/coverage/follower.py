"""Runs code again with the place of each instruction in its log, and notes what ran.

The test's own run is left as it is, so measuring cannot change what the test sees.
"""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from chainjig.core.cache import digest
from chainjig.core.run import current_run
from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.raw import RawCell, Reader
from chainjig.ton.coverage.routes import Credit
from chainjig.ton.coverage.sightings import Marks
from chainjig.ton.coverage.tracer import Tracer
from chainjig.ton.errors import CompileError
from chainjig.ton.tolk.compiler import BUILDS, HASH_DIGITS, Traceable
from chainjig.ton.tvm.config import Config, params_in
from chainjig.ton.tvm.emulator import LOG_WITH_PLACES, LONGEST_LOG, Emulator, Job

_CHILD_ENDED = re.compile(r"^Child VM finished.*\n?", re.MULTILINE)
#: What each log came to. A log has no values in it, so the same path gives the same text.
_KNOWN: dict[tuple[Traceable | None, str], Credit] = {}
_MOST_KNOWN = 4096
#: The log of this much gas fits in what the emulator keeps.
_GAS_OF_A_WINDOW = 60_000
_OVERLAP = 2_000
_GAS_PARAMS, _FLAT_TAG = (20, 21), 0xD1


@functools.lru_cache(maxsize=64)
def _marks_of(build: Traceable) -> Marks | None:
    if build.compiled.abi is None:
        return None
    try:
        marked = build.with_marks()
        if marked.debug and marked.code_hash == build.compiled.code_hash:
            return Marks(marked)
        reason = "the compiler makes other code when it is asked for debug marks"
    except (CompileError, RecursionError) as error:
        reason = f"its debug marks cannot be had ({error})"
    current_run().coverage.unmeasured |= dict.fromkeys(build.compiled.sources, reason)
    return None


class Follower:
    """Takes the log of one call of the emulator in pieces. `entry` is the source, if known."""

    def __init__(self, entry: Path | None) -> None:
        self._entry = entry and entry.absolute().as_posix()
        self._tracer: Tracer | None = None

    def _build_at(self, cell: str) -> Traceable | None:
        # Sources that differ only in their names and comments have the same code.
        builds = BUILDS.get(cell, {})
        return builds.get(self._entry or "") or next(reversed(builds.values()), None)

    def _marks_for(self, cell: str) -> Marks | None:
        return _marks_of(build) if cell in BUILDS and (build := self._build_at(cell)) else None

    def feed(self, log: str, *, is_last: bool) -> None:
        *whole, rest = _CHILD_ENDED.split(log)
        for piece in [*whole, rest] if is_last else whole:
            _note(self._ended(piece))
        if not is_last:
            self._tracer = self._tracer or Tracer(self._marks_for)
            self._tracer.feed(rest)

    def _ended(self, log: str) -> Credit:
        tracer, self._tracer = self._tracer, None
        if tracer is not None:
            tracer.feed(log)
            return tracer.finish()
        roots = dict.fromkeys(re.findall(rf"hash: (\w{{{HASH_DIGITS}}})\w+ offset: 0\n", log))
        key = next(filter(None, map(self._build_at, roots)), None), digest(log.encode())
        if key not in _KNOWN:
            if len(_KNOWN) == _MOST_KNOWN:
                _KNOWN.clear()
            (tracer := Tracer(self._marks_for)).feed(log)
            _KNOWN[key] = tracer.finish()
        return _KNOWN[key]


def _note(credit: Credit) -> None:
    for path, arc in credit:
        current_run().coverage.arcs.setdefault(path, set()).add(arc)


def follow_transaction(
    emulator: Emulator, job: Job, gas_used: int, log: str | None, entry: Path | None
) -> None:
    """`log` is its own, if that has the places."""

    def log_of(job: Job) -> str:
        return emulator.run_transaction(job, LOG_WITH_PLACES).log

    log, follower = log or log_of(job), Follower(entry)
    if len(log) < LONGEST_LOG:
        follower.feed(log, is_last=True)
        return
    for piece in _stitched(_windows(job, gas_used, log_of, log)):
        follower.feed(piece, is_last=False)
    follower.feed("", is_last=True)


def _windows(job: Job, gas_used: int, log_of: Callable[[Job], str], last: str) -> Iterator[str]:
    """The emulator keeps the end of a long log, so the rest is had by running out of gas early."""
    params = params_in(from_base64(job.config))
    for gas in range(_GAS_OF_A_WINDOW, gas_used, _GAS_OF_A_WINDOW):
        limited = {number: _with_gas_limit(params[number], gas) for number in _GAS_PARAMS}
        log = log_of(job._replace(config=Config.of(params | limited).boc))
        yield log[: log.rfind("code cell hash")]
    yield last


def _stitched(windows: Iterator[str]) -> Iterator[str]:
    """In a loop, any place where the texts agree is as good as the true one."""
    end = ""
    for window in windows:
        at = window.rfind(end) if end else -1
        yield window if at < 0 else window[at + len(end) :]
        end = window[-_OVERLAP:]


def _with_gas_limit(prices: RawCell, gas: int) -> RawCell:
    """`GasLimitsPrices` in block.tlb: after any flat part come a tag, the price and the limit."""
    before = (8 + 2 * 64) * Reader(prices).starts_with(_FLAT_TAG, 8) + 8 + 64
    shift = prices.size - before - 64
    return RawCell(prices.bits & ~((1 << 64) - 1 << shift) | gas << shift, prices.size)
