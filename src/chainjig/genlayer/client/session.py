"""What a run's Studio tests share: the configuration, the accounts, the client and snapshots."""

from __future__ import annotations

import hashlib
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from chainjig.core.errors import ChainjigError, InputError, shorten
from chainjig.core.harness import Harness, Restore, RestoreSetup
from chainjig.core.run import Run, current_run, notice
from chainjig.core.trace import TraceNode
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.extra import require
from chainjig.genlayer.options import is_direct

if TYPE_CHECKING:
    from eth_account.signers.local import LocalAccount

    from chainjig.genlayer.client.config import Config
    from chainjig.genlayer.client.connection import Client
    from chainjig.genlayer.client.providers import Provider
    from chainjig.genlayer.client.receipts import FailedReceipt
    from chainjig.genlayer.studio.rpc import Studio

_ACCOUNTS = 10
_KEPT_CALLS = 30
#: What each of the session's accounts starts with on our own networks: a million GEN.
_STARTING_BALANCE = 10**24
_FAILURE_UNREAD = (
    "a transaction failed, and the test never read its receipt: assert "
    "tx_execution_succeeded(receipt) or tx_execution_failed(receipt)"
)
T = TypeVar("T")


class Session(Harness):
    """One run's use of a network. Each part is made when it is first needed."""

    chain, outlives_tests = "GenLayer Studio", True
    fixtures: tuple[str, ...] = ()

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run
        #: The present test's latest calls.
        self.history: deque[TraceNode] = deque(maxlen=_KEPT_CALLS)
        #: A message for each call that was built and not yet made.
        self.unmade: dict[object, str] = {}
        #: The receipts of the present test's latest failed transactions.
        self.failures: deque[FailedReceipt] = deque(maxlen=_KEPT_CALLS)
        self._lock = threading.RLock()
        self._client: Client | None = None
        self._embedded: Studio | None = None
        self._url: str | None = None
        self._keys_given: set[bytes] = set()
        #: The set-ups whose work the network holds, and those of them that this test has loaded.
        self._held: frozenset[int] = frozenset()
        self._loaded: frozenset[int] = frozenset()
        #: Under `--mutate`: how the network began, whether it was funded, and the keys given.
        self._start: tuple[Restore, bool] | None = None
        self._first_keys: frozenset[bytes] = frozenset()
        run.watch(self)

    @cached_property
    def config(self) -> Config:
        """The run's settings. Reading them also puts the `.env` into the environment."""
        from chainjig.genlayer.client.config import Config

        with self._lock:
            config = Config(self.run)
            # Validators read their API keys from there.
            for name, value in config.file.variables.items():
                self.run.cleanup.callback(_restore_variable, name, os.environ.get(name))
                os.environ[name] = os.fsdecode(value.encode(errors="surrogateescape"))
            if config.is_embedded:
                self.fixtures = "gl_client", "default_account", "accounts"
        return config

    @property
    def embedded(self) -> Studio:
        """The embedded network, which is made on first use."""
        with self._lock:
            if self._embedded is None:
                require("rlp")
                require("eth_abi")
                from chainjig.genlayer.studio.rpc import Studio

                self._embedded = Studio(self.run)
                self._keep_network()
            return self._embedded

    def embedded_url(self) -> str:
        """Serve the embedded network on loopback, for a test that makes a client of its own."""
        from chainjig.server.loopback import Server

        with self._lock:
            if self._url is None:
                server = Server(self.embedded.serve, path="/api")
                self.run.cleanup.callback(server.close)
                self._url = f"http://127.0.0.1:{server.port}/api"
            return self._url

    @property
    def accounts(self) -> list[LocalAccount]:
        """The network's configured accounts, or ten made-up ones."""
        # Two threads must not each make up their own.
        with self._lock:
            return self._accounts

    @cached_property
    def _accounts(self) -> list[LocalAccount]:
        if keys := self.config.network.keys:
            return list(map(_account, keys))
        # Keys that anyone can derive are safe only on a network that nobody else can reach.
        if self.config.is_embedded:
            return [_account(_key(f"account {number}")) for number in range(_ACCOUNTS)]
        return [_account(None) for _ in range(_ACCOUNTS)]

    @cached_property
    def default_account(self) -> LocalAccount:
        """The account that the network's `from` names, or else the first."""
        key = self.config.network.default_key
        return _account(key) if key else self.accounts[0]

    @property
    def client(self) -> Client:
        """The client, which connects on first use and on our networks funds the accounts."""
        with self._lock:
            if self.run.trial and not self.config.is_embedded:
                raise InputError(f"--mutate sends nothing to {self.config.network.name}.")
            if self._client is None:
                require("genlayer_py")
                from chainjig.genlayer.client.connection import connect

                network, sender = self.config.network, self.default_account
                studio = self.embedded if self.config.is_embedded else None
                client = connect(self.run, network, sender, studio)
                self._fund_accounts(client)
                self._client = client
            return self._client

    def _fund_accounts(self, client: Client) -> None:
        if not client.is_ours:
            return
        addresses = [account.address for account in (*self.accounts, self.default_account)]
        for address in dict.fromkeys(addresses):
            client.fund_account(address, _STARTING_BALANCE)

    def keep_start(self) -> None:
        """Save what the tests' modules did when they were imported."""
        self._first_keys = frozenset(self._keys_given)
        self._keep_network()

    def _keep_network(self) -> None:
        if self.run.mutating and self._embedded is not None:
            self._start = self._embedded.checkpoint(keeps_snapshots=False), self._client is not None

    def start_over(self) -> None:
        """Put the embedded network back as the first test found it."""
        self._keys_given, self._held = set(self._first_keys), frozenset()
        if self._start is not None:
            restore, is_funded = self._start
            restore()
            if self._client is not None and not is_funded:
                self._fund_accounts(self._client)
                self._keep_network()

    def new_key(self) -> bytes:
        """Give a private key that is new in this run, and the same each time the test runs."""
        with self._lock:
            # Two scopes can have the same label, and a new account must have no past.
            while (key := _key(self.run.scope.seed("account"))) in self._keys_given:
                pass
            self._keys_given.add(key)
        return key

    def name_of(self, account: LocalAccount | None) -> str:
        """Name an account for the history: as `accounts[n]`, or by its address."""
        address = (account or self.default_account).address
        addresses = [known.address for known in self.accounts]
        return f"accounts[{addresses.index(address)}]" if address in addresses else address

    def calls(self) -> list[TraceNode]:
        """Give the test's latest calls for its report, with their secrets hidden."""
        return list(map(_for_report, list(self.history)))

    def take_unmet(self) -> list[str]:
        """Give a message for each call that was built and never made, and forget them.

        A failed transaction whose receipt was never read gets a notice.
        """
        while self.failures:
            if not self.failures.pop().was_read:
                notice(_FAILURE_UNREAD)
        unmade, self.unmade = self.unmade, {}
        return list(unmade.values())

    def end_test(self) -> None:
        """Forget the test's calls and set-ups. The network keeps its state."""
        super().end_test()
        self.history.clear()
        self._loaded = frozenset()
        if self._client is not None:
            self._client.unawaited.clear()

    def save(self) -> Restore:
        """Save the embedded network and the history, and give the function that restores them."""
        # Connecting funds the accounts, which a restore must not undo.
        client = self.client
        restore_network, history = self.embedded.checkpoint(), self.history.copy()
        set_ups = self._held, self._loaded

        def restore() -> None:
            restore_network()
            client.unawaited.clear()
            self.history = history.copy()
            self._held, self._loaded = set_ups

        return restore

    def fingerprint(self) -> None:
        """Give None.

        One network serves the whole run, so a set-up may start from any state of it.
        """

    def save_setup(self, name: str) -> RestoreSetup:
        """Snapshot what a set-up left, and give the function that tries to go back to it."""
        provider = self.client.provider
        snapshot = provider.call("sim_createSnapshot")
        held = self._held = self._held | {snapshot}
        self._loaded |= {snapshot}

        def restore(*, again: bool) -> bool:
            # It must not take away the contracts of another set-up that this test has loaded.
            if not (again or self._loaded <= held):
                return False
            if provider.call("sim_restoreSnapshot", snapshot) is not True:
                return False
            self._held, self._loaded = held, (self._loaded & held) | {snapshot}
            return True

        return restore


