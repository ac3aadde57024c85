"""The kinds of step that a search can take on TON, each with the generators of its fields."""

import functools
from collections.abc import Callable, Iterator

from chainjig.core.errors import UnsupportedError
from chainjig.explore.adapter import DELIVER, PAUSE, SENDER, VALUE, Method
from chainjig.explore.memory import Memory
from chainjig.explore.steps import senders_among
from chainjig.explore.values import Payments, Rarely
from chainjig.fuzz.generators import Choice, Generator
from chainjig.ton.abi import types as t
from chainjig.ton.abi.generators import SearchGenerators
from chainjig.ton.cells.bridge import key_of
from chainjig.ton.explore.spelling import BODY, BOUNCE, Sending
from chainjig.ton.sandbox.accounts import DEFAULT_VALUE, Contract
from chainjig.ton.sandbox.network import EXTERNALS_KEPT, Snapshot

#: The steps that send a message with no body, an external one with a given body, and an external
#: one that was accepted before.
PLAIN, EXTERNAL, RESEND = "plain", "external", "resend"
#: Which earlier or waiting message a step means, and whether all the waiting ones follow it.
MESSAGE, REST = "@message", "@rest"
_LATEST_PAUSE, _MOST_WAITING = 12, 12
_Fields = dict[str, Callable[[], Generator]]
_TON = 10**9
#: An amount that a treasury can send in every step of a long sequence.
_MOST_SENT = 10_000 * _TON
_ROUND_VALUES = (DEFAULT_VALUE, *(_TON * times for times in (1, 2, 5, 10, 100, 1000)))


class _Values(Payments):
    """The TON that goes with a message. A round amount is simpler than the least that will do."""

    bisects = False

    def __init__(self) -> None:
        often = (*[DEFAULT_VALUE] * 3, *[_TON] * 4, 2 * _TON, 10 * _TON, 100 * _TON)
        super().__init__(_MOST_SENT, often, 0.75)

    def _any(self, memory: Memory) -> int:
        # A number from the contract is mostly an amount to pay, and the fees come on top.
        value = super()._any(memory)
        if value > 10**6:
            return value + memory.pick((0, 0, DEFAULT_VALUE))
        return value + DEFAULT_VALUE

    def simpler(self, value: int) -> Iterator[int]:
        if value in _ROUND_VALUES:
            return iter(_ROUND_VALUES[: _ROUND_VALUES.index(value)])
        units = (10**digits for digits in range(len(str(value)) - 1, 0, -1))
        rounded = (value // unit * unit + up for unit in units if value % unit for up in (0, unit))
        return (amount for amount in (*_ROUND_VALUES, *rounded) if amount <= self.high)


def methods_of(
    contract: Contract, owner: str, senders: list[str], generators: SearchGenerators
) -> Iterator[Method]:
    """Give a method for each kind of message that a contract takes. `owner` is its name."""
    abi = contract.compiled.abi
    header: _Fields = {SENDER: functools.partial(senders_among, senders), VALUE: _Values}
    pause: _Fields = {PAUSE: lambda: Rarely(range(_LATEST_PAUSE + 1))}
    switches: _Fields = {BOUNCE: lambda: Rarely([True, False]), **pause}
    declared = [(kind, False) for kind in (abi.incoming if abi else ())]
    declared += [(kind, True) for kind in (abi.incoming_external if abi else ())]
    for kind, is_external in declared:
        is_both = is_external and (kind, False) in declared
        name = f"{kind.name} (external)" if is_both else kind.name
        body: _Fields = {}
        if isinstance(kind, t.StructType):
            for field in kind.fields:
                drawn = generators.drawn_type(field)
                body[field.name] = functools.partial(generators.of, drawn)
            sending = Sending(contract, kind, is_external)
        else:
            body[BODY] = functools.partial(_no_bodies, f"{kind} is not a struct")
            sending = Sending(contract, None, is_external)
        fields = body | pause if is_external else header | body | switches
        yield Method(owner, name, fields, sending)
    reason = "it has no ABI, or no `incomingMessages` in its `contract` declaration"
    body = {BODY: lambda: Choice([None]) if declared else _no_bodies(reason)}
    sending = Sending(contract, None, is_external=False)
    yield Method(owner, PLAIN, header | body | switches, sending, minor=bool(declared))
    sending = Sending(contract, None, is_external=True)
    if not (abi and abi.incoming_external):
        yield Method(owner, EXTERNAL, body | pause, sending, on_request=True)
    yield Method(
        owner,
        RESEND,
        {MESSAGE: lambda: Choice(range(EXTERNALS_KEPT)), **pause},
        sending,
        minor=True,
        is_possible=functools.partial(can_resend, contract),
        is_attack=True,
    )


def delivery_method() -> Method:
    """Give the method that delivers a waiting message of a cascade that was paused."""
    choices: _Fields = {
        MESSAGE: lambda: Choice(range(_MOST_WAITING)),
        REST: lambda: Choice([True, False]),
    }
    return Method("", DELIVER, choices, minor=True, is_possible=_has_cascades)


def _has_cascades(snapshot: Snapshot) -> bool:
    return bool(snapshot.cascades)


def can_resend(contract: Contract, snapshot: Snapshot) -> bool:
    """Tell whether any external message was accepted, and this contract is known to take some."""
    externals, abi = snapshot.state.externals, contract.compiled.abi
    if abi and abi.incoming_external:
        return bool(externals)
    return any(envelope.to == key_of(contract.address) for envelope in externals)


def _no_bodies(reason: str) -> Generator:
    raise UnsupportedError(reason)
