"""The chain behind a node: its blocks, state, pool and clock. The test and the server share it."""

import abc
import copy
import functools
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from chainjig.core.errors import ChainjigError, printable, shown
from chainjig.core.run import notice
from chainjig.core.threads import check_stop
from chainjig.core.trace import Chart, TraceNode
from chainjig.substrate.errors import InvalidTransactionError
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.clock import Clock, Setting
from chainjig.substrate.nodes.events import Event, Receipt, receipt_of
from chainjig.substrate.nodes.pool import Pending, Pool, Watcher
from chainjig.substrate.runtime.validity import MIGRATING, Validity, name_custom
from chainjig.substrate.scale.keys import with_names
from chainjig.substrate.scale.values import as_call
from chainjig.substrate.state.blocks import Block, Built, History, Moment, UnknownBlockError
from chainjig.substrate.state.state import State

if TYPE_CHECKING:
    from chainjig.substrate.fork import Remote

Extras = TypeVar("Extras")
#: A block's number or hash. None stands for the head.
BlockId = Block | int | str | None
Params = Sequence[object] | None

#: How many blocks come after one before it is final, as under GRANDPA.
FINALITY_LAG = 2
#: How many final blocks have their state on a node that is no archive: sc-state-db's default.
SERVED_STATES = 256
#: The real seconds for which a launched program may keep the clock from moving.
STALL_LIMIT = 60.0
#: The blocks for which an extrinsic waits for a migration, which may have failed for good.
_LONGEST_WAIT = 1000
_TRACED_EXTRINSICS, _TRACED_REFUSALS = 50, 10


@dataclass(frozen=True)
class Snapshot:
    """A node's chain at one moment, for `revert`."""

    moment: Moment = field(repr=False)
    clock: Setting = field(repr=False)
    extras: Any = field(repr=False)
    finalized: int = field(repr=False)
    pool: tuple[tuple[bytes, Validity], ...] = field(repr=False)


class Driver(Protocol):
    """The launched programs, whose clock must reach a block's time before that is built."""

    def next_block_time(self) -> int:
        """Give the earliest time that the next block may have, in milliseconds."""

    def tick(self) -> None:
        """Have the next block built soon."""


