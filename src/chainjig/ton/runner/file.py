"""A test file, compiled."""

import functools
from pathlib import Path

from chainjig.core.errors import InputError, place
from chainjig.ton.errors import CompileError
from chainjig.ton.runner import library
from chainjig.ton.runner.constants import source_constants
from chainjig.ton.runner.scan import scan
from chainjig.ton.tolk.compiler import Compiled, read_source
from chainjig.ton.toolchain import Toolchain
from chainjig.ton.tvm.exit_codes import exit_code_names

_HAS_ESCAPES, _NEEDS_NO_MAIN = (1, 3), (1, 4)


class TolkFile:
    def __init__(self, path: Path, toolchain: Toolchain) -> None:
        self.path, self.toolchain = path.absolute(), toolchain
        source = read_source(str(self.path))
        self._scan = scan(source, escapes=toolchain.compiler.generation >= _HAS_ESCAPES)
        self.tests = self._scan.tests
        self.marks = library.Marks.of(source)
        self.compiled = self._compile_with_main()
        if not self.tests:
            raise InputError(
                f"{place(str(self.path))} has no tests. A test is a get-method named test_*, "
                "*_test or testFuzz_*, as in `get fun test_sum() { ... }`."
            )

    @functools.cached_property
    def constants(self) -> list[int]:
        return source_constants(self._user_sources())

    @functools.cached_property
    def exit_code_names(self) -> dict[int, list[str]]:
        return exit_code_names(self._user_sources(), self.compiled.abi)

    @functools.cached_property
    def with_debug_marks(self) -> Compiled | None:
        """Compiled only when a failure needs a line, and from the texts that the tests ran on."""
        if self.compiled.abi is None:
            return None
        try:
            compiled = self._compile(self.compiled.sources, debug=True)
        except CompileError:
            return None
        return compiled if compiled.code_hash == self.compiled.code_hash else None

    def _user_sources(self) -> list[str]:
        return [text for path, text in self.compiled.sources.items() if path != library.PATH]

    def _compile_with_main(self) -> Compiled:
        """Older compilers want exactly one entry point, which an imported contract may bring."""
        entry, text = self.path.as_posix(), self._scan.text
        if self._scan.no_main or self.toolchain.compiler.generation >= _NEEDS_NO_MAIN:
            return self._compile({entry: text})
        try:
            return self._compile({entry: f"{text}\nfun main() {{}}\n"})
        except CompileError as with_main:
            try:
                return self._compile({entry: text})
            except CompileError as without:
                raise (with_main if "no entrypoint" in str(without) else without) from None

    def _compile(self, texts: dict[str, str], *, debug: bool = False) -> Compiled:
        compiler = self.toolchain.compiler
        provided = {library.PATH: library.library_source(compiler.generation, self.marks), **texts}
        return compiler.compile(
            self.path, provided=provided, redirect=library.redirect, debug=debug, allow_no_main=True
        )
