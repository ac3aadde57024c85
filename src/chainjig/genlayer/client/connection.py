"""genlayer-py's client, set up for the network in use."""

import copy
import dataclasses
import functools
import re
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import genlayer_py.chains
from genlayer_py.client import GenLayerClient
from genlayer_py.exceptions import GenLayerError
from genlayer_py.types import TransactionStatus
from web3 import Web3
from web3.eth import Eth

from chainjig.core.errors import ChainjigError, InputError
from chainjig.core.run import notice
from chainjig.genlayer.client.config import NetworkConfig
from chainjig.genlayer.client.transport import (
    TRAIL,
    CallError,
    EmbeddedProvider,
    HttpProvider,
    raised,
)
from chainjig.genlayer.client.unawaited import Unawaited
from chainjig.genlayer.errors import NonceError, UnfundedAccountError
from chainjig.genlayer.options import nondet_mode

if TYPE_CHECKING:
    from chainjig.genlayer.client.session import Session

#: What each of the session's accounts starts with on our own networks: a million GEN.
STARTING_BALANCE = 10**24
_SEND_ATTEMPTS = 50
_CALLDATA = (
    "Calldata has None, bool, int, str, bytes, lists, dicts with text keys, and addresses as "
    "gltest.types.CalldataAddress(account.address)."
)
_NO_FUNDS = re.compile(r"insufficient (funds|balance)|enough (funds|balance)", re.IGNORECASE)


def chain_of(network: NetworkConfig) -> Any:
    """A copy, as a client changes its chain."""
    chain = getattr(genlayer_py.chains, network.chain_type)
    url = "embedded" if network.name == "embedded" else network.url
    url = url or getattr(genlayer_py.chains, network.name).rpc_urls["default"]["http"][0]
    urls = {"default": {"http": [url]}}
    # genlayer-py knows a Studio by its own id for one, whatever the node's is.
    chain_id = chain.id if network.is_studio else network.id or chain.id
    return dataclasses.replace(chain, rpc_urls=urls, id=chain_id)


def connect(session: "Session") -> "Client":
    network = session.config.network
    chain = chain_of(network)
    provider: Any
    if session.is_embedded:
        provider = EmbeddedProvider(session.embedded)
    else:
        provider = HttpProvider(chain.rpc_urls["default"]["http"][0], network.name)
        session.cleanup.callback(provider.rpc.close)
        if nondet_mode(session.run) != "replay":
            notice(f"--nondet has no effect on {network.name}, whose own validators answer")
    if network.leader_only and not network.is_studio:
        notice(f"leader-only has no effect on {network.name}")
    client = Client(chain, session.default_account, provider)
    if network.is_studio:
        client.greet()
    if client.is_ours:
        for address in dict.fromkeys(
            one.address for one in (*session.accounts, client.local_account)
        ):
            client.fund_account(address, STARTING_BALANCE)
    return client


def _plainly(method: Callable[..., Any]) -> Callable[..., Any]:
    """Leave genlayer-py's frames out of our errors: pytest would print their arguments."""

    @functools.wraps(method)
    def call(*args: Any, **options: Any) -> Any:
        try:
            return method(*args, **options)
        except (ChainjigError, CallError) as error:
            raise error.with_traceback(getattr(error, TRAIL, None)) from None
        except GenLayerError as error:
            if not str(error).startswith(("invalid type", "key is not string")):
                raise
            raise raised(InputError, f"An argument is not calldata: {error}. {_CALLDATA}") from None

    return call


def _checksummed(address: Any) -> Any:
    """For a read, Studio finds a contract by this spelling only."""
    return Web3.to_checksum_address(address) if Web3.is_address(address) else address


