"""`analyze`: how alike the outcomes of one write are, over many runs."""

import hashlib
import json
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chainjig.core.cache import digest
from chainjig.core.errors import InputError, UnsupportedError, counted, shown
from chainjig.core.files import LaterFormatError, read_versioned_json, write_atomically
from chainjig.core.progress import progress_bar
from chainjig.core.run import notice
from chainjig.core.secrets import hide
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.client.receipts import describe_failure
from chainjig.genlayer.client.session import session
from chainjig.genlayer.client.validators import Context, sim_config_for
from chainjig.genlayer.errors import UnusableAnswerError
from chainjig.genlayer.studio.validators import read_context

#: A call as genlayer-py takes it, or one run of it as that is saved.
Json = dict[str, Any]

FORMAT = 1
_SOURCES = {"mock": "mocks", "recording": "recordings", "live": "live requests"}
_SOURCES["network"] = "the network's validator"


@dataclass(frozen=True)
class MethodStatsSummary:
    """What `analyze` found."""

    method: str
    args: list[object]
    total_runs: int
    #: The runs that the network answered, as opposed to server errors.
    executed_runs: int
    server_error_runs: int
    failed_runs: int
    successful_runs: int
    #: How many different results the successful runs had, in storage and in messages.
    unique_states: int
    most_common_state_count: int
    #: The percentage of executed runs that gave the most common state.
    reliability_score: float
    execution_time: float
    provider: str | None
    model: str | None
    #: How many answers came from each of "mock", "recording", "live" and "network".
    answer_sources: dict[str, int] = field(default_factory=dict)
    #: How many different sets of answers the runs got.
    distinct_answers: int = 0

    @property
    def success_rate(self) -> float:
        """The percentage of all the runs in which the method returned."""
        return 100 * self.successful_runs / self.total_runs

    @property
    def caveat(self) -> str | None:
        """Why the score says little of a real model."""
        if not self.answer_sources:
            return "the method asked no LLM and no web page"
        if self.answer_sources.keys() & {"mock", "recording"}:
            source = "mocked" if "mock" in self.answer_sources else "recorded"
            return f"it rests on {counted(self.distinct_answers, f'distinct {source} answer')}"
        return None

    def __str__(self) -> str:
        sources = ", ".join(f"{n} from {_SOURCES[name]}" for name, n in self.answer_sources.items())
        caveat = f", but {self.caveat}" if self.caveat else ""
        lines = {
            "Method": self.method,
            "Args": redact(shown(self.args, 2000)),
            "Provider": self.provider or "none named",
            "Model": self.model or "none named",
            "Total runs": self.total_runs,
            "Server error runs": self.server_error_runs,
            "Method executed runs": self.executed_runs,
            "Method successful runs": self.successful_runs,
            "Method failed runs": self.failed_runs,
            "Answers": f"{sources}; {self.distinct_answers} distinct" if sources else "none",
            "Unique states": self.unique_states,
            "Reliability score": f"{self.reliability_score:.2f}% "
            f"({self.most_common_state_count}/{self.executed_runs} consistent){caveat}",
            "Execution time": f"{self.execution_time:.1f}s",
        }
        rows = (f"{label}: {value}" for label, value in lines.items())
        return "\n".join(["Method analysis summary", *rows])


def analyze(call: Json, context: Context, runs: int) -> MethodStatsSummary:
    """Try a write `runs` times. The context's validators take turns."""
    if type(runs) is not int or runs < 1:
        raise InputError(f"analyze needs 1 or more runs, not {shown(runs)}.")
    network = session().config.network
    if not network.is_studio:
        raise UnsupportedError(f"analyze needs a Studio, and {network.name} is none.")
    config: Json = sim_config_for(context) or {}
    validators = config.get("validators") or []
    started, trials = time.perf_counter(), []
    with progress_bar(f"analyze {call['function_name']}") as update:
        for number in range(runs):
            turn = [validators[number % len(validators)]] if validators else []
            trials.append(_try(call, config | {"validators": turn}, is_first=not number))
            update((number + 1) / runs, f"run {number + 1} of {runs}")
    if all("server_error" in trial for trial in trials):
        raise UnusableAnswerError(f"None of the {runs} runs ended. {trials[0]['server_error']}")
    first = validators[0] if validators else {}
    summary = _summarize(call, first, trials, time.perf_counter() - started)
    if summary.answer_sources and summary.caveat:
        notice(f"the reliability of {summary.method} is no model's: {summary.caveat}")
    _save(summary, trials)
    return summary


