"""The Ethereum ABI, typed by Python annotations, and calls to the EVM side of the chain."""

import inspect
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, Generic, NoReturn

from chainjig.genlayer.sdk.address import Address, keccak256
from chainjig.genlayer.sdk.host import current, invalid, running_late_v03, running_v02, unsupported
from chainjig.genlayer.sdk.integers import new_type, width_of
from chainjig.genlayer.sdk.proxies import Account, ViewT, WriteT, send

_WORD = 32


FIXED_BYTES = {f"bytes{size}": new_type(f"bytes{size}", bytes) for size in range(1, _WORD + 1)}
# Pickle finds a NewType by its name in the module that made it.
globals().update(FIXED_BYTES)

_NAMES: dict[object, str] = {bool: "bool", Address: "address", str: "string", bytes: "bytes"}
_NAMES |= {fixed: name for name, fixed in FIXED_BYTES.items()}


class InplaceTuple:
    """A marker that, as a tuple's first type, makes it an argument list with no offset in front."""


@dataclass(frozen=True)
class _Type:
    name: str
    dynamic: bool = False
    #: The member types of a tuple or a fixed array.
    members: tuple["_Type", ...] | None = None
    #: The item type of an array of any length.
    item: "_Type | None" = None

    @property
    def head_size(self) -> int:
        if self.dynamic or self.members is None:
            return _WORD
        return sum(member.head_size for member in self.members)


def _type_of(annotation: object) -> _Type:
    width = width_of(annotation)
    if width and width.bits:
        return _Type(f"{'int' if width.signed else 'uint'}{width.bits}")
    if annotation in _NAMES:
        return _Type(_NAMES[annotation], dynamic=annotation in (str, bytes))
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is tuple:
        members = tuple(_type_of(member) for member in arguments if member is not InplaceTuple)
        dynamic = InplaceTuple not in arguments and any(member.dynamic for member in members)
        return _Type(f"({','.join(member.name for member in members)})", dynamic, members)
    if len(arguments) == 2 and typing.get_origin(arguments[1]) is typing.Literal:
        item, (size,) = _type_of(arguments[0]), typing.get_args(arguments[1])
        return _Type(f"{item.name}[{size}]", item.dynamic, (item,) * size)
    if len(arguments) == 1 and isinstance(origin, type) and issubclass(origin, Sequence):
        item = _type_of(arguments[0])
        return _Type(f"{item.name}[]", dynamic=True, item=item)
    raise TypeError(f"{annotation!r} is not an EVM type: use a sized integer, Address, bytes, ...")


def _pack(types: Sequence[_Type], values: Sequence[object]) -> bytes:
    if len(types) != len(values):
        raise AssertionError(f"expected {len(types)} values, got {len(values)}")
    parts = [_pack_one(kind, value) for kind, value in zip(types, values, strict=True)]
    tail_start = sum(
        _WORD if kind.dynamic else len(part) for kind, part in zip(types, parts, strict=True)
    )
    head = tail = b""
    for kind, part in zip(types, parts, strict=True):
        if kind.dynamic:
            head += (tail_start + len(tail)).to_bytes(_WORD)
            tail += part
        else:
            head += part
    return head + tail


def _pack_one(kind: _Type, value: Any) -> bytes:
    if kind.members is not None:
        return _pack(kind.members, value)
    if kind.item is not None:
        return len(value).to_bytes(_WORD) + _pack([kind.item] * len(value), value)
    if kind.dynamic:
        raw = value.encode() if kind.name == "string" else bytes(memoryview(value))
        return len(raw).to_bytes(_WORD) + raw + bytes(-len(raw) % _WORD)
    if kind.name == "address":
        return bytes(value.as_bytes).rjust(_WORD, b"\0")
    if kind.name.startswith("bytes"):
        if f"bytes{len(value)}" != kind.name:
            raise AssertionError(f"expected {kind.name}, got {len(value)} bytes")
        return bytes(memoryview(value)).ljust(_WORD, b"\0")
    number = bool(value) if kind.name == "bool" else value
    return bytes(number.to_bytes(_WORD, "big", signed=kind.name.startswith("int")))


def _unpack(types: Sequence[_Type], data: bytes) -> list[object]:
    values, at = [], 0
    for kind in types:
        start = int.from_bytes(data[at : at + _WORD]) if kind.dynamic else at
        values.append(_unpack_one(kind, data[start:]))
        at += kind.head_size
    return values


def _unpack_one(kind: _Type, data: bytes) -> object:
    if kind.members is not None:
        members = _unpack(kind.members, data)
        return tuple(members) if kind.name.endswith(")") else members
    word, rest = data[:_WORD], data[_WORD:]
    number = int.from_bytes(word, signed=kind.name.startswith("int") and not kind.dynamic)
    if kind.item is not None:
        return _unpack([kind.item] * number, rest)
    if kind.dynamic:
        return rest[:number].decode() if kind.name == "string" else rest[:number]
    if kind.name == "address":
        return Address(word[-Address.SIZE :])
    if kind.name.startswith("bytes"):
        return word[: int(kind.name.removeprefix("bytes"))]
    return bool(number) if kind.name == "bool" else number


