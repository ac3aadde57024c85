"""The mutants of a GenLayer contract's Python."""

import ast
import io
import itertools
import re
import tokenize
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from chainjig.mutate.mutants import Edit, Mutant, Reach, line_starts, mutants_from

Function = ast.FunctionDef | ast.AsyncFunctionDef

#: For each of Python's operators: the kind of mutant, how it is written, and what replaces it.
_SWAPS: dict[type[ast.AST], tuple[str, str, str]] = {
    ast.Lt: ("boundary", "<", "<="),
    ast.LtE: ("boundary", "<=", "<"),
    ast.Gt: ("boundary", ">", ">="),
    ast.GtE: ("boundary", ">=", ">"),
    ast.Eq: ("equality", "==", "!="),
    ast.NotEq: ("equality", "!=", "=="),
    ast.In: ("equality", "in", "not in"),
    ast.NotIn: ("equality", r"not\s+in", "in"),
    ast.Is: ("equality", "is", "is not"),
    ast.IsNot: ("equality", r"is\s+not", "is"),
    ast.And: ("logic", "and", "or"),
    ast.Or: ("logic", "or", "and"),
    ast.Add: ("arithmetic", r"\+", "-"),
    ast.Sub: ("arithmetic", "-", "+"),
    ast.Mult: ("arithmetic", r"\*", "//"),
    ast.FloorDiv: ("arithmetic", "//", "*"),
    ast.Div: ("arithmetic", "/", "*"),
}
_SENDERS = {"sender_address", "origin_address", "sender_account"}
_PRINCIPLE = re.compile(r"(.+)\.eq_principle[._](strict_eq|prompt_comparative)")
_LOGGING = {"print", "trace", "trace_time_micro"}
#: The fields of a node that hold no behaviour of the contract's.
_UNMUTATED = {"annotation", "returns", "decorator_list", "type_params", "bases", "pattern"}


