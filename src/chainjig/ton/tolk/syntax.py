"""The one reader of Tolk sources: their tokens, declarations, literals and statements.

No compiler reports comments or a function that nothing calls, and only 1.4 has an ABI. Expressions
are only skipped. Text that is not Tolk gives some result, never an error.
"""

import base64
import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_TOKEN = r"""(?P<comment>//[^\n]*|/\*.*?\*/)
    |(?P<string>"{3}.*?"{3}|"(?:ESCAPE[^"\n])*+")
    |(?P<attribute>@[\w.]+(?:\((?:"[^"\n]*"|[^()"]|\([^()]*\))*+\))?)
    |(?P<word>`[^`\n]*`|[\w$]+)
    |(?P<sign>->|<<|\S)"""
_NOT_CODE = "comment", "attribute"
_NUMBER = re.compile(r"0x[\da-fA-F][\da-fA-F_]{0,79}|0b[01][01_]{0,299}|\d[\d_]{0,100}")
_OPERATORS = {*"-+*/%<>|&^.(", "<<"}
_NANO_DIGITS = 9
BLOCK, PLAIN, EXIT = "block", "plain", "exit"
#: The `while (...)` that ends a `do`.
UNTIL = "until"
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


class Token(NamedTuple):
    """A word, sign, string, attribute or comment, with the line on which it starts."""

    kind: str | None
    text: str
    line: int
    #: The offset in the source at which it ends.
    end: int


class Signature(NamedTuple):
    """A function's name and parameters, with the tokens that stand above it."""

    name: str
    is_get_method: bool
    #: Each parameter's type as it is written, with no spaces.
    parameters: dict[str, str]
    #: The tokens from the last code before the function, or the file's start, to its first word.
    preamble: list[Token]
    #: Whether it is spelt `get name(`, which later compilers refuse.
    lacks_fun: bool
    #: Whether its result is declared as a `bool`.
    returns_bool: bool


@dataclass(eq=False)
class Node:
    """A block or a statement."""

    #: BLOCK, PLAIN, EXIT, UNTIL, or the statement's keyword.
    kind: str
    line: int
    #: The offsets in the text at which it starts and ends.
    start: int
    end: int = 0
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    #: Whether control may pass it by: a `match` with no arm for a value, or one after `&&`.
    is_optional: bool = False
    #: Whether it is a `while (true)`.
    is_endless: bool = False

    def walk(self) -> Iterator["Node"]:
        """Give the node and all that it holds, each before its children."""
        yield self
        for child in self.children:
            yield from child.walk()

    def holds(self, other: "Node | None") -> bool:
        """Tell whether another node is this one or lies inside it."""
        while other is not None and other is not self:
            other = other.parent
        return other is self


@dataclass(eq=False)
class Function:
    """A function or a lambda that has a body."""

    name: str
    line: int
    #: Where its `fun` stands.
    start: int
    body: Node


