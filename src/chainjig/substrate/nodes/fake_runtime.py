"""What a fake node answers for the runtime: seeded results, and the calls that all clients make."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from chainjig.core.errors import ChainjigError, UnsupportedError, printable
from chainjig.substrate.errors import (
    CodecError,
    MissingExportError,
    NotSeededError,
    RuntimeCallError,
)
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.events import weight_type
from chainjig.substrate.scale.model import RuntimeVersion
from chainjig.substrate.scale.wire import Reader, listed, optional, sized
from chainjig.substrate.state.state import State

DEFAULT_FEE = 100_000


@dataclass
class FakeRuntime:
    """A runtime that has only metadata. A shallow copy is a snapshot."""

    metadata: Metadata
    fee: int = DEFAULT_FEE
    #: By a call's name: its API, its method, and its result or what makes that from its arguments.
    _results: dict[str, tuple[str, str, bytes | Callable[[bytes], bytes]]] = field(
        default_factory=dict
    )
    #: The spec versions that clients have cached. No snapshot takes that back.
    _read: set[int] = field(default_factory=set, compare=False)

    @property
    def version(self) -> RuntimeVersion:
        return self.metadata.runtime_version

    def set_fee(self, fee: int) -> None:
        self._encode_balance(fee)
        self.fee = fee

    def seed_constant(self, pallet: str, name: str, value: object) -> None:
        metadata = self.metadata.with_constant(pallet, name, value)
        if self.version.spec_version in self._read and (pallet, name) != ("System", "Version"):
            version = metadata.constant("System", "Version")
            version["spec_version"] = max(self._read) + 1
            metadata = metadata.with_constant("System", "Version", version)
        self.metadata = metadata

    def seed_result(self, api: str, method: str, value: object) -> None:
        metadata = self.metadata
        if metadata.version < 15 and isinstance(value, bytes):
            # With no types to go by, only the encoded result can be given.
            result: bytes | Callable[[bytes], bytes] = value
        elif callable(value):
            metadata.method(api, method)

            def result(data: bytes) -> bytes:
                with _as_runtime():
                    arguments = metadata.decode_arguments(api, method, data)
                try:
                    return metadata.encode_result(api, method, value(arguments))
                except CodecError as error:
                    raise ChainjigError(f"The seeded function gave a bad result. {error}") from None
        else:
            result = metadata.encode_result(api, method, value)
        self._results = self._results | {f"{api}_{method}": (api, method, result)}

    def call(self, state: State, name: str, data: bytes) -> bytes:
        if name in self._results:
            api, method, result = self._results[name]
            if callable(result):
                return result(data)
            if self.metadata.version > 14:
                with _as_runtime():
                    self.metadata.decode_arguments(api, method, data)
            return result
        if built_in := _BUILT_IN.get(name):
            with _as_runtime():
                return built_in(self, state, data)
        for api, known in self.metadata.apis.items():
            if (method := name.removeprefix(f"{api}_")) in known.methods:
                raise NotSeededError.for_method(api, method)
        if self.metadata.version < 15:
            raise NotSeededError(
                f"{printable(name)} has no result: give seed_runtime its encoded bytes."
            )
        raise MissingExportError(name)

    def _metadata(self, state: State, data: bytes) -> bytes:
        self._read.add(self.version.spec_version)
        return sized(self.metadata.as_version(14) or b"")

    def _metadata_at_version(self, state: State, data: bytes) -> bytes:
        self._read.add(self.version.spec_version)
        found = self.metadata.as_version(Reader(data).unsigned(4))
        return optional(found and sized(found))

    def _metadata_versions(self, state: State, data: bytes) -> bytes:
        return listed(n.to_bytes(4, "little") for n in range(14, self.metadata.version + 1))

    def _core_version(self, state: State, data: bytes) -> bytes:
        return self.metadata.constant_item("System", "Version").value

    def _account_nonce(self, state: State, data: bytes) -> bytes:
        codec, accounts = self.metadata.codec, self.metadata.storage("System", "Account")
        key = accounts.key([codec.decode(accounts.key_types[0], data)])
        nonce_type = codec.registry.field(accounts.item.value_type, "nonce")
        return codec.encode(nonce_type, accounts.decode(state.get(key))["nonce"])

    def _query_info(self, state: State, data: bytes) -> bytes:
        metadata, weight = self.metadata, weight_type(self.metadata)
        metadata.extrinsics.decode(data[:-4])
        normal = b"\0"
        nothing = metadata.codec.encode(weight, metadata.zero(weight))
        return nothing + normal + self._encode_balance(self.fee)

    def _encode_balance(self, amount: int) -> bytes:
        if not self.metadata.has_constant("Balances", "ExistentialDeposit"):
            raise UnsupportedError("This chain has no Balances pallet to give a fee's type.")
        balance_type = self.metadata.constant_item("Balances", "ExistentialDeposit").type
        return self.metadata.codec.encode(balance_type, amount, "the fee")


@contextmanager
def _as_runtime() -> Iterator[None]:
    """Fails as a runtime does on arguments that it cannot decode."""
    try:
        yield
    except CodecError as error:
        raise RuntimeCallError(f"Bad input data: {error}") from None


_BUILT_IN = {
    "Metadata_metadata": FakeRuntime._metadata,
    "Metadata_metadata_at_version": FakeRuntime._metadata_at_version,
    "Metadata_metadata_versions": FakeRuntime._metadata_versions,
    "Core_version": FakeRuntime._core_version,
    "AccountNonceApi_account_nonce": FakeRuntime._account_nonce,
    "TransactionPaymentApi_query_info": FakeRuntime._query_info,
}
