"""Finds the contract that a test names."""

import os
from pathlib import Path

from chainjig.core.errors import InputError, nearest
from chainjig.genlayer.errors import ContractNotFoundError
from chainjig.genlayer.vm.program import Program, program_for
from chainjig.genlayer.vm.source import read_source

_FOLDERS = ("", "contracts", "intelligent-contracts")


def locate(name: str | os.PathLike[str]) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"A contract is named by its path, not by {name!r}.")
    candidates = list(dict.fromkeys(Path(folder, name).absolute() for folder in _FOLDERS))
    for candidate in candidates:
        if candidate.exists():
            return candidate.resolve()
    folders = [path.parent for path in candidates] + [Path(f).absolute() for f in _FOLDERS]
    nearby = {path.name.lower(): path for folder in folders for path in folder.glob("*.py")}
    meant = nearest(Path(name).name.lower(), nearby)
    hint = f"Did you mean {nearby[meant]}?" if meant else "Run pytest from the project's root."
    raise ContractNotFoundError(
        f"Contract not found: {os.fspath(name)}. Tried {', '.join(map(str, candidates))}. {hint}"
    )


def program_at(path: Path) -> Program:
    return program_for(read_source(path))
