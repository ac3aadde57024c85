"""Keccak-256, which hashlib lacks: its SHA3-256 pads differently."""

from typing import Self


def keccak256(data: bytes) -> bytes:
    # Loading the library costs more than a whole test, and many contracts never hash.
    from Cryptodome.Hash import keccak

    return keccak.new(data=data, digest_bits=256).digest()


class Keccak256:
    """A hasher in the style of hashlib. It keeps its input, so it can be copied and pickled."""

    digest_size = 32
    block_size = 136

    def __init__(self, initial_input: bytes | None = None) -> None:
        self._input = b""
        if initial_input is not None:
            self.update(initial_input)

    def update(self, s: bytes) -> None:
        self._input += bytes(memoryview(s))

    def digest(self) -> bytes:
        return keccak256(self._input)

    def hexdigest(self) -> str:
        return self.digest().hex()

    def copy(self) -> Self:
        return type(self)(self._input)
