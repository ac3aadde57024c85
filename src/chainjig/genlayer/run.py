"""The test run in progress: its options, and whose turn it is.

The plugin keeps this up to date and loads it with every run, so it imports nothing of weight.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

NONDET_MODES = ("replay", "record", "live")
CHAIN_TYPES = ("localnet", "studionet", "testnet_asimov", "testnet_bradbury")
#: One for the leader and one for each vote. With fewer, a vote replays the leader's own answer.
DEFAULT_SAMPLES = 6
DEFAULT_TIMEOUT = 60.0
CONFIG_FILE = "gltest.config.yaml"
CONTRACT_FOLDERS = ("contracts", "intelligent-contracts")


def projects_around(path: Path) -> Iterator[Path]:
    """The folders that hold this path and look like a project's root, the nearest first."""
    for folder in path, *path.parents:
        if any((folder / mark).exists() for mark in (CONFIG_FILE, *CONTRACT_FOLDERS)):
            yield folder


class Scope:
    """A test, or a set-up that several tests share.

    All that a chain would leave to chance follows from the label and a count. A test thus gets
    the same addresses and answers alone, in a whole run, and on any worker.
    """

    def __init__(self, label: str, file: Path | None = None, *, direct: bool = False) -> None:
        self.label = label
        self.file = file
        self.direct = direct
        #: The credentials that its requests have carried, each with its placeholder.
        self.credentials: dict[str, str] = {}
        self._counts: dict[str, int] = {}

    @property
    def recordings(self) -> Path:
        return (self.file.parent if self.file else Path.cwd()) / "recordings"

    def count(self, what: str) -> int:
        """How often this has been asked before."""
        before = self._counts.get(what, 0)
        self._counts[what] = before + 1
        return before

    def seed(self, what: str) -> str:
        return f"{self.label} {what} {self.count(what)}"


class Run:
    def __init__(self, root: Path | None = None, **options: Any) -> None:
        #: pytest's root folder. A script has none.
        self.root = root
        #: The folder that holds all the tests that were asked for.
        self.tests = root
        #: The command line's options, with underscores.
        self.options = {name: value for name, value in options.items() if value is not None}
        self.scope = Scope("script")
        #: Those of all its scopes.
        self.credentials: dict[str, str] = {}
        #: Studio mode's session, once something has needed it.
        self.studio: Any = None
        self.showing_progress: Callable[[], AbstractContextManager[None]] = nullcontext

    @property
    def homes(self) -> list[Path]:
        """Where the configuration may be. With none, paths start from the first."""
        homes = [Path.cwd(), self.root or Path.cwd()]
        if self.tests and (project := next(projects_around(self.tests), None)):
            homes.insert(len(homes) if Path("contracts").is_dir() else 0, project)
        return homes

    @property
    def nondet(self) -> str:
        return str(self.options.get("nondet", "replay"))

    @contextmanager
    def within(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    def scope_of(self, name: str, filename: str | None) -> Scope:
        """For a shared set-up. Its recordings lie beside the file that defines it."""
        file = Path(filename) if filename else self.scope.file
        return Scope(f"{file.name if file else ''}::{name}", file, direct=self.scope.direct)

    def close(self) -> None:
        if self.studio is not None:
            self.studio.cleanup.close()


#: Innermost last. The first serves scripts.
RUNS = [Run()]


def current_run() -> Run:
    return RUNS[-1]
