"""A pytest framework for on-chain code. Each chain has its own package; this one imports none."""
