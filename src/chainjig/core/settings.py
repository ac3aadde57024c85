"""`[tool.chainjig]` in a project's pyproject.toml."""

import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from chainjig.core.errors import InputError, place, refuse_unknown_keys
from chainjig.core.files import read_text

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}


def count(value: object) -> int:
    """Check that a value is a whole number above 0. A ValueError's text says what is wanted."""
    if type(value) is not int or value < 1:
        raise ValueError("a whole number above 0")
    return value


def seconds(value: object) -> float:
    """Read a time such as "30s" or "5m" as seconds. A ValueError's text says what is wanted."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|)", str(value))
    if match is None or not float(match[1]):
        raise ValueError('a time above 0, such as "30s", "5m" or "1h"')
    return float(match[1]) * _SECONDS_IN[match[2]]


def _seed(value: object) -> int:
    if type(value) is not int:
        raise ValueError("a whole number")
    return value


def _percent(value: object) -> float:
    """Read a percentage. It needs its sign, as 2 and 0.02 could each be meant for 2%."""
    match = re.fullmatch(r"(\d{1,6}(?:\.\d{1,6})?) ?%|0", str(value))
    if match is None:
        raise ValueError('a percentage in quotes, such as "2%"')
    return float(match[1] or 0)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("text in quotes")
    return value


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _runner(value: object) -> str:
    if not re.fullmatch(r"py-genlayer(-multi)?:([0-9a-z]{52}|test|latest)", _text(value)):
        raise ValueError('a runner such as "py-genlayer:<its hash of 52 characters>"')
    return str(value)


def _block(value: object) -> int | str:
    if type(value) is int and value >= 0:
        return value
    if not re.fullmatch(r"0x[0-9a-fA-F]{64}", str(value)):
        raise ValueError("a block's number with no quotes, or its hash in quotes")
    return str(value).lower()


def _mappings(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or not all(
        re.fullmatch(r"@[^/]+", alias) and isinstance(folder, str) and folder
        for alias, folder in value.items()
    ):
        raise ValueError('a table such as { "@lib" = "contracts/lib" }')
    if value.keys() & {"@stdlib", "@fiftlib"}:
        raise ValueError("a table without @stdlib and @fiftlib, which are the compiler's own")
    return value


def _texts(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) and item for item in value):
        raise ValueError('a list such as ["one", "two"]')
    return tuple(value)


def _names(value: object) -> tuple[str, ...]:
    """Read a list, or a table of lists whose keys only group them."""
    groups = value.values() if isinstance(value, dict) else [value]
    return tuple(name for group in groups for name in _texts(group))


def _calls(value: object) -> tuple[str, ...]:
    if isinstance(value, dict):
        return tuple(f"{pallet}.{call}" for pallet in value for call in _texts(value[pallet]))
    if not all(re.fullmatch(r"[^.]+\.[^.]+", call) for call in _texts(value)):
        raise ValueError('a list such as ["Balances.burn"]')
    return _texts(value)


@dataclass(frozen=True)
class FuzzSettings:
    """The budget and the seed of a search. `time` is in seconds, and None means not set."""

    runs: int | None = None
    time: float | None = None
    seed: int | None = None
    steps: int | None = None


@dataclass(frozen=True)
class GenLayerSettings:
    """`[tool.chainjig.genlayer]`: the runner that a build step adds to sources with no header."""

    runner: str | None = None


@dataclass(frozen=True)
class TonSettings:
    """`[tool.chainjig.ton]`: the compiler, its import paths, a Tolk test's gas and the config."""

    tolk: str | None = None
    gas_limit: int = 10_000
    config: str | None = None
    path_mappings: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SubstrateSettings:
    """`[tool.chainjig.substrate]`: the project's chain, its generated files and its gates."""

    metadata: str | None = None
    runtime: str | None = None
    preset: str | None = None
    block: int | str | None = None
    archive: bool = False
    bindings: str | None = None
    golden: str | None = None
    sources: tuple[str, ...] = (".",)
    pallets: tuple[str, ...] = ()
    raw_only: tuple[str, ...] = ()
    classified_errors: tuple[str, ...] = ()


@dataclass(frozen=True)
class CostsSettings:
    """`[tool.chainjig.costs]`: the baseline's file, and how far a cost may rise above it."""

    baseline: str = "chainjig-costs.json"
    #: The rise that is allowed, in percent.
    tolerance: float = 0


@dataclass(frozen=True)
class MutateSettings:
    """The operators to turn on and off, and patterns for the files to leave alone."""

    enable: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    omit: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    """All of a project's settings, with a default for each that it leaves out."""

    #: The folder that relative paths start from.
    root: Path
    fuzz: FuzzSettings = field(default_factory=FuzzSettings)
    ton: TonSettings = field(default_factory=TonSettings)
    substrate: SubstrateSettings = field(default_factory=SubstrateSettings)
    costs: CostsSettings = field(default_factory=CostsSettings)
    genlayer: GenLayerSettings = field(default_factory=GenLayerSettings)
    mutate: MutateSettings = field(default_factory=MutateSettings)


_TABLES: dict[str, tuple[type, dict[str, Callable[[object], object]]]] = {
    "fuzz": (FuzzSettings, {"runs": count, "time": seconds, "seed": _seed, "steps": count}),
    "genlayer": (GenLayerSettings, {"runner": _runner}),
    "ton": (
        TonSettings,
        {"tolk": _text, "gas_limit": count, "config": _text, "path_mappings": _mappings},
    ),
    "substrate": (
        SubstrateSettings,
        dict.fromkeys(("metadata", "runtime", "preset", "bindings", "golden"), _text)
        | {"block": _block, "archive": _switch}
        | {"sources": _texts, "pallets": _texts, "raw_only": _calls, "classified_errors": _names},
    ),
    "mutate": (MutateSettings, dict.fromkeys(("enable", "disable", "omit"), _texts)),
    "costs": (CostsSettings, {"baseline": _text, "tolerance": _percent}),
}


def project_root(start: Path | None = None) -> Path:
    """Give the nearest folder with a pyproject.toml, from `start` or the working folder upwards.

    If there is none, give the folder that the search began in.
    """
    here = start or Path.cwd()
    return next((p for p in (here, *here.parents) if (p / "pyproject.toml").is_file()), here)


def load_settings(root: Path) -> Settings:
    """Read the settings in a folder's pyproject.toml, if it has one. Raises InputError."""
    path = root / "pyproject.toml"
    if not path.is_file():
        return Settings(root)
    shown = place(str(path))
    try:
        tools = tomllib.loads(read_text(path)).get("tool")
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{shown} is not TOML: {error}") from None
    ours = tools.get("chainjig", {}) if isinstance(tools, dict) else {}
    tables = {}
    for name, table in _known(ours, _TABLES, f"{shown}: [tool.chainjig]").items():
        kind, readers = _TABLES[name]
        where, values = f"{shown}: [tool.chainjig.{name}]", {}
        for key, value in _known(table, readers, where).items():
            try:
                values[key] = readers[key](value)
            except ValueError as wanted:
                raise InputError(f"{where} {key} must be {wanted}, not {value!r}.") from None
        tables[name] = kind(**values)
    return Settings(root, **tables)


def _known(table: object, keys: Collection[str], where: str) -> dict[str, object]:
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table, not {table!r}.")
    refuse_unknown_keys(table, keys, where)
    return table
