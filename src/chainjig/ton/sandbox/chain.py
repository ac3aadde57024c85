"""The chain that a test holds."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

from pytoniq_core import Address, Cell

from chainjig.core.errors import InputError, did_you_mean, shown
from chainjig.core.run import current_run
from chainjig.core.settings import load_settings
from chainjig.core.trace import render_trace
from chainjig.ton.abi import types as t
from chainjig.ton.abi.packing import key_in, valid_number
from chainjig.ton.abi.values import naming
from chainjig.ton.cells.bridge import RAW_CELLS, Key, address_of, hash_of, to_cell
from chainjig.ton.cells.headers import Header
from chainjig.ton.cells.raw import RawCell, library_cell
from chainjig.ton.sandbox import accounts, bounces, layouts
from chainjig.ton.sandbox.accounts import DEFAULT_VALUE, Account, Contract, Treasury, storage_cell
from chainjig.ton.sandbox.cascade import Trace
from chainjig.ton.sandbox.code import UNNAMED, Code, CodeLoader
from chainjig.ton.sandbox.controls import Controls
from chainjig.ton.sandbox.getters import GET_METHOD_GAS
from chainjig.ton.sandbox.harness import TonHarness
from chainjig.ton.sandbox.layouts import StateInit
from chainjig.ton.sandbox.matching import ExpectedExit
from chainjig.ton.sandbox.network import Network
from chainjig.ton.sandbox.state import BLOCK, State
from chainjig.ton.sandbox.transactions import Message
from chainjig.ton.threads import serialised
from chainjig.ton.toolchain import Toolchain

T = TypeVar("T")
Place = Account | Address | str
_ONE_TON = 10**9
_WORKCHAINS = 0, -1
_TREASURY_BALANCE = 1_000_000 * _ONE_TON
#: What to write in place of the names that other tools have on their chains.
_ELSEWHERE = {
    "send": ' A wallet sends: ton.treasury("alice").send(contract, message).',
    "prank": " To send from any address, write ton.send_as(sender, contract, message).",
    "deal": " Assign the balance: account.balance = amount.",
    "expect_revert": " Write `with ton.expect_exit(code):`.",
} | dict.fromkeys(("warp", "skip", "time", "timestamp"), " Move the clock: ton.now += seconds.")


def _existing(subject: str, place: object) -> Key:
    key = key_in(subject, place)
    if (workchain := address_of(key).wc) not in _WORKCHAINS:
        raise InputError(f"{subject} is in workchain {workchain}, and TON has only 0 and -1.")
    return key


def _key_for(init: StateInit, workchain: int) -> Key:
    if workchain not in _WORKCHAINS:
        raise InputError(f"workchain is 0 or -1, not {shown(workchain)}.")
    with naming("The contract"):
        return (workchain & 0xFF) << 256 | hash_of(init.to_raw())


@serialised(but=("close", "expect_exit", "history", "load_fixture"))
class Sandbox(Controls):
    """A TON chain in this process, which starts empty. The `ton` fixture is one.

    Its settings are those of the project in `root`, which by default is the working folder. Amounts
    are in nanotons. `get_method_gas` is the gas that each get-method has.
    """

    __slots__ = ("_codes", "_empty", "_harness", "_toolchain", "get_method_gas")

    def __init__(
        self, root: "str | os.PathLike[str]" = ".", *, toolchain: Toolchain | None = None
    ) -> None:
        self._toolchain = toolchain or Toolchain.of(load_settings(Path(root).absolute()))
        emulator = self._toolchain.emulator
        self._empty = State(int(time.time()), emulator.config)
        super().__init__(Network(emulator, self._empty))
        self._codes = CodeLoader(self._toolchain)
        self._harness = TonHarness(self, self._network)
        self.reset()

    def reset(self, folders: Sequence[Path] = ()) -> None:
        """Empty the chain. Files are then looked for in `folders` too."""
        self._network.reset(self._empty)
        self._folders = [*folders, self._toolchain.settings.root]
        self._harness.end_test()
        self.get_method_gas = GET_METHOD_GAS

    def close(self) -> None:
        """Free the emulator's memory."""
        self._toolchain.emulator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<TON sandbox: {self._toolchain}>"

    # A type checker that saw this method would accept any misspelt name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_"):
                raise AttributeError(name)
            hint = _ELSEWHERE.get(name) or did_you_mean(name, dir(Sandbox))
            raise AttributeError(f"ton has no {name!r}.{hint}", name=name)

    def history(self) -> str:
        """Give the text of the last actions on this chain, each with its tree of transactions."""
        return render_trace(self._harness.calls())

    # Accounts

    def treasury(self, name: str, *, balance: int | None = None, workchain: int = 0) -> Treasury:
        """Give the wallet of this name, which is made on first use with a million TON.

        `balance` sets its balance in nanotons. `workchain` is 0, or -1 for the masterchain.
        """
        if not isinstance(name, str):
            raise InputError(f"A treasury's name is text, not {shown(name)}.")
        network, number = self._network, accounts.wallet_id(name)
        init = accounts.wallet_init(network.emulator.package, number)
        key = _key_for(init, workchain)
        account = network.account(key)
        if account.status != "active":
            account = account._replace(status="active", init=init, balance=_TREASURY_BALANCE)
            # It takes a block, as in @ton/sandbox, so that logical times are the same in both.
            network.state = network.state._replace(logical_time=self.logical_time + BLOCK)
        elif balance is None:
            return Treasury(self, key, number)
        if balance is not None:
            account = account._replace(balance=valid_number("balance", t.COINS, balance))
        network.store(key, account)
        network.directory.label(key, name, None, treasury=True)
        return Treasury(self, key, number)

    def compile(self, source: object) -> Code:
        """Give the code of a Tolk or FunC file, a Tact build, a BOC, its file, or a cell."""
        code = self._codes.load(source, self._folders)
        # This gives the contracts that it deploys their names and types.
        for dependency in code.dependencies if source is not code else ():
            self.compile(dependency)
        self._network.directory.learn(code)
        if current_run().meter.on and code.name != UNNAMED:
            current_run().meter.note(code.cost)
        return code

    def prepare(
        self, source: object, storage: object = None, *, workchain: int = 0, name: str | None = None
    ) -> Contract:
        """Give a contract at the address that it will have, without deploying it.

        A message with `deploy=True` deploys it. The arguments are those of `deploy`.
        """
        code = self.compile(source)
        init = StateInit(code.raw, storage_cell(self._with_source(code), storage, deploying=True))
        return self._contract(_key_for(init, workchain), code, name, init)

    def deploy(
        self,
        source: object,
        storage: object = None,
        *,
        sender: Treasury | None = None,
        value: int = _ONE_TON,
        body: object = None,
        workchain: int = 0,
        name: str | None = None,
        check: bool = True,
    ) -> Contract:
        """Deploy a contract in a real transaction, by a message that does not bounce.

        `source` is anything that `compile` takes, and `storage` is a struct, a dict or a cell.
        `sender` sends `value` nanotons and the `body`, and by default is the treasury "deployer".
        `name` is what traces call the contract. Unless `check` is false, a failed transaction
        raises TransactionFailed.

        A contract that refuses an empty message is deployed all the same, as on the chain.
        """
        contract = self.prepare(source, storage, workchain=workchain, name=name)
        if contract.status == "active":
            raise InputError(
                f"{contract.name} is already deployed: the same code and storage give the same "
                "address. For a second contract, change its storage."
            )
        if sender is None:
            sender = self.treasury("deployer")
        elif not isinstance(sender, Treasury):
            raise InputError(f"sender is a treasury, not {shown(sender)}.")
        trace = sender.start(contract, body, value=value, bounce=False, deploy=True, check=False)
        contract.deployment = trace._run()
        first, *rest = trace.transactions
        only_refused = (first.exit_code or 0) > 1 and not first.missing_libraries
        is_expected = threading.get_ident() in self._harness.expecting
        is_tolerated = body is None and first.deployed and only_refused and not is_expected
        trace._check = check
        trace._raise_for(rest if is_tolerated else trace.transactions)
        return contract

    def at(self, address: Place, source: object, *, name: str | None = None) -> Contract:
        """Give the contract at an address, typed by `source`. Another deploys it, now or later."""
        return self._contract(key_in("address", address), self.compile(source), name)

    def account(self, address: Place, *, name: str | None = None) -> Account:
        """Give the account at any address, with no types. `name` is what traces call it."""
        key, directory = key_in("address", address), self._network.directory
        if name is not None:
            known = directory.labels.get(key)
            directory.label(key, name, known and known.code, treasury=directory.is_treasury(key))
        return Account(self, key)

    def set_account(
        self,
        address: Place,
        *,
        code: object = None,
        storage: object = None,
        balance: int | None = None,
    ) -> Any:
        """Change the given parts of an account with no transaction, and give the account.

        `code` is anything that `compile` takes, and `balance` is in nanotons. An empty account that
        gets code starts with one TON.
        """
        key, network = _existing("address", address), self._network
        account, label = network.account(key), network.directory.labels.get(key)
        new = None if code is None else self.compile(code)
        if new is None and not isinstance(address, Account) and label and label.code:
            address = Contract(self, key, label.code)
        if new or storage is not None:
            known = address if isinstance(address, Contract) else None
            typed = None
            if new:
                typed = self._with_source(new)
            elif known:
                typed = known._typing(account)
            init = account.init or (known._init if known else None)
            init = init or StateInit(typed.raw if typed else None, None)
            init = init._replace(code=new.raw) if new else init
            if init.code is None:
                raise InputError(f"{network.directory.name(key)} has no code. Give `code` too.")
            if storage is not None or init.data is None:
                init = init._replace(data=storage_cell(typed, storage, deploying=False))
            if account.status != "active":
                account = account._replace(balance=account.balance or _ONE_TON)
            last_paid = account.last_paid or network.state.now
            account = account._replace(status="active", init=init, last_paid=last_paid)
        if balance is not None:
            account = account._replace(balance=valid_number("balance", t.COINS, balance))
        with naming("The account"):
            network.store(key, account)
        if new:
            address = self._contract(key, new, None)
        network.remember(f"set the account of {network.directory.name(key)}")
        return address if isinstance(address, Account) else Account(self, key)

    def _contract(
        self, key: Key, code: Code, name: str | None, init: StateInit | None = None
    ) -> Contract:
        code = self._with_source(code)
        self._network.directory.label(key, name, code)
        return Contract(self, key, code, init)

    def _with_source(self, code: Code) -> Code:
        """Give the compiled source of a library cell or a BOC, if the test has that."""
        if not code.is_bare:
            return code
        return self._network.directory.running(code.raw) or code

    # Messages

    def send_external(
        self, to: Place, body: object = None, *, deploy: bool = False, check: bool = True
    ) -> Trace:
        """Send a message from outside the chain, run its cascade, and give the trace.

        It raises ExternalRejected if the account does not accept it. The arguments mean the same as
        in `Treasury.send`.
        """
        return self.start_external(to, body, deploy=deploy, check=check)._run()

    def start_external(
        self, to: Place, body: object = None, *, deploy: bool = False, check: bool = True
    ) -> Trace:
        """Send as `send_external` does, but deliver nothing until the trace is stepped."""
        init = accounts.init_of(to) if deploy else None
        cell = layouts.external_message(key_in("to", to), accounts.body_cell(body), init)
        return self._network.open([layouts.read_message(cell)], self.snapshot(), check=check)

    def send_as(
        self,
        sender: Place,
        to: Place,
        body: object = None,
        *,
        value: int = DEFAULT_VALUE,
        bounce: bool = True,
        bounced: bool | bounces.Form = False,
        exit_code: int | None = None,
        deploy: bool = False,
        check: bool = True,
    ) -> Trace:
        """Send as any address, whose own code does not run and which pays nothing.

        If `bounced`, the body comes back in that form, or for True in the one that the receiver's
        source asks for. A rich one tells of `exit_code`. With True a cell is sent as it is.
        """
        key = _existing("sender", sender)
        if exit_code is not None and not bounced:
            raise InputError("exit_code is what a bounce tells of. Give bounced=True with it.")
        if bounced and not (bounced is True and isinstance(body, RAW_CELLS)):
            body = self._bounced_body(key_in("to", to), body, bounced, value, exit_code)
        message = accounts.Outgoing(to, body, value=value, bounce=bounce, deploy=deploy)
        return accounts.open_cascade(
            self._network, key, None, [message], check=check, bounced=bool(bounced)
        )._run()

    def _bounced_body(
        self, to: Key, body: object, form: object, value: int, exit_code: int | None
    ) -> Cell:
        init, original = self._network.account(to).init, accounts.body_cell(body)
        code = self._network.directory.typing(to, init and init.code)
        flags = bounces.flags_for(form, code, type(body).__name__)
        amount = valid_number("value", t.COINS, value)
        header = Header(to, amount, flags, 0, self.logical_time, self.now)
        cause = bounces.Cause()
        if exit_code is not None:
            number = valid_number("exit_code", t.integer(32, signed=True), exit_code)
            cause = bounces.Cause(bounces.COMPUTE_PHASE, number)
        return to_cell(bounces.body(original, header, cause))

    def tick(self, account: Place, *, check: bool = True) -> Trace:
        """Run a masterchain contract as at the start of a block, with the cascade that follows."""
        return self._tick_tock("tick", account, check=check)

    def tock(self, account: Place, *, check: bool = True) -> Trace:
        """Run a masterchain contract as at the end of a block, with the cascade that follows."""
        return self._tick_tock("tock", account, check=check)

    def _tick_tock(self, event: str, account: Place, *, check: bool) -> Trace:
        key, network = _existing("account", account), self._network
        name, status = network.directory.name(key), network.account(key).status
        if key >> 256 != layouts.MASTERCHAIN:
            raise InputError(
                f"Only a masterchain contract has a {event}. Deploy {name} with workchain=-1."
            )
        if status != "active":
            raise InputError(f"{name} can have no {event}: the account is {status}.")
        envelope = layouts.Envelope(RawCell(), None, key, RawCell(), None, event=event)
        return network.open([envelope], self.snapshot(), check=check)._run()

    def start_as(
        self,
        sender: Place,
        to: Place,
        body: object = None,
        *,
        value: int = DEFAULT_VALUE,
        bounce: bool = True,
        deploy: bool = False,
        check: bool = True,
    ) -> Trace:
        """Send as `send_as` does, but deliver nothing until the trace is stepped."""
        key = _existing("sender", sender)
        message = accounts.Outgoing(to, body, value=value, bounce=bounce, deploy=deploy)
        return accounts.open_cascade(self._network, key, None, [message], check=check)

    @property
    def accepted_externals(self) -> list[Message]:
        """The last 64 external messages that contracts accepted, the oldest first."""
        network = self._network
        return [Message(envelope, None, network.directory) for envelope in network.state.externals]

    def expect_exit(self, *codes: int | str, at: Place | None = None) -> ExpectedExit:
        """Give a `with` block that must fail with these exit codes, and with no other.

        A code is a number, or its name in the contract. `at` is where the first failure must be.
        """
        address = None if at is None else address_of(key_in("at", at))
        block = ExpectedExit(codes, address, self._harness)
        block._on_entry = self._harness.expect_with("expect_exit")
        return block

    # Libraries and set-ups

    def add_library(self, source: object) -> Cell:
        """Publish code, or any cell, and give the library cell that stands for it."""
        code, libraries = self.compile(source), self._network.state.libraries
        own = libraries.published.get(None, {}) | {code.hash: code.raw}
        state = self._network.state._replace(libraries=libraries.publishing(None, own))
        self._change(f"add the library {code.name}", state)
        return to_cell(library_cell(code.hash))

    def load_fixture(self, setup: Callable[..., T]) -> T:
        """Run `setup(ton)` once. After that, restore the chain that it left, and its result."""
        # The chain itself stays unlocked, as a set-up may use it from other threads.
        with self._harness.loading:
            return self._harness.load_fixture(setup, self)


def harness_of(handle: Sandbox | Account) -> TonHarness:
    """Give the plugin and `explore` their way into a sandbox."""
    return (handle._chain if isinstance(handle, Account) else handle)._harness
