"""Turns a test's deploys and method calls into requests."""

from __future__ import annotations

import copy
import os
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chainjig.core.errors import InputError, did_you_mean, nearest, place
from chainjig.core.run import current_run
from chainjig.genlayer.direct.failures import failure_of
from chainjig.genlayer.direct.ledger import Ledger
from chainjig.genlayer.direct.settings import Settings, address_bytes
from chainjig.genlayer.errors import ContractNotFoundError
from chainjig.genlayer.options import CONTRACT_FOLDERS, projects_around
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.calldata import EncodingError, detach
from chainjig.genlayer.sdk.contract import Contract
from chainjig.genlayer.sdk.methods import access_of
from chainjig.genlayer.sdk.storage.records import Field
from chainjig.genlayer.sdk.wire import RETURN, Call
from chainjig.genlayer.vm.dispatch import FALLBACK, RECEIVE, bind, no_such_method, resolve
from chainjig.genlayer.vm.execution import evaluate
from chainjig.genlayer.vm.program import Instance, Program, program_for
from chainjig.genlayer.vm.source import read_source
from chainjig.genlayer.vm.transaction import Request, Transaction
from chainjig.genlayer.vm.world import ContractAccount

if TYPE_CHECKING:
    from chainjig.genlayer.sdk.address import Address

_NO_CALL = Call(None, [], {})


class Caller:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger = ledger
        self._settings = settings
        self._accounts = ledger.world.accounts
        #: Of the contract that was deployed or called last.
        self.address = Address(bytes(Address.SIZE))

    def deploy(self, path: str | os.PathLike[str], args: Any, kwargs: Any) -> DeployedContract:
        location = locate(path)
        program = program_at(location)
        # Copies are undone newest first, so those that stand have the lowest numbers.
        numbers = range(len(self._accounts) + 1)
        twin = bisect_left(numbers, True, key=lambda n: _twin(location, n) not in self._accounts)
        address = self.address = Address(_twin(location, twin))
        call = _call(None, args, kwargs, location.name)
        self._ledger.submit(self._request(address, call, self._settings.value, deploys=program))
        return DeployedContract(self, address)

    def contract_at(self, address: Address) -> DeployedContract:
        return DeployedContract(self, self._account(address).address)

    def call(self, address: Address, method: str | None, /, *args: Any, **kwargs: Any) -> Any:
        cls = self.contract_class(address)
        call = _call(method, args, kwargs, cls.__name__)
        access = access_of(getattr(cls, resolve(cls, method)))
        readonly = access is not None and access.readonly
        self.address = address
        value = self._settings.value_for(access)
        return self._ledger.submit(self._request(address, call, value, readonly))

    def contract_class(self, address: Address) -> Any:
        """For its methods and layout only: calls may have changed its other attributes."""
        program = self._account(address).program
        if program.contract_class is None:
            self._evaluate(program, address, lambda instance: None)
        return program.contract_class

    def storage_of(self, address: Address, cls: type | None = None) -> Any:
        """The contract's fields, outside any transaction."""
        return bind(self._account(address), cls or self.contract_class(address))

    def spare_execution(self, address: Address, program: Program | None = None) -> Instance:
        """A new execution of a contract's module, which no call will ever use."""
        program, taken = program or self._account(address).program, []

        def take(instance: Instance) -> None:
            instance.module_state = None
            taken.append(instance)

        # The first execution is not free to take: its class describes the contract.
        while not taken or taken[-1].contract_class is program.contract_class:
            self._evaluate(program, address, take)
        return taken[-1]

    def read_attribute(self, address: Address, name: str) -> Any:
        """A property or a class attribute, as the next call would find it."""
        account, found = self._account(address), []

        def read(instance: Instance) -> None:
            found.append(copy.deepcopy(getattr(bind(account, instance.contract_class), name)))

        self._evaluate(account.program, address, read)
        return found[0]

    def _evaluate(self, program: Program, address: Address, body: Any) -> None:
        request = self._request(address, _NO_CALL, 0, readonly=True)
        transaction = Transaction(self._ledger.world, request, self._ledger.mocks)
        outcome = evaluate(transaction, program, body)
        if outcome.code is not RETURN:
            raise failure_of(transaction, outcome, from_test=True)

    def _account(self, address: Address) -> ContractAccount:
        account = self._accounts.get(address.as_bytes)
        if account is None:
            raise ContractNotFoundError(
                f"There is no contract at {address.as_hex}: none was deployed there, or a revert "
                "went back to before its deploy."
            )
        return account

    def _request(
        self,
        to: Address,
        call: Call,
        value: int,
        readonly: bool = False,
        deploys: Program | None = None,
    ) -> Request:
        settings = self._settings
        sender = settings.caller
        origin = settings.origin or sender
        return Request(
            to,
            call,
            sender.address,
            origin.address,
            value,
            settings.time,
            settings.chain_id,
            readonly,
            deploys,
        )


