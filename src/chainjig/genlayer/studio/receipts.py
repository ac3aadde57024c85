"""Transactions in the shape that Studio gives clients.

From genlayer-studio: backend/database_handler/transactions_processor.py and backend/node/types.py.
"""

import base64
import datetime

from chainjig.core.errors import shown
from chainjig.genlayer.sdk import calldata
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.wire import RETURN, Message, Outcome
from chainjig.genlayer.studio import records
from chainjig.genlayer.studio.consensus import consensus_report
from chainjig.genlayer.studio.records import Ballot, Proposal, Record, Round, tally
from chainjig.genlayer.studio.signed import CONSENSUS_ADDRESS, NEW_TRANSACTION, ZERO_ADDRESS
from chainjig.genlayer.studio.state import State
from chainjig.genlayer.studio.validators import Seat
from chainjig.genlayer.vm.transaction import Request

STATUS_CODES = {
    records.PENDING: 1,
    records.ACCEPTED: 5,
    records.UNDETERMINED: 6,
    records.FINALIZED: 7,
    records.CANCELED: 8,
    records.VALIDATORS_TIMEOUT: 12,
    records.LEADER_TIMEOUT: 13,
}
#: The later protocol has no READY_TO_FINALIZE, so the codes after it are lower by one.
_LIFECYCLE_CODES = STATUS_CODES | {records.VALIDATORS_TIMEOUT: 11, records.LEADER_TIMEOUT: 12}
_RESULT_CODES = {
    records.MAJORITY_TIMEOUT: 3,
    records.NO_MAJORITY: 5,
    records.MAJORITY_AGREE: 6,
    records.MAJORITY_DISAGREE: 7,
}
_VOTE_CODES = {records.AGREE: 1, records.DISAGREE: 2, records.TIMEOUT: 3, records.IDLE: 5}
GAS = hex(500_000)
_NO_BLOOM = "0x" + "00" * 256

Json = dict[str, object]

#: The fees of a Studio that charges none.
NO_FEES: Json = {
    "distribution": {"rotations": ["0"]}
    | dict.fromkeys(
        "leaderTimeunitsAllocation validatorTimeunitsAllocation appealRounds "
        "executionBudgetPerRound executionConsumed totalMessageFees maxPriceGenPerTimeUnit "
        "storageFeeMaxGasPrice receiptFeeMaxGasPrice".split(),
        "0",
    ),
    "feeValue": "0",
}
FEE_CONFIG: Json = {
    "enabled": False,
    "policy": dict.fromkeys(("genPerTimeUnit", "storageUnitPrice", "receiptGasPrice"), "0"),
    "defaultFees": NO_FEES,
}


def b64(raw: bytes) -> str:
    """Give bytes as base64 text."""
    return base64.b64encode(raw).decode()


def transaction(state: State, record: Record) -> Json:
    """Describe a transaction as eth_getTransactionByHash does, with our report if it has one."""
    request, terms = record.request, record.terms
    created = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
    fields: Json = {
        "hash": record.hash,
        "tx_id": record.hash,
        "from_address": request.sender.as_hex,
        "sender": request.sender.as_hex,
        "origin_address": request.origin.as_hex,
        "to_address": request.to.as_hex,
        "recipient": request.to.as_hex,
        "value": request.value,
        "nonce": record.nonce,
        "type": record.kind,
        "status": record.status,
        "created_at": created.isoformat(),
        "created_timestamp": str(int(record.created)),
        "leader_only": terms.leader_only,
        "execution_mode": "LEADER_ONLY" if terms.leader_only else "NORMAL",
        "num_of_initial_validators": terms.validators,
        "config_rotation_rounds": terms.max_rotations,
        "triggered_by": record.triggered_by,
        "triggered_on": record.triggered_on,
        "triggered_transactions": list(record.triggered),
        "appealed": False,
        "appeal_failed": record.failed_appeals,
        "num_of_rounds": str(len(record.rounds)),
        "fees": None,
        "data": None,
        "consensus_data": None,
        "consensus_history": {},
        **_result(records.NO_MAJORITY),
    }
    if record.problem:
        fields["chainjig_report"] = record.problem
    if record.rounds:
        fields |= _consensus(record)
        if record.decision != records.ACCEPTED:
            fields["chainjig_report"] = consensus_report(state, record)
    return fields


