"""What the exit codes of the TVM and of Tolk's own checks mean."""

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
