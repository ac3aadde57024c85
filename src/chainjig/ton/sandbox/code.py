"""A contract's code with what is known of it, and the code and configs that a test may give."""

import functools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytoniq_core import Cell

from chainjig.core.errors import InputError, did_you_mean, place, shorten, shown
from chainjig.core.meter import Cost
from chainjig.ton.abi import types as t
from chainjig.ton.abi.model import Abi
from chainjig.ton.abi.tact import TactAbi
from chainjig.ton.cells import boc
from chainjig.ton.cells.bridge import HasCell, hash_of, raw_of, to_cell
from chainjig.ton.cells.raw import BOC_MAGIC, CellError, RawCell
from chainjig.ton.packages import SANDBOX
from chainjig.ton.tolk import acton
from chainjig.ton.tolk.compiler import Compiled
from chainjig.ton.toolchain import Toolchain
from chainjig.ton.tvm.config import Config, load_config, params_in
from chainjig.ton.tvm.emulator import Emulator

if TYPE_CHECKING:
    from chainjig.ton.func.compiler import Compiled as FuncCompiled

_BOC_IN_TEXT = "te6cc", BOC_MAGIC.hex(), BOC_MAGIC.hex().upper(), f"0x{BOC_MAGIC.hex()}"
#: Where Blueprint, tolk-js, func-js and Acton put the code in their JSON.
_JSON_KEYS = "hex", "codeBoc64", "codeBoc", "code_boc64"
_OTHER_LANGUAGES = {".tact": ("Tact", "its .abi file"), ".fif": ("Fift", "the BOC")}
_NO_ABI = "has no ABI, which only a source compiled by Tolk 1.4 and a Tact build have"
#: The endings of the files of a Tact build, which have one stem.
_TACT_CODE, _TACT_ABI, _TACT_PACKAGE = (".code.boc", ".boc"), ".abi", ".pkg"
#: The name of code that came from no file.
UNNAMED = "contract"


class Namespace:
    """Structs and enums by name, as attributes or, for a name such as `Box<int8>`, as items."""

    def __init__(self, kinds: Mapping[str, t.Type], lack: str, advice: str) -> None:
        self._kinds, self._lack, self._advice = kinds, lack, advice

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        uses = [known for known in self._kinds if known.startswith(f"{name}<")]
        kind = self._kinds.get(uses[0] if len(uses) == 1 else name)
        if isinstance(kind, (t.StructType, t.EnumType)):
            return kind.value_class
        listed = f" It has {', '.join(uses or self._kinds)}." if self._kinds else ""
        hint = did_you_mean(name, () if uses else self._kinds) or f"{listed} {self._advice}"
        raise AttributeError(f"{self._lack} {name!r}.{hint}", name=name)

    def __dir__(self) -> list[str]:
        return list(self._kinds)

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)


class Code(HasCell):
    """A contract's code, as `ton.compile` gives it.

    `code` is its cell, `hash` that cell's hash, and `abi` is None if nothing types it.
    """

    def __init__(
        self,
        raw: RawCell,
        name: str,
        compiled: Compiled | None = None,
        *,
        func: "FuncCompiled | None" = None,
        tact: TactAbi | None = None,
    ) -> None:
        self.func = func
        self.raw, self.code, self.compiled = raw, to_cell(raw), compiled
        self.hash = int.from_bytes(self.code.hash)
        self.abi = Abi(compiled.abi) if compiled and compiled.abi else tact
        self.name = (self.abi and self.abi.contract_name) or name

    def __repr__(self) -> str:
        return f"<code of {self.name}>"

    @property
    def is_bare(self) -> bool:
        """Whether nothing but its cells is known."""
        return not (self.compiled or self.func or self.abi)

    @functools.cached_property
    def dependencies(self) -> list[Path]:
        """The sources of the contracts whose code it carries, in an Acton project."""
        if self.compiled is None:
            return []
        generated = acton.project_of(Path(self.compiled.entry)).generated
        return [child.source for path, child in generated.items() if path in self.compiled.sources]

    def to_cell(self) -> Cell:
        """Give the cell of the code."""
        return self.code

    @functools.cached_property
    def messages(self) -> Namespace:
        """The structs that it takes or sends."""
        advice = "Name its messages in `contract ... { incomingMessages: ... }`, or send a cell."
        if self.abi is None:
            return Namespace({}, f"{self.name} {_NO_ABI}, and so no message", "Send a cell.")
        return Namespace(self.abi.messages, f"{self.name} has no message", advice)

    @functools.cached_property
    def types(self) -> Namespace:
        """Every struct and enum of its ABI."""
        advice = "Add a type to the ABI with `contract ... { forceAbiExport: ... }`."
        if self.abi is None:
            return Namespace({}, f"{self.name} {_NO_ABI}, and so no type", "Use a cell.")
        return Namespace(self.abi.declared, f"{self.name} has no struct or enum", advice)

    @functools.cached_property
    def exit_code_names(self) -> dict[int, list[str]]:
        """The names that its source or its ABI has for each exit code."""
        if isinstance(self.abi, TactAbi):
            return self.abi.exit_code_names
        if self.func:
            return self.func.exit_code_names()
        return self.compiled.exit_code_names if self.compiled else {}

    @functools.cached_property
    def cost(self) -> Cost:
        """Its size as the chain charges for it, where equal cells count once."""
        sizes = {hash_of(cell): cell.size for cell in self.raw.tree()}
        amounts = {"code_cells": len(sizes), "code_bits": sum(sizes.values())}
        entry = self.compiled.entry if self.compiled else self.func and self.func.targets[-1]
        return Cost("TON", self.name, amounts, str(Path(entry)) if entry else None)

    def storage_types(self) -> list[t.Type]:
        """Give the types of its storage, the usual one first. Raises InputError for none."""
        if self.abi is None:
            raise InputError(f"{self.name} {_NO_ABI}, so its storage is a raw cell.")
        if self.abi.storage is None and isinstance(self.abi, TactAbi):
            raise InputError(
                f"The storage of {self.name} is a raw cell. To type it, build with Tact 1.6 and "
                "keep the .pkg file beside the .abi."
            )
        if self.abi.storage is None:
            raise InputError(
                f"{self.name} does not declare its storage. Add `contract {self.name} "
                "{ storage: YourStruct }` to its source, or use a raw cell."
            )
        return list(filter(None, [self.abi.storage, self.abi.storage_at_deployment]))


