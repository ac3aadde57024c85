"""Runs a Substrate runtime's own WebAssembly, and gives it the functions that it imports."""
