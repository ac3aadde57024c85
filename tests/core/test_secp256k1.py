import hashlib

import pytest

from chainjig.core import secp256k1

SECRET, DIGEST = bytes([7] * 32), hashlib.sha256(b"pay").digest()
# coincurve 21 gave these two.
PUBLIC_KEY = bytes.fromhex("02989c0b76cb563971fdc9bef31ec06c3560f3249d6ee9e5d83c57625596e05f6f")
SIGNATURE = bytes.fromhex(
    "8d6688a87a3de0e61d0a06c6258ca4cf902fbc5b4fd7641b1a384fd7f4c5e376"
    "5e6a34afd70179298f90b2f4b63af4e0687cddfb75e1e7045c48c0f76ce8f68a01"
)


def test_keys_and_signatures_are_those_of_another_library():
    assert secp256k1.public_key(SECRET) == PUBLIC_KEY
    assert secp256k1.sign(SECRET, DIGEST) == SIGNATURE
    assert secp256k1.recover(SIGNATURE, DIGEST) == PUBLIC_KEY


@pytest.mark.parametrize(
    "signature",
    [
        bytes(32) + SIGNATURE[32:],
        secp256k1.ORDER.to_bytes(32) + SIGNATURE[32:],
        SIGNATURE[:32] + secp256k1.ORDER.to_bytes(32) + SIGNATURE[64:],
        SIGNATURE[:64] + b"\4",
        SIGNATURE[1:],
    ],
    ids=["r is 0", "r overflows", "s overflows", "no such recovery id", "short"],
)
def test_what_no_key_can_have_signed_has_no_signer(signature):
    assert secp256k1.recover(signature, DIGEST) is None
