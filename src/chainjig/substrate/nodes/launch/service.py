"""The server for launched programs. It builds no blocks, and has polling loops wait for one."""

import asyncio
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from chainjig.server.jsonrpc import Params
from chainjig.server.loopback import Connection
from chainjig.substrate.nodes.backend import Backend
from chainjig.substrate.nodes.rpc.pace import Polls, Verdict
from chainjig.substrate.nodes.rpc.service import FaultHook, Service

#: A client that is silent for this many virtual nanoseconds has slept, and is no busy loop.
_SLEEP = 250_000_000


@dataclass
class _Client:
    polls: Polls
    last_request: int


class ProgramService(Service):
    """A node's server for the programs on the virtual clock, which `now` reads."""

    def __init__(
        self, backend: Backend[Any], inject_fault: FaultHook, now: Callable[[], int]
    ) -> None:
        self._now = now
        self._clients: weakref.WeakKeyDictionary[Connection, _Client] = weakref.WeakKeyDictionary()
        self._over_http = _Client(Polls(backend), 0)
        #: The requests that are put off until the programs all wait, and those until time passes.
        self.probed: list[tuple[_Client, asyncio.Future[None]]] = []
        self.held: list[tuple[_Client, asyncio.Future[None]]] = []
        #: Whether it may have requests to answer. A flush is skipped if it has none, and no news.
        self.may_have_work, self._told = True, 0
        super().__init__(backend, inject_fault, port=0)

    def flush(self) -> None:
        """Return when all that has come is answered or held, and all news is sent."""
        if self.may_have_work or self._told != self._subscriptions.told:
            self.may_have_work, self._told = False, self._subscriptions.told
            super().flush()

    def drop_connections(self) -> None:
        """Cut the programs off."""
        self.may_have_work = True
        super().drop_connections()

    def hold(
        self, method: str, params: Params, caller: Connection | None
    ) -> asyncio.Future[None] | None:
        """Put off the request of a loop that polls and never sleeps."""
        if caller is not None and caller not in self._clients:
            self._clients[caller] = _Client(Polls(self._backend), 0)
        client = self._over_http if caller is None else self._clients[caller]
        if self._now() - client.last_request > _SLEEP:
            client.polls.forget()
        client.last_request = self._now()
        with self._backend.lock:
            verdict = client.polls.note(method, params)
        if verdict is Verdict.BUSY:
            return None
        turn = asyncio.get_running_loop().create_future()
        requests = self.probed if verdict is Verdict.UNSURE else self.held
        requests.append((client, turn))
        return turn

    def release(self, requests: list[tuple[_Client, asyncio.Future[None]]]) -> None:
        """Let the requests in `probed` or in `held` be answered."""
        while requests:
            client, turn = requests.pop(0)
            client.last_request = self._now()
            client.polls.end_probe(is_confirmed=requests is self.held)
            self.may_have_work = True
            self.resume(turn)
