"""Real answers for both modes: LLM providers, the web, and recordings of them."""

HOW_TO_RECORD = "To record real answers, run with --nondet record."
