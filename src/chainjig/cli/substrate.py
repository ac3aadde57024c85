"""`chainjig substrate`: metadata, bindings, fixtures and the gates."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chainjig.cli.errors import refusing_bad_input
from chainjig.core.errors import InputError, place, printable

if TYPE_CHECKING:
    from chainjig.substrate.metadata import Metadata
    from chainjig.substrate.project import Project
    from chainjig.substrate.tools.gates.checks import Report

app = typer.Typer(
    no_args_is_help=True, help="Metadata, bindings, fixtures and gates for Substrate."
)

LOCAL_NODE = "ws://127.0.0.1:9944"
_KINDS = "A node's URL, a metadata file, a runtime, a chain spec, a golden fixture, or `sample`."
Source = Annotated[str, typer.Argument(metavar="[SOURCE]", help=_KINDS)]
Folder = Annotated[Path | None, typer.Option(metavar="DIR", help="In place of the setting.")]
_SHOWN_MISMATCHES = 20


def _project() -> "Project":
    from chainjig.core.settings import project_root
    from chainjig.substrate.project import Project

    return Project(project_root())


def _load(source: str) -> "Metadata":
    from chainjig.substrate.metadata import Metadata

    return Metadata.load(source)


def _say(text: object, *, err: bool = False) -> None:
    typer.echo(printable(str(text)), err=err)


def _write(files: dict[Path, bytes]) -> None:
    from chainjig.core.files import write_together

    write_together(files)
    for path in files:
        _say(place(str(path)))


def _finish(reports: Iterable["Report"], advice: str = "") -> None:
    found = False
    for findings, summary in reports:
        _say("\n".join(findings) or f"ok: {summary}")
        found |= bool(findings)
    if found:
        if advice:
            _say(advice, err=True)
        raise typer.Exit(1)


@app.command()
@refusing_bad_input()
def pull(source: Source = LOCAL_NODE, out: Folder = None) -> None:
    """Save a chain's metadata and, if it has one, its runtime."""
    from chainjig.substrate.metadata import metadata_in
    from chainjig.substrate.sources import open_source

    opened = open_source(source, with_code=True)
    project = _project()
    files = project.pulled_files(opened, out)
    _write(files)
    _say(f"Pulled {metadata_in(opened).runtime_version}.", err=True)
    # The tests would go on with the old files if a setting still named those.
    for name, path in zip(("metadata", "runtime"), files, strict=False):
        setting = getattr(project.settings, name)
        if out is None and setting and project.root / setting != path:
            _say(f"The setting `{name}` names something else: set it to {path.name!r}.", err=True)


@app.command()
@refusing_bad_input()
def codegen(source: Source = LOCAL_NODE, out: Folder = None) -> None:
    """Write typed bindings for a runtime.

    They cover calls, storage, constants, events, errors and runtime APIs.
    """
    from chainjig.substrate.tools.bindings.emit import binding_files

    folder = _project().bindings(out)
    _write(binding_files(_load(source), folder))


@app.command()
@refusing_bad_input()
def record(
    source: Source = LOCAL_NODE,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The golden fixture's file or folder.")
    ] = None,
) -> None:
    """Write a golden fixture, and a shape corpus beside it."""
    from chainjig.substrate.tools.golden.project import recording

    project = _project()
    golden = project.golden
    if out is not None:
        golden = out if out.suffix == ".json" else out / "golden.json"
    _write(recording(project, source, golden)[1])


@app.command()
@refusing_bad_input()
def regen(source: Source = LOCAL_NODE, out: Folder = None) -> None:
    """Do both codegen and record, from one block."""
    from chainjig.substrate.tools.bindings.emit import binding_files
    from chainjig.substrate.tools.golden.project import recording

    project = _project()
    folder = project.bindings(out)
    metadata, files = recording(project, source, project.golden)
    _write(binding_files(metadata, folder) | files)


@app.command()
@refusing_bad_input()
def replay(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="By default, the project's two."),
    ] = None,
    metadata: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="In place of the golden fixture's own.")
    ] = None,
    codec: Annotated[
        str, typer.Option(metavar="NAME", help="chainjig, bittensor-core, or module:Class.")
    ] = "chainjig",
) -> None:
    """Check a codec against golden fixtures and shape corpora.

    It needs no node.
    """
    from chainjig.substrate.tools.golden.files import corpus_beside
    from chainjig.substrate.tools.golden.project import vectors_in
    from chainjig.substrate.tools.golden.replay import Mismatch, Unchecked

    project, failed = _project(), False
    paths = files or [project.golden, corpus_beside(project.golden)]
    for path in paths:
        tally: Counter[str] = Counter()
        for vector in vectors_in(project, path, codec, metadata, beside=paths):
            try:
                vector.check()
                tally["match"] += vector.size
            except Unchecked as reason:
                tally[f"were skipped as {reason}"] += vector.size
            except Mismatch as mismatch:
                tally["do not match"] += 1
                if tally["do not match"] <= _SHOWN_MISMATCHES:
                    _say(mismatch)
        _say(f"{place(str(path))}: " + ", ".join(f"{n:,} {what}" for what, n in tally.items()))
        if not tally["match"] and not tally["do not match"]:
            raise InputError(f"The codec {codec} has none of the methods that these vectors need.")
        failed |= bool(tally["do not match"])
    raise typer.Exit(1 if failed else 0)


@app.command()
@refusing_bad_input()
def check(
    coverage: Annotated[
        bool, typer.Option("--coverage", help="Each call of `pallets` is used, or in `raw_only`.")
    ] = False,
    names: Annotated[
        bool, typer.Option("--names", help="Each of `classified_errors` exists.")
    ] = False,
) -> None:
    """Run the gates that need no chain. With no option: all that the project has settings for."""
    from chainjig.substrate.tools.gates.checks import offline_reports

    _finish(offline_reports(_project(), coverage=coverage, names=names))


@app.command()
@refusing_bad_input()
def drift(
    source: Source = LOCAL_NODE,
    bindings: Folder = None,
    used: Annotated[
        bool, typer.Option("--used", help="Fail only on changes to what the project's code uses.")
    ] = False,
) -> None:
    """Compare the committed bindings with a chain.

    It names the lines that are affected.
    """
    from chainjig.substrate.tools.gates.checks import check_drift

    project = _project()
    folder = project.bindings(bindings)
    advice = "Mend the lines shown, then run `chainjig substrate pull` and `regen` on that source."
    _finish([check_drift(project, folder, _load(source), only_used=used)], advice)


@app.command()
@refusing_bad_input()
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help=_KINDS)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The same.")],
    as_json: Annotated[
        bool, typer.Option("--json", help="A list of {kind, name, change}.")
    ] = False,
) -> None:
    """Show what changed between two runtimes. It exits with 1 if anything did."""
    from chainjig.substrate.tools.gates import diff as gate

    before, after = _load(old), _load(new)
    changes = gate.diff(before, after)
    if as_json:
        keys = "kind", "name", "change"
        typer.echo(json.dumps([dict(zip(keys, c, strict=False)) for c in changes], indent=1))
    else:
        _say("\n".join([*map(str, changes), gate.summary(before, after, changes)]))
    if (before.version == 14) != (after.version == 14):
        _say("Runtime APIs were not compared: version 14 metadata does not list them.", err=True)
    raise typer.Exit(1 if changes else 0)
