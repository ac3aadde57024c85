"""A test file, compiled."""

from pathlib import Path

from chainjig.core.errors import InputError, place
from chainjig.ton.errors import CompileError
from chainjig.ton.runner import library
from chainjig.ton.runner.scan import scan
from chainjig.ton.tolk.compiled import Compiled
from chainjig.ton.tolk.compiler import read_source
from chainjig.ton.toolchain import Toolchain

_HAS_ESCAPES, _NEEDS_NO_MAIN = (1, 3), (1, 4)


class TolkFile:
    def __init__(self, path: Path, toolchain: Toolchain) -> None:
        self.path, self.toolchain = path.absolute(), toolchain
        source = read_source(str(self.path))
        self._scan = scan(source, escapes=toolchain.compiler.generation >= _HAS_ESCAPES)
        self.tests = self._scan.tests
        self.signals = library.Signals.of(source)
        self.compiled = self._compile_with_main()
        if not self.tests:
            raise InputError(
                f"{place(str(self.path))} has no tests. A test is a get-method named test_*, "
                "*_test or testFuzz_*, as in `get fun test_sum() { ... }`."
            )

    def _compile_with_main(self) -> Compiled:
        """Older compilers want exactly one entry point, which an imported contract may bring."""
        text = self._scan.text
        if self._scan.no_main or self.toolchain.compiler.generation >= _NEEDS_NO_MAIN:
            return self._compile(text)
        try:
            return self._compile(f"{text}\nfun main() {{}}\n")
        except CompileError as with_main:
            try:
                return self._compile(text)
            except CompileError as without:
                raise (with_main if "no entrypoint" in str(without) else without) from None

    def _compile(self, text: str) -> Compiled:
        compiler = self.toolchain.compiler
        provided = {
            library.PATH: library.library_source(compiler.generation, self.signals),
            self.path.as_posix(): text,
        }
        return compiler.compile(
            self.path, provided=provided, redirect=library.redirect, allow_no_main=True
        )
