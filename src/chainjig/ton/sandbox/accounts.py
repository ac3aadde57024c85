"""A test's handles on accounts. They hold no state, so they outlast a revert.

A treasury runs @ton/sandbox's own wallet, so gas and addresses are the same as there.
"""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from pytoniq_core import Address, Cell

from chainjig.core.cache import cached_json
from chainjig.core.errors import InputError, nearest, shown
from chainjig.core.npm import Package
from chainjig.ton.abi import packing
from chainjig.ton.abi import types as t
from chainjig.ton.abi.model import packed
from chainjig.ton.abi.packing import checked, key_in, pack, valid_number
from chainjig.ton.abi.unpacking import unpack_known
from chainjig.ton.abi.values import Struct, naming
from chainjig.ton.cells import dictionaries
from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.bridge import (
    RAW_CELLS,
    HasAddress,
    HasCell,
    Key,
    address_of,
    raw_of,
    to_cell,
)
from chainjig.ton.cells.raw import CellError, RawCell
from chainjig.ton.packages import embedded_base64, hosting
from chainjig.ton.sandbox import layouts
from chainjig.ton.sandbox.cascade import Trace
from chainjig.ton.sandbox.code import Code, Namespace
from chainjig.ton.sandbox.execution import ExternalRejected
from chainjig.ton.sandbox.getters import Getters
from chainjig.ton.sandbox.layouts import OVERSIZED, AccountState, Envelope, StateInit, Status
from chainjig.ton.sandbox.network import Network
from chainjig.ton.sandbox.transactions import Message
from chainjig.ton.threads import serialised
from chainjig.ton.tvm.exit_codes import ACTION_MEANINGS
from chainjig.ton.units import from_nano

if TYPE_CHECKING:
    from chainjig.ton.sandbox.chain import Sandbox

_WALLET = "dist/treasury/Treasury.js"
_PAY_FEES_SEPARATELY = 1
_NOT_ENOUGH = 37
_MOST_ACTIONS = 255
_MODE = t.integer(8)
#: The balance of the wallet that stands in for a sender which is no treasury.
_AMPLE_BALANCE = 2**119
#: The value of a message by default, which is a tenth of a TON.
DEFAULT_VALUE = 10**8


@functools.cache
def _wallet_code(package: Package) -> RawCell:
    with hosting(package):
        read = functools.partial(embedded_base64, package, _WALLET, b"te6cc")
        name = f"tvm/{package.fingerprint(_WALLET)}"
        return from_base64(cached_json(name, lambda: read().decode()))


def wallet_id(name: str) -> int:
    """Give the id of the treasury with this name, as @ton/sandbox derives it."""
    return int.from_bytes(hashlib.sha256(f"TESTSEED{name}".encode(errors="replace")).digest())


def wallet_init(package: Package, number: int) -> StateInit:
    """Give the code and data of the treasury with this id."""
    return StateInit(_wallet_code(package), RawCell(number, 256))


def body_cell(body: object) -> RawCell:
    """Write a body: a struct, a cell, a comment's text, or None. Raises InputError."""
    if body is None:
        return RawCell()
    if isinstance(body, Struct):
        return packed(body)
    if isinstance(body, RAW_CELLS):
        return raw_of(body)
    if isinstance(body, str):
        with naming("The comment"):
            return packing.snake(bytes(4) + packing.utf8(body))
    if isinstance(body, type) and issubclass(body, Struct):
        raise InputError(f"{body.__name__} is a kind of message. Make one: {body.__name__}(...).")
    raise InputError(
        "A body is a message such as contract.messages.Name(...), a cell, a comment's text or "
        f"None, not {shown(body)}."
    )


