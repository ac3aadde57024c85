"""A contract's compiled code, and the executions of it that calls take turns to use."""

import ast
import copy
import functools
import linecache
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from chainjig.core.errors import place
from chainjig.core.run import Run, current_run
from chainjig.genlayer.errors import InvalidContractError
from chainjig.genlayer.sdk.contract import Contract
from chainjig.genlayer.sdk.host import RUNNING
from chainjig.genlayer.sdk.results import text_of
from chainjig.genlayer.sdk.storage.cells import ABSENT
from chainjig.genlayer.sdk.storage.resolve import LayoutTable, StorageTypeError
from chainjig.genlayer.vm.isolation.imports import BUILTINS, guard_host
from chainjig.genlayer.vm.isolation.interpreter import CHAIN_PYTHON, Rewrite, compile_contract
from chainjig.genlayer.vm.module_state import ModuleState
from chainjig.genlayer.vm.source import (
    Source,
    SourceFile,
    doubts_about,
    generation_of,
    header_problem,
)

if TYPE_CHECKING:
    from chainjig.genlayer.vm.mutation import PythonSide


class Program:
    """A contract's source, with what is known of it and its spare executions."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.code = source.code()
        self.files = {file.mounted: file for file in source.files}
        entry = self.file_of("contract")
        self.generation = generation_of(source.runner, entry.content if entry else b"")
        self.header_problem = header_problem(source.runner, self.code, self.generation)
        #: What a deploy gives notice of, each as the rest of a sentence.
        self.doubts = list(doubts_about(source.runner, self.code))
        self._schema_checked = False
        #: Whether a block might reach storage without having captured any.
        self.names_root = b"Root" in self.code
        #: The class from the first execution, for reading its methods and fields.
        self.contract_class: type[Contract] | None = None
        #: Executions that are just as they were when the module finished loading.
        self.spare: list[Instance] = []
        self.reusable = True
        #: Whether it has imported `sys` or `gc`.
        self.reaches_interpreter = False
        #: The code of each file that has been imported.
        self.compiled: dict[SourceFile, CodeType] = {}
        self._rewrite: Rewrite | None = None
        self._globals: dict[str, object] = {}
        #: The trial of `--mutate` that it was made for, or 0.
        self.trial = current_run().trial

    def file_of(self, module: str) -> SourceFile | None:
        """Give the file that holds a module or a package, by its dotted name, or None."""
        path = "/" + module.replace(".", "/")
        return self.files.get(f"{path}/__init__.py") or self.files.get(f"{path}.py")

    def check_schema(self, cls: type[Contract]) -> None:
        """Add a doubt if the class has no schema. This runs in a VM, as it reads annotations."""
        if self._schema_checked:
            return
        try:
            cls.__get_schema__()
        except Exception as error:
            self.doubts.append(f"has no schema, so Studio cannot load it: {text_of(error)}")
        self._schema_checked = True

    def execute(self, file: SourceFile, module: ModuleType) -> None:
        """Run a file's top level in `module`. The file is compiled the first time."""
        if file not in self.compiled:
            if not os.path.isfile(file.shown):  # noqa: PTH113
                lines = file.content.decode("utf-8-sig", errors="replace").splitlines(keepends=True)
                linecache.cache[file.shown] = (len(file.content), None, lines, file.shown)
            if (run := current_run()).trial:
                self.compiled[file] = run.part(mutation_side).compile(file, self._rewrite)
            else:
                self.compiled[file] = compile_contract(file.content, file.shown, self._rewrite)
        vars(module).update(self._globals, __file__=file.shown)
        exec(self.compiled[file], vars(module))

    @contextmanager
    def rewritten(self, rewrite: Rewrite, /, **names: object) -> Iterator[None]:
        """Have calls run the code that `rewrite` makes of each file, with these extra globals."""
        own = self.compiled, self.spare, self._rewrite, self._globals
        self.compiled, self.spare, self._rewrite, self._globals = {}, [], rewrite, names
        try:
            yield
        finally:
            self.compiled, self.spare, self._rewrite, self._globals = own


# The cache is keyed on the files' contents, so an edit is never missed.
program_for = functools.lru_cache(maxsize=128)(Program)


def mutation_side(run: Run) -> "PythonSide":
    """Make the part of a run that holds what `--mutate` keeps of its contracts."""
    from chainjig.genlayer.vm.mutation import PythonSide

    return PythonSide(run, program_for.cache_clear)


