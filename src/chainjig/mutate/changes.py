"""The lines that have changed since a git revision, whether or not they are committed."""

import os
import re
import subprocess
import sys
from pathlib import Path

from chainjig.core.errors import InputError, place, shown

_HUNK = re.compile(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
#: These keep a user's configuration from changing what a diff says.
_DIFF = "diff", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv"


class Changes:
    """Compares the working tree with the commit at which it left a revision. Raises InputError."""

    def __init__(self, folder: Path, revision: str) -> None:
        self._top = folder
        if (top := self._git("rev-parse", "--show-toplevel")) is None:
            raise InputError(f"--mutate-since needs a git repository, and {folder} is in none.")
        self._top = Path(top.rstrip("\n")).resolve()
        is_option = revision.startswith("-")
        commit = None if is_option else self._git("rev-parse", "--verify", f"{revision}^{{commit}}")
        if commit is None:
            raise InputError(
                f"--mutate-since: git knows no revision {shown(revision)}. Name a branch, a tag or "
                "a commit. In a shallow clone, fetch it first."
            )
        # A shallow clone may lack the commit that the two have in common.
        self._base = (self._git("merge-base", commit.strip(), "HEAD") or commit).strip()
        self._lines: dict[Path, set[int] | None] = {}

    def touch(self, file: Path, lines: range) -> bool:
        """Tell whether any of these lines of a file is new or changed."""
        if file not in self._lines:
            self._lines[file] = self._changed(file.resolve())
        changed = self._lines[file]
        return changed is None or any(line in lines for line in changed)

    def has(self, file: Path) -> bool:
        """Tell whether a file has any line that is new or changed."""
        return self.touch(file, range(sys.maxsize))

    def _changed(self, file: Path) -> set[int] | None:
        """Give None for a file that the repository does not track, all of which counts as new."""
        if not file.is_relative_to(self._top):
            return None
        name = file.relative_to(self._top).as_posix()
        if not self._git("ls-files", "--", name):
            return None
        listed = self._git(*_DIFF, "--name-status", "--diff-filter=R", "-z", self._base, "--") or ""
        fields = listed.split("\0")
        earlier = dict(zip(fields[2::3], fields[1::3], strict=False)).get(name, name)
        options = "--unified=0", "--inter-hunk-context=0", "--text"
        if (diff := self._git(*_DIFF, *options, self._base, "--", earlier, name)) is None:
            raise InputError(f"--mutate-since: git cannot compare {place(str(file))}.")
        hunks = ((int(start), int(count or 1)) for start, count in _HUNK.findall(diff))
        return {line for start, count in hunks for line in range(start, start + count)}

    def _git(self, *arguments: str) -> str | None:
        """Give a command's output, or None if it fails."""
        command = ["git", "--literal-pathspecs", "--no-optional-locks", *arguments]
        try:
            done = subprocess.run(command, cwd=self._top, capture_output=True, check=False)
        except OSError as error:
            raise InputError(f"--mutate-since cannot run git: {error.strerror}.") from None
        return None if done.returncode else os.fsdecode(done.stdout)
