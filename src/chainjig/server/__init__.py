"""JSON-RPC on loopback, for chains that real clients connect to."""
