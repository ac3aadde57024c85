"""Progress, on stderr: live on a terminal, and a line now and then anywhere else."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, TYPE_CHECKING

from chainjig.core.run import current_run

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_LINES = 5.0


def _stream() -> IO[str]:
    return current_run().terminal or sys.stderr


def tell(text: str) -> None:
    """Print a line on the user's stderr, which pytest does not capture."""
    print(f"chainjig: {text}", file=_stream(), flush=True)


def _live_display(*columns: "ProgressColumn") -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    console = Console(file=_stream())
    return Progress(
        *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    )


@contextmanager
def waiting(text: str) -> Iterator[None]:
    """Show that a slow step is under way, when it cannot tell how far it has come."""
    if not _stream().isatty():
        tell(f"{text}...")
        yield
        return
    from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    with _live_display(SpinnerColumn(), label, TimeElapsedColumn()) as display:
        display.add_task(text, total=None)
        yield


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, str], None]]:
    """Show a bar, and give its `update(share_done, text)`. Work that is soon over shows nothing."""
    # A trial's searches run under the bar of `--mutate`.
    due = math.inf if current_run().trial else time.monotonic() + _QUIET_SECONDS
    display: Progress | None = None
    is_shown = False

    def update(share: float, text: str) -> None:
        nonlocal due, display, is_shown
        if time.monotonic() < due:
            return
        if not is_shown:
            # pytest has begun this line, which a bar would erase.
            print(file=_stream())
            is_shown = True
        if not _stream().isatty():
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            tell(f"{label}: {share:.0%}, {text}")
            return
        if display is None:
            from rich.progress import BarColumn, TaskProgressColumn, TextColumn

            columns = TextColumn("{task.description}", markup=False), BarColumn()
            display = stack.enter_context(_live_display(*columns, TaskProgressColumn()))
            display.add_task("", total=1)
        display.update(display.task_ids[0], completed=share, description=f"{label}: {text}")

    with ExitStack() as stack:
        yield update
