"""What exit codes mean: those of the TVM, of Tolk's own checks, and of the action phase."""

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
    46: "only a governance contract may change a library",
    47: "its messages are too large in all",
    50: "the account's state is too large",
}


def show_exit_code(code: int, names: dict[int, list[str]]) -> str:
    """Spell an exit code with the contract's `names` for it and its standard meaning."""
    meanings = [*names.get(code, []), *filter(None, [MEANINGS.get(code)])]
    return f"{code} ({' or '.join(meanings)})" if meanings else str(code)
