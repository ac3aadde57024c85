"""What a fake node has in place of a runtime: seeded results, and made-up events."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from chainjig.core.errors import ChainjigError, InputError, UnsupportedError, printable, shown
from chainjig.core.harness import detached
from chainjig.substrate.errors import (
    CodecError,
    InvalidTransactionError,
    MissingExportError,
    NotSeededError,
    RuntimeCallError,
    UnknownNameError,
)
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.events import weight_type
from chainjig.substrate.scale.registry import Shape, Variant
from chainjig.substrate.scale.values import Call, unknown
from chainjig.substrate.scale.wire import Reader, listed, optional, sized
from chainjig.substrate.state.state import State

DEFAULT_FEE = 100_000
_FEE_PAID = "TransactionFeePaid"


class Submission(NamedTuple):
    """An extrinsic that the fake node has taken."""

    call: Call
    signer: str
    #: The values that the extensions carried: `nonce`, `era`, `tip` and so on.
    options: dict[str, Any]


@dataclass
class FakeRuntime:
    """A runtime that has only metadata, and all that a test has told it or it has recorded."""

    metadata: Metadata
    fee: int = DEFAULT_FEE
    outcomes: tuple["Outcome", ...] = ()
    refusals: tuple[InvalidTransactionError, ...] = ()
    submissions: list[Submission] = field(default_factory=list)
    #: The seeded calls, by name: the API, the method, and the result or what makes it from the
    #: arguments.
    _results: dict[str, tuple[str, str, bytes | Callable[[bytes], bytes]]] = field(
        default_factory=dict
    )
    #: The metadata that clients have cached, by spec version. No snapshot takes that back.
    _read: dict[int, Metadata] = field(default_factory=dict, compare=False)

    def __copy__(self) -> "FakeRuntime":
        return replace(self, submissions=detached(self.submissions))

    def set_fee(self, fee: int) -> None:
        """Set the fee, which must fit the chain's type of balance."""
        self._encode_balance(fee)
        self.fee = fee

    def seed_constant(self, pallet: str, name: str, value: object) -> None:
        """Change a constant, and raise the spec version if a client has cached this one."""
        self.metadata = self.metadata.with_constant(pallet, name, value)
        if (pallet, name) != ("System", "Version"):
            self.raise_version_if_stale()

    def raise_version_if_stale(self) -> bool:
        """Raise the spec version if clients have cached other constants under it, and tell so."""
        metadata = self.metadata
        cached = self._read.get(metadata.runtime_version.spec_version)
        if cached is None or cached.pallets == metadata.pallets:
            return False
        version = metadata.constant("System", "Version")
        version["spec_version"] = max(self._read) + 1
        self.metadata = metadata.with_constant("System", "Version", version)
        return True

    def seed_result(self, api: str, method: str, value: object) -> None:
        """Set a runtime call's result, or a function that gives it from the list of arguments."""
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
        """Answer a runtime call in raw bytes, from what was seeded or else what is built in."""
        if name in self._results:
            api, method, result = self._results[name]
            if callable(result):
                return result(data)
            if self.metadata.version > 14:
                with _as_runtime():
                    self.metadata.decode_arguments(api, method, data)
            return result
        with _as_runtime():
            if (answer := self._built_in(state, name, data)) is not None:
                return answer
        for api, known in self.metadata.apis.items():
            if (method := name.removeprefix(f"{api}_")) in known.methods:
                raise NotSeededError.for_method(api, method)
        if self.metadata.version < 15:
            raise NotSeededError(
                f"{printable(name)} has no result: give seed_runtime its encoded bytes."
            )
        raise MissingExportError(name)

    def _built_in(self, state: State, name: str, data: bytes) -> bytes | None:
        """Answer the calls that all clients make."""
        metadata, codec = self.metadata, self.metadata.codec
        match name:
            case "Metadata_metadata":
                self._read[metadata.runtime_version.spec_version] = metadata
                return sized(metadata.as_version(14) or b"")
            case "Metadata_metadata_at_version":
                self._read[metadata.runtime_version.spec_version] = metadata
                found = metadata.as_version(Reader(data).unsigned(4))
                return optional(found and sized(found))
            case "Metadata_metadata_versions":
                return listed(n.to_bytes(4, "little") for n in range(14, metadata.version + 1))
            case "Core_version":
                return metadata.constant_item("System", "Version").value
            case "AccountNonceApi_account_nonce":
                accounts = metadata.storage("System", "Account")
                key = accounts.key([codec.decode(accounts.key_types[0], data)])
                nonce_type = codec.registry.field(accounts.item.value_type, "nonce")
                return codec.encode(nonce_type, accounts.decode(state.get(key))["nonce"])
            case "TransactionPaymentApi_query_info":
                metadata.extrinsics.decode(data[:-4])
                weight, normal_class = weight_type(metadata), b"\0"
                nothing = codec.encode(weight, metadata.zero(weight))
                return nothing + normal_class + self._encode_balance(self.fee)
            case "TransactionPaymentApi_query_fee_details":
                metadata.extrinsics.decode(data[:-4])
                base_fee, nothing = self._encode_balance(self.fee), self._encode_balance(0)
                return optional(base_fee + nothing + nothing) + nothing
        return None

    def _encode_balance(self, amount: int) -> bytes:
        if not self.metadata.has_constant("Balances", "ExistentialDeposit"):
            raise UnsupportedError("This chain has no Balances pallet to give a fee's type.")
        balance_type = self.metadata.constant_item("Balances", "ExistentialDeposit").type
        return self.metadata.codec.encode(balance_type, amount, "the fee")


