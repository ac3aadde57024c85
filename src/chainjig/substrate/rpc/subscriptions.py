"""What clients have asked to be told of."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from chainjig.core.errors import ChainjigError
from chainjig.server.loopback import Connection

#: Takes whether there is a new head, and gives the news, or None if there is none.
Poll = Callable[[bool], Any]


@dataclass
class _Subscription:
    connection: Connection
    topic: str
    poll: Poll | None


class Subscriptions:
    def __init__(self) -> None:
        self._all: dict[str, _Subscription] = {}
        self._numbers = itertools.count(1)

    def add(self, connection: Connection, topic: str, poll: Poll | None = None) -> str:
        """One that has a `poll` is told the present state at once."""
        name = f"{next(self._numbers):016x}"
        first = poll and poll(True)
        self._all[name] = _Subscription(connection, topic, poll)
        if first is not None:
            self.tell(name, first)
        return name

    def remove(self, connection: Connection | None, name: Any) -> bool:
        found = self._all.get(name) if isinstance(name, str) else None
        return found is not None and found.connection is connection and bool(self._all.pop(name))

    def tell(self, name: str, news: Any) -> None:
        if found := self._all.get(name):
            found.connection.notify(found.topic, {"subscription": name, "result": news})

    def announce(self, *, is_new_head: bool) -> None:
        for name, found in list(self._all.items()):
            try:
                if not found.connection.is_open:
                    del self._all[name]
                elif found.poll and (news := found.poll(is_new_head)) is not None:
                    self.tell(name, news)
            except ChainjigError:
                # A fork could not read what this client watches, and it must not wait in vain.
                found.connection.drop()
