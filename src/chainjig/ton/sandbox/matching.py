"""Conditions on transactions and outgoing external messages."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pytoniq_core import Address

from chainjig.core.errors import InputError, did_you_mean
from chainjig.ton.abi import types as t
from chainjig.ton.abi.checks import checked_fields, valid
from chainjig.ton.abi.values import Struct, field_name, naming
from chainjig.ton.cells.bridge import RAW_CELLS, as_cell
from chainjig.ton.sandbox.directory import Directory
from chainjig.ton.sandbox.execution import Run
from chainjig.ton.sandbox.failures import code_of
from chainjig.ton.sandbox.show import action_of, body_of, fault_of, result_of, show_value
from chainjig.ton.sandbox.transactions import Message, Transaction

M = TypeVar("M", bound=Message)
_NUMBERS = "value", "opcode", "gas_used", "fees", "action_code", "ignored_actions"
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
        found += _fields(given["fields"], _name_in(given.get("message")), directory)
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
    if (name := _name_in(wanted)) is not None and not isinstance(wanted, Struct):
        if name not in (names := directory.message_names()):
            hint = did_you_mean(name, names) or " For a text comment, write comment=."
            raise InputError(f"No contract of this test has a message called {name!r}.{hint}")
        return Condition("message", name, lambda one: bool(_structs(one, name)), body_of)
    shown = show_value(wanted, directory)
    if isinstance(wanted, RAW_CELLS):
        return Condition("message", shown, lambda one: one.body == as_cell(wanted), body_of)
    if wanted is None:
        return Condition("message", shown, lambda one: one.message is None, body_of)
    if isinstance(wanted, Struct):
        # By its cell too, as no ABI need call it a message.
        cell = wanted.to_cell()
        return Condition(
            "message", shown, lambda one: wanted in _structs(one, name) or one.body == cell, body_of
        )
    raise InputError(
        f"The condition message takes a name, a message, a cell or None, not {wanted!r}. "
        "For some of its fields, write fields={...}."
    )


def _name_in(message: Any) -> str | None:
    kind = type(message) if isinstance(message, Struct) else message
    if inspect.isclass(kind) and issubclass(kind, Struct):
        return kind.__name__
    return message if isinstance(message, str) else None


def _structs(one: Message, name: str | None) -> list[Struct]:
    return [struct for struct in one._readings if name in (None, type(struct).__name__)]


def _fields(wanted: Any, name: str | None, directory: Directory) -> list[Condition]:
    if not isinstance(wanted, Mapping) or not wanted:
        raise InputError(f"The condition fields takes a dict of some fields, not {wanted!r}.")
    kinds = [k for code in directory.codes.values() if code.abi for k in code.abi.messages.values()]
    known = [field for kind in kinds if name in (None, kind.name) for field in kind.fields]
    found = []
    for written, value in wanted.items():
        if not (fields := [f for f in known if f.name in (written, field_name(str(written)))]):
            raise InputError(
                f"{name or 'No message'} has {'no' if name else 'a'} field {written!r}."
                f"{did_you_mean(str(written), {field.name for field in known})}"
            )
        found.append(_field(name, fields, value, directory))
    return found


def _field(
    message: str | None, fields: list[t.Field], wanted: Any, directory: Directory
) -> Condition:
    name = fields[0].name
    forms = [wanted] if callable(wanted) else _as_read(fields, wanted)

    def values(one: Message) -> list[Any]:
        return [struct[name] for struct in _structs(one, message) if name in struct]

    return Condition(
        name,
        _shown(forms[0], directory),
        lambda one: any(_fits(form, value) for value in values(one) for form in forms),
        lambda one: show_value(values(one)[0], directory) if values(one) else "no such field",
    )


def _as_read(fields: list[t.Field], value: Any) -> list[Any]:
    """The value as each would give it back. One that none can hold would never match, silently."""
    forms, refusals = [], []
    for field in fields:
        try:
            with naming("fields"):
                forms.append(checked_fields([field], {field.name: value}, "it")[field.name])
        except InputError as refusal:
            refusals.append(refusal)
    if not forms:
        raise refusals[0]
    return forms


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
