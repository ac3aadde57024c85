"""What clients have asked to be told of."""

import functools
import itertools
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from chainjig.core.errors import ChainjigError
from chainjig.server.jsonrpc import RpcError
from chainjig.server.loopback import Connection
from chainjig.substrate.nodes.pool import Status

#: Takes whether there is a new head, and gives the news, or None if there is none.
Poll = Callable[[bool], object]

VERSIONS = "state_runtimeVersion"
# A node's default, and jsonrpsee's code for going over it.
_MOST_FOR_A_CLIENT, _TOO_MANY = 1024, -32006
# In seconds.
_LONGEST_HOLD, _TIME_TO_DECODE = 1.0, 0.025


@dataclass
class _Subscription:
    connection: Connection
    topic: str
    poll: Poll | None
    final_block: str = ""


class Subscriptions:
    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self._all: dict[str, _Subscription] = {}
        self._numbers = itertools.count(1)
        self.had_heads = False

    def add(self, connection: Connection, topic: str, poll: Poll | None = None) -> str:
        """Starts a subscription. One that has a `poll` is told the present state at once."""
        self._all = {name: old for name, old in self._all.items() if old.connection.is_open}
        if sum(old.connection is connection for old in self._all.values()) >= _MOST_FOR_A_CLIENT:
            raise RpcError(_TOO_MANY, "Too many subscriptions on the connection")
        name = f"{next(self._numbers):016x}"
        first = poll and poll(True)
        self._all[name] = _Subscription(connection, topic, poll)
        if first is not None:
            self.tell(name, first)
        return name

    def remove(self, connection: Connection | None, name: object) -> bool:
        found = self._all.get(key := str(name))
        return found is not None and found.connection is connection and bool(self._all.pop(key))

    def tell(self, name: str, news: object) -> None:
        if found := self._all.get(name):
            found.connection.notify(found.topic, {"subscription": name, "result": news})

    def tell_status(self, name: str, status: Status) -> None:
        """Tells an extrinsic's status. The last one ends the subscription."""
        found = self._all.get(name)
        final = status.get("finalized") if isinstance(status, dict) else None
        if found and final and self._watches_runtime(found.connection):
            # polkadot.js, which alone does so, forgets `inBlock` if `finalized` comes before it
            # has read the block's events, and a program that waits for `isInBlock` then hangs.
            found.final_block = final
            found.connection.later(_LONGEST_HOLD, functools.partial(self._finalise, name))
            return
        self.tell(name, status)
        if status not in ("future", "ready") and "inBlock" not in status:
            self._all.pop(name, None)

    def note_read(self, connection: Connection | None, block_hash: object) -> None:
        for name, found in list(self._all.items()):
            if found.connection is connection and found.final_block == block_hash:
                found.connection.later(_TIME_TO_DECODE, functools.partial(self._finalise, name))

    def _watches_runtime(self, connection: Connection) -> bool:
        return any(s.connection is connection and s.topic == VERSIONS for s in self._all.values())

    def _finalise(self, name: str) -> None:
        with self._lock:
            if found := self._all.get(name):
                self.tell(name, {"finalized": found.final_block})
                del self._all[name]

    def announce(self, is_new_head: bool) -> None:
        for name, found in list(self._all.items()):
            try:
                if not found.connection.is_open:
                    del self._all[name]
                elif found.poll and (news := found.poll(is_new_head)) is not None:
                    self.tell(name, news)
            except ChainjigError:
                # A fork could not read what this client watches, and it must not wait in vain.
                found.connection.drop()
