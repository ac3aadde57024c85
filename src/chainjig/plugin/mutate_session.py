"""`--mutate` in a pytest session: after the tests have passed, each process runs a campaign.

With pytest-xdist every worker traces the tests for itself, and then asks the process that the user
started which mutants are its own. Each worker has a channel of its own for that.
"""

import dataclasses
import json
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.core.progress import progress_bar
from chainjig.core.run import current_run
from chainjig.core.settings import load_settings, project_root
from chainjig.genlayer.options import project_homes
from chainjig.mutate.campaign import NO_CONTRACT, Campaign
from chainjig.mutate.changes import Changes
from chainjig.mutate.mutants import chosen_operators
from chainjig.mutate.scores import Offer, Scorekeeper, Scores
from chainjig.mutate.stage import Stage
from chainjig.plugin.report import redact_source
from chainjig.plugin.reruns import Reruns, shared_fixtures
from chainjig.plugin.results import gatherer, is_worker
from chainjig.report.mutants import MutantResult, MutationSummary

_CHANNEL = "chainjig_mutate"
_CHAIN_FIXTURES = {"direct_vm", "ton"}
_FAILING = "the tests must pass before they can judge a mutant. Mend or deselect those that fail."


class Channel(Protocol):
    """One of execnet's channels."""

    def send(self, item: object) -> None:
        """Send an item to the other process. Raises OSError if the channel is closed."""

    def receive(self) -> str:
        """Wait for the next item. Raises EOFError if the other process has gone."""


def install(config: pytest.Config) -> None:
    """Register the plugin for this process. Bad input is refused before any test runs."""
    try:
        plugin = _Worker(config) if is_worker(config) else _Leader(config)
    except ChainjigError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(plugin, "chainjig-mutate")


class _Watcher:
    """Notes which tests run a contract in the ordinary run, and can then run a campaign."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._run = config, current_run()
        self._settings = load_settings(project_root(config.rootpath))
        chosen_operators(self._settings.mutate)
        self._run.mutating = True
        self._stage = self._run.part(Stage)
        homes = project_homes(self._settings.root, self._run.tests or config.rootpath)
        self._stage.homes = list(dict.fromkeys(home.resolve() for home in homes))
        self._tests: list[str] = []
        self._sharing: dict[object, set[str]] = {}

    def pytest_collection_finish(self) -> None:
        for harness in self._run.harnesses:
            harness.keep_start()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        before = self._stage.activity
        result = yield
        # A test may do no more than read what a set-up has left.
        has_chain = not _CHAIN_FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))
        if self._stage.activity > before or has_chain or shared_fixtures(item, self._sharing):
            self._tests.append(item.nodeid)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        before = self._stage.activity
        result = yield
        if fixturedef.scope != "function" and self._stage.activity > before:
            self._sharing.setdefault(request.node, set()).add(fixturedef.argname)
        return result

    def _campaign(
        self,
        session: pytest.Session,
        tests: list[str],
        scores: Scorekeeper,
        show_progress: Callable[[float, str], None],
    ) -> None:
        reruns, root = Reruns(session, self._sharing), self._config.rootpath
        with reruns.unseen():
            campaign = Campaign(reruns, set(tests), self._stage, root, self._settings)
            campaign.run(scores, show_progress)


class _Worker(_Watcher):
    """A worker of pytest-xdist. It stands in for the scores, and passes each call on."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        has_passed = not (session.testsfailed or session.shouldstop or session.shouldfail)
        if tests := self._ask("ready", has_passed, self._tests):
            self._campaign(session, tests, self, lambda share, text: None)
        return result

    def _ask(self, *request: object) -> Any:
        """Send a request to the first process, and give its answer, or None if it has gone.

        Requests cross as JSON, since execnet refuses text that is not valid Unicode.
        """
        channel: Channel = vars(self._config)["workerinput"][_CHANNEL]
        try:
            channel.send(json.dumps(request))
            return json.loads(channel.receive())
        except (EOFError, OSError):
            # The run was interrupted.
            return None

    def plan(self, offers: list[Offer], notes: list[str], unrun: list[str]) -> None:
        self._ask("plan", offers, notes, unrun)

    def claim(self, offer: Offer) -> bool:
        return bool(self._ask("claim", offer))

    def add(self, result: MutantResult | None) -> None:
        self._ask("add", result and dataclasses.asdict(result))

    def give_up(self, problem: str) -> None:
        self._ask("give up", problem)


class _Leader(_Watcher):
    """The process that the user started. It runs the campaign itself unless it has workers."""

    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        if config.getoption("nondet") == "live":
            raise pytest.UsageError(
                "--mutate asks no live model or page. Use --nondet record, and the mutants "
                "replay what the tests record."
            )
        since = config.getoption("mutate_since")
        changes = None if since is None else Changes(config.rootpath, since)
        summary = MutationSummary(minimum=config.getoption("mutate_min"), since=since)
        self._scores = Scores(config.rootpath, summary, changes, lambda share, text: None)
        #: The workers' requests come in on threads of execnet's.
        self._lock = threading.RLock()
        self._channels: dict[object, Channel] = {}
        #: The workers that have finished their tests, and those of them that wait for the others.
        self._arrived: set[Channel] = set()
        self._ready: list[Channel] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        scores = self._scores
        try:
            with progress_bar("mutants") as scores.show_progress:
                result = yield
                if session.testsfailed:
                    scores.give_up(_FAILING)
                elif not self._tests:
                    scores.give_up(NO_CONTRACT)
                elif not self._channels:
                    self._campaign(session, self._tests, scores, scores.show_progress)
        except BaseException:
            scores.give_up(_FAILING if session.testsfailed else "the run was interrupted.")
            raise
        finally:
            with self._lock:
                scores.show_progress = lambda share, text: None
                self._release_workers()
                results = gatherer(self._config).results
                results.mutants, results.mutation = scores.finish(), scores.summary
                for mutant in results.mutants:
                    mutant.before = redact_source(mutant.before)
                    mutant.after = redact_source(mutant.after)
        return result

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        channel = node.workerinput[_CHANNEL] = self._channels[node] = node.gateway.newchannel()
        channel.setcallback(partial(self._serve, channel))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object, error: object) -> None:
        with self._lock:
            if error == "keyboard-interrupt":
                self._scores.give_up("the run was interrupted.")
            elif error or self._channels[node] not in self._arrived:
                self._scores.give_up("a worker ended before its work was done.")
            self._release_workers()

    def _serve(self, channel: Channel, request: str) -> None:
        answer, scores = None, self._scores
        with self._lock:
            match json.loads(request):
                case ["ready", has_passed, tests]:
                    self._tests += tests
                    self._ready.append(channel)
                    self._arrived.add(channel)
                    if not has_passed:
                        scores.give_up(_FAILING)
                    self._release_workers()
                    return
                case ["plan", offers, notes, unrun]:
                    scores.plan([Offer(*offer) for offer in offers], notes, unrun)
                case ["claim", offer]:
                    answer = scores.claim(Offer(*offer))
                case ["add", result]:
                    scores.add(result and MutantResult(**result))
                case ["give up", problem]:
                    scores.give_up(problem)
        _reply(channel, answer)

    def _release_workers(self) -> None:
        """Start the workers' campaigns once all the tests have passed, or else let them end."""
        is_over = self._scores.summary.problem is not None
        if is_over or len(self._arrived) == len(self._channels):
            while self._ready:
                _reply(self._ready.pop(), None if is_over else self._tests)


def _reply(channel: Channel, answer: object) -> None:
    with suppress(OSError):
        channel.send(json.dumps(answer))
