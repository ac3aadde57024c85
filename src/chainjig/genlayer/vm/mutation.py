"""The engine's side of `--mutate`: it compiles a mutant in place of a contract's file.

The swap comes when a file is compiled, and not when it is read. So it holds however the code came
to the chain: from a path, from a client, from a contract that deploys it, or by an upgrade.
"""

from __future__ import annotations

import ast
import functools
import os
import sys
import warnings
from types import CodeType, SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

from chainjig.core.errors import place
from chainjig.genlayer.mutants import mutants_of
from chainjig.genlayer.originals import Originals
from chainjig.genlayer.sdk.results import text_of
from chainjig.genlayer.sdk.wire import RETURN
from chainjig.genlayer.vm.isolation.imports import BUILTINS
from chainjig.genlayer.vm.isolation.interpreter import Rewrite, compile_contract
from chainjig.mutate.mutants import ANY_LINE, Mutant
from chainjig.mutate.stage import InvalidMutantError, Place, Stage, Unmutated

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from chainjig.core.run import Run
    from chainjig.genlayer.vm.program import Program
    from chainjig.genlayer.vm.source import SourceFile
    from chainjig.genlayer.vm.transaction import Transaction

#: The builtin on which traced code sets an attribute for each statement.
_REACHED = "__reached__"
_MOST_KEPT = 64


class _Origin(NamedTuple):
    """The project's file that some code is, or is a copy of."""

    path: str
    #: The code's text.
    text: str
    #: For each of the file's lines that the code has, its number there.
    lines: dict[int, int]


