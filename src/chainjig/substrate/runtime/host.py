"""The functions that a runtime imports, as sp-io defines them.

`ext_storage_get_version_1` is the method `storage_get_1`. What needs a keystore, a network or an
offchain worker is left out, and so fails by name.
"""

import hashlib
import re
from collections.abc import Callable

from chainjig.core import secp256k1
from chainjig.substrate.errors import RuntimeCallError
from chainjig.substrate.runtime.heap import Heap
from chainjig.substrate.scale import hashing
from chainjig.substrate.scale.keys import verify_ed25519, verify_sr25519
from chainjig.substrate.scale.wire import Reader, optional, sized
from chainjig.substrate.state import trie
from chainjig.substrate.state.state import Layer, Overlay

_ERRORS_ONLY = 1
_NOT_RECORDING = 2**64 - 1
_BAD_RS, _BAD_V, _BAD_SIGNATURE = b"\1\0", b"\1\1", b"\1\2"


class _Storage:
    """The host functions for storage. Keys, values and child tries' names come as spans."""

    overlay: Overlay
    _heap: Heap

    def _maybe(self, value: bytes | None) -> int:
        return self._heap.span_of(b"\0" if value is None else b"\1" + sized(value))

    def _read(self, layer: Layer, key: int, out: int, offset: int) -> int:
        value = layer.get(self._heap.read(key))
        if value is None:
            return self._maybe(None)
        self._heap.fill(out, value[offset:])
        return self._heap.span_of(optional(max(len(value) - offset, 0).to_bytes(4, "little")))

    def _clear(self, layer: Layer, prefix: bytes, limit: int) -> bytes:
        reader = Reader(self._heap.read(limit))
        remain, visited = layer.clear_prefix(prefix, reader.maybe(lambda: reader.unsigned(4)))
        return bytes((remain,)) + visited.to_bytes(4, "little")

    def _child(self, name: int) -> Layer:
        return self.overlay.child(self._heap.read(name))

    def storage_get_1(self, key: int) -> int:
        return self._maybe(self.overlay.top.get(self._heap.read(key)))

    def storage_read_1(self, key: int, out: int, offset: int) -> int:
        return self._read(self.overlay.top, key, out, offset)

    def storage_exists_1(self, key: int) -> int:
        return self.overlay.top.get(self._heap.read(key)) is not None

    def storage_set_1(self, key: int, value: int) -> None:
        self.overlay.top.set(self._heap.read(key), self._heap.read(value))

    def storage_append_1(self, key: int, item: int) -> None:
        self.overlay.top.append(self._heap.read(key), self._heap.read(item))

    def storage_clear_1(self, key: int) -> None:
        self.overlay.top.set(self._heap.read(key), None)

    def storage_clear_prefix_1(self, prefix: int) -> None:
        self.overlay.top.clear_prefix(self._heap.read(prefix), None)

    def storage_clear_prefix_2(self, prefix: int, limit: int) -> int:
        return self._heap.span_of(self._clear(self.overlay.top, self._heap.read(prefix), limit))

    def storage_next_key_1(self, key: int) -> int:
        return self._maybe(self.overlay.top.next_key(self._heap.read(key)))

    def storage_root_2(self, version: int = 0) -> int:
        return self._heap.span_of(self.overlay.settle(version).root())

    def storage_changes_root_1(self, parent_hash: int) -> int:
        return self._maybe(None)

    def storage_start_transaction_1(self) -> None:
        self.overlay.begin()

    def storage_commit_transaction_1(self) -> None:
        self.overlay.commit()

    def storage_rollback_transaction_1(self) -> None:
        self.overlay.rollback()

    def storage_proof_size_storage_proof_size_1(self) -> int:
        return _NOT_RECORDING

    def default_child_storage_get_1(self, name: int, key: int) -> int:
        return self._maybe(self._child(name).get(self._heap.read(key)))

    def default_child_storage_read_1(self, name: int, key: int, out: int, offset: int) -> int:
        return self._read(self._child(name), key, out, offset)

    def default_child_storage_exists_1(self, name: int, key: int) -> int:
        return self._child(name).get(self._heap.read(key)) is not None

    def default_child_storage_set_1(self, name: int, key: int, value: int) -> None:
        self._child(name).set(self._heap.read(key), self._heap.read(value))

    def default_child_storage_clear_1(self, name: int, key: int) -> None:
        self._child(name).set(self._heap.read(key), None)

    def default_child_storage_clear_prefix_1(self, name: int, prefix: int) -> None:
        self._child(name).clear_prefix(self._heap.read(prefix), None)

    def default_child_storage_clear_prefix_2(self, name: int, prefix: int, limit: int) -> int:
        return self._heap.span_of(self._clear(self._child(name), self._heap.read(prefix), limit))

    def default_child_storage_storage_kill_1(self, name: int) -> None:
        self._child(name).clear_prefix(b"", None)

    def default_child_storage_storage_kill_2(self, name: int, limit: int) -> int:
        return not self._clear(self._child(name), b"", limit)[0]

    def default_child_storage_storage_kill_3(self, name: int, limit: int) -> int:
        return self._heap.span_of(self._clear(self._child(name), b"", limit))

    def default_child_storage_next_key_1(self, name: int, key: int) -> int:
        return self._maybe(self._child(name).next_key(self._heap.read(key)))

    def default_child_storage_root_2(self, name: int, version: int = 0) -> int:
        return self._heap.span_of(self.overlay.settle(version).root(self._heap.read(name)))

    storage_root_1 = storage_root_2
    default_child_storage_root_1 = default_child_storage_root_2


