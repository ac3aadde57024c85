"""`analyze`: how alike the outcomes of one write are, over many runs."""

import hashlib
import json
import re
import time
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from chainjig.core.cache import digest
from chainjig.core.errors import InputError, UnsupportedError
from chainjig.core.files import write_atomically
from chainjig.core.progress import progress_bar
from chainjig.core.run import notice
from chainjig.core.secrets import hide
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.client.session import session
from chainjig.genlayer.client.validators import sim_config_for
from chainjig.genlayer.errors import UnusableAnswerError

FORMAT = 1
_SOURCES = {"mock": "mocks", "recording": "recordings", "live": "live requests"}
_SOURCES["network"] = "the network's validator"


@dataclass(frozen=True)
class MethodStatsSummary:
    method: str
    args: list[Any]
    total_runs: int
    #: Those that the network answered, as opposed to server errors.
    executed_runs: int
    server_error_runs: int
    failed_runs: int
    successful_runs: int
    #: Of the successful runs: their storage, together with the messages that they send.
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
        return 100 * self.successful_runs / self.total_runs

    @property
    def caveat(self) -> str | None:
        """Why the score says little of a real model."""
        if not self.answer_sources:
            return "the method asked no LLM and no web page"
        if self.answer_sources.keys() & {"mock", "recording"}:
            source = "mocked" if "mock" in self.answer_sources else "recorded"
            count = self.distinct_answers
            return f"it rests on {count} distinct {source} answer{'s' * (count != 1)}"
        return None

    def __str__(self) -> str:
        sources = ", ".join(f"{n} from {_SOURCES[name]}" for name, n in self.answer_sources.items())
        caveat = f", but {self.caveat}" if self.caveat else ""
        lines = {
            "Method": self.method,
            "Args": self.args,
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
        return "\n".join(["Method analysis summary", *(f"{k}: {v}" for k, v in lines.items())])


def analyze(call: dict[str, Any], context: dict[str, Any], runs: int) -> MethodStatsSummary:
    """The context's validators take turns."""
    if type(runs) is not int or runs < 1:
        raise InputError(f"analyze needs 1 or more runs, not {runs!r}.")
    active = session()
    if not active.config.network.is_studio:
        raise UnsupportedError(f"analyze needs a Studio, and {active.config.network.name} is none.")
    config = sim_config_for(context) or {}
    validators = config.get("validators") or []
    started, results = time.perf_counter(), []
    with progress_bar(f"analyze {call['function_name']}") as update:
        for number in range(runs):
            turn = [validators[number % len(validators)]] if validators else []
            results.append(_run(call, config | {"validators": turn}, is_first=not number))
            update((number + 1) / runs, f"run {number + 1} of {runs}")
    if all("server_error" in result for result in results):
        raise UnusableAnswerError(f"None of the {runs} runs ended. {results[0]['server_error']}")
    summary = _summarize(call, validators, results, time.perf_counter() - started)
    if summary.answer_sources and summary.caveat:
        notice(f"the reliability of {summary.method} is no model's: {summary.caveat}")
    _save(summary, results)
    return summary


def _run(call: dict[str, Any], config: dict[str, Any], *, is_first: bool) -> dict[str, Any]:
    client = session().client
    from chainjig.genlayer.client.transport import CallError, describe_failure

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
        settings = (validator.get("plugin_config") or {} for validator in config["validators"])
        mocked = any(one.keys() & {"mock_response", "mock_web_response"} for one in settings)
        outputs = (receipt.get("eq_outputs") or {}).values()
        source = "mock" if mocked else "network"
        answers = [{"kind": "block", "source": source, "sha256": _hash(out)} for out in outputs]
    if receipt.get("execution_result") != "SUCCESS":
        return {"error": describe_failure(receipt), "answers": answers}
    state = _hash([receipt.get("contract_state"), receipt.get("pending_transactions")])
    return {"state": state, "answers": answers}


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _summarize(
    call: dict[str, Any], validators: list[Any], results: list[dict[str, Any]], seconds: float
) -> MethodStatsSummary:
    states = Counter(result["state"] for result in results if "state" in result)
    executed = sum("server_error" not in result for result in results)
    commonest = max(states.values(), default=0)
    answered = [result["answers"] for result in results if result["answers"]]
    return MethodStatsSummary(
        method=call["function_name"],
        args=call["args"],
        total_runs=len(results),
        executed_runs=executed,
        server_error_runs=len(results) - executed,
        failed_runs=len(results) - states.total(),
        successful_runs=states.total(),
        unique_states=len(states),
        most_common_state_count=commonest,
        reliability_score=100 * commonest / executed,
        execution_time=seconds,
        provider=validators[0].get("provider") if validators else None,
        model=validators[0].get("model") if validators else None,
        answer_sources=dict(Counter(one["source"] for answers in answered for one in answers)),
        distinct_answers=len({tuple(one["sha256"] for one in answers) for answers in answered}),
    )


def _save(summary: MethodStatsSummary, results: list[dict[str, Any]]) -> None:
    """A later run of the same test replaces the file."""
    active = session()
    scope = active.run.scope
    test = re.sub(r"[^A-Za-z0-9]+", "_", scope.label)[-100:].strip("_")
    folder = active.config.folder("artifacts") / "analysis" / f"{test}_{digest(scope.label)[:6]}"
    path = Path(folder, f"{summary.method}_{scope.count(f'analysis {summary.method}') + 1}.json")
    details = asdict(summary) | {"args": redact(repr(summary.args))}
    report = {"format": FORMAT, "summary": details, "runs": results}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        text = hide(json.dumps(report, indent=2))
        write_atomically(path, text.encode())
    except OSError as error:
        # The runs may have cost money, so the summary must still come back.
        notice(f"analyze could not write {error.filename}: {error.strerror}")