def decision_id(record: Record) -> int | None:
    """Number the decision that can be appealed now, if there is one."""
    return None if record.is_final else len(record.rounds)


def lifecycle(record: Record) -> Json:
    """Describe a transaction's stage as genlayer-py 0.19 asks for it."""
    name, code = record.status.title().replace("_", ""), _LIFECYCLE_CODES[record.status]
    decision = decision_id(record)
    return {
        "storedStatus": name,
        "storedStatusCode": code,
        "projectedStatus": name,
        "projectedStatusCode": code,
        "resolutionAction": "NoOp",
        "resolutionActionCode": 0,
        "resolutionSource": "Unspecified",
        "resolutionSourceCode": 0,
        "decisionActive": decision is not None,
        "decisionId": None if decision is None else str(decision),
        "evaluatedAt": int(datetime.datetime.now(datetime.UTC).timestamp()),
    }


def _result(name: str) -> Json:
    return {"result": _RESULT_CODES[name], "result_name": name}


def _consensus(record: Record) -> Json:
    request, last, ballots = record.request, record.rounds[-1], record.ballots
    call = b64(calldata.encode(request.call.as_calldata()))
    data = {"calldata": call}
    if request.deploys is not None:
        data |= {"contract_address": request.to.as_hex, "contract_code": b64(request.deploys.code)}
    votes = {ballot.seat.address: ballot.vote for ballot in ballots}
    result = tally(ballots)
    if record.terms.leader_only and record.decision == records.ACCEPTED:
        votes, result = {last.proposal.seat.address: records.AGREE}, records.MAJORITY_AGREE
    standing = _round(Round(last.name, last.proposal, ballots), call)
    returned = last.proposal.outcome.code is RETURN
    rotations = sum(held.name.startswith("Leader Rotation") for held in record.rounds)
    return {
        **_result(result),
        "data": data,
        "txExecutionResult": 1 if returned else 2,
        "txExecutionResultName": "FINISHED_WITH_RETURN" if returned else "FINISHED_WITH_ERROR",
        "rotation_count": rotations,
        "activator": record.rounds[0].proposal.seat.address,
        "last_leader": last.proposal.seat.address,
        "consensus_data": {
            "votes": votes,
            "leader_receipt": standing["leader_result"],
            "validators": standing["validator_results"],
        },
        "consensus_history": {"consensus_results": [_round(held, call) for held in record.rounds]},
        "last_round": {
            "round": str(len(record.rounds) - 1),
            "leader_index": "0",
            "votes_committed": str(len(last.ballots)),
            "votes_revealed": str(len(last.ballots)),
            "appeal_bond": "0",
            "rotations_left": str(max(record.terms.max_rotations - rotations, 0)),
            "result": _RESULT_CODES[tally(last.ballots) if last.ballots else result],
            "round_validators": [ballot.seat.address for ballot in last.ballots],
            "validator_votes": [_VOTE_CODES[ballot.vote] for ballot in last.ballots],
            "validator_votes_name": [ballot.vote.upper() for ballot in last.ballots],
        },
    }


def _round(held: Round, call: str) -> Json:
    """Describe one round. The leader has two receipts: its run, and then its vote."""
    leader = _leader(held.proposal, call)
    voters = [_voter(ballot, leader, held.proposal.stderr) for ballot in held.ballots]
    return {
        "consensus_round": held.name,
        "leader_result": None if held.reviews else [leader, *voters[:1]],
        "validator_results": voters if held.reviews else voters[1:],
    }


def dry_run(proposal: Proposal, request: Request, storage: bytes | None) -> Json:
    """Give the receipt of a call that one node ran and nobody kept.

    We keep no slots, so `contract_state` holds one: a hash of the whole storage.
    """
    return _leader(proposal, b64(calldata.encode(request.call.as_calldata()))) | {
        "contract_state": {"storage_hash": b64(storage)} if storage else {}
    }


