"""Signing payloads and extrinsics, laid out by the metadata's transaction extensions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from chainjig.core.errors import UnsupportedError, printable
from chainjig.substrate.errors import CodecError
from chainjig.substrate.scale.codec import Codec
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.keys import Signer
from chainjig.substrate.scale.model import Extension, ExtrinsicFormat
from chainjig.substrate.scale.registry import Shape
from chainjig.substrate.scale.values import IMMORTAL, Era
from chainjig.substrate.scale.wire import Reader, sized, to_hex

_SIGNED_V4, _GENERAL_V5 = 0x84, 0x45
_BARE = (4, 5)
#: The names that Python clients give to what these extensions carry.
_FIELD_NAMES = {
    "CheckMortality": "era",
    "CheckEra": "era",
    "CheckNonce": "nonce",
    "ChargeTransactionPayment": "tip",
    "ChargeAssetTxPayment": "asset_id",
    "CheckMetadataHash": "mode",
}


@dataclass(frozen=True)
class Terms:
    """The values that an extrinsic is signed with, besides its call."""

    genesis_hash: bytes
    spec_version: int
    transaction_version: int
    nonce: int = 0
    tip: int = 0
    era: Era = IMMORTAL
    #: The hash of the block in which a mortal era starts.
    era_hash: bytes | None = None


@dataclass(frozen=True)
class Extrinsic:
    """A decoded extrinsic, with the bytes that it came from."""

    data: bytes = field(repr=False)
    call: dict[str, Any]
    call_data: bytes = field(repr=False)
    #: The signer's address. It and the signature are None if the extrinsic is unsigned.
    address: object = None
    signature: object = field(default=None, repr=False)
    #: The values that the extensions carry: `era`, `nonce`, `tip` and so on.
    fields: Mapping[str, Any] = field(default_factory=dict)
    explicit_data: bytes = field(default=b"", repr=False)
    #: The extensions' version. With any but 0 the call is not decoded, as only the runtime knows
    #: where it starts.
    extensions_version: int = 0

    @property
    def hash(self) -> str:
        """Its hash, in hex."""
        return to_hex(blake2_256(self.data))

    @property
    def tip(self) -> int:
        """The tip that its signer offers, or 0."""
        return int(self.fields.get("asset_id", self.fields).get("tip", 0))

    def as_dict(self) -> dict[str, object]:
        """Give it in the shape that the bittensor SDK does."""
        length = Reader(self.data).compact()
        head: dict[str, object] = {"extrinsic_hash": self.hash, "extrinsic_length": length}
        if self.address is not None:
            head |= {"address": self.address, "signature": self.signature, **self.fields}
        return head | {"call": self.call}


class Extrinsics:
    """The builder and decoder of one runtime's extrinsics."""

    def __init__(self, codec: Codec, layout: ExtrinsicFormat) -> None:
        self._codec, self._layout, registry = codec, layout, codec.registry
        self._explicit = [e for e in layout.extensions if not registry.is_empty(e.explicit_type)]
        self._implicit = [e for e in layout.extensions if not registry.is_empty(e.implicit_type)]

    def signing_payload(self, call: bytes, terms: Terms, explicit: bytes | None = None) -> bytes:
        """Give the bytes that a signer signs, hashed if there are more than 256.

        `explicit` is what a received extrinsic's extensions carry, to use in place of the terms'.
        """
        implied = {
            "CheckSpecVersion": terms.spec_version,
            "CheckTxVersion": terms.transaction_version,
            "CheckGenesis": terms.genesis_hash,
            "CheckMortality": terms.era_hash or terms.genesis_hash,
            "CheckEra": terms.era_hash or terms.genesis_hash,
            "CheckMetadataHash": None,
        }
        payload = call + (self._explicit_data(terms) if explicit is None else explicit)
        for extension in self._implicit:
            if extension.name not in implied:
                raise self._unknown(extension)
            value = implied[extension.name]
            payload += self._codec.encode(extension.implicit_type, value, extension.name)
        return blake2_256(payload) if len(payload) > 256 else payload

    def sign(self, call: bytes, keypair: Signer, terms: Terms) -> bytes:
        """Sign an encoded call, and give the whole extrinsic."""
        signature = keypair.sign(self.signing_payload(call, terms))
        return self.assemble(call, keypair.public_key, keypair.crypto_type, signature, terms)

    def assemble(
        self, call: bytes, account: bytes, crypto_type: int, signature: bytes, terms: Terms
    ) -> bytes:
        """Give the extrinsic for a call and a signature that was made elsewhere."""
        address_type, signature_type = self._signer_types()
        if self._codec.registry.shape(signature_type) is Shape.ENUM:
            signature = bytes((crypto_type,)) + signature
        self._codec.decode(signature_type, signature, "the signature")
        address = self._codec.encode(address_type, account, "the signer")
        return sized(bytes((_SIGNED_V4,)) + address + signature + self._explicit_data(terms) + call)

    def bare(self, call: bytes) -> bytes:
        """Give the unsigned extrinsic for a call, as for an inherent."""
        return sized(bytes((_BARE[0],)) + call)

    def decode(self, data: bytes) -> Extrinsic:
        """Decode an extrinsic of version 4 or 5, with its length before it."""
        reader = Reader(data)
        if (length := reader.count("an extrinsic")) != reader.left:
            raise CodecError(f"the extrinsic's length is {length:,}, but {reader.left:,} follow")
        version = reader.byte("an extrinsic's version")
        address = signature = None
        if version == _SIGNED_V4:
            address_type, signature_type = self._signer_types()
            address = self._codec.read(address_type, reader, "address")
            signature = self._codec.read(signature_type, reader, "signature")
        elif version == _GENERAL_V5 and (other := reader.byte("the extensions' version")):
            unread = {"call_module": "Undecoded", "call_function": f"extensions_v{other}"}
            return Extrinsic(data, unread | {"call_args": []}, b"", extensions_version=other)
        start, fields = reader.at, {}
        if version in (_SIGNED_V4, _GENERAL_V5):
            fields = {
                _FIELD_NAMES.get(e.name, e.name): self._codec.read(e.explicit_type, reader, e.name)
                for e in self._explicit
            }
        elif version not in _BARE:
            raise CodecError(f"expected an extrinsic of version 4 or 5, got type {version:#04x}")
        call_data = data[reader.at :]
        call = self._codec.decode(self._codec.call_type, call_data, "call")
        return Extrinsic(data, call, call_data, address, signature, fields, data[start : reader.at])

    def _signer_types(self) -> tuple[int, int]:
        address, signature = self._layout.address_type, self._layout.signature_type
        if address is None or signature is None:
            raise UnsupportedError("This metadata does not give its address and signature types.")
        return address, signature

    def _explicit_data(self, terms: Terms) -> bytes:
        values = {
            "era": terms.era,
            "nonce": terms.nonce,
            "tip": terms.tip,
            "asset_id": {"tip": terms.tip, "asset_id": None},
        }
        data = b""
        for extension in self._explicit:
            if (name := _FIELD_NAMES.get(extension.name)) in values:
                data += self._codec.encode(extension.explicit_type, values[name], name)
            else:
                data += self._switched_off(extension)
        return data

    def _switched_off(self, extension: Extension) -> bytes:
        """Encode the value that turns an extension off: false, `None` or `Disabled`."""
        registry = self._codec.registry
        switch = registry.unwrap(extension.explicit_type, named_too=True)
        if registry.shape(switch) is Shape.BOOL:
            return b"\0"
        for variant in registry[switch].variants:
            if variant.name in ("None", "Disabled") and not variant.fields:
                return bytes((variant.number,))
        raise self._unknown(extension)

    def _unknown(self, extension: Extension) -> UnsupportedError:
        return UnsupportedError(
            f"This runtime's transaction extension {printable(extension.name)} needs a value that "
            "chainjig does not know, so it can neither sign for it nor check a signature."
        )
