"""Direct-mode contracts, as the search sees them."""

import copy
import datetime
import functools
import inspect
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from chainjig.core.errors import ChainjigError, InputError, UnsupportedError
from chainjig.core.tracebacks import entries, is_ours
from chainjig.explore.adapter import (
    SECONDS,
    SENDER,
    VALUE,
    AccountNames,
    Chain,
    Effect,
    Method,
    Name,
)
from chainjig.explore.script import Script
from chainjig.explore.steps import senders_among
from chainjig.explore.values import Accounts, Payments, could_draw
from chainjig.fuzz.generators import Generator
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.direct.caller import DeployedContract
from chainjig.genlayer.direct.ledger import SavedChain, revert_of, unsalted_address
from chainjig.genlayer.direct.settings import NAMES, address_bytes, to_address, to_amount
from chainjig.genlayer.errors import MockNotFoundError, TimeLimitError
from chainjig.genlayer.explore import arguments
from chainjig.genlayer.explore.probes import Probes
from chainjig.genlayer.explore.spelling import HEX_ADDRESS, Speller, raw_address
from chainjig.genlayer.sdk.address import Address, salted_address
from chainjig.genlayer.sdk.calldata import detach
from chainjig.genlayer.sdk.clock import format_time, parse_time
from chainjig.genlayer.sdk.methods import access_of
from chainjig.genlayer.sdk.results import text_of
from chainjig.genlayer.sdk.storage.cells import Change, Region
from chainjig.genlayer.sdk.storage.tree_map import KeyIndex
from chainjig.genlayer.sdk.wire import Call
from chainjig.genlayer.vm.dispatch import RECEIVE
from chainjig.genlayer.vm.execution import ENGINE_LOCK
from chainjig.genlayer.vm.transaction import Request

_PLAIN = frozenset({int, bool, str, bytes})
_WRITTEN = _PLAIN | {Name}
_SENDABLE = frozenset({int, bool, bytes, Address})
_MOST_WRITES, _MOST_STORED = 24, 200
_VALUES = re.compile(r"\b0x[0-9a-fA-F]+|-?\b\d+\b|(?<!\w)'[^']*'(?![:\w])")
_LEAVE_OUT = "or leave the method out with `exclude`."
#: The name of a contract that another deploys during a sequence. Its address follows from this.
_OFFSPRING = re.compile(r"(.+)/(salt|message) (\d{1,78})")


