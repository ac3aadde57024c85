"""The Tolk compiler, and the cache of what it has compiled."""

import functools
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chainjig.core.cache import cached_json, digest
from chainjig.core.errors import place
from chainjig.core.npm import Package
from chainjig.core.run import current_run
from chainjig.ton.cells import boc
from chainjig.ton.cells.raw import CellError
from chainjig.ton.errors import CompileError, EngineError
from chainjig.ton.packages import generation_of, hosting, load_build
from chainjig.ton.tolk import acton, assembler
from chainjig.wasm.errors import AbortError, TooDeepError
from chainjig.wasm.signals import interrupts_held

if TYPE_CHECKING:
    from chainjig.wasm.emscripten.program import Build

_GLUE, _WASM, _STDLIB = "dist/tolkfiftlib.js", "dist/tolkfiftlib.wasm.js", "dist/stdlib.tolk.js"
_BUILT_IN = ("@stdlib/", "@fiftlib/")
_LONGEST_BREAK = 4
#: Raise this with any change to what a cache entry holds.
_ENTRY_FORMAT = 5
#: How many digits of a cell's hash name it in BUILDS.
HASH_DIGITS = 16


@dataclass(frozen=True)
class Compiled:
    #: A BOC, in base64.
    code: str
    code_hash: str
    #: The file that each import named.
    imports: dict[str, str]
    #: Every source outside the standard library, as the compiler read it.
    sources: dict[str, str]
    #: From Tolk 1.4.
    abi: dict[str, Any] | None
    #: With `debug=True`, from Tolk 1.4: the marks, where the code and the Fift have them, the files
    #: by id, and where each function is declared.
    debug: dict[str, Any] | None

    def line(self, path: str, number: int) -> str:
        """With the lines after it, where a formatter has broken it at a bracket."""
        first, *rest = map(str.strip, self.sources[path].split("\n")[number - 1 :])
        if first.endswith("("):
            for count, text in enumerate(rest[:_LONGEST_BREAK]):
                if text.startswith(")"):
                    return first + " ".join(rest[:count]) + text
        return first


@dataclass(frozen=True, eq=False)
class Traceable:
    compiled: Compiled
    #: Compiles the same texts with `debug=True`.
    with_marks: Callable[[], Compiled]


#: What was compiled while coverage is measured, by its hash and then by its entry file.
BUILDS: dict[str, dict[str, Traceable]] = {}


def read_source(path: str) -> str:
    """The text of a Tolk file, whatever its line endings and with no byte order mark."""
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise CompileError(f"{place(path)} is not UTF-8 text. Save it as UTF-8.") from None


