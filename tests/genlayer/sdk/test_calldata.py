import dataclasses
import enum
import json
import random

import pytest
from genlayer import Address
from genlayer.py import calldata

from chainjig.genlayer.sdk.calldata import detach


def random_value(rng, depth=0):
    def text():
        return "".join(rng.choices("abé€😀\0", k=rng.choice([0, 1, 3, 40])))

    makers = [
        lambda: rng.choice([None, True, False]),
        lambda: rng.choice([1, -1]) * (2 ** rng.randrange(300) - rng.randrange(3)),
        lambda: rng.randbytes(rng.choice([0, 15, 16, 200])),
        lambda: Address(rng.randbytes(20)),
        text,
    ]
    if depth < 3:
        size = rng.randrange(5)
        makers.append(lambda: [random_value(rng, depth + 1) for _ in range(size)])
        makers.append(lambda: {text(): random_value(rng, depth + 1) for _ in range(size)})
    return rng.choice(makers)()


def model_encode(value):
    """The format, written out a second time as plainly as possible."""

    def uleb(number):
        groups = [number >> shift & 127 for shift in range(0, number.bit_length() or 1, 7)]
        return bytes([group + 128 for group in groups[:-1]] + groups[-1:])

    if value is None or isinstance(value, bool):
        return {None: b"\x00", False: b"\x08", True: b"\x10"}[value]
    if isinstance(value, Address):
        return b"\x18" + value.as_bytes
    if isinstance(value, int):
        return uleb(value * 8 + 1 if value >= 0 else (-value - 1) * 8 + 2)
    if isinstance(value, bytes):
        return uleb(len(value) * 8 + 3) + value
    if isinstance(value, str):
        return uleb(len(value.encode()) * 8 + 4) + value.encode()
    if isinstance(value, list):
        return uleb(len(value) * 8 + 5) + b"".join(map(model_encode, value))
    pairs = sorted((key.encode(), model_encode(item)) for key, item in value.items())
    return uleb(len(pairs) * 8 + 6) + b"".join(uleb(len(key)) + key + item for key, item in pairs)


@pytest.mark.parametrize("seed", range(10))
def test_the_codec_agrees_with_a_model(seed):
    rng = random.Random(seed)
    for _ in range(200):
        value = random_value(rng)
        encoded = calldata.encode(value)
        assert encoded == model_encode(value)
        assert calldata.decode(encoded) == value
        # repr also tells True from 1, and sees the order of keys.
        assert repr(detach(value)) == repr(calldata.decode(encoded))


@pytest.mark.parametrize("seed", range(5))
def test_damaged_data_is_refused_or_is_the_one_encoding_of_its_value(seed):
    rng = random.Random(seed)
    refused = 0
    for _ in range(500):
        data = bytearray(calldata.encode(random_value(rng)))
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            value = calldata.decode(data)
        except ValueError:
            refused += 1
        else:
            assert calldata.encode(value) == data
    assert 0 < refused < 500


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"", "ends early"),
        (b"\x00\x00", "left over"),
        (b"\x81\x00", "padded"),
        (b"\x07", "unknown type"),
        (b"\x20", "unknown type"),
        (b"\x16\x01b\x00\x01a\x00", "out of order"),
        (b"\x16\x01a\x00\x01a\x00", "repeated"),
    ],
)
def test_malformed_data(data, text):
    with pytest.raises(calldata.DecodingError, match=text):
        calldata.decode(data)


def test_other_types_become_plain_ones():
    @dataclasses.dataclass
    class Point:
        y: int
        x: tuple

    class Custom(calldata.CalldataEncodable):
        def __to_calldata__(self):
            return bytearray(b"c")

    level, word = enum.IntEnum("Level", "LOW").LOW, enum.Enum("Word", {"A": "a"}, type=str).A
    decoded = calldata.decode(calldata.encode([Point(level, (word,)), Custom(), range(2)]))
    assert repr(decoded) == "[{'x': ['a'], 'y': 1}, b'c', [0, 1]]"


@pytest.mark.parametrize("value", [1.0, {1}, {1: 1}, "\ud800", iter([]), {"a": 1}.keys(), int])
def test_what_cannot_be_encoded(value):
    with pytest.raises(TypeError, match=r"in value\[0\]"):
        calldata.encode([value])


def test_a_default_hook_and_the_debug_form():
    encoded = calldata.encode({"a": 1.5}, default=lambda v: str(v) if isinstance(v, float) else v)
    assert calldata.decode(encoded) == {"a": "1.5"}
    text = calldata.to_str({"a": [None, True, -1, b"\x01", Address(bytes(20))]})
    assert text == '{"a":[null,true,-1,b#01,addr#' + "00" * 20 + "]}"


def test_a_returned_dataclass_is_a_dict_that_keeps_its_attributes(contract):
    top = "import dataclasses\n@dataclasses.dataclass\nclass Row: name: str; values: list"
    (row,) = contract("return [Row('a', (1,))]", top=top).run()
    assert (row.name, row.values, row["name"]) == ("a", [1], "a")
    assert json.dumps(row) == '{"name": "a", "values": [1]}'


def test_a_field_may_have_the_name_of_a_dict_method(contract):
    top = "import dataclasses\n@dataclasses.dataclass\nclass Order: items: list; keys: int"
    c = contract(
        "return [Order([1], 2), arg, gl.eq_principle.strict_eq(lambda: Order([], 3))]", top=top
    )
    order = c.run()[0]
    assert (order.items, order.keys) == ([1], 2)
    assert c.run(order)[1:] == [{"items": [1], "keys": 2}, {"items": [], "keys": 3}]
