"""Randomness as a VM has it: real only inside a nondet block."""

import base64
import functools
import random
from collections.abc import Callable
from typing import Any

from chainjig.genlayer.sdk.host import current, unsupported

_WORDS = 624


def urandom(count: int) -> bytes:
    return current().random_bytes(count)


class Random(random.Random):
    def seed(self, a: Any = None, version: int = 2) -> None:
        if a is not None:
            super().seed(a, version)
        elif any(key := urandom(4 * _WORDS)):
            super().seed(key)
        else:
            self.setstate(_state_from_zeros())


@functools.cache
def _state_from_zeros() -> tuple[object, ...]:
    return random.Random.VERSION, twister_state([0] * _WORDS), None


def twister_state(key: list[int]) -> tuple[int, ...]:
    """The Mersenne Twister's init_by_array for 624 words. `seed` drops a key's leading zeros."""
    state = [19650218]
    for index in range(1, _WORDS):
        state.append((1812433253 * (state[-1] ^ state[-1] >> 30) + index) % 2**32)
    index = 1
    for step in range(2 * _WORDS - 1):
        factor, addend = (1664525, key[step] + step) if step < _WORDS else (1566083941, -index)
        before = state[index - 1]
        state[index] = ((state[index] ^ (before ^ before >> 30) * factor) + addend) % 2**32
        index += 1
        if index == _WORDS:
            state[0], index = state[-1], 1
    return 0x80000000, *state[1:], _WORDS


class SystemRandom(random.SystemRandom):
    def random(self) -> float:
        return self.getrandbits(53) / 2**53

    def getrandbits(self, k: int, /) -> int:
        return int.from_bytes(urandom((k + 7) // 8)) >> -k % 8

    def randbytes(self, n: int) -> bytes:
        return urandom(n)


def _of_running_vm(name: str) -> Callable[..., object]:
    return lambda *args, **kwargs: getattr(current().random_generator(), name)(*args, **kwargs)


def random_overrides() -> dict[str, object]:
    functions = {name: _of_running_vm(name) for name in random.__all__ if name.islower()}
    return functions | {"Random": Random, "SystemRandom": SystemRandom}


def secrets_overrides() -> dict[str, object]:
    def token_bytes(nbytes: int | None = None) -> bytes:
        return urandom(32 if nbytes is None else nbytes)

    def token_urlsafe(nbytes: int | None = None) -> str:
        return base64.urlsafe_b64encode(token_bytes(nbytes)).rstrip(b"=").decode()

    return {
        "SystemRandom": SystemRandom,
        "choice": lambda seq: SystemRandom().choice(seq),
        "randbits": lambda k: SystemRandom().getrandbits(k),
        "randbelow": lambda bound: SystemRandom().randrange(bound),
        "token_bytes": token_bytes,
        "token_hex": lambda nbytes=None: token_bytes(nbytes).hex(),
        "token_urlsafe": token_urlsafe,
    }


def uuid_overrides() -> dict[str, object]:
    import uuid

    return {
        "uuid4": lambda: uuid.UUID(bytes=urandom(16), version=4),
        "uuid1": lambda *args: unsupported("chainjig does not model uuid1: use uuid4 or uuid5."),
    }