class Compiler:
    def __init__(self, package: Package, path_mappings: Mapping[str, Path] | None = None) -> None:
        self.package = package
        self.generation = generation_of(package.version)
        self._mappings = dict(path_mappings or {})
        #: The files that are being compiled, each as a dependency of the one before it.
        self._under_way: list[str] = []

    @functools.cached_property
    def build(self) -> "Build":
        return load_build(self.package, _GLUE, ("tolk_compile",))

    @functools.cached_property
    def _fingerprint(self) -> str:
        with hosting(self.package):
            return self.package.fingerprint(_GLUE, _WASM, _STDLIB)

    @functools.cached_property
    def _stdlib(self) -> dict[str, str]:
        """The package has these only as JavaScript template strings."""
        script = self.package.read(_STDLIB).decode()
        files = re.findall(r"'(@[^']+)':\s*`((?:[^`\\]|\\.)*)`", script, re.DOTALL)
        return {name: re.sub(r"\\([`\\$])", r"\1", text) for name, text in files}

    def compile(
        self,
        entry: Path,
        *,
        provided: Mapping[str, str] | None = None,
        redirect: Callable[[str], str | None] = lambda path: None,
        debug: bool = False,
        allow_no_main: bool = False,
    ) -> Compiled:
        """`provided` has texts to use in place of files; `redirect` may rename an import.

        Compilers before 1.4 ignore `debug` and `allow_no_main`.
        """
        texts, path = dict(provided or {}), entry.absolute().as_posix()
        options = {
            "entrypointFileName": path,
            "allowNoEntrypoint": allow_no_main,
            "withSymbolTypes": debug,
            "withDebugMarks": debug,
        }
        loader = self._loader(entry, texts, redirect)
        key = digest(_ENTRY_FORMAT, self._fingerprint, options, self._mappings, sorted(texts))
        if path in self._under_way:
            raise CompileError(f"{place(path)} depends on its own code")
        if parents := self._parents_that_others_need(entry):
            key = digest(key, parents)
        self._under_way.append(path)
        try:
            stored = cached_json(
                f"tolk/{key}",
                lambda: vars(self._compile(options, loader)),
                is_current=lambda old: loader.would_repeat(old["imports"], old["sources"]),
            )
        finally:
            self._under_way.pop()
        compiled = Compiled(**stored)
        if current_run().coverage.on and not debug:
            same: Any = {"redirect": redirect, "allow_no_main": allow_no_main}
            marked = functools.partial(
                self.compile, Path(path), provided=compiled.sources, debug=True, **same
            )
            name = compiled.code_hash.upper()[:HASH_DIGITS]
            BUILDS.setdefault(name, {})[path] = Traceable(compiled, marked)
            for source in compiled.sources:
                current_run().coverage.arcs.setdefault(source, set())
            if compiled.abi is None:
                current_run().coverage.unmeasured |= dict.fromkeys(
                    compiled.sources, "it needs Tolk 1.4"
                )
        return compiled

    def _parents_that_others_need(self, entry: Path) -> list[str]:
        """Their entries are locked, and in a cycle another worker waits for them with ours locked.

        So under such a parent, a dependency has an entry of its own.
        """
        generated = acton.project_of(entry.absolute()).generated if self._under_way else {}
        needed = {one.source.as_posix() for one in generated.values()}
        return [parent for parent in self._under_way if parent in needed]

    def is_current(self, entry: Path, compiled: Compiled) -> bool:
        """Whether each of its sources still reads the same."""
        try:
            loader = self._loader(entry, {}, lambda path: None)
        except CompileError:
            return False
        return loader.would_repeat(compiled.imports, compiled.sources)

    def _loader(
        self, entry: Path, texts: dict[str, str], redirect: Callable[[str], str | None]
    ) -> "_Loader":
        mappings, generated = acton.project_of(entry.absolute())

        def read(path: str) -> str:
            if path in texts:
                return texts[path]
            # Never the file that Acton wrote, which is stale once its contract is edited.
            dependency = generated.get(path)
            return (
                dependency.text(self._code(dependency.source)) if dependency else read_source(path)
            )

        return _Loader(entry.absolute().as_posix(), read, mappings | self._mappings, redirect)

    def _code(self, source: Path) -> str:
        if source.suffix == ".boc":
            try:
                return boc.from_user(source.read_bytes()).to_boc()
            except CellError as error:
                raise CompileError(f"{place(str(source))} is not a usable BOC: {error}") from None
        return self.compile(source).code

    def _compile(self, options: dict[str, Any], loader: "_Loader") -> Compiled:
        # Before interrupts are held, as the first use takes seconds.
        build, _ = self.build, self._stdlib
        with interrupts_held():
            answer = self._run(build, options, loader)
        if answer["status"] != "ok":
            # Only 0.99 has this prefix, which would hide the place from an editor.
            message = answer["message"].strip().removeprefix("Tolk compilation error: ")
            here = re.escape(Path.cwd().as_posix())
            raise CompileError(re.sub(rf"(?<![\w./]){here}/(?=\S)", "", message))
        debug = None
        if answer.get("debugMarksJson"):
            symbols = answer["symbolTypesJson"]
            debug = {
                "marks": answer["debugMarksJson"],
                "code": answer["debugMarksBase64"],
                "files": symbols["files"],
                "functions": [function["ident_loc"] for function in symbols["functions"]],
                "fift": answer["fiftCode"],
            }
        code, code_hash, abi = answer["codeBoc64"], answer["codeHashHex"], answer.get("abiJson")
        return Compiled(code, code_hash, loader.imports, loader.sources, abi, debug)

    def _run(self, build: "Build", options: dict[str, Any], loader: "_Loader") -> Any:
        from chainjig.wasm.emscripten.program import Process

        # Older compilers trap on a second compile, and newer ones grow with each.
        process = Process(build)

        def callback(reads: int, pointer: int, content: int, error: int, *payload: int) -> None:
            path = process.memory.read_string(pointer).decode(errors="replace")
            try:
                text, out = self._read(path, loader) if reads else loader.resolve(path), content
                if reads and path == "@fiftlib/Asm.fif" and options["withDebugMarks"]:
                    text = assembler.keeping_all(text)
            except CompileError as problem:
                text, out = str(problem), error
            process.memory.write_word(out, process.new_string(text.encode()))

        try:
            # From 1.3 both take one more argument, which we have no use for.
            extra = process.arity("tolk_compile") - 2
            arguments = (
                process.new_string(json.dumps(options).encode()),
                process.function_pointer(4 + extra, callback),
            )
            answer = process.take_string(process.call("tolk_compile", *arguments, *[0] * extra))
        except AbortError as error:
            entry = place(options["entrypointFileName"])
            if isinstance(error, TooDeepError):
                raise CompileError(
                    f"{entry}, or a file that it imports, nests too deeply for {self.package}. "
                    "Split the longest expression or the deepest block."
                ) from None
            raise EngineError(f"{self.package} crashed on {entry}: {error}") from None
        finally:
            process.close()
        return json.loads(answer.decode(errors="replace"), strict=False)

    def _read(self, path: str, loader: "_Loader") -> str:
        if not path.startswith(_BUILT_IN):
            loader.sources[path] = loader.read(path)
            return loader.sources[path]
        if path not in self._stdlib:
            raise CompileError(f"{path} is not in the standard library of {self.package}")
        return self._stdlib[path]


