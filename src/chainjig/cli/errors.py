"""How a command ends on bad input."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from chainjig.core.errors import ChainjigError


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    """End a command that raises ChainjigError with its message, and with exit status 2."""
    try:
        yield
    except ChainjigError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
