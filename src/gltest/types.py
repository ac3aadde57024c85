"""The shapes of mock responses."""

from typing import TypedDict


class MockedLLMResponse(TypedDict, total=False):
    nondet_exec_prompt: dict[str, str]
    eq_principle_prompt_comparative: dict[str, bool]
    eq_principle_prompt_non_comparative: dict[str, bool]


class MockedWebResponseData(TypedDict, total=False):
    method: str
    status: int
    body: str | bytes
    headers: dict[str, str | bytes]


class MockedWebResponse(TypedDict):
    nondet_web_request: dict[str, MockedWebResponseData]
