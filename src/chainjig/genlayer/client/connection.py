"""genlayer-py's client, connected to a network."""

from __future__ import annotations

import copy
import dataclasses
import functools
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import genlayer_py.chains
import genlayer_py.types
from genlayer_py.client import GenLayerClient
from genlayer_py.exceptions import GenLayerError
from web3 import Web3
from web3.eth import Eth

from chainjig.core.errors import ChainjigError, InputError, UnsupportedError
from chainjig.core.run import Run, notice
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.client.config import NetworkConfig
from chainjig.genlayer.client.providers import (
    TRAIL,
    CallError,
    EmbeddedProvider,
    HttpProvider,
    Provider,
    raised,
)
from chainjig.genlayer.client.receipts import (
    DECIDED_STATUSES,
    Receipt,
    address_text,
    status_name,
    with_both_stages,
)
from chainjig.genlayer.errors import NonceError, UnfundedAccountError
from chainjig.genlayer.options import nondet_mode

if TYPE_CHECKING:
    from eth_account.signers.local import LocalAccount
    from genlayer_py.types import GenLayerChain

    from chainjig.genlayer.studio.rpc import Studio


#: Whether this is genlayer-py 0.19, which has fees, and lifecycles in place of statuses.
HAS_LIFECYCLES = hasattr(genlayer_py.types, "TransactionLifecycle")
_UPGRADE = "needs genlayer-py 0.19: pip install --upgrade --pre genlayer-py"
P = ParamSpec("P")
T = TypeVar("T")

READ_TOO_EARLY = (
    "a test read what a triggered transaction changes without waiting for it, and a real Studio "
    "runs those later: add wait_triggered_transactions=True, or wait for its receipt"
)
_READ_BEFORE_RECEIPT = (
    "a test read a contract without waiting for its write, and a real Studio answers before that "
    "has run: call wait_for_transaction_receipt first"
)
_SEND_ATTEMPTS = 50
_CALLDATA = (
    "Calldata has None, bool, int, str, bytes, lists, dicts with text keys, and addresses as "
    "gltest.types.CalldataAddress(account.address)."
)
_NO_FUNDS = re.compile(r"insufficient (funds|balance)|enough (funds|balance)", re.IGNORECASE)


def chain_of(network: NetworkConfig) -> GenLayerChain:
    """Give genlayer-py's description of the chain. It is a copy, as a client changes its own."""
    if not hasattr(genlayer_py.chains, network.chain_type):
        raise UnsupportedError(f"The chain {network.chain_type} {_UPGRADE}")
    chain = getattr(genlayer_py.chains, network.chain_type)
    url = "embedded" if network.name == "embedded" else network.url
    url = url or getattr(genlayer_py.chains, network.name).rpc_urls["default"]["http"][0]
    urls = {"default": {"http": [url]}}
    # genlayer-py knows a Studio by its own id for one, whatever the node's is.
    chain_id = chain.id if network.is_studio else network.id or chain.id
    return dataclasses.replace(chain, rpc_urls=urls, id=chain_id)


def connect(
    run: Run, network: NetworkConfig, sender: LocalAccount, studio: Studio | None
) -> Client:
    """Make a client of the embedded network if one is given, and else of the network's URL."""
    chain = chain_of(network)
    if studio is not None:
        client = Client(chain, sender, EmbeddedProvider(studio))
    else:
        provider = HttpProvider(chain.rpc_urls["default"]["http"][0], network.name)
        run.cleanup.callback(provider.rpc.close)
        client = Client(chain, sender, provider)
        if nondet_mode(run) != "replay":
            notice(f"--nondet has no effect on {network.name}, whose own validators answer")
    if network.is_studio:
        client.greet()
    elif network.leader_only:
        notice(f"leader-only has no effect on {network.name}")
    return client


