"""Contracts in the sandbox as the search sees them, and its steps as lines of a test."""

import functools
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import UnionType
from typing import NamedTuple

from pytoniq_core import Address, Cell

from chainjig.core.errors import ChainjigError, InputError, UnsupportedError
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
from chainjig.explore.memory import Memory
from chainjig.explore.script import Script, attribute, keywords
from chainjig.explore.steps import senders_among
from chainjig.explore.values import Accounts, Payments
from chainjig.fuzz.generators import Choice, Generator
from chainjig.ton.abi import types as t
from chainjig.ton.abi.generators import SearchGenerators
from chainjig.ton.abi.packing import key_in, valid_number
from chainjig.ton.abi.unpacking import unpack
from chainjig.ton.abi.values import Member, Struct, Variant
from chainjig.ton.cells.bridge import Key, address_of, as_address, as_cell, key_of, raw_address
from chainjig.ton.cells.raw import CellError
from chainjig.ton.sandbox.accounts import (
    DEFAULT_VALUE,
    Account,
    Contract,
    Treasury,
    body_cell,
)
from chainjig.ton.sandbox.chain import Sandbox, harness_of
from chainjig.ton.sandbox.directory import Label
from chainjig.ton.sandbox.execution import EndlessCascade, ExternalRejected, TransactionFailed
from chainjig.ton.sandbox.layouts import AccountState
from chainjig.ton.sandbox.network import Snapshot, Trace, failure_of
from chainjig.ton.sandbox.transactions import Delivery, Transaction, cause_of, facts_of
from chainjig.ton.tvm import log
from chainjig.ton.tvm.emulator import LOG_WITH_STACKS
from chainjig.ton.units import from_nano, to_nano

BODY = "body"
#: The step that sends a message with no body.
PLAIN = "plain"
#: An address where no contract is, so that what is sent there bounces.
_NOBODY = "nobody"
_LAST_SECOND = 2**32 - 1
#: In base64. Reading a larger account after each step would cost more than the step.
_LARGEST_READ = 16_000
_MOST_READ, _MOST_RERUN, _MOST_CONTRACTS = 40, 3, 8
_LONGEST_TEXT = 100
_Fields = dict[str, Callable[[], Generator]]
#: A place in storage, and its value.
_Stored = tuple[Hashable, object]
_TON = 10**9
#: A treasury can send this in every step of a long sequence.
_MOST_SENT = 10_000 * _TON
_ROUND_VALUES = (DEFAULT_VALUE, *(_TON * times for times in (1, 2, 5, 10, 100, 1000)))


class Sending(NamedTuple):
    """The `detail` of a method that sends a message."""

    contract: Contract
    #: None where the body is given whole.
    kind: t.StructType | None
    is_external: bool


class Speller:
    def __init__(self, script: Script, ton: Sandbox, made: dict[Key, str]) -> None:
        """`made` names the treasuries that the test may lack."""
        self._script, self._directory, self._made = script, harness_of(ton).network.directory, made
        self._ton = script.fixture("ton", lambda thing: thing is ton)

    def step(
        self, method: Method, fields: dict[str, object], sender: object, effect: Effect
    ) -> None:
        script, ton = self._script, self._ton
        # Making one takes a block, and the campaign made them all before its first step.
        for name in self._made.values():
            script.declare(name, f"{ton}.treasury({name!r})")
        if not isinstance(method.detail, Sending):
            script.lines.append(f"{ton}.now += {fields[SECONDS]!r}")
            return
        contract, kind, is_external = method.detail
        fields = {name: part for name, part in fields.items() if name != SENDER}
        value = fields.pop(VALUE, DEFAULT_VALUE)
        target = script.find(lambda thing: thing is contract) or str(self._find(Contract, contract))
        parts = [target]
        if kind is not None:
            spelt = {name: self._value(part) for name, part in fields.items()}
            maker = attribute(f"{target}.messages", kind.name)
            parts.append(f"{maker}({', '.join(keywords(spelt))})")
        elif fields[BODY] is not None:
            parts.append(self._value(fields[BODY]))
        if isinstance(value, int) and value != DEFAULT_VALUE:
            convert = script.find(lambda thing: thing is to_nano)
            convert = convert or script.imported("chainjig.ton", "to_nano")
            parts.append(f"value={convert}({from_nano(value)!r})")
        if effect.revert or effect.later:
            parts.append("check=False")
        if is_external:
            call = f"{ton}.send_external"
        elif isinstance(sender, Treasury):
            call = f"{self._treasury(sender)}.send"
        else:
            call, parts = f"{ton}.send_as", [self._value(sender), *parts]
        script.lines.append(f"{call}({', '.join(parts)})")

    def _find(self, kind: type | UnionType, account: Account | Address) -> str | None:
        return self._script.find(lambda thing: isinstance(thing, kind) and thing == account)

    def _treasury(self, account: Account) -> str:
        name, workchain = account.name, account.address.wc
        arguments = f"{name!r}, workchain={workchain}" if workchain else repr(name)
        expression = f"{self._ton}.treasury({arguments})"
        return self._find(Treasury, account) or self._script.declare(name, expression)

    def _value(self, value: object) -> str:
        return self._script.value(value, self._special, f"{self._ton}.now")

    def _special(self, value: object) -> str | None:
        script = self._script
        if isinstance(value, Account):
            if found := self._find(Account, value):
                return found
            if self._directory.is_treasury(key_of(value.address)):
                return self._treasury(value)
            value = value.address
        if isinstance(value, Address):
            found = self._find(Account | Address, value)
            return found or repr(raw_address(key_of(value)))
        if isinstance(value, Variant):
            make = script.imported("chainjig.ton", "Variant")
            return f"{make}({value.type!r}, {self._value(value.value)})"
        if isinstance(value, Member):
            return repr(value.name)
        if isinstance(value, Struct | Cell):
            # A dict would lose its kind, which a union or a whole body needs.
            return script.find(lambda thing: thing is value) or self._cell(as_cell(value))
        return None

    def _cell(self, cell: Cell) -> str:
        if cell.refs or cell.is_exotic:
            make = self._script.imported("chainjig.ton", "Cell")
            return f"{make}.one_from_boc({cell.to_boc().hex()!r})"
        size = len(cell.bits)
        stored = f".store_uint({int(cell.bits.to01(), 2)}, {size})" if size else ""
        return f"{self._script.imported('chainjig.ton', 'begin_cell')}(){stored}.end_cell()"


