"""Runs the official Tolk compiler, and describes what it has compiled."""

import functools
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chainjig.core.errors import place
from chainjig.core.files import read_text
from chainjig.core.npm import Package
from chainjig.core.run import Run, current_run
from chainjig.ton.builds import SourceFiles, cached_build, compile_error, run_compiler
from chainjig.ton.cells import boc
from chainjig.ton.cells.raw import CellError
from chainjig.ton.errors import CompileError
from chainjig.ton.packages import generation_of, hosting, load_build
from chainjig.ton.tolk import acton, assembler
from chainjig.ton.tolk.syntax import Source, imports_in, parse
from chainjig.ton.tolk.versions import advice_on_version
from chainjig.ton.tvm.instructions import QuietCode
from chainjig.ton.tvm.log import HASH_DIGITS

if TYPE_CHECKING:
    from chainjig.ton.tolk.mutation import TolkSide
    from chainjig.wasm.emscripten.program import Build

_LONGEST_BREAK = 4
_GLUE, _WASM, _STDLIB = "dist/tolkfiftlib.js", "dist/tolkfiftlib.wasm.js", "dist/stdlib.tolk.js"
_BUILT_IN = ("@stdlib/", "@fiftlib/")
#: The version of a cache entry. Raise it with any change to what one holds.
_ENTRY_FORMAT = 6
_Redirect = Callable[[str], str | None]


@dataclass(frozen=True)
class Compiled:
    """The result of compiling one file, with the sources that went into it."""

    #: The path of the file that was compiled.
    entry: str
    #: The code, as a BOC in base64.
    code: str
    code_hash: str
    #: The file that each import named.
    imports: dict[str, str] = field(hash=False)
    #: Every source outside the standard library, as the compiler read it.
    sources: dict[str, str] = field(hash=False)
    #: The ABI's JSON, from Tolk 1.4.
    abi: dict[str, Any] | None = field(hash=False)
    #: What a debug build adds, from Tolk 1.4: the `marks`, where the `code` and the `fift` have
    #: them, the `files` by id, and where each of the `functions` is declared.
    debug: dict[str, Any] | None = field(hash=False)
    #: The function that makes the debug build of the same texts.
    with_marks: Callable[[], "Compiled"] = field(compare=False)

    def line(self, path: str, number: int) -> str:
        """Give a line's text, joined up where a formatter has broken it at a bracket."""
        first, *rest = map(str.strip, self.sources[path].split("\n")[number - 1 :])
        if first.endswith("("):
            for count, text in enumerate(rest[:_LONGEST_BREAK]):
                if text.startswith(")"):
                    return first + " ".join(rest[:count]) + text
        return first

    def parsed(self) -> list[Source]:
        """Parse the user's own sources."""
        return [parse(text) for path, text in self.sources.items() if not path.startswith("@")]

    @functools.cached_property
    def numbers(self) -> list[int]:
        """The numbers in its sources, which are worth trying as inputs."""
        return list(dict.fromkeys(number for file in self.parsed() for number in file.numbers()))

    @functools.cached_property
    def exit_code_names(self) -> dict[int, list[str]]:
        """The names of each code. Only those that are thrown count, as an amount may equal one."""
        thrown = {name for file in self.parsed() for name in file.thrown()}
        named = (pair for file in self.parsed() for pair in file.named_numbers().items())
        values = {name: value for name, value in named if name in thrown}
        errors = self.abi["thrown_errors"] if self.abi else []
        values |= {error["name"]: error["err_code"] for error in errors if error.get("name")}
        names: dict[int, list[str]] = {}
        for name, value in values.items():
            if value is not None:
                names.setdefault(value, []).append(name)
        return names


