"""The errors of direct mode, and the LLM handler that suites wrap or replace."""

from chainjig.genlayer import MockNotFoundError
from chainjig.genlayer.compat.vm import VMContext
from chainjig.genlayer.compat.vm import handle_llm_request as _handle_llm_request
from chainjig.genlayer.sdk.results import UserError

__all__ = ["ContractRollback", "MockNotFoundError"]

#: A contract's deliberate failure.
ContractRollback = UserError

# The name is looked up for each prompt, so a suite's replacement is the one that is called.
VMContext.llm_handler = lambda vm, data: _handle_llm_request(vm, data)
