"""The base classes of contracts and of events."""

import inspect
import json
from typing import ClassVar, NoReturn

from chainjig.genlayer.sdk import calldata
from chainjig.genlayer.sdk.address import Address, keccak256
from chainjig.genlayer.sdk.host import RUNNING, current, invalid
from chainjig.genlayer.sdk.methods import get_schema, public
from chainjig.genlayer.sdk.proxies import ContractProxyV03
from chainjig.genlayer.sdk.storage.layout import RecordLayout
from chainjig.genlayer.sdk.storage.resolve import layouts
from chainjig.genlayer.sdk.wire import EmittedEvent


class _Undeployed:
    """A descriptor that explains why a contract made by calling its class has no storage."""

    def __get__(self, contract: object, cls: type) -> NoReturn:
        raise AttributeError(
            f"{cls.__name__}() has no storage: a contract gets some only when it is deployed. "
            "Use direct_deploy."
        )


class Contract:
    """The base of a contract. A subclass's annotated fields are its storage."""

    __layout__: ClassVar[RecordLayout]
    __place__ = _Undeployed()

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            return
        # A test may import a contract's module for its helpers; then no VM is running.
        if host := RUNNING.get():
            host.declare_contract(cls)
        cls.__layout__ = layouts().contract(cls)

    @property
    def balance(self) -> int:
        """The contract's balance, less what this transaction has sent so far."""
        return current().own_balance()

    @property
    def address(self) -> Address:
        """The contract's own address."""
        return current().message().contract_address

    def __receive__(self) -> None:
        """Take a plain transfer. A contract overrides this with a public payable method."""
        raise NotImplementedError

    def __handle_undefined_method__(
        self, method_name: str, args: list[object], kwargs: dict[str, object]
    ) -> object:
        """Take a call to an unknown method. A contract overrides this with a public method."""
        raise NotImplementedError

    @public.write.payable
    def __on_errored_message__(self) -> None:
        """Accept the refund of a failed message."""

    @classmethod
    def __get_schema__(cls) -> str:
        return json.dumps(get_schema(cls), separators=(",", ":"))


class ContractV03(Contract):
    """The base of a v0.3 contract, which also has an account's `emit_transfer`."""

    def emit_transfer(self, value: int, *, on: str = "finalized") -> None:
        """Queue a transfer of `value` to the contract's own address, for the stage `on`."""
        ContractProxyV03(self.address).emit_transfer(value, on=on)


MAX_TOPICS = 4
_TOPIC_SIZE = 32


class Event:
    """The base of an event.

    A subclass declares its fields as `def __init__(self, indexed, /, **blob): ...`.
    """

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
        """Emit the event. Its topics are its signature's hash and then each indexed field."""
        topics = [keccak256(self.signature.encode())]
        for name in self.indexed:
            encoded = calldata.encode(self._blob[name])
            fits = len(encoded) <= _TOPIC_SIZE
            topics.append(encoded.ljust(_TOPIC_SIZE, b"\0") if fits else keccak256(encoded))
        _emit(self.name, topics, self._blob)


def emit_raw_event(topics: list[bytes], blob: object) -> None:
    """Emit an event that has no name, from up to four 32-byte topics and a dict."""
    _emit(None, topics, blob)


class EventV03(Event):
    """The base of a v0.3 event, which also offers `emit_raw`."""

    emit_raw = staticmethod(emit_raw_event)


def _emit(name: str | None, topics: list[bytes], blob: object) -> None:
    topics, blob = calldata.detach(topics), calldata.detach(blob)
    if len(topics) > MAX_TOPICS:
        raise invalid(f"an event has at most {MAX_TOPICS} topics, so 3 indexed fields")
    if not all(isinstance(topic, bytes) and len(topic) == _TOPIC_SIZE for topic in topics):
        raise invalid(f"each topic of an event is {_TOPIC_SIZE} bytes")
    if not isinstance(blob, dict):
        raise invalid("the blob of an event is a dict")
    host = current()
    host.emit(EmittedEvent(host.message().contract_address, name, blob, topics))
