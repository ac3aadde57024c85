"""The `explore` fixture's work. It loads with the first test that asks for it."""

import sys
from collections.abc import Sequence
from typing import Any

import pytest

from chainjig.core.errors import InputError, shorten
from chainjig.core.settings import count, load_settings
from chainjig.explore.adapter import Chain
from chainjig.explore.campaign import DEFAULT_STEPS, Campaign, Setting, default_runs
from chainjig.explore.reprint import CallSite
from chainjig.fuzz.campaign import Plan
from chainjig.fuzz.failures import SavedFailures
from chainjig.fuzz.generators import Generator
from chainjig.plugin.fuzz import SUMMARIES, fuzz_options, whole_name
from chainjig.plugin.results import NOTICES, visible_progress
from chainjig.report.campaigns import Summary

#: Each kind of target, and its adapter.
_CHAINS = {
    "chainjig.genlayer.direct.contract.DeployedContract": "genlayer.explore.chain:GenLayerChain",
    "chainjig.ton.sandbox.accounts.Contract": "ton.explore.adapter:TonChain",
    "chainjig.substrate.nodes.real.NodePallet": "substrate.explore.adapter:SubstrateChain",
}
_MISFIT = "a sequence that no longer fits the targets, senders and arguments"


class Explore:
    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._item, self._config, self._test = request.node, request.config, request.function
        self._shard: tuple[int, int] = getattr(request, "param", (0, 1))
        self._calls = 0
        #: Which call is to take given steps, and those.
        self.pending: tuple[int, Any] | None = None

    def __call__(
        self,
        *targets: Any,
        invariant: Any,
        senders: Sequence[Any] | None = None,
        addresses: Sequence[Any] | None = None,
        exclude: Sequence[str] = (),
        arguments: Any = None,
        runs: int | None = None,
        steps: int | None = None,
    ) -> Summary:
        """Call the targets in many orders, and check `invariant()` after each step."""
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
            setting=Setting(self._item.name, site, self._saved, failures),
        )
        if self.pending is not None:
            if self.pending[0] == self._calls:
                data, self.pending = self.pending[1], (0, None)
                campaign.replay(data)
            return Summary({})
        try:
            with visible_progress(self._config):
                summary = campaign.run(plan, longest)
        finally:
            if campaign.summary is not None:
                entry = self._name(self._item.nodeid), campaign.summary.to_json()
                self._item.stash.setdefault(SUMMARIES, []).append(entry)
        return summary

    def replay(self, steps: Sequence[Any], *, call: int = 1) -> None:
        """Have this test's first campaign, or a later one, take these steps. None then searches."""
        self.pending = call, steps

    def _name(self, name: str) -> str:
        return whole_name(name) + f"#{self._calls}" * (self._calls > 1)

    def _saved(self, kinds: Generator) -> SavedFailures:
        item, root = self._item, self._config.rootpath
        name = self._name(item.nodeid.partition("::")[2]).replace("::", ".")
        notify = item.stash.setdefault(NOTICES, []).append
        return SavedFailures(root, item.path, name, kinds, notify, _MISFIT)


def _chain_of(given: Sequence[Any], senders: Any, addresses: Any) -> Chain:
    import pkgutil

    targets = [one for part in given for one in (part if type(part) in (list, tuple) else [part])]
    adapters = []
    for target in targets or [None]:
        names = (f"{cls.__module__}.{cls.__qualname__}" for cls in type(target).__mro__)
        adapters += [_CHAINS[name] for name in names if name in _CHAINS][:1] or [""]
        if not adapters[-1]:
            raise InputError(
                "A target is a contract from direct_deploy, one from ton.deploy or ton.at, or "
                f"substrate_node.pallet(name), not {shorten(repr(target), 100)}."
            )
    if len(set(adapters)) > 1:
        raise InputError("The targets must all be on one chain.")
    chain: Chain = pkgutil.resolve_name(f"chainjig.{adapters[0]}")(targets, senders, addresses)
    return chain


def _listed(name: str, accounts: Any) -> Any:
    if accounts is not None and (not isinstance(accounts, list | tuple) or not accounts):
        raise InputError(f"`{name}` is a list of accounts, not {shorten(repr(accounts), 100)}.")
    return accounts


def _counted(name: str, value: Any) -> int | None:
    try:
        return None if value is None else count(value)
    except ValueError as wanted:
        raise InputError(f"`{name}` must be {wanted}, not {value!r}.") from None
