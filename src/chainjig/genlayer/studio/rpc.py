"""Studio's JSON-RPC methods. A call either takes effect whole, or fails and changes nothing."""

import hashlib
import inspect
import json
import sys
import threading
import time
from collections.abc import Callable

from chainjig.core.errors import ChainjigError, InputError, did_you_mean, printable, shorten
from chainjig.core.run import Run
from chainjig.core.secrets import hide
from chainjig.genlayer.answers.pipeline import LoggedAnswer
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.errors import (
    ContractNotFoundError,
    InvalidContractError,
    NonceError,
    TimeLimitError,
)
from chainjig.genlayer.sdk import calldata
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.proxies import StorageType
from chainjig.genlayer.sdk.storage.cells import Checkpoint
from chainjig.genlayer.sdk.storage.root import CODE
from chainjig.genlayer.sdk.wire import RETURN, Call
from chainjig.genlayer.studio import params, receipts, records, signed
from chainjig.genlayer.studio.consensus import failure_of, node_running, propose
from chainjig.genlayer.studio.network import CHAIN_ID, Network
from chainjig.genlayer.studio.records import Proposal, Record, Terms
from chainjig.genlayer.studio.registry import MAX_VALIDATORS, Registry
from chainjig.genlayer.studio.signed import ZERO_ADDRESS, read_payload
from chainjig.genlayer.studio.state import State
from chainjig.genlayer.studio.validators import (
    Context,
    Node,
    Pool,
    read_context,
)
from chainjig.genlayer.vm.execution import describe, evaluate
from chainjig.genlayer.vm.program import Program
from chainjig.genlayer.vm.transaction import Request, Transaction
from chainjig.genlayer.vm.world import PROGRAM, ContractAccount
from chainjig.server.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, Params, RpcError

MAX_ROTATIONS = 100
_NO_CALL = Call(None, [], {})

Json = receipts.Json
EXECUTION_FAILED = -32000
_NOT_FINAL = 'its deploy is not final. Deploy it with wait_transaction_status="FINALIZED"'
_VARIANTS = ("latest-nonfinal", "latest-final")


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
            "gen_getContractSchema": lambda who: _schema_of(state, self._program(who)),
            "gen_getContractSchemaForCode": self._schema_for_code,
            "sim_call": lambda call: _try_out(self._network, call, with_state=True)[1],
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
                    self._whole(self._network.finalize, record, cancel_faults=self._shared)
                return self._whole(method, *bound.args)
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

    def _whole(self, action: Callable[..., object], *args: object, **kwargs: object) -> object:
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
            if not record.is_final and function.decision not in (
                None,
                receipts.decision_id(record),
            ):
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
            _contract_at(self.state, Address(to))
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

    def _fund(self, who: object, amount: object) -> str:
        to, value = params.address(who), params.amount(amount, "The amount")
        faucet = signed.ZERO_ADDRESS
        nonce = self.state.add(self.state.nonces, faucet.as_bytes, 1)
        hash = f"0x{hashlib.sha256(f'faucet {nonce}'.encode()).hexdigest()}"
        self.state.credit(faucet, value)
        self._transfer(hash, faucet, to, value, nonce)
        self._mine(hash, faucet, None)
        return hash

    def _upgrade(
        self, who: object, new_code: object, signature: object = None, admin_key: object = None
    ) -> Json:
        """Replace a contract's code with no consensus. As on a local Studio, anyone may."""
        state, account = self.state, _contract_at(self.state, params.address(who))
        if not isinstance(new_code, str) or not new_code.strip():
            raise InputError("The new code must be the text of a contract.")
        program = state.program_of(new_code.encode(errors="replace"))
        request = self._network.request(ZERO_ADDRESS, account.address, _NO_CALL, 0, Context())
        nonce = state.add(state.nonces, ZERO_ADDRESS.as_bytes, 1)
        hash = f"0x{hashlib.sha256(f'upgrade {nonce}'.encode()).hexdigest()}"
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
        proposal, _ = _try_out(self._network, call, with_state=False)
        return calldata.encode(proposal.outcome.value).hex()

    def _plain_read(self, call: object, block: object = None) -> str:
        """Answer eth_call, which is a read whose answer starts with 0x."""
        if not isinstance(call, dict):
            raise InputError("The call must be an object with to and data.")
        return "0x" + self._read({"from": ZERO_ADDRESS.as_hex, **call, "type": "read"})

    def _estimate_fees(self, call: object) -> Json:
        receipt = _try_out(self._network, call, with_state=False)[1]
        reports = {"feeAccounting": {}, "feeReport": {}, "recommendedPreset": receipts.NO_FEES}
        return {"receipt": receipt, **reports}

    def _program(self, who: object) -> Program:
        return _contract_at(self.state, params.address(who)).program

    def _schema_for_code(self, code: object) -> object:
        return _schema_of(self.state, self.state.program_of(params.data(code, "The code")))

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


