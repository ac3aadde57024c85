"""The chain behind a real node: its runtime, its first state, and its ways to act as Root."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

from chainjig.core.errors import UnsupportedError, printable, shown
from chainjig.core.net import Url
from chainjig.core.run import current_run, notice
from chainjig.substrate.authoring.author import Author, author_for
from chainjig.substrate.authoring.genesis import genesis_state
from chainjig.substrate.metadata import Metadata, metadata_in
from chainjig.substrate.nodes.backend import Backend, events_in, receipt_in
from chainjig.substrate.nodes.clock import Setting
from chainjig.substrate.nodes.events import Event, Receipt, cost_of, inner_error
from chainjig.substrate.nodes.pool import Pending, Status
from chainjig.substrate.runtime.runtime import TIME_LIMIT, calling, runtime_of
from chainjig.substrate.runtime.validity import Validity, read_validity, refusal
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.registry import Shape
from chainjig.substrate.scale.wire import from_hex
from chainjig.substrate.sources import Source, naming
from chainjig.substrate.state import trie
from chainjig.substrate.state.blocks import Block, Built, History, encode_header
from chainjig.substrate.state.state import CODE, Overlay, State

_EXTERNAL_SOURCE = b"\2"
_LONGEST_INLINE_CALL = 128
#: Half of what a parachain's block has: its runtime refuses a message that asks for much more.
_TRANSACT_WEIGHT = 100_000_000_000


class RealBackend(Backend[float]):
    """A chain whose blocks its own runtime builds. Its extra is a runtime call's time limit."""

    is_live = True
    _running: tuple[bytes, Author] | None = None

    @classmethod
    def at_genesis(
        cls,
        source: Source,
        preset: str | None,
        patch: Mapping[str, object] | None,
        kept_states: int | None,
    ) -> Self:
        """Start a chain at block 0, from a runtime or a chain spec."""
        state, spec = genesis_state(source, preset, patch), source.spec or {}
        genesis = Block.of(encode_header(bytes(32), 0, state.root(), trie.root(None)), (), None)
        name = spec.get("name") or metadata_in(source).runtime_version.spec_name
        backend = cls(History(genesis, state, kept_states), str(name), TIME_LIMIT)
        if isinstance(properties := spec.get("properties"), dict):
            backend.properties |= properties
        given = spec.get("genesis")
        backend.is_live = isinstance(given, dict) and "raw" in given
        return backend

    @classmethod
    def forked(cls, url: Url, block: int | str | None, kept_states: int | None) -> Self:
        """Start a chain from another node's block, or from its last final one."""
        from chainjig.substrate.fork import ForkedState, Remote

        remote = Remote(url, block)
        try:
            history = History(remote.block, ForkedState(remote), kept_states)
            backend = cls(history, remote.chain_name, TIME_LIMIT, remote)
            backend.properties |= remote.properties
            if backend.now():
                backend.clock.setting = Setting(not_before=0)
        except BaseException:
            remote.close()
            raise
        if remote.offline:
            notice(f"Forked from block {backend.head.number:,} in the cache. {remote.offline}")
        return backend

    def _author(self, state: State) -> Author:
        code = state.code
        # Comparing megabytes is quick when they are the same object, and hashing them is not.
        if self._running is None or self._running[0] != code:
            with naming("the code in the chain's state"):
                self._running = code, author_for(runtime_of(code))
        return self._running[1]

    def metadata_of(self, state: State) -> Metadata:
        """Give the metadata of the code in a state."""
        return self._author(state).metadata

    def call_runtime(self, state: State, name: str, data: bytes) -> bytes:
        """Run an API of the state's own runtime, and discard what it writes."""
        return self._author(state).runtime.call(name, data, Overlay(state), self.extras)

    def validate(self, extrinsic: bytes) -> Validity:
        """Ask the head's runtime about an extrinsic. A refusal raises InvalidTransactionError."""
        # The runtime would only panic, and not say where the bytes are wrong.
        self.metadata.extrinsics.decode(extrinsic)
        arguments = _EXTERNAL_SOURCE + extrinsic + from_hex(self.head.hash)
        name = "TaggedTransactionQueue_validate_transaction"
        return read_validity(self.call_runtime(self.state_at(None), name, arguments))

    def build(
        self, extrinsics: Sequence[bytes], on: State | None = None, downward: Sequence[bytes] = ()
    ) -> Built:
        """Build the next block `on` a state, by default the head's, and leave the node alone."""
        state = on or self.state_at(None)
        return self._author(state).build(
            self.head,
            state,
            extrinsics,
            not_before=self.earliest(),
            time_limit=self.extras,
            downward=downward,
        )

    def append(self, block: Block, state: State, submitted: Sequence[bytes] = ()) -> None:
        """Make a block the head, and record its extrinsics' costs if the run measures them."""
        meter = current_run().meter
        if meter.on:
            for extrinsic in submitted:
                tip = self.metadata.extrinsics.decode(extrinsic).tip
                meter.note(cost_of(receipt_in(self.metadata, block, state, extrinsic), tip))
        super().append(block, state, submitted)

    @calling()
    def include_now(self, extrinsic: bytes) -> Receipt:
        """Put the test's own extrinsic in a final block. If that fails, it does not wait."""
        statuses: list[Status] = []
        entry = Pending(extrinsic, self.validate(extrinsic), statuses.append)
        self.pool.add(entry)
        try:
            while entry.is_ready and extrinsic in self.pool.pending:
                refused = self.next_block(lag=0, even_if_empty=False)
                if extrinsic in refused and extrinsic not in self.pool.pending:
                    raise refused[extrinsic]
        finally:
            if extrinsic in self.pool.pending:
                self.pool.remove(entry)
        last = statuses[-1]
        if not isinstance(last, dict):
            raise refusal("Future")
        block = self.block(last["finalized"])
        return receipt_in(self.author_metadata(block), block, self.history.state(block), extrinsic)

    def call_as_root(self, call: bytes) -> Receipt:
        """Make a call as Root on a chain that has no Sudo pallet."""
        if not self.head.number:
            # Only then does a scheduler show whose blocks it counts.
            self.advance(1)
        metadata = self.metadata
        plan = root_call(self, call)
        prepared = self.changed(plan.changes)
        block, state, _ = self.build((), prepared, plan.downward)
        events = tuple(plan.events_in(events_in(metadata, state)))
        self._commit(prepared, block, state)
        error = inner_error(metadata, events)
        failure = None if error is None else metadata.failure(error)
        receipt = Receipt(metadata.decode_call(call), block, events, failure)
        self.traced.append(lambda: receipt)
        return receipt

    def set_code(self, code: bytes) -> None:
        """Replace the runtime, and build the new one's first block."""
        prepared = self.changed({CODE: code})
        block, state, _ = self.build((), prepared)
        self._commit(prepared, block, state)

    def _commit(self, prepared: State, block: Block, state: State) -> None:
        self.history.replace_state(prepared)
        self.append(block, state)
        self.pool.revalidate(self.validate)
        self.finalize(block.number)


