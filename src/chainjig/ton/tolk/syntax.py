"""A Tolk file's functions, blocks and statements. Expressions are only skipped.

The compiler tells nothing of a function that no entry point calls, and that is just what a report
must show. Text that is not Tolk gives some tree, never an error.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from chainjig.ton.tolk.tokens import Token, tokens

BLOCK, PLAIN, EXIT = "block", "plain", "exit"
#: The `while (...)` that ends a `do`.
UNTIL = "until"
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


@dataclass(eq=False)
class Node:
    #: One of the above, or the statement's keyword.
    kind: str
    line: int
    #: Offsets in the text.
    start: int
    end: int = 0
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    #: Whether control may pass it by: a `match` with no arm for a value, or one after `&&`.
    is_optional: bool = False

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def holds(self, other: "Node | None") -> bool:
        while other is not None and other is not self:
            other = other.parent
        return other is self


@dataclass(eq=False)
class Function:
    name: str
    line: int
    #: Where its `fun` stands.
    start: int
    body: Node


def functions_in(text: str) -> list[Function]:
    """A lambda comes before the function that holds it."""
    parser = _Parser(text)
    while parser.word:
        is_getter = parser.word == "get" and parser.ahead(2) == "("
        if parser.word == "fun" or is_getter:
            parser.function()
        else:
            parser.take()
    return parser.functions


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = [one for one in tokens(text) if one.kind not in ("comment", "attribute")]
        self._end, self._at = Token(None, "", text.count("\n") + 1, len(text)), 0
        self.functions: list[Function] = []

    def _token(self, distance: int = 0) -> Token:
        at = self._at + distance
        return self._tokens[at] if at < len(self._tokens) else self._end

    def ahead(self, distance: int) -> str:
        return self._token(distance).text

    @property
    def word(self) -> str:
        """Empty at the end of the text."""
        return self.ahead(0)

    def take(self, only: str | None = None) -> bool:
        taken = only in (None, self.word)
        self._at += taken
        return taken

    def _open(self, kind: str, parent: Node | None) -> Node:
        token = self._token()
        node = Node(kind, token.line, token.end - len(token.text), parent=parent)
        if parent is not None:
            parent.children.append(node)
        return node

    def _close(self, node: Node) -> Node:
        node.end = self._token(-1).end
        return node

    def function(self) -> None:
        first, name = self._token(), ""
        self.take()
        while self.word not in ("", "(", "{", ";"):
            name += self.word
            self.take()
        while self.word not in ("", "{", ";", "asm", "builtin", "fun"):
            self._skip()
        if self.word == "{":
            start, body = first.end - len(first.text), self._block(None)
            self.functions.append(Function(name.strip("`") or "(lambda)", first.line, start, body))

    def _skip(self, statement: Node | None = None) -> None:
        """One word or bracketed group. A `match` in it becomes a part of `statement`."""
        depth = 0
        while self.word:
            if self.word == "fun":
                self.function()
            elif statement and self.word == "match" and self.ahead(1) == "(":
                self._match(statement)
            else:
                depth += (self.word in _OPENING) - (self.word in _CLOSING)
                if statement and self.word in ("?", "&", "|") and not statement.children:
                    statement.is_optional |= self.word == "?" or self.ahead(1) == self.word
                self.take()
            if depth <= 0:
                return

    def _block(self, parent: Node | None, node: Node | None = None) -> Node:
        node = node or self._open(BLOCK, parent)
        if self.take("{"):
            while self.word not in ("", "}"):
                self._statement(node)
            self.take()
        return self._close(node)

    def _statement(self, block: Node) -> None:
        keyword = self.word
        if self.take(";"):
            return
        if keyword == "{":
            self._block(block)
        elif keyword == "match" and self.ahead(1) == "(":
            self._match(block)
        elif keyword in ("if", "while", "repeat", "do", "try"):
            self._compound(self._open(keyword, block))
        else:
            self._simple(block, ";")

    def _compound(self, node: Node) -> None:
        self.take()
        if self.word == "(":
            self._skip()
        self._block(node)
        if node.kind == "if" and self.take("else"):
            if self.word == "if":
                self._statement(otherwise := self._open(BLOCK, node))
                self._close(otherwise)
            else:
                self._block(node)
        elif node.kind == "try" and self.take("catch"):
            if self.word == "(":
                self._skip()
            self._block(node)
        elif node.kind == "do":
            until = self._open(UNTIL, node)
            if self.take("while"):
                self._skip()
            self._close(until)
        self._close(node)

    def _simple(self, block: Node, end: str) -> None:
        node = self._open(self.word if self.word in ("return", "throw", "assert") else PLAIN, block)
        while self.word not in ("", end, "}"):
            self._skip(None if node.kind == "assert" else node)
        self._close(node)

    def _match(self, parent: Node) -> None:
        node = self._open("match", parent)
        self.take()
        self._skip()
        patterns = []
        while self.word and (self.take("{") or self.take(",") or self.word != "}"):
            if self.word not in (",", "}"):
                patterns.append(self._arm(node))
        self.take()
        # Types and enums must all have an arm. Numbers and constants need not.
        are_values = any(word[:1] in "-0123456789" or _is_constant(word) for word in patterns)
        self._close(node).is_optional = are_values and "else" not in patterns

    def _arm(self, match: Node) -> str:
        arm, pattern = self._open(BLOCK, match), self.word
        while self.word not in ("", "}") and not (self.take("=") and self.take(">")):
            # The comma was one between type arguments, and the last arm went on after it.
            if self.take(","):
                arm.line, arm.start = self._token().line, self._token().end - len(self.word)
            else:
                self._skip()
        if self.word == "{":
            self._block(match, arm)
        elif self.word != "}":
            self._simple(arm, ",")
        self._close(arm)
        return pattern


def _is_constant(word: str) -> bool:
    return len(word) > 1 and word.isupper()