class Observer(Protocol):
    """A follower of a chain's blocks, which draws charts of them for a report."""

    def see(self, block: Block, state: State) -> None:
        """Take note of a new block."""

    def charts(self) -> Iterable[Chart]:
        """Give what it has seen of the present chain."""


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
        """Start a chain. `extras` is what this kind of node adds; `remote` is a fork's upstream."""
        self.history, self.name, self.extras, self.remote = history, printable(name), extras, remote
        self.lock, self.pool, self.clock = threading.RLock(), Pool(self.now), Clock()
        #: The number of the last final block.
        self.finalized = history.first.number
        #: Whether clients get every state that the history has.
        self.is_archive = False
        self.properties: dict[str, object] = {"ss58Format": self.metadata.ss58_format}
        #: The latest extrinsics. Each gives its receipt only when a trace asks for it.
        self.traced: deque[Callable[[], Receipt]] = deque(maxlen=_TRACED_EXTRINSICS)
        #: The chain's observers, by name, so that a later test does not add one again.
        self.observers: dict[str, Observer] = {}
        #: A hook that is told of each new block's extrinsics, before any client is.
        self.on_extrinsics: Callable[[Sequence[bytes]], None] | None = None
        #: The latest extrinsics of clients that no block took, each with the reason.
        self.refused: deque[TraceNode] = deque(maxlen=_TRACED_REFUSALS)
        #: The servers' callbacks, which are called after every change of the chain.
        self.listeners: list[Callable[[], None]] = []
        #: The launched programs, while any of them runs.
        self.driver: Driver | None = None
        self.stall_limit = STALL_LIMIT
        self._closings = 0

    @abc.abstractmethod
    def metadata_of(self, state: State) -> Metadata:
        """Give the metadata of the runtime that a state has."""

    @abc.abstractmethod
    def call_runtime(self, state: State, name: str, data: bytes) -> bytes:
        """Call a runtime API on a state, in raw bytes, and discard what it writes."""

    @abc.abstractmethod
    def validate(self, extrinsic: bytes) -> Validity:
        """Check an extrinsic against the head. A refusal raises InvalidTransactionError."""

    @abc.abstractmethod
    def build(self, extrinsics: Sequence[bytes]) -> Built:
        """Make the next block, and change nothing of the node."""

    def identity(self) -> object:
        """Give a value that is equal at two moments only if the blocks and the state are."""
        return self.head, self.state_at(None)

    def take_unused(self) -> list[str]:
        """Name and forget the failures that were queued and never happened."""
        return []

    def hash_of(self, number: int | None) -> str | None:
        """Give a block's hash. A fork also knows those before its first."""
        if block := self.history.find(number):
            return block.hash
        return self.remote.earlier_hash(number or 0) if self.remote else None

    @property
    def genesis_hash(self) -> str:
        """The hash of block 0, which for a fork is the upstream chain's."""
        return self.hash_of(0) or ""

    @property
    def head(self) -> Block:
        """The latest block."""
        return self.history.head

    @property
    def metadata(self) -> Metadata:
        """The metadata of the head's runtime."""
        return self.metadata_of(self.state_at(None))

    def block(self, block: BlockId) -> Block:
        """Give a block by number or hash, or the head. It raises UnknownBlockError."""
        block = block.hash if isinstance(block, Block) else block
        found = self.history.find(block) if isinstance(block, int | str | None) else None
        if found is None:
            span = f"{self.history.first.number} to {self.head.number}"
            raise UnknownBlockError(f"There is no block {shown(block)}: this node has {span}.")
        return found

    def state_at(self, block: BlockId) -> State:
        """Give the state that a block left, with what was seeded while it was the head."""
        return self.history.state(self.block(block))

    def served_state(self, block: BlockId) -> State:
        """Give a block's state for a client, to whom a node that is no archive has lost it."""
        found = self.block(block)
        if not self.is_archive and found.number <= self.finalized - SERVED_STATES:
            # Clients look for the first words, which are a node's.
            raise UnknownBlockError(
                f"State already discarded for {found.hash}: block {found.number} is not among the "
                f"last {SERVED_STATES} final ones. If the program uses an archive node, set "
                "`archive = true` in [tool.chainjig.substrate], or give the node `archive=True`."
            )
        return self.history.state(found)

    def query(self, pallet: str, item: str, params: Params = (), block: BlockId = None) -> Any:
        """Read and decode a storage entry at a block."""
        state = self.state_at(block)
        storage = self.metadata_of(state).storage(pallet, item)
        return storage.decode(state.get(storage.key(params)))

    def now(self) -> int:
        """Give the head's time in milliseconds, or 0 if it has none."""
        has_clock = self.metadata.has_storage("Timestamp", "Now")
        return int(self.query("Timestamp", "Now")) if has_clock else 0

    def earliest(self) -> int:
        """Give the earliest time that the next block may have, in milliseconds."""
        driver = self.driver
        return max(self.clock.earliest(), driver.next_block_time() if driver else 0)

    def nonce(self, account: object) -> int:
        """Give an account's next nonce, counting the extrinsics that are ready in the pool."""
        nonce: int = self.query("System", "Account", [account])["nonce"]
        while self.pool.has_ready and self.pool.provides(self._nonce_tag(account, nonce)):
            nonce += 1
        return nonce

    def _nonce_tag(self, account: object, nonce: int) -> bytes:
        """Make the tag that `CheckNonce` in frame-system does."""
        codec, accounts = self.metadata.codec, self.metadata.storage("System", "Account")
        nonce_type = codec.registry.field(accounts.item.value_type, "nonce")
        return codec.encode(accounts.key_types[0], account) + codec.encode(nonce_type, nonce)

    def changed(self, changes: Mapping[bytes, bytes | None]) -> State:
        """Give the head's state with these changes, and leave the head alone."""
        version = self.metadata.runtime_version.state_version
        return self.state_at(None).updated({None: changes}, version)

    def seed(self, changes: Mapping[bytes, bytes | None]) -> None:
        """Change the head's state by raw keys, and make the head final. None deletes a key."""
        changed = self.changed(changes)
        # This fails, with nothing changed, if they hold code that cannot run.
        self.metadata_of(changed)
        self.history.replace_state(changed)
        self.finalize(self.head.number)

    def advance(self, blocks: int) -> Block:
        """Build final blocks. It takes the lock for each, and gives up if the node is closed."""
        closings = self._closings
        for _ in range(blocks):
            with self.lock:
                check_stop()
                if closings != self._closings:
                    raise ChainjigError("The node was closed while it was building blocks.")
                self.next_block(lag=0)
        with self.lock:
            return self.head

    def tick(self) -> None:
        """Build a block that the test did not ask for, so that finality trails it."""
        with self.lock:
            check_stop()
            if driver := self.driver:
                driver.tick()
            else:
                self.next_block(lag=FINALITY_LAG)

    def set_timer(self, seconds: float | None) -> None:
        """Build a block this often in real time, or with None never."""

        def tick() -> None:
            try:
                self.tick()
            except ChainjigError as error:
                text = f"The timer could not build a block: {error}"
                notice(text)
                logging.getLogger("chainjig").error(text)

        self.clock.set_timer(seconds, tick)

    def stop_timer(self) -> None:
        """Stop the timer, and wait until any block in hand is finished or given up."""
        self.clock.stop_timer()
        with self.lock:
            # Another thread may have started one meanwhile.
            self.clock.stop_timer()

    def close(self) -> None:
        """Stop the timer and any `advance` in hand, and close a fork's connection."""
        self._closings += 1
        self.stop_timer()
        if self.remote:
            self.remote.close()

    def receive(self, extrinsic: bytes, watcher: Watcher) -> None:
        """Take a client's extrinsic into the pool, where it waits for a block."""
        try:
            self.pool.refuse_banned(extrinsic)
            self.pool.add(Pending(extrinsic, self._admit(extrinsic), watcher))
        except InvalidTransactionError as error:
            self._trace_refusal(extrinsic, error)
            raise

    def _admit(self, extrinsic: bytes) -> Validity:
        try:
            validity = self.validate(extrinsic)
            self.raise_queued_refusal()
        except InvalidTransactionError as error:
            if error.is_known:
                self.pool.ban(extrinsic)
            raise
        return validity

    def raise_queued_refusal(self) -> None:
        """Refuse a valid extrinsic, if the test has asked for that. Only a fake can."""
        return

    def _trace_refusal(self, extrinsic: bytes, error: InvalidTransactionError) -> None:
        action = f"After #{self.head.number} {describe(self.metadata, extrinsic)}"
        name_custom(error, self.metadata.runtime_version.spec_name)
        refusal = TraceNode(action, f"refused: {error}", failed=True)
        # Clients try again several times.
        if refusal not in self.refused:
            self.refused.append(refusal)

    def next_block(
        self, *, lag: int, even_if_empty: bool = True
    ) -> Mapping[bytes, InvalidTransactionError]:
        """Build a block from the pool, and give the extrinsics that it refused.

        The block `lag` before it becomes final.
        """
        ready = self.pool.ready() if self.pool.has_ready else []
        try:
            block, state, refused = self.build([entry.data for entry in ready])
        except Exception:
            for entry in ready:
                self.pool.remove(entry, "invalid")
            raise
        included = [entry.data for entry in ready if entry.data not in refused]
        is_migrating = any(error.name == MIGRATING for error in refused.values())
        if included or even_if_empty or is_migrating:
            self.append(block, state, included)
        for entry in ready:
            if entry.data not in refused:
                self.pool.mark_included(entry, block)
            elif is_migrating and entry.blocks_waited < _LONGEST_WAIT:
                entry.blocks_waited += 1
            elif not included or refused[entry.data].name not in ("ExhaustsResources", "Future"):
                self._trace_refusal(entry.data, refused[entry.data])
                self.pool.reject(entry)
        self.pool.revalidate(self.validate)
        self.finalize(self.head.number - lag)
        return refused

    def append(self, block: Block, state: State, submitted: Sequence[bytes] = ()) -> None:
        """Make a block the head. Clients hear of it with the next `finalize`."""
        metadata = self.metadata
        self.history.append(block, state)
        for observer in self.observers.values():
            observer.see(block, state)
        if submitted and self.on_extrinsics:
            self.on_extrinsics(submitted)
        for extrinsic in submitted:
            self.traced.append(functools.partial(receipt_in, metadata, block, state, extrinsic))

    def replace_traced(self, receipt: Receipt) -> None:
        """Have the trace show this receipt for its extrinsic, which is in the latest block."""

        def replaced(old: Callable[[], Receipt]) -> Receipt:
            return receipt if (told := old()).hash == receipt.hash else told

        for back in range(1, min(len(receipt.block.extrinsics), len(self.traced)) + 1):
            self.traced[-back] = functools.partial(replaced, self.traced[-back])

    def finalize(self, number: int) -> None:
        """Make the blocks up to this one final, and tell the servers of all that has changed."""
        self.finalized = max(self.finalized, number)
        self.pool.mark_final(self.finalized)
        for listener in self.listeners:
            listener()

    def author_metadata(self, block: Block) -> Metadata:
        """Give the metadata that built a block. For an upgrade, that is the old runtime's."""
        try:
            return self.metadata_of(self.history.state(block.parent or block))
        except UnknownBlockError:
            return self.metadata_of(self.history.state(block))

    def snapshot(self) -> Snapshot:
        """Save the blocks, the state, the clock's setting and the pool."""
        moment, extras = self.history.moment(), copy.copy(self.extras)
        return Snapshot(moment, self.clock.setting, extras, self.finalized, self.pool.saved())

    def revert(self, snapshot: Snapshot) -> None:
        """Go to a snapshot. The watchers of extrinsics that are not final hear `dropped`."""
        self.history.restore(snapshot.moment)
        self.clock.setting, self.extras = snapshot.clock, copy.copy(snapshot.extras)
        self.pool.restore(snapshot.pool)
        self.finalized = snapshot.finalized
        self.finalize(snapshot.finalized)

    def restart(self, start: Snapshot) -> None:
        """Go back to the start for the next test."""
        self.revert(start)
        self.traced.clear()
        self.refused.clear()
        self.stall_limit = STALL_LIMIT


def describe(metadata: Metadata, extrinsic: bytes) -> str:
    """Name an extrinsic's signer and call, for a trace."""
    decoded = metadata.extrinsics.decode(extrinsic)
    return f"{with_names(str(decoded.address or 'unsigned'))}: {as_call(decoded.call).name}"


def events_in(metadata: Metadata, state: State) -> list[Event]:
    """Decode the events of the block that left this state."""
    storage = metadata.storage("System", "Events")
    return [Event.of(record) for record in storage.decode(state.get(storage.key())) or ()]


def receipt_in(metadata: Metadata, block: Block, state: State, extrinsic: bytes) -> Receipt:
    """Give the receipt of one of a block's extrinsics, from the state that the block left."""
    index = block.extrinsics.index(extrinsic)
    return receipt_of(metadata, block, index, events_in(metadata, state))
