import bittensor_core
import pytest
import substrateinterface
from scalecodec.utils import ss58
from substrateinterface.utils import hasher

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.substrate import Keypair, ss58_decode, ss58_encode
from chainjig.substrate.scale.extrinsics import Terms
from chainjig.substrate.scale.hashing import HASHERS
from chainjig.substrate.scale.keys import SCHEMES, is_signed_by
from chainjig.substrate.scale.model import Extension

URIS = ["//Alice", "//Alice//stash", "//Bob//0", "//" + "long" * 20, "//007", "//Eve/soft//1"]


@pytest.mark.parametrize("uri", URIS)
def test_development_keys_are_those_of_other_libraries(uri):
    ours, theirs = Keypair.from_uri(uri), bittensor_core.Keypair.from_uri(uri)
    assert ours.ss58_address == theirs.ss58_address
    assert theirs.verify(b"message", ours.sign(b"message"))
    if "/soft" not in uri:
        ed25519 = bittensor_core.Keypair.from_uri(uri, crypto_type=0)
        assert Keypair.from_uri(uri, "ed25519").ss58_address == ed25519.ss58_address


def test_an_ecdsa_account_is_the_hash_of_its_key():
    alice = "5C7C2Z5sWbytvHpuLTvzKunnnRwQxft1jiqrLD5rhucQ5S9X"
    assert Keypair.from_uri("//Alice", "ecdsa").ss58_address == alice


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_signature_holds_only_for_its_message_and_key(scheme):
    alice, bob = Keypair.from_uri("//Alice", scheme), Keypair.from_uri("//Bob", scheme)
    signature = alice.sign(b"pay")
    assert is_signed_by(alice.public_key, scheme, signature, b"pay")
    assert not is_signed_by(alice.public_key, scheme, signature, b"<Bytes>pay</Bytes>")
    assert not is_signed_by(bob.public_key, scheme, signature, b"pay")
    assert not is_signed_by(alice.public_key, scheme, b"\xff" * len(signature), b"pay")


def test_a_secret_phrase_is_refused_and_not_repeated():
    phrase = substrateinterface.Keypair.generate_mnemonic()
    with pytest.raises(InputError, match="such as //Alice") as caught:
        Keypair.from_uri(phrase)
    assert phrase[:12] not in str(caught.value)
    assert Keypair.from_uri("//Alice").private_key.hex() not in repr(Keypair.from_uri("//Alice"))


@pytest.mark.parametrize("ss58_format", [0, 2, 42, 63, 64, 1284, 16383])
def test_addresses_in_every_size_of_format(ss58_format):
    key = bytes(range(32))
    address = ss58_encode(key, ss58_format)
    assert (address, ss58_decode(address)) == (ss58.ss58_encode(key, ss58_format), key)


def test_every_hasher_makes_and_reads_keys(edit):
    key = (7).to_bytes(2, "little")
    expected = [
        hasher.blake2_128(key),
        hasher.blake2_256(key),
        hasher.blake2_128_concat(key),
        hasher.xxh128(key),
        bytes.fromhex("".join(xxh64(key, seed) for seed in range(4))),
        hasher.two_x64_concat(key),
        key,
    ]
    for chosen, hashed in zip(HASHERS, expected, strict=True):
        metadata = edit().storage("SubtensorModule", "Tempo", hashers=(chosen,)).done()
        storage = metadata.storage("SubtensorModule", "Tempo")
        theirs = bittensor_core.Runtime(metadata.data, 1, 1, 42)
        assert storage.key([7]) == theirs.storage_key("SubtensorModule", "Tempo", [7])
        assert storage.key([7]) == storage.prefix() + hashed
        assert storage.decode_key(storage.key([7])) == [
            7 if chosen.keeps_key else f"0x{hashed.hex()}"
        ]


def xxh64(data, seed):
    import xxhash

    return xxhash.xxh64(data, seed).digest()[::-1].hex()


def test_a_multisig_needs_a_sound_threshold(subtensor):
    for signatories, threshold in ((["//A", "//B"], 3), (["//A", "//A"], 2), (["//A", "//B"], 0)):
        with pytest.raises(InputError, match="different signatories"):
            subtensor.multisig_address(signatories, threshold)


def test_extrinsics_follow_each_chains_extensions(other_metadata):
    call = other_metadata.encode_call("System", "remark", [b"hi"])
    terms = Terms(bytes(32), 7, 3, nonce=70, tip=9, era=(64, 2), era_hash=bytes([1] * 32))
    data = other_metadata.extrinsics.sign(call, Keypair.from_uri("//Alice"), terms)
    decoded = other_metadata.extrinsics.decode(data)
    assert (decoded.fields["nonce"], decoded.tip, decoded.fields["era"]) == (70, 9, (64, 2))
    if other_metadata.version < 16:
        theirs = bittensor_core.Runtime(other_metadata.data, 7, 3, other_metadata.ss58_format)
        assert theirs.decode_extrinsic(data, True) == decoded.as_dict()
        common = {"era": {"period": 64, "phase": 2}, "nonce": 70, "tip": 9, "tip_asset_id": None}
        payload = theirs.signature_payload(
            call, genesis_hash=bytes(32), era_block_hash=terms.era_hash, **common
        )
        assert payload == other_metadata.extrinsics.signing_payload(call, terms)


@pytest.mark.parametrize("side", [0, 1])
def test_an_unknown_extension_with_data_is_not_guessed(edit, subtensor, side):
    changed, layout = edit(), subtensor.model.extrinsic
    number = subtensor.storage("System", "Number").item.value_type
    types = [layout.extensions[0].explicit_type] * 2
    types[side] = number
    layout = layout._replace(extensions=(*layout.extensions, Extension("CheckMood", *types)))
    changed.model = changed.model._replace(extrinsic=layout)
    with pytest.raises(UnsupportedError, match="CheckMood"):
        changed.done().extrinsics.signing_payload(b"", Terms(bytes(32), 1, 1))


def test_an_unknown_extension_that_is_a_flag_is_switched_off(edit, subtensor):
    changed, layout = edit(), subtensor.model.extrinsic
    flag = subtensor.storage("Timestamp", "DidUpdate").item.value_type
    added = Extension("RestrictOrigins", flag, layout.extensions[0].explicit_type)
    changed.model = changed.model._replace(
        extrinsic=layout._replace(extensions=(*layout.extensions, added))
    )
    extrinsics, call = changed.done().extrinsics, subtensor.encode_call("System", "remark", [b""])
    signed = extrinsics.sign(call, Keypair.from_uri("//Alice"), Terms(bytes(32), 1, 1))
    assert extrinsics.decode(signed).fields["RestrictOrigins"] is False


def test_an_ss58_prefix_loses_its_top_bits_as_in_sp_core(subtensor):
    mythos = subtensor.with_constant("System", "SS58Prefix", 29972)
    assert mythos.address("//Alice") == ss58.ss58_encode(
        Keypair.from_uri("//Alice").public_key, 13588
    )