def _try(call: Json, config: Json, *, is_first: bool) -> Json:
    client = session().client
    from chainjig.genlayer.client.providers import CallError

    try:
        receipt = client.simulate_write_contract(**call, sim_config=config)
    except UnusableAnswerError as error:
        return {"server_error": str(error), "answers": []}
    except CallError as error:
        # A request that the network refuses outright would only be refused again.
        if error.receipt is None and is_first:
            raise
        if error.receipt is None:
            return {"server_error": str(error), "answers": []}
        receipt = error.receipt
    answers = receipt.get("chainjig_answers")
    if answers is None:
        # A real Studio shows only what the blocks made of their answers.
        mocked = any(node.llm_mocks or node.web_mocks for node in read_context(config).validators)
        outputs = (receipt.get("eq_outputs") or {}).values()
        source = "mock" if mocked else "network"
        answers = [{"kind": "block", "source": source, "sha256": _hash(out)} for out in outputs]
    if receipt.get("execution_result") != "SUCCESS":
        return {"error": redact(describe_failure(receipt)), "answers": answers}
    state = _hash([receipt.get("contract_state"), receipt.get("pending_transactions")])
    return {"state": state, "answers": answers}


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _summarize(
    call: Json, validator: Json, trials: list[Json], seconds: float
) -> MethodStatsSummary:
    states = Counter(trial["state"] for trial in trials if "state" in trial)
    executed = sum("server_error" not in trial for trial in trials)
    commonest = max(states.values(), default=0)
    answered = [trial["answers"] for trial in trials if trial["answers"]]
    return MethodStatsSummary(
        method=call["function_name"],
        args=call["args"],
        total_runs=len(trials),
        executed_runs=executed,
        server_error_runs=len(trials) - executed,
        failed_runs=len(trials) - states.total(),
        successful_runs=states.total(),
        unique_states=len(states),
        most_common_state_count=commonest,
        reliability_score=100 * commonest / executed,
        execution_time=seconds,
        provider=validator.get("provider"),
        model=validator.get("model"),
        answer_sources=dict(Counter(said["source"] for answers in answered for said in answers)),
        distinct_answers=len({tuple(said["sha256"] for said in answers) for answers in answered}),
    )


def _save(summary: MethodStatsSummary, trials: list[Json]) -> None:
    """Write the details. A later run of the same test replaces the file."""
    if session().run.trial:
        return
    scope = session().run.scope
    test = re.sub(r"[^A-Za-z0-9]+", "_", hide(scope.label))[-100:].strip("_")
    folder = session().config.folder("artifacts") / "analysis" / f"{test}_{digest(scope.label)[:6]}"
    path = Path(folder, f"{summary.method}_{scope.count(f'analysis {summary.method}') + 1}.json")
    details = vars(summary) | {"args": redact(shown(summary.args, 100_000))}
    text = hide(json.dumps({"format": FORMAT, "summary": details, "runs": trials}, indent=2))
    # The runs may have cost money, so the summary must come back even if this fails.
    try:
        read_versioned_json(path, FORMAT, "")
    except LaterFormatError as error:
        notice(f"analyze did not save its details: {error}")
        return
    except InputError:
        pass  # There is no file yet, or a damaged one.
    try:
        write_atomically(path, text.encode())
    except OSError as error:
        notice(f"analyze could not write {error.filename}: {error.strerror}")
