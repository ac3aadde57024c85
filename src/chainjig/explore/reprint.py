"""A copy of the user's test, with a failure's steps where it called `explore`."""

import ast
import copy
import inspect
import itertools
import linecache
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import FrameType, ModuleType, SimpleNamespace

from chainjig.explore.memory import Memory
from chainjig.explore.script import Script, is_name

_FIXTURE = "explore"
_MOST_INSIDE = 50
_NAMING = ast.Name, ast.Attribute, ast.Subscript, ast.Call
#: Calls that cannot change the chain, so the copy need not make them.
_HARMLESS = {"range", "to_nano", "list", "len", "pallet"}


class CallSite:
    """Where `explore` was called, and with what."""

    def __init__(
        self,
        test: Callable[..., object],
        frame: FrameType,
        given: tuple[Sequence[object], Mapping[str, object]],
        parameters: Mapping[str, object],
        number: int,
    ) -> None:
        """Note a call. `parameters` are a parametrized test's, and `number` counts from 1."""
        self._test, self._frame, self._given = inspect.unwrap(test), frame, given
        self._parameters, self._number = parameters, number
        self._line = frame.f_lineno

    def reprint(
        self,
        memory: Memory,
        spell: Callable[[Script], None] | None,
        check: tuple[int, bool] | None,
        saved: Sequence[object],
    ) -> str | None:
        """Give the source of a test that takes the steps, or None if this test's is not to be had.

        `check` is the invariant's index, and whether it failed by what it returned. `saved` has the
        steps as they are saved, which the test replays if there is no `spell`.
        """
        code = self._test.__code__
        lines = linecache.getlines(code.co_filename, self._test.__globals__)
        function = _definition("".join(lines), code.co_name, code.co_firstlineno)
        if function is None:
            return None
        is_own = self._frame.f_code is code
        found = _statement(function.body, self._line) if is_own else None
        if not spell or not found or lines[found[0].lineno - 1][: found[0].col_offset].strip():
            return self._replaying(function, saved)
        statement, call = found
        names = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
        things: dict[str, object] = {}
        script = Script(things, [*names, *self._frame.f_locals], memory)
        invariants = self._name_arguments(call, script, things)
        for name, value in (*self._frame.f_locals.items(), *self._frame.f_globals.items()):
            if is_name(name) and name[0] != "_":
                things.setdefault(name, value)
        for _ in range(2):
            things |= [part for pair in things.items() for part in _inside(*pair)]
        spell(script)
        if check is not None:
            index, by_result = check
            call_text = invariants[index]
            script.lines.append(f"assert {call_text}" if by_result else call_text)
        kept = lines[_top(function.body[0]) - 1 : statement.lineno - 1]
        # A comment just above the call is about the call.
        while kept and re.fullmatch(r"\s*#[^'\"]*", kept[-1]):
            kept.pop()
        before = "".join(kept)
        earlier = (node for node in ast.walk(function) if isinstance(node, ast.Name))
        explores = any(node.id == _FIXTURE and node.lineno < statement.lineno for node in earlier)
        margin = lines[statement.lineno - 1][: statement.col_offset]
        body = "".join(f"{margin}{line}\n" for line in (*script.opening, *script.lines))
        header = self._header(function, script.fixtures, drops_explore=not explores)
        indent = lines[function.lineno - 1][: function.col_offset]
        return f"{textwrap.indent(header, indent)}\n{before}{body}"

    def _name_arguments(
        self, call: ast.Call, script: Script, things: dict[str, object]
    ) -> list[str]:
        """Name the call's arguments in the script, and give the code that checks each invariant.

        An argument that may deploy is evaluated first.
        """
        targets, options = self._given
        pairs = [("target", node, value) for node, value in zip(call.args, targets, strict=True)]
        pairs += [(str(kw.arg), kw.value, options[str(kw.arg)]) for kw in call.keywords]
        invariants: list[str] = []
        for role, node, value in pairs:
            if role not in ("target", "invariant", "senders", "addresses"):
                if _has_effects(node):
                    script.declare(role, ast.unparse(node))
                continue
            parts: list[tuple[ast.expr, object]] = [(node, value)]
            if isinstance(node, ast.List | ast.Tuple) and not _has_stars(node.elts):
                assert isinstance(value, list | tuple)
                parts = list(zip(node.elts, value, strict=True))
            for part, thing in parts:
                if role == "invariant" and isinstance(part, ast.Lambda) and not part.args.args:
                    invariants.append(ast.unparse(part.body))
                    continue
                text = ast.unparse(part)
                if _has_effects(part) or not isinstance(part, _NAMING):
                    text = script.declare(role, text)
                named = (
                    dict(_inside(text, thing)) if type(thing) in (list, tuple) else {text: thing}
                )
                things |= named
                invariants += (f"{name}()" for name in named if role == "invariant")
        return invariants

    def _header(self, function: ast.FunctionDef, more: list[str], *, drops_explore: bool) -> str:
        twin = copy.deepcopy(function)
        twin.name, twin.body = f"{function.name}_failure", [ast.Pass()]
        kept = [arg for arg in twin.args.args if not (drops_explore and arg.arg == _FIXTURE)]
        had = [arg.arg for arg in (*kept, *twin.args.kwonlyargs)]
        at = len(kept) - len(twin.args.defaults)
        added = [ast.arg(name) for name in more if name not in had]
        twin.args.args = [*kept[:at], *added, *kept[at:]]
        for decorator in twin.decorator_list:
            self._keep_own_case(decorator)
        return ast.unparse(twin).rpartition("\n")[0]

    def _keep_own_case(self, decorator: ast.expr) -> None:
        match decorator:
            case ast.Call(ast.Attribute(attr="parametrize"), [names, _, *_]):
                try:
                    listed = ast.literal_eval(names)
                    listed = listed.replace(",", " ").split() if isinstance(listed, str) else listed
                    case = tuple(self._parameters[name] for name in listed)
                    is_single = len(case) == 1 and isinstance(names, ast.Constant)
                    text = repr([case[0] if is_single else case])
                    ast.literal_eval(text)
                except (ValueError, SyntaxError, KeyError):
                    return
                decorator.args[1] = ast.parse(text, mode="eval").body
                decorator.keywords = [kw for kw in decorator.keywords if kw.arg != "ids"]

    def _replaying(self, function: ast.FunctionDef, saved: Sequence[object]) -> str:
        """Give a copy of the test that passes the steps to `explore.replay`.

        It serves for a call in a helper or a loop, and for steps whose values must be computed
        again.
        """
        header = self._header(function, [_FIXTURE], drops_explore=False)
        steps = "".join(f"        {step!r},\n" for step in saved)
        call = f", call={self._number}" if self._number > 1 else ""
        # The body is written as one block, so that no text in it is indented.
        block = ast.unparse(ast.If(ast.Constant(value=True), function.body, []))
        body = block.partition("\n")[2]
        text = f"{header}\n    {_FIXTURE}.replay([\n{steps}    ]{call})\n{body}\n"
        return textwrap.indent(text, " " * function.col_offset)


