"""`gl.message` and `gl.message_raw`: the transaction that is running."""

from collections.abc import Callable
from typing import NamedTuple, TypedDict

from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.host import RUNNING


class MessageType(NamedTuple):
    contract_address: Address
    sender_address: Address
    origin_address: Address
    value: int
    chain_id: int


class MessageRawType(TypedDict):
    contract_address: Address
    sender_address: Address
    origin_address: Address
    stack: list[Address]
    value: int
    datetime: str
    is_init: bool
    chain_id: int
    entry_kind: int
    entry_data: bytes
    entry_stage_data: object


#: What tests see between calls: each active VM adds a source, and the last one counts.
BETWEEN_CALLS: list[Callable[[], dict[str, object]]] = []


def message_raw() -> dict[str, object]:
    host = RUNNING.get()
    if host is not None:
        return host.message_raw()
    if not BETWEEN_CALLS:
        raise AttributeError("there is no message: no contract is running and no VM is active")
    return BETWEEN_CALLS[-1]()


def message() -> MessageType:
    host = RUNNING.get()
    if host is not None:
        return host.message()
    raw = message_raw()
    return MessageType._make(raw[name] for name in MessageType._fields)


def overwrite(name: str, value: object) -> None:
    """Assigning to `gl.message` or one of its kin edits the message instead of hiding it."""
    if name in MessageRawType.__annotations__:
        fields = {name: value}
    elif isinstance(value, dict):
        fields = value
    else:
        fields = {key: getattr(value, key) for key in MessageType._fields if hasattr(value, key)}
    # A patch may be undone after its VM has gone.
    if RUNNING.get() or BETWEEN_CALLS:
        message_raw().update(fields)
