"""The legacy JSON-RPC that our nodes serve."""
