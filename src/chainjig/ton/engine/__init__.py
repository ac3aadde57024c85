"""The official Tolk compiler and TVM, as WebAssembly in this process."""
