"""The latest calls of a test, for its report."""

import itertools
import reprlib
import traceback
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from chainjig.core.errors import shorten, shown
from chainjig.core.secrets import hide
from chainjig.core.trace import Ballot, TraceNode
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.direct.settings import NAMES
from chainjig.genlayer.errors import ConsensusError, InvalidContractError
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.wire import RETURN, VM_ERROR, Call, Message, Outcome
from chainjig.genlayer.vm.dispatch import ArgumentError
from chainjig.genlayer.vm.execution import ENGINE_LOCK, describe
from chainjig.genlayer.vm.isolation.imports import BUILTINS
from chainjig.genlayer.vm.program import Program
from chainjig.genlayer.vm.transaction import Request, Transaction

#: The attribute that marks an exception as a contract's own failure.
REVERT = "__revert__"
_KEPT = 30
_MAX_CHILDREN = 20
_MAX_DEPTH = 8


class _ShortRepr(reprlib.Repr):
    """A repr that abridges a value of any size.

    Secret keys are hidden first, as a cut one would go unrecognised.
    """

    def __init__(self) -> None:
        super().__init__()
        self.maxstring = self.maxother = 80

    def repr_int(self, x: int, level: int) -> str:
        return shown(x, 80)

    def repr_str(self, x: str, level: int) -> str:
        return super().repr_str(hide(x), level)

    repr_Struct = reprlib.Repr.repr_dict  # noqa: N815 - reprlib goes by the type's name


def is_decided(error: BaseException) -> bool:
    """Tell whether an error is how the chain ends a transaction, and not a fault of the test."""
    return hasattr(error, REVERT) or isinstance(
        error, ConsensusError | InvalidContractError | ArgumentError
    )


class Entry:
    """A transaction in the history, with its error and the messages that it sent."""

    __slots__ = ("children", "error", "transaction")

    def __init__(self, transaction: Transaction) -> None:
        self.transaction = transaction
        self.error: BaseException | None = None
        #: Its messages. One that no contract received stands for itself, with what became of it.
        self.children: list[Entry | tuple[Message, str]] = []

    @property
    def value_stayed(self) -> bool:
        """Whether it carried value and failed on the chain, which refunds nothing."""
        return bool(self.transaction.request.value and self.error and is_decided(self.error))


class History:
    """A test's latest transactions, and a count of all of them."""

    def __init__(self) -> None:
        self._entries: deque[Entry | TraceNode] = deque(maxlen=_KEPT)
        self._count = 0
        #: The code that each address was deployed with, which gives it its name.
        self.programs: dict[bytes, Program] = {}

    def __copy__(self) -> Self:
        copied = type(self)()
        copied._entries, copied._count = self._entries.copy(), self._count
        copied.programs = self.programs.copy()
        return copied

    def add(self, entry: Entry | TraceNode) -> None:
        """Add a transaction or a ready line. The oldest is dropped once there are too many."""
        self._entries.append(entry)
        self._count += 1

    def nodes(self) -> list[TraceNode]:
        """Give the calls as a trace, oldest first, with their secrets hidden."""
        with ENGINE_LOCK:
            nodes = [_redacted(self._node(entry, depth=0)) for entry in self._entries]
        if self._count > _KEPT:
            nodes.insert(0, TraceNode(f"({self._count - _KEPT:,} earlier calls)"))
        return nodes

    def _node(self, entry: Entry | TraceNode, depth: int) -> TraceNode:
        if isinstance(entry, TraceNode):
            return entry
        if depth > _MAX_DEPTH:
            return TraceNode("(more messages)")
        run = entry.transaction
        failed = Outcome(VM_ERROR, None, entry.error)
        result = self._result(failed if entry.error or run.outcome is None else run.outcome)
        children = list(itertools.islice(self._children(entry, depth), _MAX_CHILDREN + 1))
        if len(children) > _MAX_CHILDREN:
            children[-1] = TraceNode("(more)")
        sender = self._name(run.request.sender.as_bytes)
        return TraceNode(
            f"{sender} -> {self._call(run.request)}",
            result,
            tuple(children),
            failed=entry.error is not None,
            place=None if entry.error is None else _failing_line(entry.error),
            ballots=tuple(self._ballots(run)),
        )

    def _ballots(self, run: Transaction) -> Iterator[Ballot]:
        dissent = run.dissent or {}
        for node in range(run.voters):
            voter = f"validator {node}" if node else "leader"
            if run.voters == 1:
                voter = "every validator"
            own = dissent.get(node)
            vote = "disagree" if node in dissent else "agree"
            yield Ballot(voter, vote, redact(self._result(own)) if own else "")

    def _children(self, entry: Entry, depth: int) -> Iterator[TraceNode]:
        run = entry.transaction
        for view in run.views:
            yield TraceNode(f"view {self._call(view.request)}", self._result(view.outcome))
        for block in run.blocks:
            yield TraceNode(f"nondet {block.place}", self._result(block.outcome))
        for text, line in run.refusals.items():
            yield TraceNode(f"refused at {line}:", text)
        for missing in run.unmocked:
            yield TraceNode(str(missing).splitlines()[0])
        if not entry.error:
            for event in run.events:
                yield TraceNode(f"event {event.name}", self._show(event.blob))
        for child in entry.children:
            yield self._node(child, depth + 1) if isinstance(child, Entry) else self._sent(*child)
        if entry.value_stayed:
            yield TraceNode(f"the value {run.request.value} is not refunded")

    def _sent(self, message: Message, result: str) -> TraceNode:
        assert message.to is not None
        target = self._target(message.to, message.call, message.value, deploy=False)
        return TraceNode(f"{self._name(message.sender.as_bytes)} -> {target}", result)

    def _call(self, request: Request) -> str:
        deploy = request.deploys is not None
        return self._target(request.to, request.call, request.value, deploy=deploy)

    def _target(self, to: Address, call: Call, value: int, *, deploy: bool) -> str:
        text = self._name(to.as_bytes)
        named = (f"{name}={self._show(argument)}" for name, argument in call.kwargs.items())
        arguments = ", ".join([*map(self._show, call.args), *named])
        if deploy:
            text = f"deploy {text}({arguments})"
        elif call.method:
            text = f"{text}.{call.method}({arguments})"
        return f"{text} with value {value}" if value else text

    def _result(self, outcome: Outcome) -> str:
        if outcome.code is RETURN:
            return "ok" if outcome.value is None else f"= {self._show(outcome.value)}"
        return shorten(describe(outcome).splitlines()[0], 300)

    def _name(self, raw: bytes) -> str:
        program = self.programs.get(raw)
        if program is None:
            return NAMES.get(raw) or Address(raw).as_hex
        cls = program.contract_class
        name = cls.__name__ if cls else Path(program.source.location).name
        copies = [address for address, other in self.programs.items() if other is program]
        return f"{name}#{copies.index(raw) + 1}" if len(copies) > 1 else name

    def _show(self, value: object) -> str:
        if isinstance(value, Address):
            return self._name(value.as_bytes)
        if isinstance(value, bytes) and value in NAMES:
            return f"bytes({NAMES[value]})"
        return _ShortRepr().repr(value)


def _redacted(node: TraceNode) -> TraceNode:
    children = tuple(map(_redacted, node.children))
    return node._replace(action=redact(node.action), result=redact(node.result), children=children)


def _failing_line(error: BaseException) -> tuple[str, int] | None:
    """Give the innermost of the contract's lines in an error's traceback."""
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_builtins is BUILTINS
    ]
    return lines[-1] if lines else None
