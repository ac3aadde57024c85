"""The official FunC compiler, as WebAssembly in this process."""
