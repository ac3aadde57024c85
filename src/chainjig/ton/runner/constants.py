"""The numbers in Tolk sources, which are worth trying as inputs."""

import base64
import re
from collections.abc import Iterable, Iterator

from chainjig.ton.tolk.tokens import code_words, number_in

_NANO_DIGITS = 9


def source_constants(sources: Iterable[str]) -> list[int]:
    """In the order that they are written, with no repeats."""
    return list(
        dict.fromkeys(number for source in sources for number in _numbers(code_words(source)))
    )


def _numbers(code: list[str]) -> Iterator[int]:
    padded = ["", "", *code]
    for second_last, last, text in zip(padded, padded[1:], code, strict=False):
        if (number := number_in(text)) is not None:
            yield number
            if last == "-":
                yield -number
            elif last == "<<" and number <= 256 and (shifted := number_in(second_last)):
                yield shifted << number
        elif amount := re.fullmatch(r'"(\d{1,30})(?:\.(\d{1,9}))?"', text):
            yield int(amount[1] + (amount[2] or "").ljust(_NANO_DIGITS, "0"))
        elif raw := re.fullmatch(r'"-?\d+:([\da-fA-F]{64})"', text):
            yield int(raw[1], 16)
        elif second_last == "address" and re.fullmatch(r'"[\w+/-]{48}"', text, re.ASCII):
            yield int.from_bytes(base64.urlsafe_b64decode(text[1:-1])[2:34])
