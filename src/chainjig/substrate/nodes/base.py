"""What both nodes do: keep blocks and state, take extrinsics, and serve clients."""

import abc
import functools
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from chainjig.core.errors import ChainjigError, InputError
from chainjig.core.fixtures import Fixtures, Loaded, detached, run_setup
from chainjig.core.run import current_run
from chainjig.core.trace import render_trace
from chainjig.substrate.errors import InvalidTransactionError
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.events import Event, Receipt, receipt_of, weight_type
from chainjig.substrate.nodes.pool import Pending, Pool, Watcher
from chainjig.substrate.runtime.validity import Validity
from chainjig.substrate.scale.version import RuntimeVersion
from chainjig.substrate.scale.wire import Reader, bytes_or_hex
from chainjig.substrate.state.blocks import Block, Built, History, Moment, UnknownBlockError
from chainjig.substrate.state.state import State

if TYPE_CHECKING:
    from chainjig.substrate.nodes.rpc.service import Service

P = ParamSpec("P")
T = TypeVar("T")
NodeT = TypeVar("NodeT", bound="BaseNode")

#: A block's number or hash. None stands for the head.
BlockId = int | str | None
Params = Sequence[Any] | None

#: 2026-01-01 in UTC. A fixed start makes runs repeatable.
START_MILLISECONDS = 1_767_225_600_000
_TRACED_EXTRINSICS = 50


@dataclass(frozen=True)
class Snapshot:
    moment: Moment = field(repr=False)
    #: What each kind of node keeps besides its chain.
    extras: Any = field(repr=False)


