"""Tells whether a test catches an error by its own class, or only as some exception.

Python has no hook for a matching `except`, so this reads the `try` and `with` statements that
surround the line which raised.
"""

import ast
import functools
import linecache
import traceback
from collections.abc import Iterator
from inspect import getattr_static
from types import FrameType, FunctionType
from typing import NamedTuple

#: A contract's failure may be any of these, so a test that names one has not named ours.
_BROAD = BaseException, Exception, ValueError, AssertionError
#: The attributes in which `pytest.raises`, `assertRaises` and `suppress` keep their classes.
_CLASS_HOLDERS = "expected_exceptions", "expected", "_exceptions"


class Raised:
    """An error that is about to leave chainjig, and the statement that waits for it.

    That statement is read at once, as its variables may have changed when the test ends.
    """

    def __init__(self, error: Exception, frame: FrameType | None) -> None:
        self.error = error
        verdict = None
        while frame and (verdict := _names_at(frame, frame.f_lineno, error)) is None:
            frame = frame.f_back
        self._waiting, self._was_named = frame, bool(verdict)
        # The error has left the contract's frames, though a report may cut its traceback to them.
        self._left = [inner for inner, _ in traceback.walk_tb(error.__traceback__)]

    def is_named(self) -> bool:
        """Tell whether the statement that caught the error names a class of it."""
        # A traceback starts at the frame that caught it, which may be a generator's or a thread's.
        trail = self.error.__traceback__
        if trail and trail.tb_frame not in (self._waiting, *self._left):
            verdict = _names_at(trail.tb_frame, trail.tb_lineno, self.error)
            if verdict is not None:
                return verdict
        return self._was_named


class _Catcher(NamedTuple):
    lines: range
    #: A context manager, or the classes of each `except` clause.
    clauses: list[ast.expr]
    #: The clauses that end by raising the error again.
    passing_on: list[ast.expr]


def _names_at(frame: FrameType, line: int, error: Exception) -> bool | None:
    """Tell whether the innermost statement that stops the error names it, if there is one."""
    # Our own code only passes an error on, except that a search shrinks and reports it.
    module = frame.f_globals.get("__name__", "")
    if module.startswith("chainjig.") and not module.startswith("chainjig.explore."):
        return None
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    for catcher in _catchers(source):
        for clause in catcher.clauses if line in catcher.lines else ():
            matching = _classes(clause, frame) & set(type(error).__mro__[:-1])
            if matching and clause in catcher.passing_on:
                break
            if matching:
                return any(cls not in _BROAD for cls in matching)
    return None


@functools.lru_cache(maxsize=64)
def _catchers(source: str) -> list[_Catcher]:
    """List the `try` statements and the context managers, each before those around it."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):
        return []
    found = []
    for node in nodes:
        if not isinstance(node, ast.Try | ast.TryStar | ast.With | ast.AsyncWith):
            continue
        lines = range(node.lineno, (node.body[-1].end_lineno or node.lineno) + 1)
        if isinstance(node, ast.With | ast.AsyncWith):
            found += [_Catcher(lines, [item.context_expr], []) for item in node.items]
        else:
            clauses = {each.type or ast.Name("BaseException"): each for each in node.handlers}
            passing_on = [clause for clause, handler in clauses.items() if _raises_again(handler)]
            found.append(_Catcher(lines, list(clauses), passing_on))
    return found[::-1]


def _raises_again(handler: ast.ExceptHandler) -> bool:
    return ast.unparse(handler.body[-1]) in ("raise", f"raise {handler.name}")


def _classes(clause: ast.expr, frame: FrameType) -> set[type]:
    found: list[object] = []
    for value in _values(clause, frame):
        # A context manager may have been made elsewhere, as in `parametrize`.
        for held in (value, *(getattr_static(value, name, None) for name in _CLASS_HOLDERS)):
            found += held if isinstance(held, tuple | list) else [held]
        if isinstance(value, FunctionType) and not str(value.__module__).startswith("chainjig."):
            # A helper such as `lambda: pytest.raises(ConsensusError)` names the class inside.
            found += (value.__globals__.get(name) for name in value.__code__.co_names)
    return {cls for cls in found if isinstance(cls, type)}


def _values(expression: ast.AST, frame: FrameType) -> Iterator[object]:
    """Evaluate the largest parts of an expression that have no call, as none may be made again."""
    has_call = any(isinstance(part, ast.Call) for part in ast.walk(expression))
    if has_call or isinstance(expression, ast.keyword | ast.Starred):
        for part in ast.iter_child_nodes(expression):
            yield from _values(part, frame)
        return
    try:
        yield eval(ast.unparse(expression), frame.f_globals, dict(frame.f_locals))
    except Exception:
        return
