"""Contracts in the sandbox as the search sees them."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress

from pytoniq_core import Address

from chainjig.core.errors import ChainjigError, InputError
from chainjig.explore.adapter import (
    PAUSE,
    SECONDS,
    SENDER,
    VALUE,
    WARP,
    AccountNames,
    Chain,
    Effect,
    Method,
    Name,
)
from chainjig.explore.memory import MINUTE, YEAR
from chainjig.explore.script import Script
from chainjig.explore.values import Accounts
from chainjig.ton.abi import types as t
from chainjig.ton.abi.generators import SearchGenerators
from chainjig.ton.abi.packing import checked_fields, key_in, valid_number
from chainjig.ton.abi.unpacking import unpack
from chainjig.ton.abi.values import Struct, Variant, naming
from chainjig.ton.cells.bridge import Key, address_of, as_address, key_of, raw_address
from chainjig.ton.cells.raw import CellError
from chainjig.ton.explore import outcomes
from chainjig.ton.explore.methods import MESSAGE, REST, can_resend, delivery_method, methods_of
from chainjig.ton.explore.overlap import Moves, Resent
from chainjig.ton.explore.spelling import BODY, BOUNCE, Sending, Speller
from chainjig.ton.sandbox.accounts import Account, Contract, Treasury, body_cell, init_of
from chainjig.ton.sandbox.cascade import Trace, failure_of
from chainjig.ton.sandbox.chain import harness_of
from chainjig.ton.sandbox.directory import Label
from chainjig.ton.sandbox.execution import EndlessCascade, ExternalRejected, TransactionFailed
from chainjig.ton.sandbox.network import Snapshot
from chainjig.ton.sandbox.transactions import Delivery, Transaction, facts_of, receiver_of
from chainjig.ton.tvm import log
from chainjig.ton.tvm.emulator import LOG_WITH_STACKS

_COUNT = t.integer(32)
_IMPOSSIBLE = Effect(changed=False, ignored=True)
#: An address where no contract is, so that what is sent there bounces.
_NOBODY = "nobody"
_LAST_SECOND = 2**32 - 1
_MOST_READ, _MOST_RERUN, _MOST_CONTRACTS = 40, 3, 8
_LONGEST_TEXT = 100
#: A place in storage, and its value.
_Stored = tuple[Hashable, object]


class TonChain(Chain):
    """The search's adapter for some contracts of one sandbox."""

    default_calls = 3000
    cost_of_comparisons = 2
    #: The rent that TON's standard contracts keep in hand.
    seconds_of_rent = 5 * YEAR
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
        self._causes = outcomes.Causes()
        self._made: dict[Key, str] = {}
        self._last: Sequence[Delivery] = []
        #: The deliveries of the last step, and those that ended its cascades for the invariants.
        self._moves, self._ending = Moves(self._network), Moves(self._network)
        self._speller: tuple[Script, Speller] | None = None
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
        generators = SearchGenerators(accounts)
        self.methods = []
        for target in dict.fromkeys(targets):
            owner = self._known.names[key_of(target.address)]
            self.methods += methods_of(target, owner, self.senders, generators)
        self.methods.append(delivery_method())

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
                treasury = ton.treasury(name)
                found.append(treasury)
                self._made[key_of(treasury.address)] = name
        return found

    def _know_all(self, accounts: Sequence[object]) -> list[str]:
        """Give the names of some accounts, and remember them.

        An address depends on the code, so what the test has named goes by that name.
        """
        return self._known.add_all(map(self._entry, accounts))

    def _entry(self, account: object) -> tuple[Key, str, Account]:
        key = key_in("Each of `senders` and `addresses`", account)
        label = self._directory.labels.get(key)
        # A second account of one name has a part of its address added to it.
        name = re.sub(r"\(.*\.\..*\)$", "", label.name) if label else raw_address(key)
        return key, name, account if isinstance(account, Account) else Account(self._ton, key)

    def account(self, name: str) -> Account | Address:
        """Give the account of a name or of an address. Raises ValueError for any other text."""
        if (found := self._known.accounts.get(name) or as_address(name)) is None:
            raise ValueError(name)
        return found

    def name_of(self, value: object) -> str | None:
        """Give the name or the raw address of an account, or None for any other value."""
        if (address := as_address(value)) is None:
            return None
        return self._known.names.get(key := key_of(address)) or raw_address(key)

    # Methods

    def for_function(self, method: Method, fields: dict[str, object]) -> dict[str, object]:
        """Give a step's fields as the user's function gets them.

        A nested struct comes as a struct, so that it can be signed.
        """
        fields = {name: part for name, part in fields.items() if name not in (PAUSE, BOUNCE)}
        if isinstance(method.detail, Sending) and (kind := method.detail.kind):
            known = [field for field in kind.fields if field.name in fields]
            with naming(kind.name):
                given = {field.name: fields[field.name] for field in known}
                fields |= checked_fields(known, given, kind.name)
        return super().for_function(method, fields)

    # Steps

    def now(self) -> int:
        """Give the chain's Unix time."""
        return self._ton.now

    def save(self) -> Snapshot:
        """Give the present state, with the cascades that are paused."""
        return self._network.snapshot()

    def restore(self, state: Snapshot) -> None:
        """Go back to a saved state."""
        self._network.revert(state)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keep logs with places in this block, and leave its steps out of the test's history."""
        network, was_locating = self._network, self._network.locating
        forget, network.locating = network.save_history(), True
        try:
            yield
        finally:
            network.locating = was_locating
            forget()

    def run(self, method: Method, fields: dict[str, object]) -> Effect:
        """Take one step: send a message, move the clock, or deliver a message that waits."""
        self._last, self._moves = [], Moves(self._network)
        if self._ending.made:
            self._ending = Moves(self._network)
        if isinstance(method.detail, Sending):
            return self._send(method, method.detail, fields)
        if method.name == WARP:
            return self._wait(valid_number(SECONDS, t.INT, fields[SECONDS]))
        if self._network.is_idle:
            return _IMPOSSIBLE
        self._moves.deliver_any(valid_number(MESSAGE, _COUNT, fields[MESSAGE]))
        if fields[REST]:
            self._moves.finish_newest_first()
        return self._effect(self._moves.transactions, None)

    def settle(self) -> bool:
        """End the paused cascades, and tell whether there were any."""
        if self._network.is_idle:
            return False
        self._ending.finish_all()
        _require_libraries(self._ending)
        return True

    def _wait(self, seconds: int) -> Effect:
        if self.now() + seconds > _LAST_SECOND:
            return Effect("the clock would pass its last second", changed=False)
        # A message may be in flight for a while, but not for days.
        if seconds > MINUTE:
            self._moves.finish_all()
            _require_libraries(self._moves)
        self._ton.now += seconds
        return Effect(reached=[WARP], detail=self._moves)

    def _send(self, method: Method, sending: Sending, fields: dict[str, object]) -> Effect:
        network, moves = self._network, self._moves
        pause, value = valid_number(PAUSE, _COUNT, fields.pop(PAUSE)), fields.get(VALUE)
        if method.is_attack:
            if not can_resend(sending.contract, self.save()):
                return _IMPOSSIBLE
            fields[BODY] = moves.resent = self._resent(sending.contract, fields.pop(MESSAGE))
        start, is_alone = self._starter(sending, fields), network.is_idle
        try:
            trace = start()
        except InputError as error:
            # The message is too large for a cell, or its sender has too little.
            return Effect(f"not sent: {re.sub(r'[0-9][0-9.,]*', '_', str(error))}", changed=False)
        if not is_alone and (trace, 0) not in network.deliverable():
            return Effect("not sent: an earlier message of its sender waits", changed=False)
        if pause or not is_alone:
            moves.started = trace
        try:
            first = moves.deliver(trace)
        except ExternalRejected as rejection:
            self._last = [run for run in rejection.failed if isinstance(run, Delivery)]
            return self._refusal(value)
        # With its bounce, it would leave the sender poorer by the fees, and change nothing else.
        if not facts_of(first).computed and first.bounce and first.sent:
            _require_libraries(moves)
            self._last = [first]
            return self._refusal(value)
        account = network.state.accounts.get(receiver_of(first))
        wrote = first.success and outcomes.wrote(first, account)
        if moves.started is not None:
            moves.go_on(trace, pause)
        else:
            moves.transactions = list(trace.finish().transactions)
        effect = self._effect(moves.transactions, value)
        if not first.success:
            return effect._replace(revert=effect.later, later=None)
        if trace.pending:
            return effect._replace(reached=[*effect.reached, (method.full_name, len(self._last))])
        return effect._replace(
            # A transfer of nothing takes the same branches as one that moves something.
            reached=[*effect.reached, (method.full_name, "wrote" if wrote else "read")],
            ignored=not wrote and not facts_of(first).sent,
            course=outcomes.course(moves.transactions, first_wrote=wrote),
            pauses=len(self._last) - 1,
        )

    def _resent(self, contract: Contract, number: object) -> Resent:
        externals = self._network.state.externals
        position = valid_number(MESSAGE, _COUNT, number) % len(externals)
        deploys = False
        # A contract that was opened by its address has no code to attach.
        with suppress(InputError):
            deploys = externals[position].init is not None and bool(init_of(contract))
        return Resent(position, deploys)

    def _starter(self, sending: Sending, fields: dict[str, object]) -> Callable[[], Trace]:
        """Give the function that starts a step's cascade.

        It raises InputError for a value of the user's that is of the wrong type.
        """
        contract, kind, is_external = sending
        name, value = fields.pop(SENDER, None), valid_number(VALUE, t.COINS, fields.pop(VALUE, 0))
        bounce, deploy = bool(fields.pop(BOUNCE, True)), False
        body = kind.value_class(fields) if kind else fields[BODY]
        if isinstance(body, Resent):
            deploy = body.deploys
            body = self._ton.accepted_externals[body.position].body
        elif kind is None:
            body_cell(body)
        if is_external:
            return lambda: self._ton.start_external(contract, body, deploy=deploy, check=False)
        sender = self._known.accounts[str(name)]
        if isinstance(sender, Treasury):
            return lambda: sender.start(contract, body, value=value, bounce=bounce, check=False)
        start_as = self._ton.start_as
        return lambda: start_as(sender, contract, body, value=value, bounce=bounce, check=False)

    def _refusal(self, value: object) -> Effect:
        (run,) = self._last
        crashes = self._causes.crashes([run], value)
        return Effect(
            self._causes.of(run), changed=False, reached=outcomes.reached([run]), crashes=crashes
        )

    def _effect(self, runs: list[Transaction], value: object) -> Effect:
        """Describe some deliveries, with their first failure as one that came `later`."""
        failed = [run for run in runs if not run.success]
        if failed:
            _require_libraries(self._moves)
        self._last = [run for run in runs if not self._directory.is_treasury(receiver_of(run))]
        keys = dict.fromkeys(facts.to for facts in map(facts_of, self._last) if facts.computed)
        return Effect(
            reached=outcomes.reached(self._last),
            written=[pair for key in keys for pair in self._stored(key)],
            seen=[Name(raw_address(key)) for key in keys if key not in self._known.names],
            later=self._causes.of(failed[0]) if failed else None,
            detail=self._moves,
            crashes=self._causes.crashes(failed, value),
        )

    def _stored(self, key: Key) -> list[_Stored]:
        init = outcomes.code_and_data(self._network.state.accounts.get(key))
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
        """Run the last step's first transactions again, and give what they compared."""
        ran = [run for run in self._last if run.exit_code is not None][:_MOST_RERUN]
        rerun = self._network.emulator.run_transaction
        texts = (rerun(facts_of(run).job, LOG_WITH_STACKS).log for run in ran)
        return [found for text in texts for found in log.comparisons(text)]

    def advice(self, fault: Exception) -> str | None:
        """Say how to leave a fault out of the search. An endless cascade gets no advice."""
        if isinstance(fault, EndlessCascade):
            return None
        return "If that is no bug, narrow its `arguments`, or leave it out with `exclude`."

    def spell(
        self, script: Script, method: Method, fields: dict[str, object], effect: Effect
    ) -> None:
        """Add the lines of a test that take this step."""
        # A step that ended in a fault is the last, and its effect has no detail.
        speller, moves = self._speller_of(script), effect.detail or self._moves
        if isinstance(method.detail, Sending):
            sender = self._known.accounts.get(str(fields.get(SENDER)))
            fields = fields | {BODY: moves.resent} if moves.resent else fields
            fails = bool(effect.revert or effect.later)
            speller.send(method.detail, fields, sender, moves.started, fails=fails)
            if moves.started is None:
                return
        speller.deliver(moves)
        if method.full_name == WARP:
            speller.wait(fields[SECONDS])

    def end_script(self, script: Script) -> None:
        """Add the lines that end the cascades which were still paused."""
        self._speller_of(script).deliver(self._ending)

    def _speller_of(self, script: Script) -> Speller:
        if self._speller is None or self._speller[0] is not script:
            self._speller = script, Speller(script, self._ton, self._made)
        return self._speller[1]


def _require_libraries(moves: Moves) -> None:
    """Raise if a transaction lacked a library, which is a fault of the set-up and no revert."""
    for run in moves.transactions:
        if not run.success and run.missing_libraries:
            raise failure_of(moves.made[-1].trace, [run])
