"""A node that runs the chain's own runtime."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.core.run import current_run
from chainjig.substrate.authoring.author import author_for
from chainjig.substrate.authoring.genesis import genesis_state
from chainjig.substrate.client import is_url
from chainjig.substrate.errors import DispatchError, RuntimeCallError
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.accounts import dev_accounts, endow, sudo_holder
from chainjig.substrate.nodes.base import START_MILLISECONDS, BaseNode, locked
from chainjig.substrate.nodes.costs import cost_of
from chainjig.substrate.nodes.events import Receipt, inner_error
from chainjig.substrate.nodes.migrations import finish_migrations
from chainjig.substrate.nodes.root import root_call
from chainjig.substrate.runtime.runtime import TIME_LIMIT, Runtime, runtime_of
from chainjig.substrate.runtime.validity import Validity, read_validity, refusal
from chainjig.substrate.scale.extrinsics import Terms
from chainjig.substrate.scale.keys import Keypair
from chainjig.substrate.scale.values import IMMORTAL, era_birth, mortal_era
from chainjig.substrate.scale.version import RuntimeVersion
from chainjig.substrate.scale.wire import bytes_or_hex, from_hex
from chainjig.substrate.sources import SourceName, naming, open_source
from chainjig.substrate.state import trie
from chainjig.substrate.state.blocks import Block, Built, History, encode_header
from chainjig.substrate.state.overlay import Overlay
from chainjig.substrate.state.state import CODE, State

if TYPE_CHECKING:
    from chainjig.substrate.fork import Remote

#: How many of the latest blocks keep their state. Each costs some tens of kilobytes.
HISTORY = 1024
_EXTERNAL_SOURCE = b"\2"


class NodePallet(NamedTuple):
    node: "Node"
    name: str


class Node(BaseNode):
    def __init__(
        self,
        source: SourceName,
        preset: str | None = None,
        patch: Mapping[str, Any] | None = None,
        *,
        history: int | None = HISTORY,
        time_limit: float = TIME_LIMIT,
        block: int | str | None = None,
    ) -> None:
        """`source` is a runtime, a chain spec, `sample`, or a node's URL to fork at `block`."""
        if history is not None and (type(history) is not int or history < 2):
            raise InputError(f"`history` is 2 blocks or more, or None for all; not {history!r}.")
        if not isinstance(time_limit, int | float) or not time_limit > 0:
            raise InputError(f"`time_limit` is seconds above 0, not {time_limit!r}.")
        self.time_limit, self._not_before = time_limit, START_MILLISECONDS
        self._follows_clock = False
        self._remote: Remote | None = None
        self._running: tuple[bytes, Runtime] | None = None
        if is_url(source):
            if preset or patch:
                raise InputError("A fork takes no preset or patch. Use `seed` on the node.")
            self._start_fork(str(source), block, history)
            return
        if block is not None:
            raise InputError("Only a fork starts at a `block`.")
        opened = open_source(source)
        state, spec = genesis_state(opened, preset, patch), opened.spec or {}
        header = encode_header(bytes(32), 0, state.root(), trie.root(None))
        genesis = Block.of(header, (), None)
        name = spec.get("name") or opened.metadata.runtime_version.spec_name
        super().__init__(History(genesis, state, history), genesis.hash, str(name))
        self.properties |= spec.get("properties") or {}
        endow(self, is_live="raw" in spec.get("genesis", {}))

    @classmethod
    def fork(cls, url: str, block: int | str | None = None, **options: Any) -> "Node":
        """Goes on from a node's block, by default its last final one, and never writes to it."""
        if not is_url(url):
            raise InputError(
                f"A fork needs a node's URL, such as ws://127.0.0.1:9944, not {url!r}."
            )
        return cls(url, block=block, **options)

    def _start_fork(self, url: str, block: int | str | None, history: int | None) -> None:
        from chainjig.substrate.fork import ForkedState, Remote

        remote = self._remote = Remote(url, block)
        try:
            first = History(remote.block, ForkedState(remote), history)
            super().__init__(first, remote.genesis_hash, remote.chain_name)
            self.properties |= remote.properties
            self._not_before = 0 if self._clock() else START_MILLISECONDS
            endow(self, is_live=True)
            if remote.offline:
                self.notices.append(
                    f"Forked from block {self.head.number:,} in the cache. {remote.offline}"
                )
        except BaseException:
            remote.close()
            raise

    def close(self) -> None:
        super().close()
        if self._remote is not None:
            self._remote.close()

    def earlier_hash(self, number: int) -> str | None:
        is_earlier = self._remote is not None and number < self.history.first.number
        return self._remote.hash_of(number) if self._remote and is_earlier else None

    def earlier_block(self, block_hash: str) -> Block | None:
        return self._remote.earlier_block(block_hash) if self._remote else None

    def _runtime(self, state: State) -> Runtime:
        code = state.get(CODE) or b""
        # Comparing megabytes is quick when they are the same object, and hashing them is not.
        if self._running is None or self._running[0] != code:
            with naming("the code in the chain's state"):
                self._running = code, runtime_of(code)
        return self._running[1]

    def metadata_of(self, state: State) -> Metadata:
        return self._runtime(state).metadata

    def version_of(self, state: State) -> RuntimeVersion:
        return self._runtime(state).version

    def call_runtime(self, state: State, name: str, data: bytes) -> bytes:
        return self._runtime(state).call(name, data, Overlay(state), self.time_limit)

    def _validate(self, extrinsic: bytes) -> Validity:
        # The runtime would only panic, and not say where the bytes are wrong.
        self.metadata.extrinsics.decode(extrinsic)
        arguments = _EXTERNAL_SOURCE + extrinsic + from_hex(self.head.hash)
        name = "TaggedTransactionQueue_validate_transaction"
        return read_validity(self.call_runtime(self.state_at(None), name, arguments))

    def _build(
        self, extrinsics: Sequence[bytes], on: State | None = None, downward: Sequence[bytes] = ()
    ) -> Built:
        state, now = on or self.state_at(None), round(time.time() * 1000)
        return author_for(self._runtime(state)).build(
            self.head,
            state,
            extrinsics,
            not_before=max(self._not_before, now if self._follows_clock else 0),
            time_limit=self.time_limit,
            downward=downward,
        )

    def _append(self, block: Block, state: State, submitted: Sequence[bytes] = ()) -> None:
        if current_run().meter.on:
            for extrinsic in submitted:
                tip = self.metadata.extrinsics.decode(extrinsic).tip
                current_run().meter.note(
                    cost_of(self._receipt(self.metadata, block, state, extrinsic), tip)
                )
        super()._append(block, state, submitted)

    def _extras(self) -> Any:
        return self._not_before, self._follows_clock, self.time_limit

    def _restore_extras(self, extras: Any) -> None:
        self._not_before, self._follows_clock, self.time_limit = extras

    def _clock(self) -> int:
        has_clock = self.metadata.has_storage("Timestamp", "Now")
        return int(self.query("Timestamp", "Now")) if has_clock else 0

    @locked
    def warp(self, seconds: float) -> Block:
        """Builds one block, at least this much later than the last."""
        if not isinstance(seconds, int | float) or not 0 <= seconds < 10**11:
            raise InputError(f"Time moves only forward: warp takes seconds, not {seconds!r}.")
        before = self._not_before
        self._not_before = (self._clock() or before) + round(seconds * 1000)
        try:
            return self.advance()
        finally:
            self._not_before = before

    def pallet(self, name: str) -> NodePallet:
        """A target for `explore`."""
        return NodePallet(self, self.metadata.pallet(name).name)

    def follow_the_clock(self) -> None:
        """From now on no block is earlier than the time of day."""
        self._follows_clock = True

    def _encode(self, pallet: Any, name: str | None, arguments: dict[str, Any]) -> bytes:
        if name is not None:
            return self.metadata.encode_call(pallet, name, arguments)
        if arguments or isinstance(pallet, str):
            raise InputError("Give a pallet, a call's name and its arguments, or one whole call.")
        return self.metadata.codec.encode(self.metadata.codec.call_type, pallet, "call")

    @locked
    def sign(
        self,
        signer: Any,
        call: Any,
        *,
        nonce: int | None = None,
        tip: int = 0,
        period: int | None = None,
    ) -> bytes:
        """An extrinsic, valid for `period` blocks or else for ever. `call` is as for `submit`."""
        if (scheme := self.metadata.key_scheme) is None:
            raise UnsupportedError("chainjig signs for accounts of 32 or 20 bytes: use a client.")
        keypair = Keypair.from_uri(signer, scheme) if isinstance(signer, str) else signer
        if not hasattr(keypair, "sign"):
            raise InputError(f"A signer is a name such as //Alice or a key pair, not {signer!r}.")
        era = mortal_era(period, self.head.number) if period else IMMORTAL
        birth = 0 if isinstance(era, str) else era_birth(era, self.head.number)
        start = self.history.find(birth)
        version = self.version_of(self.state_at(None))
        terms = Terms(
            from_hex(self.genesis_hash),
            version.spec_version,
            version.transaction_version,
            nonce=self.nonce(keypair) if nonce is None else nonce,
            tip=tip,
            era=era,
            era_hash=from_hex(start.hash if start else self.earlier_hash(birth) or ""),
        )
        return self.metadata.extrinsics.sign(self._encode(call, None, {}), keypair, terms)

    def submit(self, signer: Any, pallet: Any, call: str | None = None, /, **args: Any) -> Receipt:
        """Signs a call and puts it in a new block. In place of the names, a whole call will do."""
        with self.lock:
            return self.submit_extrinsic(self.sign(signer, self._encode(pallet, call, args)))

    @locked
    def submit_extrinsic(self, data: bytes | str) -> Receipt:
        """Raises InvalidTransactionError if no block takes it, and DispatchError if it fails."""
        extrinsic = bytes_or_hex(data)
        statuses: list[Any] = []
        self.receive(extrinsic, statuses.append, at_once=True)
        for waiting in [entry for entry in self.pool.pending if entry.data == extrinsic]:
            self.pool.remove(waiting)
        if not isinstance(statuses[-1], dict):
            raise refusal("Future")
        block = self.block(statuses[-1]["finalized"])
        metadata, state = self._author_metadata(block), self.history.state(block)
        return _checked(self._receipt(metadata, block, state, extrinsic))

    def sudo(self, pallet: Any, call: str | None = None, /, **args: Any) -> Receipt:
        """Makes a call as Root, in a new block, whether or not the chain has the Sudo pallet."""
        with self.lock:
            encoded = self._encode(pallet, call, args)
            if not self.metadata.has_storage("Sudo", "Key"):
                return self._as_root(encoded)
            # With no such accounts, `submit` says why.
            if (holder := sudo_holder(self)) or not dev_accounts(self.metadata):
                return self.submit(holder, "Sudo", "sudo", call=encoded)
            key, signer = self.query("Sudo", "Key"), dev_accounts(self.metadata)[0]
            self.seed("Sudo", "Key", [], signer)
            try:
                return self.submit(signer, "Sudo", "sudo", call=encoded)
            finally:
                if sudo_holder(self) == signer:
                    self.seed("Sudo", "Key", [], key)

    def _as_root(self, call: bytes) -> Receipt:
        if not self.head.number:
            # Only then does a scheduler show whose blocks it counts.
            self.advance()
        metadata = self.metadata
        plan = root_call(metadata, call, self.query, self.head.number + 1)
        prepared = self._changed(plan.changes)
        block, state, _ = self._build((), prepared, plan.downward)
        events = tuple(plan.events_in(self._events(metadata, state)))
        self._commit(prepared, block, state)
        error = inner_error(metadata, events)
        failure = None if error is None else metadata.failure(error)
        receipt = Receipt(metadata.decode_call(call), block, events, failure)
        self._traced.append(lambda: receipt)
        return _checked(receipt)

    def _commit(self, prepared: State, block: Block, state: State) -> None:
        self.history.replace_state(prepared)
        self._append(block, state)
        self.pool.revalidate(self._validate)

    @locked
    def upgrade(self, source: SourceName, *, check_version: bool = True) -> Block:
        """Takes a new runtime, and builds blocks until its migrations are done."""
        opened = open_source(source, with_code=True)
        old, new = self.version_of(self.state_at(None)), opened.runtime.version
        if check_version and (
            new.spec_name != old.spec_name or new.spec_version <= old.spec_version
        ):
            raise InputError(
                f"The chain would refuse to go from {old} to {new}: the name must stay and the "
                "version rise. `check_version=False` does as `set_code_without_checks` does."
            )
        _ = opened.metadata
        before, prepared = self.snapshot(), self._changed({CODE: opened.runtime.code})
        try:
            self._commit(prepared, *self._build((), prepared)[:2])
            finish_migrations(self)
        except BaseException as error:
            if self.head is not before.moment.head:
                self.revert(before)
            if isinstance(error, RuntimeCallError):
                raise RuntimeCallError(f"The upgrade to {new} failed. {error}") from None
            raise
        return self.head


def _checked(receipt: Receipt) -> Receipt:
    if receipt.failure is not None:
        call = receipt.call.params["call"] if receipt.call.name == "Sudo.sudo" else receipt.call
        raise DispatchError(call.name, *receipt.failure, receipt)
    return receipt
