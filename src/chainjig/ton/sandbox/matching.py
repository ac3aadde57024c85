"""Conditions on transactions and outgoing external messages, and `ton.expect_exit`."""

import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from pytoniq_core import Address

from chainjig.core.errors import InputError, did_you_mean, shown
from chainjig.ton.abi import types as t
from chainjig.ton.abi.packing import checked_fields, key_in
from chainjig.ton.abi.values import Struct, field_name, naming
from chainjig.ton.cells.bridge import RAW_CELLS, address_of, as_cell
from chainjig.ton.sandbox.directory import Directory
from chainjig.ton.sandbox.execution import Execution, Failure
from chainjig.ton.sandbox.transactions import Message, Transaction

if TYPE_CHECKING:
    from chainjig.ton.sandbox.cascade import Trace
    from chainjig.ton.sandbox.harness import TonHarness

M = TypeVar("M", bound=Message)
_NUMBERS = "value", "opcode", "gas_used", "fees", "action_code", "ignored_actions"
_FLAGS = "bounce", "bounced", "success", "deployed", "destroyed"
OF_TRANSACTIONS = "to", "sender", "message", "fields", "comment", "exit_code", *_NUMBERS, *_FLAGS
OF_EXTERNALS = "sender", "message", "fields", "comment", "opcode"
#: How much each condition tells that a transaction is the one that was meant.
_WEIGHTS = {"to": 4, "message": 3, "sender": 2}


class Condition(NamedTuple):
    """One thing that a message must have, with the words for what is `wanted`."""

    name: str
    wanted: str
    holds: Callable[[Any], bool]
    #: The function that says what a message has in place of what was wanted.
    actual: Callable[[Any], str] = Message._shown_body


def conditions(
    given: Mapping[str, object], known: Sequence[str], directory: Directory
) -> list[Condition]:
    """Read a test's keywords as conditions. Raises InputError for one that is not `known`."""
    for name in given.keys() - set(known):
        hint = did_you_mean(name, known) or f" There are {', '.join(known)}."
        raise InputError(f"There is no condition {name!r}.{hint}")
    found = [_condition(name, given[name], directory) for name in given if name != "fields"]
    if "fields" in given:
        found += _fields(given["fields"], _name_in(given.get("message")), directory)
    return found


def _condition(name: str, wanted: object, directory: Directory) -> Condition:
    if name == "message":
        return _message(wanted, directory)
    if name == "exit_code":
        test = exit_code_test(wanted, directory)
        if isinstance(wanted, str):
            _check_name(wanted, directory)
        return Condition(name, shown(wanted), test, lambda run: run._fault() or str(run.exit_code))
    if name in ("to", "sender"):
        # An external message has no sender.
        if wanted is not None or name == "to":
            wanted = address_of(key_in(name, wanted))
    elif not callable(wanted):
        kind = bool if name in _FLAGS else str if name == "comment" else int
        if type(wanted) is not kind:
            raise InputError(
                f"The condition {name} takes {kind.__name__} values, not {shown(wanted)}."
            )

    def actual(sent: Message) -> str:
        fault = sent._fault() if name == "success" and isinstance(sent, Transaction) else None
        return directory.show(getattr(sent, name)) + (f", with {fault}" if fault else "")

    return Condition(
        name, _shown(wanted, directory), lambda sent: _fits(wanted, getattr(sent, name)), actual
    )


def _fits(wanted: object, actual: object) -> bool:
    return bool(actual is not None and wanted(actual) if callable(wanted) else actual == wanted)


def _shown(wanted: object, directory: Directory) -> str:
    return "what the function accepts" if callable(wanted) else directory.show(wanted)


def _message(wanted: object, directory: Directory) -> Condition:
    if (name := _name_in(wanted)) is not None and not isinstance(wanted, Struct):
        if name not in (names := {kind.name for kind in directory.messages()}):
            hint = did_you_mean(name, names) or " For a text comment, write comment=."
            raise InputError(f"No contract of this test has a message called {name!r}.{hint}")
        return Condition("message", name, lambda sent: bool(_structs(sent, name)))
    text = directory.show(wanted)
    if isinstance(wanted, RAW_CELLS):
        return Condition("message", text, lambda sent: sent.body == as_cell(wanted))
    if wanted is None:
        return Condition("message", text, lambda sent: sent.message is None)
    if isinstance(wanted, Struct):
        # It is matched by its cell too, as no ABI need call it a message.
        cell = wanted.to_cell()
        return Condition(
            "message", text, lambda sent: wanted in _structs(sent, name) or sent.body == cell
        )
    raise InputError(
        f"The condition message takes a name, a message, a cell or None, not {shown(wanted)}. "
        "For some of its fields, write fields={...}."
    )


def _name_in(message: object) -> str | None:
    kind = type(message) if isinstance(message, Struct) else message
    if inspect.isclass(kind) and issubclass(kind, Struct):
        return kind.__name__
    return message if isinstance(message, str) else None


def _structs(sent: Message, name: str | None) -> list[Struct]:
    return [struct for struct in sent._readings if name in (None, type(struct).__name__)]


