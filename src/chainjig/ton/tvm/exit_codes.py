"""What exit codes mean: those of the TVM, of Tolk's own checks, and of a contract."""

import re
from collections.abc import Iterable
from typing import Any

from chainjig.ton.tolk.tokens import code_words, number_in

OUT_OF_GAS = -14

MEANINGS = {
    1: "alternative return",
    2: "stack underflow",
    3: "stack overflow",
    4: "integer overflow or division by zero",
    5: "integer out of range",
    6: "invalid opcode",
    7: "type check error",
    8: "cell overflow",
    9: "cell underflow",
    10: "dictionary error",
    11: "unknown error, or no such method",
    12: "fatal error",
    14: "virtualization error",
    63: "Tolk's code for a prefix that does not match",
    OUT_OF_GAS: "out of gas",
}
#: Why an action phase fails (crypto/block/transaction.cpp).
ACTION_MEANINGS = {
    32: "invalid action list",
    33: "too many actions",
    34: "invalid or unsupported action",
    35: "invalid source address",
    36: "invalid destination address",
    37: "not enough TON",
    38: "not enough extra currency",
    39: "the message does not fit in a cell",
    40: "the message is too large, or there is too little to pay for it",
    41: "no such library",
    42: "the library could not be changed",
    43: "the library is too large",
    44: "too many extra currencies",
    45: "invalid extra flags",
    50: "the account's state is too large",
}


def show_exit_code(code: int, names: dict[int, list[str]]) -> str:
    meanings = [*names.get(code, []), *filter(None, [MEANINGS.get(code)])]
    return f"{code} ({' or '.join(meanings)})" if meanings else str(code)


def exit_code_names(sources: Iterable[str], abi: dict[str, Any] | None) -> dict[int, list[str]]:
    """Only constants that are thrown: an amount may happen to have the same value."""
    text = " ".join(word for source in sources for word in code_words(source) if word[0] != '"')
    thrown = r"\b(?:throw|expectExitCode) (?:\( )?(\w+(?: \. \w+)?)|\bassert \([^;]*, (\w+) \) [;}]"
    used = {"".join(groups).replace(" ", "") for groups in re.findall(thrown, text)}
    values = {
        name: number_in(value)
        for name, value in re.findall(
            r"\bconst (\w+) (?:: \w+ )?= (\w+)(?! [-+*/%<>|&^.(])\b", text
        )
    }
    for enum, body in re.findall(r"\benum (\w+) (?:: \w+ )?\{([^}]*)\}", text):
        value: int | None = -1
        for member, written in re.findall(r"(\w+)(?: = ((?:\W*\w+)(?: [^\w,;]+ \w+)*))?", body):
            value = number_in(written) if written else None if value is None else value + 1
            values[f"{enum}.{member}"] = value
    values = {name: value for name, value in values.items() if name in used}
    errors = abi["thrown_errors"] if abi else []
    values |= {error["name"]: error["err_code"] for error in errors if error.get("name")}
    names: dict[int, list[str]] = {}
    for name, value in values.items():
        if value is not None:
            names.setdefault(value, []).append(name)
    return names
