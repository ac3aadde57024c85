import json
import random

import bittensor_core
import pytest

from chainjig.substrate import CodecError, Keypair, Metadata, UnknownNameError
from chainjig.substrate.scale.codec import Codec
from chainjig.substrate.scale.registry import Field, Kind, Registry, Type, Variant
from chainjig.substrate.scale.wire import MAX_DEPTH, compact, from_hex
from chainjig.substrate.tools.golden.files import plain
from chainjig.substrate.tools.golden.project import BittensorCoreCodec
from chainjig.substrate.tools.golden.record import Sampler

BOB = Keypair.from_uri("//Bob").ss58_address


def samples(metadata, seed, count):
    sampler, rng = Sampler(metadata.registry), random.Random(seed)
    for type_id in range(len(metadata.registry.types)):
        if sampler.has_values(type_id):
            yield from ((type_id, sampler.sample(type_id, rng)) for _ in range(count))


def test_every_sample_of_the_sdks_corpus_has_its_shape_and_encodes_back(subtensor, sdk_corpus):
    types = json.loads(sdk_corpus.read_text())["types"]
    cases = [(entry["id"], sample) for entry in types for sample in entry["samples"]]
    assert len(cases) == 2899
    for type_id, sample in cases:
        value = subtensor.decode(type_id, sample["scale_hex"])
        assert plain(value) == sample["decoded"]
        assert subtensor.encode(type_id, value) == from_hex(sample["scale_hex"])


def test_random_values_survive_a_round_trip(other_metadata):
    codec, changed, cases = other_metadata.codec, 0, list(samples(other_metadata, 1, 3))
    for type_id, data in cases:
        value = codec.decode(type_id, data)
        again = codec.encode(type_id, value)
        assert codec.decode(type_id, again) == value
        changed += again != data
    # Only a map's repeated key, or Some(None) outside a struct, loses anything.
    assert changed < len(cases) / 100


def test_random_values_decode_as_bittensor_core_has_them(subtensor):
    theirs = BittensorCoreCodec(subtensor)
    for type_id, data in samples(subtensor, 2, 10):
        assert subtensor.decode(type_id, data) == theirs.decode(type_id, data), type_id


def test_damaged_values_are_refused_when_bittensor_core_refuses_them(subtensor):
    theirs, rng, refused = BittensorCoreCodec(subtensor), random.Random(3), 0
    for type_id, data in samples(subtensor, 3, 6):
        at = rng.randint(0, len(data))
        damaged = data[:at] + rng.randbytes(rng.randint(0, 1)) + data[at + rng.randint(0, 2) :]
        try:
            expected = theirs.decode(type_id, damaged)
        except ValueError:
            refused += 1
            with pytest.raises(CodecError):
                subtensor.decode(type_id, damaged)
        else:
            assert subtensor.decode(type_id, damaged) == expected
    assert refused > 1000


@pytest.mark.parametrize("version", [14, 15])
def test_metadata_is_written_as_it_was_read(other_metadata, version):
    if version == other_metadata.version:
        assert Metadata(other_metadata.model).data == other_metadata.data
    elif version < other_metadata.version:
        older = other_metadata.as_version(version)
        theirs = bittensor_core.Runtime(older, 1, 1, other_metadata.ss58_format)
        call = "Balances", "transfer_keep_alive", {"dest": BOB, "value": 5}
        assert theirs.compose_call(*call) == other_metadata.encode_call(*call)
        names = [extension.name for extension in other_metadata.model.extrinsic.extensions]
        assert (Metadata(older).version, theirs.signed_extension_identifiers()) == (version, names)
    else:
        assert other_metadata.as_version(version) is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": -1}, r"Balances\.transfer_keep_alive\.value: expected Compact<TaoBalance>"),
        ({"value": 2**64}, r"\.value: expected Compact<TaoBalance> \(0 to 2\*\*64 - 1\)"),
        ({"value": 1.0}, r"\.value: expected .* got 1\.0"),
        ({"value": True}, r"\.value: expected .* got True"),
        ({"value": 10**5000}, "got <an int of 16,610 bits>"),
        ({"dest": BOB[:-1] + "x"}, r"\.dest\.Id: the SS58 address .* wrong checksum"),
        ({"dest": BOB + " "}, "expected an SS58 address"),
        ({"dest": {"Ib": BOB}}, r"no variant 'Ib'\. Did you mean 'Id'|It has Id"),
        ({"valeu": 1}, "there is no field 'valeu'. Did you mean 'value'"),
    ],
)
def test_a_bad_argument_is_named_with_its_type(subtensor, change, message):
    with pytest.raises(CodecError, match=message):
        subtensor.encode_call("Balances", "transfer_keep_alive", {"dest": BOB, "value": 1} | change)


