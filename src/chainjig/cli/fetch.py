"""`chainjig fetch`: fills the cache, so that tests run offline."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from chainjig.cli.errors import refusing_bad_input
from chainjig.core.errors import ChainjigError


@refusing_bad_input()
def fetch(
    tolk: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VERSION", help="A Tolk compiler, in place of the project's. May be repeated."
        ),
    ] = None,
    func: Annotated[bool, typer.Option("--func", help="The FunC compiler too.")] = False,
) -> None:
    """Fill the cache, so that the tests run offline.

    It downloads the Tolk compiler, the TVM and the project's runtime, and compiles them.
    """
    from chainjig.core.cache import UNSAVED
    from chainjig.core.files import cache_folder
    from chainjig.core.settings import project_root

    root = project_root()
    for engine in itertools.chain(_prepare(root, tolk or [], func=func), _prepare_runtimes(root)):
        typer.echo(engine)
    if UNSAVED:
        raise ChainjigError("The cache could not be filled, so the tests will not run offline.")
    typer.echo(f"Ready for offline use, in {cache_folder()}", err=True)


def _prepare(root: Path, versions: list[str], *, func: bool) -> Iterator[str]:
    """Download and compile the TON engines, and give each one's name once it is ready."""
    from chainjig.core.settings import load_settings
    from chainjig.ton.func.compiler import Compiler as FuncCompiler
    from chainjig.ton.packages import func_package, sandbox_package, tolk_package
    from chainjig.ton.tolk.compiler import Compiler
    from chainjig.ton.tvm.config import load_config
    from chainjig.ton.tvm.emulator import Emulator

    settings = load_settings(root).ton
    # All are looked up first, so that a mistyped version costs no download.
    compilers = [tolk_package(root, version) for version in versions]
    compilers = list(dict.fromkeys(compilers)) or [tolk_package(root, settings.tolk)]
    sandbox = sandbox_package(root)
    for_func = [func_package(root)] if func else []
    for package in (*compilers, *for_func, sandbox):
        # Machine code does not replace the tarball: it has the standard library, and a new
        # wasmtime or CPU compiles from it again.
        if package.folder is None:
            package.tarball()
        if package is sandbox:
            config = load_config(package, None)
            _ = Emulator(package, config).build
            yield f"{package} (TVM {config.running_version})"
        else:
            _ = (FuncCompiler if package in for_func else Compiler)(package).build
            yield str(package)


def _prepare_runtimes(root: Path) -> Iterator[str]:
    """Compile the project's Substrate runtimes, and give each one's version once it is ready."""
    from chainjig.substrate.client import is_url
    from chainjig.substrate.metadata import metadata_in
    from chainjig.substrate.project import Project
    from chainjig.substrate.sources import open_source, resolve

    settings = Project(root).settings
    for source in dict.fromkeys((settings.runtime, settings.metadata)):
        if source and not is_url(source) and (opened := open_source(resolve(source, root))).code:
            yield str(metadata_in(opened).runtime_version)