class Outgoing(HasCell):
    """An internal message as a wallet is given it, with the mode to send it in.

    Its arguments mean the same as in `Treasury.send`, and it is for `send_many` and `action_list`.
    It stands for the message's cell, without the mode, wherever a cell is wanted.
    """

    __slots__ = ("_draft", "mode")

    def __init__(
        self,
        to: "Account | Address | str",
        body: object = None,
        *,
        value: int = DEFAULT_VALUE,
        bounce: bool = True,
        deploy: bool = False,
        mode: int = _PAY_FEES_SEPARATELY,
    ) -> None:
        key, amount = key_in("to", to), valid_number("value", t.COINS, value)
        cell, init = body_cell(body), init_of(to) if deploy else None
        self._draft = layouts.draft_message(key, amount, cell, init, bounce=bool(bounce))
        self.mode = valid_number("mode", _MODE, mode)

    def to_cell(self) -> Cell:
        """Give the message's cell, whose sender, fees and times the chain will fill in."""
        return to_cell(self._draft)


def action_list(*messages: Outgoing) -> Cell:
    """Give the list of actions that sends these messages in order, as register c5 holds it."""
    cell = RawCell()
    for message in _as_one_order(messages):
        cell = RawCell(layouts.SEND_ACTION << 8 | message.mode, 32 + 8, cell, message._draft)
    return to_cell(cell)


def _as_one_order(messages: Sequence[Outgoing]) -> Sequence[Outgoing]:
    if len(messages) > _MOST_ACTIONS:
        raise InputError(f"An order has at most {_MOST_ACTIONS} messages, not {len(messages):,}.")
    for message in messages:
        if not isinstance(message, Outgoing):
            raise InputError(
                f"Each message is an Outgoing(to, body, ...), not {shown(message)}. "
                "For a list of them, write *messages."
            )
    return messages


def open_cascade(
    network: Network,
    sender: Key,
    number: int | None,
    messages: Sequence[Outgoing],
    *,
    check: bool,
    bounced: bool = False,
) -> Trace:
    """Open a cascade. A wallet sends its messages, so that the chain fills in fees and times.

    With no `number`, the sender is not a treasury: a wallet is lent to its address, and dropped.
    """
    before, lent = network.snapshot(), None
    if number is None:
        init = wallet_init(network.emulator.package, 0)
        lent = AccountState("active", _AMPLE_BALANCE, init).to_boc(sender)
    order = RawCell(number or 0, 256)
    entries = (RawCell(outgoing.mode, 8, outgoing._draft) for outgoing in messages)
    order.store_maybe_ref(dictionaries.build(dict(enumerate(entries)), 16))
    envelope = Envelope(layouts.external_message(sender, order, None), None, sender, order, None)
    message = Message(envelope, None, network.directory)
    try:
        transaction, state = network.run(message, lent)
    except ExternalRejected:
        if layouts.is_oversized(envelope.cell):
            raise InputError(
                f"No wallet can send so large a message: {OVERSIZED}. For a large storage, "
                "deploy a small one and then assign contract.storage."
            ) from None
        raise _refusal(network, sender, _NOT_ENOUGH) from None
    if not transaction._outcome.sent:
        raise _refusal(network, sender, transaction.action_code or _NOT_ENOUGH)
    network.state, sent = state, transaction._outcome.sent
    trace = network.open([layouts.as_bounced(sent[0])] if bounced else sent, before, check=check)
    trace.wallet_transaction = None if number is None else transaction
    return trace


def _refusal(network: Network, sender: Key, code: int) -> InputError:
    name, account = network.directory.name(sender), network.account(sender)
    if code != _NOT_ENOUGH:
        return InputError(f"{name} cannot send the message: {ACTION_MEANINGS.get(code, code)}.")
    if account.status == "nonexistent":
        return InputError(f"{name} is from before a revert or another test. Make it again.")
    return InputError(
        f"{name} has {from_nano(account.balance)} TON: too little for the message's value and fees."
    )


