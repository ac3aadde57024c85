"""The callables that a suite may hang on its VM to answer in the place of mocks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from chainjig.core.errors import InputError
from chainjig.genlayer.answers.web_mock import as_json, read_web_mock
from chainjig.genlayer.compat import hooks as hook
from chainjig.genlayer.direct.mocks import Mocks
from chainjig.genlayer.sdk.nondet import nondet_failure
from gltest.direct import wasi_mock

if TYPE_CHECKING:
    from chainjig.genlayer.sdk.address import Address
    from chainjig.genlayer.sdk.wire import Call, Outcome, Prompt, WebAnswer, WebRequest
    from gltest.direct.vm import VMContext


def install_hooks(vm: VMContext, mocks: Mocks) -> None:
    def prompt_hook(prompt: Prompt) -> str:
        data = {"prompt": prompt.text, "response_format": prompt.response_format}
        data |= {"instructions": prompt.instructions} if prompt.instructions else {}
        answer = _payload(wasi_mock._handle_llm_request(vm, data | {"images": prompt.images}))
        return answer if isinstance(answer, str) else as_json(answer, "The LLM handler")

    def web_hook(request: WebRequest) -> WebAnswer | None:
        if vm._live_web_handler is None or vm._strict_mock_mode:
            return None
        fields = {name: getattr(request, name) for name in ("url", "method", "headers", "body")}
        return read_web_mock(request.url, _payload(vm._live_web_handler(fields)))[1]

    def view_hook(address: Address, call: Call, state: int) -> Outcome | None:
        if vm._gl_call_hook is None:
            return None
        request = {"address": address, "calldata": call.as_calldata(), "state": state}
        return hook.outcome_for(vm._gl_call_hook(vm, {"CallContract": request}))

    mocks.prompt_hook, mocks.web_hook, mocks.view_hook = prompt_hook, web_hook, view_hook


def _payload(reply: Any) -> Any:
    if isinstance(reply, dict) and reply.get("error"):
        raise nondet_failure(str(reply["error"]))
    if not isinstance(reply, dict) or "ok" not in reply:
        raise InputError(f"A handler answers {{'ok': ...}} or {{'error': ...}}, not {reply!r}.")
    return reply["ok"]
