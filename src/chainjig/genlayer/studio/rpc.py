"""Studio's JSON-RPC methods. A call either takes effect whole, or fails and changes nothing."""

import hashlib
import inspect
import sys
import threading
import time
from collections.abc import Callable

from chainjig.core.errors import ChainjigError, InputError, did_you_mean, printable, shorten
from chainjig.core.run import Run
from chainjig.core.secrets import hide
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.errors import (
    NonceError,
)
from chainjig.genlayer.sdk import calldata
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.storage.cells import Checkpoint
from chainjig.genlayer.sdk.storage.root import CODE
from chainjig.genlayer.sdk.wire import Call
from chainjig.genlayer.studio import params, receipts, records, signed
from chainjig.genlayer.studio.dry_runs import EXECUTION_FAILED, contract_at, dry_run, schema_of
from chainjig.genlayer.studio.network import CHAIN_ID, Network
from chainjig.genlayer.studio.records import Record, Terms
from chainjig.genlayer.studio.registry import MAX_VALIDATORS, Registry
from chainjig.genlayer.studio.signed import ZERO_ADDRESS
from chainjig.genlayer.studio.state import State
from chainjig.genlayer.studio.validators import (
    Context,
    Pool,
    read_context,
)
from chainjig.genlayer.vm.program import Program
from chainjig.genlayer.vm.world import PROGRAM
from chainjig.server.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, Params, RpcError

MAX_ROTATIONS = 100
_NO_CALL = Call(None, [], {})

Json = receipts.Json


def _to_stderr(text: str) -> None:
    print(hide(text), file=sys.stderr, flush=True)