def _definition(source: str, name: str, first_line: int) -> ast.FunctionDef | None:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and (node.name, _top(node)) == (name, first_line):
            return node
    return None


def _top(node: ast.stmt) -> int:
    return min([node.lineno, *(part.lineno for part in getattr(node, "decorator_list", ()))])


def _statement(body: list[ast.stmt], line: int) -> tuple[ast.stmt, ast.Call] | None:
    """Give the statement at this line, if it is one plain call of the fixture that runs once."""
    for statement in body:
        if not statement.lineno <= line <= (statement.end_lineno or 0):
            continue
        match statement:
            case ast.With():
                return _statement(statement.body, line)
            case ast.If():
                return _statement(statement.body + statement.orelse, line)
            case (
                ast.Expr(ast.Call(ast.Name(name)) as call)
                | ast.Assign(value=ast.Call(ast.Name(name)) as call)
            ):
                is_plain = not _has_stars(call.args) and all(kw.arg for kw in call.keywords)
                return (statement, call) if name == _FIXTURE and is_plain else None
    return None


def _has_stars(nodes: Sequence[ast.expr]) -> bool:
    return any(isinstance(node, ast.Starred) for node in nodes)


def _has_effects(node: ast.AST) -> bool:
    if isinstance(node, ast.Lambda):
        return False
    if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] not in _HARMLESS:
        return True
    return any(map(_has_effects, ast.iter_child_nodes(node)))


def _inside(text: str, thing: object) -> Iterator[tuple[str, object]]:
    """Give what a fixture's namespace, list or dict holds, with an expression for each part."""
    kind = type(thing)
    found: Iterable[tuple[str, object]] = ()
    # `isinstance` alone would ask a lazy proxy for its class, which may run the user's code.
    if issubclass(kind, tuple) and isinstance(thing, tuple) and hasattr(kind, "_fields"):
        found = ((f"{text}.{name}", getattr(thing, name)) for name in kind._fields)
    elif type(thing) is list or type(thing) is tuple:
        found = ((f"{text}[{index}]", part) for index, part in enumerate(thing))
    elif type(thing) is dict:
        found = ((f"{text}[{key!r}]", part) for key, part in thing.items() if type(key) is str)
    elif kind is SimpleNamespace or (_is_users(kind) and hasattr(thing, "__dict__")):
        public = (name for name in vars(thing) if is_name(name) and name[0] != "_")
        found = ((f"{text}.{name}", vars(thing)[name]) for name in public)
    return itertools.islice(found, _MOST_INSIDE)


def _is_users(kind: type) -> bool:
    ours = kind.__module__.startswith(("chainjig.", "gltest.", "_pytest.", "builtins", "_contract"))
    return not ours and not issubclass(kind, ModuleType | type)