class CodeLoader:
    """What turns a test's source into `Code`, and keeps that until its files change."""

    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain, self._compiler = toolchain, toolchain.compiler
        self._latest: dict[Path | tuple[Path, ...], Code] = {}

    def load(self, source: object, folders: Sequence[Path]) -> Code:
        """Give the code of a source.

        A relative path starts from the working folder, or else the first of `folders` that has it.
        """
        if isinstance(source, Code):
            return source
        if isinstance(source, Cell):
            return _code_of_cell(source)
        if (content := _as_boc(source)) is not None:
            return _code_of_boc(content, UNNAMED, "The code")
        if isinstance(source, (list, tuple)) and source and all(map(_is_func, source)):
            return self._from_func(tuple(_find(name, folders) for name in source))
        if not isinstance(source, (str, os.PathLike)):
            raise InputError(
                "Code is the path of a .tolk, .fc, .abi or BOC file, a list of FunC files, a BOC, "
                f"a cell or the result of ton.compile, not {shown(source)}."
            )
        path = _find(source, folders)
        if path.suffix.lower() == ".tolk":
            return self._from_tolk(path)
        if _is_func(path):
            return self._from_func((path,))
        if path.suffix in _OTHER_LANGUAGES:
            language, product = _OTHER_LANGUAGES[path.suffix]
            raise InputError(
                f"chainjig cannot compile {language}. Compile {place(str(path))} with its own "
                f"tools, and give {product}."
            )
        if tact := _tact_build(path):
            return tact
        return _code_of_boc(boc.read_file(path), path.name.partition(".")[0], place(str(path)))

    def _from_tolk(self, path: Path) -> Code:
        known = self._latest.get(path)
        if not (known and known.compiled and self._compiler.is_current(known.compiled)):
            compiled = self._compiler.compile(path)
            known = self._latest[path] = Code(boc.from_base64(compiled.code), path.stem, compiled)
        return known

    def _from_func(self, paths: tuple[Path, ...]) -> Code:
        known = self._latest.get(paths)
        if not (known and known.func and known.func.is_current()):
            compiled = self._toolchain.func_compiler.compile(paths)
            known = Code(boc.from_base64(compiled.code), paths[-1].stem, func=compiled)
            self._latest[paths] = known
        return known


def _is_func(name: object) -> bool:
    return isinstance(name, (str, os.PathLike)) and Path(name).suffix.lower() in (".fc", ".func")


def _tact_build(path: Path) -> Code | None:
    """Open the build that a file is a part of, if it has an ABI."""
    endings = *_TACT_CODE, _TACT_ABI, _TACT_PACKAGE
    ending = next(filter(path.name.endswith, endings), None)
    if ending is None:
        return None
    stem = path.name.removesuffix(ending)
    abi, package = path.with_name(stem + _TACT_ABI), path.with_name(stem + _TACT_PACKAGE)
    if ending in _TACT_CODE and not abi.is_file():
        return None
    codes = [path] if ending in _TACT_CODE else [path.with_name(stem + end) for end in _TACT_CODE]
    code = next(filter(Path.is_file, codes), codes[0])
    packaged = boc.read_file(package) if package.is_file() else None
    return _code_of_tact(
        boc.read_file(code), place(str(code)), boc.read_file(abi), place(str(abi)), packaged
    )