class Account(HasAddress):
    """Any account. It equals its address, and stands for it wherever one is wanted."""

    __slots__ = ("_chain", "_key", "_lock", "address")

    def __init__(self, chain: "Sandbox", key: Key) -> None:
        self._chain, self._key, self.address = chain, key, address_of(key)
        self._lock = chain._network.lock

    def __eq__(self, other: object) -> bool:
        return self.address == (other.address if isinstance(other, Account) else other)

    def __hash__(self) -> int:
        return hash(self.address)

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def __deepcopy__(self, memo: object) -> "Account":
        return self

    @property
    def _state(self) -> AccountState:
        with self._lock:
            return self._chain._network.account(self._key)

    @property
    def name(self) -> str:
        """What traces call it: the name that the test gave, or else its address in short."""
        return self._chain._network.directory.name(self._key)

    @property
    def status(self) -> Status:
        """Its status: "nonexistent", "uninitialized", "active" or "frozen"."""
        return self._state.status

    @property
    def balance(self) -> int:
        """Its balance in nanotons, which a test may also set.

        It is as of its last transaction: storage since then is paid for in its next one.
        """
        return self._state.balance

    @balance.setter
    def balance(self, balance: int) -> None:
        self._chain.set_account(self, balance=balance)

    @property
    def code(self) -> Cell | None:
        """The cell of its code, or None if it has none."""
        init = self._state.init
        return to_cell(init.code) if init and init.code else None

    @property
    def data(self) -> Cell | None:
        """Its storage as a raw cell, or None if it has none."""
        init = self._state.init
        return to_cell(init.data) if init and init.data else None

    @property
    def get(self) -> Getters:
        """Its get-methods, with no types: `account.get.name(...)` takes and gives raw values."""
        return Getters(self, None)


@serialised()
class Treasury(Account):
    """A wallet that needs no signature, from `ton.treasury`."""

    __slots__ = ("_id",)

    def __init__(self, chain: "Sandbox", key: Key, wallet_id: int) -> None:
        super().__init__(chain, key)
        self._id = wallet_id

    def send(
        self,
        to: Account | Address | str,
        body: object = None,
        *,
        value: int = DEFAULT_VALUE,
        bounce: bool = True,
        deploy: bool = False,
        mode: int = _PAY_FEES_SEPARATELY,
        check: bool = True,
    ) -> Trace:
        """Send a message, run its whole cascade, and give the trace.

        `body` is a message of an ABI, a cell, or the text of a comment. `value` is in nanotons, and
        `bounce` has it come back after a failure. `mode` is the send mode: in mode 1 the wallet
        pays the fees on top of `value`. `deploy` attaches the code and data that `to` was prepared
        with. Unless `check` is false, a failed transaction raises TransactionFailed.
        """
        message = Outgoing(to, body, value=value, bounce=bounce, deploy=deploy, mode=mode)
        return self._order([message], check)._run()

    def start(
        self,
        to: Account | Address | str,
        body: object = None,
        *,
        value: int = DEFAULT_VALUE,
        bounce: bool = True,
        deploy: bool = False,
        mode: int = _PAY_FEES_SEPARATELY,
        check: bool = True,
    ) -> Trace:
        """Send as `send` does, but deliver nothing until the trace is stepped."""
        message = Outgoing(to, body, value=value, bounce=bounce, deploy=deploy, mode=mode)
        return self._order([message], check)

    def send_many(self, *messages: Outgoing, check: bool = True) -> Trace:
        """Send several messages in one transaction, and run all that follows as one cascade."""
        return self.start_many(*messages, check=check)._run()

    def start_many(self, *messages: Outgoing, check: bool = True) -> Trace:
        """Send as `send_many` does, but deliver nothing until the trace is stepped."""
        if not messages:
            raise InputError("An order needs at least one message, as Outgoing(to, body, ...).")
        return self._order(_as_one_order(messages), check)

    def _order(self, messages: Sequence[Outgoing], check: bool) -> Trace:
        return open_cascade(self._chain._network, self._key, self._id, messages, check=check)


