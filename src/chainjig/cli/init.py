"""`chainjig init`: writes an example project."""

import enum
import json
import shlex
import tomllib
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from chainjig.core.installation import UNKNOWN_SOURCE, is_local, source_url

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the examples inside the package; a checkout has them at its root.
_EXAMPLES = (_PACKAGE / "examples", _PACKAGE.parent.parent / "examples")
_PYPROJECT = "pyproject.toml"
# The files around an example's code. A folder that has its own keeps them.
_PROJECT_FILES = (
    ".github/workflows/chainjig.yml",
    ".gitignore",
    "README.md",
    "chainjig-costs.json",
    _PYPROJECT,
)


class Chain(enum.StrEnum):
    """The kinds of project that `init` can write."""

    GENLAYER = "genlayer"
    TON = "ton"
    SUBSTRATE = "substrate"
    BITTENSOR = "bittensor"


def init(
    chain: Annotated[Chain, typer.Argument(help="The chain to write an example for.")],
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path(),
) -> None:
    """Write a small project with passing tests. No existing file is changed."""
    source = source_url()
    files = _example(chain, source)
    try:
        taken = [name for name, content in files.items() if _holds_other(folder / name, content)]
        clashes = [name for name in taken if _tests_need(name, files[name])]
        if clashes:
            listed = ", ".join(str(folder / name) for name in clashes)
            _refuse(f"Nothing was written, as it would replace {listed}. Name another folder.")
        for name, content in files.items():
            path = folder / name
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(content)
                typer.echo(path)
    except OSError as error:
        _refuse(f"Cannot write {error.filename}: {error.strerror}. Name another folder.")
    for name in taken:
        _say(f"Kept your {folder / name}.")
    if _PYPROJECT in taken:
        group = tomllib.loads(files[_PYPROJECT].decode())["dependency-groups"]["dev"]
        _say(f"The workflow needs this in its [dependency-groups]: dev = {json.dumps(group)}")
    if is_local(source):
        _say(f"Before you push, give chainjig a URL that CI can reach, in {folder / _PYPROJECT}.")
    if folder == Path():
        _say("Next: pytest")
    else:
        _say(f"Next: cd {shlex.quote(str(folder))} && pytest")


def _example(chain: Chain, source: str) -> dict[str, bytes]:
    """Gives an example's files by name, with `source` as the place that chainjig comes from."""
    root = next(examples / chain for examples in _EXAMPLES if examples.is_dir())
    files = {}
    for path in sorted(root.rglob("*")):
        name = path.relative_to(root).as_posix()
        # In a checkout, an example may also hold what a run left, or a virtual environment.
        is_code = path.suffix in (".py", ".tolk") and not name.startswith(".")
        if is_code or name in _PROJECT_FILES:
            files[name] = path.read_bytes()
    files[_PYPROJECT] = files[_PYPROJECT].replace(UNKNOWN_SOURCE.encode(), source.encode())
    return files


def _tests_need(name: str, content: bytes) -> bool:
    """Says whether the example's tests would fail with another file in this one's place."""
    if name == _PYPROJECT:
        return "chainjig" in tomllib.loads(content.decode())["tool"]
    return name not in _PROJECT_FILES


def _holds_other(path: Path, content: bytes) -> bool:
    return path.exists() and (not path.is_file() or path.read_bytes() != content)


def _say(text: str) -> None:
    typer.echo(text, err=True)


def _refuse(reason: str) -> NoReturn:
    _say(f"error: {reason}")
    raise typer.Exit(2)
