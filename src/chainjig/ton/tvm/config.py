"""The chain's config: its fees, its limits and the version of its TVM."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from chainjig.core.cache import cached_json, digest
from chainjig.core.errors import InputError, place
from chainjig.core.npm import Package
from chainjig.ton.cells import boc, dictionaries
from chainjig.ton.cells.raw import CellError, RawCell, Reader
from chainjig.ton.packages import NEWEST_TVM, SANDBOX, embedded_base64, hosting
from chainjig.ton.tvm import mainnet
from chainjig.ton.tvm.emulator import GLUE, Emulator, Job
from chainjig.ton.tvm.instructions import LAST_CHANGE

_SNAPSHOT = "dist/config/defaultConfig.js"
#: The version of a cache entry. Raise it with any change to what `Config` holds.
_ENTRY_FORMAT = 5
_VERSION_PARAM, _VERSION_TAG = 8, 0xC4
_GAS_PARAMS, _FLAT_TAG, _LONGER_GAS_TAG = (20, 21), 0xD1, 0xDE
_LIMITS_PARAM = 43
#: The fields that every layout of the size limits has, from the one with the tag 2.
_COMMON_LIMITS_BITS = 360
#: The defaults for all the messages of one transaction (crypto/block/mc-config.h).
_TOTAL_BITS, _TOTAL_CELLS = 5_242_880, 20_480
_KEY_BITS = 32
#: The parameters that the TVM needs to start, and with them those that register c7 has unpacked.
_BARE = {0, _VERSION_PARAM, _LIMITS_PARAM}
_ALWAYS_NEEDED = _BARE | {18, 19, 20, 21, 24, 25, 45}


class Config(NamedTuple):
    """A chain's config in the forms that the emulator is given, with its versions and limits."""

    #: What the emulator is given: a BOC, in base64.
    boc: str
    #: The version of the TVM that the config asks for.
    tvm_version: int
    #: The same BOC with little but its prices, and with not even those. Parsing a config is slow.
    slim_boc: str
    bare_boc: str
    #: The newest version that the emulator has.
    emulator_version: int
    #: Parameter 43 as the chain has it, as a BOC in base64, or empty.
    size_limits: str = ""
    #: The limits of one transaction that an older emulator does not know.
    library_loads: int | None = None
    total_message_bits: int = _TOTAL_BITS
    total_message_cells: int = _TOTAL_CELLS

    @classmethod
    def of(cls, params: Mapping[int, RawCell], emulator_version: int) -> "Config":
        """Write the parameters in the layout that an emulator reads. Raises CellError."""
        version = Reader(params.get(_VERSION_PARAM, RawCell()))
        if not version.starts_with(_VERSION_TAG, 8):
            raise CellError(f"it has no parameter {_VERSION_PARAM}, the TVM's version")
        params, limits = dict(params), params.get(_LIMITS_PARAM)
        later = None
        if limits is not None:
            params[_LIMITS_PARAM], later = _fit_limits(limits, emulator_version)
        return cls(
            _dictionary(params),
            version.load(40) % 2**32,
            _dictionary({number: params[number] for number in params.keys() & _ALWAYS_NEEDED}),
            _dictionary({number: params[number] for number in params.keys() & _BARE}),
            emulator_version,
            limits.to_boc() if limits else "",
            *later or (),
        )

    @property
    def params(self) -> dict[int, RawCell]:
        """Each parameter as the chain has it, in a new dict."""
        params = params_in(boc.from_base64(self.boc))
        if self.size_limits:
            params[_LIMITS_PARAM] = boc.from_base64(self.size_limits)
        return params

    @property
    def running_version(self) -> int:
        """The version that runs: the config's, or the emulator's newest if that is older."""
        return min(self.tvm_version, self.emulator_version)

    def lacks(self, version: int) -> bool:
        """Tell whether the config asks for the rules of a version that the emulator lacks."""
        return self.emulator_version < version <= self.tvm_version

    @property
    def lacks_instructions(self) -> bool:
        """Whether any rule of version 13 or 14 may be missing. A build of 13 can have a part."""
        return self.tvm_version >= 13 and self.emulator_version < LAST_CHANGE


class MessagePrices(NamedTuple):
    """The parts of `MsgForwardPrices` in block.tlb that a failed action phase needs."""

    fine_for_a_cell: int
    first_fraction: int

    def first_part(self, forward_fee: int) -> int:
        """Give the part of a forward fee that counts among the sender's fees."""
        return forward_fee * self.first_fraction >> 16


