"""A node with metadata but no runtime: it checks and records extrinsics, and never applies them."""

import copy
import os
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from chainjig.core.errors import UnsupportedError
from chainjig.substrate.errors import InvalidTransactionError
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.base import START_MILLISECONDS, BaseNode, locked
from chainjig.substrate.nodes.fake_events import Outcome, Outcomes
from chainjig.substrate.nodes.fake_runtime import FakeRuntime
from chainjig.substrate.runtime.validity import Validity, refusal
from chainjig.substrate.scale.encoder import account_id
from chainjig.substrate.scale.extrinsics import Extrinsic, Terms
from chainjig.substrate.scale.keys import SCHEMES, is_signed_by
from chainjig.substrate.scale.values import IMMORTAL, Call, as_call, era_birth
from chainjig.substrate.scale.version import RuntimeVersion
from chainjig.substrate.scale.wire import from_hex, listed
from chainjig.substrate.sources import SourceName
from chainjig.substrate.state import trie
from chainjig.substrate.state.blocks import Block, Built, History, encode_header
from chainjig.substrate.state.state import State

_BLOCK_TIMES = ("Aura", "SlotDuration"), ("Babe", "ExpectedBlockTime")


class Submission(NamedTuple):
    call: Call
    signer: str
    #: What the extensions carried: `nonce`, `era`, `tip` and so on.
    options: dict[str, Any]


class FakeNode(BaseNode):
    def __init__(self, metadata: Metadata | SourceName) -> None:
        self._runtime = FakeRuntime(Metadata.load(metadata))
        self._outcomes: deque[Outcome] = deque()
        self._refusals: deque[InvalidTransactionError] = deque()
        self.submissions: list[Submission] = []
        # Clients cache metadata by the genesis hash, and each fake may have other constants.
        genesis = Block.of(encode_header(bytes(32), 0, os.urandom(32)), (), None)
        name = f"Fake {self._runtime.version.spec_name}"
        super().__init__(History(genesis, State(), None), genesis.hash, name)

    @property
    def last_call(self) -> Call:
        if not self.submissions:
            raise AssertionError("Nothing was submitted to the fake node.")
        return self.submissions[-1].call

    @property
    def fee(self) -> int:
        """What every estimate and receipt says. Nobody is charged it."""
        return self._runtime.fee

    @fee.setter
    def fee(self, fee: int) -> None:
        self._runtime.set_fee(fee)

    @locked
    def seed_constant(self, pallet: str, name: str, value: Any) -> None:
        """Once a client has read the metadata, this is an upgrade: the spec version goes up."""
        self._runtime.seed_constant(pallet, name, value)
        self._announce(is_new_head=False)

    @locked
    def seed_runtime(self, api: str, method: str, value: Any) -> None:
        """`value` is the result, or a function that takes the list of arguments and gives it."""
        self._runtime.seed_result(api, method, value)

    @locked
    def queue_error(self, error: str, name: str | None = None) -> None:
        """The next extrinsic is included and fails, as `Balances.Expendability` or `BadOrigin`."""
        self._outcomes.append(Outcomes(self.metadata).failure(f"{error}.{name}" if name else error))

    @locked
    def queue_events(self, events: Iterable[tuple[str, Any]]) -> None:
        """The next extrinsic succeeds with these: pairs such as `("Balances.Transfer", {...})`."""
        self._outcomes.append(Outcomes(self.metadata).success(events))

    @locked
    def queue_refusal(self, reason: str | int) -> None:
        """The next extrinsic gets into no block: for `Payment`, say, or a custom error's number."""
        self._refusals.append(refusal(reason))

    def unused(self) -> list[str]:
        queued = [outcome.name for outcome in self._outcomes if outcome.error is not None]
        queued += [error.name for error in self._refusals]
        return super().unused() + [f"the queued {name}" for name in queued]

    def metadata_of(self, state: State) -> Metadata:
        return self._runtime.metadata

    def version_of(self, state: State) -> RuntimeVersion:
        return self._runtime.version

    def call_runtime(self, state: State, name: str, data: bytes) -> bytes:
        return self._runtime.call(state, name, data)

    @locked
    def receive(self, extrinsic: bytes, *args: Any, **options: Any) -> None:
        if self._refusals:
            self._validate(extrinsic)
            raise self._refusals.popleft()
        super().receive(extrinsic, *args, **options)

    def _validate(self, extrinsic: bytes) -> Validity:
        decoded = self.metadata.extrinsics.decode(extrinsic)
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
        version = self._runtime.version
        terms = Terms(
            from_hex(self.genesis_hash),
            version.spec_version,
            version.transaction_version,
            era_hash=from_hex(birth.hash),
        )
        payload = self.metadata.extrinsics.signing_payload(
            extrinsic.call_data, terms, extrinsic.explicit_data
        )
        if not is_signed_by(account_id(extrinsic.address, scheme), kind, from_hex(data), payload):
            raise refusal("BadProof")

    def _build(self, extrinsics: Sequence[bytes]) -> Built:
        metadata, parent, outcomes = self.metadata, self.head, Outcomes(self.metadata)
        values: list[tuple[str, str, list[Any], Any]] = []
        values.append(("System", "Number", [], parent.number + 1))
        values.append(("System", "ParentHash", [], parent.hash))
        values.append(("System", "BlockHash", [parent.number], parent.hash))
        body, records = [], []
        if metadata.has_storage("Timestamp", "Now"):
            now = (self.query("Timestamp", "Now") or START_MILLISECONDS) + self._block_time()
            values.append(("Timestamp", "Now", [], now))
            body.append(metadata.extrinsics.bare(metadata.encode_call("Timestamp", "set", [now])))
            records += outcomes.records(0, outcomes.success(()))
        queued = iter(self._outcomes)
        for decoded in map(metadata.extrinsics.decode, extrinsics):
            account = self.query("System", "Account", [decoded.address])
            account["nonce"] = decoded.fields["nonce"] + 1
            values.append(("System", "Account", [decoded.address], account))
            payment = decoded.address, self.fee + decoded.tip, decoded.tip
            records += outcomes.records(len(body), next(queued, outcomes.success(())), payment)
            body.append(decoded.data)
        changes = {metadata.storage("System", "Events").key(): listed(records)}
        for pallet, item, params, value in values:
            storage = metadata.storage(pallet, item)
            changes[storage.key(params)] = storage.encode(value)
        state = self._changed(changes)
        roots = state.root(), trie.ordered_root(body, 0)
        header = encode_header(from_hex(parent.hash), parent.number + 1, *roots)
        return Built(Block.of(header, body, parent), state, {})

    def _block_time(self) -> int:
        for pallet, name in _BLOCK_TIMES:
            if self.metadata.has_constant(pallet, name):
                return int(self.metadata.constant(pallet, name))
        return int(2 * self.metadata.constant("Timestamp", "MinimumPeriod")) or 6000

    def _append(self, block: Block, state: State, submitted: Sequence[bytes] = ()) -> None:
        for decoded in map(self.metadata.extrinsics.decode, submitted):
            call = as_call(decoded.call)
            self.submissions.append(Submission(call, decoded.address, dict(decoded.fields)))
            if self._outcomes:
                self._outcomes.popleft()
        super()._append(block, state, submitted)

    def _extras(self) -> Any:
        parts = self._runtime, self._outcomes, self._refusals, self.submissions
        return tuple(map(copy.copy, parts))

    def _restore_extras(self, extras: Any) -> None:
        self._runtime, self._outcomes, self._refusals, self.submissions = map(copy.copy, extras)
