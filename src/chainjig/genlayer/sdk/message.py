"""`gl.message` and `gl.message_raw`: the transaction that is running."""

from typing import NamedTuple, Protocol, TypedDict

from chainjig.core.run import Run, current_run
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.host import RUNNING


class MessageType(NamedTuple):
    """The value of `gl.message`: who called which contract, with what value, on which chain."""

    contract_address: Address
    sender_address: Address
    origin_address: Address
    value: int
    chain_id: int


class MessageRawType(TypedDict):
    """The value of `gl.message_raw`: the message's fields, its time and how the VM was entered."""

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


class ActiveVM(Protocol):
    """A test's VM, which supplies the message while no contract is running."""

    def get_message_raw(self) -> dict[str, object]:
        """Give the fields of the message that the next call would have."""


def _no_vms(run: Run) -> list[ActiveVM]:
    return []


def active_vms() -> list[ActiveVM]:
    """Give the run's stack of active VMs. Between calls, tests see the last one's message."""
    return current_run().part(_no_vms)


def message_raw() -> dict[str, object]:
    """Give every field of the running message, or between calls those of the active VM's."""
    host = RUNNING.get()
    if host is not None:
        return host.message_raw()
    if not active_vms():
        raise AttributeError("there is no message: no contract is running and no VM is active")
    return active_vms()[-1].get_message_raw()


def message() -> MessageType:
    """Give the running message, or between calls the active VM's."""
    host = RUNNING.get()
    if host is not None:
        return host.message()
    raw = message_raw()
    return MessageType._make(raw[name] for name in MessageType._fields)


def overwrite(name: str, value: object) -> None:
    """Edit the message when `gl.message`, `gl.message_raw` or a field is assigned to.

    A plain assignment would hide the message from later calls.
    """
    if name in MessageRawType.__annotations__:
        fields = {name: value}
    elif isinstance(value, dict):
        fields = value
    else:
        fields = {key: getattr(value, key) for key in MessageType._fields if hasattr(value, key)}
    # A patch may be undone after its VM has gone.
    if RUNNING.get() or active_vms():
        message_raw().update(fields)
