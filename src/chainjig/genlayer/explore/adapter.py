"""Direct-mode contracts, as the search sees them."""

import copy
import datetime
import functools
import inspect
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from chainjig.core.errors import ChainjigError, InputError, UnsupportedError
from chainjig.explore.adapter import SECONDS, SENDER, VALUE, Chain, Effect, Method, Name
from chainjig.explore.script import Script
from chainjig.explore.steps import senders_among
from chainjig.explore.values import Accounts, Payments
from chainjig.fuzz.generators import Generator
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.direct.failures import is_revert
from chainjig.genlayer.direct.settings import (
    address_bytes,
    name_of,
    to_address,
    to_amount,
)
from chainjig.genlayer.errors import MockNotFoundError, TimeLimitError
from chainjig.genlayer.explore.arguments import (
    DrawnFrom,
    constants_of,
    generator_for,
    made_addresses,
)
from chainjig.genlayer.explore.probes import Probes
from chainjig.genlayer.explore.spelling import HEX_ADDRESS, Speller, raw_address
from chainjig.genlayer.explore.states import State, States
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.calldata import detach
from chainjig.genlayer.sdk.clock import format_time, parse_time
from chainjig.genlayer.sdk.methods import access_of
from chainjig.genlayer.sdk.storage.cells import Region
from chainjig.genlayer.sdk.storage.key_index import KeyIndex
from chainjig.genlayer.sdk.wire import Call
from chainjig.genlayer.vm.dispatch import RECEIVE
from chainjig.genlayer.vm.transaction import Request

_PLAIN = frozenset({int, bool, str, bytes})
_SENDABLE = frozenset({int, bool, bytes, Address})
_MOST_WRITES, _MOST_STORED = 24, 200
_LEAVE_OUT = "or leave the method out with `exclude`."


