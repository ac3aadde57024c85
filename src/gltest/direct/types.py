"""The shapes of mock responses."""

from gltest.types import MockedLLMResponse, MockedWebResponse, MockedWebResponseData

__all__ = ["MockedLLMResponse", "MockedWebResponse", "MockedWebResponseData"]
