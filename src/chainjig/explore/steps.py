"""The steps that a campaign may take: the targets' methods, as the user has narrowed them."""

import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from chainjig.core.errors import (
    InputError,
    UnsupportedError,
    did_you_mean,
    refuse_unknown_keys,
    shorten,
    shown,
)
from chainjig.explore.adapter import SECONDS, SENDER, WARP, Chain, Method
from chainjig.explore.memory import Memory
from chainjig.explore.values import Accounts, Computed, Given, Numbers, Rarely, Waits
from chainjig.fuzz.generators import Generator, Parts, Record, Sequences, Variants

#: A method's full name, and a drawn value for each of its fields.
Step = tuple[str, Parts]
Steps = tuple[Step, ...]
EVERY_METHOD = "*"
_MOMENT = "seconds after the start"
_MOST_GIVEN = 10_000
#: The name of the parameter by which a user's function asks for the step's other fields.
_FIELDS = "fields"
_Fields = dict[str, object]


class _StepFields(Record):
    """One method's fields, where some are switches or are computed from the others."""

    def __init__(
        self, fields: Mapping[str, Generator], for_function: Callable[[_Fields], _Fields]
    ) -> None:
        super().__init__(fields)
        self._for_function = for_function
        self._usual = {name: kind.usual for name, kind in fields.items() if type(kind) is Rarely}
        self._late = [name for name, kind in fields.items() if _sees_fields(kind)]

    def to_json(self, value: Parts) -> object:
        data = cast("_Fields", super().to_json(value))
        for name, usual in self._usual.items():
            if data[name] == usual:
                del data[name]
        return data

    def from_json(self, data: object) -> Parts:
        return super().from_json(self._usual | data if isinstance(data, dict) else data)

    def build(self, value: Parts) -> _Fields:
        built: dict[str, Any] = super().build(value)
        for index, name in enumerate(self._late):
            unknown = self._late[index:]
            others = {other: part for other, part in built.items() if other not in unknown}
            built[name] = built[name](self._for_function(others))
        return built


def _sees_fields(kind: Generator) -> bool:
    return isinstance(kind, Computed) and kind.sees_fields


class StepKinds(Sequences):
    """The generator of whole sequences of steps."""

    def __init__(self, chain: Chain, memory: Memory, exclude: Iterable[str], arguments: object):
        self._chain, self._memory = chain, memory
        matters = chain.reads_time or chain.seconds_of_rent > 0
        warp = Method("", WARP, {SECONDS: Waits}, minor=True, on_request=not matters)
        offered = [*chain.methods, warp]
        left_out = [method for name in exclude for method in _called(name, offered, "exclude")]
        given = _given_by_method(offered, arguments)
        left_out += [
            method for method in offered if method.on_request and method.full_name not in given
        ]
        #: The time past which `warp` does not go. Given long enough, rent ruins any contract.
        self.horizon = math.inf
        if not chain.reads_time and WARP not in given:
            self.horizon = memory.start + chain.seconds_of_rent
        self.methods = {method.full_name: method for method in offered if method not in left_out}
        if not any(method.owner for method in self.methods.values()):
            reason = "`exclude` leaves no" if chain.methods else "the targets have no"
            raise InputError(f"There is nothing to explore: {reason} method that changes state.")
        self.records = {
            name: self._record(method, given.get(name, {})) for name, method in self.methods.items()
        }
        self.step = Variants(self.records)
        super().__init__(self.step, 1_000_000)

    def _record(self, method: Method, given: Mapping[str, object]) -> Record:
        fields = {}
        for name, make in method.fields.items():
            where = f"arguments[{method.full_name!r}][{name!r}]"
            try:
                fields[name] = self._given(name, given[name], where) if name in given else make()
            except UnsupportedError as error:
                raise UnsupportedError(
                    f"Cannot draw {name} of {method.full_name}: {error}. Give its values with "
                    f"arguments={{{method.name!r}: {{{name!r}: [...]}}}}, or leave the method out "
                    f"with exclude=[{method.name!r}]."
                ) from None
        if any(type(kind) is Rarely or _sees_fields(kind) for kind in fields.values()):
            return _StepFields(fields, functools.partial(self._chain.for_function, method))
        return Record(fields)

    def may_hide_a_time(self, method: Method, fields: _Fields) -> bool:
        """Tell whether a function gave a value, such as a signature, that may hold only today."""
        if not self._memory.has_clock:
            return False
        kinds = zip(method.fields, self.records[method.full_name].fields, strict=True)
        for name, kind in kinds:
            if isinstance(kind, Computed):
                is_plain = isinstance(fields[name], int | str | list | tuple | dict | None)
                if kind.sees_fields or not (is_plain or self._chain.name_of(fields[name])):
                    return True
        return False

    def _given(self, field: str, values: object, where: str) -> Generator:
        if isinstance(values, range) and values.step == 1 and values:
            return Numbers(values.start, values.stop - 1)
        if callable(values) and field != SENDER:
            return _computed(values, where)
        if not isinstance(values, list | tuple | range) or not values or values[_MOST_GIVEN:]:
            raise InputError(
                f"{where} is a list of up to {_MOST_GIVEN:,} values, a range or a function, not "
                f"{shown(values)}. For one value, write a list of it."
            )
        names = list(map(self._chain.name_of, values))
        if field == SENDER:
            if strangers := [name for name in names if name not in self._chain.senders]:
                who = strangers[0] or shown(values[names.index(None)])
                raise InputError(f"{where} has {who}, which is not among `senders`.")
            return senders_among([name for name in names if name])
        labelled: dict[str, object] = {}
        for index, (name, value) in enumerate(zip(names, values, strict=True)):
            label = name or shown(value, 200)
            # A label must be the same in the next run, and one with a place in memory is not.
            is_fit = label not in labelled and len(label) < 200 and " at 0x" not in label
            labelled[label if is_fit else f"item {index}"] = value
        return Given(labelled)

    def to_json(self, value: Parts) -> Sequence[object]:
        """Give steps as they are saved, with each time as its distance from the start."""
        return list(map(self._relative, super().to_json(value)))

    def _relative(self, data: object) -> object:
        if isinstance(data, list):
            return list(map(self._relative, data))
        if isinstance(data, dict) and data.keys() != {"seed"}:
            return {key: self._relative(part) for key, part in data.items()}
        if type(data) is int and self._memory.is_moment(data):
            return {_MOMENT: data - self._memory.start}
        return data

    def from_json(self, data: object) -> Steps:
        """Read saved steps, and count their times from this campaign's start."""
        return cast("Steps", super().from_json(self._absolute(data)))

    def _absolute(self, data: object) -> object:
        if isinstance(data, list):
            return list(map(self._absolute, data))
        if not isinstance(data, dict):
            return data
        if type(data.get(_MOMENT)) is int:
            return self._memory.start + data[_MOMENT]
        return {key: self._absolute(part) for key, part in data.items()}


