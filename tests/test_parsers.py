"""Damaged input gives each parser of ours a value or its own error, and nothing else.

For a longer hunt, set CHAINJIG_TEST_SEEDS to a number above 4.
"""

import contextlib
import json
import os
import random
from pathlib import Path

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.core.run import Run
from chainjig.genlayer.sdk import calldata
from chainjig.genlayer.sdk.address import Address
from chainjig.server.jsonrpc import INTERNAL_ERROR, answer
from chainjig.substrate import CodecError, FakeNode, Metadata, Node
from chainjig.substrate.nodes.rpc.methods import NAMES
from chainjig.substrate.tools.bindings.emit import emit
from chainjig.substrate.tools.gates.diff import diff
from chainjig.substrate.tools.golden.record import Sampler
from chainjig.ton.cells import boc
from chainjig.ton.cells.raw import CellError
from chainjig.ton.runner.file import scan

ROOT = Path(__file__).parent.parent
TINY = ROOT / "tests/substrate/stored/format_1/golden.json"


@pytest.fixture(params=range(int(os.environ.get("CHAINJIG_TEST_SEEDS", "4"))))
def dice(request):
    return random.Random(request.param)


def damaged(data, dice):
    data = bytearray(data)
    for _ in range(dice.choice((1, 1, 1, 2, 5))):
        at, other = dice.randrange(len(data) + 1), dice.randrange(len(data) + 1)
        edge = bytes([dice.choice((0, 1, 3, 0x7F, 0x80, 0xFC, 0xFF))])
        new = dice.choice((b"", edge, edge * 9, dice.randbytes(1), data[other : other + 20]))
        data[at : at + dice.choice((0, 1, 1, 1, 1, 8, len(data)))] = new
    return bytes(data)


def test_scale(dice):
    metadata, taken = Metadata.load("sample"), 0
    sampler = Sampler(metadata.registry)
    types = list(filter(sampler.has_values, range(len(metadata.registry.types))))
    for type_id in dice.choices(types, k=1500):
        data = damaged(sampler.sample(type_id, dice), dice)
        try:
            value = metadata.codec.decode(type_id, data)
        except CodecError:
            continue
        taken += 1
        assert metadata.codec.decode(type_id, metadata.codec.encode(type_id, value)) == value
    assert 100 < taken < 1400


def test_extrinsics(dice):
    with Node("sample") as node:
        transfer = {"Balances": {"transfer": {"dest": "//Bob", "value": 5}}}
        whole = node.sign("//Dave", {"Utility": {"batch": {"calls": [transfer]}}}, period=8)
    for data in (damaged(whole, dice) for _ in range(1000)):
        with contextlib.suppress(ChainjigError):
            assert data.endswith(node.metadata.extrinsics.decode(data).call_data)


def test_metadata_and_what_reads_it(dice):
    whole, taken = Metadata.load(TINY), 0
    for data in (damaged(whole.data, dice) for _ in range(1500)):
        with contextlib.suppress(ChainjigError):
            metadata = Metadata.load(data)
            taken += 1
            for type_id in range(len(metadata.registry.types)):
                with contextlib.suppress(CodecError):
                    metadata.encode(type_id, metadata.decode(type_id, bytes(4)))
            diff(whole, metadata)
            for name, text in emit(metadata).items():
                compile(text, name, "exec")
            FakeNode(metadata).query("System", "Account", ["//Alice"])
    assert 50 < taken < 1400


def test_calldata(dice):
    value = {"a": [1, -(2**70), None, True, Address(bytes(20))], "b": {"é": b"x", "z": "text"}}
    taken = 0
    for data in (damaged(calldata.encode(value), dice) for _ in range(3000)):
        try:
            decoded = calldata.decode(data)
        except (calldata.DecodingError, UnicodeDecodeError):
            continue
        taken += 1
        assert calldata.encode(decoded) == data
    assert 100 < taken < 2900


def test_bags_of_cells(dice, ton):
    whole, taken = ton.compile(ROOT / "examples/ton/contracts/counter.tolk").code.to_boc(), 0
    for data in (damaged(whole, dice) for _ in range(1000)):
        with contextlib.suppress(CellError):
            taken += boc.from_user(data) is not None
    assert 50 < taken < 950


def test_the_tolk_scanner(dice):
    whole = (ROOT / "examples/ton/tests/vesting_test.tolk").read_bytes().replace(b"get fun", b"get")
    for _ in range(200):
        source = damaged(whole, dice).decode(errors="replace")
        found = scan(source, escapes=dice.random() < 0.5)
        assert found.text.replace(" fun", "") == source.replace(" fun", "")
        assert all(test.name in source for test in found.tests)


def json_value(dice, known, depth=0):
    kind = dice.randrange(10 if depth < 3 else 7)
    if kind < 4:
        return dice.choice(known)
    if kind < 7:
        texts = "", "0x", "0x0", "0x00", "0xzz", "latest", "\ud800", "é", "9" * 5000
        return dice.choice((None, True, 0, 1, -1, 2**64, 10**400, 0.5, 1e308, *texts))
    items = [json_value(dice, known, depth + 1) for _ in range(dice.randrange(3))]
    keys = [text for text in known if isinstance(text, str)]
    return items if kind < 9 else {dice.choice(keys): item for item in items}


def hold_to_json_rpc(dice, methods, known, call):
    for number in range(1500):
        params = [json_value(dice, known) for _ in range(dice.choice((0, 1, 1, 1, 2, 2, 3, 4)))]
        request = {"jsonrpc": "2.0", "id": number, "method": dice.choice(methods), "params": params}
        text = json.dumps(request).encode()
        reply = json.loads(answer(text if number % 5 else damaged(text, dice), call) or "{}")
        error = reply.get("error", {})
        is_ours = error.get("code") == INTERNAL_ERROR and "WebSocket" not in error["data"]
        assert not is_ours, (request, error)


def test_substrate_json_rpc(dice):
    with FakeNode("sample") as node:
        known = [node.head.hash, node.metadata.address("//Bob"), "0x26aa", "Core_version", 2]
        known += ["System", "Account", "Number", "$removePrefix", "count", "to", "data", "free"]
        known += [{"System": {"Account": json_value(dice, known)}} for _ in range(9)]
        known += [{"System": {name: json_value(dice, known)}} for name in known[7:9]]
        service = node.harness.serve()
        hold_to_json_rpc(dice, sorted(NAMES), known, lambda *call: service.answer(*call, None))


def test_studio_json_rpc(dice):
    pytest.importorskip("rlp")
    from chainjig.genlayer.studio.rpc import Studio

    studio, address = Studio(Run(), shared=True, log=lambda text: None), "0x" + "11" * 20
    known = [address, "0x" + "22" * 32, "0xc0", "0x02c0", "read", "write", "deploy", 2]
    known += ["type", "to", "from", "data", "value", "sim_config", "validators", "stake"]
    call = {"type": "read", "to": address, "from": address, "data": "0xc20600"}
    known += [call | {key: json_value(dice, known)} for key in (*call, "value", "sim_config") * 3]
    hold_to_json_rpc(dice, sorted(studio._methods), known, studio.serve)
