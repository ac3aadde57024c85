"""A node with metadata but no runtime: it checks and records extrinsics, and never applies them."""

import os
from collections.abc import Iterable, Sequence

from chainjig.core.errors import UnsupportedError
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.backend import Backend, Snapshot
from chainjig.substrate.nodes.base import BaseNode
from chainjig.substrate.nodes.fake_runtime import FakeRuntime, Outcome, Outcomes, Submission
from chainjig.substrate.nodes.pool import Watcher
from chainjig.substrate.runtime.validity import Validity, refusal
from chainjig.substrate.scale.encoder import account_id
from chainjig.substrate.scale.extrinsics import Extrinsic
from chainjig.substrate.scale.keys import SCHEMES, is_signed_by
from chainjig.substrate.scale.values import IMMORTAL, Call, as_call, era_birth
from chainjig.substrate.scale.wire import from_hex, listed
from chainjig.substrate.sources import SourceName
from chainjig.substrate.state import trie
from chainjig.substrate.state.blocks import Block, Built, History, encode_header
from chainjig.substrate.state.state import State

_BLOCK_TIMES = ("Aura", "SlotDuration"), ("Babe", "ExpectedBlockTime")


class FakeNode(BaseNode):
    """A node for any client. It checks extrinsics and records them, but runs no pallet."""

    _backend: "_FakeBackend"

    def __init__(self, metadata: Metadata | SourceName, *, archive: bool = False) -> None:
        """Start a chain with this metadata.

        With `archive`, clients can read every block's state.
        """
        super().__init__(_FakeBackend(Metadata.load(metadata)), "fake_node")
        self._backend.is_archive = archive

    @property
    def submissions(self) -> list[Submission]:
        """The extrinsics in its blocks, and then those that the next block will take."""
        with self._lock:
            waiting = [entry.data for entry in self._backend.pool.ready()]
            included = self._backend.extras.submissions
            return [*included, *map(self._backend.submission, waiting)] if waiting else included

    @property
    def last_call(self) -> Call:
        """The call of the latest submission. It raises AssertionError if there is none."""
        if not self.submissions:
            raise AssertionError("Nothing was submitted to the fake node.")
        return self.submissions[-1].call

    @property
    def fee(self) -> int:
        """The fee that every estimate and receipt gives. Nobody is charged it."""
        return self._backend.extras.fee

    @fee.setter
    def fee(self, fee: int) -> None:
        self._backend.extras.set_fee(fee)

    def seed_constant(self, pallet: str, name: str, value: object) -> None:
        """Change a constant. Once a client has read the metadata, the spec version goes up."""
        with self._lock:
            self._backend.extras.seed_constant(pallet, name, value)
            self._backend.finalize(self._backend.head.number)

    def seed_runtime(self, api: str, method: str, value: object) -> None:
        """Set a runtime call's result, or a function that gives it from the list of arguments."""
        with self._lock:
            self._backend.extras.seed_result(api, method, value)

    def queue_error(self, error: str, name: str | None = None) -> None:
        """Make the next extrinsic fail in its block, as `Balances.Expendability`, say."""
        outcome = Outcomes(self.metadata).failure(f"{error}.{name}" if name else error)
        with self._lock:
            self._backend.extras.outcomes += (outcome,)

    def queue_events(self, events: Iterable[tuple[str, object]]) -> None:
        """Make the next extrinsic succeed with events such as `("Balances.Transfer", {...})`."""
        with self._lock:
            self._backend.extras.outcomes += (Outcomes(self.metadata).success(events),)

    def queue_refusal(self, reason: str | int) -> None:
        """Keep the next extrinsic out of any block: for `Payment`, or a custom error's number."""
        with self._lock:
            self._backend.extras.refusals += (refusal(reason),)


