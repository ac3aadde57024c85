"""The turning of a test's deploys and method calls into requests."""

import copy
import inspect
import itertools
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NoReturn

from chainjig.core.errors import InputError, did_you_mean, nearest, place, shown
from chainjig.core.run import current_run
from chainjig.genlayer.direct.ledger import failure_of, new_ledger
from chainjig.genlayer.direct.settings import address_bytes, to_amount
from chainjig.genlayer.errors import ContractNotFoundError
from chainjig.genlayer.options import CONTRACT_FOLDERS, projects_around
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.calldata import EncodingError, detach
from chainjig.genlayer.sdk.contract import Contract, ContractV03
from chainjig.genlayer.sdk.host import V03
from chainjig.genlayer.sdk.methods import access_of
from chainjig.genlayer.sdk.storage.cells import ABSENT
from chainjig.genlayer.sdk.storage.layout import Field
from chainjig.genlayer.sdk.wire import RETURN, Call
from chainjig.genlayer.vm.dispatch import (
    FALLBACK,
    RECEIVE,
    ArgumentError,
    bind,
    no_such_method,
    resolve,
)
from chainjig.genlayer.vm.execution import ENGINE_LOCK, evaluate
from chainjig.genlayer.vm.program import Instance, Program, program_for
from chainjig.genlayer.vm.source import as_built, read_source
from chainjig.genlayer.vm.transaction import Request, Transaction
from chainjig.genlayer.vm.world import ContractAccount

#: Studio mode's options, which genlayer-test 0.30 lets a direct call have, to no effect.
_SENDING_OPTIONS = frozenset(
    "consensus_max_rotations fee_value fees transaction_context wait_interval wait_retries "
    "wait_transaction_status wait_triggered_transactions wait_triggered_transactions_status "
    "wait_until".split()
)


