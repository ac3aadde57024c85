"""Dispatch: finding the method that a request is for, and calling it."""

import inspect
from collections.abc import Callable, Hashable

from chainjig.core.errors import did_you_mean, place
from chainjig.genlayer.errors import InvalidContractError
from chainjig.genlayer.sdk.calldata import detach
from chainjig.genlayer.sdk.contract import Contract
from chainjig.genlayer.sdk.host import unsupported
from chainjig.genlayer.sdk.methods import access_of
from chainjig.genlayer.sdk.storage.layout import view_at
from chainjig.genlayer.vm.program import Instance
from chainjig.genlayer.vm.transaction import Request
from chainjig.genlayer.vm.world import CELLS_IN_USE, ContractAccount

Method = Callable[..., object]

FALLBACK = "__handle_undefined_method__"
RECEIVE = "__receive__"
_SCHEMA, _ERRORED_MESSAGE = "#get-schema", "#error"


class ArgumentError(TypeError):
    """A call whose arguments do not fit the method, which therefore never started."""


def dispatch(account: ContractAccount, request: Request, instance: Instance) -> object:
    """Call the constructor or the method that a request names, and give its result."""
    cls = instance.contract_class
    name, args, kwargs = request.call
    # The request stays as it was sent, whatever the method does to its arguments.
    args = detach(args) if args else []
    kwargs = detach(kwargs) if kwargs else {}
    if request.deploys is not None:
        method = _constructor(instance)
        instance.program.check_schema(cls)
    elif name == _SCHEMA:
        return cls.__get_schema__()
    elif name == _ERRORED_MESSAGE:
        method = cls.__on_errored_message__
    else:
        target = resolve(cls, name)
        if target == FALLBACK:
            args, kwargs = [name or "", args, kwargs], {}
        method = _admitted(cls, target, request.value)
    contract = bind(account, cls)
    try:
        return method(contract, *args, **kwargs)
    except TypeError as error:
        if not _fits(method, contract, args, kwargs):
            raise ArgumentError(f"{error} ({_place(method)})") from None
        raise


def _fits(method: Method, contract: object, args: list[object], kwargs: dict[str, object]) -> bool:
    """Tell whether arguments fit a method.

    It goes by the signature that a decorator passes on, as the decorator's own takes anything.
    """
    try:
        inspect.signature(method).bind(contract, *args, **kwargs)
    except TypeError:
        return False
    return True


def resolve(cls: type, name: str | None) -> str:
    """Give the attribute that takes a call, or raise ValueError. A plain transfer has no `name`."""
    if name and name.startswith(("__", "#")):
        raise ValueError(f"calls to methods that start with __ or # are forbidden: {name}")
    if name and getattr(cls, name, None) is not None:
        return name
    if not name and access_of(getattr(cls, RECEIVE)):
        return RECEIVE
    if access_of(getattr(cls, FALLBACK)):
        return FALLBACK
    if name:
        raise ValueError(no_such_method(cls, name))
    raise ValueError(f"{cls.__name__} takes no plain transfer: it has no public payable {RECEIVE}")


def no_such_method(cls: type, name: str) -> str:
    """Word the error for an unknown method, with the nearest name or a list of the public ones."""
    public = [known for known in dir(cls) if known[:2] != "__" and access_of(getattr(cls, known))]
    hint = did_you_mean(name, public) or f" Its public methods: {', '.join(public) or 'none'}."
    return f"{cls.__name__} has no method {name!r}.{hint}"


def _admitted(cls: type, name: str, value: int) -> Method:
    """Give a method, after checking that it is public, and payable if the call has value."""
    method: Method = getattr(cls, name)
    access = access_of(method)
    if access is None:
        raise ValueError(
            f"call to private method {cls.__name__}.{name} ({_place(method)}): only methods "
            "marked @gl.public.view or @gl.public.write can be called"
        )
    if value and not access.payable:
        raise ValueError(
            f"called non-payable method {cls.__name__}.{name} with non-zero value {value} "
            f"({_place(method)}): send no value, or mark it @gl.public.write.payable"
        )
    return method


def _constructor(instance: Instance) -> Method:
    cls = instance.contract_class
    if cls.__init__ is object.__init__:
        location = place(instance.program.source.location)
        raise InvalidContractError(f"{location}: {cls.__name__} must define __init__.")
    if access_of(cls.__init__):
        raise InvalidContractError(
            f"{_place(cls.__init__)}: __init__ must be private. Remove its @gl.public decorator."
        )
    return cls.__init__


def describe_target(cls: type, request: Request) -> str:
    """Name the method that a request is for, with its file and line."""
    name = "__init__" if request.deploys is not None else request.call.method
    method = getattr(cls, name or "", None)
    return f"{cls.__name__}.{name} ({_place(method)})" if method else cls.__name__


def _place(method: Method) -> str:
    code = getattr(inspect.unwrap(method), "__code__", None)
    return place(code.co_filename, code.co_firstlineno) if code else "not a function"


def bind(account: ContractAccount, cls: type[Contract]) -> Contract:
    """Give a new contract object over the account's storage."""
    # This is the same object for every execution of a program, so one comparison usually does.
    cells = (account.program.contract_class or cls).__layout__.cells
    in_use = account.root.get(CELLS_IN_USE, ())
    if in_use is not cells:
        _check_upgrade(cls, in_use)
        if len(cells) >= len(in_use):
            account.root.journal.set(account.root, CELLS_IN_USE, cells)
    return view_at(cls, account.fields, 0, cls.__layout__)


def _check_upgrade(cls: type[Contract], in_use: tuple[Hashable, ...]) -> None:
    """Fail the test if upgraded code would misread the stored fields.

    Storage is positional: new code may rename fields and add them at the end.
    """
    for name, (field, offset) in cls.__layout__.fields.items():
        before = in_use[offset : offset + len(field.cells)]
        if before != field.cells[: len(before)]:
            unsupported(
                f"After the upgrade, {cls.__name__}.{name}: {field.name} lies where the earlier "
                "code stored another type. The chain would read the old bytes as the new type. "
                "Keep the order and types of the fields, and add new ones at the end."
            )
