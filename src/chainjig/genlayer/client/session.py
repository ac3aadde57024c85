"""What a run's Studio tests share: the configuration, the accounts and the client."""

import hashlib
import os
import threading
from collections import deque
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from chainjig.core.errors import ChainjigError, InputError
from chainjig.core.harness import Harness
from chainjig.core.run import Run, current_run
from chainjig.core.trace import TraceNode, render_trace
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.extra import require

if TYPE_CHECKING:
    from chainjig.genlayer.client.config import Config
    from chainjig.genlayer.client.connection import Client
    from chainjig.genlayer.studio.rpc import Studio

_ACCOUNTS = 10
_KEPT_CALLS = 30
_STARTING = threading.RLock()


class Session:
    def __init__(self, run: Run) -> None:
        self.run = run
        #: The current test's latest calls.
        self.calls: deque[TraceNode] = deque(maxlen=_KEPT_CALLS)
        #: Calls that were built and not yet made, by id, each with a message.
        self.unmade: dict[int, str] = {}
        #: What `load_fixture` has set up.
        self.fixtures: dict[Any, Any] = {}
        self.cleanup = run.cleanup
        run.watch(_StudioHarness(self))
        self._client: Client | None = None
        self._keys_given: set[bytes] = set()

    @cached_property
    def config(self) -> "Config":
        from chainjig.genlayer.client.config import Config

        config = Config(self.run)
        # Validators read their API keys from there.
        for name, value in config.file.variables.items():
            self.cleanup.callback(_restore_variable, name, os.environ.get(name))
            os.environ[name] = os.fsdecode(value.encode(errors="surrogateescape"))
        return config

    @property
    def is_embedded(self) -> bool:
        return self.config.network_name == "embedded"

    @cached_property
    def embedded(self) -> "Studio":
        require("rlp"), require("eth_abi")
        from chainjig.genlayer.studio.rpc import Studio

        return Studio(self.run)

    @cached_property
    def embedded_url(self) -> str:
        """For a test that makes a client of its own."""
        from chainjig.server.loopback import Server

        server = Server(self.embedded.serve, path="/api")
        self.cleanup.callback(server.close)
        return f"http://127.0.0.1:{server.port}/api"

    @cached_property
    def accounts(self) -> list[Any]:
        keys: list[Any] = list(self.config.network.keys)
        # Keys that anyone can derive are safe only on a network that nobody else can reach.
        made_up = (_key(f"account {n}") if self.is_embedded else None for n in range(_ACCOUNTS))
        return [_account(key) for key in keys or made_up]

    @cached_property
    def default_account(self) -> Any:
        key = self.config.network.default_key
        return _account(key) if key else self.accounts[0]

    @property
    def client(self) -> "Client":
        with _STARTING:
            if self._client is None:
                require("genlayer_py")
                from chainjig.genlayer.client.connection import connect

                self._client = connect(self)
            return self._client

    def new_key(self) -> bytes:
        # Two scopes can have the same label, and a new account must have no past.
        while (key := _key(self.run.scope.seed("account"))) in self._keys_given:
            pass
        self._keys_given.add(key)
        return key

    def name_of(self, account: Any) -> str:
        address = (account or self.default_account).address
        names = (f"accounts[{n}]" for n, one in enumerate(self.accounts) if one.address == address)
        return next(names, str(address))

    def begin_test(self) -> None:
        self.calls.clear()
        if self._client is not None:
            self._client.unawaited.clear()

    def take_unmade(self) -> list[str]:
        unmade, self.unmade = self.unmade, {}
        return list(unmade.values())

    def trace(self) -> str:
        return redact(render_trace(self.calls))


class _StudioHarness(Harness):
    chain, outlives_tests = "GenLayer Studio", True

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    @property
    def fixtures(self) -> list[str]:  # type: ignore[override]
        return ["gl_client", "default_account", "accounts"] if self._session.is_embedded else []

    def calls(self) -> list[TraceNode]:
        return [TraceNode(text)] if (text := self._session.trace()) else []

    def save(self) -> Any:
        from chainjig.genlayer.client.snapshots import take_snapshot

        return take_snapshot().restore

    def fingerprint(self) -> Any:
        raise NotImplementedError

    def save_setup(self, name: str) -> Any:
        raise NotImplementedError

    def take_unmet(self) -> list[str]:
        return self._session.take_unmade()

    def end_test(self) -> None:
        self._session.begin_test()


def session() -> Session:
    return current_run().part(Session)


def _restore_variable(name: str, value: str | None) -> None:
    os.environ.pop(name, None)
    if value is not None:
        os.environ[name] = value


def _key(seed: str) -> bytes:
    return hashlib.sha256(f"chainjig {seed}".encode()).digest()


def _account(key: Any) -> Any:
    return require("genlayer_py").create_account(key)


def get_gl_client() -> Any:
    """genlayer-py's client, on the network in use."""
    return session().client


def get_gl_provider() -> Any:
    return session().client.provider


def get_accounts() -> list[Any]:
    """The network's configured accounts, or ten made-up ones."""
    return list(session().accounts)


def get_default_account() -> Any:
    return session().default_account


def create_account(account_private_key: Any = None) -> Any:
    """A new account with no funds. On the embedded network a test gets the same on every run."""
    if account_private_key is None and "direct_vm" not in current_run().scope.fixtures:
        # A faulty configuration is for the first call that needs the network to report.
        with suppress(ChainjigError):
            account_private_key = session().new_key() if session().is_embedded else None
    with suppress(ValueError):
        return _account(account_private_key)
    raise InputError("create_account takes a private key of 64 hex digits, or nothing.")


def create_accounts(n_accounts: int) -> list[Any]:
    return [create_account() for _ in range(n_accounts)]
