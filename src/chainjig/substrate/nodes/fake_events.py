"""The events that a fake node gives an extrinsic, in whatever form its metadata has them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from chainjig.core.errors import InputError, printable, shown
from chainjig.substrate.errors import UnknownNameError
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.scale.registry import Shape, Variant
from chainjig.substrate.scale.values import unknown

_FEE_PAID = "TransactionFeePaid"


class Outcome(NamedTuple):
    name: str
    events: tuple[bytes, ...] = ()
    #: A `DispatchError`, if it fails.
    error: object = None


class Outcomes:
    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata

    def success(self, events: Iterable[tuple[str, object]]) -> Outcome:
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
        """Encoded `EventRecord`s. `payment` is the payer, the fee and the tip."""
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
        """The fields after `values` are zero."""
        metadata, variant = self._metadata, self._variant(pallet, name)
        data = bytes((metadata.pallets[pallet].number, variant.number))
        for index, field in enumerate(variant.fields):
            value = values[index] if index < len(values) else metadata.zero(field.type)
            data += metadata.codec.encode(field.type, value, f"{pallet}.{name}")
        return data
