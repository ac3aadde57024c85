"""Contracts in the sandbox, as the search sees them."""

import copy
import functools
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pytoniq_core import Address

from chainjig.core.errors import ChainjigError, InputError, UnsupportedError
from chainjig.explore.adapter import SECONDS, SENDER, VALUE, Chain, Effect, Method, Name
from chainjig.explore.script import Script
from chainjig.explore.steps import senders_among
from chainjig.explore.values import Accounts
from chainjig.fuzz.generators import Choice, Generator
from chainjig.ton.abi import packing
from chainjig.ton.abi import types as t
from chainjig.ton.abi.checks import valid
from chainjig.ton.abi.values import class_of
from chainjig.ton.cells.bridge import Key, address_of, as_address, key_of
from chainjig.ton.cells.raw import CellError
from chainjig.ton.explore import logs
from chainjig.ton.explore.arguments import Values, generator_for
from chainjig.ton.explore.spelling import BODY, Speller
from chainjig.ton.runner.constants import source_constants
from chainjig.ton.sandbox.accounts import Account, Contract, Treasury
from chainjig.ton.sandbox.failures import EndlessCascade, ExternalRejected, TransactionFailed
from chainjig.ton.sandbox.layouts import AccountState
from chainjig.ton.sandbox.matching import address_in
from chainjig.ton.sandbox.network import Snapshot
from chainjig.ton.sandbox.trace import Trace
from chainjig.ton.sandbox.transactions import Transaction
from chainjig.ton.sandbox.wallets import body_cell
from chainjig.ton.tvm.exit_codes import show_exit_code

#: The step that sends a message with no body.
PLAIN = "plain"
#: An address where no contract is, so that what is sent there bounces.
_NOBODY = "nobody", 0
_LAST_SECOND = 2**32 - 1
#: In base64. Reading a larger account after each step would cost more than the step.
_LARGEST_READ = 16_000
_MOST_READ, _MOST_RERUN, _MOST_CONTRACTS = 40, 3, 8
_CLOCK = re.compile(r"\b(now|NOW)\b")
_TEXT = re.compile(r'"([^"\n]{1,100})"')


