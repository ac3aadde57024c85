"""`chainjig init`: writes an example project."""

import enum
import shlex
from pathlib import Path
from typing import Annotated, NoReturn

import typer

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the examples inside the package; a checkout has them at its root.
_EXAMPLES = (_PACKAGE / "examples", _PACKAGE.parent.parent / "examples")


class Chain(enum.StrEnum):
    GENLAYER = "genlayer"
    TON = "ton"
    SUBSTRATE = "substrate"
    BITTENSOR = "bittensor"


def init(
    chain: Annotated[Chain, typer.Argument(help="The chain to write an example for.")],
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path(),
) -> None:
    """Write a small project with passing tests. No existing file is changed."""
    example = next(root / chain for root in _EXAMPLES if root.is_dir())
    files = {
        folder / path.relative_to(example): path.read_bytes()
        for path in sorted(example.rglob("*"))
        if path.suffix in (".py", ".tolk", ".toml")
    }
    try:
        clashes = [path for path, content in files.items() if _holds_other(path, content)]
        if clashes:
            listed = ", ".join(map(str, clashes))
            _refuse(f"Nothing was written, as it would replace {listed}. Name another folder.")
        for path, content in files.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(content)
                typer.echo(path)
    except OSError as error:
        _refuse(f"Cannot write {error.filename}: {error.strerror}. Name another folder.")
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    typer.echo(f"Next: {enter}pytest", err=True)


def _holds_other(path: Path, content: bytes) -> bool:
    return path.exists() and (not path.is_file() or path.read_bytes() != content)


def _refuse(reason: str) -> NoReturn:
    typer.echo(f"error: {reason}", err=True)
    raise typer.Exit(2)