class Instance:
    """One execution of a program's modules: what a VM's interpreter would hold."""

    #: The contract's class, which is set once the module has declared it.
    contract_class: type[Contract]

    def __init__(self, program: Program) -> None:
        self.program = program
        self.modules: dict[str, ModuleType] = {}
        self.layouts = LayoutTable()
        #: The state after loading, or None if the top level depends on the transaction, and so
        #: cannot be reused.
        self.module_state: ModuleState | None = None
        self._settings: list[tuple[ContextVar[object], object]] = []
        self._displaced: list[tuple[dict[str, Any], str, object]] = []

    def load(self) -> None:
        """Run the contract's top level. Raise InvalidContractError if the chain would refuse it."""
        location = place(self.program.source.location)
        if self.program.file_of("contract") is None:
            raise InvalidContractError(
                f"{location} is not a zip that holds contract/__init__.py with no compression, "
                "which is the only kind that the chain reads. Make it with `zip -0`."
            )
        if self.program.header_problem:
            raise InvalidContractError(f"{location} {self.program.header_problem}")
        guard_host()
        try:
            self.import_module("contract")
        except (Exception, SystemExit) as error:
            raise explain_load_failure(error, self.program.source) from None
        if not hasattr(self, "contract_class"):
            raise InvalidContractError(
                f"{location} has no contract class. Define one that inherits from gl.Contract "
                "(in SDK v0.3, gl.contract.Contract)."
            )
        self.program.contract_class = self.program.contract_class or self.contract_class

    def keep_for_reuse(self) -> None:
        """Record the state after loading, so that `leave` can tell whether a call changed it."""
        self.module_state = ModuleState([self.layouts.first, *map(vars, self.modules.values())])
        # Context variables hold settings, such as the precision of `decimal`.
        context = copy_context().items()
        self._settings = [(var, copy.copy(value)) for var, value in context if var is not RUNNING]

    def declare_contract(self, cls: type[Contract]) -> None:
        """Take `cls` as the module's contract. A second one raises TypeError."""
        if hasattr(self, "contract_class"):
            raise TypeError(
                f"only one contract is allowed, and this source has {self.contract_class.__name__} "
                f"and {cls.__name__}. Give each its own file"
            )
        self.contract_class = cls

    def import_module(self, name: str) -> ModuleType:
        """Give one of the contract's modules, and run it and its parents on first use."""
        if name in self.modules:
            return self.modules[name]
        parent_name, _, child = name.rpartition(".")
        parent = self.import_module(parent_name) if parent_name else None
        file = self.program.file_of(name)
        folder = f"/{name.replace('.', '/')}/"
        is_package = any(path.startswith(folder) for path in self.program.files)
        if file is None and not is_package:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        module = self.modules[name] = ModuleType(name)
        vars(module).update(__builtins__=BUILTINS, __package__=name if is_package else parent_name)
        self._show(name, module)
        if file is not None:
            self.program.execute(file, module)
        if parent is not None:
            setattr(parent, child, module)
        return module

    def enter(self) -> None:
        """Put the modules in `sys.modules`, and set the context variables, for a call.

        dataclasses, typing and pickle all look a class's module up there.
        """
        for name, module in self.modules.items():
            self._show(name, module)
        for variable, value in self._settings:
            variable.set(copy.copy(value))

    def leave(self) -> None:
        """Put back what the call displaced, and offer this execution again if it is unchanged."""
        displaced = self._displaced
        while displaced:
            names, name, before = displaced.pop()
            if before is ABSENT:
                names.pop(name, None)
            else:
                names[name] = before
        if (
            self.program.reusable
            and self.module_state is not None
            and not self.module_state.changed()
        ):
            self.program.spare.append(self)

    def displace(self, names: dict[str, Any], name: str) -> None:
        """Have `leave` put this entry back as it is now."""
        self._displaced.append((names, name, names.get(name, ABSENT)))

    def _show(self, name: str, module: ModuleType) -> None:
        self.displace(sys.modules, name)
        sys.modules[name] = module


def explain_load_failure(error: BaseException, source: Source) -> InvalidContractError:
    """Turn an error from a contract's top level into one that names the file and the line."""
    files = {file.shown: file for file in source.files}
    if type(error) is ValueError and "source code string cannot contain null" in text_of(error):
        # Python reports this as a SyntaxError only from 3.11.4.
        error = SyntaxError(str(error))
    if isinstance(error, SyntaxError) and (error.filename in files or not error.filename):
        return InvalidContractError(_syntax_error(error, source))
    where = place(source.location)
    for frame, line in traceback.walk_tb(error.__traceback__):
        if file := files.get(frame.f_code.co_filename):
            where = place(file.shown, line)
    if isinstance(error, StorageTypeError) and error.field:
        cls, name = error.field
        places = (_field_place(file, cls.__name__, name) for file in source.files)
        where = next(filter(None, places), where)
    explained = InvalidContractError(f"{where}: {type(error).__name__}: {text_of(error)}")
    return explained.with_traceback(error.__traceback__)


def _syntax_error(error: SyntaxError, source: Source) -> str:
    text = (
        f"{place(error.filename or source.location, error.lineno or 1)}: SyntaxError: {error.msg}"
    )
    if "null bytes" in error.msg or "utf-8" in error.msg.lower():
        return f"{text}. Save the contract as UTF-8 text."
    if error.text:
        text += f"\n    {error.text.strip()}"
    if sys.version_info < CHAIN_PYTHON and "character" not in error.msg:
        text += "\nIf this is syntax of Python 3.13, which the chain has, run pytest on 3.13."
    return text


def _field_place(file: SourceFile, class_name: str, field: str) -> str | None:
    try:
        nodes = ast.walk(ast.parse(file.content))
    except (SyntaxError, ValueError):
        return None
    for node in nodes:
        if isinstance(node, ast.ClassDef) and node.name == class_name:
            for statement in node.body:
                if isinstance(statement, ast.AnnAssign) and ast.unparse(statement.target) == field:
                    return place(file.shown, statement.lineno)
    return None
