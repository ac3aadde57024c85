"""What one node's run of a method costs: its LLM calls, web requests and writes to storage."""

from collections.abc import Callable
from typing import Any

from chainjig.core.meter import Cost, outcome_name
from chainjig.core.run import current_run
from chainjig.genlayer.sdk.storage.cells import ABSENT, Region
from chainjig.genlayer.sdk.wire import RETURN, Judgement, Outcome, Prompt, WebAnswer, WebRequest
from chainjig.genlayer.vm.program import Program
from chainjig.genlayer.vm.transaction import AnswerSource, Transaction

_CHAIN = "GenLayer"


class _Counted:
    def __init__(self, answers: AnswerSource) -> None:
        self._outside, self.stand_in_for_view = answers, answers.stand_in_for_view
        self.amounts = {"llm_calls": 0, "web_requests": 0}

    def fetch(self, request: WebRequest) -> WebAnswer:
        self.amounts["web_requests"] += 1
        return self._outside.fetch(request)

    def ask(self, prompt: Prompt) -> str:
        self.amounts["llm_calls"] += 1
        return self._outside.ask(prompt)

    def judge(self, judgement: Judgement) -> bool | None:
        self.amounts["llm_calls"] += 1
        return self._outside.judge(judgement)


def metered(
    run: Callable[..., Outcome], transaction: Transaction, *args: Any, voter: Program | None = None
) -> Outcome:
    """Call `run(transaction, *args)` and note its costs. `voter` is the code, for a validator."""
    outside, request = transaction.answers, transaction.request
    transaction.answers = counted = _Counted(outside)
    try:
        outcome = run(transaction, *args)
    finally:
        transaction.answers = outside
    account = transaction.world.accounts.get(request.to.as_bytes)
    program = voter or (account.program if account else None)
    method = "__init__" if request.deploys else request.call.method or "__receive__"
    # Names that start with # are the node's own questions.
    if program is None or program.contract_class is None or method.startswith("#"):
        return outcome
    name, returned = f"{program.contract_class.__name__}.{method}", outcome.code is RETURN
    if voter:
        current_run().meter.note(Cost(_CHAIN, f"{name} (validator)", counted.amounts))
    else:
        written = _written(transaction) if returned else {}
        current_run().meter.note(
            Cost(_CHAIN, outcome_name(name, returned), counted.amounts | written)
        )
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
