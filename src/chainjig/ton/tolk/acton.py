"""What an Acton project's manifest adds to a compile: import mappings, and generated files."""

import os
import re
import tomllib
from pathlib import Path
from typing import NamedTuple, TypeVar

from chainjig.core.errors import InputError, did_you_mean, place
from chainjig.core.files import read_text
from chainjig.ton.errors import CompileError

T = TypeVar("T")
_MANIFEST = "Acton.toml"
#: For each `kind` of dependency, the Fift that turns the contract's code into the cell that stands
#: for it.
_KINDS = {"embed_code": "", "library_ref": "hashu <b 2 8 u, swap 256 u, b>spec"}
_IN_WORDS: dict[type, str] = {dict: "a table", list: "a list", str: "text in quotes"}
_END_OF_A_WORD = re.compile(r"[a-z]\d*(?=[A-Z])|[A-Z]\d*(?=[A-Z][a-z])")


class Dependency(NamedTuple):
    """A contract whose code another one gets from a function."""

    source: Path
    function: str
    kind: str

    def text(self, code: str) -> str:
        """Give the source of the file with that function, for some code in base64."""
        fift = f'"{code}" base64>B B>boc {_KINDS[self.kind]} PUSHREF'
        return f'@pure\nfun {self.function}(): cell asm """{fift}"""\n'


class Project(NamedTuple):
    """What a manifest declares: the folder of each import alias, and the generated files."""

    mappings: dict[str, Path]
    #: The dependencies, by the path of the file that `acton build` would write.
    generated: dict[str, Dependency]


def manifest_of(entry: Path) -> Path | None:
    """Find the nearest manifest above a file."""
    return next(filter(os.path.isfile, (folder / _MANIFEST for folder in entry.parents)), None)


def project_of(entry: Path) -> Project:
    """Read the nearest manifest above a file. The project is empty if there is none."""
    if (path := manifest_of(entry)) is None:
        return Project({}, {})
    try:
        return _read(tomllib.loads(read_text(path)), path.parent, entry)
    except InputError as error:
        raise CompileError(str(error)) from None
    except tomllib.TOMLDecodeError as error:
        raise CompileError(f"{place(str(path))} is not TOML in UTF-8: {error}") from None
    except ValueError as error:
        raise CompileError(f"{place(str(path))}: {error}") from None


def _read(manifest: dict[str, object], root: Path, entry: Path) -> Project:
    """Read a manifest as src/commands/build/mod.rs of Acton 1.1 does."""
    aliases, contracts, build = (
        _field(manifest, key, dict, {}) for key in ("import-mappings", "contracts", "build")
    )
    mappings = {f"@{key.removeprefix('@')}": root / _field(aliases, key, str) for key in aliases}
    folder, generated = _field(build, "gen-dir", str, "") or "gen", {}
    sources = {
        name: _normal(root / _field(_field(contracts, name, dict), "src", str))
        for name in contracts
    }
    # Two contracts may ask for one file in different forms. Each is built with its own.
    for owner in sorted(contracts, key=lambda name: sources[name] == _normal(entry)):
        for written in _field(contracts[owner], "depends", list, []):
            details = written if isinstance(written, dict) else {"name": written}
            name, kind = _field(details, "name", str), _field(details, "kind", str, "embed_code")
            if name not in sources:
                hint = did_you_mean(name, sources)
                raise ValueError(f"{owner} depends on {name!r}, which is no contract.{hint}")
            if kind not in _KINDS:
                raise ValueError(f"kind is {' or '.join(_KINDS)}, not {kind!r}.")
            function = _field(details, "function", str, _function_for(name))
            file = root / _field(details, "path", str, f"{folder}/{name}.code.tolk")
            generated[_normal(file).as_posix()] = Dependency(sources[name], function, kind)
    return Project(mappings, generated)


def _field(table: dict[str, object], key: str, kind: type[T], default: T | None = None) -> T:
    if not isinstance(value := table.get(key, default), kind):
        raise ValueError(f"{key} must be {_IN_WORDS[kind]}, in {table!r}.")
    return value


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _function_for(name: str) -> str:
    spaced = _END_OF_A_WORD.sub(r"\g<0> ", name if name[:1].isalpha() else f"contract {name}")
    first, *rest = re.findall(r"[^\W_]+", spaced)
    return f"{first.lower()}{''.join(map(str.capitalize, rest))}CompiledCode"
