"""What clients have asked to be told of, and which of them wait for a block."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from chainjig.core.errors import ChainjigError
from chainjig.server.jsonrpc import RpcError
from chainjig.server.loopback import Connection
from chainjig.substrate.nodes.pool import Status

#: A function that gives the news since it was last called.
Poll = Callable[[], list[object]]

VERSIONS, STORAGE, STATUS = "state_runtimeVersion", "state_storage", "author_extrinsicUpdate"
# These are a node's default limit, and jsonrpsee's code for going over it.
_MOST_FOR_A_CLIENT, _TOO_MANY = 1024, -32006
# These times are in seconds.
_LONGEST_HOLD, _TIME_TO_DECODE = 1.0, 0.25
#: The seconds of silence after which a client is taken to wait: for its extrinsic's block, for
#: anything else, and for the next of a row of blocks.
_FOR_INCLUSION, _AT_FIRST, _IN_A_ROW = 0.0, 0.15, 0.02


@dataclass
class _Subscription:
    connection: Connection
    topic: str
    poll: Poll | None
    #: How long its client must be silent to get a block. None means that it waits for none.
    patience: float | None
    since: float = field(default_factory=time.monotonic)
    #: The block that has its extrinsic, until the client has read that block's events.
    unread_block: str = ""
    is_held: bool = False


class Subscriptions:
    """The subscriptions of one server. A caller holds the node's lock."""

    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self._all: dict[str, _Subscription] = {}
        self._numbers = itertools.count(1)
        #: How many notifications have been sent.
        self.told = 0

    def add(self, connection: Connection, topic: str, poll: Poll | None = None) -> str:
        """Start a subscription. One that has a `poll` is told the present state at once."""
        self._all = {name: old for name, old in self._all.items() if old.connection.is_open}
        if sum(old.connection is connection for old in self._all.values()) >= _MOST_FOR_A_CLIENT:
            raise RpcError(_TOO_MANY, "Too many subscriptions on the connection")
        name = f"{next(self._numbers):016x}"
        first = poll() if poll else []
        patience = _AT_FIRST if first and topic != VERSIONS else None
        self._all[name] = _Subscription(connection, topic, poll, patience)
        for news in first:
            self._tell(name, news)
        return name

    def remove(self, connection: Connection | None, name: object) -> bool:
        """End a subscription, and tell whether this client had it."""
        found = self._all.get(str(name))
        if found is None or found.connection is not connection:
            return False
        del self._all[str(name)]
        return True

    def waits(self, last_change: float) -> Iterator[tuple[float, float]]:
        """Give, for each subscription that waits for a block, its start and its patience's end."""
        for found in self._all.values():
            if found.patience is not None and found.connection.is_open:
                since = max(found.since, last_change)
                # Other requests do not put an extrinsic's block off, as they do its finality.
                spoke = since if found.patience == _FOR_INCLUSION else found.connection.last_active
                yield since, max(since, spoke) + found.patience

    def hurry(self) -> None:
        """Let the next block come sooner for each client that has waited out its patience."""
        now = time.monotonic()
        for found in self._all.values():
            # polkadot.js keeps subscriptions to storage open for a while after it has read them.
            may_hurry = found.patience == _AT_FIRST and found.topic != STORAGE
            if may_hurry and now - max(found.since, found.connection.last_active) >= _AT_FIRST:
                found.patience = _IN_A_ROW

    def _tell(self, name: str, news: object) -> None:
        if found := self._all.get(name):
            self.told += 1
            found.connection.notify(found.topic, {"subscription": name, "result": news})

    def tell_status(self, name: str, status: Status) -> None:
        """Tell an extrinsic's status. The last one ends the subscription."""
        if (found := self._all.get(name)) is None:
            return
        found.patience, found.since = None, time.monotonic()
        if status == "ready":
            found.patience = _FOR_INCLUSION
        elif isinstance(status, dict) and "inBlock" in status:
            found.patience, found.unread_block = _AT_FIRST, status["inBlock"]
        elif "finalized" in status and found.unread_block and self._is_polkadot_js(found):
            # It forgets `inBlock` if `finalized` comes before it has read the block's events, and
            # a program that waits for `isInBlock` then hangs.
            found.is_held = True
            release = functools.partial(self._release, name, found.unread_block)
            found.connection.later(_LONGEST_HOLD, release)
            return
        self._tell(name, status)
        if found.patience is None and status != "future":
            del self._all[name]

    def note_read(self, connection: Connection | None, block_hash: object) -> None:
        """Note that a client has read a block's storage, where the events are."""
        for name, found in self._all.items():
            if found.connection is connection and found.unread_block == block_hash:
                release = functools.partial(self._release, name, found.unread_block)
                found.connection.later(_TIME_TO_DECODE, release)

    def _is_polkadot_js(self, found: _Subscription) -> bool:
        """Tell whether the client is polkadot.js: only that subscribes to the version."""
        others = self._all.values()
        return any(s.connection is found.connection and s.topic == VERSIONS for s in others)

    def _release(self, name: str, block_hash: str) -> None:
        with self._lock:
            if found := self._all.get(name):
                found.unread_block = ""
                if found.is_held:
                    self.tell_status(name, {"finalized": block_hash})

    def announce(self) -> None:
        """Tell each subscriber its news, after a change of the chain."""
        for name, found in list(self._all.items()):
            try:
                if not found.connection.is_open:
                    del self._all[name]
                elif found.poll:
                    for news in found.poll():
                        self._tell(name, news)
            except ChainjigError:
                # A fork could not read what this client watches, and it must not wait in vain.
                found.connection.drop()
