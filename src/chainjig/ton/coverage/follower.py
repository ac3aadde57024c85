"""Runs code again with the place of each instruction in its log, and notes what ran.

The test's own run is left as it is, so measuring cannot change what the test sees.
"""

import functools
import re
from collections.abc import Callable, Iterator

from chainjig.core.cache import digest
from chainjig.core.run import Run, current_run
from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.raw import RawCell, Reader
from chainjig.ton.coverage.tracer import Credit, Sightings, Tracer
from chainjig.ton.tolk.compiled import Compiled, MeasuredBuilds
from chainjig.ton.tolk.source_map import source_map_of
from chainjig.ton.tvm.config import Config, params_in
from chainjig.ton.tvm.emulator import LOG_WITH_PLACES, LONGEST_LOG, Emulator
from chainjig.ton.tvm.log import HASH_DIGITS
from chainjig.ton.tvm.machine import Job

_CHILD_ENDED = re.compile(r"^Child VM finished.*\n?", re.MULTILINE)
_MOST_KNOWN = 4096
#: The log of this much gas fits in what the emulator keeps.
_GAS_OF_A_WINDOW = 60_000
_OVERLAP = 2_000
_GAS_PARAMS, _FLAT_TAG = (20, 21), 0xD1


class _Followed:
    """The part of a run that keeps what has been worked out about its builds and logs."""

    def __init__(self, run: Run) -> None:
        self.builds, self.coverage = run.part(MeasuredBuilds).by_hash, run.coverage
        self.sightings_of = functools.lru_cache(maxsize=64)(self._sightings_of)
        #: What each log came to. A log has no values in it, so one path always gives one text.
        self.credits: dict[tuple[Compiled | None, str], Credit] = {}

    def _sightings_of(self, build: Compiled) -> Sightings | None:
        try:
            if not isinstance(found := source_map_of(build), str):
                return Sightings(found, build.sources)
        except RecursionError:
            found = "it nests too deeply"
        self.coverage.unmeasured |= dict.fromkeys(build.sources, found)
        return None


class Follower:
    """Takes the log of one call of the emulator in pieces. `compiled` is what ran, if known."""

    def __init__(self, compiled: Compiled | None) -> None:
        self._entry = compiled.entry if compiled else ""
        self._known = current_run().part(_Followed)
        self._tracer: Tracer | None = None

    def _build_at(self, cell: str) -> Compiled | None:
        if (builds := self._known.builds.get(cell)) is None:
            return None
        # Sources that differ only in their names and comments have the same code.
        return builds.get(self._entry) or [*builds.values()][-1]

    def _sightings_at(self, cell: str) -> Sightings | None:
        return self._known.sightings_of(build) if (build := self._build_at(cell)) else None

    def feed(self, log: str, *, is_last: bool) -> None:
        *whole, rest = _CHILD_ENDED.split(log)
        for piece in [*whole, rest] if is_last else whole:
            for path, arc in self._ended(piece):
                self._known.coverage.arcs.setdefault(path, set()).add(arc)
        if not is_last:
            self._tracer = self._tracer or Tracer(self._sightings_at)
            self._tracer.feed(rest)

    def _ended(self, log: str) -> Credit:
        tracer, self._tracer = self._tracer, None
        if tracer is not None:
            tracer.feed(log)
            return tracer.finish()
        roots = dict.fromkeys(re.findall(rf"hash: (\w{{{HASH_DIGITS}}})\w+ offset: 0\n", log))
        key = next(filter(None, map(self._build_at, roots)), None), digest(log.encode())
        if (credit := self._known.credits.get(key)) is None:
            if len(self._known.credits) >= _MOST_KNOWN:
                self._known.credits.clear()
            (tracer := Tracer(self._sightings_at)).feed(log)
            credit = self._known.credits[key] = tracer.finish()
        return credit


def follow_transaction(
    emulator: Emulator, job: Job, gas_used: int, log: str | None, compiled: Compiled | None
) -> None:
    """Note what a transaction ran. `log` is its own, if that has the places."""

    def log_of(job: Job) -> str:
        return emulator.run_transaction(job, LOG_WITH_PLACES).log

    log, follower = log or log_of(job), Follower(compiled)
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
    flat = 8 + 2 * 64 if Reader(prices).starts_with(_FLAT_TAG, 8) else 0
    shift = prices.size - flat - 8 - 2 * 64
    return RawCell(prices.bits & ~((1 << 64) - 1 << shift) | gas << shift, prices.size)
