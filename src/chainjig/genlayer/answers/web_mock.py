"""Reads the dict with which a test describes a web response."""

import json
from collections.abc import Mapping

from chainjig.core.errors import InputError, nearest, shown
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.sdk.nondet import HTTP_METHODS
from chainjig.genlayer.sdk.wire import WebAnswer

_KEYS = ("status", "body", "headers", "method", "response")
_FORM = 'A web mock looks like {"status": 200, "body": "...", "method": "GET", "headers": {}}.'


def read_web_mock(pattern: str, mock: object, giver: str = "mock_web") -> tuple[str, WebAnswer]:
    """The method that it answers, and the answer."""

    def refuse(problem: str) -> InputError:
        return InputError(redact(f"{giver}({pattern!r}): {problem}. {_FORM}"))

    if not isinstance(mock, Mapping) or not isinstance(mock.get("response", {}), Mapping):
        raise refuse(f"the response must be a dict, not {shown(mock)}")
    fields = {**mock, **mock.get("response", {})}
    for key in fields.keys() - _KEYS:
        # Suites carry spare keys along; one is a fault when it was meant to be read.
        meant = nearest(str(key), _KEYS)
        if (meant and meant not in fields) or not fields.keys() >= {"status", "body"}:
            raise refuse(f"unknown key {key!r}" + (f"; did you mean {meant!r}" if meant else ""))
    method, status = fields.get("method", "GET"), fields.get("status", 200)
    body, headers = fields.get("body", ""), fields.get("headers") or {}
    if not isinstance(method, str) or method.upper() not in HTTP_METHODS:
        raise refuse(f"the method must be one of {', '.join(HTTP_METHODS)}, not {method!r}")
    if not isinstance(status, int) or not 100 <= status <= 999:
        raise refuse(f"the status must be an HTTP status number, not {shown(status)}")
    if isinstance(body, dict | list):
        body = as_json(body, f"{giver}({pattern!r})")
    if not isinstance(body, str | bytes | None):
        raise refuse(f"the body must be text, bytes or JSON data, not {shown(body)}")
    if not isinstance(headers, Mapping) or not all(
        isinstance(name, str) and isinstance(value, str | bytes) for name, value in headers.items()
    ):
        raise refuse(f"the headers must map names to text or bytes, not {shown(headers)}")
    # The node's HTTP client gives header names in lower case, whatever the server sent.
    lowered = {name.lower(): _as_bytes(value) for name, value in headers.items()}
    return method.upper(), WebAnswer(status, lowered, _as_bytes(body or b""))


def _as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def as_json(value: object, call: str) -> str:
    try:
        return json.dumps(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{redact(call)}: the answer cannot be written as JSON: {error}."
        ) from None
