"""The cache of compiled code, for any language. An entry's key is the content of its sources."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from chainjig.core.cache import cached_json, digest
from chainjig.core.errors import InputError
from chainjig.ton.errors import CompileError
from chainjig.ton.threads import in_turn


class SourceFiles:
    """Answers a compiler's questions about files, and reads each file only once."""

    def __init__(self, resolve: Callable[[str], str], read: Callable[[str], str]) -> None:
        #: Gives the path that an import names. Raises CompileError.
        self.resolve = resolve
        self._read = read
        self._texts: dict[str, str | CompileError] = {}

    def read(self, path: str) -> str:
        """Raises CompileError."""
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
        """Whether the compiler would be told exactly what it was for an earlier compile."""
        try:
            same_files = all(self.resolve(written) == path for written, path in imports.items())
            return same_files and all(self.read(path) == text for path, text in sources.items())
        except CompileError:
            return False


def cached_build(
    language: str, inputs: object, files: SourceFiles, build: Callable[[], object]
) -> Any:
    """Give the JSON that `build` makes, which has the `imports` and `sources` that it was told.

    `inputs` are the compiler, its options and the gathered texts. Should the compiler read a file
    that was not gathered, a change to that one is still seen.
    """
    name = f"{language}/{digest(inputs)}"
    # The turn comes before the entry's lock, as a thread that has one may ask for the other.
    return in_turn(
        lambda: cached_json(
            name, build, is_current=lambda old: files.would_repeat(old["imports"], old["sources"])
        )
    )
