"""Finds the contract that a test names."""

import os
from collections.abc import Iterator
from pathlib import Path

from chainjig.core.errors import InputError, nearest, place
from chainjig.genlayer.errors import ContractNotFoundError
from chainjig.genlayer.run import CONTRACT_FOLDERS, current_run, projects_around
from chainjig.genlayer.vm.program import Program, program_for
from chainjig.genlayer.vm.source import read_source


def locate(name: str | os.PathLike[str]) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"A contract is named by its path, not by {name!r}.")
    for folder in _folders():
        if (path := folder / name).exists():
            return path.resolve()
    searched = [one for folder in _folders() for one in (folder, (folder / name).parent)]
    nearby = {path.name.lower(): path for one in reversed(searched) for path in one.glob("*.py")}
    meant = nearest(Path(name).name.lower(), nearby)
    hint = f" Did you mean {place(str(nearby[meant]))}?" if meant else ""
    raise ContractNotFoundError(
        f"Contract not found: {os.fspath(name)}.{hint} A path is tried in the working directory "
        f"({Path.cwd()}) and in the test's project, and in their folders "
        f"{' and '.join(CONTRACT_FOLDERS)}."
    )


def _folders() -> Iterator[Path]:
    yield from _within(Path.cwd())
    if test := current_run().scope.file:
        for project in projects_around(test):
            yield from _within(project)


def _within(project: Path) -> Iterator[Path]:
    return (project / folder for folder in ("", *CONTRACT_FOLDERS))


def program_at(path: Path) -> Program:
    return program_for(read_source(path))
