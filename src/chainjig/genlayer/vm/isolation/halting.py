"""Ending a contract in a way that its own `except` clauses cannot stop."""

import re
from types import CodeType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ast

#: The name under which contracts' builtins hold `Halt`.
HALT_NAME = "__halt__"
_CATCHES_EVERYTHING = re.compile(rb"except\s*:|BaseException")


class Halt(BaseException):
    """Unwinds a contract whose VM has ended."""


class TimeUp(Halt):
    """The watchdog's halt."""


def compile_contract(content: bytes, filename: str) -> CodeType:
    if not _CATCHES_EVERYTHING.search(content):
        return compile(content, filename, "exec", dont_inherit=True, optimize=0)
    import ast

    return compile_tree(ast.parse(content, filename), filename)


def compile_tree(tree: "ast.Module", filename: str) -> CodeType:
    import ast

    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and node.handlers:
            # Without this, `while True:` around a bare `except:` would outlive any time limit.
            passes_on = ast.ExceptHandler(ast.Name(HALT_NAME, ast.Load()), None, [ast.Raise()])
            for part in ast.walk(passes_on):
                ast.copy_location(part, node.handlers[0].type or node.handlers[0])
            node.handlers.insert(0, passes_on)
    return compile(tree, filename, "exec", dont_inherit=True, optimize=0)
