"""Which tests a project has, whether or not they are selected, and what was stored for others."""

from collections.abc import Generator, Iterator
from itertools import pairwise
from pathlib import Path

import pytest

from chainjig.core.errors import InputError, place
from chainjig.plugin.results import is_worker, pending

_PLACES = pytest.Session, pytest.Directory, pytest.File
_PATH_OPTIONS = "--runtime", "--chain-report", "--contracts-dir", "--artifacts-dir"
_FILES = pytest.StashKey[dict[Path, list[pytest.Item]]]()
_BROKEN = pytest.StashKey[set[Path]]()


def pytest_itemcollected(item: pytest.Item) -> None:
    """Note a test under its file, before any is deselected."""
    item.config.stash.setdefault(_FILES, {}).setdefault(item.path, []).append(item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Note the files that could not be collected, and those that have no tests."""
    report = yield
    if not report.passed:
        collector.config.stash.setdefault(_BROKEN, set()).add(collector.path)
    elif isinstance(collector, pytest.File):
        # A file may have lost its last test.
        collector.config.stash.setdefault(_FILES, {}).setdefault(collector.path, [])
    return report


def whole_files(config: pytest.Config) -> dict[Path, list[pytest.Item]]:
    """Give the files of which every test was collected, with those tests."""
    if any("::" in argument for argument in config.args) or config.getoption("lf", default=False):
        return {}
    broken = config.stash.get(_BROKEN, set())
    return {
        path: items for path, items in config.stash.get(_FILES, {}).items() if path not in broken
    }


def inner_name(item: pytest.Item) -> str:
    """Give a test's name within its file. xdist may add a group's name to the node id."""
    return "::".join(node.name for node in item.listchain() if not isinstance(node, _PLACES))


def project_folders(config: pytest.Config) -> list[Path]:
    """Give the folders that may hold a project's files, the nearest first.

    With no configuration, pytest's root is often `tests`, so its parents count too.
    """
    return [config.rootpath] if config.inipath else [config.rootpath, *config.rootpath.parents]


def _misled_root(config: pytest.Config) -> Iterator[str]:
    """Give a sentence for each option whose file made pytest miss the project's pyproject.toml.

    pytest chooses its root before it knows our options, so it takes their files for tests.
    """
    start = config.invocation_params.dir
    homes = (folder for folder in (start, *start.parents) if (folder / "pyproject.toml").is_file())
    home = next(homes, None)
    if home is None or config.rootpath.is_relative_to(home):
        return
    if config.getoption("rootdir") or config.getoption("inifilename"):
        return
    for option, value in pairwise(map(str, config.invocation_params.args)):
        if option in _PATH_OPTIONS and (start / value).exists():
            yield (
                f"pytest took the value of {option} for a path of tests, so it did not read "
                f"{place(str(home / 'pyproject.toml'))}: write it as {option}={value}"
            )


def pytest_sessionstart(session: pytest.Session) -> None:
    """Refuse a run that would miss the project's settings, as it would test something else."""
    if problem := next(_misled_root(session.config), None):
        from chainjig.core.settings import Settings, load_settings, project_root

        home = project_root(session.config.invocation_params.dir)
        try:
            has_settings = load_settings(home) != Settings(home)
        except InputError:
            has_settings = True
        if has_settings:
            raise pytest.UsageError(problem)


def pytest_collection_finish(session: pytest.Session) -> None:
    """Report a root that pytest chose wrongly, and the saved failures whose tests are gone."""
    config = session.config
    if is_worker(config) and config.workerinput["workerid"] != "gw0":  # type: ignore[attr-defined]
        return
    pending(config).notices.update(_misled_root(config))
    files = whole_files(config)
    folders = {
        config.rootpath,
        *(home for top in {file.parent for file in files} for home in (top, *top.parents)),
    }
    for home in sorted(folder for folder in folders if (folder / ".chainjig").is_dir()):
        from chainjig.fuzz.failures import orphans
        from chainjig.plugin.fuzz import saved_names

        tests = {
            file: [name for item in items for name in saved_names(item)]
            for file, items in files.items()
        }
        pending(config).notices.update(
            f"{place(str(path))} belongs to no test, so it was not replayed: if the test was "
            "renamed or moved, do the same with this file, and otherwise delete it"
            for path in orphans(home, tests)
        )
