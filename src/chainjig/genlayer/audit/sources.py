"""What the audit reads in a contract's source: its blocks, its words and the file that ships."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from chainjig.core.files import relative_path
from chainjig.genlayer.audit.values import number_in
from chainjig.genlayer.options import project_homes, projects_around
from chainjig.genlayer.originals import Original, Originals, lines_of
from chainjig.genlayer.vm.isolation.imports import BUILTINS
from chainjig.genlayer.vm.program import Program
from chainjig.genlayer.vm.source import SourceFile
from chainjig.genlayer.vm.transaction import Block

_BLOCK_NAMES = frozenset(
    "run_nondet run_nondet_unsafe run_nondet_default strict_eq prompt_comparative "
    "prompt_non_comparative".split()
)
_WORD = re.compile(r"[\w-]{1,40}")
_CONSTANT_WORD = re.compile(r"[A-Z][A-Z_]{1,39}")
_ADDRESS_OR_SCORE = re.compile(r"0x[0-9a-fA-F]{40}|\d+:\d+")
#: A prompt lists the choices so.
_LISTING = re.compile(r"""\b[A-Z][A-Z_]+(["']?( ?[|/] ?|,? or |, )["']?[A-Z][A-Z_]+\b)+""")
_ERROR_CLASS = re.compile(r"\[[A-Z_]+\]|[A-Z_]+:")


class Line(NamedTuple):
    """A line of a contract as it was deployed."""

    file: SourceFile
    number: int

    @property
    def text(self) -> str:
        """The line's source."""
        return "".join(lines_of(self.file.content)[self.number - 1 : self.number])


def line_of(block: Block) -> Line:
    """Give the line that starts a block."""
    name, _, number = block.place.rpartition(":")
    files = block.program.source.files
    file = next((file for file in files if file.shown.endswith(name)), files[0])
    return Line(file, int(number) if number.isdigit() else 1)


def lines_run(program: Program, action: Callable[[], object]) -> list[Line]:
    """Give the contract's lines in the order that an action runs them and returns from them."""
    files, lines = {file.shown: file for file in program.source.files}, []

    def watch(frame: FrameType, event: str, value: object) -> "Callable[..., object] | None":
        if frame.f_builtins is not BUILTINS or frame.f_code.co_filename not in files:
            return None
        if event != "call" and frame.f_code.co_name != "<module>":
            lines.append(Line(files[frame.f_code.co_filename], frame.f_lineno))
        return watch

    tracer = sys.gettrace()
    sys.settrace(watch)  # type: ignore[arg-type]
    try:
        action()
    finally:
        sys.settrace(tracer)
    return lines


def _parse(content: bytes) -> ast.Module:
    try:
        return ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def blocks_in(content: bytes) -> Iterator[tuple[range, str]]:
    """Give the lines of each call that starts a block, and the function that it is in."""

    def search(node: ast.AST, function: str) -> Iterator[tuple[range, str]]:
        if isinstance(node, ast.FunctionDef):
            function = function or node.name
        if isinstance(node, ast.Call):
            name = ast.unparse(node.func).removesuffix(".lazy").rpartition(".")[2]
            if name in _BLOCK_NAMES:
                yield range(node.lineno, (node.end_lineno or node.lineno) + 1), function
        for child in ast.iter_child_nodes(node):
            yield from search(child, function)

    return search(_parse(content), "")


class Words:
    """Tells a contract's prose from the values that it chooses between."""

    def __init__(self, program: Program) -> None:
        self._siblings: dict[str, dict[str, None]] = defaultdict(dict)
        #: Prefixes such as "[TRANSIENT]", by which a validator may sort a leader's errors.
        self.error_classes: list[str] = []
        for file in program.source.files:
            tree = _parse(file.content) if file.mounted.endswith(".py") else _parse(b"")
            for group in _groups(tree):
                self.learn(group)
            for text in filter(None, (_text(node, {}) for node in ast.walk(tree))):
                if _ERROR_CLASS.fullmatch(text):
                    self.error_classes.append(text)
                for listing in _LISTING.finditer(text):
                    self.learn(_CONSTANT_WORD.findall(listing[0]))

    def learn(self, group: Iterable[str]) -> None:
        """Note values that stand for one another."""
        words = dict.fromkeys(group)
        if len(words) > 1:
            for word in words:
                self._siblings[word] |= words

    def siblings(self, word: str) -> list[str]:
        """Give the values that the source lists or compares with this one."""
        return [other for other in self._siblings.get(word, ()) if other != word]

    def is_prose(self, value: object) -> bool:
        """Tell whether a value is free text, and so no number, address or choice."""
        if not isinstance(value, str):
            return isinstance(value, bytes)
        is_choice = value in self._siblings or value.lower() in ("true", "false", "yes", "no")
        has_form = _CONSTANT_WORD.fullmatch(value) or _ADDRESS_OR_SCORE.fullmatch(value)
        return not (is_choice or has_form or number_in(value) is not None)


def _text(node: ast.AST | None, constants: dict[str, str]) -> str | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return constants.get(node.id) if isinstance(node, ast.Name) else None


def _groups(tree: ast.Module) -> Iterator[list[str]]:
    """Give the words that share a collection, a constant's prefix, a choice or a variable."""
    constants = {
        ast.unparse(node.targets[0]): text
        for node in tree.body
        if isinstance(node, ast.Assign) and (text := _text(node.value, {}))
    }
    groups: dict[object, list[ast.AST]] = defaultdict(list)
    for name in constants:
        groups["prefix", name.lstrip("_").partition("_")[0]].append(ast.Name(name))
    for node in ast.walk(tree):
        if isinstance(node, ast.Tuple | ast.List | ast.Set):
            groups[node] += node.elts
        elif isinstance(node, ast.IfExp):
            groups[node] += node.body, node.orelse
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq):
            groups[_variable(node.left)] += node.comparators
        elif isinstance(node, ast.Assign):
            groups[_variable(node.targets[0])].append(node.value)
    for nodes in groups.values():
        texts = (_text(node, constants) for node in nodes)
        yield [text for text in texts if text and _WORD.fullmatch(text)]


def _variable(node: ast.expr) -> object:
    """Give one name for `status`, `task.status` and `task["status"]`."""
    if isinstance(node, ast.Subscript):
        return _text(node.slice, {}) or node
    return getattr(node, "attr", None) or getattr(node, "id", node)


class Project:
    """The user's files. Findings name those, even where a test deploys an edited copy."""

    def __init__(self, root: Path, tests: Path) -> None:
        self.root = root
        self._homes = {root, *projects_around(root), *projects_around(tests)}
        self._originals = Originals(project_homes(root, tests))
        self._is_own: dict[SourceFile, bool] = {}

    @property
    def contracts(self) -> dict[Path, bytes]:
        """The sources in the project's folders of contracts."""
        return self._originals.contracts

    def has(self, file: SourceFile) -> bool:
        """Tell whether a deployed file is in the project, just as it was deployed."""
        if file not in self._is_own:
            path = Path(file.shown)
            is_inside = any(path.is_relative_to(home) for home in self._homes)
            self._is_own[file] = is_inside and path.is_file() and path.read_bytes() == file.content
        return self._is_own[file]

    def original(self, file: SourceFile) -> Original | None:
        """Give the project's file that a deployed one was made from, if that is a copy."""
        return None if self.has(file) else self._originals.find(file.content)

    def origin(self, file: SourceFile) -> Path | None:
        """Give the project's file that was deployed, or that the deployed one was made from."""
        if original := self.original(file):
            return original.path
        return Path(file.shown) if self.has(file) else None

    def name(self, file: SourceFile) -> str:
        """Give a file's path from the root. One that a test made up has only its name."""
        origin = self.origin(file)
        return relative_path(origin, self.root) if origin else Path(file.shown).name

    def number(self, line: Line) -> int:
        """Give a line's number in the project's file."""
        original = self.original(line.file)
        return original.nearest_line(line.number) if original else line.number
