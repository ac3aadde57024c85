"""Ways to make a call as Root on a chain that has no Sudo pallet."""

from collections.abc import Callable
from typing import NamedTuple

from chainjig.core.errors import UnsupportedError, printable, shown
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.backend import Backend
from chainjig.substrate.nodes.events import Event
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.registry import Shape

_LONGEST_INLINE_CALL = 128
#: Half of what a parachain's block has: its runtime refuses a message that asks for much more.
_TRANSACT_WEIGHT = 100_000_000_000


class RootCall(NamedTuple):
    #: What to store before the block, and the relay chain's messages to give it.
    changes: dict[bytes, bytes | None]
    downward: list[bytes]
    #: Picks the call's own events from the block's. One of them tells of a failure.
    events_in: Callable[[list[Event]], list[Event]]


def root_call(backend: Backend, call: bytes) -> RootCall:
    """Plans how the next block makes this call."""
    metadata = backend.metadata
    if metadata.has_storage("Scheduler", "Agenda"):
        return _scheduled(backend, call)
    if "ParachainSystem" in metadata.pallets and "Utility" in metadata.pallets:
        return _from_the_relay_chain(metadata, call)
    raise UnsupportedError(
        "This chain has no Sudo pallet, no scheduler and no relay chain to make a call as Root. "
        "Use `seed` to change its storage."
    )


def _scheduled(backend: Backend, call: bytes) -> RootCall:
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
