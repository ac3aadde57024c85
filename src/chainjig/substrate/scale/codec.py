"""One runtime's registry, with its encoder and decoder."""

from chainjig.substrate.errors import CodecError
from chainjig.substrate.scale.decoder import Decoder
from chainjig.substrate.scale.encoder import Encoder
from chainjig.substrate.scale.registry import Registry


class Codec:
    def __init__(self, registry: Registry, ss58_format: int, *, loose: bool = False) -> None:
        self.registry = registry
        decoder = Decoder(registry, ss58_format, loose=loose)
        encoder = Encoder(registry, lambda data: self.decode(self.call_type, data), loose=loose)
        self.decode, self.read = decoder.decode, decoder.read
        self.encode, self.encode_arguments = encoder.encode, encoder.encode_arguments

    @property
    def call_type(self) -> int:
        if self.registry.call_type is None:
            raise CodecError("this metadata does not say which type its calls have")
        return self.registry.call_type
