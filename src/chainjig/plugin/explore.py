"""The `explore` fixture's work. It loads with the first test that asks for it."""

import sys
from collections.abc import Callable, Sequence

import pytest

from chainjig.core.errors import InputError, shown
from chainjig.core.settings import count, load_settings
from chainjig.explore.adapter import Chain
from chainjig.explore.campaign import DEFAULT_STEPS, Campaign, RunnerContext, default_runs
from chainjig.explore.reprint import CallSite
from chainjig.fuzz.campaign import Plan
from chainjig.fuzz.failures import SavedFailures
from chainjig.fuzz.generators import Generator
from chainjig.plugin.fuzz import fuzz_options, whole_name
from chainjig.plugin.results import pending
from chainjig.report.campaigns import Summary

_MISFIT = "a sequence that no longer fits the targets, senders and arguments"


class Explore:
    """The value of the `explore` fixture. Calling it searches for a way to break an invariant."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._item, self._config, self._test = request.node, request.config, request.function
        self._shard: tuple[int, int] = getattr(request, "param", (0, 1))
        self._calls = 0
        #: The number of the call that is to replay steps, or 0 once it has, and the steps.
        self.pending: tuple[int, object] | None = None

    def __call__(
        self,
        *targets: object,
        invariant: object,
        senders: Sequence[object] | None = None,
        addresses: Sequence[object] | None = None,
        exclude: Sequence[str] = (),
        arguments: object = None,
        runs: int | None = None,
        steps: int | None = None,
    ) -> Summary:
        """Call the targets in many orders, and check `invariant()` after each step.

        `targets` are contracts or pallets of one chain. `invariant` is a function, or a list of
        them, that asserts or returns a bool. Calls come from `senders`, and `addresses` are the
        only accounts that arguments may name. `exclude` names methods to leave out, and `arguments`
        has values for their parameters, as in `{"mint": {"amount": [1, 100]}}`. A sequence has at
        most `steps` steps, and the search makes `runs` times that many calls.

        It gives the counts of each method's calls, or raises ExplorationError with the shortest
        failing sequence that it found.
        """
        options = dict(locals())
        self._calls += 1
        callspec = getattr(self._item, "callspec", None)
        parameters = callspec.params if callspec else {}
        site = CallSite(self._test, sys._getframe(1), (targets, options), parameters, self._calls)
        chain = _chain_of(targets, _listed("senders", senders), _listed("addresses", addresses))
        settings = load_settings(self._config.rootpath).fuzz
        longest = _counted("steps", steps) or settings.steps or DEFAULT_STEPS
        own, default = _counted("runs", runs), default_runs(chain, longest)
        plan = Plan.choose(fuzz_options(self._config), own, settings, default).shard(*self._shard)
        failures = Exception, pytest.fail.Exception
        campaign = Campaign(
            chain,
            invariant,
            plan.seed,
            exclude=[exclude] if isinstance(exclude, str) else exclude,
            arguments=arguments,
            context=RunnerContext(self._item.name, site, self._saved, failures),
        )
        if self.pending is not None:
            if self.pending[0] == self._calls:
                data, self.pending = self.pending[1], (0, None)
                campaign.replay(data)
            return Summary({})
        try:
            return campaign.run(plan, longest)
        finally:
            if campaign.summary is not None:
                pending(self._item).campaigns[self._name(self._item.nodeid)] = campaign.summary

    def replay(self, steps: Sequence[object], *, call: int = 1) -> None:
        """Have the test's `explore(...)` take these saved steps, in place of a search.

        `call` says which of the test's calls takes them, from 1. The others then do nothing.
        """
        self.pending = _counted("call", call) or 1, steps

    def _name(self, name: str) -> str:
        whole = whole_name(name)
        return f"{whole}#{self._calls}" if self._calls > 1 else whole

    def _saved(self, kinds: Generator) -> SavedFailures:
        item, root = self._item, self._config.rootpath
        name = self._name(item.nodeid.partition("::")[2]).replace("::", ".")
        return SavedFailures(root, item.path, name, kinds, _MISFIT)


def _chain_of(given: Sequence[object], senders: object, addresses: object) -> Chain:
    targets: list[object] = []
    for part in given:
        targets += part if type(part) is list or type(part) is tuple else [part]
    adapters = set(map(_adapter_of, targets or [None]))
    if len(adapters) > 1:
        raise InputError("The targets must all be on one chain.")
    return adapters.pop()(targets, senders, addresses)


def _adapter_of(target: object) -> Callable[..., Chain]:
    """Give the adapter's class for a target. Only the target's own chain is imported."""
    packages = {
        cls.__module__.removeprefix("chainjig.").split(".")[0] for cls in type(target).__mro__
    }
    if "genlayer" in packages:
        from chainjig.genlayer.direct.caller import DeployedContract
        from chainjig.genlayer.explore.adapter import GenLayerChain

        if isinstance(target, DeployedContract):
            return GenLayerChain
    elif "ton" in packages:
        from chainjig.ton.explore.adapter import TonChain
        from chainjig.ton.sandbox.accounts import Contract

        if isinstance(target, Contract):
            return TonChain
    elif "substrate" in packages:
        from chainjig.substrate.explore import SubstrateChain
        from chainjig.substrate.nodes.real import NodePallet

        if isinstance(target, NodePallet):
            return SubstrateChain
    raise InputError(
        "A target is a contract from direct_deploy, one from ton.deploy or ton.at, or "
        f"substrate_node.pallet(name), not {shown(target)}."
    )


def _listed(name: str, accounts: object) -> object:
    if accounts is not None and (not isinstance(accounts, list | tuple) or not accounts):
        raise InputError(f"`{name}` is a list of accounts, not {shown(accounts)}.")
    return accounts


def _counted(name: str, value: object) -> int | None:
    try:
        return None if value is None else count(value)
    except ValueError as wanted:
        raise InputError(f"`{name}` must be {wanted}, not {value!r}.") from None