def _hash_function(hash_of: trie.Hash) -> Callable[["_Crypto", int], int]:
    return lambda host, data: host._heap.address_of(hash_of(host._heap.read(data)))


def _root_function(hash_of: trie.Hash, *, ordered: bool) -> Callable[..., int]:
    def root(host: "_Crypto", entries: int, version: int = 0) -> int:
        reader = Reader(host._heap.read(entries))
        if ordered:
            found = trie.ordered_root(reader.many(reader.sized), version, hash_of)
        else:
            pairs = dict(reader.many(lambda: (reader.sized(), reader.sized())))
            found = trie.root(trie.updated(None, pairs, version), hash_of)
        return host._heap.address_of(found)

    return root


def _recover_function(*, compressed: bool, wraps: bool) -> Callable[..., int]:
    def recover(host: "_Crypto", signature: int, digest: int) -> int:
        data = host._heap.at(signature, 65)
        data = data[:64] + bytes((data[64] - 27 if data[64] > 26 else data[64],))
        if data[64] > 3:
            result = _BAD_V
        elif not wraps and _wrapped(data) != data:
            result = _BAD_RS
        elif signer := secp256k1.recover(
            _wrapped(data), host._heap.at(digest, 32), compressed=compressed
        ):
            result = b"\0" + (signer if compressed else signer[1:])
        else:
            result = _BAD_SIGNATURE
        return host._heap.span_of(result)

    return recover


def _wrapped(signature: bytes) -> bytes:
    """Reduce an r or an s that is beyond the curve's order, as the first versions do."""
    r, s = (int.from_bytes(signature[at : at + 32]) % secp256k1.ORDER for at in (0, 32))
    return r.to_bytes(32) + s.to_bytes(32) + signature[64:]


def _batched(verify: Callable[..., int]) -> Callable[..., int]:
    def check(host: "_Crypto", signature: int, message: int, key: int) -> int:
        is_good = verify(host, signature, message, key)
        host._batch_is_good &= bool(is_good)
        return is_good

    return check


