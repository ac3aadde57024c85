"""The shapes of mocks and contexts, and genlayer-py's types."""

from typing import Any, TypedDict

from chainjig.genlayer.extra import require

_FROM_CLIENT = """
    CalldataAddress CalldataEncodable GenLayerTransaction TransactionHashVariant
    TransactionLifecycle TransactionStatus ProtocolTransactionStatus
""".split()


def __getattr__(name: str) -> Any:
    if name not in _FROM_CLIENT:
        raise AttributeError(f"module 'gltest.types' has no attribute {name!r}")
    types = require("genlayer_py.types")
    # genlayer-py 0.19 renamed the statuses, and added lifecycles.
    if name.endswith("TransactionStatus"):
        return (
            getattr(types, "TransactionStatus", None)
            or types.transactions.ProtocolTransactionStatus
        )
    if name == "TransactionLifecycle":
        return getattr(types, name, dict)
    return getattr(types, name)


class MockedLLMResponse(TypedDict, total=False):
    """A mock validator's answers to prompts and its verdicts, each by a part of the text."""

    nondet_exec_prompt: dict[str, str]
    eq_principle_prompt_comparative: dict[str, bool]
    eq_principle_prompt_non_comparative: dict[str, bool]


class MockedWebResponseData(TypedDict, total=False):
    """One mocked web response, and the HTTP method that it is for."""

    method: str
    status: int
    body: str | bytes
    headers: dict[str, str | bytes]


class MockedWebResponse(TypedDict):
    """A mock validator's web responses, by whole URL."""

    nondet_web_request: dict[str, MockedWebResponseData]


class ValidatorConfig(TypedDict, total=False):
    """A validator, as a transaction's context lists it."""

    stake: int
    provider: str
    model: str
    config: dict[str, object]
    plugin: str
    plugin_config: dict[str, object]


class TransactionContext(TypedDict, total=False):
    """The validators that run a transaction, and the time in ISO 8601 that it sees."""

    validators: list[ValidatorConfig]
    genvm_datetime: str
