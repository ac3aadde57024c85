"""What a receipt says, on any network."""

import base64
import json
import opcode
import re
import sys
from collections.abc import Mapping
from typing import Any

from chainjig.core.errors import InputError, printable, shorten, shown
from chainjig.core.run import notice
from chainjig.core.trace import Ballot
from chainjig.genlayer.answers.redaction import redact

#: A transaction as genlayer-py gives it. Its fields differ from one network to another.
Receipt = dict[str, Any]

_AGREED_STATUSES = ("ACCEPTED", "FINALIZED", "READY_TO_FINALIZE", "5", "7", "11")
_UNDECIDED_STATUSES = (
    "PENDING PROPOSING COMMITTING REVEALING APPEAL_REVEALING APPEAL_COMMITTING 1 2 3 4 9 10"
).split()
DECIDED_STATUSES = "ACCEPTED UNDETERMINED CANCELED LEADER_TIMEOUT VALIDATORS_TIMEOUT".split()
_RECEIPT_FIELDS = {
    "consensus_data",
    "status_name",
    "lifecycle",
    "tx_id",
    "hash",
    "tx_execution_result_name",
}
_AGREED_RESULTS = ("AGREE", "MAJORITY_AGREE")
#: The type of a transaction that only moves value.
_PAYMENT = 0


class FailedReceipt(dict[str, Any]):
    """The receipt of a transaction that failed, which knows whether the test has looked into it."""

    was_read = False

    def __getitem__(self, key: str) -> Any:
        self.was_read = True
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        """Give a field as a dict does."""
        self.was_read = True
        return super().get(key, default)


def checked_status(given: object, wait_until: str | None = None) -> str:
    """Give the name of the status to wait for. `wait_until` goes before it."""
    if wait_until not in (None, "decided", "finalized"):
        raise InputError(f"wait_until must be 'decided' or 'finalized', not {shown(wait_until)}.")
    if wait_until:
        return "FINALIZED" if wait_until == "finalized" else "ACCEPTED"
    name = status_name(given)
    if name not in (*DECIDED_STATUSES, *_AGREED_STATUSES, *_UNDECIDED_STATUSES) or name.isdigit():
        raise InputError(f"{shown(given)} is no transaction status. Use ACCEPTED or FINALIZED.")
    return name


def tx_execution_succeeded(
    result: Receipt, match_std_out: str | None = None, match_std_err: str | None = None
) -> bool:
    """Tell whether a receipt's contract returned, and its validators agreed.

    `match_std_out` and `match_std_err` are regular expressions that the leader's output must also
    contain.
    """
    return _verdict(holds=_matches(result, match_std_out, match_std_err) and _succeeded(result))


def tx_execution_failed(
    result: Receipt, match_std_out: str | None = None, match_std_err: str | None = None
) -> bool:
    """Tell whether a receipt's transaction is decided, and did not succeed.

    `match_std_out` and `match_std_err` are regular expressions that the leader's output must also
    contain. The contract's error counts as a part of stderr.
    """
    matches = _matches(result, match_std_out, match_std_err)
    # Any view's dict, given by mistake, would pass for a failure.
    if result and not _RECEIPT_FIELDS & result.keys():
        raise _no_receipt(result)
    failed = not _succeeded(result) and _status(result) not in _UNDECIDED_STATUSES
    return _verdict(holds=matches and failed)


def _verdict(*, holds: bool) -> bool:
    """Give a check's answer, with a notice if it is false and the test's statement drops it."""
    if not holds:
        check = sys._getframe(1)
        # A thread that Python did not start has no frame above the check.
        caller = check.f_back or check
        # Each instruction has two bytes, and zeros after a call are room for its cache.
        following = caller.f_code.co_code[caller.f_lasti + 2 :: 2].lstrip(b"\0")
        if following[0] == opcode.opmap["POP_TOP"]:
            notice(f"{check.f_code.co_name} was false, and nothing used that: put assert before it")
    return holds


def _succeeded(receipt: Receipt) -> bool:
    # A testnet may give no leader receipt, and only this field.
    returned = receipt.get("tx_execution_result_name") == "FINISHED_WITH_RETURN"
    if leader := _leader(receipt):
        returned = leader.get("execution_result") == "SUCCESS"
    return returned and _agreed(receipt)


def _agreed(receipt: Receipt) -> bool:
    """Tell whether the validators agreed.

    A transaction with no consensus ends as FINALIZED too, so the votes must be looked at.
    """
    votes = _name(receipt.get("result_name") or "AGREE")
    return _status(receipt) in _AGREED_STATUSES and votes in _AGREED_RESULTS


def status_name(status: object) -> str:
    """Spell a status of either release of genlayer-py as Studio does, such as LEADER_TIMEOUT."""
    return _name(getattr(status, "name", status)).upper()


def _status(receipt: Receipt) -> str:
    receipt = with_both_stages(dict(receipt))
    return status_name(receipt.get("status_name") or receipt.get("status") or "ACCEPTED")