class MeasuredBuilds:
    """The part of a run that knows what was compiled while coverage was measured."""

    def __init__(self, run: Run) -> None:
        self._coverage = run.coverage
        #: The builds, by the start of the code's hash, and then by the entry file.
        self.by_hash: dict[str, dict[str, Compiled]] = {}

    def add(self, compiled: Compiled) -> None:
        """Keep a build, and have coverage report its sources even if none of them runs."""
        name = compiled.code_hash.upper()[:HASH_DIGITS]
        self.by_hash.setdefault(name, {})[compiled.entry] = compiled
        for source in compiled.sources:
            self._coverage.arcs.setdefault(source, set())
        if compiled.abi is None:
            self._coverage.unmeasured |= dict.fromkeys(compiled.sources, "it needs Tolk 1.4")


class Compiler:
    """One release of the compiler. Any thread may use it."""

    def __init__(self, package: Package, path_mappings: Mapping[str, Path] | None = None) -> None:
        self.package = package
        self.generation = generation_of(package.version)
        self._mappings = dict(path_mappings or {})

    @functools.cached_property
    def build(self) -> "Build":
        """The compiler's WebAssembly, which is loaded when it is first needed."""
        return load_build(self.package, _GLUE, ("tolk_compile",), has_clock=False)

    @functools.cached_property
    def _fingerprint(self) -> str:
        with hosting(self.package):
            return self.package.fingerprint(_GLUE, _WASM, _STDLIB)

    @functools.cached_property
    def _stdlib(self) -> dict[str, str]:
        """The standard library's files, which the package has only as JavaScript strings."""
        script = self.package.read(_STDLIB).decode()
        files = re.findall(r"'(@[^']+)':\s*`((?:[^`\\]|\\.)*)`", script, re.DOTALL)
        return {name: re.sub(r"\\([`\\$])", r"\1", text) for name, text in files}

    def compile(
        self,
        entry: Path,
        *,
        provided: Mapping[str, str] | None = None,
        redirect: _Redirect = lambda path: None,
        debug: bool = False,
        allow_no_main: bool = False,
        dependents: tuple[str, ...] = (),
    ) -> Compiled:
        """Compile a file, unless the cache has the result. Before 1.4 the two flags do nothing.

        `provided` has texts to use in place of files, and `redirect` may rename an import.
        `dependents` are the files that wait for this one's code.
        """
        path = entry.absolute().as_posix()
        if path in dependents:
            raise CompileError(f"{place(path)} depends on its own code")
        options = {
            "entrypointFileName": path,
            "allowNoEntrypoint": allow_no_main,
            "withSymbolTypes": debug,
            "withDebugMarks": debug,
        }
        files = self._files(path, provided or {}, redirect, (*dependents, path))
        # This compiles the dependencies too, so no entry is locked while another is waited for.
        inputs = _ENTRY_FORMAT, self._fingerprint, options, files.gather(path, _imports_of)
        run, side = current_run(), _mutation_side()
        if debug and side and side.is_altered(dict(provided or {})):
            # A failure's line would cost a second compile, and nobody reads a mutant's.
            raise CompileError("a mutant has none")
        memory = side.cache if side and run.trial else None
        stored = cached_build("tolk", inputs, files, lambda: self._compile(options, files), memory)
        again = functools.partial(
            self.compile, Path(path), redirect=redirect, allow_no_main=allow_no_main
        )
        compiled = Compiled(
            path,
            **stored,
            with_marks=functools.partial(again, provided=stored["sources"], debug=True),
        )
        run.part(QuietCode).look_at(compiled.sources.values())
        # A later trial may trace the tests, and find this build still current.
        if (run.coverage.on or (side and side.is_original)) and not debug:
            run.part(MeasuredBuilds).add(compiled)
        if side and not debug:
            side.note_build(
                compiled, functools.partial(again, provided=provided), {*(provided or ())}
            )
        return compiled

    def is_current(self, compiled: Compiled) -> bool:
        """Tell whether each of its sources still reads the same."""
        try:
            files = self._files(compiled.entry, {}, lambda path: None, (compiled.entry,))
        except CompileError:
            return False
        return files.would_repeat(compiled.imports, compiled.sources)

    def _files(
        self, entry: str, texts: Mapping[str, str], redirect: _Redirect, dependents: tuple[str, ...]
    ) -> SourceFiles:
        project = acton.project_of(Path(entry))
        mappings = project.mappings | self._mappings

        def resolve(written: str) -> str:
            if written.endswith("/"):
                raise CompileError(f"{place(written)} is a folder: import a file in it")
            whole = written == entry or written.endswith((".tolk", ".fif"))
            path = written if whole else f"{written}.tolk"
            if path.startswith(_BUILT_IN):
                return path
            if renamed := redirect(path):
                return renamed
            alias, slash, rest = path.partition("/")
            if alias.startswith("@") and slash:
                if alias not in mappings:
                    raise CompileError(
                        f"{alias} is not known: add it to the setting ton.path_mappings"
                    )
                path = f"{mappings[alias]}/{rest}"
            # The path is resolved by its spelling alone, as the compiler's own wrapper does.
            return Path(os.path.normpath(path)).as_posix()

        def read(path: str) -> str:
            if path in texts:
                return texts[path]
            # The file that Acton wrote is never read, as it is stale once its contract is edited.
            if dependency := project.generated.get(path):
                return dependency.text(self._code(dependency.source, dependents))
            text, side = read_text(Path(path)), _mutation_side()
            return side.read(path, text, is_entry=path == entry) if side else text

        return SourceFiles(resolve, read)

    def _code(self, source: Path, dependents: tuple[str, ...]) -> str:
        if source.suffix == ".boc":
            try:
                return boc.from_user(boc.read_file(source)).to_boc()
            except CellError as error:
                raise CompileError(f"{place(str(source))} is not a usable BOC: {error}") from None
        return self.compile(source, dependents=dependents).code

    def _compile(self, options: Mapping[str, object], files: SourceFiles) -> dict[str, object]:
        # These come before interrupts are held, as their first use takes seconds.
        build, stdlib = self.build, self._stdlib

        def reply(path: str, reads: bool) -> str:
            if not reads or not path.startswith(_BUILT_IN):
                return files.reply(path, reads)
            if path not in stdlib:
                raise CompileError(f"{path} is not in the standard library of {self.package}")
            is_amended = path == "@fiftlib/Asm.fif" and options["withDebugMarks"]
            return assembler.keeping_all(stdlib[path]) if is_amended else stdlib[path]

        entry = str(options["entrypointFileName"])
        answer = run_compiler(self.package, build, "tolk", options, entry, reply)
        if answer["status"] != "ok":
            # Only 0.99 has this prefix, which would hide the place from an editor.
            message = answer["message"].strip().removeprefix("Tolk compilation error: ")
            if message.startswith("the contract has no entrypoint"):
                message = f"{entry}: {message}"
            raise compile_error(message + advice_on_version(self.package, files.sources))
        debug = None
        if answer.get("debugMarksJson"):
            symbols = answer["symbolTypesJson"]
            debug = {
                "marks": answer["debugMarksJson"],
                "code": answer["debugMarksBase64"],
                "files": {file["file_id"]: file["file_name"] for file in symbols["files"]},
                "functions": [function["ident_loc"] for function in symbols["functions"]],
                "fift": answer["fiftCode"],
            }
        built = {"code": answer["codeBoc64"], "code_hash": answer["codeHashHex"], "debug": debug}
        told = {"imports": files.imports, "sources": files.sources}
        return built | told | {"abi": answer.get("abiJson")}


def _mutation_side() -> "TolkSide | None":
    if not current_run().mutating:
        return None
    from chainjig.ton.tolk.mutation import TolkSide

    return current_run().part(TolkSide)


def _imports_of(path: str, text: str) -> Iterator[str]:
    """Give the paths that the compiler will ask for, but not those of its standard library."""
    for name in imports_in(text):
        if not name.startswith(_BUILT_IN):
            yield name if name.startswith("@") else posixpath.join(posixpath.dirname(path), name)
