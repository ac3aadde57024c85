"""Hypothesis's `@given`: each example starts from the chain that the fixtures left."""

import functools
import inspect
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import hypothesis
import pytest

from chainjig.core.run import current_run
from chainjig.plugin.internals import fixture_definitions, hypothesis_profile, hypothesis_settings


@contextmanager
def restoring_chains(item: pytest.Function, stateless: Collection[str]) -> Iterator[None]:
    """Wrap the call of a test that has `@given`. No example can change the `stateless` fixtures."""
    harnesses = [harness for harness in current_run().harnesses if harness.fixtures]
    restores = [harness.checkpoint() for harness in harnesses]
    chains = {name for harness in harnesses for name in harness.fixtures}
    test = getattr(item.obj, "__func__", item.obj)
    inner = test.hypothesis.inner_test

    @functools.wraps(inner)
    def from_the_start(*args: object, **kwargs: object) -> object:
        for restore in restores:
            restore()
        return inner(*args, **kwargs)

    def changed(own: hypothesis.settings) -> hypothesis.settings:
        if _has_only_restored_fixtures(item, chains, stateless):
            checks = {*own.suppress_health_check, hypothesis.HealthCheck.function_scoped_fixture}
            own = hypothesis.settings(own, suppress_health_check=list(checks))
        if chains and own.deadline == hypothesis.settings.get_profile("default").deadline:
            # The first example may compile a contract or start an engine.
            own = hypothesis.settings(own, deadline=None)
        return own

    test.hypothesis.inner_test = from_the_start if restores else inner
    try:
        with hypothesis_settings(test, changed):
            yield
    finally:
        test.hypothesis.inner_test = inner


@contextmanager
def only_generating(item: pytest.Item) -> Iterator[None]:
    """Have a test meet the same examples each time, and neither shrink nor save a failure."""

    def changed(own: hypothesis.settings) -> hypothesis.settings:
        phases = hypothesis.Phase.explicit, hypothesis.Phase.generate, hypothesis.Phase.target
        return hypothesis.settings(
            own,
            database=None,
            deadline=None,
            derandomize=True,
            phases=[phase for phase in own.phases if phase in phases],
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
        )

    test, cls = getattr(item, "obj", None), getattr(item, "cls", None)
    with pytest.MonkeyPatch.context() as patch:
        # A state machine's TestCase has its settings on the class.
        if isinstance(own := getattr(cls, "settings", None), hypothesis.settings):
            patch.setattr(cls, "settings", changed(own))
        # A `@given` inside a test starts from the profile in use.
        with (
            hypothesis_profile(changed),
            hypothesis_settings(getattr(test, "__func__", test), changed),
        ):
            yield


def _has_only_restored_fixtures(
    item: pytest.Function, chains: set[str], stateless: Collection[str]
) -> bool:
    """Tell whether each of a test's fixtures is restored with a chain, or needs no restoring.

    Hypothesis's check must stay for a fixture that is no part of a chain, such as tmp_path.
    """
    if (definitions := fixture_definitions(item)) is None:
        return False

    def leads_to_chain(name: str, trail: frozenset[str] = frozenset()) -> bool:
        needs = (need for found in definitions.get(name, ()) for need in found.argnames)
        return name in chains or any(
            leads_to_chain(need, trail | {name}) for need in needs if need not in trail | {name}
        )

    return all(
        name in stateless or definitions[name][-1].scope != "function" or leads_to_chain(name)
        for name in inspect.signature(item.function).parameters
        if name in definitions
    )
