"""Conditions on transactions and outgoing external messages."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pytoniq_core import Address

from chainjig.core.errors import InputError, did_you_mean
from chainjig.ton.abi import types as t
from chainjig.ton.abi.checks import valid
from chainjig.ton.abi.values import Struct
from chainjig.ton.bridge import RAW_CELLS, as_cell
from chainjig.ton.sandbox.directory import Directory
from chainjig.ton.sandbox.failures import code_of
from chainjig.ton.sandbox.runs import Run
from chainjig.ton.sandbox.show import action_of, body_of, fault_of, result_of, show_value
from chainjig.ton.sandbox.transactions import Message, Transaction

M = TypeVar("M", bound=Message)
_NUMBERS = "value", "opcode", "gas_used", "fees", "action_code"
_FLAGS = "bounce", "bounced", "success", "deployed", "destroyed"
OF_TRANSACTIONS = "to", "sender", "message", "fields", "comment", "exit_code", *_NUMBERS, *_FLAGS
OF_EXTERNALS = "sender", "message", "fields", "comment", "opcode"
#: What most tells that a transaction is the one that was meant.
_WEIGHTS = {"to": 4, "message": 3, "sender": 2}


class Condition(NamedTuple):
    name: str
    wanted: str
    holds: Callable[[Any], bool]
    actual: Callable[[Any], str]


def conditions(
    given: Mapping[str, Any], known: Sequence[str], directory: Directory
) -> list[Condition]:
    for name in given.keys() - set(known):
        hint = did_you_mean(name, known) or f" There are {', '.join(known)}."
        raise InputError(f"There is no condition {name!r}.{hint}")
    found = [_condition(name, given[name], directory) for name in given if name != "fields"]
    if "fields" in given:
        found += _fields(given["fields"], given.get("message"), directory)
    return found


def _condition(name: str, wanted: Any, directory: Directory) -> Condition:
    if name == "message":
        return _message(wanted, directory)
    if name == "exit_code":
        test = exit_code_test(wanted, directory)
        if isinstance(wanted, str):
            _check_name(wanted, directory)
        return Condition(name, repr(wanted), test, lambda one: fault_of(one) or str(one.exit_code))
    if name in ("to", "sender"):
        # An external message has no sender.
        if wanted is not None or name == "to":
            wanted = address_in(wanted, name)
    elif not callable(wanted):
        kind = bool if name in _FLAGS else str if name == "comment" else int
        if type(wanted) is not kind:
            raise InputError(f"The condition {name} takes {kind.__name__} values, not {wanted!r}.")

    def actual(one: Any) -> str:
        fault = fault_of(one) if name == "success" else None
        return show_value(getattr(one, name), directory) + (f", with {fault}" if fault else "")

    return Condition(
        name, _shown(wanted, directory), lambda one: _fits(wanted, getattr(one, name)), actual
    )


def _fits(wanted: Any, actual: Any) -> bool:
    return bool(actual is not None and wanted(actual) if callable(wanted) else actual == wanted)


def _shown(wanted: Any, directory: Directory) -> str:
    return "what the function accepts" if callable(wanted) else show_value(wanted, directory)


def address_in(value: Any, subject: str) -> Address:
    found: Address = valid(subject, t.ADDRESS, value)
    return found


def _message(wanted: Any, directory: Directory) -> Condition:
    if inspect.isclass(wanted) and issubclass(wanted, Struct):
        wanted = wanted.__name__
    elif isinstance(wanted, str) and wanted not in (names := directory.message_names()):
        hint = did_you_mean(wanted, names) or " For a text comment, write comment=."
        raise InputError(f"No contract of this test has a message called {wanted!r}.{hint}")
    if isinstance(wanted, str):
        return Condition("message", wanted, lambda one: wanted in _names(one), body_of)
    shown = show_value(wanted, directory)
    if isinstance(wanted, RAW_CELLS):
        return Condition("message", shown, lambda one: one.body == as_cell(wanted), body_of)
    if wanted is None or isinstance(wanted, Struct):
        return Condition("message", shown, lambda one: one.message == wanted, body_of)
    raise InputError(
        f"The condition message takes a name, a message, a cell or None, not {wanted!r}. "
        "For some of its fields, write fields={...}."
    )


def _names(one: Message) -> list[str]:
    """Its sender may have another name than its receiver for the same opcode."""
    if not isinstance(struct := one.message, Struct):
        return []
    kind, sender = type(struct).__tolk__, one.parent._typing if one.parent else None
    sent = sender.abi.outgoing if sender and sender.abi and kind.prefix.size else []
    return [kind.name, *(k.name for k in sent if getattr(k, "prefix", None) == kind.prefix)]


def _fields(wanted: Any, message: Any, directory: Directory) -> list[Condition]:
    if not isinstance(wanted, Mapping) or not wanted:
        raise InputError(f"The condition fields takes a dict of some fields, not {wanted!r}.")
    name = message if isinstance(message, str) else getattr(message, "__name__", None)
    kinds = [k for code in directory.codes.values() if code.abi for k in code.abi.messages.values()]
    known = {field.name for kind in kinds if name in (None, kind.name) for field in kind.fields}
    for field in wanted.keys() - known:
        raise InputError(
            f"{name or 'No message'} has {'no' if name else 'a'} field {field!r}."
            f"{did_you_mean(str(field), known)}"
        )
    return [_field(field, value, directory) for field, value in wanted.items()]


def _field(name: str, wanted: Any, directory: Directory) -> Condition:
    def has(one: Message) -> bool:
        return isinstance(one.message, Struct) and name in one.message

    return Condition(
        name,
        _shown(wanted, directory),
        lambda one: has(one) and _fits(wanted, one.message[name]),
        lambda one: show_value(one.message[name], directory) if has(one) else "no such field",
    )


def exit_code_test(wanted: Any, directory: Directory) -> Callable[[Run], bool]:
    """A number, or the name that the failing contract has for it."""
    if isinstance(wanted, int) and not isinstance(wanted, bool):
        return lambda run: code_of(run) == wanted
    if not isinstance(wanted, str):
        raise InputError(f"An exit code is a number or its name in the contract, not {wanted!r}.")

    def has_name(run: Run) -> bool:
        _check_name(wanted, directory)
        return wanted in _spellings(run._exit_code_names.get(run.exit_code or 0, []))

    return has_name


def _check_name(wanted: str, directory: Directory) -> None:
    codes = directory.codes.values()
    known = [name for code in codes for names in code.exit_code_names.values() for name in names]
    if wanted not in _spellings(known):
        raise InputError(
            f"No contract of this test throws {wanted!r}.{did_you_mean(wanted, known)}"
        )


def _spellings(names: list[str]) -> set[str]:
    """An enum's member may be named without the enum."""
    return {*names, *(name.rpartition(".")[2] for name in names)}


def matching(candidates: Sequence[M], wanted: list[Condition]) -> list[M]:
    return [one for one in candidates if all(condition.holds(one) for condition in wanted)]


def explain_miss(candidates: Sequence[Message], wanted: list[Condition], noun: str) -> str:
    headline = f"No {noun} has {', '.join(f'{one.name}={one.wanted}' for one in wanted)}"
    if not candidates:
        return f"{headline}: there are none."

    def misses(candidate: Message) -> list[Condition]:
        return [one for one in wanted if not one.holds(candidate)]

    nearest = min(candidates, key=lambda c: sum(_WEIGHTS.get(one.name, 1) for one in misses(c)))
    result = f"  {result_of(nearest)}" if isinstance(nearest, Transaction) else ""
    lines = [f"{headline}.", "The nearest is:", f"  {action_of(nearest)}{result}"]
    lines += [
        f"    {one.name}: {one.actual(nearest)}, expected {one.wanted}" for one in misses(nearest)
    ]
    return "\n".join(lines)