class RootCall(NamedTuple):
    """A plan for making a call as Root in the next block."""

    #: What to store before the block, and the relay chain's messages to give it.
    changes: dict[bytes, bytes | None]
    downward: list[bytes]
    #: A function that picks the call's own events, with any failure, from the block's.
    events_in: Callable[[list[Event]], list[Event]]


def root_call(backend: RealBackend, call: bytes) -> RootCall:
    """Plan how the next block makes this call."""
    metadata = backend.metadata
    if metadata.has_storage("Scheduler", "Agenda"):
        return _scheduled(backend, call)
    if "ParachainSystem" in metadata.pallets and "Utility" in metadata.pallets:
        return _from_the_relay_chain(metadata, call)
    raise UnsupportedError(
        "This chain has no Sudo pallet, no scheduler and no relay chain to make a call as Root. "
        "Use `seed` to change its storage."
    )


def _scheduled(backend: RealBackend, call: bytes) -> RootCall:
    metadata, query, number = backend.metadata, backend.query, backend.head.number + 1
    changes: dict[bytes, bytes | None] = {}

    def put(pallet: str, item: str, params: list[object], value: object) -> None:
        storage = metadata.storage(pallet, item)
        changes[storage.key(params)] = storage.encode(value)

    # A scheduler may count the relay chain's blocks, so go back to the last one that it served.
    has_cursor = metadata.has_storage("Scheduler", "IncompleteSince")
    if has_cursor and (cursor := query("Scheduler", "IncompleteSince")):
        number = cursor - 1
        put("Scheduler", "IncompleteSince", [], number)
    bounded: dict[str, object] = {"Inline": call}
    if len(call) > _LONGEST_INLINE_CALL:
        bounded = {"Lookup": {"hash": blake2_256(call), "len": len(call)}}
        put("Preimage", "PreimageFor", [(blake2_256(call), len(call))], call)
    agenda = query("Scheduler", "Agenda", [number])
    task = {"maybe_id": None, "priority": 0, "maybe_periodic": None, "origin": {"system": "Root"}}
    # The first task does nothing, but its event shows where those of the call start.
    calls = {"Inline": metadata.encode_call("System", "remark", [b""])}, bounded
    put("Scheduler", "Agenda", [number], [*agenda, *(task | {"call": each} for each in calls)])

    def events_in(events: list[Event]) -> list[Event]:
        ends = [
            index
            for index, event in enumerate(events)
            if event.name.startswith("Scheduler.")
            and event.values[0] in ((number, len(agenda)), (number, len(agenda) + 1))
        ]
        outcome = events[ends[-1]].name if len(ends) == len(calls) else "it put the call off"
        if outcome != "Scheduler.Dispatched":
            raise UnsupportedError(
                f"The scheduler did not make the call as Root: {printable(outcome)}."
            )
        return events[ends[0] + 1 : ends[1] + 1]

    return RootCall(changes, [], events_in)