class GenLayerChain(Chain):
    default_calls = 25_000
    faults = (ChainjigError,)
    timeouts = (TimeLimitError,)

    def __init__(self, targets: Sequence[Any], senders: Any = None, addresses: Any = None) -> None:
        self._caller = caller = targets[0]._DeployedContract__caller
        if any(one._DeployedContract__caller is not caller for one in targets):
            raise InputError("The targets must all be on one chain, deployed by one direct_vm.")
        self._ledger, self._settings = caller._ledger, caller._settings
        self._world, self._probes = self._ledger.world, Probes()
        self._states, self._is_watching = States(self._ledger, self._settings), False
        self._speller = Speller(caller, self.account)
        self._compared: list[tuple[int, Any, Any]] = []
        self._names: dict[bytes, str] = {}
        self._addresses: dict[str, Address] = {}
        contracts = [self._know(account.address) for account in self._world.accounts.values()]
        if senders is None:
            senders = [self._settings.caller.address, *map(address_bytes, ("alice", "bob"))]
        self.senders = self._know_all(senders, "A sender")
        programs = dict.fromkeys(account.program for account in self._world.accounts.values())
        self.constants = [value for program in programs for value in constants_of(program)]
        self.stored = [
            plain
            for account in self._world.accounts.values()
            for plain in self._held(account.fields)
        ]
        self._converted = {name for program in programs for name in made_addresses(program)}
        self.reads_time = any(b"time" in program.code for program in programs)
        written = [one for one in self.constants if type(one) is str and HEX_ADDRESS.fullmatch(one)]
        self.accounts = self._know_all(
            [*map(self.account, self.senders + contracts), bytes(20), *written]
            if addresses is None
            else addresses,
            "Each of `addresses`",
        )
        self._accounts = Accounts(self.accounts, self.account, learns=addresses is None)
        wanted = dict.fromkeys(to_address(one, "A target") for one in targets)
        self.methods = [method for address in wanted for method in self._methods(address)]
        self._fields = {
            id(one.fields): self._names[raw] for raw, one in self._world.accounts.items()
        }

    # Accounts

    def _know_all(self, accounts: Sequence[Any], role: str) -> list[str]:
        return list(dict.fromkeys(self._know(to_address(one, role)) for one in accounts))

    def _know(self, address: Address) -> str:
        """A contract's address depends on where the project lies, so it goes by its class."""
        raw = address.as_bytes
        if raw not in self._names:
            name = name_of(raw) or address.as_hex
            if raw in self._world.accounts:
                name = first = self._caller.contract_class(address).__name__
                twin = 1
                while name in self._addresses:
                    name = f"{first}#{(twin := twin + 1)}"
            self._names[raw], self._addresses[name] = name, address
        return self._names[raw]

    def account(self, name: str) -> Address:
        if name in self._addresses:
            return self._addresses[name]
        if not HEX_ADDRESS.fullmatch(name):
            raise ValueError(name)
        return Address(name)

    def name_of(self, value: Any) -> str | None:
        raw = raw_address(value)
        return None if raw is None else self._names.get(raw) or f"0x{raw.hex()}"

    def _plain(self, value: Any) -> Any:
        return Name(str(self.name_of(value))) if type(value) is Address else value

    def _held(self, region: Region) -> list[Any]:
        found: list[Any] = []
        pending: list[Any] = [region]
        for holder in pending:
            for value in holder.values() if isinstance(holder, dict) else holder:
                if len(found) + len(pending) > _MOST_STORED:
                    return found
                if isinstance(value, Region | tuple | KeyIndex):
                    pending.append(value)
                elif type(value) in _PLAIN or type(value) is Address:
                    found.append(self._plain(value))
        return found

    # Methods

    def _methods(self, address: Address) -> Iterator[Method]:
        # Its annotations may name the module's globals, which the first execution still has.
        cls = self._caller.contract_class(address)
        for name, function in inspect.getmembers(cls, inspect.isfunction):
            access = access_of(function)
            if access is None or access.readonly or (name.startswith("__") and name != RECEIVE):
                continue
            fields: dict[str, Any] = {SENDER: functools.partial(senders_among, self.senders)}
            if access.payable:
                fields[VALUE] = functools.partial(Payments, 2**128, (1, 100, 10**18), 0.2)
            positional = []
            for parameter in list(inspect.signature(function).parameters.values())[1:]:
                if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                    fields[parameter.name] = functools.partial(self._kind, function, parameter)
                    positional += [parameter.name] * (parameter.kind is not parameter.KEYWORD_ONLY)
            yield Method(self._know(address), name, fields, (address, positional))

    def _kind(self, function: Any, parameter: inspect.Parameter) -> Generator:
        try:
            signature = inspect.signature(function, eval_str=True)
            annotation = signature.parameters[parameter.name].annotation
            context = DrawnFrom(
                self._accounts, self._converted, inspect.unwrap(function).__globals__
            )
            return generator_for(annotation, parameter.name, context)
        except (NameError, AttributeError) as error:
            raise UnsupportedError(f"its annotations cannot be read ({error})") from None

    # Steps

    def now(self) -> int:
        return _unix_time(self._settings.time)

    def save(self) -> State:
        return self._states.save()

    def restore(self, state: State) -> None:
        self._states.restore(state)

    @contextmanager
    def watching(self) -> Iterator[None]:
        ledger = self._ledger
        history, ledger.history = ledger.history, copy.copy(ledger.history)
        vars(ledger.history).update({key: copy.copy(part) for key, part in vars(history).items()})
        self._is_watching = True
        try:
            with self._probes:
                self._attach_probes()
                yield
        finally:
            ledger.history, self._is_watching = history, False

    def _attach_probes(self) -> None:
        for account in self._world.accounts.values():
            self._probes.attach(account.program)

    def run(self, method: Method, fields: dict[str, Any]) -> Effect:
        settings, ledger, probes = self._settings, self._ledger, self._probes
        probes.clear()
        if method.detail is None:
            later = parse_time(settings.time) + datetime.timedelta(seconds=fields[SECONDS])
            settings.time, self._compared = format_time(later), []
            return Effect(reached=[method.name])
        (address, positional), entries = method.detail, self._world.journal.entries
        mark, sent = len(entries), len(ledger.events) + len(ledger.messages)
        sender, value = self._addresses[fields.pop(SENDER)], fields.pop(VALUE, 0)
        args = [fields.pop(name) for name in positional]
        name = None if method.name == RECEIVE else method.name
        # As `Caller.call` would under a prank, less the look-ups that a known method does not need.
        call = Call(name, args, fields)
        if fields or not _SENDABLE.issuperset(map(type, args)):
            call = Call(name, detach(args), detach(fields))
        origin = settings.origin.address if settings.origin else sender
        value = value and to_amount(value, VALUE)
        request = Request(address, call, sender, origin, value, settings.time, settings.chain_id)
        settings.value = 0
        result = failure = reported = None
        try:
            result = ledger.submit(request)
        except Exception as error:
            if not is_revert(error):
                raise
            failure, reported = _reason(error)
            if self._is_watching:
                # Its frames hold it, and such cycles would keep the garbage collector busy.
                error.__traceback__ = None
        # The invariant's calls pass the probes too.
        reached, near, self._compared = list(probes.reached), probes.near, probes.compared
        probes.clear()
        changes = entries[mark:]
        if len(ledger.events) + len(ledger.messages) == sent and (not changes or _is_idle(changes)):
            return Effect(failure, False, reached, near=near)
        if self._is_watching and len(ledger.messages):
            self._attach_probes()
        written, seen = self._read(method.name, changes[:_MOST_WRITES])
        if result is not None:
            seen += map(self._plain, result.values() if isinstance(result, dict) else [result])
        return Effect(None, True, reached, written, seen, near, failure, reported)

    def _read(self, method: str, changes: list[Any]) -> tuple[list[Any], list[Any]]:
        """A field is known by its position. An item of a container, by which write it was."""
        written: list[tuple[Hashable, Any]] = []
        seen = []
        for table, key, _ in changes:
            if type(table) is Region:
                if isinstance(value := table.get(key), tuple):
                    # A map's own cell, which has its size.
                    value = getattr(value, "size", None)
                if type(value) in _PLAIN or type(value := self._plain(value)) is Name:
                    owner = self._fields.get(id(table))
                    written.append(((owner, key) if owner else (method, len(written)), value))
            elif type(table) is KeyIndex:
                seen.append(self._plain(key))
            elif table is self._world.balances:
                seen.append(table[key])
        return written, seen

    def comparisons(self) -> Sequence[tuple[Hashable, Any, Any]]:
        return self._compared

    def advice(self, fault: Exception) -> str | None:
        if isinstance(fault, MockNotFoundError):
            return f"Mock all that it may ask, narrow its `arguments`, {_LEAVE_OUT}"
        if isinstance(fault, UnsupportedError | InputError | TimeLimitError):
            return f"If that is no bug, narrow its `arguments`, {_LEAVE_OUT}"
        return None

    def spell(self, script: Script, method: Method, fields: dict[str, Any], effect: Effect) -> None:
        self._speller.step(script, method, fields, effect)

    def end_script(self, script: Script) -> None:
        self._speller.end(script)


def _is_idle(changes: list[Any]) -> bool:
    """Whether they leave all as it was, as writing what a field already holds does."""
    for table, key, before in changes:
        now = table.get(key, None)
        if type(now) is not type(before) or type(now) not in _PLAIN or now != before:
            return False
    return True


def _reason(error: Exception) -> tuple[str, str]:
    """For the summary, and as the chain reports it."""
    reported, unmocked = error.__revert__[:2]  # type: ignore[attr-defined]
    is_crash = type(error).__name__ != "UserError"
    return _worded(
        f"{type(error).__name__}: {error}" if is_crash else reported, not unmocked
    ), reported


@functools.lru_cache(maxsize=1024)
def _worded(text: str, all_mocked: bool) -> str:
    # Without its values, so that one reason is counted as one.
    text = (
        re.sub(r"\b0x[0-9a-fA-F]+|-?\b\d+\b|(?<!\w)'[^']*'(?![:\w])", "_", redact(text[:200]))
        or "UserError"
    )
    return text if all_mocked else f"after a URL with no mock, {text}"


@functools.lru_cache(maxsize=256)
def _unix_time(text: str) -> int:
    return int(parse_time(text).timestamp())
