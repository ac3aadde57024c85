"""A config that a test sets for itself."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytoniq_core import Cell

from chainjig.core.errors import InputError, place
from chainjig.ton.abi import types as t
from chainjig.ton.abi.checks import valid
from chainjig.ton.cells.bridge import from_cell, to_cell
from chainjig.ton.cells.raw import CellError, RawCell
from chainjig.ton.sandbox.code import as_boc, find, parse_boc, read_file
from chainjig.ton.tvm.config import Config, params_in

_NUMBER = t.IntType("int32", 32, signed=True)


class ConfigParams(Mapping[int, Cell]):
    """Each is converted when it is read, as some have hundreds of cells."""

    def __init__(self, raw: dict[int, RawCell]) -> None:
        self.raw = raw

    def __getitem__(self, number: int) -> Cell:
        return to_cell(self.raw[number])

    def __iter__(self) -> Iterator[int]:
        return iter(self.raw)

    def __len__(self) -> int:
        return len(self.raw)


def with_param(config: Config, number: int, value: Any) -> Config:
    params = config.params
    params.pop(valid("The parameter's number", _NUMBER, number), None)
    if value is not None:
        params[number] = from_cell(valid(f"Parameter {number}", t.CELL, value))
    return read_config(ConfigParams(params), ())


def read_config(source: Any, folders: Sequence[Path]) -> Config:
    subject = "The config"
    try:
        if isinstance(source, ConfigParams):
            return Config.of(source.raw)
        if isinstance(source, Cell):
            return Config.of(params_in(from_cell(source)))
        if (content := as_boc(source)) is None:
            if not isinstance(source, (str, os.PathLike)):
                raise InputError(f"ton.config is a BOC, its file or a cell, not {source!r}.")
            path = find(source, folders)
            subject, content = place(str(path)), read_file(path)
        return Config.of(params_in(parse_boc(content, subject)))
    except CellError as error:
        raise InputError(f"{subject} is not the config dictionary: {error}.") from None