class _FakeBackend(Backend[FakeRuntime]):
    renews_genesis = True

    def __init__(self, metadata: Metadata) -> None:
        self._geneses: set[str] = set()
        super().__init__(
            self._new_history(), f"Fake {metadata.runtime_version.spec_name}", FakeRuntime(metadata)
        )

    def _new_history(self) -> History:
        # Clients cache metadata by the genesis hash, and each test may have other constants.
        genesis = Block.of(encode_header(bytes(32), 0, os.urandom(32)), (), None)
        self._geneses.add(genesis.hash)
        return History(genesis, State(), None)

    def metadata_of(self, state: State) -> Metadata:
        return self.extras.metadata

    def call_runtime(self, state: State, name: str, data: bytes) -> bytes:
        return self.extras.call(state, name, data)

    def receive(self, extrinsic: bytes, watcher: Watcher) -> None:
        """Take an extrinsic into the pool, and tie the first free outcome to it.

        A block orders extrinsics by their tips, so their order there says nothing. An outcome is
        free again if its extrinsic is replaced or dropped.
        """
        super().receive(extrinsic, watcher)
        outcomes = list(self.extras.outcomes)
        for index, outcome in enumerate(outcomes):
            if outcome.extrinsic == extrinsic or outcome.extrinsic not in self.pool.pending:
                outcomes[index] = outcome._replace(extrinsic=extrinsic)
                break
        self.extras.outcomes = tuple(outcomes)

    def raise_queued_refusal(self) -> None:
        if self.extras.refusals:
            first, self.extras.refusals = self.extras.refusals[0], self.extras.refusals[1:]
            raise first

    def validate(self, extrinsic: bytes) -> Validity:
        decoded = self.metadata.extrinsics.decode(extrinsic)
        if decoded.extensions_version:
            raise UnsupportedError(
                f"Only a runtime can judge version {decoded.extensions_version} of the transaction "
                "extensions. Use `substrate_node`."
            )
        if decoded.address is None:
            raise refusal("NoUnsignedValidator")
        if not isinstance(decoded.address, str):
            raise refusal("CannotLookup")
        self._check_signature(decoded)
        nonce = decoded.fields["nonce"]
        expected = self.query("System", "Account", [decoded.address])["nonce"]
        if nonce < expected:
            raise refusal("Stale")
        requires = (self._nonce_tag(decoded.address, nonce - 1),) if nonce > expected else ()
        provides = (self._nonce_tag(decoded.address, nonce),)
        return Validity(decoded.tip, requires, provides)

    def _check_signature(self, extrinsic: Extrinsic) -> None:
        era = extrinsic.fields.get("era", IMMORTAL)
        birth = self.history.find(0 if era == IMMORTAL else era_birth(era, self.head.number + 1))
        if birth is None:
            raise refusal("AncientBirthBlock")
        signature = extrinsic.signature
        kind, data = next(iter(signature.items())) if isinstance(signature, dict) else ("", "")
        scheme, kind = self.metadata.key_scheme, kind.lower()
        if scheme == "ethereum" and isinstance(signature, str) and len(from_hex(signature)) == 65:
            kind, data = scheme, signature
        elif scheme != "sr25519" or kind not in SCHEMES:
            raise UnsupportedError(
                "The fake node checks only MultiSignature's three schemes, and Ethereum's."
            )
        if extrinsic.fields.get("mode") == {"mode": "Enabled"}:
            raise UnsupportedError("The fake node cannot check a signature over a metadata hash.")
        terms = self.metadata.terms(self.genesis_hash, birth=birth.hash)
        payload = self.metadata.extrinsics.signing_payload(
            extrinsic.call_data, terms, extrinsic.explicit_data
        )
        if not is_signed_by(account_id(extrinsic.address, scheme), kind, from_hex(data), payload):
            raise refusal("BadProof")

    def build(self, extrinsics: Sequence[bytes]) -> Built:
        metadata, parent, outcomes = self.metadata, self.head, Outcomes(self.metadata)
        values: list[tuple[str, str, list[object], object]] = [
            ("System", "Number", [], parent.number + 1),
            ("System", "ParentHash", [], parent.hash),
            ("System", "BlockHash", [parent.number], parent.hash),
        ]
        body, records = [], []
        if metadata.has_storage("Timestamp", "Now"):
            now = max((self.now() or self.clock.earliest()) + self._block_time(), self.earliest())
            values.append(("Timestamp", "Now", [], now))
            body.append(metadata.extrinsics.bare(metadata.encode_call("Timestamp", "set", [now])))
            records += outcomes.records(0, outcomes.success(()))
        queued = {outcome.extrinsic: outcome for outcome in self.extras.outcomes}
        for decoded in map(metadata.extrinsics.decode, extrinsics):
            account = self.query("System", "Account", [decoded.address])
            account["nonce"] = decoded.fields["nonce"] + 1
            values.append(("System", "Account", [decoded.address], account))
            payment = decoded.address, self.extras.fee + decoded.tip, decoded.tip
            outcome = queued.get(decoded.data, outcomes.success(()))
            records += outcomes.records(len(body), outcome, payment)
            body.append(decoded.data)
        changes = {metadata.storage("System", "Events").key(): listed(records)}
        for pallet, item, params, value in values:
            storage = metadata.storage(pallet, item)
            changes[storage.key(params)] = storage.encode(value)
        state = self.changed(changes)
        roots = state.root(), trie.ordered_root(body, 0)
        header = encode_header(from_hex(parent.hash), parent.number + 1, *roots)
        return Built(Block.of(header, body, parent), state, {})

    def _block_time(self) -> int:
        for pallet, name in _BLOCK_TIMES:
            if self.metadata.has_constant(pallet, name):
                return int(self.metadata.constant(pallet, name))
        return int(2 * self.metadata.constant("Timestamp", "MinimumPeriod")) or 6000

    def submission(self, extrinsic: bytes) -> Submission:
        decoded = self.metadata.extrinsics.decode(extrinsic)
        return Submission(as_call(decoded.call), str(decoded.address), dict(decoded.fields))

    def append(self, block: Block, state: State, submitted: Sequence[bytes] = ()) -> None:
        self.extras.submissions += map(self.submission, submitted)
        self.extras.outcomes = self._outcomes_without(submitted)
        super().append(block, state, submitted)

    def _outcomes_without(self, extrinsics: Iterable[bytes]) -> tuple[Outcome, ...]:
        taken = set(extrinsics)
        return tuple(outcome for outcome in self.extras.outcomes if outcome.extrinsic not in taken)

    def take_unused(self) -> list[str]:
        # The extrinsics that are ready are sure to meet theirs.
        unmet = self._outcomes_without(entry.data for entry in self.pool.ready())
        names = [outcome.name for outcome in unmet if outcome.error is not None]
        names += [error.name for error in self.extras.refusals]
        self.extras.outcomes = self.extras.refusals = ()
        return [f"the queued {name}" for name in names]

    def identity(self) -> object:
        # This leaves out the genesis hash, so that a set-up from one test fits the next.
        return self.state_at(None).root()

    def revert(self, snapshot: Snapshot) -> None:
        # A snapshot from an earlier test brings its own genesis.
        first = snapshot.moment.first
        if first.hash != self.genesis_hash and first.hash in self._geneses:
            self.history = History(first, State(), None)
        super().revert(snapshot)
        if self.extras.raise_version_if_stale():
            self.finalize(self.finalized)

    def restart(self, start: Snapshot) -> None:
        super().restart(start)
        self.history, self.extras = self._new_history(), FakeRuntime(start.extras.metadata)