class Caller:
    """What a VM and its contracts share. Its ledger is replaced when another test takes it over."""

    def __init__(self) -> None:
        self.ledger = new_ledger()
        self.snapshot_ids = itertools.count()

    def deploy(
        self, path: str | os.PathLike[str], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> "DeployedContract":
        """Deploy the contract at a path.

        Its address follows from the path and the earlier copies.
        """
        location = locate(path)
        program = program_for(as_built(read_source(location)))
        if not _SENDING_OPTIONS.isdisjoint(kwargs) and program.generation is V03:
            loaded = self.spare_execution(self.ledger.settings.last_called, program)
            kwargs = _own_arguments(loaded.contract_class.__init__, kwargs)
        call = _call(None, args, kwargs, location.name)
        with ENGINE_LOCK:
            ledger = self.ledger
            # Copies are undone newest first, so those that stand have the lowest numbers.
            accounts = ledger.world.accounts
            numbers = range(len(accounts) + 1)
            first_free = bisect_left(
                numbers, x=True, key=lambda number: _address_of(location, number) not in accounts
            )
            address = ledger.settings.last_called = Address(_address_of(location, first_free))
            request = self._request(address, call, ledger.settings.value, deploys=program)
            try:
                ledger.submit(request)
            except ArgumentError as error:
                _advise(error, "set direct_vm.value before the deploy")
                raise
        return DeployedContract(self, address)

    def call(
        self,
        address: Address,
        method: str | None,
        value: int | None,
        /,
        *args: object,
        **kwargs: object,
    ) -> Any:
        """Call a method. With no `value` of its own, the call gets that of the settings."""
        with ENGINE_LOCK:
            settings, cls = self.ledger.settings, self.contract_class(address)
            if kwargs and method and issubclass(cls, ContractV03):
                kwargs = _own_arguments(getattr(cls, method, None), kwargs)
            call = _call(method, args, kwargs, cls.__name__)
            access = access_of(getattr(cls, resolve(cls, method)))
            readonly = access is not None and access.readonly
            if value is None:
                value = 0 if readonly else settings.value
                # Suites leave `value` set, so once it has been paid only payable methods get it.
                if value and access and access.payable:
                    settings.value_taken = True
                elif settings.value_taken:
                    value = 0
            elif readonly and value:
                raise InputError(f"{cls.__name__}.{method} is a view, and a read carries no value.")
            settings.last_called = address
            try:
                return self.ledger.submit(self._request(address, call, value, readonly=readonly))
            except ArgumentError as error:
                _advise(error, f"write {method}.with_value(N)(...)")
                raise

    def account(self, address: Address) -> ContractAccount:
        """Give the contract at an address, or raise ContractNotFoundError."""
        account = self.ledger.world.accounts.get(address.as_bytes)
        if account is None:
            raise ContractNotFoundError(
                f"There is no contract at {address.as_hex}: none was deployed there, or a revert "
                "went back to before its deploy."
            )
        return account

    def contract_class(self, address: Address) -> type[Contract]:
        """Give a contract's class, for its methods and layout only: calls may have changed it."""
        # Each call comes here twice, so the usual case skips `account`.
        found = self.ledger.world.accounts.get(address.as_bytes) or self.account(address)
        program = found.program
        while program.contract_class is None:
            self._evaluate(program, address, lambda instance: None)
        return program.contract_class

    def spare_execution(self, address: Address, program: Program | None = None) -> Instance:
        """Make a new execution of a contract's module, which no call will ever use."""
        program, taken = program or self.account(address).program, []

        def take(instance: Instance) -> None:
            instance.module_state = None
            taken.append(instance)

        # The first execution is not free to take: its class describes the contract.
        while not taken or taken[-1].contract_class is program.contract_class:
            self._evaluate(program, address, take)
        return taken[-1]

    def read_attribute(self, address: Address, name: str) -> object:
        """Read a property or a class attribute, as the next call would find it."""
        account, found = self.account(address), []

        def read(instance: Instance) -> None:
            found.append(copy.deepcopy(getattr(bind(account, instance.contract_class), name)))

        self._evaluate(account.program, address, read)
        return found[0]

    def _evaluate(
        self, program: Program, address: Address, body: Callable[[Instance], None]
    ) -> None:
        request = self._request(address, Call(None, [], {}), 0, readonly=True)
        with ENGINE_LOCK:
            transaction = Transaction(self.ledger.world, request, self.ledger.mocks)
            outcome = evaluate(transaction, program, body)
        if outcome.code is not RETURN:
            raise failure_of(transaction, outcome, from_test=True)

    def _request(
        self,
        to: Address,
        call: Call,
        value: int,
        *,
        readonly: bool = False,
        deploys: Program | None = None,
    ) -> Request:
        settings = self.ledger.settings
        sender = settings.caller.address
        origin = settings.origin.address if settings.origin else sender
        time, chain_id = settings.time, settings.chain_id
        return Request(to, call, sender, origin, value, time, chain_id, readonly, deploys)


class DeployedContract(Address):
    """A contract on the chain. Calling a method is a transaction. Fields are read and set in place.

    It is also its own address. It has `address` and `balance`, unless the contract gives those
    names to something else.
    """

    # A contract can have no method or field with such a name, so these hide none.
    __slots__ = ("__address__", "__caller__")
    __address__: Address
    __caller__: Caller

    def __init__(self, caller: Caller, address: Address) -> None:
        object.__setattr__(self, "__caller__", caller)
        object.__setattr__(self, "__address__", address)
        super().__init__(address.as_bytes)

    def __getattr__(self, name: str) -> Any:
        if name[:2] == "__" and name not in (RECEIVE, FALLBACK):
            raise AttributeError(name)
        caller, address = self.__caller__, self.__address__
        cls = caller.contract_class(address)
        member = getattr(cls, name, ABSENT)
        if name[:2] == "__":
            if not access_of(member):
                raise AttributeError(name)
            return _Method(_call_hook, caller, address, name, None)
        if member is ABSENT and (name[:1] == "_" or not access_of(getattr(cls, FALLBACK))):
            raise AttributeError(no_such_method(cls, name), name=name)
        # The chain refuses a private method when it is called, and so do we.
        if member is ABSENT or callable(member):
            return _Method(caller.call, address, name, None)
        if isinstance(member, Field):
            with ENGINE_LOCK:
                return getattr(bind(caller.account(address), cls), name)
        if member is vars(Contract)["address"]:
            return address
        return caller.read_attribute(address, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in Address.__slots__:
            object.__setattr__(self, name, value)
            return
        caller, address = self.__caller__, self.__address__
        with ENGINE_LOCK:
            cls = caller.contract_class(address)
            if name not in cls.__layout__.fields:
                raise AttributeError(
                    f"{cls.__name__} has no storage field {name!r}, and nothing else lasts until "
                    f"the next call.{did_you_mean(name, cls.__layout__.fields)}"
                )
            setattr(bind(caller.account(address), cls), name, value)

    def __dir__(self) -> list[str]:
        names = dir(self.__caller__.contract_class(self.__address__))
        return [name for name in names if name[:2] != "__"]

    def __repr__(self) -> str:
        return f"<contract at {self.__address__.as_hex}>"


class _Method(partial[Any]):
    """A contract's method. Its last two bound arguments are its name and its value."""

    def with_value(self, value: int) -> "_Method":
        """Give the method with a value for its calls, in place of `direct_vm.value`."""
        return _Method(self.func, *self.args[:-1], to_amount(value, "The value of a call"))

    def _refuse_as_result(self, *other: object) -> NoReturn:
        """Fail a check such as `assert contract.is_open`, which would always pass."""
        raise InputError(f"{self!r} is a method, not its result. Call it: {self!r}().")

    __bool__ = __ne__ = _refuse_as_result

    def __repr__(self) -> str:
        """Give the method's name alone, as pytest prints this in each failed assertion."""
        return str(self.args[-2])


def _call_hook(
    caller: Caller, address: Address, hook: str, value: int | None, /, *args: Any
) -> object:
    """Send the transaction that the chain would route to this hook."""
    if hook == FALLBACK:
        method, arguments, named = args
        return caller.call(address, method or None, value, *arguments, **named)
    return caller.call(address, None, value, *args)


def _advise(error: ArgumentError, how_to_pay: str) -> None:
    """Add a note if the keyword that did not fit is one that other tools give to a call."""
    keyword = str(error).partition("unexpected keyword argument '")[2].partition("'")[0]
    if keyword == "value":
        error.add_note(f"To send value with a call, {how_to_pay}.")
    elif keyword in ("sender", "account"):
        error.add_note("To choose the sender, put the call under `with direct_vm.prank(address):`.")
    elif keyword in ("args", "kwargs"):
        error.add_note(f"{keyword}= is for Studio mode. Here, pass the arguments as to a function.")


def _own_arguments(method: object, kwargs: Mapping[str, object]) -> dict[str, object]:
    """Leave out Studio mode's options, unless the method has a parameter of that name."""
    dropped = kwargs.keys() & _SENDING_OPTIONS
    if dropped and callable(method):
        dropped -= inspect.signature(method).parameters.keys()
    return {name: value for name, value in kwargs.items() if name not in dropped}


def _address_of(location: Path, number: int) -> bytes:
    """Derive a contract's address. Suites hard-code the first, and a later copy needs another."""
    return address_bytes(f"{location}#{number}" if number else str(location))


def _call(
    method: str | None, args: Sequence[object], kwargs: Mapping[str, object], contract: str
) -> Call:
    part = "args"
    try:
        positional = detach(list(args)) if args else []
        part = "kwargs"
        return Call(method, positional, detach(kwargs) if kwargs else {})
    except EncodingError as error:
        error.subject = f"the call to {contract}.{method or '__init__'}, {part}"
        raise error.with_traceback(None) from None
    except RecursionError:
        target = f"{contract}.{method or '__init__'}"
        raise InputError(f"An argument of {target} contains itself, or is too deep.") from None


def locate(name: str | os.PathLike[str]) -> Path:
    """Find the contract that a test names."""
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"A contract is named by its path, not by {shown(name)}.")
    # Most tests name a file from the working folder, and pathlib takes longer than the deploy.
    with suppress(OSError, ValueError):
        status = os.stat(name)  # noqa: PTH116
        identity = status.st_dev, status.st_ino, status.st_ctime_ns
        return _resolved(os.getcwd(), os.fspath(name), identity)  # noqa: PTH109
    for folder in _folders():
        if (path := folder / name).exists():
            return path.resolve()
    searched = [near for folder in _folders() for near in (folder, (folder / name).parent)]
    nearby = {path.name.lower(): path for near in reversed(searched) for path in near.glob("*.py")}
    meant = nearest(Path(name).name.lower(), nearby)
    hint = f" Did you mean {place(str(nearby[meant]))}?" if meant else ""
    error = ContractNotFoundError(
        f"Contract not found: {os.fspath(name)}.{hint} A path is tried in the working directory "
        f"({Path.cwd()}) and in the test's project, and in their folders "
        f"{' and '.join(CONTRACT_FOLDERS)}."
    )
    current_run().must_be_named(error)
    raise error


@lru_cache(maxsize=64)
def _resolved(folder: str, name: str, identity: tuple[int, int, int]) -> Path:
    """Give a file's real path. `identity` keys the cache, so a replaced file is resolved again."""
    return Path(folder, name).resolve()


def _folders() -> Iterator[Path]:
    test = current_run().scope.file
    for project in itertools.chain([Path.cwd()], projects_around(test) if test else ()):
        for folder in ("", *CONTRACT_FOLDERS):
            yield project / folder
