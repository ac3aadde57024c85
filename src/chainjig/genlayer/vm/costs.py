"""What one node's run of a method costs: its LLM calls, web requests and writes to storage."""

from collections.abc import Callable
from typing import Any

from chainjig.core.meter import Cost, outcome_name
from chainjig.core.run import current_run
from chainjig.genlayer.sdk.storage.cells import ABSENT, Region
from chainjig.genlayer.sdk.wire import RETURN, Outcome
from chainjig.genlayer.vm.program import Program
from chainjig.genlayer.vm.transaction import Transaction

_CHAIN = "GenLayer"


def metered(
    run: Callable[..., Outcome], transaction: Transaction, *args: Any, voter: Program | None = None
) -> Outcome:
    """Call `run(transaction, *args)` and note its costs. `voter` is the code, for a validator."""
    answers, request = transaction.answers, transaction.request
    llm_calls, web_requests = answers.llm_calls, answers.web_requests
    outcome = run(transaction, *args)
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
    if voter:
        current_run().meter.note(Cost(_CHAIN, f"{name} (validator)", amounts))
    else:
        written = _written(transaction) if returned else {}
        current_run().meter.note(Cost(_CHAIN, outcome_name(name, returned), amounts | written))
    return outcome


def _written(transaction: Transaction) -> dict[str, int]:
    """Values and not the chain's bytes, which the engine does not lay out."""
    world = transaction.world
    not_storage = world.accounts, world.accounts[transaction.request.to.as_bytes].root
    values: list[Any] = []
    overwritten: dict[tuple[int, int], Any] = {}
    for table, key, before in reversed(world.journal.entries[transaction.mark :]):
        if any(table is other for other in not_storage):
            continue
        if isinstance(table, Region):
            # The journal has what a write replaced, so the next write has what it wrote.
            values.append(overwritten.get((id(table), key), table.get(key)))
            overwritten[id(table), key] = before
        else:
            # The index of a map: a key was added or removed.
            values.append(key if before is ABSENT else None)
    texts = (value.encode() if isinstance(value, str) else value for value in values)
    return {
        "storage_writes": len(values),
        "text_bytes": sum(len(text) for text in texts if isinstance(text, bytes)),
    }
