"""The requests that `vm._gl_call_hook` is shown, and the answers that it may give."""

from typing import Any

from chainjig.core.errors import InputError
from chainjig.genlayer.sdk import calldata
from chainjig.genlayer.sdk.wire import RETURN, EmittedEvent, Message, Outcome, ResultCode


def request_for(sent: Message | EmittedEvent) -> dict[str, Any]:
    if isinstance(sent, EmittedEvent):
        return {"EmitEvent": {"topics": sent.topics, "blob": sent.blob}}
    if sent.kind == "evm":
        return {"EthSend": {"address": sent.to, "calldata": sent.data, "value": sent.value}}
    fields = {"calldata": sent.call.as_calldata(), "value": sent.value, "on": sent.on}
    if sent.kind == "deploy":
        return {"DeployContract": fields | {"code": sent.data}}
    return {"PostMessage": fields | {"address": sent.to}}


def outcome_for(answer: Any) -> Outcome | None:
    """Bytes are a result code and its payload."""
    if answer is None:
        return None
    if isinstance(answer, dict) and "ok" in answer:
        return Outcome(RETURN, calldata.detach(answer["ok"]))
    try:
        code, payload = ResultCode(answer[0]), bytes(answer[1:])
        return Outcome(code, calldata.decode(payload) if code is RETURN else payload.decode())
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"_gl_call_hook answered a view with {answer!r} ({error}). It may answer None, "
            "{'ok': value}, or a result code byte followed by calldata."
        ) from None
