"""Probes: a rewritten copy of a contract tells which way it went, and what it compared.

It runs only while a campaign searches. A failure is then taken again on the contract's own code.
"""

import ast
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from chainjig.genlayer.vm.program import Program

Operator = Callable[[Any, Any], object]

_OPERATORS: dict[type[ast.cmpop], Operator] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, among: item in among,
    ast.NotIn: lambda item, among: item not in among,
}
_PLAIN, _SEQUENCES = (int, str, bytes), (str, bytes, list, tuple)
_CONTAINERS = tuple, list, dict, set, frozenset
#: The outcomes of a site: those of a condition, and those of comparing two numbers.
_FALSE, _TRUE, _LESS, _EQUAL, _GREATER = range(5)
_MOST_NOTED, _MOST_ITEMS, _LONGEST = 200, 16, 300
#: Nothing can interrupt Python while it makes one huge value.
_LARGEST = 1 << 20


class Probes(ExitStack):
    """The functions that probed code calls. Leaving the `with` block detaches every program."""

    def __init__(self) -> None:
        super().__init__()
        #: The outcomes that were reached, as a set that keeps its order. Each site has eight
        #: numbers, one for each outcome.
        self.reached: dict[int, None] = {}
        self.compared: list[tuple[int, object, object]] = []
        self.near: list[tuple[int, int]] = []
        self._operators: dict[int, Operator] = {}
        self._programs: set[Program] = set()
        # A module passes into a nondet block by reference, and is no state of the contract's.
        self._module = ModuleType("probes")
        vars(self._module).update(
            went=self.went, compare=self.compare, affix=self.affix, grow=self.grow
        )

    def clear(self) -> None:
        """Start new records of what is reached and compared. The earlier ones stay as they are."""
        self.reached, self.compared, self.near = {}, [], []

    def attach(self, program: Program) -> None:
        """Have a program run with probes until the `with` block ends."""
        if program not in self._programs:
            self._programs.add(program)
            self.callback(self._programs.remove, program)
            self.callback(self._operators.clear)
            rewrite = _Rewriter(self._operators).visit
            self.enter_context(program.rewritten(rewrite, __probes__=self._module))

    def went(self, site: int, test: object) -> bool:
        """Record which way a condition went, and give its truth."""
        way = bool(test)
        self.reached[8 * site + (_TRUE if way else _FALSE)] = None
        return way

    def compare(self, site: int, left: Any, right: Any) -> object:
        """Make a site's comparison, and record its outcome, its sides and how near they were."""
        result = self._operators[site](left, right)
        kind, has_room = type(left), len(self.compared) < _MOST_NOTED
        if kind is int and type(right) is int:
            outcome = _LESS if left < right else _EQUAL if left == right else _GREATER
            self.reached[8 * site + outcome] = None
            if has_room:
                self.compared.append((site, left, right))
                # Each site has two distances: one from below, and one from above.
                self.near.append((2 * site + 1 if left > right else 2 * site, abs(left - right)))
            return result
        self.reached[8 * site + (_TRUE if result is True else _FALSE)] = None
        if not has_room:
            return result
        if kind is type(right) and kind in _SEQUENCES and len(left) + len(right) <= _LONGEST:
            self._note_sequences(site, left, right)
        elif kind in _PLAIN and type(right) in _CONTAINERS and len(right) <= _MOST_ITEMS:
            alike = sorted(item for item in right if type(item) is kind)
            self.compared += ((site, left, item) for item in alike)
        return result

    def _note_sequences(self, site: int, left: Sequence[object], right: Sequence[object]) -> None:
        if type(left) in _PLAIN:
            self.compared.append((site, left, right))
        elif all(type(item) in _PLAIN for item in (*left, *right)):
            self.compared += ((site, *pair) for pair in zip(left, right, strict=False))
            left, right = tuple(left), tuple(right)
        else:
            return
        alike, joined = _likeness(left, right)
        self.near += (2 * site, -alike), (2 * site + 1, -joined)

    def affix(self, site: int, subject: str | bytes, name: str) -> Callable[..., object]:
        """Give `subject.startswith` or `subject.endswith`, made to record what it compares."""
        method = getattr(subject, name)

        def noting(wanted: str | bytes | tuple[str | bytes, ...]) -> object:
            for affix in wanted if isinstance(wanted, tuple) else [wanted]:
                is_text = type(subject) in (str, bytes) and type(affix) is type(subject)
                if is_text and len(self.compared) < _MOST_NOTED:
                    cut = slice(len(affix)) if name == "startswith" else slice(-len(affix), None)
                    self.compared.append((site, subject[cut], affix))
            return method(wanted)

        return noting

    def grow(self, site: int, times: object) -> object:
        """Give back an exponent, a shift or a count of repeats, or raise MemoryError if it is huge.

        A node would run out of memory or time.
        """
        if type(times) is int and times > _LARGEST:
            raise MemoryError("the result is too large for a node")
        return times