def locked(method: Callable[Concatenate[NodeT, P], T]) -> Callable[Concatenate[NodeT, P], T]:
    """The test, the server and the timer each have a thread."""

    @functools.wraps(method)
    def with_lock(node: NodeT, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with node.lock:
            return method(node, *args, **kwargs)

    return with_lock


class BaseNode(abc.ABC):
    def __init__(self, history: History, genesis_hash: str, name: str) -> None:
        self.lock, self.history, self.pool = threading.RLock(), history, Pool()
        self.genesis_hash, self.name = genesis_hash, name
        self.properties: dict[str, Any] = {"ss58Format": self.metadata.ss58_format}
        #: What the test should know, but which only a client was told.
        self.notices: list[str] = []
        self._service: Service | None = None
        self._is_closed, self._fixtures = False, Fixtures()
        self._timer: threading.Event | None = None
        self._timer_seconds: float | None = None
        self._traced: deque[Callable[[], Receipt]] = deque(maxlen=_TRACED_EXTRINSICS)

    @abc.abstractmethod
    def metadata_of(self, state: State) -> Metadata: ...

    @abc.abstractmethod
    def version_of(self, state: State) -> RuntimeVersion: ...

    @abc.abstractmethod
    def call_runtime(self, state: State, name: str, data: bytes) -> bytes: ...

    @abc.abstractmethod
    def _validate(self, extrinsic: bytes) -> Validity: ...

    @abc.abstractmethod
    def _build(self, extrinsics: Sequence[bytes]) -> Built:
        """The next block. It changes nothing of the node."""

    @abc.abstractmethod
    def _extras(self) -> Any: ...

    @abc.abstractmethod
    def _restore_extras(self, extras: Any) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True
        self.stop_timer()
        if self._service is not None:
            self._service.close()

    @locked
    def serve(self, port: int = 0) -> "Service":
        """Starts the server, on a free port unless one is given. `url` does so by itself."""
        if self._is_closed:
            raise ChainjigError("This node is closed.")
        if self._service is None:
            from chainjig.substrate.nodes.rpc.service import Service

            self._service = Service(self, port)
        elif port not in (0, self._service.port):
            raise InputError(f"This node already listens on port {self._service.port}.")
        return self._service

    @property
    def url(self) -> str:
        return f"ws://127.0.0.1:{(self._service or self.serve()).port}"

    @property
    def http_url(self) -> str:
        return "http" + self.url.removeprefix("ws")

    def drop_connections(self) -> None:
        """Cuts every client off, as a network failure would. They can connect again."""
        self.serve().drop_connections()

    def fail_next(
        self, method: str, *, times: int = 1, code: int = -32603, message: str = "Internal error"
    ) -> None:
        """Answers the next requests for an RPC method, or any alias of it, with an error."""
        self.serve().faults.fail(method, times, code, message)

    def drop_next(self, method: str, *, times: int = 1, after: bool = False) -> None:
        """Hangs up on the next requests for a method; with `after`, once it has had its effect."""
        self.serve().faults.hang_up(method, times, after)

    def unused(self) -> list[str]:
        """What the test asked for that never happened."""
        methods = self._service.faults.unused() if self._service else []
        return [f"the failure of {method}" for method in methods]

    @property
    def head(self) -> Block:
        return self.history.head

    @property
    def metadata(self) -> Metadata:
        return self.metadata_of(self.state_at(None))

    @locked
    def block(self, block: BlockId = None) -> Block:
        found = self.history.find(block) if isinstance(block, int | str | None) else None
        if found is None:
            span = f"{self.history.first.number} to {self.head.number}"
            raise UnknownBlockError(f"There is no block {block!r}: this node has {span}.")
        return found

    def earlier_hash(self, number: int) -> str | None:
        """Of a block before this node's first, which only a fork has."""
        return None

    def earlier_block(self, block_hash: str) -> Block | None:
        return None

    @locked
    def state_at(self, block: BlockId) -> State:
        return self.history.state(self.block(block))

    @locked
    def query(self, pallet: str, item: str, params: Params = (), *, block: BlockId = None) -> Any:
        state = self.state_at(block)
        storage = self.metadata_of(state).storage(pallet, item)
        return storage.decode(state.get(storage.key(params)))

    @locked
    def query_map(
        self, pallet: str, item: str, params: Params = (), *, block: BlockId = None
    ) -> list[tuple[Any, Any]]:
        """The entries whose keys start with `params`, in the chain's order."""
        state = self.state_at(block)
        storage, fixed = self.metadata_of(state).storage(pallet, item), len(params or ())
        keys = state.keys(storage.prefix(params))
        return [storage.decode_pair(key, state.get(key) or b"", fixed) for key in keys]

    @locked
    def runtime_call(
        self, api: str, method: str, params: Any = (), *, block: BlockId = None
    ) -> Any:
        state = self.state_at(block)
        metadata = self.metadata_of(state)
        arguments = metadata.encode_arguments(api, method, params)
        result = self.call_runtime(state, f"{api}_{method}", arguments)
        return metadata.decode_result(api, method, result)

    @locked
    def estimate(self, extrinsic: bytes, state: State) -> tuple[Any, str, int]:
        """Its weight, class and fee."""
        arguments = extrinsic + len(extrinsic).to_bytes(4, "little")
        reader = Reader(self.call_runtime(state, "TransactionPaymentApi_query_info", arguments))
        metadata = self.metadata_of(state)
        weight = metadata.codec.read(weight_type(metadata), reader)
        kind = ("Normal", "Operational", "Mandatory")[reader.byte()]
        return weight, kind, reader.unsigned(reader.left)

    @locked
    def events(self, block: BlockId = None) -> list[Event]:
        found = self.block(block)
        return self._events(self._author_metadata(found), self.history.state(found))

    def balance(self, account: Any) -> int:
        """Its free balance."""
        return int(self.query("System", "Account", [account])["data"]["free"])

    @locked
    def nonce(self, account: Any) -> int:
        """The next one to use, counting extrinsics that wait for a block."""
        nonce: int = self.query("System", "Account", [account])["nonce"]
        taken = {tag for entry in self.pool.ready() for tag in entry.validity.provides}
        while taken and self._nonce_tag(account, nonce) in taken:
            nonce += 1
        return nonce

    def _nonce_tag(self, account: Any, nonce: int) -> bytes:
        """As `CheckNonce` in frame-system makes it."""
        codec, accounts = self.metadata.codec, self.metadata.storage("System", "Account")
        nonce_type = codec.registry.field(accounts.item.value_type, "nonce")
        return codec.encode(accounts.key_types[0], account) + codec.encode(nonce_type, nonce)

    def seed(self, pallet: str, item: str, params: Params, value: Any) -> None:
        """Changes the head's state, with no new block. None removes an item that has no default."""
        self._seed(pallet, item, [(params, value)])

    def seed_map(self, pallet: str, item: str, pairs: Any) -> None:
        """Adds entries, given as a dict or as pairs. Several keys go in a tuple."""
        is_single = len(self.metadata.storage(pallet, item).key_types) == 1
        entries = pairs.items() if isinstance(pairs, Mapping) else pairs
        self._seed(pallet, item, [([key] if is_single else key, value) for key, value in entries])

    @locked
    def _seed(self, pallet: str, item: str, entries: Iterable[tuple[Params, Any]]) -> None:
        storage = self.metadata.storage(pallet, item)
        self.seed_raw({storage.key(params): storage.stored(value) for params, value in entries})

    @locked
    def seed_raw(self, changes: Mapping[Any, Any]) -> None:
        """By storage key, in bytes or hex. None removes an entry."""
        changed = self._changed(
            {bytes_or_hex(k): None if v is None else bytes_or_hex(v) for k, v in changes.items()}
        )
        # This fails, with nothing changed, if they hold code that cannot run.
        self.version_of(changed)
        self.history.replace_state(changed)
        self._announce(is_new_head=False)

    def _changed(self, changes: Mapping[bytes, bytes | None]) -> State:
        state = self.state_at(None)
        return state.updated({None: changes}, self.version_of(state).state_version)

    @locked
    def set_balance(self, account: Any, amount: int) -> None:
        """Sets its free balance, and keeps the total issuance in step."""
        info = self.query("System", "Account", [account])
        issuance = self.query("Balances", "TotalIssuance") - info["data"]["free"]
        info["data"]["free"], info["providers"] = amount, max(info["providers"], 1)
        accounts = self.metadata.storage("System", "Account")
        total = self.metadata.storage("Balances", "TotalIssuance")
        changes = {accounts.key([account]): accounts.encode(info)}
        self.seed_raw(changes | {total.key(): total.encode(max(issuance + amount, 0))})

    def advance(self, blocks: int = 1) -> Block:
        """Builds blocks, and gives the last."""
        if type(blocks) is not int or blocks < 0:
            raise InputError(f"advance takes a whole number of blocks, 0 or more, not {blocks!r}.")
        for _ in range(blocks):
            with self.lock:
                self._include(self.pool.ready(), even_if_empty=True)
        return self.head

    @locked
    def start_timer(self, seconds: float) -> None:
        """Builds a block this often. Clients' extrinsics then wait for one, as on a chain."""
        if not isinstance(seconds, int | float) or not 0 < seconds < 10**6:
            raise InputError(f"The time between blocks must be seconds above 0, not {seconds!r}.")
        self.stop_timer()
        stopped = self._timer = threading.Event()
        self._timer_seconds = seconds

        def tick() -> None:
            while not stopped.wait(seconds):
                with self.lock:
                    try:
                        self.advance(0 if stopped.is_set() else 1)
                    except ChainjigError as error:
                        self.notices.append(f"The timer could not build a block: {error}")
                        logging.getLogger("chainjig").error(self.notices[-1])

        threading.Thread(target=tick, name="chainjig blocks", daemon=True).start()

    @locked
    def stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.set()
        self._timer = self._timer_seconds = None

    @locked
    def receive(self, extrinsic: bytes, watcher: Watcher, *, at_once: bool = False) -> None:
        """Raises InvalidTransactionError for one that the chain refuses."""
        entry = Pending(extrinsic, self._validate(extrinsic), watcher)
        self.pool.add(entry)
        while (at_once or self._timer is None) and (ready := self.pool.ready()):
            refused = self._include(ready, even_if_empty=False)
            if extrinsic in refused and entry not in self.pool.pending:
                raise refused[extrinsic]

    def _include(
        self, ready: list[Pending], *, even_if_empty: bool
    ) -> Mapping[bytes, InvalidTransactionError]:
        try:
            block, state, refused = self._build([entry.data for entry in ready])
        except BaseException:
            for entry in ready:
                self.pool.remove(entry, "invalid")
            raise
        included = [entry for entry in ready if entry.data not in refused]
        if included or even_if_empty:
            self._append(block, state, [entry.data for entry in included])
        for entry in ready:
            if entry in included:
                self.pool.remove(entry, {"inBlock": block.hash}, {"finalized": block.hash})
            elif not included or refused[entry.data].name not in ("ExhaustsResources", "Future"):
                self.pool.remove(entry, "invalid")
        self.pool.revalidate(self._validate)
        return refused

    def _append(self, block: Block, state: State, submitted: Sequence[bytes] = ()) -> None:
        metadata = self.metadata
        self.history.append(block, state)
        for extrinsic in submitted:
            self._traced.append(functools.partial(self._receipt, metadata, block, state, extrinsic))
        self._announce(is_new_head=True)

    def _announce(self, *, is_new_head: bool) -> None:
        if self._service is not None:
            self._service.subscriptions.announce(is_new_head=is_new_head)

    def _author_metadata(self, block: Block) -> Metadata:
        """A block that upgrades the runtime was itself built by the old one."""
        try:
            return self.metadata_of(self.history.state(block.parent or block))
        except UnknownBlockError:
            return self.metadata_of(self.history.state(block))

    def _events(self, metadata: Metadata, state: State) -> list[Event]:
        storage = metadata.storage("System", "Events")
        return [Event.of(record) for record in storage.decode(state.get(storage.key())) or ()]

    def _receipt(self, metadata: Metadata, block: Block, state: State, extrinsic: bytes) -> Receipt:
        index = block.extrinsics.index(extrinsic)
        return receipt_of(metadata, block, index, self._events(metadata, state))

    @locked
    def trace(self) -> str:
        """The latest extrinsics with their events, and what a program may have waited for."""
        lines = [render_trace(receipt().as_trace() for receipt in self._traced)]
        if early := len(self.pool.pending) - len(self.pool.ready()):
            lines.append(f"Extrinsics that still wait for an earlier nonce: {early}.")
        if self._timer is None and self._service and self._service.subscriptions.had_heads:
            lines.append("A client asked for new blocks. For it to get some, use `start_timer`.")
        return "\n".join(filter(None, lines))

    @locked
    def snapshot(self) -> Snapshot:
        return Snapshot(self.history.moment(), self._extras())

    @locked
    def revert(self, snapshot: Snapshot) -> None:
        """A snapshot can be used any number of times, and in any order."""
        if not isinstance(snapshot, Snapshot):
            raise InputError(f"revert takes what snapshot() gave, not {snapshot!r}.")
        self.history.restore(snapshot.moment)
        self._restore_extras(snapshot.extras)
        self.pool.clear("dropped")
        self._announce(is_new_head=True)

    def load_fixture(self, setup: Callable[..., T]) -> T:
        """Runs `setup(node)` once. After that, restores the chain that it left and its result."""
        before = self.state_at(None), self.head, self._extras(), self._timer_seconds
        if (loaded := self._fixtures.find(setup, before)) is None:
            # Not under the lock, as it may use a client.
            with current_run().meter.keeping() as spent:
                result = run_setup(setup, self)
            after = self.snapshot(), self._timer_seconds
            self._fixtures.keep(loaded := Loaded(setup, before, after, result, spent))
        else:
            snapshot, seconds = loaded.after
            self.revert(snapshot)
            if seconds is not None:
                self.start_timer(seconds)
        current_run().meter.note(*loaded.costs)
        return detached(loaded.result)  # type: ignore[no-any-return]

    def restart(self, snapshot: Snapshot) -> None:
        """For the next test: with no client, timer or trace, but with its loaded fixtures."""
        self.close()
        self._service, self._is_closed = None, False
        self.revert(snapshot)
        self._fixtures.in_use.clear()
        self._traced.clear()
        self.notices.clear()