class Contract(Account):
    """An account whose code is known, so that its ABI types its storage and get-methods."""

    __slots__ = ("_init", "_ran", "compiled", "deployment")

    def __init__(self, chain: "Sandbox", key: Key, code: Code, init: StateInit | None = None):
        super().__init__(chain, key)
        self.compiled, self._init = code, init
        self._ran = self._running(self._state)
        #: The cascade that deployed it, if `ton.deploy` did.
        self.deployment: Trace | None = None

    def _running(self, state: AccountState) -> Code | None:
        return self._chain._network.directory.running(state.init and state.init.code)

    def _typing(self, state: AccountState) -> Code:
        """Give the code that it was opened with, unless it now runs another that has an ABI."""
        running = self._running(state)
        if running is None or running.abi is None or running.hash == self.compiled.hash:
            return self.compiled
        return self.compiled if running is self._ran and self.compiled.abi else running

    @property
    def messages(self) -> Namespace:
        """The structs that it takes or sends: `contract.messages.Name(...)` makes one."""
        return self.compiled.messages

    @property
    def types(self) -> Namespace:
        """Every struct and enum of its ABI, as `contract.types.Name`."""
        return self.compiled.types

    @property
    def get(self) -> Getters:
        """Its get-methods: `contract.get.name(...)` calls one, or raises GetMethodFailed."""
        return Getters(self, self._typing(self._state))

    @property
    def storage(self) -> Any:
        """Its data, as the storage that its ABI declares.

        Assign a struct, a dict or a cell to replace it with no transaction, or change some fields
        with `contract.storage |= {...}`.
        """
        state = self._state
        kinds = self._typing(state).storage_types()
        if state.init is None:
            raise InputError(f"{self.name} has no storage: the account is {state.status}.")
        data = state.init.data or RawCell()
        with naming(f"{self.name}.storage"):
            try:
                return unpack_known(kinds[0], data)
            except CellError:
                for at_deployment in kinds[1:]:
                    with suppress(CellError):
                        return unpack_known(at_deployment, data)
                raise

    @storage.setter
    def storage(self, storage: object) -> None:
        self._chain.set_account(self, storage=storage)

    # A type checker that saw this method would accept any misspelt name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_") or hasattr(Contract, name):
                raise AttributeError(name)
            raise AttributeError(f"{self.name} has no {name!r}.{self._hint(name)}", name=name)

    def _hint(self, name: str) -> str:
        """Say where a contract keeps what a test looked for on the contract itself."""
        if name.startswith("send"):
            return ' A wallet sends to it: ton.treasury("alice").send(contract, message).'
        ways = {member: member for member in dir(Contract) if not member.startswith("_")}
        if abi := self._typing(self._state).abi:
            if isinstance(abi.storage, t.StructType):
                ways |= {field.name: f"storage.{field.name}" for field in abi.storage.fields}
            ways |= {message: f"messages.{message}(...)" for message in dir(self.messages)}
            ways |= {method: f"get.{method}(...)" for method in abi.get_methods}
        if meant := nearest(name, ways):
            return f" Did you mean contract.{ways[meant]}?"
        return " Look under contract.get, contract.storage or contract.messages."


def init_of(to: object) -> StateInit:
    """Give the code and data that a contract was prepared with. Raises InputError."""
    if not isinstance(to, Contract) or to._init is None:
        raise InputError(f"deploy=True needs a contract from ton.prepare, not {shown(to)}.")
    return to._init


def storage_cell(code: Code | None, storage: object, *, deploying: bool) -> RawCell:
    """Write a contract's storage. None gives the declared defaults, or else an empty cell."""
    if isinstance(storage, RAW_CELLS):
        return raw_of(storage)
    declared = code is not None and code.abi is not None and code.abi.storage is not None
    if not declared and (storage is None or isinstance(storage, Struct)):
        return RawCell() if storage is None else packed(storage)
    if code is None:
        raise InputError("No code types this account. Give its storage as a cell, or its `code`.")
    kinds = code.storage_types()
    if deploying:
        kinds.reverse()
    given = {} if storage is None else storage
    kind = next((kind for kind in kinds if _is_meant(kind, given)), kinds[0])
    with naming("storage"):
        return pack(kind, checked(kind, given))


def _is_meant(kind: t.Type, storage: object) -> bool:
    if not isinstance(kind, t.StructType) or not isinstance(storage, Mapping):
        return False
    if isinstance(storage, Struct):
        return type(storage).__name__ == kind.name
    needed = {field.name for field in kind.fields if field.default is None}
    return needed <= set(storage) <= {field.name for field in kind.fields}
