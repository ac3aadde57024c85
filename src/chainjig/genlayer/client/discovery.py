"""Finds contracts in the contracts folder, by reading their source and never running it."""

import ast
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from chainjig.core.errors import InputError, did_you_mean, place
from chainjig.genlayer.errors import ContractNotFoundError, InvalidContractError
from chainjig.genlayer.vm.source import Source, read_file, read_source

_SKIPPED = {"venv", "env", "build", "dist", "node_modules", "__pycache__"}
_WHERE = "Name the folder with --contracts-dir, or paths.contracts in gltest.config.yaml."


class Schema(TypedDict):
    """As much of a contract's schema as the client needs."""

    #: Each method has a flag under "readonly".
    methods: dict[str, dict[str, bool]]


def find_by_name(folder: Path, name: str) -> Source:
    if not folder.is_dir():
        raise ContractNotFoundError(f"There is no contracts folder {place(str(folder))}. {_WHERE}")
    files = {path: path.read_bytes() for path in _python_files(folder)}
    # Parsing is what costs, and a file that never mentions the name cannot define it.
    mentions = [path for path, content in files.items() if name.encode() in content]
    found = [path for path in mentions if name in _names_or_none(files[path])]
    if len(found) > 1:
        raise InputError(
            f"Multiple contracts are named {name}: in {', '.join(place(str(p)) for p in found)}. "
            "Choose one with get_contract_factory(contract_file_path=...)."
        )
    if found:
        return _source(found[0])
    for path in mentions:
        _contract_names(path)
    known = sorted({known for content in files.values() for known in _names_or_none(content)})
    hint = did_you_mean(name, known) or f" It has {', '.join(known) or 'none'}. {_WHERE}"
    if name.endswith(".py"):
        hint = f" For a file, use get_contract_factory(contract_file_path={name!r})."
    raise ContractNotFoundError(
        f"Contract {name} not found: no class of that name in {place(str(folder))} inherits from "
        f"gl.Contract.{hint}"
    )


def find_by_path(folder: Path, given: str | os.PathLike[str]) -> tuple[str, Source]:
    path = folder / given
    path = path / "__init__.py" if path.is_dir() else path
    if not path.is_file():
        nearby = [file.relative_to(folder).as_posix() for file in _python_files(folder)]
        raise ContractNotFoundError(
            f"Contract file not found: {place(str(path))}. The path is taken from the contracts "
            f"folder.{did_you_mean(os.fspath(given), nearby) or f' {_WHERE}'}"
        )
    names = _contract_names(path)
    if not names:
        raise InvalidContractError(
            f"{place(str(path))} has no class that inherits from gl.Contract."
        )
    return names[0], _source(path)


def _source(path: Path) -> Source:
    """A package is several files only if it has a `runner.json`."""
    if path.name == "__init__.py" and (package := read_source(path.resolve())).runner:
        return package
    return read_file(path.resolve())


def _python_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _SKIPPED)
        paths = (Path(parent, name) for name in sorted(names) if name.endswith((".py", ".gpy")))
        yield from filter(Path.is_file, paths)


def _contract_names(path: Path) -> tuple[str, ...]:
    try:
        return _names(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        where = place(str(path), getattr(error, "lineno", None))
        cause = getattr(error, "msg", error)
        advice = " Save it as UTF-8." if "null" in str(cause) or "utf-8" in str(cause) else ""
        raise InvalidContractError(f"{where}: SyntaxError: {cause}.{advice}") from None


def _names_or_none(content: bytes) -> tuple[str, ...]:
    """A broken file does not stand in the way of the others."""
    try:
        return _names(content)
    except (SyntaxError, ValueError):
        return ()


@functools.lru_cache(maxsize=256)
def _names(content: bytes) -> tuple[str, ...]:
    return tuple(
        node.name
        for node in ast.walk(ast.parse(content))
        if isinstance(node, ast.ClassDef)
        and any(ast.unparse(base).rpartition(".")[2] == "Contract" for base in node.bases)
    )


def declared_schema(source: Source) -> Schema:
    """Which methods read and which write. genlayer-py can ask only a Studio for a schema."""
    methods = {}
    for file in source.files:
        for node in ast.walk(ast.parse(file.content)) if file.mounted.endswith(".py") else ():
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("__"):
                marks = [f".{ast.unparse(mark)}" for mark in node.decorator_list]
                if any(".public." in mark for mark in marks):
                    methods[node.name] = {"readonly": any(".public.view" in m for m in marks)}
    return {"methods": methods}
