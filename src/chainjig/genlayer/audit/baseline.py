"""The audit's baseline: the findings that a project has accepted, each with its reason."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path

from chainjig.core.errors import InputError, place, refuse_unknown_keys, shown
from chainjig.core.files import lock, read_versioned_json, relative_path, write_together
from chainjig.report.audit import PROBES, RANKS, Accepted, AuditSummary, Finding

FILE_NAME = "chainjig-audit.json"
FORMAT = 1
_REMEDY = "Mend it, or delete it and run pytest --audit-accept."

Key = tuple[str, str, str, str]


class Baseline:
    """The file in the first of `folders` that has one, or else in the first, which is the root."""

    def __init__(self, folders: Sequence[Path]) -> None:
        paths = [folder / FILE_NAME for folder in folders]
        self._root = folders[0]
        self.path = next(filter(Path.exists, paths), paths[0])
        self._entries = self._read()

    def _read(self) -> dict[Key, Accepted]:
        if not self.path.exists():
            return {}
        name = place(str(self.path))
        document = read_versioned_json(self.path, FORMAT, _REMEDY)
        refuse_unknown_keys(document, ("format", "accepted"), name)
        listed = document.get("accepted")
        if not isinstance(listed, list):
            raise InputError(f'{name}: "accepted" must be a list, not {shown(listed)}. {_REMEDY}')
        entries: dict[Key, Accepted] = {}
        for number, data in enumerate(listed, 1):
            entry = _entry(data, f"Entry {number} of {name}")
            if entries.setdefault(_key(entry), entry) is not entry:
                raise InputError(f"Entry {number} of {name} repeats an earlier one. Remove one.")
        return entries

    def judge(
        self, findings: Sequence[Finding], summary: AuditSummary, ran_whole: Callable[[Path], bool]
    ) -> None:
        """Mark the findings that are accepted, and list the entries that no longer apply.

        An entry is stale only if `ran_whole` says so of the file of tests that it came from.
        """
        current = set()
        for finding in findings:
            new = self._entry_for(finding)
            current.add(_key(new))
            old = self._entries.get(_key(new))
            if old is not None and RANKS.index(old.rank) <= RANKS.index(new.rank):
                finding.is_accepted, finding.reason = True, old.reason
        home = self.path.parent
        audited = {(self._from_home(known.file), known.method) for known in summary.methods}
        summary.baseline = place(str(self.path))
        summary.stale = [
            entry
            for key, entry in self._entries.items()
            if key not in current
            and not summary.is_cut_short
            and ran_whole((home / entry.tests).resolve())
            and ((entry.file, entry.method) in audited or not summary.skipped)
        ]

    def accept(
        self,
        findings: Sequence[Finding],
        summary: AuditSummary,
        ran_whole: Callable[[Path], bool],
        reason: str,
    ) -> None:
        """Write the findings to the file, less the stale entries.

        `reason` goes to each finding that is new or has none. All other reasons are kept.
        """
        # Runs over different folders may end at the same time.
        with lock(self.path):
            self._entries = self._read()
            self.judge(findings, summary, ran_whole)
            before = dict(self._entries)
            for entry in summary.stale:
                del self._entries[_key(entry)]
            for finding in findings:
                new = self._entry_for(finding)
                old = self._entries.get(_key(new), new)
                if not finding.is_accepted:
                    finding.is_accepted, finding.reason = True, reason or old.reason
                    self._entries[_key(new)] = replace(new, reason=finding.reason)
                    summary.added += 1
                elif reason and not old.reason.strip():
                    finding.reason = reason
                    self._entries[_key(new)] = replace(old, reason=reason)
            if self._entries != before or not self.path.exists():
                accepted = [asdict(self._entries[key]) for key in sorted(self._entries)]
                document = {"format": FORMAT, "accepted": accepted}
                text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
                write_together({self.path: text.encode(errors="backslashreplace")})
            summary.is_written = True

    def _from_home(self, name: str) -> str:
        return relative_path(self._root / name, self.path.parent)

    def _entry_for(self, finding: Finding) -> Accepted:
        file, field = self._from_home(finding.file), "*" if finding.is_blind else finding.field
        tests = self._from_home(finding.found_in.partition("::")[0])
        return Accepted(finding.probe, file, finding.method, field, finding.rank, "", tests)


def _key(entry: Accepted) -> Key:
    return entry.file, entry.method, entry.probe, entry.field


def _entry(data: object, where: str) -> Accepted:
    if not isinstance(data, dict):
        raise InputError(f"{where} must be an object, not {shown(data)}. {_REMEDY}")
    names = [field.name for field in fields(Accepted)]
    refuse_unknown_keys(data, names, where)
    for name in names:
        if name not in data and name != "tests":
            raise InputError(f'{where} has no "{name}". {_REMEDY}')
        if not isinstance(data.get(name, ""), str):
            raise InputError(f'{where}: "{name}" must be text, not {shown(data[name])}.')
    refuse_unknown_keys([data["probe"]], PROBES, where, noun="probe")
    refuse_unknown_keys([data["rank"]], RANKS, where, noun="rank")
    return Accepted(**data)
