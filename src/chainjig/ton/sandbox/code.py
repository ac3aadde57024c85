"""A contract's code with what is known of it, from a Tolk source or a BOC."""

import functools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytoniq_core import Cell

from chainjig.core.errors import InputError, did_you_mean, place, shorten
from chainjig.ton.abi import types as t
from chainjig.ton.abi.model import Abi
from chainjig.ton.abi.values import class_of
from chainjig.ton.cells import boc
from chainjig.ton.cells.bridge import HasCell, from_cell, to_cell
from chainjig.ton.cells.raw import BOC_MAGIC, CellError, RawCell
from chainjig.ton.errors import CompileError
from chainjig.ton.tolk import acton
from chainjig.ton.tolk.compiler import Compiled, Compiler
from chainjig.ton.tolk.source_map import Lines
from chainjig.ton.tvm.exit_codes import exit_code_names

_BOC_IN_TEXT = "te6cc", BOC_MAGIC.hex(), BOC_MAGIC.hex().upper(), f"0x{BOC_MAGIC.hex()}"
#: Where Blueprint, tolk-js, func-js and Acton put the code in their JSON.
_JSON_KEYS = "hex", "codeBoc64", "codeBoc", "code_boc64"
_OTHER_LANGUAGES = {".fc": "FunC", ".func": "FunC", ".tact": "Tact", ".fif": "Fift"}
_NO_ABI = "has no ABI, which only a source compiled by Tolk 1.4 has"
_MOST_REMEMBERED = 256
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
            return class_of(kind)
        listed = f" It has {', '.join(uses or self._kinds)}." if self._kinds else ""
        hint = did_you_mean(name, () if uses else self._kinds) or f"{listed} {self._advice}"
        raise AttributeError(f"{self._lack} {name!r}.{hint}", name=name)

    def __dir__(self) -> list[str]:
        return list(self._kinds)

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)


class Code(HasCell):
    """`code` is its cell. `abi` is None unless Tolk 1.4 compiled it."""

    def __init__(
        self, raw: RawCell, name: str, origin: tuple[Compiler, Path, Compiled] | None = None
    ) -> None:
        self.raw, self.code, self._origin = raw, to_cell(raw), origin
        self.hash = int.from_bytes(self.code.hash)
        self.compiled = origin[2] if origin else None
        described = self.compiled.abi if self.compiled else None
        self.abi = Abi(described) if described else None
        self.name = (self.abi and self.abi.contract_name) or name

    def __repr__(self) -> str:
        return f"<code of {self.name}>"

    @property
    def path(self) -> Path | None:
        """That of its Tolk source."""
        return self._origin[1] if self._origin else None

    @functools.cached_property
    def dependencies(self) -> list[Path]:
        """The sources of the contracts whose code it carries, in an Acton project."""
        if self.path is None or self.compiled is None:
            return []
        generated = acton.project_of(self.path.absolute()).generated
        return [one.source for path, one in generated.items() if path in self.compiled.sources]

    def to_cell(self) -> Cell:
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
        compiled = self.compiled
        return exit_code_names(compiled.sources.values(), compiled.abi) if compiled else {}

    @functools.cached_property
    def lines(self) -> Lines | None:
        """Compiled only when a failure needs a line, and from the texts that gave the code."""
        if self._origin is None or self.abi is None:
            return None
        compiler, path, compiled = self._origin
        try:
            marked = compiler.compile(path, provided=compiled.sources, debug=True)
        except CompileError:
            return None
        return Lines(marked) if marked.code_hash == compiled.code_hash else None

    def storage_types(self) -> list[t.Type]:
        """The usual one first. Raises InputError if there is none."""
        if self.abi is None:
            raise InputError(f"{self.name} {_NO_ABI}, so its storage is a raw cell.")
        if self.abi.storage is None:
            raise InputError(
                f"{self.name} does not declare its storage. Add `contract {self.name} "
                "{ storage: YourStruct }` to its source, or use a raw cell."
            )
        return list(filter(None, [self.abi.storage, self.abi.storage_at_deployment]))


class CodeLoader:
    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._known: dict[object, Code] = {}

    def load(self, source: object, folders: Sequence[Path]) -> Code:
        """A relative path starts from the first of `folders` that has the file."""
        if isinstance(source, Code):
            return source
        if isinstance(source, Cell):
            return self._known.get(source) or self._keep(source, Code(from_cell(source), UNNAMED))
        if (content := as_boc(source)) is not None:
            return self._from_boc(content, UNNAMED, "The code")
        if not isinstance(source, (str, os.PathLike)):
            raise InputError(
                "Code is the path of a .tolk or BOC file, a BOC, a cell or the result of "
                f"ton.compile, not {shorten(repr(source), 100)}."
            )
        path = find(source, folders)
        if path.suffix.lower() == ".tolk":
            return self._from_tolk(path)
        if language := _OTHER_LANGUAGES.get(path.suffix):
            raise InputError(
                f"chainjig cannot compile {language}. Compile {place(str(path))} with its own "
                "tools, and give the BOC."
            )
        return self._from_boc(read_file(path), path.name.partition(".")[0], place(str(path)))

    def _keep(self, key: object, code: Code) -> Code:
        if len(self._known) == _MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
        self._known[key] = code
        return code

    def _from_boc(self, content: bytes, name: str, subject: str) -> Code:
        key = content, name
        return self._known.get(key) or self._keep(key, Code(parse_boc(content, subject), name))

    def _from_tolk(self, path: Path) -> Code:
        known = self._known.get(path)
        if known and known.compiled and self._compiler.is_current(path, known.compiled):
            return known
        compiled = self._compiler.compile(path)
        origin = self._compiler, path, compiled
        return self._keep(path, Code(boc.from_base64(compiled.code), path.stem, origin))


def as_boc(source: object) -> bytes | None:
    """None for what is not meant as a BOC, such as a path."""
    if isinstance(source, str) and source.lstrip().startswith(_BOC_IN_TEXT):
        return source.encode(errors="replace")
    return bytes(source) if isinstance(source, (bytes, bytearray)) else None


def find(name: "str | os.PathLike[str]", folders: Sequence[Path]) -> Path:
    candidates = list(dict.fromkeys(folder / name for folder in (Path.cwd(), *folders)))
    for path in candidates:
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
            return Path(os.path.normpath(path))
    shown = shorten(os.fspath(name), 200)
    if len(shown) > 200:
        raise InputError(f"{shown} is neither a file nor a BOC in hex or base64.")
    for folder in dict.fromkeys(path.parent for path in candidates):
        if folder.is_dir() and (hint := did_you_mean(Path(name).name, os.listdir(folder))):  # noqa: PTH208
            if (folder / Path(name).name).is_dir():
                raise InputError(f"{shown} is a folder. Name a file in it.")
            raise InputError(f"There is no file {shown}.{hint}")
    where = "" if Path(name).is_absolute() else f" in {Path.cwd()}, or from the test's folder up"
    raise InputError(f"There is no file {shown}{where}.")


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {place(str(path))}: {error.strerror}.") from None


def parse_boc(content: bytes, subject: str) -> RawCell:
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
