"""The official TVM and transaction emulator, as WebAssembly in this process."""