def _from_the_relay_chain(metadata: Metadata, call: bytes) -> RootCall:
    registry = metadata.registry
    send = next(
        (
            p.name
            for p in metadata.pallets.values()
            if p.name.endswith("Xcm") and p.calls_type and "send" in metadata.variants(p.calls_type)
        ),
        None,
    )
    if send is None:
        raise UnsupportedError("This parachain has no XCM pallet, so Root cannot reach it.")
    versioned = metadata.call(send, "send").fields[1].type
    newest = registry[versioned].variants[-1]
    instructions = metadata.variants(registry[registry.unwrap(newest.fields[0].type)].inner[0])
    # XCM drops a call's result, but a batch reports it. An empty one shows where its events start.
    nothing = metadata.encode_call("Utility", "batch", {"calls": []})
    batch = metadata.encode_call("Utility", "batch", {"calls": [nothing, call]})
    origin, weight, encoded = instructions["Transact"].fields
    limit: object = {"ref_time": _TRANSACT_WEIGHT, "proof_size": 2**19}
    if registry.shape(weight.type) is not Shape.STRUCT:
        limit = None if registry.shape(weight.type) is Shape.OPTION else _TRANSACT_WEIGHT
    transact = {origin.name: "Superuser", weight.name: limit, encoded.name: {"encoded": batch}}
    program: list[object] = [{"Transact": transact}]
    if "UnpaidExecution" in instructions:
        program.insert(0, {"UnpaidExecution": {"weight_limit": "Unlimited", "check_origin": None}})

    def events_in(events: list[Event]) -> list[Event]:
        ends = [at for at, event in enumerate(events) if event.name.startswith("Utility.Batch")]
        if not ends:
            told = [event for event in events if "Queue" in event.name.split(".")[0]]
            raise UnsupportedError(
                f"The parachain did not take the call from its relay: {shown(told, 2000)}"
            )
        # Each of the two calls that succeeds has an `ItemCompleted` after it.
        own = events[ends[0] + 2 : ends[-1] + 1]
        return own if own[-1].name == "Utility.BatchInterrupted" else own[:-2]

    return RootCall({}, [metadata.codec.encode(versioned, {newest.name: program})], events_in)
