"""The chain's config: its fees, its limits and the version of its TVM."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from chainjig.core.cache import cached_json, digest
from chainjig.core.errors import InputError, place
from chainjig.core.npm import Package
from chainjig.ton.cells import boc, dictionaries
from chainjig.ton.cells.raw import CellError, RawCell, Reader
from chainjig.ton.packages import embedded_base64, hosting

_DEFAULT = "dist/config/defaultConfig.js"
#: Raise this with any change to what `Config` holds.
_ENTRY_FORMAT = 2
_VERSION_PARAM, _VERSION_TAG = 8, 0xC4
_KEY_BITS = 32
#: Those that the emulator itself reads, whatever their size.
_ALWAYS_NEEDED = {*range(32), 43, 45}
_CELLS_OF_A_SMALL_PARAM = 8


class Config(NamedTuple):
    #: A BOC, in base64.
    boc: str
    tvm_version: int
    #: The same without the long lists, such as the validators, which are slow to parse.
    slim_boc: str

    @classmethod
    def of(cls, params: Mapping[int, RawCell]) -> "Config":
        """Raises CellError."""
        version = Reader(params.get(_VERSION_PARAM, RawCell()))
        if not version.starts_with(_VERSION_TAG, 8):
            raise CellError(f"it has no parameter {_VERSION_PARAM}, the TVM's version")
        slim = {
            number: cell
            for number, cell in params.items()
            if number in _ALWAYS_NEEDED or len(cell.tree()) <= _CELLS_OF_A_SMALL_PARAM
        }
        return cls(_dictionary(params), version.load(40) % 2**32, _dictionary(slim))

    @property
    def params(self) -> dict[int, RawCell]:
        return params_in(boc.from_base64(self.boc))


def params_in(root: RawCell) -> dict[int, RawCell]:
    if root.size == 256 and len(root.refs) == 1:
        # ConfigParams, as nodes give it: the config contract's address, then the dictionary.
        root = root.refs[0]
    return {
        key - (key >> _KEY_BITS - 1 << _KEY_BITS): value.load_ref()
        for key, _, value in dictionaries.leaves(root, _KEY_BITS)
    }


def _dictionary(params: Mapping[int, RawCell]) -> str:
    entries = {number % 2**_KEY_BITS: RawCell(0, 0, cell) for number, cell in params.items()}
    return (dictionaries.build(entries, _KEY_BITS) or RawCell()).to_boc()


def load_config(package: Package, path: Path | None) -> Config:
    """The package's snapshot of mainnet, or a BOC file: binary, hex or base64."""
    if path is not None:
        content = boc.read_file(path, f"ton.config, {place(str(path))}")
        name = f"tvm/{digest(_ENTRY_FORMAT, content)}"
        return Config(*cached_json(name, lambda: _read(content, path)))
    with hosting(package):
        name = f"tvm/{digest(_ENTRY_FORMAT, package.fingerprint(_DEFAULT))}"
        read = functools.partial(embedded_base64, package, _DEFAULT, b"te6cc")
        return Config(*cached_json(name, lambda: _read(read(), Path(_DEFAULT))))


def _read(content: bytes, path: Path) -> Config:
    try:
        return Config.of(params_in(boc.from_user(content)))
    except CellError as error:
        raise InputError(
            f"ton.config, {place(str(path))}, is not a BOC of the config dictionary: {error}. "
            "Give it as binary, hex or base64."
        ) from None