def _twin(location: Path, number: int) -> bytes:
    """Suites hard-code the first address. A later copy of the contract needs another."""
    return address_bytes(f"{location}#{number}" if number else str(location))


def _call(method: str | None, args: Any, kwargs: Any, contract: str) -> Call:
    part = "args"
    try:
        positional = detach(list(args))
        part = "kwargs"
        return Call(method, positional, detach(kwargs) if kwargs else {})
    except EncodingError as error:
        error.subject = f"the call to {contract}.{method or '__init__'}, {part}"
        raise error.with_traceback(None) from None
    except RecursionError:
        target = f"{contract}.{method or '__init__'}"
        raise InputError(f"An argument of {target} contains itself, or is too deep.") from None


def locate(name: str | os.PathLike[str]) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"A contract is named by its path, not by {name!r}.")
    for folder in _folders():
        if (path := folder / name).exists():
            return path.resolve()
    searched = [one for folder in _folders() for one in (folder, (folder / name).parent)]
    nearby = {path.name.lower(): path for one in reversed(searched) for path in one.glob("*.py")}
    meant = nearest(Path(name).name.lower(), nearby)
    hint = f" Did you mean {place(str(nearby[meant]))}?" if meant else ""
    raise ContractNotFoundError(
        f"Contract not found: {os.fspath(name)}.{hint} A path is tried in the working directory "
        f"({Path.cwd()}) and in the test's project, and in their folders "
        f"{' and '.join(CONTRACT_FOLDERS)}."
    )


def _folders() -> Iterator[Path]:
    yield from _within(Path.cwd())
    if test := current_run().scope.file:
        for project in projects_around(test):
            yield from _within(project)


def _within(project: Path) -> Iterator[Path]:
    return (project / folder for folder in ("", *CONTRACT_FOLDERS))


def program_at(path: Path) -> Program:
    return program_for(read_source(path))


class DeployedContract:
    """Calling a method is a transaction. Storage fields are read, and set, in place.

    It has `address` and `balance`, unless the contract gives those names to something else.
    """

    # Mangled, so that they hide no name of the contract's.
    __slots__ = ("__address", "__caller")
    __address: Address
    __caller: Caller

    def __init__(self, caller: Caller, address: Address) -> None:
        object.__setattr__(self, "_DeployedContract__caller", caller)
        object.__setattr__(self, "_DeployedContract__address", address)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_DeployedContract__"):
            raise AttributeError(name)
        caller, address = self.__caller, self.__address
        cls = caller.contract_class(address)
        member = getattr(cls, name, _ABSENT)
        if name[:2] == "__":
            if name in (RECEIVE, FALLBACK) and access_of(member):
                return _Method(_call_hook, caller, address, name)
            raise AttributeError(name)
        if member is _ABSENT and (name[:1] == "_" or not access_of(getattr(cls, FALLBACK))):
            raise AttributeError(no_such_method(cls, name))
        # The chain refuses a private method when it is called, and so do we.
        if member is _ABSENT or callable(member):
            return _Method(caller.call, address, name)
        if isinstance(member, Field):
            return getattr(caller.storage_of(address), name)
        if member is vars(Contract)["address"]:
            return address
        return caller.read_attribute(address, name)

    def __setattr__(self, name: str, value: Any) -> None:
        storage = self.__caller.storage_of(self.__address)
        fields = type(storage).__layout__.fields
        if name not in fields:
            raise AttributeError(
                f"{type(storage).__name__} has no storage field {name!r}, and nothing else lasts "
                f"until the next call.{did_you_mean(name, fields)}"
            )
        setattr(storage, name, value)

    @property
    def as_bytes(self) -> bytes:
        """Lets the contract stand for its address in cheatcodes."""
        return self.__address.as_bytes

    def __dir__(self) -> list[str]:
        return [
            name for name in dir(self.__caller.contract_class(self.__address)) if name[:2] != "__"
        ]

    def __repr__(self) -> str:
        return f"<contract at {self.__address.as_hex}>"


_ABSENT = object()


class _Method(partial[Any]):
    def __repr__(self) -> str:
        """pytest prints this in every failed assertion about a call."""
        return str(self.args[-1])


def _call_hook(caller: Caller, address: Address, hook: str, /, *args: Any) -> Any:
    """Send the transaction that the chain would route to this hook."""
    if hook == FALLBACK:
        method, arguments, named = args
        return caller.call(address, method or None, *arguments, **named)
    return caller.call(address, None, *args)
