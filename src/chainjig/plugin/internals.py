"""Every private name of pytest, Hypothesis and coverage.py that we use, each with a fallback.

Only tests that use a chain lead here. If a release drops a name, the feature that needs it does
less, and the test of this module says which.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    import coverage
    import hypothesis

Fixture = pytest.FixtureDef[object]
_SETTINGS = "_hypothesis_internal_use_settings"


def fixtures_used(item: pytest.Item, among: Iterable[Fixture]) -> list[Fixture]:
    """Which of these fixtures a test uses, also through `getfixturevalue`."""
    active = getattr(getattr(item, "_request", None), "_fixture_defs", None)
    if active is None:
        return [found for found in among if found.argname in getattr(item, "fixturenames", ())]
    return [found for found in among if active.get(found.argname) is found]


def fixture_definitions(item: pytest.Function) -> Mapping[str, Sequence[Fixture]] | None:
    """A test's fixtures as Hypothesis finds them, which is without those of `parametrize`."""
    try:
        found = item.session._fixturemanager.getfixtureinfo(item, item.function, None)
        return found.name2fixturedefs
    except (AttributeError, TypeError):
        return None


def skipped_at_item(reason: str) -> BaseException:
    """An exception that skips a test, and is reported at the test's line and not at ours."""
    try:
        return pytest.skip.Exception(reason, _use_item_location=True)
    except TypeError:
        return pytest.skip.Exception(reason)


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


def is_measured(running: "coverage.Coverage", path: str) -> bool:
    """Whether coverage.py's `source`, `include` and `omit` let a file in."""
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