class _Crypto:
    """The host functions for hashes, trie roots and signatures."""

    _heap: Heap
    _batch_is_good = True

    hashing_twox_64_1 = _hash_function(hashing.twox_64)
    hashing_twox_128_1 = _hash_function(hashing.twox_128)
    hashing_twox_256_1 = _hash_function(hashing.twox_256)
    hashing_blake2_128_1 = _hash_function(hashing.blake2_128)
    hashing_blake2_256_1 = _hash_function(hashing.blake2_256)
    hashing_keccak_256_1 = _hash_function(hashing.keccak)
    hashing_keccak_512_1 = _hash_function(lambda data: hashing.keccak(data, 512))
    hashing_sha2_256_1 = _hash_function(lambda data: hashlib.sha256(data).digest())

    trie_blake2_256_root_2 = _root_function(hashing.blake2_256, ordered=False)
    trie_keccak_256_root_2 = _root_function(hashing.keccak, ordered=False)
    trie_blake2_256_ordered_root_2 = _root_function(hashing.blake2_256, ordered=True)
    trie_keccak_256_ordered_root_2 = _root_function(hashing.keccak, ordered=True)
    trie_blake2_256_root_1 = trie_blake2_256_root_2
    trie_keccak_256_root_1 = trie_keccak_256_root_2
    trie_blake2_256_ordered_root_1 = trie_blake2_256_ordered_root_2
    trie_keccak_256_ordered_root_1 = trie_keccak_256_ordered_root_2

    crypto_secp256k1_ecdsa_recover_1 = _recover_function(compressed=False, wraps=True)
    crypto_secp256k1_ecdsa_recover_2 = _recover_function(compressed=False, wraps=False)
    crypto_secp256k1_ecdsa_recover_compressed_1 = _recover_function(compressed=True, wraps=True)
    crypto_secp256k1_ecdsa_recover_compressed_2 = _recover_function(compressed=True, wraps=False)

    def crypto_sr25519_verify_2(self, signature: int, message: int, key: int) -> int:
        heap = self._heap
        return verify_sr25519(heap.at(signature, 64), heap.read(message), heap.at(key, 32))

    def crypto_ed25519_verify_1(self, signature: int, message: int, key: int) -> int:
        heap = self._heap
        return verify_ed25519(heap.at(signature, 64), heap.read(message), heap.at(key, 32))

    def _is_signer(self, signature: bytes, digest: bytes, key: int) -> bool:
        return secp256k1.recover(signature, digest) == self._heap.at(key, 33)

    def crypto_ecdsa_verify_1(self, signature: int, message: int, key: int) -> int:
        digest = hashing.blake2_256(self._heap.read(message))
        return self._is_signer(_wrapped(self._heap.at(signature, 65)), digest, key)

    def crypto_ecdsa_verify_2(self, signature: int, message: int, key: int) -> int:
        digest = hashing.blake2_256(self._heap.read(message))
        return self._is_signer(self._heap.at(signature, 65), digest, key)

    def crypto_ecdsa_verify_prehashed_1(self, signature: int, digest: int, key: int) -> int:
        return self._is_signer(self._heap.at(signature, 65), self._heap.at(digest, 32), key)

    def crypto_start_batch_verify_1(self) -> None:
        self._batch_is_good = True

    def crypto_finish_batch_verify_1(self) -> int:
        return self._batch_is_good

    crypto_sr25519_verify_1 = crypto_sr25519_verify_2
    crypto_sr25519_batch_verify_1 = _batched(crypto_sr25519_verify_2)
    crypto_ed25519_batch_verify_1 = _batched(crypto_ed25519_verify_1)
    crypto_ecdsa_batch_verify_1 = _batched(crypto_ecdsa_verify_2)


class Host(_Storage, _Crypto):
    """All the host functions of one instance. `version_of` gives other code's encoded version."""

    def __init__(self, heap: Heap, version_of: Callable[[bytes], bytes | None]) -> None:
        self._heap, self._version_of = heap, version_of
        self.allocator_malloc_1, self.allocator_free_1 = heap.allocate, heap.free
        #: What the runtime said in this call. A panic's words come just before its trap.
        self.messages: list[str] = []

    def find(self, import_name: str) -> Callable[..., int | None]:
        """Give the function for an import. One that we lack fails only when it is called."""
        parts = re.fullmatch(r"ext_([a-z]\w+)_version(_\d+)", import_name)

        def missing(*arguments: int) -> None:
            raise RuntimeCallError(f"it called {import_name}, which chainjig does not provide")

        return getattr(self, parts[1] + parts[2], missing) if parts else missing

    def misc_runtime_version_1(self, code: int) -> int:
        """Give the span of the version that some runtime code reports, as an option."""
        return self._maybe(self._version_of(self._heap.read(code)))

    def logging_max_level_1(self) -> int:
        """Ask the runtime to log errors only."""
        return _ERRORS_ONLY

    def logging_log_1(self, level: int, target: int, message: int) -> None:
        """Keep a log message for the error, should this call fail."""
        self.misc_print_utf8_1(message)

    def misc_print_utf8_1(self, text: int) -> None:
        """Keep printed text among the messages."""
        self.messages.append(self._heap.read(text).decode(errors="replace"))

    def misc_print_hex_1(self, data: int) -> None:
        """Keep printed bytes among the messages, in hex."""
        self.messages.append(self._heap.read(data).hex())

    def misc_print_num_1(self, number: int) -> None:
        """Keep a printed number among the messages."""
        self.messages.append(str(number))

    def panic_handler_abort_on_panic_1(self, message: int) -> None:
        """Keep a panic's message, and end the call."""
        self.misc_print_utf8_1(message)
        raise RuntimeCallError("it panicked")

    def _outside_the_chain(self, *arguments: int) -> None:
        """Ignore a write to a node's own indexes, which no block can read."""

    offchain_index_set_1 = offchain_index_clear_1 = _outside_the_chain
    transaction_index_index_1 = transaction_index_renew_1 = _outside_the_chain
