"""Which exception a test gets when a contract fails, and which ones `expect_revert` accepts."""

from typing import NamedTuple

from chainjig.core.errors import ChainjigError, InputError, shorten, shown
from chainjig.core.tracebacks import without_our_frames
from chainjig.genlayer.errors import MockNotFoundError
from chainjig.genlayer.sdk.results import root_cause, text_of
from chainjig.genlayer.sdk.wire import Outcome
from chainjig.genlayer.vm.dispatch import ArgumentError
from chainjig.genlayer.vm.frame import MISSING_MOCK
from chainjig.genlayer.vm.transaction import Transaction

_REVERT = "__revert__"


class Revert(NamedTuple):
    #: What the chain reports.
    reported: str
    #: A URL that had no mock, and whose outage may be why the contract gave up.
    unmocked: MockNotFoundError | None


def failure_of(transaction: Transaction, outcome: Outcome, *, from_test: bool) -> BaseException:
    """The contract's own exception, even from inside a block, with the contract's lines."""
    assert outcome.error is not None
    error = root_cause(outcome.error)
    error = getattr(error, MISSING_MOCK, error).with_traceback(outcome.error.__traceback__)
    misused = from_test and isinstance(outcome.error, ArgumentError)
    if not (misused or isinstance(error, ChainjigError)):
        unmocked = transaction.unmocked[0] if transaction.unmocked else None
        vars(error)[_REVERT] = Revert(text_of(outcome.value), unmocked)
    return without_our_frames(error)


def revert_of(error: BaseException) -> Revert | None:
    """Give what is known of a contract's own failure, or None for any other error."""
    return getattr(error, _REVERT, None)


class ExpectRevert:
    def __init__(self, message: str | None) -> None:
        if not isinstance(message, str | None):
            raise InputError(
                f"expect_revert takes a part of the error's text, not {shown(message)}."
            )
        self._message = message

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trail: object) -> bool:
        message = self._message
        if error is None:
            expected = f" with message {message!r}" if message else ""
            raise AssertionError(f"Expected revert{expected}, but the call succeeded")
        revert = revert_of(error)
        if revert is None:
            return False
        if message and (message in text_of(error) or message in revert.reported):
            return True
        if revert.unmocked is not None:
            # Only a test that names the contract's answer to an outage can have meant one.
            raise revert.unmocked from error
        if message:
            got = shorten(text_of(error), 2000) or shown(error)
            raise AssertionError(f"Expected revert with message {message!r}, got {got}") from error
        return True
