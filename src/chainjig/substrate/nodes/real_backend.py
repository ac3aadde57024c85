"""The chain behind a real node: its runtime, and the state that it starts from."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

from chainjig.core.errors import printable
from chainjig.core.net import Url
from chainjig.core.run import current_run, notice
from chainjig.substrate.authoring.author import Author, author_for
from chainjig.substrate.authoring.genesis import genesis_state
from chainjig.substrate.metadata import Metadata, metadata_in
from chainjig.substrate.nodes.backend import Backend, events_in, receipt_in
from chainjig.substrate.nodes.clock import Setting
from chainjig.substrate.nodes.events import Receipt, cost_of, inner_error
from chainjig.substrate.nodes.pool import Status
from chainjig.substrate.nodes.root import root_call
from chainjig.substrate.runtime.runtime import TIME_LIMIT, runtime_of
from chainjig.substrate.runtime.validity import Validity, read_validity, refusal
from chainjig.substrate.scale.model import RuntimeVersion
from chainjig.substrate.scale.wire import from_hex
from chainjig.substrate.sources import Source, naming
from chainjig.substrate.state import trie
from chainjig.substrate.state.blocks import Block, Built, History, encode_header
from chainjig.substrate.state.overlay import Overlay
from chainjig.substrate.state.state import CODE, State

if TYPE_CHECKING:
    from chainjig.substrate.fork import Remote

_EXTERNAL_SOURCE = b"\2"


class RealBackend(Backend):
    def __init__(self, history: History, name: str, remote: "Remote | None" = None) -> None:
        self.time_limit, self._remote = TIME_LIMIT, remote
        #: Whether its first state is that of a chain that has been running.
        self.is_live = remote is not None
        self._running: tuple[bytes, Author] | None = None
        super().__init__(history, name)

    @classmethod
    def at_genesis(
        cls,
        source: Source,
        preset: str | None,
        patch: Mapping[str, object] | None,
        kept_states: int | None,
    ) -> Self:
        state, spec = genesis_state(source, preset, patch), source.spec or {}
        genesis = Block.of(encode_header(bytes(32), 0, state.root(), trie.root(None)), (), None)
        name = spec.get("name") or metadata_in(source).runtime_version.spec_name
        backend = cls(History(genesis, state, kept_states), printable(str(name)))
        if isinstance(properties := spec.get("properties"), dict):
            backend.properties |= properties
        backend.is_live = isinstance(given := spec.get("genesis"), dict) and "raw" in given
        return backend

    @classmethod
    def forked(cls, url: Url, block: int | str | None, kept_states: int | None) -> Self:
        from chainjig.substrate.fork import ForkedState, Remote

        remote = Remote(url, block)
        try:
            history = History(remote.block, ForkedState(remote), kept_states)
            backend = cls(history, remote.chain_name, remote)
            backend.properties |= remote.properties
            if backend.now():
                backend.clock.setting = Setting(not_before=0)
        except BaseException:
            remote.close()
            raise
        if remote.offline:
            notice(f"Forked from block {backend.head.number:,} in the cache. {remote.offline}")
        return backend

    def close(self) -> None:
        super().close()
        if self._remote is not None:
            self._remote.close()

    @property
    def genesis_hash(self) -> str:
        return self._remote.genesis_hash if self._remote else super().genesis_hash

    def earlier_hash(self, number: int) -> str | None:
        is_earlier = number < self.history.first.number
        return self._remote.hash_of(number) if self._remote and is_earlier else None

    def earlier_block(self, block_hash: str) -> Block | None:
        return self._remote.earlier_block(block_hash) if self._remote else None

    def _author(self, state: State) -> Author:
        code = state.get(CODE) or b""
        # Comparing megabytes is quick when they are the same object, and hashing them is not.
        if self._running is None or self._running[0] != code:
            with naming("the code in the chain's state"):
                self._running = code, author_for(runtime_of(code))
        return self._running[1]

    def metadata_of(self, state: State) -> Metadata:
        return self._author(state).metadata

    def version_of(self, state: State) -> RuntimeVersion:
        return self._author(state).runtime.version

    def call_runtime(self, state: State, name: str, data: bytes) -> bytes:
        return self._author(state).runtime.call(name, data, Overlay(state), self.time_limit)

    def validate(self, extrinsic: bytes) -> Validity:
        # The runtime would only panic, and not say where the bytes are wrong.
        self.metadata.extrinsics.decode(extrinsic)
        arguments = _EXTERNAL_SOURCE + extrinsic + from_hex(self.head.hash)
        name = "TaggedTransactionQueue_validate_transaction"
        return read_validity(self.call_runtime(self.state_at(None), name, arguments))

    def build(
        self, extrinsics: Sequence[bytes], on: State | None = None, downward: Sequence[bytes] = ()
    ) -> Built:
        state = on or self.state_at(None)
        return self._author(state).build(
            self.head,
            state,
            extrinsics,
            not_before=self.clock.earliest(),
            time_limit=self.time_limit,
            downward=downward,
        )

    def append(self, block: Block, state: State, submitted: Sequence[bytes] = ()) -> None:
        if (meter := current_run().meter).on:
            for extrinsic in submitted:
                tip = self.metadata.extrinsics.decode(extrinsic).tip
                meter.note(cost_of(receipt_in(self.metadata, block, state, extrinsic), tip))
        super().append(block, state, submitted)

    def extras(self) -> object:
        return self.time_limit

    def restore_extras(self, extras: object) -> None:
        assert isinstance(extras, int | float)
        self.time_limit = extras

    def include_now(self, extrinsic: bytes) -> Receipt:
        """Puts an extrinsic in a block, timer or not. If that fails, it does not wait."""
        statuses: list[Status] = []
        try:
            self.receive(extrinsic, statuses.append, at_once=True)
        finally:
            for waiting in [e for e in self.pool.pending if e.watcher == statuses.append]:
                self.pool.remove(waiting)
        if not isinstance(last := statuses[-1], dict):
            raise refusal("Future")
        block = self.block(last["finalized"])
        return receipt_in(self.author_metadata(block), block, self.history.state(block), extrinsic)

    def call_as_root(self, call: bytes) -> Receipt:
        """Makes a call as Root on a chain that has no Sudo pallet."""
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
        """Replaces the runtime, and builds the new one's first block."""
        prepared = self.changed({CODE: code})
        block, state, _ = self.build((), prepared)
        self._commit(prepared, block, state)

    def _commit(self, prepared: State, block: Block, state: State) -> None:
        self.history.replace_state(prepared)
        self.append(block, state)
        self.pool.revalidate(self.validate)