def session() -> Session:
    """Give the present run's session, which is made on first use."""
    return current_run().part(Session)


def _for_report(node: TraceNode) -> TraceNode:
    """Hide a trace's secrets, and then shorten it. A secret cut in half would not be found."""
    action, result = (shorten(redact(text), 400) for text in (node.action, node.result))
    children = tuple(map(_for_report, node.children))
    return node._replace(action=action, result=result, children=children)


def _restore_variable(name: str, value: str | None) -> None:
    os.environ.pop(name, None)
    if value is not None:
        os.environ[name] = value


def _key(seed: str) -> bytes:
    return hashlib.sha256(f"chainjig {seed}".encode()).digest()


def _account(key: str | bytes | None) -> LocalAccount:
    account: LocalAccount = require("genlayer_py").create_account(key)
    return account


def get_gl_client() -> Client:
    """Give genlayer-py's client, on the network in use."""
    return session().client


def get_gl_provider() -> Provider:
    """Give the provider that carries the client's JSON-RPC calls."""
    return session().client.provider


def get_accounts() -> list[LocalAccount]:
    """Give the network's configured accounts, or ten made-up ones."""
    return list(session().accounts)


def get_default_account() -> LocalAccount:
    """Give the account that calls come from unless they name another."""
    return session().default_account


