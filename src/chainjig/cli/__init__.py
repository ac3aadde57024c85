"""The `chainjig` command. It exits with 0, 1 for a finding, or 2 for bad input."""

from typing import Annotated

import typer

from chainjig.cli import substrate
from chainjig.cli.fetch import fetch
from chainjig.cli.init import init
from chainjig.cli.node import node
from chainjig.cli.studio import studio

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Typer's boxed help shows `<bool>` after each flag, as if it took a value.
    rich_markup_mode=None,
)
app.command()(init)
app.command()(fetch)
app.command()(node)
app.add_typer(substrate.app, name="substrate")
app.command()(studio)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"chainjig {version('chainjig')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Test on-chain code from pytest, with no Docker and no node."""