def with_both_stages(receipt: Receipt) -> Receipt:
    """Give a receipt both the `status_name` of genlayer-py 0.18 and the `lifecycle` of 0.19."""
    stage, status = receipt.get("lifecycle"), receipt.get("status_name")
    if isinstance(stage, Mapping) and not status:
        state = status_name(stage.get("state"))
        decided = status_name(stage.get("outcome"))
        receipt["status_name"] = {"DECIDED": decided, "PROCESSING": "PENDING"}.get(state, state)
    elif status and not stage:
        receipt["lifecycle"] = _lifecycle(status_name(status), _name(receipt.get("result_name")))
    return receipt


def _lifecycle(status: str, votes: str) -> dict[str, str]:
    if status == "CANCELED":
        return {"state": "canceled"}
    if status in DECIDED_STATUSES:
        return {"state": "decided", "outcome": status.lower()}
    if status in _UNDECIDED_STATUSES:
        return {"state": "processing", "phase": status.lower()}
    outcome = "accepted" if votes in _AGREED_RESULTS else "undetermined"
    return {"state": "finalized" if status == "FINALIZED" else "decided", "outcome": outcome}


def _no_receipt(given: object) -> InputError:
    text = shorten(redact(shown(given, 5000)), 80)
    return InputError(f"This takes the receipt that .transact() returns, not {text}.")


def _name(value: object) -> str:
    return printable(str(getattr(value, "value", value)))


def _leader(receipt: Receipt) -> Receipt:
    leaders = (receipt.get("consensus_data") or {}).get("leader_receipt") or [{}]
    return dict(leaders if isinstance(leaders, Mapping) else leaders[0])


def _output(receipt: Receipt, stream: str) -> str | None:
    return (_leader(receipt).get("genvm_result") or {}).get(stream)


def _error(receipt: Receipt) -> str | None:
    result = _leader(receipt).get("result")
    payload = result.get("payload") if isinstance(result, Mapping) else None
    return payload if isinstance(payload, str) else None


def _matches(receipt: Receipt, stdout: str | None, stderr: str | None) -> bool:
    if hasattr(receipt, "refuse_as_result"):
        receipt.refuse_as_result()
    if not isinstance(receipt, Mapping):
        raise _no_receipt(receipt)
    checks = (
        (stdout, [_output(receipt, "stdout")]),
        (stderr, [_output(receipt, "stderr"), _error(receipt)]),
    )
    try:
        patterns = [(re.compile(given), texts) for given, texts in checks if given is not None]
    except re.error as error:
        raise InputError(f"{error.pattern!r} is not a regular expression: {error}.") from None
    return all(
        any(pattern.search(text) for text in texts if text is not None)
        for pattern, texts in patterns
    )


def extract_contract_address(receipt: Receipt) -> str:
    """Give the address at which a deploy put its contract, or raise InputError."""
    for part in "tx_data_decoded", "data":
        if address := (receipt.get(part) or {}).get("contract_address"):
            return str(address)
    raise InputError("The receipt has no contract address: it is not that of a deploy.")


def address_text(given: object) -> str:
    """Give the address of a contract or an account, or an address object, as hex text."""
    address = getattr(given, "address", given)
    if isinstance(address, bytes):
        return f"0x{address.hex()}"
    return str(getattr(address, "as_hex", address))


def summarize(receipt: Receipt) -> str:
    """Word how a transaction ended in one line, and for a crash add the traceback."""
    status = _status(receipt)
    # Nobody votes on a payment, or on a message that finds no contract.
    if _succeeded(receipt) or (receipt.get("type") == _PAYMENT and status == "FINALIZED"):
        return f"{status}, ok"
    if not _agreed(receipt) and _error(receipt) is None:
        return f"{status}, no consensus ({_name(receipt.get('result_name'))})"
    had_votes = (receipt.get("consensus_data") or {}).get("votes") or status != "FINALIZED"
    agreed = " with no consensus" if had_votes and not _agreed(receipt) else ""
    text = f"{status}{agreed}, failed: {_error(receipt)}\n{_output(receipt, 'stderr') or ''}"
    return shorten(redact(text.strip()), 20_000)


def ballots_in(receipt: Receipt) -> tuple[Ballot, ...]:
    """Give the votes of the last round, with each validator by the start of its address."""
    votes = (receipt.get("consensus_data") or {}).get("votes")
    if not isinstance(votes, dict):
        return ()
    leader = ((_leader(receipt) or {}).get("node_config") or {}).get("address")
    return tuple(
        Ballot(f"{'leader' if address == leader else 'validator'} {address[:8]}", str(vote).lower())
        for address, vote in votes.items()
    )


def as_literal(receipt: Receipt) -> str:
    """Write a receipt as a Python literal, without the code and the details of earlier rounds."""
    rounds = (receipt.get("consensus_history") or {}).get("consensus_results", ())
    names = [{"consensus_round": held.get("consensus_round")} for held in rounds]
    brief = receipt | {"data": None, "consensus_history": {"consensus_results": names}}
    return redact(repr(json.loads(json.dumps(brief, default=str))))


def describe_failure(receipt: Receipt) -> str:
    """Give the error and the traceback in one node's receipt, which genlayer-py leaves encoded."""
    reported = base64.b64decode(receipt.get("result") or "")[1:].decode(errors="replace")
    stderr = (receipt.get("genvm_result") or {}).get("stderr") or ""
    return f"{reported}\n{stderr}".strip()
