"""What a fake node answers for the runtime: seeded results, and the calls that all clients make."""

from typing import Any

from chainjig.core.errors import ChainjigError, UnsupportedError
from chainjig.substrate.errors import (
    CodecError,
    MissingExportError,
    NotSeededError,
    RuntimeCallError,
)
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.events import weight_type
from chainjig.substrate.scale.wire import Reader, listed, optional, sized
from chainjig.substrate.state.state import State

DEFAULT_FEE = 100_000


class FakeRuntime:
    """A shallow copy is a snapshot."""

    def __init__(self, metadata: Metadata) -> None:
        self.metadata, self.version, self.fee = metadata, metadata.runtime_version, DEFAULT_FEE
        self._results: dict[str, Any] = {}
        #: The spec versions that clients have cached. No snapshot takes that back.
        self._read: set[int] = set()

    def set_fee(self, fee: int) -> None:
        self._encode_balance(fee)
        self.fee = fee

    def seed_constant(self, pallet: str, name: str, value: Any) -> None:
        metadata = self.metadata.with_constant(pallet, name, value)
        if self.version.spec_version in self._read and (pallet, name) != ("System", "Version"):
            version = metadata.constant("System", "Version")
            version["spec_version"] = max(self._read) + 1
            metadata = metadata.with_constant("System", "Version", version)
        self.metadata, self.version = metadata, metadata.runtime_version

    def seed_result(self, api: str, method: str, value: Any) -> None:
        metadata = self.metadata
        if metadata.version < 15 and isinstance(value, bytes):
            # With no types to go by, only the encoded result can be given.
            result: Any = value
        elif callable(value):
            metadata.method(api, method)

            def result(data: bytes) -> bytes:
                arguments = _as_runtime(metadata.decode_arguments, api, method, data)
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
                return bytes(result(data))
            if self.metadata.version > 14:
                _as_runtime(self.metadata.decode_arguments, api, method, data)
            return bytes(result)
        if built_in := _BUILT_IN.get(name):
            return bytes(_as_runtime(built_in, self, state, data))
        for api in self.metadata.apis.values():
            if (method := name.removeprefix(f"{api.name}_")) in api.methods:
                raise NotSeededError.for_method(api.name, method)
        if self.metadata.version < 15:
            raise NotSeededError(f"{name} has no result: give seed_runtime its encoded bytes.")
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


def _as_runtime(function: Any, *arguments: Any) -> Any:
    """A runtime panics on arguments that it cannot decode."""
    try:
        return function(*arguments)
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