def type_name_of(annotation: object) -> str:
    """Give a type's name in the ABI, such as `uint256[]`. One that has none raises TypeError."""
    return _type_of(annotation).name


def signature_of(name: str, params: object) -> str:
    """Give a method's ABI signature, such as `pay(address,uint256)`, from a tuple type."""
    return name + type_name_of(params)


def selector_of(name: str, params: object) -> bytes:
    """Give the four bytes that select a method: the start of its signature's hash."""
    return keccak256(signature_of(name, params).encode())[:4]


def encode(params: object, args: object) -> bytes:
    """Give the ABI encoding of `args`, whose type is `params`."""
    return _pack([_type_of(params)], [args])


def decode(expected: object, encoded: bytes) -> object:
    """Read a value of the type `expected` from its ABI encoding."""
    return _unpack([_type_of(expected)], bytes(encoded))[0]


class MethodEncoder:
    """The ABI of one EVM method, made from its name and the types of its parameters and result."""

    def __init__(self, name: str, params: tuple[object, ...], ret: object) -> None:
        self._name = name
        self._params = tuple.__class_getitem__((InplaceTuple, *params))
        self._result = None if ret in (None, type(None)) else _type_of(ret)
        _type_of(self._params)

    def encode_call(self, args: tuple[object, ...]) -> bytes:
        """Give the data of a call: the selector, and then the arguments."""
        return selector_of(self._name, self._params) + encode(self._params, args)

    def decode_ret(self, data: bytes) -> object:
        """Read the method's result. A method that has no result type gives None."""
        if self._result is None:
            return None
        return _unpack([self._result], bytes(data))[0]


Methods = dict[str, MethodEncoder]


class ContractProxy(Generic[ViewT, WriteT]):
    """An EVM contract at an address, with the methods that its interface declares."""

    def __init__(self, views: Methods, writes: Methods, address: Address) -> None:
        self._views, self._writes = views, writes
        self.address = address

    @property
    def balance(self) -> int:
        """The balance at the contract's address."""
        return current().balance_of(Address(self.address.as_bytes))

    def view(self) -> SimpleNamespace:
        """Give the view methods. Calling one fails the test, as chainjig runs no EVM."""
        return SimpleNamespace(**{name: partial(_no_evm, name) for name in self._views})

    def emit(self, **data: int) -> SimpleNamespace:
        """Give the write methods, each of which queues an EVM call. v0.3 sends `value` with it."""
        # v0.2 accepts `value` here and then sends none of it.
        value = 0 if running_v02() else data.get("value", 0)
        writes = self._writes.items()
        return SimpleNamespace(**{name: partial(self._call, value, abi) for name, abi in writes})

    def emit_transfer(self, *value: int, **data: int) -> None:
        """Queue an EVM transfer of a value, with no call data."""
        if value and running_v02():
            raise TypeError("emit_transfer takes its value by name: emit_transfer(value=...)")
        if running_late_v03() and (len(value), list(data)) not in ((1, []), (0, ["value"])):
            raise TypeError("an EVM interface's emit_transfer takes a value, and nothing else")
        _send(self.address, value[0] if value else data.get("value", 0), b"")

    def _call(self, value: int, method: MethodEncoder, *args: object) -> None:
        _send(self.address, value, method.encode_call(args))


class EvmAccount(Account):
    """An account that can also be sent an encoded call (v0.3)."""

    def emit_call(self, value: int, data: bytes, /) -> None:
        """Queue an EVM call with this value and this ABI-encoded data."""
        _send(self.address, value, data)


def _send(address: object, value: int, data: bytes) -> None:
    if not isinstance(address, Address):
        raise invalid(f"the recipient must be an Address, not {address!r}")
    send("evm", address, value, data=data)


def _no_evm(name: str, *args: object) -> NoReturn:
    unsupported(f"The contract reads {name}() from an EVM contract, and chainjig runs no EVM.")


def contract_interface(declaration: Any) -> Callable[[Address], object]:
    """Turn a class with `View` and `Write` groups into a function from an address to a proxy."""
    return partial(ContractProxy, _methods(declaration.View), _methods(declaration.Write))


def _methods(group: type) -> Methods:
    methods = {}
    for name, function in inspect.getmembers(group, inspect.isfunction):
        if name.startswith("__"):
            continue
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())[1:]
        for parameter in parameters:
            if (
                parameter.kind is not parameter.POSITIONAL_ONLY
                or parameter.default is not parameter.empty
            ):
                raise AssertionError(
                    f"EVM method {name}: `{parameter}` must come before a `/` and have no default"
                )
        result = signature.return_annotation
        methods[name] = MethodEncoder(
            name,
            tuple(parameter.annotation for parameter in parameters),
            None if result is signature.empty else result,
        )
    return methods
