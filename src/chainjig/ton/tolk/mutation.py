"""The compiler's side of `--mutate`: it reads a mutant in place of a file, and checks what ran."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from chainjig.core.errors import place
from chainjig.mutate.mutants import ANY_LINE, EVERY_LINE, Mutant
from chainjig.mutate.stage import InvalidMutantError, Place, Stage, Unmutated
from chainjig.ton.errors import CompileError, EngineError
from chainjig.ton.tolk import acton
from chainjig.ton.tolk.mutants import mutants_of

if TYPE_CHECKING:
    from collections.abc import Callable

    from chainjig.core.run import Run
    from chainjig.ton.tolk.compiler import Compiled

#: An addition that changes a contract's hash, its size and so its address, and nothing that it
#: does.
_HARMLESS = "\nget fun unusedByAnyTest(): int { return 0; }\n"


class _Build(NamedTuple):
    """A file as it was compiled with no mutant."""

    compiled: Compiled
    #: The function that compiles it in the present trial.
    again: Callable[[], Compiled]
    is_test: bool


class TolkSide:
    """The part of a run that mutates Tolk sources."""

    def __init__(self, run: Run) -> None:
        self._run, self._stage = run, run.part(Stage)
        self._stage.languages.append(self)
        self.sources: dict[str, str] = {}
        #: The original builds by their entry files, and those of contracts also by their code's
        #: hash.
        self._builds: dict[str, _Build] = {}
        self._by_hash: dict[int, Compiled] = {}
        #: The present mutant's builds, by their entry files.
        self._mutated: dict[str, Compiled] = {}
        self._original_cache: dict[Path, bytes] = {}
        self._mutant_cache: dict[Path, bytes] = {}
        #: The files that this trial has read, and those whose code has run.
        self._opened: set[str] = set()
        self._ran: set[str] = set()
        self._unmeasured: dict[str, str] = {}
        self._others: set[str] = set()

    @property
    def cache(self) -> dict[Path, bytes]:
        """The cache of what the present trial compiles. A mutant's lasts only until it ends."""
        return self._original_cache if self._stage.mutant is None else self._mutant_cache

    @property
    def is_original(self) -> bool:
        """Whether the present trial compiles the sources as they are."""
        return self._stage.variant in (Unmutated.ORIGINAL, Unmutated.TRACED)

    def read(self, path: str, text: str, *, is_entry: bool) -> str:
        """Give a file's text as the present trial has it."""
        mutant = self._stage.mutant
        self._opened.add(path)
        if mutant and mutant.path == path:
            return mutant.apply(text)
        return text + _HARMLESS if is_entry and self._stage.variant is Unmutated.HARMLESS else text

    def is_altered(self, sources: dict[str, str]) -> bool:
        """Tell whether these texts have a mutant or the harmless change."""
        if (mutant := self._stage.mutant) is not None:
            return mutant.path in sources
        return any(text.endswith(_HARMLESS) for text in sources.values())

    def note_build(self, compiled: Compiled, again: Callable[[], Compiled], own: set[str]) -> None:
        """Take note of a build. `own` has the texts of a test file and its library."""
        if isinstance(self._stage.variant, Mutant):
            if self.is_altered(compiled.sources):
                self._mutated[compiled.entry] = compiled
        elif self.is_original:
            self._builds[compiled.entry] = _Build(compiled, again, is_test=bool(own))
            if not own:
                self._by_hash[int(compiled.code_hash, 16)] = compiled
            self._add_sources(compiled, own)

    def _add_sources(self, compiled: Compiled, own: set[str]) -> None:
        generated = acton.project_of(Path(compiled.entry)).generated
        for path, text in compiled.sources.items():
            if not (path.startswith("@") or path in own or path in generated):
                self.sources[path] = text

    def note_run(self, code_hash: int, compiled: Compiled | None) -> None:
        """Take note that some code has run. `compiled` is its build, if the chain knows that."""
        stage = self._stage
        mutated = (int(build.code_hash, 16) for build in self._mutated.values())
        if code_hash in mutated:
            stage.has_run_mutant = True
            return
        if (compiled := compiled or self._by_hash.get(code_hash)) is None:
            return
        build = self._builds.get(compiled.entry)
        if build is None:
            # A conftest compiled it before the run began.
            self._add_sources(compiled, set())
        self._ran.update(compiled.sources)
        if stage.mutant is not None:
            stage.stale |= {stage.mutant.path} & compiled.sources.keys()
        elif build is None or not build.is_test:
            is_due = stage.variant is Unmutated.HARMLESS
            if compiled.entry not in self._opened or is_due != self.is_altered(compiled.sources):
                stage.stale.update(compiled.sources)

    def note_other(self, name: str) -> None:
        """Take note that a contract has run which has no Tolk source."""
        self._others.add(name)

    def begin_trial(self) -> None:
        """Forget the last mutant's builds."""
        self._mutated.clear()
        self._mutant_cache.clear()
        self._opened.clear()
        self._ran.clear()
        self._run.coverage.take()

    def mutants(self, path: str) -> list[Mutant]:
        """Give every mutant of a file."""
        return mutants_of(path, self.sources[path])

    def prepare(self, mutant: Mutant, reached: set[Place] | None) -> bool:
        """Compile the builds that a test runs, or else any one. Tell whether their code differs."""
        builds = self._builds_with(mutant)
        if reached is not None:
            builds = [build for build in builds if (build.compiled.entry, ANY_LINE) in reached]
        differing = [self._differs(build) for build in (builds[:1] if reached is None else builds)]
        return any(differing)

    def is_equivalent(self, mutant: Mutant) -> bool:
        """Tell whether every contract compiles to the same code with a mutant.

        A test's build does not tell, as the compiler may work out a call with its constants.
        """
        contracts = [build for build in self._builds_with(mutant) if not build.is_test]
        return bool(contracts) and not any(map(self._differs, contracts))

    def _builds_with(self, mutant: Mutant) -> list[_Build]:
        return [build for build in self._builds.values() if mutant.path in build.compiled.sources]

    def _differs(self, build: _Build) -> bool:
        if not self._stage.is_own(build.compiled.entry):
            # Only the test that writes this file can compile it.
            return True
        try:
            mutated = self._mutated.get(build.compiled.entry) or build.again()
        except (CompileError, EngineError) as error:
            raise InvalidMutantError(str(error).partition("\n")[0]) from None
        return mutated.code_hash != build.compiled.code_hash

    def take_reached(self) -> set[Place]:
        """Give the lines that have run since the last call."""
        coverage, ran, self._ran = self._run.coverage, self._ran, set()
        places = {(path, line) for path, arcs in coverage.take().items() for line, _ in arcs}
        unmeasured = {path: why for path, why in coverage.unmeasured.items() if path in ran}
        self._unmeasured |= unmeasured
        places |= {(path, EVERY_LINE) for path in unmeasured}
        return places | {(path, ANY_LINE) for path in ran}

    def notes(self) -> list[str]:
        """Name what has no Tolk source, and the files whose lines cannot be told apart."""
        notes = [
            f"Each test that runs {place(path)} counts as reaching all its lines, as {reason}."
            for path, reason in sorted(self._unmeasured.items())
            if path in self.sources
        ]
        if self._others:
            notes.append(
                f"Not mutated, for want of Tolk source: {', '.join(sorted(self._others))}."
            )
        return notes
