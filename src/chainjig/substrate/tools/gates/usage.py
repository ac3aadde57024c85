"""Where a project's code names a pallet's calls, storage and the rest. Nothing is run."""

import ast
import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from chainjig.core.errors import InputError, place
from chainjig.core.files import is_test_file, own_files
from chainjig.substrate.project import TABLE, Project
from chainjig.substrate.tools.bindings.annotations import identifier
from chainjig.substrate.tools.bindings.emit import is_generated

_KIND_OF_MODULE = {
    "calls": "call",
    "storage": "storage",
    "constants": "constant",
    "events": "event",
    "errors": "error",
    "runtime_apis": "runtime_api",
}
_NOT_SOURCES = {"tests", "test", "build", "dist", "_generated"}


class Use(NamedTuple):
    """A line of the project's code that names something of the chain."""

    path: Path
    line: int
    text: str
    #: The kind of thing that it names, such as `call`, or None if the code does not show.
    kind: str | None

    def __str__(self) -> str:
        return f"{place(str(self.path), self.line)}: {self.text}"


class Usage:
    """An index of the places where a project's sources name a pallet's members."""

    def __init__(self, project: Project) -> None:
        self._pairs: defaultdict[tuple[str, str], set[Use]] = defaultdict(set)
        self._texts: defaultdict[str, set[Use]] = defaultdict(set)
        for source in project.settings.sources:
            for path in _python_files(project.root / source):
                self._scan(path)

    def of(self, kind: str, name: str) -> list[Use]:
        """Give the lines that use `Pallet.member`, or any member if `kind` is `pallet`."""
        owner, _, member = name.partition(".")
        if kind == "pallet":
            found = {use for (o, _), uses in self._pairs.items() if o == owner for use in uses}
        else:
            pairs = (owner, member), (identifier(owner), identifier(member))
            found = {use for pair in pairs for use in self._pairs[pair] if use.kind in (kind, None)}
        # Programs match these in what a client gives back, often by the bare name.
        if kind in ("event", "error"):
            found |= self._texts[name] | self._texts[member]
        elif kind == "runtime_api":
            found |= self._texts[f"{owner}_{member}"]
        return sorted({use[:2]: use for use in found}.values(), key=lambda use: use[:2])

    def _scan(self, path: Path) -> None:
        tree, lines = parse_python(path)
        if is_generated("\n".join(lines[:10])):
            return
        names = _Names(tree)

        def use(node: ast.expr, kind: str | None = None) -> Use:
            line = node.end_lineno if isinstance(node, ast.Attribute) else node.lineno
            return Use(path, line or 1, lines[(line or 1) - 1].strip(), kind)

        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and len(chain := names.chain(node)) > 1:
                kind = _KIND_OF_MODULE.get(chain[-3]) if len(chain) > 2 else None
                self._pairs[chain[-2], chain[-1]].add(use(node, kind))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._texts[node.value].add(use(node))
            texts = [(text, part) for part in _parts(node) if (text := names.text(part))]
            # Arguments by name can come in any order; those in a row name the pallet first.
            is_named = isinstance(node, ast.Dict) or bool(getattr(node, "keywords", None))
            pairs = itertools.permutations(texts[:8], 2) if is_named else itertools.pairwise(texts)
            for (owner, _), (member, part) in pairs:
                self._pairs[owner, member].add(use(part))


class _Names:
    """What a file's names stand for, as far as its imports and plain assignments tell."""

    def __init__(self, tree: ast.AST) -> None:
        self._chains: dict[str, list[str]] = {}
        self._texts: dict[str, str] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom | ast.Import):
                start = (getattr(node, "module", None) or "").split(".")
                for alias in node.names:
                    self._chains[alias.asname or alias.name] = [*start, *alias.name.split(".")]
            for target, value in assignments(node):
                if isinstance(value, ast.Attribute):
                    self._chains[target] = self.chain(value)
                elif text := self.text(value):
                    self._texts[target] = text

    def chain(self, node: ast.expr) -> list[str]:
        steps: list[str] = []
        while isinstance(node, ast.Attribute):
            steps, node = [node.attr, *steps], node.value
        return (
            [*self._chains.get(node.id, [node.id]), *steps] if isinstance(node, ast.Name) else steps
        )

    def text(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        return self._texts.get(getattr(node, "id", None) or getattr(node, "attr", ""))


def assignments(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Give each plain name that a statement assigns to, with its value."""
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        yield from ((target.id, node.value) for target in targets if isinstance(target, ast.Name))


def _parts(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    if isinstance(node, ast.Dict):
        return node.values
    return node.elts if isinstance(node, ast.Tuple | ast.List) else []


def parse_python(path: Path) -> tuple[ast.Module, list[str]]:
    """Give a file's syntax tree and its lines, or raise InputError."""
    from importlib.util import decode_source

    try:
        text = decode_source(path.read_bytes())
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text), text.split("\n")
    except OSError as error:
        raise InputError(f"Cannot read {place(str(path))}: {error.strerror}.") from None
    except (SyntaxError, ValueError, RecursionError) as error:
        where = place(str(path), getattr(error, "lineno", None))
        raise InputError(
            f"{where} is not Python that can be read: {getattr(error, 'msg', error)}. "
            "Mend it, or leave it out of `sources`."
        ) from None


def _python_files(start: Path) -> Iterator[Path]:
    """Give the Python files under a path.

    Tests are left out unless they are named, as a call that only a test makes is not in use.
    """
    if not start.exists():
        raise InputError(f"`sources` in {TABLE} names {place(str(start))}, which does not exist.")
    if start.is_file():
        yield start
    wants_tests = start.name in _NOT_SOURCES
    for path in own_files(start, (".py",), _NOT_SOURCES):
        if wants_tests or not is_test_file(path):
            yield path
