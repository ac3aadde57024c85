"""The chain behind a node: its blocks, state, pool and clock. The test and the server share it."""

import abc
import copy
import functools
import logging
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from chainjig.core.errors import ChainjigError, printable, shown
from chainjig.core.run import notice
from chainjig.core.threads import check_stop
from chainjig.substrate.errors import InvalidTransactionError
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.clock import Clock, Setting
from chainjig.substrate.nodes.events import Event, Receipt, receipt_of
from chainjig.substrate.nodes.pool import Pending, Pool, Watcher
from chainjig.substrate.runtime.validity import Validity
from chainjig.substrate.state.blocks import Block, Built, History, Moment, UnknownBlockError
from chainjig.substrate.state.state import State

if TYPE_CHECKING:
    from chainjig.substrate.fork import Remote

Extras = TypeVar("Extras")
#: A block's number or hash. None stands for the head.
BlockId = int | str | None
Params = Sequence[object] | None

_TRACED_EXTRINSICS = 50


@dataclass(frozen=True)
class Snapshot:
    """A node's chain at one moment, for `revert`."""

    moment: Moment = field(repr=False)
    clock: Setting = field(repr=False)
    extras: Any = field(repr=False)


class Backend(abc.ABC, Generic[Extras]):
    """What the fake node and the real one have in common.

    The test, the server and the timer each have a thread. A caller holds `lock`, except for
    `advance`, `stop_timer` and `close`.
    """

    #: Whether each test gets another genesis hash.
    renews_genesis = False
    #: Whether its first state is that of a chain that has been running.
    is_live = False

    def __init__(
        self, history: History, name: str, extras: Extras, remote: "Remote | None" = None
    ) -> None:
        """`extras` is what this kind of node keeps besides. `remote` is a fork's upstream."""
        self.history, self.name, self.extras, self.remote = history, printable(name), extras, remote
        self.lock, self.pool, self.clock = threading.RLock(), Pool(), Clock()
        self.properties: dict[str, object] = {"ss58Format": self.metadata.ss58_format}
        #: The latest extrinsics. Each gives its receipt only when a trace asks for it.
        self.traced: deque[Callable[[], Receipt]] = deque(maxlen=_TRACED_EXTRINSICS)
        #: The server's subscriptions. It is told of each change, and whether the head is new.
        self.listener: Callable[[bool], None] | None = None
        #: It is told of each new block's extrinsics, before any client is.
        self.on_extrinsics: Callable[[Sequence[bytes]], None] | None = None
        self._closings = 0

    @abc.abstractmethod
    def metadata_of(self, state: State) -> Metadata: ...

    @abc.abstractmethod
    def call_runtime(self, state: State, name: str, data: bytes) -> bytes: ...

    @abc.abstractmethod
    def validate(self, extrinsic: bytes) -> Validity:
        """Raises InvalidTransactionError for an extrinsic that the chain refuses."""

    @abc.abstractmethod
    def build(self, extrinsics: Sequence[bytes]) -> Built:
        """Makes the next block, and changes nothing of the node."""

    def identity(self) -> object:
        """Gives a value that is equal at two moments only if the blocks and the state are."""
        return self.head, self.state_at(None)

    def take_unused(self) -> list[str]:
        """Names and forgets the failures that were queued and never happened."""
        return []

    def hash_of(self, number: int | None) -> str | None:
        """Gives a block's hash. A fork also knows those before its first."""
        if block := self.history.find(number):
            return block.hash
        return self.remote.earlier_hash(number or 0) if self.remote else None

    @property
    def genesis_hash(self) -> str:
        return self.hash_of(0) or ""

    @property
    def head(self) -> Block:
        return self.history.head

    @property
    def metadata(self) -> Metadata:
        return self.metadata_of(self.state_at(None))

    def block(self, block: BlockId) -> Block:
        found = self.history.find(block) if isinstance(block, int | str | None) else None
        if found is None:
            span = f"{self.history.first.number} to {self.head.number}"
            raise UnknownBlockError(f"There is no block {shown(block)}: this node has {span}.")
        return found

    def state_at(self, block: BlockId) -> State:
        return self.history.state(self.block(block))

    def query(self, pallet: str, item: str, params: Params = (), block: BlockId = None) -> Any:
        state = self.state_at(block)
        storage = self.metadata_of(state).storage(pallet, item)
        return storage.decode(state.get(storage.key(params)))

    def now(self) -> int:
        """Gives the head's time in milliseconds, or 0 if it has none."""
        has_clock = self.metadata.has_storage("Timestamp", "Now")
        return int(self.query("Timestamp", "Now")) if has_clock else 0

    def nonce(self, account: object) -> int:
        nonce: int = self.query("System", "Account", [account])["nonce"]
        taken = {tag for entry in self.pool.ready() for tag in entry.validity.provides}
        while taken and self._nonce_tag(account, nonce) in taken:
            nonce += 1
        return nonce

    def _nonce_tag(self, account: object, nonce: int) -> bytes:
        """Makes the tag that `CheckNonce` in frame-system does."""
        codec, accounts = self.metadata.codec, self.metadata.storage("System", "Account")
        nonce_type = codec.registry.field(accounts.item.value_type, "nonce")
        return codec.encode(accounts.key_types[0], account) + codec.encode(nonce_type, nonce)

    def changed(self, changes: Mapping[bytes, bytes | None]) -> State:
        """Gives the head's state with these changes, and leaves the head alone."""
        version = self.metadata.runtime_version.state_version
        return self.state_at(None).updated({None: changes}, version)

    def seed(self, changes: Mapping[bytes, bytes | None]) -> None:
        changed = self.changed(changes)
        # This fails, with nothing changed, if they hold code that cannot run.
        self.metadata_of(changed)
        self.history.replace_state(changed)
        self.announce(is_new_head=False)

    def advance(self, blocks: int) -> Block:
        """Builds blocks. It takes the lock for each, and gives up if the node is closed."""
        closings = self._closings
        for _ in range(blocks):
            with self.lock:
                check_stop()
                if closings != self._closings:
                    raise ChainjigError("The node was closed while it was building blocks.")
                self._include(self.pool.ready(), even_if_empty=True)
        with self.lock:
            return self.head

    def set_timer(self, seconds: float | None) -> None:
        def tick() -> None:
            try:
                self.advance(1)
            except ChainjigError as error:
                notice(text := f"The timer could not build a block: {error}")
                logging.getLogger("chainjig").error(text)

        self.clock.set_timer(seconds, tick)

    def stop_timer(self) -> None:
        """Stops the timer, and waits until any block in hand is finished or given up."""
        self.clock.stop_timer()
        with self.lock:
            # Another thread may have started one meanwhile.
            self.clock.stop_timer()

    def close(self) -> None:
        self._closings += 1
        self.stop_timer()
        if self.remote:
            self.remote.close()

    def receive(self, extrinsic: bytes, watcher: Watcher, *, at_once: bool = False) -> None:
        """Takes an extrinsic into the pool, and into a block unless that is the timer's job."""
        entry = Pending(extrinsic, self.validate(extrinsic), watcher)
        self.pool.add(entry)
        while (at_once or self.clock.interval is None) and (ready := self.pool.ready()):
            refused = self._include(ready, even_if_empty=False)
            if extrinsic in refused and entry not in self.pool.pending:
                raise refused[extrinsic]

    def _include(
        self, ready: list[Pending], *, even_if_empty: bool
    ) -> Mapping[bytes, InvalidTransactionError]:
        try:
            block, state, refused = self.build([entry.data for entry in ready])
        except Exception:
            for entry in ready:
                self.pool.remove(entry, "invalid")
            raise
        included = [entry for entry in ready if entry.data not in refused]
        if included or even_if_empty:
            self.append(block, state, [entry.data for entry in included])
        for entry in ready:
            if entry in included:
                self.pool.remove(entry, {"inBlock": block.hash}, {"finalized": block.hash})
            elif not included or refused[entry.data].name not in ("ExhaustsResources", "Future"):
                self.pool.remove(entry, "invalid")
        self.pool.revalidate(self.validate)
        return refused

    def append(self, block: Block, state: State, submitted: Sequence[bytes] = ()) -> None:
        metadata = self.metadata
        self.history.append(block, state)
        if submitted and self.on_extrinsics:
            self.on_extrinsics(submitted)
        for extrinsic in submitted:
            self.traced.append(functools.partial(receipt_in, metadata, block, state, extrinsic))
        self.announce(is_new_head=True)

    def announce(self, *, is_new_head: bool) -> None:
        if listener := self.listener:
            listener(is_new_head)

    def author_metadata(self, block: Block) -> Metadata:
        """Gives the metadata that built a block. For an upgrade, that is the old runtime's."""
        try:
            return self.metadata_of(self.history.state(block.parent or block))
        except UnknownBlockError:
            return self.metadata_of(self.history.state(block))

    def snapshot(self) -> Snapshot:
        return Snapshot(self.history.moment(), self.clock.setting, copy.copy(self.extras))

    def revert(self, snapshot: Snapshot) -> None:
        self.history.restore(snapshot.moment)
        self.clock.setting, self.extras = snapshot.clock, copy.copy(snapshot.extras)
        self.pool.clear("dropped")
        self.announce(is_new_head=True)

    def restart(self, start: Snapshot) -> None:
        """Goes back to the start for the next test."""
        self.revert(start)
        self.traced.clear()


def events_in(metadata: Metadata, state: State) -> list[Event]:
    storage = metadata.storage("System", "Events")
    return [Event.of(record) for record in storage.decode(state.get(storage.key())) or ()]


def receipt_in(metadata: Metadata, block: Block, state: State, extrinsic: bytes) -> Receipt:
    index = block.extrinsics.index(extrinsic)
    return receipt_of(metadata, block, index, events_in(metadata, state))
