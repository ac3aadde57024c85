"""Whether a chain takes an extrinsic, as `transaction_validity` in sp-runtime says it."""

from dataclasses import dataclass

from chainjig.core.errors import InputError
from chainjig.substrate.errors import InvalidTransactionError
from chainjig.substrate.scale.values import unknown
from chainjig.substrate.scale.wire import Reader

# The reasons are in the order of their variants. The words are a node's own, as clients look for
# them.
_INVALID = {
    "Call": "Transaction call is not expected",
    "Payment": "Inability to pay some fees (e.g. account balance too low)",
    "Future": "Transaction will be valid in the future",
    "Stale": "Transaction is outdated",
    "BadProof": "Transaction has a bad signature",
    "AncientBirthBlock": "Transaction has an ancient birth block",
    "ExhaustsResources": "Transaction would exhaust the block limits",
    "Custom": "Custom error",
    "BadMandatory": "A call was labelled as mandatory, but resulted in an Error.",
    "MandatoryValidation": "Transaction dispatch is mandatory; transactions must not be validated.",
    "BadSigner": "Invalid signing address",
    "IndeterminateImplicit": "The implicit data was unable to be calculated",
    "UnknownOrigin": "The transaction extension did not authorize any origin",
}
_UNKNOWN = {
    "CannotLookup": "Could not lookup information required to validate the transaction",
    "NoUnsignedValidator": "Could not find an unsigned validator for the unsigned transaction",
    "Custom": "Custom error",
}
REFUSALS = {name: words for name, words in (_INVALID | _UNKNOWN).items() if name != "Custom"}
#: Our name for the refusal of a block that takes only inherents.
MIGRATING = "Migrating"
#: Subtensor's custom errors from 0 on, which no metadata has, under the Bittensor SDK's names.
_SUBTENSOR_ERRORS = """
    ColdkeySwapAnnounced StakeAmountTooLow NotEnoughBalanceToStake SubnetNotExists
    HotKeyAccountNotExists NotEnoughStakeToWithdraw RateLimitExceeded InsufficientLiquidity
    SlippageTooHigh TransferDisallowed HotKeyNotRegisteredInNetwork InvalidIpAddress
    ServingRateLimitExceeded InvalidPort ZeroMaxAmount InvalidRevealRound NoWeightsCommitFound
    RevealTooEarly InputLengthsUnequal HotKeyNotRegisteredInSubNet EvmKeyAssociateRateLimitExceeded
    ColdkeySwapDisputed InvalidRealAccount FailedShieldedTxParsing InvalidShieldedTxPubKeyHash
    NonAssociatedColdKey DelegateTakeTooLow DelegateTakeTooHigh
""".split()


@dataclass(frozen=True)
class Validity:
    """A runtime's word on an extrinsic that it accepts, by which the pool orders it."""

    priority: int
    #: An extrinsic waits until others provide all the tags that it requires.
    requires: tuple[bytes, ...]
    provides: tuple[bytes, ...]


def refusal(reason: str | int) -> InvalidTransactionError:
    """Make the error for a refused extrinsic, from a variant's name or a custom error's number."""
    if type(reason) is int and 0 <= reason < 256:
        return InvalidTransactionError("Custom", f"Custom error: {reason}")
    if not isinstance(reason, str) or reason not in REFUSALS:
        raise InputError(unknown("No extrinsic is refused with", reason, REFUSALS))
    return InvalidTransactionError(reason, REFUSALS[reason], is_known=reason in _INVALID)


def name_custom(error: InvalidTransactionError, spec_name: str) -> None:
    """Add a custom error's name to its message, if the chain is one whose numbers we know."""
    if error.name == "Custom" and spec_name == "node-subtensor":
        number = int(error.reason.rpartition(" ")[2])
        if number < len(_SUBTENSOR_ERRORS):
            error.args = (f"Custom: {error.reason} ({_SUBTENSOR_ERRORS[number]})",)


def read_refusal(reader: Reader) -> InvalidTransactionError:
    """Read a `TransactionValidityError`."""
    is_known = not reader.flag()
    names, number = list(_INVALID if is_known else _UNKNOWN), reader.byte()
    if number >= len(names):
        return InvalidTransactionError(f"Variant{number}", "Invalid", is_known=is_known)
    error = refusal(reader.byte() if names[number] == "Custom" else names[number])
    error.is_known = is_known
    return error


def read_validity(data: bytes) -> Validity:
    """Decode a `TransactionValidity`. A refusal is raised as InvalidTransactionError."""
    reader = Reader(data)
    if reader.flag():
        raise read_refusal(reader)
    return Validity(reader.unsigned(8), reader.many(reader.sized), reader.many(reader.sized))
