"""The errors of direct mode, and the LLM handler that suites wrap or replace."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from chainjig.genlayer import MockNotFoundError
from chainjig.genlayer.sdk.results import UserError
from chainjig.genlayer.sdk.wire import Prompt

if TYPE_CHECKING:
    from gltest.direct.vm import VMContext

#: A contract's deliberate failure.
ContractRollback = UserError

__all__ = ["ContractRollback", "MockNotFoundError"]


def _handle_llm_request(vm: VMContext, data: dict[str, Any]) -> Any:
    """Every prompt passes through here. The answer is `{"ok": text or JSON data}`."""
    details = data.get("response_format", "text"), data.get("images", [])
    prompt = Prompt(data["prompt"], *details, data.get("instructions", ""))
    try:
        return {"ok": vm._mocks.answer_prompt(prompt)}
    except MockNotFoundError:
        if vm._live_llm_handler is None or vm._strict_mock_mode:
            raise
    return vm._live_llm_handler(data)
