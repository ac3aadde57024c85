"""Each host function, called from a small runtime that is written here."""

import hashlib
import os
import signal
import threading

import pytest
import wasmtime

from chainjig.core import secp256k1
from chainjig.substrate import Keypair, RuntimeCallError
from chainjig.substrate.runtime.runtime import Runtime
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.wire import listed, sized
from chainjig.substrate.state.state import HEAP_PAGES, Overlay, State

IMPORTED = '(import "env" "memory" (memory 2))'
MALLOC = '(import "env" "ext_allocator_malloc_version_1" (func $malloc (param i32) (result i32)))'
ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141

pytestmark = pytest.mark.usefixtures("throwaway_cache")


@pytest.fixture
def throwaway_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CHAINJIG_CACHE", str(tmp_path))


def runtime(body, imports="", data="", memory=IMPORTED):
    return Runtime(
        bytes(
            wasmtime.wat2wasm(f"""(module {imports} {memory} {data}
            (global (export "__heap_base") i32 (i32.const 65536))
            (func (export "Core_version") (export "run") (param i32 i32) (result i64) {body}))""")
        )
    )


class At(bytes):
    """Passed by its address alone."""


def host(name, *arguments, gives="span", overlay=None):
    """`gives` is `span`, `i32`, None, or the size of what lies at the address that it gives."""
    types, pushes, data = [], "", ""
    for index, argument in enumerate(arguments):
        address = 1024 + 4096 * index
        if isinstance(argument, bytes):
            escaped = "".join(f"\\{byte:02x}" for byte in argument)
            data += f'(data (i32.const {address}) "{escaped}")'
        is_span = type(argument) is bytes
        value = len(argument) << 32 | address if is_span else address
        types.append("i64" if is_span else "i32")
        pushes += f"({types[-1]}.const {argument if isinstance(argument, int) else value})"
    result = {"span": "(result i64)", None: ""}.get(gives, "(result i32)")
    ending = {
        "span": "",
        None: "(i64.const 0)",
        "i32": "(local.set 0) (i32.store (i32.const 8) (local.get 0)) (i64.const 0x400000008)",
    }.get(gives, f"(i64.extend_i32_u) (i64.const {gives}) (i64.shl (i64.const 32)) (i64.or)")
    function, _, version = name.rpartition("_")
    wanted = f'(import "env" "ext_{function}_version_{version}" '
    wanted += f"(func $host (param {' '.join(types)}) {result}))"
    found = runtime(f"{pushes} (call $host) {ending}", wanted, data).call("run", b"", overlay)
    return int.from_bytes(found, "little") if gives == "i32" else found


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("twox_64", "99e9d85137db46ef"),
        ("twox_128", "99e9d85137db46ef4bbea33613baafd5"),
        ("twox_256", "99e9d85137db46ef4bbea33613baafd56f963c64b1f3685a4eb4abd67ff6203a"),
        ("blake2_128", "cae66941d9efbd404e4d88758ea67670"),
        ("blake2_256", "0e5751c026e543b2e8ab2eb06099daa1d1e5df47778f7787faab45cdf12fe3a8"),
        ("keccak_256", "c5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470"),
        ("keccak_512", "0eab42de4c3ceb9235fc91acffe746b29c29a8c366b7c60e4e67c466f36a4304"),
        ("sha2_256", hashlib.sha256().hexdigest()),
    ],
)
def test_hashes_of_nothing(name, digest):
    assert host(f"hashing_{name}_1", b"", gives=len(digest) // 2).hex() == digest


@pytest.mark.parametrize(("area", "child"), [("storage", ()), ("default_child_storage", (b"kid",))])
def test_storage(area, child):
    name = child[0] if child else None
    overlay = Overlay(State().updated({name: {b"a1": b"one", b"a2": b"two", b"b": b"bee"}}, 1))

    def call(function, *arguments, **options):
        return host(f"{area}_{function}", *child, *arguments, overlay=overlay, **options)

    call("set_1", b"a3", b"three", gives=None)
    call("clear_1", b"b", gives=None)
    assert (call("get_1", b"a3"), call("get_1", b"b")) == (b"\1\x14three", b"\0")
    assert [call("exists_1", key, gives="i32") for key in (b"a1", b"b")] == [1, 0]
    assert (call("next_key_1", b"a2"), call("next_key_1", b"a3")) == (b"\1\x08a3", b"\0")
    lengths = [call("read_1", b"a3", b"..", offset) for offset in (1, 9)]
    assert (lengths, call("read_1", b"b", b"", 0)) == ([b"\1\4\0\0\0", b"\1\0\0\0\0"], b"\0")
    assert call("clear_prefix_2", b"a", b"\1\1\0\0\0") == b"\1\1\0\0\0"
    left = State().updated({None: {b"a2": b"two"}}, 1).root()
    assert call("root_2", 1) == call("root_1") == left
    call("clear_prefix_1", b"a", gives=None)
    assert call("next_key_1", b"") == b"\0"


def test_killing_a_child_trie():
    def kill(version, *limit, **options):
        overlay = Overlay(State().updated({b"kid": {b"a": b"1", b"b": b"2"}}, 1))
        name = f"default_child_storage_storage_kill_{version}"
        result = host(name, b"kid", *limit, overlay=overlay, **options)
        return result, list(overlay.settle(1).keys(child=b"kid"))

    assert kill(1, gives=None) == (b"", [])
    assert kill(2, b"\1\1\0\0\0", gives="i32") == (0, [b"b"])
    assert kill(2, b"\0", gives="i32") == (1, [])
    assert kill(3, b"\1\2\0\0\0") == (b"\0\2\0\0\0", [])


def test_trie_roots_in_both_versions():
    value = bytes(40)
    roots = [State().updated({None: {b"\0": value}}, version).root() for version in (0, 1)]
    for kind, entries in (
        ("root", [sized(b"\0") + sized(value)]),
        ("ordered_root", [sized(value)]),
    ):
        name = f"trie_blake2_256_{kind}"
        assert host(f"{name}_1", listed(entries), gives=32) == roots[0]
        assert [host(f"{name}_2", listed(entries), v, gives=32) for v in (0, 1)] == roots


@pytest.mark.parametrize("name", ["sr25519_verify_1", "sr25519_verify_2", "ed25519_verify_1"])
def test_signatures(name):
    alice = Keypair.from_uri("//Alice", name.split("_")[0])
    signature, key = At(alice.sign(b"pay")), At(alice.public_key)
    verdicts = [host(f"crypto_{name}", signature, m, key, gives="i32") for m in (b"pay", b"steal")]
    assert verdicts == [1, 0]


def test_ecdsa():
    secret, digest = bytes([7] * 32), At(blake2_256(b"pay"))
    signature, key = (
        At(secp256k1.sign(secret, digest)),
        At(secp256k1.public_key(secret)),
    )
    for version in (1, 2):
        verify = f"crypto_ecdsa_verify_{version}"
        assert [host(verify, signature, m, key, gives="i32") for m in (b"pay", b"steal")] == [1, 0]
    assert host("crypto_ecdsa_verify_prehashed_1", signature, digest, key, gives="i32") == 1

    def recover(data, form="_compressed_2"):
        return host(f"crypto_secp256k1_ecdsa_recover{form}", At(data), digest)

    assert (
        recover(signature) == recover(signature[:64] + bytes([signature[64] + 27])) == b"\0" + key
    )
    assert recover(signature, "_1") == b"\0" + secp256k1.public_key(secret, compressed=False)[1:]
    assert (recover(signature[:64] + b"\5"), recover(bytes(65))) == (b"\1\1", b"\1\2")
    small, beyond = (signature[:32] + s.to_bytes(32) + b"\0" for s in (5, ORDER + 5))
    assert recover(beyond) == b"\1\0"
    assert recover(beyond, "_compressed_1") == recover(small) != b"\1\2"


def test_an_import_that_we_lack_fails_by_name_only_when_it_is_called():
    wanted = '(import "env" "ext_offchain_timestamp_version_1" (func $now (result i64)))'
    assert runtime("(i64.const 0)", wanted).call("run") == b""
    with pytest.raises(RuntimeCallError, match="run failed: it called ext_offchain_timestamp_ve"):
        runtime("(call $now)", wanted).call("run")


def test_a_panic_has_the_runtimes_words_and_the_next_call_works():
    log = '(import "env" "ext_logging_log_version_1" (func $log (param i32 i64 i64)))'
    body = """(if (local.get 1) (then
        (call $log (i32.const 1) (i64.const 0) (i64.const 0x400000010)) (unreachable)))
        (i64.const 0x400000010)"""
    panicky = runtime(body, log, '(data (i32.const 16) "oops")')
    with pytest.raises(RuntimeCallError, match="it panicked\\. It said:\noops"):
        panicky.call("run", b"x")
    assert panicky.call("run") == b"oops"


def test_no_call_sees_what_the_last_left_in_memory():
    body = "(i32.store8 (i32.const 17) (i32.add (i32.load8_u (i32.const 17)) (i32.const 1)))"
    counter = runtime(body + "(i64.const 0x100000011)", data='(data (i32.const 16) "x")')
    assert [counter.call("run") for _ in range(3)] == [b"\1"] * 3


@pytest.mark.parametrize("memory", [IMPORTED, '(memory (export "memory") 2)'])
def test_the_heap_is_as_large_as_a_nodes(memory):
    def allocate(count, size, pages=None):
        body = f"(drop (call $malloc (i32.const {size})))" * count + "(i64.const 0)"
        stored = {HEAP_PAGES: pages.to_bytes(8, "little")} if pages else {}
        overlay = Overlay(State().updated({None: stored}, 1))
        return runtime(body, MALLOC, memory=memory).call("run", b"", overlay)

    assert allocate(4, 2**25) == allocate(6, 2**25, pages=4096) == b""
    with pytest.raises(RuntimeCallError, match="ran out of memory"):
        allocate(5, 2**25)
    with pytest.raises(RuntimeCallError, match="a node allows 32 MiB"):
        allocate(1, 2**25 + 1)


def test_freed_blocks_are_used_again():
    free = '(import "env" "ext_allocator_free_version_1" (func $free (param i32)))'
    body = "(call $free (call $malloc (i32.const 0x2000000)))" * 20 + "(i64.const 0)"
    assert runtime(body, MALLOC + free).call("run") == b""


def test_a_runtime_may_grow_its_memory_but_not_point_beyond_it():
    body = """(local.set 0 (i32.shl (memory.grow (i32.const 1)) (i32.const 16)))
        (i32.store8 (local.get 0) (i32.add (i32.load8_u (local.get 0)) (i32.const 7)))
        (i64.or (i64.extend_i32_u (local.get 0)) (i64.const 0x100000000))"""
    growing = runtime(body)
    assert growing.call("run") == growing.call("run") == b"\7"
    with pytest.raises(RuntimeCallError, match="beyond its memory"):
        runtime("(i64.const 0x10f0000000)").call("run")


def test_a_call_that_never_returns_meets_the_time_limit_or_ctrl_c():
    endless = runtime("(loop (br 0)) (i64.const 0)")
    with pytest.raises(RuntimeCallError, match=r"had not returned after 0\.1 seconds"):
        endless.call("run", time_limit=0.1)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        endless.call("run", time_limit=600)
    with pytest.raises(RuntimeCallError, match="stack exhausted"):
        runtime("(call 0 (i32.const 0) (i32.const 0))").call("run")
