"""What Tolk sources say about numbers: those worth trying, and the names of exit codes."""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any

from chainjig.ton.runner.scan import tokens

_NUMBER = re.compile(r"0x[\da-fA-F_]{1,80}|0b[01_]{1,300}|\d[\d_]{0,100}")
_NANO_DIGITS = 9


def _number(text: str) -> int | None:
    if not _NUMBER.fullmatch(text):
        return None
    digits = text.replace("_", "")
    return int(digits, 0 if digits[1:2] in ("x", "b") else 10)


def _code(source: str) -> list[str]:
    return [token.text for token in tokens(source) if token.kind != "comment"]


def source_constants(sources: Iterable[str]) -> list[int]:
    """In the order that they are written, with no repeats."""
    return list(dict.fromkeys(number for source in sources for number in _numbers(_code(source))))


def _numbers(code: list[str]) -> Iterator[int]:
    padded = ["", "", *code]
    for second_last, last, text in zip(padded, padded[1:], code, strict=False):
        if (number := _number(text)) is not None:
            yield number
            if last == "-":
                yield -number
            elif last == "<<" and number <= 256 and (shifted := _number(second_last)):
                yield shifted << number
        elif amount := re.fullmatch(r'"(\d{1,30})(?:\.(\d{1,9}))?"', text):
            yield int(amount[1] + (amount[2] or "").ljust(_NANO_DIGITS, "0"))
        elif raw := re.fullmatch(r'"-?\d+:([\da-fA-F]{64})"', text):
            yield int(raw[1], 16)
        elif second_last == "address" and re.fullmatch(r'"[\w+/-]{48}"', text, re.ASCII):
            yield int.from_bytes(base64.urlsafe_b64decode(text[1:-1])[2:34])


def exit_code_names(sources: Iterable[str], abi: dict[str, Any] | None) -> dict[int, list[str]]:
    """Only constants that are thrown: an amount may happen to have the same value."""
    text = " ".join(word for source in sources for word in _code(source) if word[0] != '"')
    thrown = r"\b(?:throw|expectExitCode) (?:\( )?(\w+(?: \. \w+)?)|\bassert \([^;]*, (\w+) \) [;}]"
    used = {"".join(groups).replace(" ", "") for groups in re.findall(thrown, text)}
    values = {
        name: _number(value)
        for name, value in re.findall(
            r"\bconst (\w+) (?:: \w+ )?= (\w+)(?! [-+*/%<>|&^.(])\b", text
        )
    }
    for enum, body in re.findall(r"\benum (\w+) (?:: \w+ )?\{([^}]*)\}", text):
        value: int | None = -1
        for member, written in re.findall(r"(\w+)(?: = ((?:\W*\w+)(?: [^\w,;]+ \w+)*))?", body):
            value = _number(written) if written else None if value is None else value + 1
            values[f"{enum}.{member}"] = value
    values = {name: value for name, value in values.items() if name in used}
    errors = abi["thrown_errors"] if abi else []
    values |= {error["name"]: error["err_code"] for error in errors if error.get("name")}
    names: dict[int, list[str]] = {}
    for name, value in values.items():
        if value is not None:
            names.setdefault(value, []).append(name)
    return names