class TonChain(Chain):
    default_calls = 3000
    cost_of_comparisons = 2
    faults = (ChainjigError, EndlessCascade, TransactionFailed)

    def __init__(self, targets: Sequence[Any], senders: Any = None, addresses: Any = None) -> None:
        ton = self._ton = targets[0]._chain
        if any(one._chain is not ton for one in targets):
            raise InputError("The targets must all be in one sandbox.")
        self._network, self._directory = ton._network, ton._network.directory
        if not self._network.is_idle:
            raise InputError("A cascade is under way. Finish its trace before exploring.")
        self._paths = logs.Paths()
        self._made: dict[Key, str] = {}
        self._last: list[Transaction] = []
        self._by_name: dict[str, Any] = {_NOBODY[0]: address_of(_NOBODY[1])}
        self._names: dict[Key, str] = {_NOBODY[1]: _NOBODY[0]}
        self.senders = self._know_all(self._usual_senders() if senders is None else senders)
        self._know_all(targets)
        others = [key for key, label in self._labels() if not label.is_treasury]
        codes = [one.compiled for one in targets] + list(self._directory.codes.values())
        sources = [
            text
            for code in dict.fromkeys(codes)
            for path, text in (code.compiled.sources.items() if code.compiled else ())
            if not path.startswith("@")
        ]
        self.constants = [*source_constants(sources), *_texts(sources)]
        self.reads_time = not all(one.compiled for one in codes) or any(map(_CLOCK.search, sources))
        self.stored = [value for one in targets for _, value in self._stored(one._key)]
        known = [
            *map(self.account, self.senders),
            *targets,
            *map(address_of, others[:_MOST_CONTRACTS]),
        ]
        self.accounts = self._know_all(addresses or [*known, self.account(_NOBODY[0])])
        self._accounts = Accounts(self.accounts, self.account, learns=addresses is None)
        self.methods = [step for one in dict.fromkeys(targets) for step in self._methods(one)]

    # Accounts

    def _labels(self) -> list[tuple[Key, Any]]:
        branches = self._directory.labels._root.values()
        found: Any = (pair for one in branches for leaf in one.values() for pair in leaf.items())
        return sorted(found, key=lambda pair: (pair[1].name == "deployer", pair[1].name))

    def _usual_senders(self) -> list[Treasury]:
        ton, labels = self._ton, self._labels()
        wallets = ((key, self._network.account(key).init) for key, one in labels if one.is_treasury)
        # A wallet's data is its id.
        found = [Treasury(ton, key, init.data.bits) for key, init in wallets if init]
        del found[_MOST_CONTRACTS:]
        for name in ("alice", "bob"):
            if len(found) < 3 and name not in (label.name for _, label in labels):
                found.append(treasury := ton.treasury(name))
                self._made[treasury._key] = name
        return found

    def _know_all(self, accounts: Sequence[Any]) -> list[str]:
        """An address depends on the code, so what the test has named goes by that name."""
        names = []
        for account in accounts:
            key = key_of(address_in(account, "Each of `senders` and `addresses`"))
            if key not in self._names:
                label = self._directory.labels.get(key)
                # A second account of one name has a part of its address added to it.
                name = first = re.sub(r"\(.*\.\..*\)$", "", label.name) if label else _raw(key)
                twin = 1
                while name in self._by_name:
                    name = f"{first}#{(twin := twin + 1)}"
                self._names[key] = name
                is_handle = isinstance(account, Account)
                self._by_name[name] = account if is_handle else Account(self._ton, key)
            names.append(self._names[key])
        return list(dict.fromkeys(names))

    def account(self, name: str) -> Any:
        if (found := self._by_name.get(name) or as_address(name)) is None:
            raise ValueError(name)
        return found

    def name_of(self, value: Any) -> str | None:
        if (address := as_address(value)) is None:
            return None
        return self._names.get(key := key_of(address)) or _raw(key)

    # Methods

    def _methods(self, contract: Contract) -> Iterator[Method]:
        abi, owner = contract.compiled.abi, self._names[contract._key]
        header: dict[str, Any] = {
            SENDER: functools.partial(senders_among, self.senders),
            VALUE: Values,
        }
        declared = [(kind, False) for kind in (abi.incoming if abi else ())]
        declared += [(kind, True) for kind in (abi.incoming_external if abi else ())]
        for kind, is_external in declared:
            name = (
                f"{kind.name} (external)"
                if is_external and (kind, False) in declared
                else kind.name
            )
            fields: dict[str, Any] = {} if is_external else dict(header)
            if isinstance(kind, t.StructType):
                for one in kind.fields:
                    part = one.client_type or one.type
                    fields[one.name] = functools.partial(generator_for, part, self._accounts)
                yield Method(owner, name, fields, (contract, kind, is_external))
            else:
                fields[BODY] = functools.partial(_no_bodies, f"{kind} is not a struct")
                yield Method(owner, name, fields, (contract, None, is_external))
        body: Any = functools.partial(Choice, [None])
        if not declared:
            reason = "it has no ABI, or no `incomingMessages` in its `contract` declaration"
            body = functools.partial(_no_bodies, reason)
        yield Method(owner, PLAIN, header | {BODY: body}, (contract, None, False), minor=True)

    # Steps

    def now(self) -> int:
        return int(self._ton.now)

    def save(self) -> Snapshot:
        return self._network.snapshot()  # type: ignore[no-any-return]

    def restore(self, state: Snapshot) -> None:
        self._network.revert(state)

    @contextmanager
    def watching(self) -> Iterator[None]:
        network = self._network
        before = copy.copy(network._history), network._actions, network.locating
        network.locating = True
        try:
            yield
        finally:
            network._history, network._actions, network.locating = before

    def run(self, method: Method, fields: dict[str, Any]) -> Effect:
        self._last = []
        if method.detail is None:
            if self.now() + fields[SECONDS] > _LAST_SECOND:
                return Effect("the clock would pass its last second", False)
            self._ton.now += fields[SECONDS]
            return Effect(reached=[method.name])
        send = self._sending(method, fields)
        try:
            trace = send()
        except InputError as error:
            # A message that is too large for a cell, or a sender with too little.
            return Effect(f"not sent: {re.sub(r'[0-9][0-9.,]*', '_', str(error))}", False)
        try:
            first = trace._advance()
        except ExternalRejected as rejection:
            self._last = rejection.failed  # type: ignore[assignment]
            return Effect(self._why(self._last[0]), False, self._reached())
        self._last = [first]
        outcome = first._outcome
        # With its bounce, it would leave the sender poorer by the fees, and change nothing else.
        is_undone = not outcome.computed and first.bounce and bool(outcome.sent)
        if not is_undone:
            trace._run()
            self._last = [one for one in trace.transactions if not self._is_treasury(one)]
        failed = [one for one in trace.transactions if not one.success]
        for one in failed:
            if one.missing_libraries:
                trace._check = True
                trace._raise_for([one])
        why = self._why(failed[0]) if failed else None
        if is_undone:
            return Effect(why, False, self._reached())
        written, seen = self._learnt()
        revert, later = (None, why) if first.success else (why, None)
        return Effect(revert, True, self._reached(), written, seen, later=later)

    def _sending(self, method: Method, fields: dict[str, Any]) -> Callable[[], Trace]:
        """Raises InputError for a value of the user's that is of the wrong type."""
        contract, kind, is_external = method.detail
        sender, value = fields.pop(SENDER, None), valid(VALUE, t.COINS, fields.pop(VALUE, 0))
        if kind is None:
            body_cell(body := fields[BODY])
        else:
            body = class_of(kind)(fields)
        if is_external:
            return functools.partial(self._ton.start_external, contract, body, check=False)
        account = self._by_name[sender]
        origin = account if isinstance(account, Treasury) else key_of(address_in(account, "sender"))
        return functools.partial(
            self._ton._start, origin, contract, body, value, True, False, False
        )

    def _is_treasury(self, transaction: Transaction) -> bool:
        return bool(self._directory.is_treasury(transaction._envelope.to))

    def _why(self, failed: Any) -> str:
        if getattr(failed, "action_code", None):
            return f"action phase code {failed.action_code}"
        if failed.exit_code is None:
            return getattr(failed, "skipped", None) or "no code ran"
        label = self._directory.labels.get(failed._envelope.to)
        code = label.code if label and label.code else failed._typing
        return f"exit code {show_exit_code(failed.exit_code, code.exit_code_names if code else {})}"

    def _reached(self) -> list[Hashable]:
        found: list[Hashable] = []
        for one in self._last:
            found += self._paths.reached(one._end_of_log)
            if not getattr(one, "success", True):
                # A bounce that no code handles reaches nothing, and is still worth a look.
                found.append((found[-1] if found else None, one.skipped, one.action_code))
        return found

    def _learnt(self) -> tuple[list[tuple[Hashable, Any]], list[Any]]:
        written: list[tuple[Hashable, Any]] = []
        seen: list[Any] = []
        for key in dict.fromkeys(one._envelope.to for one in self._last if one._outcome.computed):
            assert key is not None
            written += self._stored(key)
            seen += [Name(_raw(key))] * (key not in self._names)
        return written, seen

    def _stored(self, key: Key) -> list[tuple[Hashable, Any]]:
        text = self._network.state.accounts.get(key)
        init = AccountState.of(text).init if text and len(text) < _LARGEST_READ else None
        if init is None or init.data is None:
            return []
        label = self._directory.labels.get(key)
        code = label.code if label and label.code else self._directory.running(init.code)
        found: list[tuple[Hashable, Any]] = []
        if code and code.abi and code.abi.storage:
            with suppress(CellError, RecursionError):
                storage = packing.unpack(code.abi.storage, init.data)
                self._flatten(storage, (self._names.get(key, code.name),), found)
        return found

    def _flatten(self, value: Any, place: tuple[Any, ...], found: list[Any]) -> None:
        if len(found) >= _MOST_READ:
            return
        if isinstance(value, Address):
            found.append((place, Name(str(self.name_of(value)))))
        elif isinstance(value, int | str):
            found.append((place, value if type(value) in (bool, str) else int(value)))
        elif type(value) in (dict, list, tuple):
            found.append(((*place, "size"), len(value)))
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                self._flatten(key, (*place, "key"), found)
                self._flatten(item, (*place, "item"), found)
        elif isinstance(value, dict):
            for name, item in dict.items(value):
                self._flatten(item, (*place, name), found)

    def comparisons(self) -> Sequence[tuple[Hashable, Any, Any]]:
        ran = [one for one in self._last if one.exit_code is not None][:_MOST_RERUN]
        rerun = self._network.emulator.run_transaction
        texts = (rerun(one._job, logs.LOG_WITH_STACKS).log for one in ran)
        return [found for text in texts for found in logs.comparisons(text)]

    def advice(self, fault: Exception) -> str | None:
        if isinstance(fault, EndlessCascade):
            return None
        return "If that is no bug, narrow its `arguments`, or leave it out with `exclude`."

    def spell(self, script: Script, method: Method, fields: dict[str, Any], effect: Effect) -> None:
        sender = self._by_name.get(fields.get(SENDER, ""))
        Speller(script, self._ton, self._made).step(method, fields, sender, effect)


def _no_bodies(reason: str) -> Generator:
    raise UnsupportedError(reason)


def _raw(key: Key) -> str:
    return str(address_of(key).to_str(is_user_friendly=False))


def _texts(sources: Sequence[str]) -> Iterator[str]:
    for source in sources:
        for line in source.splitlines():
            yield from () if line.lstrip().startswith("import") else _TEXT.findall(line)
