"""The callables that a suite may hang on its VM, in genlayer-test's shapes of request and reply."""

import contextlib
from functools import partial
from typing import TYPE_CHECKING, Any

from chainjig.core.errors import InputError, shown
from chainjig.genlayer.answers.web_mock import as_json, read_web_mock
from chainjig.genlayer.direct.vm import caller_behind
from chainjig.genlayer.errors import MockNotFoundError
from chainjig.genlayer.sdk import calldata, wire
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.nondet import nondet_failure

if TYPE_CHECKING:
    from chainjig.genlayer.compat.vm import VMContext

Request = dict[str, Any]


def install(vm: "VMContext") -> None:
    ledger = caller_behind(vm).ledger
    ledger.observer = partial(_observe, vm)
    ledger.mocks.prompt_hook = partial(_answer_prompt, vm)
    ledger.mocks.web_hook = partial(_answer_request, vm)
    ledger.mocks.view_hook = partial(_answer_view, vm)


def handle_llm_request(vm: "VMContext", data: Request) -> object:
    """Answer a prompt with `{"ok": text or JSON data}`."""
    details = data.get("response_format", "text"), data.get("images", [])
    prompt = wire.Prompt(data["prompt"], *details, data.get("instructions", ""))
    try:
        return {"ok": caller_behind(vm).ledger.mocks.answer_prompt(prompt)}
    except MockNotFoundError:
        if vm._live_llm_handler is None or vm._strict_mock_mode:
            raise
    return vm._live_llm_handler(data)


def _answer_prompt(vm: "VMContext", prompt: wire.Prompt) -> str:
    data = {"prompt": prompt.text, "response_format": prompt.response_format}
    data |= {"instructions": prompt.instructions} if prompt.instructions else {}
    answer = _payload(type(vm).llm_handler(vm, {**data, "images": prompt.images}))
    return answer if isinstance(answer, str) else as_json(answer, "The LLM handler")


def _answer_request(vm: "VMContext", request: wire.WebRequest) -> wire.WebAnswer | None:
    if vm._live_web_handler is None or vm._strict_mock_mode:
        return None
    fields = {name: getattr(request, name) for name in ("url", "method", "headers", "body")}
    return read_web_mock(request.url, _payload(vm._live_web_handler(fields)))[1]


def _payload(reply: object) -> object:
    if isinstance(reply, dict) and reply.get("error"):
        raise nondet_failure(str(reply["error"]))
    if not isinstance(reply, dict) or "ok" not in reply:
        raise InputError(
            f"A handler answers {{'ok': ...}} or {{'error': ...}}, not {shown(reply)}."
        )
    return reply["ok"]


def _answer_view(
    vm: "VMContext", address: Address, call: wire.Call, state: int
) -> wire.Outcome | None:
    if vm._gl_call_hook is None:
        return None
    request = {"address": address, "calldata": call.as_calldata(), "state": state}
    answer = vm._gl_call_hook(vm, {"CallContract": request})
    if answer is None:
        return None
    if isinstance(answer, dict) and "ok" in answer:
        return wire.Outcome(wire.RETURN, calldata.detach(answer["ok"]))
    if isinstance(answer, bytes | bytearray | memoryview):
        with contextlib.suppress(IndexError, ValueError):
            code, payload = wire.ResultCode(answer[0]), bytes(answer[1:])
            returned = code is wire.RETURN
            return wire.Outcome(code, calldata.decode(payload) if returned else payload.decode())
    raise InputError(
        f"_gl_call_hook answered a view with {shown(answer)}. It may answer None, "
        "{'ok': value}, or a result code byte followed by calldata."
    )


def _observe(vm: "VMContext", sent: wire.Message | wire.EmittedEvent) -> None:
    if vm._gl_call_hook is not None:
        vm._gl_call_hook(vm, _request_for(sent))


def _request_for(sent: wire.Message | wire.EmittedEvent) -> Request:
    if isinstance(sent, wire.EmittedEvent):
        return {"EmitEvent": {"topics": sent.topics, "blob": sent.blob}}
    if sent.kind == "evm":
        return {"EthSend": {"address": sent.to, "calldata": sent.data, "value": sent.value}}
    fields = {"calldata": sent.call.as_calldata(), "value": sent.value, "on": sent.on}
    if sent.kind == "deploy":
        return {"DeployContract": fields | {"code": sent.data}}
    return {"PostMessage": fields | {"address": sent.to}}
