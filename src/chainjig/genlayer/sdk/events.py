"""Events."""

import inspect
from typing import ClassVar

from chainjig.genlayer.sdk import calldata
from chainjig.genlayer.sdk.host import current, invalid
from chainjig.genlayer.sdk.keccak import keccak256
from chainjig.genlayer.sdk.wire import EmittedEvent

_MAX_TOPICS = 4
_TOPIC_SIZE = 32


class Event:
    """A subclass declares its fields as `def __init__(self, indexed, /, **blob): ...`."""

    name: ClassVar[str]
    signature: ClassVar[str]
    indexed: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            return
        if "__init__" not in vars(cls):
            raise TypeError(f"event {cls.__name__} needs `def __init__(self, ..., /): ...`")
        indexed = []
        for parameter in list(inspect.signature(cls.__init__).parameters.values())[1:]:
            if parameter.kind is parameter.POSITIONAL_ONLY:
                indexed.append(parameter.name)
            elif parameter.kind is not parameter.VAR_KEYWORD:
                raise TypeError(
                    f"event {cls.__name__} cannot take `{parameter}`: put `/` after the indexed "
                    "fields, and take the rest as **blob"
                )
        cls.name = getattr(cls, "name", cls.__name__)
        cls.indexed = tuple(sorted(indexed))
        cls.signature = f"{cls.name}({','.join(cls.indexed)})"
        # The declaration's body never runs on the chain.
        del cls.__init__

    def __init__(self, /, *indexed: object, **blob: object) -> None:
        if len(indexed) != len(self.indexed) or blob.keys() & self.indexed:
            raise TypeError(f"event {self.signature} takes its indexed fields by position, once")
        # The chain pairs the values with the sorted names, not with the declared order.
        self._blob = blob | dict(zip(self.indexed, indexed, strict=True))

    def emit(self) -> None:
        topics = [keccak256(self.signature.encode())]
        for name in self.indexed:
            encoded = calldata.encode(self._blob[name])
            fits = len(encoded) <= _TOPIC_SIZE
            topics.append(encoded.ljust(_TOPIC_SIZE, b"\0") if fits else keccak256(encoded))
        _emit(self.name, topics, self._blob)


def emit_raw_event(topics: list[bytes], blob: object) -> None:
    _emit(None, topics, blob)


class EventV03(Event):
    emit_raw = staticmethod(emit_raw_event)


def _emit(name: str | None, topics: list[bytes], blob: object) -> None:
    topics, blob = calldata.detach(topics), calldata.detach(blob)
    if len(topics) > _MAX_TOPICS:
        raise invalid(f"an event has at most {_MAX_TOPICS} topics, so 3 indexed fields")
    if not all(isinstance(topic, bytes) and len(topic) == _TOPIC_SIZE for topic in topics):
        raise invalid(f"each topic of an event is {_TOPIC_SIZE} bytes")
    if not isinstance(blob, dict):
        raise invalid("the blob of an event is a dict")
    host = current()
    host.emit(EmittedEvent(host.message().contract_address, name, blob, topics))