class PythonSide:
    """The part of a run that mutates GenLayer contracts."""

    def __init__(self, run: Run, forget_programs: Callable[[], None]) -> None:
        self._run, self._stage, self._forget_programs = run, run.part(Stage), forget_programs
        self._stage.languages.append(self)
        self.sources: dict[str, str] = {}
        self._origins: dict[SourceFile, _Origin | None] = {}
        #: Whether any code has run that stands for none of the project's files.
        self._ran_unknown_code = False
        self._compiled: dict[tuple[SourceFile, bool], CodeType] = {}
        self._mutated: dict[tuple[str, str], CodeType] = {}
        #: The place that each of the probes' attributes stands for.
        self._probes: dict[str, Place] = {}
        self._reached = BUILTINS[_REACHED] = SimpleNamespace()

    def begin_trial(self) -> None:
        """Forget every loaded module."""
        self._forget_programs()
        self._mutated.clear()
        vars(self._reached).clear()
        for kept in (self._compiled, self._origins):
            if len(kept) > _MOST_KEPT:
                # A test may write a new source each time that it runs.
                kept.clear()

    def mutants(self, path: str) -> list[Mutant]:
        """Give every mutant of a file."""
        return mutants_of(path, self.sources[path])

    def prepare(self, mutant: Mutant, reached: set[Place] | None) -> bool:
        """Compile the mutant, which always differs. Raises InvalidMutantError."""
        try:
            with warnings.catch_warnings(action="ignore"):
                self._mutant_code(mutant, self.sources[mutant.path], mutant.line, mutant.path)
        except SyntaxError as error:
            raise InvalidMutantError(error.msg) from None
        return True

    def is_equivalent(self, mutant: Mutant) -> bool:
        """Give False, as the compiled code of a Python mutant is not compared."""
        return False

    def take_reached(self) -> set[Place]:
        """Give the statements that have run since the last call."""
        places = {self._probes[name] for name in vars(self._reached)}
        vars(self._reached).clear()
        return places | {(path, ANY_LINE) for path, _ in places}

    def notes(self) -> list[str]:
        """Name the contracts that tests run in a way that no mutant reaches."""
        imported = {
            getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.values()
        }
        notes = [
            f"{place(path)} is also imported as a plain module, which gets no mutants."
            for path in sorted(self.sources)
            if path in imported
        ]
        if self._ran_unknown_code:
            notes.append(
                "Some GenLayer code that ran is in no file of the project, and not mutated."
            )
        return notes

    def compile(self, file: SourceFile, rewrite: Rewrite | None) -> CodeType:
        """Compile a file as the present trial has it."""
        origin, mutant = self._origin(file), self._stage.mutant
        if origin and mutant and mutant.path == origin.path:
            self._stage.has_run_mutant = True
            first = origin.lines.get(mutant.line, 0)
            # A copy that lacks one of the lines is left as it is.
            if all(origin.lines.get(line) == first + at for at, line in enumerate(mutant.lines)):
                if rewrite is None:
                    return self._mutant_code(mutant, origin.text, first, file.shown)
                content = mutant.apply(origin.text, first).encode()
                return compile_contract(content, file.shown, rewrite)
        traced = origin if self._stage.variant is Unmutated.TRACED else None

        def rewritten(tree: ast.Module) -> ast.Module:
            tree = rewrite(tree) if rewrite else tree
            return self._with_probes(tree, traced) if traced else tree

        if rewrite is not None:
            return compile_contract(file.content, file.shown, rewritten)
        key = file, traced is not None
        if key not in self._compiled:
            tracing = rewritten if traced else None
            self._compiled[key] = compile_contract(file.content, file.shown, tracing)
        return self._compiled[key]

    def _mutant_code(self, mutant: Mutant, text: str, line: int, name: str) -> CodeType:
        if (text, name) not in self._mutated:
            self._mutated[text, name] = compile_contract(mutant.apply(text, line).encode(), name)
        return self._mutated[text, name]

    def _with_probes(self, tree: ast.Module, origin: _Origin) -> ast.Module:
        """Have each statement set an attribute. A constant would change what `explore` draws."""
        number = list(self.sources).index(origin.path)
        lines = {here: there for there, here in origin.lines.items()}

        def probed(statement: ast.stmt) -> Iterator[ast.stmt]:
            is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
            is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
            if statement.lineno in lines and not (is_future or is_text):
                name = f"line_{number}_{statement.lineno}_{lines[statement.lineno]}"
                self._probes[name] = origin.path, lines[statement.lineno]
                target = ast.Attribute(ast.Name(_REACHED, ast.Load()), name, ast.Store())
                yield ast.copy_location(ast.Assign([target], ast.Constant(None)), statement)
            yield statement

        for node in list(ast.walk(tree)):
            for field in ("body", "orelse", "finalbody"):
                if isinstance(block := getattr(node, field, None), list):
                    block[:] = [part for statement in block for part in probed(statement)]
        return tree

    def note_call(self, program: Program, transaction: Transaction | None = None) -> None:
        """Take note that a program has run, and of what its transaction gave."""
        is_wanted = self._stage.note_call()
        if program.trial != self._run.trial:
            origins = map(self._origin, program.compiled)
            self._stage.stale.update(origin.path for origin in origins if origin)
        if not (is_wanted and transaction and transaction.outcome):
            return
        request, (code, value, _) = transaction.request, transaction.outcome
        name = "__init__" if request.deploys else request.call.method or "__receive__"
        succeeded = code is RETURN
        sent = [
            {"to": message.to, "value": message.value, "on": message.on, "call": [*message.call]}
            for message in (transaction.messages if succeeded else ())
        ]
        events = [event.blob for event in (transaction.events if succeeded else ())]
        self._stage.results += (
            (f"the error of {name}()", None if succeeded else text_of(value)),
            (f"{name}()", value if succeeded else None),
            (f"the number of messages that {name}() sent", len(sent)),
            (f"{name}()'s messages", sent),
            (f"{name}()'s events", events),
        )

    def _origin(self, file: SourceFile) -> _Origin | None:
        if file not in self._origins:
            text = _text_of(file.content)
            if self._stage.is_own(file.shown):
                path, lines = os.path.realpath(file.shown), range(1, text.count("\n") + 2)
                # A file that tests write anew has no one text to mutate.
                is_steady = self.sources.setdefault(path, text) == text
                found = _Origin(path, text, {line: line for line in lines}) if is_steady else None
            else:
                found = self._original_of(file, text)
            self._ran_unknown_code |= found is None
            self._origins[file] = found
        return self._origins[file]

    def _original_of(self, file: SourceFile, text: str) -> _Origin | None:
        if (original := self._originals.find(file.content)) is None:
            return None
        path = os.path.realpath(original.path)
        self.sources.setdefault(path, _text_of(original.content))
        return _Origin(path, text, original.shared_lines())

    @functools.cached_property
    def _originals(self) -> Originals:
        return Originals(self._stage.homes, self._stage.is_own)


def _text_of(content: bytes) -> str:
    """Give a source's text with LF for each line's end, as Python reads it."""
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")