@functools.lru_cache(maxsize=1024)
def _likeness(left: Sequence[object], right: Sequence[object]) -> tuple[int, int]:
    """Give how many items are equal in place, and by how many the end of one begins the other."""
    sizes = range(min(len(left), len(right), _MOST_ITEMS), 0, -1)
    joins = (size for size in sizes if left[-size:] == right[:size] or right[-size:] == left[:size])
    return sum(map(operator.eq, left, right)), next(joins, 0)


def _is_simple(node: ast.expr) -> bool:
    match node:
        case ast.Attribute(inner) | ast.Call(ast.Name("len" | "int"), [inner]):
            return _is_simple(inner)
    return isinstance(node, ast.Name | ast.Constant)


class _Rewriter(ast.NodeTransformer):
    """The rewrite that adds probes. It moves no line, so tracebacks and coverage stay true."""

    def __init__(self, operators: dict[int, Operator]) -> None:
        self._operators = operators

    def _probe(
        self, name: str, at: ast.AST, *arguments: ast.expr, compares: Operator = operator.is_
    ) -> ast.expr:
        site = len(self._operators)
        self._operators[site] = compares
        function = ast.Attribute(ast.Name("__probes__", ast.Load()), name, ast.Load())
        return ast.copy_location(ast.Call(function, [ast.Constant(site), *arguments], []), at)

    def _test(self, node: ast.expr) -> ast.expr:
        """Probe an expression of which only the truth matters."""
        match node:
            case ast.BoolOp():
                node.values = list(map(self._test, node.values))
                return node
            case ast.Constant() | ast.Call(ast.Attribute(ast.Name("__probes__"), "compare")):
                return node
        return self._probe("went", node, node)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        # Annotations may be read as text.
        kept: dict[str, object] = {
            name: vars(node).pop(name) for name in ("annotation", "returns") if name in vars(node)
        }
        super().generic_visit(node)
        vars(node).update(kept)
        if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert):
            node.test = self._test(node.test)
        elif isinstance(node, ast.comprehension):
            node.ifs = list(map(self._test, node.ifs))
        elif isinstance(node, ast.FunctionDef | ast.For | ast.ExceptHandler | ast.match_case):
            has_docstring = (
                isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None
            )
            at = 1 if has_docstring else 0
            if at < len(node.body):
                mark = ast.Expr(self._probe("went", node.body[at], ast.Constant(value=True)))
                node.body.insert(at, ast.copy_location(mark, node.body[at]))
        elif isinstance(node, ast.Compare):
            return self._comparison(node)
        elif isinstance(node, ast.BinOp) and not isinstance(node.right, ast.Constant):
            self._bound(node)
        elif isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
            self._watch_affix(node)
        return node

    def _comparison(self, node: ast.Compare) -> ast.expr:
        """Probe a comparison. `a < x < b` becomes two, if it does no harm to work `x` out twice."""
        sides, kinds = [node.left, *node.comparators], list(map(type, node.ops))
        if not _OPERATORS.keys() >= set(kinds) or not all(map(_is_simple, sides[1:-1])):
            return node
        links = [
            self._probe("compare", node, *pair, compares=_OPERATORS[kind])
            for pair, kind in zip(itertools.pairwise(sides), kinds, strict=True)
        ]
        if len(links) == 1:
            return links[0]
        return ast.copy_location(ast.BoolOp(ast.And(), links), node)

    def _watch_affix(self, node: ast.Call) -> None:
        match node.func, node.args[0]:
            case _, ast.Starred():
                pass
            case ast.Attribute(subject, "startswith" | "endswith" as name), _:
                node.func = self._probe("affix", node.func, subject, ast.Constant(name))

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