def _leader(proposal: Proposal, call: str) -> Json:
    return {
        "mode": "leader",
        "vote": None,
        "execution_result": "SUCCESS" if proposal.outcome.code is RETURN else "ERROR",
        "result": _outcome(proposal.outcome),
        "calldata": call,
        "gas_used": 0,
        "node_config": node_config(proposal.seat),
        "eq_outputs": {str(n): _outcome(block.outcome) for n, block in enumerate(proposal.blocks)},
        "pending_transactions": [_message(message) for message in proposal.messages],
        "genvm_result": {"stdout": proposal.stdout, "stderr": proposal.stderr},
        "nondet_disagree": None,
    }


def _voter(ballot: Ballot, leader: Json, leader_stderr: str) -> Json:
    # A validator here runs only its side of each block. One that agrees met the leader's crash.
    stderr = ballot.stderr or (leader_stderr if ballot.vote == records.AGREE else "")
    receipt = leader | {
        "mode": "validator",
        "vote": ballot.vote,
        "node_config": node_config(ballot.seat),
        "eq_outputs": {},
        "genvm_result": {"stdout": ballot.stdout, "stderr": stderr},
        "nondet_disagree": ballot.rejected,
    }
    if ballot.vote in (records.TIMEOUT, records.IDLE):
        result = b64(b"\x02" + ballot.vote.encode())
        receipt |= {"execution_result": "ERROR", "result": result, "pending_transactions": []}
    return receipt


def node_config(seat: Seat) -> Json:
    """Describe a validator as receipts do: its address, its stake and its public settings."""
    return {"address": seat.address, "stake": seat.validator.stake, **seat.validator.shown}


def _outcome(outcome: Outcome) -> str:
    if outcome.code is RETURN:
        return b64(b"\0" + calldata.encode(outcome.value))
    # Clients read an error as text, and v0.3's may be any calldata.
    try:
        text = outcome.value if isinstance(outcome.value, str) else calldata.to_str(outcome.value)
    except (ValueError, RecursionError):
        text = shown(outcome.value, 1000)
    return b64(bytes([outcome.code]) + text.encode())


def _message(message: Message) -> Json:
    fields: Json = {"on": message.on, "value": message.value}
    if message.to is not None:
        fields["address"] = message.to.as_hex
    if message.kind == "evm":
        return fields | {"is_eth_send": True}
    fields["calldata"] = b64(calldata.encode(message.call.as_calldata()))
    if message.kind == "deploy":
        fields["code"] = b64(message.data)
    return fields


def evm_receipt(hash: str, height: int, sender: Address, recipient: Address | None) -> Json:
    """Give the receipt of a signed transaction.

    That succeeds whatever the contract makes of the one inside it.
    """
    place = {"transactionHash": hash, "transactionIndex": "0x0"}
    place |= {"blockHash": _word(height), "blockNumber": hex(height)}
    logs = []
    if recipient is not None:
        parties = (_word(int.from_bytes(party.as_bytes)) for party in (recipient, sender))
        event = {"address": CONSENSUS_ADDRESS.as_hex, "topics": [NEW_TRANSACTION, hash, *parties]}
        logs.append(place | event | {"data": "0x", "logIndex": "0x0", "removed": False})
    return place | {
        "from": sender.as_hex,
        "to": CONSENSUS_ADDRESS.as_hex if recipient else None,
        "status": "0x1",
        "type": "0x0",
        "gasUsed": GAS,
        "cumulativeGasUsed": GAS,
        "effectiveGasPrice": "0x0",
        "contractAddress": None,
        "logs": logs,
        "logsBloom": _NO_BLOOM,
    }


def block(height: int) -> Json:
    """Describe an empty block at a height, with the fields that wallets need."""
    return {
        "number": hex(height),
        "hash": _word(height),
        "parentHash": _word(max(height - 1, 0)),
        "timestamp": hex(int(datetime.datetime.now(datetime.UTC).timestamp())),
        "miner": ZERO_ADDRESS.as_hex,
        "gasLimit": hex(30_000_000),
        "gasUsed": "0x0",
        "baseFeePerGas": "0x0",
        "logsBloom": _NO_BLOOM,
        "transactions": [],
    }


def _word(number: int) -> str:
    return f"0x{number:064x}"