def mutants_of(path: str, text: str) -> list[Mutant]:
    """Give the mutants of a source whose lines end in LF."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
        tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    comments = {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}
    return list(mutants_from(path, text, _Editor(text, tree).edits(), comments))


class _Site(NamedTuple):
    """A node, with the innermost statement and function that hold it."""

    node: ast.AST
    statement: ast.stmt
    functions: tuple[Function, ...]


class _Change(NamedTuple):
    """The text that replaces a span of the source, and the kind of mutant that this makes."""

    operator: str
    start: int
    end: int
    text: str
    reach: Reach | None = None


class _Editor:
    """The finder of every edit that makes a mutant of one source."""

    def __init__(self, text: str, tree: ast.Module) -> None:
        self._text, self._starts = text, line_starts(text)
        self._sites = list(_sites(tree))
        self._functions = [site.node for site in self._sites if isinstance(site.node, Function)]
        helpers = {function.name for function in self._functions if _gives_sender(function)}
        #: The names that stand for the sender in each function.
        self._senders_in = {f: _with_aliases(_SENDERS | helpers, f) for f in self._functions}
        calls = [site for site in self._sites if isinstance(site.node, ast.Call)]
        #: The names of the functions that pay, and of those that refuse some senders.
        self._payers = _with_callers([site for site in calls if _pays(site.node)], calls)
        checks = [site for site in self._sites if self._guard(site) == "sender check"]
        self._checkers = {site.functions[-1].name for site in checks if site.functions}

    def edits(self) -> Iterator[Edit]:
        for site in self._sites:
            line = site.statement.lineno
            excusing = [line, *(function.lineno for function in site.functions)]
            for change in self._changes(site):
                reach = change.reach or Reach(line)
                yield Edit(change.operator, change.start, change.end, change.text, reach, excusing)

    def _changes(self, site: _Site) -> Iterator[_Change]:
        node = site.node
        match node:
            case ast.If(test=test) if guard := self._guard(site):
                yield self._replace(guard, test, str(not isinstance(node.body[-1], ast.Raise)))
            case ast.Assert(test=test):
                yield self._replace(self._guard(site) or "guard", test, "True")
            case ast.If(test=test) | ast.IfExp(test=test) if "TYPE_CHECKING" not in _names(test):
                operator = "sender check" if self._asks_for_sender(test, site) else "branch"
                yield self._replace(operator, test, "False")
                yield self._replace(operator, test, "True")
            case ast.Expr(value=ast.Call(func=called)) if _name(called) not in _LOGGING:
                yield self._replace(self._kind_of_call(node.value, site), node, "pass")
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.Delete() if _stores(site):
                yield self._replace("store", node, "pass")
            case ast.Call():
                yield from self._call(node)
            case ast.FunctionDef():
                yield from self._payable(node)
            case ast.Constant():
                yield from self._constant(node, site)
        for left, operation, right in _operations(node):
            yield from self._swap(left, operation, right)

    def _guard(self, site: _Site) -> str | None:
        """Give the operator for an `assert`, or for an `if` with a way that ends in `raise`."""
        node = site.node
        if isinstance(node, ast.If):
            if not any(isinstance(last, ast.Raise) for last in node.body[-1:] + node.orelse[-1:]):
                return None
        elif not isinstance(node, ast.Assert):
            return None
        return "sender check" if self._asks_for_sender(node.test, site) else "guard"

    def _asks_for_sender(self, test: ast.expr, site: _Site) -> bool:
        names = self._senders_in[site.functions[0]] if site.functions else _SENDERS
        return not names.isdisjoint(_names(test))

    def _kind_of_call(self, call: ast.expr, site: _Site) -> str:
        assert isinstance(call, ast.Call)
        name = _name(call.func)
        if _pays(call) or name in self._payers:
            return "payment"
        if name in self._checkers:
            return "sender check"
        helpers = (function for function in self._functions if function.name == name)
        if any(_only_refuses(helper) for helper in helpers):
            return "sender check" if self._asks_for_sender(call, site) else "guard"
        return "call"

    def _call(self, call: ast.Call) -> Iterator[_Change]:
        name = _name(call.func)
        if isinstance(call.func, ast.Name) and name in ("min", "max"):
            yield self._replace("arithmetic", call.func, "max" if name == "min" else "min")
        elif name.startswith("run_nondet") and len(call.args) == 2:
            yield self._replace("validator", call.args[1], "lambda _: True")
        elif call.args and (principle := _PRINCIPLE.fullmatch(ast.unparse(call.func))):
            task = self._text[self._start(call.args[0]) : self._end(call.args[0])]
            yield self._replace(
                "validator", call, f"{principle[1]}.vm.run_nondet({task}, lambda _: True)"
            )

    def _payable(self, function: ast.FunctionDef) -> Iterator[_Change]:
        for mark in function.decorator_list:
            if isinstance(mark, ast.Attribute) and mark.attr == "payable":
                # The mark is in the schema too, which a test may read without calling the method.
                reach = Reach(_statements(function)[0].lineno, near=[function.lineno])
                yield _Change("payable", self._end(mark.value), self._end(mark), "", reach)

    def _constant(self, constant: ast.Constant, site: _Site) -> Iterator[_Change]:
        value = constant.value
        if isinstance(value, bool):
            if getattr(site.statement, "test", None) is not constant:
                yield self._replace("flag", constant, str(not value))
        elif isinstance(value, int):
            yield self._replace(
                "number", constant, hex(value + 1) if value >> 64 else f"{value + 1}"
            )
        elif isinstance(value, str) and not (
            isinstance(site.statement, ast.Expr) and site.statement.value is constant
        ):
            yield self._replace("string", constant, repr(f"mutated {value}"))

    def _swap(self, left: ast.expr, operation: ast.AST, right: ast.expr) -> Iterator[_Change]:
        # Subtracting text only raises TypeError, which every test would notice.
        joins = isinstance(operation, ast.operator) and (_is_sequence(left) or _is_sequence(right))
        if type(operation) not in _SWAPS or joins:
            return
        operator, written, replacement = _SWAPS[type(operation)]
        between = re.compile(rf"(?:[\s()\\]|#.*)*+({written})")
        if found := between.match(self._text, self._end(left), self._start(right)):
            yield _Change(operator, *found.span(1), replacement)

    def _replace(self, operator: str, node: ast.expr | ast.stmt, text: str) -> _Change:
        start, end = self._start(node), self._end(node)
        missing = self._text.count("\n", start, end) - text.count("\n")
        if missing and isinstance(node, ast.expr):
            # Only brackets let an expression keep the lines of the one that it replaces.
            text = "(" + text + "\n" * missing + ")"
        return _Change(operator, start, end, text)

    def _start(self, node: ast.expr | ast.stmt) -> int:
        return self._offset(node.lineno, node.col_offset)

    def _end(self, node: ast.expr | ast.stmt) -> int:
        return self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def _offset(self, line: int, column: int) -> int:
        """Give the index in the text of a line and a column, which Python counts in bytes."""
        start = self._starts[line - 1]
        return start + len(self._text[start : self._starts[line]].encode()[:column].decode())


def _sites(tree: ast.Module) -> Iterator[_Site]:
    pending = [_Site(node, node, ()) for node in reversed(tree.body)]
    while pending:
        yield (site := pending.pop())
        node, statement, functions = site
        # Before Python 3.12, the parts of an f-string have no true positions.
        if isinstance(node, ast.JoinedStr) or _is_logging(node):
            continue
        if isinstance(node, Function):
            functions = *functions, node
        fields = (value for name, value in ast.iter_fields(node) if name not in _UNMUTATED)
        parts = [part for value in fields for part in (value if type(value) is list else [value])]
        pending += (
            _Site(part, part if isinstance(part, ast.stmt) else statement, functions)
            for part in reversed(parts)
            if isinstance(part, ast.AST)
        )


def _operations(node: ast.AST) -> Iterator[tuple[ast.expr, ast.AST, ast.expr]]:
    match node:
        case ast.Compare():
            operands = itertools.pairwise([node.left, *node.comparators])
            for (left, right), operation in zip(operands, node.ops, strict=True):
                yield left, operation, right
        case ast.BoolOp():
            yield from ((left, node.op, right) for left, right in itertools.pairwise(node.values))
        case ast.BinOp():
            yield node.left, node.op, node.right
        case ast.AugAssign():
            yield node.target, node.op, node.value


def _name(node: ast.AST) -> str:
    """Give a variable's name, or the last part of a dotted one."""
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _names(node: ast.AST) -> set[str]:
    return set(map(_name, ast.walk(node)))


