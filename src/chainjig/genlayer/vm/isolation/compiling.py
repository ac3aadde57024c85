"""Compiles a contract so that it runs as on the chain's Python, and so that it can be halted."""

import ast
import re
import sys
import warnings
from collections.abc import Callable
from types import CodeType
from typing import TypeVar

T = TypeVar("T")
Rewrite = Callable[[ast.Module], ast.Module]

CHAIN_PYTHON = (3, 13)
_CATCHES_EVERYTHING = re.compile(rb"except\s*:|BaseException")
_IS_NEWER = sys.version_info[:2] > CHAIN_PYTHON


class Halt(BaseException):
    """Unwinds a contract whose VM has ended."""


class TimeUp(Halt):
    """The watchdog's halt."""


def _evaluate_annotations(definition: T) -> T:
    _ = definition.__annotations__
    return definition


#: The builtins that the rewritten code uses.
HELPERS = {"__halt__": Halt, "__annotated__": _evaluate_annotations}


def compile_contract(content: bytes, filename: str, rewrite: Rewrite | None = None) -> CodeType:
    if not (rewrite or _IS_NEWER or _CATCHES_EVERYTHING.search(content)):
        return compile(content, filename, "exec", dont_inherit=True, optimize=0)
    with warnings.catch_warnings():
        # Only a later Python than the chain's warns of this.
        warnings.filterwarnings("ignore", ".* in a 'finally' block")
        tree = ast.parse(content, filename, feature_version=CHAIN_PYTHON if _IS_NEWER else None)
        tree = _adapted(rewrite(tree) if rewrite else tree)
        return compile(tree, filename, "exec", dont_inherit=True, optimize=0)


def _adapted(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and node.handlers:
            # Without this, `while True:` around a bare `except:` would outlive any time limit.
            passes_on = ast.ExceptHandler(ast.Name("__halt__", ast.Load()), None, [ast.Raise()])
            for part in ast.walk(passes_on):
                ast.copy_location(part, node.handlers[0].type or node.handlers[0])
            node.handlers.insert(0, passes_on)
    if _IS_NEWER:
        _make_annotations_eager(tree)
    return ast.fix_missing_locations(tree)


def _make_annotations_eager(tree: ast.Module) -> None:
    """Python 3.14 defers annotations, so it would accept a name that the chain finds undefined."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            if any(alias.name == "annotations" for alias in node.names):
                return
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            node.decorator_list.append(ast.Name("__annotated__", ast.Load()))
    for index, statement in reversed(list(enumerate(tree.body))):
        if isinstance(statement, ast.AnnAssign):
            evaluation = ast.copy_location(ast.Expr(statement.annotation), statement)
            tree.body.insert(index + 1, evaluation)
