"""Tells whether a test catches an error by its own class, or only as some exception.

Python has no hook for a matching `except`, so this reads the `try` and `with` statements that
surround the line which raised.
"""

import ast
import functools
import linecache
from collections.abc import Iterable, Iterator
from types import FrameType

#: A contract's failure may be any of these, so a test that names one has not named ours.
_BROAD = object, BaseException, Exception, ValueError, AssertionError


def is_named_in(frames: Iterable[tuple[FrameType, int]], error: BaseException) -> bool:
    """Tell whether a statement around one of these lines names a class of the error."""
    for frame, line in frames:
        # Our own code only passes an error on, except that a search shrinks and reports it.
        module = frame.f_globals.get("__name__", "")
        if module.startswith("chainjig.") and not module.startswith("chainjig.explore."):
            continue
        source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
        for lines, catcher in _catchers(source):
            if line in lines and any(_names(value, error) for value in _values(catcher, frame)):
                return True
    return False


@functools.lru_cache(maxsize=64)
def _catchers(source: str) -> list[tuple[range, ast.expr]]:
    """List each `except` clause's classes and each context manager, with the lines it covers."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):
        return []
    found = []
    for node in nodes:
        if isinstance(node, ast.Try | ast.TryStar):
            catchers = [handler.type for handler in node.handlers if handler.type]
        elif isinstance(node, ast.With | ast.AsyncWith):
            catchers = [item.context_expr for item in node.items]
        else:
            continue
        lines = range(node.lineno, (node.body[-1].end_lineno or node.lineno) + 1)
        found += [(lines, catcher) for catcher in catchers]
    return found


def _values(expression: ast.expr, frame: FrameType) -> Iterator[object]:
    """Look up the names, attributes and items in an expression. No call in it is made again."""
    for part in ast.walk(expression):
        is_lookup = isinstance(part, ast.Name | ast.Attribute | ast.Subscript)
        if is_lookup and not any(isinstance(inner, ast.Call) for inner in ast.walk(part)):
            try:
                value = eval(ast.unparse(part), frame.f_globals, dict(frame.f_locals))
                # What `pytest.raises` returns may have been made elsewhere, as in `parametrize`.
                yield getattr(value, "expected_exceptions", value)
            except Exception:
                continue


def _names(value: object, error: BaseException) -> bool:
    classes = value if isinstance(value, tuple) else (value,)
    return any(
        isinstance(cls, type) and cls in type(error).__mro__ and cls not in _BROAD
        for cls in classes
    )