def _fields(wanted: object, name: str | None, directory: Directory) -> list[Condition]:
    if not isinstance(wanted, Mapping) or not wanted:
        raise InputError(f"The condition fields takes a dict of some fields, not {shown(wanted)}.")
    kinds = [kind for kind in directory.messages() if name in (None, kind.name)]
    known = [field for kind in kinds for field in kind.fields]
    found = []
    for key, value in wanted.items():
        written = key if isinstance(key, str) else shown(key)
        if not (fields := [f for f in known if f.name in (written, field_name(written))]):
            raise InputError(
                f"{name or 'No message'} has {'no' if name else 'a'} field {written!r}."
                f"{did_you_mean(written, {field.name for field in known})}"
            )
        found.append(_field(name, fields, value, directory))
    return found


def _field(
    message: str | None, fields: list[t.Field], wanted: object, directory: Directory
) -> Condition:
    name = fields[0].name
    forms = [wanted] if callable(wanted) else _as_read(fields, wanted)

    def values(sent: Message) -> list[object]:
        return [struct[name] for struct in _structs(sent, message) if name in struct]

    return Condition(
        name,
        _shown(forms[0], directory),
        lambda sent: any(_fits(form, value) for value in values(sent) for form in forms),
        lambda sent: directory.show(values(sent)[0]) if values(sent) else "no such field",
    )


def _as_read(fields: list[t.Field], value: object) -> list[object]:
    """Give a value as each field would give it back.

    One that no field can hold raises InputError, as it would silently never match.
    """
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


def exit_code_test(wanted: object, directory: Directory) -> Callable[[Execution], bool]:
    """Give a test for an exit code, by its number or the failing contract's name for it."""
    if isinstance(wanted, int) and not isinstance(wanted, bool):
        return lambda run: (run.action_code or run.exit_code) == wanted
    if not isinstance(wanted, str):
        raise InputError(
            f"An exit code is a number or its name in the contract, not {shown(wanted)}."
        )

    def has_name(run: Execution) -> bool:
        _check_name(wanted, directory)
        return wanted in _spellings(run._exit_code_names.get(run.exit_code or 0, []))

    return has_name


def _check_name(wanted: str, directory: Directory) -> None:
    codes = directory.codes.values()
    known = [name for code in codes for names in code.exit_code_names.values() for name in names]
    if wanted not in _spellings(known):
        hint = did_you_mean(wanted, known) or did_you_mean(wanted, _spellings(known))
        raise InputError(f"No contract of this test throws {shown(wanted)}.{hint}")


def _spellings(names: list[str]) -> set[str]:
    """Give the ways to write some names. An enum's member may be named without the enum."""
    return {*names, *(name.rpartition(".")[2] for name in names)}


def matching(candidates: Sequence[M], wanted: list[Condition]) -> list[M]:
    """Give the candidates that meet every condition."""
    return [sent for sent in candidates if all(condition.holds(sent) for condition in wanted)]


def explain_miss(candidates: Sequence[Message], wanted: list[Condition], noun: str) -> str:
    """Say that nothing meets the conditions, and how the nearest candidate differs."""
    headline = f"No {noun} has {', '.join(f'{test.name}={test.wanted}' for test in wanted)}"
    if not candidates:
        return f"{headline}: there are none."

    def misses(candidate: Message) -> list[Condition]:
        return [test for test in wanted if not test.holds(candidate)]

    nearest = min(candidates, key=lambda c: sum(_WEIGHTS.get(test.name, 1) for test in misses(c)))
    result = f"  {nearest._result()}" if isinstance(nearest, Transaction) else ""
    lines = [f"{headline}.", "The nearest is:", f"  {nearest._action()}{result}"]
    lines += [
        f"    {test.name}: {test.actual(nearest)}, expected {test.wanted}"
        for test in misses(nearest)
    ]
    return "\n".join(lines)


class ExpectedExit:
    """A block that must fail with certain exit codes."""

    #: What the block raised, once it has ended. For a cascade, that has the `trace`.
    failure: Failure
    #: Tells the harness that a `with` has entered the block.
    _on_entry: Callable[[], None]

    def __init__(
        self, codes: Sequence[int | str], at: Address | None, harness: "TonHarness"
    ) -> None:
        if not codes or any(code in (0, 1) and not isinstance(code, str) for code in codes):
            raise InputError("expect_exit needs the code of a failure. The TVM's 0 and 1 are not.")
        self._codes, self._at, self._harness = codes, at, harness
        self._directory = harness.network.directory
        self._tests = [exit_code_test(code, self._directory) for code in codes]

    @property
    def trace(self) -> "Trace":
        """The cascade that failed, once the block has ended."""
        return self.failure.trace

    def __enter__(self) -> Self:
        self._on_entry()
        self._harness.expecting.append(threading.get_ident())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._harness.expecting.remove(threading.get_ident())
        if error is None:
            raise AssertionError(
                f"Expected {self._wanted()}, but nothing in the block raised a failure."
            )
        if not isinstance(error, Failure) or not error.failed:
            return False
        # Every failure must be expected: a second one is often the bug, as in a bounce handler.
        table = [[test(run) for test in self._tests] for run in error.failed]
        in_place = self._at is None or getattr(error.failed[0], "to", None) == self._at
        if not (in_place and all(map(any, table)) and all(map(any, zip(*table, strict=True)))):
            raise AssertionError(f"Expected {self._wanted()}, but {error}") from None
        self.failure = error
        return True

    def _wanted(self) -> str:
        where = "" if self._at is None else f" at {self._directory.show(self._at)}"
        codes = (code if isinstance(code, str) else shown(code) for code in self._codes)
        return f"exit code {' and '.join(codes)}{where}"