class GenLayerChain(Chain):
    """A direct-mode chain for `explore`, which calls the public write methods of `targets`."""

    default_calls = 25_000
    faults = (ChainjigError,)
    timeouts = (TimeLimitError,)

    def __init__(
        self,
        targets: Sequence[DeployedContract],
        senders: Sequence[object] | None = None,
        addresses: Sequence[object] | None = None,
    ) -> None:
        self._caller = caller = targets[0].__caller__
        if any(target.__caller__ is not caller for target in targets):
            raise InputError("The targets must all be on one chain, deployed by one direct_vm.")
        self._ledger, self._world = caller.ledger, caller.ledger.world
        self._probes, self._is_watching = Probes(), False
        #: The first wording of each kind of crash, as its message may differ in every call.
        self._crashes: dict[Hashable, str] = {}
        self._speller = Speller(caller, self.account)
        self._compared: list[tuple[int, object, object]] = []
        self._known: AccountNames[bytes, Address] = AccountNames()
        deployed = list(self._world.accounts.values())
        #: Each contract's name, by the text of its address.
        self._contracts = {
            found.address.as_hex: Name(self._know(found.address)) for found in deployed
        }
        self._fields = {id(found.fields): self._know(found.address) for found in deployed}
        if senders is None:
            senders = [caller.ledger.settings.caller.address, *map(address_bytes, ("alice", "bob"))]
        self.senders = self._know_all(senders, "A sender")
        programs = dict.fromkeys(account.program for account in deployed)
        self.constants = [
            value for program in programs for value in arguments.constants_of(program)
        ]
        self.stored = [plain for account in deployed for plain in self._held(account.fields)]
        self._converted = {
            name for program in programs for name in arguments.made_addresses(program)
        }
        self.reads_time = any(b"time" in program.code for program in programs)
        texts = (constant for constant in self.constants if type(constant) is str)
        usual = [*senders, *deployed, bytes(20), *filter(HEX_ADDRESS.fullmatch, texts)]
        self.accounts = self._know_all(addresses or usual, "Each of `addresses`")
        self._accounts = Accounts(self.accounts, self.account, learns=addresses is None)
        wanted = dict.fromkeys(target.__address__ for target in targets)
        self.methods = [method for address in wanted for method in self._methods(address)]

    # A contract's address depends on where the project lies, so each account goes by a name.

    def _know_all(self, accounts: Sequence[object], role: str) -> list[str]:
        return list(dict.fromkeys(self._know(to_address(given, role)) for given in accounts))

    def _know(self, address: Address) -> str:
        name = NAMES.get(address.as_bytes) or address.as_hex
        if address.as_bytes in self._world.accounts:
            name = self._caller.contract_class(address).__name__
        return self._known.add(address.as_bytes, name, address)

    def _know_offspring(self, start: int) -> None:
        """Name and probe the contracts that the messages from this position on have deployed."""
        for position in range(start, len(self._world.messages)):
            sent = self._world.messages[position]
            if sent.kind == "deploy" and sent.to is not None:
                origin = f"salt {sent.salt_nonce}" if sent.salt_nonce else f"message {position}"
                name = f"{self.name_of(sent.sender)}/{origin}"
                name = self._known.add(sent.to.as_bytes, name, sent.to)
                self._contracts[sent.to.as_hex] = Name(name)
                self._attach_probes()

    def account(self, name: str) -> Address:
        """Give the address that a name stands for, or raise ValueError."""
        if name in self._known.accounts:
            return self._known.accounts[name]
        if HEX_ADDRESS.fullmatch(name):
            return Address(name)
        offspring = _OFFSPRING.fullmatch(name)
        if offspring is None or (number := int(offspring[3])) >= 2**256:
            raise ValueError(name)
        if offspring[2] == "message":
            return unsalted_address(self.account(offspring[1]), number)
        return salted_address(self.account(offspring[1]), number, self._ledger.settings.chain_id)

    def name_of(self, value: object) -> str | None:
        """Give the name of an address in any of its forms, or None if the value is no address."""
        raw = raw_address(value)
        return None if raw is None else self._known.names.get(raw) or f"0x{raw.hex()}"

    def _account_in(self, value: object) -> Name | None:
        name = self._known.names.get(raw_address(value) or b"")
        return Name(name) if name and could_draw(self._accounts, Name(name)) else None

    def _plain(self, value: object) -> object:
        if type(value) is Address:
            return Name(str(self.name_of(value)))
        return self._contracts.get(value, value) if type(value) is str else value

    def _held(self, region: Region) -> list[object]:
        found: list[object] = []
        pending: list[Region | tuple[object, ...] | KeyIndex] = [region]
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
            fields: dict[str, Callable[[], Generator]] = {}
            fields[SENDER] = functools.partial(senders_among, self.senders)
            if access.payable:
                fields[VALUE] = functools.partial(Payments, 2**128, (1, 100, 10**18), 0.2)
            positional = []
            for parameter in list(inspect.signature(function).parameters.values())[1:]:
                if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                    fields[parameter.name] = functools.partial(self._kind, function, parameter)
                    if parameter.kind is not parameter.KEYWORD_ONLY:
                        positional.append(parameter.name)
            yield Method(self._know(address), name, fields, (address, positional))

    def _kind(self, function: Callable[..., object], parameter: inspect.Parameter) -> Generator:
        try:
            signature = inspect.signature(function, eval_str=True)
            annotation = signature.parameters[parameter.name].annotation
            names = inspect.unwrap(function).__globals__
            context = arguments.DrawnFrom(self._accounts, self._converted, names, self._account_in)
            return arguments.generator_for(annotation, parameter.name, context)
        except (NameError, AttributeError) as error:
            raise UnsupportedError(f"its annotations cannot be read ({error})") from None

    # Steps

    def now(self) -> int:
        """Give the chain's time, in Unix seconds."""
        return _unix_time(self._ledger.settings.time)

    def save(self) -> SavedChain:
        """Save the chain's state."""
        return self._ledger.save()

    def restore(self, state: SavedChain) -> None:
        """Go back to a saved state."""
        self._ledger.restore(state)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Run the contracts with probes, and keep the search's calls out of the test's history."""
        ledger = self._ledger
        history = ledger.history
        ledger.history, self._is_watching = copy.copy(history), True
        try:
            with self._probes:
                self._attach_probes()
                yield
        finally:
            ledger.history, self._is_watching = history, False

    def _attach_probes(self) -> None:
        if self._is_watching:
            for account in self._world.accounts.values():
                self._probes.attach(account.program)

    def run(self, method: Method, fields: dict[str, object]) -> Effect:
        """Take one step, a call or a wait, and give what it reached and changed."""
        ledger, world, probes = self._ledger, self._world, self._probes
        probes.clear()
        if method.detail is None:
            wait = datetime.timedelta(seconds=to_amount(fields[SECONDS], SECONDS))
            later = format_time(parse_time(ledger.settings.time) + wait)
            ledger.settings.time, self._compared = later, []
            return Effect(reached=[method.name])
        request = self._request(method, fields)
        mark, sent = len(world.journal.entries), len(world.messages)
        result = failure = reported = None
        crash = None
        try:
            with ENGINE_LOCK:
                result = ledger.submit(request)
        except Exception as error:
            if (revert := revert_of(error)) is None:
                raise
            reason = reported = revert.reported
            is_crash = type(error).__name__ != "UserError"
            if is_crash:
                reason = f"{type(error).__name__}: {text_of(error)}".removesuffix(": ")
            failure = _worded(reason[:1000], all_mocked=not revert.unmocked)
            if is_crash:
                failure = crash = self._word_crash(error, failure)
            if self._is_watching:
                # Its frames hold it, and such cycles would keep the garbage collector busy.
                error.__traceback__ = None
        # The invariant's calls pass the probes too.
        reached, near, self._compared = list(probes.reached), probes.near, probes.compared
        probes.clear()
        changes = world.journal.entries[mark:]
        if world.blocks:
            logs = id(world.blocks), id(world.changes)
            changes = [change for change in changes if id(change[0]) not in logs]
        crashes = [crash] if crash else []
        if not changes or _is_idle(changes):
            return Effect(
                failure,
                changed=False,
                reached=reached,
                near=near,
                ignored=not failure,
                crashes=crashes,
            )
        if failure and len(world.messages) == sent:
            # The call itself reverted, and the contract has kept its value.
            detail = reported, sent
            return Effect(
                failure, changed=True, reached=reached, near=near, detail=detail, crashes=crashes
            )
        if world.messages:
            self._know_offspring(sent)
        written, seen = self._read(method.name, changes[:_MOST_WRITES])
        if result is not None:
            seen += map(self._plain, result.values() if isinstance(result, dict) else [result])
        return Effect(
            changed=True,
            reached=reached,
            written=written,
            seen=seen,
            near=near,
            later=failure,
            detail=(reported, len(world.messages)),
            crashes=[f"later, {crash}"] if crash else [],
        )

    def _word_crash(self, error: Exception, wording: str) -> str:
        """Give the first wording of this kind of crash, with its line.

        A kind is a type and the last two lines that ran, as many guards may share one helper.
        """
        trail = [entry for entry in entries(error.__traceback__) if not is_ours(entry)]
        lines = [(entry.tb_frame.f_code.co_filename, entry.tb_lineno) for entry in trail[-2:]]
        kind = type(error).__name__, *lines
        if kind not in self._crashes:
            # The table cuts long words, so the line comes before the error's text.
            if lines:
                name, colon, text = wording.partition(": ")
                wording = f"{name}: {Path(lines[-1][0]).name}:{lines[-1][1]}{colon}{text}"
            self._crashes[kind] = wording
        return self._crashes[kind]

    def _request(self, method: Method, fields: dict[str, object]) -> Request:
        """Build what `Caller.call` would under a prank, with none of its look-ups."""
        (address, positional), settings = method.detail, self._ledger.settings
        sender, value = self._known.accounts[str(fields.pop(SENDER))], fields.pop(VALUE, 0)
        args = [fields.pop(name) for name in positional]
        if fields or not _SENDABLE.issuperset(map(type, args)):
            args, fields = detach(args), detach(fields)
        call = Call(None if method.name == RECEIVE else method.name, args, fields)
        origin = settings.origin.address if settings.origin else sender
        settings.value = 0
        amount = to_amount(value, VALUE) if value else 0
        return Request(address, call, sender, origin, amount, settings.time, settings.chain_id)

    def _read(
        self, method: str, changes: list[Change]
    ) -> tuple[list[tuple[Hashable, object]], list[object]]:
        """Give what was written and seen. A field goes by its position, an item by its write's."""
        written: list[tuple[Hashable, object]] = []
        seen: list[object] = []
        for table, key, _ in changes:
            if type(table) is Region:
                if isinstance(value := table.get(key), tuple):
                    # This is a map's own cell, which has its size.
                    value = getattr(value, "size", None)
                if type(value) is not int:
                    value = self._plain(value)
                if type(value) in _WRITTEN:
                    owner = self._fields.get(id(table))
                    written.append(((owner, key) if owner else (method, len(written)), value))
            elif type(table) is KeyIndex:
                seen.append(self._plain(key))
            elif table is self._world.balances:
                seen.append(table.get(key, 0))
        return written, seen

    def comparisons(self) -> Sequence[tuple[Hashable, object, object]]:
        """Give the site and the two sides of each comparison that the last call made."""
        return self._compared

    def advice(self, fault: Exception) -> str | None:
        """Tell the user how to get past a fault that stopped the search, or give None."""
        if isinstance(fault, MockNotFoundError):
            return f"Mock all that it may ask, narrow its `arguments`, {_LEAVE_OUT}"
        if isinstance(fault, UnsupportedError | InputError | TimeLimitError):
            return f"If that is no bug, narrow its `arguments`, {_LEAVE_OUT}"
        return None

    def spell(
        self, script: Script, method: Method, fields: dict[str, object], effect: Effect
    ) -> None:
        """Add the lines that take one step to a printed test."""
        self._speller.step(script, method, fields, effect)

    def end_script(self, script: Script) -> None:
        """Add the lines that a printed test needs after its last step."""
        self._speller.end(script)


def _is_idle(changes: list[Change]) -> bool:
    """Tell whether changes leave all as it was, as writing what a field already holds does."""
    for table, key, before in changes:
        now = table.get(key, None)
        if type(now) is not type(before) or type(now) not in _PLAIN or now != before:
            return False
    return True


@functools.lru_cache(maxsize=1024)
def _worded(reason: str, *, all_mocked: bool) -> str:
    """Word a revert for the summary: without its values, so that one reason is counted as one."""
    text = _VALUES.sub("_", redact(reason)[:200]) or "UserError"
    return text if all_mocked else f"after a URL with no mock, {text}"


@functools.lru_cache(maxsize=256)
def _unix_time(text: str) -> int:
    return int(parse_time(text).timestamp())
