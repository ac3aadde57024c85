"""Words for values, messages and transactions."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from pytoniq_core import Address, Builder, Cell, Slice

from chainjig.core.errors import shorten
from chainjig.core.trace import TraceNode
from chainjig.ton.abi.values import Struct, Variant
from chainjig.ton.cells.bridge import HasAddress, as_cell, key_of
from chainjig.ton.cells.raw import show_bits
from chainjig.ton.sandbox.directory import Directory
from chainjig.ton.sandbox.transactions import Message, Transaction
from chainjig.ton.tvm.exit_codes import ACTION_MEANINGS
from chainjig.ton.units import from_nano

_MAX_ITEMS, _MAX_DEPTH, _MAX_TEXT, _MAX_VALUE, _MAX_BITS = 8, 5, 80, 400, 128
#: A longer cascade is shown in part, as a list.
_MAX_TREE, _AT_EACH_END = 60, 6
_WHY_SKIPPED = {
    "no state": "no contract is there",
    "bad state": "the state that the message carries is not that of the address",
    "no gas": "the value is too small to buy gas",
    "suspended": "the address is suspended",
}


def show_value(value: Any, directory: Directory) -> str:
    return shorten(_value(value, directory, _MAX_DEPTH), _MAX_VALUE)


def _value(value: Any, directory: Directory, depth: int) -> str:
    def part(inner: Any) -> str:
        return _value(inner, directory, depth - 1) if depth else "..."

    def listed(parts: Any, count: int) -> str:
        more = [f"{count - _MAX_ITEMS:,} more"] * (count > _MAX_ITEMS)
        return ", ".join([*itertools.islice(parts, _MAX_ITEMS), *more])

    match value:
        case Struct():
            # A bounce, or a field with its own serializer, leaves the later ones unknown.
            lost = ["..."] * (len(value) < len(type(value).__tolk__.fields))
            fields = ", ".join([*(f"{name}={part(value[name])}" for name in value), *lost])
            return f"{type(value).__name__}({fields})"
        case Address():
            return directory.name(key_of(value))
        case HasAddress():
            return part(value.address)
        case Cell() | Slice() | Builder():
            return _cell(as_cell(value))
        case Variant():
            return f"{part(value.value)} as {value.type}"
        case Mapping():
            return f"{{{listed((f'{part(k)}: {part(v)}' for k, v in value.items()), len(value))}}}"
        case list() | tuple():
            text = listed(map(part, value), len(value))
            return f"[{text}]" if isinstance(value, list) else f"({text})"
        case bytes():
            return shorten(f"x{{{value.hex().upper()}}}", _MAX_TEXT)
    return shorten(repr(value), _MAX_TEXT)


def _cell(cell: Cell) -> str:
    bits = cell.bits.to01()
    text = show_bits(bits[:_MAX_BITS])
    if len(bits) > _MAX_BITS:
        text = f"{text[:-1]}...}} ({len(bits)} bits)"
    return f"{text} and {len(cell.refs)} ref{'s' * (len(cell.refs) > 1)}" if cell.refs else text


def receiver_of(message: Message) -> str:
    envelope, init = message._envelope, message._init
    if envelope.to is None:
        topic = envelope.topic
        return "external" if topic is None else f"external {topic.external_address or 0:#x}"
    return message._directory.name(envelope.to, init and init.code)


def body_of(message: Message) -> str:
    value, name = message._decoded
    text = "(empty)" if value is None else show_value(value, message._directory)
    if isinstance(value, Cell) and name:
        text = f"malformed {name} {text}"
    return f"bounced {text}" if message.bounced else text


def action_of(message: Message) -> str:
    envelope = message._envelope
    if envelope.sender is None:
        sender = "external"
    elif message.parent:
        sender = receiver_of(message.parent)
    else:
        sender = message._directory.name(envelope.sender)
    internal = envelope.sender is not None and envelope.to is not None
    value = f", {from_nano(message.value)} TON" if internal else ""
    return f"{sender} -> {receiver_of(message)}: {body_of(message)}{value}"


def fault_of(transaction: Transaction) -> str | None:
    """Also for one that counts as a success."""
    outcome = transaction._outcome
    if outcome.skipped:
        frozen = outcome.skipped == "no state" and outcome.status_after == "frozen"
        reason = "the account is frozen" if frozen else _WHY_SKIPPED[outcome.skipped]
        return f"no code ran, as {reason}"
    if not outcome.computed:
        return transaction._exit_text()
    faults = [f"{transaction._exit_text()} after a commit"] if _threw(transaction) else []
    if code := outcome.action_code:
        faults.append(f"action phase code {code} ({ACTION_MEANINGS.get(code, 'unknown')})")
    return ", then ".join(faults) or None


def _threw(transaction: Transaction) -> bool:
    return transaction.exit_code not in (None, 0, 1)


def result_of(transaction: Transaction) -> str:
    outcome, fault = transaction._outcome, fault_of(transaction)
    parts = [(fault or "ok") if transaction.success else f"FAILED: {fault}"]
    ignored = transaction.ignored_actions
    events = {
        "deployed": transaction.deployed,
        "destroyed": transaction.destroyed,
        "frozen": outcome.status_after == "frozen" != outcome.status_before,
        f"{ignored} failed action{'s' * (ignored > 1)} ignored": ignored,
        "too little is left to bounce": outcome.bounce_lost,
        f"gas {outcome.gas_used:,}": not outcome.skipped,
    }
    parts += (text for text, happened in events.items() if happened)
    return f"[{', '.join(parts)}, fees {from_nano(outcome.fees)}]"


def notes_of(transaction: Transaction) -> list[str]:
    outcome, envelope = transaction._outcome, transaction._envelope
    if envelope.to is not None and transaction._directory.is_treasury(envelope.to):
        return []
    notes = transaction._notes(failed=_threw(transaction))
    by_the_test = transaction.parent is None and not envelope.body.size
    if outcome.skipped == "no state" and envelope.bounce and by_the_test:
        notes.append("to pay an address that has no contract, send with bounce=False")
    return notes


def nodes_of(transactions: Sequence[Transaction], pending: Sequence[Message]) -> list[TraceNode]:
    if len(transactions) + len(pending) > _MAX_TREE:
        return _in_part(transactions, len(pending))
    children: dict[Transaction | None, list[TraceNode]] = {}
    for message in reversed([*transactions, *pending]):
        if isinstance(message, Transaction):
            node = _node(message, tuple(reversed(children.pop(message, []))))
        else:
            node = TraceNode(action_of(message), "[not delivered yet]")
        children.setdefault(message.parent, []).append(node)
    return [node for nodes in children.values() for node in reversed(nodes)]


def _node(
    transaction: Transaction, children: tuple[TraceNode, ...] = (), at: str = ""
) -> TraceNode:
    notes = [*notes_of(transaction), *map(action_of, transaction.external_out[:_MAX_TREE])]
    below = (*(TraceNode(note, "") for note in notes), *children)
    return TraceNode(at + action_of(transaction), result_of(transaction), below)


def _in_part(transactions: Sequence[Transaction], pending: int) -> list[TraceNode]:
    indexes = range(len(transactions))
    failed = [index for index in indexes if not transactions[index].success]
    nodes, shown = [], 0
    for index in sorted(
        {*indexes[:_AT_EACH_END], *failed[:_AT_EACH_END], *indexes[-_AT_EACH_END:]}
    ):
        if index > shown:
            nodes.append(TraceNode(f"({index - shown:,} more)", ""))
        nodes.append(_node(transactions[index], at=f"{index + 1:,}. "))
        shown = index + 1
    return nodes + [TraceNode(f"({pending:,} not delivered yet)", "")] * bool(pending)