def senders_among(names: list[str]) -> Generator:
    """Give a generator of senders that draws only these names."""
    return Accounts(names, str, learns=False)


def _called(name: object, methods: Sequence[Method], option: str) -> list[Method]:
    found = [method for method in methods if name in (method.name, method.full_name)]
    if not found:
        known = list(dict.fromkeys(method.name for method in methods))
        hint = did_you_mean(str(name), [*known, *(method.full_name for method in methods)])
        raise InputError(
            f"`{option}` names {name!r}, which is no step of the targets."
            + (hint or f" They have {shorten(', '.join(known), 600)}.")
        )
    return found


def _given_by_method(methods: Sequence[Method], arguments: object) -> dict[str, dict[str, object]]:
    if not isinstance(arguments, Mapping) or not all(
        isinstance(fields, Mapping) for fields in arguments.values()
    ):
        raise InputError(
            "`arguments` has a dict for each method, as in {'mint': {'amount': [1, 100]}}, not "
            f"{shown(arguments)}."
        )
    given: dict[str, dict[str, object]] = {}
    # The more exact name wins.
    for name in sorted(arguments, key=lambda name: (name != EVERY_METHOD, "." in str(name))):
        meant = methods if name == EVERY_METHOD else _called(name, methods, "arguments")
        known = list(dict.fromkeys(field for method in meant for field in method.fields))
        for field, values in arguments[name].items():
            refuse_unknown_keys([field], known, f"arguments[{name!r}]", noun="parameter")
            for method in meant:
                if field in method.fields:
                    given.setdefault(method.full_name, {})[field] = values
    return given


def _computed(function: Callable[..., object], where: str) -> Computed:
    if not needs_argument(function):
        return Computed(lambda rng: function(), sees_fields=False)
    parameters = inspect.signature(function).parameters.values()
    named = (
        part for part in parameters if part.kind not in (part.VAR_POSITIONAL, part.VAR_KEYWORD)
    )
    names = [parameter.name for parameter in named if parameter.default is parameter.empty]
    if len(set(names) - {_FIELDS}) > 1:
        raise InputError(
            f"{where} takes {', '.join(names)}. A function may take dice, and a parameter named "
            f"`{_FIELDS}` for the step's other fields."
        )
    if _FIELDS not in names:
        return Computed(function, sees_fields=False)

    def call(rng: object, fields: _Fields) -> object:
        return function(**{name: fields if name == _FIELDS else rng for name in names})

    return Computed(call, sees_fields=True)


def needs_argument(function: Callable[..., object]) -> bool:
    """Tell whether a function has a required parameter. An unknown signature has none."""
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:
        pass
    return False
