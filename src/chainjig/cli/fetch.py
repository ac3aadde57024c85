"""`chainjig fetch`: fills the cache, so that tests run offline."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from chainjig.core.errors import ChainjigError


def fetch(
    tolk: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VERSION", help="A Tolk compiler, in place of the project's. May be repeated."
        ),
    ] = None,
) -> None:
    """Download the Tolk compiler and the TVM, and compile them for this machine."""
    from chainjig.core.cache import cache_folder

    try:
        for engine in _prepare(_project_root(), tolk or []):
            typer.echo(engine)
    except ChainjigError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    typer.echo(f"Ready for offline use, in {cache_folder()}", err=True)


def _project_root() -> Path:
    here = Path.cwd()
    return next((p for p in (here, *here.parents) if (p / "pyproject.toml").is_file()), here)


def _prepare(root: Path, versions: list[str]) -> Iterator[str]:
    """Gives each engine's name once it is ready."""
    from chainjig.core.settings import load_settings
    from chainjig.ton.engine.compiler import Compiler
    from chainjig.ton.engine.emulator import Emulator, load_config
    from chainjig.ton.engine.packages import sandbox_package, tolk_package

    settings = load_settings(root).ton
    # All are looked up first, so that a mistyped version costs no download.
    compilers = [tolk_package(root, version) for version in versions]
    compilers = list(dict.fromkeys(compilers)) or [tolk_package(root, settings.tolk)]
    sandbox = sandbox_package(root)
    for package in (*compilers, sandbox):
        # Machine code does not replace the tarball: it has the standard library, and a new
        # wasmtime or CPU compiles from it again.
        if package.folder is None:
            package.tarball()
        if package is sandbox:
            config = load_config(package, None)
            _ = Emulator(package, config).build
            yield f"{package} (TVM {config.tvm_version})"
        else:
            _ = Compiler(package).build
            yield str(package)
