"""Runs the official FunC compiler, and describes what it has compiled."""

import functools
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from chainjig.core.files import read_text
from chainjig.core.npm import Package
from chainjig.core.run import current_run
from chainjig.ton.builds import SourceFiles, cached_build, compile_error, run_compiler
from chainjig.ton.packages import hosting, load_build
from chainjig.ton.tvm.instructions import QuietCode

if TYPE_CHECKING:
    from chainjig.wasm.emscripten.program import Build

_GLUE, _WASM = "dist/funcfiftlib.js", "dist/funcfiftlib.wasm.js"
#: The version of a cache entry. Raise it with any change to what one holds.
_ENTRY_FORMAT = 1
#: The level of optimization that func-js and Blueprint use.
_OPTIMIZATION = 2
_INCLUDE = re.compile(r'#include\s*"([^"\n]*)"')
_NAME, _NUMBER = r"[^\s,;()]+", r"0x[\da-fA-F]+|\d+"
#: A constant, or a function that pushes a number, as older code has in its place.
_NAMED_NUMBER = re.compile(
    rf"\bconst\s+(?:int\s+)?({_NAME})\s*=\s*({_NUMBER})\s*;"
    rf'|\bint\s+({_NAME})\s*\(\s*\)\s*asm\s*"({_NUMBER}) PUSHINT"'
)
_THROWN = re.compile(rf"\bthrow(?:_if|_unless)?\s*\(\s*({_NAME})")
_LIBRARY_CALL = re.compile(r"\b(?:begin_cell|begin_parse|get_data|slice_empty\?)\(")
_LIBRARY_DEFINITION = re.compile(r'asm\s*"(?:NEWC|CTOS|SEMPTY)"')
_MISSING = (
    'If a file is missing, include it, or give the files in order: ["stdlib.fc", "wallet.fc"].'
)


@dataclass(frozen=True, eq=False)
class Compiled:
    """The result of compiling some FunC files, with the sources that went into it."""

    #: The paths of the files that were compiled together.
    targets: tuple[str, ...]
    #: The code, as a BOC in base64.
    code: str
    #: The file that each include named.
    imports: dict[str, str]
    sources: dict[str, str]

    def is_current(self) -> bool:
        """Tell whether each of its sources still reads the same."""
        return _files().would_repeat(self.imports, self.sources)

    def exit_code_names(self) -> dict[int, list[str]]:
        """Give the names of each code. Only those that are thrown count."""
        text = "\n".join(self.sources.values())
        thrown = set(_THROWN.findall(text))
        names: dict[int, list[str]] = {}
        for groups in dict.fromkeys(_NAMED_NUMBER.findall(text)):
            name, number = filter(None, groups)
            if name in thrown:
                names.setdefault(int(number, 16 if "x" in number else 10), []).append(name)
        return names


class Compiler:
    """One release of the compiler. Any thread may use it."""

    def __init__(self, package: Package) -> None:
        self.package = package

    @functools.cached_property
    def build(self) -> "Build":
        """The compiler's WebAssembly, which is loaded when it is first needed."""
        return load_build(self.package, _GLUE, ("func_compile",), has_clock=False)

    @functools.cached_property
    def _fingerprint(self) -> str:
        with hosting(self.package):
            return self.package.fingerprint(_GLUE, _WASM)

    def compile(self, paths: Sequence[Path]) -> Compiled:
        """Compile some files as one program, unless the cache has the result."""
        targets, files = tuple(path.absolute().as_posix() for path in paths), _files()
        texts = [files.gather(target, _includes_of) for target in targets]
        inputs = _ENTRY_FORMAT, self._fingerprint, targets, texts
        stored = cached_build("func", inputs, files, lambda: self._compile(targets, files))
        current_run().part(QuietCode).look_at(stored["sources"].values())
        return Compiled(targets, **stored)

    def _compile(self, targets: tuple[str, ...], files: SourceFiles) -> dict[str, object]:
        options = {"sources": targets, "optLevel": _OPTIMIZATION}
        answer = run_compiler(self.package, self.build, "func", options, targets[-1], files.reply)
        if answer["status"] != "ok":
            message = answer["message"].strip().removeprefix("FunC compilation error: ")
            text = "\n".join(files.sources.values())
            if _LIBRARY_CALL.search(text) and not _LIBRARY_DEFINITION.search(text):
                message += f"\nFunC has no built-in standard library, such as stdlib.fc. {_MISSING}"
            elif "undefined" in message:
                message += f"\n{_MISSING}"
            raise compile_error(message)
        return {"code": answer["codeBoc"], "imports": files.imports, "sources": files.sources}


def _files() -> SourceFiles:
    return SourceFiles(
        lambda written: Path(os.path.normpath(written)).as_posix(),
        lambda path: read_text(Path(path)),
    )


def _includes_of(path: str, text: str) -> Iterator[str]:
    for name in _INCLUDE.findall(text):
        yield f"{posixpath.dirname(path)}/{name}"
