"""GenLayer's options, and the folders that a project keeps its files in.

The plugin loads this with every run, so it imports nothing of weight.
"""

from collections.abc import Iterator
from pathlib import Path

from chainjig.core.run import Run, Scope

NONDET_MODES = ("replay", "record", "live")
CHAIN_TYPES = ("localnet", "studio_devnet", "studionet", "testnet_asimov", "testnet_bradbury")
#: One for the leader and one for each vote. With fewer, a vote replays the leader's own answer.
DEFAULT_SAMPLES = 6
DEFAULT_TIMEOUT = 60.0
CONFIG_FILE = "gltest.config.yaml"
CONTRACT_FOLDERS = ("contracts", "intelligent-contracts")
SOURCE_SUFFIXES = (".py", ".gpy")


def projects_around(path: Path) -> Iterator[Path]:
    """Give the folders that hold this path and look like a project's root, the nearest first."""
    for folder in path, *path.parents:
        if any((folder / mark).exists() for mark in (CONFIG_FILE, *CONTRACT_FOLDERS)):
            yield folder


def project_homes(root: Path, tests: Path) -> list[Path]:
    """Give a run's root, and the nearest project around its tests.

    With no configuration file, pytest's root is often the folder of the tests.
    """
    return list(dict.fromkeys([root, next(projects_around(tests), root)]))


def config_homes(run: Run) -> list[Path]:
    """Give the folders where the configuration may be. With none, paths start from the first."""
    homes = [Path.cwd(), run.root or Path.cwd()]
    if run.tests and (project := next(projects_around(run.tests), None)):
        homes.insert(len(homes) if Path("contracts").is_dir() else 0, project)
    return homes


def nondet_mode(run: Run) -> str:
    """Give the source of unmocked answers. A mutant gets only those that are recorded."""
    return "replay" if run.trial else str(run.options.get("nondet", "replay"))


def recordings_folder(scope: Scope) -> Path:
    """Give the folder for a test's recordings, which lies beside its file."""
    return (scope.file.parent if scope.file else Path.cwd()) / "recordings"


def number_option(run: Run, name: str, default: float) -> float:
    """Give an option's value if it is a number, or else `default`."""
    value = run.options.get(name)
    return value if isinstance(value, int | float) else default


def is_direct(scope: Scope) -> bool:
    """Tell whether a test runs in direct mode."""
    return "direct_vm" in scope.fixtures
