"""Brings what xdist's workers save in their checkouts back to the one that the user started in."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.core.files import relative_path
from chainjig.core.run import Run
from chainjig.report.record import Record, Saved


def add_saved(run: Run, record: Record) -> None:
    """Move what a worker has saved into a test's record.

    The files go with each report and not at the end, so that an interrupted run loses none.
    """
    assert run.root is not None
    while run.saved:
        kind, path, content = run.saved.pop(0)
        record.saved.append(Saved(kind, relative_path(path, run.root), content))


def bring_back(record: Record, report: pytest.TestReport, root: Path) -> Iterator[str]:
    """Add a worker's files to the project, and give a sentence for each that is lost."""
    for kind, name, content in record.saved:
        path, folder = Path(name), ".chainjig" if kind == "failure" else "recordings"
        try:
            if not path.anchor and ".." not in path.parts and folder in path.parts:
                _add(kind, root / path, content)
            elif not report.node.gateway.spec.popen or report.node.gateway.spec.chdir:
                yield f"A worker kept {name}, which is outside the project."
        except (OSError, ChainjigError) as error:
            yield f"A worker's {kind} could not be saved in {name}: {error}"


def _add(kind: str, path: Path, content: object) -> None:
    """Merge an entry into a file. Nothing is lost, and nothing changes if the worker shares it."""
    assert isinstance(content, dict)
    if kind == "failure":
        from chainjig.fuzz.failures import add_entry

        add_entry(path, content)
    else:
        from chainjig.genlayer.answers.recordings import adopt

        adopt(path, content)