class _Loader:
    """Answers the compiler's questions about files, and remembers what it said."""

    def __init__(
        self,
        entry: str,
        read: Callable[[str], str],
        mappings: dict[str, Path],
        redirect: Callable[[str], str | None],
    ) -> None:
        self._entry, self._read, self._mappings, self._redirect = entry, read, mappings, redirect
        self.imports: dict[str, str] = {}
        self.sources: dict[str, str] = {}

    def resolve(self, written: str) -> str:
        self.imports[written] = self._resolved(written)
        return self.imports[written]

    def _resolved(self, written: str) -> str:
        if written.endswith("/"):
            raise CompileError(f"{place(written)} is a folder: import a file in it")
        whole = written == self._entry or written.endswith((".tolk", ".fif"))
        path = written if whole else f"{written}.tolk"
        if path.startswith(_BUILT_IN):
            return path
        if renamed := self._redirect(path):
            return renamed
        alias, slash, rest = path.partition("/")
        if alias.startswith("@") and slash:
            if alias not in self._mappings:
                raise CompileError(f"{alias} is not known: add it to the setting ton.path_mappings")
            path = f"{self._mappings[alias]}/{rest}"
        # By its spelling alone, as the compiler's own wrapper does.
        return Path(os.path.normpath(path)).as_posix()

    def read(self, path: str) -> str:
        try:
            text = self._read(path)
        except OSError as error:
            unread = place(str(error.filename or path))
            raise CompileError(f"cannot read {unread}: {error.strerror}") from None
        if "\0" in text:
            raise CompileError(f"{place(path)} has a NUL character. Save it as UTF-8.")
        return text

    def would_repeat(self, imports: dict[str, str], sources: dict[str, str]) -> bool:
        """Whether the compiler would be told exactly what it was for an earlier compile."""
        try:
            same_files = all(self._resolved(written) == path for written, path in imports.items())
            return same_files and all(self.read(path) == text for path, text in sources.items())
        except CompileError:
            return False
