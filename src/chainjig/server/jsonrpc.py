"""JSON-RPC 2.0: requests, batches and the standard errors, apart from any transport."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from chainjig.core.threads import check_stop

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
#: The code that jsonrpsee uses, which Substrate's clients know.
BATCH_TOO_LARGE = -32011
MAX_BATCH_REPLY_SIZE = 64 * 2**20

Params = list[Any] | dict[str, Any]
Call = Callable[[str, Params], object]


class RpcError(Exception):
    """An error that a method raises in order to answer with it."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message if data is None else f"{message}: {data}")
        self.code, self.message, self.data = code, message, data


class HangUp(Exception):
    """An error that a method raises in order to close the connection with no answer."""


class Postponed(Exception):
    """A signal, raised in place of a method's work, to answer the message after `turn`."""

    def __init__(self, turn: Awaitable[None]) -> None:
        self.turn = turn


def answer(text: str | bytes, call: Call) -> str | None:
    """Give the reply to one message, or None if it held only notifications."""
    try:
        message = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        return _failure(None, RpcError(PARSE_ERROR, "Parse error"))
    if not isinstance(message, list) or not message:
        return _answer_one(message, call)
    replies, size = [], 0
    for request in message:
        if reply := _answer_one(request, call):
            replies.append(reply)
            size += len(reply)
        if size > MAX_BATCH_REPLY_SIZE:
            advice = f"the limit is {MAX_BATCH_REPLY_SIZE:,} bytes, so split the batch"
            error = RpcError(BATCH_TOO_LARGE, "The batch response was too large", advice)
            return _failure(None, error)
    return f"[{','.join(replies)}]" if replies else None


def notification(method: str, params: Params) -> str:
    """Give the text of a message that expects no reply."""
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params})


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


def _answer_one(request: object, call: Call) -> str | None:
    check_stop()
    fields = request if isinstance(request, dict) else {}
    number, method, params = fields.get("id"), fields.get("method"), fields.get("params")
    if type(number) not in (int, float, str, type(None)):
        return _failure(None, RpcError(INVALID_REQUEST, "Invalid request"))
    if fields.get("jsonrpc") != "2.0" or not isinstance(method, str):
        return _failure(number, RpcError(INVALID_REQUEST, "Invalid request"))
    try:
        if not isinstance(params, list | dict | None):
            raise RpcError(INVALID_PARAMS, "Invalid params", "they must be an array or an object")
        reply = json.dumps({"jsonrpc": "2.0", "id": number, "result": call(method, params or [])})
    except (HangUp, Postponed):
        raise
    except RpcError as error:
        reply = _failure(number, error)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        reply = _failure(number, RpcError(INTERNAL_ERROR, "Internal error", cause))
    return reply if "id" in fields else None


def _failure(number: object, error: RpcError) -> str:
    details: dict[str, object] = {"code": error.code, "message": error.message}
    if error.data is not None:
        details["data"] = error.data
    return json.dumps({"jsonrpc": "2.0", "id": number, "error": details})