@functools.lru_cache(maxsize=64)
def _code_of_tact(
    code: bytes, code_name: str, abi: bytes, abi_name: str, package: bytes | None
) -> Code:
    try:
        described = TactAbi(json.loads(abi), json.loads(package) if package else None)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        beside = ", or the .pkg beside it," if package else ""
        raise InputError(
            f"{abi_name}{beside} is not as Tact writes it ({shown(error)}). Build it again."
        ) from None
    return Code(_parse_boc(code, code_name), UNNAMED, tact=described)


@functools.lru_cache(maxsize=256)
def _code_of_cell(cell: Cell) -> Code:
    return Code(raw_of(cell), UNNAMED)


@functools.lru_cache(maxsize=256)
def _code_of_boc(content: bytes, name: str, subject: str) -> Code:
    return Code(_parse_boc(content, subject), name)


class ConfigParams(Mapping[int, Cell]):
    """A config's cells by number. Each is converted when it is read, as some are large."""

    def __init__(self, raw: dict[int, RawCell]) -> None:
        self.raw = raw

    def __getitem__(self, number: int) -> Cell:
        return to_cell(self.raw[number])

    def __iter__(self) -> Iterator[int]:
        return iter(self.raw)

    def __len__(self) -> int:
        return len(self.raw)


def read_config(source: object, folders: Sequence[Path], emulator: Emulator) -> Config:
    """Read a config from a BOC, its file, a cell or the name of @ton/sandbox."""
    if isinstance(source, str) and source == SANDBOX:
        return load_config(emulator.package, source)
    subject, version = "The config", emulator.config.emulator_version
    try:
        if isinstance(source, ConfigParams):
            return Config.of(source.raw, version)
        if isinstance(source, Cell):
            return Config.of(params_in(raw_of(source)), version)
        if (content := _as_boc(source)) is None:
            if not isinstance(source, (str, os.PathLike)):
                raise InputError(f"ton.config is a BOC, its file or a cell, not {shown(source)}.")
            path = _find(source, folders)
            subject, content = place(str(path)), boc.read_file(path)
        return Config.of(params_in(_parse_boc(content, subject)), version)
    except CellError as error:
        raise InputError(f"{subject} is not the config dictionary: {error}.") from None


def _as_boc(source: object) -> bytes | None:
    """Give the bytes of a source that is meant as a BOC, or None for another, such as a path."""
    if isinstance(source, str) and source.lstrip().startswith(_BOC_IN_TEXT):
        return source.encode(errors="replace")
    return bytes(source) if isinstance(source, (bytes, bytearray)) else None


def _find(name: "str | os.PathLike[str]", folders: Sequence[Path]) -> Path:
    candidates = list(dict.fromkeys(folder / name for folder in (Path.cwd(), *folders)))
    for path in candidates:
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
            return Path(os.path.normpath(path))
    given = shorten(os.fspath(name), 200)
    if len(given) > 200:
        raise InputError(f"{given} is neither a file nor a BOC in hex or base64.")
    if "\\" in given and os.sep == "/":
        raise InputError(f"There is no file {given}. Write / between folders, on any system.")
    for path in (folder / "contracts" / name for folder in (Path.cwd(), *folders)):
        if path.is_file():
            raise InputError(f"There is no file {given}. Did you mean 'contracts/{given}'?")
    for folder in dict.fromkeys(path.parent for path in candidates):
        if folder.is_dir() and (hint := did_you_mean(Path(name).name, os.listdir(folder))):  # noqa: PTH208
            if (folder / Path(name).name).is_dir():
                raise InputError(f"{given} is a folder. Name a file in it.")
            raise InputError(f"There is no file {given}.{hint}")
    where = "" if Path(name).is_absolute() else f" in {Path.cwd()}, or from the test's folder up"
    raise InputError(f"There is no file {given}{where}.")


def _parse_boc(content: bytes, subject: str) -> RawCell:
    try:
        return boc.from_user(_inside_json(content) or content)
    except CellError as error:
        raise InputError(
            f"{subject} is not a usable BOC: {error}. Give it whole, as binary, hex or base64."
        ) from None


def _inside_json(content: bytes) -> bytes | None:
    if not content.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        return None
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise CellError(f"its JSON is broken ({error})") from None
    for key in _JSON_KEYS:
        if isinstance(text := fields.get(key), str) and text:
            return text.encode(errors="replace")
    raise CellError(f"its JSON has none of the keys {', '.join(_JSON_KEYS)}")
