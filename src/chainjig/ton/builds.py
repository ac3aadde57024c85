"""What the compilers share: their sources, a run of one, and the cache of compiled code."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chainjig.core.cache import cached_json, digest
from chainjig.core.errors import InputError, place
from chainjig.core.npm import Package
from chainjig.ton.errors import CompileError, EngineError
from chainjig.ton.threads import in_turn
from chainjig.wasm.modules import AbortError, TooDeepError
from chainjig.wasm.signals import interrupts_held

if TYPE_CHECKING:
    from chainjig.wasm.emscripten.program import Build


class SourceFiles:
    """The files of one compile, as a compiler asks for them. Each is read only once."""

    def __init__(self, resolve: Callable[[str], str], read: Callable[[str], str]) -> None:
        #: The function that gives the path which an import names. It raises CompileError.
        self.resolve = resolve
        self._read = read
        self._texts: dict[str, str | CompileError] = {}
        #: What a compiler has been told: the file that each import names, and each file's text.
        self.imports: dict[str, str] = {}
        self.sources: dict[str, str] = {}

    def reply(self, path: str, reads: bool) -> str:
        """Tell a compiler a file's text, or else the path that an import names."""
        if not reads:
            return self.imports.setdefault(path, self.resolve(path))
        if "\0" in self.read(path):
            raise CompileError(f"{place(path)} has a NUL character. Save it as UTF-8.")
        return self.sources.setdefault(path, self.read(path))

    def read(self, path: str) -> str:
        """Give a file's text. Raises CompileError."""
        if path not in self._texts:
            try:
                self._texts[path] = self._read(path)
            except (CompileError, InputError) as error:
                self._texts[path] = CompileError(str(error))
        if isinstance(text := self._texts[path], CompileError):
            raise text
        return text

    def gather(self, entry: str, imports_of: Callable[[str, str], Iterable[str]]) -> dict[str, str]:
        """Give each text that the entry leads to. The compiler will report those that fail."""
        texts, pending = {}, [entry]
        for written in pending:
            with suppress(CompileError):
                if (path := self.resolve(written)) not in texts:
                    texts[path] = self.read(path)
                    pending += imports_of(path, texts[path])
        return texts

    def would_repeat(self, imports: Mapping[str, str], sources: Mapping[str, str]) -> bool:
        """Tell whether the compiler would be told exactly what it was for an earlier compile."""
        try:
            same_files = all(self.resolve(written) == path for written, path in imports.items())
            return same_files and all(self.read(path) == text for path, text in sources.items())
        except CompileError:
            return False


def cached_build(
    language: str,
    inputs: object,
    files: SourceFiles,
    build: Callable[[], object],
    memory: dict[Path, bytes] | None = None,
) -> Any:
    """Give the JSON that `build` makes, which has the `imports` and `sources` that it was told.

    `inputs` are the compiler, its options and the gathered texts. Should the compiler read a file
    that was not gathered, a change to that one is still seen. A new entry goes to `memory`, if that
    is given, and not to the disk.
    """
    name = f"{language}/{digest(inputs)}"

    def is_current(old: Any) -> bool:
        return files.would_repeat(old["imports"], old["sources"])

    # The turn comes before the entry's lock, as a thread that has one may ask for the other.
    return in_turn(lambda: cached_json(name, build, is_current=is_current, memory=memory))


def run_compiler(
    package: Package,
    build: "Build",
    language: str,
    options: Mapping[str, object],
    entry: str,
    reply: Callable[[str, bool], str],
) -> Any:
    """Run a compiler, and give its answer as parsed JSON. `reply` is as `SourceFiles.reply`."""
    try:
        # The process is freed inside this block too, as Ctrl-C in a destructor would be lost.
        with interrupts_held():
            answer = _call_compiler(build, language, options, reply)
    except TooDeepError:
        raise CompileError(
            f"{place(entry)}, or a file that it imports, nests too deeply for {package}. "
            "Split the longest expression or the deepest block."
        ) from None
    except AbortError as error:
        raise EngineError(f"{package} crashed on {place(entry)}: {error}") from None
    return json.loads(answer.decode(errors="replace"), strict=False)


def _call_compiler(
    build: "Build", language: str, options: Mapping[str, object], reply: Callable[[str, bool], str]
) -> bytes:
    from chainjig.wasm.emscripten.program import Process

    # Older compilers trap on a second compile, and newer ones grow with each.
    process, function = Process(build), f"{language}_compile"

    def callback(kind: int, pointer: int, content: int, error: int, *payload: int) -> None:
        path = process.memory.read_string(pointer).decode(errors="replace")
        # Tolk numbers its two questions, and FunC names them.
        reads = process.memory.read_string(kind) == b"source" if language == "func" else bool(kind)
        try:
            text, out = reply(path, reads), content
        except CompileError as problem:
            text, out = str(problem), error
        process.memory.write_word(out, process.new_string(text.encode()))

    try:
        # From Tolk 1.3 the function and the callback take one more argument, which we ignore.
        extra = process.arity(function) - 2
        arguments = (
            process.new_string(json.dumps(options).encode()),
            process.function_pointer(4 + extra, callback),
        )
        return process.ask(function, *arguments, *[0] * extra)
    finally:
        process.close()


def compile_error(message: str) -> CompileError:
    """Make an error of a compiler's words, with paths that start from the working folder."""
    here = re.escape(Path.cwd().as_posix())
    return CompileError(re.sub(rf"(?<![\w./]){here}/(?=\S)", "", message))
