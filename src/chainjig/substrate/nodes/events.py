"""Events, and what they say of an extrinsic."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from chainjig.core.errors import printable, shorten, shown
from chainjig.core.meter import Cost, outcome_name
from chainjig.core.trace import TraceNode
from chainjig.substrate.metadata import Failure, Metadata
from chainjig.substrate.scale.keys import with_names
from chainjig.substrate.scale.values import Call, as_call
from chainjig.substrate.state.blocks import Block

_BATCH_FAILURES = ("Utility.BatchInterrupted", "Utility.ItemFailed")
#: How many of a batch's calls a trace shows.
_SHOWN_CALLS = 3
_OUTCOMES = ("System.ExtrinsicSuccess", "System.ExtrinsicFailed")


@dataclass(frozen=True)
class Event:
    """Something that a pallet reported in a block."""

    #: Its pallet and variant, such as `Balances.Transfer`.
    name: str
    attributes: Any
    #: Its extrinsic's position in the block, or None for one of the block's own.
    extrinsic_index: int | None = field(default=None, compare=False, repr=False)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            # `"Balances.Transfer" not in receipt.events` would be true whatever had happened.
            raise TypeError(
                f"An event never equals a text such as {shown(other)}. Compare its `name`, as in "
                "[event.name for event in receipt.events]."
            )
        if not isinstance(other, Event):
            return NotImplemented
        return (self.name, self.attributes) == (other.name, other.attributes)

    def __hash__(self) -> int:
        return hash((self.name, self.attributes))

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Event":
        """Make an event from a decoded `EventRecord`."""
        name = f"{record['module_id']}.{record['event_id']}"
        return cls(name, record["attributes"], record["extrinsic_idx"])

    @property
    def values(self) -> tuple[Any, ...]:
        """Its attributes in order, which works also for older runtimes that do not name them."""
        if isinstance(self.attributes, dict) and not self.attributes.keys() & {"Ok", "Err"}:
            return tuple(self.attributes.values())
        return self.attributes if isinstance(self.attributes, tuple) else (self.attributes,)


@dataclass(frozen=True)
class Receipt:
    """What came of an extrinsic that is in a block."""

    call: Call
    block: Block
    events: tuple[Event, ...]
    failure: Failure | None = None
    signer: str | None = None
    hash: str | None = None
    #: What the signer paid, tip included. None where the runtime does not say.
    fee: int | None = None
    weight: Any = None

    def as_trace(self) -> TraceNode:
        """Show the call, its outcome and its events in a trace."""
        signer = with_names(self.signer or "root")
        action = f"#{self.block.number} {signer}: {_call_text(self.call)}"
        error = self.failure and ".".join(filter(None, self.failure[:2]))
        events = tuple(
            TraceNode(event.name, _brief(event.attributes, 200))
            for event in self.events
            if event.name not in _OUTCOMES
        )
        result = f"failed: {error}" if error else "ok"
        if self.fee:
            result += f", fee {self.fee:,}"
        return TraceNode(action, result, events, failed=bool(error))


class DispatchError(Exception):
    """A call that was included in a block, and failed.

    `pallet` and `name` name the error, and `receipt` has the call's events and its fee.
    """

    def __init__(
        self, call: str, pallet: str | None, name: str, docs: str, receipt: Receipt
    ) -> None:
        error = f"{pallet}.{name}" if pallet else name
        super().__init__(printable(f"{call} failed with {error}" + (f": {docs}" if docs else "")))
        self.pallet, self.name, self.receipt = pallet, name, receipt


def _call_text(call: Call) -> str:
    """Write a call with its arguments. The calls that it carries are written in the same way."""

    def text(value: object) -> str:
        if isinstance(value, Call):
            return _call_text(value)
        if isinstance(value, list) and value and all(isinstance(part, Call) for part in value):
            rest = [f"and {len(value) - _SHOWN_CALLS:,} more"] if len(value) > _SHOWN_CALLS else []
            return f"[{', '.join([*map(_call_text, value[:_SHOWN_CALLS]), *rest])}]"
        return _brief(value, 60)

    arguments = ", ".join(f"{name}={text(value)}" for name, value in call.params.items())
    return f"{call.name}({shorten(arguments, 1000)})"


def _brief(value: object, most: int) -> str:
    return shorten(with_names(shown(value, 10 * most)), most)


def weight_type(metadata: Metadata) -> int:
    """Give the id of the type in which a runtime states weights."""
    success = metadata.variants(metadata.pallet("System").events_type)["ExtrinsicSuccess"]
    return metadata.registry.field(success.fields[0].type, "weight")


def inner_error(metadata: Metadata, events: Iterable[Event]) -> object:
    """Find the first `DispatchError` of a call that another carried, which itself succeeds."""
    for event in events:
        last = event.values[-1] if event.values else None
        if event.name in _BATCH_FAILURES:
            return last
        if isinstance(last, dict) and "Err" in last:
            # By its type, as any pallet can carry a call, and not every result is a call's.
            pallet, name = event.name.split(".")
            result = metadata.variants(metadata.pallet(pallet).events_type)[name].fields[-1].type
            kind = metadata.registry[metadata.variants(result)["Err"].fields[0].type].path[-1:]
            if kind in (("DispatchError",), ("DispatchErrorWithPostInfo",)):
                return last["Err"] if kind == ("DispatchError",) else last["Err"]["error"]
    return None


def receipt_of(metadata: Metadata, block: Block, index: int, all_events: list[Event]) -> Receipt:
    """Give the receipt of a block's extrinsic at `index`, from all the block's events."""
    extrinsic = metadata.extrinsics.decode(block.extrinsics[index])
    events = tuple(event for event in all_events if event.extrinsic_index == index)
    error = fee = weight = None
    for event in events:
        if event.name in _OUTCOMES:
            # With one unnamed field, the attributes are the dispatch info itself.
            info = event.attributes if "weight" in event.attributes else event.values[-1]
            weight = info["weight"]
            error = event.values[0] if event.name == _OUTCOMES[1] else None
        elif event.name.endswith((".TransactionFeePaid", ".AssetTxFeePaid")):
            fee = event.values[1]
    error = error or inner_error(metadata, events)
    failure = None if error is None else metadata.failure(error)
    signer = extrinsic.address if isinstance(extrinsic.address, str) else None
    if fee is None and events and events[0].name == "Balances.Withdraw":
        # Runtimes had no event for the fee until 2022: it was taken first, and refunded last.
        deposits = [e.values for e in events if e.name == "Balances.Deposit"]
        fee = events[0].values[1] - sum(n for who, n in deposits[:1] if who == signer)
    return Receipt(
        as_call(extrinsic.call), block, events, failure, signer, extrinsic.hash, fee, weight
    )


def cost_of(receipt: Receipt, tip: int) -> Cost:
    """Give an extrinsic's weight, and its fee without the tip."""
    # Before 2022 a weight was one number.
    weight = receipt.weight if isinstance(receipt.weight, dict) else {"ref_time": receipt.weight}
    amounts = {**weight, "fee": None if receipt.fee is None else receipt.fee - tip}
    name = outcome_name(printable(_cost_name(receipt.call)), receipt.failure is None)
    return Cost("Substrate", name, {metric: n for metric, n in amounts.items() if n is not None})


def _cost_name(call: Call) -> str:
    """Name a call with the one that it carries, which is what its weight depends on."""
    inner = call.params.get("call")
    return f"{call.name}({_cost_name(inner)})" if isinstance(inner, Call) else call.name
