"""The leader's run of a request, under the time limit and with its costs noted."""

import threading
import traceback
from collections.abc import Callable

from chainjig.core.errors import place, shorten, shown
from chainjig.core.meter import Cost, outcome_name
from chainjig.core.run import current_run, notice
from chainjig.core.tracebacks import entries, without_our_frames
from chainjig.genlayer.errors import MemoryLimitError
from chainjig.genlayer.sdk.results import root_cause, text_of
from chainjig.genlayer.sdk.storage.cells import ABSENT, Region
from chainjig.genlayer.sdk.storage.root import CODE
from chainjig.genlayer.sdk.wire import RETURN, Outcome
from chainjig.genlayer.vm import limits
from chainjig.genlayer.vm.frame import Frame, run_request
from chainjig.genlayer.vm.isolation.imports import BUILTINS
from chainjig.genlayer.vm.isolation.interpreter import Halt
from chainjig.genlayer.vm.program import Instance, Program, mutation_side, program_for
from chainjig.genlayer.vm.source import source_of_code
from chainjig.genlayer.vm.transaction import Transaction
from chainjig.genlayer.vm.watchdog import WATCHDOG
from chainjig.genlayer.vm.world import PROGRAM

#: One contract runs at a time, as all share `sys.modules`, their spare executions and the watchdog.
ENGINE_LOCK = threading.RLock()


def execute(transaction: Transaction) -> Outcome:
    """Run a request as the leader.

    Keep its changes if the contract returned, and undo them if not.

    The caller credits the request's value first, and afterwards delivers the messages.
    """
    world, request, present = transaction.world, transaction.request, current_run()
    try:
        if request.deploys is not None:
            world.create_account(request.to, request.deploys)
        run = metered if present.meter.on else supervise
        outcome = transaction.outcome = run(transaction, run_request, request)
        if present.mutating and (account := world.accounts.get(request.to.as_bytes)):
            present.part(mutation_side).note_call(account.program, transaction)
    except BaseException:
        world.journal.undo_to(transaction.mark)
        raise
    if outcome.code is not RETURN:
        world.journal.undo_to(transaction.mark)
        if transaction.hint and outcome.error:
            root_cause(outcome.error).add_note(transaction.hint)
        return outcome
    if transaction.root is not None:
        _take_up_new_code(transaction)
    if request.deploys is not None:
        for doubt in request.deploys.doubts:
            notice(f"{place(request.deploys.source.location)} {doubt}")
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
    if current_run().mutating:
        current_run().part(mutation_side).note_call(program)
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
        # Otherwise the report would keep what the contract piled up, and print it.
        traceback.clear_frames(trail)
    raise without_our_frames(transaction.fault.with_traceback(trail)) from None


def metered(
    transaction: Transaction,
    run: Callable[..., Outcome],
    *args: object,
    voter: Program | None = None,
) -> Outcome:
    """Supervise a run, and note its costs if they are asked for. `voter` is a validator's code."""
    meter, answers, request = current_run().meter, transaction.answers, transaction.request
    if not meter.on:
        return supervise(transaction, run, *args)
    llm_calls, web_requests = answers.llm_calls, answers.web_requests
    outcome = supervise(transaction, run, *args)
    amounts = {
        "llm_calls": answers.llm_calls - llm_calls,
        "web_requests": answers.web_requests - web_requests,
    }
    account = transaction.world.accounts.get(request.to.as_bytes)
    program = voter or (account.program if account else None)
    method = "__init__" if request.deploys else request.call.method or "__receive__"
    # Names that start with # are the node's own questions.
    if program is None or program.contract_class is None or method.startswith("#"):
        return outcome
    name, returned = f"{program.contract_class.__name__}.{method}", outcome.code is RETURN
    if returned and not voter:
        amounts |= _written(transaction)
    name = f"{name} (validator)" if voter else outcome_name(name, returned)
    meter.note(Cost("GenLayer", name, amounts))
    return outcome


def _written(transaction: Transaction) -> dict[str, int]:
    """Count a transaction's storage writes, and the bytes of text in them.

    It counts values and not the chain's bytes, which the engine does not lay out.
    """
    world = transaction.world
    not_storage = world.accounts, world.accounts[transaction.request.to.as_bytes].root
    values: list[object] = []
    overwritten: dict[tuple[int, int], object] = {}
    for table, key, before in reversed(world.journal.entries[transaction.mark :]):
        if any(table is other for other in not_storage):
            continue
        if isinstance(table, Region):
            # The journal has what a write replaced, so the next write has what it wrote.
            values.append(overwritten.get((id(table), key), table.get(key)))
            overwritten[id(table), key] = before
        else:
            # This is the index of a map, where a key was added or removed.
            values.append(key if before is ABSENT else None)
    texts = (value.encode() if isinstance(value, str) else value for value in values)
    return {
        "storage_writes": len(values),
        "text_bytes": sum(len(text) for text in texts if isinstance(text, bytes)),
    }


def describe(outcome: Outcome) -> str:
    """Word an outcome for a message: the value, or the error and where it was raised."""
    if outcome.code is RETURN or outcome.error is None:
        return shown(outcome.value, 600)
    cause, line = root_cause(outcome.error), _last_place(outcome.error)
    name, text = type(cause).__name__, shorten(text_of(cause), 600)
    if not text.startswith(name):
        text = f"{name}: {text}" if text else name
    return f"raised {text}" + (f" at {line}" if line else "")


def _last_place(error: BaseException) -> str | None:
    """Give the file and line at which a contract raised."""
    for entry in reversed(entries(error.__traceback__)):
        if entry.tb_frame.f_builtins is BUILTINS:
            return place(entry.tb_frame.f_code.co_filename, entry.tb_lineno)
    return None