def test_an_error_has_the_whole_path(subtensor):
    inner = ("SubtensorModule", "set_weights", {"netuid": 1, "dests": [0, 70000], "weights": []})
    with pytest.raises(CodecError, match=r"calls\[0\]\.SubtensorModule\.set_weights: it lacks ve"):
        subtensor.encode_call("Utility", "batch", {"calls": [inner]})
    inner[2]["version_key"] = 0
    with pytest.raises(CodecError, match=r"set_weights\.dests\[1\]: expected u16 \(0 to 65535\)"):
        subtensor.encode_call("Utility", "batch", {"calls": [inner]})
    accounts = subtensor.storage("System", "Account")
    with pytest.raises(CodecError, match=r"System\.Account\.data\.frozen: expected u64 at byte 32"):
        accounts.decode(bytes(35))
    with pytest.raises(CodecError, match="the value ends at byte 56, but 1 more follow"):
        accounts.decode(bytes(57))
    with pytest.raises(UnknownNameError, match="Did you mean 'Account'"):
        subtensor.storage("System", "Acount")


def test_a_call_that_is_given_as_bytes_must_be_one(subtensor):
    with pytest.raises(CodecError, match="no variant 250"):
        subtensor.encode_call("Sudo", "sudo", {"call": b"\xfa\0"})


def test_nesting_stops_at_its_limit(subtensor):
    remark, sudo = subtensor.encode_call("System", "remark", [b""]), b"\x0c\0"
    depth = MAX_DEPTH // 2 - 1
    call = subtensor.decode_call(sudo * depth + remark)
    assert subtensor.encode_call(*call) == sudo * depth + remark
    for nested in (sudo * (depth + 1), sudo * 100_000):
        with pytest.raises(CodecError, match="more than 128 levels") as caught:
            subtensor.decode_call(nested + remark)
        assert len(str(caught.value)) < 300
    with pytest.raises(CodecError, match="more than 128 levels"):
        subtensor.encode_call("Sudo", "sudo", {"call": ("Sudo", "sudo", {"call": call})})


def option(inner):
    variants = Variant("None", (), 0), Variant("Some", (Field(None, inner),), 1)
    return Type(Kind.VARIANT, ("Option",), variants=variants)


NAMED = {
    "u8": Type(Kind.PRIMITIVE, primitive="u8"),
    "u16": Type(Kind.PRIMITIVE, primitive="u16"),
    "unit": Type(Kind.TUPLE),
    "lsb": Type(Kind.COMPOSITE, ("bitvec", "order", "Lsb0")),
    "msb": Type(Kind.COMPOSITE, ("bitvec", "order", "Msb0")),
    "option": option(0),
    "nested": option(5),
    "bytes": Type(Kind.SEQUENCE, inner=(0,)),
    "words": Type(Kind.SEQUENCE, inner=(1,)),
    "units": Type(Kind.SEQUENCE, inner=(2,)),
    "compact16": Type(Kind.COMPACT, inner=(1,)),
    "compact_unit": Type(Kind.COMPACT, inner=(2,)),
    "bits_lsb": Type(Kind.BITS, inner=(0, 3)),
    "bits_msb16": Type(Kind.BITS, inner=(1, 4)),
    "era": Type(Kind.VARIANT, ("sp_runtime", "generic", "era", "Era")),
    "itself": Type(Kind.COMPOSITE, ("Itself",), fields=(Field("a", 15), Field("b", 0))),
    **{name: Type(Kind.PRIMITIVE, primitive=name) for name in ("bool", "char", "str", "i256")},
}
SMALL = Codec(Registry(list(NAMED.values()), None, None), 42)


@pytest.mark.parametrize(
    ("name", "data", "value"),
    [
        ("bits_lsb", "280d02", [True, False, True, True] + [False] * 5 + [True]),
        ("bits_msb16", "0c00a0", [True, False, True]),
        ("bytes", "1030786162", "0xab"),
        ("bytes", "04ff", "0xff"),
        ("compact16", "feff0300", 65535),
        ("compact_unit", "", ()),
        ("char", "c4030000", "τ"),
        ("i256", "ff" * 32, -1),
        ("era", "a502", (64, 42)),
        ("era", "4e9c", (32768, 20000)),
        ("nested", "010107", 7),
    ],
)
def test_known_encodings(name, data, value):
    type_id = list(NAMED).index(name)
    decoded = SMALL.decode(type_id, bytes.fromhex(data))
    assert (decoded, SMALL.encode(type_id, decoded).hex()) == (value, data)


def test_some_none_can_be_written():
    assert SMALL.encode(list(NAMED).index("nested"), {"Some": None}) == b"\1\0"


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("bytes", compact(2**60), "length of 1,152,921,504,606,846,976 is beyond the data"),
        ("words", compact(2**30) + bytes(8), "beyond the data"),
        ("words", b"\x08\1\0\1", r"\[1\]: expected u16 at byte 3"),
        ("units", compact(2**30), "empty items are over the limit"),
        ("bits_lsb", compact(2**40), "but the data ends"),
        ("compact16", compact(65536), "65536 is too large"),
        ("compact16", b"\1\0", "not in its shortest form"),
        ("compact16", b"\3\1\0\0\0", "not in its shortest form"),
        ("bool", b"\2", "2 is not 0 or 1"),
        ("char", b"\0\xd8\0\0", "expected char"),
        ("str", b"\4\xff", "not UTF-8"),
        ("option", b"\2", "has no variant 2"),
        ("era", b"\x41\0", "cannot have period 4 and phase 4"),
        ("itself", b"\0", "levels deep"),
    ],
)
def test_what_the_chain_would_refuse_is_refused(name, data, message):
    with pytest.raises(CodecError, match=message):
        SMALL.decode(list(NAMED).index(name), data)