class Source:
    """A Tolk file. Before Tolk 1.3 a string has no `escapes`, so it may end in a backslash."""

    def __init__(self, text: str, *, escapes: bool = True) -> None:
        self.text, self.tokens = text, list(_tokens(text, escapes))
        self._places = [at for at, token in enumerate(self.tokens) if token.kind not in _NOT_CODE]
        self._code = [self.tokens[at] for at in self._places]
        #: The text of each token that is code.
        self.words = [token.text for token in self._code]

    def _after(self, *keywords: str) -> Iterator["_Parser"]:
        """Give a parser that stands just after each use of these words."""
        for at, word in enumerate(self.words):
            if word in keywords:
                yield _Parser(self._code, at + 1)

    def signatures(self) -> Iterator[Signature]:
        """Give each function that has a plain name, in order."""
        for parser in self._after("get", "fun"):
            first, is_get_method = parser.at - 1, parser.ahead(-1) == "get"
            lacks_fun = is_get_method and not parser.take("fun")
            is_second_word = first and self.words[first - 1] == "get"
            if parser.token().kind == "word" and parser.ahead(1) == "(" and not is_second_word:
                name, start = parser.word.strip("`"), self._places[first - 1] if first else 0
                preamble = self.tokens[start : self._places[first] + 1]
                parameters = parser.parameters()
                returns_bool = (parser.ahead(1), parser.ahead(2)) == (":", "bool")
                yield Signature(name, is_get_method, parameters, preamble, lacks_fun, returns_bool)

    def functions(self) -> list[Function]:
        """Parse each body. A lambda comes before its function. Raises RecursionError."""
        parser = _Parser(self._code)
        while parser.word:
            if parser.word == "fun" or (parser.word == "get" and parser.ahead(2) == "("):
                parser.function()
            else:
                parser.take()
        return parser.functions

    def named_numbers(self) -> dict[str, int | None]:
        """Give each constant and each `Enum.Member`, with None for one that is computed."""
        found: dict[str, int | None] = {}
        for parser in self._after("const", "enum"):
            is_enum, name = parser.ahead(-1) == "enum", parser.word
            parser.take_until("=", "{", ";")
            if not is_enum:
                found[name] = parser.assigned_number(None)
            elif parser.take("{"):
                found |= {f"{name}.{member}": number for member, number in parser.members()}
        return found

    def thrown(self) -> Iterator[str]:
        """Give the name of each constant or member that is thrown, or expected to be."""
        for parser in self._after("throw", "expectExitCode"):
            parser.take("(")
            yield f"{parser.word}.{parser.ahead(2)}" if parser.ahead(1) == "." else parser.word
        for parser in self._after("assert"):
            parser.take_until(";", "}")
            if (parser.ahead(-3), parser.ahead(-1)) == (",", ")"):
                yield parser.ahead(-2)

    def numbers(self) -> Iterator[int]:
        """Give each number that is written, also as a shift, an amount of TON or an address."""
        padded = ["", "", *self.words]
        for second_last, last, text in zip(padded, padded[1:], self.words, strict=False):
            if (number := _number_in(text)) is not None:
                yield number
                if last == "-":
                    yield -number
                elif last == "<<" and number <= 256 and (shifted := _number_in(second_last)):
                    yield shifted << number
            elif amount := re.fullmatch(r'"(\d{1,30})(?:\.(\d{1,9}))?"', text):
                yield int(amount[1] + (amount[2] or "").ljust(_NANO_DIGITS, "0"))
            elif raw := re.fullmatch(r'"-?\d+:([\da-fA-F]{64})"', text):
                yield int(raw[1], 16)
            elif second_last == "address" and re.fullmatch(r'"[\w+/-]{48}"', text, re.ASCII):
                yield int.from_bytes(base64.urlsafe_b64decode(text[1:-1])[2:34])

    def strings(self) -> Iterator[str]:
        """Give the content of each string, but not the paths of imports."""
        for last, token in itertools.pairwise(self._code):
            if token.kind == "string" and last.text != "import":
                yield token.text.strip('"')


parse = functools.lru_cache(maxsize=256)(Source)


def imports_in(text: str) -> Iterator[str]:
    """Give each imported path. Every compile asks, so this reads only up to the last import."""
    last = text.rfind("import")
    code = (token for token in _tokens(text, escapes=True) if token.kind not in _NOT_CODE)
    for token, following in itertools.pairwise(code):
        if token.text == "import" and following.kind == "string":
            yield following.text.strip('"')
        if token.end > last:
            return


def _tokens(text: str, escapes: bool) -> Iterator[Token]:
    pattern = _TOKEN.replace("ESCAPE", r"\\.|" if escapes else "")
    line, counted = 1, 0
    for match in re.finditer(pattern, text, re.VERBOSE | re.DOTALL):
        line += text.count("\n", counted, match.start())
        counted = match.start()
        yield Token(match.lastgroup, match[0], line, match.end())


def _number_in(text: str) -> int | None:
    if not _NUMBER.fullmatch(text):
        return None
    digits = text.replace("_", "")
    return int(digits, 0 if digits[1:2] in ("x", "b") else 10)


