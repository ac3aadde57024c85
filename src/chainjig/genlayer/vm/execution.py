"""Runs a request as the leader, under the time limit."""

import threading
import traceback
from collections.abc import Callable

from chainjig.core.run import current_run
from chainjig.core.tracebacks import without_our_frames
from chainjig.genlayer.errors import MemoryLimitError
from chainjig.genlayer.sdk.storage.root import CODE
from chainjig.genlayer.sdk.wire import RETURN, Outcome
from chainjig.genlayer.vm import limits
from chainjig.genlayer.vm.costs import metered
from chainjig.genlayer.vm.frame import Frame, run_request
from chainjig.genlayer.vm.isolation.compiling import Halt
from chainjig.genlayer.vm.program import Instance, Program, program_for
from chainjig.genlayer.vm.source import source_of_code
from chainjig.genlayer.vm.transaction import Transaction
from chainjig.genlayer.vm.watchdog import WATCHDOG
from chainjig.genlayer.vm.world import PROGRAM

#: One contract runs at a time, as all share `sys.modules`, their spare executions and the watchdog.
ENGINE_LOCK = threading.RLock()


def execute(transaction: Transaction) -> Outcome:
    """Leave the changes in place if the contract returned, and undo them if not.

    The caller credits the request's value first, and afterwards delivers the messages.
    """
    world, request = transaction.world, transaction.request
    try:
        if request.deploys is not None:
            world.create_account(request.to, request.deploys)
        if current_run().meter.on:
            outcome = transaction.outcome = metered(supervise, transaction, run_request, request)
        else:
            outcome = transaction.outcome = supervise(transaction, run_request, request)
    except BaseException:
        world.journal.undo_to(transaction.mark)
        raise
    if outcome.code is not RETURN:
        world.journal.undo_to(transaction.mark)
    elif transaction.root is not None:
        _take_up_new_code(transaction)
    return outcome


def _take_up_new_code(transaction: Transaction) -> None:
    account = transaction.world.accounts[transaction.request.to.as_bytes]
    if account.root[CODE] != account.program.code:
        program = program_for(source_of_code(account.root[CODE], near=account.program.source))
        transaction.world.journal.set(account.root, PROGRAM, program)


def evaluate(
    transaction: Transaction, program: Program, body: Callable[[Instance], object]
) -> Outcome:
    """Run `body` in a read-only VM that has loaded the program."""
    frame = Frame(transaction, program, transaction.request, limits.READ)
    return supervise(transaction, lambda _: frame.run(body))


def supervise(transaction: Transaction, run: Callable[..., Outcome], *args: object) -> Outcome:
    """Call `run(transaction, *args)`, and turn a halt into the error that fails the test."""
    with ENGINE_LOCK:
        outer = WATCHDOG.call
        try:
            WATCHDOG.start(transaction)
            return run(transaction, *args)
        except Halt as halt:
            trail = halt.__traceback__
        finally:
            WATCHDOG.call = outer
    assert transaction.fault is not None
    if isinstance(transaction.fault, MemoryLimitError):
        # Or the report would keep what the contract piled up, and print it.
        traceback.clear_frames(trail)
    raise without_our_frames(transaction.fault.with_traceback(trail)) from None
