"""Every private name of pytest, Hypothesis and coverage.py that we use, each with a fallback.

Only tests that use a chain lead here. If a release drops a name, the feature that needs it does
less, and the test of this module says which.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    import coverage
    import hypothesis

Fixture = pytest.FixtureDef[object]
_SETTINGS = "_hypothesis_internal_use_settings"


def fixtures_used(item: pytest.Item, among: Iterable[Fixture]) -> list[Fixture]:
    """Give those of these fixtures that a test uses, also through `getfixturevalue`."""
    active = getattr(getattr(item, "_request", None), "_fixture_defs", None)
    if active is None:
        return [found for found in among if found.argname in getattr(item, "fixturenames", ())]
    return [found for found in among if active.get(found.argname) is found]


def fixture_definitions(item: pytest.Function) -> Mapping[str, Sequence[Fixture]] | None:
    """Give a test's fixtures as Hypothesis finds them, without those of `parametrize`."""
    try:
        found = item.session._fixturemanager.getfixtureinfo(item, item.function, None)
        return found.name2fixturedefs
    except (AttributeError, TypeError):
        return None


def skipped_at_item(reason: str) -> BaseException:
    """Give an exception that skips a test, and is reported at the test's line and not at ours."""
    try:
        return pytest.skip.Exception(reason, _use_item_location=True)
    except TypeError:
        return pytest.skip.Exception(reason)


def make_runnable_again(item: pytest.Item) -> None:
    """Give a test that has run a new request and a new instance of its class, as reruns do."""
    if renew := getattr(item, "_initrequest", None):
        renew()
    if vars(item).get("_instance") is not None:
        del vars(item)["_instance"]
        # Reading `obj` anew would add the function's marks a second time.
        vars(item)["_obj"] = getattr(getattr(item, "instance", None), vars(item)["originalname"])


def forget_last_run(item: pytest.Item) -> None:
    """Drop the output and the fixtures' values that pytest keeps of a test's run."""
    getattr(item, "_report_sections", []).clear()
    if hasattr(item, "_request"):
        vars(item).update(_request=False, funcargs=None)


def tear_down_fixtures(session: pytest.Session) -> None:
    """End every fixture, of whatever scope."""
    if state := getattr(session, "_setupstate", None):
        state.teardown_exact(None)


def warning_filters(item: pytest.Item) -> AbstractContextManager[None]:
    """Apply the filters of a project and of a test's marks, which may make errors of warnings."""
    try:
        from _pytest.warnings import catch_warnings_for_item

        return catch_warnings_for_item(item.config, item.ihook, "runtest", item, record=False)
    except (ImportError, TypeError):
        return nullcontext()


@contextmanager
def temporary_paths_in(config: pytest.Config, folder: Path) -> Iterator[list[Path]]:
    """Have `tmp_path` make its folders in another one. Give the one that it used, if any."""
    names = getattr(getattr(config, "_tmp_path_factory", None), "__dict__", {})
    own, names["_basetemp"] = names.get("_basetemp"), folder
    try:
        yield [own] if own else []
    finally:
        names["_basetemp"] = own


@contextmanager
def hypothesis_settings(
    test: object, change: "Callable[[hypothesis.settings], hypothesis.settings]"
) -> Iterator[None]:
    """Change the settings of a `@given` test for a while."""
    own = getattr(test, _SETTINGS, None)
    if own is None:
        yield
        return
    setattr(test, _SETTINGS, change(own))
    try:
        yield
    finally:
        setattr(test, _SETTINGS, own)


def hypothesis_profile(
    change: "Callable[[hypothesis.settings], hypothesis.settings]",
) -> AbstractContextManager[object]:
    """Change the settings that Hypothesis's new tests start from, for a while."""
    try:
        from hypothesis import settings
        from hypothesis._settings import local_settings
    except ImportError:
        return nullcontext()
    return local_settings(change(settings()))


def is_measured(running: "coverage.Coverage", path: str) -> bool:
    """Tell whether coverage.py's `source`, `include` and `omit` let a file in."""
    try:
        return running._check_include_omit_etc(path, None)  # type: ignore[arg-type]
    except (AttributeError, TypeError):
        # Its reports apply `include` and `omit` again.
        return True


def stop_tracing(running: "coverage.Coverage", patterns: list[str]) -> None:
    """Omit more files from a measurement that has started, and so no longer reads its settings."""
    try:
        from coverage.files import GlobMatcher

        rules = running._inorout
        assert rules is not None
        rules.omit_match = GlobMatcher([*rules.omit, *patterns], "omit")
    except (ImportError, AttributeError, TypeError):
        # They are then traced, which is slower, and still left out of the reports.
        return


def stop_combining(running: "coverage.Coverage") -> None:
    """Keep pytest-cov from merging and deleting the data files in a remote worker's checkout."""
    running.combine = lambda *args, **options: None  # type: ignore[method-assign]
