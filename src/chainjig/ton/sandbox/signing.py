"""Ed25519 keys, for contracts that check a signature."""

import hashlib

import nacl.signing
from pytoniq_core import Cell

from chainjig.core.errors import InputError, shown
from chainjig.ton.abi.packing import utf8
from chainjig.ton.abi.values import naming
from chainjig.ton.cells.bridge import RAW_CELLS, HasCell, hash_of, raw_of, to_cell
from chainjig.ton.cells.raw import MAX_BITS, RawCell

_SEED_BYTES, _SIGNATURE_BITS = 32, 512


class SigningKey:
    """A key pair, from a name or a seed of 32 bytes. The same name is always the same key."""

    def __init__(self, name_or_seed: str | bytes) -> None:
        if isinstance(name_or_seed, str):
            with naming("The key's name"):
                seed = hashlib.sha256(utf8(name_or_seed)).digest()
        elif isinstance(name_or_seed, bytes) and len(name_or_seed) == _SEED_BYTES:
            seed = name_or_seed
        else:
            # The value is not shown, as it may be a real secret.
            raise InputError(
                f"SigningKey takes a name, or a seed of {_SEED_BYTES} bytes. Of a 64-byte secret "
                "key, the first 32 are the seed."
            )
        self._key = nacl.signing.SigningKey(seed)
        #: The number that a contract stores, as a `uint256`.
        self.public_key = int.from_bytes(bytes(self._key.verify_key))

    def sign(self, content: object) -> bytes:
        """Give the 64-byte signature of a cell's or a struct's hash, or of bytes as they are."""
        if not isinstance(content, bytes):
            with naming("What is signed"):
                content = hash_of(_cell_of(content)).to_bytes(32)
        return self._key.sign(content).signature

    def signed(self, body: object, *, signature_first: bool = False) -> Cell:
        """Give a body with its signature after it, as wallet v5 wants, or else before it."""
        content = _cell_of(body)
        if content.size + _SIGNATURE_BITS > MAX_BITS:
            raise InputError(
                f"The body has {content.size} bits, and only {MAX_BITS - _SIGNATURE_BITS} fit in a "
                "cell beside a signature. Put it in a reference, beside key.sign(body)."
            )
        signature, cell = RawCell.of_bytes(self.sign(content)), RawCell()
        for part in (signature, content) if signature_first else (content, signature):
            cell.store_content(part)
        return to_cell(cell)

    def __repr__(self) -> str:
        return f"<signing key with the public key {self.public_key:#066x}>"


def _cell_of(content: object) -> RawCell:
    if not isinstance(content, (RawCell, HasCell, *RAW_CELLS)):
        raise InputError(
            f"A key signs a cell, or a struct such as contract.types.Name(...), not "
            f"{shown(content)}."
        )
    return raw_of(content)
