"""Treasuries. They run @ton/sandbox's own wallet, so gas and addresses are the same as there."""

import functools
import hashlib

from chainjig.core.cache import cached_json
from chainjig.core.errors import InputError, shown
from chainjig.core.npm import Package
from chainjig.ton.abi import packing
from chainjig.ton.abi.model import packed
from chainjig.ton.abi.values import Struct, naming
from chainjig.ton.cells import dictionaries
from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.bridge import RAW_CELLS, Key, raw_of, to_cell
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.packages import embedded_base64, hosting
from chainjig.ton.sandbox import layouts
from chainjig.ton.sandbox.directory import BOUNCE_PREFIX
from chainjig.ton.sandbox.execution import ExternalRejected
from chainjig.ton.sandbox.layouts import OVERSIZED, AccountState, StateInit
from chainjig.ton.sandbox.network import Network
from chainjig.ton.sandbox.trace import Trace
from chainjig.ton.sandbox.transactions import Message
from chainjig.ton.tvm.exit_codes import ACTION_MEANINGS
from chainjig.ton.units import from_nano

_WALLET = "dist/treasury/Treasury.js"
_PAY_FEES_SEPARATELY = 1
_NOT_ENOUGH = 37
_BITS_THAT_BOUNCE = 256
#: For a sender that is only borrowed.
_AMPLE_BALANCE = 2**119


@functools.cache
def _wallet_code(package: Package) -> RawCell:
    with hosting(package):
        read = functools.partial(embedded_base64, package, _WALLET, b"te6cc")
        name = f"tvm/{package.fingerprint(_WALLET)}"
        return from_base64(cached_json(name, lambda: read().decode()))


def wallet_id(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"TESTSEED{name}".encode(errors="replace")).digest())


def wallet_init(package: Package, number: int) -> StateInit:
    return StateInit(_wallet_code(package), RawCell(number, 256))


def body_cell(body: object) -> RawCell:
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


def bounced_body(body: object) -> object:
    if isinstance(body, RAW_CELLS):
        return body
    original = body_cell(body)
    kept = min(original.size, _BITS_THAT_BOUNCE)
    (cell := RawCell(BOUNCE_PREFIX, 32)).store(original.bits >> original.size - kept, kept)
    return to_cell(cell)


def start(
    network: Network,
    sender: Key,
    number: int | None,
    draft: RawCell,
    *,
    check: bool,
    bounced: bool = False,
) -> Trace:
    """Open a cascade. A wallet sends its message, so that the chain fills in fees and times.

    With no `number`, the sender is not a treasury: a wallet is lent to its address, and dropped.
    """
    before, lent = network.snapshot(), None
    if number is None:
        init = wallet_init(network.emulator.package, 0)
        lent = AccountState("active", _AMPLE_BALANCE, init).to_boc(sender)
    order = RawCell(number or 0, 256)
    order.store_maybe_ref(dictionaries.build({0: RawCell(_PAY_FEES_SEPARATELY, 8, draft)}, 16))
    envelope = layouts.read_message(layouts.external_message(sender, order, None))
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
    network.state, sent = state, transaction._outcome.sent[0]
    trace = network.open(layouts.as_bounced(sent) if bounced else sent, before, check=check)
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
