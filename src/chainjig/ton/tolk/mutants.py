"""The mutants of a Tolk source. The compiler decides which of them are valid."""

import re
from collections.abc import Iterator

from chainjig.mutate.mutants import ANY_LINE, Edit, Mutant, Reach, mutants_from
from chainjig.ton.tolk.syntax import BLOCK, PLAIN, Node, parse

#: What leaving out a statement takes away, by what the statement has.
_REMOVALS = {
    "send": r"\.send\s*\(|\bsendRawMessage\b",
    "save": r"\b(?:setData|setContractData)\s*\(|\b(?:save|save[A-Z_]\w*)\s*\(",
    "reserve": r"\breserve(?:Toncoins|Grams|ExtraCurrencies)OnBalance\b",
    "accept": r"\b(?:acceptExternalMessage|setGasLimit\w*)\s*\(",
    "commit": r"\bcommitContractDataAndActions\b",
    "set code": r"\bset(?:Contract)?CodePostponed\b",
    "store": r"^[\w.!]+\s*(?:[-+*/%|&^]|<<|>>)?=(?!=)|^\w+(?:\.\w+)+\.(?:set|delete|add)\w*\s*\(",
    "call": r"\)\s*$",
}
_CARRY_VALUE = "SEND_MODE_CARRY_ALL_REMAINING_MESSAGE_VALUE"
_CARRY_BALANCE = "SEND_MODE_CARRY_ALL_BALANCE"
_REGULAR, _IGNORE_ERRORS = "SEND_MODE_REGULAR", "SEND_MODE_IGNORE_ERRORS"
#: An operator, a pattern whose one group is what changes, and what replaces that.
_SWAPS = (
    ("bounce flag", r"\bBounceMode\.(NoBounce)\b", "Only256BitsOfBody"),
    ("bounce flag", r"\bBounceMode\.(Only256BitsOfBody|RichBounce\w*)\b", "NoBounce"),
    ("bounce flag", r"\bbounce\s*:\s*(true)\b", "false"),
    ("bounce flag", r"\bbounce\s*:\s*(false)\b", "true"),
    ("bounce flag", r"\bstoreUint\(\s*(0x18|BOUNCEABLE)\s*,\s*6\s*\)", "0x10"),
    ("bounce flag", r"\bstoreUint\(\s*(0x10|NON_BOUNCEABLE)\s*,\s*6\s*\)", "0x18"),
    ("send mode", rf"\b({_CARRY_VALUE})\b", _CARRY_BALANCE),
    ("send mode", rf"\b({_CARRY_BALANCE})\b", _CARRY_VALUE),
    ("send mode", rf"\b({_REGULAR})\b", "SEND_MODE_PAY_FEES_SEPARATELY"),
    (
        "send mode",
        r"\b(SEND_MODE_(?:PAY_FEES_SEPARATELY|DESTROY|BOUNCE_ON_ACTION_FAIL))\b",
        _REGULAR,
    ),
    ("send mode", r"(?:\.send\(|\bsendRawMessage\(.*,)\s*(64)\s*\)\s*$", "128"),
    ("send mode", r"(?:\.send\(|\bsendRawMessage\(.*,)\s*(128)\s*\)\s*$", "64"),
    ("send mode", r"(?:\.send\(|\bsendRawMessage\(.*,)\s*(0)\s*\)\s*$", "1"),
    ("send mode", r"(?:\.send\(|\bsendRawMessage\(.*,)\s*(1)\s*\)\s*$", "0"),
    ("ignore errors", rf"\b({_IGNORE_ERRORS})\b", _REGULAR),
    ("ignore errors", rf"\.send\((?![^()]*{_IGNORE_ERRORS})[^()]+()\)", f" | {_IGNORE_ERRORS}"),
    ("equality", r"(?<![<>=!])(==)(?!=)", "!="),
    ("equality", r"(!=)(?!=)", "=="),
    ("equality", r"(?<![\w!.])(is)\b", "!is"),
    ("equality", r"(!is)\b", "is"),
    ("logic", r"(&&)", "||"),
    ("logic", r"(\|\|)", "&&"),
    ("arithmetic", r"[\w)\]\"]\s*(\+)", "-"),
    ("arithmetic", r"(?<!\breturn)(?<=[\w)\]\"])\s*(-)(?!>)", "+"),
    ("arithmetic", r"(\*)", "/"),
    ("arithmetic", r"(?<![~^])(/)", "*"),
    ("arithmetic", r"(?<![\w.])(min)\s*\(", "max"),
    ("arithmetic", r"(?<![\w.])(max)\s*\(", "min"),
    ("flag", r"\b(true)\b", "false"),
    ("flag", r"\b(false)\b", "true"),
    ("boundary", r"(?<!<)(<)(?![<=])", "<="),
    ("boundary", r"(?<!<)(<=)(?!>)", "<"),
    ("boundary", r"(?<![-=>])(>)(?![>=])", ">="),
    ("boundary", r"(?<!>)(>=)", ">"),
)
_SENDER = re.compile(r"(?i:sender)|\b(?:isSignatureValid|isSliceSignatureValid)\b")
_NUMBER = re.compile(r"(?<![\w.])(?:0x[\da-fA-F_]+|\d[\d_]*)\b")
_TYPE_ARGUMENTS = re.compile(r"(?<=\w)<(?:[\w\s,.?()\[\]]|\|(?!\|))+>(?!\w)")
_CONSTANT = re.compile(r"^[ \t]*const\s+\w+[^=\n]*=([^;\n]*)", re.MULTILINE)
_NO_EFFECT = re.compile(r"va[lr]\b|debug\.")


