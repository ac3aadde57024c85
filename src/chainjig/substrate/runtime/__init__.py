"""Runs a Substrate runtime's own WebAssembly, and builds blocks with it."""