class _Unawaited:
    """Transactions that our networks have run, and that the test has not waited for.

    A real Studio runs one some seconds after it is sent or triggered, so a read would be too early.
    """

    def __init__(self, provider: Provider) -> None:
        self._provider, self._lock = provider, threading.Lock()
        #: Their recipients in lower case, by hash. It is replaced whole, so a read needs no lock.
        self._recipients: dict[str, str] = {}
        self._seen: set[str] = set()
        #: The hash of each thread's last write to a contract, until it is looked up.
        self._writes: dict[tuple[int, str], str] = {}

    def clear(self) -> None:
        self._recipients, self._seen, self._writes = {}, set(), {}

    def wrote(self, address: str, hash: str) -> None:
        with self._lock:
            self._writes[threading.get_ident(), address.lower()] = hash

    def looked_up(self, hash: object) -> None:
        with self._lock:
            self._writes = {key: sent for key, sent in self._writes.items() if sent != hash}

    def waited_for(self, receipt: Receipt) -> None:
        with self._lock:
            recipients = dict(self._recipients)
            if recipients.pop(receipt["hash"], None) is None and receipt["hash"] not in self._seen:
                # A contract's transactions run in order, so those before a new one are done too.
                done = receipt["recipient"].lower()
                recipients = {hash: to for hash, to in recipients.items() if to != done}
            self._seen.add(receipt["hash"])
            pending = list(receipt.get("triggered_transactions", ()))
            while pending:
                if (hash := pending.pop()) not in self._seen:
                    self._seen.add(hash)
                    child = self._provider.call("eth_getTransactionByHash", hash)
                    recipients[hash] = child["recipient"].lower()
                    pending += child["triggered_transactions"]
            self._recipients = recipients

    def reading(self, address: object) -> None:
        if str(address).lower() in self._recipients.values():
            notice(READ_TOO_EARLY)
        if (threading.get_ident(), str(address).lower()) in self._writes:
            notice(_READ_BEFORE_RECEIPT)


def _unwrapped(method: Callable[P, T], /, *args: P.args, **options: P.kwargs) -> T:
    """Call genlayer-py. Its release 0.19 wraps our errors in its own, which hides their class."""
    try:
        return method(*args, **options)
    except GenLayerError as error:
        ours = error.__cause__
        if not isinstance(ours, ChainjigError | CallError):
            raise
    raise ours


def _without_library_frames(method: Callable[P, T]) -> Callable[P, T]:
    """Wrap a method so that our errors lack genlayer-py's frames, whose arguments pytest prints."""

    @functools.wraps(method)
    def call(*args: P.args, **options: P.kwargs) -> T:
        try:
            return _unwrapped(method, *args, **options)
        except (ChainjigError, CallError) as error:
            raise error.with_traceback(getattr(error, TRAIL, None)) from None
        except GenLayerError as error:
            if not str(error).startswith(("invalid type", "key is not string")):
                raise
            raise raised(InputError, f"An argument is not calldata: {error}. {_CALLDATA}") from None

    return call


def _checksummed(address: object) -> object:
    """Spell an address, a contract or an account in the only way that Studio's reads find."""
    text = address_text(address)
    return Web3.to_checksum_address(text) if Web3.is_address(text) else address