def _is_logging(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and _name(node.func) in _LOGGING


def _gives_sender(function: Function) -> bool:
    """Tell whether a function only returns something of the sender, or a comparison with it."""
    statements = _statements(function)
    return isinstance(statements[0], ast.Return) and bool(_names(statements[0]) & _SENDERS)


def _statements(function: Function) -> list[ast.stmt]:
    """Give a function's body, without its docstring if there is more."""
    has_docstring = ast.get_docstring(function) is not None
    return function.body[1:] if has_docstring and len(function.body) > 1 else function.body


def _with_aliases(names: set[str], function: Function) -> set[str]:
    for node in ast.walk(function):
        if isinstance(node, ast.Assign) and _is_plainly(node.value, names):
            names = names | {target.id for target in node.targets if isinstance(target, ast.Name)}
    return names


def _is_plainly(value: ast.expr, names: set[str]) -> bool:
    """Tell whether a value is one of these names, but for calls such as `str(name).lower()`."""
    while _name(value) not in names:
        if isinstance(value, ast.Call):
            is_conversion = len(value.args) == 1 and _name(value.func) != "get"
            value = value.args[0] if is_conversion else value.func
        elif isinstance(value, ast.Attribute):
            value = value.value
        else:
            return False
    return True


def _is_sequence(value: ast.expr) -> bool:
    match value:
        case ast.BinOp(op=ast.Add() | ast.Mult()):
            return _is_sequence(value.left) or _is_sequence(value.right)
        case ast.Call():
            return _name(value.func) in ("str", "join", "dumps", "list", "bytes", "encode")
        case ast.Constant():
            return isinstance(value.value, str | bytes)
    return isinstance(value, ast.JoinedStr | ast.List | ast.Tuple | ast.ListComp)


def _pays(call: ast.AST) -> bool:
    """Tell whether a call sends value: by `emit_transfer`, or by `emit(value=...).method()`."""
    if not isinstance(call, ast.Call):
        return False
    has_value = any(keyword.arg == "value" for keyword in call.keywords)
    if _name(call.func) == "emit_transfer" or (_name(call.func) == "emit" and has_value):
        return True
    return isinstance(call.func, ast.Attribute) and _pays(call.func.value)


def _with_callers(sites: list[_Site], calls: list[_Site]) -> set[str]:
    """Give the names of the functions that hold these sites, and of those that call them."""
    names: set[str] = set()
    while new := {site.functions[-1].name for site in sites if site.functions} - names:
        names |= new
        sites = [site for site in calls if _name(getattr(site.node, "func", site.node)) in new]
    return names


def _only_refuses(function: Function) -> bool:
    """Tell whether a function can raise, and assigns to nothing but its own variables."""
    nodes = list(ast.walk(function))
    places = (node for node in nodes if isinstance(node, ast.Attribute | ast.Subscript))
    raises = any(isinstance(node, ast.Raise | ast.Assert) for node in nodes)
    return raises and all(isinstance(node.ctx, ast.Load) for node in places)


def _stores(site: _Site) -> bool:
    """Tell whether a statement writes to a field or an item, in a way that can matter."""
    node = site.node
    targets: list[ast.expr] = getattr(node, "targets", None) or [getattr(node, "target", node)]
    places = (part for target in targets for part in getattr(target, "elts", [target]))
    if not site.functions or not all(isinstance(p, ast.Attribute | ast.Subscript) for p in places):
        return False
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return True
    function, target = site.functions[-1], targets[0]
    if node.value is None:
        return False
    if function.name == "__init__" and isinstance(target, ast.Attribute) and _is_zero(node.value):
        # Storage starts as zero.
        return _name(target.value) != "self"
    return not _writes_back(function, target, node.value)


def _is_zero(value: ast.expr) -> bool:
    if isinstance(value, ast.Call) and re.fullmatch(r"[ui]\d+|bigint", _name(value.func)):
        return all(map(_is_zero, value.args))
    return isinstance(value, ast.Constant) and value.value in (0, "", b"")


def _writes_back(function: Function, target: ast.expr, value: ast.expr) -> bool:
    """Tell whether a record goes back where it came from. It is a live view, and never left."""
    if not (isinstance(target, ast.Subscript) and isinstance(value, ast.Name)):
        return False
    nodes = list(ast.walk(function))
    bound = [
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]
    reads = f"{value.id} = {ast.unparse(target)}"
    is_read = any(isinstance(node, ast.Assign) and ast.unparse(node) == reads for node in nodes)
    is_edited = any(
        isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and _name(node.value) == value.id
        for node in nodes
    )
    return is_read and is_edited and bound.count(value.id) == 1
