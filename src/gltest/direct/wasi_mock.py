"""The errors of direct mode, and the LLM handler that suites wrap or replace."""

from chainjig.genlayer import MockNotFoundError
from chainjig.genlayer.compat.lacking import lacking
from chainjig.genlayer.compat.vm import VMContext
from chainjig.genlayer.compat.vm import active_vm as get_vm
from chainjig.genlayer.compat.vm import handle_llm_request as _handle_llm_request
from chainjig.genlayer.sdk.results import UserError

__all__ = ["ContractRollback", "MockNotFoundError", "get_vm"]
__getattr__ = lacking(
    __name__,
    "set_vm clear_vm gl_call storage_read storage_write get_balance get_self_balance "
    "patched_fdopen _handle_gl_call _handle_run_nondet _handle_web_render _handle_web_request",
    "Contracts make no raw host calls here. Use direct_vm's mocks, messages and balances.",
)

#: A contract's deliberate failure.
ContractRollback = UserError

# The name is looked up for each prompt, so a suite's replacement is the one that is called.
VMContext.llm_handler = lambda vm, data: _handle_llm_request(vm, data)