class Client(GenLayerClient):  # type: ignore[misc]
    """genlayer-py's client, which threads can share and which needs no waits on our networks."""

    #: Whether the network is the embedded one or `chainjig studio`.
    is_ours = False

    def __init__(self, chain: GenLayerChain, account: LocalAccount, provider: Provider) -> None:
        # genlayer-py's constructor has no way to take a provider.
        self.chain, self.local_account, self.provider = chain, account, provider
        self._sending = threading.Lock()
        self.unawaited = _Unawaited(provider)
        Eth.__init__(self, Web3(provider=provider))

    def greet(self) -> None:
        """Ask for the consensus contract, and learn from it whether the network is ours.

        genlayer-py makes this call too, but passes over a network that is down.
        """
        try:
            contract = self.provider.call("sim_getConsensusContract", "ConsensusMain")
        except CallError:
            return
        if isinstance(contract, dict) and contract.get("chainjig"):
            self.is_ours, self.chain.consensus_main_contract = True, contract

    def initialize_consensus_smart_contract(self, force_reset: bool = False) -> None:
        """Fetch the consensus contract, unless the network is ours and has given it already."""
        if not self.is_ours:
            super().initialize_consensus_smart_contract(force_reset)

    @_without_library_frames
    def read_contract(
        self,
        address: str,
        function_name: str,
        args: object = None,
        kwargs: object = None,
        account: LocalAccount | None = None,
        *more: object,
        **options: object,
    ) -> Any:
        """Run a view as `account`, or as the client's own account, and give its value."""
        # genlayer-py 0.18 reads as the client's own account, whichever it is given.
        reader = copy.copy(self)
        reader.local_account = account or self.local_account
        self.unawaited.reading(address_text(address))
        arguments = _checksummed(address), function_name, args, kwargs, account, *more
        return GenLayerClient.read_contract(reader, *arguments, **options)

    @_without_library_frames
    def simulate_write_contract(self, address: str, *args: object, **options: object) -> Receipt:
        """Try a write on one node without keeping it, and give that node's receipt."""
        return dict(super().simulate_write_contract(_checksummed(address), *args, **options))

    def get_balance(self, account: object, *args: object, **options: object) -> int:
        """Give the balance, in wei, of an address, an account or a contract."""
        self.unawaited.reading(address_text(account))
        return int(super().get_balance(_checksummed(account), *args, **options))

    def fund_account(self, address: object, amount: int) -> bytes:
        """Add `amount` wei to an address on a Studio, and give the transaction's hash."""
        transaction_hash: bytes = super().fund_account(_checksummed(address), amount)
        return transaction_hash

    get_contract_schema_for_code = _without_library_frames(
        GenLayerClient.get_contract_schema_for_code
    )

    def write_contract(self, address: object, *args: object, **options: object) -> str:
        """Send a write to a contract, and give its hash without waiting for a receipt."""
        hash = self._send(super().write_contract, (_checksummed(address), *args), options)
        if self.is_ours:
            self.unawaited.wrote(address_text(address), hash)
        return hash

    def deploy_contract(self, *args: object, **options: object) -> str:
        """Send a deploy, and give its hash without waiting for a receipt."""
        return self._send(super().deploy_contract, args, options)

    def appeal_transaction(self, *args: object, **options: object) -> str:
        """Send an appeal against a transaction's decision, and give a hash to wait on."""
        return self._send(super().appeal_transaction, args, options)

    @_without_library_frames
    def _send(
        self, send: Callable[..., str], args: tuple[object, ...], options: dict[str, object]
    ) -> str:
        # A Studio that charges no fees takes a transaction with or without them.
        if not HAS_LIFECYCLES and options.pop("fees", None) and not self.is_ours:
            raise raised(UnsupportedError, f"Sending fees {_UPGRADE}")
        with self._sending:
            try:
                for _ in range(_SEND_ATTEMPTS - 1):
                    # Another process with the same key may get in first, and take the nonce.
                    with suppress(NonceError):
                        return _unwrapped(send, *args, **options)
                return send(*args, **options)
            except GenLayerError as error:
                if self.is_ours or not _NO_FUNDS.search(str(error)):
                    raise
                sender = getattr(options.get("account"), "address", self.local_account.address)
                advice = f"{sender} cannot pay for this transaction. Fund it first. ({error})"
                raise raised(UnfundedAccountError, advice) from None

    def get_transaction(self, transaction_hash: str | bytes) -> Receipt:
        """Give a transaction as it stands, with both its `status_name` and its `lifecycle`."""
        receipt = with_both_stages(super().get_transaction(transaction_hash))
        self.unawaited.looked_up(receipt.get("hash"))
        return receipt

    def await_receipt(self, hash: str, status: str, interval: int, retries: int) -> Receipt:
        """Give the receipt as genlayer-test does: pruned with 0.18, and whole with 0.19."""
        return self.wait_for_transaction_receipt(
            hash, status, interval, retries, full_transaction=HAS_LIFECYCLES
        )

    @_without_library_frames
    def wait_for_transaction_receipt(
        self,
        transaction_hash: str | bytes,
        status: object = "ACCEPTED",
        interval: int = 3000,
        retries: int = 10,
        full_transaction: bool = False,
        *,
        wait_until: str | None = None,
    ) -> Receipt:
        """Wait until a transaction reaches a status, and give its receipt.

        It takes both the `status` of genlayer-py 0.18 and the `wait_until` of 0.19. `interval` is
        the milliseconds between polls, and `retries` their number; our networks need neither.
        """
        name = status_name(wait_until or status)
        if HAS_LIFECYCLES:
            status = "decided" if name in DECIDED_STATUSES else name.lower()
        else:
            status = genlayer_py.types.TransactionStatus("ACCEPTED" if name == "DECIDED" else name)
        if self.is_ours:
            # Our networks decide before they answer, and end a window for whoever waits on it.
            interval, retries = 0, 1
            if isinstance(transaction_hash, bytes):
                transaction_hash = Web3.to_hex(transaction_hash)
            if name == "FINALIZED":
                self.provider.call("chainjig_finalize", transaction_hash)
        receipt: Receipt = super().wait_for_transaction_receipt(
            transaction_hash, status, interval, retries, full_transaction
        )
        if self.is_ours:
            self.unawaited.waited_for(receipt)
        # The embedded network has printed it already.
        if "chainjig_report" in receipt and isinstance(self.provider, HttpProvider):
            print(redact(str(receipt["chainjig_report"])), file=sys.stderr)
        return receipt