class Studio:
    """The embedded network, as a client sees it. Threads take turns at it."""

    def __init__(
        self, run: Run, *, shared: bool = False, log: Callable[[str], None] = _to_stderr
    ) -> None:
        """Make an empty network.

        `shared` is for a server, where one client's fault must not fail another's call.
        """
        self.state = State(run)
        self._network = Network(self.state, log)
        self._windows = self._network.windows
        self._shared, self._log = shared, log
        self._lacked: set[str] = set()
        self._lock = threading.RLock()
        self._snapshots: list[Checkpoint] = []
        #: For each signed transaction: its block, its sender and, if it added one, the recipient.
        self._mined: dict[str, tuple[int, Address, Address | None]] = {}
        self._methods = {
            name: (method, inspect.signature(method)) for name, method in self._table().items()
        }

    def _table(self) -> dict[str, Callable[..., object]]:
        state = self.state
        return {
            "ping": lambda: "OK",
            "net_version": lambda: str(CHAIN_ID),
            "eth_chainId": lambda: hex(CHAIN_ID),
            "eth_syncing": lambda: False,
            "eth_gasPrice": lambda: "0x0",
            "eth_maxPriorityFeePerGas": lambda: "0x0",
            "eth_estimateGas": lambda transaction, block=None: receipts.GAS,
            "eth_blockNumber": lambda: hex(len(self._mined)),
            "eth_getBlockByNumber": self._block,
            "eth_getBalance": lambda who, block=None: hex(state.balance_of(params.address(who))),
            "eth_getTransactionCount": lambda who, block=None: hex(
                self._nonce(params.address(who))
            ),
            "eth_getCode": lambda who, block=None: params.address(who) and "0x",
            "eth_sendRawTransaction": self._send,
            "eth_getTransactionReceipt": self._evm_receipt,
            "eth_getTransactionByHash": self._transaction,
            "gen_getStudioTransactionByHash": self._transaction,
            "gen_getTransactionStatus": self._status,
            "gen_getTransactionLifecycle": lambda query: receipts.lifecycle(self._named(query)),
            "gen_estimateLatestAppealCharge": self._appeal_charge,
            "gen_getContractNonce": lambda who: len(self._records_of(who, "to")),
            "eth_call": self._plain_read,
            "gen_call": self._read,
            "gen_getContractCode": lambda who: receipts.b64(self._program(who).code),
            "gen_getContractSchema": lambda who: schema_of(state, self._program(who)),
            "gen_getContractSchemaForCode": self._schema_for_code,
            "sim_call": lambda call: dry_run(self._network, call, with_state=True)[1],
            "sim_fundAccount": self._fund,
            "sim_getConsensusContract": self._consensus_contract,
            "sim_getTransactionsForAddress": self._transactions_of,
            "sim_createSnapshot": self._snapshot,
            "sim_restoreSnapshot": self._restore,
            "sim_getFinalityWindowTime": lambda: self._windows.seconds,
            "sim_setFinalityWindowTime": self._set_window,
            "sim_getFeeConfig": lambda: receipts.FEE_CONFIG,
            "sim_estimateTransactionFees": self._estimate_fees,
            "sim_upgradeContractCode": self._upgrade,
            "sim_cancelTransaction": self._cancel,
            **Registry(state).methods(),
            "chainjig_finalize": lambda hash: self._network.finalize(self._record(hash)),
            "chainjig_setTimeLimit": self._set_time_limit,
        }

    def call(self, name: str, given: Params) -> object:
        """Run a JSON-RPC method, after making final the transactions whose windows have ended.

        It raises RpcError where Studio would answer with one, and our own errors as they are.
        """
        if name not in self._methods:
            hint = did_you_mean(name[:100], self._methods)
            raise RpcError(METHOD_NOT_FOUND, f"Method not found: {shorten(name, 100)}.{hint}")
        method, signature = self._methods[name]
        try:
            bound = signature.bind(**given) if isinstance(given, dict) else signature.bind(*given)
        except TypeError as error:
            raise RpcError(INVALID_PARAMS, f"{name}: {error}") from None
        with self._lock:
            self._windows.request_begins()
            try:
                self.state.journal.trim()
                for record in self._windows.ended():
                    self._atomically(self._network.finalize, record, cancel_faults=self._shared)
                return self._atomically(method, *bound.args)
            finally:
                self._windows.request_ends()

    def serve(self, name: str, given: Params, connection: object = None) -> object:
        """Run a method for a client in another process.

        Our errors become RpcErrors, in which the class travels by name.
        """
        if name not in self._methods and name not in self._lacked:
            # A client may pass over the error, and its user should still learn of it.
            self._lacked.add(name)
            self._log(f"A client called {printable(shorten(name, 100))}, which is not served here.")
        try:
            return self.call(name, given)
        except ChainjigError as error:
            code = INVALID_PARAMS if isinstance(error, InputError) else EXECUTION_FAILED
            raise RpcError(
                code, redact(str(error)), {"chainjig_error": type(error).__name__}
            ) from None

    def checkpoint(self, *, keeps_snapshots: bool = True) -> Callable[[], None]:
        """Save the network with its settings, and give the function that restores it.

        That drops the snapshots which were taken since, unless it `keeps_snapshots`.
        """
        with self._lock:
            saved = self.state.journal.checkpoint()
            settings = self._windows.seconds, self.state.time_limit
            snapshots = len(self._snapshots)

        def restore() -> None:
            with self._lock:
                if not keeps_snapshots:
                    del self._snapshots[snapshots:]
                self.state.journal.restore(saved)
                self._windows.seconds, self.state.time_limit = settings

        return restore

    def _atomically(self, action: Callable[..., object], *args: object, **kwargs: object) -> object:
        """Run an action, and undo all that it changed if it raises."""
        mark = len(self.state.journal.entries)
        try:
            return action(*args, **kwargs)
        except BaseException:
            self.state.journal.undo_to(mark)
            raise

    # Sending

    def _nonce(self, sender: Address) -> int:
        return self.state.nonces.get(sender.as_bytes, 0)

    def _send(self, raw: object, sim_config: object = None) -> str:
        outer = signed.read_signed(params.data(raw, "The signed transaction"))
        context, expected = read_context(sim_config), self._nonce(outer.sender)
        function = signed.read_function(outer)
        if outer.nonce != expected:
            raise NonceError(
                f"Nonce too {'low' if outer.nonce < expected else 'high'}: the next for "
                f"{outer.sender.as_hex} is {expected}. Ask eth_getTransactionCount, and sign again."
            )
        self.state.add(self.state.nonces, outer.sender.as_bytes, 1)
        recipient = None
        if isinstance(function, signed.Addition):
            recipient = self._add(outer, context, function)
        elif isinstance(function, signed.Appeal):
            self._network.require_funds(outer.sender, outer.value)
            record = self._record(function.hash.hex())
            is_stale = function.decision not in (None, receipts.decision_id(record))
            if is_stale and not record.is_final:
                raise InputError(f"Decision {function.decision} is stale. Ask for a new quote.")
            self._network.appeal(record)
        else:
            self._transfer(outer.hash, outer.sender, outer.to, outer.value, outer.nonce)
        self._mine(outer.hash, outer.sender, recipient)
        return outer.hash

    def _add(self, outer: signed.Signed, context: Context, addition: signed.Addition) -> Address:
        to, validators, rotations, data, valid_until, value = addition
        if not 0 < validators <= MAX_VALIDATORS or rotations > MAX_ROTATIONS:
            raise InputError(
                f"A transaction takes 1 to {MAX_VALIDATORS} validators and up to {MAX_ROTATIONS} "
                f"rotations, not {validators} and {rotations}."
            )
        if 0 < valid_until < time.time():
            raise InputError(f"The transaction expired at {valid_until}, its validUntil.")
        # No fee is charged, so the deposit for fees stays with its sender.
        self._network.require_funds(outer.sender, outer.value)
        deploys = Address(to) == signed.ZERO_ADDRESS
        payload = signed.read_payload(data, deploys=deploys)
        # Studio takes a call to the address of a failed deploy, and ends it with an error.
        if not deploys and self.state.first_record(Address(to)) is None:
            contract_at(self.state, Address(to))
        request = self._network.request(
            outer.sender,
            None if deploys else Address(to),
            payload.call,
            outer.value if value is None else value,
            context,
            None if payload.code is None else self.state.program_of(payload.code),
        )
        terms = Terms(context, validators, rotations, payload.leader_only)
        kind = records.DEPLOY if deploys else records.CALL
        self._network.submit(outer.hash, kind, request, outer.nonce, terms)
        return request.to

    def _transfer(self, hash: str, sender: Address, to: Address, value: int, nonce: int) -> None:
        request = self._network.request(sender, to, _NO_CALL, value, Context())
        self._network.submit(hash, records.SEND, request, nonce, Terms())

    def _mine(self, hash: str, sender: Address, recipient: Address | None) -> None:
        self.state.journal.set(self._mined, hash, (len(self._mined) + 1, sender, recipient))

    def _next_own_transaction(self, purpose: str) -> tuple[str, int]:
        """Give the hash and the nonce of a transaction that the network itself sends."""
        nonce = self.state.add(self.state.nonces, ZERO_ADDRESS.as_bytes, 1)
        return f"0x{hashlib.sha256(f'{purpose} {nonce}'.encode()).hexdigest()}", nonce

    def _fund(self, who: object, amount: object) -> str:
        to, value = params.address(who), params.amount(amount, "The amount")
        faucet = signed.ZERO_ADDRESS
        hash, nonce = self._next_own_transaction("faucet")
        self.state.credit(faucet, value)
        self._transfer(hash, faucet, to, value, nonce)
        self._mine(hash, faucet, None)
        return hash

    def _upgrade(
        self, who: object, new_code: object, signature: object = None, admin_key: object = None
    ) -> Json:
        """Replace a contract's code with no consensus. As on a local Studio, anyone may."""
        state, account = self.state, contract_at(self.state, params.address(who))
        if not isinstance(new_code, str) or not new_code.strip():
            raise InputError("The new code must be the text of a contract.")
        program = state.program_of(new_code.encode(errors="replace"))
        request = self._network.request(ZERO_ADDRESS, account.address, _NO_CALL, 0, Context())
        hash, nonce = self._next_own_transaction("upgrade")
        record = Record(hash, records.UPGRADE, request, nonce, Terms(), Pool(()), time.time())
        try:
            compile(program.code, "the new code", "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            record = record._replace(decision=records.CANCELED, problem=f"SyntaxError: {error}")
        else:
            state.journal.set(account.root, CODE, program.code)
            state.journal.set(account.root, PROGRAM, program)
            record = record._replace(decision=records.ACCEPTED)
        state.save(record._replace(is_final=True))
        self._mine(hash, ZERO_ADDRESS, None)
        return {"transaction_hash": hash}

    def _cancel(self, hash: object, signature: object = None, admin_key: object = None) -> None:
        status = self._record(hash).status
        raise InputError(f"Only a pending transaction can be canceled, and this one is {status}.")

    # Queries

    def _record(self, given: object) -> Record:
        hash = params.hash_of(given)
        if hash not in self.state.records:
            raise InputError(f"Transaction {hash[:18]}... not found on this network.")
        return self.state.records[hash]

    def _named(self, query: object) -> Record:
        return self._record(query.get("txId") if isinstance(query, dict) else query)

    def _appeal_charge(self, query: object) -> Json:
        record = self._named(query)
        if record.is_final:
            raise InputError(
                f"CanNotAppeal: {record.hash} is {record.status}, so it cannot be appealed."
            )
        deadline = str(int(record.created + self._windows.seconds))
        decision = str(receipts.decision_id(record))
        return {"decisionId": decision, "bond": "0", "funding": "0", "appealDeadline": deadline}

    def _transaction(self, hash: object, sim_config: object = None) -> Json:
        return receipts.transaction(self.state, self._record(hash))

    def _transactions_of(self, who: object, filter: object = "all") -> list[Json]:
        return [
            receipts.transaction(self.state, record) for record in self._records_of(who, filter)
        ]

    def _records_of(self, who: object, filter: object) -> list[Record]:
        address = params.address(who)
        sides = {"all": ("sender", "to"), "from": ("sender",), "to": ("to",)}.get(str(filter))
        if sides is None:
            raise InputError("The filter must be all, from or to.")
        return [
            record
            for record in reversed(self.state.records.values())
            if any(getattr(record.request, side) == address for side in sides)
        ]

    def _status(self, hash: object) -> Json:
        status = self._record(hash).status
        return {"status": status, "statusCode": receipts.STATUS_CODES[status]}

    def _evm_receipt(self, given: object) -> Json | None:
        hash = params.hash_of(given)
        if hash not in self._mined:
            return None
        return receipts.evm_receipt(hash, *self._mined[hash])

    def _block(self, number: object = "latest", full: object = False) -> Json | None:
        """Describe a block, or give None past the head.

        Wallets ask for one to price a transaction.
        """
        head = len(self._mined)
        named = {"earliest": 0} | dict.fromkeys(("latest", "pending", "safe", "finalized"), head)
        height = (
            named[number]
            if isinstance(number, str) and number in named
            else params.amount(number, "The block")
        )
        return receipts.block(height) if height <= head else None

    def _read(self, call: object) -> str:
        proposal, _ = dry_run(self._network, call, with_state=False)
        return calldata.encode(proposal.outcome.value).hex()

    def _plain_read(self, call: object, block: object = None) -> str:
        """Answer eth_call, which is a read whose answer starts with 0x."""
        if not isinstance(call, dict):
            raise InputError("The call must be an object with to and data.")
        return "0x" + self._read({"from": ZERO_ADDRESS.as_hex, **call, "type": "read"})

    def _estimate_fees(self, call: object) -> Json:
        receipt = dry_run(self._network, call, with_state=False)[1]
        reports = {"feeAccounting": {}, "feeReport": {}, "recommendedPreset": receipts.NO_FEES}
        return {"receipt": receipt, **reports}

    def _program(self, who: object) -> Program:
        return contract_at(self.state, params.address(who)).program

    def _schema_for_code(self, code: object) -> object:
        return schema_of(self.state, self.state.program_of(params.data(code, "The code")))

    def _consensus_contract(self, name: object) -> Json:
        if name != "ConsensusMain":
            raise InputError("The only consensus contract here is ConsensusMain.")
        address = signed.CONSENSUS_ADDRESS.as_hex
        # The last field tells our own client that it can ask for finality.
        return {"address": address, "abi": signed.ABI, "bytecode": "", "chainjig": True}

    # Snapshots and settings

    def _snapshot(self) -> int:
        self._snapshots.append(self.state.journal.checkpoint())
        return len(self._snapshots)

    def _restore(self, given: object) -> bool:
        """Go back to a snapshot, and tell whether it exists. Each stays usable, as in Studio."""
        number = params.amount(given, "The snapshot")
        if not 0 < number <= len(self._snapshots):
            return False
        self.state.journal.restore(self._snapshots[number - 1])
        return True

    def _set_window(self, seconds: object) -> None:
        self._windows.seconds = params.seconds(seconds, "The finality window")

    def _set_time_limit(self, seconds: object) -> None:
        self.state.time_limit = params.seconds(seconds, "The time limit")