class Client(GenLayerClient):  # type: ignore[misc]
    #: Whether the network is the embedded one or `chainjig studio`.
    is_ours = False

    def __init__(self, chain: Any, account: Any, provider: Any) -> None:
        # genlayer-py's constructor has no way to take a provider.
        self.chain, self.local_account, self.provider = chain, account, provider
        self._sending = threading.Lock()
        self.unawaited = Unawaited(provider)
        Eth.__init__(self, Web3(provider=provider))

    def greet(self) -> None:
        """genlayer-py makes this call too, but passes over a network that is down."""
        try:
            contract = self.provider.make_request("sim_getConsensusContract", ["ConsensusMain"])
        except CallError:
            return
        if isinstance(contract["result"], dict) and contract["result"].get("chainjig"):
            self.is_ours, self.chain.consensus_main_contract = True, contract["result"]

    def initialize_consensus_smart_contract(self, force_reset: bool = False) -> None:
        if not self.is_ours:
            super().initialize_consensus_smart_contract(force_reset)

    @_plainly
    def read_contract(
        self,
        address: str,
        function_name: str,
        args: Any = None,
        kwargs: Any = None,
        account: Any = None,
        *more: Any,
        **options: Any,
    ) -> Any:
        # genlayer-py 0.18 reads as the client's own account, whichever it is given.
        reader = copy.copy(self)
        reader.local_account = account or self.local_account
        self.unawaited.reading(address)
        arguments = _checksummed(address), function_name, args, kwargs, account, *more
        return GenLayerClient.read_contract(reader, *arguments, **options)

    @_plainly
    def simulate_write_contract(self, address: str, *args: Any, **options: Any) -> Any:
        return super().simulate_write_contract(_checksummed(address), *args, **options)

    def get_balance(self, account: Any, *args: Any, **options: Any) -> Any:
        self.unawaited.reading(account)
        return super().get_balance(account, *args, **options)

    get_contract_schema_for_code = _plainly(GenLayerClient.get_contract_schema_for_code)

    def write_contract(self, *args: Any, **options: Any) -> Any:
        return self._send(super().write_contract, args, options)

    def deploy_contract(self, *args: Any, **options: Any) -> Any:
        return self._send(super().deploy_contract, args, options)

    def appeal_transaction(self, *args: Any, **options: Any) -> Any:
        return self._send(super().appeal_transaction, args, options)

    @_plainly
    def _send(self, send: Callable[..., Any], args: Any, options: Any) -> Any:
        with self._sending:
            for attempts_left in reversed(range(_SEND_ATTEMPTS)):
                try:
                    return send(*args, **options)
                except NonceError:
                    # Another process with the same key got in first, and ours was not taken.
                    if not attempts_left:
                        raise
                except GenLayerError as error:
                    if self.is_ours or not _NO_FUNDS.search(str(error)):
                        raise
                    sender = (options.get("account") or self.local_account).address
                    advice = f"{sender} cannot pay for this transaction. Fund it first. ({error})"
                    raise raised(UnfundedAccountError, advice) from None
        return None

    @_plainly
    def wait_for_transaction_receipt(
        self,
        transaction_hash: Any,
        status: Any = TransactionStatus.ACCEPTED,
        interval: int = 3000,
        retries: int = 10,
        full_transaction: bool = False,
    ) -> Any:
        status = TransactionStatus(status)
        if self.is_ours:
            # Our networks decide before they answer, and end a window for whoever waits on it.
            interval, retries = 0, 1
            if isinstance(transaction_hash, bytes):
                transaction_hash = Web3.to_hex(transaction_hash)
            if status == TransactionStatus.FINALIZED:
                self.provider.make_request("chainjig_finalize", [transaction_hash])
        receipt = super().wait_for_transaction_receipt(
            transaction_hash, status, interval, retries, full_transaction
        )
        if self.is_ours:
            self.unawaited.waited_for(receipt)
        # The embedded network has printed it already.
        if "chainjig_report" in receipt and isinstance(self.provider, HttpProvider):
            print(receipt["chainjig_report"], file=sys.stderr)
        return receipt
