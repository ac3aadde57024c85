"""Hypothesis's `@given`: each example starts from the chain that the fixtures left."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pytest

from chainjig.genlayer.run import current_run

#: Fixtures that hold nothing which an example could change.
_STATELESS = {"explore", "substrate_runtime", "substrate_url", "direct_accounts"}
_STATELESS |= {f"direct_{name}" for name in ("alice", "bob", "charlie", "owner")}
_Restore = Callable[[], None]


def _direct(vm: Any) -> _Restore:
    snapshot, ledger, draws = vm.snapshot(), vm._ledger, vm._world.draws
    switches = {
        name: getattr(vm, name) for name in ("strict_mocks", "check_pickling", "time_limit")
    }
    history = _copies(vars(ledger.history))

    def restore() -> None:
        vm.revert(snapshot)
        vm._world.draws = draws
        vars(ledger.history).update(_copies(history))
        for name, value in switches.items():
            setattr(vm, name, value)

    return restore


def _ton(ton: Any) -> _Restore:
    network, snapshot, settings = ton._network, ton.snapshot(), ton._settings()
    history = _copies({name: getattr(network, name) for name in ("_history", "_actions")})
    # Names and loaded set-ups outlast a revert, and would differ from one example to the next.
    names, in_use = dict(vars(network.directory)), list(ton._fixtures.in_use)

    def restore() -> None:
        ton.revert(snapshot)
        ton.get_method_gas, ton.max_transactions = settings
        vars(network).update(_copies(history))
        vars(network.directory).update(names)
        ton._fixtures.in_use = list(in_use)

    return restore


def _node(node: Any) -> _Restore:
    snapshot, traced, in_use = node.snapshot(), copy.copy(node._traced), list(node._fixtures.in_use)

    def restore() -> None:
        node.revert(snapshot)
        node._traced, node._fixtures.in_use = copy.copy(traced), list(in_use)

    return restore


def _fake(fake: Any) -> _Restore:
    return functools.partial(fake.revert, fake.snapshot())


def _copies(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: copy.copy(part) for name, part in parts.items()}


_CHAINS: dict[str, Callable[[Any], _Restore]] = {
    "direct_vm": _direct,
    "ton": _ton,
    "substrate_node": _node,
    "fake_node": _node,
    "fake_substrate": _fake,
}
_STUDIO_FIXTURES = {"gl_client", "default_account", "accounts"}


@contextmanager
def restoring_chains(item: pytest.Function) -> Iterator[None]:
    """Around the call of a test that has `@given`."""
    request = item._request
    # A project may have a fixture of its own by one of these names.
    active = {name: request.getfixturevalue(name) for name in _CHAINS if _is_active(item, name)}
    ours = {name: chain for name, chain in active.items() if hasattr(chain, "revert")}
    restores = [_CHAINS[name](chain) for name, chain in ours.items()]
    studio = current_run().studio
    if studio is not None and studio.is_embedded:
        from chainjig.genlayer.client.snapshots import take_snapshot

        restores.append(take_snapshot().restore)
        ours |= dict.fromkeys(_STUDIO_FIXTURES.intersection(item.fixturenames))
    test = getattr(item.obj, "__func__", item.obj)
    inner = test.hypothesis.inner_test

    @functools.wraps(inner)
    def from_the_start(*args: Any, **kwargs: Any) -> Any:
        for restore in restores:
            restore()
        return inner(*args, **kwargs)

    with ExitStack() as undo:
        for owner, name, value in (
            (test.hypothesis, "inner_test", from_the_start if restores else inner),
            (test, "_hypothesis_internal_use_settings", _settings(item, test, set(ours))),
        ):
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def _is_active(item: pytest.Function, name: str) -> bool:
    return name in item.fixturenames or name in item._request._fixture_defs


def _settings(item: pytest.Function, test: Any, chains: set[str]) -> Any:
    from hypothesis import HealthCheck, settings

    own, changes = test._hypothesis_internal_use_settings, {}
    # As Hypothesis finds them: without the parameters of `parametrize`.
    found = item._request._fixturemanager.getfixtureinfo(item, item.function, None)
    definitions = found.name2fixturedefs

    def leads_to_chain(name: str, trail: frozenset[str] = frozenset()) -> bool:
        needs = (need for one in definitions.get(name, ()) for need in one.argnames)
        return name in chains or any(
            leads_to_chain(need, trail | {name}) for need in needs if need not in trail | {name}
        )

    # The check stays for a fixture that has nothing to do with a chain, such as tmp_path.
    if all(
        name in _STATELESS or definitions[name][-1].scope != "function" or leads_to_chain(name)
        for name in inspect.signature(item.function).parameters
        if name in definitions
    ):
        checks = {*own.suppress_health_check, HealthCheck.function_scoped_fixture}
        changes["suppress_health_check"] = list(checks)
    if chains and own.deadline == settings.get_profile("default").deadline:
        # The first example may compile a contract or start an engine.
        changes["deadline"] = None  # type: ignore[assignment]
    return settings(own, **changes)  # type: ignore[arg-type]
