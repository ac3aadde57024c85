"""What the other modules are made of. Each class is a tuple that a client takes as it is."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, cast

_Keys = ParamSpec("_Keys")
_Value = TypeVar("_Value")


class Call(NamedTuple):
    """For `client.submit_call(call, wallet)`, or `substrate.compose_call(*call)`."""

    module: str
    function: str
    params: dict[str, Any]


class Request(NamedTuple):
    """For `substrate.query(*request)` or `substrate.runtime_call(*request)`."""

    container: str
    name: str
    params: list[Any]


class Item(tuple[str, str], Generic[_Keys, _Value]):
    """A storage item, constant or runtime API method, as `(container, name)`."""

    def __call__(self, *params: _Keys.args, **none: _Keys.kwargs) -> Request:
        if none:
            raise TypeError(f"{self[0]}.{self[1]} takes its arguments in order, not by name")
        return Request(self[0], self[1], list(params))

    def typed(self, value: object) -> _Value:
        """Tells a type checker what a client's answer is. It checks nothing."""
        return cast("_Value", value)


class Event(tuple[str, str], Generic[_Value]):
    """An event, as `(pallet, name)`."""

    def find(self, records: Iterable[Any]) -> list[_Value]:
        """The attributes of each of a client's event records that is this event."""
        plain: Iterable[Mapping[str, Any]] = (getattr(one, "value", one) for one in records)
        return [one["attributes"] for one in plain if (one["module_id"], one["event_id"]) == self]


class Error(NamedTuple):
    pallet: str
    name: str
    #: The pallet's and the error's, as a `DispatchError` has them.
    numbers: tuple[int, int]
    docs: str
