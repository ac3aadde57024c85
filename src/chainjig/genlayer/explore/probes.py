"""A twin of a contract's code that tells which way it went, and what it compared.

It runs only while a campaign searches. A failure is then taken again on the contract's own code.
"""

import ast
import operator
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from chainjig.genlayer.vm.halting import compile_tree
from chainjig.genlayer.vm.program import Program
from chainjig.genlayer.vm.sandbox.imports import BUILTINS

_OPERATORS: dict[type[ast.cmpop], Any] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, among: item in among,
    ast.NotIn: lambda item, among: item not in among,
}
_MOST_NOTED = 200
#: Nothing can interrupt Python while it makes one huge value.
_LARGEST = 1 << 20


class Probes:
    def __init__(self) -> None:
        #: As a set that keeps its order. Each site has eight numbers, one for each outcome.
        self.reached: dict[int, None] = {}
        self.compared: list[tuple[int, Any, Any]] = []
        self.near: list[tuple[int, int]] = []
        self._operators: list[Any] = []
        self._programs: set[Program] = set()
        self._undo = ExitStack()

    def clear(self) -> None:
        self.reached, self.compared, self.near = {}, [], []

    @contextmanager
    def installed(self) -> Iterator[None]:
        names = {f"__{one.__name__}__": one for one in (self.went, self.compare, self.grow)}
        BUILTINS.update(names)
        try:
            with self._undo:
                yield
        finally:
            self._programs.clear()
            self._operators.clear()
            for name in names:
                del BUILTINS[name]

    def attach(self, program: Program) -> None:
        if program in self._programs:
            return
        self._programs.add(program)
        twins = {}
        for file in program.source.files:
            if file.mounted in program._compiled:
                tree = _Rewriter(self._operators).visit(ast.parse(file.content, file.shown))
                twins[file.mounted] = compile_tree(ast.fix_missing_locations(tree), file.shown)
        for name, value in (("_compiled", program._compiled | twins), ("spare", [])):
            self._undo.callback(setattr, program, name, getattr(program, name))
            setattr(program, name, value)

    def went(self, site: int, test: object) -> bool:
        way = bool(test)
        self.reached[8 * site + way] = None
        return way

    def compare(self, site: int, left: Any, right: Any) -> Any:
        result = self._operators[site](left, right)
        kind, has_room = type(left), len(self.compared) < _MOST_NOTED
        if kind is int and type(right) is int:
            self.reached[8 * site + 3 + (left > right) - (left < right)] = None
            if has_room:
                self.compared.append((site, left, right))
                self.near.append((2 * site + (left > right), abs(left - right)))
            return result
        self.reached[8 * site + (result is True)] = None
        if has_room and kind in (int, str, bytes):
            if type(right) is kind:
                self.compared.append((site, left, right))
            elif type(right) in (tuple, list, dict, set, frozenset) and len(right) <= 16:
                alike = sorted(item for item in right if type(item) is kind)
                self.compared += ((site, left, item) for item in alike)
        return result

    def grow(self, site: int, times: Any) -> Any:
        """An exponent, a shift or a count of repeats. A node would run out of memory or time."""
        if type(times) is int and times > _LARGEST:
            raise MemoryError("the result is too large for a node")
        return times


class _Rewriter(ast.NodeTransformer):
    """It adds no line and moves none, so tracebacks and coverage stay true."""

    def __init__(self, operators: list[Any]) -> None:
        self._operators = operators

    def _probe(self, name: str, at: Any, *arguments: ast.expr, compares: Any = None) -> ast.expr:
        self._operators.append(compares)
        site = ast.Constant(len(self._operators) - 1)
        call = ast.Call(ast.Name(f"__{name}__", ast.Load()), [site, *arguments], [])
        return ast.copy_location(call, at)

    def _test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            node.values = list(map(self._test, node.values))
            return node
        is_probed = getattr(getattr(node, "func", None), "id", None) == "__compare__"
        return (
            node if is_probed or isinstance(node, ast.Constant) else self._probe("went", node, node)
        )

    def generic_visit(self, node: ast.AST) -> ast.AST:
        # Annotations may be read as text.
        kept: dict[str, Any] = {
            name: vars(node).pop(name) for name in ("annotation", "returns") if name in vars(node)
        }
        super().generic_visit(node)
        vars(node).update(kept)
        if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert):
            node.test = self._test(node.test)
        elif isinstance(node, ast.comprehension):
            node.ifs = list(map(self._test, node.ifs))
        elif isinstance(node, ast.FunctionDef | ast.For | ast.ExceptHandler | ast.match_case):
            at = int(isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None)
            if at < len(node.body):
                mark = ast.Expr(self._probe("went", node.body[at], ast.Constant(True)))
                node.body.insert(at, ast.copy_location(mark, node.body[at]))
        elif isinstance(node, ast.Compare) and len(node.ops) == 1:
            if compares := _OPERATORS.get(type(node.ops[0])):
                sides = node.left, node.comparators[0]
                return self._probe("compare", node, *sides, compares=compares)
        elif isinstance(node, ast.BinOp) and not isinstance(node.right, ast.Constant):
            self._bound(node)
        return node

    def _bound(self, node: ast.BinOp) -> None:
        base = getattr(node.left, "value", None) if isinstance(node.left, ast.Constant) else None
        repeats = isinstance(node.left, ast.List) or isinstance(base, str | bytes)
        is_power = isinstance(node.op, ast.Pow) and base not in (0, 1)
        if (
            is_power
            or isinstance(node.op, ast.LShift)
            or (repeats and isinstance(node.op, ast.Mult))
        ):
            node.right = self._probe("grow", node.right, node.right)
