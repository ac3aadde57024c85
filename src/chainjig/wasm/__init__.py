"""Runs WebAssembly in this process, under wasmtime."""
