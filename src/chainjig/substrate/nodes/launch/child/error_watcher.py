"""Tells the test of a thread or a task that an error has ended, even if the program hid it."""

from __future__ import annotations

import ast
import asyncio
import functools
import linecache
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType, TracebackType
from typing import Any

from .clock import SECOND, Clock
from .loaded import format_error, is_library

_LOOPS = ast.While, ast.For, ast.AsyncFor
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
_CATCH_ALL = {"Exception", "BaseException"}
#: One of the ids of `sys.monitoring` that no known tool has.
_TOOL = 4


class ErrorWatcher:
    """A watcher of a program's threads and asyncio's tasks."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        #: For each thread, the last error that reached the program's own code, and when.
        self._last = threading.local()
        self._failed_tasks: list[Any] = []
        clock.reporters.append(self._report_tasks)

    def install(self) -> None:
        """Start to watch."""
        if monitoring := getattr(sys, "monitoring", None):
            monitoring.use_tool_id(_TOOL, "chainjig")
            monitoring.register_callback(_TOOL, monitoring.events.RAISE, self._note)
            monitoring.set_events(_TOOL, monitoring.events.RAISE)
        real_create_task: Callable[..., asyncio.Task[object]] = asyncio.BaseEventLoop.create_task

        def create_task(loop: object, coroutine: object, **options: object) -> object:
            task = real_create_task(loop, coroutine, **options)
            if (code := getattr(coroutine, "cr_code", None)) and not is_library(code.co_filename):
                task.add_done_callback(self._failed_tasks.append)
            return task

        asyncio.BaseEventLoop.create_task = create_task  # type: ignore[method-assign,assignment]

    def _note(self, code: CodeType, offset: int, error: BaseException) -> None:
        if getattr(self._last, "is_watched", False) and not is_library(code.co_filename):
            self._last.error = error, self._clock.now()

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Do the work of `sys.monitoring` before Python 3.12."""
        if event == "exception":
            self._note(frame.f_code, 0, argument[1])
        elif is_library(frame.f_code.co_filename):
            return None
        frame.f_trace_lines = False
        return self._trace

    def run_thread(self, run: Callable[[], None]) -> None:
        """Run a thread's work, and tell the test if an error ends it."""
        self._last.is_watched, name = True, f"Its thread {threading.current_thread().name!r}"
        if not hasattr(sys, "monitoring") and sys.gettrace() is None:
            sys.settrace(self._trace)
        try:
            run()
        except BaseException as error:
            is_quiet_exit = isinstance(error, SystemExit) and not error.code
            if not is_quiet_exit or _left_a_loop(error):
                self._tell(f"{name} died", error)
            return
        caught, when = getattr(self._last, "error", (None, 0))
        if caught and self._clock.now() - when < SECOND and _ended_its_loop(caught):
            self._tell(f"{name} caught an error that ended its loop, and died", caught)

    def _report_tasks(self, answer: dict[str, object]) -> None:
        while self._failed_tasks:
            task = self._failed_tasks.pop()
            # asyncio has no public sign of an error that nobody has asked a task for.
            if task._log_traceback and _left_a_loop(task.exception()):
                self._tell(f"Its task {task.get_name()!r} died", task.exception())

    def _tell(self, what: str, error: BaseException) -> None:
        self._clock.tell({"failure": f"{what}:\n{format_error(error)}"})


def _left_a_loop(error: BaseException) -> bool:
    """Tell whether an error came out of a `while` loop in the program's own code."""
    trail = error.__traceback__
    while trail and not any(isinstance(node, ast.While) for node in _statements_around(trail)):
        trail = trail.tb_next
    return trail is not None


def _ended_its_loop(error: BaseException) -> bool:
    """Tell whether a handler for any error caught this one, and left no loop to go on with."""
    if error.__traceback__ is None:
        return False
    around, line = _statements_around(error.__traceback__), error.__traceback__.tb_lineno
    kinds = {kind.__name__ for kind in type(error).__mro__}
    for depth, node in reversed(list(enumerate(around))):
        if not isinstance(node, ast.Try) or line > (node.body[-1].end_lineno or 0):
            continue
        for handler in node.handlers:
            if matching := kinds & _names(handler):
                goes_on = any(isinstance(outer, _LOOPS) for outer in around[:depth])
                gives_up = isinstance(handler.body[-1], (ast.Break, ast.Return))
                return matching <= _CATCH_ALL and (gives_up or not goes_on) and _left_a_loop(error)
    return False


def _names(handler: ast.ExceptHandler) -> set[str]:
    if handler.type is None:
        return _CATCH_ALL
    return {getattr(part, "id", getattr(part, "attr", "")) for part in ast.walk(handler.type)}


def _statements_around(trail: TracebackType) -> list[ast.AST]:
    """Give the statements of a frame's function that hold its line, from the outermost."""
    file = trail.tb_frame.f_code.co_filename
    around: list[ast.AST] = []
    for node in [] if is_library(file) else _statements(file):
        if node.lineno <= trail.tb_lineno <= (node.end_lineno or 0):
            around = [] if isinstance(node, _FUNCTIONS) else [*around, node]
    return around


@functools.cache
def _statements(file: str) -> list[ast.stmt]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        # The file has been edited since it was loaded.
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