@functools.lru_cache(maxsize=8)
def message_prices(config: str, *, masterchain: bool) -> MessagePrices:
    """Read the forwarding prices of the masterchain or the basechain from a config's BOC."""
    reader = Reader(params_in(boc.from_base64(config))[24 if masterchain else 25])
    reader.load(8 + 64 + 64)
    cell_price = reader.load(64) >> 16
    reader.load(32)
    return MessagePrices(cell_price // 4, reader.load(16))


def _fit_limits(
    limits: RawCell, emulator_version: int
) -> tuple[RawCell, tuple[int | None, int, int] | None]:
    """Give the size limits as an emulator reads them, and the fields that came after version 13.

    An emulator refuses a field that it does not know, and also the lack of one that it does.
    """
    reader = Reader(limits)
    tag = reader.load(8)
    if tag < 2:
        return limits, None
    fitted = RawCell(2, 8)
    fitted.store(reader.load(_COMMON_LIMITS_BITS), _COMMON_LIMITS_BITS)
    loads = reader.load(32) if reader.left and reader.load(1) else None
    bits, cells = (reader.load(32), reader.load(32)) if tag > 2 else (_TOTAL_BITS, _TOTAL_CELLS)
    if emulator_version >= 14:
        fitted.store(loads is not None, 1)
        if loads is not None:
            fitted.store(loads, 32)
    if emulator_version >= 15 and tag > 2:
        fitted = limits
    return fitted, (loads, bits, cells)


def params_in(root: RawCell) -> dict[int, RawCell]:
    """Give the parameters of a config dictionary, or of `ConfigParams`, by number."""
    if root.size == 256 and len(root.refs) == 1:
        # This is ConfigParams, as nodes give it: the config contract's address, then the
        # dictionary.
        root = root.refs[0]
    return {
        key - (key >> _KEY_BITS - 1 << _KEY_BITS): value.load_ref()
        for key, _, value in dictionaries.leaves(root, _KEY_BITS)
    }


def _dictionary(params: Mapping[int, RawCell]) -> str:
    entries = {number % 2**_KEY_BITS: RawCell(0, 0, cell) for number, cell in params.items()}
    return (dictionaries.build(entries, _KEY_BITS) or RawCell()).to_boc()


def stopped_early(job: Job, step: int, gas_used: int) -> Iterator[Job]:
    """Give jobs that run out of gas ever later, `step` apart, before this one would end.

    The emulator keeps only the end of a long log, so these show the rest of it.
    """
    for gas in range(step, gas_used, step):
        yield job._replace(config=_with_gas_limit(job.config, gas))


@functools.lru_cache(maxsize=4)
def _with_gas_limit(config: str, gas: int) -> str:
    params = params_in(boc.from_base64(config))
    for number in _GAS_PARAMS:
        # In `GasLimitsPrices`, after any flat part come a tag, the price and the limit. The longer
        # layout then has the limit for special accounts.
        prices = params[number]
        flat = 8 + 2 * 64 if Reader(prices).starts_with(_FLAT_TAG, 8) else 0
        after_tag, bits = prices.size - flat - 8, prices.bits
        limits = (2, 3) if bits >> after_tag & 0xFF == _LONGER_GAS_TAG else (2,)
        for shift in (after_tag - 64 * field for field in limits):
            bits = bits & ~((1 << 64) - 1 << shift) | gas << shift
        params[number] = RawCell(bits, prices.size)
    return _dictionary(params)


def load_config(package: Package, source: Path | str | None) -> Config:
    """Give mainnet's config, that of a BOC file, or for the package's name its own snapshot."""
    if isinstance(source, Path):
        subject = f"ton.config, {place(str(source))}"
        content = boc.read_file(source, subject)
        return _cached(package, content, lambda: _read(content, subject))
    present = {} if source == SANDBOX else mainnet.parameters()
    with hosting(package):
        key = package.fingerprint(_SNAPSHOT), [cell.to_boc() for cell in present.values()]

        def read() -> dict[int, RawCell]:
            return _read(embedded_base64(package, _SNAPSHOT, b"te6cc"), _SNAPSHOT) | present

        return _cached(package, key, read)


def _cached(package: Package, key: object, read: Callable[[], dict[int, RawCell]]) -> Config:
    version = NEWEST_TVM.get(package.version) or _probed_version(package)
    name = f"tvm/{digest(_ENTRY_FORMAT, key, version)}"
    return Config(*cached_json(name, lambda: Config.of(read(), version)))


def _read(content: bytes, subject: str) -> dict[int, RawCell]:
    try:
        params = params_in(boc.from_user(content))
        Config.of({number: params[number] for number in params.keys() & _ALWAYS_NEEDED}, 0)
    except CellError as error:
        raise InputError(
            f"{subject}, is not a BOC of the config dictionary: {error}. "
            "Give it as binary, hex or base64."
        ) from None
    return params


def _probed_version(package: Package) -> int:
    with hosting(package):
        name = f"tvm/{digest(_ENTRY_FORMAT, package.fingerprint(GLUE, _SNAPSHOT), package.version)}"
        return int(cached_json(name, functools.partial(probe_version, package)))


def probe_version(package: Package) -> int:
    """Find the newest TVM version of a build, which it does not tell.

    Versions 14 and 15 each came with a new layout of the size limits, so we see which it reads.
    """
    params = _read(embedded_base64(package, _SNAPSHOT, b"te6cc"), _SNAPSHOT) | mainnet.parameters()
    limits = params[_LIMITS_PARAM]
    limits.bits |= 3 << limits.size - 8
    limits.store(_TOTAL_BITS << 32 | _TOTAL_CELLS, 64)
    with closing(Emulator(package, Config.of(params, 13))) as emulator:
        for version in (15, 14):
            if emulator.fault_in(Config.of(params, version)) is None:
                return version
    return 13
