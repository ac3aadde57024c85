"""The host functions in WebAssembly must answer as the overlay alone does."""

import random
import struct

import pytest
import wasmtime

from chainjig.substrate.runtime.runtime import Runtime
from chainjig.substrate.scale import hashing
from chainjig.substrate.scale.wire import optional, sized
from chainjig.substrate.state.state import CHILD_ROOTS, Overlay, State
from chainjig.wasm.binary import constants_end

KEY, VALUE, DIGEST = (
    "(local.get $key)",
    "(local.get $value)",
    "(i64.extend_i32_u) (i64.const {}) (i64.or)",
)
#: Each function's types and arguments, and what makes a span of its result.
FUNCTIONS = {
    "storage_get": ("(param i64) (result i64)", KEY, ""),
    "storage_set": ("(param i64 i64)", KEY + VALUE, "(i64.const 0)"),
    "storage_append": ("(param i64 i64)", KEY + VALUE, "(i64.const 0)"),
    "storage_clear": ("(param i64)", KEY, "(i64.const 0)"),
    "storage_clear_prefix": ("(param i64)", KEY, "(i64.const 0)"),
    "storage_next_key": ("(param i64) (result i64)", KEY, ""),
    "storage_start_transaction": ("", "", "(i64.const 0)"),
    "storage_rollback_transaction": ("", "", "(i64.const 0)"),
    "storage_root": ("(result i64)", "", ""),
    "hashing_twox_64": ("(param i64) (result i32)", KEY, DIGEST.format(8 << 32)),
    "hashing_twox_128": ("(param i64) (result i32)", KEY, DIGEST.format(16 << 32)),
    "hashing_blake2_128": ("(param i64) (result i32)", KEY, DIGEST.format(16 << 32)),
}
NAMES = list(FUNCTIONS)


@pytest.fixture(scope="module")
def run():
    """Makes one runtime call that takes a list of steps, and gives the last one's answer."""
    imports = "".join(
        f'(import "env" "ext_{name}_version_1" (func ${name} {types}))'
        for name, (types, _, _) in FUNCTIONS.items()
    )
    cases = "".join(
        f"(if (i32.eq (i32.load (local.get $at)) (i32.const {index}))"
        f"(then {arguments} (call ${name}) {ending} (local.set $answer)))"
        for index, (name, (_, arguments, ending)) in enumerate(FUNCTIONS.items())
    )
    text = f"""(module {imports} (import "env" "memory" (memory 2))
        (global (export "__heap_base") i32 (i32.const 65536))
        (func (export "Core_version") (param $start i32) (param i32) (result i64)
            (local $at i32) (local $wide i64)
            (local $key i64) (local $value i64) (local $answer i64)
            (local.set $at (local.get $start))
            (loop $steps
                (local.set $wide (i64.extend_i32_u (local.get $at)))
                (local.set $key
                    (i64.add (i64.load offset=4 (local.get $at)) (local.get $wide)))
                (local.set $value
                    (i64.add (i64.load offset=12 (local.get $at)) (local.get $wide)))
                {cases}
                (local.set $at (i32.add (local.get $at) (i32.load offset=20 (local.get $at))))
                (br_if $steps
                    (i32.lt_u (local.get $at) (i32.add (local.get $start) (local.get 1)))))
            (local.get $answer)))"""
    runtime = Runtime(bytes(wasmtime.wat2wasm(text)))

    def encode(name, key=b"", value=b""):
        places = 24, len(key), 24 + len(key), len(value), 24 + len(key) + len(value)
        return struct.pack("<6I", NAMES.index(name), *places) + key + value

    return lambda overlay, *steps: runtime.call(
        "Core_version", b"".join(encode(*step) for step in steps), overlay
    )


def answer(value):
    return optional(None if value is None else sized(value))


#: Some differ only in their length or in a late byte, and the last two share a slot.
KEYS = [b"", b"\0", b"a", b"a\0", b"a" * 8, b"a" * 9, b"a" * 8 + b"b", b"a" * 70_000]
KEYS += [
    CHILD_ROOTS + b"kid",
    b":child_s",
    (5).to_bytes(4, "little"),
    (65_526).to_bytes(4, "little"),
]
SIZES = 0, 1, 63, 64, 2**14 - 1, 2**14, 2**16 - 1, 2**16


@pytest.mark.parametrize("seed", range(6))
def test_reads_follow_writes_rollbacks_and_other_states(run, seed):
    rng, states = random.Random(seed), [State()]
    ours, model = Overlay(states[0]), Overlay(states[0])
    for _ in range(300):
        steps, key = [], rng.choice(KEYS)
        for _ in range(rng.randrange(4)):
            changed, value = rng.choice(KEYS), rng.randbytes(rng.choice(SIZES))
            name = rng.choice(["set", "set", "clear", "append", "clear_prefix", "get", "undone"])
            if name == "undone":
                steps += [("storage_start_transaction",), ("storage_set", changed, value)]
                steps += [("storage_get", changed), ("storage_rollback_transaction",)]
                continue
            steps.append((f"storage_{name}", changed, value))
            if name in ("set", "clear"):
                model.top.set(changed, value if name == "set" else None)
            elif name == "append":
                model.top.append(changed, value)
            elif name == "clear_prefix":
                model.top.clear_prefix(changed, None)
        assert run(ours, *steps, ("storage_get", key)) == answer(model.top.get(key))
        assert ours.top.changes == model.top.changes
        match rng.randrange(12):
            case 0:
                for overlay in ours, model:
                    overlay.top.set(key, b"from outside")
            case 1:
                assert run(ours, ("storage_root",)) == model.settle(0).root()
                states.append(ours.settle(0))
                ours, model = Overlay(states[-1]), Overlay(states[-1])
            case 2 | 3:
                base = rng.choice([ours.base, rng.choice(states)])
                ours, model = Overlay(base), Overlay(base)
            case 4:
                assert run(ours, ("storage_next_key", key)) == answer(model.top.next_key(key))


def test_writes_outlast_a_full_memory(run):
    entries = {b"%d" % number: bytes([number]) * 60_000 for number in range(200)}
    overlay = Overlay(State())
    steps = [("storage_set", *entry) for entry in entries.items()]
    assert run(overlay, *steps, ("storage_get", b"0")) == answer(entries[b"0"])
    assert overlay.top.changes == entries


def test_hashes_are_not_mixed_up(run):
    for key in KEYS * 2:
        for name in "twox_64", "twox_128", "blake2_128":
            assert run(None, (f"hashing_{name}", key)) == getattr(hashing, name)(key)


@pytest.mark.parametrize(
    ("segments", "end"),
    [
        ([(1000, 2**16), (70_000, 4)], 1000 + 2**16),
        ([(1000, 2**16)], 0),
        ([(1000, 9), (70_000, 4)], 0),
        ([(1000, 2**16), (8, 4)], 0),
    ],
)
def test_only_a_large_lowest_segment_counts_as_constants(segments, end):
    data = "".join(f'(data (i32.const {start}) "{"a" * size}")' for start, size in segments)
    assert constants_end(bytes(wasmtime.wat2wasm(f"(module (memory 2) {data})"))) == end
