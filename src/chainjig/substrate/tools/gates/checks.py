"""The gates. Each gives its findings, and raises InputError if it would check nothing."""

import ast
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from chainjig.core.errors import InputError, counted, did_you_mean, place
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.project import TABLE, Project
from chainjig.substrate.runtime.validity import REFUSALS
from chainjig.substrate.tools.bindings.emit import edited_files, source_of
from chainjig.substrate.tools.gates.diff import diff, summary
from chainjig.substrate.tools.gates.usage import Usage, assignments, parse_python

#: A change of these kinds touches every program that signs.
_OF_EVERY_EXTRINSIC = ("extension", "extrinsic")


class Report(NamedTuple):
    """What a gate found. It fails if there is any finding."""

    findings: list[str]
    #: What was checked, for when nothing was found.
    summary: str


def check_coverage(project: Project, metadata: Metadata) -> Report:
    """Find the calls of `pallets` that the project neither uses nor lists in `raw_only`."""
    chosen, raw_only = project.settings.pallets, Counter(project.settings.raw_only)
    if not chosen:
        raise InputError(f"Set `pallets` in {TABLE} to those whose calls the project must cover.")
    usage, findings = Usage(project), []
    calls = [
        f"{name}.{call}"
        for name, pallet in metadata.pallets.items()
        if name in chosen
        for call in metadata.variants(pallet.calls_type)
    ]
    for name in dict.fromkeys(chosen):
        if name not in metadata.pallets:
            hint = did_you_mean(name, metadata.pallets)
            findings.append(f"stale: the chain has no pallet {name}.{hint}")
        elif not metadata.variants(metadata.pallets[name].calls_type):
            findings.append(f"stale: the pallet {name} has no calls")
    for call in sorted(calls):
        uses = usage.of("call", call)
        if not uses and call not in raw_only:
            findings.append(f"uncovered: {call} is neither used nor listed in raw_only")
        elif uses and call in raw_only:
            findings.append(f"stale: {call} is listed in raw_only, but used at {uses[0]}")
    for call, count in raw_only.items():
        if call not in calls:
            hint = did_you_mean(call, calls)
            findings.append(f"stale: raw_only has {call}, which is no call of `pallets`.{hint}")
        elif count > 1:
            findings.append(f"stale: raw_only has {call} {count} times")
    return Report(findings, f"{len(calls)} calls are used or listed as raw-only")


def check_names(project: Project, metadata: Metadata) -> Report:
    """Find the names in `classified_errors` that the chain has no error for."""
    entries = project.settings.classified_errors
    names = list(dict.fromkeys(n for entry in entries for n in _error_names(project.root, entry)))
    if not names:
        raise InputError(f"Set `classified_errors` in {TABLE} to the error names that you use.")
    known = {*REFUSALS, *_dispatch_errors(metadata)}
    for pallet in metadata.pallets.values():
        for error in metadata.variants(pallet.errors_type):
            known |= {error, f"{pallet.name}.{error}"}
    findings = [
        f"stale: the chain has no error {name}.{did_you_mean(name, sorted(known))}"
        for name in names
        if name not in known
    ]
    return Report(findings, f"{len(names)} classified error names exist")


def _dispatch_errors(metadata: Metadata) -> Iterator[str]:
    """Name the errors of no pallet, such as `BadOrigin` and `Token.FundsUnavailable`."""
    failed = metadata.variants(metadata.pallet("System").events_type)["ExtrinsicFailed"]
    for kind in metadata.variants(failed.fields[0].type).values():
        yield kind.name
        for field in kind.fields:
            for name in metadata.variants(field.type):
                yield from (name, f"{kind.name}.{name}")


def _error_names(root: Path, entry: str) -> list[str]:
    """Give an entry's names: itself, or for `file.py:NAME` that literal's keys or items."""
    file, is_reference, variable = entry.rpartition(".py:")
    if not is_reference:
        return [entry]
    tree, _ = parse_python(root / f"{file}.py")
    for target, value in (pair for node in tree.body for pair in assignments(node)):
        value = value.args[0] if isinstance(value, ast.Call) and len(value.args) == 1 else value
        items = value.keys if isinstance(value, ast.Dict) else getattr(value, "elts", [])
        names = [getattr(item, "value", None) for item in items]
        if target == variable and names and all(isinstance(name, str) for name in names):
            return list(map(str, names))
    raise InputError(f"{file}.py must set {variable} to a dict, set or list of names in quotes.")


def check_drift(
    project: Project, folder: Path, chain: Metadata, *, only_used: bool = False
) -> Report:
    """Compare the bindings with a chain. With `only_used`, other changes are only counted."""
    bound = source_of(folder)
    edits = [
        f"edited: {place(str(path))} is not as codegen wrote it" for path in edited_files(folder)
    ]
    if not bound or not (changes := diff(bound, chain)):
        return Report(edits, f"the bindings match {chain.runtime_version}")
    usage = Usage(project)
    if only_used and not any(usage.of("pallet", name) for name in bound.pallets):
        raise InputError(
            "The project's code names nothing of the chain, so --used could never fail. "
            f"Set `sources` in {TABLE} to the folders that have the code."
        )
    touching: list[str] = []
    others: list[str] = []
    for change in changes:
        uses: list[object] = []
        if change.kind in _OF_EVERY_EXTRINSIC:
            uses.append("every extrinsic that the project signs")
        elif change.change != "added":
            uses += usage.of(change.kind, change.name)
        if uses:
            touching.append("\n    ".join(map(str, [change, *uses])))
        else:
            others.append(str(change))
    opening = (
        f"{counted(len(changes), 'change')}, with {len(touching) or 'none'} in what this project "
        f"uses\n{summary(bound, chain, changes)}"
    )
    # What touches the project comes last, which is where a terminal stops.
    listed = touching if only_used else others + touching
    return Report([opening, *listed, *edits] if listed or edits else [], opening)


def offline_reports(project: Project, *, coverage: bool, names: bool) -> list[Report]:
    """Run the chosen gates that need no node. With none chosen, run all that are set up."""
    settings, everything = project.settings, not (coverage or names)
    own = project.metadata()
    bound = source_of(project.bindings()) if settings.bindings and not own else None
    metadata, reports = own or bound or project.needed_metadata("A gate"), []
    if coverage or (everything and (settings.pallets or settings.raw_only)):
        reports.append(check_coverage(project, metadata))
    if names or (everything and settings.classified_errors):
        reports.append(check_names(project, metadata))
    # Without this, tests could pass on one runtime while the program was written for another.
    if everything and settings.bindings:
        reports.append(check_drift(project, project.bindings(), metadata))
    if everything and settings.golden and (settings.metadata or settings.runtime):
        changes = diff(Metadata.load(project.golden), metadata)
        finding = (
            f"stale: {place(str(project.golden))} has other metadata, with {len(changes)} changes"
        )
        reports.append(Report([finding] if changes else [], "the golden fixture is current"))
    if not reports:
        raise InputError(
            f"There is nothing to check: set `pallets` or `classified_errors` in {TABLE}."
        )
    return reports