class _Values(Payments):
    """The TON that goes with a message. A round amount is simpler than the least that will do."""

    bisects = False

    def __init__(self) -> None:
        often = (*[DEFAULT_VALUE] * 3, *[_TON] * 4, 2 * _TON, 10 * _TON, 100 * _TON)
        super().__init__(_MOST_SENT, often, 0.75)

    def _any(self, dice: Memory) -> int:
        # A number from the contract is mostly an amount to pay, and the fees come on top.
        value = super()._any(dice)
        return value + dice.pick((0, 0, DEFAULT_VALUE)) if value > 10**6 else value + DEFAULT_VALUE

    def simpler(self, value: int) -> Iterator[int]:
        if value in _ROUND_VALUES:
            return iter(_ROUND_VALUES[: _ROUND_VALUES.index(value)])
        units = (10**digits for digits in range(len(str(value)) - 1, 0, -1))
        rounded = (value // unit * unit + up for unit in units if value % unit for up in (0, unit))
        return (amount for amount in (*_ROUND_VALUES, *rounded) if amount <= self.high)


class TonChain(Chain):
    default_calls = 3000
    cost_of_comparisons = 2
    faults = (ChainjigError, EndlessCascade, TransactionFailed)

    def __init__(
        self,
        targets: Sequence[Contract],
        senders: Sequence[object] | None = None,
        addresses: Sequence[object] | None = None,
    ) -> None:
        harness = harness_of(targets[0])
        if any(harness_of(target) is not harness for target in targets):
            raise InputError("The targets must all be in one sandbox.")
        self._ton, self._network = harness.sandbox, harness.network
        self._directory = self._network.directory
        if not self._network.is_idle:
            raise InputError("A cascade is under way. Finish its trace before exploring.")
        self._made: dict[Key, str] = {}
        self._last: Sequence[Delivery] = []
        self._known = AccountNames[Key, Account | Address]()
        self._known.add(0, _NOBODY, address_of(0))
        self.senders = self._know_all(self._usual_senders() if senders is None else senders)
        self._know_all(targets)
        codes = dict.fromkeys(target.compiled for target in targets)
        codes |= dict.fromkeys(self._directory.codes.values())
        builds = [code.compiled for code in codes if code.compiled]
        sources = [source for build in builds for source in build.parsed()]
        texts = [text for source in sources for text in source.strings()]
        numbers = dict.fromkeys(number for build in builds for number in build.numbers)
        self.constants = [*numbers, *(text for text in texts if 0 < len(text) <= _LONGEST_TEXT)]
        self.reads_time = (
            len(builds) < len(codes)
            or any("now" in source.words for source in sources)
            or any("NOW" in text.split() for text in texts)
        )
        keys = [key_of(target.address) for target in targets]
        self.stored = [value for key in keys for _, value in self._stored(key)]
        others = [address_of(key) for key, label in self._labels() if not label.is_treasury]
        known = [*map(self.account, self.senders), *targets, *others[:_MOST_CONTRACTS]]
        self.accounts = self._know_all(addresses or [*known, self.account(_NOBODY)])
        accounts = Accounts(self.accounts, self.account, learns=addresses is None)
        self._generators = SearchGenerators(accounts)
        self.methods = [step for target in dict.fromkeys(targets) for step in self._methods(target)]

    # Accounts

    def _labels(self) -> list[tuple[Key, Label]]:
        found = self._directory.labels.items()
        return sorted(found, key=lambda pair: (pair[1].name == "deployer", pair[1].name))

    def _usual_senders(self) -> list[Treasury]:
        ton, labels = self._ton, self._labels()
        keys = (key for key, label in labels if label.is_treasury)
        states = ((key, self._network.account(key).init) for key in keys)
        # A wallet's data is its id.
        found = [Treasury(ton, key, init.data.bits) for key, init in states if init and init.data]
        del found[_MOST_CONTRACTS:]
        for name in ("alice", "bob"):
            if len(found) < 3 and name not in (label.name for _, label in labels):
                found.append(treasury := ton.treasury(name))
                self._made[key_of(treasury.address)] = name
        return found

    def _know_all(self, accounts: Sequence[object]) -> list[str]:
        """An address depends on the code, so what the test has named goes by that name."""
        return self._known.add_all(map(self._entry, accounts))

    def _entry(self, account: object) -> tuple[Key, str, Account]:
        key = key_in("Each of `senders` and `addresses`", account)
        label = self._directory.labels.get(key)
        # A second account of one name has a part of its address added to it.
        name = re.sub(r"\(.*\.\..*\)$", "", label.name) if label else raw_address(key)
        return key, name, account if isinstance(account, Account) else Account(self._ton, key)

    def account(self, name: str) -> Account | Address:
        if (found := self._known.accounts.get(name) or as_address(name)) is None:
            raise ValueError(name)
        return found

    def name_of(self, value: object) -> str | None:
        if (address := as_address(value)) is None:
            return None
        return self._known.names.get(key := key_of(address)) or raw_address(key)

    # Methods

    def _methods(self, contract: Contract) -> Iterator[Method]:
        abi, owner = contract.compiled.abi, self._known.names[key_of(contract.address)]
        header: _Fields = {SENDER: functools.partial(senders_among, self.senders), VALUE: _Values}
        declared = [(kind, False) for kind in (abi.incoming if abi else ())]
        declared += [(kind, True) for kind in (abi.incoming_external if abi else ())]
        for kind, is_external in declared:
            is_both = is_external and (kind, False) in declared
            name = f"{kind.name} (external)" if is_both else kind.name
            fields = {} if is_external else dict(header)
            if isinstance(kind, t.StructType):
                for field in kind.fields:
                    drawn = self._generators.drawn_type(field)
                    fields[field.name] = functools.partial(self._generators.of, drawn)
                yield Method(owner, name, fields, Sending(contract, kind, is_external))
            else:
                fields[BODY] = functools.partial(_no_bodies, f"{kind} is not a struct")
                yield Method(owner, name, fields, Sending(contract, None, is_external))
        reason = "it has no ABI, or no `incomingMessages` in its `contract` declaration"
        header[BODY] = lambda: Choice([None]) if declared else _no_bodies(reason)
        yield Method(owner, PLAIN, header, Sending(contract, None, is_external=False), minor=True)

    # Steps

    def now(self) -> int:
        return self._ton.now

    def save(self) -> Snapshot:
        return self._network.snapshot()

    def restore(self, state: Snapshot) -> None:
        self._network.revert(state)

    @contextmanager
    def watching(self) -> Iterator[None]:
        network, was_locating = self._network, self._network.locating
        forget, network.locating = network.save_history(), True
        try:
            yield
        finally:
            network.locating = was_locating
            forget()

    def run(self, method: Method, fields: dict[str, object]) -> Effect:
        self._last = []
        if not isinstance(method.detail, Sending):
            then = self.now() + valid_number(SECONDS, t.INT, fields[SECONDS])
            if then > _LAST_SECOND:
                return Effect("the clock would pass its last second", changed=False)
            self._ton.now = then
            return Effect(reached=[method.name])
        start = self._starter(method.detail, fields)
        try:
            trace = start()
        except InputError as error:
            # The message is too large for a cell, or its sender has too little.
            return Effect(f"not sent: {re.sub(r'[0-9][0-9.,]*', '_', str(error))}", changed=False)
        try:
            first = trace.step()
        except ExternalRejected as rejection:
            self._last = [run for run in rejection.failed if isinstance(run, Delivery)]
            return Effect(cause_of(self._last[0]), changed=False, reached=self._reached())
        self._last = [first]
        # With its bounce, it would leave the sender poorer by the fees, and change nothing else.
        is_undone = not facts_of(first).computed and first.bounce and bool(first.sent)
        if not is_undone:
            is_treasury = self._directory.is_treasury
            runs = trace.finish().transactions
            self._last = [run for run in runs if not is_treasury(facts_of(run).to)]
        failed = [run for run in trace.transactions if not run.success]
        for run in failed:
            if run.missing_libraries:
                raise failure_of(trace, [run])
        why = cause_of(failed[0]) if failed else None
        if is_undone:
            return Effect(why, changed=False, reached=self._reached())
        keys = dict.fromkeys(facts.to for facts in map(facts_of, self._last) if facts.computed)
        written = [pair for key in keys for pair in self._stored(key)]
        seen = [Name(raw_address(key)) for key in keys if key not in self._known.names]
        revert, later = (None, why) if first.success else (why, None)
        return Effect(revert, reached=self._reached(), written=written, seen=seen, later=later)

    def _starter(self, sending: Sending, fields: dict[str, object]) -> Callable[[], Trace]:
        """Raises InputError for a value of the user's that is of the wrong type."""
        contract, kind, is_external = sending
        name, value = fields.pop(SENDER, None), valid_number(VALUE, t.COINS, fields.pop(VALUE, 0))
        if kind is None:
            body_cell(body := fields[BODY])
        else:
            body = kind.value_class(fields)
        if is_external:
            return functools.partial(self._ton.start_external, contract, body, check=False)
        sender = self._known.accounts[str(name)]
        if isinstance(sender, Treasury):
            return functools.partial(sender.start, contract, body, value=value, check=False)
        start = self._ton.start_as
        return functools.partial(start, sender, contract, body, value=value, check=False)

    def _reached(self) -> list[Hashable]:
        found: list[Hashable] = []
        for run in self._last:
            found += log.forks_taken(facts_of(run).log)
            if isinstance(run, Transaction) and not run.success:
                # A bounce that no code handles reaches nothing, and is still worth a look.
                found.append((found[-1] if found else None, run.skipped, run.action_code))
        return found

    def _stored(self, key: Key) -> list[_Stored]:
        text = self._network.state.accounts.get(key)
        init = AccountState.of(text).init if text and len(text) < _LARGEST_READ else None
        if init is None or init.data is None:
            return []
        label = self._directory.labels.get(key)
        code = label.code if label and label.code else self._directory.running(init.code)
        found: list[_Stored] = []
        if code and code.abi and code.abi.storage:
            with suppress(CellError, RecursionError):
                storage = unpack(code.abi.storage, init.data)
                self._flatten(storage, (self._known.names.get(key, code.name),), found)
        return found

    def _flatten(self, value: object, place: tuple[str, ...], found: list[_Stored]) -> None:
        if len(found) >= _MOST_READ:
            return
        if isinstance(value, Address):
            found.append((place, Name(str(self.name_of(value)))))
        elif isinstance(value, int | str):
            found.append((place, value if type(value) in (bool, str) else int(value)))
        elif isinstance(value, Struct):
            for name in value:
                self._flatten(value[name], (*place, name), found)
        elif isinstance(value, dict | list | tuple) and not isinstance(value, Variant):
            found.append(((*place, "size"), len(value)))
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                self._flatten(key, (*place, "key"), found)
                self._flatten(item, (*place, "item"), found)

    def comparisons(self) -> Sequence[tuple[Hashable, int, int]]:
        ran = [run for run in self._last if run.exit_code is not None][:_MOST_RERUN]
        rerun = self._network.emulator.run_transaction
        texts = (rerun(facts_of(run).job, LOG_WITH_STACKS).log for run in ran)
        return [found for text in texts for found in log.comparisons(text)]

    def advice(self, fault: Exception) -> str | None:
        if isinstance(fault, EndlessCascade):
            return None
        return "If that is no bug, narrow its `arguments`, or leave it out with `exclude`."

    def spell(
        self, script: Script, method: Method, fields: dict[str, object], effect: Effect
    ) -> None:
        sender = self._known.accounts.get(str(fields.get(SENDER)))
        Speller(script, self._ton, self._made).step(method, fields, sender, effect)


def _no_bodies(reason: str) -> Generator:
    raise UnsupportedError(reason)