@contextmanager
def _as_runtime() -> Iterator[None]:
    """Fail as a runtime does on arguments that it cannot decode."""
    try:
        yield
    except CodecError as error:
        raise RuntimeCallError(f"Bad input data: {error}") from None


class Outcome(NamedTuple):
    """The result that an extrinsic is to have: its encoded events, or an error."""

    name: str
    events: tuple[bytes, ...] = ()
    #: A `DispatchError`, if it fails.
    error: object = None
    #: The extrinsic that has taken it, once one is submitted.
    extrinsic: bytes | None = None


class Outcomes:
    """The maker of outcomes and their event records, which it checks against the metadata."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata

    def success(self, events: Iterable[tuple[str, object]]) -> Outcome:
        """Make a success with these events, each `("Pallet.Name", attributes)`."""
        codec, encoded = self._metadata.codec, []
        for event in events:
            match event:
                case (str(name), attributes) if name.count(".") == 1:
                    pallet, variant = name.split(".")
                    value = {pallet: {variant: attributes}}
                    encoded.append(codec.encode(codec.registry.event_type or 0, value, "event"))
                case _:
                    raise InputError(
                        f'An event is ("Pallet.Name", attributes), not {shown(event)}.'
                    )
        return Outcome("events", tuple(encoded))

    def failure(self, name: str) -> Outcome:
        """Make a failure from a name such as `Balances.Expendability` or `BadOrigin`."""
        metadata = self._metadata
        error_type = self._variant("System", "ExtrinsicFailed").fields[0].type
        kinds = metadata.variants(error_type)
        first, _, second = name.partition(".")
        if first in kinds and first != "Module":
            error: object = {first: second} if second else first
        elif not second:
            owners = [p for p in metadata.pallets if first in self._errors(p)]
            hint = printable(f" Did you mean '{owners[0]}.{first}'?") if owners else ""
            raise UnknownNameError(
                f'There is no error {name!r}: name it as "Pallet.Error", or as "BadOrigin".{hint}'
            )
        elif second not in (errors := self._errors(first)):
            raise UnknownNameError(unknown(f"{first} has no error", second, errors))
        else:
            fields = kinds["Module"].fields
            fields = fields if len(fields) > 1 else metadata.registry[fields[0].type].fields
            number = errors[second].number
            is_array = metadata.registry.shape(fields[1].type) is Shape.BYTE_ARRAY
            detail = f"0x{number:02x}000000" if is_array else number
            error = {"Module": {"index": metadata.pallets[first].number, "error": detail}}
        metadata.codec.encode(error_type, error)
        return Outcome(name, error=error)

    def records(
        self, index: int, outcome: Outcome, payment: Sequence[object] | None = None
    ) -> list[bytes]:
        """Encode the event records of the extrinsic at `index`. `payment` is payer, fee and tip."""
        events = list(outcome.events)
        payments = self._metadata.pallets.get("TransactionPayment")
        if payment and payments and _FEE_PAID in self._metadata.variants(payments.events_type):
            events.append(self._event("TransactionPayment", _FEE_PAID, payment))
        if outcome.error is None:
            events.append(self._event("System", "ExtrinsicSuccess", []))
        else:
            events.append(self._event("System", "ExtrinsicFailed", [outcome.error]))
        phase, no_topics = b"\0" + index.to_bytes(4, "little"), b"\0"
        return [phase + event + no_topics for event in events]

    def _errors(self, pallet: str) -> dict[str, Variant]:
        return self._metadata.variants(self._metadata.pallet(pallet).errors_type)

    def _variant(self, pallet: str, name: str) -> Variant:
        return self._metadata.variants(self._metadata.pallet(pallet).events_type)[name]

    def _event(self, pallet: str, name: str, values: Sequence[object]) -> bytes:
        """Encode an event, with zero in the fields after `values`."""
        metadata, variant = self._metadata, self._variant(pallet, name)
        data = bytes((metadata.pallets[pallet].number, variant.number))
        for index, part in enumerate(variant.fields):
            value = values[index] if index < len(values) else metadata.zero(part.type)
            data += metadata.codec.encode(part.type, value, f"{pallet}.{name}")
        return data
