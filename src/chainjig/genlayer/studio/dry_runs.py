"""Runs by one node that change nothing: reads, simulated writes and the schema."""

import hashlib
import json

from chainjig.core.errors import InputError, shorten
from chainjig.genlayer.answers.pipeline import LoggedAnswer
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.errors import (
    ContractNotFoundError,
    InvalidContractError,
    TimeLimitError,
)
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.proxies import StorageType
from chainjig.genlayer.sdk.wire import RETURN, Call
from chainjig.genlayer.studio import params, receipts
from chainjig.genlayer.studio.consensus import failure_of, node_running, propose
from chainjig.genlayer.studio.network import CHAIN_ID, Network
from chainjig.genlayer.studio.records import Proposal
from chainjig.genlayer.studio.signed import ZERO_ADDRESS, read_payload
from chainjig.genlayer.studio.state import State
from chainjig.genlayer.studio.validators import (
    Node,
    Pool,
    read_context,
)
from chainjig.genlayer.vm.execution import describe, evaluate
from chainjig.genlayer.vm.program import Program
from chainjig.genlayer.vm.transaction import Request, Transaction
from chainjig.genlayer.vm.world import ContractAccount
from chainjig.server.jsonrpc import RpcError

EXECUTION_FAILED = -32000
_NOT_FINAL = 'its deploy is not final. Deploy it with wait_transaction_status="FINALIZED"'
_VARIANTS = ("latest-nonfinal", "latest-final")


def contract_at(state: State, address: Address) -> ContractAccount:
    """Give the contract at an address, or raise a ContractNotFoundError that says why not."""
    if address.as_bytes in state.accounts:
        return state.accounts[address.as_bytes]
    deploy, cause = state.first_record(address), "none was deployed there on this network"
    if deploy is not None:
        failed = not deploy.succeeded
        cause = f"its deploy failed: {failure_of(deploy)}" if failed else _NOT_FINAL
    raise ContractNotFoundError(f"Contract {address.as_hex} not found: {cause}.")


def dry_run(network: Network, given: object, *, with_state: bool) -> tuple[Proposal, receipts.Json]:
    """Have one node run a call, undo it, and give its proposal and receipt.

    As in Studio, nobody votes on it. A call that fails raises RpcError.
    """
    state = network.state
    if not isinstance(given, dict) or given.get("type") not in ("read", "write", "deploy"):
        raise InputError("The call must be an object whose type is read, write or deploy.")
    kind = given["type"]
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
                contract_at(state, request.to)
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


def schema_of(state: State, program: Program) -> object:
    """Give a program's schema, or raise InvalidContractError."""
    nobody, call = ZERO_ADDRESS, Call("#get-schema", [], {})
    request = Request(
        nobody, call, nobody, nobody, 0, "1970-01-01T00:00:00Z", CHAIN_ID, readonly=True
    )
    run = Transaction(state, request, Node(Pool(()).draw(0, 1)[0], state.run))
    with node_running(echo=False):
        outcome = evaluate(run, program, lambda loaded: loaded.contract_class.__get_schema__())
    if isinstance(outcome.error, InvalidContractError):
        raise outcome.error
    if outcome.code is not RETURN:
        raise InvalidContractError(f"The contract has no schema, as it {describe(outcome)}")
    return json.loads(outcome.value)