class _Parser:
    """A position in the code's tokens, and the grammar."""

    def __init__(self, code: list[Token], at: int = 0) -> None:
        self._code, self.at = code, at
        self.functions: list[Function] = []

    def token(self, distance: int = 0) -> Token:
        at = self.at + distance
        if 0 <= at < len(self._code):
            return self._code[at]
        return self._code[-1]._replace(kind=None, text="") if self._code else Token(None, "", 1, 0)

    def ahead(self, distance: int) -> str:
        return self.token(distance).text

    @property
    def word(self) -> str:
        """The present token's text, which is empty at the end."""
        return self.ahead(0)

    def take(self, only: str | None = None) -> bool:
        if only not in (None, self.word):
            return False
        self.at += 1
        return True

    def take_until(self, *ends: str) -> None:
        while self.word and self.word not in ends:
            self.at += 1

    def assigned_number(self, implied: int | None) -> int | None:
        """Read `= 5`, if it is there. An expression gives None."""
        if not self.take("="):
            return implied
        number = _number_in(self.word)
        self.take()
        while self.word in _OPERATORS or self.ahead(-1) in _OPERATORS or self.word == ")":
            number = None
            self.take()
        return number

    def members(self) -> Iterator[tuple[str, int | None]]:
        """Read an enum's members. One with no value is one more than the last."""
        number: int | None = -1
        while self.word not in ("", "}"):
            token = self.token()
            self.take()
            if token.kind == "word":
                number = self.assigned_number(None if number is None else number + 1)
                yield token.text, number

    def parameters(self) -> dict[str, str]:
        """Read the list that follows the function's name."""
        self.at += 2
        written, depth = [""], 0
        while self.word and (depth or self.word not in (*_CLOSING, ">")):
            if self.word in (*_OPENING, "<"):
                depth += 1
            elif self.word in (*_CLOSING, ">"):
                depth -= 1
            if self.word == "," and not depth:
                written.append("")
            else:
                written[-1] += self.word
            self.take()
        found: dict[str, str] = {}
        for name, _, kind in (text.partition("=")[0].partition(":") for text in written if text):
            # Only `_` can be there twice.
            found[f"_{len(found) + 1}" if name in found else name.strip("`")] = kind
        return found

    def _open(self, kind: str, parent: Node | None) -> Node:
        token = self.token()
        node = Node(kind, token.line, token.end - len(token.text), parent=parent)
        node.is_endless = token.text == "while" and (self.ahead(2), self.ahead(3)) == ("true", ")")
        if parent is not None:
            parent.children.append(node)
        return node

    def _close(self, node: Node) -> Node:
        node.end = self.token(-1).end
        return node

    def function(self) -> None:
        first, name = self.token(), ""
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
        """Skip one word or bracketed group. A `match` in it becomes a part of `statement`."""
        depth = 0
        while self.word:
            if self.word == "fun":
                self.function()
            elif statement and self.word == "match" and self.ahead(1) == "(":
                self._match(statement)
            else:
                if self.word in _OPENING:
                    depth += 1
                elif self.word in _CLOSING:
                    depth -= 1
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
                otherwise = self._open(BLOCK, node)
                self._statement(otherwise)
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
        constants = [word for word in patterns if len(word) > 1 and word.isupper()]
        are_values = bool(constants) or any(word[:1] in "-0123456789" for word in patterns)
        self._close(node).is_optional = are_values and "else" not in patterns

    def _arm(self, match: Node) -> str:
        arm, pattern = self._open(BLOCK, match), self.word
        while self.word not in ("", "}") and not (self.take("=") and self.take(">")):
            # The comma was one between type arguments, and the last arm went on after it.
            if self.take(","):
                arm.line, arm.start = self.token().line, self.token().end - len(self.word)
            else:
                self._skip()
        if self.word == "{":
            self._block(match, arm)
        elif self.word != "}":
            self._simple(arm, ",")
        self._close(arm)
        return pattern