def create_account(account_private_key: str | bytes | None = None) -> LocalAccount:
    """Make an account from a private key, or a new one with no funds.

    On the embedded network a test gets the same new accounts on every run.
    """
    if account_private_key is None and not is_direct(current_run().scope):
        # A faulty configuration is for the first call that needs the network to report.
        with suppress(ChainjigError):
            account_private_key = session().new_key() if session().config.is_embedded else None
    with suppress(ValueError):
        return _account(account_private_key)
    raise InputError("create_account takes a private key of 64 hex digits, or nothing.")


def create_accounts(n_accounts: int) -> list[LocalAccount]:
    """Make `n_accounts` new accounts with no funds."""
    return [create_account() for _ in range(n_accounts)]


class HelperError(ChainjigError):
    """The network cannot take or restore snapshots."""


class InvalidSnapshotError(HelperError):
    """The snapshot is gone."""


class FixtureAnonymousFunctionError(InputError):
    """`load_fixture` got a function that is new on every call."""


@dataclass(frozen=True)
class SnapshotRestorer:
    """A snapshot of the network, as `take_snapshot` gives it."""

    snapshot_id: int

    def restore(self) -> None:
        """Put the whole network back. This and every other snapshot stay usable."""
        if session().client.provider.call("sim_restoreSnapshot", self.snapshot_id) is not True:
            raise InvalidSnapshotError(f"The network has no snapshot {self.snapshot_id}.")


def take_snapshot() -> SnapshotRestorer:
    """Save the state of the embedded network or a localnet."""
    network = session().config.network
    if network.chain_type != "localnet":
        raise HelperError(f"{network.name} has no snapshots. Use the embedded network or localnet.")
    return SnapshotRestorer(session().client.provider.call("sim_createSnapshot"))


def load_fixture(fixture: Callable[[], T]) -> T:
    """Run `fixture` once. Later calls put the network back as it left it, and give its result."""
    if callable(fixture) and getattr(fixture, "__name__", "<lambda>") == "<lambda>":
        raise FixtureAnonymousFunctionError(
            "load_fixture needs a named function: a lambda is a new one each time, and would "
            "never be found again."
        )
    active = session()
    # Restoring a network that other workers use would undo their tests.
    shared = not active.config.is_embedded and "PYTEST_XDIST_WORKER" in os.environ
    if shared or active.config.network.chain_type != "localnet":
        return fixture()
    return active.load_fixture(fixture)


def clear_snapshots() -> None:
    """Make `load_fixture` run each function again."""
    session().forget_setups()
