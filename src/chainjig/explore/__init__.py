"""The search for a sequence of calls that breaks an invariant, on any chain."""