def mutants_of(path: str, text: str) -> list[Mutant]:
    """Give the mutants of a source."""
    tokens = parse(text).tokens
    comments = {token.line: token.text for token in tokens if token.kind == "comment"}
    return list(mutants_from(path, text, _Editor(text).edits(), comments))


class _Editor:
    def __init__(self, text: str) -> None:
        self._functions = parse(text).functions()
        #: The text with blanks for all that could be mistaken for an operator.
        self._code = _code_of(text)

    def edits(self) -> Iterator[Edit]:
        for function in self._functions:
            body = function.body
            if function.name == "onBouncedMessage" and body.children:
                start, reach = body.start + 1, _reach(body.children[0])
                yield Edit("bounce handler", start, start, " return;", reach)
            for node in body.walk():
                for edit in self._statement(node) if node.kind != BLOCK else ():
                    yield edit._replace(excusing=(node.line, function.line))
        for found in _CONSTANT.finditer(self._code):
            yield from self._swaps(found[1], found.start(1), Reach(ANY_LINE))

    def _statement(self, node: Node) -> Iterator[Edit]:
        code, reach = self._own_code(node), _reach(node)
        if node.kind == "if":
            yield from self._branches(node, code, reach)
        elif operator := self._removal(node, code):
            yield self._without(node, operator, reach)
        if node.kind == "throw" or code.startswith("debug."):
            return
        if node.kind == "assert":
            code = re.split(r"\bthrow\b", code)[0]
        for edit in self._swaps(code, node.start, reach):
            # A log carries no value, so most modes mean the same for it.
            is_idle = edit.operator == "send mode" and "createExternalLogMessage" in code
            if not is_idle and not (edit.operator == "flag" and node.is_endless):
                yield edit

    def _own_code(self, node: Node) -> str:
        """Give a statement's code, with blanks for the blocks and the lambdas in it."""
        code = self._code[node.start : node.end]
        lambdas = (f.body for f in self._functions if node.start < f.body.start < node.end)
        for part in (*node.children, *lambdas):
            start, end = part.start - node.start, part.end - node.start
            code = code[:start] + " " * (end - start) + code[end:]
        return code

    def _branches(self, node: Node, code: str, reach: Reach) -> Iterator[Edit]:
        start, end = node.start + code.index("(") + 1, node.start + code.rindex(")")
        condition = self._code[start:end]
        throws = [bool(way.children) and way.children[-1].kind == "throw" for way in node.children]
        operator, values = "branch", ["false", "true"]
        if any(throws):
            operator, values = "guard", ["false" if throws[0] else "true"]
        if _SENDER.search(condition):
            operator = "sender check"
        yield from (Edit(operator, start, end, value, reach) for value in values)

    def _removal(self, node: Node, code: str) -> str | None:
        """Give the operator that leaves a statement out, if one does."""
        if node.kind == "assert":
            return "sender check" if _SENDER.search(code) else "guard"
        holder = node.parent and node.parent.parent
        if node.kind == "throw":
            # The condition of an `if` that throws has its own mutant.
            return None if holder and holder.kind == "if" else "guard"
        if node.kind != PLAIN or _NO_EFFECT.match(code):
            return None
        found = (name for name, pattern in _REMOVALS.items() if re.search(pattern, code))
        operator = next(found, None)
        if operator == "call" and re.match(r"[\w.]*?\b(?:assert|check|require|ensure|only)", code):
            return "sender check" if _SENDER.search(code) else "guard"
        return operator

    def _without(self, node: Node, operator: str, reach: Reach) -> Edit:
        holder = node.parent and node.parent.parent
        if holder and holder.kind == "match" and self._code[: node.start].rstrip().endswith("=>"):
            return Edit(operator, node.start, node.end, "{}", reach)
        end = node.end + 1 if self._code.startswith(";", node.end) else node.end
        return Edit(operator, node.start, end, "", reach)

    def _swaps(self, code: str, offset: int, reach: Reach) -> Iterator[Edit]:
        for operator, pattern, replacement in _SWAPS:
            for found in re.finditer(pattern, code, re.DOTALL):
                yield Edit(
                    operator, offset + found.start(1), offset + found.end(1), replacement, reach
                )
        for found in _NUMBER.finditer(code):
            number = int(found[0].replace("_", ""), 16 if "x" in found[0] else 10) + 1
            text = hex(number) if "x" in found[0] else str(number)
            yield Edit("number", offset + found.start(), offset + found.end(), text, reach)


def _code_of(text: str) -> str:
    """Blank out comments, attributes, type arguments, and what stands between quotes."""
    parts, end = [], 0
    for token in parse(text).tokens:
        is_quoted = token.kind == "string" or token.text.startswith("`")
        if is_quoted or token.kind in ("comment", "attribute"):
            blank = _blank(token.text)
            parts.append(text[end : token.end - len(blank)])
            parts.append(f'"{blank[2:]}"' if is_quoted and len(blank) > 1 else blank)
            end = token.end
    code, count = "".join(parts) + text[end:], 1
    while count:
        code, count = _TYPE_ARGUMENTS.subn(lambda found: _blank(found[0]), code)
    return code


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _reach(node: Node) -> Reach:
    """Give the lines whose tests may reach a statement.

    A log shows only what surely ran, and misses some statements that have no instruction. So the
    tests that run any other statement of its block are tried too.

    So the tests that run any other statement of its block are tried too.
    """
    block = node.parent
    assert block is not None
    if block.kind != BLOCK:
        # It is a part of another statement, as a `match` that gives a value is.
        return Reach(node.line, near=[block.line])
    around = block.parent.line if block.parent else ANY_LINE
    return Reach(node.line, [statement.line for statement in block.children], around)