def _contract_at(state: State, address: Address) -> ContractAccount:
    """Give the contract at an address, or raise a ContractNotFoundError that says why not."""
    if address.as_bytes in state.accounts:
        return state.accounts[address.as_bytes]
    deploy, cause = state.first_record(address), "none was deployed there on this network"
    if deploy is not None:
        failed = not deploy.succeeded
        cause = f"its deploy failed: {failure_of(deploy)}" if failed else _NOT_FINAL
    raise ContractNotFoundError(f"Contract {address.as_hex} not found: {cause}.")


def _try_out(
    network: Network, given: object, *, with_state: bool
) -> tuple[Proposal, receipts.Json]:
    """Have one node run a call, undo it, and give its proposal and receipt.

    As in Studio, nobody votes on it. A call that fails raises RpcError.
    """
    state = network.state
    if not isinstance(given, dict) or (kind := given.get("type")) not in (
        "read",
        "write",
        "deploy",
    ):
        raise InputError("The call must be an object whose type is read, write or deploy.")
    variant = given.get("transaction_hash_variant") or _VARIANTS[0]
    if variant not in _VARIANTS:
        raise InputError(f"The transaction_hash_variant must be {' or '.join(_VARIANTS)}.")
    context = read_context(given.get("sim_config"))
    data = params.data(given.get("data"), "The data")
    payload = read_payload(data, deploys=kind == "deploy", reads=kind == "read")
    request = network.request(
        params.address(given.get("from"), "The sender"),
        None if kind == "deploy" else params.address(given.get("to"), "The contract's address"),
        payload.call,
        0 if kind == "read" else params.amount(given.get("value") or 0, "The value"),
        context,
        None if payload.code is None else state.program_of(payload.code),
    )._replace(readonly=kind == "read")
    if kind != "deploy" and given["to"] != request.to.as_hex:
        # Studio looks the text up as it is (backend/database_handler/contract_snapshot.py).
        raise ContractNotFoundError(
            f"Contract {given['to']} not found: Studio needs the checksummed {request.to.as_hex}."
        )
    mark, state.final_only = len(state.journal.entries), variant == "latest-final"
    try:
        with state.viewed(request.to, StorageType.DEFAULT):
            if kind != "deploy":
                _contract_at(state, request.to)
            state.credit(request.to, request.value)
            seat = network.pool_for(context).draw(0, 1)[0]
            proposal = propose(state, request, seat, echo=kind == "read")
            returned = proposal.outcome.code is RETURN
            storage = state.fingerprint(request.to) if with_state and returned else None
    finally:
        state.final_only = False
        state.journal.undo_to(mark)
    if proposal.timed_out:
        raise TimeLimitError(f"The node timed out: {proposal.stderr}")
    receipt = receipts.dry_run(proposal, request, storage)
    receipt["chainjig_answers"] = list(map(_described, proposal.answers))
    if not returned:
        raise RpcError(EXECUTION_FAILED, "execution failed", {"receipt": receipt})
    return proposal, receipt


def _described(answer: LoggedAnswer) -> receipts.Json:
    # A hash of the whole text would let anyone who has the rest of it guess at its secrets.
    text = redact(answer.text)
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return answer._asdict() | {"sha256": digest, "text": shorten(text, 2000)}


def _schema_of(state: State, program: Program) -> object:
    """Give a program's schema, or raise InvalidContractError."""
    nobody, call = ZERO_ADDRESS, Call("#get-schema", [], {})
    request = Request(nobody, call, nobody, nobody, 0, "1970-01-01T00:00:00Z", CHAIN_ID, True)
    run = Transaction(state, request, Node(Pool(()).draw(0, 1)[0], state.run))
    with node_running(echo=False):
        outcome = evaluate(run, program, lambda loaded: loaded.contract_class.__get_schema__())
    if isinstance(outcome.error, InvalidContractError):
        raise outcome.error
    if outcome.code is not RETURN:
        raise InvalidContractError(f"The contract has no schema, as it {describe(outcome)}")
    return json.loads(outcome.value)
