import pytest

import chainjig
from chainjig.core.errors import printable, shown


class Broken:
    def __repr__(self):
        raise RuntimeError


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("make", "start"),
    [
        (lambda: 10**5000, "<an int of 16,610 bits>"),
        (lambda: {"sum": [1, -(10**5000)]}, "{'sum': [1, <an int of 16,610 bits>]}"),
        (lambda: nested(100_000), "[[[[[["),
        (Broken, "<Broken instance at "),
        (lambda: "x" * 10**6, "'xxx"),
    ],
)
def test_any_value_can_be_shown_in_a_few_words(make, start):
    text = shown(make())
    assert text.startswith(start)
    assert len(text) < 140


def test_outside_text_cannot_drive_a_terminal():
    assert printable("a\x1b[2J\r\x9b\u202e\ud800 é\n") == "a\\x1b[2J\\r\\x9b\\u202e\\ud800 é\n"


def test_the_errors_that_every_chain_raises_come_from_the_top():
    assert issubclass(chainjig.UnsupportedError, chainjig.ChainjigError)
    assert issubclass(chainjig.InputError, ValueError)
    assert issubclass(chainjig.ExplorationError, AssertionError)
